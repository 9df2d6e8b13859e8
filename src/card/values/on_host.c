#include "card/values/on_host.h"

#include "base/util.h"
#include "card/values/budget.h"
#include "card/values/rules.h"

#define SMALLEST_HOLLOW MB

static _Thread_local unsigned data_makers;

static void leave_maker(const unsigned *before)
{
    data_makers = *before;
}

static bool can_be_left_out(struct call *call)
{
    const struct operand *target = call->operands;
    if (!target->tensor.is_bulky || !operand_is_whole(target)) return false;
    if (call->inputs == STATE_UNKNOWN) return true;
    bool is_copy = call_has(call, TRAIT_OVERWRITES) && call->count == 2;
    bool is_weight =
        call_has(call, TRAIT_RANDOM) ? !data_makers : is_copy && rules_is_checkpoint(call, target[1].tensor.storage);
    if (!is_weight || budget_allows_host_weights(target->tensor.bytes)) return false;
    rules_note_assumption(call);
    return true;
}

static bool is_large(const struct value *value)
{
    return abi_kind(value) == VALUE_TENSOR && abi_tensor(value).bytes >= SMALLEST_HOLLOW;
}

void on_host_run(const struct op *op, void *functor, char *const *handle, uint64_t keys, struct values *stack)
{
    /* NOLINTNEXTLINE(clang-analyzer-deadcode.DeadStores): the cleanup reads it */
    __attribute__((cleanup(leave_maker))) unsigned makers_before = data_makers;
    struct value *first = stack->end - op->arguments;
    if (op->traits & TRAIT_MAKES_DATA) data_makers++;
    if (!op->written || rules_are_running() || !is_large(first)) {
        op->kernel(functor, handle, keys, stack);
        return;
    }
    __attribute__((cleanup(call_close))) struct call call;
    call_open(&call, op, stack);
    if (can_be_left_out(&call)) {
        states_hollow(&call.operands->tensor);
        while (stack->end > first + 1) abi_release(--stack->end);
        return;
    }
    op->kernel(functor, handle, keys, stack);
    if (call_has(&call, TRAIT_OVERWRITES) && operand_is_whole(call.operands))
        states_set(&call.operands->tensor, STATE_KNOWN);
}
