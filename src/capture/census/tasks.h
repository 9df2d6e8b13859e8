/* tasks.h: the coroutines of a program's first asyncio tasks, such as its main() and a loop that batches requests.
 *
 * Their variables last like those of a thread's outer frames, but are on no stack while another task runs. Later tasks
 * come and go, and are reached through whatever they wait for. Runs no Python code and takes no reference. */
#ifndef CAULK_TASKS_H
#define CAULK_TASKS_H

#include "capture/cpython/internals.h"

enum { FIRST_TASKS = 16, MAX_COROUTINES = 64 };

struct coroutines {
    size_t count;
    PyObject *at[MAX_COROUTINES];
};

/* The oldest task first, each followed by the coroutines that it awaits. All have a frame. */
void tasks_list_first(struct coroutines *out);

#endif
