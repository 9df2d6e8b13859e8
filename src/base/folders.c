#include "base/folders.h"

#include <fcntl.h>
#include <fts.h>
#include <stdio.h>
#include <sys/stat.h>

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
