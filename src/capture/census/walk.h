/* walk.h: fills a tree. Objects are walked breadth first, so that paths are short; graphs come after them. */
#ifndef CAULK_WALK_H
#define CAULK_WALK_H

#include "capture/census/tree.h"

/* walk_objects.c */
void walk_reach(struct tree *tree, uint32_t parent, const struct label *label, PyObject *object);
/* Keeps every walk out of the object until its mark is taken back, if it is one that would get a twig. */
void walk_reserve(struct tree *tree, PyObject *object);
/* Counts the objects that have been reached, and those behind them. Views and graphs go on waiting. */
void walk_objects(struct tree *tree);

/* walk_tensors.c */
enum tensor_use { TENSOR_VISIBLE, TENSOR_BEHIND, TENSOR_SAVED };
/* Returns the bytes of tensor data that were not counted before. */
uint64_t walk_tensor(struct tree *tree, uint32_t twig, const void *tensor, enum tensor_use use);
void walk_views(struct tree *tree);
uint64_t walk_storage(struct tree *tree, uint32_t twig, const void *storage);
void walk_array(struct tree *tree, uint32_t twig, const struct numpy_array *array);

/* walk_graphs.c */
/* Goes on until everything that has been reached is counted. */
void walk_drain(struct tree *tree);

/* walk_roots.c */
/* The user's modules, and then the running frames of all threads. */
void walk_from_user(struct tree *tree, bool after_failure);
void walk_from_libraries(struct tree *tree);

/* walk_unreached.c */
/* What is left in the collector's lists: held by native code alone, or garbage. */
void walk_unreached(struct tree *tree);

#endif
