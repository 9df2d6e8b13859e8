/* pickle.c: the pickle stack machine, less everything that runs code.
 *
 * Invariant: every id on the stack, in the memo and among the items is below nodes.count, and no mark is above the
 * top of the stack. */
#include "snapshot/pickle.h"

#include <errno.h>

#include "base/err.h"
#include "base/units.h"
#include "base/util.h"
#include "base/vec.h"
#include "snapshot/pickle_opcodes.h"

/* Listed only to explain the refusal: whatever `execute` does not know is refused anyway. */
static const char *const code_opcodes[256] = {
    ['c'] = "GLOBAL", [0x93] = "STACK_GLOBAL", ['R'] = "REDUCE",     ['b'] = "BUILD", ['i'] = "INST",
    ['o'] = "OBJ",    [0x81] = "NEWOBJ",       [0x92] = "NEWOBJ_EX", [0x82] = "EXT1", [0x83] = "EXT2",
    [0x84] = "EXT4",  ['P'] = "PERSID",        ['Q'] = "BINPERSID",
};

struct node {
    uint8_t kind;
    uint8_t depth;  /* of the containers inside, when they were added */
    uint32_t count; /* a string's bytes, or a container's items; a dict's alternate between key and value */
    union {
        uint64_t integer;
        const char *string;
        struct {
            uint32_t first, room; /* in pickle.items */
        };
    };
};

struct pickle {
    VEC(struct node) nodes;
    VEC(pickle_id) items;
    pickle_id root;
};

struct machine {
    struct pickle *pickle;
    const uint8_t *bytes;
    size_t size, at, opcode_at;
    VEC(pickle_id) stack;
    VEC(size_t) marks;
    VEC(pickle_id) memo; /* id + 1, or 0 where nothing was stored */
    size_t memo_stored, item_count;
    struct err *err;
    int result; /* the first failure; later steps of the same opcode are harmless */
};

static void damaged(struct machine *m, const char *what)
{
    if (!m->result) m->result = err_set(m->err, -EINVAL, "the pickle is damaged at byte %zu: %s", m->opcode_at, what);
}

static void over_limit(struct machine *m, uint64_t limit, const char *what)
{
    if (!m->result)
        m->result = err_set(m->err, -EFBIG, "the pickle exceeds the limit of %s %s", units_count(limit).s, what);
}

static void refuse(struct machine *m, uint8_t opcode)
{
    if (code_opcodes[opcode])
        m->result = err_set(m->err, -EPERM,
                            "refused: the pickle names or calls Python code (%s at byte %zu), which a memory snapshot "
                            "never does; nothing was run",
                            code_opcodes[opcode], m->opcode_at);
    else
        m->result =
            err_set(m->err, -EINVAL, "the pickle has the unsupported opcode 0x%02x at byte %zu", opcode, m->opcode_at);
}

/* NULL if the file ends first. */
static const uint8_t *take_bytes(struct machine *m, uint64_t count)
{
    if (m->result) return NULL;
    if (count > m->size - m->at) {
        m->result = err_set(m->err, -EINVAL, "the pickle is cut short after %s bytes", units_count(m->size).s);
        return NULL;
    }
    m->at += count;
    return m->bytes + m->at - count;
}

static uint64_t take_number(struct machine *m, size_t width)
{
    const uint8_t *bytes = take_bytes(m, width);
    uint64_t value = 0;
    for (size_t i = 0; bytes && i < width; i++) value |= (uint64_t)bytes[i] << 8 * i;
    return value;
}

static void push(struct machine *m, pickle_id value)
{
    if (m->stack.count >= PICKLE_MAX_PENDING) over_limit(m, PICKLE_MAX_PENDING, "values outside any container");
    if (!m->result) vec_add(&m->stack, value);
}

/* None after a failure. */
static pickle_id add_node(struct machine *m, struct node node)
{
    if (m->pickle->nodes.count >= PICKLE_MAX_OBJECTS) over_limit(m, PICKLE_MAX_OBJECTS, "objects");
    if (m->result) return 0;
    vec_add(&m->pickle->nodes, node);
    return (pickle_id)m->pickle->nodes.count - 1;
}

static void push_scalar(struct machine *m, enum pickle_kind kind, uint64_t integer)
{
    push(m, add_node(m, (struct node){.kind = kind, .integer = integer}));
}

