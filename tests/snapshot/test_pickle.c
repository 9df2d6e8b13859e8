/* test_pickle.c: the pickle reader, and everything behind it, on good, damaged and hostile input. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/err.h"
#include "base/text.h"
#include "base/util.h"
#include "report/report.h"
#include "snapshot/pickle.h"
#include "snapshot/reader.h"

#define HEADER "\x80\x04"
#define ADD(text, literal) text_add(text, literal, sizeof(literal) - 1)
#define PARSE(literal) parse(HEADER literal, sizeof(HEADER literal) - 1)
#define ASSERT_FAILS(literal, code, words) assert_fails(HEADER literal, sizeof(HEADER literal) - 1, code, words)

static struct pickle *parse(const char *bytes, size_t size)
{
    struct pickle *pickle = NULL;
    struct err err;
    if (pickle_parse(&pickle, bytes, size, &err)) fail_msg("%s", err.message);
    return pickle;
}

/* Parses a copy of the exact size, so that a sanitizer sees any read past the end. */
static void assert_fails(const char *bytes, size_t size, int code, const char *words)
{
    char *copy = memcpy(malloc(size ? size : 1), bytes, size);
    struct pickle *pickle = NULL;
    struct err err;
    assert_int_equal(pickle_parse(&pickle, copy, size, &err), code);
    assert_null(pickle);
    if (!strstr(err.message, words)) fail_msg("\"%s\" lacks \"%s\"", err.message, words);
    free(copy);
}

static void add_string(struct text *out, const char *string)
{
    text_printf(out, "\x8c%c%s", (int)strlen(string), string);
}

static void add_name(struct text *out, const char *key, const char *value)
{
    add_string(out, key);
    add_string(out, value);
}

static void add_number(struct text *out, const char *key, uint32_t value)
{
    add_string(out, key);
    ADD(out, "J");
    for (int shift = 0; shift < 32; shift += 8) text_add(out, &(char){(char)(value >> shift)}, 1);
}

/* Memo entries 0 and 1 are the sample's two lists of frames. */
static void add_frames(struct text *out, char entry)
{
    add_string(out, "frames");
    text_add(out, (char[]){'h', entry}, 2);
}

static void add_event(struct text *out, const char *action, uint32_t address, char frames)
{
    ADD(out, "}(");
    add_name(out, "action", action);
    add_number(out, "addr", address);
    add_number(out, "size", 4096);
    add_frames(out, frames);
    ADD(out, "u");
}

static void add_block(struct text *out, const char *state, uint32_t size)
{
    ADD(out, "}(");
    add_name(out, "state", state);
    add_number(out, "size", size);
    add_frames(out, 1);
    ADD(out, "u");
}

/* A snapshot of six steps that each keep a block, and then a failure. */
static struct text make_sample(void)
{
    struct text out = {0};
    ADD(&out, HEADER);
    for (uint32_t line = 10; line <= 11; line++) {
        ADD(&out, "]\x94}(");
        add_name(&out, "filename", "C:\\envs\\app\\train.py");
        add_name(&out, "name", "main");
        add_number(&out, "line", line);
        ADD(&out, "ua0");
    }
    ADD(&out, "}(");
    add_string(&out, "segments");
    ADD(&out, "]}(");
    add_number(&out, "device", 0);
    add_number(&out, "address", 4096);
    add_number(&out, "total_size", 1 << 21);
    add_string(&out, "blocks");
    ADD(&out, "](");
    for (int step = 0; step < 6; step++) add_block(&out, "active_allocated", 4096);
    add_block(&out, "inactive", (1 << 21) - 6 * 4096);
    ADD(&out, "eua");
    add_string(&out, "device_traces");
    ADD(&out, "]](");
    for (uint32_t step = 1; step <= 6; step++) {
        add_event(&out, "alloc", 1 << 20, 0);
        add_event(&out, "alloc", step * 4096, 1);
        add_event(&out, "free_completed", 1 << 20, 0);
    }
    add_event(&out, "oom", 0, 0);
    ADD(&out, "eau.");
    return out;
}

static void diagnose(void *run, const struct trace *trace, const struct rec_end *launcher)
{
    struct diagnosis device;
    diagnosis_of_process(&device, trace, launcher);
    diagnosis_merge(run, &device);
}

