#include "capture/places/makers.h"

#include "base/util.h"
#include "capture/core/names.h"

/* These blocks come and go within a step, or are held by C++, so that no census can say what they are. */
static const struct known_maker {
    const char *file, *function; /* NULL: any function */
    enum role role;
    bool only_innermost; /* what it calls makes other things */
} known[] = {
    {"/_fsdp_param.py", "alloc_storage", ROLE_GATHERED},
    {"/_fsdp_param.py", "init_all_gather_outputs", ROLE_GATHERED},
    {"/_fsdp_param.py", "unsafe_alloc_storage", ROLE_GATHERED},
    {"/_fsdp_collectives.py", NULL, ROLE_SHARDING_BUFFER},
    {"/distributed/utils.py", "_alloc_storage", ROLE_GATHERED},
    {"/fsdp/_runtime_utils.py", "_post_backward_hook", ROLE_SHARDING_BUFFER},
    {"/nn/parallel/distributed.py", "_ddp_init_helper", ROLE_BUCKET},
    {"/nn/parallel/distributed.py", "_pre_forward", ROLE_BUCKET, true},
    {"/transformers/cache_utils.py", NULL, ROLE_KV_CACHE},
};

static enum role role_at(const char *file, const PyCodeObject *code, bool is_innermost)
{
    char function[NAME_SIZE];
    for (const struct known_maker *maker = known; maker < known + COUNT_OF(known); maker++)
        if (str_ends(file, maker->file) && (is_innermost || !maker->only_innermost) &&
            (!maker->function || str_is(names_utf8(code->co_name, function), maker->function)))
            return maker->role;
    return ROLE_NONE;
}

enum role makers_role(struct py_frame *top, const PyCodeObject *module_call)
{
    for (struct py_frame *frame = top; frame; frame = py_frame_caller(frame)) {
        char file[NAME_SIZE];
        const PyCodeObject *code = py_frame_place(frame).code;
        enum role role = role_at(names_utf8(code->co_filename, file), code, frame == top);
        if (role || code == module_call || !strstr(file, "/torch/")) return role;
    }
    return ROLE_NONE;
}
