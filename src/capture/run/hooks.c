/* No hook waits for the GIL or calls malloc, and each calls the real function outside the lock. They are built with
 * -fexceptions, so that PyTorch's exceptions pass through. */
#include "capture/torch/node.h"

#include "capture/run/hooks.h"

#include "base/lasting.h"
#include "base/util.h"
#include "capture/core/got.h"
#include "capture/core/lock.h"
#include "capture/device/devices.h"
#include "capture/ledger/ledger.h"
#include "capture/ledger/native.h"
#include "capture/ledger/operators.h"
#include "capture/ledger/shm_files.h"
#include "capture/run/attribution.h"
#include "capture/run/exits.h"
#include "capture/run/journal.h"
#include "capture/run/sources.h"

#define ALLOC_CPU "_ZN3c109alloc_cpuEm"
#define FREE_CPU "_ZN3c108free_cpuEPv"
#define REPORT_USAGE "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"
#define REPORT_FAILURE "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE"
#define NEXT_SEQUENCE "_ZN2at15sequence_number17get_and_incrementEv"
#define DESTROY_NODE "_ZN5torch8autograd4NodeD2Ev"
#define THREAD_ID "_ZN2at14RecordFunction15currentThreadIdEv"

struct device {
    int8_t type, index;
};

/* Aligned, the data fits into one pair of cache lines, and the code into one page. */
__asm__(".pushsection caulk_event, \"aw\"\n.balign 128\n.popsection\n"
        ".pushsection caulk_hooks, \"ax\"\n.balign 1024\n.popsection");

EVENT_DATA atomic_uint hooks_phase, hooks_backward_site;
EVENT_DATA bool hooks_in_optimizer;
EVENT_DATA struct hooked hooks_real;

static LASTING void (*real_report)(void *, int64_t, size_t, size_t, struct device);
static LASTING void (*real_report_failure)(int64_t, size_t, size_t, struct device);
static LASTING uint64_t (*real_thread_id)(void);
/* The layout's own lie on another page. */
static EVENT_DATA struct {
    uint16_t thread, sequence;
} node_offsets;

static unsigned number_of(struct device device)
{
    return device.type ? (uint8_t)device.type * 256U + (uint8_t)device.index : 0;
}

static void leave_ledger(void)
{
    lock_release();
    sources_request_safe_point();
}

/* `origin` is 0 where it has yet to be found. */
static void book_allocation(const void *address, uint64_t bytes, uint32_t origin, unsigned device, enum pool pool)
{
    struct py_frame *top = py_frame_current();
    if (!device) journal_note_bypass();
    if (!origin) origin = attribution_origin(top, bytes, device);
    /* That may have let go of the lock, and frames are freed once watching has ended. */
    if (watching() && ledger_allocated(address, bytes, origin, device, pool))
        sources_observe_allocation(hooks_current_phase() == PHASE_FORWARD ? top : NULL);
}

static APART void note_allocation(const void *address, uint64_t bytes, uint32_t origin)
{
    if (!lock_enter_hook()) return;
    if (journal_is_mine()) journal.bytes_left = (uint32_t)excess(journal.bytes_left, bytes);
    book_allocation(address, bytes, origin, 0, POOL_MALLOC);
    leave_ledger();
}

static APART void free_under_lock(void *address)
{
    if (address && lock_enter_hook()) {
        ledger_freed(address, POOL_MALLOC);
        leave_ledger();
    }
    hooks_real.free(address);
}

/* The ledger as it stands is the state at the failure, before the stack unwinds and frees any of it. */
static APART void note_failure(unsigned device, uint64_t requested)
{
    if (!lock_enter_hook()) return;
    sources_observe_failure(device, requested, attribution_site(py_frame_current()), hooks_current_phase());
    leave_ledger();
}

static APART void note_birth(uint64_t sequence, uint32_t site)
{
    struct node_id id = {hooks_torch_thread(), sequence};
    if (!lock_enter_hook()) return;
    ledger_born(id, site ? site : attribution_site(py_frame_current()));
    leave_ledger();
}

static APART void destroy_under_lock(void *node, struct node_id id)
{
    if (lock_enter_hook()) {
        nodes_died(id);
        leave_ledger();
    }
    hooks_real.destroy_node(node);
}

/* The CPU's allocator reports no failure. It throws, and this runs on the way out. */
static void leave_allocator(const size_t *outstanding)
{
    if (!*outstanding) return;
    native_in_tensor_allocator = false;
    note_failure(0, *outstanding);
}

static APART void *allocate_unsampled(size_t bytes)
{
    native_in_tensor_allocator = true;
    void *address = hooks_real.alloc(bytes);
    native_in_tensor_allocator = false;
    return address;
}

static EVENT_CODE void *hook_alloc(size_t bytes)
{
    __attribute__((cleanup(leave_allocator))) size_t outstanding = bytes;
    attribution_prefetch();
    void *address = RARELY(native_is_on()) ? allocate_unsampled(bytes) : hooks_real.alloc(bytes);
    outstanding = 0;                   /* NOLINT(clang-analyzer-deadcode.DeadStores): the cleanup reads it */
    if (RARELY(!address)) return NULL; /* an empty tensor's */
    uint32_t origin = attribution_known(bytes);
    unsigned at = journal_position();
    if (MOSTLY(origin && at < journal.end && bytes < journal.bytes_left))
        journal_add_allocation(at, address, (uint32_t)bytes, origin);
    else
        note_allocation(address, bytes, origin);
    return address;
}

