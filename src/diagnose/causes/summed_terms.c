/* summed_terms.c: a sum of independent losses that is differentiated once, so that all their graphs are alive at the
 * same time. It is `graph-accumulated`, but the history is needed and must not be cut. */
#include "diagnose/causes/rule.h"

#include "diagnose/moment.h"

static uint32_t heaviest_graph(const struct retention *r)
{
    uint32_t best = 0;
    for (uint32_t v = 1; v < r->size; v++)
        if (retention_group(r, v)->own.unused_bytes > retention_group(r, best)->own.unused_bytes) best = v;
    return best;
}

/* For a run that died first: the line that would have differentiated the sum. */
static struct location find_backward_call(const struct evidence *e, uint64_t sum_site, const char *name,
                                          bool *is_changed)
{
    const struct rec_site *sum = trace_site(e->trace, sum_site);
    for (uint64_t line = sum->line; line < sum->line + LOOP_BODY_LINES; line++) {
        struct location at = evidence_line(e, sum->file, line, 0);
        if (!at.file || !source_find_word(at.statement, name)) continue;
        if (strstr(at.statement, "backward(")) return at;
        *is_changed |= line > sum->line;
    }
    return (struct location){0};
}

/* A trace that does not say has 0. */
static double scale_of(const struct rec_census *head)
{
    double scale;
    memcpy(&scale, &head->sum_scale, sizeof scale);
    return head->sum_scale ? scale : 1;
}

/* A factor that the sum gets at the end was known from the start if it makes the mean of the terms, or if it is the
 * same in several passes. A count of tokens or a reward is neither. */
static bool scale_is_known_early(const struct evidence *e, const struct rec_census *head)
{
    size_t passes = 0, same = 0, means = 0;
    vec_each (census, &e->trace->censuses) {
        const struct rec_census *other = &census->head;
        if (other->kind != CENSUS_BACKWARD || other->sum_site != head->sum_site) continue;
        passes++;
        same += scale_of(other) == scale_of(head);
        means += fabs(fabs(scale_of(other)) * (double)other->terms - 1) < 1e-6;
    }
    return means == passes || (same == passes && (passes > 1 || scale_of(head) == 1));
}

/* Whether the run ended before a backward pass could show what becomes of the census's sum. */
static bool ended_first(const struct evidence *e, const struct rec_census *head)
{
    vec_each (sample, &e->trace->samples)
        if (sample->clock < CLOCK_FIRST_LOOP && sample->tick > head->tick + 1) return false;
    return e->out->ended != ENDED_EXIT;
}

/* What a backward pass has confirmed wins a near tie. */
static double weight_of(const struct rec_census *head)
{
    return (double)head->terms_bytes * (head->kind == CENSUS_BACKWARD ? 1 + LARGE_SHARE : 1);
}

bool cause_summed_terms(const struct evidence *e)
{
    const struct retention *r = NULL;
    EACH_CENSUS (candidate, e) {
        const struct rec_census *head = &candidate->census->head;
        bool counts =
            head->kind == CENSUS_BACKWARD ? scale_is_known_early(e, head) : head->terms && ended_first(e, head);
        if (counts && (!r || weight_of(head) > weight_of(&r->census->head))) r = candidate;
    }
    uint32_t graph = r ? heaviest_graph(r) : 0;
    if (!graph) return false;
    const struct rec_census *head = &r->census->head;
    uint64_t saving = excess(head->terms_bytes, head->largest_term_bytes);
    if (saving < LARGE_BYTES || !REACHES(saving, MAIN_SHARE, e->own_peak)) return false;

    uint32_t holder = retention_parent(r, graph);
    bool is_list = retention_group(r, holder)->edge == EDGE_ITEM, is_seen = head->kind == CENSUS_BACKWARD;
    if (is_list) holder = retention_parent(r, holder);
    const char *variable = paths_last_name(r, holder);
    bool is_changed = scale_of(head) != 1;
    struct location backward =
        is_seen ? evidence_location(e, head->site) : find_backward_call(e, head->sum_site, variable, &is_changed);
    if (!backward.file) return false;
    const struct rec_group *group = retention_group(r, graph);
    struct message what = {
        FINDING_SUMMED_TERMS,       .name = paths_short(r, holder), .device = evidence_device(e, group->device),
        .bytes = head->terms_bytes, .whole = e->tensor_peak,        .each = head->largest_term_bytes,
        .count = head->terms};
    struct finding *finding = finding_add(e, what);
    finding_trace_holders(e, finding, r, holder, graph);
    finding->is_structural = true;
    finding->saving = saving;
    finding->kept_at = evidence_location(e, head->sum_site);
    if (is_list) lines_blame(e, finding, r, holder, head->sum_site);
    finding->allocated_at = evidence_location(e, group->made_site);
    finding_detail(e, finding, MESSAGE(DETAIL_DO_NOT_DETACH, .at = location_name(e->arena, &backward)));

    const char *use = source_find_word(backward.statement, variable);
    bool is_plain = !is_changed && use && str_starts(use + strlen(variable), ".backward()");
    if (!is_seen && !is_plain)
        finding_advise(e, finding, MESSAGE(REMEDY_SCALE_AT_THE_END));
    else if (head->joined_terms)
        finding_advise(e, finding, MESSAGE(REMEDY_BACKWARD_EACH_FORWARD));
    else if (is_plain)
        finding->what.code = rewrite_as_backward(&e->out->arena, lines_statement(e, &finding->kept_at), variable);
    return !is_seen;
}

/* In meta-learning, every pass before the optimizer's first step makes a graph for an outer one. Where the run died
 * among them, what grew with those passes is such a sum. */
void cause_inner_passes(const struct evidence *e)
{
    if (!moment_awaits_outer_pass(e)) return;
    vec_each (finding, &e->out->findings) {
        if (finding->severity != SEVERITY_LEAK || !cause_is_graph(finding->cause) || !finding->what.name) continue;
        struct location outer = lines_with_words(e, finding->what.name, "backward", &finding->kept_at);
        if (!outer.file) continue;
        finding->what = MESSAGE(FINDING_SUMMED_TERMS, .name = finding->what.name, .device = finding->what.device,
                                .bytes = finding->bytes);
        finding->cause = CAUSE_GRAPH_ACCUMULATED;
        finding->severity = SEVERITY_WASTE;
        finding->saving = finding->bytes;
        finding->bytes_per_step = 0;
        finding->remedy = MESSAGE(MESSAGE_NONE);
        finding->detail_count = 0;
        finding_detail(e, finding, MESSAGE(DETAIL_DO_NOT_DETACH, .at = location_name(e->arena, &outer)));
    }
}
