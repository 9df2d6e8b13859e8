#include "capture/cpython/internals.h"

#include "capture/run/requests.h"

#include "base/file.h"
#include "capture/core/watch.h"
#include "capture/run/identity.h"

enum { POLL_INTERVAL_US = 300000 };

static STEP_DATA uint64_t stop_step, polled_us;
static STEP_DATA bool is_due, has_stopped;

static uint64_t read_request(const char *name)
{
    char path[PATH_MAX + 32], number[32];
    snprintf(path, sizeof path, "%s/%s", watch.folder, name);
    return file_peek(path, number, sizeof number) ? strtoull(number, NULL, 10) : 0;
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

void requests_note_step(uint64_t step)
{
    is_due = stop_step && step >= stop_step && !has_stopped && watch.process.role != ROLE_WORKER;
}

bool requests_raise_stop(void)
{
    if (MOSTLY(!is_due)) return false;
    is_due = false;
    has_stopped = true;
    PyErr_SetNone(PyExc_SystemExit);
    return true;
}

bool requests_have_stopped(void)
{
    return has_stopped;
}
