/* dimensions.h: a tensor's sizes and the type of its elements. Zeroed, they are unknown. */
#ifndef CAULK_DIMENSIONS_H
#define CAULK_DIMENSIONS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MAX_RANK = 6, DTYPE_UNKNOWN = 255, DIMENSIONS_TEXT_SIZE = 160 };

struct dimensions {
    uint8_t rank, dtype; /* dtype: a c10::ScalarType */
    int64_t sizes[MAX_RANK];
};

/* The bytes of one element. */
unsigned dtype_width(unsigned dtype);

/* 0 if they are unknown. */
uint64_t dimensions_elements(const struct dimensions *dimensions);
/* Of the sizes alone. */
uint64_t dimensions_hash(const struct dimensions *dimensions);
/* As a trace has them: "4x4096x128256 float32", or "". `out` has DIMENSIONS_TEXT_SIZE bytes, and is returned. */
const char *dimensions_text(const struct dimensions *dimensions, char *out);

#endif
