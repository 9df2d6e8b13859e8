/* native_growth.c: growth that no census accounts for. It goes to the native caller that the malloc samples name, and
 * else is reported as unexplained. */
#include "diagnose/causes/causes.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

#include "base/text.h"
#include "diagnose/doubts.h"
#include "diagnose/floors.h"

/* Totals are noisier than a holder's own count, so more is asked of them. */
enum { LEAST_RISE = 400000 };

/* The qualified name in a C++ symbol, without its templates and arguments. */
static const char *readable(const struct evidence *e, const char *symbol)
{
    if (!str_starts(symbol, "_Z")) return str_starts(symbol, "__") ? symbol + 2 : symbol;
    struct text text = {0};
    const char *at = symbol + 2 + strspn(symbol + 2, "NKL");
    while (isdigit((unsigned char)*at)) {
        char *start;
        size_t length = strtoul(at, &start, 10);
        length = strnlen(start, length);
        text_printf(&text, "%s%.*s", text.count ? "::" : "", (int)length, start);
        at = start + length;
    }
    return text.count ? arena_take(e->arena, &text) : symbol;
}

/* The caller with the most live memory, when samples were last written. */
static const struct rec_native *heaviest_caller(const struct evidence *e)
{
    const struct rec_native *best = NULL;
    vec_each (caller, &e->trace->natives)
        if (!best || caller->tick > best->tick || caller->bytes > best->bytes) best = caller;
    return best;
}

static const char *describe(const struct evidence *e, const struct rec_native *caller)
{
    const char *library = str_after_last(trace_string(e->trace, caller->library), '/');
    const char *function = readable(e, trace_string(e->trace, caller->function));
    return function[0] ? say(e, "%s() in %s", function, library) : say(e, "%s", library[0] ? library : "native code");
}

static void report_native(const struct evidence *e, const struct rec_native *caller, struct rise rise)
{
    struct finding *finding = finding_add(e, SEVERITY_LEAK, caller ? "native-growth" : "unexplained");
    finding->bytes = to_u64(rise.bytes);
    finding->bytes_per_step = rise.rate;
    finding_fact(e, finding, "holds",
                 "%s from malloc since step %s, which no tensor, node or Python object accounts for", BYTES(rise.bytes),
                 COUNT(to_u64(rise.onset)));
    if (!caller) {
        finding->title = "memory grows, and its holder was not found";
        finding->fix = "run for more steps, so that more censuses and samples of malloc can be taken";
        return;
    }
    const char *who = describe(e, caller);
    finding->title = say(e, "memory taken by %s is never freed", who);
    finding_add_holder(e, finding, say(e, "(native) %s", who));
    finding->kept_at = finding->allocated_at = evidence_location(e, caller->site);
    finding->remark = "the native code is called from here";
    if (strstr(who, "libtorch") || strstr(who, "dnnl")) {
        finding->fix =
            "pad inputs to a few fixed shapes, or set ONEDNN_PRIMITIVE_CACHE_CAPACITY=0 and LRU_CACHE_CAPACITY=1";
        finding->fix_reason = "the usual cause inside PyTorch is a cache with an entry for each new shape";
    } else {
        finding->fix = "release what this call returns, with the library's own free or close function";
    }
}

static struct finding *add_unexplained(const struct evidence *e, struct rise rise, double explained, const char *title)
{
    struct finding *finding = finding_add(e, SEVERITY_LEAK, "unexplained");
    finding->bytes = to_u64(rise.bytes);
    finding->bytes_per_step = rise.rate - explained;
    finding->title = title;
    finding_fact(e, finding, "holds", "%s since step %s", BYTES(rise.bytes), COUNT(to_u64(rise.onset)));
    return finding;
}

