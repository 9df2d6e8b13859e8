#include "gate/review.h"

#include <unistd.h>

#include "base/path.h"
#include "base/text.h"
#include "base/units.h"
#include "base/util.h"
#include "report/figures.h"
#include "report/phrasing.h"

const char *review_comment(struct arena *arena, const struct diagnosis *run, const struct finding *finding,
                           bool with_place)
{
    const struct location *at = finding_place(finding);
    struct text text = {0};
    text_put(&text, finding->title);
    if (with_place && at->file) text_printf(&text, "\nat: %s", location_name(arena, at));
    if (finding->kept_in.at.file)
        text_printf(&text, "\nkept in: %s  %s", phrasing_library(arena, finding), finding->kept_in.at.code);
    if (finding->processes) text_printf(&text, "\nin: %s", finding->processes);
    if (finding->severity == SEVERITY_LEAK)
        text_printf(&text, "\ngrows: %s a %s", BYTES(finding->bytes_per_step), figures_step(run));
    text_printf(&text, "\nholds: %s on %s", BYTES(finding->bytes), finding->device);
    if (finding->holder_count) text_printf(&text, "\npath: %s", finding->holders[0]);
    if (finding->fix && !finding->is_accepted) text_printf(&text, "\nfix: %s", finding->fix);
    if (finding->acceptance) text_printf(&text, "\naccepted: %s", finding->acceptance);
    return arena_take(arena, &text);
}

const char *review_file(struct arena *arena, const char *workspace, const char *folder, const char *file)
{
    const char *path = path_resolve(arena, folder, file), *root = NULL;
    /* The run was made elsewhere, most likely at the root of a checkout. */
    if (access(path, F_OK)) return file[0] == '/' || file[0] == '<' || str_starts(file, "../") ? NULL : file;
    workspace = workspace && workspace[0] ? path_resolve(arena, NULL, workspace) : NULL;
    if (workspace && !path_inside(path, workspace)) workspace = NULL;
    /* In a workspace the outermost counts: the checkout may be in a subfolder, and the file in a submodule. */
    for (const char *above = path_parent(arena, path); above; above = path_parent(arena, above)) {
        if (path_is_repository(arena, above)) root = above;
        if (workspace ? str_is(above, workspace) : root != NULL) break;
    }
    if (!root) root = workspace;
    return root ? path_inside(path, root) : file[0] == '/' ? NULL : file;
}
