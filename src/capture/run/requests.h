/* requests.h: what the caulk executable asks of a running process, through files in the run's folder. Needs the GIL. */
#ifndef CAULK_REQUESTS_H
#define CAULK_REQUESTS_H

#include <stdbool.h>
#include <stdint.h>

/* Looks at the files, at most a few times a second. True if a fresh census has been asked for. */
bool requests_poll(uint64_t now_us);
/* Notes whether the program is to stop at this step. */
void requests_note_step(uint64_t clock, uint64_t step);
bool requests_stop_is_due(void);
void requests_note_stopped(void);
bool requests_have_stopped(void);

/* Peers are the processes that have yet to reach the last step, such as the other ranks. */
bool requests_have_peers(void);
void requests_leave_peers(void);
void requests_answer_stopped(void);
void requests_forget(void);

#endif
