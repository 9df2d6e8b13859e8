#include "card/values/call.h"

static void add_operand(struct call *call, struct operand operand)
{
    if (call->count == call->room) {
        struct operand *more = malloc(2 * call->room * sizeof *more);
        if (!more) Py_FatalError("caulk: the simulation ran out of host memory");
        memcpy(more, call->operands, call->count * sizeof *more);
        if (call->operands != call->few) free(call->operands);
        call->operands = more;
        call->room *= 2;
    }
    call->operands[call->count++] = operand;
}

static bool uses(const struct call *call, const void *storage)
{
    call_each (operand, call)
        if (!operand->is_result && operand->tensor.storage == storage) return true;
    return false;
}

/* `role` has the flags for each tensor in the value. */
static void add_tensors(struct call *call, const struct value *value, struct operand role)
{
    enum value_kind kind = abi_kind(value);
    if (kind == VALUE_LIST) {
        struct values items = abi_items(value);
        for (const struct value *item = items.begin; item < items.end; item++) add_tensors(call, item, role);
    }
    if (kind != VALUE_TENSOR) return;
    role.value = value;
    role.tensor = abi_tensor(value);
    if (role.is_result && (!role.tensor.on_card || !role.tensor.storage || uses(call, role.tensor.storage))) return;
    role.state = role.is_result || !role.tensor.storage ? STATE_BLANK : states_of(&role.tensor);
    bool is_filled_in = role.is_written && role.state == STATE_BLANK && call_has(call, TRAIT_PATCHES);
    if (!role.tensor.storage || is_filled_in) role.is_read = false;
    if (role.is_read) call->inputs = state_worse(call->inputs, operand_is_missing(&role) ? STATE_UNKNOWN : role.state);
    add_operand(call, role);
}

void call_open(struct call *call, const struct op *op, const struct values *stack)
{
    call->op = op;
    call->results = (struct values){0};
    call->operands = call->few;
    call->count = 0;
    call->room = sizeof call->few / sizeof call->few[0];
    call->inputs = STATE_KNOWN;
    const struct value *first = stack->end - op->arguments;
    for (unsigned i = 0; i < op->arguments; i++) {
        bool is_written = op->written >> i & 1, is_read = !is_written || !call_has(call, TRAIT_OVERWRITES);
        call->arguments[i] = abi_hold(&first[i]);
        add_tensors(call, &call->arguments[i], (struct operand){.is_read = is_read, .is_written = is_written});
    }
}

void call_add_results(struct call *call, const struct values *stack)
{
    call_each (operand, call) {
        if (!operand->is_written) continue;
        struct tensor now = abi_tensor(operand->value);
        if (now.storage != operand->tensor.storage) operand->state = STATE_BLANK;
        operand->tensor = now;
    }
    call->results = (struct values){stack->end - call->op->results, stack->end};
    for (const struct value *result = call->results.begin; result < call->results.end; result++)
        add_tensors(call, result, (struct operand){.is_written = true, .is_result = true});
}

void call_close(struct call *call)
{
    for (unsigned i = 0; i < call->op->arguments; i++) abi_release(&call->arguments[i]);
    if (call->operands != call->few) free(call->operands);
}

bool call_writes_to(const struct call *call, const void *storage)
{
    call_each (operand, call)
        if (storage && operand->is_written && operand->tensor.storage == storage) return true;
    return false;
}
