/* config.h: the [tool.caulk] table of pyproject.toml. A zeroed config accepts nothing. */
#ifndef CAULK_CONFIG_H
#define CAULK_CONFIG_H

#include <stdint.h>

#include "base/arena.h"
#include "base/vec.h"

struct err;

/* Accepts the findings that match all that it gives. What it leaves out is NULL or 0. */
struct config_entry {
    const char *cause, *file, *function, *code, *holder, *reason;
    uint64_t max_size;
    size_t line;
};

struct config {
    const char *path, *folder; /* NULL without a table */
    VEC(struct config_entry) entries;
    struct arena arena;
};

/* Reads `path`, or if that is NULL the nearest pyproject.toml that has the table, from the current folder up to the
 * root of its repository. The caller frees the config whatever the result. */
int config_load(struct config *out, const char *path, struct err *err);
/* `name` appears in errors. A fault in a file without the table is not caulk's to report. */
int config_parse(struct config *out, const char *text, const char *name, struct err *err);
void config_free(struct config *config);

#endif
