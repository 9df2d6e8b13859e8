/* safe_point.h: gets from a hook, which may hold any lock and no GIL, to a moment when Python's objects can be read. */
#ifndef CAULK_SAFE_POINT_H
#define CAULK_SAFE_POINT_H

#include <stdbool.h>

/* Has `work` called soon, with the GIL. Requests made before it runs count as one. Never waits. */
void safe_point_request(void (*work)(void));
/* Runs caulk's work from a callback: not inside other work, and with the program's errno and exception put aside. */
void safe_point_run(void (*work)(void));
/* No work runs after this. Needs the GIL. */
void safe_point_close(void);
/* In a forked child. */
void safe_point_forget(void);

#endif
