/* present_text.c: the report for the terminal. For each device: the failure, the verdict, the findings, the figures.
 *
 * Names from the file were made printable when the model was read. The files that they name are never opened. */
#include "base/text.h"
#include "base/units.h"
#include "base/util.h"
#include "snapshot/snapshot.h"
#include "snapshot/present_lines.h"

#define INDENT "       " /* under the text that follows "caulk: " */

enum { LISTED_LINES = 4, CURVE_WIDTH = 32 };

static void put_location(const struct page *page, uint32_t site)
{
    text_printf(page->out, "  %s-->%s ", page->cyan, page->plain);
    snap_put_site(page, site);
    text_put(page->out, "\n");
}

/* Starts a line of a finding, or continues the last one if the label is empty. */
static void put_label(const struct page *page, const char *label)
{
    text_printf(page->out, "   %s%s %-6s%s ", page->cyan, *label ? "=" : " ", label, page->plain);
}

__attribute__((format(printf, 3, 4))) static void put_fact(const struct page *page, const char *label,
                                                           const char *format, ...)
{
    va_list args;
    va_start(args, format);
    put_label(page, label);
    text_vprintf(page->out, format, args);
    text_put(page->out, "\n");
    va_end(args);
}

static void put_share(const struct page *page, const char *label, uint64_t bytes, const char *unit, uint32_t site)
{
    put_label(page, label);
    text_printf(page->out, "%7s%s  ", BYTES(bytes), unit);
    snap_put_site(page, site);
    text_put(page->out, "\n");
}

static void put_defragment_fix(const struct page *page)
{
    if (page->analysis->reserve.is_expandable)
        put_fact(page, "fix", "expandable segments are already on; pad batches so that fewer sizes occur");
    else
        put_fact(page, "fix", "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True lets free pieces be used together");
}

static int most_at_oom_first(const void *left, const void *right)
{
    const struct snap_line *a = left, *b = right;
    return a->at_oom != b->at_oom ? ORDER(b->at_oom, a->at_oom) : ORDER(a->site, b->site);
}

static void put_lines_at_oom(const struct page *page)
{
    VEC(struct snap_line) lines = {0};
    vec_each (line, &page->analysis->lines)
        if (line->at_oom) vec_add(&lines, *line);
    vec_sort(&lines, most_at_oom_first);
    for (size_t i = 0; i < min_u64(lines.count, LISTED_LINES); i++)
        put_share(page, i ? "" : "in use", lines.at[i].at_oom, "", lines.at[i].site);
    vec_free(&lines);
}

static void put_oom(const struct page *page)
{
    const struct snap_oom *oom = &page->analysis->oom;
    text_printf(page->out, "%scaulk: cuda:%zu ran out of memory when asked for %s%s", page->red, page->analysis->index,
                BYTES(oom->request), page->plain);
    if (oom->count > 1) text_printf(page->out, " (the last of %s failures)", COUNT(oom->count));
    text_put(page->out, oom->is_survived ? ", and the program went on\n" : "\n");
    if (oom->site != SNAP_NO_STACK) put_location(page, oom->site);
    put_fact(page, "state", "%s in use, %s free in PyTorch's reserve, %s free on the device", BYTES(oom->in_use),
             BYTES(oom->cached), BYTES(oom->device_free));
    put_lines_at_oom(page);
    if (oom->reason == SNAP_OOM_FRAGMENTED) {
        put_fact(page, "why", "enough memory was free, but not in one piece: see heap-fragmented below");
    } else if (oom->reason == SNAP_OOM_LIMITED) {
        put_fact(page, "why", "the device had room, so a limit on this process probably refused the request");
        put_fact(page, "fix", "look for torch.cuda.set_per_process_memory_fraction, or a quota on a shared GPU");
    } else {
        uint64_t missing = excess(oom->request, oom->cached + oom->device_free);
        if (missing)
            put_fact(page, "why", "all free memory together was %s short of the request", BYTES(missing));
        else
            put_fact(page, "why", "the device was full, apart from a few scattered pieces");
        if (page->analysis->growth.verdict == SNAP_GROWING)
            put_fact(page, "fix", "stop the leak below");
        else if (oom->request > oom->reserved + oom->device_free)
            put_fact(page, "fix", "make this tensor smaller: it would not fit even if all others were freed");
        else
            put_fact(page, "fix", "need less at once: a smaller batch, checkpointing, no_grad for evaluation");
    }
    put_fact(page, "note", "empty_cache() cannot help: PyTorch does the same by itself before it gives up");
    text_put(page->out, "\n");
}

/* Each column shows the floor of its stretch of the history. The scale ends at the peak, so that a steady floor looks
 * level, unless there is a rise to show. */
