#include "capture/ledger/sites.h"

#include "capture/ledger/native.h"

#include <dlfcn.h>
#include <malloc.h>

#include "base/lasting.h"
#include "base/util.h"
#include "capture/core/got.h"
#include "capture/core/libraries.h"
#include "capture/core/lock.h"

/* On average one sample for this many bytes. */
enum { INTERVAL = 16384, FILTER_SIZE = 1 << 16, MAX_CALLERS = 1 << 16, PUBLISHED_CALLERS = 6 };

struct caller {
    const void *address;
    uint32_t site, position;
    uint64_t bytes;
    uint64_t library, function; /* strings, kept because another library may come to lie at the address */
};

THREAD_LOCAL bool native_in_tensor_allocator;
static THREAD_LOCAL int64_t until_sample;
/* Who called the wrapper, such as operator new, that is about to call malloc. */
static THREAD_LOCAL const void *outer_caller;

EVENT_DATA atomic_bool native_is_on_;
static got_undo undo;
static uint64_t patched_loads;
static VEC(struct caller) callers;
static struct map caller_positions;
static struct map sampled; /* address -> bytes << 16 | position of its caller */
/* Sampled addresses by hash, so that most calls of free need no lock. Those read only the bits, which stay in the
 * cache. */
static uint16_t filter_counts[FILTER_SIZE];
static _Atomic uint64_t filter_bits[FILTER_SIZE / 64];

static LASTING void *(*real_new)(size_t);
static LASTING void (*real_ffi_call)(void *, got_function *, void *, void **);

static size_t filter_place(const void *block)
{
    return ((uintptr_t)block >> 4) * UINT64_C(0x9e3779b97f4a7c15) >> 48;
}

static bool may_be_sampled(const void *block)
{
    size_t place = filter_place(block);
    return atomic_load_explicit(&filter_bits[place / 64], memory_order_relaxed) >> place % 64 & 1;
}

static void count_sampled(const void *block, int change)
{
    size_t place = filter_place(block);
    filter_counts[place] += change;
    if (filter_counts[place])
        filter_bits[place / 64] |= UINT64_C(1) << place % 64;
    else
        filter_bits[place / 64] &= ~(UINT64_C(1) << place % 64);
}

static void take_sample(void *block, size_t size, const void *address)
{
    static uint64_t random;
    if (!lock_enter_hook()) return;
    random = hash_mix(random, 1);
    until_sample = INTERVAL / 2 + (int64_t)(random % INTERVAL);
    uint32_t site = sites_of_stack(py_frame_current());
    uint64_t *position = map_ensure(&caller_positions, hash_mix((uintptr_t)address, site));
    if (position && !*position && callers.count + 1 < MAX_CALLERS &&
        vec_add(&callers, (struct caller){address, site, (uint32_t)callers.count}))
        *position = callers.count;
    uint64_t weight = max_u64(size, INTERVAL);
    if (position && *position && !map_get(&sampled, (uintptr_t)block) &&
        map_put(&sampled, (uintptr_t)block, weight << 16 | (*position - 1))) {
        callers.at[*position - 1].bytes += weight;
        count_sampled(block, 1);
    }
    lock_release();
}

static void *noted(void *block, size_t size, const void *address)
{
    if (outer_caller) address = outer_caller;
    outer_caller = NULL;
    if (!block || native_in_tensor_allocator) return block;
    /* A block of the interval's size or more is always taken, and stands for itself alone. */
    if (size < INTERVAL) until_sample -= (int64_t)size;
    if ((size >= INTERVAL || until_sample < 0) && native_is_on()) {
        int64_t left = until_sample;
        take_sample(block, size, address);
        until_sample = size >= INTERVAL ? left : until_sample + left;
    }
    return block;
}

static void forget(const void *block)
{
    if (!may_be_sampled(block) || !lock_enter_hook()) return;
    uint64_t entry;
    if (block && map_take(&sampled, (uintptr_t)block, &entry)) {
        callers.at[entry & 0xffff].bytes -= entry >> 16;
        count_sampled(block, -1);
    }
    lock_release();
}

static void *hook_malloc(size_t size)
{
    return noted(malloc(size), size, __builtin_return_address(0));
}

static void *hook_calloc(size_t count, size_t size)
{
    return noted(calloc(count, size), count * size, __builtin_return_address(0));
}

