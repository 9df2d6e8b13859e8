#include "cli/attach/roster.h"

#include <errno.h>
#include <limits.h>
#include <unistd.h>

#include "base/seconds.h"
#include "base/util.h"
#include "cli/attach/refusal.h"

#define FIRST_KNOCK_PAUSE 0.25
#define SECONDS_OF_SLEEP 0.05 /* of processor time: a process that has used less cannot have made much */
#define SECONDS_FOR_A_STEP 2.0
#define SECONDS_TO_LEAVE 10.0
enum { KNOCK_DOUBLINGS = 6, MAX_WITHDRAWALS = 4 };

static struct outpost *outpost_of(const struct roster *roster, const struct entrant *entrant)
{
    return entrant->outpost ? &roster->outposts.at[entrant->outpost - 1] : NULL;
}

static void refuse(struct roster *roster, struct entrant *entrant, const char *why)
{
    entrant->standing = STANDING_REFUSED;
    entrant->remark = arena_printf(&roster->arena, "%s", why);
}

static void refuse_for(struct roster *roster, struct entrant *entrant, int code)
{
    struct err err;
    refusal_explain(&entrant->remote, code, &err);
    refuse(roster, entrant, err.message);
}

static size_t find_outpost(const struct roster *roster, const struct remote *remote)
{
    uint64_t key = outpost_key(remote);
    for (size_t i = 0; i < roster->outposts.count; i++)
        if (roster->outposts.at[i].key == key) return i + 1;
    return 0;
}

static bool shares_ids(const struct remote *a, const struct remote *b)
{
    return remote_namespace(a->pid, "pid") == remote_namespace(b->pid, "pid");
}

static int add_outpost(struct roster *roster, struct entrant *entrant, struct err *err)
{
    struct outpost outpost;
    pid_t first_pid = (shares_ids(&roster->root, &entrant->remote) ? &roster->root : &entrant->remote)->id.inner_pid;
    int result = outpost_open(&outpost, &roster->arena, &entrant->remote, roster->package, first_pid, err);
    if (result) return result;
    (void)vec_add(&roster->outposts, outpost);
    entrant->outpost = roster->outposts.count;
    return outpost_stop_at(&outpost, roster->last_step, err);
}

static void read_answer(struct roster *roster, struct entrant *entrant)
{
    char answer[PATH_MAX + 16];
    const struct outpost *outpost = outpost_of(roster, entrant);
    if (!outpost || !outpost_read_answer(outpost, entrant->remote.id.inner_pid, answer, sizeof answer)) return;
    if (str_starts(answer, "failed ")) {
        refuse(roster, entrant, answer + strlen("failed "));
    } else if (str_starts(answer, "shared ")) {
        entrant->standing = STANDING_SHARED;
        entrant->remark = arena_printf(&roster->arena, "%s", answer + strlen("shared "));
    } else if (answer[0] || entrant->standing != STANDING_INSIDE) {
        entrant->standing = answer[0] ? STANDING_INSIDE : STANDING_COMING;
    }
}

static void examine(struct roster *roster, struct entrant *entrant, const struct images *images, double now)
{
    struct err err;
    remote_identify(&entrant->remote, entrant->remote.pid);
    int result = remote_open(&entrant->remote);
    if (result == -ESRCH || result == -ENOENT) return;
    if (result) {
        refuse_for(roster, entrant, result);
        return;
    }
    result = interpreter_find(&entrant->interpreter, &entrant->remote, images, &err);
    entrant->outpost = result ? 0 : find_outpost(roster, &entrant->remote);
    if (!result && !entrant->outpost) result = add_outpost(roster, entrant, &err);
    if (result == -EAGAIN) {
        remote_close(&entrant->remote);
        entrant->libraries_seen = 0;
    } else if (result) {
        refuse(roster, entrant, err.message);
    } else {
        entrant->standing = STANDING_WANTED;
        entrant->since = now;
        entrant->seconds_before = remote_seconds(entrant->remote.pid);
    }
}

/* A process whose map is closed to caulk may well have PyTorch. */
static void look_for_torch(struct roster *roster, struct entrant *entrant, double now)
{
    if (entrant->status.libraries == entrant->libraries_seen) return;
    entrant->libraries_seen = entrant->status.libraries;
    struct images images;
    if (!images_list(&images, entrant->remote.pid) || images_include(&images, "libc10.so"))
        examine(roster, entrant, &images, now);
    images_free(&images);
}

static bool is_stopped(const struct entrant *entrant)
{
    return entrant->status.state == 'T';
}

static void knock(struct roster *roster, struct entrant *entrant, double now)
{
    if (now < entrant->next_knock || is_stopped(entrant)) return;
    struct interpreter *interpreter = &entrant->interpreter;
    int result = interpreter_knock(interpreter, &entrant->remote, outpost_of(roster, entrant)->knock);
    if (result && result != -EAGAIN && result != -ESRCH) refuse_for(roster, entrant, result);
    entrant->next_knock =
        seconds_on(CLOCK_MONOTONIC) + FIRST_KNOCK_PAUSE * (1 << min_u64(interpreter->knocks, KNOCK_DOUBLINGS));
}

static void advance(struct roster *roster, struct entrant *entrant, double now)
{
    if (entrant->standing == STANDING_PLAIN) look_for_torch(roster, entrant, now);
    if (entrant->standing == STANDING_NEW) entrant->standing = STANDING_PLAIN;
    if (entrant->standing >= STANDING_WANTED && entrant->standing <= STANDING_INSIDE) read_answer(roster, entrant);
    if (entrant->standing == STANDING_WANTED) knock(roster, entrant, now);
}

