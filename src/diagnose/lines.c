#include "diagnose/lines.h"

#include "diagnose/libraries.h"
#include "diagnose/source.h"

static uint64_t user_line_of(const struct evidence *e, const struct rec_blame *blame)
{
    const struct rec_site *site = trace_site(e->trace, blame->site);
    return hash_mix(hash_mix(0, site->file), site->line);
}

/* Among the user's lines, or else among the packages' lines beneath that one of them. */
static const struct rec_blame *vote(const struct evidence *e, uint64_t key, bool of_attribute, uint64_t beneath)
{
    const struct rec_blame *best = NULL;
    struct map votes = {0};
    uint64_t most = 0;
    vec_each (blame, &e->trace->blames) {
        if (blame->key != key || (blame->attribute_key != 0) != of_attribute) continue;
        if (beneath && (user_line_of(e, blame) != beneath || !trace_site(e->trace, blame->site)->package_file))
            continue;
        uint64_t count = ++*map_ensure(&votes, beneath ? hash_mix(0, blame->site) : user_line_of(e, blame));
        if (count <= most) continue;
        most = count;
        best = blame;
    }
    map_free(&votes);
    return best;
}

static const struct rec_blame *most_seen(const struct evidence *e, uint64_t key, bool of_attribute)
{
    const struct rec_blame *call = vote(e, key, of_attribute, 0);
    const struct rec_blame *beneath = call ? vote(e, key, of_attribute, user_line_of(e, call)) : NULL;
    return beneath ? beneath : call;
}

uint64_t lines_that_adds(const struct evidence *e, uint64_t key)
{
    const struct rec_blame *blame = most_seen(e, key, false);
    return blame ? blame->site : 0;
}

uint64_t lines_that_writes(const struct evidence *e, uint64_t key, uint64_t *attribute_key)
{
    const struct rec_blame *blame = most_seen(e, key, true);
    *attribute_key = blame ? blame->attribute_key : 0;
    return blame ? blame->site : 0;
}

/* How likely the statement is to be what grows the name: 0 if it does not store into it at all. */
static int likeness_of_part(struct span part, const char *name, bool is_container)
{
    if (!source_has_word(part, name)) return 0;
    const char *after = source_find_word(part.start, name) + strlen(name);
    if (str_starts(after, ".extend(") || str_starts(after, ".insert(") || str_starts(after, ".update(")) return 3;
    struct store_parts parts = source_split_store(part);
    if (parts.kind == STORE_NONE) {
        /* One of several targets, as in `output, state = step(x, state)`. */
        struct span targets = source_take_until(&part, "=");
        parts = (struct store_parts){STORE_ASSIGN, targets, .value = part};
    }
    if (!source_has_word(parts.target, name) || (parts.kind == STORE_ASSIGN && !span_length(parts.value))) return 0;
    if (parts.kind != STORE_ASSIGN || *after == '[') return 3;
    if (source_has_word(parts.value, name)) return 2;
    /* A plain assignment makes a container, and something else fills it. */
    return !is_container && parts.value.start + strcspn(parts.value.start, "([") < parts.value.end;
}

static uint64_t likeness(const char *statement, const char *name, bool is_container)
{
    uint64_t most = 0;
    for (struct span rest = source_body(statement); rest.start < rest.end;)
        most = max_u64(most, (uint64_t)likeness_of_part(source_take_until(&rest, ";"), name, is_container));
    return most;
}

/* Among equally likely lines, the one nearest to where the memory was allocated. */
static struct location find_store(const struct evidence *e, const char *name, bool is_container,
                                  const struct rec_site *near)
{
    uint64_t best_file = 0, best_line = 0, best_score = 0;
    vec_each (source, &e->trace->sources) {
        const char *start = source_find_line(trace_string(e->trace, source->text), 1);
        for (uint64_t line = 1; start; line++, start = source_find_line(start, 2)) {
            if (!memmem(start, strcspn(start, "\n"), name, strlen(name))) continue;
            uint64_t distance =
                source->file == near->file ? excess(line, near->line) + 2 * excess(near->line, line) : 9999;
            uint64_t likely = likeness(source_statement(e->arena, start), name, is_container);
            uint64_t score = likely * 10000 - min_u64(distance, 9999);
            if (!likely || score <= best_score) continue;
            best_score = score;
            best_file = source->file;
            best_line = line;
        }
    }
    return evidence_line(e, best_file, best_line, 0);
}

