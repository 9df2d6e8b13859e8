#include "report/report_modules.h"

#include "base/arena.h"
#include "base/units.h"
#include "base/util.h"
#include "base/value.h"
#include "base/vec.h"

struct row {
    struct branch shown;
    const char *within; /* the path of the repeated layer that it lies in, or "" */
    int depth;
    bool is_remainder; /* of a module whose larger children have their own rows */
};

struct rows {
    VEC(struct row) all;
    uint64_t least;
};

static void take_away(struct branch *from, const struct branch *part)
{
    from->bytes = excess(from->bytes, part->bytes);
    for (enum category c = 0; c < CATEGORY_COUNT; c++) from->parts[c] = excess(from->parts[c], part->parts[c]);
}

/* A module that only wraps others gets no row. Returns what is left of the parent. */
static struct branch list_children(struct rows *rows, const struct branch *parent, const char *within, int depth)
{
    struct branch left = *parent;
    for (const struct branch *child = parent->first; child && child->bytes >= rows->least; child = child->next) {
        bool has_large_child = child->first && child->first->bytes >= rows->least;
        take_away(&left, child);
        if (child->copies > 1 || !has_large_child) {
            (void)vec_add(&rows->all, (struct row){*child, within, depth});
            if (has_large_child) list_children(rows, child, child->path, depth + 1);
            continue;
        }
        struct branch remainder = list_children(rows, child, within, depth);
        if (remainder.bytes >= rows->least) {
            (void)vec_add(&rows->all, (struct row){remainder, within, depth, true});
            continue;
        }
        left.bytes += remainder.bytes;
        for (enum category c = 0; c < CATEGORY_COUNT; c++) left.parts[c] += remainder.parts[c];
    }
    return left;
}

static enum category largest_category(const struct branch *branch, enum category except)
{
    enum category largest = except == 0;
    for (enum category c = 0; c < CATEGORY_COUNT; c++)
        if (c != except && branch->parts[c] > branch->parts[largest]) largest = c;
    return largest;
}

static void put_row(const struct row *row, struct terminal *t)
{
    const struct branch *branch = &row->shown;
    struct text text = {0};
    text_put(&text, branch->path + (str_starts(branch->path, row->within) ? strlen(row->within) : 0));
    if (branch->copies > 1) text_printf(&text, " ×%s", COUNT(branch->copies));
    if (row->is_remainder) text_put(&text, ", the rest");
    enum category first = largest_category(branch, CATEGORY_COUNT), second = largest_category(branch, first);
    if (branch->parts[first] >= branch->bytes - branch->bytes / 20)
        text_printf(&text, ": %s", peak_category_name(first));
    else
        text_printf(&text, ": %s %s, %s %s", peak_category_name(first), BYTES(branch->parts[first]),
                    peak_category_name(second), BYTES(branch->parts[second]));
    terminal_item(t, STYLE_PLAIN, text_str(&text), row->depth ? STYLE_PLAIN : STYLE_BOLD, "  %*s%9s  ", 4 * row->depth,
                  "", BYTES(branch->bytes));
    text_free(&text);
}

static bool has_modules(const struct branch *tree)
{
    for (const struct branch *child = tree->first; child; child = child->next)
        if (child->type[0] && child->bytes >= tree->bytes / 20) return true;
    return false;
}

void report_modules_text(const struct peak *peak, size_t most_rows, struct terminal *t)
{
    if (!has_modules(&peak->tree)) return;
    struct rows rows = {.least = peak->tree.bytes / 200 + 1};
    struct branch rest = list_children(&rows, &peak->tree, "", 0);
    while (rows.all.count >= most_rows && rows.least < peak->tree.bytes / 2) {
        rows.all.count = 0;
        rows.least += rows.least / 4 + 1;
        rest = list_children(&rows, &peak->tree, "", 0);
    }
    terminal_end_line(t);
    terminal_paragraph(t, STYLE_BOLD, "By module:");
    vec_each (row, &rows.all) put_row(row, t);
    if (rest.bytes) terminal_item(t, STYLE_PLAIN, "the rest", STYLE_BOLD, "  %9s  ", BYTES(rest.bytes));
    vec_free(&rows.all);
}

static void json_branches(struct json *json, const char *key, const struct branch *parent)
{
    json_open(json, key, '[');
    for (const struct branch *branch = parent->first; branch; branch = branch->next) {
        json_open(json, NULL, '{');
        json_string(json, "path", branch->path);
        json_string(json, "type", branch->type[0] ? branch->type : NULL);
        json_count(json, "copies", branch->copies);
        json_count(json, "bytes", branch->bytes);
        json_open(json, "parts", '{');
        for (enum category c = 0; c < CATEGORY_COUNT; c++)
            if (branch->parts[c]) json_count(json, peak_category_key(c), branch->parts[c]);
        json_close(json, '}');
        json_branches(json, "children", branch);
        json_close(json, '}');
    }
    json_close(json, ']');
}

void report_modules_json(const struct peak *peak, struct json *json)
{
    json_branches(json, "modules", &peak->tree);
}

static struct branch *read_branches(struct arena *arena, const struct value *list)
{
    struct branch *first = NULL, **end = &first;
    value_each (item, list) {
        struct branch *branch = *end = arena_alloc(arena, 1, sizeof *branch);
        *branch =
            (struct branch){value_string(item, "path", ""), value_string(item, "type", ""),
                            to_u64(value_number(item, "copies", 1)), .bytes = to_u64(value_number(item, "bytes", 0)),
                            .first = read_branches(arena, value_get(item, "children"))};
        end = &branch->next;
    }
    return first;
}

void report_modules_read(struct peak *peak, struct arena *arena, const struct value *modules)
{
    peak->tree = (struct branch){"", "", 1, .bytes = peak->moment.bytes, .first = read_branches(arena, modules)};
}
