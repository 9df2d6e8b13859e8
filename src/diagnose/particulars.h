/* particulars.h: remedies that suit only one kind of module or tensor, where the memory went to that. */
#ifndef CAULK_PARTICULARS_H
#define CAULK_PARTICULARS_H

#include "diagnose/diagnosis.h"
#include "diagnose/remedy.h"

enum { MAX_PARTICULARS = 24 };

struct particulars {
    struct remedy at[MAX_PARTICULARS];
    size_t count;
};

struct particulars particulars_find(const struct diagnosis *d);
/* For a second model that has much of the peak in activations, though no optimizer has its weights. */
struct remedy particulars_frozen_teacher(const struct diagnosis *d);

#endif
