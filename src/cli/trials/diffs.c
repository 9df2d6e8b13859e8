#include "cli/trials/diffs.h"

#include <limits.h>
#include <stdlib.h>

#include "base/folders.h"
#include "base/secrets.h"
#include "base/util.h"

static void add_field(struct text *request, const char *bytes, size_t size)
{
    text_printf(request, "%zu\n", size);
    text_add(request, bytes, size);
}

/* A whole file is searched, since a few lines of it may not show that they are inside a string. */
static void add_version(struct text *request, struct secrets *secrets, const char *path, const struct text *text)
{
    struct text hidden = {0};
    secrets_hider *hide = str_ends(path, ".py") ? secrets_hide_in_source : secrets_hide;
    const struct text *masked = hide(secrets, text->at, &hidden) ? &hidden : text;
    add_field(request, text->at, text->count);
    add_field(request, masked->at, masked->count);
    text_free(&hidden);
}

int diffs_make(struct sandbox *sandbox, struct arena *arena, const struct patch *patch, struct diffs *out,
               struct err *err)
{
    /* `git apply` follows no link. */
    struct patch real = *patch;
    char path[PATH_MAX];
    for (size_t i = 0; i < real.count; i++)
        if (realpath(real.files[i].path, path)) real.files[i].path = arena_printf(arena, "%s", path);
    return diffs_make_from(sandbox, arena, &real, sandbox->folder, out, err);
}

int diffs_make_from(struct sandbox *sandbox, struct arena *arena, const struct patch *patch, const char *folder,
                    struct diffs *out, struct err *err)
{
    *out = (struct diffs){.shown = "", .brief = ""};
    if (!patch->count) return 0;
    struct text request = {0};
    struct secrets secrets = {0};
    secrets_learn_process(&secrets);
    size_t root_length = strlen(patch_root(arena, patch, folder));
    for (const struct changed_file *file = patch->files; file < patch->files + patch->count; file++) {
        add_field(&request, file->path + root_length, strlen(file->path + root_length));
        add_version(&request, &secrets, file->path, &file->before);
        add_version(&request, &secrets, file->path, &file->after);
    }
    int result = folders_put_file(sandbox_scratch_path(sandbox, "versions"), &request, 0600, err);
    secrets_free(&secrets);
    text_free(&request);
    if (!result) result = sandbox_run_tool(sandbox, "caulk.fix.diffs", err);
    if (result) return result;
    out->exact = folders_get_file(arena, sandbox_scratch_path(sandbox, "exact.diff"), SIZE_MAX / 2);
    out->shown = folders_get_file(arena, sandbox_scratch_path(sandbox, "shown.diff"), SIZE_MAX / 2).at;
    out->brief = folders_get_file(arena, sandbox_scratch_path(sandbox, "brief.diff"), SIZE_MAX / 2).at;
    out->has_secret = folders_get_file(arena, sandbox_scratch_path(sandbox, "secrets"), KB).count > 0;
    return 0;
}

void diffs_put(struct terminal *t, const char *diff, int indent)
{
    for (const char *at = diff, *end; *at; at = end + (*end != 0)) {
        end = strchrnul(at, '\n');
        bool is_name = str_starts(at, "--- ") || str_starts(at, "+++ ");
        enum style style = is_name ? STYLE_BOLD : *at == '-' ? STYLE_BAD : *at == '+' ? STYLE_GOOD : STYLE_PLAIN;
        struct text line = {0};
        for (const char *c = at; c < end; c++)
            if (*c != '\r' || c + 1 < end) text_add(&line, *c == '\t' ? "    " : c, *c == '\t' ? 4 : 1);
        terminal_printf(t, STYLE_PLAIN, "%*s", indent, "");
        terminal_put(t, *at == '@' ? STYLE_FRAME : style, text_str(&line));
        terminal_end_line(t);
        text_free(&line);
    }
}
