#include "cli/fix/cures.h"

#include <errno.h>

#include "base/units.h"
#include "base/util.h"

/* A fault may span a few lines, and curing each only hands the memory to the next. */
enum { MAX_LINES_OF_A_FAULT = 4 };
enum { MAX_FINDINGS = 8 };

/* The work on one finding, on top of the search's best version. */
struct attempt {
    struct search *search;
    const struct finding *goal;
    enum side side;
    struct version best; /* its trial is NULL until a candidate is proven */
    struct suggestion suggestion;
    struct err *err;
};

/* The original runs a second time only when there is a difference that its noise might explain. */
static int compare_with_original(struct search *search, struct version *version, struct err *err)
{
    for (;;) {
        version->sameness =
            proof_of_sameness(&search->arena, search->original, search->again, version->trial, version->reorders);
        if (version->sameness.holds || search->again) return 0;
        trials_tell(version->trial, false, "not the same results");
        struct trial *again = search_new_trial(search);
        struct variant variant = {"as it is, again, to learn its own noise"};
        int result = trials_run(&search->trials, &variant, again, err);
        if (result) return result;
        trials_tell(again, false, "");
        search->again = again;
    }
}

static int compare_reads(struct search *search, const struct candidate *candidate, const struct trial *trial,
                         const char **objection, struct err *err)
{
    trials_tell(trial, false, "the same results so far");
    struct variant variant = {"without that change, to compare every value that is read from it", &candidate->control};
    struct trial control;
    int result = trials_run(&search->trials, &variant, &control, err);
    if (!result) {
        trials_tell(&control, false, "");
        *objection = proof_of_reads(&search->arena, &control, trial);
    }
    trial_free(&control);
    return result;
}

static bool has_run(struct arena *arena, const struct trial *trial, size_t mark)
{
    return strstr(trial->ran, arena_printf(arena, "\n%zu\n", mark));
}

/* No program runs all of a package, and caulk applies no patch to one. So its lines that did not run are named for the
 * package's makers, where the user's own would stand in the way of the proof. */
static const char *unrun_in_package(struct arena *arena, const struct candidate *candidate, const struct trial *trial,
                                    const char *known)
{
    const char *last = "";
    for (size_t i = 0; i < candidate->mark_count; i++) {
        const char *place = candidate->package_marks[i], *line = str_after_last(place, ':');
        if (!place[0] || has_run(arena, trial, i) || str_is(place, last) || (known && str_ends(known, place))) continue;
        bool is_same_file = !strncmp(place, last, (size_t)(line - place));
        known = known ? arena_printf(arena, "%s, %s", known, is_same_file ? line : place) : place;
        last = place;
    }
    return known;
}

static const char *what_was_not_seen(struct arena *arena, const struct candidate *candidate, const struct trial *trial)
{
    if (candidate->needs_whole_run && trial->was_stopped) return candidate->needs_whole_run;
    for (size_t i = 0; i < candidate->mark_count; i++)
        if (!candidate->package_marks[i][0] && !has_run(arena, trial, i)) return candidate->marks[i];
    return NULL;
}

static const char *what_it_costs(struct search *search, const struct trial *trial)
{
    const struct trial *original = search->original;
    if (original->failure || trial->processor_seconds < 2 * original->processor_seconds + 3) return NULL;
    return arena_printf(&search->arena, "it takes %.1f times as long",
                        trial->processor_seconds / original->processor_seconds);
}

static void suggest(struct attempt *attempt, const struct candidate *candidate, const char *changes, bool was_measured)
{
    struct suggestion *suggestion = &attempt->suggestion;
    if (candidate->root || (suggestion->title && (suggestion->was_measured || !was_measured))) return;
    suggestion->obstacle = NULL;
    suggestion->title = candidate->title;
    suggestion->changes = changes;
    suggestion->was_measured = was_measured;
    suggestion->patch.count = 0;
    for (size_t i = 0; i < candidate->patch.count; i++) {
        struct changed_file file = candidate->patch.files[i];
        const struct changed_file *proven = patch_find(&attempt->search->best.patch, file.path);
        if (proven) file.before = proven->after;
        patch_set(&suggestion->patch, file);
    }
}

