/* mutate_trace.c: libFuzzer's mutator for traces. It edits records, since changed bytes seldom pass a checksum. */
#include "base/arena.h"
#include "base/util.h"
#include "draft.h"
#include "stages.h"

size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t max_size);

static uint64_t borrow_number(struct draft *draft, unsigned type, size_t field)
{
    const struct entry *other = NULL;
    for (int tries = 0; tries < 20 && (!other || other->frame.type != type); tries++)
        other = &draft->entries.at[draft_draw(draft, draft->entries.count)];
    return other->has_fields ? other->fields[other->frame.type == type ? field : 0] : 1;
}

/* One kind of change, which can be made to many numbers alike. */
struct change {
    enum { SET, ADD, RAISE, LOWER, FLIP, CLIMB } kind;
    uint64_t operand;
};

static struct change draw_change(struct draft *draft, unsigned type, size_t field)
{
    switch (draft_draw(draft, 11)) {
    case 0:
        return (struct change){SET, 0};
    case 1:
        return (struct change){SET, draft_draw(draft, 16)};
    case 2:
        return (struct change){SET, draft_draw(draft, 300)};
    case 3:
        return (struct change){SET, UINT64_MAX - draft_draw(draft, 3)};
    case 4:
        return (struct change){SET, (UINT64_C(1) << draft_draw(draft, 64)) - draft_draw(draft, 2)};
    case 5:
        return (struct change){SET, borrow_number(draft, type, field)};
    case 6:
        return (struct change){ADD, draft_draw(draft, 5) - 2};
    case 7:
        return (struct change){RAISE, 1 + draft_draw(draft, draft_draw(draft, 2) ? 8 : 48)};
    case 8:
        return (struct change){LOWER, 1 + draft_draw(draft, 8)};
    case 9:
        return (struct change){FLIP, UINT64_C(1) << draft_draw(draft, 18)};
    default:
        return (struct change){CLIMB, UINT64_C(1) << draft_draw(draft, 32)};
    }
}

static uint64_t changed(uint64_t number, struct change change, uint64_t turn)
{
    uint64_t by = change.operand;
    const uint64_t results[] = {
        [SET] = by,           [ADD] = number + by,         [RAISE] = number << by % 64, [LOWER] = number >> by % 64,
        [FLIP] = number ^ by, [CLIMB] = number + by * turn};
    return results[change.kind];
}

/* In this record, in all later ones of its type, or in those that also have its first field, which is often a key. */
static void change_field(struct draft *draft, struct entry *first)
{
    unsigned type = first->frame.type;
    size_t field = draft_draw(draft, draft_field_count(type));
    struct change change = draw_change(draft, type, field);
    uint64_t reach = draft_draw(draft, 3), key = first->fields[0], turn = 0;
    struct entry *end = reach ? draft->entries.at + draft->entries.count : first + 1;
    for (struct entry *entry = draft_draw(draft, 2) || !reach ? first : draft->entries.at; entry < end; entry++)
        if (entry->frame.type == type && (reach == 1 || entry->fields[0] == key))
            entry->fields[field] = changed(entry->fields[field], change, ++turn);
}

static void change_payload(struct arena *arena, struct entry *entry)
{
    size_t room = entry->frame.size + 64;
    uint8_t *payload = memcpy(arena_alloc(arena, room, 1), entry->frame.payload, entry->frame.size);
    entry->frame = (struct frame){entry->frame.type, payload, LLVMFuzzerMutate(payload, entry->frame.size, room)};
    entry->has_fields = false;
}

static void insert(struct draft *draft, size_t position, struct entry entry)
{
    (void)vec_add(&draft->entries, entry);
    struct entry *at = &draft->entries.at[position];
    memmove(at + 1, at, (draft->entries.count - 1 - position) * sizeof *at);
    *at = entry;
}

static void invent_record(struct draft *draft, size_t position)
{
    struct entry entry = {{(unsigned)draft_draw(draft, RECORD_SPAN + 3), (const uint8_t *)""}};
    size_t count = draft_field_count(entry.frame.type);
    entry.has_fields = count > 0;
    for (size_t i = 0; i < count; i++) entry.fields[i] = changed(1, draw_change(draft, entry.frame.type, i), 1);
    insert(draft, position, entry);
}

static void edit(struct draft *draft, struct arena *arena)
{
    struct entry *entry = draft_pick(draft);
    if (!entry) return;
    uint64_t how = draft_draw(draft, 100);
    size_t position = (size_t)(entry - draft->entries.at);
    /* Groups hold most of what the rules read. */
    struct entry *any = &draft->entries.at[draft_draw(draft, draft->entries.count)];
    if (how >= 60 && any->frame.type == RECORD_GROUP) entry = any;
    if (how < 8)
        draft_thin(draft, entry->frame.type);
    else if (how < 12)
        entry->is_dropped = true;
    else if (how < 15)
        insert(draft, position, *entry);
    else if (how < 18)
        invent_record(draft, position + 1);
    else if (how < 19 || !entry->has_fields)
        change_payload(arena, entry);
    else
        change_field(draft, entry);
}

static void choose_stage(struct draft *draft, struct entry earlier, uint8_t *choice)
{
    bool had_chosen = earlier.frame.type == RECORD_PADDING && earlier.frame.size == CHOICE_SIZE;
    for (size_t i = 0; i < CHOICE_SIZE; i++)
        choice[i] = had_chosen && draft_draw(draft, 8) ? earlier.frame.payload[i] : (uint8_t)draft_draw(draft, 256);
    insert(draft, 0, (struct entry){{RECORD_PADDING, choice, CHOICE_SIZE}});
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t max_size, unsigned seed)
{
    if (seed % 50 == 0) return LLVMFuzzerMutate(bytes, size, max_size);
    struct draft draft = draft_read(bytes, size, (uint64_t)seed << 24);
    struct arena arena = {0};
    struct entry first = draft.entries.count ? draft.entries.at[0] : (struct entry){0};
    if (draft.entries.count && first.frame.type == RECORD_PADDING)
        memmove(draft.entries.at, draft.entries.at + 1, --draft.entries.count * sizeof first);
    draft.keeps_counts = !draft_draw(&draft, 30);
    for (uint64_t n = UINT64_C(1) << draft_draw(&draft, 4); n > 0; n--) edit(&draft, &arena);
    uint8_t choice[CHOICE_SIZE];
    choose_stage(&draft, first, choice);
    struct text out = {0};
    draft_write(&draft, &out);
    size = min_u64(out.count, max_size);
    memcpy(bytes, out.at, size);
    text_free(&out);
    arena_free(&arena);
    draft_free(&draft);
    return size;
}
