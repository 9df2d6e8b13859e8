/* peak_facts.h: the sentences about the peak that the text report and the page share. */
#ifndef CAULK_PEAK_FACTS_H
#define CAULK_PEAK_FACTS_H

#include "diagnose/diagnosis.h"
#include "report/passage.h"

/* The request that failed, the card at that moment, what is missing or to spare, and the batch. */
struct passage peak_facts(struct arena *arena, const struct diagnosis *d, bool is_brief);
/* Of those, what a run that has not died needs to hear: its headroom, and a peak that depends on the data. */
struct passage peak_facts_of_fit(struct arena *arena, const struct diagnosis *d);
/* "4 × 4096 × 128256 float32 from to() in model, at transformers/loss/loss_utils.py:55" */
const char *peak_facts_tensor(struct arena *arena, const struct tensor *tensor);

#endif
