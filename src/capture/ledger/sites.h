/* sites.h: numbers the places in the program. A site is the user's innermost line and the library's line beneath it.
 *
 * Numbers count from 1, and are those of the trace. 0 means that no Python code was running. */
#ifndef CAULK_SITES_H
#define CAULK_SITES_H

#include "capture/cpython/internals.h"

/* These need the lock, and not the GIL. */
bool sites_is_user(PyCodeObject *code);
uint32_t sites_of_stack(struct py_frame *top);

/* These need the GIL, and take the lock. */
uint32_t sites_here(void);
/* The user's line alone: the innermost one at or above the frame. */
uint32_t sites_user_line(struct py_frame *frame);
/* 0 if the code is a library's. */
uint32_t sites_of_place(struct py_place place);
bool sites_frame_is_user(struct py_frame *frame);
/* Writes the sites that the trace lacks, with the text of the user's files. */
void sites_publish(void);
/* After a fork: the new trace has none of them. */
void sites_forget_published(void);

#endif
