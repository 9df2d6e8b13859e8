/* github.c: findings as workflow commands of GitHub Actions, which shows them on their lines in a pull request. */
#include "gate/gate.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/path.h"
#include "base/units.h"
#include "base/util.h"
#include "report/report.h"

/* A property also ends at a colon or a comma. */
static void put_escaped(struct text *out, const char *text, bool is_property)
{
    while (*text) {
        uint32_t c = utf8_take(&text);
        if (c == '%' || c == '\r' || c == '\n' || (is_property && (c == ':' || c == ',')))
            text_printf(out, "%%%02X", c);
        else
            text_put_utf8(out, c == '\t' ? ' ' : char_is_control(c) ? CHAR_REPLACEMENT : c);
    }
}

static void put_command(struct text *out, const char *level, const char *file, uint64_t line, const char *title,
                        const char *message)
{
    text_printf(out, "::%s ", level);
    if (file) {
        text_put(out, "file=");
        put_escaped(out, file, true);
        text_printf(out, ",line=%" PRIu64 ",", line);
    }
    text_put(out, "title=");
    put_escaped(out, title, true);
    text_put(out, "::");
    put_escaped(out, message, false);
    text_put(out, "\n");
}

static const char *describe(struct arena *arena, const struct finding *finding, bool with_place)
{
    const struct location *at = finding_place(finding);
    struct text text = {0};
    text_put(&text, finding->title);
    if (with_place && at->file) text_printf(&text, "\nat: %s", location_name(arena, at));
    if (finding->processes) text_printf(&text, "\nin: %s", finding->processes);
    if (finding->severity == SEVERITY_LEAK) text_printf(&text, "\ngrows: %s a step", BYTES(finding->bytes_per_step));
    text_printf(&text, "\nholds: %s on %s", BYTES(finding->bytes), finding->device);
    if (finding->holder_count) text_printf(&text, "\npath: %s", finding->holders[0]);
    if (finding->fix && !finding->is_accepted) text_printf(&text, "\nfix: %s", finding->fix);
    if (finding->acceptance) text_printf(&text, "\naccepted: %s", finding->acceptance);
    return arena_take(arena, &text);
}

/* The file relative to its repository, or NULL if it belongs to none. `workspace` is the folder that a CI job checks
 * out into, or NULL. */
static const char *name_in_repository(struct arena *arena, const char *workspace, const char *folder, const char *file)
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

static const char *level_of(const struct gate *gate, const struct finding *finding)
{
    vec_each (check, &gate->checks)
        if (check->finding == finding) return "error";
    return finding->is_accepted ? "notice" : "warning";
}

void gate_annotations(const struct gate *gate, const struct diagnosis *diagnosis, const char *workspace,
                      struct text *out)
{
    struct arena arena = {0};
    vec_each (finding, &diagnosis->findings) {
        if (finding->severity == SEVERITY_NOTE) continue;
        const struct location *at = finding_place(finding);
        const char *file = at->file ? name_in_repository(&arena, workspace, finding->folder, at->file) : NULL;
        put_command(
            out, level_of(gate, finding), file, at->line,
            arena_printf(&arena, "caulk: %s[%s]", report_severity(finding->severity), cause_name(finding->cause)),
            describe(&arena, finding, !file));
    }
    vec_each (check, &gate->checks) {
        if (check->finding || check->outcome == GATE_PASSED) continue;
        bool has_failed = check->outcome == GATE_FAILED;
        put_command(out, has_failed || !gate->rules->allows_inconclusive ? "error" : "warning", NULL, 0,
                    has_failed ? "caulk: gate failed" : "caulk: gate undecided", check->text);
    }
    if (!gate_is_on(gate->rules) && diagnosis->verdict == VERDICT_INCONCLUSIVE && diagnosis->reason)
        put_command(out, "warning", NULL, 0, "caulk: no verdict", diagnosis->reason);
    arena_free(&arena);
}
