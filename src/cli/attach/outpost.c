#include "cli/attach/outpost.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/err.h"
#include "base/file.h"
#include "base/folders.h"
#include "base/proc.h"
#include "base/text.h"
#include "base/util.h"
#include "trace/records.h"
#include "trace/tally.h"

#define LEASH "leash"
#define BOOT "_boot"
/* The thread that hears the knock only starts another, and binds no name in the program's module. */
#define KNOCK                                                                                                          \
    "try:__import__('_thread').start_new_thread(exec,(\"try:\\n with open('%s/enter.py','rb') as f:c=f.read()\\n"      \
    " exec(c)\\nexcept Exception:pass\",{}))\nexcept RuntimeError:pass\n"
enum { AS_FOLDER = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC };

struct path {
    char s[32];
};

/* New files then belong to the job's user, also in a container that does not know caulk's. */
static void act_as(uid_t uid, gid_t gid)
{
    setfsgid(gid);
    setfsuid(uid);
}

static int create(const struct outpost *outpost, int folder, const char *name, const struct text *contents,
                  struct err *err)
{
    act_as(outpost->uid, outpost->gid);
    int fd = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    int result = fd < 0 ? -errno : 0;
    for (size_t done = 0; !result && done < contents->count;) {
        ssize_t put = write(fd, contents->at + done, contents->count - done);
        if (put <= 0) result = -errno;
        done += (size_t)put;
    }
    if (fd >= 0) close(fd);
    act_as(geteuid(), getegid());
    return result ? err_set(err, result, "cannot write to %s: %s", outpost->path, strerror(-result)) : 0;
}

static int copy_in(const struct outpost *outpost, int folder, const char *path, struct err *err)
{
    struct text contents = {0};
    int result = file_read(path, 256 * MB, &contents, err);
    if (!result) result = create(outpost, folder, str_after_last(path, '/'), &contents, err);
    text_free(&contents);
    return result;
}

static int copy_package(const struct outpost *outpost, struct arena *arena, const char *package, struct err *err)
{
    int boot = openat(outpost->folder, BOOT, AS_FOLDER);
    if (boot < 0) return err_errno(err, "cannot write to %s", outpost->path);
    int result = copy_in(outpost, outpost->folder, arena_printf(arena, "%s/" CAULK_EXTENSION, package), err);
    glob_t modules = folders_list(arena, arena_printf(arena, "%s/" BOOT, package), "caulk_*.py");
    for (size_t i = 0; i < modules.gl_pathc && !result; i++) result = copy_in(outpost, boot, modules.gl_pathv[i], err);
    globfree(&modules);
    close(boot);
    return result;
}

