/* call.h: one call of an operator, with its tensors laid out flat.
 *
 * A call holds its arguments, because the kernel takes them off the stack before its result is computed. */
#ifndef CAULK_CARD_VALUES_CALL_H
#define CAULK_CARD_VALUES_CALL_H

#include "card/values/states.h"

enum { MOST_ARGUMENTS = 32 };

/* python/caulk/card/operators.py gives each operator its traits, by these names. */
enum trait {
    TRAIT_OVERWRITES = 1 << 0, /* what it writes to, it does not read */
    TRAIT_PATCHES = 1 << 1,    /* it may be filling in a blank tensor, piece by piece */
    TRAIT_RANDOM = 1 << 2,
    TRAIT_GATHERS = 1 << 3,    /* it reads little of its first tensor */
    TRAIT_COUNTS = 1 << 4,     /* its kernel reads the size of its result from the card */
    TRAIT_CHOOSES = 1 << 5,    /* it has a healthy answer that needs no look at its inputs */
    TRAIT_READS = 1 << 6,      /* it returns a number to the host */
    TRAIT_SHARED = 1 << 7,     /* other ranks have a part in its result */
    TRAIT_MAKES_DATA = 1 << 8, /* on the host, its random numbers are no model's weights */
};

typedef void boxed_kernel(void *functor, char *const *handle, uint64_t keys, struct values *stack);

struct op {
    boxed_kernel *kernel;
    PyObject *rules; /* its Operator in Python */
    unsigned arguments, results, traits;
    uint64_t name;    /* its hash */
    uint32_t written; /* a bit for each argument */
};

struct operand {
    struct tensor tensor;
    const struct value *value;
    enum state state; /* before the call */
    bool is_read, is_written, is_result;
};

struct call {
    const struct op *op;
    struct value arguments[MOST_ARGUMENTS];
    struct values results; /* on the stack, once the kernel has run */
    struct operand *operands, few[8];
    size_t count, room;
    enum state inputs;                 /* the worst of them, and never blank */
    uint64_t lineage, missing_lineage; /* of its results, and of its missing inputs; 0 unless lineage.h is on */
};

/* Takes the arguments from the top of the stack, and leaves them there. */
void call_open(struct call *call, const struct op *op, const struct values *stack);
/* Adds the new tensors among the results, and looks again at those that the kernel may have resized. */
void call_add_results(struct call *call, const struct values *stack);
void call_close(struct call *call);
bool call_writes_to(const struct call *call, const void *storage);

static inline bool call_has(const struct call *call, enum trait trait)
{
    return call->op->traits & trait;
}

static inline bool operand_is_whole(const struct operand *operand)
{
    return operand->is_result || operand->tensor.bytes >= operand->tensor.storage_bytes;
}

static inline bool operand_is_missing(const struct operand *operand)
{
    return operand->is_read && operand->state >= STATE_UNKNOWN;
}

#define call_each(operand, call)                                                                                       \
    for (struct operand *operand = (call)->operands; operand < (call)->operands + (call)->count; operand++)

#endif
