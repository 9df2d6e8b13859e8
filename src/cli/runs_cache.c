/* runs_cache.c: makes the folder for a new run, and finds and prunes the runs in the user's cache. */
#include "cli/runs.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/err.h"
#include "base/file.h"
#include "base/folders.h"
#include "base/util.h"
#include "cli/simulate/notes.h"

enum { KEPT_RUNS = 20, DAYS_TO_KEEP_UNFINISHED = 30 };

static int make_folders(struct arena *arena, const char *path, struct err *err)
{
    const char *inside = arena_printf(arena, "%s/.", path);
    return !file_make_parents(inside) || access(inside, W_OK | X_OK)
               ? err_errno(err, "cannot write to the folder %s", path)
               : 0;
}

/* NULL without a home. */
static const char *usual_cache(struct arena *arena)
{
    const char *xdg = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    if (xdg && xdg[0] == '/') return arena_printf(arena, "%s/caulk/runs", xdg);
    return home && home[0] == '/' ? arena_printf(arena, "%s/.cache/caulk/runs", home) : NULL;
}

/* Clusters often have no writable home, and then the temporary folder serves. */
static const char *spare_cache(struct arena *arena)
{
    const char *temporary = getenv("TMPDIR");
    return arena_printf(arena, "%s/caulk-%d", temporary && temporary[0] == '/' ? temporary : "/tmp", getuid());
}

static int find_cache(struct arena *arena, const char **cache, struct err *err)
{
    *cache = usual_cache(arena);
    if (*cache && !make_folders(arena, *cache, err)) return 0;
    *cache = spare_cache(arena);
    struct stat status;
    int result = make_folders(arena, *cache, err);
    if (!result && (lstat(*cache, &status) || !S_ISDIR(status.st_mode) || status.st_uid != getuid()))
        result = err_set(err, -EPERM, "%s belongs to someone else; choose a folder with -o", *cache);
    return result;
}

static void remove_old_runs(struct arena *arena, const char *cache)
{
    glob_t runs = folders_list(arena, cache, "[0-9]*-[0-9]*");
    for (size_t i = 0; i + KEPT_RUNS < runs.gl_pathc; i++) {
        struct stat status;
        bool is_finished = !access(arena_printf(arena, "%s/" LAUNCHER_FILE, runs.gl_pathv[i]), F_OK);
        bool is_abandoned =
            !stat(runs.gl_pathv[i], &status) && time(NULL) - status.st_mtime > DAYS_TO_KEEP_UNFINISHED * 86400L;
        const char *name = str_after_last(runs.gl_pathv[i], '/');
        bool is_users_copy = name[strspn(name, "0123456789.-")];
        if (is_users_copy || (!is_finished && !is_abandoned)) continue;
        glob_t files = folders_list(arena, runs.gl_pathv[i], "*.*");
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
    glob_t traces = folders_list(arena, path, "*" TRACE_SUFFIX);
    size_t count = traces.gl_pathc;
    globfree(&traces);
    if (count)
        return err_set(err, -EEXIST, "%s already holds the traces of a run; remove them or choose another folder",
                       path);
    static const char *const leftovers[] = {REQUEST_STOP, ANSWER_STOPPED, SURVEY_FILE,     NOTES_FILE,
                                            WARNED_FILE,  PROOF_FILE,     LOG_REQUEST_FILE};
    for (size_t i = 0; i < COUNT_OF(leftovers); i++) unlink(arena_printf(arena, "%s/%s", path, leftovers[i]));
    /* The program may change its directory. */
    char absolute[PATH_MAX];
    if (!realpath(path, absolute)) return err_errno(err, "cannot use the folder %s", path);
    *folder = arena_printf(arena, "%s", absolute);
    return 0;
}

bool runs_have_cache(struct arena *arena)
{
    const char *usual = usual_cache(arena);
    return (usual && !access(usual, F_OK)) || !access(spare_cache(arena), F_OK);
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
    glob_t runs = folders_list(arena, cache, "[0-9]*-[0-9]*");
    size_t count = runs.gl_pathc;
    *folder = count > age ? arena_printf(arena, "%s", runs.gl_pathv[count - 1 - age]) : NULL;
    globfree(&runs);
    if (count && !*folder) return err_set(err, -ENOENT, "there is no earlier run in %s to compare with", cache);
    return *folder ? 0 : err_set(err, -ENOENT, "there is no run in %s yet; start one with `caulk run SCRIPT`", cache);
}
