#include "diagnose/anatomy.h"

#include "diagnose/wording/wording.h"

uint64_t anatomy_bytes(const struct evidence *e, const struct rec_anatomy *anatomy, enum category category)
{
    return evidence_sum_parts(e, anatomy, category, false);
}

uint64_t anatomy_old_bytes(const struct evidence *e, const struct rec_anatomy *anatomy, enum category category)
{
    return evidence_sum_parts(e, anatomy, category, true);
}

struct sighting anatomy_find(const struct evidence *e, const struct rec_anatomy *anatomy, uint64_t key)
{
    for (size_t number = min_u64(anatomy->census, e->census_count); key && number > 0; number--) {
        const struct retention *r = &e->retentions[number - 1];
        if (retention_find(r, key)) return (struct sighting){r, retention_find(r, key)};
    }
    return (struct sighting){0};
}

struct sighting anatomy_find_holder(const struct evidence *e, const struct rec_anatomy *anatomy, uint64_t key)
{
    struct sighting seen = anatomy_find(e, anatomy, key);
    for (uint32_t at = seen.vertex; at && retention_parent(seen.r, at); at = retention_parent(seen.r, at)) {
        uint64_t edge = retention_group(seen.r, at)->edge;
        if (paths_is_module_table(seen.r, retention_parent(seen.r, at))) continue;
        if (edge == EDGE_ITEM || edge == EDGE_GRAPH || edge == EDGE_BASE) seen.vertex = retention_parent(seen.r, at);
    }
    return seen;
}

struct sized_texts anatomy_new_list(const struct evidence *e, const struct rec_anatomy *anatomy)
{
    return (struct sized_texts){
        arena_alloc(&e->out->arena, anatomy->parts + e->out->findings.count + 16, sizeof(struct sized_text)), 0};
}

void anatomy_list(const struct evidence *e, struct sized_texts *list, struct message entry, uint64_t bytes)
{
    if (!entry.kind || !bytes) return;
    struct arena *arena = &e->out->arena;
    sized_add(list, (struct sized_text){bytes, wording_of(arena, &entry, NULL), message_new(arena, entry)});
}
