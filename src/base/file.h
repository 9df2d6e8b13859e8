/* file.h: whole-file reads and writes, the one seam for I/O. Interrupted calls are retried. */
#ifndef CAULK_FILE_H
#define CAULK_FILE_H

#include <stdbool.h>
#include <stddef.h>

struct err;
struct text;

/* Appends the file to *out. -EFBIG if it is longer than limit. */
int file_read(const char *path, size_t limit, struct text *out, struct err *err);
/* The same, but `consume` sees *out after each piece, and may take from it. Its failure ends the reading. */
typedef int file_consumer(struct text *out, void *context, struct err *err);
int file_scan(const char *path, size_t limit, struct text *out, file_consumer *consume, void *context, struct err *err);
/* Reads the start of a file, such as one in /proc, as a string. False if it cannot be read. */
bool file_peek(const char *path, char *buffer, size_t size);
/* Opens with O_WRONLY and the given flags, writes all, and closes. A new file gets `mode`. */
int file_write(const char *path, int flags, int mode, const void *bytes, size_t size, struct err *err);
int file_write_at(const char *path, int flags, int mode, size_t offset, const void *bytes, size_t size,
                  struct err *err);
/* Makes the folders above the path's last slash, each private to its user. False, with errno, if one cannot be made. */
bool file_make_parents(const char *path);

#endif
