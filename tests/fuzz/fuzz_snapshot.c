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
#include "snapshot/snapshot.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    char path[32];
    int fd = memfd_create("snapshot", 0);
    if (fd < 0 || write(fd, bytes, size) != (ssize_t)size) abort();
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    struct snapshot *snapshot;
    struct err err;
    int result = snapshot_load(&snapshot, path, &err);
    close(fd);
    if (result) return 0;
    struct text out = {0};
    snapshot_text(snapshot, false, &out);
    snapshot_json(snapshot, &out);
    if (memchr(out.at, '\033', out.count)) abort();
    text_cut(&out, 0);
    export_snapshot(size % 2 ? &export_perfetto : &export_csv, snapshot, &out, &err);
    text_free(&out);
    snapshot_free(snapshot);
    return 0;
}
