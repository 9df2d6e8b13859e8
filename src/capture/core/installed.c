#include "capture/core/installed.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/map.h"
#include "base/util.h"
#include "capture/core/lock.h"

/* A listing is given up after some 50,000 names: that is a data set, and no place for packages. */
enum { CHUNK = 32768, MAX_CHUNKS = 64, MAX_ASKED = 1 << 16 };
#define TOO_LARGE UINT64_MAX

/* All under the lock. Keys are hashes of paths. */
static struct map modules;
static struct map asked;  /* folders whose files have been asked about */
static struct map listed; /* folder -> when it last changed; RECORD -> 1 */

/* The kernel is called directly, because a preloaded `open` may call malloc or the loader. */
static int open_at(int folder, const char *path, int flags)
{
    return (int)syscall(SYS_openat, folder, path, flags | O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

/* `folder` is the hash of a folder's path, with its last slash. */
static uint64_t key_of(uint64_t folder, const char *rest, size_t size)
{
    return hash_mix(folder, hash_bytes(rest, size));
}

/* A row is `path,hash,size`. The path is in quotes if it has a comma. */
static void add_row(uint64_t folder, char *row)
{
    bool is_quoted = row[0] == '"';
    char *path = row + is_quoted, *end = strchr(path, is_quoted ? '"' : ',');
    if (!end) return;
    *end = '\0';
    bool is_code = str_ends(path, ".py") || str_ends(path, ".so") || str_ends(path, ".pyc");
    if (is_code && !strstr(path, "__pycache__/")) map_put(&modules, key_of(folder, path, strlen(path)), 1);
}

static void read_rows(uint64_t folder, int record)
{
    static char chunk[CHUNK], row[PATH_MAX];
    size_t length = 0;
    for (long got; (got = TEMP_FAILURE_RETRY(syscall(SYS_read, record, chunk, sizeof chunk))) > 0;) {
        for (long i = 0; i < got; i++) {
            if (chunk[i] != '\n' && length + 1 < sizeof row) row[length++] = chunk[i];
            if (chunk[i] != '\n') continue;
            row[length] = '\0';
            add_row(folder, row);
            length = 0;
        }
    }
    row[length] = '\0';
    add_row(folder, row);
}

static void read_record(uint64_t folder, int folder_fd, const char *distribution)
{
    uint64_t key = key_of(folder, distribution, strlen(distribution));
    if (map_get(&listed, key)) return;
    char path[NAME_MAX + sizeof "/RECORD"];
    memcpy(mempcpy(path, distribution, strnlen(distribution, NAME_MAX)), "/RECORD", sizeof "/RECORD");
    int record = open_at(folder_fd, path, 0);
    if (record < 0) return;
    struct stat status;
    if (!syscall(SYS_fstat, record, &status) && S_ISREG(status.st_mode)) read_rows(folder, record);
    syscall(SYS_close, record);
    map_put(&listed, key, 1);
}

/* False if the folder is too large. */
static bool read_records(uint64_t folder, int fd)
{
    static _Alignas(struct dirent64) char chunk[CHUNK];
    for (int turn = 0; turn < MAX_CHUNKS; turn++) {
        long got = TEMP_FAILURE_RETRY(syscall(SYS_getdents64, fd, chunk, sizeof chunk));
        if (got <= 0) return true;
        for (long at = 0; at < got;) {
            const struct dirent64 *entry = (const struct dirent64 *)(chunk + at);
            if (str_ends(entry->d_name, ".dist-info")) read_record(folder, fd, entry->d_name);
            at += entry->d_reclen;
        }
    }
    return false;
}

/* Again if it has changed, since a program may install a package as it runs. */
static void list_folder(const char *path, size_t size)
{
    static char name[PATH_MAX];
    if (size >= sizeof name) return;
    *(char *)mempcpy(name, path, size) = '\0';
    uint64_t folder = hash_bytes(path, size), before = map_get(&listed, folder);
    int fd = before == TOO_LARGE ? -1 : open_at(AT_FDCWD, name, O_DIRECTORY);
    if (fd < 0) return;
    struct stat status;
    if (!syscall(SYS_fstat, fd, &status)) {
        uint64_t state = hash_mix(hash_bytes(&status.st_mtim, sizeof status.st_mtim), status.st_nlink);
        if (state != before) map_put(&listed, folder, read_records(folder, fd) ? state : TOO_LARGE);
    }
    syscall(SYS_close, fd);
}

static bool look_up(const char *path)
{
    uint64_t own_folder = hash_bytes(path, (size_t)(str_after_last(path, '/') - path));
    bool is_new = !map_get(&asked, own_folder), is_listed = false;
    if (asked.count >= MAX_ASKED) map_free(&asked);
    /* Without memory to note it, every question would read the disk. */
    is_new = is_new && map_put(&asked, own_folder, 1);
    for (const char *slash = path; slash && (is_new || modules.count); slash = strchr(slash + 1, '/')) {
        size_t size = (size_t)(slash + 1 - path);
        if (is_new) list_folder(path, size);
        is_listed = is_listed || map_get(&modules, key_of(hash_bytes(path, size), slash + 1, strlen(slash + 1)));
    }
    return is_listed;
}

bool installed_has(const char *path)
{
    /* The import system gives absolute paths. */
    if (path[0] != '/') return false;
    int saved_errno = errno;
    bool had_lock = lock_mine_;
    if (!had_lock) lock_take();
    bool is_listed = look_up(path);
    if (!had_lock) lock_release();
    errno = saved_errno;
    return is_listed;
}
