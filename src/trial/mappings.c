#include "trial/mappings.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/util.h"
#include "trial/trial.h"

/* Written pages count as the program's own memory, so a file that has many is copied. */
enum { MAX_MAPPINGS = 4096, MAX_LOG_BYTES = 64 << 20, PAGES_AT_ONCE = 1024 };

/* A log is a row of these, each followed by its bytes. */
struct extent {
    off_t offset;
    size_t size;
};

static struct mapping mappings[MAX_MAPPINGS];
static _Atomic size_t used; /* no later entry has ever been taken */

static long open_page_table(void)
{
    return KERNEL(SYS_openat, AT_FDCWD, "/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
}

bool mappings_are_possible(void)
{
    return !KERNEL(SYS_close, open_page_table());
}

void *mappings_add(const char *name, size_t size, int protection, int file, off_t offset)
{
    size_t index = 0;
    struct stat status;
    if (KERNEL(SYS_fstat, file, &status)) return MAP_FAILED;
    while (index < MAX_MAPPINGS && atomic_exchange(&mappings[index].is_taken, true)) index++;
    if (index == MAX_MAPPINGS) return MAP_FAILED;
    for (size_t known = used; known <= index && !atomic_compare_exchange_weak(&used, &known, index + 1);) continue;
    struct mapping *mapping = &mappings[index];
    free(mapping->name);
    mapping->name = strdup(name);
    mapping->key = hash_string(name);
    mapping->size = size;
    mapping->offset = offset;
    mapping->file_size = status.st_size;
    mapping->protection = protection;
    char *start = !mapping->name
                      ? MAP_FAILED
                      : (char *)syscall(SYS_mmap, NULL, size, protection, MAP_PRIVATE | MAP_NORESERVE, file, offset);
    if (start == MAP_FAILED)
        mapping->is_taken = false;
    else
        mapping->start = start;
    return start;
}

struct mapping *mappings_next(struct mapping *after, const void *address, size_t size)
{
    for (struct mapping *mapping = after ? after + 1 : mappings; mapping < mappings + used; mapping++) {
        uintptr_t start = (uintptr_t)mapping->start, from = (uintptr_t)address;
        if (start && from < start + mapping->size && start < from + size) return mapping;
    }
    return NULL;
}

void mappings_forget(struct mapping *mapping)
{
    mapping->start = NULL;
    mapping->is_taken = false;
}

/* In the kernel's page table, bit 63 is for present, 62 for swapped, and 61 for still the file's. */
static bool is_written(uint64_t page)
{
    return page >> 62 && !(page >> 61 & 1);
}

/* Puts the written pages into a log, or at their places in a copy. */
static void put_written(const struct mapping *mapping, long file, bool is_log)
{
    uint64_t pages[PAGES_AT_ONCE];
    size_t page = (size_t)getpagesize();
    size_t size = min_u64(mapping->size, excess((uint64_t)mapping->file_size, (uint64_t)mapping->offset));
    char *start = mapping->start;
    long table = open_page_table();
    for (size_t at = 0; start && at < size; at += page) {
        if (at / page % PAGES_AT_ONCE == 0 &&
            KERNEL(SYS_pread64, table, pages, sizeof pages, (uintptr_t)(start + at) / page * sizeof *pages) <= 0)
            trial_stop("the kernel does not tell what it wrote to %s: %s", mapping->name, strerror(errno));
        if (!is_written(pages[at / page % PAGES_AT_ONCE])) continue;
        struct extent extent = {mapping->offset + (off_t)at, min_u64(page, size - at)};
        struct iovec parts[] = {{&extent, sizeof extent}, {start + at, extent.size}};
        long put = is_log ? KERNEL(SYS_writev, file, parts, 2) - (long)sizeof extent
                          : KERNEL(SYS_pwrite64, file, start + at, extent.size, extent.offset);
        if (put != (long)extent.size)
            trial_stop("what it wrote to %s cannot be kept in %s: %s", mapping->name, trial_get()->folder,
                       strerror(errno));
    }
    KERNEL(SYS_close, table);
}

static long open_log(uint64_t key, int flags)
{
    char path[TRIAL_PATH];
    return KERNEL(SYS_openat, AT_FDCWD, trial_mark_path(path, "pending", key), flags | O_CLOEXEC);
}

static off_t log_size(uint64_t key)
{
    char path[TRIAL_PATH];
    struct stat status;
    return KERNEL(SYS_newfstatat, AT_FDCWD, trial_mark_path(path, "pending", key), &status) ? 0 : status.st_size;
}

bool mappings_log(const struct mapping *mapping)
{
    if (mapping->protection & PROT_WRITE) {
        long log = open_log(mapping->key, O_WRONLY | O_APPEND);
        put_written(mapping, log, true);
        KERNEL(SYS_close, log);
    }
    return log_size(mapping->key) <= MAX_LOG_BYTES;
}

bool mappings_were_written(const char *name)
{
    uint64_t key = hash_string(name);
    for (struct mapping *mapping = mappings; mapping < mappings + used; mapping++)
        if (mapping->start && mapping->key == key) mappings_log(mapping);
    return log_size(key);
}

int mappings_replay(const char *name, int copy)
{
    long log = open_log(hash_string(name), O_RDONLY);
    if (log < 0) return 0;
    int result = 0;
    for (struct extent extent; !result && KERNEL(SYS_read, log, &extent, sizeof extent) == sizeof extent;)
        if (lseek(copy, extent.offset, SEEK_SET) < 0 || KERNEL(SYS_sendfile, copy, log, NULL, extent.size) < 0)
            result = -1;
    KERNEL(SYS_close, log);
    return result;
}

void mappings_share(const char *name, const char *copy)
{
    uint64_t key = hash_string(name);
    for (struct mapping *mapping = mappings; mapping < mappings + used; mapping++) {
        if (!mapping->start || mapping->key != key) continue;
        long file = KERNEL(SYS_openat, AT_FDCWD, copy, O_RDWR | O_CLOEXEC);
        put_written(mapping, file, false);
        syscall(SYS_mmap, mapping->start, mapping->size, mapping->protection, MAP_SHARED | MAP_FIXED, file,
                mapping->offset);
        KERNEL(SYS_close, file);
        mappings_forget(mapping);
    }
}
