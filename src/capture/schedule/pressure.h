/* pressure.h: says when to look closer in the middle of a step: memory sets a new high, nears its limit or runs out.
 * The run may not live to see the end of that step. */
#ifndef CAULK_PRESSURE_H
#define CAULK_PRESSURE_H

#include "trace/records.h"

/* A refusal is the allocator's. It becomes a failure if PyTorch finds no way around it, and raises an error. */
enum alarm { ALARM_NONE, ALARM_NEW_HIGH, ALARM_NEAR_LIMIT, ALARM_REFUSAL, ALARM_FAILURE };

/* How full one kind of memory is. */
struct gauge {
    uint64_t alarm; /* in bytes of its tensors */
    unsigned level; /* how many of the levels of filling have been passed */
    bool has_warned;
    struct fill_mark {
        uint64_t clock, step, time_us, used;
    } older, newer;
};

struct pressure {
    uint64_t high_alarm; /* in bytes of tensors on the peak's device */
    enum alarm due;
    uint64_t highest, device; /* of the steps so far */
    uint64_t times_served[ALARM_FAILURE + 1];
    bool has_served_last_failure;
    struct gauge host, accelerator;
};

/* Of the device, or else of the host's resident size. A limit of 0 is unknown. */
struct fill {
    uint64_t used, limit;
};

/* When the memory will be full. A step of 0 says nothing. */
struct forecast {
    uint64_t step;
    double seconds;
};

struct pressure pressure_new(void);
/* `live` is on the peak's device. Returns whether it has raised an alarm. */
bool pressure_note_allocation(struct pressure *pressure, uint64_t live, uint64_t on_host);
void pressure_note_step(struct pressure *pressure, const struct rec_anatomy *course);
/* Sets the alarm for the limit anew. `tensors` is the ledger's part of the fill. */
void pressure_review(struct pressure *pressure, struct gauge *gauge, struct fill fill, uint64_t tensors,
                     bool is_at_step);
/* For each sample. It makes one forecast in all, when the end is near enough to warn of. */
struct forecast pressure_forecast(struct gauge *gauge, struct fill fill, const struct rec_sample *sample);
/* Counts the alarm as served, and says whether it gets a census whatever the budget. */
bool pressure_is_urgent(struct pressure *pressure, enum alarm alarm, bool program_has_failed);

#endif
