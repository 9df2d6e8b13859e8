/* github.c: findings as workflow commands of GitHub Actions, which shows them on their lines in a pull request. */
#include "gate/gate.h"

#include <inttypes.h>

#include "base/util.h"
#include "gate/review.h"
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

static const char *level_of(const struct gate *gate, const struct finding *finding)
{
    return gate_fails_on(gate, finding) ? "error" : finding->is_accepted ? "notice" : "warning";
}

void gate_annotations(const struct gate *gate, const struct diagnosis *diagnosis, const char *workspace,
                      struct text *out)
{
    struct arena arena = {0};
    vec_each (finding, &diagnosis->findings) {
        if (finding->severity == SEVERITY_NOTE) continue;
        const struct location *at = finding_place(finding);
        const char *file = at->file ? review_file(&arena, workspace, finding->folder, at->file) : NULL;
        put_command(
            out, level_of(gate, finding), file, at->line,
            arena_printf(&arena, "caulk: %s[%s]", report_severity(finding->severity), cause_name(finding->cause)),
            review_comment(&arena, diagnosis, finding, !file));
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
