#include "report/html/html.h"

#include "report/figures.h"
#include "report/html/exhibit.h"
#include "report/html/markup.h"
#include "report/html/privacy.h"
#include "report/html/process.h"
#include "report/html/roster.h"
#include "report/html/summary.h"
#include "report/phrasing.h"

/* Bytes of chart data: for the process of the headline, and for all others together. */
enum { LEADER_BUDGET = 450000, OTHERS_BUDGET = 900000 };

static const char style[] = {
#include "page.css.inc"
};
static const char style_hash[] = {
#include "page.css.sha256.inc"
};
static const char script[] = {
#include "page.js.inc"
};
static const char script_hash[] = {
#include "page.js.sha256.inc"
};

struct html {
    const struct diagnosis *diagnosis;
    bool no_source;
    struct roster roster;
    struct text lanes[MAX_DRAWN]; /* for the first of the roster */
    struct text exhibits[MAX_SHOWN_FINDINGS];
    struct text command, versions; /* of the process of the headline */
};

struct html *html_new(const struct diagnosis *diagnosis, bool no_source)
{
    struct html *html = mem_grow(NULL, 0, sizeof *html);
    html->diagnosis = diagnosis;
    html->no_source = no_source;
    roster_fill(&html->roster, diagnosis);
    return html;
}

static bool needs_exhibit(const struct html *html, size_t finding, const struct process *process)
{
    return finding < html->diagnosis->findings.count && !html->exhibits[finding].count &&
           roster_is_same(&html->diagnosis->findings.at[finding].process, process);
}

static void describe_program(struct html *html, const struct trace *trace)
{
    const struct rec_process *process = &trace->process;
    markup(&html->command, "<code>%s</code>", trace_string(trace, process->command));
    if (process->python) markup(&html->versions, "Python %s. ", trace_string(trace, process->python));
    if (process->torch) markup(&html->versions, "PyTorch %s. ", trace_string(trace, process->torch));
}

static void study_member(struct html *html, const struct trace *trace, size_t position)
{
    const struct diagnosis *member = html->roster.at[position];
    bool is_wanted = position < MAX_DRAWN;
    for (size_t i = 0; i < MAX_SHOWN_FINDINGS; i++) is_wanted = is_wanted || needs_exhibit(html, i, &member->process);
    if (!is_wanted) return;
    struct arena arena = {0};
    struct trace shown = html->no_source ? privacy_strip(&arena, trace) : *trace;
    struct study study;
    study_open(&study, &shown, member);
    for (size_t i = 0; i < MAX_SHOWN_FINDINGS; i++)
        if (needs_exhibit(html, i, &member->process))
            exhibit_put(&html->exhibits[i], &study, &html->diagnosis->findings.at[i]);
    if (position < MAX_DRAWN && !html->lanes[position].count) {
        size_t others = min_u64(html->roster.count, MAX_DRAWN) - 1;
        html->lanes[position] = process_lanes(&study, position && others ? OTHERS_BUDGET / others : LEADER_BUDGET);
    }
    if (!position && !html->command.count) describe_program(html, &shown);
    study_close(&study);
    arena_free(&arena);
}

/* A member that was measured from outside is drawn from its surveyor's trace. */
void html_add_trace(struct html *html, const struct trace *trace)
{
    struct arena arena = {0};
    struct process process = process_of(&arena, &trace->process, trace_string(trace, trace->process.host));
    if (trace->snapshot) process.name = device_name(&arena, trace->snapshot->device);
    for (size_t position = 0; position < html->roster.count; position++) {
        const struct diagnosis *member = html->roster.at[position];
        if (roster_is_same(member->surveyor ? member->surveyor : &member->process, &process))
            study_member(html, trace, position);
    }
    arena_free(&arena);
}

static double rate_of(const struct diagnosis *member)
{
    if (member->verdict != VERDICT_GROWING) return 0;
    double rate = figures_rate(member);
    return rate < 1 && member->findings.count ? member->findings.at->bytes_per_step : rate;
}

