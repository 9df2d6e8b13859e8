#include "draft.h"

#include "base/util.h"

size_t draft_field_count(unsigned type)
{
#define FIELD_COUNT(number, tag, name, plural) [number] = sizeof(struct rec_##name) / sizeof(uint64_t),
    static const size_t counts[256] = {TRACE_RECORDS(FIELD_COUNT)};
    return counts[type];
}

struct draft draft_read(const void *bytes, size_t size, uint64_t seed)
{
    struct draft draft = {.dice = seed};
    struct entry entry = {0};
    for (size_t at = TRACE_HEADER_SIZE, taken;
         at < size && (taken = codec_get_frame((const unsigned char *)bytes + at, size - at, &entry.frame));
         at += taken) {
        size_t count = draft_field_count(entry.frame.type);
        entry.has_fields = count && codec_get_record(&entry.frame, entry.fields, count * sizeof(uint64_t));
        (void)vec_add(&draft.entries, entry);
    }
    return draft;
}

void draft_free(struct draft *draft)
{
    vec_free(&draft->entries);
}

uint64_t draft_draw(struct draft *draft, uint64_t limit)
{
    return (hash_mix(++draft->dice, limit) >> 8) % limit;
}

/* Most strings and sites of a seed only hold a place. */
static bool is_empty(const struct entry *entry)
{
    unsigned type = entry->frame.type;
    return (type == RECORD_STRING && !entry->frame.size) || (type == RECORD_SITE && entry->frame.size == 1);
}

struct entry *draft_pick(struct draft *draft)
{
    unsigned types[256], type_count = 0, counts[256] = {0};
    vec_each (entry, &draft->entries)
        if (!is_empty(entry) && !counts[entry->frame.type]++) types[type_count++] = entry->frame.type;
    if (!type_count) return NULL;
    unsigned type = types[draft_draw(draft, type_count)];
    /* The diagnosis rests most on the last records. */
    uint64_t skipped = draft_draw(draft, 4) ? draft_draw(draft, counts[type]) : counts[type] - 1;
    vec_each (entry, &draft->entries)
        if (entry->frame.type == type && !is_empty(entry) && !skipped--) return entry;
    return NULL;
}

void draft_thin(struct draft *draft, unsigned type)
{
    uint64_t salt = draft_draw(draft, UINT32_MAX), one_in = UINT64_C(2) << draft_draw(draft, 5);
    vec_each (entry, &draft->entries) {
        uint64_t identity = type == RECORD_GROUP ? entry->group.key : (uint64_t)(entry - draft->entries.at);
        if (entry->frame.type == type && (hash_mix(salt, identity) >> 8) % one_in == 0) entry->is_dropped = true;
    }
}

static void drop_what_dropped_records_close(struct draft *draft)
{
    bool census_is_dropped = false, anatomy_is_dropped = false;
    for (size_t i = draft->entries.count; i-- > 0;) {
        struct entry *entry = &draft->entries.at[i];
        unsigned type = entry->frame.type;
        if (type == RECORD_CENSUS) census_is_dropped = entry->is_dropped;
        if (type == RECORD_ANATOMY) anatomy_is_dropped = entry->is_dropped;
        if (type == RECORD_GROUP || type == RECORD_LINK || type == RECORD_ROW) entry->is_dropped |= census_is_dropped;
        if (type == RECORD_PART) entry->is_dropped |= anatomy_is_dropped;
    }
}

/* For each old number, the new one. Both count from 1, and what was dropped has 0. */
typedef VEC(uint64_t) numbers;

static uint64_t renumbered(const numbers *known, uint64_t old)
{
    return old && old <= known->count ? known->at[old - 1] : 0;
}

static void recount(struct draft *draft)
{
    numbers groups = {0}, censuses = {0};
    struct rec_census kept = {0};
    uint64_t kept_censuses = 0, kept_parts = 0;
    drop_what_dropped_records_close(draft);
    vec_each (entry, &draft->entries) {
        switch (entry->frame.type) {
        case RECORD_GROUP:
            entry->is_dropped |= entry->group.parent && !renumbered(&groups, entry->group.parent);
            entry->group.parent = renumbered(&groups, entry->group.parent);
            (void)vec_add(&groups, entry->is_dropped ? 0 : ++kept.groups);
            break;
        case RECORD_LINK:
            entry->link.from = renumbered(&groups, entry->link.from + 1) - 1;
            entry->link.to = renumbered(&groups, entry->link.to + 1) - 1;
            entry->is_dropped |= entry->link.from == UINT64_MAX || entry->link.to == UINT64_MAX;
            kept.links += !entry->is_dropped;
            break;
        case RECORD_ROW:
            kept.rows += !entry->is_dropped;
            break;
        case RECORD_CENSUS:
            entry->census.groups = kept.groups;
            entry->census.links = kept.links;
            entry->census.rows = kept.rows;
            (void)vec_add(&censuses, entry->is_dropped ? 0 : ++kept_censuses);
            kept = (struct rec_census){0};
            groups.count = 0;
            break;
        case RECORD_USED:
            if (entry->used.census <= censuses.count) entry->used.census = renumbered(&censuses, entry->used.census);
            break;
        case RECORD_PART:
            kept_parts += !entry->is_dropped;
            break;
        case RECORD_ANATOMY:
            if (entry->anatomy.census <= censuses.count)
                entry->anatomy.census = renumbered(&censuses, entry->anatomy.census);
            entry->anatomy.parts = kept_parts;
            kept_parts = 0;
            break;
        default:
            break;
        }
    }
    vec_free(&groups);
    vec_free(&censuses);
}

void draft_write(struct draft *draft, struct text *out)
{
    static const unsigned char version[4] = {TRACE_VERSION}, no_fields[1];
    if (!draft->keeps_counts) recount(draft);
    text_put(out, TRACE_MAGIC);
    text_add(out, version, sizeof version);
    /* A string or a site that is dropped leaves an empty one, so that the later ones keep their numbers. */
    const struct entry *last_kept[256] = {0};
    vec_each (entry, &draft->entries)
        if (!entry->is_dropped) last_kept[entry->frame.type] = entry;
    vec_each (entry, &draft->entries) {
        unsigned type = entry->frame.type;
        if (entry->is_dropped) {
            if ((type == RECORD_STRING || type == RECORD_SITE) && last_kept[type] && entry < last_kept[type])
                codec_put_frame(out, type, no_fields, type == RECORD_SITE);
        } else if (entry->has_fields) {
            codec_put_record(out, type, entry->fields, draft_field_count(type) * sizeof(uint64_t));
        } else {
            codec_put_frame(out, type, entry->frame.payload, entry->frame.size);
        }
    }
}