static void push_bytes(struct machine *m, enum pickle_kind kind, uint64_t count)
{
    const char *string = (const char *)take_bytes(m, count);
    push(m, add_node(m, (struct node){.kind = kind, .count = (uint32_t)count, .string = string}));
}

static void push_long(struct machine *m, uint64_t width)
{
    const uint8_t *bytes = take_bytes(m, width);
    if (!bytes) return;
    uint64_t value = width && bytes[width - 1] & 0x80 ? UINT64_MAX : 0;
    for (size_t i = min_u64(width, 8); i > 0; i--) value = value << 8 | bytes[i - 1];
    /* An address from 2^63 up takes a ninth byte for its sign. */
    push_scalar(m, width <= 8 || (width == 9 && !bytes[8]) ? PICKLE_INT : PICKLE_OTHER, value);
}

/* Whether that many values lie above the last mark. */
static bool has_values(struct machine *m, size_t count)
{
    if (m->stack.count - (m->marks.count ? *vec_last(&m->marks) : 0) < count) damaged(m, "a value is missing");
    return !m->result;
}

static pickle_id top(struct machine *m)
{
    return has_values(m, 1) && m->stack.at ? *vec_last(&m->stack) : 0;
}

/* Returns how many values lay above the mark. */
static size_t pop_mark(struct machine *m)
{
    if (m->marks.count) return m->stack.count - m->marks.at[--m->marks.count];
    damaged(m, "a mark is missing");
    return 0;
}

/* A container's items are contiguous, so it moves when it is full. Doubling keeps that linear in all. */
static void make_room(struct pickle *pickle, struct node *container, size_t more)
{
    if (container->count + more <= container->room) return;
    size_t first = pickle->items.count, room = max_u64(container->count + more, 2 * (uint64_t)container->room);
    (void)vec_reserve(&pickle->items, first + room);
    memcpy(pickle->items.at + first, pickle->items.at + container->first, container->count * sizeof(pickle_id));
    pickle->items.count += room;
    container->first = (uint32_t)first;
    container->room = (uint32_t)room;
}

/* Moves the top `count` values into the container. */
static void fill(struct machine *m, pickle_id id, size_t count)
{
    struct pickle *pickle = m->pickle;
    struct node *container = &pickle->nodes.at[id];
    if (container->kind == PICKLE_DICT && count % 2) damaged(m, "a key has no value");
    m->item_count += count;
    if (m->item_count > PICKLE_MAX_ITEMS) over_limit(m, PICKLE_MAX_ITEMS, "items");
    if (m->result) return;
    make_room(pickle, container, count);
    m->stack.count -= count;
    uint64_t depth = container->depth;
    for (size_t i = 0; i < count; i++) {
        pickle_id item = m->stack.at[m->stack.count + i];
        pickle->items.at[container->first + container->count++] = item;
        depth = max_u64(depth, pickle->nodes.at[item].depth + 1U);
    }
    container->depth = (uint8_t)depth;
    if (depth > PICKLE_MAX_DEPTH) over_limit(m, PICKLE_MAX_DEPTH, "levels of nesting");
}

/* Replaces the top `count` values with a new container of them. */
static void collect(struct machine *m, enum pickle_kind kind, size_t count)
{
    if (!has_values(m, count)) return;
    pickle_id container = add_node(m, (struct node){.kind = kind, .depth = 1});
    fill(m, container, count);
    push(m, container);
}

/* Moves the top `count` values into the container below them. */
static void extend(struct machine *m, enum pickle_kind kind, size_t count)
{
    if (!has_values(m, count + 1)) return;
    pickle_id container = m->stack.at[m->stack.count - count - 1];
    if (pickle_kind(m->pickle, container) != kind) damaged(m, "items are added to the wrong kind of value");
    fill(m, container, count);
}

static void memo_put(struct machine *m, uint64_t index)
{
    pickle_id value = top(m);
    /* Writers number the entries in order, so a far index could only serve to use up memory. */
    if (index > m->at + UINT8_MAX) damaged(m, "a memo index is out of range");
    if (index >= PICKLE_MAX_OBJECTS) over_limit(m, PICKLE_MAX_OBJECTS, "objects");
    if (m->result) return;
    (void)vec_reserve(&m->memo, index + 1);
    m->memo.count = max_u64(m->memo.count, index + 1);
    m->memo_stored += !m->memo.at[index];
    m->memo.at[index] = value + 1;
}

