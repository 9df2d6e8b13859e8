#include "cli/output.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/err.h"
#include "base/util.h"
#include "cli/cli.h"
#include "report/report.h"
#include "report/report_peak.h"
#include "report/report_tables.h"

static bool shows_text(int fd, const struct output *wanted)
{
    const char *json_path = wanted->json_path, *page_path = wanted->page.path;
    return fd != STDOUT_FILENO || !((json_path && str_is(json_path, "-")) || (page_path && str_is(page_path, "-")));
}

/* What follows the text of any report: the gate's word, the annotations, and the JSON, which it frees. */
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
    text_free(json);
    gate_free(&gate);
    return status;
}

int output_report(const struct diagnosis *diagnosis, int fd, const struct output *wanted)
{
    bool is_lost = false;
    if (shows_text(fd, wanted)) {
        struct terminal t = terminal_for(fd);
        if (fd == STDERR_FILENO) terminal_end_line(&t);
        if (wanted->peak) report_peak_text(diagnosis, &t);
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
    return is_lost ? EXIT_TROUBLE : status;
}
