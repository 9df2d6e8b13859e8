#include "report/export/pickler.h"

#include "base/util.h"
#include "report/export/labels.h"
#include "snapshot/pickle_opcodes.h"

enum { PROTOCOL = 4 };

static void put_little_endian(struct pickler *pickler, uint64_t value, size_t size)
{
    for (; size--; value >>= 8) text_add(pickler->out, &(unsigned char){value & 0xff}, 1);
}

static void put_op(struct pickler *pickler, enum opcode opcode, uint64_t argument, size_t argument_size)
{
    put_little_endian(pickler, opcode, 1);
    put_little_endian(pickler, argument, argument_size);
}

static void put_string(struct pickler *pickler, const char *string)
{
    uint64_t *place = map_ensure(&pickler->strings, hash_string(string));
    if (*place) {
        bool is_early = *place - 1 <= UINT8_MAX;
        put_op(pickler, is_early ? OP_BINGET : OP_LONG_BINGET, *place - 1, is_early ? 1 : 4);
        return;
    }
    *place = pickler->strings.count;
    struct arena arena = {0};
    string = label_as_utf8(&arena, string);
    put_op(pickler, OP_BINUNICODE, strlen(string), 4);
    text_put(pickler->out, string);
    put_op(pickler, OP_MEMOIZE, 0, 0);
    arena_free(&arena);
}

static void begin_value(struct pickler *pickler, const char *key)
{
    if (key) put_string(pickler, key);
}

/* Items are appended one by one: the web viewer passes a batch as the arguments of one call, which has a limit. */
static void end_value(struct pickler *pickler)
{
    if (pickler->open[pickler->depth - 1] == PICKLER_LIST) put_op(pickler, OP_APPEND, 0, 0);
}

void pickler_open(struct pickler *pickler, const char *key, enum pickler_kind kind)
{
    if (!pickler->depth) put_op(pickler, OP_PROTO, PROTOCOL, 1);
    begin_value(pickler, key);
    if (kind == PICKLER_DICT) put_op(pickler, OP_EMPTY_DICT, 0, 0);
    put_op(pickler, kind == PICKLER_LIST ? OP_EMPTY_LIST : OP_MARK, 0, 0);
    pickler->open[pickler->depth++] = kind;
}

void pickler_close(struct pickler *pickler)
{
    enum pickler_kind kind = pickler->open[--pickler->depth];
    if (kind != PICKLER_LIST) put_op(pickler, kind == PICKLER_DICT ? OP_SETITEMS : OP_TUPLE, 0, 0);
    if (pickler->depth) {
        end_value(pickler);
        return;
    }
    put_op(pickler, OP_STOP, 0, 0);
    map_free(&pickler->strings);
}

void pickler_string(struct pickler *pickler, const char *key, const char *value)
{
    begin_value(pickler, key);
    put_string(pickler, value);
    end_value(pickler);
}

void pickler_int(struct pickler *pickler, const char *key, uint64_t value)
{
    begin_value(pickler, key);
    if (value <= UINT8_MAX) {
        put_op(pickler, OP_BININT1, value, 1);
    } else if (value <= INT32_MAX) {
        put_op(pickler, OP_BININT, value, 4);
    } else {
        size_t size = value <= INT64_MAX ? 8 : 9; /* the top bit is the sign */
        put_op(pickler, OP_LONG1, size, 1);
        put_little_endian(pickler, value, size);
    }
    end_value(pickler);
}

void pickler_bool(struct pickler *pickler, const char *key, bool value)
{
    begin_value(pickler, key);
    put_op(pickler, value ? OP_NEWTRUE : OP_NEWFALSE, 0, 0);
    end_value(pickler);
}
