/* present_lines.h: the allocating lines in the text report: one by name, and all of them as a table. */
#ifndef CAULK_SNAPSHOT_PRESENT_LINES_H
#define CAULK_SNAPSHOT_PRESENT_LINES_H

#include "base/text.h"
#include "snapshot/analysis.h"

struct page {
    struct text *out;
    const struct snap_model *model;
    const struct snap_analysis *analysis; /* of the device being written */
    size_t shared_folder;                 /* the length of what all paths start with */
    const char *bold, *red, *yellow, *cyan, *plain;
};

size_t snap_shared_folder(const struct snap_model *model);
void snap_put_site(const struct page *page, uint32_t index);
void snap_put_table(const struct page *page);

#endif
