#include "cli/fit/measure.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/err.h"
#include "base/folders.h"
#include "base/units.h"
#include "base/util.h"
#include "cli/child.h"
#include "cli/simulate/notes.h"
#include "report/terminal.h"

/* The optimizer's state is there from the second step, and the longest batch comes in the third. */
enum { LEAST_STEPS = 4, SECONDS_TO_HANG = 900, STEPS_OF_A_JOB = 10000 };
/* A little of the room is always lost in the allocator's holes. */
#define USABLE_SHARE 0.985

/* steer_test takes no context. */
static struct bounds current;
static uint64_t current_card;

static bool has_run_enough(const struct diagnosis *run, uint64_t steps, double seconds)
{
    bool has_burst = current_card && run->verdict == VERDICT_GROWING && run->peak.moment.bytes > 2 * current_card;
    return (has_burst && steps >= STEPS_ADVISED) || (steps >= current.least_steps && seconds >= current.seconds);
}

static bool never(const struct diagnosis *run, uint64_t steps, double seconds)
{
    (void)run, (void)steps, (void)seconds;
    return false;
}

static double fact(const char *facts, const char *key)
{
    for (const char *at = facts; (at = strstr(at, key)); at++)
        if ((at == facts || at[-1] == '\n') && at[strlen(key)] == ' ') return strtod(at + strlen(key), NULL);
    return 0;
}

static struct tally read_tally(struct sandbox *sandbox, struct arena *arena)
{
    const char *facts = folders_get_file(arena, sandbox_path(sandbox, "fit-facts"), MB).at;
    return (struct tally){
        .work = fact(facts, "work"),
        .pace = fact(facts, "pace"),
        .samples = to_u64(fact(facts, "samples")),
        .rows = to_u64(fact(facts, "rows")),
        .hastened_step = to_u64(fact(facts, "hastened")),
        .items_seen = to_u64(fact(facts, "items_seen")),
        .items = to_u64(fact(facts, "items")),
        .had_longest = fact(facts, "had_longest") > 0,
        .has_evaluated = fact(facts, "evaluated") > 0,
        .peak_is_evaluation = fact(facts, "peak_is_evaluation") > 0,
        .is_half = fact(facts, "is_half") > 0,
        .ended_at_saving = fact(facts, "ended_at_saving") > 0,
    };
}

static int read_card(struct sandbox *sandbox, struct arena *arena, struct measure *m, struct err *err)
{
    const struct trial *trial = m->trial;
    const char *notes = sandbox_path(sandbox, "card/notes");
    struct card_outcome outcome;
    int result = card_read_outcome(sandbox_path(sandbox, "card"), &outcome, err);
    if (!result && outcome.unsupported_count && trial->number == 1)
        result = err_set(err, -ENOTSUP, "the program called %s, which the simulated card does not support",
                         outcome.unsupported[0]);
    if (!result && (trial->was_stopped || trial->was_cut))
        result = child_run_script(arena, "card/unreached.py", notes, NULL, &(struct value *){NULL}, err);
    if (result) return result;
    if (outcome.unsupported_count) m->outcome = FIT_FAILS;
    m->demand = machine_demand(&outcome, &trial->diagnosis);
    m->unreached = notes_read(arena, notes, "unreached");
    struct remarks assumed = notes_read(arena, notes, "assumed");
    vec_each (remark, &assumed) m->is_exact &= !strstr(remark->what, "not computed") && !strstr(remark->what, "zeros");
    /* A part of the doubt grows with the peak, which on the real card is at most its size. */
    uint64_t bytes = sandbox->machine.card.bytes;
    m->demand.doubt = excess(m->demand.doubt, excess(m->demand.reserved + m->demand.outside, bytes) / 200);
    /* So does that of a library's workspace. */
    m->room = excess(bytes, m->demand.outside + min_u64(m->demand.doubt, bytes / 2));
    m->has_filled_host = diagnosis_died(&trial->diagnosis) && !trial->was_cut && !m->demand.refused;
    return 0;
}

