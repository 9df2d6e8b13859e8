#include "capture/system/sampler.h"

#include <sys/prctl.h>

#include "base/util.h"
#include "capture/core/libraries.h"

/* On average one sample for this many bytes. */
enum { INTERVAL = 16384, MAX_CALLERS = 1 << 16, PUBLISHED_CALLERS = 6, C_FUNCTIONS = 7 };

THREAD_LOCAL bool sampler_is_in_tensor_allocator;
static THREAD_LOCAL int64_t until_sample;
/* Who called the wrapper, such as operator new, that is about to call malloc. */
static THREAD_LOCAL const void *outer_caller;

static struct sampler *_Atomic running; /* written under the lock */
/* Sampled addresses by hash. Most calls of free read only this, without the lock, and so it outlives any sampler. */
static _Atomic uint64_t filter_bits[SAMPLER_FILTER_SIZE / 64];

/* A call by name might go through a slot that has been patched. They are in the order of `patches`. */
static union {
    struct {
        void *(*malloc)(size_t), *(*calloc)(size_t, size_t), *(*realloc)(void *, size_t);
        void *(*aligned_alloc)(size_t, size_t), *(*memalign)(size_t, size_t);
        int (*posix_memalign)(void **, size_t, size_t);
        void (*free)(void *);
    };
    got_function *in_order[C_FUNCTIONS];
} real;
static void *(*real_new)(size_t);
static void (*real_ffi_call)(void *, got_function *, void *, void **);

static size_t filter_place(const void *block)
{
    return ((uintptr_t)block >> 4) * UINT64_C(0x9e3779b97f4a7c15) >> 48;
}

static bool may_be_sampled(const void *block)
{
    size_t place = filter_place(block);
    return atomic_load_explicit(&filter_bits[place / 64], memory_order_relaxed) >> place % 64 & 1;
}

/* Takes the lock. NULL, without it, if the hook is to pass straight through. */
static struct sampler *enter(void)
{
    if (!lock_enter_hook()) return NULL;
    if (running && recorder_is_on(running->recorder)) return running;
    lock_release();
    return NULL;
}

static void count_sampled(struct sampler *sampler, const void *block, int change)
{
    size_t place = filter_place(block);
    sampler->filter_counts[place] += change;
    if (sampler->filter_counts[place])
        filter_bits[place / 64] |= UINT64_C(1) << place % 64;
    else
        filter_bits[place / 64] &= ~(UINT64_C(1) << place % 64);
}

/* A device's backward pass runs on a thread of its own. Other libraries' threads have nothing to do with that call. */
static uint32_t site_here(const struct sampler *sampler)
{
    char thread[16] = "";
    if (*sampler->backward_site) prctl(PR_GET_NAME, thread);
    uint32_t errand = str_starts(thread, "pt_autograd") ? *sampler->backward_site : 0;
    return sites_beneath(sampler->sites, sites_of_stack(sampler->sites, py_frame_current()), errand);
}

static void take_sample(void *block, size_t size, const void *address)
{
    struct sampler *sampler = enter();
    if (!sampler) return;
    sampler->random = hash_mix(sampler->random, 1);
    until_sample = INTERVAL / 2 + (int64_t)(sampler->random % INTERVAL);
    uint32_t site = site_here(sampler);
    uint64_t *position = map_ensure(&sampler->caller_positions, hash_mix((uintptr_t)address, site));
    if (position && !*position && sampler->callers.count + 1 < MAX_CALLERS &&
        vec_add(&sampler->callers, (struct native_caller){address, site, (uint32_t)sampler->callers.count}))
        *position = sampler->callers.count;
    uint64_t weight = max_u64(size, INTERVAL);
    if (position && *position && !map_get(&sampler->sampled, (uintptr_t)block) &&
        map_put(&sampler->sampled, (uintptr_t)block, weight << 16 | (*position - 1))) {
        sampler->callers.at[*position - 1].bytes += weight;
        count_sampled(sampler, block, 1);
    }
    lock_release();
}

static void *noted(void *block, size_t size, const void *address)
{
    if (outer_caller) address = outer_caller;
    outer_caller = NULL;
    if (!block || sampler_is_in_tensor_allocator) return block;
    /* A block of the interval's size or more is always taken, and stands for itself alone. */
    if (size < INTERVAL) until_sample -= (int64_t)size;
    if ((size >= INTERVAL || until_sample < 0) && running) {
        int64_t left = until_sample;
        take_sample(block, size, address);
        until_sample = size >= INTERVAL ? left : until_sample + left;
    }
    return block;
}

static void note_release(const void *block)
{
    struct sampler *sampler = may_be_sampled(block) ? enter() : NULL;
    if (!sampler) return;
    uint64_t entry;
    if (block && map_take(&sampler->sampled, (uintptr_t)block, &entry)) {
        sampler->callers.at[entry & 0xffff].bytes -= entry >> 16;
        count_sampled(sampler, block, -1);
    }
    lock_release();
}

static void *hook_malloc(size_t size)
{
    return noted(real.malloc(size), size, __builtin_return_address(0));
}

static void *hook_calloc(size_t count, size_t size)
{
    return noted(real.calloc(count, size), count * size, __builtin_return_address(0));
}

static void *hook_realloc(void *block, size_t size)
{
    note_release(block);
    return noted(real.realloc(block, size), size, __builtin_return_address(0));
}

static void *hook_aligned_alloc(size_t alignment, size_t size)
{
    return noted(real.aligned_alloc(alignment, size), size, __builtin_return_address(0));
}

