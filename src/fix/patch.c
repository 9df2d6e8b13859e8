#include "fix/patch.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/err.h"
#include "base/folders.h"
#include "base/util.h"

const struct changed_file *patch_find(const struct patch *patch, const char *path)
{
    for (size_t i = 0; i < patch->count; i++)
        if (str_is(patch->files[i].path, path)) return &patch->files[i];
    return NULL;
}

bool patch_set(struct patch *patch, struct changed_file file)
{
    const struct changed_file *known = patch_find(patch, file.path);
    if (known)
        patch->files[known - patch->files].after = file.after;
    else if (patch->count < MAX_PATCHED_FILES)
        patch->files[patch->count++] = file;
    else
        return false;
    return true;
}

const char *patch_root(struct arena *arena, const struct patch *patch, const char *folder)
{
    char *root = arena_printf(arena, "%s/", str_is(folder, "/") ? "" : folder);
    for (size_t i = 0; i < patch->count; i++) {
        while (root[1] && !str_starts(patch->files[i].path, root)) {
            root[strlen(root) - 1] = '\0';
            strrchr(root, '/')[1] = '\0';
        }
    }
    return root;
}

/* The new text, and the old for going back, each ready under another name beside the file. */
struct replacement {
    char target[PATH_MAX];
    const char *draft, *backup;
};

static int prepare(struct arena *arena, const struct changed_file *file, struct replacement *out, struct err *err)
{
    struct stat status;
    if (!realpath(file->path, out->target) || stat(out->target, &status) || access(out->target, W_OK))
        return err_errno(err, "cannot write %s", file->path);
    int result = folders_put_draft(arena, out->target, &status, &file->after, &out->draft, err);
    return result ? result : folders_put_draft(arena, out->target, &status, &file->before, &out->backup, err);
}

static int check_unchanged(struct arena *arena, const struct changed_file *file, struct timespec since, struct err *err)
{
    struct stat status;
    struct text now = folders_get_file(arena, file->path, MAX_SOURCE_SIZE);
    bool is_same = !now.failed && now.count == file->before.count && !memcmp(now.at, file->before.at, now.count) &&
                   !stat(file->path, &status) &&
                   (status.st_ctim.tv_sec != since.tv_sec ? status.st_ctim.tv_sec < since.tv_sec
                                                          : status.st_ctim.tv_nsec <= since.tv_nsec);
    return is_same ? 0 : err_set(err, -ESTALE, "%s changed while the fix was being proven", file->path);
}

int patch_apply(const struct patch *patch, struct timespec since, struct err *err)
{
    struct arena arena = {0};
    struct replacement *all = arena_alloc(&arena, patch->count + 1, sizeof *all);
    int result = 0;
    size_t done = 0;
    for (size_t i = 0; i < patch->count && !result; i++) result = prepare(&arena, &patch->files[i], &all[i], err);
    for (size_t i = 0; i < patch->count && !result; i++) result = check_unchanged(&arena, &patch->files[i], since, err);
    for (; done < patch->count && !result; done += !result)
        if (rename(all[done].draft, all[done].target)) result = err_errno(err, "cannot replace %s", all[done].target);
    for (size_t i = 0; i < patch->count; i++) {
        if (result && i < done) rename(all[i].backup, all[i].target);
        if (all[i].draft) unlink(all[i].draft);
        if (all[i].backup) unlink(all[i].backup);
    }
    arena_free(&arena);
    return result;
}
