#include "cli/runs.h"

#include <errno.h>
#include <glob.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/err.h"
#include "base/file.h"
#include "base/util.h"
#include "gate/gate.h"
#include "snapshot/snapshot.h"
#include "trace/writer.h"

enum { KEPT_RUNS = 20, DAYS_TO_KEEP_UNFINISHED = 30 };
#define LAUNCHER_FILE "launcher" TRACE_SUFFIX

/* The sorted matches of a pattern inside a folder, whose own name is taken literally. */
static glob_t list(struct arena *arena, const char *folder, const char *pattern)
{
    struct text text = {0};
    for (; *folder; folder++) text_printf(&text, strchr("*?[]\\", *folder) ? "\\%c" : "%c", *folder);
    text_printf(&text, "/%s", pattern);
    glob_t found = {0};
    glob(arena_take(arena, &text), 0, NULL, &found);
    return found;
}

static int make_folders(struct arena *arena, const char *path, struct err *err)
{
    char *partial = arena_printf(arena, "%s/", path);
    for (char *slash = partial + 1; (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        struct stat status;
        if (stat(partial, &status) && mkdir(partial, 0700) && errno != EEXIST) break;
    }
    return access(arena_printf(arena, "%s/.", path), W_OK | X_OK)
               ? err_errno(err, "cannot write to the folder %s", path)
               : 0;
}

/* Clusters often have no writable home, and then the temporary folder serves. */
static int find_cache(struct arena *arena, const char **cache, struct err *err)
{
    const char *xdg = getenv("XDG_CACHE_HOME"), *home = getenv("HOME"), *temporary = getenv("TMPDIR");
    *cache = xdg && xdg[0] == '/' ? arena_printf(arena, "%s/caulk/runs", xdg)
                                  : arena_printf(arena, "%s/.cache/caulk/runs", home ? home : "");
    if (((xdg && xdg[0] == '/') || (home && home[0] == '/')) && !make_folders(arena, *cache, err)) return 0;
    *cache = arena_printf(arena, "%s/caulk-%d", temporary && temporary[0] == '/' ? temporary : "/tmp", getuid());
    struct stat status;
    int result = make_folders(arena, *cache, err);
    if (!result && (lstat(*cache, &status) || !S_ISDIR(status.st_mode) || status.st_uid != getuid()))
        result = err_set(err, -EPERM, "%s belongs to someone else; choose a folder with -o", *cache);
    return result;
}

static void remove_old_runs(struct arena *arena, const char *cache)
{
    glob_t runs = list(arena, cache, "[0-9]*-[0-9]*");
    for (size_t i = 0; i + KEPT_RUNS < runs.gl_pathc; i++) {
        struct stat status;
        bool is_finished = !access(arena_printf(arena, "%s/" LAUNCHER_FILE, runs.gl_pathv[i]), F_OK);
        bool is_abandoned =
            !stat(runs.gl_pathv[i], &status) && time(NULL) - status.st_mtime > DAYS_TO_KEEP_UNFINISHED * 86400L;
        if (!is_finished && !is_abandoned) continue;
        glob_t files = list(arena, runs.gl_pathv[i], "*.*");
        for (size_t f = 0; f < files.gl_pathc; f++) unlink(files.gl_pathv[f]);
        globfree(&files);
        rmdir(runs.gl_pathv[i]);
    }
    globfree(&runs);
}

int runs_create(struct arena *arena, const char *wanted, const char **folder, struct err *err)
{
    const char *path = wanted;
    if (!wanted) {
        int result = find_cache(arena, &path, err);
        if (result) return result;
        remove_old_runs(arena, path);
        struct timespec now;
        struct tm date;
        char stamp[32];
        clock_gettime(CLOCK_REALTIME, &now);
        strftime(stamp, sizeof stamp, "%Y%m%d-%H%M%S", gmtime_r(&now.tv_sec, &date));
        path = arena_printf(arena, "%s/%s.%03ld-%d", path, stamp, now.tv_nsec / 1000000, getpid());
    }
    int result = make_folders(arena, path, err);
    if (result) return result;
    glob_t traces = list(arena, path, "*" TRACE_SUFFIX);
    size_t count = traces.gl_pathc;
    globfree(&traces);
    if (count)
        return err_set(err, -EEXIST, "%s already holds the traces of a run; remove them or choose another folder",
                       path);
    unlink(arena_printf(arena, "%s/" REQUEST_STOP, path));
    /* The program may change its directory. */
    char absolute[PATH_MAX];
    if (!realpath(path, absolute)) return err_errno(err, "cannot use the folder %s", path);
    *folder = arena_printf(arena, "%s", absolute);
    return 0;
}

int runs_latest(struct arena *arena, const char **folder, struct err *err)
{
    return runs_recent(arena, 0, folder, err);
}

int runs_recent(struct arena *arena, size_t age, const char **folder, struct err *err)
{
    const char *cache;
    int result = find_cache(arena, &cache, err);
    if (result) return result;
    glob_t runs = list(arena, cache, "[0-9]*-[0-9]*");
    size_t count = runs.gl_pathc;
    *folder = count > age ? arena_printf(arena, "%s", runs.gl_pathv[count - 1 - age]) : NULL;
    globfree(&runs);
    if (count && !*folder) return err_set(err, -ENOENT, "there is no earlier run in %s to compare with", cache);
    return *folder ? 0 : err_set(err, -ENOENT, "there is no run in %s yet; start one with `caulk run SCRIPT`", cache);
}

int runs_write_ending(const char *folder, const struct rec_end *end, struct err *err)
{
    struct arena arena = {0};
    struct writer writer;
    int result = writer_init(&writer, arena_printf(&arena, "%s/" LAUNCHER_FILE, folder), err);
    if (!result) {
        writer_process(&writer, &(struct rec_process){.pid = (uint64_t)getpid(), .role = ROLE_LAUNCHER});
        writer_end(&writer, end);
        result = writer_flush(&writer, err);
    }
    writer_free(&writer);
    arena_free(&arena);
    return result;
}

bool runs_read_ending(struct arena *arena, const char *folder, struct rec_end *end)
{
    struct trace trace;
    struct err ignored;
    if (trace_load(&trace, arena_printf(arena, "%s/" LAUNCHER_FILE, folder), &ignored)) return false;
    bool found = trace.ends.count > 0;
    if (found) *end = *vec_last(&trace.ends);
    trace_free(&trace);
    return found;
}

/* Without an ending on record, a process on this host that no longer exists was killed. */
static bool has_vanished(const struct trace *trace)
{
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    return !trace->ends.count && str_is(host, trace_string(trace, trace->process.host)) && trace->process.pid > 0 &&
           trace->process.pid < INT_MAX && kill((pid_t)trace->process.pid, 0) && errno == ESRCH;
}

struct visit {
    runs_visitor *visitor;
    void *context;
    const struct rec_end *launcher; /* NULL to read it from the folder */
    size_t processes, empty_traces;
};

static int visit_trace(struct visit *visit, const char *path, const struct rec_end *launcher, struct err *err)
{
    static const struct rec_end killed = {.how = ENDED_SIGNAL};
    struct trace trace;
    int result = trace_load(&trace, path, err);
    if (result) return result;
    if (trace.processes.count && trace.process.role != ROLE_LAUNCHER) {
        visit->visitor(visit->context, &trace, launcher ? launcher : has_vanished(&trace) ? &killed : NULL);
        visit->processes++;
    }
    /* While the run lasts, it may only just have been made. */
    visit->empty_traces += !trace.processes.count && launcher && !str_ends(path, "/" LAUNCHER_FILE);
    trace_free(&trace);
    return 0;
}

static int visit_all(struct visit *visit, const char *path, struct err *err)
{
    struct stat status;
    if (stat(path, &status)) return err_errno(err, "cannot open %s", path);
    struct arena arena = {0};
    struct rec_end end;
    int result = 0;
    if (S_ISDIR(status.st_mode)) {
        const struct rec_end *launcher = visit->launcher;
        if (!launcher && runs_read_ending(&arena, path, &end)) launcher = &end;
        glob_t traces = list(&arena, path, "*" TRACE_SUFFIX);
        for (size_t i = 0; i < traces.gl_pathc && !result; i++)
            result = visit_trace(visit, traces.gl_pathv[i], launcher, err);
        globfree(&traces);
    } else {
        result = visit_trace(visit, path, NULL, err);
    }
    arena_free(&arena);
    if (result || visit->processes) return result;
    if (visit->empty_traces) return err_set(err, -EIO, "%s holds no trace that could be written (a full disk?)", path);
    return err_set(err, -ENODATA, "%s holds no trace of a Python process", path);
}

int runs_visit(const char *path, runs_visitor *visitor, void *context, struct err *err)
{
    return visit_all(&(struct visit){visitor, context}, path, err);
}

bool runs_is_snapshot(const char *path)
{
    struct stat status;
    char start[4] = "";
    return !stat(path, &status) && S_ISREG(status.st_mode) && file_peek(path, start, sizeof start) &&
           snapshot_is_pickle(start, sizeof start - 1);
}

static bool names_file(const char *path, const struct stat *file)
{
    struct stat status;
    return !stat(path, &status) && status.st_dev == file->st_dev && status.st_ino == file->st_ino;
}

bool runs_includes(const char *path, const struct stat *file)
{
    struct arena arena = {0};
    bool found = names_file(path, file);
    glob_t traces = list(&arena, path, "*" TRACE_SUFFIX);
    for (size_t i = 0; i < traces.gl_pathc && !found; i++) found = names_file(traces.gl_pathv[i], file);
    globfree(&traces);
    arena_free(&arena);
    return found;
}

static void diagnose_process(void *run, const struct trace *trace, const struct rec_end *launcher)
{
    struct diagnosis process;
    diagnosis_of_process(&process, trace, launcher);
    gate_read_trace(&process, trace);
    diagnosis_merge(run, &process);
}

int runs_diagnose_ended(const char *path, const struct rec_end *launcher, struct diagnosis *out, struct err *err)
{
    *out = (struct diagnosis){0};
    struct visit visit = {diagnose_process, out, launcher};
    int result = visit_all(&visit, path, err);
    if (!result && visit.empty_traces)
        (void)vec_add(&out->members.at->blind_spots,
                      "a trace is empty, so that process is missing: it could not be written (a full disk?)");
    if (result) diagnosis_free(out);
    diagnosis_conclude(out);
    return result;
}

int runs_diagnose(const char *path, struct diagnosis *out, struct err *err)
{
    return runs_diagnose_ended(path, NULL, out, err);
}
