/* stacks.h: turns a snapshot's lists of frames into stacks, and a trace's sites.
 *
 * Each list, frame and string of the pickle is examined once, however often it is referred to. No string that results
 * holds a control character. */
#ifndef CAULK_SNAPSHOT_STACKS_H
#define CAULK_SNAPSHOT_STACKS_H

#include "snapshot/pickle.h"
#include "trace/reader.h"

/* The first stacks stand for allocations without a Python frame. */
enum { STACK_NONE, STACK_BEFORE_HISTORY, STACK_BACKWARD, STACK_FIRST_REAL };

/* A distinct sequence of Python frames. */
struct stack {
    uint32_t site;                      /* the innermost line in the user's code */
    uint32_t callers[SNAPSHOT_CALLERS]; /* the user's next lines outwards, then 0 */
    /* A pass is a call that loops over a model's layers or parameters: a forward pass, an optimizer's step, a
     * constructor. This identifies the place from which the outermost one was called, and is 0 outside any. */
    uint64_t pass;
};

typedef VEC(struct stack) stack_list;
struct stacks;

/* The list and the trace start empty. */
struct stacks *stacks_new(stack_list *list, struct trace *trace, const struct pickle *pickle);
/* The index in the list for a list of frames, innermost first. */
uint32_t stacks_add(struct stacks *stacks, pickle_id frames);
void stacks_free(struct stacks *stacks);

#endif
