/* stacks.h: turns a snapshot's lists of frames into the model's stacks and sites.
 *
 * Each list, frame and string of the pickle is examined once, however often it is referred to. */
#ifndef CAULK_SNAPSHOT_STACKS_H
#define CAULK_SNAPSHOT_STACKS_H

#include "snapshot/pickle.h"

struct snap_model;
struct snap_stacks;

/* Adds the stacks and sites below SNAP_FIRST_REAL to an empty model. */
struct snap_stacks *snap_stacks_new(struct snap_model *model, const struct pickle *pickle);
/* The index in model->stacks for a list of frames, innermost first. */
uint32_t snap_stacks_add(struct snap_stacks *stacks, pickle_id frames);
void snap_stacks_free(struct snap_stacks *stacks);

#endif
