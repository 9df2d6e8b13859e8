#include "report/html/privacy.h"

#include "base/util.h"
#include "diagnose/snapshot.h"
#include "diagnose/wording/wording.h"
#include "report/shareable.h"

struct trace privacy_strip(struct arena *arena, const struct trace *trace)
{
    struct trace bare = *trace;
    const char *folder = arena_printf(arena, "%s/", trace_string(trace, trace->process.folder));
    bool is_project = strlen(folder) > strlen("/home/");
    bare.sources.count = bare.excerpts.count = 0;
    bare.process.folder = bare.process.command = 0;
    bare.strings.at = (const char **)arena_alloc(arena, trace->strings.count, sizeof *bare.strings.at);
    for (size_t i = 0; i < trace->strings.count; i++) {
        const char *string = trace->strings.at[i];
        bare.strings.at[i] =
            is_project && str_starts(string, folder) ? string + strlen(folder) : shareable_words(arena, string);
    }
    return bare;
}

static struct location strip_location(struct arena *arena, struct location at)
{
    return (struct location){shareable_words(arena, at.file), at.line, shareable_words(arena, at.function), "", ""};
}

static struct finding strip_finding(struct arena *arena, struct finding finding)
{
    /* A finding from a saved report has only its words, of which the fix may be source. */
    finding.title = shareable_words(arena, finding.title);
    finding.fix = finding.fix_reason = NULL;
    finding.acceptance = NULL; /* it quotes a comment */
    for (size_t i = 0; i < finding.holder_count; i++) finding.holders[i] = shareable_words(arena, finding.holders[i]);
    finding.kept_at = strip_location(arena, finding.kept_at);
    finding.kept_in.at = strip_location(arena, finding.kept_in.at);
    finding.allocated_at = strip_location(arena, finding.allocated_at);
    return finding;
}

static void reword_list(struct arena *arena, struct sized_texts *list)
{
    const struct sized_text *whole = list->at;
    list->at = arena_alloc(arena, list->count, sizeof *list->at);
    for (size_t i = 0; i < list->count; i++) {
        list->at[i] = whole[i];
        list->at[i].text = whole[i].message ? wording_of(arena, whole[i].message, shareable_words)
                                            : shareable_words(arena, whole[i].text);
    }
}

static struct tensor strip_tensor(struct arena *arena, struct tensor tensor)
{
    tensor.module = shareable_words(arena, tensor.module);
    tensor.at = shareable_words(arena, tensor.at);
    return tensor;
}

static void strip_peak(struct arena *arena, struct peak *peak)
{
    peak->where = shareable_words(arena, peak->where);
    peak->code = "";
    memset(peak->tables, 0, sizeof peak->tables);
    peak->tree.first = NULL;
    peak->request = strip_tensor(arena, peak->request);
    const struct tensor *largest = peak->largest.at;
    peak->largest.at = arena_alloc(arena, peak->largest.count, sizeof *largest);
    for (size_t i = 0; i < peak->largest.count; i++) peak->largest.at[i] = strip_tensor(arena, largest[i]);
    for (enum category c = 0; c < CATEGORY_COUNT; c++) reword_list(arena, &peak->details[c]);
    reword_list(arena, &peak->changes);
    reword_list(arena, &peak->remedies);
}

static const struct snapshot_facts *strip_snapshot(struct arena *arena, const struct snapshot_facts *whole)
{
    struct snapshot_facts *bare = memcpy(arena_alloc(arena, 1, sizeof *bare), whole, sizeof *bare);
    bare->lines = arena_alloc(arena, whole->is.lines.count, sizeof *bare->lines);
    for (size_t i = 0; i < whole->is.lines.count; i++) {
        bare->lines[i] = whole->lines[i];
        bare->lines[i].at = strip_location(arena, whole->lines[i].at);
    }
    for (size_t i = 0; i < SNAPSHOT_CALLERS; i++) bare->callers[i] = strip_location(arena, whole->callers[i]);
    bare->failed_at = strip_location(arena, whole->failed_at);
    return bare;
}

#define EMPTY(vector) memset(&(vector), 0, sizeof(vector))

static void reword_process(struct diagnosis *bare, const struct diagnosis *whole)
{
    *bare = *whole;
    EMPTY(bare->arena), EMPTY(bare->findings), EMPTY(bare->blind_spots), EMPTY(bare->devices), EMPTY(bare->members);
    struct arena *arena = &bare->arena;
    bare->program = NULL;
    bare->simulation = NULL; /* its remarks name files and quote errors */
    bare->reason = shareable_words(arena, whole->reason);
    bare->exception = shareable_words(arena, whole->exception);
    strip_peak(arena, &bare->peak);
    if (whole->snapshot) bare->snapshot = strip_snapshot(arena, whole->snapshot);
    vec_each (finding, &whole->findings) (void)vec_add(&bare->findings, strip_finding(arena, *finding));
    vec_each (spot, &whole->blind_spots) (void)vec_add(&bare->blind_spots, shareable_words(arena, *spot));
    vec_each (device, &whole->devices) (void)vec_add(&bare->devices, *device);
    wording_apply(bare, shareable_words);
}

void privacy_reword(struct diagnosis *bare, const struct diagnosis *whole)
{
    reword_process(bare, whole);
    vec_each (member, &whole->members) {
        struct diagnosis process;
        reword_process(&process, member);
        diagnosis_merge(bare, &process);
    }
}
