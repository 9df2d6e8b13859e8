/* html.h: a run as one page that needs no other file. Its size is bounded, however long or wide the run. */
#ifndef CAULK_HTML_H
#define CAULK_HTML_H

#include "base/text.h"
#include "diagnose/diagnosis.h"

struct html;

/* The diagnosis must outlive the page. With `no_source` it is one from privacy.h, and traces are stripped to match. */
struct html *html_new(const struct diagnosis *diagnosis, bool no_source);
/* Takes what the page shows of one of the run's traces, which need not outlive the call. */
void html_add_trace(struct html *html, const struct trace *trace);
void html_write(struct html *html, struct text *out);
void html_free(struct html *html);

#endif
