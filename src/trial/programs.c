/* programs.c: starts other programs inside the trial, whatever environment they are given, and also from the overlay.
 *
 * The functions of the exec family may run between vfork and exec, so they take no memory but the stack. */
#include <fcntl.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/util.h"
#include "trial/export.h"
#include "trial/overlay.h"

#define PRELOAD "LD_PRELOAD="

typedef char *const *words;

struct start {
    const char *path;
    words arguments, environment;
    bool searches; /* PATH */
    pid_t *pid;    /* this and the next two are posix_spawn's */
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
};

typedef int starter(const struct start *start);

static size_t count_of(words list)
{
    size_t count = 0;
    while (list && list[count]) count++;
    return count;
}

/* The first program of that name that the trial sees, or else the name. */
static const char *search_path(const char *name, char *found)
{
    for (const char *folder = getenv("PATH"), *end; folder; folder = *end ? end + 1 : NULL) {
        end = strchrnul(folder, ':');
        int length = (int)(end - folder);
        snprintf(found, PATH_MAX, "%.*s/%s", length ? length : 1, length ? folder : ".", name);
        struct stat status;
        if (!access(found, X_OK) && !stat(found, &status) && S_ISREG(status.st_mode)) return found;
    }
    return name;
}

static int start_inside(struct start start, starter *begin)
{
    const struct trial *trial = trial_get();
    if (!trial) return begin(&start);
    char found[PATH_MAX], folder[TRIAL_PATH + 32], library[TRIAL_PATH];
    if (start.searches && !strchr(start.path, '/')) start.path = search_path(start.path, found);
    if (!start.searches || strchr(start.path, '/')) start.path = overlay_reading(PLACE(AT_FDCWD, start.path, true));

    size_t count = count_of(start.environment), kept = 0;
    char *environment[count + 3];
    const char *others = "";
    for (size_t i = 0; i < count; i++) {
        char *variable = start.environment[i];
        if (str_starts(variable, PRELOAD))
            others = variable + strlen(PRELOAD);
        else if (!str_starts(variable, ISOLATION_VARIABLE "="))
            environment[kept++] = variable;
    }
    char preload[sizeof PRELOAD + sizeof library + strlen(others) + 1];
    snprintf(library, sizeof library, "%s/" ISOLATION_LIBRARY " ", trial->folder);
    snprintf(preload, sizeof preload, PRELOAD "%s%s", strstr(others, library) ? "" : library, others);
    snprintf(folder, sizeof folder, ISOLATION_VARIABLE "=%s", trial->folder);
    environment[kept++] = preload;
    environment[kept++] = folder;
    environment[kept] = NULL;
    start.environment = environment;
    return begin(&start);
}

static int replaced_execvpe(const char *path, words arguments, words environment);

static int become(const struct start *start)
{
    if (start->searches) return NEXT(execvpe)(start->path, start->arguments, start->environment);
    return (int)KERNEL(SYS_execve, start->path, start->arguments, start->environment);
}

REPLACE(int, execve, const char *path, words arguments, words environment)
{
    return start_inside((struct start){path, arguments, environment}, become);
}

REPLACE(int, execvpe, const char *path, words arguments, words environment)
{
    return start_inside((struct start){path, arguments, environment, true}, become);
}

REPLACE(int, execv, const char *path, words arguments)
{
    return replaced_execve(path, arguments, environ);
}

REPLACE(int, execvp, const char *path, words arguments)
{
    return replaced_execvpe(path, arguments, environ);
}

REPLACE(int, fexecve, int file, words arguments, words environment)
{
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    return replaced_execve(link, arguments, environment);
}

/* The forms that list their arguments, after which the environment may follow. */
#define LISTED(name, searches, has_environment)                                                                        \
    REPLACE(int, name, const char *path, char *first, ...)                                                             \
    {                                                                                                                  \
        va_list more;                                                                                                  \
        size_t count = 1;                                                                                              \
        va_start(more, first);                                                                                         \
        for (const char *word = first; word; word = va_arg(more, char *)) count++;                                     \
        va_end(more);                                                                                                  \
        char *arguments[count];                                                                                        \
        va_start(more, first);                                                                                         \
        for (size_t i = 0; i < count; i++) arguments[i] = i ? va_arg(more, char *) : first;                            \
        words environment = has_environment ? va_arg(more, words) : environ;                                           \
        va_end(more);                                                                                                  \
        return start_inside((struct start){path, arguments, environment, searches}, become);                           \
    }
LISTED(execl, false, false)
LISTED(execlp, true, false)
LISTED(execle, false, true)

#define SPAWN_PARAMETERS                                                                                               \
    pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions, const posix_spawnattr_t *attributes,      \
        words arguments, words environment
static int replaced_posix_spawn(SPAWN_PARAMETERS);
static int replaced_posix_spawnp(SPAWN_PARAMETERS);

static int spawn(const struct start *start)
{
    return (start->searches ? NEXT(posix_spawnp) : NEXT(posix_spawn))(
        start->pid, start->path, start->actions, start->attributes, start->arguments, start->environment);
}

REPLACE(int, posix_spawn, SPAWN_PARAMETERS)
{
    return start_inside((struct start){path, arguments, environment, false, pid, actions, attributes}, spawn);
}

REPLACE(int, posix_spawnp, SPAWN_PARAMETERS)
{
    return start_inside((struct start){path, arguments, environment, true, pid, actions, attributes}, spawn);
}

enum { MAX_OPENED = 16, ABOVE_USUAL_FILES = 200 };

/* libc's child blocks every signal, so it would die of a trap. Its files are opened for it beforehand. */
static _Thread_local struct opened {
    const posix_spawn_file_actions_t *actions;
    int file;
} opened[MAX_OPENED];

REPLACE(int, posix_spawn_file_actions_addopen, posix_spawn_file_actions_t *actions, int target, const char *path,
        int flags, mode_t mode)
{
    if (!(flags & (O_ACCMODE | O_CREAT | O_TRUNC)))
        return NEXT(posix_spawn_file_actions_addopen)(actions, target, overlay_reading(PLACE(AT_FDCWD, path, true)),
                                                      flags, mode);
    struct opened *slot = opened;
    while (slot->actions)
        if (++slot == opened + MAX_OPENED) return ENOMEM;
    int file = overlay_open(AT_FDCWD, path, flags | O_CLOEXEC, mode, false);
    if (file < 0) return errno;
    *slot = (struct opened){actions, fcntl(file, F_DUPFD_CLOEXEC, ABOVE_USUAL_FILES)};
    close(file);
    return posix_spawn_file_actions_adddup2(actions, slot->file, target);
}

REPLACE(int, posix_spawn_file_actions_destroy, posix_spawn_file_actions_t *actions)
{
    for (struct opened *slot = opened; slot < opened + MAX_OPENED; slot++)
        if (slot->actions == actions) close(slot->file), slot->actions = NULL;
    return NEXT(posix_spawn_file_actions_destroy)(actions);
}
