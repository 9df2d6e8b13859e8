#include "fix/printed.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

#include "base/util.h"

enum { MAX_NUMBERS = 256 };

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

static bool has_cost_unit(const char *end)
{
    end += *end == ' ';
    size_t length = letters_at(end);
    bool is_rate = end[length] == '/' && is_listed("s sec", end + length + 1, letters_at(end + length + 1));
    return is_rate ||
           is_listed("s sec secs second seconds ms us ns min minutes kb mb gb kib mib gib bytes", end, length);
}

/* The name before the number, such as `elapsed: ` or `'train_runtime': `. */
static bool has_cost_label(const char *line, const char *start)
{
    const char *end = start;
    while (end > line && strchr(" :='\"(", end[-1])) end--;
    for (start = end; start > line && (isalpha((unsigned char)start[-1]) || start[-1] == '_');) start--;
    for (; start < end; start += letters_at(start) + 1)
        if (is_listed("time runtime elapsed eta took duration second speed throughput latency mem memory ram rss "
                      "allocated reserved pid",
                      start, letters_at(start)))
            return true;
    return false;
}

/* The end of a time of day, a date or an address that starts here, or NULL. */
static const char *skip_stamp(const char *at)
{
    if (str_starts(at, "0x")) return at + 2 + strspn(at + 2, "0123456789abcdef");
    size_t length = strspn(at, "0123456789:-/"), digits = strspn(at, "0123456789");
    bool is_time = digits <= 2 && at[digits] == ':' && strspn(at + digits + 1, "0123456789") == 2;
    bool is_date = digits == 4 && length >= 10 && at[4] != ':' && at[7] == at[4];
    return is_time || is_date ? at + strspn(at, "0123456789:-/.,T_") : NULL;
}

static const char *skip_history(const char *at)
{
    if (str_starts(at, ", grad_fn=<") && strchr(at, '>')) return strchr(at, '>') + 1;
    return str_starts(at, ", requires_grad=True") ? at + strlen(", requires_grad=True") : NULL;
}

static struct printed_line parse_line(struct arena *arena, const char *text)
{
    struct printed_line line = {.text = text};
    double numbers[MAX_NUMBERS];
    for (const char *at = text, *next; *at; at = next) {
        if ((next = skip_history(at))) continue;
        if (!isdigit((unsigned char)*at)) {
            if (*at != ' ') line.shape = hash_mix(line.shape, (unsigned char)*at);
            next = at + 1;
            continue;
        }
        line.shape = hash_mix(line.shape, '0');
        if ((next = skip_stamp(at))) continue;
        double number = strtod(at, (char **)&next);
        if (has_cost_unit(next) || has_cost_label(text, at)) continue;
        line.whole = hash_mix(line.whole, hash_bytes(&number, sizeof number));
        if (line.number_count < MAX_NUMBERS) numbers[line.number_count++] = number;
    }
    size_t size = line.number_count * sizeof *numbers;
    line.numbers = memcpy(arena_alloc(arena, size + 1, 1), numbers, size);
    return line;
}

void printed_parse(printed *out, struct arena *arena, const char *text)
{
    bool is_in_warning = false;
    for (const char *end; *text; text = end + (*end == '\n')) {
        end = strchrnul(text, '\n');
        char *line = arena_copy(arena, text, (size_t)(end - text - (end > text && end[-1] == '\r')));
        /* A warning's message may have more lines, and then comes the indented line that it is about. */
        bool is_warning = is_in_warning || strstr(line, "Warning: ");
        is_in_warning = is_warning && line[0] != ' ' && strncmp(text + strlen(line), "\n\n", 2) != 0 &&
                        (!is_in_warning || (*end && end[1] == ' '));
        if (is_warning || !line[0] || strchr(line, '\r') || str_starts(line, "caulk: ")) continue;
        struct printed_line parsed = parse_line(arena, line);
        parsed.order = out->count;
        (void)vec_add(out, parsed);
    }
}

static int by_hashes(const void *a, const void *b)
{
    const struct printed_line *x = a, *y = b;
    return x->shape != y->shape ? ORDER(x->shape, y->shape) : ORDER(x->whole, y->whole);
}

void printed_sort(printed *lines)
{
    vec_sort(lines, by_hashes);
}

static bool has_line(const printed *lines, const struct printed_line *line)
{
    return lines->count && bsearch(line, lines->at, lines->count, sizeof *line, by_hashes);
}

static bool is_close(const struct printed_line *a, const struct printed_line *b, double tolerance)
{
    if (a->shape != b->shape || a->number_count != b->number_count || a->number_count == MAX_NUMBERS) return false;
    for (size_t i = 0; i < a->number_count; i++)
        if (!(fabs(a->numbers[i] - b->numbers[i]) <= tolerance * a->numbers[i])) return false;
    return true;
}

static bool has_close_line(const printed *lines, const struct printed_line *line, double tolerance)
{
    if (has_line(lines, line)) return true;
    for (size_t i = 0; i < lines->count && tolerance > 0; i++)
        if (is_close(line, &lines->at[i], tolerance)) return true;
    return false;
}

/* The earliest of `lines`, before `end`, that `in` lacks and that `stable` does not. */
static const struct printed_line *first_missing(const printed *lines, size_t end, const printed *in,
                                                const printed *stable, double tolerance)
{
    const struct printed_line *first = NULL;
    vec_each (line, lines)
        if (line->order < (first ? first->order : end) && (!stable || has_line(stable, line)) &&
            !has_close_line(in, line, tolerance))
            first = line;
    return first;
}

struct printed_change printed_compare(const printed *original, const printed *again, const printed *other,
                                      double tolerance, double share, bool ran_longer)
{
    const struct printed_line *lost =
        first_missing(original, (size_t)(share * (double)original->count), other, again, tolerance);
    bool has_more = share >= 1 && !ran_longer && other->count > max_u64(original->count, again ? again->count : 0);
    if (!lost && !has_more) return (struct printed_change){0};
    const struct printed_line *gained = first_missing(other, other->count, original, NULL, tolerance);
    vec_each (line, other)
        if (lost && line->order == lost->order && !has_line(original, line)) gained = line;
    return (struct printed_change){lost ? lost->text : NULL, gained ? gained->text : NULL};
}
