#include "card/values/kernels.h"

#include "base/map.h"
#include "base/util.h"
#include "card/values/on_card.h"
#include "card/values/on_host.h"

/* The table follows the operator's name and schema, and has the CPU and CUDA near its start. */
enum { WORDS_SEARCHED = 128, MOST_OPERATORS = 1 << 13 };

/* A c10::KernelFunction, after its functor. Without the last two, every call comes boxed. */
struct slot {
    boxed_kernel *boxed;
    void *unboxed, *symbolic;
};

static size_t places[BACKEND_COUNT];
/* Entry -> struct op. Kernels read these without a lock, so they have all their room from the start. */
static struct map operators[BACKEND_COUNT];
static bool are_arguments_confirmed;

static struct slot *slot_of(char *entry, enum backend backend)
{
    return (struct slot *)(entry + places[backend]);
}

static const struct op *operator_of(char *const *handle, enum backend backend)
{
    return (const struct op *)map_get(&operators[backend], (uintptr_t)*handle);
}

static void run_on_host(void *functor, char *const *handle, uint64_t keys, struct values *stack)
{
    on_host_run(operator_of(handle, BACKEND_HOST), functor, handle, keys, stack);
}

static void run_on_card(void *functor, char *const *handle, uint64_t keys, struct values *stack)
{
    on_card_run(operator_of(handle, BACKEND_CARD), functor, handle, keys, stack);
}

/* Takes the place of OperatorEntry::checkInvariants, as this module is loaded before PyTorch. That compares the table
 * with the registered kernels before each NotImplementedError, and would turn the error into a failed assertion. */
__attribute__((visibility("default"))) void
kernels_trust_table(void) __asm__("_ZNK3c104impl13OperatorEntry15checkInvariantsEv");
void kernels_trust_table(void)
{
}

static void look_at_specimens(void *functor, char *const *handle, uint64_t keys, struct values *stack)
{
    (void)functor, (void)handle, (void)keys;
    are_arguments_confirmed = abi_learn_tags(stack);
}

static bool succeeds(PyObject *function)
{
    PyObject *result = PyObject_CallNoArgs(function);
    Py_XDECREF(result);
    return result != NULL;
}

bool kernels_find_place(enum backend backend, const char *name, PyObject *register_fallthrough)
{
    void *fallthrough = abi_symbol("libtorch_cpu.so", "_ZN3c1018fallthrough_kernelEPNS_14OperatorKernelERKNS_14Operator"
                                                      "HandleENS_14DispatchKeySetEPSt6vectorINS_6IValueESaIS7_EE");
    void *const *entry = (void *const *)abi_operator(name, "");
    void *before[WORDS_SEARCHED];
    memcpy((void *)before, (const void *)entry, sizeof before);
    if (!fallthrough || !succeeds(register_fallthrough)) return false;
    for (size_t i = 0; i < WORDS_SEARCHED && !places[backend]; i++)
        if (entry[i] == fallthrough && before[i] != fallthrough) places[backend] = i * sizeof *entry;
    while (operators[backend].cap < 2 * MOST_OPERATORS)
        if (!map_grow_(&operators[backend])) return false;
    return places[backend] != 0;
}

bool kernels_check_arguments(const char *name, PyObject *call_with_specimens)
{
    struct slot *slot = slot_of(abi_operator(name, ""), BACKEND_HOST), before = *slot;
    slot->boxed = look_at_specimens;
    bool was_called = succeeds(call_with_specimens);
    *slot = before;
    return was_called && are_arguments_confirmed;
}

bool kernels_wrap(enum backend backend, const char *name, const char *overload, struct op op)
{
    char *entry = abi_operator(name, overload);
    struct slot *slot = slot_of(entry, backend);
    boxed_kernel *ours = backend == BACKEND_HOST ? run_on_host : run_on_card;
    if (slot->boxed == ours) return true;
    if (!slot->boxed || op.arguments > MOST_ARGUMENTS || operators[backend].count == MOST_OPERATORS) return false;
    struct op *kept = malloc(sizeof *kept);
    if (!kept) return false;
    *kept = op;
    kept->name = hash_mix(hash_string(name), hash_string(overload));
    kept->kernel = slot->boxed;
    Py_INCREF(kept->rules);
    map_put(&operators[backend], (uintptr_t)entry, (uintptr_t)kept);
    *slot = (struct slot){ours, NULL, NULL}; /* NOLINT(clang-analyzer-unix.Malloc): the map has it, for good */
    return true;
}
