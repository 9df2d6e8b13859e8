/* board.h: a run at one moment, process by process.
 *
 * A board borrows the processes' diagnoses, so it must be freed before any of them changes. */
#ifndef CAULK_BOARD_H
#define CAULK_BOARD_H

#include "diagnose/diagnosis.h"
#include "report/terminal.h"

struct board {
    const char *title; /* the command that is watched, or where its traces are */
    bool has_ended;
    struct diagnosis run;               /* all processes merged */
    VEC(const struct diagnosis *) rows; /* its members, those with a fault first */
    size_t finished_workers;            /* which have no row, unless they grew or ran out of memory */
};

/* A board starts zeroed, takes each process, and is then finished. */
void board_add(struct board *board, const struct diagnosis *process);
void board_finish(struct board *board);
void board_free(struct board *board);

static inline bool board_is_empty(const struct board *board)
{
    return !board->run.members.count;
}

#endif