static void read_machine(struct measure *m)
{
    const struct diagnosis *run = &m->trial->diagnosis;
    vec_each (device, &run->devices) {
        m->demand.reserved = max_u64(m->demand.reserved, device->peak_reserved);
        m->demand.allocated = max_u64(m->demand.allocated, device->peak_allocated);
    }
    if (!run->peak.moment.device) {
        uint64_t resident = max_u64(run->growth.resident, run->peak.moment.resident);
        m->demand.reserved = max_u64(resident, max_u64(run->growth.peak_in_use, run->proportional_bytes));
        m->demand.allocated = run->peak.moment.bytes;
    }
    m->room = run->peak.tensor_room;
}

static bool will_outgrow(const struct measure *m)
{
    const struct diagnosis *run = &m->trial->diagnosis;
    vec_each (finding, &run->findings)
        if ((finding->severity == SEVERITY_LEAK || finding->is_suspect) && run->peak.is_known &&
            str_is(finding->device, run->peak.device) && m->room &&
            finding->bytes_per_step * STEPS_OF_A_JOB > (double)excess(m->room, m->demand.allocated))
            return true;
    return false;
}

static enum fit_outcome judge(const struct measure *m, const struct sandbox *sandbox)
{
    const struct trial *trial = m->trial;
    const struct diagnosis *run = &trial->diagnosis;
    bool is_simulated = sandbox->machine.card_option, has_failure = false;
    vec_each (device, &run->devices) has_failure |= device->failures > 0;
    bool was_cut_in_time = trial->was_cut && (m->tally.ended_at_saving || run->steps >= LEAST_STEPS);
    bool went_well = !trial->failure || was_cut_in_time;
    /* On a real card, cuDNN makes requests that may fail. On a simulated one, each failure was the program's to catch.
     */
    if ((diagnosis_died(run) && !trial->was_cut) || (has_failure && (is_simulated || !went_well))) return FIT_TOO_LARGE;
    if (!went_well || m->outcome == FIT_FAILS) return FIT_FAILS;
    if (sandbox->is_unlimited && m->demand.reserved > m->room) return FIT_TOO_LARGE;
    return !m->is_whole && will_outgrow(m) ? FIT_GROWS : FIT_FITS;
}

static bool leaks_in_training(const struct measure *m)
{
    const struct diagnosis *run = &m->trial->diagnosis;
    const struct finding *leak = diagnosis_first(run, SEVERITY_LEAK);
    return leak && str_is(leak->device, run->peak.device) && m->load.highest != MOMENT_EVALUATION &&
           REACHES(leak->bytes, LARGE_SHARE, run->peak.moment.bytes);
}

static void take_load(struct measure *m)
{
    const struct peak *peak = &m->trial->diagnosis.peak;
    m->load = peak->load;
    if (m->tally.peak_is_evaluation) load_take_as_evaluation(&m->load);
    if (peak->moment.device && leaks_in_training(m)) load_take_as_leaking(&m->load, m->demand.allocated);
    if (peak->moment.device) load_raise(&m->load, m->demand.allocated);
    if (peak_is_fragmented(peak->stranded, peak->moment.requested, peak->moment.bytes))
        m->load.at[m->load.highest][PORTION_STRANDED] = peak->stranded;
}

static int run_once(struct search *search, const struct variant *variant, struct measure *m, struct err *err)
{
    struct sandbox *sandbox = &search->trials.sandbox;
    struct arena *arena = &search->arena;
    struct trial *trial = search_new_trial(search);
    *m = (struct measure){trial, .is_exact = true};
    int result = trials_run(&search->trials, variant, trial, err);
    if (result) return result;
    m->tally = read_tally(sandbox, arena);
    m->survey = folders_get_file(arena, sandbox_path(sandbox, "fit-survey.json"), MAX_SOURCE_SIZE);
    m->is_whole = !trial->was_stopped && !trial->was_cut && !m->tally.hastened_step;
    if (sandbox->machine.card_option)
        result = read_card(sandbox, arena, m, err);
    else
        read_machine(m);
    m->outcome = judge(m, sandbox);
    take_load(m);
    m->room = to_u64(USABLE_SHARE * (double)m->room);
    return result;
}