static void reject(struct attempt *attempt, const struct candidate *candidate, const struct trial *trial,
                   const char *reason)
{
    struct suggestion *suggestion = &attempt->suggestion;
    trials_tell(trial, false, arena_printf(&attempt->search->arena, "rejected: %s", reason));
    if (suggestion->rejection_count < MAX_REJECTIONS)
        suggestion->rejections[suggestion->rejection_count++] = (struct rejection){candidate->title, reason};
}

static double resident_growth(const struct attempt *attempt, const struct version *version)
{
    return proof_resident_growth(&version->trial->diagnosis, attempt->goal);
}

static bool reports_holes(const struct diagnosis *diagnosis)
{
    vec_each (finding, &diagnosis->findings)
        if (search_wants(finding) && finding->cause == CAUSE_HEAP_FRAGMENTED) return true;
    return false;
}

/* Whether the best candidate leaves the heap so still that no other could do noticeably better. What a device gets back
 * leaves no holes in it. */
static bool is_still(const struct attempt *attempt)
{
    const struct diagnosis *diagnosis = &attempt->best.trial->diagnosis;
    if (reports_holes(diagnosis)) return false;
    if (!str_is(attempt->goal->device, "cpu")) return true;
    double growth = resident_growth(attempt, &attempt->best);
    return growth <= attempt->goal->bytes_per_step / 10 || growth * (double)diagnosis->steps < 4e6;
}

static bool is_settled(const struct attempt *attempt)
{
    return attempt->best.trial && is_still(attempt) && !attempt->best.leaves_some;
}

/* One change that leaves no trace of the fault is better than two that each cure a part. */
static bool is_better(const struct attempt *attempt, const struct version *version)
{
    if (!attempt->best.trial) return true;
    if (version->leaves_some != attempt->best.leaves_some) return !version->leaves_some;
    return resident_growth(attempt, version) < 0.8 * resident_growth(attempt, &attempt->best);
}

static const char *join(struct arena *arena, const char *first, const char *second)
{
    return first && second && !str_is(first, second) ? arena_printf(arena, "%s; %s", first, second)
           : first                                   ? first
                                                     : second;
}

/* Whether the fault is now on a line that the candidate wrote. A second change to it would only hide the first. In the
 * user's own code, an edited line may take a second edit. */
static bool stays_on_new_line(const struct candidate *candidate, const struct location *old, const struct location *new)
{
    for (size_t i = 0; i < candidate->patch.count; i++) {
        const char *before = text_str(&candidate->patch.files[i].before);
        const char *after = text_str(&candidate->patch.files[i].after);
        if (strstr(after, new->code) && !strstr(before, new->code))
            return candidate->root || (old->file && strstr(after, old->code));
    }
    return false;
}

/* Whether the memory is now kept by another line, or has been let go and only waits for the collector. */
static bool is_handed_on(const struct attempt *attempt, const struct candidate *candidate, const struct finding *before,
                         const struct finding *after)
{
    const struct location *old = candidates_place(before, attempt->side), *new = candidates_place(after, attempt->side);
    if (!new->file) return false;
    if (after->cause == CAUSE_CYCLE_UNCOLLECTED && before->cause != after->cause) return true;
    return !(old->file && str_is(old->statement, new->statement)) &&
           !(after->cause == before->cause && stays_on_new_line(candidate, old, new));
}

/* Runs and judges one candidate. If the memory only moves to another line, *next is the finding there. */
static int try_candidate(struct attempt *attempt, const struct candidate *candidate, const struct finding *finding,
                         struct version *version, const struct finding **next)
{
    struct search *search = attempt->search;
    struct arena *arena = &search->arena;
    struct trial *trial = search_new_trial(search);
    *version = (struct version){.patch = candidate->patch,
                                .trial = trial,
                                .title = join(arena, version->title, candidate->title),
                                .remark = join(arena, version->remark, candidate->remark),
                                .root = candidate->root,
                                .unrun = version->unrun,
                                .is_callers_duty = candidate->is_callers_duty,
                                .reorders = version->reorders || candidate->reorders};
    struct variant variant = {candidate->title, &candidate->patch, &candidate->marked};
    int result = trials_run(&search->trials, &variant, trial, attempt->err);
    if (result) return result;
    struct remainder left = proof_of_memory(arena, &search->best.trial->diagnosis, attempt->goal, &trial->diagnosis);
    version->leaves_some = left.worst && left.worst->cause == attempt->goal->cause;
    bool has_moved = left.objection && left.worst && is_handed_on(attempt, candidate, finding, left.worst);
    const char *objection = trial->failure ? trial->failure : has_moved ? NULL : left.objection;
    if (objection) {
        reject(attempt, candidate, trial, objection);
        return 0;
    }

