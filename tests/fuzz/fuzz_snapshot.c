/* fuzz_snapshot.c: any bytes as a snapshot, through its analysis and every report and export. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/err.h"
#include "base/text.h"
#include "report/export/export.h"
#include "report/html/html.h"
#include "report/report.h"
#include "report/report_markdown.h"
#include "snapshot/reader.h"

static void diagnose(void *run, const struct trace *trace, const struct rec_end *launcher)
{
    struct diagnosis device;
    diagnosis_of_process(&device, trace, launcher);
    diagnosis_merge(run, &device);
}

static void draw(void *html, const struct trace *trace, const struct rec_end *launcher)
{
    (void)launcher;
    html_add_trace(html, trace);
}

static int visit(const void *path, trace_visitor *visitor, void *context, struct err *err)
{
    return snapshot_read(path, visitor, context, err);
}

static void show(const struct diagnosis *run, const char *path, size_t choice)
{
    struct terminal t = {.width = 80};
    struct err err;
    report_text(run, &t);
    report_json(run, &t.out);
    report_markdown(run, &(struct shown_proof){0}, "0", &t.out);
    if (memchr(t.out.at, '\033', t.out.count)) abort();
    text_cut(&t.out, 0);
    if (choice % 3) {
        (choice % 3 == 1 ? export_perfetto : export_csv)(&(struct traces){path, path, visit}, &t.out, &err);
    } else {
        struct html *html = html_new(run, false);
        snapshot_read(path, draw, html, &err);
        html_write(html, &t.out);
        html_free(html);
    }
    text_free(&t.out);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    char path[32];
    int fd = memfd_create("snapshot", 0);
    if (fd < 0 || write(fd, bytes, size) != (ssize_t)size) abort();
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    struct diagnosis run = {0};
    if (!snapshot_read(path, diagnose, &run, &(struct err){0})) {
        diagnosis_conclude(&run);
        show(&run, path, size);
    }
    diagnosis_free(&run);
    close(fd);
    return 0;
}
