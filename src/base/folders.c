#include "base/folders.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/err.h"
#include "base/file.h"
#include "base/text.h"
#include "base/util.h"

int folders_put_file(const char *path, const struct text *contents, int mode, struct err *err)
{
    if (!file_make_parents(path)) return err_errno(err, "cannot write %s", path);
    return file_write(path, O_CREAT | O_TRUNC, mode, contents->at, contents->count, err);
}

int folders_put_draft(struct arena *arena, const char *target, const struct stat *like, const struct text *contents,
                      const char **draft, struct err *err)
{
    char *path = arena_printf(arena, "%.*s.caulk-draft-XXXXXX", (int)(str_after_last(target, '/') - target), target);
    int file = mkostemp(path, O_CLOEXEC);
    if (file < 0) return err_errno(err, "cannot write %s", target);
    *draft = path;
    int result = file_write(path, 0, 0, contents->at, contents->count, err);
    /* Some file systems have no owners or modes, or cannot sync. */
    (void)!fchown(file, like->st_uid, like->st_gid);
    (void)fchmod(file, like->st_mode & 07777);
    if (!result && fsync(file) && errno != EINVAL) result = -errno;
    close(file);
    return result ? err_set(err, result, "cannot write %s: %s", target, strerror(-result)) : 0;
}

int folders_replace_file(const char *path, const struct text *contents, struct err *err)
{
    struct stat like;
    char resolved[PATH_MAX];
    const char *target = realpath(path, resolved) ? resolved : path;
    if (stat(target, &like)) {
        mode_t mask = umask(0);
        umask(mask);
        like = (struct stat){.st_uid = (uid_t)-1, .st_gid = (gid_t)-1, .st_mode = 0666 & ~mask};
    }
    struct arena arena = {0};
    const char *draft = NULL;
    int result = folders_put_draft(&arena, target, &like, contents, &draft, err);
    if (!result && rename(draft, target)) result = -errno;
    if (result && draft) unlink(draft);
    arena_free(&arena);
    return result ? err_set(err, result, "cannot write %s: %s", path, strerror(-result)) : 0;
}

struct text folders_get_file(struct arena *arena, const char *path, size_t limit)
{
    struct text read = {0};
    bool failed = file_read(path, limit, &read, &(struct err){0});
    size_t size = failed ? 0 : read.count;
    struct text kept = {.at = arena_copy(arena, text_str(&read), size), .count = size, .failed = failed};
    text_free(&read);
    return kept;
}

static int by_name(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

static FTS *open_tree(const char *folder)
{
    return fts_open((char *[]){(char *)folder, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, by_name);
}

void folders_visit(const char *folder, void (*visit)(void *context, const char *path), void *context)
{
    FTS *tree = open_tree(folder);
    for (const FTSENT *entry; tree && (entry = fts_read(tree));)
        if (entry->fts_info == FTS_F) visit(context, entry->fts_path);
    if (tree) fts_close(tree);
}

void folders_remove(const char *folder)
{
    FTS *tree = open_tree(folder);
    for (const FTSENT *entry; tree && (entry = fts_read(tree));) {
        if (entry->fts_info == FTS_D)
            chmod(entry->fts_path, 0700);
        else
            remove(entry->fts_path);
    }
    if (tree) fts_close(tree);
}

glob_t folders_list(struct arena *arena, const char *folder, const char *pattern)
{
    struct text text = {0};
    for (; *folder; folder++) text_printf(&text, strchr("*?[]\\", *folder) ? "\\%c" : "%c", *folder);
    text_printf(&text, "/%s", pattern);
    glob_t found = {0};
    glob(arena_take(arena, &text), 0, NULL, &found);
    return found;
}
