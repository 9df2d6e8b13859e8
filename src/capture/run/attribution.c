#include "capture/run/attribution.h"

#include "capture/torch/layout.h"

enum { MAX_ANSWERS = 1 << 16 };

/* A thread with no frame is doing the work of the backward call. */
static uint64_t stack_here(const struct capture *capture)
{
    uint64_t stack = py_stack_fingerprint(layout.module_call);
    return stack ? stack : capture->backward_site;
}

static uint32_t remember(struct capture *capture, uint64_t question, uint32_t answer)
{
    if (capture->answers.count >= MAX_ANSWERS) map_free(&capture->answers);
    map_put(&capture->answers, question, answer);
    return answer;
}

static uint32_t read_site(struct capture *capture, struct py_frame *top)
{
    return top ? sites_of_stack(&capture->sites, top) : capture->backward_site;
}

static const void *innermost_module(struct py_frame *frame)
{
    for (; frame; frame = py_frame_caller(frame))
        if (py_frame_place(frame).code == layout.module_call) return py_frame_first_argument(frame);
    return NULL;
}

bool attribution_origin(struct capture *capture, struct block *block, struct native_stack native)
{
    struct origins *origins = &capture->ledger.origins;
    uint64_t question =
        hash_mix(stack_here(capture), block->bytes ^ (uint64_t)(block->device << 2 | block->phase) << 46);
    uint32_t number = origins->is_early ? 0 : (uint32_t)map_get(&capture->answers, question);
    if (!number) {
        struct py_frame *top = py_frame_current();
        struct origin origin = {.module = block->phase == PHASE_OPTIMIZER ? NULL : innermost_module(top),
                                .site = read_site(capture, top),
                                .op = native.op,
                                .device = block->device,
                                .phase = block->phase};
        struct likeness likeness = {block->bytes, native.top};
        if (!native.is_unwound) number = origins_recall(origins, &origin, likeness);
        if (!native.is_unwound && !number && origins_afford_operator(origins)) return false;
        number = remember(capture, question, number ? number : origins_add(origins, &origin, likeness));
    }
    block->origin = (uint16_t)number;
    return true;
}

uint32_t attribution_site(struct capture *capture)
{
    /* No block has this size. */
    uint64_t question = hash_mix(stack_here(capture), UINT64_MAX);
    uint32_t site = (uint32_t)map_get(&capture->answers, question);
    return site ? site : remember(capture, question, read_site(capture, py_frame_current()));
}
