/* phrases.h: what the live view says, whether on a screen or in a log. */
#ifndef CAULK_PHRASES_H
#define CAULK_PHRASES_H

#include "report/top/board.h"

struct state {
    const char *text;
    enum style style;
};

/* A process's verdict while it runs, and then how it ended. */
struct state phrases_state(const struct diagnosis *process);
/* "running", or that the run has ended, and how. */
const char *phrases_progress(struct arena *arena, const struct board *board);
/* These write whole lines. */
void phrases_headline(const struct board *board, struct terminal *t);
void phrases_finding(const struct finding *finding, struct terminal *t);

#endif
