/* tables.c: one step's memory by line, by operator, by module and by phase. */
#include "diagnose/anatomy.h"
#include "diagnose/modules.h"

static const char *row_name(const struct evidence *e, const struct rec_anatomy *anatomy, const struct rec_part *part,
                            enum table_kind kind)
{
    if (!part->site) return "(other)";
    if (kind == TABLE_LINE) {
        struct location at = evidence_location(e, part->site);
        return say(e, "%s  %s", evidence_where(e, part->site), at.file ? at.code : "");
    }
    if (kind == TABLE_OP) return part->op ? say(e, "%s", trace_string(e->trace, part->op)) : "(operator not sampled)";
    const char *module = modules_name(e, anatomy, part, false);
    return module ? module : modules_stand_in(part);
}

static int by_peak(const void *a, const void *b)
{
    const struct table_row *x = a, *y = b;
    if (x->at_peak != y->at_peak) return ORDER(y->at_peak, x->at_peak);
    return x->allocated != y->allocated ? ORDER(y->allocated, x->allocated) : strcmp(x->name, y->name);
}

static struct table make_table(const struct evidence *e, const struct rec_anatomy *anatomy, enum table_kind kind)
{
    struct table table = {arena_alloc(&e->out->arena, anatomy->parts, sizeof *table.at), 0};
    struct map positions = {0};
    const struct rec_part *parts = trace_parts(e->trace, anatomy);
    for (const struct rec_part *part = parts; part < parts + anatomy->parts; part++) {
        const char *name = row_name(e, anatomy, part, kind);
        uint64_t key = hash_string(name), position = map_get(&positions, key);
        if (!position) map_put(&positions, key, position = ++table.count);
        struct table_row *row = &table.at[position - 1];
        *row = (struct table_row){name, row->allocated + part->allocated, row->at_peak + part->at_peak,
                                  row->held + part->held};
    }
    map_free(&positions);
    vec_sort(&table, by_peak);
    return table;
}

void tables_name_phases(const struct evidence *e)
{
    struct peak *peak = &e->out->peak;
    struct map positions = {0};
    vec_each (span, &e->trace->spans)
        if (!map_get(&positions, hash_mix(0, span->name)))
            map_put(&positions, hash_mix(0, span->name), ++peak->named_phase_count);
    peak->named_phases = arena_alloc(&e->out->arena, peak->named_phase_count, sizeof *peak->named_phases);
    vec_each (span, &e->trace->spans)
        peak->named_phases[map_get(&positions, hash_mix(0, span->name)) - 1].facts = *span;
    for (struct named_phase *phase = peak->named_phases; phase < peak->named_phases + peak->named_phase_count;
         phase++) {
        phase->name = say(e, "%s", trace_string(e->trace, phase->facts.name));
        phase->device = evidence_device(e, phase->facts.device);
    }
    map_free(&positions);
}

void tables_fill(const struct evidence *e, const struct rec_anatomy *anatomy)
{
    struct peak *peak = &e->out->peak;
    for (enum table_kind kind = 0; kind < TABLE_COUNT; kind++) peak->tables[kind] = make_table(e, anatomy, kind);
    vec_each (step, &e->trace->anatomies) {
        if (step->kind != ANATOMY_STEP || step->clock != e->clock || step->device != anatomy->device) continue;
        /* Until the first mark, other clocks cut the step into pieces. */
        if (step->clock == CLOCK_MARKED && step->step == 1) continue;
        if (!peak->first_step.step)
            peak->first_step = *step;
        else if (peak->steady_step.step < WARM_UP_STEPS)
            peak->steady_step = *step;
    }
    if (!peak->first_step.step) peak->first_step = *anatomy;
    if (!peak->steady_step.step && anatomy->step > peak->first_step.step) peak->steady_step = *anatomy;
}
