/* output.h: delivers a report to the terminal and to files. */
#ifndef CAULK_OUTPUT_H
#define CAULK_OUTPUT_H

#include "cli/gating.h"
#include "cli/output_file.h"
#include "cli/page.h"
#include "diagnose/diagnosis.h"

struct output {
    const char *json_path; /* may be NULL */
    bool peak;             /* this and `by` take the place of the usual text */
    const char *by;
    struct page_options page;
    const char *traces; /* what was diagnosed, for the page; NULL if nothing could be read */
    const struct gating *gating;
};

/* The text goes to the descriptor. Returns the exit status: the gate's, unless something could not be written. */
int output_report(const struct diagnosis *diagnosis, int fd, const struct output *wanted);

#endif