static void memo_get(struct machine *m, uint64_t index)
{
    if (index < m->memo.count && m->memo.at[index])
        push(m, m->memo.at[index] - 1);
    else
        damaged(m, "it refers to a value that was never stored");
}

static void push_mark(struct machine *m)
{
    if (m->marks.count >= PICKLE_MAX_DEPTH) over_limit(m, PICKLE_MAX_DEPTH, "levels of nesting");
    vec_add(&m->marks, m->stack.count);
}

/* As in Python, this drops a mark where no value lies above it. */
static void pop(struct machine *m)
{
    if (m->marks.count && *vec_last(&m->marks) == m->stack.count)
        m->marks.count--;
    else if (has_values(m, 1))
        m->stack.count--;
}

static void pop_to_mark(struct machine *m)
{
    size_t count = pop_mark(m);
    m->stack.count -= count;
}

static void execute(struct machine *m, uint8_t opcode)
{
    /* clang-format off */
    switch (opcode) {
    case OP_FRAME:            take_bytes(m, 8); break; /* only a hint for buffering */
    case OP_MARK:             push_mark(m); break;
    case OP_POP:              pop(m); break;
    case OP_POP_MARK:         pop_to_mark(m); break;
    case OP_DUP:              push(m, top(m)); break;

    case OP_NONE:             push(m, 0); break;
    case OP_NEWTRUE:          push_scalar(m, PICKLE_BOOL, 1); break;
    case OP_NEWFALSE:         push_scalar(m, PICKLE_BOOL, 0); break;
    case OP_BININT1:          push_scalar(m, PICKLE_INT, take_number(m, 1)); break;
    case OP_BININT2:          push_scalar(m, PICKLE_INT, take_number(m, 2)); break;
    case OP_BININT:           push_long(m, 4); break;
    case OP_LONG1:            push_long(m, take_number(m, 1)); break;
    case OP_LONG4:            push_long(m, take_number(m, 4)); break;
    case OP_BINFLOAT:         push_bytes(m, PICKLE_OTHER, 8); break;

    case OP_SHORT_BINSTRING:
    case OP_SHORT_BINUNICODE: push_bytes(m, PICKLE_STRING, take_number(m, 1)); break;
    case OP_BINSTRING:
    case OP_BINUNICODE:       push_bytes(m, PICKLE_STRING, take_number(m, 4)); break;
    case OP_BINUNICODE8:      push_bytes(m, PICKLE_STRING, take_number(m, 8)); break;
    case OP_SHORT_BINBYTES:   push_bytes(m, PICKLE_OTHER, take_number(m, 1)); break;
    case OP_BINBYTES:         push_bytes(m, PICKLE_OTHER, take_number(m, 4)); break;
    case OP_BINBYTES8:
    case OP_BYTEARRAY8:       push_bytes(m, PICKLE_OTHER, take_number(m, 8)); break;

    case OP_EMPTY_LIST:       collect(m, PICKLE_LIST, 0); break;
    case OP_EMPTY_DICT:       collect(m, PICKLE_DICT, 0); break;
    case OP_EMPTY_SET:        collect(m, PICKLE_SET, 0); break;
    case OP_EMPTY_TUPLE:      collect(m, PICKLE_TUPLE, 0); break;
    case OP_TUPLE1:           collect(m, PICKLE_TUPLE, 1); break;
    case OP_TUPLE2:           collect(m, PICKLE_TUPLE, 2); break;
    case OP_TUPLE3:           collect(m, PICKLE_TUPLE, 3); break;
    case OP_TUPLE:            collect(m, PICKLE_TUPLE, pop_mark(m)); break;
    case OP_LIST:             collect(m, PICKLE_LIST, pop_mark(m)); break;
    case OP_DICT:             collect(m, PICKLE_DICT, pop_mark(m)); break;
    case OP_FROZENSET:        collect(m, PICKLE_SET, pop_mark(m)); break;
    case OP_APPEND:           extend(m, PICKLE_LIST, 1); break;
    case OP_APPENDS:          extend(m, PICKLE_LIST, pop_mark(m)); break;
    case OP_SETITEM:          extend(m, PICKLE_DICT, 2); break;
    case OP_SETITEMS:         extend(m, PICKLE_DICT, pop_mark(m)); break;
    case OP_ADDITEMS:         extend(m, PICKLE_SET, pop_mark(m)); break;

    case OP_MEMOIZE:          memo_put(m, m->memo_stored); break;
    case OP_BINPUT:           memo_put(m, take_number(m, 1)); break;
    case OP_LONG_BINPUT:      memo_put(m, take_number(m, 4)); break;
    case OP_BINGET:           memo_get(m, take_number(m, 1)); break;
    case OP_LONG_BINGET:      memo_get(m, take_number(m, 4)); break;

    default:                  refuse(m, opcode);
    }
    /* clang-format on */
}

