/* classes.h: what each C++ class of node is, and where it keeps its saved tensors. Needs the GIL and a guard. */
#ifndef CAULK_CLASSES_H
#define CAULK_CLASSES_H

#include "capture/torch/layout.h"

enum node_role {
    NODE_COMPUTES, /* anything that a model's forward pass is made of */
    NODE_BLENDS,   /* scales, copies or reshapes: what a running average is made of */
    NODE_SUMS,     /* adds or gathers its inputs */
    NODE_LEAF,     /* AccumulateGrad */
};

enum { MAX_SAVED_SINGLES = 24, MAX_SAVED_LISTS = 6 };

struct node_class {
    char name[80];
    enum node_role role;
    bool is_python, is_slices;
    int single_count, list_count;
    uint16_t singles[MAX_SAVED_SINGLES]; /* offsets of SavedVariables */
    uint16_t lists[MAX_SAVED_LISTS];     /* offsets of vectors of them */
};

/* Valid for good. */
const struct node_class *classes_of_node(const void *node);
/* The mangled name of a polymorphic C++ object's class. */
const char *classes_rtti_name(const void *object);

#endif