static void forget(struct roster *roster, struct entrant *entrant)
{
    if (entrant->outpost) outpost_forget_answer(outpost_of(roster, entrant), entrant->remote.id.inner_pid);
    remote_close(&entrant->remote);
}

static void note_process(pid_t pid, const struct proc_status *status, void *context)
{
    struct roster *roster = context;
    if (pid == getpid() || status->state == 'Z') return;
    struct entrant *known = NULL, entrant = {0};
    vec_each (other, &roster->entrants)
        if (other->remote.pid == pid) known = other;
    if (!known && remote_identify(&entrant.remote, pid) && vec_add(&roster->entrants, entrant))
        known = vec_last(&roster->entrants);
    if (!known) return;
    /* After an exec it is another program. */
    if (known->remote.memory >= 0 && !remote_is_there(&known->remote)) {
        forget(roster, known);
        *known = (struct entrant){known->remote};
    }
    known->status = *status;
    known->is_alive = true;
}

static void call_the_roll(struct roster *roster)
{
    struct proc_status status;
    vec_each (entrant, &roster->entrants) entrant->is_alive = false;
    roster->has_lost_root = roster->has_lost_root || !proc_read_status(roster->root.pid, &status);
    if (!roster->has_lost_root) {
        note_process(roster->root.pid, &status, roster);
        proc_each_descendant(roster->root.pid, note_process, roster);
    }
    size_t kept = 0;
    vec_each (entrant, &roster->entrants) {
        /* One that has lost its parent is still the job's. */
        if (!entrant->is_alive && remote_is_there(&entrant->remote))
            entrant->is_alive = proc_read_status(entrant->remote.pid, &entrant->status);
        if (entrant->is_alive)
            roster->entrants.at[kept++] = *entrant;
        else
            forget(roster, entrant);
    }
    roster->entrants.count = kept;
}

void roster_update(struct roster *roster)
{
    call_the_roll(roster);
    memset(roster->counts, 0, sizeof roster->counts);
    vec_each (entrant, &roster->entrants) {
        advance(roster, entrant, seconds_on(CLOCK_MONOTONIC));
        roster->counts[entrant->standing]++;
    }
}

const struct entrant *roster_first(const struct roster *roster, enum standing standing)
{
    vec_each (entrant, &roster->entrants)
        if (entrant->standing == standing) return entrant;
    return NULL;
}

const char *roster_obstacle(const struct entrant *entrant)
{
    if (entrant->standing == STANDING_REFUSED) return entrant->remark;
    if (entrant->standing == STANDING_SHARED) return "another caulk is watching it";
    if (entrant->standing != STANDING_WANTED && entrant->standing != STANDING_COMING) return NULL;
    /* A worker that has only just begun is no more to be judged than one that has gone. */
    if (seconds_on(CLOCK_MONOTONIC) - entrant->since < SECONDS_FOR_A_STEP ||
        remote_seconds(entrant->remote.pid) - entrant->seconds_before < SECONDS_OF_SLEEP)
        return NULL;
    return entrant->standing == STANDING_COMING ? "it is still importing PyTorch" : ROSTER_NO_PYTHON_RUN;
}

bool roster_has_stopped(const struct roster *roster)
{
    vec_each (outpost, &roster->outposts)
        if (outpost_has_stopped(outpost)) return true;
    return false;
}

int roster_copy_traces(struct roster *roster, const char *folder, struct err *err)
{
    int result = 0;
    vec_each (outpost, &roster->outposts)
        if (!result) result = outpost_copy_traces(outpost, folder, err);
    return result;
}

static bool is_deserted(const struct roster *roster)
{
    vec_each (outpost, &roster->outposts)
        if (!outpost_is_deserted(outpost)) return false;
    return true;
}

static bool await(const struct roster *roster, bool (*condition)(const struct roster *), double seconds)
{
    for (double deadline = seconds_on(CLOCK_MONOTONIC) + seconds; !condition(roster);) {
        if (seconds_on(CLOCK_MONOTONIC) > deadline) return false;
        nanosleep(&(struct timespec){0, 10000000}, NULL);
    }
    return true;
}

/* Its folder's name is free for anyone to take afterwards, so no knock may be left to run from there. */
static void withdraw(struct roster *roster, struct entrant *entrant)
{
    bool may_be_unheard = entrant->interpreter.knocks > (entrant->standing != STANDING_WANTED);
    struct outpost *outpost = outpost_of(roster, entrant);
    int result = may_be_unheard && remote_is_there(&entrant->remote) ? -EAGAIN : 0;
    for (int i = 0; result == -EAGAIN && i < MAX_WITHDRAWALS; i++)
        result = interpreter_withdraw(&entrant->interpreter, &entrant->remote, outpost->knock);
    if (result && result != -ESRCH) outpost->is_needed = true;
}

bool roster_leave(struct roster *roster)
{
    vec_each (entrant, &roster->entrants) withdraw(roster, entrant);
    vec_each (outpost, &roster->outposts) outpost_stop_at(outpost, 1, &(struct err){0});
    if (roster->counts[STANDING_INSIDE]) await(roster, roster_has_stopped, SECONDS_FOR_A_STEP);
    vec_each (outpost, &roster->outposts) outpost_let_go(outpost);
    return await(roster, is_deserted, SECONDS_TO_LEAVE);
}

void roster_free(struct roster *roster)
{
    vec_each (entrant, &roster->entrants) remote_close(&entrant->remote);
    vec_each (outpost, &roster->outposts) {
        outpost_let_go(outpost);
        outpost_close(outpost, !outpost->is_needed && outpost_is_deserted(outpost));
    }
    vec_free(&roster->entrants);
    vec_free(&roster->outposts);
    arena_free(&roster->arena);
}
