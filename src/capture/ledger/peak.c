#include "capture/ledger/peak.h"

#include "base/util.h"
#include "capture/ledger/origins.h"

enum { MAX_DEVICES = 32, THOROUGH_WINDOWS = 2 };

struct peak peak = {.window = 1};
static struct usage {
    unsigned device;
    uint64_t live;
} usages[MAX_DEVICES];              /* the host's first */
static unsigned windows_with_nodes; /* counted up to the first that is not thorough */

static struct usage *usage_of(unsigned device)
{
    struct usage *usage = usages + (device != 0);
    while (device && usage->device && usage->device != device && usage + 1 < usages + MAX_DEVICES) usage++;
    usage->device = device;
    return usage;
}

static void set_peak(uint32_t site, unsigned phase)
{
    peak.course.bytes = peak.live;
    peak.course.site = site;
    peak.course.phase = phase;
    peak.peak_serial = blocks.serial;
    blocks_forget_freed();
}

static void turn_to(unsigned device)
{
    peak.course = (struct rec_anatomy){.device = device};
    peak.live = usage_of(device)->live;
}

static bool is_frozen(void)
{
    return peak.course.kind == ANATOMY_OUT_OF_MEMORY;
}

void peak_note_allocation(const struct block *block)
{
    struct usage *usage = usage_of(block->device);
    usage->live += block->bytes;
    if (block->device != peak.course.device) {
        if (!block->device || is_frozen() || (peak.course.device && usage->live <= 2 * peak.course.bytes)) return;
        turn_to(block->device);
    }
    peak.live = usage->live;
    struct origin *origin = origins_get(block->origin);
    origin->allocated = (origin->window == peak.window ? origin->allocated : 0) + block->bytes;
    origin->window = peak.window;
    peak.has_module_call = peak.has_module_call || origin->module;
    peak.course.phase_allocated[origin->phase] += block->bytes;
    peak.course.phase_peak[origin->phase] = max_u64(peak.course.phase_peak[origin->phase], peak.live);
    if (peak.live > peak.course.bytes && !is_frozen()) set_peak(origin->site, origin->phase);
}

bool peak_note_free(struct block *block)
{
    usage_of(block->device)->live -= block->bytes;
    if (block->device != peak.course.device) return false;
    peak.live -= block->bytes;
    block->died_before_backward = !peak.has_backward;
    return block->serial <= peak.peak_serial;
}

void peak_note_stretch(uint64_t rise, uint64_t change)
{
    usage_of(0)->live += change;
    if (peak.course.device) return;
    peak.course.bytes = max_u64(peak.course.bytes, peak.live + rise);
    peak.live += change;
}

void peak_note_node(void)
{
    if (peak.forward_serial) return;
    peak.forward_serial = blocks.serial + 1;
    peak.course.before_forward = peak.live;
    if (!windows_with_nodes) peak.setup_serial = blocks.serial;
    if (windows_with_nodes <= THOROUGH_WINDOWS) origins_set_thorough(++windows_with_nodes <= THOROUGH_WINDOWS);
}

bool peak_is_past_first_steps(void)
{
    return windows_with_nodes > THOROUGH_WINDOWS;
}

void peak_note_backward(bool begins)
{
    if (begins) peak.course.after_forward = max_u64(peak.course.after_forward, peak.live);
    if (!begins) peak.course.after_backward = peak.live;
    peak.has_backward = true;
}

void peak_freeze(unsigned device, uint64_t requested, uint32_t site, unsigned phase)
{
    if (device != peak.course.device) turn_to(device);
    peak.course.kind = ANATOMY_OUT_OF_MEMORY;
    peak.course.requested = requested;
    set_peak(site, phase);
}

void peak_thaw(void)
{
    peak.course.kind = ANATOMY_STEP;
    peak.course.requested = 0;
}

void peak_next_window(void)
{
    /* A failure keeps its device only for as long as no accelerator is in use. */
    turn_to(peak.course.device ? (unsigned)peak.course.device : usages[1].live ? usages[1].device : 0);
    set_peak(0, PHASE_FORWARD);
    if (!windows_with_nodes && peak.window == 1) peak.setup_serial = blocks.serial;
    peak.window++;
    peak.window_serial = blocks.serial;
    peak.forward_serial = 0;
    peak.has_backward = peak.has_module_call = false;
}
