/* servers.h: whether the process is a web server, and how many requests it has answered. Needs the GIL, and runs no
 * Python code. */
#ifndef CAULK_SERVERS_H
#define CAULK_SERVERS_H

#include "trace/writer.h"

/* Records that a server's loop is on some thread's stack at this step, if one is. */
void servers_note_step(struct writer *writer, uint64_t clock, uint64_t step);
/* Records that a server has been started, if one has. By now its frames have ended. */
void servers_note_end(struct writer *writer);

#endif
