#include "capture/run/attribution.h"

#include "capture/core/hints.h"
#include "capture/places/makers.h"
#include "capture/run/intent.h"
#include "capture/run/phase.h"
#include "capture/torch/inputs.h"
#include "capture/torch/layout.h"

enum { MAX_ANSWERS = 1 << 16, IN_EVALUATION = 1 << 30 /* a flag beside an origin's number */ };

/* One of PyTorch's threads is doing the work of the backward call, with no frame or with a few of its own. */
static uint32_t errand(const struct capture *capture)
{
    return capture->backward_site && phase_thread_is_torchs_() ? capture->backward_site : 0;
}

static uint64_t stack_here(const struct capture *capture)
{
    return py_stack_fingerprint(layout.module_call) + errand(capture);
}

static uint32_t remember(struct capture *capture, uint64_t question, uint32_t answer)
{
    if (capture->answers.count >= MAX_ANSWERS) map_free(&capture->answers);
    map_put(&capture->answers, question, answer);
    return answer;
}

static uint32_t read_site(struct capture *capture, struct py_frame *top)
{
    return sites_beneath(&capture->sites, sites_of_stack(&capture->sites, top), errand(capture));
}

static const void *innermost_module(struct py_frame *frame)
{
    for (; frame; frame = py_frame_caller(frame))
        if (py_frame_place(frame).code == layout.module_call) return py_frame_first_argument(frame);
    return NULL;
}

static struct origin read_origin(struct capture *capture, const struct block *block, uint32_t op)
{
    struct py_frame *top = py_frame_current();
    enum role role = makers_role(top, layout.module_call);
    return (struct origin){.module = block->phase == PHASE_OPTIMIZER ? NULL : innermost_module(top),
                           .site = read_site(capture, top),
                           .op = op,
                           .device = block->device,
                           .phase = block->phase,
                           .role = !role && intent_is_graph() ? ROLE_GRAPH_POOL : role};
}

/* False if the native stack is to be unwound first. */
static bool find_origin(struct capture *capture, const struct block *block, struct native_stack native,
                        uint32_t *number)
{
    struct origins *origins = &capture->ledger.origins;
    struct origin origin = read_origin(capture, block, native.op);
    struct likeness likeness = {block->bytes, native.top};
    if (!native.is_unwound) {
        if (origins_afford_large(origins, block->bytes, capture->ledger.peak.live)) return false;
        *number = origins_recall(origins, &origin, likeness);
        if (!*number && origins_afford_operator(origins)) return false;
    }
    if (!*number) *number = origins_add(origins, &origin, likeness);
    struct dimensions dimensions = intent_dimensions(block->bytes);
    origins_note_dimensions(origins, *number, block->bytes, &dimensions);
    return true;
}

static void note_input(struct capture *capture)
{
    struct dimensions input = inputs_of_model(py_frame_current());
    if (!peak_note_input(&capture->ledger.peak, &input)) return;
    capture->schedule.has_larger_input = true;
    capture->quiet.until_step = 0;
}

bool attribution_origin(struct capture *capture, struct block *block, struct native_stack native)
{
    struct origins *origins = &capture->ledger.origins;
    /* A backward pass runs all its operators under one line, and only the depth of the native stack tells them apart.
     */
    uint64_t depth = block->bytes >= SMALL_BLOCK ? (uintptr_t)native.top * 2 + intent_is_graph() : 0;
    uint64_t question =
        hash_mix(stack_here(capture) + depth, block->bytes ^ (uint64_t)(block->device << 2 | block->phase) << 46);
    uint32_t number = origins->is_early ? 0 : (uint32_t)map_get(&capture->answers, question);
    bool is_new = !number;
    if (is_new && !find_origin(capture, block, native, &number)) return false;
    if (is_new && traits_activity(&capture->traits, &capture->sites, layout.module_call) == ACTIVITY_EVALUATION)
        number |= IN_EVALUATION;
    if (is_new) remember(capture, question, number);
    block->origin = (uint16_t)number;
    capture->ledger.peak.is_evaluating = number & IN_EVALUATION;
    /* Another input makes blocks of other sizes. */
    if ((is_new || !capture->ledger.peak.knows_input) && block->phase == PHASE_FORWARD &&
        origins_get(origins, block->origin)->module)
        note_input(capture);
    return true;
}

AT_SOME_EVENTS uint32_t attribution_site(struct capture *capture)
{
    /* No block has this size. */
    uint64_t question = hash_mix(stack_here(capture), UINT64_MAX);
    uint32_t site = (uint32_t)map_get(&capture->answers, question);
    return site ? site : remember(capture, question, read_site(capture, py_frame_current()));
}
