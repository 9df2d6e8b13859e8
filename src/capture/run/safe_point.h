/* safe_point.h: gets from a hook, which may hold any lock and no GIL, to a moment when Python's objects can be read. */
#ifndef CAULK_SAFE_POINT_H
#define CAULK_SAFE_POINT_H

/* Has `work` called soon, with the GIL. Requests made before it runs count as one. Never waits. */
void safe_point_request(void (*work)(void));
/* Before the interpreter ends: no request is taken after this. Needs the GIL. */
void safe_point_close(void);
/* In a forked child, which has none of its parent's other threads. */
void safe_point_forked(void);

#endif