static void put_member(struct json *json, const struct diagnosis *member, const struct diagnosis *run)
{
    json_open(json, NULL, '[');
    markup_json_string(json, NULL, member->process.name);
    markup_json_string(json, NULL, member->process.host);
    json_count(json, NULL, member->process.pid);
    json_int(json, NULL, member - run->members.at);
    json_string(json, NULL, verdict_name(member->verdict));
    json_count(json, NULL, member->steps);
    json_rounded(json, NULL, rate_of(member));
    json_count(json, NULL, member->growth.peak_in_use);
    json_close(json, ']');
}

static void put_data(const struct html *html, struct text *out)
{
    struct text run = {0};
    struct json json = {.out = &run, .compact = true};
    json_open(&json, NULL, '{');
    json_bool(&json, "isSnapshot", html->diagnosis->snapshot);
    json_count(&json, "processCount", html->diagnosis->members.count);
    json_open(&json, "categories", '[');
    for (enum category c = 0; c < CATEGORY_COUNT; c++) json_string(&json, NULL, peak_category_name(c));
    json_close(&json, ']');
    json_open(&json, "processes", '[');
    for (size_t i = 0; i < html->roster.count; i++) put_member(&json, html->roster.at[i], html->diagnosis);
    json_close(&json, ']');
    json_close(&json, '}');
    text_put(out, "<script type=\"application/json\" id=\"run\">");
    markup_json(out, &run);
    text_put(out, "</script>\n");
    for (size_t i = 0; i < MAX_DRAWN; i++)
        if (html->lanes[i].count)
            text_printf(out, "<script type=\"application/json\" id=\"lanes-%zu\">%s</script>\n", i, html->lanes[i].at);
    text_free(&run);
}

static void put_head(const struct html *html, struct text *out)
{
    text_printf(out,
                "<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
                "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; base-uri 'none'; "
                "form-action 'none'; img-src data:; style-src 'sha256-%s'; script-src 'sha256-%s'\">\n"
                "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
                "<link rel=\"icon\" href=\"data:,\">\n",
                style_hash, script_hash);
    summary_put_title(out, html->diagnosis);
    text_printf(out, "<style>%s</style>\n</head>\n", style);
}

static void put_body(const struct html *html, struct text *out)
{
    static const char course[] = "<section id=\"course\" hidden></section>\n",
                      peak[] = "<section id=\"peak\" hidden></section>\n";
    bool peak_leads = phrasing_peak_leads(html->diagnosis);
    text_printf(out, "<body>\n<header><b>caulk</b>%s</header>\n<main>\n", text_str(&html->command));
    summary_put_verdict(out, html->diagnosis);
    text_put(out, "<noscript><p class=\"hint\">The charts and tables need JavaScript.</p></noscript>\n"
                  "<nav id=\"choice\" hidden></nav>\n");
    text_put(out, peak_leads ? peak : course);
    summary_put_findings(out, html->diagnosis, html->exhibits);
    text_put(out, peak_leads ? course : peak);
    summary_put_reserves(out, html->diagnosis);
    text_printf(out,
                "<section id=\"holders\" hidden></section>\n<section id=\"processes\" hidden></section>\n</main>\n"
                "<footer>%s%sSizes are decimal: 1&nbsp;MB is 1,000,000 bytes.</footer>\n",
                text_str(&html->versions), html->no_source ? "Source text and folders are left out. " : "");
}

void html_write(struct html *html, struct text *out)
{
    put_head(html, out);
    put_body(html, out);
    put_data(html, out);
    text_printf(out, "<script>%s</script>\n</body>\n</html>\n", script);
}

void html_free(struct html *html)
{
    for (size_t i = 0; i < MAX_DRAWN; i++) text_free(&html->lanes[i]);
    for (size_t i = 0; i < MAX_SHOWN_FINDINGS; i++) text_free(&html->exhibits[i]);
    text_free(&html->command);
    text_free(&html->versions);
    mem_release(html, sizeof *html);
}
