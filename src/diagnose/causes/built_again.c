/* built_again.c: PyTorch builds something for each new model, shape or group, and keeps it. The tables that it lies in
 * are not the user's to empty, so the cure is to build less often. */
#include "diagnose/causes/rule.h"

static bool is_the_compilers(const struct finding *finding)
{
    static const char *const roots[] = {"torch._dynamo.", "torch._inductor.", "torch._subclasses.fake_tensor."};
    for (size_t i = 0; i < finding->holder_count; i++)
        for (size_t j = 0; j < COUNT_OF(roots); j++)
            if (str_starts(finding->holders[i], roots[j])) return true;
    return false;
}

/* What no Python object owns is known only by the call that takes it. */
static enum message_kind remedy_for_call(const struct finding *finding)
{
    const char *call = finding->kept_at.file ? finding->kept_at.statement : "";
    bool is_on_card = finding->what.kind == FINDING_GROWS_OUTSIDE_PYTORCH;
    if (strstr(call, "new_group(") || strstr(call, "init_device_mesh(") || (is_on_card && strstr(call, "group=")))
        return REMEDY_ONE_GROUP;
    bool is_cudas = is_on_card || (finding->holder_count && strstr(finding->holders[0], "libcu"));
    return is_cudas && (strstr(call, "fft") || strstr(call, "stft")) ? REMEDY_FEWER_PLANS : MESSAGE_NONE;
}

void cause_built_again(const struct evidence *e)
{
    vec_each (finding, &e->out->findings) {
        if (finding->severity != SEVERITY_LEAK) continue;
        if (finding->cause == CAUSE_OBJECTS_STORED && is_the_compilers(finding)) {
            finding->what.kind = FINDING_COMPILED_AGAIN;
            finding->remedy = finding->what;
            finding->kept_in = (struct library_line){0};
        } else if (remedy_for_call(finding)) {
            finding_advise(e, finding, MESSAGE(remedy_for_call(finding)));
        }
    }
}
