#include "capture/cpython/internals.h"

#include "capture/system/totals.h"

#include <dlfcn.h>
#include <sys/statvfs.h>
#include <sys/resource.h>

#include "base/cgroup.h"
#include "base/proc.h"
#include "base/util.h"
#include "capture/core/lock.h"
#include "capture/core/unseen.h"

/* glibc's struct mallinfo2, which headers before 2.33 lack. */
struct heap_info {
    size_t arena, ordblks, smblks, hblks, hblkhd, usmblks, fsmblks, uordblks, fordblks, keepcost;
};

static struct heap_info (*read_info)(void);

__attribute__((constructor)) static void find_read_info(void)
{
    *(void **)&read_info = dlsym(RTLD_DEFAULT, "mallinfo2");
}

static PyObject *ask_arrow(const void *module)
{
    PyObject *pool = PyObject_CallMethod((PyObject *)module, "default_memory_pool", NULL);
    PyObject *backend = pool ? PyObject_GetAttrString(pool, "backend_name") : NULL;
    bool is_apart = backend && PyUnicode_CompareWithASCIIString(backend, "system");
    PyObject *bytes = is_apart ? PyObject_CallMethod(pool, "bytes_allocated", NULL) : NULL;
    Py_XDECREF(backend);
    Py_XDECREF(pool);
    PyErr_Clear(); /* no Python code has run, so it is no signal handler's */
    return bytes;
}

/* Arrow has an allocator of its own, and with it the strings of pandas and the tables of `datasets`. */
static uint64_t arrow_bytes(void)
{
    PyObject *modules = PyImport_GetModuleDict(), *module = PyDict_GetItemString(modules, "pyarrow.lib");
    bool is_ready =
        module && PyModule_Check(module) && PyDict_GetItemString(PyModule_GetDict(module), "default_memory_pool");
    PyObject *answer = is_ready ? unseen_call(ask_arrow, module) : NULL;
    uint64_t bytes = answer && PyLong_Check(answer) ? PyLong_AsUnsignedLongLongMask(answer) : 0;
    Py_XDECREF(answer);
    return bytes;
}

void totals_read_heaps(struct rec_sample *sample, const struct ledger *ledger, struct recorder *recorder)
{
    struct heap_info info = read_info ? read_info() : (struct heap_info){0};
    lock_take();
    sample->tensors_in_malloc = ledger->blocks.in_pool[POOL_MALLOC];
    lock_release();
    sample->malloc_used = info.uordblks + info.hblkhd;
    sample->malloc_free = info.fordblks;
    sample->python_used = py_heap_used();
    /* Importing PyTorch alone takes tens of megabytes. */
    if (sample->malloc_used < MB)
        recorder_blind(recorder,
                       "this malloc gives no totals (it is not that of glibc 2.33 or later), so native growth and "
                       "fragmentation cannot be seen");
    else if (ledger->blocks.bypass_malloc)
        sample->malloc_used += sample->tensors_in_malloc;
    if (sample->malloc_used >= MB) sample->malloc_used += arrow_bytes();
}

void totals_read_sharing(struct rec_sample *sample)
{
    struct proc_sharing sharing = proc_read_sharing(0);
    sample->proportional_bytes = sharing.proportional_bytes;
    sample->private_bytes = sharing.private_bytes;
}

void totals_read_shared_memory(struct rec_census *head)
{
    struct rlimit descriptors;
    struct statvfs shm;
    if (!getrlimit(RLIMIT_NOFILE, &descriptors)) head->descriptor_limit = descriptors.rlim_cur;
    if (!statvfs("/dev/shm", &shm)) {
        head->shm_size = (uint64_t)shm.f_blocks * shm.f_frsize;
        head->shm_used = (uint64_t)(shm.f_blocks - shm.f_bfree) * shm.f_frsize;
    }
    head->descriptors = proc_count_descriptors(0);
}

void totals_read_sizes(struct rec_sample *sample)
{
    struct proc_status status;
    proc_read_status(0, &status);
    sample->resident = status.resident;
    sample->peak_resident = status.peak_resident;
    sample->virtual_bytes = status.virtual_bytes;
    sample->own_bytes = status.own;
    sample->shared_bytes = status.shared;
    sample->threads = status.threads;
}

uint64_t totals_resident(void)
{
    struct proc_status status;
    proc_read_status(0, &status);
    return status.resident;
}

uint64_t totals_own(void)
{
    struct proc_status status;
    proc_read_status(0, &status);
    return excess(status.own, status.shared);
}

uint64_t totals_peak_resident(void)
{
    struct proc_status status;
    proc_read_status(0, &status);
    return status.peak_resident;
}

uint64_t totals_written(const struct ledger *ledger)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_SELF, &usage);
    lock_take();
    uint64_t shared = ledger->blocks.ever_mapped;
    lock_release();
    return (uint64_t)usage.ru_minflt * (uint64_t)sysconf(_SC_PAGESIZE) - shared;
}

static uint64_t physical, physical_owner;

static void read_physical_limit(void)
{
    enum { THE_MACHINE = 1 };
    if (physical) return;
    uint64_t machine = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    physical = min_u64(machine, cgroup_memory_limit(&physical_owner));
    if (physical == machine) physical_owner = THE_MACHINE;
}

uint64_t totals_limit_owner(void)
{
    uint64_t limit = totals_limit();
    return limit == physical ? physical_owner : 0;
}

uint64_t totals_limit(void)
{
    read_physical_limit();
    struct rlimit addresses;
    if (getrlimit(RLIMIT_AS, &addresses) || addresses.rlim_cur == RLIM_INFINITY) return physical;
    struct proc_status status;
    proc_read_status(0, &status);
    return min_u64(physical, status.resident + excess(addresses.rlim_cur, status.virtual_bytes));
}
