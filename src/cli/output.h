/* output.h: delivers a report to the terminal and to files. */
#ifndef CAULK_OUTPUT_H
#define CAULK_OUTPUT_H

#include "cli/dashboards/dashboards.h"
#include "cli/gating.h"
#include "cli/output_file.h"
#include "cli/page.h"
#include "report/report_markdown.h"

struct output {
    const char *json_path, *sarif_path; /* may be NULL */
    struct dashboards dashboards;
    bool markdown, peak; /* these and `by` take the place of the usual text */
    const char *by;
    struct page_options page;
    const char *traces; /* what was diagnosed, for the page; NULL if nothing could be read */
    const struct gating *gating;
};

/* Takes the options that name files, and checks them before the work is done. Returns the exit status. */
int output_prepare(struct output *wanted, const struct arguments *arguments);
/* The text goes to the descriptor. Returns the exit status: the gate's, unless something could not be written. */
int output_report(const struct diagnosis *diagnosis, int fd, const struct output *wanted);
/* Prints the bug report to stdout. */
int output_markdown(const struct diagnosis *diagnosis, const struct shown_proof *proof, struct err *err);

#endif
