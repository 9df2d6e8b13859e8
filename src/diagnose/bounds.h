/* bounds.h: the most items that a cache will hold, where its class or the program's source says so. */
#ifndef CAULK_BOUNDS_H
#define CAULK_BOUNDS_H

#include "diagnose/evidence.h"

/* 0 unless a bound is stated, and the container has kept to it so far. */
uint64_t bounds_stated(const struct evidence *e, struct sighting container);
/* The size of the memory that it takes from, or UINT64_MAX. */
uint64_t bounds_room(const struct evidence *e, struct sighting container);

#endif
