/* No hook waits for the GIL or calls malloc, and each calls the real function outside the lock. They are built with
 * -fexceptions, so that PyTorch's exceptions pass through. */
#include "capture/run/hooks.h"

#include "capture/core/hints.h"
#include "capture/core/libraries.h"
#include "capture/places/operators.h"
#include "capture/run/attribution.h"
#include "capture/run/intent.h"
#include "capture/run/phase.h"
#include "capture/run/replays.h"
#include "capture/run/steps.h"
#include "capture/torch/errors.h"
#include "capture/torch/node.h"

#define ALLOC_CPU "_ZN3c109alloc_cpuEm"
#define FREE_CPU "_ZN3c108free_cpuEPv"
#define REPORT_USAGE "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"
#define REPORT_FAILURE "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE"
#define NEXT_SEQUENCE "_ZN2at15sequence_number17get_and_incrementEv"
#define DESTROY_NODE "_ZN5torch8autograd4NodeD2Ev"
#define THREAD_ID "_ZN2at14RecordFunction15currentThreadIdEv"
#define NO_ROOM "out of memory for the ledger"

struct device {
    int8_t type, index;
};

static struct {
    void *(*alloc)(size_t);
    void (*free)(void *);
    void (*report)(void *, int64_t, size_t, size_t, struct device);
    void (*report_failure)(int64_t, size_t, size_t, struct device);
    uint64_t (*next_sequence)(void);
    void (*destroy_node)(void *);
    uint64_t (*thread_id)(void);
} real;

static uint16_t number_of(struct device device)
{
    return device.type ? (uint16_t)((uint8_t)device.type << 8 | (uint8_t)device.index) : 0;
}

/* Lets go of the lock to unwind the native stack, so it returns what capture_enter then says. */
static AT_SOME_EVENTS struct capture *look_at(struct capture *capture, struct block *block)
{
    struct native_stack native = {__builtin_frame_address(0)};
    if (attribution_origin(capture, block, native)) return capture;
    lock_release();
    native = (struct native_stack){native.top, true, operators_running()};
    if ((capture = capture_enter())) attribution_origin(capture, block, native);
    return capture;
}

/* Releases the lock. */
static void note_allocation(struct capture *capture, struct block *block)
{
    block->phase = (uint8_t)phase_here(capture);
    if (attention_wants_block(&capture->attention, block->bytes, capture->ledger.blocks.live + block->bytes)) {
        /* A copy, so that the block itself can stay in registers. */
        struct block seen = {.bytes = block->bytes, .device = block->device, .phase = block->phase};
        if (!(capture = look_at(capture, &seen))) return;
        block->origin = seen.origin;
    }
    int result = ledger_allocated(&capture->ledger, block);
    if (result == -ENOMEM) recorder_fail(&capture->recorder, NO_ROOM);
    if (!result && capture->spans.open) spans_note_allocation(&capture->spans, &capture->ledger.peak);
    bool needs_gil = !result && steps_note_allocation(capture, block->phase);
    lock_release();
    if (needs_gil) steps_request_catch_up();
}

/* The ledger as it stands is the state at the failure, before the stack unwinds and frees any of it. */
static void freeze(struct capture *capture, struct block refused)
{
    /* It may be the first of a loop's turn. */
    steps_note_allocation(capture, refused.phase);
    peak_freeze(&capture->ledger.peak, &capture->ledger.blocks, &refused, attribution_site(capture));
}

/* Releases the lock. */
static RARE void note_failure(struct capture *capture, uint16_t device, uint64_t bytes)
{
    struct block refused = {.bytes = bytes, .device = device, .phase = (uint8_t)phase_here(capture)};
    if (!(capture = look_at(capture, &refused))) return;
    freeze(capture, refused);
    if (capture->pressure.due < ALARM_REFUSAL) capture->pressure.due = ALARM_REFUSAL;
    lock_release();
    steps_request_catch_up();
}

