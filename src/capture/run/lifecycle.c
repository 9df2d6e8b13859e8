#include "capture/run/lifecycle.h"

#include <pthread.h>

#include "base/lasting.h"
#include "base/util.h"
#include "capture/census/shapes.h"
#include "capture/core/lock.h"
#include "capture/core/names.h"
#include "capture/ledger/native.h"
#include "capture/ledger/operators.h"
#include "capture/ledger/sites.h"
#include "capture/ledger/totals.h"
#include "capture/run/census.h"
#include "capture/run/hooks.h"
#include "capture/run/identity.h"
#include "capture/run/last_totals.h"
#include "capture/run/passes.h"
#include "capture/run/pressure.h"
#include "capture/run/requests.h"
#include "capture/run/safe_point.h"
#include "capture/run/sources.h"
#include "capture/run/steps.h"
#include "capture/torch/election.h"

static struct text folder, command, torch_version;
static bool parent_was_watching;

static void write_process(void)
{
    char path[PATH_MAX] = "", host[256] = "";
    struct writer *writer = &watch.writer;
    gethostname(host, sizeof host - 1);
    identity_update();
    watch.process.command = writer_string(writer, text_str(&command));
    watch.process.folder = writer_string(writer, getcwd(path, sizeof path));
    watch.process.host = writer_string(writer, host);
    watch.process.python = writer_bytes(writer, Py_GetVersion(), strcspn(Py_GetVersion(), " "));
    watch.process.torch = writer_string(writer, text_str(&torch_version));
    watch.process.memory_limit = totals_limit();
    writer_process(writer, &watch.process);
}

/* The ledger must be whole in the child. Until Python has told lifecycle_forked, the child is not watched: most exec.
 */
static void after_fork_in_child(void)
{
    parent_was_watching = atomic_exchange(&watch_is_on, false);
    lock_release();
}

static void after_fork_in_parent(void)
{
    watch.has_company = true;
    lock_release();
}

void lifecycle_start(const char *trace_folder, const char *command_line)
{
    static LASTING bool follows_forks;
    if (!follows_forks) follows_forks = !pthread_atfork(lock_take, after_fork_in_parent, after_fork_in_child);
    text_put(&folder, trace_folder);
    text_put(&command, command_line);
    watch_open(text_str(&folder), false);
    write_process();
    last_totals_start();
    if (!shapes_init() || !follows_forks) watch_fail("out of memory");
    /* Other processes get a file only once they have something to tell. */
    if (watch.process.role == ROLE_MAIN) watch_flush();
}

bool lifecycle_attach(const char *version, PyObject *make_specimens)
{
    if (!watching()) return true;
    text_put(&torch_version, version);
    enum election outcome = election_hold(make_specimens, hooks_torch_thread());
    if (outcome == ELECTION_RAISED) return false;
    /* Another thread may have ended the watch meanwhile. */
    if (!watching()) return true;
    if (outcome == ELECTION_UNDECIDED)
        watch_blind("caulk's self-test could not settle on how this PyTorch lays out its objects");
    hooks_install();
    pressure_review(NULL);
    write_process();
    if (watch.process.role == ROLE_MAIN || !identity_least_age_us(watch.folder)) watch_flush();
    return true;
}

void lifecycle_forked(void)
{
    operators_forked();
    safe_point_forget();
    if (!parent_was_watching) {
        safe_point_close();
        return;
    }
    watch_open(text_str(&folder), true);
    sources_forget();
    steps_forget();
    requests_forget();
    passes_forget();
    census_forget();
    sites_forget_published();
    hooks_phase = PHASE_FORWARD;
    hooks_in_optimizer = false;
    write_process();
}

static bool is_out_of_memory(PyObject *exception)
{
    PyObject *args = ((PyBaseExceptionObject *)exception)->args;
    char message[NAME_SIZE];
    names_utf8(args && PyTuple_GET_SIZE(args) ? PyTuple_GET_ITEM(args, 0) : NULL, message);
    return PyErr_GivenExceptionMatches(exception, PyExc_MemoryError) ||
           str_ends(Py_TYPE(exception)->tp_name, "OutOfMemoryError") || strstr(message, "can't allocate memory");
}

static struct rec_end how_it_ended(PyObject *exception)
{
    if (requests_have_stopped()) return (struct rec_end){.how = ENDED_STOPPED};
    if (!exception || !PyExceptionInstance_Check(exception) || PyErr_GivenExceptionMatches(exception, PyExc_SystemExit))
        return (struct rec_end){.how = ENDED_EXIT};
    struct rec_end end = {.how = ENDED_EXCEPTION,
                          .exception = writer_string(&watch.writer, Py_TYPE(exception)->tp_name)};
    if (PyErr_GivenExceptionMatches(exception, PyExc_KeyboardInterrupt)) end.how = ENDED_SIGNAL;
    if (is_out_of_memory(exception)) end.how = ENDED_OUT_OF_MEMORY;
    return end;
}

void lifecycle_write_ending(PyObject *exception)
{
    struct rec_end end = how_it_ended(exception);
    /* The program may have lowered its own limit. */
    if (end.how == ENDED_OUT_OF_MEMORY) write_process();
    last_totals_read(&end);
    writer_end(&watch.writer, &end);
}

void lifecycle_finish(void)
{
    safe_point_close();
    static uint64_t finished_pid;
    if (watch.process.pid != (uint64_t)getpid() || finished_pid == watch.process.pid) return;
    finished_pid = watch.process.pid;
    if (watch.writer.size && !identity_is_abandoned()) {
        steps_finish();
        lifecycle_write_ending(PySys_GetObject("last_value"));
        watch_flush();
    }
    if (!requests_have_stopped()) requests_leave_peers();
    native_stop();
    atomic_store(&watch_is_on, false);
}
