#include "diagnose/modules.h"

#include <ctype.h>

#include "diagnose/anatomy.h"

static const char *root_name(const struct evidence *e, const struct rec_anatomy *anatomy, const struct rec_module *root)
{
    struct sighting seen = anatomy_find(e, anatomy, root->holder);
    bool is_named = seen.r && retention_group(seen.r, retention_root(seen.r, seen.vertex))->flags & GROUP_NAMED;
    return is_named ? paths_short(seen.r, seen.vertex) : trace_string(e->trace, root->type);
}

static const char *path_below(struct arena *arena, const char *above, const char *name, bool is_folded)
{
    int stem = (int)strlen(name);
    while (stem && isdigit((unsigned char)name[stem - 1])) stem--;
    if (is_folded) return arena_printf(arena, "%s.%.*s*", above, stem, name);
    return arena_printf(arena, stem ? "%s.%s" : "%s[%s]", above, name);
}

static void extend_by_records(struct module_chain *chain, const struct evidence *e, const struct rec_anatomy *anatomy,
                              uint64_t number, bool folds)
{
    const struct rec_module *above[MAX_MODULE_DEPTH];
    size_t depth = 0;
    /* Of a deeper chain, the outermost modules. Only a damaged trace has a parent that comes later. */
    for (uint64_t end = e->trace->modules.count + 1; number && number < end; depth++) {
        above[depth % MAX_MODULE_DEPTH] = &e->trace->modules.at[number - 1];
        end = number;
        number = above[depth % MAX_MODULE_DEPTH]->parent;
    }
    for (; chain->count < min_u64(depth, MAX_MODULE_DEPTH); chain->count++) {
        const struct rec_module *module = above[(depth - 1 - chain->count) % MAX_MODULE_DEPTH];
        bool is_folded = folds && module->copies > 1 && chain->count;
        const char *path = !chain->count ? root_name(e, anatomy, module)
                                         : path_below(e->arena, chain->at[chain->count - 1].path,
                                                      trace_string(e->trace, module->name), is_folded);
        chain->at[chain->count] =
            (struct module_link){path, trace_string(e->trace, module->type), is_folded ? module->copies : 1};
    }
}

/* An older trace has only the census's way to the module. */
static void extend_by_census(struct module_chain *chain, struct sighting module)
{
    uint32_t above[MAX_MODULE_DEPTH];
    size_t depth = 0;
    for (uint32_t at = module.vertex; at && depth < MAX_MODULE_DEPTH; at = retention_parent(module.r, at))
        if (retention_group(module.r, at)->flags & GROUP_MODULE) above[depth++] = at;
    while (depth-- > 0)
        chain->at[chain->count++] =
            (struct module_link){paths_full(module.r, above[depth]), retention_type(module.r, above[depth]), 1};
}

struct module_chain modules_chain(const struct evidence *e, const struct rec_anatomy *anatomy,
                                  const struct rec_part *part, bool folds)
{
    struct module_chain chain = {0};
    if (part->owner)
        extend_by_records(&chain, e, anatomy, part->owner, folds || anatomy->merges_repeats);
    else
        extend_by_census(&chain, anatomy_find(e, anatomy, part->module));
    return chain;
}

const char *modules_name(const struct evidence *e, const struct rec_anatomy *anatomy, const struct rec_part *part,
                         bool folds)
{
    struct module_chain chain = modules_chain(e, anatomy, part, folds);
    return chain.count ? say(e, "%s (%s)", vec_last(&chain)->path, vec_last(&chain)->type) : NULL;
}

const char *modules_stand_in(const struct rec_part *part)
{
    if (part->category == CATEGORY_COMMUNICATION) return "(communication)";
    if (part->role == ROLE_GATHERED) return "(gathered weights)";
    return part->phase == PHASE_BACKWARD    ? "(backward)"
           : part->phase == PHASE_OPTIMIZER ? "(optimizer)"
                                            : "(outside any module's call)";
}

struct growing {
    const struct evidence *e;
    struct map branches; /* by path and type */
    struct map tallies;  /* by branch, line and operator: how many modules have made activations there */
};