static void run(struct machine *m)
{
    add_node(m, (struct node){.kind = PICKLE_NONE});
    while (!m->result) {
        m->opcode_at = m->at;
        const uint8_t *opcode = take_bytes(m, 1);
        if (!opcode || *opcode == OP_STOP) break;
        execute(m, *opcode);
    }
    if (m->marks.count || m->stack.count != 1) damaged(m, "it does not end with exactly one value");
    m->pickle->root = top(m);
}

int pickle_parse(struct pickle **out, const void *bytes, size_t size, struct err *err)
{
    struct machine m = {.bytes = bytes, .size = size, .at = 2, .err = err};
    if (size < 2 || m.bytes[0] != OP_PROTO || m.bytes[1] < 2 || m.bytes[1] > 5)
        return err_set(err, -EINVAL, "not a pickle of protocol 2 to 5");
    if (size > PICKLE_MAX_BYTES) over_limit(&m, PICKLE_MAX_BYTES, "bytes");
    m.pickle = mem_grow(NULL, 0, sizeof *m.pickle);
    run(&m);
    vec_free(&m.stack);
    vec_free(&m.marks);
    vec_free(&m.memo);
    if (m.result)
        pickle_free(m.pickle);
    else
        *out = m.pickle;
    return m.result;
}

void pickle_free(struct pickle *pickle)
{
    if (!pickle) return;
    vec_free(&pickle->nodes);
    vec_free(&pickle->items);
    mem_release(pickle, sizeof *pickle);
}

pickle_id pickle_root(const struct pickle *pickle)
{
    return pickle->root;
}

size_t pickle_object_count(const struct pickle *pickle)
{
    return pickle->nodes.count;
}

enum pickle_kind pickle_kind(const struct pickle *pickle, pickle_id value)
{
    return pickle->nodes.at[value].kind;
}

uint64_t pickle_int(const struct pickle *pickle, pickle_id value)
{
    const struct node *node = &pickle->nodes.at[value];
    return node->kind == PICKLE_INT || node->kind == PICKLE_BOOL ? node->integer : 0;
}

const char *pickle_string(const struct pickle *pickle, pickle_id value, size_t *size)
{
    const struct node *node = &pickle->nodes.at[value];
    *size = node->kind == PICKLE_STRING ? node->count : 0;
    return *size ? node->string : "";
}

bool pickle_is(const struct pickle *pickle, pickle_id value, const char *string)
{
    const struct node *node = &pickle->nodes.at[value];
    return node->kind == PICKLE_STRING && node->count == strlen(string) && !memcmp(node->string, string, node->count);
}

size_t pickle_length(const struct pickle *pickle, pickle_id sequence)
{
    const struct node *node = &pickle->nodes.at[sequence];
    return node->kind == PICKLE_LIST || node->kind == PICKLE_TUPLE ? node->count : 0;
}

pickle_id pickle_item(const struct pickle *pickle, pickle_id sequence, size_t index)
{
    return index < pickle_length(pickle, sequence) ? pickle->items.at[pickle->nodes.at[sequence].first + index] : 0;
}

pickle_id pickle_get(const struct pickle *pickle, pickle_id dict, const char *key)
{
    const struct node *node = &pickle->nodes.at[dict];
    size_t pairs = node->kind == PICKLE_DICT ? min_u64(node->count / 2, PICKLE_SEARCHED_KEYS) : 0;
    for (size_t i = 0; i < pairs; i++) {
        const pickle_id *pair = &pickle->items.at[node->first + 2 * i];
        if (pickle_is(pickle, pair[0], key)) return pair[1];
    }
    return 0;
}
