#include "report/html/lane_moments.h"

#include "diagnose/anatomy.h"
#include "diagnose/modules.h"
#include "diagnose/tensors.h"
#include "report/html/markup.h"
#include "report/peak_facts.h"

enum { MAX_PARTS = 1536, MAX_INSTANTS = 128, SHOWN_TENSORS = 8 };

struct gallery {
    struct json *json;
    const struct evidence *e;
    const struct diagnosis *diagnosis;
    VEC(const char *) names;
    struct map positions; /* plus 1 */
};

static void put_name(struct gallery *g, const char *name)
{
    uint64_t key = hash_string(name);
    if (!map_get(&g->positions, key) && vec_add(&g->names, name)) map_put(&g->positions, key, g->names.count);
    json_count(g->json, NULL, map_get(&g->positions, key) - 1);
}

/* The path and the type of each module from the outermost one down. */
static void put_modules(struct gallery *g, const struct rec_anatomy *anatomy, const struct rec_part *part)
{
    struct module_chain chain = modules_chain(g->e, anatomy, part, true);
    vec_each (link, &chain) {
        put_name(g, link->path);
        put_name(g,
                 link->copies > 1 ? arena_printf(g->e->arena, "×%s %s", COUNT(link->copies), link->type) : link->type);
    }
}

static void put_part(struct gallery *g, const struct rec_anatomy *anatomy, const struct rec_part *part)
{
    const uint64_t figures[] = {part->category, part->phase, part->at_peak, part->allocated, part->held};
    struct location at = evidence_location(g->e, part->site);
    struct sighting holder = anatomy_find_holder(g->e, anatomy, part->holder);
    json_open(g->json, NULL, '[');
    for (size_t i = 0; i < COUNT_OF(figures); i++) json_count(g->json, NULL, figures[i]);
    put_name(g, at.file ? evidence_where(g->e, part->site)
                        : trace_string(g->e->trace, trace_site(g->e->trace, part->site)->function));
    put_name(g, at.file ? at.code : "");
    put_name(g, trace_string(g->e->trace, part->op));
    put_name(g, holder.r ? paths_short(holder.r, holder.vertex) : "");
    put_name(g, trace_site(g->e->trace, part->site)->package_file && tensors_line(g->e, part) ? tensors_line(g->e, part)
                                                                                              : "");
    put_name(g, modules_stand_in(part));
    put_modules(g, anatomy, part);
    json_close(g->json, ']');
}

/* Parts come largest first. Those past `most` lose their origin and keep their category. */
static void put_parts(struct gallery *g, const struct rec_anatomy *anatomy, size_t most)
{
    const struct rec_part *parts = trace_parts(g->e->trace, anatomy);
    struct rec_part rest[CATEGORY_COUNT + 1] = {0}; /* the last is a snapshot's, which knows no category */
    json_open(g->json, "parts", '[');
    for (size_t i = 0; i < anatomy->parts; i++) {
        if (parts[i].category >= CATEGORY_COUNT && !g->e->trace->snapshot) continue;
        if (i < most) {
            put_part(g, anatomy, &parts[i]);
            continue;
        }
        struct rec_part *sum = &rest[parts[i].category];
        sum->category = parts[i].category;
        sum->at_peak += parts[i].at_peak;
        sum->allocated += parts[i].allocated;
        sum->held += parts[i].held;
    }
    for (size_t i = 0; i < COUNT_OF(rest); i++)
        if (rest[i].at_peak || rest[i].allocated || rest[i].held) put_part(g, anatomy, &rest[i]);
    json_close(g->json, ']');
}

static void put_figures(struct json *json, const char *key, const uint64_t *figures, size_t count)
{
    json_open(json, key, '[');
    for (size_t i = 0; i < count; i++) json_count(json, NULL, figures[i]);
    json_close(json, ']');
}

static void put_instants(struct gallery *g, const struct rec_anatomy *anatomy)
{
    size_t count = 0;
    json_open(g->json, "instants", '[');
    vec_each (instant, &g->e->trace->instants) {
        if (instant->census != anatomy->census || count++ >= MAX_INSTANTS) continue;
        json_open(g->json, NULL, '[');
        json_count(g->json, NULL, instant->time);
        json_count(g->json, NULL, min_u64(instant->phase, PHASE_OPTIMIZER));
        for (enum category c = 0; c < CATEGORY_COUNT; c++) json_count(g->json, NULL, instant->bytes[c]);
        json_close(g->json, ']');
    }
    json_close(g->json, ']');
}