/* Takes the bytes through the whole module, and appends the text report if they load. */
static int report(const char *bytes, size_t size, struct text *out)
{
    int fd = memfd_create("snapshot", MFD_CLOEXEC);
    assert_int_equal(write(fd, bytes, size), size);
    char path[64];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    struct diagnosis run = {0};
    struct err err;
    int result = snapshot_read(path, diagnose, &run, &err);
    close(fd);
    if (result) return result;
    diagnosis_conclude(&run);
    struct text json = {0};
    struct terminal t = {.out = *out};
    report_json(&run, &json);
    report_text(&run, &t);
    *out = t.out;
    text_free(&json);
    diagnosis_free(&run);
    return 0;
}

static void reads_integers_of_every_width(void **state)
{
    (void)state;
    struct pickle *p = PARSE("(K\xffM\x00\x01J\xff\xff\xff\xff\x8a\x00\x8a\x05\x00\x00\x00\x00\x01\x8a\x01\xfe"
                             "\x8a\x09\xff\xff\xff\xff\xff\xff\xff\xff\x00\x8b\x01\x00\x00\x00\x07\x88"
                             "\x8a\x09\x05\x00\x00\x00\x00\x00\x00\x00\x01t.");
    const uint64_t expected[] = {255, 256, UINT64_MAX, 0, UINT64_C(1) << 32, UINT64_MAX - 1, UINT64_MAX, 7, 1, 0};
    assert_int_equal(pickle_length(p, pickle_root(p)), COUNT_OF(expected));
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        assert_int_equal(pickle_int(p, pickle_item(p, pickle_root(p), i)), expected[i]);
    assert_int_equal(pickle_kind(p, pickle_item(p, pickle_root(p), 9)), PICKLE_OTHER);
    pickle_free(p);
}

static void finds_keys_and_forgives_the_wrong_kind(void **state)
{
    (void)state;
    struct pickle *p = PARSE("}\x8c\x01kX\x02\x00\x00\x00hos(K\x01NU\x01zK\x09u.");
    pickle_id dict = pickle_root(p), string = pickle_get(p, dict, "k");
    assert_true(pickle_is(p, string, "ho"));
    assert_false(pickle_is(p, string, "h"));
    assert_int_equal(pickle_int(p, pickle_get(p, dict, "z")), 9);
    assert_int_equal(pickle_get(p, dict, "absent"), 0);
    assert_int_equal(pickle_get(p, string, "k"), 0);
    assert_int_equal(pickle_item(p, dict, 0), 0);
    assert_int_equal(pickle_int(p, string), 0);
    pickle_free(p);
}

static void keeps_items_in_order_when_lists_grow_in_turn(void **state)
{
    (void)state;
    struct text bytes = {0};
    ADD(&bytes, HEADER "]\x94]\x94");
    for (int i = 0; i < 200; i++) text_add(&bytes, (char[]){'h', (char)(i % 2), 'K', (char)i, 'a', '0'}, 6);
    ADD(&bytes, "\x86.");
    struct pickle *p = parse(bytes.at, bytes.count);
    for (size_t i = 0; i < 200; i++)
        assert_int_equal(pickle_int(p, pickle_item(p, pickle_item(p, pickle_root(p), i % 2), i / 2)), i);
    pickle_free(p);
    text_free(&bytes);
}

static void shares_values_instead_of_copying_them(void **state)
{
    (void)state;
    struct text bytes = {0};
    ADD(&bytes, HEADER "N");
    for (int level = 0; level < 60; level++) ADD(&bytes, "2\x86"); /* 2^60 leaves */
    ADD(&bytes, ".");
    struct pickle *p = parse(bytes.at, bytes.count);
    assert_int_equal(pickle_object_count(p), 61);
    assert_int_equal(pickle_item(p, pickle_root(p), 0), pickle_item(p, pickle_root(p), 1));
    pickle_free(p);
    text_free(&bytes);

    p = PARSE("]q\x05h\x05\x61.");
    assert_int_equal(pickle_item(p, pickle_root(p), 0), pickle_root(p));
    pickle_free(p);
}

