/* output_file.h: writes to the file that the user has named for an output. */
#ifndef CAULK_OUTPUT_FILE_H
#define CAULK_OUTPUT_FILE_H

#include "base/text.h"

struct err;

/* Whether the file could be written, asked before a run of days rather than after it. Changes nothing. A script is
 * refused: its option was taken for a switch. */
int output_check(const char *path, struct err *err);
/* The same, and says why. `path` may be NULL. */
int output_refuses(const char *path);
/* "-" is stdout. */
int output_write(const char *path, const struct text *text, struct err *err);
/* The same for any bytes, and a failure leaves an old file as it was. NULL is stdout, which is then closed. */
int output_replace(const char *path, const struct text *text, struct err *err);

#endif
