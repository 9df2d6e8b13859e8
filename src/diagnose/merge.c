/* merge.c: one diagnosis for a run of several processes. */
#include "diagnose/diagnosis.h"

#include "base/util.h"

/* The process that the headline is about: the one that grows fastest, else the one that trains. */
static bool leads(const struct diagnosis *process, const struct diagnosis *run)
{
    if (!run->step_unit) return true;
    bool ran_out = process->ended == ENDED_OUT_OF_MEMORY && !process->signal;
    if (ran_out != run->leader_ran_out) return ran_out;
    if (process->verdict == VERDICT_GROWING || run->verdict == VERDICT_GROWING)
        return process->verdict == VERDICT_GROWING &&
               (run->verdict != VERDICT_GROWING || process->growth.bytes_per_step > run->growth.bytes_per_step);
    bool trains = process->steps && !str_starts(process->step_unit, "loop"),
         run_trains = run->steps && !str_starts(run->step_unit, "loop");
    if (trains != run_trains) return trains;
    bool is_main = str_is(process->process.role, "main"), run_is_main = str_is(run->process.role, "main");
    if (is_main != run_is_main)
        return is_main ? process->steps >= STEPS_FOR_A_VERDICT || !run->steps
                       : run->steps < STEPS_FOR_A_VERDICT && process->steps;
    return process->steps > run->steps;
}

static bool has_blind_spot(const struct diagnosis *run, const char *spot)
{
    vec_each (known, &run->blind_spots)
        if (str_is(*known, spot)) return true;
    return false;
}

static bool repeats_a_note(const struct diagnosis *run, const struct finding *note)
{
    vec_each (known, &run->findings)
        if (note->severity == SEVERITY_NOTE && str_is(known->title, note->title)) return true;
    return false;
}

void diagnosis_merge(struct diagnosis *run, struct diagnosis *process)
{
    if (!run->step_unit || str_is(process->process.role, "main")) {
        run->ended = process->ended;
        run->signal = process->signal;
        run->exception = process->exception;
    }
    if (leads(process, run)) {
        run->verdict = process->verdict;
        run->reason = process->reason;
        run->steps = process->steps;
        run->step_unit = process->step_unit;
        run->growth = process->growth;
        run->peak = process->peak;
        run->leader_ran_out = process->ended == ENDED_OUT_OF_MEMORY && !process->signal;
        run->process = process->process;
    }
    /* The batches that come and go in a loader's worker are no news. */
    bool has_news = str_is(process->process.role, "main") || !str_starts(process->step_unit, "loop");
    vec_each (finding, &process->findings)
        if (!repeats_a_note(run, finding) && (finding->severity != SEVERITY_NOTE || has_news))
            (void)vec_add(&run->findings, *finding);
    vec_each (device, &process->devices) (void)vec_add(&run->devices, *device);
    vec_each (spot, &process->blind_spots)
        if (!has_blind_spot(run, *spot)) (void)vec_add(&run->blind_spots, *spot);
    /* A launcher ends with an error of its own when one of its ranks runs out. */
    if (run->leader_ran_out && run->ended != ENDED_EXIT) run->ended = ENDED_OUT_OF_MEMORY;
    if (run->verdict == VERDICT_STEADY && run->blind_spots.count) {
        run->verdict = VERDICT_INCONCLUSIVE;
        run->reason = "no growth was found, but not everything could be seen";
    }
    arena_adopt(&run->arena, &process->arena);
    diagnosis_free(process);
}
