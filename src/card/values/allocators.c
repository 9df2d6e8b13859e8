#include "card/values/states.h"

#include "card/values/allocators.h"

#include <sys/mman.h>

/* c10::DataPtr. */
struct allocation {
    void *data;
    void (*release)(void *context);
    void *context;
    int8_t device, index;
};

struct allocator;
typedef struct allocation allocate_method(struct allocator *self, size_t bytes);

/* c10::Allocator. */
struct allocator {
    struct {
        void *destructors[2];
        allocate_method *allocate;
    } *methods;
};

_Thread_local bool allocators_are_private;

static allocate_method *real_on_host, *real_on_card;
static void *(*heap_allocate)(size_t bytes);
static void (*heap_release)(void *data);

static struct allocation allocate_on_host(struct allocator *self, size_t bytes)
{
    if (allocators_are_private) {
        void *data = heap_allocate(bytes);
        return (struct allocation){data, heap_release, data, 0, -1};
    }
    struct allocation made = real_on_host(self, bytes);
    states_forget(made.data);
    return made;
}

static struct allocation allocate_on_card(struct allocator *self, size_t bytes)
{
    struct allocation made = real_on_card(self, bytes);
    states_forget(made.data);
    return made;
}

static bool replace(struct allocator *allocator, allocate_method *ours, allocate_method **real)
{
    allocate_method **slot = &allocator->methods->allocate;
    uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
    /* It stays writable: a page that the loader did not protect may hold variables too. */
    if (mprotect((void *)((uintptr_t)slot / page * page), page, PROT_READ | PROT_WRITE)) return false;
    *real = *slot;
    *slot = ours;
    return true;
}

bool allocators_install(void)
{
    struct allocator *(*host_allocator)(void);
    *(void **)&host_allocator = abi_symbol("libc10.so", "_ZN3c1022GetDefaultCPUAllocatorEv");
    *(void **)&heap_allocate = abi_symbol("libc10.so", "_ZN3c109alloc_cpuEm");
    *(void **)&heap_release = abi_symbol("libc10.so", "_ZN3c108free_cpuEPv");
    struct allocator **card =
        (struct allocator **)abi_symbol("libc10_cuda.so", "_ZN3c104cuda20CUDACachingAllocator9allocatorE");
    if (!host_allocator || !heap_allocate || !heap_release || !card || !*card) return false;

    struct allocator *host = host_allocator();
    struct allocation specimen = host->methods->allocate(host, 1);
    if (!specimen.data || specimen.context != specimen.data || specimen.device || specimen.index != -1) return false;
    specimen.release(specimen.context);
    return replace(host, allocate_on_host, &real_on_host) && replace(*card, allocate_on_card, &real_on_card);
}