/* The diagnosis has a copy, which it dates in the user's steps. */
static bool is_described(const struct diagnosis *diagnosis, const struct rec_anatomy *anatomy)
{
    const struct rec_anatomy *copy = &diagnosis->peak.moment;
    return anatomy->census == copy->census && anatomy->kind == copy->kind && anatomy->bytes == copy->bytes;
}

/* What the diagnosis says of its own moment. */
static void put_described(struct gallery *g)
{
    const struct peak *peak = &g->diagnosis->peak;
    struct passage facts = peak_facts(g->e->arena, g->diagnosis, false);
    json_open(g->json, "facts", '[');
    vec_each (line, &facts) {
        json_open(g->json, NULL, '[');
        markup_json_string(g->json, NULL, line->label);
        markup_json_string(g->json, NULL, line->text);
        json_close(g->json, ']');
    }
    json_close(g->json, ']');
    json_open(g->json, "largest", '[');
    for (size_t i = 0; i < min_u64(peak->largest.count, SHOWN_TENSORS); i++) {
        const struct tensor *tensor = &peak->largest.at[i];
        json_open(g->json, NULL, '[');
        json_count(g->json, NULL, tensor->bytes);
        json_count(g->json, NULL, tensor->count);
        json_count(g->json, NULL, tensor->category);
        markup_json_string(g->json, NULL, peak_facts_tensor(g->e->arena, tensor));
        json_close(g->json, ']');
    }
    json_close(g->json, ']');
}

static void put_moment(struct gallery *g, const struct rec_anatomy *anatomy, bool is_peak, size_t most_parts)
{
    struct json *json = g->json;
    struct location at = evidence_location(g->e, anatomy->site);
    const uint64_t levels[] = {anatomy->before_forward, anatomy->after_forward, anatomy->after_backward,
                               anatomy->after_step};
    json_open(json, NULL, '{');
    json_bool(json, "isPeak", is_peak);
    json_bool(json, "isWhole", anatomy->kind == ANATOMY_STEP);
    json_count(json, "step", anatomy->step);
    json_count(json, "bytes", anatomy->bytes);
    json_count(json, "requested", anatomy->requested);
    json_count(json, "phase", min_u64(anatomy->phase, PHASE_OPTIMIZER));
    markup_json_string(json, "where", at.file ? evidence_where(g->e, anatomy->site) : "");
    markup_json_string(json, "code", at.file ? at.code : "");
    put_figures(json, "levels", levels, COUNT_OF(levels));
    put_figures(json, "peaks", anatomy->phase_peak, PHASE_COUNT);
    put_figures(json, "allocated", anatomy->phase_allocated, PHASE_COUNT);
    json_count(json, "time", anatomy->time);
    put_instants(g, anatomy);
    if (is_described(g->diagnosis, anatomy)) put_described(g);
    put_parts(g, anatomy, most_parts);
    json_close(json, '}');
}

/* The one that the report describes, or on another device the highest. */
static const struct rec_anatomy *find_peak(const struct study *study, uint64_t device)
{
    const struct rec_anatomy *highest = NULL;
    vec_each (anatomy, &study->e.trace->anatomies) {
        if (anatomy->device != device) continue;
        if (is_described(study->diagnosis, anatomy)) return anatomy;
        if (!highest || anatomy->bytes > highest->bytes) highest = anatomy;
    }
    return highest;
}

void lane_put_moments(struct json *json, const struct study *study, uint64_t device, unsigned coarseness)
{
    /* The first step makes the optimizer's state, so the second is the first that is like the rest. */
    const struct rec_anatomy *peak = find_peak(study, device), *first = NULL, *second = NULL, *last = NULL;
    vec_each (anatomy, &study->e.trace->anatomies) {
        if (anatomy->device != device || anatomy->kind != ANATOMY_STEP || anatomy->clock != study->e.clock) continue;
        if (first && !second) second = anatomy;
        if (!first) first = anatomy;
        last = anatomy;
    }
    struct gallery g = {json, &study->e, study->diagnosis};
    json_open(json, "moments", '[');
    vec_each (anatomy, &study->e.trace->anatomies)
        if (anatomy == peak || (coarseness < 3 && (anatomy == first || anatomy == second || anatomy == last)))
            put_moment(&g, anatomy, anatomy == peak, MAX_PARTS >> coarseness);
    json_close(json, ']');
    json_open(json, "names", '[');
    vec_each (name, &g.names) markup_json_string(json, NULL, *name);
    json_close(json, ']');
    vec_free(&g.names);
    map_free(&g.positions);
}
