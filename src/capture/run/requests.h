/* requests.h: what the caulk executable asks of a running process, through files in the run's folder. Needs the GIL. */
#ifndef CAULK_REQUESTS_H
#define CAULK_REQUESTS_H

#include <stdbool.h>
#include <stdint.h>

/* Looks at the files, at most a few times a second. True if a fresh census has been asked for. */
bool requests_poll(uint64_t now_us);
/* Notes whether the program is to stop at this step. */
void requests_note_step(uint64_t step);
/* If it is, raises SystemExit, once, and returns true. */
bool requests_raise_stop(void);
bool requests_have_stopped(void);

#endif
