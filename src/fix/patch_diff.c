/* patch_diff.c: the lines that a patch changes, by Myers's algorithm, as a unified diff. Bytes go out as they are. */
#include "fix/patch.h"

#include "base/util.h"

/* Past this many changed lines, the rest of the file is shown as replaced. */
enum { MAX_EDITS = 2000 };

struct line {
    const char *at;
    size_t size; /* with its newline */
    bool is_changed;
};

struct lines {
    struct line *at;
    long count;
};

static struct lines split(struct arena *arena, const struct text *text)
{
    size_t most = 1;
    for (size_t i = 0; i < text->count; i++) most += text->at[i] == '\n';
    struct lines lines = {arena_alloc(arena, most, sizeof *lines.at), 0};
    for (size_t start = 0, i = 0; i < text->count; i++) {
        if (text->at[i] != '\n' && i + 1 < text->count) continue;
        lines.at[lines.count++] = (struct line){text->at + start, i + 1 - start, false};
        start = i + 1;
    }
    return lines;
}

static bool are_equal(const struct line *a, const struct line *b)
{
    return a->size == b->size && !memcmp(a->at, b->at, a->size);
}

/* reach[d][k + d] is how far into `a` a path of d edits gets on the diagonal k. */
static bool comes_from_above(long *const *reach, long d, long k)
{
    return k == -d || (k != d && reach[d - 1][k + d - 2] < reach[d - 1][k + d]);
}

static void mark_changes(struct arena *arena, struct lines a, struct lines b)
{
    long **reach = (long **)arena_alloc(arena, MAX_EDITS, sizeof *reach), goal = a.count - b.count;
    for (long d = 0; d < MAX_EDITS; d++) {
        reach[d] = arena_alloc(arena, 2 * (size_t)d + 1, sizeof **reach);
        for (long k = -d; k <= d; k += 2) {
            long x = !d ? 0 : comes_from_above(reach, d, k) ? reach[d - 1][k + d] : reach[d - 1][k + d - 2] + 1;
            while (x < a.count && x - k < b.count && are_equal(&a.at[x], &b.at[x - k])) x++;
            reach[d][k + d] = x;
            if (k != goal || x < a.count) continue;
            for (; d > 0; d--) {
                k += comes_from_above(reach, d, k) ? 1 : -1;
                x = reach[d - 1][k + d - 1];
                (k > goal ? &b.at[x - k] : &a.at[x])->is_changed = true;
                goal = k;
            }
            return;
        }
    }
    for (long i = 0; i < a.count; i++) a.at[i].is_changed = true;
    for (long i = 0; i < b.count; i++) b.at[i].is_changed = true;
}

static void put_name(struct text *out, const char *marks, const char *name)
{
    bool is_quoted = false;
    for (const char *at = name; *at; at++) is_quoted |= (unsigned char)*at < ' ' || strchr("\"\\\x7f", *at);
    text_printf(out, "%.4s%s%s", marks, is_quoted ? "\"" : "", marks + 4);
    for (const char *at = name; *at; at++)
        text_printf(out, (unsigned char)*at < ' ' || strchr("\"\\\x7f", *at) ? "\\%03o" : "%c", (unsigned char)*at);
    /* The tab tells where a name with spaces ends. */
    text_put(out, is_quoted ? "\"\n" : strchr(name, ' ') ? "\t\n" : "\n");
}

static void put_line(struct text *out, const char *sign, const struct line *line)
{
    text_put(out, sign);
    text_add(out, line->at, line->size);
    if (line->at[line->size - 1] != '\n') text_put(out, "\n\\ No newline at end of file\n");
}

static bool changes_at(struct lines lines, long i)
{
    return i < lines.count && lines.at[i].is_changed;
}

static long unchanged_run(struct lines a, struct lines b, long x, long y)
{
    long length = 0;
    while (x + length < a.count && !changes_at(a, x + length) && !changes_at(b, y + length)) length++;
    return length;
}

static void put_hunks(struct text *out, struct lines a, struct lines b, long context)
{
    for (long x = 0, y = 0;;) {
        long same = unchanged_run(a, b, x, y);
        if (x + same == a.count && y + same == b.count) return;
        long skipped = same > context ? same - context : 0, first_x = x += skipped, first_y = y += skipped;
        struct text body = {0};
        same -= skipped;
        for (bool is_last = false;;) {
            for (; same; same--, y++) put_line(&body, " ", &a.at[x++]);
            if (is_last) break;
            while (changes_at(a, x)) put_line(&body, "-", &a.at[x++]);
            while (changes_at(b, y)) put_line(&body, "+", &b.at[y++]);
            same = unchanged_run(a, b, x, y);
            is_last = same > 2 * context || (x + same == a.count && y + same == b.count);
            if (is_last && same > context) same = context;
        }
        text_printf(out, "@@ -%ld,%ld +%ld,%ld @@\n", first_x + (x > first_x), x - first_x, first_y + (y > first_y),
                    y - first_y);
        text_add(out, body.at, body.count);
        text_free(&body);
    }
}

void patch_diff(const struct patch *patch, const char *root, int context_lines, struct text *out)
{
    for (const struct changed_file *file = patch->files; file < patch->files + patch->count; file++) {
        if (file->before.count == file->after.count && !memcmp(file->before.at, file->after.at, file->after.count))
            continue;
        struct arena arena = {0};
        struct lines a = split(&arena, &file->before), b = split(&arena, &file->after);
        mark_changes(&arena, a, b);
        put_name(out, "--- a/", file->path + strlen(root));
        put_name(out, "+++ b/", file->path + strlen(root));
        put_hunks(out, a, b, context_lines);
        arena_free(&arena);
    }
}