static void refuses_every_opcode_that_reaches_code(void **state)
{
    (void)state;
    for (const char *opcode = "c\x93Rbio\x81\x92\x82\x83\x84PQ"; *opcode; opcode++)
        assert_fails((char[]){'\x80', 4, 'N', 'N', *opcode, '.'}, 6, -EPERM, "nothing was run");
    ASSERT_FAILS("\x97.", -EINVAL, "unsupported opcode 0x97");
}

static void rejects_damage(void **state)
{
    (void)state;
    assert_fails("\x80\x06N.", 4, -EINVAL, "protocol 2 to 5");
    ASSERT_FAILS(".", -EINVAL, "exactly one value");
    ASSERT_FAILS("NN.", -EINVAL, "exactly one value");
    ASSERT_FAILS("]e.", -EINVAL, "mark is missing");
    ASSERT_FAILS("](Na.", -EINVAL, "value is missing");
    ASSERT_FAILS("}(Nu.", -EINVAL, "key has no value");
    ASSERT_FAILS("NNa.", -EINVAL, "wrong kind");
    ASSERT_FAILS("h\x00.", -EINVAL, "never stored");
    ASSERT_FAILS("Nr\xff\xff\xff\x7f.", -EINVAL, "memo index");
    ASSERT_FAILS("\x8d\xff\xff\xff\xff\xff\xff\xff\xff.", -EINVAL, "cut short");
}

static void assert_over_limit(const char *start, const char *repeated, size_t times, const char *words)
{
    struct text bytes = {0};
    text_printf(&bytes, HEADER "%s", start);
    for (size_t i = 0; i < times; i++) text_put(&bytes, repeated);
    assert_fails(bytes.at, bytes.count, -EFBIG, words);
    text_free(&bytes);
}

static void enforces_its_limits(void **state)
{
    (void)state;
    assert_over_limit("", "(", PICKLE_MAX_DEPTH + 1, "64 levels of nesting");
    assert_over_limit("N", "\x85", PICKLE_MAX_DEPTH + 1, "64 levels of nesting");
    assert_over_limit("", "N", PICKLE_MAX_PENDING + 1, "1,000,000 values");
}

static void rejects_every_prefix(void **state)
{
    (void)state;
    struct text sample = make_sample(), out = {0};
    assert_true(snapshot_is_pickle(sample.at, 2));
    assert_false(snapshot_is_pickle(sample.at, 1));
    for (size_t size = 0; size < sample.count; size++)
        assert_fails(sample.at, size, -EINVAL, size < 2 ? "not a pickle" : "cut short");
    assert_int_equal(report(sample.at, sample.count, &out), 0);
    assert_non_null(strstr(text_str(&out), "growing by 4.1 kB a step (6 steps, "));
    text_free(&sample);
    text_free(&out);
}

static void survives_mutation(void **state)
{
    (void)state;
    struct text sample = make_sample(), mutant = {0}, out = {0};
    size_t loaded = 0;
    for (uint64_t round = 0; round < 8000; round++) {
        text_cut(&mutant, 0);
        text_add(&mutant, sample.at, sample.count);
        for (uint64_t change = 0; change <= round % 3; change++) {
            uint64_t random = hash_mix(round, change);
            mutant.at[(random >> 8) % mutant.count] = (char)random;
        }
        text_cut(&out, 0);
        loaded += report(mutant.at, mutant.count, &out) == 0;
        for (const char *c = text_str(&out); *c;) {
            uint32_t character = 0;
            c += utf8_decode(c, &character);
            assert_true(character == '\n' || (character >= 0x20 && character < 0x7f) || character >= 0xa0);
        }
    }
    /* Otherwise the analysis and the presenters would go untested. */
    assert_true(loaded > 800);
    text_free(&sample);
    text_free(&mutant);
    text_free(&out);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_integers_of_every_width),
        cmocka_unit_test(finds_keys_and_forgives_the_wrong_kind),
        cmocka_unit_test(keeps_items_in_order_when_lists_grow_in_turn),
        cmocka_unit_test(shares_values_instead_of_copying_them),
        cmocka_unit_test(refuses_every_opcode_that_reaches_code),
        cmocka_unit_test(rejects_damage),
        cmocka_unit_test(enforces_its_limits),
        cmocka_unit_test(rejects_every_prefix),
        cmocka_unit_test(survives_mutation),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
