/* fuzz_trace.c: any bytes as a trace, through the diagnosis and every report and export. */
#include <stdlib.h>

#include "base/err.h"
#include "base/util.h"
#include "diff/diff.h"
#include "gate/gate.h"
#include "report/dashboards/gauges.h"
#include "report/dashboards/warning.h"
#include "report/export/export.h"
#include "report/html/html.h"
#include "report/html/privacy.h"
#include "report/report.h"
#include "report/report_inspection.h"
#include "report/report_markdown.h"
#include "report/report_peak.h"
#include "report/report_tables.h"
#include "report/top/journal.h"
#include "report/top/view.h"
#include "stages.h"
#include "trace/codec.h"

struct input {
    const struct trace *trace;
    const struct rec_end *launcher;
    unsigned options; /* each stage reads them its own way */
};

static void finish_text(struct text *text)
{
    if (memchr(text_str(text), '\033', text->count)) abort();
    text_free(text);
}

static struct diagnosis diagnose_process(const struct input *in)
{
    struct diagnosis process;
    diagnosis_of_process(&process, in->trace, in->launcher);
    gate_read_trace(&process, in->trace);
    return process;
}

/* Now and then the trace stands for two ranks. */
static struct diagnosis diagnose_run(const struct input *in)
{
    struct diagnosis run = {0};
    for (int rank = 0; rank < (in->options >= 224 ? 2 : 1); rank++) {
        struct trace other = *in->trace;
        other.process.pid += rank;
        other.process.rank += rank;
        struct diagnosis process = diagnose_process(&(struct input){&other, in->launcher});
        diagnosis_merge(&run, &process);
    }
    diagnosis_conclude(&run);
    return run;
}

static void write_text(const struct input *in)
{
    static const char *const tables[] = {"phase", "line", "op", "module"};
    struct diagnosis run = diagnose_run(in);
    struct terminal t = {.width = in->options & 4 ? 40 : 100};
    report_text(&run, &t);
    report_peak_text(&run, in->options & 1, &t);
    report_table_text(&run, tables[in->options % COUNT_OF(tables)], &t);
    finish_text(&t.out);
    diagnosis_free(&run);
}

static void compare_with_itself(const struct diagnosis *run, struct terminal *t)
{
    struct diff diff = diff_compare(run, run, DIFF_DEFAULT_TOLERANCE);
    diff_text(&diff, t);
    diff_json(&diff, &t->out);
    diff_free(&diff);
}

static void judge_at_the_gate(const struct input *in)
{
    static const struct gate_rules rules = {FAIL_ON_WASTE, {{"", 100 * MB}, {"tensors", MB}, {"cuda", MB}}, 3};
    struct diagnosis run = diagnose_run(in);
    struct terminal t = {.width = 80};
    struct text json = {0};
    struct gate gate = gate_judge(&rules, &run);
    gate_text(&gate, &t);
    gate_annotations(&gate, &run, "/", &t.out);
    gate_sarif(&gate, &run, "/", "0", &t.out);
    report_markdown(&run, &(struct shown_proof){0}, "0", &t.out);
    (void)warning_consider(&(struct warning){run.steps / 2, 0}, &run, 0, &t);
    struct gauges gauges = gauges_read(&run);
    gauges_prometheus(&gauges, "run", 0, &t.out);
    gauges_reading(&gauges, &t.out);
    gauges_free(&gauges);
    report_json(&run, &json);
    gate_add_to_json(&gate, &json);
    if (in->options & 1) compare_with_itself(&run, &t);
    finish_text(&json);
    finish_text(&t.out);
    gate_free(&gate);
    diagnosis_free(&run);
}

static void show_live(const struct input *in)
{
    struct diagnosis process = diagnose_process(in);
    struct board board = {.title = "fuzz", .has_ended = in->options & 1};
    struct journal journal = {0};
    struct terminal t = {.width = 80};
    board_add(&board, &process);
    board_finish(&board);
    view_page(&board, &t);
    view_screen(&(struct view){.width = 1 + in->options / 2, .height = 1 + in->options % 31}, &board, &t.out);
    journal_put(&journal, &board, "", &t.out);
    finish_text(&t.out);
    journal_free(&journal);
    board_free(&board);
    diagnosis_free(&process);
}

static void draw_page(const struct input *in)
{
    bool no_source = in->options % 4 == 0;
    struct diagnosis run = diagnose_run(in), bare = {0};
    struct text out = {0};
    if (no_source) privacy_reword(&bare, &run);
    struct html *html = html_new(no_source ? &bare : &run, no_source);
    html_add_trace(html, in->trace);
    html_write(html, &out);
    html_free(html);
    text_free(&out);
    diagnosis_free(&bare);
    diagnosis_free(&run);
}

static int visit_input(const void *source, trace_visitor *visitor, void *context, struct err *err)
{
    (void)err;
    const struct input *in = source;
    visitor(context, in->trace, in->launcher);
    return 0;
}

static void export(const struct input *in)
{
    static exporter *const formats[] = {export_perfetto, export_memory_viz, export_csv};
    struct text out = {0};
    formats[in->options % COUNT_OF(formats)](&(struct traces){"fuzz", in, visit_input}, &out, &(struct err){0});
    text_free(&out);
}

static void inspect(const struct input *in)
{
    if (!in->trace->censuses.count) return;
    struct inspection inspection;
    struct terminal t = {.width = 80};
    inspection_of(&inspection, in->trace);
    report_inspection_text(&inspection, &t);
    report_inspection_json(&inspection, &t.out);
    finish_text(&t.out);
    inspection_free(&inspection);
}

static void run_stage(const struct trace *trace, const uint8_t *choice)
{
    static void (*const stages[STAGE_COUNT])(const struct input *) = {
        [STAGE_TEXT] = write_text, [STAGE_GATE] = judge_at_the_gate, [STAGE_LIVE] = show_live,
        [STAGE_PAGE] = draw_page,  [STAGE_EXPORT] = export,          [STAGE_INSPECTION] = inspect};
    static const struct rec_end endings[] = {
        {ENDED_EXIT}, {ENDED_EXIT, 1}, {ENDED_SIGNAL}, {ENDED_SIGNAL, 15}, {ENDED_OUT_OF_MEMORY, 9}};
    size_t ending = choice[CHOICE_LAUNCHER] % (COUNT_OF(endings) + 1);
    stages[choice[CHOICE_STAGE] % STAGE_COUNT](
        &(struct input){trace, ending ? &endings[ending - 1] : NULL, choice[CHOICE_OPTIONS]});
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct trace trace;
    struct frame first = {0};
    if (trace_parse(&trace, bytes, size, "fuzz", &(struct err){0})) return 0;
    if (size > TRACE_HEADER_SIZE) codec_get_frame(bytes + TRACE_HEADER_SIZE, size - TRACE_HEADER_SIZE, &first);
    if (first.type == RECORD_PADDING && first.size == CHOICE_SIZE)
        run_stage(&trace, first.payload);
    else
        for (unsigned i = 0; i < 3 * STAGE_COUNT; i++)
            run_stage(&trace, (uint8_t[]){(uint8_t)i, (uint8_t)(i / STAGE_COUNT), (uint8_t)(i / STAGE_COUNT)});
    trace_free(&trace);
    return 0;
}
