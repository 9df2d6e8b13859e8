/* outside.h: judges the processes that were only measured from outside, or that have no steps of their own. */
#ifndef CAULK_OUTSIDE_H
#define CAULK_OUTSIDE_H

#include "diagnose/diagnosis.h"

/* Keeps the trace's surveys in the diagnosis's arena: those taken at steps of its clock, or the launcher's all. */
struct surveys outside_read(struct diagnosis *out, const struct trace *trace);
/* Whether a process that has steps saw this one grow to their end, in no other's place. */
bool outside_sees_grow(const struct diagnosis *run, uint64_t pid);

/* When the processes that took another's place were seen, in their parent's steps and in time. */
struct successors {
    uint64_t first_step, last_step, last_us;
};

struct successors outside_successors(const struct diagnosis *run, uint64_t pid);
/* Once the run has its members' verdict: adds the findings and doubts that the surveys call for. */
void outside_judge(struct diagnosis *run, const struct surveys *by_launcher, uint64_t last_step_us);

#endif
