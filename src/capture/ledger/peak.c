#include "capture/ledger/peak.h"

#include "base/util.h"
#include "capture/core/hints.h"

static struct usage *usage_of(struct peak *peak, unsigned device)
{
    struct usage *usage = peak->usages + (device != 0);
    while (device && usage->device && usage->device != device && usage + 1 < peak->usages + PEAK_DEVICES) usage++;
    usage->device = device;
    return usage;
}

static void set_peak(struct peak *peak, struct blocks *blocks, uint32_t site, unsigned phase)
{
    peak->course.bytes = peak->live;
    peak->course.site = site;
    peak->course.phase = phase;
    peak->course.evaluates = peak->is_evaluating && !peak->forward_serial;
    peak->peak_serial = blocks->serial;
    peak->is_of_latest_input = true;
    blocks_drop_remembered(blocks);
}

static AT_SOME_EVENTS void turn_to(struct peak *peak, unsigned device)
{
    peak->course = (struct rec_anatomy){.device = device};
    peak->live = usage_of(peak, device)->live;
    if (peak->timeline.count) timeline_clear(&peak->timeline);
}

void peak_note_allocation(struct peak *peak, struct blocks *blocks, const struct block *block, struct origin *origin)
{
    struct rec_anatomy *course = &peak->course;
    struct usage *usage = usage_of(peak, block->device);
    usage->live += block->bytes;
    usage->high = max_u64(usage->high, usage->live);
    if (block->device != course->device) {
        if (!block->device || peak_is_frozen(peak) || (course->device && usage->live <= 2 * course->bytes)) return;
        turn_to(peak, block->device);
    }
    peak->live = usage->live;
    if (origin) {
        origin->allocated = (origin->window == peak->window ? origin->allocated : 0) + block->bytes;
        origin->windows += origin->window != peak->window || !origin->first_serial;
        origin->window = peak->window;
        origin->last_serial = block->serial;
        if (!origin->first_serial) origin->first_serial = block->serial;
        peak->has_module_call = peak->has_module_call || origin->module;
        timeline_note_phase(&peak->timeline, block->serial - peak->window_serial, block->phase);
    }
    course->phase_allocated[block->phase] += block->bytes;
    course->phase_peak[block->phase] = max_u64(course->phase_peak[block->phase], peak->live);
    if (peak->live > course->bytes && !peak_is_frozen(peak))
        set_peak(peak, blocks, origin ? origin->site : 0, block->phase);
}

bool peak_note_free(struct peak *peak, struct block *block)
{
    struct usage *usage = usage_of(peak, block->device);
    usage->live -= block->bytes;
    usage->low = min_u64(usage->low, usage->live);
    if (block->device != peak->course.device) return false;
    peak->live -= block->bytes;
    block->died_before_backward = !peak->has_backward;
    return block->serial <= peak->peak_serial;
}

bool peak_note_input(struct peak *peak, const struct dimensions *input)
{
    bool is_another_pass = !peak->knows_input;
    peak->knows_input = true;
    /* A pass may call several models, of which the one with the largest input speaks for it. */
    if (!input->rank || (!is_another_pass && dimensions_elements(input) <= dimensions_elements(&peak->input)))
        return false;
    if (peak->is_of_latest_input) peak->earlier_input = peak->input;
    peak->is_of_latest_input = false;
    peak->input = *input;
    if (dimensions_elements(input) <= peak->most_input) return false;
    peak->most_input = dimensions_elements(input);
    return peak->window > 0;
}

void peak_note_node(struct peak *peak, const struct blocks *blocks)
{
    if (peak->forward_serial) return;
    peak->forward_serial = blocks->serial + 1;
    peak->course.before_forward = peak->live;
    if (!peak->windows_with_nodes++) peak->setup_serial = blocks->serial;
}

void peak_note_backward(struct peak *peak, bool begins)
{
    if (begins) peak->course.after_forward = max_u64(peak->course.after_forward, peak->live);
    if (!begins) peak->course.after_backward = peak->live;
    peak->has_backward = true;
    peak->knows_input = false;
}

void peak_freeze(struct peak *peak, struct blocks *blocks, const struct block *refused, uint32_t site)
{
    if (refused->device != peak->course.device) turn_to(peak, refused->device);
    peak->course.kind = ANATOMY_OUT_OF_MEMORY;
    peak->course.requested = refused->bytes;
    peak->refused_origin = refused->origin;
    set_peak(peak, blocks, site, refused->phase);
}

void peak_thaw(struct peak *peak)
{
    peak->course.kind = ANATOMY_STEP;
    peak->course.requested = 0;
}

void peak_next_window(struct peak *peak, struct blocks *blocks)
{
    peak->is_evaluating = false;
    /* A failure keeps its device only for as long as no accelerator is in use. */
    const struct usage *first = &peak->usages[1];
    turn_to(peak, peak->course.device ? (unsigned)peak->course.device : first->live ? first->device : 0);
    set_peak(peak, blocks, 0, PHASE_FORWARD);
    if (!peak->windows_with_nodes && !peak->window) peak->setup_serial = blocks->serial;
    peak->window++;
    peak->window_serial = blocks->serial;
    peak->forward_serial = 0;
    peak->has_backward = peak->has_module_call = peak->knows_input = false;
    peak->input.rank = peak->earlier_input.rank = 0;
}
