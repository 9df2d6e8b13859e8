/* requests.h: what the caulk executable asks of a running process, through files in the run's folder. Needs the GIL. */
#ifndef CAULK_REQUESTS_H
#define CAULK_REQUESTS_H

#include "capture/core/recorder.h"

struct requests {
    uint64_t polled_us, answered;
    uint64_t stop_step; /* 0 if the job is to run to its end */
    bool stop_is_due, has_stopped;
    const char *own_kind; /* a process that steps toward a stop has a file whose name ends in this */
};

/* Looks at the files, at most a few times a second. True if a fresh census has been asked for. */
bool requests_poll(struct requests *requests, const struct recorder *recorder, uint64_t now_us);
/* Notes whether the program is to stop at this step. */
void requests_note_step(struct requests *requests, const struct recorder *recorder, uint64_t clock, uint64_t step);

/* Peers are the processes that have yet to reach the last step, such as the other ranks. */
bool requests_have_peers(const struct requests *requests, const struct recorder *recorder);
void requests_leave_peers(const struct requests *requests, const struct recorder *recorder);
void requests_answer_stopped(const struct recorder *recorder);

#endif
