#include "cli/isolation/isolation.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/msg.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/err.h"
#include "base/file.h"
#include "base/folders.h"
#include "base/text.h"
#include "base/util.h"
#include "cli/install.h"
#include "cli/isolation/filter.h"
#include "cli/isolation/offline.h"

enum { MAX_SCRATCH_LENGTH = 800, SHOWN_REFUSALS = 3 };

static const char *path_in(struct isolation *isolation, const char *name)
{
    return arena_printf(&isolation->arena, "%s/%s", isolation->folder, name);
}

int isolation_make_scratch(struct arena *arena, const char **folder, struct err *err)
{
    char path[PATH_MAX];
    const char *temporary = getenv("TMPDIR");
    bool is_usable =
        temporary && realpath(temporary, path) && !strpbrk(path, ": ") && strlen(path) < MAX_SCRATCH_LENGTH;
    if (!is_usable && !realpath("/tmp", path)) return err_errno(err, "cannot use /tmp");
    char *scratch = arena_printf(arena, "%s/caulk-XXXXXX", path);
    if (!mkdtemp(scratch)) return err_errno(err, "cannot make a folder for the trials in %s", path);
    *folder = scratch;
    return 0;
}

/* A caulk that was killed has left its mirror, which is memory. One that lives holds a lock on it. */
static void remove_abandoned(struct arena *arena, const char *shared)
{
    glob_t found = folders_list(arena, shared, ".caulk-??????");
    for (size_t i = 0; i < found.gl_pathc; i++) {
        int folder = open(found.gl_pathv[i], O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (folder < 0) continue;
        struct stat status;
        /* An empty one may be about to be locked. */
        if (!fstat(folder, &status) && status.st_uid == geteuid() && status.st_nlink > 2 &&
            !flock(folder, LOCK_EX | LOCK_NB))
            folders_remove(found.gl_pathv[i]);
        close(folder);
    }
    globfree(&found);
}

/* What the program writes to /dev/shm has to be memory too. Where there is no /dev/shm to write, it finds none. */
static int mirror_shared_memory(struct isolation *isolation, struct isolation_settings *settings, struct err *err)
{
    struct arena *arena = &isolation->arena;
    char shared[PATH_MAX];
    if (!realpath("/dev/shm", shared) || strlen(shared) >= sizeof settings->shared || access(shared, W_OK)) return 0;
    remove_abandoned(arena, shared);
    char *mirror = arena_printf(arena, "%s/.caulk-XXXXXX", shared);
    if (!mkdtemp(mirror)) return err_errno(err, "cannot make a folder in %s", shared);
    isolation->shared_mirror = mirror;
    isolation->lock = open(mirror, O_RDONLY | O_CLOEXEC);
    if (isolation->lock < 0 || flock(isolation->lock, LOCK_SH)) return err_errno(err, "cannot lock %s", mirror);
    memcpy(settings->shared, shared, strlen(shared) + 1);
    memcpy(settings->shared_mirror, mirror, strlen(mirror) + 1);
    const char *link = arena_printf(arena, "%s/files%s", isolation->folder, shared);
    if (!file_make_parents(arena_printf(arena, "%s%s/", mirror, shared)) || !file_make_parents(link) ||
        symlink(arena_printf(arena, "%s%s", mirror, shared), link))
        return err_errno(err, "cannot write to %s", mirror);
    return 0;
}

int isolation_open(struct isolation *out, const struct install *install, const struct isolation_options *options,
                   struct err *err)
{
    *out = (struct isolation){.owns_folder = !options->folder, .allows_network = options->allows_network};
    struct arena *arena = &out->arena;
    int result = filter_check(err);
    if (!result && out->owns_folder) result = isolation_make_scratch(arena, &out->folder, err);
    if (result) return result;
    if (!out->owns_folder) out->folder = arena_printf(arena, "%s", options->folder);
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) || access("/proc/self/fd", R_OK))
        return err_errno(err, "cannot follow the program's processes and files");

    struct isolation_settings *settings = arena_alloc(arena, 1, sizeof *settings);
    settings->launcher = getpid();
    settings->allows_network = options->allows_network;
    for (size_t i = 0; i < ISOLATION_MAX_DIRECT; i++) {
        const char *direct = i ? options->direct[i - 1] : out->folder;
        if (direct && !realpath(direct, settings->direct[i])) return err_errno(err, "cannot use %s", direct);
    }
    static const char *const folders[] = {"files/", "gone/", "renamed/", "pending/", "owned/"};
    for (size_t i = 0; i < COUNT_OF(folders); i++)
        if (!file_make_parents(path_in(out, folders[i]))) return err_errno(err, "cannot write to %s", out->folder);
    if (symlink("loop", path_in(out, "loop"))) return err_errno(err, "cannot make a link in %s", out->folder);
    /* LD_PRELOAD cannot hold a space, and the place where caulk is installed may have one. */
    const char *library = arena_printf(arena, "%s/" ISOLATION_LIBRARY, install->package);
    if (access(library, R_OK) || symlink(library, path_in(out, ISOLATION_LIBRARY)))
        return err_errno(err, "cannot use %s", library);
    result = mirror_shared_memory(out, settings, err);
    return result ? result : file_write(path_in(out, "settings"), O_CREAT, 0600, settings, sizeof *settings, err);
}

