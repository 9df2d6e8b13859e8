#include "cli/simulate/notes.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/err.h"
#include "base/file.h"
#include "base/map.h"
#include "base/text.h"
#include "base/util.h"
#include "diagnose/advice.h"

#define LARGEST_FILE (64 * MB)
enum { FIELDS = 4, LOAD_NUMBERS = sizeof(struct load) / sizeof(uint64_t) };

int notes_add(const char *path, const char *kind, struct remark note, struct err *err)
{
    struct text text = {0};
    text_printf(&text, "%s%c%s%c%s%c%" PRIu64, kind, 0, note.what ? note.what : "", 0, note.file ? note.file : "", 0,
                note.line);
    int result = file_write(path, O_CREAT | O_APPEND, 0600, text.at, text.count + 1, err);
    text_free(&text);
    return result;
}

/* Moves past one note. False at the end, which may be torn. */
static bool take_note(const char **at, const char *end, const char *fields[FIELDS])
{
    for (int i = 0; i < FIELDS; i++) {
        const char *stop = *at < end ? memchr(*at, 0, (size_t)(end - *at)) : NULL;
        if (!stop) return false;
        fields[i] = *at;
        *at = stop + 1;
    }
    return true;
}

struct remarks notes_read(struct arena *arena, const char *path, const char *kind)
{
    struct text text = {0};
    struct map seen = {0};
    VEC(struct remark) found = {0};
    if (file_read(path, LARGEST_FILE, &text, &(struct err){0})) text_cut(&text, 0);
    const char *fields[FIELDS], *end = text_str(&text) + text.count;
    for (const char *at = text_str(&text); take_note(&at, end, fields);) {
        uint64_t key = hash_bytes(fields[0], (size_t)(at - fields[0]));
        if (!str_is(fields[0], kind) || map_get(&seen, key)) continue;
        map_put(&seen, key, 1);
        const char *file = fields[2][0] ? arena_printf(arena, "%s", fields[2]) : NULL;
        (void)vec_add(&found,
                      (struct remark){arena_printf(arena, "%s", fields[1]), file, strtoull(fields[3], NULL, 10)});
    }
    struct remarks remarks = {arena_alloc(arena, found.count + 1, sizeof *remarks.at), found.count};
    if (found.count) memcpy(remarks.at, found.at, found.count * sizeof *found.at);
    vec_free(&found);
    map_free(&seen);
    text_free(&text);
    return remarks;
}

int notes_add_conclusion(const char *path, const struct simulation *s, struct err *err)
{
    const struct {
        const char *kind;
        struct remark note;
    } notes[] = {
        {"count", {.line = s->count}},           {"needed", {s->needs_more ? "more" : "", NULL, s->needed}},
        {"margin", {.line = s->margin}},         {"answer", {s->reason, NULL, s->answer}},
        {"card", {s->card, s->title, s->bytes}},
    };
    struct text load = {0};
    for (size_t i = 0; i < LOAD_NUMBERS; i++) text_printf(&load, "%" PRIu64 " ", ((const uint64_t *)&s->load)[i]);
    int result = notes_add(path, "load", (struct remark){text_str(&load), NULL, LOAD_NUMBERS}, err);
    text_free(&load);
    for (size_t i = 0; i < COUNT_OF(notes) && !result; i++) result = notes_add(path, notes[i].kind, notes[i].note, err);
    return result;
}

static struct remark last_of(struct arena *arena, const char *path, const char *kind)
{
    struct remarks all = notes_read(arena, path, kind);
    return all.count ? all.at[all.count - 1] : (struct remark){""};
}

/* Files are named as the findings name them. */
static struct remarks read_remarks(struct arena *arena, const char *path, const char *kind)
{
    const char *folder = arena_printf(arena, "%s/", last_of(arena, path, "folder").what);
    struct remarks remarks = notes_read(arena, path, kind);
    vec_each (remark, &remarks)
        if (remark->file && folder[1] && str_starts(remark->file, folder)) remark->file += strlen(folder);
    return remarks;
}

/* The run without a limit saw all of the step that the first one died in. */
static void advise_by_whole_load(struct diagnosis *run, struct remark note, struct load *load)
{
    char *at = (char *)note.what;
    for (size_t i = 0; i < LOAD_NUMBERS && note.line == LOAD_NUMBERS; i++)
        ((uint64_t *)load)[i] = strtoull(at, &at, 10);
    if (!run->peak.is_known || !load_peak(load) || load->highest >= MOMENT_COUNT) return;
    run->peak.load = *load;
    advice_give(run);
}

void notes_attach(struct diagnosis *run, const char *folder)
{
    struct arena *arena = &run->arena;
    const char *path = arena_printf(arena, "%s/" NOTES_FILE, folder);
    struct remark card = last_of(arena, path, "card");
    if (!card.file) return;
    struct remark needed = last_of(arena, path, "needed"), answer = last_of(arena, path, "answer");
    struct simulation *simulation = arena_alloc(arena, 1, sizeof *simulation);
    *simulation = (struct simulation){
        .card = card.what,
        .title = card.file,
        .bytes = card.line,
        .count = last_of(arena, path, "count").line,
        .ranks = max_u64(1, last_of(arena, path, "ranks").line),
        .needed = needed.line,
        .needs_more = needed.what[0],
        .margin = last_of(arena, path, "margin").line,
        .answer = answer.line <= ANSWER_DOES_NOT_FIT ? (enum card_answer)answer.line : ANSWER_NONE,
        .reason = answer.what[0] ? answer.what : NULL,
        .assumed = read_remarks(arena, path, "assumed"),
        .unreached = read_remarks(arena, path, "unreached"),
    };
    run->simulation = simulation;
    advise_by_whole_load(run, last_of(arena, path, "load"), &simulation->load);
}