static int write_scripts(struct outpost *outpost, struct arena *arena, const char *package, pid_t first_pid,
                         struct err *err)
{
    struct stat status;
    if (stat(package, &status)) return err_errno(err, "cannot open %s", package);
    struct text script = {0};
    int result = file_read(arena_printf(arena, "%s/" BOOT "/caulk_enter.py", package), MB, &script, err);
    text_printf(&script, "\nenter('%s', %d, b'", outpost->path, first_pid);
    for (const char *at = package; *at; at++) text_printf(&script, "\\x%02x", (unsigned char)*at);
    text_printf(&script, "', (%ju, %ju))\n", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
    if (!result) result = create(outpost, outpost->folder, "enter.py", &script, err);
    text_cut(&script, 0);
    text_printf(&script, KNOCK, outpost->path);
    if (!result) result = create(outpost, outpost->folder, "knock.py", &script, err);
    outpost->knock = (struct knock){arena_take(arena, &script), arena_printf(arena, "%s/knock.py", outpost->path)};
    return result;
}

/* An absolute link would lead out of a container. */
static int open_beneath(pid_t pid, const char *folder)
{
    char path[64], *rest = path;
    snprintf(path, sizeof path, "/proc/%d/root", pid);
    int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    snprintf(path, sizeof path, "%s", folder + 1);
    for (const char *name; fd >= 0 && (name = strsep(&rest, "/"));) {
        int inner = openat(fd, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        close(fd);
        fd = inner;
    }
    return fd;
}

static bool make_folder(struct outpost *outpost, struct arena *arena, pid_t pid, const char *place, bool must_run_code)
{
    enum { LEAST_ROOM = 16 * 1000 * 1000 };
    struct statvfs disk;
    int parent = open_beneath(pid, place);
    if (parent < 0) return false;
    bool suits = !fstatvfs(parent, &disk) && (!disk.f_blocks || disk.f_bavail * disk.f_frsize >= LEAST_ROOM) &&
                 !(must_run_code && disk.f_flag & ST_NOEXEC);
    uint64_t chance = 0;
    const char *name =
        getentropy(&chance, sizeof chance) ? NULL : arena_printf(arena, "caulk-attach-%016" PRIx64, chance);
    act_as(outpost->uid, outpost->gid);
    if (suits && name && !mkdirat(parent, name, 0700)) outpost->folder = openat(parent, name, AS_FOLDER);
    if (outpost->folder >= 0 && !mkdirat(outpost->folder, BOOT, 0700)) mkfifoat(outpost->folder, LEASH, 0600);
    act_as(geteuid(), getegid());
    if (outpost->folder < 0) {
        close(parent);
        return false;
    }
    outpost->parent = parent;
    outpost->path = arena_printf(arena, "%s/%s", place, name);
    return true;
}

uint64_t outpost_key(const struct remote *remote)
{
    char path[64];
    struct stat root = {0};
    snprintf(path, sizeof path, "/proc/%d/root", remote->pid);
    stat(path, &root);
    const uint64_t facts[] = {remote_namespace(remote->pid, "mnt"), remote_namespace(remote->pid, "pid"), root.st_dev,
                              root.st_ino, remote->id.uid};
    return hash_numbers(facts, COUNT_OF(facts));
}

int outpost_open(struct outpost *outpost, struct arena *arena, const struct remote *remote, const char *package,
                 pid_t first_pid, struct err *err)
{
    static const char *const places[] = {"/tmp", "/var/tmp", "/dev/shm"};
    *outpost = (struct outpost){outpost_key(remote), remote->id.uid, remote->id.gid, -1, -1, -1};
    for (size_t i = 0; i < 2 * COUNT_OF(places) && outpost->folder < 0; i++)
        make_folder(outpost, arena, remote->pid, places[i % COUNT_OF(places)], i < COUNT_OF(places));
    if (outpost->folder < 0)
        return err_set(err, -EACCES,
                       "caulk needs a folder that it can write to, and its /tmp, /var/tmp and /dev/shm are missing, "
                       "read-only or full");
    outpost->leash = openat(outpost->folder, LEASH, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    int result = outpost->leash < 0 ? err_errno(err, "cannot make a named pipe in %s", outpost->path) : 0;
    if (!result) result = copy_package(outpost, arena, package, err);
    if (!result) result = write_scripts(outpost, arena, package, first_pid, err);
    if (result) outpost_close(outpost, true);
    return result;
}

/* -1 unless it is a plain file. */
static int open_plain(const struct outpost *outpost, const char *name, struct stat *status)
{
    int fd = openat(outpost->folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || (!fstat(fd, status) && S_ISREG(status->st_mode) && status->st_uid == outpost->uid)) return fd;
    close(fd);
    return -1;
}

static struct path path_of(int fd)
{
    struct path path;
    snprintf(path.s, sizeof path.s, "/proc/self/fd/%d", fd);
    return path;
}

static struct path answer_name(pid_t inner_pid)
{
    struct path name;
    snprintf(name.s, sizeof name.s, "%d.answer", inner_pid);
    return name;
}

bool outpost_read_answer(const struct outpost *outpost, pid_t inner_pid, char *answer, size_t size)
{
    struct stat status;
    int fd = open_plain(outpost, answer_name(inner_pid).s, &status);
    if (fd < 0) return false;
    if (!file_peek(path_of(fd).s, answer, size) || (strlen(answer) >= (size_t)status.st_size)) answer[0] = '\0';
    close(fd);
    return true;
}

void outpost_forget_answer(const struct outpost *outpost, pid_t inner_pid)
{
    unlinkat(outpost->folder, answer_name(inner_pid).s, 0);
}

int outpost_stop_at(const struct outpost *outpost, uint64_t step, struct err *err)
{
    char digits[32];
    int size = snprintf(digits, sizeof digits, "%" PRIu64 "\n", step);
    int result = create(outpost, outpost->folder, "draft", &(struct text){digits, (size_t)size}, err);
    if (!result && renameat(outpost->folder, "draft", outpost->folder, REQUEST_STOP))
        result = err_errno(err, "cannot write to %s", outpost->path);
    return result;
}

bool outpost_has_stopped(const struct outpost *outpost)
{
    struct stat status;
    return !fstatat(outpost->folder, ANSWER_STOPPED, &status, AT_SYMLINK_NOFOLLOW);
}

struct copying {
    struct outpost *outpost;
    const char *folder;
    struct err *err;
    int result;
};

static void copy_out(const char *name, void *context)
{
    struct copying *copying = context;
    struct stat status;
    int fd = str_ends(name, TRACE_SUFFIX) && !copying->result ? open_plain(copying->outpost, name, &status) : -1;
    if (fd < 0) return;
    uint64_t state = hash_numbers((uint64_t[]){status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec}, 3);
    struct text trace = {0};
    char path[PATH_MAX + NAME_MAX];
    snprintf(path, sizeof path, "%s/%s", copying->folder, name);
    if (status.st_size && map_get(&copying->outpost->copied, hash_string(name)) != state) {
        copying->result = file_read(path_of(fd).s, TRACE_MAX_FILE_SIZE, &trace, copying->err);
        if (!copying->result) copying->result = file_write(path, O_CREAT, 0600, trace.at, trace.count, copying->err);
        if (!copying->result) map_put(&copying->outpost->copied, hash_string(name), state);
    }
    text_free(&trace);
    close(fd);
}

int outpost_copy_traces(struct outpost *outpost, const char *folder, struct err *err)
{
    struct copying copying = {outpost, folder, err, 0};
    proc_each_name(path_of(outpost->folder).s, copy_out, &copying);
    return copying.result;
}

void outpost_let_go(struct outpost *outpost)
{
    if (outpost->leash >= 0) close(outpost->leash);
    outpost->leash = -1;
    /* A clock's tick may hide the last change of a trace. */
    map_free(&outpost->copied);
}

/* A pipe that nobody reads cannot be opened for writing. */
bool outpost_is_deserted(const struct outpost *outpost)
{
    int fd = openat(outpost->folder, LEASH, O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd >= 0) close(fd);
    return fd < 0;
}

static void remove_entry(const char *name, void *context)
{
    int folder = *(int *)context;
    if (!unlinkat(folder, name, 0)) return;
    int inner = openat(folder, name, AS_FOLDER);
    if (inner < 0) return;
    proc_each_name(path_of(inner).s, remove_entry, &inner);
    close(inner);
    unlinkat(folder, name, AT_REMOVEDIR);
}

void outpost_close(struct outpost *outpost, bool removes)
{
    outpost_let_go(outpost);
    if (removes) remove_entry(str_after_last(outpost->path, '/'), &outpost->parent);
    close(outpost->folder);
    close(outpost->parent);
}
