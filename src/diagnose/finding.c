#include "diagnose/finding.h"

#include "base/text.h"

struct finding *finding_add(const struct evidence *e, enum severity severity, const char *cause)
{
    (void)vec_add(&e->out->findings,
                  (struct finding){
                      .severity = severity, .cause = cause, .device = "cpu", .title = "", .process = e->out->process});
    return vec_last(&e->out->findings);
}

void finding_fact(const struct evidence *e, struct finding *finding, const char *label, const char *format, ...)
{
    if (finding->fact_count == MAX_FACTS) return;
    va_list args;
    va_start(args, format);
    finding->facts[finding->fact_count++] = (struct fact){label, arena_vprintf(&e->out->arena, format, args)};
    va_end(args);
}

void finding_add_holder(const struct evidence *e, struct finding *finding, const char *path)
{
    for (size_t i = 0; i < finding->holder_count; i++)
        if (str_is(finding->holders[i], path)) return;
    if (finding->holder_count < MAX_HOLDERS) finding->holders[finding->holder_count++] = say(e, "%s", path);
}

static void add_path(const struct evidence *e, struct finding *finding, const struct retention *r, uint32_t vertex)
{
    const char *scope = paths_scope(r, vertex), *path = paths_full(r, vertex);
    finding_add_holder(e, finding, scope ? arena_printf(e->arena, "%s  (%s)", path, scope) : path);
}

struct keepers finding_trace_holders(const struct evidence *e, struct finding *finding, const struct retention *r,
                                     uint32_t holder, uint32_t target)
{
    struct keepers keepers = retention_keepers(r, holder, target);
    add_path(e, finding, r, target);
    for (uint32_t i = 1; i < keepers.count; i++)
        if (retention_group(r, retention_root(r, keepers.at[i]))->flags & GROUP_NAMED)
            add_path(e, finding, r, keepers.at[i]);
    return keepers;
}

const char *finding_name_keepers(const struct evidence *e, const struct retention *r, const struct keepers *keepers)
{
    struct text text = {0};
    for (uint32_t i = 0; i < keepers->count; i++)
        text_printf(&text, "%s`%s`", !i ? "" : i + 1 < keepers->count ? ", " : " and ", paths_short(r, keepers->at[i]));
    return arena_take(e->arena, &text);
}
