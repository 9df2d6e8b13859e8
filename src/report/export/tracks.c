#include "report/export/tracks.h"

#include "base/util.h"
#include "report/export/labels.h"

/* Field numbers from perfetto_trace.proto, one message a line. */
enum { TRACE_PACKET = 1 };
enum { PACKET_TIMESTAMP = 8, PACKET_SEQUENCE = 10, PACKET_EVENT = 11, PACKET_DESCRIPTOR = 60 };
enum { DESCRIPTOR_UUID = 1, DESCRIPTOR_NAME, DESCRIPTOR_PROCESS, DESCRIPTOR_PARENT = 5, DESCRIPTOR_COUNTER = 8 };
enum { PROCESS_PID = 1, PROCESS_NAME = 6 };
enum { COUNTER_UNIT = 3 };
enum { EVENT_ANNOTATION = 4, EVENT_TYPE = 9, EVENT_TRACK = 11, EVENT_NAME = 23, EVENT_VALUE = 30 };
enum { ANNOTATION_INT = 4, ANNOTATION_STRING = 6, ANNOTATION_NAME = 10 };

enum { TYPE_COUNTER = 4 };
enum { WIRE_VARINT = 0, WIRE_BYTES = 2 };

static void put_varint(struct text *out, uint64_t value)
{
    do {
        unsigned char byte = (value & 0x7f) | (value > 0x7f ? 0x80 : 0);
        text_add(out, &byte, 1);
    } while (value >>= 7);
}

static void put_number(struct text *out, unsigned field, uint64_t value)
{
    put_varint(out, field << 3 | WIRE_VARINT);
    put_varint(out, value);
}

static void put_bytes(struct text *out, unsigned field, const char *bytes, size_t size)
{
    put_varint(out, field << 3 | WIRE_BYTES);
    put_varint(out, size);
    text_add(out, bytes, size);
}

static void put_string(struct text *out, unsigned field, const char *string)
{
    struct arena arena = {0};
    string = label_as_utf8(&arena, string);
    put_bytes(out, field, string, strlen(string));
    arena_free(&arena);
}

/* Leaves the message empty. */
static void move_message(struct text *out, unsigned field, struct text *message)
{
    put_bytes(out, field, text_str(message), message->count);
    text_free(message);
}

/* Adds the number and the parent, if there is one, to a descriptor that has the rest. */
static uint64_t declare(struct tracks *tracks, uint64_t parent, struct text *descriptor)
{
    struct text packet = {0};
    put_number(descriptor, DESCRIPTOR_UUID, ++tracks->count);
    if (parent) put_number(descriptor, DESCRIPTOR_PARENT, parent);
    move_message(&packet, PACKET_DESCRIPTOR, descriptor);
    put_number(&packet, PACKET_SEQUENCE, 1);
    move_message(tracks->out, TRACE_PACKET, &packet);
    return tracks->count;
}

uint64_t tracks_process(struct tracks *tracks, uint32_t pid, const char *name)
{
    struct text descriptor = {0}, process = {0};
    put_number(&process, PROCESS_PID, pid);
    put_string(&process, PROCESS_NAME, name);
    move_message(&descriptor, DESCRIPTOR_PROCESS, &process);
    return declare(tracks, 0, &descriptor);
}

uint64_t tracks_counter(struct tracks *tracks, uint64_t process, const char *name, enum track_unit unit)
{
    struct text descriptor = {0}, counter = {0};
    put_string(&descriptor, DESCRIPTOR_NAME, name);
    put_number(&counter, COUNTER_UNIT, unit);
    move_message(&descriptor, DESCRIPTOR_COUNTER, &counter);
    return declare(tracks, process, &descriptor);
}

uint64_t tracks_timeline(struct tracks *tracks, uint64_t process, const char *name)
{
    struct text descriptor = {0};
    put_string(&descriptor, DESCRIPTOR_NAME, name);
    return declare(tracks, process, &descriptor);
}

static void emit(struct tracks *tracks, uint64_t track, uint64_t time_us, unsigned type, struct text *event)
{
    struct text packet = {0};
    put_number(event, EVENT_TYPE, type);
    put_number(event, EVENT_TRACK, track);
    put_number(&packet, PACKET_TIMESTAMP, time_us * 1000);
    move_message(&packet, PACKET_EVENT, event);
    put_number(&packet, PACKET_SEQUENCE, 1);
    move_message(tracks->out, TRACE_PACKET, &packet);
}

void tracks_value(struct tracks *tracks, uint64_t counter, uint64_t time_us, uint64_t value)
{
    struct text event = {0};
    put_number(&event, EVENT_VALUE, value);
    emit(tracks, counter, time_us, TYPE_COUNTER, &event);
}

void tracks_string(struct tracks *tracks, const char *key, const char *value)
{
    if (!value || !value[0]) return;
    struct text annotation = {0};
    put_string(&annotation, ANNOTATION_NAME, key);
    put_string(&annotation, ANNOTATION_STRING, value);
    move_message(&tracks->arguments, EVENT_ANNOTATION, &annotation);
}

void tracks_number(struct tracks *tracks, const char *key, int64_t value)
{
    struct text annotation = {0};
    put_string(&annotation, ANNOTATION_NAME, key);
    put_number(&annotation, ANNOTATION_INT, (uint64_t)value);
    move_message(&tracks->arguments, EVENT_ANNOTATION, &annotation);
}

void tracks_event(struct tracks *tracks, uint64_t timeline, uint64_t time_us, enum track_event type, const char *name)
{
    if (name) put_string(&tracks->arguments, EVENT_NAME, name);
    emit(tracks, timeline, time_us, type, &tracks->arguments);
}
