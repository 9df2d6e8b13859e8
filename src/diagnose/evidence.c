#include "diagnose/evidence.h"

#include <inttypes.h>

#include "base/text.h"
#include "diagnose/source.h"
#include "trace/cells.h"

bool evidence_is_step(const struct evidence *e, const struct retention *r)
{
    const struct rec_census *head = &r->census->head;
    return head->kind == CENSUS_STEP && head->clock == e->clock;
}

bool evidence_was_used(const struct evidence *e, const struct retention *r, uint32_t graph)
{
    const struct rec_group *group = retention_group(r, graph);
    vec_each (used, &e->trace->uses) {
        if (used->key == group->key) return true;
        /* A later census may have found the same nodes under another name. */
        if (used->census < r->census->number || used->census > e->census_count) continue;
        const struct retention *later = &e->retentions[used->census - 1];
        uint32_t vertex = retention_find(later, used->key);
        if (later != r && (!vertex || retention_group(later, vertex)->oldest <= group->newest) &&
            (vertex || later->census->head.tick == r->census->head.tick))
            return true;
    }
    return false;
}

const struct rec_backward *evidence_backward(const struct evidence *e, uint64_t site)
{
    static const struct rec_backward none;
    const struct rec_backward *latest = &none;
    vec_each (backward, &e->trace->backwards)
        if (backward->site == site) latest = backward;
    return latest;
}

const char *say(const struct evidence *e, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const char *said = arena_vprintf(&e->out->arena, format, args);
    va_end(args);
    return said;
}

struct location evidence_line(const struct evidence *e, uint64_t file, uint64_t line, uint64_t function)
{
    const char *path = trace_string(e->trace, file), *folder = trace_string(e->trace, e->trace->process.folder);
    if (!path[0]) return (struct location){0};
    if (folder[0] && str_starts(path, folder) && path[strlen(folder)] == '/') path += strlen(folder) + 1;
    while (str_starts(path, "./")) path += 2;
    const char *start = source_find_line(trace_source(e->trace, file), line);
    return (struct location){say(e, "%s", path), line, say(e, "%s", trace_string(e->trace, function)),
                             source_line(&e->out->arena, start), source_statement(&e->out->arena, start)};
}

struct location evidence_location(const struct evidence *e, uint64_t site)
{
    const struct rec_site *s = trace_site(e->trace, site);
    return s->file ? evidence_line(e, s->file, s->line, s->function)
                   : evidence_line(e, s->library_file, s->library_line, s->library_function);
}

const char *evidence_where(const struct evidence *e, uint64_t site)
{
    struct location at = evidence_location(e, site);
    return at.file ? say(e, "%s%s%" PRIu64, at.file, cells_line_separator(at.file), at.line) : "an unknown line";
}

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

const char *finding_device(const struct evidence *e, uint64_t device)
{
    return device_name(&e->out->arena, device);
}
