#include "cli/output.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/err.h"
#include "base/util.h"
#include "cli/cli.h"
#include "cli/proofs.h"
#include "cli/runs.h"
#include "report/report.h"
#include "report/report_peak.h"
#include "report/report_tables.h"

static const char *const file_options[] = {"--json", "--html", "--sarif", "--prometheus"};

static int check_sarif(const char *path)
{
    if (str_ends(path, TRACE_SUFFIX) || runs_is_snapshot(path))
        return cli_fail("--sarif takes the file to write, and %s is a trace", path);
    return output_refuses(path);
}

int output_prepare(struct output *wanted, const struct arguments *arguments)
{
    wanted->json_path = arguments_get(arguments, "--json");
    wanted->sarif_path = arguments_get(arguments, "--sarif");
    for (size_t i = 0; i < COUNT_OF(file_options); i++) {
        const char *path = arguments_get(arguments, file_options[i]);
        if (path && wanted->markdown && str_is(path, "-"))
            return cli_fail("--markdown and %s cannot both write to -", file_options[i]);
        for (size_t earlier = 0; path && earlier < i; earlier++) {
            const char *other = arguments_get(arguments, file_options[earlier]);
            if (other && str_is(path, other))
                return cli_fail("%s and %s cannot both write to %s", file_options[i], file_options[earlier], path);
        }
    }
    if (output_refuses(wanted->json_path) || page_prepare(&wanted->page, arguments) ||
        (wanted->sarif_path && check_sarif(wanted->sarif_path)))
        return EXIT_TROUBLE;
    return dashboards_prepare(&wanted->dashboards, arguments);
}

static bool shows_text(int fd, const struct output *wanted)
{
    const char *paths[] = {wanted->json_path, wanted->page.path, wanted->sarif_path,
                           wanted->dashboards.prometheus_path};
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        if (paths[i] && str_is(paths[i], "-")) return fd != STDOUT_FILENO;
    return !wanted->markdown;
}

static int write_sarif(const struct gate *gate, const struct diagnosis *diagnosis, const char *path, struct err *err)
{
    struct text sarif = {0};
    gate_sarif(gate, diagnosis, getenv("GITHUB_WORKSPACE"), CAULK_VERSION, &sarif);
    int result = output_write(path, &sarif, err);
    text_free(&sarif);
    return result;
}

int output_markdown(const struct diagnosis *diagnosis, const struct shown_proof *proof, struct err *err)
{
    struct text markdown = {0};
    report_markdown(diagnosis, proof, CAULK_VERSION, &markdown);
    int result = output_write("-", &markdown, err);
    text_free(&markdown);
    return result;
}

static int show_bug_report(const struct diagnosis *diagnosis, const char *traces)
{
    struct arena arena = {0};
    struct shown_proof proof = proofs_read(&arena, traces);
    struct err err;
    int status = output_markdown(diagnosis, &proof, &err) ? cli_fail("%s", err.message) : 0;
    arena_free(&arena);
    return status;
}

/* What follows the text of any report: the gate's word, the annotations, SARIF, and the JSON, which it frees. */
static int conclude(const struct diagnosis *diagnosis, struct text *json, int fd, const struct output *wanted)
{
    const struct gating *gating = wanted->gating;
    struct gate gate = gate_judge(&gating->rules, diagnosis);
    if (!shows_text(fd, wanted)) fd = STDERR_FILENO;
    struct terminal t = terminal_for(fd);
    gate_text(&gate, &t);
    if (gating->annotates) gate_annotations(&gate, diagnosis, getenv("GITHUB_WORKSPACE"), &t.out);
    int status = cli_show(&t, fd) ? EXIT_TROUBLE : gate_exit_status(&gate);
    gate_add_to_json(&gate, json);
    struct err err;
    if (wanted->json_path && output_write(wanted->json_path, json, &err)) status = cli_fail("%s", err.message);
    if (wanted->sarif_path && write_sarif(&gate, diagnosis, wanted->sarif_path, &err))
        status = cli_fail("%s", err.message);
    text_free(json);
    gate_free(&gate);
    return status;
}

int output_report(const struct diagnosis *diagnosis, int fd, const struct output *wanted)
{
    bool is_lost = wanted->markdown && show_bug_report(diagnosis, wanted->traces);
    if (shows_text(fd, wanted)) {
        struct terminal t = terminal_for(fd);
        if (fd == STDERR_FILENO) terminal_end_line(&t);
        if (wanted->peak) report_peak_text(diagnosis, false, &t);
        if (wanted->peak && wanted->by) terminal_end_line(&t);
        if (wanted->by) report_table_text(diagnosis, wanted->by, &t);
        if (!wanted->peak && !wanted->by) report_text(diagnosis, &t);
        is_lost = cli_show(&t, fd) != 0;
    }
    struct text json = {0};
    struct err err;
    if (wanted->json_path) report_json(diagnosis, &json);
    int status = conclude(diagnosis, &json, is_lost ? STDERR_FILENO : fd, wanted);
    if (wanted->page.path && page_write(diagnosis, wanted->traces, &wanted->page, &err))
        status = cli_fail("%s", err.message);
    if (dashboards_update(&wanted->dashboards, diagnosis, NULL, &err)) status = cli_fail("%s", err.message);
    return is_lost ? EXIT_TROUBLE : status;
}
