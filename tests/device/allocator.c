/* allocator.c: a small copy of PyTorch's CUDA caching allocator, which serves the tensors of a CPU program.
 *
 * It rounds, splits, merges and fails as that one does, and makes the same reports for cuda:0, through its own PLT and
 * under a recursive mutex. The storages still say "cpu", so that the kernels run. */
#include <pthread.h>
#include <stdint.h>
#include <string.h>

#include "card.h"

enum { MIB = 1 << 20, MAX_BLOCKS = 1 << 16 };
/* Places among the virtual functions of a c10::Allocator. */
enum { BEFORE = 2, ALLOCATE = 2, RAW_DELETER = 4, FUNCTIONS = 6 };

struct device {
    int8_t type, index;
};
static const struct device CPU = {0, -1}, CUDA_0 = {1, 0};

/* c10::DataPtr, c10::SourceLocation and std::string. */
struct data_ptr {
    void *data, (*deleter)(void *), *context;
    struct device device;
};
struct source_location {
    const char *function, *file;
    uint32_t line;
};
struct string {
    char *text;
    size_t size, capacity, unused;
};
struct old_string {
    size_t size, capacity, other_owners;
    char text[];
};

void report_usage(void *, int64_t, size_t, size_t,
                  struct device) __asm__("_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE");
void report_failure(int64_t, size_t, size_t,
                    struct device) __asm__("_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE");
void ***default_allocator(void) __asm__("_ZN3c1022GetDefaultCPUAllocatorEv");
void set_allocator(void *, uint8_t priority) __asm__("_ZN3c1015SetCPUAllocatorEPNS_9AllocatorEh");
/* PyTorch's wheels before 2.7 have the second, which takes the old, reference-counted std::string. */
__attribute__((weak)) void error_construct(void *, struct source_location, struct string *) __asm__(
    "_ZN3c105ErrorC1ENS_14SourceLocationENSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE");
__attribute__((weak)) void old_error_construct(void *, struct source_location,
                                               char **) __asm__("_ZN3c105ErrorC1ENS_14SourceLocationESs");
void *operator_new(size_t) __asm__("_Znwm");
void *exception_new(size_t) __asm__("__cxa_allocate_exception");
_Noreturn void exception_throw(void *, void *type, void (*destroy)(void *)) __asm__("__cxa_throw");

/* The blocks of a segment are neighbours here, in the order of their addresses. */
static struct block {
    char *start;
    size_t size;
    bool is_live, is_small, opens_segment;
} blocks[MAX_BLOCKS];
static size_t block_count;
static pthread_mutex_t mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static int (*current_backward_pass)(void);

size_t allocator_allocated, allocator_reserved, allocator_peak, allocator_frameless_reports;
void *allocator_error_type; /* of c10::OutOfMemoryError, whose library differs between versions */

static size_t round_up(size_t bytes, size_t unit)
{
    return (bytes + unit - 1) / unit * unit;
}

static void insert(struct block *at, struct block block)
{
    memmove(at + 1, at, (size_t)(blocks + block_count++ - at) * sizeof *at);
    *at = block;
}

static void erase(struct block *at)
{
    memmove(at, at + 1, (size_t)(blocks + --block_count - at) * sizeof *at);
}

static bool closes_segment(const struct block *block)
{
    return block + 1 == blocks + block_count || block[1].opens_segment;
}

void allocator_empty_cache(void)
{
    pthread_mutex_lock(&mutex);
    for (struct block *block = blocks + block_count; block-- > blocks;) {
        if (block->is_live || !block->opens_segment || !closes_segment(block)) continue;
        allocator_reserved -= block->size;
        card_give(block->start);
        erase(block);
    }
    pthread_mutex_unlock(&mutex);
}

static struct block *best_fit(size_t size)
{
    struct block *best = NULL;
    for (struct block *block = blocks; block < blocks + block_count; block++)
        if (!block->is_live && block->is_small == (size <= MIB) && block->size >= size &&
            (!best || block->size < best->size))
            best = block;
    return best;
}

static struct block *new_segment(size_t size)
{
    size_t whole = size <= MIB ? 2 * MIB : size < 10 * MIB ? 20 * MIB : round_up(size, 2 * MIB);
    if (whole > card_free_bytes()) allocator_empty_cache();
    char *start = card_take(whole);
    if (!start) return NULL;
    allocator_reserved += whole;
    insert(blocks + block_count, (struct block){start, whole, false, size <= MIB, true});
    return &blocks[block_count - 1];
}

