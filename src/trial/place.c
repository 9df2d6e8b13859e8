#include "trial/place.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/util.h"

enum { MAX_LINKS = 40, KNOWN_FOLDERS = 4096 };

/* Real folders that were passed, so that reading a file in one costs a single look. Each entry is the hash of a name
 * and of the overlay's generation, with the lowest bit set if the mirror has the folder too. */
static _Atomic uint64_t known_folders[KNOWN_FOLDERS];

struct walk {
    const struct trial *trial;
    struct place *place;
    char rest[PATH_MAX]; /* the whole path, as far as its links are known */
    char *name;
    int links;
    bool follow;
    bool is_diverted; /* the kernel would not get here by the program's own path */
};

bool place_lies_in(const char *path, const char *folder)
{
    size_t length = strlen(folder);
    return length && !strncmp(path, folder, length) && (!path[length] || path[length] == '/');
}

const char *place_unmirrored(const char *path)
{
    const struct trial *trial = trial_get();
    if (!trial) return path;
    const char *mirror = place_lies_in(path, trial->mirror) ? trial->mirror : trial->settings.shared_mirror;
    return place_lies_in(path, mirror) && path[strlen(mirror)] ? path + strlen(mirror) : path;
}

static bool is_direct(const struct trial *trial, const char *name)
{
    for (size_t i = 0; i < ISOLATION_MAX_DIRECT; i++)
        if (place_lies_in(name, trial->settings.direct[i])) return true;
    return false;
}

static mode_t real_mode(const struct walk *walk, bool is_last)
{
    const char *name = walk->name;
    struct place *place = walk->place;
    struct stat status;
    if (KERNEL(SYS_newfstatat, AT_FDCWD, name, &status, AT_SYMLINK_NOFOLLOW)) {
        /* The current folder may lie under one that cannot be searched. */
        if (errno != EACCES) return 0;
        if (!is_last) return S_IFDIR;
        if (KERNEL(SYS_newfstatat, place->folder, place->real, &status, walk->follow ? 0 : AT_SYMLINK_NOFOLLOW))
            return 0;
    }
    place->real_size = status.st_size;
    return status.st_mode;
}

/* The place's modes are those of the folder above, and become those of the name. */
static void look(const struct walk *walk, bool is_last)
{
    struct place *place = walk->place;
    bool may_be_mirrored = place->copy_mode;
    place->real_mode = S_ISDIR(place->real_mode) ? real_mode(walk, is_last) : 0;
    if (!may_be_mirrored) return;
    int flags = str_is(walk->name, walk->trial->settings.shared) ? 0 : AT_SYMLINK_NOFOLLOW;
    place->copy_mode = trial_mode_of(AT_FDCWD, place->copy, flags);
    /* What a removed folder held has marks of its own. */
    bool is_passed = !is_last && S_ISDIR(place->copy_mode) && S_ISDIR(place->real_mode);
    if (place->real_mode && !is_passed && trial_is_marked("gone", hash_string(walk->name)))
        place->is_gone = true, place->real_mode = 0;
    /* A patched source may have been put under a name that has a link in it. */
    if (S_ISDIR(place->copy_mode) && S_ISLNK(place->real_mode)) place->copy_mode = 0;
}

static void look_or_recall(const struct walk *walk)
{
    struct place *place = walk->place;
    uint64_t hash = hash_mix(hash_string(walk->name), *walk->trial->generation) << 1;
    _Atomic uint64_t *entry = &known_folders[(hash >> 1) % KNOWN_FOLDERS];
    uint64_t known = *entry;
    if (known >> 1 == hash >> 1) {
        place->real_mode = S_IFDIR;
        place->copy_mode = known & 1 ? S_IFDIR : 0;
        return;
    }
    look(walk, false);
    bool is_lasting = !is_direct(walk->trial, walk->name) && !place_lies_in(walk->name, "/proc");
    if (is_lasting && S_ISDIR(place->real_mode) && S_ISDIR(place_mode(place))) *entry = hash | (place->copy_mode != 0);
}

void place_forget_folders(void)
{
    ++*trial_get()->generation;
}

static int read_link(const char *path, char *target)
{
    long size = KERNEL(SYS_readlinkat, AT_FDCWD, path, target, PATH_MAX - 1);
    if (size <= 0) return errno;
    target[size] = '\0';
    return 0;
}

const char *place_name_of(int file, char name[static PATH_MAX])
{
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    if (read_link(link, name)) name[0] = '\0';
    return name;
}

/* A link in /proc to a pipe, to a file that has no name, or to one that the process can write already. */
static bool is_handle(const struct walk *walk, bool is_last)
{
    const struct place *place = walk->place;
    if (!place_lies_in(walk->name, "/proc")) return false;
    if (strstr(place->origin, ":[") || str_ends(place->origin, " (deleted)")) return true;
    return is_last && strstr(walk->name, "/fd/") && place->real_mode & S_IWUSR;
}

enum { AGAIN = -1 };

