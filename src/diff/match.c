#include "diff/match.h"

#include <ctype.h>
#include <math.h>

#include "base/util.h"

enum { MAX_WORDS = 64 };

/* The names in a line or a path, as hashes. */
struct words {
    uint64_t at[MAX_WORDS];
    size_t count;
};

static bool has_word(const struct words *words, uint64_t word)
{
    for (size_t i = 0; i < words->count; i++)
        if (words->at[i] == word) return true;
    return false;
}

/* Nearly every keeping line has some of these, so they tell none from another. */
static bool is_common(const char *word, size_t length)
{
    static const char *const common[] = {"self", "append", "extend", "add", "torch", "detach", "cpu", "clone"};
    for (size_t i = 0; i < COUNT_OF(common); i++)
        if (length == strlen(common[i]) && str_starts(word, common[i])) return true;
    return false;
}

static struct words words_of(const char *text, const char *end)
{
    struct words words = {0};
    for (const char *at = text; at < end && words.count < MAX_WORDS; at++) {
        const char *start = at;
        while (at < end && (isalnum((unsigned char)*at) || *at == '_' || *at & 0x80)) at++;
        size_t length = (size_t)(at - start);
        if (!length || isdigit((unsigned char)*start) || is_common(start, length)) continue;
        uint64_t word = hash_bytes(start, length);
        if (!has_word(&words, word)) words.at[words.count++] = word;
    }
    return words;
}

/* From 0 to 1: the share of their names that the two have in common. */
static double likeness(struct words a, struct words b)
{
    size_t shared = 0;
    for (size_t i = 0; i < a.count; i++) shared += has_word(&b, a.at[i]);
    return shared ? 2.0 * (double)shared / (double)(a.count + b.count) : 0;
}

static struct words code_words(const struct location *at)
{
    return at->file ? words_of(at->code, at->code + strcspn(at->code, "#")) : (struct words){0};
}

/* The container, without its elements, the graph beyond it, or the function that it is a local of. */
static struct words holder_words(const char *path)
{
    static const char *const endings[] = {"[*]", " →", "  ("};
    const char *end = path + strlen(path);
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        const char *found = strstr(path, endings[i]);
        if (found && found < end) end = found;
    }
    return words_of(path, end);
}

static bool share_a_holder(const struct finding *a, const struct finding *b)
{
    for (size_t i = 0; i < a->holder_count; i++)
        for (size_t j = 0; j < b->holder_count; j++)
            if (likeness(holder_words(a->holders[i]), holder_words(b->holders[j])) == 1) return true;
    return false;
}

double match_score(const struct finding *before, const struct finding *after)
{
    const struct location *a = finding_place(before), *b = finding_place(after);
    bool has_places = a->file && b->file, same_cause = before->cause == after->cause;
    bool same_file = has_places && str_is(str_after_last(a->file, '/'), str_after_last(b->file, '/'));
    bool same_function = has_places && a->function && b->function && str_is(a->function, b->function);
    bool same_holder = share_a_holder(before, after);
    double code = likeness(code_words(a), code_words(b));

    /* A renamed file still has the function, but every file has a <module>. */
    bool same_place = same_function && (same_file || (a->function[0] && a->function[0] != '<'));
    int agreements = same_place + same_holder + (code >= 0.5);
    bool is_match = agreements >= 2 && (same_cause || same_holder);
    /* What has no holder, or no line, is known by the little that it has. */
    if (same_cause && !before->holder_count && !after->holder_count)
        is_match = !has_places || code >= 0.5 || (same_place && !(a->code[0] && b->code[0]));
    else if (same_cause && same_holder && !has_places)
        is_match = true;
    if (!is_match) return 0;

    double made = likeness(code_words(&before->allocated_at), code_words(&after->allocated_at));
    double nearness = 1 / (2 + fabs((double)a->line - (double)b->line));
    return 4 * code + 3 * same_holder + 2 * (same_cause + same_function + same_file) + made + nearness +
           (has_places && str_is(a->file, b->file)) + (before->severity == after->severity) +
           str_is(before->device, after->device) + ((before->process.worker < 0) == (after->process.worker < 0));
}
