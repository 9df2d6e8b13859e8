/* lines.c: the bytes of each allocating line. The lines add up to the peak, and to what is held. */
#include "base/map.h"
#include "snapshot/analysis.h"

static int largest_first(const void *left, const void *right)
{
    const struct snap_line *a = left, *b = right;
    if (a->at_peak != b->at_peak) return ORDER(b->at_peak, a->at_peak);
    if (a->held != b->held) return ORDER(b->held, a->held);
    return a->total != b->total ? ORDER(b->total, a->total) : ORDER(a->site, b->site);
}

void snap_find_lines(struct snap_analysis *analysis, const struct snap_model *model)
{
    struct map rows = {0}; /* site + 1 to index + 1 */
    vec_each (life, &analysis->lives) {
        uint32_t site = model->stacks.at[life->stack].site;
        uint64_t *row = map_ensure(&rows, site + 1);
        if (!*row) {
            vec_add(&analysis->lines, (struct snap_line){.site = site});
            *row = analysis->lines.count;
        }
        struct snap_line *line = &analysis->lines.at[*row - 1];
        if (life->born && life->born != SNAP_NEVER) line->total += life->bytes;
        if (snap_is_alive(life, analysis->peak_moment)) {
            line->at_peak += life->bytes;
            vote_cast(&line->stack, life->stack, life->bytes);
        }
        if (analysis->oom.count && snap_is_alive(life, analysis->oom.moment)) line->at_oom += life->bytes;
        if (life->is_held) line->held += life->bytes;
    }
    map_free(&rows);
    vec_sort(&analysis->lines, largest_first);
}