static EVENT_CODE void hook_free(void *address)
{
    unsigned at = journal_position();
    if (RARELY(!address || !journal_is_mine() || at >= journal.end)) {
        free_under_lock(address);
        return;
    }
    journal_add_short(at, JOURNAL_FREE, (uintptr_t)address);
    hooks_real.free(address);
}

/* Devices and shared memory. While a profiler runs, ordinary blocks are reported too, and the ledger has those. */
static void hook_report(void *address, int64_t bytes, size_t allocated, size_t reserved, struct device device)
{
    enum pool pool = device.type ? POOL_DEVICE : POOL_MAPPED;
    if (lock_enter_hook()) {
        if (device.type) devices_note_usage(number_of(device), allocated, reserved);
        if (address && bytes > 0)
            book_allocation(address, (uint64_t)bytes, 0, number_of(device), pool);
        else if (address)
            ledger_freed(address, pool);
        leave_ledger();
    }
    real_report(address, bytes, allocated, reserved, device);
}

static void hook_report_failure(int64_t bytes, size_t allocated, size_t reserved, struct device device)
{
    if (device.type && lock_enter_hook()) {
        devices_note_failure(number_of(device), (uint64_t)bytes, allocated, reserved);
        lock_release();
    }
    note_failure(number_of(device), (uint64_t)bytes);
    real_report_failure(bytes, allocated, reserved, device);
}

static EVENT_CODE uint64_t hook_next_sequence(void)
{
    uint64_t sequence = hooks_real.next_sequence();
    /* An optimizer makes no node, unless it is running its closure's forward pass. */
    if (RARELY(hooks_current_phase() == PHASE_OPTIMIZER)) hooks_set_phase(PHASE_FORWARD);
    uint32_t site = attribution_known(ATTRIBUTION_SITE);
    unsigned at = journal_position();
    if (MOSTLY(site && at < journal.end))
        journal_add(at, JOURNAL_BIRTH, sequence, site, 0);
    else
        note_birth(sequence, site);
    return sequence;
}

static EVENT_CODE void hook_destroy_node(void *node)
{
    struct node_id id = {word_at(node, node_offsets.thread), word_at(node, node_offsets.sequence)};
    unsigned at = journal_position();
    if (RARELY(!journal_is_mine() || at >= journal.end || id.thread != journal.torch_thread)) {
        destroy_under_lock(node, id);
        return;
    }
    journal_add_short(at, JOURNAL_DEATH, id.sequence);
    hooks_real.destroy_node(node);
}

uint64_t hooks_torch_thread(void)
{
    static THREAD_LOCAL uint64_t thread;
    if (thread) return thread;
    if (!real_thread_id) *(got_function **)&real_thread_id = got_lookup("libtorch_cpu.so", THREAD_ID);
    return thread = real_thread_id ? real_thread_id() : 0;
}

static got_function *hook_if_found(const char *library, const char *symbol, void *real, got_function *hook)
{
    *(got_function **)real = got_lookup(library, symbol);
    return *(got_function **)real ? hook : NULL;
}

#define PATCH(library, symbol, real, hook)                                                                             \
    {symbol, hook_if_found(library, symbol, (void *)&(real), (got_function *)(hook)), 0}

void hooks_install(void)
{
    static const char *const libraries[] = {"libc10", "libtorch", "libshm", NULL};
    node_offsets.thread = (uint16_t)layout.node_thread;
    node_offsets.sequence = (uint16_t)layout.node_sequence;
    operators_init();
    native_init();
    shm_files_init();
    exits_install();
    /* Releases first: an allocation whose release went unseen would look like a leak. */
    struct got_patch releases[] = {
        PATCH("libc10.so", FREE_CPU, hooks_real.free, hook_free),
        PATCH("libtorch_cpu.so", DESTROY_NODE, hooks_real.destroy_node, layout.reads_graphs ? hook_destroy_node : NULL),
        PATCH("libc10.so", REPORT_USAGE, real_report, hook_report),
        PATCH("libc10.so", REPORT_FAILURE, real_report_failure, hook_report_failure),
    };
    got_apply(releases, COUNT_OF(releases), libraries, NULL);
    nodes.deaths_are_unseen = !releases[1].slots;
    struct got_patch births[] = {
        PATCH("libc10.so", ALLOC_CPU, hooks_real.alloc, releases[0].slots ? hook_alloc : NULL),
        PATCH("libtorch_cpu.so", NEXT_SEQUENCE, hooks_real.next_sequence,
              layout.reads_graphs ? hook_next_sequence : NULL),
    };
    got_apply(births, COUNT_OF(births), libraries, NULL);

    if (!births[0].slots) watch_blind("this PyTorch's allocator could not be hooked, so tensor memory is not counted");
    if (!real_report)
        watch_blind(
            "this PyTorch's reports of memory could not be hooked, so devices and shared memory are not counted");
    if (!layout.reads_tensors)
        watch_blind("this PyTorch lays out its tensors in an unknown way, so their holders cannot be found");
    else if (!layout.reads_graphs)
        watch_blind("this PyTorch lays out its autograd nodes in an unknown way, so graphs cannot be followed");
    else if (!births[1].slots)
        watch_blind("this PyTorch's autograd nodes could not be hooked, so their lines and ages are unknown");
}