struct location lines_with_text(const struct evidence *e, const char *text)
{
    struct location found = {0};
    vec_each (source, &e->trace->sources) {
        const char *start = source_find_line(trace_string(e->trace, source->text), 1);
        for (uint64_t line = 1; start; line++, start = source_find_line(start, 2)) {
            if (!memmem(start, strcspn(start, "\n"), text, strlen(text))) continue;
            if (found.file) return (struct location){0};
            found = evidence_line(e, source->file, line, 0);
        }
    }
    return found;
}

struct location lines_that_loads(const struct evidence *e, const char *name)
{
    vec_each (source, &e->trace->sources) {
        bool in_getitem = false;
        const char *start = source_find_line(trace_string(e->trace, source->text), 1);
        for (uint64_t line = 1; start; line++, start = source_find_line(start, 2)) {
            const char *code = source_line(e->arena, start);
            if (str_starts(code, "def "))
                in_getitem = str_starts(code, "def __getitem") || str_starts(code, "def __iter__");
            if (in_getitem && source_find_word(code, name)) return evidence_line(e, source->file, line, 0);
        }
    }
    return (struct location){0};
}

struct location lines_that_hands_over(const struct evidence *e, const char *function)
{
    vec_each (source, &e->trace->sources) {
        const char *start = source_find_line(trace_string(e->trace, source->text), 1);
        for (uint64_t line = 1; start; line++, start = source_find_line(start, 2)) {
            if (!memmem(start, strcspn(start, "\n"), function, strlen(function))) continue;
            const char *statement = source_statement(e->arena, start), *word = source_find_word(statement, function);
            if (word && statement + strcspn(statement, "(") < word && strchr(",)", word[strlen(function)]))
                return evidence_line(e, source->file, line, 0);
        }
    }
    return (struct location){0};
}

struct location lines_that_removes(const struct evidence *e, const char *name, const struct location *near)
{
    static const char *const verbs[] = {"del", "pop", "discard", "remove"};
    for (size_t i = 0; i < COUNT_OF(verbs); i++) {
        struct location at = lines_with_words(e, verbs[i], name, near);
        const char *code = at.file ? at.code : "";
        if (i ? strstr(code, arena_printf(e->arena, "%s.%s(", name, verbs[i]))
              : strstr(code, arena_printf(e->arena, "%s[", name)))
            return at;
    }
    return (struct location){0};
}

uint64_t lines_that_compiles(const struct evidence *e)
{
    for (uint64_t site = e->trace->sites.count; site; site--) {
        const char *file = trace_string(e->trace, trace_site(e->trace, site)->library_file);
        if (str_ends(file, "/torch/jit/_trace.py") || str_ends(file, "/torch/jit/_script.py")) return site;
    }
    return 0;
}

/* Without `other`, the word must be called. */
static bool has_words(const char *code, const char *word, const char *other)
{
    if (str_starts(code, "import ") || str_starts(code, "from ") || strchr("#\"'", code[0])) return false;
    if (other) return source_find_word(code, word) && source_find_word(code, other);
    for (const char *at = code; !str_starts(code, "def ") && (at = source_find_word(at, word)); at += strlen(word))
        if (at[strlen(word)] == '(') return true;
    return false;
}

struct location lines_with_words(const struct evidence *e, const char *word, const char *other,
                                 const struct location *near)
{
    const char *near_text = lines_source(e, near);
    uint64_t best_file = 0, best_line = 0, least = UINT64_MAX;
    vec_each (source, &e->trace->sources) {
        const char *text = trace_source(e->trace, source->file), *start = word[0] ? source_find_line(text, 1) : NULL;
        for (uint64_t line = 1; start; line++, start = source_find_line(start, 2)) {
            if (!memmem(start, strcspn(start, "\n"), word, strlen(word))) continue;
            uint64_t distance =
                text == near_text ? excess(near->line, line) + 2 * excess(line, near->line) : UINT32_MAX;
            if (distance >= least || !has_words(source_line(e->arena, start), word, other)) continue;
            least = distance;
            best_file = source->file;
            best_line = line;
        }
    }
    return evidence_line(e, best_file, best_line, 0);
}

struct location lines_with_word(const struct evidence *e, const char *word, const struct location *near)
{
    return lines_with_words(e, word, word, near);
}

