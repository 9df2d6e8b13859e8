/* native_growth.c: growth that no census accounts for. It goes to the native caller that the malloc samples name, and
 * else is reported as unexplained. */
#include "diagnose/causes/rule.h"
#include "diagnose/natives.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/text.h"
#include "diagnose/keepers.h"

/* The qualified name in a C++ or Rust symbol, without its templates and arguments. Their standard libraries allocate
 * for everybody, so those have none. */
static const char *readable(const struct evidence *e, const char *symbol)
{
    if (str_starts(symbol, "_R") || str_starts(symbol, "__r") || str_starts(symbol, "_ZN5alloc")) return "";
    if (!str_starts(symbol, "_Z")) return str_starts(symbol, "__") ? symbol + 2 : symbol;
    struct text text = {0};
    const char *at = symbol + 2 + strspn(symbol + 2, "NKL");
    while (isdigit((unsigned char)*at)) {
        char *start;
        size_t length = strtoul(at, &start, 10);
        length = strnlen(start, length);
        bool is_rusts_hash = length == 17 && *start == 'h' && start[length] == 'E';
        if (!is_rusts_hash) text_printf(&text, "%s%.*s", text.count ? "::" : "", (int)length, start);
        at = start + length;
    }
    return text.count ? arena_take(e->arena, &text) : "";
}

static void advise_on_pytorch(const struct evidence *e, const struct rec_native *caller, struct finding *finding)
{
    uint64_t compiler = lines_that_compiles(e);
    bool keeps_graphs = compiler && (compiler == caller->site || natives_are_taken_by(e, caller, "3jit"));
    vec_each (other, &e->out->findings) keeps_graphs |= other->what.kind == FINDING_SCRIPT_CONSTANTS;
    if (natives_are_taken_by(e, caller, "profiler") || natives_are_taken_by(e, caller, "kineto")) {
        struct location profiler = keepers_profiler(e, &finding->kept_at);
        finding->what.kind = FINDING_PROFILER;
        finding->line_is_inferred = true;
        if (profiler.file) finding->kept_at = profiler;
    } else if (keeps_graphs) {
        finding->kept_at = evidence_location(e, compiler);
        finding_advise(e, finding, MESSAGE(REMEDY_TRACE_ONCE));
    } else if (natives_are_taken_by(e, caller, "cudnn")) {
        finding_advise(e, finding, natives_remedy_for_plans(e, caller));
    } else {
        bool is_onednn = natives_are_taken_by(e, caller, "dnnl") || natives_are_taken_by(e, caller, "ideep") ||
                         natives_are_taken_by(e, caller, "Xbyak");
        finding_advise(e, finding, MESSAGE(is_onednn ? REMEDY_FIX_SHAPES : REMEDY_INSIDE_PYTORCH));
    }
}

static void report_caller(const struct evidence *e, const struct rec_native *caller, struct trend rise)
{
    const char *library = natives_library(e, caller);
    const char *function = readable(e, trace_string(e->trace, caller->function));
    struct finding *finding =
        finding_add_rise(e, MESSAGE(FINDING_NATIVE_CALLER, .part = function, .type = library), rise);
    const char *path =
        say(e, "(native) %s%s%s", function, function[0] ? "() in " : "", library[0] ? library : "native code");
    finding_add_holder(e, finding, path);
    finding->kept_at = finding->allocated_at = evidence_location(e, caller->site);
    if (natives_is_pytorchs(e, caller)) {
        advise_on_pytorch(e, caller, finding);
        return;
    }
    finding->kept_in = libraries_line(e, caller->site);
    /* What an extension module returns is freed with its Python object, so the user has nothing to free. */
    if (str_starts(library, "tokenizers."))
        finding_advise(e, finding, MESSAGE(REMEDY_TOKENIZER_CACHE));
    else if (strstr(library, "sqlite"))
        finding_advise(e, finding, MESSAGE(REMEDY_SQLITE_IN_MEMORY));
    else if (strstr(library, ".cpython-") || strstr(library, ".abi3."))
        finding_advise(e, finding, MESSAGE(REMEDY_RENEW_NATIVE_OBJECT));
}

/* Whether the heaps were read often and late enough for their totals to show a rise. */
static bool were_heaps_read(const struct evidence *e)
{
    struct series readings = evidence_total(e, TOTAL_IN_USE);
    return series_floor(e->arena, readings, STRETCHES, 0).count > LEAST_GAINS &&
           2 * series_last(readings).step >= (double)e->steps;
}

