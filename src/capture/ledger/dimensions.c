#include "capture/ledger/dimensions.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/util.h"

/* By c10::ScalarType. Those that are left out are a byte wide. */
static const struct {
    const char *name;
    uint8_t width;
} dtypes[] = {{"uint8", 1},       {"int8", 1},          {"int16", 2},       {"int32", 4},         {"int64", 8},
              {"float16", 2},     {"float32", 4},       {"float64", 8},     {"complex32", 4},     {"complex64", 8},
              {"complex128", 16}, {"bool", 1},          {"qint8", 1},       {"quint8", 1},        {"qint32", 4},
              {"bfloat16", 2},    [22] = {"bits16", 2}, {"float8_e5m2", 1}, {"float8_e4m3fn", 1}, [27] = {"uint16", 2},
              {"uint32", 4},      {"uint64", 8}};

static bool has_name(unsigned dtype)
{
    return dtype < COUNT_OF(dtypes) && dtypes[dtype].name;
}

unsigned dtype_width(unsigned dtype)
{
    return has_name(dtype) ? dtypes[dtype].width : 1;
}

uint64_t dimensions_elements(const struct dimensions *dimensions)
{
    uint64_t elements = dimensions->rank != 0;
    for (unsigned i = 0; i < dimensions->rank; i++) elements *= (uint64_t)dimensions->sizes[i];
    return elements;
}

uint64_t dimensions_hash(const struct dimensions *dimensions)
{
    return hash_bytes(dimensions->sizes, dimensions->rank * sizeof *dimensions->sizes);
}

const char *dimensions_text(const struct dimensions *dimensions, char *out)
{
    size_t length = 0;
    out[0] = '\0';
    for (unsigned i = 0; i < dimensions->rank; i++)
        length += (size_t)snprintf(out + length, DIMENSIONS_TEXT_SIZE - length, "%s%" PRId64, i ? "x" : "",
                                   dimensions->sizes[i]);
    if (length && has_name(dimensions->dtype))
        snprintf(out + length, DIMENSIONS_TEXT_SIZE - length, " %s", dtypes[dimensions->dtype].name);
    return out;
}
