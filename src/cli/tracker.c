#include "cli/tracker.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/err.h"
#include "base/folders.h"
#include "base/map.h"
#include "base/util.h"
#include "cli/runs.h"

/* Without the launcher's word, a pause between two programs of one job looks like its end. */
enum { QUIET_SECONDS = 5 };

struct tracked {
    uint64_t key, state;
    bool is_process;   /* false for the launcher's trace, and for one that has only just been made */
    bool seemed_gone;  /* when it was last read, no process here had its pid */
    bool knew_the_end; /* it was last read after the launcher had recorded the end */
    struct diagnosis diagnosis;
};

struct tracker {
    const char *path;
    VEC(struct tracked) traces;
    bool has_end;
    struct rec_end end; /* the launcher's */
    time_t last_write;
    struct board board;
};

struct tracker *tracker_new(const char *path)
{
    struct tracker *tracker = mem_grow(NULL, 0, sizeof *tracker);
    tracker->path = path;
    return tracker;
}

void tracker_free(struct tracker *tracker)
{
    board_free(&tracker->board);
    vec_each (tracked, &tracker->traces) diagnosis_free(&tracked->diagnosis);
    vec_free(&tracker->traces);
    mem_release(tracker, sizeof *tracker);
}

struct reading {
    const struct tracker *tracker;
    struct tracked *tracked;
};

static void diagnose(void *context, const struct trace *trace, const struct rec_end *vanished)
{
    const struct reading *reading = context;
    struct tracked *tracked = reading->tracked;
    diagnosis_free(&tracked->diagnosis);
    diagnosis_of_process(&tracked->diagnosis, trace, reading->tracker->has_end ? &reading->tracker->end : vanished);
    tracked->is_process = true;
}

/* A process that is killed writes nothing more. This only says when to look: runs_visit knows whose host it is. */
static bool seems_gone(const struct tracked *tracked)
{
    uint64_t pid = tracked->diagnosis.process.pid;
    return tracked->is_process && tracked->diagnosis.ended == ENDED_RUNNING && pid > 0 && pid < INT32_MAX &&
           kill((pid_t)pid, 0) && errno == ESRCH;
}

static int refresh(struct tracker *tracker, struct tracked *tracked, const char *path, struct err *err)
{
    struct stat status;
    if (stat(path, &status)) return err_errno(err, "cannot open %s", path);
    if (status.st_mtime > tracker->last_write) tracker->last_write = status.st_mtime;
    bool is_gone = seems_gone(tracked);
    /* A long run overwrites its trace's tail, and the size then stays. */
    uint64_t state =
        hash_mix(hash_mix((uint64_t)status.st_size, (uint64_t)status.st_mtime), (uint64_t)status.st_mtim.tv_nsec);
    if (state == tracked->state && (!is_gone || tracked->seemed_gone) && tracked->knew_the_end == tracker->has_end)
        return 0;
    tracked->state = state;
    tracked->seemed_gone = is_gone;
    tracked->knew_the_end = tracker->has_end;
    return runs_visit(path, diagnose, &(struct reading){tracker, tracked}, err);
}

static int refresh_folder(struct tracker *tracker, struct err *err)
{
    if (access(tracker->path, R_OK)) return err_errno(err, "cannot open %s", tracker->path);
    struct arena arena = {0};
    /* First, so that all that was written before the end is read. */
    tracker->has_end = runs_read_ending(&arena, tracker->path, &tracker->end);
    glob_t paths = folders_list(&arena, tracker->path, "*" TRACE_SUFFIX);
    __typeof__(tracker->traces) before = tracker->traces;
    memset(&tracker->traces, 0, sizeof tracker->traces);
    struct map positions = {0};
    for (size_t i = 0; i < before.count; i++) (void)map_put(&positions, before.at[i].key, i);
    for (size_t i = 0; i < paths.gl_pathc; i++) {
        struct tracked tracked = {.key = hash_string(paths.gl_pathv[i])};
        uint64_t position;
        if (map_take(&positions, tracked.key, &position) && position < before.count) {
            tracked = before.at[position];
            before.at[position] = (struct tracked){0};
        }
        /* A file that is half made, or has just been removed, must not end the view. */
        struct err ignored;
        (void)refresh(tracker, &tracked, paths.gl_pathv[i], &ignored);
        (void)vec_add(&tracker->traces, tracked);
    }
    globfree(&paths);
    vec_each (removed, &before) diagnosis_free(&removed->diagnosis);
    vec_free(&before);
    map_free(&positions);
    arena_free(&arena);
    return 0;
}

static int refresh_file(struct tracker *tracker, struct err *err)
{
    if (!tracker->traces.count) (void)vec_add(&tracker->traces, (struct tracked){0});
    return refresh(tracker, tracker->traces.at, tracker->path, err);
}

int tracker_update(struct tracker *tracker, const struct board **board, struct err *err)
{
    struct stat status;
    if (stat(tracker->path, &status)) return err_errno(err, "cannot open %s", tracker->path);
    struct board *next = &tracker->board;
    board_free(next);
    bool is_folder = S_ISDIR(status.st_mode), any_runs = false;
    int result = is_folder ? refresh_folder(tracker, err) : refresh_file(tracker, err);
    if (result) return result;
    vec_each (tracked, &tracker->traces) {
        if (!tracked->is_process) continue;
        board_add(next, &tracked->diagnosis);
        any_runs = any_runs || tracked->diagnosis.ended == ENDED_RUNNING;
        const char *command = tracked->diagnosis.command;
        if (command && command[0] && (!next->title || str_is(tracked->diagnosis.process.role, "main")))
            next->title = command;
    }
    board_finish(next);
    if (!next->title) next->title = tracker->path;
    bool is_quiet = !is_folder || labs(time(NULL) - tracker->last_write) >= QUIET_SECONDS;
    next->has_ended = tracker->has_end || (!board_is_empty(next) && !any_runs && is_quiet);
    *board = next;
    return 0;
}
