#include "capture/cpython/internals.h"

#include "capture/run/safe_point.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/syscall.h>

#include "capture/core/got.h"
#include "base/lasting.h"
#include "capture/core/watch.h"
#include "capture/ledger/native.h"
#include "capture/run/stop.h"

static void (*_Atomic requested)(void);
static STEP_DATA atomic_bool is_queued, is_closed;
static LASTING atomic_bool has_helper;
static LASTING sem_t helper_wakeup;
/* Threads that found the interpreter open, and are about to use it without holding the GIL. */
static LASTING atomic_int visitors;

static THREAD_LOCAL bool is_helper;

static bool begin_visit(void)
{
    visitors++;
    if (!is_closed) return true;
    visitors--;
    return false;
}

__attribute__((constructor)) static void make_semaphore(void)
{
    sem_init(&helper_wakeup, 0, 0);
}

/* After a failure, the program pays for nothing more. */
static APART void stand_down(void)
{
    if (is_closed || watch.process.pid != (uint64_t)getpid()) return;
    is_closed = true;
    int saved_errno = errno;
    watch_record_failure();
    native_stop();
    got_revert_all();
    errno = saved_errno;
}

HOT_CODE void safe_point_run(void (*work)(void))
{
    static STEP_DATA bool is_running;
    if (!watching()) stand_down();
    if (RARELY(is_running || is_closed || !watching())) return;
    is_running = true;
    int saved_errno = errno;
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    work();
    PyErr_Restore(type, value, traceback);
    errno = saved_errno;
    is_running = false;
}

static int run_requested(void *unused)
{
    (void)unused;
    is_queued = false;
    void (*work)(void) = atomic_exchange(&requested, NULL);
    if (work) safe_point_run(work);
    stop_if_due();
    return 0;
}

/* Python runs pending calls on the main thread only, which may be asleep while another thread does the work. */
static void *help(void *unused)
{
    (void)unused;
    is_helper = true;
    while (!is_closed) {
        if (sem_wait(&helper_wakeup) || !requested || !begin_visit()) continue;
        PyGILState_STATE state = PyGILState_Ensure();
        run_requested(NULL);
        PyGILState_Release(state);
        visitors--;
    }
    return NULL;
}

static void start_helper(void)
{
    sigset_t others, before;
    sigfillset(&others);
    sigdelset(&others, SIGSEGV);
    sigdelset(&others, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &others, &before);
    pthread_t thread;
    if (!pthread_create(&thread, NULL, help, NULL)) pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void safe_point_request(void (*work)(void))
{
    static THREAD_LOCAL pid_t thread_id, process_id;
    static atomic_uint unanswered;
    if (!begin_visit()) return;
    if (process_id != (pid_t)watch.process.pid) {
        process_id = (pid_t)watch.process.pid;
        thread_id = (pid_t)syscall(SYS_gettid);
    }
    unanswered = atomic_exchange(&requested, work) ? unanswered + 1 : 0;
    if (!atomic_exchange(&is_queued, true) && Py_AddPendingCall(run_requested, NULL)) is_queued = false;
    visitors--;
    if (thread_id == process_id || (!has_helper && unanswered < 3)) return;
    if (!atomic_exchange(&has_helper, true)) start_helper();
    sem_post(&helper_wakeup);
}

void safe_point_close(void)
{
    enum { LONGEST_WAIT_MS = 2000 };
    is_closed = true;
    /* A forked child has its parent's count, and none of the threads. */
    if (watch.process.pid != (uint64_t)getpid()) return;
    for (int ms = 0; visitors > is_helper && ms < LONGEST_WAIT_MS; ms++) {
        PyThreadState *thread = PyEval_SaveThread();
        nanosleep(&(struct timespec){0, 1000000}, NULL);
        PyEval_RestoreThread(thread);
    }
}

void safe_point_forget(void)
{
    requested = NULL;
    is_queued = has_helper = false;
    visitors = 0;
    make_semaphore();
}
