#include "report/html/html.h"

#include "base/mem.h"
#include "base/util.h"
#include "report/report.h"

struct html {
    const struct diagnosis *diagnosis;
    bool no_source;
    size_t traces;
};

struct html *html_new(const struct diagnosis *diagnosis, bool no_source)
{
    struct html *html = mem_grow(NULL, 0, sizeof *html);
    *html = (struct html){diagnosis, no_source};
    return html;
}

void html_add_trace(struct html *html, const struct trace *trace)
{
    (void)trace;
    html->traces++;
}

void html_write(struct html *html, struct text *out)
{
    struct terminal t = {.width = 100};
    if (html->no_source)
        terminal_put(&t, STYLE_PLAIN, verdict_name(html->diagnosis->verdict));
    else
        report_text(html->diagnosis, &t);
    text_put(out, "<!doctype html>\n<meta charset=\"utf-8\">\n<title>caulk</title>\n<pre>");
    for (const char *at = text_str(&t.out); *at; at++) text_printf(out, strchr("<>&", *at) ? "&#%d;" : "%c", *at);
    text_put(out, "</pre>\n");
    text_free(&t.out);
}

void html_free(struct html *html)
{
    mem_release(html, sizeof *html);
}
