/* codec.h: the bytes of one record.
 *
 *   +------+-----------------+---------+--------------------------------+
 *   | type | length (varint) | payload | CRC-32 of all before, 4 B (LE) |
 *   +------+-----------------+---------+--------------------------------+
 *
 * A string's payload is its bytes. Any other is a varint with a bit for each field that is not 0, then those fields
 * as varints. */
#ifndef CAULK_CODEC_H
#define CAULK_CODEC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct text;

struct frame {
    unsigned type;
    const unsigned char *payload;
    size_t size;
};

void codec_put_frame(struct text *out, unsigned type, const void *payload, size_t size);
void codec_put_record(struct text *out, unsigned type, const void *record, size_t record_size);

/* Returns the bytes that the frame takes, or 0 if it is cut short or damaged. */
size_t codec_get_frame(const unsigned char *bytes, size_t size, struct frame *frame);
/* Fields that the struct lacks are skipped, and fields that the payload lacks become 0. False if it is malformed. */
bool codec_get_record(const struct frame *frame, void *record, size_t record_size);

#endif
