/* waiting.h: graphs that were still waiting when the run died. No backward pass could show whether they are wanted, so
 * only the source can. */
#ifndef CAULK_WAITING_H
#define CAULK_WAITING_H

#include "diagnose/evidence.h"

/* Whether the graph is that of several calls, and no backward call of the program's can come for it. */
bool waiting_is_in_vain(const struct evidence *e, const struct retention *r, uint32_t graph);

#endif
