#include "cli/trials/gather.h"

#include <errno.h>

#include "base/err.h"
#include "base/folders.h"
#include "base/text.h"
#include "base/util.h"

enum { MAX_TEXT = 16 << 20 };
#define ANY_SIZE (SIZE_MAX / 2)

struct gathering {
    struct trial *trial;
    size_t mirror_length;
    struct text binaries; /* their paths in the mirror, each with its NUL */
    VEC(const char *) names;
};

static void add_results(void *trial, const char *path)
{
    struct arena arena = {0};
    results_parse(&((struct trial *)trial)->results, str_after_last(path, '/'),
                  folders_get_file(&arena, path, ANY_SIZE).at);
    arena_free(&arena);
}

/* Source differs by the patch itself, a tracker's own files are full of the machine's load, CUDA caches its kernels
 * and matplotlib its fonts, and processes share memory under names drawn at random. */
static bool is_result(const char *name)
{
    static const char *const others[] = {"/__pycache__/",      "/wandb/",         "/pymp-",     "/torchelastic_",
                                         "/.nv/ComputeCache/", "/torch/kernels/", "/fontlist-v"};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (strstr(name, others[i])) return false;
    bool is_shared = str_starts(name, "/dev/shm/") && (strstr(name, "/torch_") || strstr(name, "/sem."));
    return !is_shared && !str_ends(name, ".py");
}

static bool is_text(const struct text *contents)
{
    for (size_t i = 0; i < contents->count; i++) {
        unsigned char c = (unsigned char)contents->at[i];
        if (c < ' ' && c != '\x1b' && (c < '\b' || c > '\r')) return false;
    }
    return !contents->failed;
}

static void add_file(void *context, const char *path)
{
    struct gathering *gathering = context;
    struct trial *trial = gathering->trial;
    const char *name = path + gathering->mirror_length;
    if (!is_result(name)) return;
    struct arena arena = {0};
    struct text contents = folders_get_file(&arena, path, MAX_TEXT);
    if (is_text(&contents))
        printed_parse(&trial->logged, &trial->arena, contents.at);
    else if (vec_add(&gathering->names, arena_printf(&trial->arena, "%s", name)))
        text_add(&gathering->binaries, path, strlen(path) + 1);
    arena_free(&arena);
}

static int sketch_binaries(struct sandbox *sandbox, const struct gathering *gathering, struct err *err)
{
    struct trial *trial = gathering->trial;
    struct arena *arena = &trial->arena;
    int result = folders_put_file(sandbox_scratch_path(sandbox, "binaries"), &gathering->binaries, 0600, err);
    if (!result) result = sandbox_run_tool(sandbox, "caulk.fix.contents", err);
    if (result) {
        trial->unread = arena_printf(arena, "the files that it writes could not be compared: %s", err->message);
        return result == -EINTR ? result : 0;
    }
    struct text lines = folders_get_file(arena, sandbox_scratch_path(sandbox, "parts"), ANY_SIZE);
    written_parse(&trial->written, arena, gathering->names.at, gathering->names.count, lines.at);
    return 0;
}

void gather_results(struct sandbox *sandbox, struct trial *out)
{
    folders_visit(sandbox_path(sandbox, "results"), add_results, out);
    results_sort(&out->results);
}

int gather_outputs(struct sandbox *sandbox, const char *errors, struct trial *out, struct err *err)
{
    struct arena *arena = &out->arena;
    const char *mirror = sandbox_path(sandbox, "files");
    struct gathering gathering = {out, strlen(mirror)};
    out->ran = arena_printf(arena, "\n%s", folders_get_file(arena, sandbox_path(sandbox, "ran"), ANY_SIZE).at);
    printed_parse(&out->out, arena, folders_get_file(arena, sandbox_path(sandbox, "stdout"), ANY_SIZE).at);
    printed_parse(&out->logged, arena, errors);
    folders_visit(mirror, add_file, &gathering);
    /* This is a link to a folder in memory. */
    folders_visit(sandbox_path(sandbox, "files/dev/shm/"), add_file, &gathering);
    /* What it wrote through mappings of files too large to copy, and what it left in $TMPDIR. */
    gathering.mirror_length = strlen(sandbox->trial) + 1;
    folders_visit(sandbox_path(sandbox, "pending"), add_file, &gathering);
    folders_visit(sandbox_path(sandbox, "tmp"), add_file, &gathering);
    int result = gathering.names.count ? sketch_binaries(sandbox, &gathering, err) : 0;
    text_free(&gathering.binaries);
    vec_free(&gathering.names);
    return result;
}
