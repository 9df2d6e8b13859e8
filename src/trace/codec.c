#include "trace/codec.h"

#include <string.h>

#include "base/text.h"
#include "trace/records.h"

enum { VARINT_MAX = 10, CRC_SIZE = 4 };

/* The CRC-32 of zlib and PNG, half a byte at a time. */
static uint32_t crc32(const unsigned char *bytes, size_t size)
{
    static const uint32_t table[] = {0x00000000, 0x1db71064, 0x3b6e20c8, 0x26d930ac, 0x76dc4190, 0x6b6b51f4,
                                     0x4db26158, 0x5005713c, 0xedb88320, 0xf00f9344, 0xd6d6a3e8, 0xcb61b38c,
                                     0x9b64c2b0, 0x86d3d2d4, 0xa00ae278, 0xbdbdf21c};
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < size; i++) {
        crc ^= bytes[i];
        crc = table[crc & 15] ^ crc >> 4;
        crc = table[crc & 15] ^ crc >> 4;
    }
    return ~crc;
}

static size_t put_varint(unsigned char *out, uint64_t value)
{
    size_t size = 0;
    for (; value >= 0x80; value >>= 7) out[size++] = (unsigned char)(value | 0x80);
    out[size++] = (unsigned char)value;
    return size;
}

static bool get_varint(const unsigned char **at, const unsigned char *end, uint64_t *value)
{
    *value = 0;
    for (unsigned shift = 0; *at < end && shift < 64; shift += 7) {
        unsigned char byte = *(*at)++;
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) return true;
    }
    return false;
}

void codec_put_frame(struct text *out, unsigned type, const void *payload, size_t size)
{
    size_t start = out->count;
    unsigned char head[1 + VARINT_MAX] = {(unsigned char)type};
    text_add(out, head, 1 + put_varint(head + 1, size));
    text_add(out, payload, size);
    if (out->failed) return;
    uint32_t crc = crc32((unsigned char *)out->at + start, out->count - start);
    unsigned char tail[CRC_SIZE] = {crc & 0xff, crc >> 8 & 0xff, crc >> 16 & 0xff, crc >> 24};
    text_add(out, tail, sizeof tail);
}

void codec_put_record(struct text *out, unsigned type, const void *record, size_t record_size)
{
    const uint64_t *fields = record;
    size_t count = record_size / sizeof *fields;
    uint64_t present = 0;
    for (size_t i = 0; i < count; i++) present |= (uint64_t)(fields[i] != 0) << i;
    unsigned char payload[(TRACE_MAX_FIELDS + 1) * VARINT_MAX];
    size_t size = put_varint(payload, present);
    for (size_t i = 0; i < count; i++)
        if (fields[i]) size += put_varint(payload + size, fields[i]);
    codec_put_frame(out, type, payload, size);
}

size_t codec_get_frame(const unsigned char *bytes, size_t size, struct frame *frame)
{
    if (size < 2) return 0;
    const unsigned char *at = bytes + 1, *end = bytes + size;
    uint64_t length;
    if (!get_varint(&at, end, &length) || length > TRACE_MAX_PAYLOAD || length + CRC_SIZE > (size_t)(end - at))
        return 0;
    const unsigned char *tail = at + length;
    uint32_t stored = tail[0] | (uint32_t)tail[1] << 8 | (uint32_t)tail[2] << 16 | (uint32_t)tail[3] << 24;
    if (stored != crc32(bytes, (size_t)(tail - bytes))) return 0;
    *frame = (struct frame){bytes[0], at, length};
    return (size_t)(tail - bytes) + CRC_SIZE;
}

bool codec_get_record(const struct frame *frame, void *record, size_t record_size)
{
    uint64_t *fields = memset(record, 0, record_size), present;
    const unsigned char *at = frame->payload, *end = at + frame->size;
    if (!get_varint(&at, end, &present)) return false;
    for (size_t i = 0; i < record_size / sizeof *fields; i++)
        if (present >> i & 1 && !get_varint(&at, end, &fields[i])) return false;
    return true;
}
