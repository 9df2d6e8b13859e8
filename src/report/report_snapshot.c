#include "report/report_snapshot.h"

#include "base/units.h"
#include "base/util.h"
#include "report/report_tables.h"

enum { LISTED_LINES = 4, TABLE_ROWS = 10, PATH_WIDTH = 40 };

/* "…/net/model.py:31  forward" */
static const char *name_line(struct arena *arena, const struct location *at)
{
    if (!at->file) return arena_printf(arena, "(%s)", at->function);
    const char *path = at->file;
    for (const char *c = path; *c && strlen(path) > PATH_WIDTH; c++)
        if (*c == '/' || *c == '\\') path = c;
    return arena_printf(arena, "%s%s  %s", path == at->file ? "" : "…", line_name(arena, path, at->line), at->function);
}

static uint64_t at_failure(const struct allocating_line *line)
{
    return line->bytes.at_failure;
}

static uint64_t per_step(const struct allocating_line *line)
{
    return line->per_step;
}

static void add_largest(struct passage *passage, struct arena *arena, const struct snapshot_facts *facts,
                        const char *label, uint64_t (*figure)(const struct allocating_line *))
{
    struct sized_texts lines = {arena_alloc(arena, facts->is.lines.count, sizeof *lines.at)};
    for (const struct allocating_line *line = facts->lines; line < facts->lines + facts->is.lines.count; line++)
        sized_add(&lines, (struct sized_text){figure(line), name_line(arena, &line->at)});
    sized_sort(&lines);
    for (size_t i = 0; i < min_u64(lines.count, LISTED_LINES); i++)
        passage_add(passage, i ? "" : label,
                    arena_printf(arena, "%7s  %s", BYTES(lines.at[i].bytes), lines.at[i].text));
}

static void explain_failure(struct passage *passage, struct arena *arena, const struct diagnosis *device)
{
    const struct failed_request *failure = &device->snapshot->is.failure;
    const struct allocator_event *request = &failure->event;
    uint64_t missing = excess(request->bytes, failure->cached + request->device_free);
    switch (device->snapshot->failure_reason) {
    case FAILURE_FRAGMENTED:
        passage_add(passage, "why", "enough memory was free, but not in one piece: see heap-fragmented below");
        break;
    case FAILURE_LIMITED:
        passage_add(passage, "why", "the device had room, so a limit on this process probably refused the request");
        passage_add(passage, "fix", "look for torch.cuda.set_per_process_memory_fraction, or a quota on a shared GPU");
        break;
    case FAILURE_FULL:
        passage_add(passage, "why",
                    missing
                        ? arena_printf(arena, "all free memory together was %s short of the request", BYTES(missing))
                        : "the device was full, apart from a few scattered pieces");
        passage_add(passage, "fix",
                    device->verdict == VERDICT_GROWING ? "stop the leak below"
                    : request->bytes > request->reserved + request->device_free
                        ? "make this tensor smaller: it would not fit even if all others were freed"
                        : "need less at once: a smaller batch, checkpointing, no_grad for evaluation");
    }
    passage_add(passage, "note", "empty_cache() cannot help: PyTorch does the same by itself before it gives up");
}

struct passage report_snapshot_failure(struct arena *arena, const struct diagnosis *device)
{
    const struct snapshot_facts *facts = device->snapshot;
    const struct failed_request *failure = &facts->is.failure;
    uint64_t count = facts->is.actions[ACTION_OOM];
    if (!count) return (struct passage){0};
    struct passage passage = {arena_printf(
        arena, "%s ran out of memory when asked for %s%s%s", device->process.name, BYTES(failure->event.bytes),
        count > 1 ? arena_printf(arena, " (the last of %s failures)", COUNT(count)) : "",
        failure->is_survived ? ", and the program went on" : "")};
    if (facts->failed_at.file) passage_add(&passage, "at", name_line(arena, &facts->failed_at));
    passage_add(&passage, "state",
                arena_printf(arena, "%s in use, %s free in PyTorch's reserve, %s free on the device",
                             BYTES(failure->event.in_use), BYTES(failure->cached), BYTES(failure->event.device_free)));
    add_largest(&passage, arena, facts, "in use", at_failure);
    explain_failure(&passage, arena, device);
    return passage;
}

struct passage report_snapshot_suspects(struct arena *arena, const struct diagnosis *device)
{
    const struct snapshot_facts *facts = device->snapshot;
    struct passage passage = {arena_printf(arena,
                                           "A suspect: %s has piled up on %s, which is a leak only if it goes on",
                                           BYTES(facts->risen), device->process.name)};
    if (device->verdict != VERDICT_GROWING)
        add_largest(&passage, arena, facts, facts->is.is_one_pass ? "a repeat" : "a step", per_step);
    return passage;
}

static void add_free_memory(struct passage *passage, struct arena *arena, const struct reserve *reserve)
{
    uint64_t bytes = reserve->free_in_split + reserve->free_in_whole;
    passage_add(passage, "free",
                !bytes
                    ? "nothing"
                    : arena_printf(arena, "%s: %s in unused segments, %s between live blocks; the largest piece is %s",
                                   BYTES(bytes), BYTES(reserve->free_in_whole), BYTES(reserve->free_in_split),
                                   BYTES(reserve->largest_free)));
    passage_add(passage, "",
                arena_printf(arena, "empty_cache() would give %s back to the driver",
                             reserve->releasable ? BYTES(reserve->releasable) : "nothing"));
}

