/* fuzz_trace.c: any bytes as a trace, through the diagnosis and every report and export. */
#include <stdlib.h>

#include "base/err.h"
#include "base/util.h"
#include "report/export/export.h"
#include "report/html/html.h"
#include "report/html/privacy.h"
#include "report/html/html.h"
#include "report/report.h"
#include "report/report_peak.h"
#include "report/top/journal.h"
#include "report/top/view.h"
#include "trace/codec.h"

size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t max_size);

enum { CRC_SIZE = 4 };

/* codec_get_frame without the checksum, which would stop nearly every mutation. */
static size_t get_unchecked_frame(const uint8_t *bytes, size_t size, struct frame *frame)
{
    size_t at = 1, length = 0;
    for (unsigned shift = 0; at < size && shift < 28; shift += 7) {
        length |= (size_t)(bytes[at] & 0x7f) << shift;
        if (bytes[at++] >= 0x80) continue;
        *frame = (struct frame){bytes[0], bytes + at, length};
        return length + CRC_SIZE <= size - at ? at + length + CRC_SIZE : 0;
    }
    return 0;
}

static void repair(const uint8_t *bytes, size_t size, struct text *out)
{
    size_t at = min_u64(size, TRACE_HEADER_SIZE);
    text_add(out, bytes, at);
    struct frame frame;
    for (size_t taken; (taken = get_unchecked_frame(bytes + at, size - at, &frame)); at += taken)
        codec_put_frame(out, frame.type, frame.payload, frame.size);
    text_add(out, bytes + at, size - at);
}

static uint64_t draw(uint64_t *state, uint64_t below)
{
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (*state >> 33) % below;
}

static uint64_t mutate_number(uint64_t *dice, uint64_t number)
{
    switch (draw(dice, 6)) {
    case 0:
        return 0;
    case 1:
        return draw(dice, 40);
    case 2:
        return number + draw(dice, 5) - 2;
    case 3:
        return number << draw(dice, 24);
    case 4:
        return UINT64_MAX - draw(dice, 3);
    default:
        return (UINT64_C(1) << draw(dice, 64)) - draw(dice, 2);
    }
}

static void put_mutant(struct text *out, const struct frame *frame, uint64_t *dice, size_t field)
{
    uint64_t fields[TRACE_MAX_FIELDS];
    uint8_t string[4096];
    if (frame->type == RECORD_STRING && frame->size <= sizeof string) {
        memcpy(string, frame->payload, frame->size);
        codec_put_frame(out, RECORD_STRING, string, LLVMFuzzerMutate(string, frame->size, sizeof string));
    } else if (codec_get_record(frame, fields, sizeof fields)) {
        fields[field] = mutate_number(dice, fields[field]);
        codec_put_record(out, frame->type, fields, sizeof fields);
    }
}

/* Changes one field of one record, or of every later record of its type. Or drops that record, or doubles it. */
static size_t mutate_records(uint8_t *bytes, size_t size, size_t max_size, uint64_t dice)
{
    uint64_t how = draw(&dice, 40);
    struct frame frame;
    unsigned types[256], type_count = 0, counts[256] = {0};
    size_t taken;
    for (size_t at = TRACE_HEADER_SIZE; (taken = get_unchecked_frame(bytes + at, size - at, &frame)); at += taken)
        if (!counts[frame.type]++) types[type_count++] = frame.type;
    if (!type_count) return size;
    unsigned type = types[draw(&dice, type_count)];
    size_t chosen = draw(&dice, counts[type]), seen = 0, field = draw(&dice, draw(&dice, 4) ? 12 : 32);
    struct text out = {0};
    text_add(&out, bytes, TRACE_HEADER_SIZE);
    for (size_t at = TRACE_HEADER_SIZE; (taken = get_unchecked_frame(bytes + at, size - at, &frame)); at += taken) {
        bool is_hit = frame.type == type && (seen++ == chosen || (how > 25 && seen > chosen && type != RECORD_STRING));
        if (!is_hit || how == 1) text_add(&out, bytes + at, taken);
        if (is_hit && how != 2) put_mutant(&out, &frame, &dice, field);
    }
    size = min_u64(out.count, max_size);
    memcpy(bytes, out.at, size);
    text_free(&out);
    return size;
}

/* One input takes milliseconds, so each gets several changes. */
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t max_size, unsigned seed)
{
    uint64_t dice = seed;
    if (!draw(&dice, 20) || size <= TRACE_HEADER_SIZE) return LLVMFuzzerMutate(bytes, size, max_size);
    for (uint64_t n = 1 + draw(&dice, 16); n > 0; n--)
        size = mutate_records(bytes, size, max_size, draw(&dice, INT32_MAX));
    return size;
}

static void report(const struct diagnosis *run)
{
    static const char *const tables[] = {"phase", "line", "op", "module"};
    struct terminal t = {.width = 80};
    report_text(run, &t);
    report_peak_text(run, &t);
    for (size_t i = 0; i < COUNT_OF(tables); i++) report_table_text(run, tables[i], &t);
    report_json(run, &t.out);
    if (memchr(t.out.at, '\033', t.out.count)) abort();
    text_free(&t.out);
}

static void draw_page(const struct diagnosis *run, const struct trace *trace, bool no_source)
{
    struct diagnosis bare = {0};
    struct text out = {0};
    if (no_source) {
        privacy_diagnose(&bare, trace, NULL);
        privacy_conclude(&bare, run);
    }
    struct html *html = html_new(no_source ? &bare : run, no_source);
    html_add_trace(html, trace);
    html_write(html, &out);
    html_free(html);
    text_free(&out);
    diagnosis_free(&bare);
}

static void show_live(const struct diagnosis *process)
{
    struct board board = {.title = "fuzz"};
    struct journal journal = {0};
    struct terminal t = {.width = 80};
    board_add(&board, process);
    board_finish(&board);
    view_page(&board, &t);
    view_screen(&(struct view){.width = 60, .height = 20}, &board, &t.out);
    journal_put(&journal, &board, "", &t.out);
    text_free(&t.out);
    journal_free(&journal);
    board_free(&board);
}

static void make_page(const struct diagnosis *run, const struct trace *trace)
{
    struct text out = {0};
    struct html *html = html_new(run, false);
    html_add_trace(html, trace);
    html_write(html, &out);
    html_free(html);
    text_free(&out);
}

static void export(const struct export_format *format, const struct trace *trace)
{
    struct text out = {0};
    struct err err;
    void *state = format->begin(&out);
    format->add_process(state, trace, NULL);
    format->finish(state, &err);
    text_free(&out);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static const struct export_format *const formats[] = {&export_perfetto, &export_memory_viz, &export_csv};
    static const struct rec_end killed = {.how = ENDED_SIGNAL};
    struct text file = {0};
    struct trace trace;
    struct err err;
    repair(bytes, size, &file);
    int result = trace_parse(&trace, text_str(&file), file.count, "fuzz", &err);
    text_free(&file);
    if (result) return 0;
    /* The size picks among the variants, so that one input does not pay for all of them. */
    struct diagnosis run = {0}, process;
    for (size_t i = 0; i <= (size % 5 == 0); i++) {
        diagnosis_of_process(&process, &trace, size % 2 ? &killed : NULL);
        if (!i) show_live(&process);
        diagnosis_merge(&run, &process);
    }
    diagnosis_conclude(&run);
    report(&run);
    make_page(&run, &trace);
    if (size % 7 < 2) draw_page(&run, &trace, size % 7);
    diagnosis_free(&run);
    export(formats[size % COUNT_OF(formats)], &trace);
    trace_free(&trace);
    return 0;
}
