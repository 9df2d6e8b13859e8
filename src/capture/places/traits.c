#include "capture/places/traits.h"

#include "base/util.h"
#include "capture/core/names.h"

/* A name that ends in * is a prefix. With a file, the function is a library's, and its path contains that. */
static const struct {
    const char *name, *file;
    unsigned traits;
} table[] = {
    {"forward", NULL, TRAIT_MODEL},
    {"generate", "", TRAIT_MODEL | TRAIT_GENERATES},
    {"__call__", "/diffusers/pipelines/", TRAIT_MODEL | TRAIT_GENERATES},
    {"__init__", "/torch/nn/modules/", TRAIT_SETS_UP | TRAIT_BUILDS},
    {"_apply", "/torch/nn/modules/", TRAIT_SETS_UP | TRAIT_BUILDS},
    {"__init__", "", TRAIT_SETS_UP},
    {"from_pretrained", "", TRAIT_SETS_UP},
    {"from_config", "", TRAIT_SETS_UP},
    {"load", "", TRAIT_SETS_UP},
    {"load_*", "", TRAIT_SETS_UP},
    {"deepcopy", "", TRAIT_SETS_UP},
    {"fully_shard", "", TRAIT_SETS_UP},
    {"prepare_model*", "", TRAIT_SETS_UP},
    {"_bootstrap", "/multiprocessing/process.py", TRAIT_STARTS_PROCESS},
    {"eval*", NULL, TRAIT_EVALUATES},
    {"_evaluat*", "", TRAIT_EVALUATES},
    {"validat*", NULL, TRAIT_EVALUATES},
    {"prediction_step", NULL, TRAIT_EVALUATES},
};

static bool is_named(const char *name, const char *pattern)
{
    size_t length = strlen(pattern) - 1;
    return pattern[length] == '*' ? !strncmp(name, pattern, length) : str_is(name, pattern);
}

static unsigned look_up(struct sites *sites, PyCodeObject *code)
{
    char name[NAME_SIZE], file[NAME_SIZE];
    names_utf8(code->co_name, name);
    names_utf8(code->co_filename, file);
    unsigned user = sites_is_user(sites, code) ? TRAIT_USER : 0;
    for (size_t i = 0; i < COUNT_OF(table); i++)
        if (is_named(name, table[i].name) && (!table[i].file || (!user && strstr(file, table[i].file))))
            return user | table[i].traits;
    return user;
}

unsigned traits_of(struct traits *known, struct sites *sites, PyCodeObject *code, const PyCodeObject *module_call)
{
    if (code == module_call) return TRAIT_MODEL;
    struct known_traits *entry = &known->codes[((uintptr_t)code >> 4 ^ (uintptr_t)code >> 13) % COUNT_OF(known->codes)];
    uintptr_t names = (uintptr_t)code->co_name ^ (uintptr_t)code->co_filename << 1;
    if (entry->code != code || entry->names != names) *entry = (struct known_traits){code, names, look_up(sites, code)};
    return entry->traits;
}

enum activity traits_activity(struct traits *known, struct sites *sites, const PyCodeObject *module_call)
{
    unsigned all = 0;
    for (struct py_frame *frame = py_frame_current(); frame && !(all & TRAIT_STARTS_PROCESS);
         frame = py_frame_caller(frame))
        all |= traits_of(known, sites, py_frame_place(frame).code, module_call);
    return all & TRAIT_GENERATES                                    ? ACTIVITY_GENERATION
           : all & TRAIT_EVALUATES                                  ? ACTIVITY_EVALUATION
           : (all & (TRAIT_SETS_UP | TRAIT_MODEL)) == TRAIT_SETS_UP ? ACTIVITY_SETUP
                                                                    : ACTIVITY_UNKNOWN;
}
