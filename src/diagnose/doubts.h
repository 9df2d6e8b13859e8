/* doubts.h: rises that are no leak yet, and that keep a run from being called steady. */
#ifndef CAULK_DOUBTS_H
#define CAULK_DOUBTS_H

#include "diagnose/holders.h"

/* Makes the verdict inconclusive unless a leak is found. The first reason stays. */
void doubts_add(const struct evidence *e, const char *reason);
/* The same for a rise that the given number of further steps would settle. */
void doubts_add_rise(const struct evidence *e, const char *what_rose, double onset, double wait);
/* After all rules about growth. */
void doubts_find(const struct evidence *e, const struct holders *holders);

#endif
