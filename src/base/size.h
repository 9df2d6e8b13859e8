/* size.h: sizes as people type them. */
#ifndef CAULK_SIZE_H
#define CAULK_SIZE_H

#include <stdbool.h>
#include <stdint.h>

struct err;

/* "8G", "1.5gb" and "512 megabytes" are decimal, like every size that caulk prints; "8 GiB" and "8Gi" are binary. A
 * number alone counts bytes. What could be read in two ways is refused, and so is 0. */
int size_parse(const char *text, uint64_t *bytes, struct err *err);
bool size_is_unit(const char *text);

#endif
