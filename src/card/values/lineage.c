#include "card/values/lineage.h"

#include <stdatomic.h>

#include "base/util.h"

enum { HOST_BYTES_HASHED = 1 << 16 };

static bool is_on;
static atomic_uint_least64_t draws, everything, everything_at_blur;

void lineage_start(void)
{
    is_on = true;
}

static uint64_t of_operand(const struct operand *operand)
{
    const struct tensor *tensor = &operand->tensor;
    uint64_t offset = (uint64_t)(tensor->data - tensor->storage);
    if (!tensor->on_card)
        return hash_bytes(tensor->data,
                          min_u64(min_u64(tensor->bytes, tensor->storage_bytes - offset), HOST_BYTES_HASHED));
    uint64_t made = states_lineage(tensor);
    return hash_mix(hash_mix(made ? made : everything_at_blur, offset), tensor->bytes);
}

static uint64_t with_numbers(uint64_t hash, const struct value *value)
{
    enum value_kind kind = abi_kind(value);
    if (kind == VALUE_TRUTH) return hash_mix(hash, value->truth);
    if (kind == VALUE_INTEGER || kind == VALUE_REAL) return hash_mix(hash, (uint64_t)value->integer);
    struct values items = kind == VALUE_LIST ? abi_items(value) : (struct values){0};
    for (const struct value *item = items.begin; item != items.end; item++) hash = with_numbers(hash, item);
    return hash;
}

void lineage_read(struct call *call)
{
    call->lineage = call->missing_lineage = 0;
    if (!is_on) return;
    uint64_t hash = call_has(call, TRAIT_RANDOM) ? hash_mix(call->op->name, ++draws) : call->op->name;
    for (unsigned i = 0; i < call->op->arguments; i++) hash = with_numbers(hash, &call->arguments[i]);
    call_each (operand, call) {
        if (!operand->tensor.storage || (!operand->is_read && operand_is_whole(operand))) continue;
        if (!operand->is_read && !operand->tensor.on_card) continue;
        uint64_t own = of_operand(operand);
        hash = hash_mix(hash, own);
        if (operand_is_missing(operand)) call->missing_lineage = hash_mix(call->missing_lineage, own);
    }
    call->lineage = hash;
}

void lineage_write(const struct call *call)
{
    if (!is_on) return;
    everything += call->lineage;
    call_each (operand, call)
        if (operand->is_written && operand->tensor.on_card)
            states_set_lineage(&operand->tensor, hash_mix(call->lineage, (uint64_t)(operand - call->operands)));
}

void lineage_blur(void)
{
    everything_at_blur = everything;
}
