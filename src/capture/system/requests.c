#include "capture/system/requests.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/proc.h"
#include "base/util.h"
#include "capture/core/tuning.h"

static const char trains[] = ".trains", loops[] = ".loops";

struct path {
    char s[PATH_MAX + 64];
};

static struct path path_of(const struct recorder *recorder, const char *name)
{
    struct path path;
    snprintf(path.s, sizeof path.s, "%s/%s", text_str(&recorder->folder), name);
    return path;
}

static struct path own_file(const struct recorder *recorder, const char *kind)
{
    char name[48];
    snprintf(name, sizeof name, "%d-%llx%s", getpid(), (unsigned long long)recorder->process.started_us, kind);
    return path_of(recorder, name);
}

static void make_file(const char *path)
{
    struct err ignored;
    file_write(path, O_CREAT, 0600, "", 0, &ignored);
}

static uint64_t read_request(const struct recorder *recorder, const char *name)
{
    char number[32];
    return file_peek(path_of(recorder, name).s, number, sizeof number) ? strtoull(number, NULL, 10) : 0;
}

bool requests_poll(struct requests *requests, const struct recorder *recorder, uint64_t now_us)
{
    if (requests->polled_us && now_us - requests->polled_us < POLL_INTERVAL_US) return false;
    uint64_t asked = read_request(recorder, REQUEST_CENSUS);
    bool is_new = requests->polled_us && asked != requests->answered;
    requests->answered = asked;
    requests->polled_us = max_u64(now_us, 1);
    if (recorder->process.role != ROLE_WORKER) requests->stop_step = read_request(recorder, REQUEST_STOP);
    return is_new;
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

static bool has_process_that(const struct recorder *recorder, const char *kind)
{
    struct search search = {kind, false};
    proc_each_name(text_str(&recorder->folder), match, &search);
    return search.is_found;
}

void requests_note_step(struct requests *requests, const struct recorder *recorder, uint64_t clock, uint64_t step)
{
    if (!requests->stop_step || recorder->process.role == ROLE_WORKER) return;
    const char *kind = clock_is_loop(clock) ? loops : trains;
    if (kind != requests->own_kind) {
        requests_leave_peers(requests, recorder);
        requests->own_kind = kind;
        make_file(own_file(recorder, kind).s);
    }
    /* The steps of a job that trains are those of its training, and not those of an actor or a server beside it. */
    requests->stop_is_due = step >= requests->stop_step && (kind == trains || !has_process_that(recorder, trains));
}

bool requests_have_peers(const struct requests *requests, const struct recorder *recorder)
{
    return requests->own_kind && has_process_that(recorder, requests->own_kind);
}

void requests_leave_peers(const struct requests *requests, const struct recorder *recorder)
{
    if (requests->own_kind) unlink(own_file(recorder, requests->own_kind).s);
}

void requests_answer_stopped(const struct recorder *recorder)
{
    make_file(path_of(recorder, ANSWER_STOPPED).s);
}