/* The CPU's allocator reports no failure. It throws, and this runs on the way out. */
static void leave_allocator(const size_t *outstanding)
{
    sampler_is_in_tensor_allocator = false;
    struct capture *capture = *outstanding ? capture_enter() : NULL;
    if (capture) note_failure(capture, 0, *outstanding);
}

static void *allocate(size_t bytes)
{
    __attribute__((cleanup(leave_allocator))) size_t outstanding = bytes;
    sampler_is_in_tensor_allocator = true;
    void *address = real.alloc(bytes);
    outstanding = 0; /* NOLINT(clang-analyzer-deadcode.DeadStores): the cleanup reads it */
    return address;
}

static AT_EACH_EVENT void *hook_alloc(size_t bytes)
{
    void *address = allocate(bytes);
    struct capture *capture = address ? capture_enter() : NULL; /* an empty tensor has none */
    if (capture) note_allocation(capture, &(struct block){address, bytes, .pool = POOL_MALLOC});
    return address;
}

static AT_EACH_EVENT void hook_free(void *address)
{
    struct capture *capture = address ? capture_enter() : NULL;
    if (capture) {
        ledger_freed(&capture->ledger, address, POOL_MALLOC);
        lock_release();
    }
    real.free(address);
}

/* Devices and shared memory. While a profiler runs, ordinary blocks are reported too, and the ledger has those. */
static AT_EACH_EVENT void hook_report(void *address, int64_t bytes, size_t allocated, size_t reserved,
                                      struct device device)
{
    enum pool pool = device.type ? POOL_DEVICE : POOL_MAPPED;
    struct capture *capture = capture_enter();
    if (capture && device.type) devices_note_usage(&capture->devices, number_of(device), allocated, reserved);
    if (capture && address && bytes > 0) {
        note_allocation(capture, &(struct block){address, (uint64_t)bytes, .device = number_of(device), .pool = pool});
    } else if (capture) {
        if (address) ledger_freed(&capture->ledger, address, pool);
        lock_release();
    }
    real.report(address, bytes, allocated, reserved, device);
}

static void hook_report_failure(int64_t bytes, size_t allocated, size_t reserved, struct device device)
{
    struct capture *capture = capture_enter();
    if (capture) {
        devices_note_failure(&capture->devices, number_of(device), (uint64_t)bytes, allocated, reserved);
        note_failure(capture, number_of(device), (uint64_t)bytes);
    }
    real.report_failure(bytes, allocated, reserved, device);
}

/* Only here does it show that PyTorch has found no way around a refusal, or that a library has run out which does not
 * use PyTorch's allocator. The Python stack is still whole. */
static void note_error(enum shortage shortage)
{
    struct capture *capture = shortage ? capture_enter() : NULL;
    if (!capture) return;
    struct peak *peak = &capture->ledger.peak;
    /* A card can be too full even for a context. */
    uint16_t device = shortage == SHORTAGE_ON_HOST ? 0
                      : peak->course.device        ? (uint16_t)peak->course.device
                                                   : FIRST_CUDA_DEVICE;
    uint64_t bytes = devices_note_error(&capture->devices, device);
    if (!peak_is_frozen(peak))
        freeze(capture, (struct block){.bytes = bytes, .device = device, .phase = (uint8_t)phase_here(capture)});
    capture->failure =
        (struct failure){true, true, traits_activity(&capture->traits, &capture->sites, layout.module_call)};
    capture->pressure.due = ALARM_FAILURE;
    peak->has_module_call = false;
    lock_release();
    steps_request_catch_up();
}

static void hook_set_string(PyObject *type, const char *message)
{
    note_error(errors_in_message(message));
    PyErr_SetString(type, message);
}

static void hook_set_object(PyObject *type, PyObject *error)
{
    note_error(errors_in(error));
    PyErr_SetObject(type, error);
}