static void *hook_memalign(size_t alignment, size_t size)
{
    return noted(real.memalign(alignment, size), size, __builtin_return_address(0));
}

static int hook_posix_memalign(void **block, size_t alignment, size_t size)
{
    int failure = real.posix_memalign(block, alignment, size);
    if (!failure) noted(*block, size, __builtin_return_address(0));
    return failure;
}

static void hook_free(void *block)
{
    note_release(block);
    real.free(block);
}

static void *hook_new(size_t size)
{
    outer_caller = __builtin_return_address(0);
    void *block = real_new(size);
    outer_caller = NULL;
    return block;
}

static void hook_ffi_call(void *signature, got_function *function, void *result, void **arguments);

static struct got_patch patches[C_FUNCTIONS + 1] = {
    {"malloc", (got_function *)hook_malloc, 0},     {"calloc", (got_function *)hook_calloc, 0},
    {"realloc", (got_function *)hook_realloc, 0},   {"aligned_alloc", (got_function *)hook_aligned_alloc, 0},
    {"memalign", (got_function *)hook_memalign, 0}, {"posix_memalign", (got_function *)hook_posix_memalign, 0},
    {"free", (got_function *)hook_free, 0},         {"_Znwm", NULL, 0},
};

/* ctypes calls malloc by its address, through no table. */
static void hook_ffi_call(void *signature, got_function *function, void *result, void **arguments)
{
    for (size_t i = 0; i < C_FUNCTIONS; i++) {
        if (function != patches[i].expected) continue;
        outer_caller = (const char *)function + 1;
        function = patches[i].hook;
        break;
    }
    real_ffi_call(signature, function, result, arguments);
    outer_caller = NULL;
}

static void find_ctypes(void)
{
    PyObject *module = PyDict_GetItemString(PyImport_GetModuleDict(), "_ctypes");
    PyObject *file =
        module && PyModule_Check(module) ? PyDict_GetItemString(PyModule_GetDict(module), "__file__") : NULL;
    const char *path = file && PyUnicode_Check(file) ? PyUnicode_AsUTF8(file) : NULL;
    PyErr_Clear();
    if (path) *(got_function **)&real_ffi_call = got_lookup(path, "ffi_call");
}

void sampler_init(void)
{
    /* A second look could find the hooks themselves. */
    for (size_t i = 0; i < C_FUNCTIONS && !real.in_order[i]; i++)
        real.in_order[i] = patches[i].expected = got_global(patches[i].symbol);
    /* A preloaded allocator may bring its own operator new, which is then left alone. */
    *(got_function **)&real_new = got_lookup("libstdc++.so.6", "_Znwm");
    got_function *global_new = got_global("_Znwm");
    if (real_new && (!global_new || global_new == (got_function *)real_new))
        patches[C_FUNCTIONS].hook = (got_function *)hook_new;
    patches[C_FUNCTIONS].expected = (got_function *)real_new;
    find_ctypes();
}

void sampler_start(struct sampler *sampler)
{
    uint64_t loads = libraries_loads();
    if (running && (running != sampler || loads == sampler->patched_loads)) return;
    sampler->patched_loads = loads;
    lock_take();
    running = sampler;
    map_free(&sampler->caller_positions); /* an address may now be another library's */
    lock_release();
    got_apply(patches, COUNT_OF(patches), NULL, &sampler->patches);
    struct got_patch patch = {"ffi_call", real_ffi_call ? (got_function *)hook_ffi_call : NULL, 0};
    got_apply(&patch, 1, (const char *[]){"_ctypes.", NULL}, &sampler->patches);
}

void sampler_stop(struct sampler *sampler)
{
    if (running != sampler) return;
    got_revert(&sampler->patches);
    lock_take();
    running = NULL;
    map_free(&sampler->sampled);
    map_free(&sampler->caller_positions);
    vec_free(&sampler->callers);
    memset(sampler->filter_counts, 0, sizeof sampler->filter_counts);
    for (size_t i = 0; i < COUNT_OF(filter_bits); i++) filter_bits[i] = 0;
    lock_release();
}

static void name_caller(struct sampler *sampler, struct native_caller *copy)
{
    struct text path = {0}, function = {0};
    libraries_describe((uintptr_t)copy->address - 1, &path, &function);
    copy->library = writer_string(&sampler->recorder->writer, path.at);
    copy->function = writer_string(&sampler->recorder->writer, function.at);
    text_free(&path);
    text_free(&function);
    lock_take();
    struct native_caller *caller = &sampler->callers.at[copy->position];
    caller->library = copy->library;
    caller->function = copy->function;
    lock_release();
}

void sampler_publish(struct sampler *sampler, uint64_t tick)
{
    struct native_caller top[PUBLISHED_CALLERS + 1] = {0};
    struct map by_site = {0};
    lock_take();
    vec_each (caller, &sampler->callers) {
        map_put(&by_site, caller->site + 1, map_get(&by_site, caller->site + 1) + caller->bytes);
        size_t at = PUBLISHED_CALLERS;
        for (; at && top[at - 1].bytes < caller->bytes; at--) top[at] = top[at - 1];
        top[at] = *caller;
    }
    lock_release();
    for (struct native_caller *caller = top; caller < top + PUBLISHED_CALLERS && caller->bytes > top->bytes / 16;
         caller++) {
        if (!caller->library) name_caller(sampler, caller);
        writer_native(&sampler->recorder->writer,
                      &(struct rec_native){tick, caller->site, caller->library, caller->function, caller->bytes,
                                           map_get(&by_site, caller->site + 1)});
    }
    map_free(&by_site);
}
