#include "diagnose/waiting.h"

#include "diagnose/source.h"
#include "graph/paths.h"

typedef bool line_test(const struct evidence *e, const struct rec_site *at, const char *statement, const void *context);

/* Whether there are lines with the word, and all of them pass. */
static bool all_lines_with(const struct evidence *e, const char *word, line_test *passes, const void *context)
{
    bool has_one = false;
    vec_each (source, &e->trace->sources) {
        const char *text = trace_string(e->trace, source->text), *start = source_find_line(text, 1);
        for (uint64_t line = 1; start; line++, start = source_find_line(start, 2)) {
            if (!memmem(start, strcspn(start, "\n"), word, strlen(word))) continue;
            const char *statement = source_statement(e->arena, source_find_statement(text, line));
            if (!source_find_word(statement, word)) continue;
            if (!passes(e, &(struct rec_site){.file = source->file, .line = line}, statement, context)) return false;
            has_one = true;
        }
    }
    return has_one;
}

/* Sites are numbered as they are first seen. */
static uint64_t first_site_of(const struct evidence *e, const struct rec_site *line)
{
    for (uint64_t site = 1; site <= e->trace->sites.count; site++)
        if (trace_site(e->trace, site)->file == line->file && trace_site(e->trace, site)->line == line->line)
            return site;
    return UINT64_MAX;
}

static bool ran_before(const struct evidence *e, const struct rec_site *at, const char *statement, const void *site)
{
    return !strstr(statement, "backward(") || first_site_of(e, at) < first_site_of(e, site);
}

static bool only_fills_or_detaches(const struct evidence *e, const struct rec_site *at, const char *statement,
                                   const void *name)
{
    (void)e, (void)at;
    const char *assignment = strstr(statement, " = ");
    for (const char *use = statement; (use = source_find_word(use, name));) {
        use += strlen(name);
        bool is_filled = str_starts(use, ".append(") || str_starts(use, ".clear(") || str_starts(use, "[:]");
        const char *after = use + strspn(use, ")");
        if (!is_filled && (!assignment || use > assignment) && !str_starts(after, ".detach()")) return false;
    }
    return true;
}

/* As a rollout's are, whose actions the update evaluates anew. The lists share their graphs, so one is not enough. */
static bool are_lists_only_detached(const struct evidence *e, const struct retention *r)
{
    size_t lists = 0;
    for (uint32_t v = 1; v < r->size; v++) {
        const struct rec_group *group = retention_group(r, v);
        bool has_tensors = retention_group(r, retention_heavy_child(r, v))->flags & GROUP_TENSOR;
        if (!(group->flags & GROUP_CONTAINER) || group->length < LEAST_GAINS || !has_tensors ||
            !r->subtree[v].with_history)
            continue;
        const char *name = paths_last_name(r, v);
        if (!name[0] || !all_lines_with(e, name, only_fills_or_detaches, name)) return false;
        lists++;
    }
    return lists;
}

bool waiting_is_in_vain(const struct evidence *e, const struct retention *r, uint32_t graph)
{
    const struct rec_census *head = &r->census->head;
    const struct rec_group *tensors = retention_group(r, retention_parent(r, graph));
    bool is_list = tensors->edge == EDGE_ITEM && tensors->count >= LEAST_GAINS;
    if (head->kind != CENSUS_OUT_OF_MEMORY || !diagnosis_died(e->out) || (!is_list && head->terms < 2)) return false;
    /* Every backward call had run, in steps that did without this line. */
    const struct rec_site *made = trace_site(e->trace, retention_group(r, graph)->head_site);
    if (head->trained && all_lines_with(e, "backward", ran_before, made)) return true;
    return is_list && are_lists_only_detached(e, r);
}
