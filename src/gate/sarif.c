/* sarif.c: findings as SARIF 2.1.0, which code scanning shows on their lines in a pull request, and so do editors. */
#include "gate/gate.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/json.h"
#include "base/util.h"
#include "gate/review.h"
#include "report/report.h"
#include "report/shareable.h"

#define SCHEMA "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"

struct log {
    struct json json;
    const struct gate *gate;
    const struct diagnosis *run;
    const char *workspace;
    struct arena arena;
};

/* In a message, braces make a placeholder, and [text](target) a link. */
static void put_message(struct log *log, const char *key, const char *text)
{
    struct text plain = {0};
    bool has_link = strstr(text, "](");
    while (*text) {
        uint32_t c = utf8_take(&text);
        if (c == '{' || c == '}') text_put_utf8(&plain, c);
        if (has_link && (c == '[' || c == ']' || c == '\\')) text_put(&plain, "\\");
        text_put_utf8(&plain, c != '\n' && char_is_unsafe(c) ? CHAR_REPLACEMENT : c);
    }
    json_open(&log->json, key, '{');
    json_string(&log->json, "text", arena_take(&log->arena, &plain));
    json_close(&log->json, '}');
}

static void put_rule(struct log *log, const char *cause)
{
    struct terminal t = {0};
    report_explain(cause, &t);
    const char *section = arena_take(&log->arena, &t.out);
    section += strcspn(section, "\n");
    section += strspn(section, "\n");
    const char *end = strstr(section, "\n\n");
    char *summary = arena_copy(&log->arena, section, end ? (size_t)(end - section) : strlen(section));
    for (char *line_end = summary; (line_end = strchr(line_end, '\n'));) *line_end = ' ';

    json_open(&log->json, NULL, '{');
    json_string(&log->json, "id", cause);
    put_message(log, "shortDescription", summary);
    put_message(log, "fullDescription", summary);
    put_message(log, "help", section);
    json_close(&log->json, '}');
}

static void put_tool(struct log *log, const char *version)
{
    bool is_described[CAUSE_COUNT] = {0};
    json_open(&log->json, "tool", '{');
    json_open(&log->json, "driver", '{');
    json_string(&log->json, "name", "caulk");
    json_string(&log->json, "version", version);
    json_open(&log->json, "rules", '[');
    vec_each (finding, &log->run->findings) {
        if (finding->severity == SEVERITY_NOTE || is_described[finding->cause]) continue;
        is_described[finding->cause] = true;
        put_rule(log, cause_name(finding->cause));
    }
    json_close(&log->json, ']');
    json_close(&log->json, '}');
    json_close(&log->json, '}');
}

/* Its file is NULL where the line is not the repository's, as that of a package in a .venv inside it is not. */
static struct location in_repository(struct log *log, const struct finding *finding, struct location at)
{
    if (at.file) at.file = review_file(&log->arena, log->workspace, finding->folder, at.file);
    if (at.file && strstr(at.file, "-packages/")) at.file = NULL;
    return at;
}

/* Code scanning refuses a log in which one result has no location, so the script stands in for a missing line. */
static struct location find_script(struct log *log, const struct finding *finding)
{
    vec_each (member, &log->run->members) {
        char *words = arena_printf(&log->arena, "%s", member->command ? member->command : "");
        for (const char *word; (word = strsep(&words, " "));) {
            struct location at = in_repository(log, finding, (struct location){str_ends(word, ".py") ? word : NULL, 1});
            if (at.file) return at;
        }
    }
    return (struct location){0};
}

/* As the one item of a list. */
static void put_location(struct log *log, const char *key, struct location at, const char *message)
{
    struct text uri = {0};
    for (const unsigned char *c = (const unsigned char *)at.file; *c; c++)
        text_printf(&uri, isalnum(*c) || strchr("/-._~", *c) ? "%c" : "%%%02X", *c);
    struct json *json = &log->json;
    json_open(json, key, '[');
    json_open(json, NULL, '{');
    json_open(json, "physicalLocation", '{');
    json_open(json, "artifactLocation", '{');
    json_string(json, "uri", arena_take(&log->arena, &uri));
    json_string(json, "uriBaseId", "%SRCROOT%");
    json_close(json, '}');
    json_open(json, "region", '{');
    json_count(json, "startLine", max_u64(at.line, 1));
    json_close(json, '}');
    json_close(json, '}');
    if (message) put_message(log, "message", message);
    json_close(json, '}');
    json_close(json, ']');
}