/* Censuses are few, so one jump between two looks like a slope. And one is taken at each new height, so they show the
 * tops of teeth. */
static bool do_heaps_confirm(const struct evidence *e, struct trend rise)
{
    struct series kept = series_kept(e->arena, evidence_total(e, TOTAL_HEAPS));
    struct point last = series_last(kept);
    double half = (last.step - rise.onset) / 2, late = last.value - series_at(kept, last.step - half);
    bool has_teeth = 2 * series_largest_fall(e->totals[TOTAL_HIDDEN_HEAP]) >= rise.risen;
    return REACHES(has_teeth ? evidence_trend(e, TOTAL_HEAPS, 0).rate : late / half, MAIN_SHARE, rise.rate);
}

/* cuBLAS remembers its choice of kernel for a few thousand shapes. cuDNN calls it too, and keeps far more. */
static bool is_cublas(const struct evidence *e, const struct rec_native *caller)
{
    return (str_starts(natives_library(e, caller), "libcublas") ||
            str_starts(natives_library(e, caller), "libcuda.")) &&
           natives_are_taken_by(e, caller, "cublasLt") && !natives_are_taken_by(e, caller, "cudnn");
}

void cause_native_growth(const struct evidence *e, struct rises *rises)
{
    const struct holders *holders = &rises->holders;
    /* Each thread has its own state and its own caches in the interpreter and in PyTorch. */
    const struct handles *handles = &rises->beyond.handles;
    bool has_threads = handles->risen >= HANDLES_LEAKED && handles->kind == HANDLE_THREADS;
    double slack = handles->risen && handles->kind == HANDLE_THREADS ? THREAD_BYTES * handles->per_step : 0;
    double explained = rises->hidden_rate + rises->cycle_rate;
    vec_each (holder, holders)
        if (trend_goes_on(holder->trend)) slack += PAGE_ROUNDING * holder->rate;
    struct trend rise = evidence_trend(e, TOTAL_HIDDEN_HEAP, explained);
    const struct rec_native *caller = natives_heaviest(e);
    if (!trend_grows(rise) || rise.rate < fmax(LEAST_NATIVE_RATE + slack, explained / 2) ||
        rise.risen < LEAST_RISE_BYTES)
        return;
    if (were_heaps_read(e) && !do_heaps_confirm(e, rise)) return;
    if (has_threads && (!caller || natives_is_pytorchs(e, caller)) &&
        rise.rate < MOST_THREAD_BYTES * handles->per_step) {
        rises->thread_rate = rise.rate;
        return;
    }
    /* The rest came in jumps, as when a GPU's kernels are loaded on first use. */
    double steady = fmin(rise.risen, rise.rate * ((double)e->steps - rise.onset));
    bool is_named =
        caller && (EXCEEDS(caller->bytes, SMALL_SHARE, steady) || EXCEEDS(caller->site_bytes, LARGE_SHARE, steady));
    bool are_choices = is_named ? is_cublas(e, caller) : !REACHES(steady, LARGE_SHARE, rise.risen);
    if (e->trace->devices.count && are_choices && steady < BULK_BYTES) {
        finding_add(e, MESSAGE(FINDING_KERNEL_CHOICES, .bytes = to_u64(rise.risen)));
        rises->bounded_rate = rise.rate;
        return;
    }
    if (is_named && natives_is_simulated_card(e, caller)) {
        rises->bounded_rate = rise.rate;
        return;
    }
    /* Each socket or file has its buffers. */
    if (!is_named && handles->risen >= HANDLES_LEAKED && rise.rate < THREAD_BYTES * handles->per_step) return;
    /* That is a ring of small entries, so a larger rise is something else. */
    if (is_named && natives_are_taken_by(e, caller, "FlightRecorder") && natives_is_pytorchs(e, caller) &&
        rise.risen < HUGE_BYTES) {
        finding_add(e, MESSAGE(FINDING_FLIGHT_RECORDER, .bytes = to_u64(rise.risen)));
        rises->bounded_rate = rise.rate;
        return;
    }
    /* A little of PyTorch's own comes with most leaks of tensors and graphs, and goes with their cure. */
    double found = diagnosis_found_rate(e->out);
    if ((!is_named || natives_is_pytorchs(e, caller)) && !REACHES(rise.rate, NOTABLE_SHARE, found)) return;
    /* PyTorch's caches gain a little with each new stage of a model. */
    if (!is_named && (rise.gains < SURE_GAINS ? rise.risen < LARGE_BYTES : steady < LEAST_RISE_BYTES)) return;
    if (is_named)
        report_caller(e, caller, rise);
    else if (settings_named(&e->out->settings, "pyarrow", true))
        finding_advise(e, finding_add_rise(e, MESSAGE(FINDING_UNKNOWN_CALLER), rise), MESSAGE(REMEDY_SEEK_ARROW));
    else
        finding_add_rise(e, MESSAGE(FINDING_UNKNOWN_CALLER), rise);
}

