#include "diagnose/evidence.h"

#include "diagnose/source.h"

uint64_t evidence_sum_parts(const struct evidence *e, const struct rec_anatomy *anatomy, enum category category,
                            bool only_old)
{
    const struct rec_part *parts = trace_parts(e->trace, anatomy);
    uint64_t bytes = 0;
    for (uint64_t i = 0; i < anatomy->parts; i++)
        if (parts[i].category == category && (parts[i].is_old || !only_old)) bytes += parts[i].at_peak;
    return bytes;
}

struct evidence evidence_open(const struct trace *trace, struct diagnosis *out, struct arena *work)
{
    struct evidence e = {trace, out, work, arena_alloc(work, trace->censuses.count, sizeof *e.retentions),
                         trace->censuses.count};
    for (size_t i = 0; i < e.census_count; i++) retention_init(&e.retentions[i], work, trace, &trace->censuses.at[i]);
    vec_each (sample, &trace->samples) e.tensor_peak = max_u64(e.tensor_peak, sample->tensor_peak);
    vec_each (census, &trace->censuses) e.tensor_peak = max_u64(e.tensor_peak, census->head.tensor_bytes);
    vec_each (anatomy, &trace->anatomies) e.tensor_peak = max_u64(e.tensor_peak, anatomy->bytes);
    uint64_t workspaces = 0;
    vec_each (anatomy, &trace->anatomies)
        workspaces = max_u64(workspaces, evidence_sum_parts(&e, anatomy, CATEGORY_UNOWNED, false));
    e.own_peak = excess(e.tensor_peak, workspaces);
    return e;
}

void evidence_close(struct evidence *e)
{
    for (size_t i = 0; i < e->census_count; i++) retention_free(&e->retentions[i]);
}

void evidence_count_by(struct evidence *e, uint64_t clock, uint64_t steps)
{
    e->clock = clock;
    e->steps = steps;
    e->totals = totals_read(e->arena, e->trace, clock);
}

struct series evidence_total(const struct evidence *e, enum total total)
{
    return series_from(e->totals[total], WARM_UP_STEPS);
}

struct trend evidence_trend(const struct evidence *e, enum total total, double tilt)
{
    struct series series = evidence_total(e, total), tilted = series_make(e->arena, series.count);
    vec_each (point, &series) series_add(&tilted, point->step, point->value - tilt * point->step);
    struct trend trend = trend_of_total(e->arena, tilted);
    /* Censuses are too few to show that a rise has ended. */
    enum total whole = total == TOTAL_HIDDEN_HEAP ? TOTAL_HEAPS : TOTAL_TENSORS;
    if (total >= TOTAL_HIDDEN_TENSORS && trend_goes_on(trend) && trend_rest(e->totals[whole], &trend))
        trend.shape = SHAPE_LEVELLED;
    return trend;
}

double evidence_tensor_teeth(const struct evidence *e)
{
    return trend_goes_on(evidence_trend(e, TOTAL_TENSORS, 0)) ? 0
                                                              : series_largest_fall(evidence_total(e, TOTAL_TENSORS));
}

bool evidence_is_step(const struct evidence *e, const struct retention *r)
{
    const struct rec_census *head = &r->census->head;
    return head->kind == CENSUS_STEP && head->clock == e->clock;
}

const struct retention *evidence_first_step(const struct evidence *e)
{
    EACH_CENSUS (r, e)
        if (evidence_is_step(e, r)) return r;
    return NULL;
}

const struct retention *evidence_last_step(const struct evidence *e)
{
    for (size_t i = e->census_count; i-- > 0;)
        if (evidence_is_step(e, &e->retentions[i])) return &e->retentions[i];
    return NULL;
}

bool evidence_is_cut_among_users(const struct retention *r)
{
    return (r->census->head.flags & (CENSUS_PARTIAL | CENSUS_FULL)) == CENSUS_PARTIAL;
}

bool evidence_is_cut(const struct retention *r, uint32_t vertex)
{
    bool was_last = evidence_is_cut_among_users(r) || retention_group(r, vertex)->flags & GROUP_BEYOND;
    return r->census->head.flags & CENSUS_PARTIAL && was_last &&
           REACHES(retention_bytes(r, vertex), LARGE_SHARE, retention_bytes(r, 0));
}

bool evidence_is_variable_at(const struct evidence *e, const struct rec_group *group, const struct rec_site *site)
{
    const char *function = str_after_last(trace_string(e->trace, site->function), '.');
    if (group->edge == EDGE_GLOBAL) return str_is(function, "<module>");
    return group->edge == EDGE_LOCAL && str_is(function, str_after_last(trace_string(e->trace, group->scope), '.'));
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

/* The start of the line, in one of the user's files or in an excerpt of a package's. */
static const char *find_line(const struct evidence *e, uint64_t file, uint64_t line)
{
    const struct rec_excerpt *nearest = NULL;
    vec_each (excerpt, &e->trace->excerpts) {
        if (excerpt->file != file || excerpt->line > line || (nearest && nearest->line > excerpt->line)) continue;
        const char *start = source_find_line(trace_string(e->trace, excerpt->text), line - excerpt->line + 1);
        if (start && *start) nearest = excerpt;
    }
    return nearest ? source_find_line(trace_string(e->trace, nearest->text), line - nearest->line + 1)
                   : source_find_line(trace_source(e->trace, file), line);
}

struct location evidence_line(const struct evidence *e, uint64_t file, uint64_t line, uint64_t function)
{
    const char *path = trace_string(e->trace, file), *folder = trace_string(e->trace, e->trace->process.folder);
    if (!path[0]) return (struct location){0};
    if (folder[0] && str_starts(path, folder) && path[strlen(folder)] == '/') path += strlen(folder) + 1;
    while (str_starts(path, "./")) path += 2;
    const char *start = find_line(e, file, line);
    return (struct location){say(e, "%s", path), line, say(e, "%s", trace_string(e->trace, function)),
                             source_line(&e->out->arena, start), source_statement(&e->out->arena, start)};
}

const struct rec_probe *evidence_probe(const struct evidence *e, uint64_t key)
{
    const struct rec_probe *latest = NULL;
    vec_each (probe, &e->trace->probes)
        if (probe->key == key && probe->clock == e->clock) latest = probe;
    return latest;
}

struct location evidence_location(const struct evidence *e, uint64_t site)
{
    const struct rec_site *s = trace_site(e->trace, site);
    if (s->file) return evidence_line(e, s->file, s->line, s->function);
    if (s->package_file) return evidence_line(e, s->package_file, s->package_line, s->package_function);
    return evidence_line(e, s->library_file, s->library_line, s->library_function);
}

const char *evidence_where(const struct evidence *e, uint64_t site)
{
    struct location at = evidence_location(e, site);
    return at.file ? location_name(&e->out->arena, &at) : "an unknown line";
}

const char *evidence_device(const struct evidence *e, uint64_t device)
{
    return device_name(&e->out->arena, device);
}
