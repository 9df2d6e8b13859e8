#include "report/report_markdown.h"

#include "base/units.h"
#include "base/util.h"
#include "report/figures.h"
#include "report/markdown.h"
#include "report/phrasing.h"
#include "report/report.h"
#include "report/shareable.h"

enum { MAX_SHOWN_FAULTS = 3, MAX_SHOWN_PATHS = 2, MAX_SHOWN_SPOTS = 3, MAX_SOURCE_LINES = 8, MAX_DIFF_LINES = 60 };

typedef void text_writer(struct markdown *markdown, const char *text);

/* The label is one of caulk's own words. A text of NULL or "" adds nothing. */
static void put_item(struct markdown *m, const char *label, text_writer *write, const char *text)
{
    if (!text || !text[0]) return;
    text_put(m->out, "- **");
    markdown_prose(m, label[0] ? label : "and");
    text_put(m->out, ":** ");
    write(m, text);
    text_put(m->out, "\n");
}

static const char *name_of(struct markdown *m, struct location at)
{
    at.file = shareable_words(&m->arena, at.file);
    return location_name(&m->arena, &at);
}

static void put_packages(struct markdown *m, const struct settings *settings)
{
    struct text list = {0};
    vec_each (package, settings) {
        bool is_named_already = str_is(package->name, "torch") || str_is(package->name, "python");
        if (package->knob == KNOB_PACKAGE && settings_shows(settings, package) && !is_named_already)
            text_printf(&list, "%s%s %s", list.count ? ", " : "", package->name, package->value);
    }
    put_item(m, "packages", markdown_prose, arena_take(&m->arena, &list));
}

/* Only a process knows its versions, and the one that started the job knows the command. */
static void put_versions(struct markdown *m, const struct diagnosis *d, const char *version)
{
    const struct diagnosis *main = NULL, *leader = NULL;
    vec_each (member, &d->members) {
        if (!member->python) continue;
        if (!main && str_is(member->process.role, "main")) main = member;
        if (!leader || member->process.pid == d->process.pid) leader = member;
    }
    struct text versions = {0};
    if (leader && leader->python[0]) text_printf(&versions, "Python %s, ", leader->python);
    if (leader && leader->torch[0]) text_printf(&versions, "PyTorch %s, ", leader->torch);
    text_printf(&versions, "caulk %s", version);
    put_item(m, "versions", markdown_prose, arena_take(&m->arena, &versions));
    put_packages(m, &d->settings);
    if (!main) main = leader;
    if (main && main->command[0] && !str_starts(main->command, "-c "))
        put_item(m, "command", markdown_code,
                 shareable_words(&m->arena, arena_printf(&m->arena, "python %s", main->command)));
}

static void put_peak(struct markdown *m, const struct peak *peak)
{
    struct text parts = {0};
    text_printf(&parts, "%s on %s", BYTES(peak->moment.bytes), peak->device);
    const char *separator = ": ";
    for (enum category c = 0; c < CATEGORY_COUNT; c++) {
        if (!EXCEEDS(peak->parts[c], TINY_SHARE, peak->moment.bytes)) continue;
        text_printf(&parts, "%s%s %s", separator, peak_category_name(c), BYTES(peak->parts[c]));
        separator = ", ";
    }
    put_item(m, "peak", markdown_prose, arena_take(&m->arena, &parts));
    if (peak->where)
        put_item(m, "at", markdown_code,
                 arena_printf(&m->arena, "%s  %s", shareable_words(&m->arena, peak->where), peak->code));
    if (peak->moment.requested) put_item(m, "failed request", markdown_prose, BYTES(peak->moment.requested));
}

static void put_settings(struct markdown *m, const struct settings *settings)
{
    struct text list = {0};
    vec_each (setting, settings)
        if (setting->knob != KNOB_PACKAGE && settings_shows(settings, setting))
            text_printf(&list, "%s%s=%s", list.count ? ", " : "", setting->name, setting->value);
    put_item(m, "settings", markdown_code, arena_take(&m->arena, &list));
}

