#include "cli/fix/search.h"

#include "base/units.h"
#include "base/util.h"
#include "cli/fix/attempt.h"
#include "report/report.h"

enum { MAX_FINDINGS = 8 };

static const struct finding *first_wanted(const struct diagnosis *diagnosis)
{
    vec_each (finding, &diagnosis->findings)
        if (search_wants(finding)) return finding;
    return NULL;
}

static const char *describe_run(struct arena *arena, const struct trial *trial)
{
    const struct finding *first = first_wanted(&trial->diagnosis);
    const struct location *at = first ? finding_place(first) : NULL;
    const char *what = !first ? verdict_name(trial->diagnosis.verdict)
                              : arena_printf(arena, "%s[%s]", report_severity(first->severity), first->cause);
    if (at && at->file) what = arena_printf(arena, "%s at %s", what, location_name(arena, at));
    if (trial->failure && !first) return trial->failure;
    return arena_printf(arena, "%s (%s step%s%s, %s)", what, COUNT(trial->diagnosis.steps),
                        plural(trial->diagnosis.steps),
                        trial->failure       ? ", then it failed"
                        : trial->was_stopped ? ", then stopped"
                                             : "",
                        units_seconds(trial->seconds).s);
}

int search_begin(struct search *search, struct err *err)
{
    struct trials *trials = &search->trials;
    struct trial *original = search_new_trial(search);
    search->original = search->best.trial = original;
    int result = trials_run_original(trials, original, err);
    if (result) return result;
    trials_tell(trials, false, describe_run(&search->arena, original));
    if (original->results.count || !first_wanted(&original->diagnosis)) return 0;

    trials->records_outputs = true;
    search->original = search->best.trial = original = search_new_trial(search);
    result = trials_run(trials, "as it is, recording the model's outputs, since there is no loss to compare",
                        &search->best.patch, &search->best.patch, original, err);
    if (!result) trials_tell(trials, false, "");
    return result;
}

static const struct finding *next_goal(const struct search *search)
{
    vec_each (finding, &search->best.trial->diagnosis.findings) {
        bool is_done = !search_wants(finding);
        vec_each (suggestion, &search->suggestions) is_done |= proof_is_same_fault(suggestion->finding, finding);
        if (!is_done) return finding;
    }
    return NULL;
}

/* A patch that frees large blocks and keeps small ones can leave the resident size growing as fast as before. A short
 * trial is too little for the diagnosis to call that a leak, but here the rate that it replaces is known. */
static void note_holes(struct search *search)
{
    const struct diagnosis *after = &search->best.trial->diagnosis;
    double in_use = 0;
    vec_each (finding, &after->findings) {
        if (search_wants(finding) && str_is(finding->cause, "heap-fragmented")) return;
        in_use += finding->bytes_per_step;
    }
    vec_each (cure, &search->cures) {
        double rate = proof_resident_growth(after, cure->finding) - in_use, cured = cure->finding->bytes_per_step;
        if (2 * rate < cured || rate > 2 * cured || rate * (double)after->steps < 12e6) continue;
        struct finding *holes = arena_alloc(&search->arena, 1, sizeof *holes);
        *holes = (struct finding){SEVERITY_LEAK, "heap-fragmented", "cpu", .bytes_per_step = rate};
        holes->title = arena_printf(&search->arena,
                                    "what is still kept stops malloc from reusing what is now freed, "
                                    "so the resident size grows by %s a step",
                                    BYTES(rate));
        holes->kept_at = cure->finding->kept_at;
        holes->fix = "write into one tensor allocated before the loop, or run with MALLOC_MMAP_THRESHOLD_=131072";
        (void)vec_add(&search->suggestions, (struct suggestion){holes});
        return;
    }
}

int search_for_cures(struct search *search, struct candidate *own, struct err *err)
{
    for (const struct finding *goal; (goal = next_goal(search));) {
        struct attempt attempt = {search, goal, .suggestion = {goal}, .err = err};
        size_t done = search->cures.count + search->suggestions.count;
        int result = 0;
        if (goal->ended_the_run)
            attempt.suggestion.obstacle = "the program fails here, so it has no results that a patch could be held to";
        else if (done < (own ? 1 : MAX_FINDINGS))
            result = attempt_cure(&attempt, own);
        if (result) return result;
        if (!attempt.best.trial) {
            (void)vec_add(&search->suggestions, attempt.suggestion);
            continue;
        }
        search->best = attempt.best;
        (void)vec_add(&search->cures, (struct cure){goal, attempt.best.title, attempt.best.remark});
    }
    /* A later patch may have cured an earlier finding as well. */
    size_t left = 0;
    vec_each (suggestion, &search->suggestions) {
        bool stays = false;
        vec_each (finding, &search->best.trial->diagnosis.findings)
            stays |= proof_is_same_fault(suggestion->finding, finding);
        if (stays) search->suggestions.at[left++] = *suggestion;
    }
    search->suggestions.count = left;
    note_holes(search);
    return 0;
}

void search_free(struct search *search)
{
    vec_each (trial, &search->kept) trial_free(*trial);
    vec_free(&search->kept);
    vec_free(&search->cures);
    vec_free(&search->suggestions);
    arena_free(&search->arena);
}