static void report_hidden_tensors(const struct evidence *e, const struct holders *holders)
{
    double explained = 0;
    for (const struct holder *holder = holders->at; holder < holders->at + holders->count; holder++)
        if (retention_group(holder->r, holder->vertex)->flags & GROUP_BEYOND) explained += holder->rate;
    vec_each (finding, &e->out->findings)
        if (finding->holder_count && str_starts(finding->holders[0], "(")) explained += finding->bytes_per_step;
    struct rise rise = floors_rise(e, TOTAL_HIDDEN_TENSORS, 0);
    if (!rise.lasts || rise.rate < fmax(LEAST_NATIVE_RATE, 2 * explained) || rise.bytes < LEAST_RISE) return;
    if (2 * floors_tensor_teeth(e) >= rise.bytes) return;

    const struct rec_row *heaviest = NULL;
    const struct census *last = e->retentions[e->census_count - 1].census;
    for (uint64_t i = 0; i < last->head.rows; i++)
        if (!heaviest || last->rows[i].unreached_bytes > heaviest->unreached_bytes) heaviest = &last->rows[i];
    struct finding *finding =
        add_unexplained(e, rise, explained, "tensors pile up, and no Python object that holds them was found");
    finding->allocated_at = evidence_location(e, heaviest ? heaviest->site : 0);
    finding->fix = "look for an extension or a TorchScript object that is given these tensors";
}

void cause_native_growth(const struct evidence *e, const struct holders *holders, double explained)
{
    report_hidden_tensors(e, holders);
    /* malloc rounds a block of 128 kB or more up to whole pages, which no census counts. */
    double slack = 0;
    for (const struct holder *holder = holders->at; holder < holders->at + holders->count; holder++)
        if (holder->shape == SHAPE_GROWING || holder->shape == SHAPE_SLOWING) slack += holder->rate / 30;
    struct rise rise = floors_rise(e, TOTAL_HIDDEN_HEAP, explained);
    const struct rec_native *caller = heaviest_caller(e);
    if (!rise.lasts || rise.rate < fmax(LEAST_NATIVE_RATE + slack, explained / 2) || rise.bytes < LEAST_RISE) return;
    report_native(e, caller && 20 * (double)caller->bytes > rise.bytes ? caller : NULL, rise);
}

static bool is_beyond(struct rise rise, double explained)
{
    return rise.lasts && rise.rate >= fmax(4 * LEAST_NATIVE_RATE, 4 * explained) && rise.bytes >= 10 * LEAST_RISE;
}

/* It may be a leak, or memory that malloc has yet to use again. Only the heaps' totals could tell. */
static void doubt_resident_rise(const struct evidence *e, double explained)
{
    struct rise rise = floors_rise(e, TOTAL_OWN, 0);
    if (is_beyond(rise, explained))
        doubts_add(e, say(e,
                          "the resident size rose by %s, and the heap is too large to be read often in so short a "
                          "run; run for %s steps",
                          BYTES(rise.bytes), COUNT(10 * e->steps)));
}

void cause_unexplained(const struct evidence *e, const struct holders *holders, double explained)
{
    for (const struct holder *holder = holders->at; holder < holders->at + holders->count; holder++) {
        if (holder->shape == SHAPE_GROWING || holder->shape == SHAPE_SLOWING) explained += holder->rate;
        if (holder->shape == SHAPE_CYCLIC ||
            (holder->shape == SHAPE_LEVELLED && !course_breaks_off(&holder->course, (double)e->steps)))
            explained += (double)holder->risen / (double)e->steps;
    }
    vec_each (finding, &e->out->findings)
        if (finding->severity == SEVERITY_LEAK || str_is(finding->cause, "cycle-uncollected")) return;
    struct rise rise = floors_rise(e, TOTAL_IN_USE, 0);
    if (2 * floors_tensor_teeth(e) >= rise.bytes) rise = floors_rise(e, TOTAL_HEAPS, 0);
    bool is_unread = !is_beyond(rise, explained) && !floors_follow_heaps(e);
    if (is_unread) rise = floors_rise(e, TOTAL_TENSORS, 0);
    if (is_beyond(rise, explained))
        add_unexplained(e, rise, explained, "memory grows, and its holder was not found");
    else if (is_unread)
        doubt_resident_rise(e, explained);
}
