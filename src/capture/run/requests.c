#include "capture/cpython/internals.h"

#include "capture/run/requests.h"

#include <fcntl.h>

#include "base/err.h"
#include "base/file.h"
#include "base/proc.h"
#include "base/util.h"
#include "capture/core/watch.h"
#include "capture/run/identity.h"

enum { POLL_INTERVAL_US = 300000 };

static STEP_DATA uint64_t stop_step, polled_us;
static STEP_DATA bool is_due, has_stopped;
/* A process that steps toward a stop has a file whose name ends in one of these. */
static const char trains[] = ".trains", loops[] = ".loops";
static STEP_DATA const char *own_kind;

struct path {
    char s[PATH_MAX + 64];
};

static struct path path_of(const char *name)
{
    struct path path;
    snprintf(path.s, sizeof path.s, "%s/%s", watch.folder, name);
    return path;
}

static struct path own_file(void)
{
    char name[48];
    snprintf(name, sizeof name, "%d-%llx%s", getpid(), (unsigned long long)watch.process.started_us, own_kind);
    return path_of(name);
}

static void make_file(const char *path)
{
    struct err ignored;
    file_write(path, O_CREAT, 0600, "", 0, &ignored);
}

static uint64_t read_request(const char *name)
{
    char number[32];
    return file_peek(path_of(name).s, number, sizeof number) ? strtoull(number, NULL, 10) : 0;
}

static APART bool read_requests(uint64_t now_us)
{
    static uint64_t answered;
    uint64_t asked = read_request(REQUEST_CENSUS);
    bool is_new = polled_us && asked != answered;
    answered = asked;
    polled_us = now_us + !now_us;
    stop_step = read_request(REQUEST_STOP);
    return is_new;
}

bool requests_poll(uint64_t now_us)
{
    if (identity_is_abandoned()) atomic_store(&watch_is_on, false);
    return RARELY(!polled_us || now_us - polled_us >= POLL_INTERVAL_US) && read_requests(now_us);
}

struct search {
    const char *kind;
    bool is_found;
};

static void match(const char *name, void *context)
{
    struct search *search = context;
    search->is_found = search->is_found || str_ends(name, search->kind);
}

static bool has_process_that(const char *kind)
{
    struct search search = {kind, false};
    proc_each_name(watch.folder, match, &search);
    return search.is_found;
}

static APART void approach_stop(uint64_t clock, uint64_t step)
{
    const char *kind = clock_is_loop(clock) ? loops : trains;
    if (kind != own_kind) {
        requests_leave_peers();
        own_kind = kind;
        make_file(own_file().s);
    }
    /* The steps of a job that trains are those of its training, and not those of an actor or a server beside it. */
    is_due = step >= stop_step && (kind == trains || !has_process_that(trains));
}

void requests_note_step(uint64_t clock, uint64_t step)
{
    if (RARELY(stop_step) && watch.process.role != ROLE_WORKER) approach_stop(clock, step);
}

bool requests_stop_is_due(void)
{
    return is_due && !has_stopped;
}

void requests_note_stopped(void)
{
    has_stopped = true;
}

bool requests_have_stopped(void)
{
    return has_stopped;
}

bool requests_have_peers(void)
{
    return own_kind && has_process_that(own_kind);
}

void requests_leave_peers(void)
{
    if (own_kind) unlink(own_file().s);
}

void requests_answer_stopped(void)
{
    make_file(path_of(ANSWER_STOPPED).s);
}

void requests_forget(void)
{
    own_kind = NULL;
    is_due = false;
}
