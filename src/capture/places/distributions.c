#include "capture/places/distributions.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <strings.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/err.h"
#include "base/file.h"
#include "base/text.h"
#include "base/util.h"

enum { CHUNK = 8192, MAX_CHUNKS = 64 };

struct inquiry {
    const char *path;
    struct distribution found;
    struct text contents;
};

static bool read_file(struct inquiry *inquiry, const char *folder, const char *file)
{
    char path[PATH_MAX];
    struct err err;
    int length =
        snprintf(path, sizeof path, "%.*s%s/%s", (int)inquiry->found.folder_length, inquiry->path, folder, file);
    text_cut(&inquiry->contents, 0);
    text_put(&inquiry->contents, "\n");
    return length < (int)sizeof path && !file_read(path, 8 * MB, &inquiry->contents, &err);
}

static void copy_header(const struct text *metadata, const char *key, char *out, size_t size)
{
    const char *line = strstr(text_str(metadata), key);
    if (line) (void)snprintf(out, size, "%.*s", (int)strcspn(line + strlen(key), "\r\n"), line + strlen(key));
}

static bool try_distribution(struct inquiry *inquiry, const char *folder)
{
    char row[PATH_MAX];
    struct distribution *found = &inquiry->found;
    (void)snprintf(row, sizeof row, "\n%s,", inquiry->path + found->folder_length);
    if (!read_file(inquiry, folder, "RECORD") || !strstr(text_str(&inquiry->contents), row)) return false;
    if (!read_file(inquiry, folder, "METADATA")) return true;
    copy_header(&inquiry->contents, "\nName: ", found->name, sizeof found->name);
    copy_header(&inquiry->contents, "\nVersion: ", found->version, sizeof found->version);
    return true;
}

/* opendir would take memory from malloc. */
static bool search_folder(struct inquiry *inquiry, bool among_namesakes)
{
    _Alignas(struct dirent64) char chunk[CHUNK];
    const char *top = inquiry->path + inquiry->found.folder_length;
    (void)snprintf(chunk, sizeof chunk, "%.*s", (int)inquiry->found.folder_length, inquiry->path);
    int fd = open(chunk, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0) return false;
    bool is_found = false;
    long got;
    for (int turn = 0; !is_found && turn < MAX_CHUNKS && (got = syscall(SYS_getdents64, fd, chunk, CHUNK)) > 0;
         turn++) {
        for (long at = 0; at < got && !is_found;) {
            const struct dirent64 *entry = (const struct dirent64 *)(chunk + at);
            bool is_namesake = !strncasecmp(entry->d_name, top, strcspn(top, "/."));
            is_found = is_namesake == among_namesakes && str_ends(entry->d_name, ".dist-info") &&
                       try_distribution(inquiry, entry->d_name);
            at += entry->d_reclen;
        }
    }
    close(fd);
    return is_found;
}

static struct distribution named_after_folder(const char *path, const char *top)
{
    struct distribution guess = {.folder_length = (size_t)(top - path)};
    (void)snprintf(guess.name, sizeof guess.name, "%.*s", (int)strcspn(top, "/."), top);
    return guess;
}

struct distribution distributions_find(const char *path)
{
    struct inquiry inquiry = {path};
    const char *packages = strstr(path, "-packages/");
    const char *outermost = packages ? strchr(packages, '/') + 1 : path + 1;
    bool is_found = false;
    for (const char *top = path + strlen(path); top >= outermost && !is_found; top--) {
        if (top[-1] != '/') continue;
        inquiry.found = named_after_folder(path, top);
        /* Most distributions are named after their top folder, which spares the reading of all other RECORDs. */
        is_found = search_folder(&inquiry, true) || search_folder(&inquiry, false);
    }
    text_free(&inquiry.contents);
    return is_found || packages ? inquiry.found : named_after_folder(path, str_after_last(path, '/'));
}
