#include "capture/cpython/internals.h"

#include "capture/run/identity.h"

#include <dirent.h>

#include "base/proc.h"
#include "base/util.h"
#include "capture/core/watch.h"

enum { WORKERS_WATCHED_AT_ONCE = 32 };

static STEP_DATA uint64_t self_watcher;

void identity_watch_self(void)
{
    self_watcher = (uint64_t)getpid();
}

/* The watch takes its folder with it. */
bool identity_is_abandoned(void)
{
    return RARELY(self_watcher) && watch.process.is_forked && access(watch.folder, F_OK) && errno == ENOENT;
}

static PyObject *global_of(const char *module_name, const char *name)
{
    PyObject *module = PyDict_GetItemString(PyImport_GetModuleDict(), module_name);
    PyObject *value = module && PyModule_Check(module) ? PyDict_GetItemString(PyModule_GetDict(module), name) : NULL;
    return value == Py_None ? NULL : value;
}

/* Plus 1, and 0 for none. Takes the reference. */
static uint64_t ordinal(PyObject *number)
{
    long value = number && PyLong_Check(number) ? PyLong_AsLong(number) : -1;
    Py_XDECREF(number);
    PyErr_Clear();
    return value < 0 ? 0 : (uint64_t)value + 1;
}

static uint64_t from_environment(const char *name)
{
    const char *text = getenv(name);
    return text && *text >= '0' && *text <= '9' ? strtoull(text, NULL, 10) + 1 : 0;
}

static uint64_t find_rank(void)
{
    /* The default group has moved from the module into an object of the module's. */
    PyObject *world = global_of("torch.distributed.distributed_c10d", "_world");
    PyObject *group = Py_XNewRef(global_of("torch.distributed.distributed_c10d", "_default_pg"));
    if (!group && world) group = PyObject_GetAttrString(world, "_default_pg");
    uint64_t rank = ordinal(group && group != Py_None ? PyObject_CallMethod(group, "rank", NULL) : NULL);
    Py_XDECREF(group);
    if (!rank && getenv("WORLD_SIZE")) rank = from_environment("RANK");
    if (!rank && from_environment("SLURM_NTASKS") > 2) rank = from_environment("SLURM_PROCID");
    return rank;
}

bool identity_update(void)
{
    struct rec_process *process = &watch.process, before = *process;
    PyObject *worker = global_of("torch.utils.data._utils.worker", "_worker_info");
    if (worker) process->worker = ordinal(PyObject_GetAttrString(worker, "id"));
    if (!process->rank) process->rank = find_rank();
    bool is_first =
        self_watcher ? self_watcher == process->pid : from_environment("CAULK_LAUNCHER") == process->parent_pid + 1;
    process->role = process->worker ? ROLE_WORKER : is_first ? ROLE_MAIN : ROLE_CHILD;
    if (!is_first) watch.has_company = true;
    return process->role != before.role || process->rank != before.rank || process->worker != before.worker;
}

/* Where caulk did not start the job, the variable names the shell that did. */
pid_t identity_launcher(void)
{
    struct proc_status status;
    pid_t pid = (pid_t)from_environment("CAULK_LAUNCHER") - 1;
    return pid > 0 && proc_read_status(pid, &status) && str_is(status.name, "caulk") && proc_descends_from(pid) ? pid
                                                                                                                : 0;
}

uint64_t identity_least_age_us(const char *folder)
{
    if (watch.process.role == ROLE_MAIN || (watch.process.rank && !watch.process.worker && !watch.process.is_forked))
        return 0;
    char suffix[64];
    snprintf(suffix, sizeof suffix, "-%d" TRACE_SUFFIX, (int)watch.process.parent_pid);
    uint64_t siblings = 0;
    DIR *listing = opendir(folder);
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        siblings += str_ends(entry->d_name, suffix);
    if (listing) closedir(listing);
    /* Ten seconds, and twice that for each further batch. */
    return siblings < WORKERS_WATCHED_AT_ONCE ? 0
                                              : UINT64_C(5000000) << min_u64(siblings / WORKERS_WATCHED_AT_ONCE, 30);
}
