#include "capture/places/operators.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <unwind.h>

#include "base/util.h"
#include "base/vec.h"
#include "capture/core/libraries.h"

#define PREFIX "_ZN2at4_ops" /* at::_ops::NAME::call and ::redispatch */
enum { MAX_FRAMES = 64 };

struct range {
    uintptr_t start, size;
    const char *symbol;
};

static VEC(struct range) functions; /* by address */
static struct range bindings;       /* libtorch_python: beyond it lies the interpreter */

static void read_library(const struct library *library, void *context)
{
    (void)context;
    if (str_is(library->name, "libtorch_python.so"))
        bindings = (struct range){library->code_start, library->code_size, NULL};
    if (!str_is(library->name, "libtorch_cpu.so")) return;
    for (size_t i = library_symbol_count(library); i-- > 0;) {
        const ElfW(Sym) *symbol = &library->symbols[i];
        const char *name = library->names + symbol->st_name;
        if (symbol->st_size && str_starts(name, PREFIX) &&
            !vec_add(&functions, (struct range){library->base + symbol->st_value, symbol->st_size, name}))
            return;
    }
}

static int by_address(const void *a, const void *b)
{
    return ORDER(((const struct range *)a)->start, ((const struct range *)b)->start);
}

void operators_init(void)
{
    if (functions.count) return;
    libraries_each(read_library, NULL);
    vec_sort(&functions, by_address);
}

static atomic_int unwinding;
static bool is_unwinder_lost;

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
    if (functions.count && !is_unwinder_lost) _Unwind_Backtrace(look_at_frame, &climb);
    unwinding--;
    return climb.outermost;
}

void operators_forked(void)
{
    if (unwinding) is_unwinder_lost = true;
    unwinding = 0;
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