static AT_EACH_EVENT uint64_t hook_next_sequence(void)
{
    struct node_id id = {hooks_torch_thread(), real.next_sequence()};
    struct capture *capture = capture_enter();
    if (!capture) return id.sequence;
    phase_note_node();
    bool is_wanted = attention_wants_node(&capture->attention, capture->ledger.nodes.live + 1);
    if (!ledger_born(&capture->ledger, id, is_wanted ? attribution_site(capture) : 0))
        recorder_fail(&capture->recorder, NO_ROOM);
    lock_release();
    return id.sequence;
}

static AT_EACH_EVENT void hook_destroy_node(void *node)
{
    struct capture *capture = capture_enter();
    if (capture) {
        nodes_died(&capture->ledger.nodes, node_id(node));
        lock_release();
    }
    real.destroy_node(node);
}

uint64_t hooks_torch_thread(void)
{
    static THREAD_LOCAL uint64_t thread;
    if (thread) return thread;
    if (!real.thread_id) *(got_function **)&real.thread_id = got_lookup("libtorch_cpu.so", THREAD_ID);
    return thread = real.thread_id ? real.thread_id() : 0;
}

static got_function *hook_if_found(const char *library, const char *symbol, void *function, got_function *hook)
{
    *(got_function **)function = got_lookup(library, symbol);
    return *(got_function **)function ? hook : NULL;
}

#define PATCH(library, symbol, function, hook)                                                                         \
    {symbol, hook_if_found(library, symbol, (void *)&(function), (got_function *)(hook)), 0}

void hooks_install(struct capture *capture)
{
    static const char *const libraries[] = {"libc10", "libtorch", "libshm", NULL};
    operators_init();
    sampler_init();
    shm_files_init();
    /* Releases first: an allocation whose release went unseen would look like a leak. */
    struct got_patch releases[] = {
        PATCH("libc10.so", FREE_CPU, real.free, hook_free),
        PATCH("libtorch_cpu.so", DESTROY_NODE, real.destroy_node, layout.reads_graphs ? hook_destroy_node : NULL),
        PATCH("libc10.so", REPORT_USAGE, real.report, hook_report),
        PATCH("libc10.so", REPORT_FAILURE, real.report_failure, hook_report_failure),
    };
    got_apply(releases, COUNT_OF(releases), libraries, &capture->patches);
    capture->attention.wants_all_nodes = capture->ledger.nodes.deaths_are_unseen = !releases[1].slots;
    struct got_patch births[] = {
        PATCH("libc10.so", ALLOC_CPU, real.alloc, releases[0].slots ? hook_alloc : NULL),
        PATCH("libtorch_cpu.so", NEXT_SEQUENCE, real.next_sequence, layout.reads_graphs ? hook_next_sequence : NULL),
    };
    got_apply(births, COUNT_OF(births), libraries, &capture->patches);
    capture->ledger.blocks.bypass_malloc = !libraries_import("libc10.so", "posix_memalign");
    intent_hook(&capture->patches);
    replays_hook(&capture->patches);
    struct got_patch errors[] = {{"PyErr_SetString", (got_function *)hook_set_string, 0},
                                 {"PyErr_SetObject", (got_function *)hook_set_object, 0}};
    got_apply(errors, COUNT_OF(errors), (const char *[]){"libtorch_python", NULL}, &capture->patches);

    struct recorder *recorder = &capture->recorder;
    if (!births[0].slots)
        recorder_blind(recorder, "this PyTorch's allocator could not be hooked, so tensor memory is not counted");
    if (!real.report)
        recorder_blind(recorder, "this PyTorch's reports of memory could not be hooked, so devices and shared memory "
                                 "are not counted");
    if (!layout.reads_tensors)
        recorder_blind(recorder,
                       "this PyTorch lays out its tensors in an unknown way, so their holders cannot be found");
    else if (!layout.reads_graphs)
        recorder_blind(recorder,
                       "this PyTorch lays out its autograd nodes in an unknown way, so graphs cannot be followed");
    else if (!births[1].slots)
        recorder_blind(recorder,
                       "this PyTorch's autograd nodes could not be hooked, so their lines and ages are unknown");
}
