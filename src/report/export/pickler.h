/* pickler.h: writes dicts, lists, strings and numbers as a Python pickle.
 *
 * It keeps to the opcodes that the web viewer's own unpickler knows. As in json.h, `key` names the member inside a
 * dict, and is NULL inside a list and at the top. */
#ifndef CAULK_EXPORT_PICKLER_H
#define CAULK_EXPORT_PICKLER_H

#include "base/map.h"
#include "base/text.h"

enum { PICKLER_MAX_DEPTH = 16 };
enum pickler_kind { PICKLER_DICT, PICKLER_LIST, PICKLER_TUPLE };

/* Zeroed but for `out`. Closing the outermost container ends the pickle and releases the rest. */
struct pickler {
    struct text *out;
    struct map strings; /* 1 + a string's place in the memo, by its hash */
    enum pickler_kind open[PICKLER_MAX_DEPTH];
    size_t depth;
};

void pickler_open(struct pickler *pickler, const char *key, enum pickler_kind kind);
void pickler_close(struct pickler *pickler);
/* Any bytes may be given. A string that recurs is stored once. */
void pickler_string(struct pickler *pickler, const char *key, const char *value);
void pickler_int(struct pickler *pickler, const char *key, uint64_t value);
void pickler_bool(struct pickler *pickler, const char *key, bool value);

#endif
