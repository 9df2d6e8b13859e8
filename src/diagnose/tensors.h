/* tensors.h: single tensors at the peak: the largest, the one that could not be had, and the model's input. */
#ifndef CAULK_DIAGNOSE_TENSORS_H
#define CAULK_DIAGNOSE_TENSORS_H

#include "diagnose/evidence.h"

/* Reads one of the trace's strings. */
struct tensor_shape tensors_shape(const struct evidence *e, uint64_t string);
/* The line that has called PyTorch for a part, with a library's file named from its package; NULL if it has none. */
const char *tensors_line(const struct evidence *e, const struct rec_part *part);
/* Fills the peak's `largest`, `request` and `batch`. The last needs its `parts` and `room`. */
void tensors_describe(const struct evidence *e, const struct rec_anatomy *anatomy);

#endif
