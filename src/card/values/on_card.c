/* Kernels call other operators, and some read what those compute, so inner calls get values too. But only the outermost
 * call that writes to a tensor changes it, or the change would be made twice. */
#include "card/values/on_card.h"

#include "base/util.h"
#include "card/values/budget.h"
#include "card/values/lineage.h"
#include "card/values/rules.h"

/* Kernels read counts and flags with copies of their own. What they copy beyond that is for other kernels. */
enum { LARGEST_READ = 256 };
/* Outside operators, the copies are those of resized storages, and of libraries. */
#define LARGEST_FOREIGN_COPY MB
/* A prime, so that the looks do not fall on the same calls in every step. */
enum { CALLS_BETWEEN_LOOKS = 23 };

struct running {
    struct call call;
    struct running *outer;
    int64_t count; /* what the kernel is to read as its result's length, or -1 */
    bool is_muted;
};

static _Thread_local struct running *innermost;
static _Thread_local uint64_t outermost_calls;

static void finish(struct running *running)
{
    innermost = running->outer;
    call_close(&running->call);
}

static bool must_be_muted(const struct running *running)
{
    if (!running->outer) return false;
    if (running->outer->is_muted) return true;
    for (const struct running *outer = running->outer; outer; outer = outer->outer)
        call_each (operand, &running->call)
            if (operand->is_written && call_writes_to(&outer->call, operand->tensor.storage)) return true;
    return false;
}

/* What a kernel reads of its own scratch space is no assumption, if its operator's inputs are known. */
static void note_assumption(struct running *running)
{
    for (const struct running *outer = running->outer; outer; outer = outer->outer)
        if (outer->call.inputs == STATE_KNOWN || outer->count >= 0 || call_has(&outer->call, TRAIT_READS)) return;
    if (running->call.inputs != STATE_KNOWN) rules_note_assumption(&running->call);
}

static uint64_t missing_elements(const struct call *call)
{
    uint64_t elements = 0;
    call_each (operand, call)
        if (operand_is_missing(operand)) elements += operand->tensor.elements;
    return elements;
}

static int64_t count_ahead(struct running *running)
{
    struct call *call = &running->call;
    note_assumption(running);
    int64_t count = budget_allows_stand_ins(missing_elements(call)) ? rules_count(call) : -1;
    /* The longest that it could be, so that no job is said to fit by luck. */
    return count >= 0 ? count : (int64_t)call->operands[0].tensor.elements;
}

static const struct operand *first_output(const struct call *call)
{
    call_each (operand, call)
        if (operand->is_written && operand->tensor.storage) return operand;
    return NULL;
}

static bool is_affordable(const struct call *call)
{
    uint64_t bytes = 0, elements = 0;
    bool is_bulky = false;
    call_each (operand, call) {
        if (operand->is_written) elements += operand->tensor.elements;
        is_bulky |= operand->is_written && operand->tensor.is_bulky;
        bool is_glanced_at = call_has(call, TRAIT_CHOOSES) ? operand_is_missing(operand)
                                                           : call_has(call, TRAIT_GATHERS) && operand == call->operands;
        if (!is_glanced_at) bytes += min_u64(operand->tensor.bytes, operand->tensor.storage_bytes);
    }
    is_bulky &= !(call_has(call, TRAIT_CHOOSES) && call->inputs == STATE_UNKNOWN);
    return budget_allows(budget_cost(bytes, call_has(call, TRAIT_RANDOM) ? elements : 0, 0), is_bulky);
}

/* Unknown numbers give unknown numbers. They get stand-ins only where they turn into something that can steer the
 * program: a truth, an index, or a value on the host. */
static bool is_worth_computing(const struct running *running, const struct operand *output)
{
    const struct call *call = &running->call;
    bool has_room_for_stand_ins = budget_allows_stand_ins(missing_elements(call));
    if (call_has(call, TRAIT_READS)) return has_room_for_stand_ins || call_has(call, TRAIT_CHOOSES);
    if (!output) return false;
    if (!output->tensor.on_card) return has_room_for_stand_ins || !operand_is_whole(output);
    if (!operand_is_whole(output) && output->state == STATE_UNKNOWN) return false;
    /* The outer operator draws its own numbers, and the generator must not move twice. */
    if (running->outer && call_has(call, TRAIT_RANDOM)) return false;
    if (call->inputs == STATE_UNKNOWN && !call_has(call, TRAIT_CHOOSES) &&
        (output->tensor.is_real || !has_room_for_stand_ins))
        return false;
    return is_affordable(call);
}

static void record_states(const struct call *call, bool is_computed)
{
    enum state computed = call->inputs == STATE_KNOWN && !call_has(call, TRAIT_SHARED) ? STATE_KNOWN : STATE_ASSUMED;
    call_each (operand, call) {
        if (!operand->is_written || !operand->tensor.storage) continue;
        bool is_lost = !is_computed || (call->inputs == STATE_UNKNOWN && operand->tensor.is_real);
        enum state state = is_lost ? STATE_UNKNOWN : computed;
        if (!operand->tensor.on_card) {
            if (operand_is_whole(operand) && is_computed) states_set(&operand->tensor, STATE_KNOWN);
            if (operand_is_whole(operand) && !is_computed) states_hollow(&operand->tensor);
            continue;
        }
        if (!operand_is_whole(operand) && operand->state != STATE_BLANK) state = state_worse(state, operand->state);
        states_set(&operand->tensor, state);
    }
}

void on_card_run(const struct op *op, void *functor, char *const *handle, uint64_t keys, struct values *stack)
{
    __attribute__((cleanup(finish))) struct running running;
    struct call *call = &running.call;
    running.outer = innermost;
    running.count = innermost ? innermost->count : -1;
    call_open(call, op, stack);
    lineage_read(call);
    running.is_muted = must_be_muted(&running);
    bool is_answered = running.count >= 0 && call_has(call, TRAIT_READS);
    if (call_has(call, TRAIT_COUNTS) && running.count < 0) running.count = count_ahead(&running);

    if (!innermost && ++outermost_calls % CALLS_BETWEEN_LOOKS == 0) rules_look_around(call);

    innermost = &running;
    op->kernel(functor, handle, keys, stack);
    if (running.is_muted || is_answered) return;

    call_add_results(call, stack);
    const struct operand *output = first_output(call);
    if (call_has(call, TRAIT_READS) || (output && !output->tensor.on_card)) note_assumption(&running);
    record_states(call, is_worth_computing(&running, output) && rules_compute(call));
    lineage_write(call);
}

bool on_card_copy(void *to, const void *from, size_t bytes)
{
    if (!innermost) return !(from && states_copy(to, from)) && bytes > LARGEST_FOREIGN_COPY;
    if (innermost->is_muted || bytes > LARGEST_READ) return true;
    if (innermost->count < 0 || !from) return false;
    memset(to, 0, bytes);
    memcpy(to, &innermost->count, min_u64(bytes, sizeof innermost->count));
    return true;
}

void on_card_launch(void)
{
    if (innermost) return;
    states_doubt_all();
    lineage_blur();
}
