/* by_shape.h: remedies that the shapes of the peak's largest tensors point to. Each saves 0 where it does not apply. */
#ifndef CAULK_BY_SHAPE_H
#define CAULK_BY_SHAPE_H

#include "diagnose/remedy.h"

/* The request that failed, if it is much of the peak and its rows are not the batch's, such as one for each edge of a
 * graph or each pair of items. Else NULL. */
const struct tensor *by_shape_apart_from_batch(const struct diagnosis *d);
/* For a square that has a row and a column for each sample, from an operator that should have gone by elements. */
struct remedy by_shape_broadcast(const struct diagnosis *d);
/* The gradient or state of a weight that alone is much of all that is trained, or NULL. */
const struct tensor *by_shape_dominant_weight(const struct peak *peak);
struct remedy by_shape_in_chunks(const struct diagnosis *d);
struct remedy by_shape_long_samples(const struct diagnosis *d);
struct remedy by_shape_recorded_preview(const struct diagnosis *d);
struct remedy by_shape_wide_layer(const struct diagnosis *d);

#endif
