#include "capture/cpython/internals.h"

#include "capture/run/stop.h"

#include <signal.h>

#include "base/proc.h"
#include "capture/core/watch.h"
#include "capture/run/identity.h"
#include "capture/run/lifecycle.h"
#include "capture/run/requests.h"

#define STOP_SIGNAL (SIGRTMAX - 7) /* as in caulk_stop.py */
enum { PAUSE_MS = 10, MS_FOR_PEERS = 10000, MS_FOR_FLUSHING = 4000, MS_FOR_LAUNCHER = 30000 };

static void pause_briefly(void)
{
    nanosleep(&(struct timespec){0, PAUSE_MS * 1000000L}, NULL);
}

static void flush_output(void)
{
    PyErr_Clear();
    PyObject *module = PyDict_GetItemString(PyImport_GetModuleDict(), "caulk_stop");
    if (module) Py_XDECREF(PyObject_CallMethod(module, "tidy_up", NULL));
    PyErr_Clear();
    /* fflush(NULL) would wait for a thread that is reading its input. */
    if (!ftrylockfile(stdout)) fflush(stdout);
}

/* From here on the GIL is kept, so no thread runs another line of the program. */
static void end_own_part(void)
{
    requests_note_stopped();
    lifecycle_finish();
    flush_output();
    requests_leave_peers();
    signal(STOP_SIGNAL, SIG_IGN);
}

/* The launcher may be gone, or on another host. */
static _Noreturn void await_the_end(void)
{
    for (int ms = 0; ms < MS_FOR_LAUNCHER; ms += PAUSE_MS) pause_briefly();
    raise(SIGKILL);
    abort();
}

struct telling {
    bool sends;
    size_t listening;
};

static void tell(pid_t pid, const struct proc_status *status, void *context)
{
    struct telling *telling = context;
    if (status->state == 'Z' || !(status->caught_signals >> (STOP_SIGNAL - 1) & 1)) return;
    telling->listening++;
    if (telling->sends) kill(pid, STOP_SIGNAL);
}

/* A process stops listening once it has flushed. */
static void halt_the_others(void)
{
    struct telling telling = {.sends = true};
    for (int ms = 0; ms < MS_FOR_FLUSHING; ms += PAUSE_MS, telling = (struct telling){0}) {
        proc_each_descendant(identity_launcher(), tell, &telling);
        if (!telling.listening) return;
        pause_briefly();
    }
}

static APART _Noreturn void stop_job(void)
{
    end_own_part();
    for (int ms = 0; ms < MS_FOR_PEERS && requests_have_peers(); ms += PAUSE_MS) pause_briefly();
    halt_the_others();
    requests_answer_stopped();
    await_the_end();
}

void stop_if_due(void)
{
    if (RARELY(requests_stop_is_due())) stop_job();
}

void stop_halt(void)
{
    end_own_part();
    await_the_end();
}
