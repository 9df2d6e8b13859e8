/* census.h: takes one census, from the walk to the trace. Needs the GIL, and changes nothing in the program. */
#ifndef CAULK_CENSUS_H
#define CAULK_CENSUS_H

#include "capture/run/capture.h"

struct census_job {
    /* The caller sets the kind, CENSUS_FULL if it is wanted, the clock and the step; the rest is filled in. */
    struct rec_census head;
    bool with_anatomy;       /* the step's peak is written too */
    struct rec_sample heaps; /* spares a second reading, if it has just been taken */
    uint64_t found_beyond;   /* how much of the hidden heap a full census has found */
};

/* Charges its time to that account. False if no census could be taken now. */
bool census_take(struct capture *capture, struct census_job *job, enum work account);

#endif