struct location lines_that_calls(const struct evidence *e, const char *function, const struct location *near)
{
    return lines_with_words(e, function, NULL, near);
}

uint64_t lines_that_opens(const struct evidence *e, enum handle_kind kind)
{
    return lines_that_adds(e, rec_handles_key(kind));
}

void lines_keep_at(const struct evidence *e, struct finding *finding, uint64_t site)
{
    finding->kept_at = evidence_location(e, site);
    finding->kept_in = libraries_line(e, site);
}

static uint64_t file_of(const struct evidence *e, const struct location *at)
{
    vec_each (source, &e->trace->sources) {
        const char *file = evidence_line(e, source->file, 1, 0).file;
        if (file && at->file && str_is(file, at->file)) return source->file;
    }
    return 0;
}

const char *lines_source(const struct evidence *e, const struct location *at)
{
    uint64_t file = file_of(e, at);
    return file ? trace_source(e->trace, file) : NULL;
}

struct location lines_beside(const struct evidence *e, const struct location *at, uint64_t line)
{
    return evidence_line(e, file_of(e, at), line, 0);
}

struct location lines_that_stores(const struct evidence *e, const char *name, const struct location *near)
{
    return find_store(e, name, true, &(struct rec_site){.file = file_of(e, near), .line = near->line});
}

const char *lines_statement(const struct evidence *e, const struct location *at)
{
    return source_statement(e->arena, source_find_statement(lines_source(e, at), at->line));
}

/* A memoized function's cache is filled by whoever calls it. What keeps the entries is its decorator. */
static void keep_in_decorator(const struct evidence *e, struct finding *finding, uint64_t site)
{
    enum { MOST_DECORATORS = 4 };
    struct library_line first = libraries_line(e, site);
    const struct rec_site *defined = trace_site(e->trace, site);
    for (uint64_t n = 0; first.at.file && n < MOST_DECORATORS; n++) {
        struct location at =
            evidence_line(e, defined->package_file, defined->package_line + n, defined->package_function);
        if (!at.file || at.code[0] != '@') return;
        if (!strstr(at.code, "cache")) continue;
        finding->kept_in = first;
        finding->kept_in.at = at;
    }
}

void lines_enter_compiled(const struct evidence *e, struct finding *finding, const struct retention *r, uint32_t holder)
{
    const struct location *seen = &finding->kept_at;
    const char *name = paths_last_name(r, holder);
    if (!seen->file || finding->kept_in.at.file || !name[0] ||
        !(seen->code[0] == '@' || str_starts(seen->code, "def ")))
        return;
    struct rec_site header = {.file = file_of(e, seen), .line = seen->line};
    struct location store = find_store(e, name, retention_group(r, holder)->flags & GROUP_CONTAINER, &header);
    if (!store.file || !str_is(store.file, seen->file) || store.line <= seen->line) return;
    finding->kept_at = store;
    finding->line_is_inferred = true;
}

void lines_blame(const struct evidence *e, struct finding *finding, const struct retention *r, uint32_t holder,
                 uint64_t fallback_site)
{
    lines_keep_at(e, finding, lines_that_adds(e, retention_group(r, holder)->key));
    if (retention_group(r, holder)->flags & GROUP_CONTAINER)
        keep_in_decorator(e, finding, retention_group(r, holder)->code_site);
    lines_enter_compiled(e, finding, r, holder);
    bool is_walked = finding->kept_at.file && !(retention_group(r, holder)->flags & GROUP_CONTAINER) &&
                     str_starts(finding->kept_at.statement, "for ");
    if (finding->kept_at.file && !is_walked) return;
    /* A linked list that grows at its far end, or whose head a loop's variable happens to name. */
    uint64_t attribute, written_at = lines_that_writes(e, retention_group(r, holder)->key, &attribute);
    if (attribute == retention_group(r, holder)->key) lines_keep_at(e, finding, written_at);
    if (finding->kept_at.file) return;
    const char *name = paths_last_name(r, holder);
    if (name[0])
        finding->kept_at = find_store(e, name, retention_group(r, holder)->flags & GROUP_CONTAINER,
                                      trace_site(e->trace, fallback_site));
    if (!finding->kept_at.file) finding->kept_at = evidence_location(e, fallback_site);
    finding->line_is_inferred = finding->kept_at.file != NULL;
}
