/* page.h: the options --html and --no-source, which `run` and `report` share. */
#ifndef CAULK_PAGE_H
#define CAULK_PAGE_H

#include "cli/command.h"
#include "diagnose/diagnosis.h"

struct err;

struct page_options {
    const char *path; /* NULL for no page; "-" is stdout */
    bool no_source;
};

extern const struct command_option page_option_list[];

/* Takes the options. Refuses those that make no sense, or that would overwrite a script, a trace or the JSON. Returns
 * the exit status. */
int page_prepare(struct page_options *options, const struct arguments *arguments);
/* `traces` is the trace or folder that was diagnosed, which is read again for the charts; NULL if there is none. */
int page_write(const struct diagnosis *diagnosis, const char *traces, const struct page_options *options,
               struct err *err);

#endif