static struct branch *enter(struct growing *g, struct branch *parent, struct module_link link)
{
    uint64_t *known =
        map_ensure(&g->branches, hash_mix(hash_string(link.path) + (uintptr_t)parent, hash_string(link.type)));
    if (!*known) {
        struct branch *branch = arena_alloc(&g->e->out->arena, 1, sizeof *branch);
        *branch = (struct branch){say(g->e, "%s", link.path), say(g->e, "%s", link.type), .next = parent->first};
        parent->first = branch;
        *known = (uintptr_t)branch;
    }
    struct branch *branch = (struct branch *)(uintptr_t)*known;
    branch->copies = max_u64(branch->copies, link.copies);
    return branch;
}

static void add_bytes(struct branch *branch, const struct rec_part *part)
{
    branch->bytes += part->at_peak;
    branch->parts[part->category] += part->at_peak;
}

static void add_part(struct growing *g, const struct rec_anatomy *anatomy, const struct rec_part *part)
{
    struct module_chain chain = modules_chain(g->e, anatomy, part, true);
    if (!chain.count) chain.at[chain.count++] = (struct module_link){modules_stand_in(part), "", 1};
    struct branch *branches[MAX_MODULE_DEPTH], *branch = &g->e->out->peak.tree;
    add_bytes(branch, part);
    for (size_t i = 0; i < chain.count; i++) add_bytes(branches[i] = branch = enter(g, branch, chain.at[i]), part);
    if (part->category != CATEGORY_ACTIVATIONS) return;
    const uint64_t maker[] = {(uintptr_t)branch, part->site, part->op, part->role};
    uint64_t active = *map_ensure(&g->tallies, hash_bytes(maker, sizeof maker)) += part->modules;
    for (size_t i = chain.count; i-- > 0;) {
        uint64_t copies = max_u64(chain.at[i].copies, 1);
        branches[i]->active = max_u64(branches[i]->active, min_u64(active, copies));
        active = active / copies + (active % copies != 0);
    }
}

static int by_bytes(const void *a, const void *b)
{
    const struct branch *x = *(struct branch *const *)a, *y = *(struct branch *const *)b;
    return x->bytes != y->bytes ? ORDER(y->bytes, x->bytes) : strcmp(x->path, y->path);
}

static void sort_children(struct branch *branch)
{
    VEC(struct branch *) children = {0};
    for (struct branch *child = branch->first; child; child = child->next) (void)vec_add(&children, child);
    sort_in_place((void *)children.at, children.count, sizeof(struct branch *), by_bytes);
    branch->first = NULL;
    for (size_t i = children.count; i-- > 0;) {
        children.at[i]->next = branch->first;
        branch->first = children.at[i];
        sort_children(branch->first);
    }
    vec_free(&children);
}

static void find_stack(const struct branch *parent, struct stack *best)
{
    for (const struct branch *block = parent->first; block; block = block->next) {
        uint64_t activations = block->parts[CATEGORY_ACTIVATIONS];
        if (block->copies < 2)
            find_stack(block, best);
        else if (activations > best->activations && block->first)
            *best = (struct stack){parent->path, block->type, block->copies, block->active, activations};
    }
}

static unsigned count_stacks(const struct branch *parent, const char *type)
{
    unsigned count = 0;
    for (const struct branch *block = parent->first; block; block = block->next)
        count += block->copies < 2 ? count_stacks(block, type) : str_is(block->type, type);
    return count;
}

void modules_describe(const struct evidence *e, const struct rec_anatomy *anatomy)
{
    struct peak *peak = &e->out->peak;
    struct growing g = {e};
    peak->tree = (struct branch){"", "", 1};
    const struct rec_part *parts = trace_parts(e->trace, anatomy);
    for (const struct rec_part *part = parts; part < parts + anatomy->parts; part++)
        if (part->at_peak && part->category < CATEGORY_COUNT) add_part(&g, anatomy, part);
    map_free(&g.branches);
    map_free(&g.tallies);
    sort_children(&peak->tree);
    find_stack(&peak->tree, &peak->stack);
    peak->stack.has_kin = peak->stack.path && count_stacks(&peak->tree, peak->stack.type) > 1;
}
