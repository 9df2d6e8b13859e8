#include "capture/ledger/operators.h"

#include <link.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unwind.h>

#include "base/util.h"
#include "base/vec.h"

#define PREFIX "_ZN2at4_ops" /* at::_ops::NAME::call and ::redispatch */
enum { MAX_FRAMES = 64 };

struct range {
    uintptr_t start, size;
    const char *symbol;
};

static VEC(struct range) functions; /* by address */
static struct range bindings;       /* libtorch_python: beyond it lies the interpreter */

/* The table's length is on record only in the hash table, as the end of its last chain. */
static size_t count_symbols(const uint32_t *hash)
{
    const uint32_t *buckets = hash + 4 + hash[2] * (sizeof(void *) / sizeof *hash), *chains = buckets + hash[0];
    uint32_t last = 0;
    for (uint32_t i = 0; i < hash[0]; i++) last = buckets[i] > last ? buckets[i] : last;
    if (last < hash[1]) return 0;
    while (!(chains[last - hash[1]] & 1)) last++;
    return last + 1;
}

static void read_symbols(uintptr_t base, const ElfW(Dyn) * dynamic)
{
    const ElfW(Sym) *symbols = NULL;
    const char *names = NULL;
    const uint32_t *hash = NULL;
    for (; dynamic->d_tag != DT_NULL; dynamic++) {
        if (dynamic->d_un.d_ptr < base) continue;
        if (dynamic->d_tag == DT_SYMTAB) symbols = (const ElfW(Sym) *)dynamic->d_un.d_ptr;
        if (dynamic->d_tag == DT_STRTAB) names = (const char *)dynamic->d_un.d_ptr;
        if (dynamic->d_tag == DT_GNU_HASH) hash = (const uint32_t *)dynamic->d_un.d_ptr;
    }
    for (size_t i = symbols && names && hash ? count_symbols(hash) : 0; i-- > 0;) {
        const ElfW(Sym) *symbol = &symbols[i];
        if (symbol->st_size && str_starts(names + symbol->st_name, PREFIX) &&
            !vec_add(&functions, (struct range){base + symbol->st_value, symbol->st_size, names + symbol->st_name}))
            return;
    }
}

static int read_library(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)size, (void)context;
    const char *name = str_after_last(info->dlpi_name, '/');
    for (const ElfW(Phdr) *part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum; part++) {
        uintptr_t start = info->dlpi_addr + part->p_vaddr;
        if (part->p_type == PT_DYNAMIC && str_is(name, "libtorch_cpu.so"))
            read_symbols(info->dlpi_addr, (const ElfW(Dyn) *)start);
        if (part->p_type == PT_LOAD && part->p_flags & PF_X && str_is(name, "libtorch_python.so"))
            bindings = (struct range){start, part->p_memsz, NULL};
    }
    return 0;
}

static int by_address(const void *a, const void *b)
{
    return ORDER(((const struct range *)a)->start, ((const struct range *)b)->start);
}

void operators_init(void)
{
    dl_iterate_phdr(read_library, NULL);
    vec_sort(&functions, by_address);
}

static atomic_int unwinding;

struct climb {
    uint32_t outermost, frames;
};

static _Unwind_Reason_Code look_at_frame(struct _Unwind_Context *frame, void *context)
{
    struct climb *climb = context;
    uintptr_t address = _Unwind_GetIP(frame) - 1;
    size_t at = 0;
    for (size_t end = functions.count; end - at > 1;) {
        size_t middle = at + (end - at) / 2;
        *(functions.at[middle].start <= address ? &at : &end) = middle;
    }
    if (address - functions.at[at].start < functions.at[at].size) climb->outermost = (uint32_t)at + 1;
    return address - bindings.start < bindings.size || ++climb->frames == MAX_FRAMES ? _URC_END_OF_STACK
                                                                                     : _URC_NO_REASON;
}

uint32_t operators_running(void)
{
    struct climb climb = {0};
    unwinding++;
    if (functions.count) _Unwind_Backtrace(look_at_frame, &climb);
    unwinding--;
    return climb.outermost;
}

void operators_forked(void)
{
    if (unwinding) functions.count = 0;
}

const char *operators_name(uint32_t op, size_t *length)
{
    char *name = "";
    *length = op ? strtoul(functions.at[op - 1].symbol + strlen(PREFIX), &name, 10) : 0;
    *length = strnlen(name, *length);
    /* An overload has a suffix, as in add_Tensor or sum_dim. */
    for (size_t i = 1; i + 1 < *length; i++)
        if (name[i] == '_' && name[i + 1] >= 'A' && name[i + 1] <= 'Z') *length = i;
    static const char *const overloads[] = {"_memory_format", "_dim", "_dtype", "_int", "_input", "_out"};
    for (size_t i = 0; i < COUNT_OF(overloads); i++) {
        size_t suffix = strlen(overloads[i]);
        if (*length > suffix && str_starts(name + *length - suffix, overloads[i])) *length -= suffix;
    }
    return name;
}