/* Starts over, with the first `kept` bytes of the name, then `middle`, then `tail`, which lies in `rest`. */
static int restart(struct walk *walk, size_t kept, const char *middle, const char *tail)
{
    size_t length = kept + 1 + strlen(middle);
    if (length + strlen(tail) >= sizeof walk->rest) return ENAMETOOLONG;
    memmove(walk->rest + length, tail, strlen(tail) + 1);
    memcpy(walk->rest, walk->name, kept);
    walk->rest[kept] = '/';
    memcpy(walk->rest + kept + 1, middle, length - kept - 1);
    return AGAIN;
}

/* Returns 0 at the end of the path, AGAIN after a link or "..", or else an errno. */
static int walk_once(struct walk *walk)
{
    struct place *place = walk->place;
    char *name = walk->name, *end = name;
    place->copy_mode = place->real_mode = S_IFDIR;
    memcpy(name, "/", 2);
    for (const char *part = walk->rest, *next; *(part += strspn(part, "/")); part = next) {
        size_t length = strcspn(part, "/");
        next = part + length;
        if (!S_ISDIR(place_mode(place))) return place_mode(place) ? ENOTDIR : ENOENT;
        if (length == 1 && *part == '.') continue;
        if (length == 2 && str_starts(part, "..")) {
            walk->is_diverted |= !place->real_mode;
            return restart(walk, (size_t)(strrchr(name, '/') - name), "", next);
        }
        if (end + length + 2 > place->copy + PATH_MAX) return ENAMETOOLONG;
        size_t parent = (size_t)(end - name);
        *end++ = '/';
        *(end = mempcpy(end, part, length)) = '\0';
        bool is_last = !next[strspn(next, "/")];
        if (!is_last && (str_is(name, walk->trial->mirror) || str_is(name, walk->trial->settings.shared_mirror))) {
            walk->is_diverted = true;
            return restart(walk, 0, "", next);
        }
        if (is_last)
            look(walk, true);
        else
            look_or_recall(walk);
        if (!S_ISLNK(place_mode(place))) continue;
        bool follows = walk->follow || !is_last;
        if (!follows && !place->copy_mode) break;
        int error = read_link(place->copy_mode ? place->copy : name, place->origin);
        if (error) return error;
        if (place->copy_mode && str_starts(place->origin, PLACE_STUB)) {
            place->is_stub = true;
            return is_last ? 0 : ENOTDIR;
        }
        if (!follows) break;
        if (is_handle(walk, is_last)) return is_last ? 0 : ENOTDIR;
        if (++walk->links > MAX_LINKS) return ELOOP;
        walk->is_diverted |= place->copy_mode != 0;
        return restart(walk, place->origin[0] == '/' ? 0 : parent, place->origin, next);
    }
    return 0;
}

static int begin(struct walk *walk, int folder, const char *path)
{
    char *start = walk->place->origin;
    start[0] = '\0';
    if (path[0] != '/') {
        if (folder == AT_FDCWD ? KERNEL(SYS_getcwd, start, PATH_MAX) < 0 : !place_name_of(folder, start)[0])
            return errno;
        if (start[0] != '/') return ENOTDIR;
    }
    size_t length = strlen(start);
    if (length + strlen(path) + 2 > sizeof walk->rest) return ENAMETOOLONG;
    memcpy(stpcpy(stpcpy(walk->rest, start), "/"), path, strlen(path) + 1);
    return AGAIN;
}

struct place *place_find(int folder, const char *path, bool follow, struct place *out)
{
    int saved_errno = errno;
    struct walk walk;
    walk.trial = trial_get();
    out->name = out->real = path;
    out->folder = folder;
    out->copy_mode = out->real_mode = 0;
    out->real_size = out->error = 0;
    out->is_stub = out->is_gone = false;
    out->is_direct = !walk.trial;
    if (!walk.trial) return out;

    bool wants_folder = path && str_ends(path, "/");
    walk.place = out;
    walk.follow = follow || wants_folder;
    walk.links = 0;
    walk.is_diverted = false;
    out->name = walk.name = stpcpy(out->copy, walk.trial->mirror);
    int error = !path ? EFAULT : !path[0] ? ENOENT : begin(&walk, folder, path);
    while (error == AGAIN) {
        out->is_gone = false;
        error = walk_once(&walk);
    }
    if (!error && wants_folder && place_mode(out) && !S_ISDIR(place_mode(out))) error = ENOTDIR;
    /* Where the trial changed nothing on the way, the kernel's own answer to the program's path is the right one. */
    out->is_gone |= error && (walk.is_diverted || out->copy_mode);
    if (walk.is_diverted) out->real = out->name;
    if (out->is_stub && !error) {
        out->real = out->origin + strlen(PLACE_STUB);
        out->real_mode = trial_mode_of(AT_FDCWD, out->real, 0);
        out->is_gone = false;
    }
    if (error || out->is_stub) out->copy_mode = 0;
    if (error) out->real_mode = 0;
    out->error = error;
    out->is_direct = !error && is_direct(walk.trial, out->name);
    errno = saved_errno;
    return out;
}
