#include "diagnose/links.h"

#include "diagnose/lines.h"
#include "diagnose/rewrite.h"

static uint32_t owner_of(const struct retention *r, uint32_t vertex)
{
    uint32_t parent = retention_parent(r, vertex);
    return paths_is_module_table(r, parent) ? retention_parent(r, parent) : parent;
}

/* The link nearest to the root, if the way down takes the same attribute several times in a row. Else 0. */
static uint32_t first_link(const struct retention *r, uint32_t end)
{
    uint32_t first = 0, run = 0;
    for (uint32_t at = end; at; at = owner_of(r, at)) {
        const struct rec_group *link = retention_group(r, at);
        bool goes_on = link->label && retention_is_same_step(link, retention_group(r, owner_of(r, at)));
        if (!goes_on && run >= LEAST_GAINS) first = at;
        run = goes_on ? run + 1 : 0;
    }
    return first;
}

void links_explain(const struct evidence *e, const struct contents *c, struct finding *finding)
{
    uint32_t link = first_link(c->r, c->heaviest);
    if (!link || !finding->kept_at.file || !contents_grow(c)) return;
    uint32_t head = owner_of(c->r, link);
    const char *attribute = retention_label(c->r, link), *name = paths_last_name(c->r, head);
    const char *statement = lines_statement(e, &finding->kept_at);
    struct store_parts copy = rewrite_find_store(statement, attribute), store = rewrite_find_store(statement, name);
    bool is_copy = source_has_word(copy.target, attribute) && source_has_word(copy.value, "deepcopy");
    bool moves_head =
        store.kind == STORE_ASSIGN && str_is(str_after_last(source_copy(e->arena, store.target), '.'), name);
    if (!is_copy && !moves_head) return;
    finding_advise(e, finding,
                   MESSAGE(is_copy ? FINDING_NESTED_COPIES : FINDING_LINKED, .part = attribute,
                           .name = paths_short(c->r, head), .bytes = c->holder->bytes));
    finding->what = finding->remedy;
    finding->reach = finding->release = NULL;
}
