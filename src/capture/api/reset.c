#include "capture/api/reset.h"

#include <link.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/lasting.h"
#include "base/mem.h"
#include "base/util.h"
#include "capture/core/lock.h"
#include "capture/ledger/operators.h"
#include "capture/run/hooks.h"

/* The linker defines these for a section whose name is an identifier. */
extern char lasting_start[] __asm__("__start_caulk_lasting") __attribute__((visibility("hidden")));
extern char lasting_end[] __asm__("__stop_caulk_lasting") __attribute__((visibility("hidden")));

/*   | relocated, then read-only | variables with a value, the lasting among them | variables that start as 0 |
 *                               start                                            zeros                     end */
static LASTING struct segment {
    char *start, *zeros, *end;
    char *first_values;
    struct setting {
        char *at, value;
    } *settings; /* what constructors have written among the zeros */
    size_t setting_count;
} own;

static int find_segment(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)size, (void)context;
    uintptr_t read_only_end = 0;
    for (const ElfW(Phdr) *part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum; part++) {
        char *start = (char *)(info->dlpi_addr + part->p_vaddr);
        if (part->p_type == PT_GNU_RELRO) read_only_end = (uintptr_t)start + part->p_memsz;
        if (part->p_type == PT_LOAD && (uintptr_t)&own - (uintptr_t)start < part->p_memsz)
            own = (struct segment){start, start + part->p_filesz, start + part->p_memsz};
    }
    if (own.start) own.start = (char *)max_u64((uintptr_t)own.start, read_only_end);
    return own.start != NULL;
}

static bool note_first_values(void)
{
    if (!dl_iterate_phdr(find_segment, NULL)) return false;
    size_t count = 0;
    for (const char *at = own.zeros; at < own.end; at++) count += *at != 0;
    own.settings = malloc(count * sizeof *own.settings + (size_t)(own.zeros - own.start));
    if (!own.settings) return false;
    for (char *at = own.zeros; at < own.end && own.setting_count < count; at++)
        if (*at) own.settings[own.setting_count++] = (struct setting){at, *at};
    own.first_values = memcpy(own.settings + count, own.start, (size_t)(own.zeros - own.start));
    return true;
}

static bool is_lasting(uintptr_t at)
{
    return (at >= (uintptr_t)lasting_start && at < (uintptr_t)lasting_end) ||
           at - (uintptr_t)&hooks_real < sizeof hooks_real;
}

/* Only what differs is written: other threads may be calling through the extension's own GOT, which lies here too. */
static void restore(void)
{
    for (char *at = own.start; at < own.zeros; at++)
        if (!is_lasting((uintptr_t)at) && *at != own.first_values[at - own.start])
            *at = own.first_values[at - own.start];
}

/* Whole pages go back to the kernel. */
static void clear(char *start, char *end)
{
    uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
    char *first = start + (page - (uintptr_t)start % page) % page, *last = end - (uintptr_t)end % page;
    if (first >= last || madvise(first, (size_t)(last - first), MADV_DONTNEED)) first = last = end;
    memset(start, 0, (size_t)(first - start));
    memset(last, 0, (size_t)(end - last));
}

bool reset_extension(void)
{
    if (!own.first_values) return note_first_values();
    operators_wait();
    /* A hook that began before the end may yet get the lock. It then finds an empty ledger, which is a valid one. */
    lock_take();
    mem_release_all();
    restore();
    clear(own.zeros, own.end);
    for (size_t i = 0; i < own.setting_count; i++) *own.settings[i].at = own.settings[i].value;
    lock_release();
    return true;
}
