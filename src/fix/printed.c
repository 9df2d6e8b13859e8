#include "fix/printed.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#include "base/util.h"

#define DIGITS "0123456789"
#define UNITS "s sec secs seconds ms us ns min mins minutes hours kb mb gb tb kib mib gib tib bytes"
#define COSTS                                                                                                          \
    "time runtime walltime timestamp elapsed took throughput latency fps mem memory ram vram rss allocated reserved "  \
    "pid"
/* A name that has one of these is of a result, whatever else it has: `loss_time`, `error_ms`. */
#define RESULTS "loss error err mae mse rmse acc accuracy score reward"

static bool is_listed(const char *words, const char *start, size_t length)
{
    for (const char *word = words; *word && length; word += strspn(word, " ")) {
        size_t size = strcspn(word, " ");
        if (size == length && !strncasecmp(word, start, length)) return true;
        word += size;
    }
    return false;
}

static size_t letters_at(const char *at)
{
    size_t length = 0;
    while (isalpha((unsigned char)at[length])) length++;
    return length;
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool has_cost_unit(const char *end)
{
    bool is_apart = *end == ' ';
    const char *unit = end + is_apart, *after = unit + letters_at(unit);
    if (*after == '/' && is_listed("s sec second", after + 1, letters_at(after + 1)))
        after += 1 + letters_at(after + 1);
    else if (!is_listed(UNITS, unit, (size_t)(after - unit)))
        return false;
    /* In `mean 0.5 min 0.2` and `loss 0.5 tok/s: 900`, the word is the name of the next number. */
    if (*after == '_' || (is_apart && (*after == ':' || *after == '='))) return false;
    after += strspn(after, " ");
    return !is_apart || !is_digit(after[*after == '-']);
}

bool printed_names_cost(const char *line, const char *end)
{
    while (end > line && strchr(" :='\"([", end[-1])) end--;
    const char *start = end, *last = end;
    while (start > line && (isalpha((unsigned char)start[-1]) || strchr("_/", start[-1]))) start--;
    while (last > start && isalpha((unsigned char)last[-1])) last--;
    bool has_cost = false;
    for (const char *word = start; word < end; word += letters_at(word) + 1) {
        if (is_listed(RESULTS, word, letters_at(word))) return false;
        has_cost |= is_listed(COSTS, word, letters_at(word));
    }
    size_t length = (size_t)(end - last);
    bool is_rate = last > start && (last[-1] == '/' || (last - start >= 4 && str_starts(last - 4, "per_")));
    if (is_rate && is_listed("s sec second", last, length)) return true;
    if (last > start && is_listed("ms sec secs seconds kb mb gb kib mib gib bytes", last, length)) return true;
    return has_cost && (is_listed(COSTS, last, length) || is_listed(UNITS, last, length) ||
                        is_listed("use used usage peak max total taken avg step epoch cached", last, length));
}

/* The end of what fits the pattern here, in which 9 stands for any digit, or NULL. */
static const char *skip_pattern(const char *at, const char *pattern)
{
    for (; *pattern; pattern++, at++)
        if (*pattern == '9' ? !is_digit(*at) : *at != *pattern) return NULL;
    return is_digit(*at) ? NULL : at;
}

/* The end of a time of day, a date or an address that starts here, or NULL. */
static const char *skip_stamp(const char *line, const char *at)
{
    static const char *const clocks[] = {"99:99:99", "9:99:99"};
    static const char *const others[] = {"99:99:99,999",        "9999-99-99_99-99-99", "9999-99-99/99-99-99",
                                         "9999-99-99-99-99-99", "9999-99-99",          "9999/99/99",
                                         "99999999_999999",     "99999999-999999",     "99:99"};
    if (str_starts(at, "0x") && at - line >= 3 && str_starts(at - 3, "at "))
        return at + 2 + strspn(at + 2, DIGITS "abcdef");
    const char *end = NULL;
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if ((end = skip_pattern(at, others[i])) && *end != ':' && !(*end == '.' && is_digit(end[1]))) return end;
    for (size_t i = 0; i < COUNT_OF(clocks); i++)
        if ((end = skip_pattern(at, clocks[i]))) return *end == '.' ? end + 1 + strspn(end + 1, DIGITS) : end;
    return NULL;
}

static const char *skip_history(const char *at)
{
    if (str_starts(at, ", grad_fn=<") && strchr(at, '>')) return strchr(at, '>') + 1;
    return str_starts(at, ", requires_grad=True") ? at + strlen(", requires_grad=True") : NULL;
}

static void add_line(printed *out, struct arena *arena, const char *text)
{
    if (!text[strspn(text, " ")] || str_starts(text, "caulk: ")) return;
    struct printed_line line = {.text = text};
    VEC(double) numbers = {0};
    for (const char *at = text, *next; *at; at = next) {
        if ((next = skip_history(at))) continue;
        if (!is_digit(*at)) {
            if (*at != ' ') line.shape = hash_mix(line.shape, (unsigned char)*at);
            next = at + 1;
            continue;
        }
        line.shape = hash_mix(line.shape, '0');
        if ((next = skip_stamp(text, at))) continue;
        double number = strtod(at, (char **)&next);
        /* A double drops the last digits of a long checksum. */
        if (next - at > 15 && strspn(at, DIGITS) == (size_t)(next - at))
            number = (double)(hash_bytes(at, (size_t)(next - at)) >> 11);
        if (!has_cost_unit(next) && !printed_names_cost(text, at - (at > text && at[-1] == '-')))
            (void)vec_add(&numbers, number);
    }
    double *kept = arena_alloc(arena, numbers.count + 1, sizeof *kept);
    vec_each (number, &numbers) kept[line.number_count++] = *number;
    line.numbers = kept;
    vec_free(&numbers);
    (void)vec_add(out, line);
}

/* A bar is drawn when the clock says so. What stands beside it counts only in its last state, and so does a line that
 * was printed over its end. */
static void add_drawing(printed *out, struct arena *arena, char *text, bool is_last)
{
    char *rate = strstr(text, "it/s");
    if (!rate) rate = strstr(text, "s/it");
    char *bar = strstr(text, "%|"), *end = bar || rate ? strchr(bar ? bar : rate, ']') : NULL;
    if (!bar && !end) {
        bool has_words = text[strspn(text, DIGITS " %/.")];
        if (has_words && (is_last || !strcasestr(text, "eta"))) add_line(out, arena, text);
        return;
    }
    if (!end) return;
    *end = '\0';
    char *clock = strrchr(text, '['), *figures = clock ? strchr(clock, ',') : NULL;
    if (figures) figures = strchr(figures + 1, ',');
    if (figures && is_last && !end[1] && strstr(text, "100%|")) add_line(out, arena, figures + 1);
    if (!strchr(end + 1, '\x1b')) add_line(out, arena, end + 1);
}

/* As Python shows one: `file:line: Category: message`. */
static bool starts_warning(const char *line)
{
    const char *at = strstr(line, "Warning: ");
    if (!at) return false;
    while (at > line && at[-1] != ' ') at--;
    return at - line >= 3 && at[-2] == ':' && is_digit(at[-3]);
}

/* `W1231 09:17:59.171000 30869 torch/_dynamo/convert_frame.py:1994] ...`, perhaps after a rank. These quote the source,
 * and so differ with any patch. */
static bool is_pytorchs_warning(const char *line)
{
    const char *file = strstr(line, " torch/"), *stamp = strchr(line, 'W');
    return file && stamp && stamp < file && skip_pattern(stamp, "W9999 99:99:99.999999");
}

void printed_parse(printed *out, struct arena *arena, const char *text)
{
    bool is_in_warning = false;
    for (const char *end; *text; text = end + (*end == '\n')) {
        end = strchrnul(text, '\n');
        char *line = arena_copy(arena, text, (size_t)(end - text - (end > text && end[-1] == '\r')));
        /* A warning's message may have more lines, and then comes the indented line that it is about. */
        bool is_warning = is_in_warning || starts_warning(line);
        is_in_warning = is_warning && line[0] != ' ' && strncmp(text + strlen(line), "\n\n", 2) != 0 &&
                        (!is_in_warning || (*end && end[1] == ' '));
        if (is_warning || is_pytorchs_warning(line)) continue;
        if (!strchr(line, '\r')) add_line(out, arena, line);
        for (char *rest = strchr(line, '\r') ? line : NULL; rest;) {
            char *drawing = strsep(&rest, "\r");
            add_drawing(out, arena, drawing, !rest && *end);
        }
    }
}