static const char *const *with_own_variable(struct arena *arena, const char *const *given, struct bounds bounds)
{
    size_t count = 0;
    while (given && given[count]) count++;
    const char **all = (const char **)arena_alloc(arena, count + 2, sizeof *all);
    for (size_t i = 0; i < count; i++) all[i] = given[i];
    all[count] = arena_printf(arena, "CAULK_FIT=%" PRIu64, bounds.steps || bounds.to_end ? 0 : bounds.least_steps);
    return all;
}

int measure_run(struct search *search, struct variant variant, struct bounds bounds, bool is_unlimited,
                struct measure **out, struct err *err)
{
    struct trials *trials = &search->trials;
    struct sandbox *sandbox = &trials->sandbox;
    const struct card *card = &sandbox->machine.card;
    struct measure *m = *out = arena_alloc(&search->arena, 1, sizeof *m);
    bounds.least_steps = max_u64(bounds.least_steps, LEAST_STEPS);
    current = bounds;
    current_card = card->bytes;
    trials->last_step = bounds.steps;
    trials->patience = bounds.steps || bounds.to_end ? 0 : SECONDS_TO_HANG;
    variant.environment = with_own_variable(&search->arena, variant.environment, bounds);
    variant.is_enough = bounds.steps || bounds.to_end ? never : has_run_enough;
    variant.ignores_files = true;
    sandbox->is_unlimited = is_unlimited && sandbox->machine.card_option;
    sandbox->withheld = sandbox->is_unlimited ? 0 : card->context_bytes / 2 + card->bytes / 200;
    int result = run_once(search, &variant, m, err);
    /* How much is in doubt depends on the libraries that the program turned out to call. */
    if (!result && !sandbox->is_unlimited && m->outcome < FIT_TOO_LARGE && m->demand.doubt > sandbox->withheld &&
        m->demand.reserved + m->demand.outside + m->demand.doubt > card->bytes) {
        trials_tell(m->trial, false, "too close to tell, so again with less room");
        sandbox->withheld = m->demand.doubt;
        result = run_once(search, &variant, m, err);
    }
    return result;
}

struct course measure_course(const struct measure *m)
{
    return (struct course){&m->trial->results, &m->trial->diagnosis.settings, m->tally.samples, m->is_exact,
                           m->tally.is_half};
}

const char *measure_outcome(struct arena *arena, const struct measure *m)
{
    const struct trial *trial = m->trial;
    const char *seconds = arena_printf(arena, "%s", units_seconds(trial->seconds).s);
    if (m->outcome == FIT_FAILS) return trial->failure ? trial->failure : "it calls what the simulated card lacks";
    if (m->has_filled_host) return arena_printf(arena, "out of the host's memory (%s)", seconds);
    if (m->outcome == FIT_TOO_LARGE && (trial->failure || m->demand.reserved <= m->room || m->load.is_partial))
        return arena_printf(arena, "out of memory (%s)", seconds);
    const char *verb = m->outcome == FIT_FITS ? "fits in" : m->outcome == FIT_GROWS ? "still growing at" : "needs";
    return arena_printf(arena, "%s %s (%s)", verb, BYTES(m->demand.reserved), seconds);
}

int measure_check(struct search *search, const struct measure *m, struct err *err)
{
    struct sandbox *sandbox = &search->trials.sandbox;
    if (m->outcome != FIT_FAILS && sandbox->machine.card_option && !m->demand.reserved && !m->demand.refused)
        return err_set(err, -EINVAL, "the program put nothing on the card");
    if (m->outcome != FIT_FAILS) return 0;
    trials_show_errors(m->trial);
    const char *refused = isolation_refused(&sandbox->isolation);
    if (refused)
        return err_set(err, -1, "the program fails in a trial, which refused %s; `--allow-network` permits it",
                       refused);
    return err_set(err, -1, "the program fails, and not for lack of memory");
}