/* The same fault keeps it when lines move and figures change. */
static const char *fingerprint(struct log *log, const struct finding *finding)
{
    const struct location *at = finding_place(finding);
    uint64_t hash = hash_string(cause_name(finding->cause));
    if (at->file)
        hash = hash_mix(hash_mix(hash, hash_string(at->function ? at->function : "")), hash_string(at->statement));
    return arena_printf(&log->arena, "%016" PRIx64, hash);
}

static void put_result(struct log *log, const struct finding *finding)
{
    struct json *json = &log->json;
    struct location at = in_repository(log, finding, finding->kept_at);
    struct location made = in_repository(log, finding, finding->allocated_at);
    bool is_on_its_line = finding->kept_at.file ? at.file != NULL : made.file != NULL;
    if (!at.file) at = made.file ? made : find_script(log, finding);

    json_open(json, NULL, '{');
    json_string(json, "ruleId", cause_name(finding->cause));
    json_string(json, "level", gate_fails_on(log->gate, finding) ? "error" : finding->is_accepted ? "note" : "warning");
    put_message(log, "message",
                shareable_code(&log->arena, review_comment(&log->arena, log->run, finding, !is_on_its_line)));
    if (at.file) put_location(log, "locations", at, NULL);
    if (made.file && !(made.line == at.line && str_is(made.file, at.file)))
        put_location(log, "relatedLocations", made, "allocated here");
    json_open(json, "partialFingerprints", '{');
    json_string(json, "caulkFault/v1", fingerprint(log, finding));
    json_close(json, '}');
    json_open(json, "suppressions", '[');
    if (finding->is_accepted) {
        json_open(json, NULL, '{');
        json_string(json, "kind", str_starts(finding->acceptance, "by the comment") ? "inSource" : "external");
        json_string(json, "justification", shareable_code(&log->arena, finding->acceptance));
        json_close(json, '}');
    }
    json_close(json, ']');
    json_open(json, "properties", '{');
    json_string(json, "severity", report_severity(finding->severity));
    json_count(json, "bytes", finding->bytes);
    json_rounded(json, "bytesPerStep", finding->bytes_per_step);
    json_close(json, '}');
    json_close(json, '}');
}

static void put_notification(struct log *log, const char *level, const char *label, const char *text)
{
    json_open(&log->json, NULL, '{');
    json_string(&log->json, "level", level);
    put_message(log, "message", arena_printf(&log->arena, "%s: %s", label, shareable_code(&log->arena, text)));
    json_close(&log->json, '}');
}

/* An empty list of results must not pass for a clean run where caulk could not tell. */
static void put_invocation(struct log *log)
{
    const struct diagnosis *run = log->run;
    json_open(&log->json, "invocations", '[');
    json_open(&log->json, NULL, '{');
    json_bool(&log->json, "executionSuccessful", run->verdict != VERDICT_INCONCLUSIVE);
    json_open(&log->json, "toolExecutionNotifications", '[');
    if (run->verdict == VERDICT_INCONCLUSIVE && run->reason) put_notification(log, "error", "no verdict", run->reason);
    vec_each (spot, &run->blind_spots) put_notification(log, "warning", "blind spot", *spot);
    vec_each (check, &log->gate->checks)
        if (!check->finding && check->outcome != GATE_PASSED)
            put_notification(log, "warning", check->outcome == GATE_FAILED ? "gate failed" : "gate undecided",
                             check->text);
    json_close(&log->json, ']');
    json_close(&log->json, '}');
    json_close(&log->json, ']');
}

void gate_sarif(const struct gate *gate, const struct diagnosis *diagnosis, const char *workspace, const char *version,
                struct text *out)
{
    struct log log = {{.out = out}, gate, diagnosis, workspace};
    struct json *json = &log.json;
    json_open(json, NULL, '{');
    json_string(json, "$schema", SCHEMA);
    json_string(json, "version", "2.1.0");
    json_open(json, "runs", '[');
    json_open(json, NULL, '{');
    put_tool(&log, version);
    put_invocation(&log);
    json_open(json, "results", '[');
    vec_each (finding, &diagnosis->findings)
        if (finding->severity != SEVERITY_NOTE) put_result(&log, finding);
    json_close(json, ']');
    json_close(json, '}');
    json_close(json, ']');
    json_close(json, '}');
    arena_free(&log.arena);
}
