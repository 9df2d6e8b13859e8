#include "diagnose/natives.h"

const char *natives_library(const struct evidence *e, const struct rec_native *caller)
{
    return str_after_last(trace_string(e->trace, caller->library), '/');
}

const struct rec_native *natives_heaviest(const struct evidence *e)
{
    const struct rec_native *best = NULL;
    vec_each (caller, &e->trace->natives) {
        /* The loader's are each thread's own variables. */
        if (str_starts(natives_library(e, caller), "ld-")) continue;
        if (!best || caller->tick > best->tick || caller->bytes > best->bytes) best = caller;
    }
    return best;
}

bool natives_are_taken_by(const struct evidence *e, const struct rec_native *heaviest, const char *word)
{
    uint64_t bytes = 0;
    vec_each (caller, &e->trace->natives)
        if (caller->tick == heaviest->tick &&
            (strstr(trace_string(e->trace, caller->function), word) || strstr(natives_library(e, caller), word)))
            bytes += caller->bytes;
    return REACHES(bytes, FAIR_SHARE, heaviest->bytes);
}

/* NVIDIA's driver has no symbols but those of its API. */
bool natives_is_simulated_card(const struct evidence *e, const struct rec_native *caller)
{
    return str_starts(natives_library(e, caller), "libcuda.") &&
           str_starts(trace_string(e->trace, caller->function), "mem_");
}

bool natives_is_pytorchs(const struct evidence *e, const struct rec_native *caller)
{
    static const char *const libraries[] = {"libtorch", "libc10",    "libdnnl",  "libmkl", "libcuda.",
                                            "libcudnn", "libcublas", "libcufft", "libnccl"};
    for (size_t i = 0; i < COUNT_OF(libraries); i++)
        if (str_starts(natives_library(e, caller), libraries[i])) return true;
    return false;
}

/* Only attention's kernels are compiled at run time. */
struct message natives_remedy_for_plans(const struct evidence *e, const struct rec_native *caller)
{
    return MESSAGE(natives_are_taken_by(e, caller, "cudnn_engines_runtime") ? REMEDY_FEWER_ATTENTION_PLANS
                                                                            : REMEDY_FEWER_CUDNN_PLANS);
}
