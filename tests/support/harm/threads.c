/* threads.c: native threads that drive the hooks as PyTorch's do. Built as libtorch_threads.so, which caulk patches. */
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

struct device {
    int8_t type, index;
};

void *alloc_cpu(size_t size) __asm__("_ZN3c109alloc_cpuEm");
void free_cpu(void *block) __asm__("_ZN3c108free_cpuEPv");
void report_usage(void *block, int64_t size, size_t allocated, size_t reserved,
                  struct device device) __asm__("_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE");
uint64_t next_sequence(void) __asm__("_ZN2at15sequence_number17get_and_incrementEv");

enum { MAX_THREADS = 8, SHARED = 64 };

static pthread_t threads[MAX_THREADS];
static int thread_count;
static atomic_bool is_stopping;
static void *_Atomic shared[SHARED];

void allocate(long times)
{
    while (times--) free_cpu(alloc_cpu(64));
}

void allocate_once(void)
{
    allocate(1);
    free(malloc(100000));
}

/* Most blocks are freed by another thread than the one that made them. */
static void take_turn(size_t turn)
{
    free_cpu(atomic_exchange(&shared[turn % SHARED], alloc_cpu(64 + turn % 4096)));
    void *mapped = malloc(20000);
    report_usage(mapped, 4096, 0, 0, (struct device){0});
    report_usage(mapped, -4096, 0, 0, (struct device){0});
    free(mapped);
}

static void allocate_while_dying(void *block)
{
    free_cpu(block);
    allocate_once();
}

static void *work(void *turns)
{
    pthread_key_t key;
    pthread_key_create(&key, allocate_while_dying);
    pthread_setspecific(key, alloc_cpu(64));
    next_sequence();
    for (size_t turn = 0; turns ? turn < (size_t)turns : !is_stopping; turn++) {
        take_turn(turn * 7);
        if (turn % 16 == 0) sched_yield();
    }
    return NULL;
}

/* With 0 turns they work until threads_join. */
void threads_start(int count, size_t turns)
{
    is_stopping = false;
    for (thread_count = 0; thread_count < count; thread_count++)
        if (pthread_create(&threads[thread_count], NULL, work, (void *)turns)) abort();
}

void threads_join(void)
{
    is_stopping = true;
    while (thread_count) pthread_join(threads[--thread_count], NULL);
}

void threads_run(int count, size_t turns)
{
    threads_start(count, turns);
    threads_join();
}

void allocate_for_ever(void)
{
    for (;; sched_yield()) allocate(16);
}

/* A thread that stops in the middle of the loader's work, until it is let go. plugin.c calls `park` too. */
static pthread_t parker;
static atomic_bool is_parked;

void park(void)
{
    if (!pthread_equal(pthread_self(), parker)) return;
    for (is_parked = true; is_parked;) nanosleep(&(struct timespec){0, 1000000}, NULL);
}

static int park_at_library(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)info, (void)size, (void)context;
    park();
    return 1;
}

static void *use_loader(void *path)
{
    parker = pthread_self();
    if (!path) dl_iterate_phdr(park_at_library, NULL);
    if (path && !dlopen(path, RTLD_NOW)) abort();
    return NULL;
}

/* While it loads that library, or with NULL while it lists them all. */
void park_in_loader(const char *path)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, use_loader, (void *)path)) abort();
    while (!is_parked) sched_yield();
}

void let_go(void)
{
    is_parked = false;
    pthread_join(parker, NULL);
}
