/* place.h: where a thread is in the program. It can be used without Python's headers. */
#ifndef CAULK_PLACE_H
#define CAULK_PLACE_H

#include <stdint.h>

struct py_place {
    struct PyCodeObject *code;
    int offset; /* of the running instruction, in bytes */
};

enum { PY_STACK_DEPTH = 96 };

/* Of a deeper stack, the outermost frames. */
struct py_stack {
    uint64_t thread;
    const struct py_place *places; /* outermost first */
    int depth;
};

#endif