static bool is_beyond(struct trend rise, double explained)
{
    return trend_grows(rise) && rise.risen >= LARGE_BYTES &&
           !EXCEEDS(fmax(LEAST_NATIVE_RATE, explained), LARGE_SHARE, rise.rate);
}

/* A trickle must not pass for the answer to a flood. */
static bool is_beside_the_point(const struct evidence *e, const struct finding *leak, struct trend rise)
{
    return leak->bytes_per_step > 0 && !leak->handles.risen &&
           !REACHES(diagnosis_found_rate(e->out), SMALL_SHARE, rise.rate);
}

/* Whether it only regains a height from which memory has fallen several times, as where each tooth is longer than the
 * last. */
static bool is_another_tooth(const struct evidence *e, struct trend rise)
{
    struct series in_use = evidence_total(e, TOTAL_IN_USE);
    double top = 0, highest = 0;
    size_t falls = 0;
    vec_each (point, &in_use) {
        if (point->step > rise.onset) break;
        bool has_fallen = 2 * (top - point->value) >= rise.risen;
        falls += has_fallen;
        top = has_fallen ? point->value : fmax(top, point->value);
        highest = fmax(highest, top);
    }
    return falls >= LEAST_GAINS && !EXCEEDS(series_last(in_use).value - highest, LARGE_SHARE, rise.risen);
}

void cause_unexplained(const struct evidence *e, struct rises *rises)
{
    const struct holders *holders = &rises->holders;
    double explained = rises->cycle_rate + rises->bounded_rate;
    vec_each (holder, holders) {
        if (trend_goes_on(holder->trend)) explained += holder->rate;
        if (holder->trend.shape == SHAPE_CYCLIC ||
            (holder->trend.shape == SHAPE_LEVELLED && !trend_breaks_off(&holder->trend, (double)e->steps)))
            explained += (double)holder->risen / (double)e->steps;
    }
    struct trend rise = evidence_trend(e, TOTAL_IN_USE, 0);
    vec_each (finding, &e->out->findings)
        if (finding->cause == CAUSE_CYCLE_UNCOLLECTED ||
            (finding->severity == SEVERITY_LEAK && !is_beside_the_point(e, finding, rise)))
            return;
    /* The tensors are read far more often than the heaps. */
    if (2 * evidence_tensor_teeth(e) >= rise.risen || trend_rest(e->totals[TOTAL_TENSORS], &rise))
        rise = evidence_trend(e, TOTAL_HEAPS, 0);
    /* Tensors that are turned into other objects add nothing. */
    struct series floor = series_floor(e->arena, e->totals[TOTAL_TENSORS], STRETCHES, 0);
    if (floor.count && REACHES(-series_slope(e->arena, floor).median, MOST, rise.rate) &&
        !is_beyond(evidence_trend(e, TOTAL_IN_USE, 0), explained) && were_heaps_read(e))
        return;
    bool is_unread = !is_beyond(rise, explained) && !were_heaps_read(e);
    if (is_unread) rise = evidence_trend(e, TOTAL_TENSORS, 0);
    if (is_beyond(rise, explained) && !is_another_tooth(e, rise)) {
        rise.rate -= explained;
        if (!cause_new_names(e, rise)) finding_add_rise(e, MESSAGE(FINDING_UNEXPLAINED), rise);
        return;
    }
    /* It may be a leak, or memory that malloc has yet to use again. Only the heaps' totals could tell. */
    rise = evidence_trend(e, TOTAL_OWN, 0);
    if (is_unread && is_beyond(rise, explained))
        verdict_doubt(e->out, MESSAGE(DOUBT_UNREAD_HEAP, .size = to_u64(rise.risen), .limit = 10 * e->steps));
}
