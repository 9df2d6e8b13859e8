/* pickle_nodes.h: how pickle.c stores the values that pickle_values.c reads. */
#ifndef CAULK_PICKLE_NODES_H
#define CAULK_PICKLE_NODES_H

#include "base/vec.h"
#include "snapshot/pickle.h"

struct node {
    uint8_t kind;
    uint8_t depth;  /* of the containers inside, when they were added */
    uint32_t count; /* a string's bytes, or a container's items; a dict's alternate between key and value */
    union {
        uint64_t integer;
        const char *string;
        struct {
            uint32_t first, room; /* in pickle.items */
        };
    };
};

struct pickle {
    VEC(struct node) nodes;
    VEC(pickle_id) items;
    pickle_id root;
};

#endif
