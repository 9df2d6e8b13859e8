/* page.h: the options --html and --no-source, which `run` and `report` share. */
#ifndef CAULK_PAGE_H
#define CAULK_PAGE_H

#include "diagnose/diagnosis.h"

struct err;

struct page_options {
    const char *path; /* NULL for no page; "-" is stdout */
    bool no_source;
};

/* If **args is one of the page's options, takes it and moves past it. */
bool page_option(char ***args, struct page_options *options);
/* Refuses options that make no sense, or that would overwrite a script, a trace or the JSON. Returns the exit status.
 */
int page_check(const struct page_options *options, const char *json_path);
/* `traces` is the trace or folder that was diagnosed, which is read again for the charts; NULL if there is none. */
int page_write(const struct diagnosis *diagnosis, const char *traces, const struct page_options *options,
               struct err *err);

#endif
