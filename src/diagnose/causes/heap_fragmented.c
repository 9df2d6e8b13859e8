/* heap_fragmented.c: the resident size grows because malloc cannot reuse what was freed. */
#include "diagnose/causes/causes.h"

#include <math.h>

#include "diagnose/floors.h"
#include "diagnose/lines.h"

enum { LEAST_RATE = 20000, TURNS_TO_SETTLE = 40 };

/* The growing holder that takes the most blocks from malloc. Python's own small objects live elsewhere. */
static const struct holder *find_survivors(const struct holders *holders)
{
    const struct holder *best = NULL;
    uint64_t most = 7;
    for (const struct holder *holder = holders->at; holder < holders->at + holders->count; holder++) {
        const struct amounts *all = &holder->r->subtree[holder->vertex];
        if (holder->shape != SHAPE_GROWING || holder->bound || all->storages + all->nodes <= most) continue;
        most = all->storages + all->nodes;
        best = holder;
    }
    return best;
}

/* Blocks that are kept for a while and then freed leave holes too, but the heap has room for them after some turns. */
static bool is_settling(const struct holders *holders)
{
    for (const struct holder *holder = holders->at; holder < holders->at + holders->count; holder++)
        if (holder->shape == SHAPE_CYCLIC && holder->r->subtree[holder->vertex].storages > 7 &&
            holder->course.drops < TURNS_TO_SETTLE)
            return true;
    return false;
}

static void name_survivors(const struct evidence *e, struct finding *finding, const struct holder *holder)
{
    struct contents c = contents_of(holder);
    finding->title = say(e, "the small blocks that `%s` keeps stop malloc from reusing large freed ones", c.name);
    finding_trace_holders(e, finding, c.r, holder->vertex, c.payload ? c.payload : holder->vertex);
    lines_blame(e, finding, c.r, holder->vertex, c.made_site);
    finding->allocated_at = evidence_location(e, c.made_site);
    finding->remark = "what is kept here sits between large temporaries";
    finding->fix = "keep Python numbers (.item(), .tolist()), or write into one tensor allocated before the loop";
    finding->fix_reason = "or run with MALLOC_MMAP_THRESHOLD_=131072, at some cost in speed";
}

void cause_heap_fragmented(const struct evidence *e, const struct holders *holders)
{
    double in_use = 0;
    struct finding *fault = NULL;
    vec_each (other, &e->out->findings) {
        in_use += other->bytes_per_step;
        if (!fault && other->severity == SEVERITY_LEAK) fault = other;
    }
    struct rise resident = floors_rise(e, TOTAL_RESIDENT, in_use), unused = floors_rise(e, TOTAL_MALLOC_FREE, 0);
    const struct holder *survivors = find_survivors(holders);
    double least = survivors ? 24.0 * MB : 96.0 * MB;
    if (fmin(resident.bytes, unused.bytes) < least) return;
    if ((!survivors && is_settling(holders)) || !resident.lasts || !unused.lasts ||
        fmin(resident.rate, unused.rate) < fmax(LEAST_RATE, in_use)) {
        if (in_use > LEAST_RATE) return;
        struct finding *note = finding_add(e, SEVERITY_NOTE, "allocator-reserve");
        note->bytes = to_u64(unused.bytes);
        note->title = say(e, "malloc keeps %s of freed memory for reuse, so the resident size is above what is in use",
                          BYTES(unused.bytes));
        return;
    }

    /* Where the survivors are a leak in their own right, curing that cures both. */
    const struct amounts *kept = survivors ? &survivors->r->subtree[survivors->vertex] : NULL;
    bool are_tiny = !kept || kept->tensor_bytes + kept->array_bytes <= 512 * kept->storages;
    if (fault && (!str_ends(fault->cause, "s-stored") || !are_tiny || resident.rate < 20 * in_use)) {
        finding_fact(e, fault, "also", "these blocks fragment malloc's heap, so the resident size grows by %s a step",
                     BYTES(resident.rate + in_use));
        return;
    }
    struct finding *finding = finding_add(e, SEVERITY_LEAK, "heap-fragmented");
    finding->bytes = to_u64(resident.bytes);
    finding->bytes_per_step = resident.rate;
    finding->title = "malloc cannot reuse the memory that was freed";
    finding->fix = "run with MALLOC_MMAP_THRESHOLD_=131072, or preload jemalloc or tcmalloc";
    if (survivors) name_survivors(e, finding, survivors);
    finding_fact(e, finding, "holds",
                 "%s of free but resident memory. The resident size grows by %s a step, and what is in use by %s",
                 BYTES(resident.bytes), BYTES(resident.rate + in_use), BYTES(in_use));
}
