/* new_names.c: what one line makes piles up under ever new variables, so that no one holder grows. */
#include "diagnose/causes/rule.h"

static bool is_new(const struct retention *before, const struct retention *r, uint32_t root)
{
    const struct rec_group *group = retention_group(r, root);
    return group->flags & GROUP_NAMED && !retention_find(before, group->key);
}

static bool is_in_new_module(const struct retention *before, const struct rec_group *root)
{
    for (uint32_t old = before->first_child[0]; old; old = before->next_sibling[old])
        if (retention_group(before, old)->scope == root->scope) return false;
    return root->edge == EDGE_GLOBAL;
}

bool cause_new_names(const struct evidence *e, struct trend rise)
{
    const struct retention *before = evidence_first_step(e), *r = before;
    EACH_CENSUS (next, e)
        if (evidence_is_step(e, next) && !evidence_is_cut_among_users(next)) r = next;
    if (r == before) return false;
    uint64_t bytes = 0, count = 0;
    uint32_t newest = 0;
    for (uint32_t root = r->first_child[0]; root; root = r->next_sibling[root]) {
        if (!is_new(before, r, root) || !REACHES(retention_bytes(r, root), MOST, rise.rate)) continue;
        bytes += retention_bytes(r, root);
        count++;
        if (root > newest) newest = root;
    }
    double steps = (double)excess(r->census->head.step, before->census->head.step);
    if (count < MANY_ITEMS || !REACHES(bytes, MOST, rise.rate * steps)) return false;
    bool are_modules = is_in_new_module(before, retention_group(r, newest));
    struct finding *finding =
        finding_add_rise(e, MESSAGE(are_modules ? FINDING_NEW_MODULES : FINDING_NEW_NAMES, .count = count), rise);
    finding_add_path(e, finding, r, newest);
    finding->allocated_at = evidence_location(e, retention_group(r, retention_heavy_end(r, newest))->made_site);
    finding->kept_at = are_modules ? lines_with_words(e, "sys", "modules", &finding->allocated_at)
                                   : lines_with_word(e, "globals", &finding->allocated_at);
    if (!finding->kept_at.file) finding->kept_at = finding->allocated_at;
    finding->line_is_inferred = true;
    return true;
}