static void *hook_realloc(void *block, size_t size)
{
    forget(block);
    return noted(realloc(block, size), size, __builtin_return_address(0));
}

static void *hook_aligned_alloc(size_t alignment, size_t size)
{
    return noted(aligned_alloc(alignment, size), size, __builtin_return_address(0));
}

static void *hook_memalign(size_t alignment, size_t size)
{
    return noted(memalign(alignment, size), size, __builtin_return_address(0));
}

static int hook_posix_memalign(void **block, size_t alignment, size_t size)
{
    int failure = posix_memalign(block, alignment, size);
    if (!failure) noted(*block, size, __builtin_return_address(0));
    return failure;
}

static void hook_free(void *block)
{
    forget(block);
    free(block);
}

static void *hook_new(size_t size)
{
    outer_caller = __builtin_return_address(0);
    void *block = real_new(size);
    outer_caller = NULL;
    return block;
}

static void hook_ffi_call(void *signature, got_function *function, void *result, void **arguments);

static struct got_patch patches[] = {
    {"malloc", (got_function *)hook_malloc, 0},     {"calloc", (got_function *)hook_calloc, 0},
    {"realloc", (got_function *)hook_realloc, 0},   {"aligned_alloc", (got_function *)hook_aligned_alloc, 0},
    {"memalign", (got_function *)hook_memalign, 0}, {"posix_memalign", (got_function *)hook_posix_memalign, 0},
    {"free", (got_function *)hook_free, 0},         {"_Znwm", NULL, 0},
};
enum { C_FUNCTIONS = COUNT_OF(patches) - 1 };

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

void native_init(void)
{
    for (size_t i = 0; i < C_FUNCTIONS; i++) *(void **)&patches[i].expected = dlsym(RTLD_DEFAULT, patches[i].symbol);
    /* A preloaded allocator may bring its own operator new, which is then left alone. */
    *(got_function **)&real_new = got_lookup("libstdc++.so.6", "_Znwm");
    void *global_new = dlsym(RTLD_DEFAULT, "_Znwm");
    if (real_new && (!global_new || global_new == *(void **)&real_new))
        patches[C_FUNCTIONS].hook = (got_function *)hook_new;
    patches[C_FUNCTIONS].expected = (got_function *)real_new;
    find_ctypes();
}

void native_start(void)
{
    uint64_t loads = libraries_loads();
    if (atomic_exchange(&native_is_on_, true) && loads == patched_loads) return;
    patched_loads = loads;
    lock_take();
    map_free(&caller_positions); /* an address may now be another library's */
    lock_release();
    got_apply(patches, COUNT_OF(patches), NULL, &undo);
    struct got_patch patch = {"ffi_call", real_ffi_call ? (got_function *)hook_ffi_call : NULL, 0};
    got_apply(&patch, 1, (const char *[]){"_ctypes.", NULL}, &undo);
}

void native_stop(void)
{
    if (!atomic_exchange(&native_is_on_, false)) return;
    got_revert(&undo);
    lock_take();
    map_free(&sampled);
    map_free(&caller_positions);
    vec_free(&callers);
    memset(filter_counts, 0, sizeof filter_counts);
    for (size_t i = 0; i < COUNT_OF(filter_bits); i++) filter_bits[i] = 0;
    lock_release();
}

static void name_caller(struct caller *copy)
{
    struct text path = {0}, function = {0};
    libraries_describe((uintptr_t)copy->address - 1, &path, &function);
    copy->library = writer_string(&watch.writer, path.at);
    copy->function = writer_string(&watch.writer, function.at);
    text_free(&path);
    text_free(&function);
    lock_take();
    struct caller *caller = &callers.at[copy->position];
    caller->library = copy->library;
    caller->function = copy->function;
    lock_release();
}

void native_publish(uint64_t tick)
{
    struct caller top[PUBLISHED_CALLERS + 1] = {0};
    lock_take();
    vec_each (caller, &callers) {
        size_t at = PUBLISHED_CALLERS;
        for (; at && top[at - 1].bytes < caller->bytes; at--) top[at] = top[at - 1];
        top[at] = *caller;
    }
    lock_release();
    for (struct caller *caller = top; caller < top + PUBLISHED_CALLERS && caller->bytes > top->bytes / 16; caller++) {
        if (!caller->library) name_caller(caller);
        writer_native(&watch.writer,
                      &(struct rec_native){tick, caller->site, caller->library, caller->function, caller->bytes});
    }
}