static void put_curve(const struct page *page)
{
    static const char *const bars[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    const uint64_t *levels = page->analysis->levels.at;
    size_t count = page->analysis->levels.count, width = min_u64(count, CURVE_WIDTH);
    uint64_t peak = snap_peak(page->analysis), floors[CURVE_WIDTH];
    uint64_t bottom = peak, top = page->analysis->growth.rises.count ? 0 : peak;
    for (size_t column = 0; column < width; column++) {
        floors[column] = peak;
        for (size_t i = column * count / width; i < (column + 1) * count / width; i++)
            floors[column] = min_u64(floors[column], levels[i]);
        bottom = min_u64(bottom, floors[column]);
        top = max_u64(top, floors[column]);
    }
    text_put(page->out, INDENT);
    for (size_t column = 0; column < width; column++)
        text_put(page->out, bars[(floors[column] - bottom) / ((top - bottom) / COUNT_OF(bars) + 1)]);
    text_printf(page->out, "  %s → %s in use, peak %s\n", BYTES(levels[0]), BYTES(levels[count - 1]), BYTES(peak));
}

static void put_headline(const struct page *page)
{
    const struct snap_growth *growth = &page->analysis->growth;
    struct text *out = page->out;
    size_t device = page->analysis->index;
    text_printf(out, "%scaulk: ", page->bold);
    if (growth->verdict == SNAP_GROWING)
        text_printf(out, "memory on cuda:%zu is growing by %s a step (%s steps)", device, BYTES(growth->per_step),
                    COUNT(growth->steps));
    else if (growth->verdict == SNAP_STEADY)
        text_printf(out, "memory on cuda:%zu is steady (%s steps)", device, COUNT(growth->steps));
    else if (growth->doubt == SNAP_NO_HISTORY)
        text_printf(out, "%s is allocated on cuda:%zu; the snapshot has no history, so growth cannot be judged",
                    BYTES(page->analysis->reserve.allocated), device);
    else
        text_printf(out, "cannot tell whether memory on cuda:%zu grows: ", device);

    if (growth->doubt == SNAP_NO_STEPS) text_put(out, "no repeating step shows in the history");
    if (growth->doubt == SNAP_FEW_STEPS) text_printf(out, "the history has only %zu steps", growth->steps);
    if (growth->doubt == SNAP_ONE_PASS)
        text_printf(out, "the history %s one pass over the model", growth->steps == 1 ? "shows only" : "may be only");
    if (growth->doubt == SNAP_LATE_RISE) text_put(out, "it rises only in the last steps");
    text_printf(out, "%s\n", page->plain);
    if (snap_has_history(page->analysis)) put_curve(page);
    if (growth->doubt == SNAP_ONE_PASS)
        text_put(out, INDENT "A rise from layer to layer is normal: activations wait for the backward pass.\n");
    if (growth->doubt == SNAP_LATE_RISE)
        text_printf(out, INDENT "Record about %s steps to see whether the rise goes on.\n", COUNT(2 * growth->steps));
    else if (growth->steps < SNAP_MIN_STEPS && growth->doubt != SNAP_NO_HISTORY)
        text_printf(out, INDENT "Record %d or more whole steps to get a verdict.\n", SNAP_MIN_STEPS);
}

static void put_rises(const struct page *page, const char *unit)
{
    const struct snap_growth *growth = &page->analysis->growth;
    size_t listed = min_u64(growth->rises.count, LISTED_LINES), others = growth->rises.count - listed;
    uint64_t rest = growth->per_step;
    for (size_t i = 0; i < listed; i++) {
        put_share(page, i ? "" : "made", growth->rises.at[i].per_step, unit, growth->rises.at[i].site);
        rest -= growth->rises.at[i].per_step;
    }
    if (others) put_fact(page, "", "%7s%s  %s more line%s", BYTES(rest), unit, COUNT(others), plural(others));
}

static void put_growth(const struct page *page)
{
    const struct snap_growth *growth = &page->analysis->growth;
    if (!growth->rises.count) return;
    if (growth->verdict == SNAP_GROWING) {
        text_printf(page->out, "\n%sleak[unexplained]%s: each step leaves memory behind, %s so far\n", page->red,
                    page->plain, BYTES(growth->bytes));
    } else {
        text_printf(page->out, "\n%ssuspect%s: %s has piled up, which is a leak only if it goes on\n", page->yellow,
                    page->plain, BYTES(growth->bytes));
    }
    put_rises(page, growth->doubt == SNAP_ONE_PASS ? " a repeat" : " a step");
    put_fact(page, "holder", "unknown: a snapshot cannot name the holder, only the line that allocated");
    put_fact(page, "next", "`caulk run train.py` can: it finds the variable and the line that keep the memory");
}

static void put_reserve_findings(const struct page *page)
{
    uint64_t fragmented = snap_fragmented_bytes(page->analysis), cached = snap_noteworthy_reserve(page->analysis);
    if (fragmented) {
        text_printf(page->out, "\n%swaste[heap-fragmented]%s: %s is free, but in pieces between live blocks\n",
                    page->yellow, page->plain, BYTES(fragmented));
        put_fact(page, "why", "a request needs one piece, and one live block keeps a whole segment reserved");
        put_defragment_fix(page);
    }
    if (cached)
        text_printf(page->out,
                    "\n%snote[allocator-reserve]%s: PyTorch keeps %s for reuse, which nvidia-smi shows as used\n",
                    page->cyan, page->plain, BYTES(cached));
}

static void put_free_memory(const struct page *page)
{
    const struct snap_reserve *reserve = &page->analysis->reserve;
    uint64_t free_bytes = reserve->free_in_split + reserve->free_in_whole;
    text_printf(page->out, "  %8s  free       ", BYTES(free_bytes));
    if (!free_bytes)
        text_put(page->out, "so empty_cache() cannot help\n");
    else if (!reserve->free_in_whole || !reserve->free_in_split)
        text_printf(page->out, "all of it %s", reserve->free_in_split ? "between live blocks" : "in unused segments");
    else
        text_printf(page->out, "%s in unused segments, %s between live blocks", BYTES(reserve->free_in_whole),
                    BYTES(reserve->free_in_split));
    if (!free_bytes) return;
    text_printf(page->out, "; largest piece %s\n%23s", BYTES(reserve->largest_free), "");
    if (reserve->releasable)
        text_printf(page->out, "empty_cache() would give %s back to the driver\n", BYTES(reserve->releasable));
    else
        text_put(page->out, "empty_cache() cannot give any of it back\n");
}

static void put_reserve(const struct page *page)
{
    const struct snap_reserve *reserve = &page->analysis->reserve;
    size_t live = reserve->blocks[SNAP_ALLOCATED];
    text_printf(page->out, "\n%sWhen the snapshot was taken%s\n", page->bold, page->plain);
    text_printf(page->out, "  %8s  reserved   from the driver, in %s %ssegment%s\n", BYTES(reserve->reserved),
                COUNT(reserve->segments), reserve->is_expandable ? "expandable " : "", plural(reserve->segments));
    text_printf(page->out, "  %8s  allocated  in %s live block%s", BYTES(reserve->allocated), COUNT(live),
                plural(live));
    if (reserve->allocated > reserve->requested)
        text_printf(page->out, ", of which %s is rounding", BYTES(reserve->allocated - reserve->requested));
    text_put(page->out, "\n");
    if (reserve->awaiting_free)
        text_printf(page->out, "  %8s  waiting    freed, but still in use on another stream\n",
                    BYTES(reserve->awaiting_free));
    put_free_memory(page);
}

static void put_closing(const struct snapshot *snapshot, struct text *out)
{
    bool has_history = false, has_rises = false, has_lines = snapshot->model.sites.count > SNAP_FIRST_REAL;
    vec_each (analysis, &snapshot->devices) {
        has_history |= snap_has_history(analysis);
        has_rises |= analysis->growth.rises.count > 0;
    }
    if (!has_history || !has_lines)
        text_printf(out, "\nTo see %s, call torch.cuda.memory._record_memory_history() at the program's start.",
                    has_lines     ? "the peak and growth"
                    : has_history ? "lines"
                                  : "lines and growth");
    if (!has_rises)
        text_put(out, "\nA snapshot shows where memory was allocated. `caulk run train.py` shows what keeps it.\n");
}

void snapshot_text(const struct snapshot *snapshot, bool colour, struct text *out)
{
    struct page page = {
        .out = out,
        .model = &snapshot->model,
        .shared_folder = snap_shared_folder(&snapshot->model),
        .bold = colour ? "\033[1m" : "",
        .red = colour ? "\033[1;31m" : "",
        .yellow = colour ? "\033[1;33m" : "",
        .cyan = colour ? "\033[36m" : "",
        .plain = colour ? "\033[0m" : "",
    };
    if (!snapshot->devices.count) text_put(out, "caulk: the snapshot is empty: PyTorch had no GPU memory\n");
    vec_each (analysis, &snapshot->devices) {
        if (page.analysis) text_put(out, "\n");
        page.analysis = analysis;
        if (analysis->oom.count) put_oom(&page);
        put_headline(&page);
        put_growth(&page);
        put_reserve_findings(&page);
        put_reserve(&page);
        if (analysis->lines.count && snapshot->model.sites.count > SNAP_FIRST_REAL) snap_put_table(&page);
    }
    put_closing(snapshot, out);
}
