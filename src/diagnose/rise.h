/* rise.h: whether a total was still going up when the run ended. */
#ifndef CAULK_RISE_H
#define CAULK_RISE_H

#include "diagnose/trend.h"

/* A lasting rise. It is judged on the series' floor, so noise and sawtooths do not count. */
struct rise {
    bool lasts;   /* it was still going on, at much the same rate, when the run ended */
    bool goes_on; /* it was still going on, if more slowly */
    double bytes, rate, onset;
};

struct rise rise_of(struct arena *arena, struct series series);
/* The same, or else four stairs or more of `least` each, however far apart. Only for a total without much noise. */
struct rise rise_of_stairs(struct arena *arena, struct series series, double least);
/* Whether the series has readings enough for that. */
bool rise_can_show(struct arena *arena, struct series series);

/* A rise that had not come to rest, though it may be too short to be judged: it went on to the last reading, or came
 * twice and was about to come again. `bytes` is 0 if there is none. */
struct open_rise {
    double bytes, rate, onset;
    double wait; /* how many more steps would settle it */
};

/* A move of under `least` is none. */
struct open_rise rise_left_open(struct arena *arena, struct series series, double least);

#endif
