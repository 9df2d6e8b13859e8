#include "capture/places/excerpts.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/err.h"
#include "base/file.h"
#include "base/util.h"
#include "capture/places/distributions.h"

/* A hook is registered some lines after its definition. */
enum { STATEMENT_LINES = 6, DEFINITION_LINES = 60, LONGEST_EXCERPT = 4000, MAX_EXCERPTS = 2000 };

/* Drops what comes before the line, and ends the reading once there is enough. */
static int skip_lines(struct text *held, void *context, struct err *err)
{
    (void)err;
    uint64_t *lines_to_skip = context;
    char *start = held->at, *end = start + held->count;
    while (*lines_to_skip && start < end) {
        char *newline = memchr(start, '\n', (size_t)(end - start));
        *lines_to_skip -= newline != NULL;
        start = newline ? newline + 1 : end;
    }
    if (start != held->at) memmove(held->at, start, (size_t)(end - start));
    text_cut(held, (size_t)(end - start));
    return held->count > LONGEST_EXCERPT ? -ECANCELED : 0;
}

static uint64_t write_text(struct writer *writer, const char *path, uint64_t line)
{
    struct text text = {0};
    struct err err;
    struct stat status;
    uint64_t lines_to_skip = line - 1;
    if (stat(path, &status) || !S_ISREG(status.st_mode)) return 0;
    (void)file_scan(path, 4 * MB, &text, skip_lines, &lines_to_skip, &err);
    const char *start = text_str(&text), *end = start;
    int lines = str_starts(start + strspn(start, " \t"), "def ") ? DEFINITION_LINES : STATEMENT_LINES;
    for (; lines && *end && end - start < LONGEST_EXCERPT; end++) lines -= *end == '\n';
    text_cut(&text, (size_t)(end - start));
    uint64_t number = writer_python(writer, text_str(&text));
    text_free(&text);
    return number;
}

/* NULL without memory. */
static const struct package *package_of(struct excerpts *excerpts, struct writer *writer, const char *path)
{
    uint64_t folder = hash_bytes(path, (size_t)(str_after_last(path, '/') - path));
    uint64_t position = map_get(&excerpts->package_of_folder, folder);
    if (position) return &excerpts->packages.at[position - 1];
    struct distribution found = distributions_find(path);
    struct package package = {writer_string(writer, found.name), writer_string(writer, found.version),
                              found.folder_length};
    if (!vec_add(&excerpts->packages, package)) return NULL;
    /* Modules of one file lie side by side, each from its own distribution. */
    if (strchr(path + found.folder_length, '/'))
        map_put(&excerpts->package_of_folder, folder, excerpts->packages.count);
    return vec_last(&excerpts->packages);
}

void excerpts_publish(struct excerpts *excerpts, struct writer *writer, uint64_t file, const char *path, uint64_t line)
{
    uint64_t key = hash_mix(hash_mix(0, file), line);
    if (!file || !line || map_get(&excerpts->written, key) || !map_put(&excerpts->written, key, 1)) return;
    const struct package *package = package_of(excerpts, writer, path);
    if (!package) return;
    uint64_t text = excerpts->written.count <= MAX_EXCERPTS ? write_text(writer, path, line) : 0;
    writer_excerpt(writer, &(struct rec_excerpt){file, line, text, package->name, package->version,
                                                 writer_string(writer, path + package->folder_length)});
}

void excerpts_free(struct excerpts *excerpts)
{
    map_free(&excerpts->written);
    map_free(&excerpts->package_of_folder);
    vec_free(&excerpts->packages);
}
