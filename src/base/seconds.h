/* seconds.h: reads a clock. */
#ifndef CAULK_SECONDS_H
#define CAULK_SECONDS_H

#include <time.h>

static inline double seconds_on(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

#endif