struct passage report_snapshot_reserve(struct arena *arena, const struct diagnosis *device)
{
    const struct reserve *reserve = &device->snapshot->is.reserve;
    uint64_t live = reserve->blocks[BLOCK_ALLOCATED], rounding = excess(reserve->allocated, reserve->requested);
    if (!device->snapshot->is.device) return (struct passage){0};
    struct passage passage = {arena_printf(arena, "%s when the snapshot was taken", device->process.name)};
    passage_add(&passage, "verdict", verdict_name(device->verdict));
    passage_add(&passage, "reserved",
                arena_printf(arena, "%s from the driver, in %s %ssegment%s", BYTES(reserve->reserved),
                             COUNT(reserve->segments), reserve->is_expandable ? "expandable " : "",
                             plural(reserve->segments)));
    passage_add(&passage, "allocated",
                arena_printf(arena, "%s in %s live block%s%s", BYTES(reserve->allocated), COUNT(live), plural(live),
                             rounding ? arena_printf(arena, ", of which %s is rounding", BYTES(rounding)) : ""));
    if (reserve->awaiting_free)
        passage_add(
            &passage, "waiting",
            arena_printf(arena, "%s is freed, but still in use on another stream", BYTES(reserve->awaiting_free)));
    add_free_memory(&passage, arena, reserve);
    return passage;
}

/* It shows the largest lines at the peak, and any other that holds much at the end. */
static void put_lines(struct arena *arena, const struct snapshot_facts *facts, struct terminal *t)
{
    size_t count = facts->is.lines.count, shown = 0, hidden = count;
    struct table table = {arena_alloc(arena, count, sizeof *table.at), count};
    for (size_t i = 0; i < count; i++) {
        const struct snapshot_line *bytes = &facts->lines[i].bytes;
        bool is_shown = (i < TABLE_ROWS && bytes->at_peak >= facts->is.peak_bytes / 1000) ||
                        bytes->held > facts->is.reserve.requested / TABLE_ROWS;
        table.at[is_shown ? shown++ : --hidden] =
            (struct table_row){name_line(arena, &facts->lines[i].at), bytes->total,
                               snapshot_has_history(&facts->is) ? bytes->at_peak : 0, bytes->held};
    }
    terminal_end_line(t);
    report_table_rows(&table, shown, t);
    struct passage callers = {"The first line is called"};
    for (size_t i = 0; i < SNAPSHOT_CALLERS && facts->callers[i].file; i++)
        passage_add(&callers, "from", name_line(arena, &facts->callers[i]));
    if (snapshot_has_history(&facts->is) && facts->is.start_bytes)
        terminal_paragraph(t, STYLE_PLAIN,
                           arena_printf(arena,
                                        "The history begins with %s already in use, which \"allocated\" leaves out.",
                                        BYTES(facts->is.start_bytes)));
    passage_put(&callers, t);
}

void report_snapshot_text(const struct diagnosis *diagnosis, struct terminal *t)
{
    struct arena arena = {0};
    bool has_history = false, has_stacks = diagnosis->snapshot->is.has_stacks;
    vec_each (device, &diagnosis->members) {
        struct passage suspects = report_snapshot_suspects(&arena, device),
                       reserve = report_snapshot_reserve(&arena, device);
        passage_put(&suspects, t);
        passage_put(&reserve, t);
        if (has_stacks && device->snapshot->is.lines.count) put_lines(&arena, device->snapshot, t);
        has_history |= snapshot_has_history(&device->snapshot->is);
    }
    terminal_end_line(t);
    if (!has_history || !has_stacks)
        terminal_paragraph(
            t, STYLE_PLAIN,
            arena_printf(&arena, "To see %s, call torch.cuda.memory._record_memory_history() at the program's start.",
                         has_stacks    ? "the peak and growth"
                         : has_history ? "lines"
                                       : "lines and growth"));
    terminal_paragraph(t, STYLE_PLAIN,
                       "A snapshot shows where memory was allocated. `caulk run train.py` shows what keeps it.");
    arena_free(&arena);
}

void report_snapshot_blind_spots(const struct diagnosis *diagnosis, struct json *json)
{
    bool lacks_history = false;
    vec_each (device, &diagnosis->members) lacks_history |= !snapshot_has_history(&device->snapshot->is);
    json_string(json, NULL, "a snapshot records where memory was allocated, not what holds it");
    json_string(json, NULL, "a snapshot omits host memory and GPU memory outside PyTorch's allocator");
    if (lacks_history) json_string(json, NULL, "no history of allocations, so no peak and no growth");
    if (diagnosis->growth.highest.starts_late)
        json_string(json, NULL, "the history begins late, so an earlier peak would not show");
    if (!diagnosis->snapshot->is.has_stacks)
        json_string(json, NULL, "no Python stacks were recorded, so no line can be named");
}