    result = compare_with_original(search, version, attempt->err);
    if (!version->sameness.holds) objection = join(arena, version->sameness.training, version->sameness.output);
    const char *doubt = objection ? NULL : what_was_not_seen(arena, candidate, trial);
    if (!objection && !doubt) doubt = what_it_costs(search, trial);
    if (!result && !objection && !doubt && candidate->records_reads)
        result = compare_reads(search, candidate, trial, &objection, attempt->err);
    if (result) return result;
    version->unrun = unrun_in_package(arena, candidate, trial, version->unrun);
    /* Other results refute a change, unless its rule knew that they are its price, as of truncated backpropagation. */
    if (objection && (!candidate->risk || left.objection || candidate->root)) {
        reject(attempt, candidate, trial, objection);
    } else if (objection || doubt) {
        const char *verdict = objection ? "it frees the memory, at a price" : "not proven";
        trials_tell(trial, false, arena_printf(arena, "%s: %s", verdict, objection ? objection : doubt));
        if (!left.objection)
            suggest(attempt, candidate, join(arena, candidate->risk, objection ? objection : doubt), true);
    } else if (has_moved) {
        trials_tell(trial, false,
                    arena_printf(arena, "the same results, but %s keeps the memory too",
                                 candidates_name_place(arena, left.worst, attempt->side)));
        *next = left.worst;
    } else {
        if (is_better(attempt, version)) attempt->best = *version;
        trials_tell(trial, true,
                    version->leaves_some ? "proven, but a little stays"
                    : is_still(attempt)  ? "proven"
                                         : arena_printf(arena, "proven, but the resident size grows by %s a step",
                                                        BYTES(resident_growth(attempt, version))));
    }
    return 0;
}

static int try_all(struct attempt *attempt, const struct candidates *candidates, const struct finding *finding,
                   const struct version *base, int depth);

/* NOLINTNEXTLINE(misc-no-recursion): at most MAX_LINES_OF_A_FAULT deep */
static int cure(struct attempt *attempt, const struct finding *finding, const struct version *base, int depth)
{
    struct search *search = attempt->search;
    struct candidates candidates;
    int result = candidates_find(&search->trials, &search->arena, finding, attempt->side, &base->patch, &candidates,
                                 attempt->err);
    if (!depth) attempt->suggestion.obstacle = candidates.obstacle;
    return result ? result : try_all(attempt, &candidates, finding, base, depth);
}

static int try_all(struct attempt *attempt, const struct candidates *candidates, const struct finding *finding,
                   const struct version *base, int depth)
{
    bool has_followed = depth + 1 >= MAX_LINES_OF_A_FAULT;
    int result = 0;
    for (size_t i = 0; i < candidates->count && !result && !is_settled(attempt); i++) {
        const struct candidate *candidate = &candidates->at[i];
        if (candidate->changes) {
            if (!depth) suggest(attempt, candidate, candidate->changes, false);
            continue;
        }
        struct version version = *base;
        const struct finding *next = NULL;
        result = try_candidate(attempt, candidate, finding, &version, &next);
        if (result || !next || has_followed) continue;
        has_followed = true;
        result = cure(attempt, next, &version, depth + 1);
    }
    return result;
}

static int attempt_cure(struct attempt *attempt, struct candidate *own)
{
    struct version base = attempt->search->best;
    base.title = base.remark = NULL;
    if (own) return try_all(attempt, &(struct candidates){own, 1}, attempt->goal, &base, MAX_LINES_OF_A_FAULT);
    return cure(attempt, attempt->goal, &base, 0);
}

static bool has_fault(const struct trial *trial, const struct finding *goal)
{
    vec_each (finding, &trial->diagnosis.findings)
        if (proof_is_same_fault(goal, finding)) return true;
    return false;
}