static void record_stop(struct isolation *isolation, const char *reason)
{
    const char *line = arena_printf(&isolation->arena, "%s\n", reason);
    file_write(path_in(isolation, "stopped"), O_CREAT | O_APPEND, 0600, line, strlen(line), &(struct err){0});
}

/* The filter cannot tell what a descriptor leads to. */
static bool disarm_descriptors(void)
{
    DIR *files = opendir("/proc/self/fd");
    int nowhere = open("/dev/null", O_RDWR | O_CLOEXEC);
    bool is_done = files && nowhere >= 0;
    for (const struct dirent *entry; is_done && (entry = readdir(files));) {
        int file = (int)strtol(entry->d_name, NULL, 10);
        if (file > STDERR_FILENO && !(fcntl(file, F_GETFD) & FD_CLOEXEC) && fcntl(file, F_GETFL) & O_ACCMODE)
            is_done = dup2(nowhere, file) >= 0;
    }
    if (files) closedir(files);
    if (nowhere >= 0) close(nowhere);
    return is_done;
}

void isolation_enter(struct isolation *isolation)
{
    const char *preloaded = getenv("LD_PRELOAD");
    setenv("LD_PRELOAD",
           arena_printf(&isolation->arena, "%s %s", path_in(isolation, ISOLATION_LIBRARY), preloaded ? preloaded : ""),
           1);
    setenv(ISOLATION_VARIABLE, isolation->folder, 1);
    offline_set_environment(isolation->allows_network);
    if (!setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) && disarm_descriptors() && filter_install()) return;
    record_stop(isolation, arena_printf(&isolation->arena, "the kernel would not guard it: %s", strerror(errno)));
    _exit(126);
}

pid_t isolation_wait(struct isolation *isolation, pid_t pid, int *status, int options)
{
    siginfo_t child = {0};
    if (waitid(pid > 0 ? P_PID : P_ALL, (id_t)pid, &child, options | WEXITED | WNOWAIT)) return -1;
    if (!child.si_pid) return 0;
    if (isolation->folder && child.si_code != CLD_EXITED && child.si_status == SIGSYS) {
        char name[32] = "";
        file_peek(arena_printf(&isolation->arena, "/proc/%d/comm", child.si_pid), name, sizeof name);
        record_stop(isolation,
                    arena_printf(&isolation->arena, "`%.*s` " ISOLATION_UNGUARDED, (int)strcspn(name, "\n"), name));
    }
    return waitpid(child.si_pid, status, options);
}

int isolation_check(struct isolation *isolation, struct err *err)
{
    char reason[sizeof err->message];
    if (!file_peek(path_in(isolation, "stopped"), reason, sizeof reason)) return 0;
    return err_set(err, -EPERM, "the program was stopped, and nothing was changed: %.*s", (int)strcspn(reason, "\n"),
                   reason);
}

const char *isolation_refused(struct isolation *isolation)
{
    char lines[16384];
    const char *shown[SHOWN_REFUSALS];
    size_t count = 0;
    if (!isolation->folder || !file_peek(path_in(isolation, "refused"), lines, sizeof lines)) return NULL;
    struct text text = {0};
    for (char *rest = lines, *line; count < SHOWN_REFUSALS && (line = strsep(&rest, "\n")) && rest;) {
        size_t same = 0;
        while (same < count && !str_is(shown[same], line)) same++;
        if (same < count) continue;
        text_printf(&text, "%s%s", count ? ", and " : "", line);
        shown[count++] = line;
    }
    return count ? arena_take(&isolation->arena, &text) : NULL;
}

size_t isolation_refusal_mark(struct isolation *isolation)
{
    struct stat status;
    return stat(path_in(isolation, "refused"), &status) ? 0 : (size_t)status.st_size;
}

static void remove_object(void *context, const char *mark)
{
    (void)context;
    uint64_t key = strtoull(str_after_last(mark, '/'), NULL, 16);
    int id = (int)(uint32_t)key;
    if (key == owned_key(OWNED_SEGMENT, (uint32_t)id)) shmctl(id, IPC_RMID, NULL);
    if (key == owned_key(OWNED_SEMAPHORES, (uint32_t)id)) semctl(id, 0, IPC_RMID);
    if (key == owned_key(OWNED_QUEUE, (uint32_t)id)) msgctl(id, IPC_RMID, NULL);
}

void isolation_close(struct isolation *isolation)
{
    if (isolation->folder) folders_visit(path_in(isolation, "owned"), remove_object, NULL);
    if (isolation->shared_mirror) folders_remove(isolation->shared_mirror), close(isolation->lock);
    if (isolation->folder && isolation->owns_folder) folders_remove(isolation->folder);
    arena_free(&isolation->arena);
    *isolation = (struct isolation){0};
}
