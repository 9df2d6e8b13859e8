/* test_base.c: the containers against simple references, and the small formatters. */
#include "base/value.h"
#include "support.h"

#include <stdalign.h>
#include <stdio.h>

#include "base/json.h"
#include "base/units.h"

TEST(map_agrees_with_an_array)
{
    enum { KEYS = 700 };
    for (uint64_t round = 0; round < 20; round++) {
        uint64_t seed = round, keys[KEYS], values[KEYS] = {0}, range = 1 + random_below(&seed, KEYS);
        /* Like addresses, or like hashes. */
        for (uint64_t i = 0; i < KEYS; i++) keys[i] = round % 2 ? (i + 1) * 64 : hash_mix(round, i);
        struct map map = {0};
        size_t count = 0;
        for (int operation = 0; operation < 10000; operation++) {
            uint64_t i = random_below(&seed, range), taken = 0;
            if (random_below(&seed, 2)) {
                count += !values[i];
                values[i] = random_next(&seed) | 1;
                assert_true(map_put(&map, keys[i], values[i]));
            } else {
                assert_int_equal(map_take(&map, keys[i], &taken), values[i] != 0);
                assert_int_equal(taken, values[i]);
                count -= values[i] != 0;
                values[i] = 0;
            }
            assert_int_equal(map.count, count);
            if (operation % 500) continue;
            for (size_t k = 0; k < KEYS; k++) assert_int_equal(map_get(&map, keys[k]), values[k]);
        }
        map_free(&map);
    }
}

TEST(map_keeps_a_run_that_wraps_round_its_end_as_it_grows)
{
    enum { KEYS = 1000, WIDTH = 24 };
    for (uint64_t round = 0; round < 50; round++) {
        uint64_t seed = round, keys[KEYS];
        struct map map = {0}, first = {.cap = 256};
        for (uint64_t i = 0; i < KEYS; i++) {
            /* Half of them are at home near an end of the first table, and so of one half or other of each later one.
             */
            do keys[i] = random_next(&seed) | 1;
            while (i % 2 && (map_home_(&first, keys[i]) + WIDTH) % first.cap > WIDTH + round % 8);
            size_t cap = map.cap;
            assert_true(map_put(&map, keys[i], i + 1));
            for (uint64_t k = 0; map.cap != cap && k <= i; k++) assert_int_equal(map_get(&map, keys[k]), k + 1);
        }
        map_free(&map);
    }
}

TEST(map_tells_a_zero_value_from_an_absent_key)
{
    struct map map = {0};
    assert_null(map_find(&map, 7));
    assert_int_equal(*map_ensure(&map, 7), 0);
    assert_non_null(map_find(&map, 7));
    assert_null(map_find(&map, 8));
    map_free(&map);
}

struct item {
    uint64_t key;
    char padding[13];
};

static int by_key(const void *a, const void *b)
{
    return ORDER(((const struct item *)a)->key, ((const struct item *)b)->key);
}

TEST(vec_keeps_its_items_and_sorts_like_qsort)
{
    uint64_t seed = 1;
    for (size_t count = 0; count < 300; count++) {
        struct item reference[300] = {{0}};
        VEC(struct item) vec = {0};
        for (size_t i = 0; i < count; i++) {
            reference[i].key = random_below(&seed, count % 2 ? 5 : 1000);
            memset(reference[i].padding, (int)reference[i].key, sizeof reference[i].padding);
            assert_true(vec_add(&vec, reference[i]));
        }
        vec_sort(&vec, by_key);
        qsort(reference, count, sizeof *reference, by_key);
        size_t seen = 0;
        vec_each (item, &vec) {
            assert_int_equal(item->key, reference[seen].key);
            assert_memory_equal(item->padding, reference[seen++].padding, sizeof item->padding);
        }
        assert_int_equal(seen, count);
        vec_free(&vec);
    }
}

TEST(vec_room_that_was_never_used_is_zero)
{
    VEC(uint64_t) vec = {0};
    assert_true(vec_add(&vec, 9));
    assert_true(vec_reserve(&vec, 5000));
    assert_int_equal(vec.at[0], 9);
    for (size_t i = 1; i < 5000; i++) assert_int_equal(vec.at[i], 0);
    vec_free(&vec);
}

TEST(text_agrees_with_a_buffer)
{
    static char reference[1 << 18];
    uint64_t seed = 2;
    size_t size = 0;
    struct text text = {0};
    assert_string_equal(text_str(&text), "");
    for (int operation = 0; operation < 600; operation++) {
        int width = (int)random_below(&seed, 400);
        if (random_below(&seed, 20)) {
            text_printf(&text, "%*d", width, operation);
            size += (size_t)sprintf(reference + size, "%*d", width, operation);
        } else {
            size = random_below(&seed, size + 1);
            text_cut(&text, size);
            reference[size] = '\0';
        }
        assert_int_equal(text.count, size);
        assert_string_equal(text_str(&text), reference);
    }
    text_free(&text);
}