static void add_upstream(const struct attempt *attempt)
{
    struct search *search = attempt->search;
    const struct version *best = &attempt->best;
    struct upstream upstream = {attempt->goal,        best->title,
                                best->remark,         best->unrun,
                                best->root,           .before = search->best.trial,
                                .after = best->trial, .sameness = best->sameness};
    for (size_t i = 0; i < best->patch.count; i++)
        if (!patch_find(&search->best.patch, best->patch.files[i].path))
            patch_set(&upstream.patch, best->patch.files[i]);
    (void)vec_add(&search->upstreams, upstream);
}

static bool is_cured_upstream(const struct search *search, const struct finding *goal)
{
    vec_each (upstream, &search->upstreams)
        if (upstream->finding == goal || (has_fault(upstream->before, goal) && !has_fault(upstream->after, goal)))
            return true;
    return false;
}

static bool may_be_packages_fault(const struct attempt *users)
{
    return users->goal->kept_in.at.file && !users->best.is_callers_duty &&
           !is_cured_upstream(users->search, users->goal);
}

/* The user's side comes first, and the package's is proven without it. */
static int attempt_both_sides(struct attempt *attempt, struct candidate *own)
{
    struct attempt packages = *attempt;
    packages.side = SIDE_PACKAGE;
    int result = own && own->root ? 0 : attempt_cure(attempt, own);
    if (!result && (own ? own->root != NULL : may_be_packages_fault(attempt))) result = attempt_cure(&packages, own);
    if (packages.best.trial) add_upstream(&packages);
    attempt->suggestion.is_cured_upstream = is_cured_upstream(attempt->search, attempt->goal);
    struct suggestion *all = &attempt->suggestion;
    for (size_t i = 0; i < packages.suggestion.rejection_count && all->rejection_count < MAX_REJECTIONS; i++)
        all->rejections[all->rejection_count++] = packages.suggestion.rejections[i];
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
    if (reports_holes(after)) return;
    double in_use = diagnosis_found_rate(after);
    vec_each (cure, &search->cures) {
        double rate = proof_resident_growth(after, cure->finding) - in_use, cured = cure->finding->bytes_per_step;
        if (2 * rate < cured || rate > 2 * cured || rate * (double)after->steps < 12e6) continue;
        struct finding *holes = arena_alloc(&search->arena, 1, sizeof *holes);
        *holes = (struct finding){SEVERITY_LEAK, CAUSE_HEAP_FRAGMENTED, "cpu", .bytes_per_step = rate};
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

/* The proof of memory counts what is in use, which says nothing of the holes between it. */
static const char *remark_on(const struct attempt *attempt)
{
    struct arena *arena = &attempt->search->arena;
    if (is_still(attempt) || reports_holes(&attempt->best.trial->diagnosis)) return attempt->best.remark;
    return join(arena, attempt->best.remark,
                arena_printf(arena, "the resident size still grew by %s a step in its trial",
                             BYTES(resident_growth(attempt, &attempt->best))));
}

int cures_find(struct search *search, struct candidate *own, struct err *err)
{
    int result = 0;
    for (const struct finding *goal; (goal = next_goal(search));) {
        struct attempt attempt = {search, goal, .suggestion = {goal}, .err = err};
        size_t done = search->cures.count + search->suggestions.count;
        if (goal->ended_the_run)
            attempt.suggestion.obstacle = "the program fails here, so it has no results that a patch could be held to";
        else if (!result && done < (own ? 1 : MAX_FINDINGS))
            result = attempt_both_sides(&attempt, own);
        if (result && result != -EINTR) return result;
        if (result) attempt.suggestion.obstacle = "the search was interrupted";
        if (!attempt.best.trial) {
            (void)vec_add(&search->suggestions, attempt.suggestion);
            continue;
        }
        search->best = attempt.best;
        (void)vec_add(&search->cures, (struct cure){goal, attempt.best.title, remark_on(&attempt)});
    }
    /* A later patch may have cured an earlier finding as well. */
    size_t left = 0;
    vec_each (suggestion, &search->suggestions)
        if (has_fault(search->best.trial, suggestion->finding)) search->suggestions.at[left++] = *suggestion;
    search->suggestions.count = left;
    note_holes(search);
    return result;
}
