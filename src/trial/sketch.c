/* sketch.c: reduces a trial's tensors to one line, from which two trials can be compared without their values.
 *
 * The hash tells whether the bits are the same. The projections are sums with random signs, so the differences between
 * two sketches' projections estimate the distance between their vectors. caulk_trial.py calls this through ctypes. */
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <unistd.h>

#include "base/util.h"
#include "trial/export.h"

enum { PROJECTIONS = 4, BLOCK = 256 };

static _Thread_local struct sketch {
    uint64_t hash, blocks;
    double squares, projections[PROJECTIONS];
} sketch;

/* Within a block the signs are fixed, and each block has a sign of its own. Only the table is slow to make. */
static double signs[BLOCK][PROJECTIONS];

__attribute__((constructor)) static void draw_signs(void)
{
    for (uint64_t i = 0; i < BLOCK; i++)
        for (uint64_t k = 0; k < PROJECTIONS; k++) signs[i][k] = hash_mix(i + 1, k + 1) >> 20 & 1 ? 1 : -1;
}

static void add_block(const void *numbers, size_t count, size_t width)
{
    double sums[PROJECTIONS] = {0}, squares = 0;
    for (size_t i = 0; i < count; i++) {
        double number = width == sizeof(float) ? ((const float *)numbers)[i] : ((const double *)numbers)[i];
        if (!isfinite(number)) continue;
        squares += number * number;
        for (int k = 0; k < PROJECTIONS; k++) sums[k] += signs[i][k] * number;
    }
    uint64_t flips = hash_mix(++sketch.blocks, BLOCK);
    sketch.squares += squares;
    for (int k = 0; k < PROJECTIONS; k++) sketch.projections[k] += flips >> (20 + k) & 1 ? sums[k] : -sums[k];
}

/* `width` is that of a float or a double, or 0 for bytes that only count in the hash. */
EXPORTED void caulk_sketch_add(const char *bytes, size_t size, size_t width)
{
    uint64_t hash = sketch.hash, word;
    size_t whole = size - size % sizeof word;
    for (size_t at = 0; at < whole; at += sizeof word) {
        memcpy(&word, bytes + at, sizeof word);
        hash = ((hash << 29 | hash >> 35) ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    }
    sketch.hash = hash_mix(hash, size ? hash_bytes(bytes + whole, size - whole) : 0);
    for (size_t at = 0; width && at < size; at += BLOCK * width)
        add_block(bytes + at, min_u64(BLOCK, (size - at) / width), width);
}

static uint64_t bits_of(double number)
{
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    return bits;
}

/* Appends the line that src/fix/results.c reads, and starts anew. Numbers go as bits, which no locale changes. */
EXPORTED void caulk_sketch_write(const char *path, int kind, uint64_t series, uint64_t step)
{
    char line[256];
    int size = snprintf(line, sizeof line, "%c %" PRIx64 " %" PRIx64 " %" PRIx64 " %" PRIx64, kind, series, step,
                        sketch.hash, bits_of(sketch.squares));
    for (int k = 0; k < PROJECTIONS; k++)
        size += snprintf(line + size, sizeof line - (size_t)size, " %" PRIx64, bits_of(sketch.projections[k]));
    line[size++] = '\n';
    sketch = (struct sketch){0};
    int descriptor = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (descriptor < 0) return;
    /* A line that is lost makes the trials differ, and so proves nothing. */
    (void)!write(descriptor, line, (size_t)size);
    close(descriptor);
}
