/* place.h: where a thread is in the program. It can be used without Python's headers. */
#ifndef CAULK_PLACE_H
#define CAULK_PLACE_H

#include <stdint.h>

struct py_place {
    struct PyCodeObject *code;
    int offset; /* of the running instruction, in bytes */
};

enum code_trait {
    TRAIT_USER = 1 << 0,
    TRAIT_MODEL = 1 << 1,     /* all that runs beneath it is one call of a model */
    TRAIT_GENERATES = 1 << 2, /* and its loop makes the tokens or the image of one request */
    TRAIT_SETS_UP = 1 << 3,   /* its loops go over the layers or the weights */
    TRAIT_BUILDS = 1 << 4,    /* what it allocates is a layer, whoever's loop it is in */
    TRAIT_EVALUATES = 1 << 5,
    TRAIT_STARTS_PROCESS = 1 << 6, /* the frames above it are a forked child's copy of its parent's, and never return */
};

enum { PY_STACK_DEPTH = 96 };

/* Of a deeper stack, the outermost frames. */
struct py_stack {
    uint64_t thread;
    const struct py_place *places; /* outermost first */
    int depth;
};

#endif
