#include "capture/cpython/internals.h"

#include "capture/run/safe_point.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/syscall.h>

#include "capture/core/watch.h"
#include "capture/run/requests.h"

static void (*_Atomic requested)(void);
static atomic_bool is_queued, has_helper, is_closed;
static sem_t helper_wakeup;

void safe_point_run(void (*work)(void))
{
    static bool is_running;
    if (is_running || is_closed || !watching()) return;
    is_running = true;
    int saved_errno = errno;
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    work();
    PyErr_Restore(type, value, traceback);
    errno = saved_errno;
    is_running = false;
}

static int run_requested(void *is_helper)
{
    is_queued = false;
    void (*work)(void) = atomic_exchange(&requested, NULL);
    if (work) safe_point_run(work);
    return !is_helper && requests_raise_stop() ? -1 : 0;
}

/* Python runs pending calls on the main thread only, which may be asleep while another thread does the work. */
static void *help(void *unused)
{
    (void)unused;
    while (!is_closed) {
        if (sem_wait(&helper_wakeup) || is_closed || !requested) continue;
        PyGILState_STATE state = PyGILState_Ensure();
        run_requested(&helper_wakeup);
        PyGILState_Release(state);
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
    static THREAD_LOCAL pid_t thread_id;
    static pid_t process_id;
    static atomic_uint unanswered;
    if (is_closed) return;
    if (process_id != (pid_t)watch.process.pid || !thread_id) {
        process_id = (pid_t)watch.process.pid;
        thread_id = (pid_t)syscall(SYS_gettid);
    }
    unanswered = atomic_exchange(&requested, work) ? unanswered + 1 : 0;
    if (!atomic_exchange(&is_queued, true) && Py_AddPendingCall(run_requested, NULL)) is_queued = false;
    if (thread_id == process_id || (!has_helper && unanswered < 3)) return;
    if (!atomic_exchange(&has_helper, true) && !sem_init(&helper_wakeup, 0, 0)) start_helper();
    sem_post(&helper_wakeup);
}

void safe_point_close(void)
{
    is_closed = true;
}

void safe_point_forget(void)
{
    requested = NULL;
    is_queued = has_helper = false;
}
