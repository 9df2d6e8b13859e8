#include "diff/shifts.h"

#include <math.h>

#include "base/units.h"
#include "base/util.h"
#include "base/vec.h"

static double size_of(struct shift shift)
{
    return fabs(shift.after - shift.before);
}

static void add(struct shifts *shifts, struct shift shift, double least)
{
    if (size_of(shift) < least) return;
    size_t at = shifts->count;
    if (shifts->count < MAX_SHIFTS) shifts->count++;
    for (; at && size_of(shifts->at[at - 1]) < size_of(shift); at--)
        if (at < MAX_SHIFTS) shifts->at[at] = shifts->at[at - 1];
    if (at < MAX_SHIFTS) shifts->at[at] = shift;
}

struct comparison {
    struct arena *arena;
    struct shifts shifts;
    double least;
};

/* Either may be NULL. */
struct twins {
    const struct branch *before, *after;
};

/* A layer may have changed its class. Only repeats share a path, and are told apart by it. */
static const struct branch *find_like(const struct branch *parent, const struct branch *wanted,
                                      const struct branch *wanted_parent)
{
    size_t namesakes = 0;
    for (const struct branch *child = wanted_parent->first; child; child = child->next)
        namesakes += str_is(child->path, wanted->path);
    const struct branch *found = NULL;
    for (const struct branch *child = parent ? parent->first : NULL; child; child = child->next) {
        if (!str_is(child->path, wanted->path)) continue;
        if (str_is(child->type, wanted->type)) return child;
        found = child;
        namesakes++;
    }
    return namesakes == 2 ? found : NULL;
}

static struct shift shift_of(struct twins twins)
{
    return (struct shift){NULL, twins.before ? (double)twins.before->bytes : 0,
                          twins.after ? (double)twins.after->bytes : 0};
}

static const char *name_of(struct arena *arena, struct twins twins)
{
    const struct branch *branch = twins.after ? twins.after : twins.before;
    if (twins.before && twins.before->copies != branch->copies)
        return arena_printf(arena, "%s ×%s, was ×%s", branch->path, COUNT(branch->copies), COUNT(twins.before->copies));
    return branch->copies > 1 ? arena_printf(arena, "%s ×%s", branch->path, COUNT(branch->copies)) : branch->path;
}

static void compare(struct comparison *c, struct twins twins, bool is_root)
{
    VEC(struct twins) children = {0};
    for (const struct branch *child = twins.after ? twins.after->first : NULL; child; child = child->next)
        (void)vec_add(&children, (struct twins){find_like(twins.before, child, twins.after), child});
    for (const struct branch *child = twins.before ? twins.before->first : NULL; child; child = child->next)
        if (!find_like(twins.after, child, twins.before)) (void)vec_add(&children, (struct twins){child, NULL});
    struct shift shift = shift_of(twins);
    /* A change lies in a module as a whole, unless one of its children has most of it. */
    bool is_below = is_root;
    vec_each (child, &children) is_below |= size_of(shift_of(*child)) >= fmax(c->least, MOST * size_of(shift));
    vec_each (child, &children) {
        struct shift part = shift_of(*child);
        if (!is_below || size_of(part) < c->least) continue;
        compare(c, *child, false);
        shift = (struct shift){NULL, shift.before - part.before, shift.after - part.after};
    }
    vec_free(&children);
    if (is_root) return;
    shift.name = name_of(c->arena, twins);
    if (is_below) shift.name = arena_printf(c->arena, "%s, the rest", shift.name);
    add(&c->shifts, shift, c->least);
}

struct shifts shifts_of_modules(struct arena *arena, const struct peak *before, const struct peak *after, double least)
{
    struct comparison c = {arena, .least = least};
    if (before->tree.first && after->tree.first) compare(&c, (struct twins){&before->tree, &after->tree}, true);
    return c.shifts;
}

static const struct table_row *find_row(const struct table *table, const char *name)
{
    vec_each (row, table)
        if (str_is(row->name, name)) return row;
    return NULL;
}

struct shifts shifts_of_operators(const struct peak *before, const struct peak *after, double least)
{
    const struct table *old = &before->tables[TABLE_OP], *new = &after->tables[TABLE_OP];
    struct shifts shifts = {0};
    if (!old->count || !new->count) return shifts;
    /* A name in brackets stands for blocks whose operator is unknown. */
    vec_each (row, new) {
        const struct table_row *was = find_row(old, row->name);
        if (row->name[0] != '(')
            add(&shifts, (struct shift){row->name, was ? (double)was->at_peak : 0, (double)row->at_peak}, least);
    }
    vec_each (row, old)
        if (row->name[0] != '(' && !find_row(new, row->name))
            add(&shifts, (struct shift){row->name, (double)row->at_peak, 0}, least);
    return shifts;
}
