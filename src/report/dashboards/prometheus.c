/* prometheus.c: gauges in the text format that the node exporter collects. */
#include "report/dashboards/gauges.h"

#include "base/text.h"
#include "base/util.h"
#include "report/report.h"

/* One byte that is not UTF-8 would make the exporter drop the whole file. */
static void put_label(struct text *out, const char *opening, const char *name, const char *value)
{
    text_printf(out, "%s%s=\"", opening, name);
    while (*value) {
        uint32_t c = utf8_take(&value);
        if (c == '"' || c == '\\') text_put(out, "\\");
        text_put_utf8(out, char_is_unsafe(c) ? CHAR_REPLACEMENT : c);
    }
    text_put(out, "\"");
}

static void put_gauge(struct text *out, const struct gauge *gauge, const char *run, bool is_first)
{
    if (is_first)
        text_printf(out, "# HELP caulk_%s %s\n# TYPE caulk_%s gauge\n", gauge->name, gauge->help, gauge->name);
    text_printf(out, "caulk_%s", gauge->name);
    put_label(out, "{", "run", run);
    if (gauge->label) put_label(out, ",", gauge->label, gauge->part);
    if (gauge->finding) {
        put_label(out, ",", "kind", report_severity(gauge->finding->severity));
        put_label(out, ",", "accepted", gauge->finding->is_accepted ? "true" : "false");
    }
    text_printf(out, "} %.0f\n", gauge->value);
}

void gauges_prometheus(const struct gauges *gauges, const char *name, double now, struct text *out)
{
    put_gauge(out, &(struct gauge){"updated_timestamp_seconds", "When caulk wrote this file.", now}, name, true);
    vec_each (gauge, &gauges->list)
        put_gauge(out, gauge, name, gauge == gauges->list.at || !str_is(gauge->name, gauge[-1].name));
}