TEST(utf8_round_trips_and_refuses_what_is_malformed)
{
    struct text text = {0};
    uint32_t decoded;
    for (uint32_t c = 1; c <= 0x10ffff; c = c == 0xd7ff ? 0xe000 : c + 1) {
        text_cut(&text, 0);
        text_put_utf8(&text, c);
        assert_int_equal(utf8_decode(text_str(&text), &decoded), text.count);
        assert_int_equal(decoded, c);
    }
    text_free(&text);
    static const char *const bad[] = {"\x80", "\xc3", "\xe2\x82", "\xc0\xaf", "\xed\xa0\x80", "\xf4\x90\x80\x80",
                                      "\xff"};
    for (size_t i = 0; i < COUNT_OF(bad); i++) assert_int_equal(utf8_decode(bad[i], &decoded), 0);
}

TEST(arena_blocks_are_zero_aligned_and_apart)
{
    enum { BLOCKS = 300 };
    uint64_t seed = 3;
    struct arena arena = {0}, other = {0};
    unsigned char *blocks[BLOCKS];
    size_t sizes[BLOCKS];
    for (size_t i = 0; i < BLOCKS; i++) {
        sizes[i] = random_below(&seed, i % 30 ? 900 : 300000);
        blocks[i] = arena_alloc(i % 3 ? &arena : &other, sizes[i], 1);
        assert_int_equal((uintptr_t)blocks[i] % alignof(max_align_t), 0);
        for (size_t k = 0; k < sizes[i]; k++) assert_int_equal(blocks[i][k], 0);
        memset(blocks[i], (int)(i % 255 + 1), sizes[i]);
    }
    arena_adopt(&arena, &other);
    arena_free(&other);
    for (size_t i = 0; i < BLOCKS; i++)
        for (size_t k = 0; k < sizes[i]; k++) assert_int_equal(blocks[i][k], i % 255 + 1);
    arena_free(&arena);
}

TEST(vote_finds_the_value_with_most_of_the_weight)
{
    for (uint64_t round = 0; round < 500; round++) {
        uint64_t seed = round, weights[3] = {0}, total = 0;
        struct vote vote = {0};
        for (int i = 0; i < 9; i++) {
            uint64_t value = random_below(&seed, 3), weight = random_below(&seed, 100);
            vote_cast(&vote, value + 1, weight);
            weights[value] += weight;
            total += weight;
        }
        for (uint64_t value = 0; value < 3; value++)
            if (2 * weights[value] > total) assert_int_equal(vote.value, value + 1);
    }
}

TEST(units_round_as_people_do)
{
    assert_string_equal(units_bytes(-0.1).s, "0 B");
    assert_string_equal(units_bytes(999).s, "999 B");
    assert_string_equal(units_bytes(999.6).s, "1.0 kB");
    assert_string_equal(units_bytes(99960).s, "100 kB");
    assert_string_equal(units_bytes(-42.7e6).s, "-42.7 MB");
    assert_string_equal(units_count(0).s, "0");
    assert_string_equal(units_count(151500).s, "151,500");
    assert_string_equal(units_count(UINT64_MAX).s, "18,446,744,073,709,551,615");
    assert_string_equal(units_seconds(0.01).s, "1 s");
    assert_string_equal(units_seconds(420).s, "7 min");
    assert_string_equal(units_seconds(3 * 86400).s, "3 days");
}

TEST(json_escapes_any_bytes)
{
    struct text out = {0};
    struct json json = {.out = &out, .compact = true};
    json_open(&json, NULL, '{');
    json_string(&json, "a\"", "\\\n\xff\xc3\xa9");
    json_open(&json, "b", '[');
    json_int(&json, NULL, -1);
    json_string(&json, NULL, NULL);
    json_bool(&json, NULL, true);
    json_close(&json, ']');
    json_close(&json, '}');
    assert_string_equal(text_str(&out), "{\"a\\\"\":\"\\\\\\u000a\xef\xbf\xbd\xc3\xa9\",\"b\":[-1,null,true]}\n");
    text_free(&out);
}

TEST(values_are_decoded_whole_or_not_at_all)
{
    static const char bytes[] = "{\0\0\"n\0-2.5\0[list\0\0\"\0.\0{\0\0...";
    struct arena arena = {0};
    for (size_t size = 0; size < sizeof bytes - 1; size++)
        assert_null(value_decode(&arena, arena_copy(&arena, bytes, size), size));
    const struct value *root = value_decode(&arena, bytes, sizeof bytes - 1),
                       *item = value_first(value_get(root, "list"));
    assert_true(value_number(root, "n", 0) == -2.5);
    assert_string_equal(item->text, ".");
    assert_int_equal(item->next->kind, VALUE_TABLE);
    assert_null(item->next->next);
    arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_are_decoded_whole_or_not_at_all),
        cmocka_unit_test(map_agrees_with_an_array),
        cmocka_unit_test(map_keeps_a_run_that_wraps_round_its_end_as_it_grows),
        cmocka_unit_test(map_tells_a_zero_value_from_an_absent_key),
        cmocka_unit_test(vec_keeps_its_items_and_sorts_like_qsort),
        cmocka_unit_test(vec_room_that_was_never_used_is_zero),
        cmocka_unit_test(text_agrees_with_a_buffer),
        cmocka_unit_test(utf8_round_trips_and_refuses_what_is_malformed),
        cmocka_unit_test(arena_blocks_are_zero_aligned_and_apart),
        cmocka_unit_test(vote_finds_the_value_with_most_of_the_weight),
        cmocka_unit_test(units_round_as_people_do),
        cmocka_unit_test(json_escapes_any_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
