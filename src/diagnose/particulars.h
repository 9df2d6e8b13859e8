/* particulars.h: remedies that suit only one kind of module or tensor, where the memory went to that. */
#ifndef CAULK_PARTICULARS_H
#define CAULK_PARTICULARS_H

#include "diagnose/diagnosis.h"

enum {
    MAX_PARTICULARS = 24,
    HARM_OF_CROPPING = 4, /* on the knobs' scale */
};

/* One way to need less. */
struct remedy {
    struct message what;
    uint64_t saved; /* of the peak's load */
    unsigned harm;  /* on the knobs' scale */
    bool is_unsure; /* the saving rests on something that was not seen, so it is never called enough */
    bool ends_leak;
};

struct particulars {
    struct remedy at[MAX_PARTICULARS];
    size_t count;
};

struct particulars particulars_find(const struct diagnosis *d);
/* The request that failed, if it is much of the peak and its rows are not the batch's, such as one for each edge of a
 * graph or each pair of items. Else NULL. */
const struct tensor *particulars_apart_from_batch(const struct diagnosis *d);
/* For a second model that has much of the peak in activations, though no optimizer has its weights. */
struct remedy particulars_frozen_teacher(const struct diagnosis *d);
/* For a square that has a row and a column for each sample, from an operator that should have gone by elements. */
struct remedy particulars_broadcast(const struct diagnosis *d);
/* The gradient or state of a weight that alone is much of all that is trained, or NULL. */
const struct tensor *particulars_dominant_weight(const struct peak *peak);

#endif
