#include "gate/accept.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <strings.h>

#include "base/path.h"
#include "base/units.h"
#include "base/util.h"
#include "diagnose/source.h"
#include "gate/comments.h"
#include "report/report.h"

static const char *skip_spaces(const char *at)
{
    return at + strspn(at, " \t");
}

/* What follows the word and its spaces, or NULL if it does not come next. */
static const char *after(const char *at, const char *word)
{
    if (!at || strncasecmp(skip_spaces(at), word, strlen(word)) != 0) return NULL;
    return skip_spaces(at) + strlen(word);
}

static bool lists_cause(const char *list, const char *cause)
{
    for (const char *at = list; *at; at += strspn(at, ", \t\"'")) {
        size_t length = strcspn(at, ", \t\"'");
        if (length == strlen(cause) && !strncasecmp(at, cause, length)) return true;
        at += length;
    }
    return false;
}

static void accept_with(struct arena *arena, struct finding *finding, const char *by, const char *reason)
{
    finding->is_accepted = true;
    finding->acceptance = arena_printf(arena, "by %s%s%s", by, reason[0] ? ": " : "", reason);
}

/* As in `accept graph-stored`, which must not be taken for a reason and accept every cause. */
static bool starts_with_cause(struct arena *arena, const char *text)
{
    text += strspn(text, " \t:=(-");
    return report_is_cause(arena_copy(arena, text, strcspn(text, " \t,)")));
}

/* `directive` is what follows "caulk:". One that was meant to accept and does not is said to be so. */
static void obey(struct arena *arena, struct finding *finding, const char *directive, uint64_t line)
{
    const char *by = arena_printf(arena, "the comment on line %" PRIu64, line);
    const char *rest = after(directive, "accept"), *list = after(rest, "[");
    const char *list_end = list ? strchr(list, ']') : NULL;
    if (list ? !list_end : !rest || !strchr(" \t:,;.#", *rest) || starts_with_cause(arena, rest)) {
        finding->acceptance = arena_printf(arena, "no: %s is not `# caulk: accept` or `# caulk: accept[%s]`", by,
                                           cause_name(finding->cause));
        return;
    }
    const char *causes = list ? arena_copy(arena, list, (size_t)(list_end - list)) : cause_name(finding->cause);
    if (list) rest = list_end + 1;
    if (lists_cause(causes, cause_name(finding->cause)))
        accept_with(arena, finding, by, rest + strspn(rest, " \t-:,;.#"));
    else
        finding->acceptance =
            arena_printf(arena, "no: %s names [%s], and this is %s", by, causes, cause_name(finding->cause));
}

static void read_comment(struct arena *arena, struct finding *finding, const struct comment *comment)
{
    /* It may follow another tool's directive. On a line of its own, that would be code that was commented out. */
    for (const char *mark = source_line(arena, comment->start); mark && !finding->is_accepted;
         mark = comment->is_above ? NULL : strchr(mark + 1, '#')) {
        const char *directive = after(after(mark + 1, "caulk"), ":");
        if (directive) obey(arena, finding, directive, comment->line);
    }
}

static const char *find_source(struct arena *arena, const struct trace *trace, const char *file)
{
    const char *folder = trace_string(trace, trace->process.folder), *wanted = path_join(arena, folder, file);
    vec_each (source, &trace->sources)
        if (str_is(path_join(arena, folder, trace_string(trace, source->file)), wanted))
            return trace_string(trace, source->text);
    return NULL;
}

void accept_by_comments(struct diagnosis *process, const struct trace *trace)
{
    struct arena *arena = &process->arena;
    vec_each (finding, &process->findings) {
        const struct location *at = finding_place(finding);
        if (finding->severity == SEVERITY_NOTE || !at->file) continue;
        struct comments comments = comments_of_statement(find_source(arena, trace, at->file), at->line);
        vec_each (comment, &comments.list) read_comment(arena, finding, comment);
        vec_free(&comments.list);
    }
}

static bool matches_path(const char *pattern, const char *path)
{
    /* A pattern with no folder in it, or that starts with any folder, may match at any depth. */
    bool is_floating = str_starts(pattern, "**/") || strcspn(pattern, "/") >= strlen(pattern);
    if (str_starts(pattern, "**/")) pattern += 3;
    for (const char *at = path; at; at = is_floating && strchr(at, '/') ? strchr(at, '/') + 1 : NULL)
        if (str_is(pattern, at) || !fnmatch(pattern, at, FNM_LEADING_DIR)) return true;
    return false;
}

static bool matches_file(struct arena *arena, const struct config *config, const char *pattern,
                         const struct finding *finding)
{
    const char *file = finding_place(finding)->file;
    if (!file) return false;
    /* A run from another machine lies in no folder here, and then its own folder stands for the project's. */
    const char *whole = path_resolve(arena, finding->folder, file), *inside = path_inside(whole, config->folder);
    return matches_path(pattern, pattern[0] == '/' ? whole : inside ? inside : file);
}

/* The first paths are several ways to one holder. Each further holder that the line fills must have the name too. */
static bool matches_holder(const char *name, const struct finding *finding)
{
    if (finding->way_to_self && source_find_word(finding->way_to_self, name)) return true;
    size_t ways = finding->holder_count - min_u64(finding->more_holders, excess(finding->holder_count, 1));
    bool matches = false;
    for (size_t i = 0; i < finding->holder_count; i++) {
        bool has_name = source_find_word(finding->holders[i], name);
        matches = i < ways ? matches || has_name : matches && has_name;
    }
    return matches;
}

static bool matches(struct arena *arena, const struct config *config, const struct config_entry *entry,
                    const struct finding *finding)
{
    const struct location *at = finding_place(finding);
    return (!entry->cause || str_is(entry->cause, cause_name(finding->cause))) &&
           (!entry->file || matches_file(arena, config, entry->file, finding)) &&
           (!entry->function || (at->function && str_is(str_after_last(entry->function, '.'), at->function))) &&
           (!entry->code || (at->statement && strstr(at->statement, entry->code))) &&
           (!entry->holder || matches_holder(entry->holder, finding));
}

static void accept_findings(struct arena *arena, struct diagnosis *diagnosis, const struct config *config)
{
    vec_each (finding, &diagnosis->findings) {
        vec_each (entry, &config->entries) {
            if (finding->severity == SEVERITY_NOTE || finding->is_accepted || !matches(arena, config, entry, finding))
                continue;
            const char *by = arena_printf(arena, "%s:%zu", str_after_last(config->path, '/'), entry->line);
            if (entry->max_size && finding->bytes > entry->max_size)
                finding->acceptance = arena_printf(arena, "no: %s allows %s, and this holds %s", by,
                                                   BYTES(entry->max_size), BYTES(finding->bytes));
            else
                accept_with(arena, finding, by, entry->reason ? entry->reason : "");
        }
    }
}

void accept_by_config(struct diagnosis *run, const struct config *config)
{
    accept_findings(&run->arena, run, config);
    vec_each (member, &run->members) accept_findings(&run->arena, member, config);
    if (config->entries.count) diagnosis_sort(run);
}
