#include "report/html/privacy.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/text.h"
#include "base/util.h"
#include "report/html/roster.h"

static bool is_home(const char *path)
{
    const char *own = getenv("HOME"), *user = str_starts(path, "/home/") ? path + strlen("/home/") : NULL;
    return (own && str_is(path, own)) || (user && !strchr(user, '/'));
}

static bool is_on_a_drive(const char *path)
{
    return isalpha((unsigned char)path[0]) && path[1] == ':' && (path[2] == '\\' || path[2] == '/');
}

/* A library's file keeps its place in the package, and any other only its name. */
static const char *shorten_path(struct arena *arena, const char *path)
{
    /* A snapshot may have been taken on Windows. */
    if (is_on_a_drive(path)) return arena_printf(arena, "…/%s", str_after_last(str_after_last(path, '\\'), '/'));
    if (str_starts(path, "/dev/") || str_starts(path, "/proc/") || !strchr(path + 1, '/')) return path;
    const char *packages = strstr(path, "-packages/");
    if (packages) return packages + strlen("-packages/");
    return is_home(path) ? "~" : arena_printf(arena, "…/%s", str_after_last(path, '/'));
}

static bool starts_path(const char *text)
{
    return text[0] == '/' || str_starts(text, "../") || str_starts(text, "~/") || str_starts(text, "file:/") ||
           is_on_a_drive(text);
}

/* A string that is a path may have spaces in it. Within a sentence, a path ends at one. */
static const char *without_paths(struct arena *arena, const char *string)
{
    static const char delimiters[] = " '\"`()[]<>=,;";
    if (!string || !strpbrk(string, "/\\")) return string;
    if (starts_path(string)) return shorten_path(arena, string);
    struct text out = {0};
    for (const char *at = string; *at;) {
        bool is_quoted = at > string && strchr("'\"", at[-1]) && starts_path(at);
        size_t length = max_u64(strcspn(at, is_quoted ? "'\"" : delimiters), 1);
        const char *word = arena_copy(arena, at, length);
        text_put(&out, starts_path(word) ? shorten_path(arena, word) : word);
        at += length;
    }
    return arena_take(arena, &out);
}

struct trace privacy_strip(struct arena *arena, const struct trace *trace)
{
    struct trace bare = *trace;
    const char *folder = arena_printf(arena, "%s/", trace_string(trace, trace->process.folder));
    bool is_project = strlen(folder) > strlen("/home/");
    bare.sources.count = 0;
    bare.process.folder = bare.process.command = 0;
    bare.strings.at = (const char **)arena_alloc(arena, trace->strings.count, sizeof *bare.strings.at);
    for (size_t i = 0; i < trace->strings.count; i++) {
        const char *string = trace->strings.at[i];
        bare.strings.at[i] =
            is_project && str_starts(string, folder) ? string + strlen(folder) : without_paths(arena, string);
    }
    return bare;
}

void privacy_diagnose(struct diagnosis *bare, const struct trace *trace, const struct rec_end *launcher)
{
    struct arena arena = {0};
    struct trace stripped = privacy_strip(&arena, trace);
    struct diagnosis process;
    diagnosis_of_process(&process, &stripped, launcher);
    diagnosis_merge(bare, &process);
    arena_free(&arena);
}

static const struct diagnosis *find_member(const struct diagnosis *run, const struct process *process)
{
    vec_each (member, &run->members)
        if (roster_is_same(&member->process, process)) return member;
    return NULL;
}

static const struct finding *find_twin(struct diagnosis *bare, const struct finding *finding)
{
    const struct diagnosis *member = find_member(bare, &finding->process);
    const char *holder = finding->holder_count ? without_paths(&bare->arena, finding->holders[0]) : NULL;
    const struct finding *twin = NULL;
    for (size_t i = 0; member && i < member->findings.count; i++) {
        const struct finding *other = &member->findings.at[i];
        if (!str_is(other->cause, finding->cause)) continue;
        if (holder && other->holder_count && str_is(other->holders[0], holder)) return other;
        if (!twin && other->bytes == finding->bytes) twin = other;
    }
    return twin;
}

static struct location strip_location(struct arena *arena, struct location at)
{
    return (struct location){without_paths(arena, at.file), at.line, at.function, "", ""};
}

static struct finding reword(struct diagnosis *bare, struct finding finding)
{
    struct arena *arena = &bare->arena;
    const struct finding *twin = find_twin(bare, &finding);
    /* Some findings are made only from the source. */
    const struct finding wordless = {
        .title = arena_printf(arena, "a finding that rests on the source; see `caulk explain %s`", finding.cause)};
    if (!twin) twin = &wordless;
    finding.acceptance = NULL; /* it quotes a comment */
    finding.title = twin->title;
    finding.remark = twin->remark;
    finding.fix = twin->fix;
    finding.fix_reason = twin->fix_reason;
    finding.fact_count = twin->fact_count;
    memcpy(finding.facts, twin->facts, sizeof finding.facts);
    for (size_t i = 0; i < finding.holder_count; i++) finding.holders[i] = without_paths(arena, finding.holders[i]);
    finding.kept_at = strip_location(arena, finding.kept_at);
    finding.allocated_at = strip_location(arena, finding.allocated_at);
    return finding;
}

static void take_verdict(struct diagnosis *bare, const struct diagnosis *whole, struct arena *arena)
{
    if (bare->verdict != whole->verdict) bare->reason = without_paths(arena, whole->reason);
    bare->verdict = whole->verdict;
    bare->steps = whole->steps;
    bare->clock = whole->clock;
    bare->step_unit = whole->step_unit;
    bare->growth = whole->growth;
    bare->process = whole->process;
    bare->ended = whole->ended;
    bare->signal = whole->signal;
}

void privacy_conclude(struct diagnosis *bare, const struct diagnosis *whole)
{
    diagnosis_conclude(bare);
    take_verdict(bare, whole, &bare->arena);
    vec_each (member, &bare->members) {
        const struct diagnosis *original = find_member(whole, &member->process);
        if (original) take_verdict(member, original, &bare->arena);
    }
    bare->findings.count = bare->blind_spots.count = 0;
    vec_each (finding, &whole->findings) (void)vec_add(&bare->findings, reword(bare, *finding));
    vec_each (spot, &whole->blind_spots) (void)vec_add(&bare->blind_spots, without_paths(&bare->arena, *spot));
}