/* Takes the size, and returns the memory or NULL. */
static void *take(void *bytes)
{
    size_t size = round_up((size_t)bytes, 512);
    pthread_mutex_lock(&mutex);
    struct block *block = best_fit(size);
    if (!block) block = new_segment(size);
    void *start = block ? block->start : NULL;
    if (block) {
        size_t rest = block->size - size;
        if (block->is_small ? rest >= 512 : rest > MIB) {
            insert(block + 1, (struct block){block->start + size, rest, false, block->is_small, false});
            block->size = size;
        }
        block->is_live = true;
        allocator_allocated += block->size;
        if (allocator_allocated > allocator_peak) allocator_peak = allocator_allocated;
        report_usage(start, (int64_t)block->size, allocator_allocated, allocator_reserved, CUDA_0);
    } else {
        report_failure((int64_t)size, allocator_allocated, allocator_reserved, CUDA_0);
    }
    pthread_mutex_unlock(&mutex);
    return start;
}

static void merge_with_next(struct block *block)
{
    if (closes_segment(block) || block->is_live || block[1].is_live) return;
    block->size += block[1].size;
    erase(block + 1);
}

static void give(void *start)
{
    if (!start) return;
    pthread_mutex_lock(&mutex);
    struct block *block = blocks;
    while (block->start != start) block++;
    size_t size = block->size;
    block->is_live = false;
    allocator_allocated -= size;
    merge_with_next(block);
    if (!block->opens_segment) merge_with_next(block - 1);
    report_usage(start, -(int64_t)size, allocator_allocated, allocator_reserved, CUDA_0);
    pthread_mutex_unlock(&mutex);
}

/* On a GPU, backward runs on a thread that has no Python frame. */
static void *take_on_another_thread(size_t bytes)
{
    pthread_t thread;
    void *start = NULL;
    if (!pthread_create(&thread, NULL, take, (void *)bytes)) pthread_join(thread, &start);
    allocator_frameless_reports++;
    return start;
}

static _Noreturn void throw_out_of_memory(void)
{
    static const char text[] = "CUDA out of memory.";
    enum { AMPLE_FOR_AN_ERROR = 1024 };
    struct source_location here = {__func__, __FILE__, __LINE__};
    void *error = exception_new(AMPLE_FOR_AN_ERROR);
    if (error_construct) {
        char *copy = memcpy(operator_new(sizeof text), text, sizeof text);
        error_construct(error, here, &(struct string){copy, sizeof text - 1, sizeof text - 1, 0});
    } else {
        struct old_string *old = operator_new(sizeof *old + sizeof text);
        *old = (struct old_string){sizeof text - 1, sizeof text - 1, 0};
        old_error_construct(error, here, &(char *){memcpy(old->text, text, sizeof text)});
    }
    exception_throw(error, allocator_error_type, NULL);
}

static struct data_ptr allocate(void *self, size_t bytes)
{
    (void)self;
    if (!bytes) return (struct data_ptr){NULL, give, NULL, CPU};
    void *start = current_backward_pass() < 0 ? take((void *)bytes) : take_on_another_thread(bytes);
    if (!start) throw_out_of_memory();
    return (struct data_ptr){start, give, start, CPU};
}

static void (*raw_deleter(void))(void *)
{
    return give;
}

/* A c10::Allocator is a pointer to its virtual functions. These are the default allocator's, but for two. */
static void install(struct data_ptr (*allocating)(void *, size_t), void *deleter_getter)
{
    static void *table[BEFORE + FUNCTIONS], **functions = table + BEFORE;
    memcpy(table, *default_allocator() - BEFORE, sizeof table);
    functions[ALLOCATE] = (void *)allocating;
    functions[RAW_DELETER] = deleter_getter;
    set_allocator(&functions, UINT8_MAX);
}

void allocator_install(int (*graph_task_id)(void))
{
    current_backward_pass = graph_task_id;
    install(allocate, (void *)raw_deleter);
}

/* The other way to serve a CPU program: from a CUDA build's own allocator. */
static void ***real_allocator;

static struct data_ptr allocate_really(void *self, size_t bytes)
{
    (void)self;
    struct data_ptr block = ((struct data_ptr (*)(void *, size_t))(*real_allocator)[ALLOCATE])(real_allocator, bytes);
    block.device = CPU;
    return block;
}

static void *real_raw_deleter(void)
{
    return ((void *(*)(void *))(*real_allocator)[RAW_DELETER])(real_allocator);
}

void allocator_install_real(void ***allocator)
{
    real_allocator = allocator;
    install(allocate_really, (void *)real_raw_deleter);
}
