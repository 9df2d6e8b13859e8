#include "capture/core/got.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/util.h"

#if defined(__x86_64__)
enum { JUMP_SLOT = R_X86_64_JUMP_SLOT, GLOB_DAT = R_X86_64_GLOB_DAT };
#elif defined(__aarch64__)
enum { JUMP_SLOT = R_AARCH64_JUMP_SLOT, GLOB_DAT = R_AARCH64_GLOB_DAT };
#else
#error "caulk supports Linux on x86-64 and aarch64"
#endif

struct job {
    struct got_patch *patches;
    size_t count;
    const char *const *prefixes;
    got_undo *undo;
};

struct library {
    const struct dl_phdr_info *info;
    uintptr_t base, relro_start, relro_end;
    const ElfW(Sym) * symbols;
    const char *names;
};

static got_undo standing_changes;

static bool write_slot(got_function **slot, got_function *value, bool read_only)
{
    size_t page_size = (size_t)sysconf(_SC_PAGESIZE);
    void *page = (char *)slot - (uintptr_t)slot % page_size;
    if (read_only && mprotect(page, page_size, PROT_READ | PROT_WRITE)) return false;
    __atomic_store_n(slot, value, __ATOMIC_RELEASE);
    if (read_only) mprotect(page, page_size, PROT_READ);
    return true;
}

static bool holds_address(const struct dl_phdr_info *info, uintptr_t address)
{
    for (const ElfW(Phdr) *part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum; part++)
        if (part->p_type == PT_LOAD && address - (info->dlpi_addr + part->p_vaddr) < part->p_memsz) return true;
    return false;
}

/* A library may bring its own allocator, or still be loading. A slot that is not yet bound leads into its library. */
static bool leads_where_expected(const struct library *library, const ElfW(Sym) * symbol, got_function *bound,
                                 got_function *expected)
{
    return !expected || bound == expected ||
           (symbol->st_shndx == SHN_UNDEF && holds_address(library->info, (uintptr_t)bound));
}

static void patch_table(struct job *job, const struct library *library, const ElfW(Rela) * table, size_t size)
{
    for (size_t r = 0; table && r < size / sizeof *table; r++) {
        unsigned type = ELF64_R_TYPE(table[r].r_info);
        if (type != JUMP_SLOT && type != GLOB_DAT) continue;
        const ElfW(Sym) *symbol = &library->symbols[ELF64_R_SYM(table[r].r_info)];
        const char *name = library->names + symbol->st_name;
        for (struct got_patch *patch = job->patches; patch < job->patches + job->count; patch++) {
            if (!patch->hook || !str_is(name, patch->symbol)) continue;
            uintptr_t address = library->base + table[r].r_offset;
            struct got_change change = {(got_function **)address, *(got_function **)address, patch->hook,
                                        address >= library->relro_start && address < library->relro_end};
            if (!leads_where_expected(library, symbol, change.before, patch->expected)) continue;
            if (change.before != patch->hook && !vec_add(job->undo, change)) continue;
            patch->slots += change.before == patch->hook || write_slot(change.slot, patch->hook, change.read_only);
        }
    }
}

static bool is_wanted(const struct job *job, const struct dl_phdr_info *info)
{
    const char *name = str_after_last(info->dlpi_name, '/');
    if (!job->prefixes)
        return !str_starts(name, "ld-") && !str_starts(name, "linux-vdso") &&
               !holds_address(info, (uintptr_t)got_apply);
    for (const char *const *prefix = job->prefixes; *prefix; prefix++)
        if (str_starts(name, *prefix)) return true;
    return false;
}

static int patch_library(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)size;
    if (!is_wanted(context, info)) return 0;
    struct library library = {.info = info, .base = info->dlpi_addr};
    const ElfW(Dyn) *dynamic = NULL;
    uintptr_t page_mask = ~((uintptr_t)sysconf(_SC_PAGESIZE) - 1);
    for (const ElfW(Phdr) *part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum; part++) {
        uintptr_t start = library.base + part->p_vaddr;
        if (part->p_type == PT_DYNAMIC) dynamic = (const ElfW(Dyn) *)start;
        if (part->p_type != PT_GNU_RELRO) continue;
        library.relro_start = start & page_mask;
        library.relro_end = (start + part->p_memsz) & page_mask;
    }
    uintptr_t entry[DT_JMPREL + 1] = {0};
    for (; dynamic && dynamic->d_tag != DT_NULL; dynamic++)
        if (dynamic->d_tag > 0 && dynamic->d_tag <= DT_JMPREL) entry[dynamic->d_tag] = dynamic->d_un.d_ptr;
    /* glibc has made these addresses absolute. Where it has not, the library is not one to patch. */
    if (!holds_address(info, entry[DT_SYMTAB]) || !holds_address(info, entry[DT_STRTAB])) return 0;
    library.symbols = (const ElfW(Sym) *)entry[DT_SYMTAB];
    library.names = (const char *)entry[DT_STRTAB];
    /* Relative relocations come first and name no symbol, but the type test skips them fast enough. */
    patch_table(context, &library, (const ElfW(Rela) *)entry[DT_RELA], entry[DT_RELASZ]);
    patch_table(context, &library, (const ElfW(Rela) *)entry[DT_JMPREL], entry[DT_PLTRELSZ]);
    return 0;
}

void got_apply(struct got_patch *patches, size_t count, const char *const *prefixes, got_undo *undo)
{
    dl_iterate_phdr(patch_library, &(struct job){patches, count, prefixes, undo ? undo : &standing_changes});
}

static int revert_library(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)size;
    vec_each (change, (got_undo *)context)
        if (holds_address(info, (uintptr_t)change->slot) && *change->slot == change->hook)
            write_slot(change->slot, change->before, change->read_only);
    return 0;
}

void got_revert(got_undo *undo)
{
    dl_iterate_phdr(revert_library, undo);
    vec_free(undo);
}

void got_revert_all(void)
{
    got_revert(&standing_changes);
}

got_function *got_lookup(const char *library, const char *symbol)
{
    void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    got_function *found = NULL;
    if (handle) *(void **)&found = dlsym(handle, symbol);
    return found;
}
