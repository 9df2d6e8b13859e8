#include "diagnose/finding.h"

struct finding *finding_add(const struct evidence *e, struct message what)
{
    const struct catalogue_row *row = catalogue_row(what.kind);
    struct finding finding = {row->severity,
                              row->cause,
                              "cpu",
                              message_keep(&e->out->arena, what),
                              .bytes = what.bytes,
                              .process = e->out->process};
    if (what.device) finding.device = finding.what.device;
    (void)vec_add(&e->out->findings, finding);
    return vec_last(&e->out->findings);
}

struct finding *finding_add_rise(const struct evidence *e, struct message what, struct trend rise)
{
    what.bytes = to_u64(rise.risen);
    what.step = to_u64(rise.onset);
    struct finding *finding = finding_add(e, what);
    finding->bytes_per_step = rise.rate;
    return finding;
}

struct finding *finding_add_handles(const struct evidence *e, const struct handles *handles)
{
    static const enum message_kind kinds[] = {[HANDLE_DESCRIPTORS] = FINDING_DESCRIPTORS,
                                              [HANDLE_MAPPINGS] = FINDING_MAPPINGS,
                                              [HANDLE_THREADS] = FINDING_THREADS,
                                              [HANDLE_PROCESSES] = FINDING_PROCESSES};
    struct finding *finding = finding_add(e, MESSAGE(kinds[handles->kind]));
    finding_count_handles(e, finding, handles);
    return finding;
}

void finding_count_handles(const struct evidence *e, struct finding *finding, const struct handles *handles)
{
    finding->handles = *handles;
    finding_detail(e, finding,
                   MESSAGE(DETAIL_HANDLES, .type = handles_name(handles), .count = handles->count,
                           .limit = handles->limit, .gained = handles->risen));
}

void finding_detail(const struct evidence *e, struct finding *finding, struct message detail)
{
    if (finding->detail_count < MAX_DETAILS)
        finding->details[finding->detail_count++] = message_new(&e->out->arena, detail);
}

void finding_advise(const struct evidence *e, struct finding *finding, struct message remedy)
{
    finding->remedy = message_keep(&e->out->arena, remedy);
}

void finding_add_holder(const struct evidence *e, struct finding *finding, const char *path)
{
    for (size_t i = 0; i < finding->holder_count; i++)
        if (str_is(finding->holders[i], path)) return;
    if (finding->holder_count < MAX_HOLDERS) finding->holders[finding->holder_count++] = say(e, "%s", path);
}

void finding_add_path(const struct evidence *e, struct finding *finding, const struct retention *r, uint32_t vertex)
{
    const char *scope = paths_scope(r, vertex), *classes = paths_classes(r, vertex), *path = paths_full(r, vertex);
    const char *remark = scope && classes ? arena_printf(e->arena, "%s; %s", scope, classes) : scope ? scope : classes;
    const char *way = paths_before_self(r, vertex);
    if (way && !finding->way_to_self) finding->way_to_self = say(e, "%s", way);
    finding_add_holder(e, finding, remark ? arena_printf(e->arena, "%s  (%s)", path, remark) : path);
}

void finding_trace_holders(const struct evidence *e, struct finding *finding, const struct retention *r,
                           uint32_t holder, uint32_t target)
{
    struct keepers keepers = retention_keepers(r, holder, target);
    finding_add_path(e, finding, r, target);
    for (uint32_t i = 1; i < keepers.count; i++)
        if (retention_group(r, retention_root(r, keepers.at[i]))->flags & GROUP_NAMED)
            finding_add_path(e, finding, r, keepers.at[i]);
}