static void put_summary(struct markdown *m, const struct diagnosis *d, const char *version)
{
    struct headline headline = phrasing_headline(&m->arena, d);
    text_put(m->out, "### caulk: ");
    markdown_prose(m, arena_printf(&m->arena, "%s%s", headline.claim, headline.sequel));
    text_put(m->out, "\n\n");
    put_versions(m, d, version);
    put_item(m, "run", markdown_prose, headline.detail);
    put_item(m, "memory", markdown_prose, phrasing_levels(&m->arena, d, true));
    struct passage totals = phrasing_totals(&m->arena, d);
    vec_each (line, &totals) put_item(m, "totals", markdown_prose, line->text);
    if (phrasing_peak_leads(d)) {
        put_peak(m, &d->peak);
        put_settings(m, &d->settings);
    }
    if (phrasing_has_unexplained(d))
        put_item(
            m, "unexplained", markdown_prose,
            arena_printf(&m->arena, "%s a %s of the growth", BYTES(d->growth.unexplained_per_step), figures_step(d)));
    for (size_t i = 0; i < min_u64(d->blind_spots.count, MAX_SHOWN_SPOTS); i++)
        put_item(m, "blind spot", markdown_prose, d->blind_spots.at[i]);
}

static void put_source(struct markdown *m, const char *lead, const char *name, const struct location *at)
{
    text_printf(m->out, "\n%s ", lead);
    markdown_code(m, name);
    if (at->function && at->function[0] && at->function[0] != '<') {
        text_put(m->out, ", in ");
        markdown_code(m, at->function);
    }
    text_put(m->out, "\n");
    const char *source = at->statement && at->statement[0] ? at->statement : at->code;
    if (source && source[0]) markdown_block(m, "python", source, MAX_SOURCE_LINES);
}

static void put_sources(struct markdown *m, const struct finding *finding)
{
    const struct location *at = &finding->kept_at, *in = &finding->kept_in.at;
    const char *kept = finding->line_is_inferred ? "Inferred to be kept at" : "Kept at";
    if (in->file) put_source(m, kept, shareable_words(&m->arena, phrasing_library(&m->arena, finding)), in);
    if (at->file && !(in->file && str_is(at->file, in->file)))
        put_source(m, in->file ? "Called from" : kept, name_of(m, *at), at);
}

static void put_finding(struct markdown *m, const struct diagnosis *d, const struct finding *finding, bool with_fix)
{
    text_printf(m->out, "\n#### `%s[%s]`%s: ", report_kind(finding), cause_name(finding->cause),
                finding->is_accepted ? " (accepted)" : "");
    markdown_prose(m, finding->title);
    text_put(m->out, "\n");
    put_sources(m, finding);
    text_put(m->out, "\n");
    struct passage details = phrasing_details(&m->arena, d, finding);
    vec_each (line, &details) put_item(m, line->label, markdown_prose, line->text);
    for (size_t i = 0; i < min_u64(finding->holder_count, MAX_SHOWN_PATHS); i++)
        put_item(m, "holder", markdown_code, shareable_words(&m->arena, finding->holders[i]));
    const struct location *made = &finding->allocated_at;
    if (phrasing_is_made_elsewhere(finding))
        put_item(m, "made", markdown_code, arena_printf(&m->arena, "%s  %s", name_of(m, *made), made->code));
    if (with_fix)
        put_item(m, "fix, untried", finding_remedy(finding)->code ? markdown_code : markdown_prose, finding->fix);
}

static void put_proof(struct markdown *m, const struct shown_proof *proof)
{
    text_put(m->out, "\n#### A patch, proven by `caulk fix`\n");
    markdown_block(m, "diff", proof->diff, MAX_DIFF_LINES);
    text_put(m->out, "\n");
    vec_each (line, &proof->lines) put_item(m, line->label, markdown_prose, line->text);
}

void report_markdown(const struct diagnosis *diagnosis, const struct shown_proof *proof, const char *version,
                     struct text *out)
{
    struct markdown markdown = markdown_open(out), *m = &markdown;
    put_summary(m, diagnosis, version);
    size_t faults = 0;
    vec_each (finding, &diagnosis->findings)
        if ((finding->severity != SEVERITY_NOTE || finding->is_suspect) && faults++ < MAX_SHOWN_FAULTS)
            put_finding(m, diagnosis, finding, !proof->diff);
    if (faults > MAX_SHOWN_FAULTS)
        text_printf(out, "\nLeft out: %zu smaller finding%s.\n", faults - MAX_SHOWN_FAULTS,
                    plural(faults - MAX_SHOWN_FAULTS));
    if (proof->diff) put_proof(m, proof);
    markdown_close(m);
}
