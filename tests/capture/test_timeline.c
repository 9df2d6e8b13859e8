#include "support.h"

#include "capture/ledger/timeline.h"

enum { LIVES = 400 };

struct life {
    uint64_t first, last, bytes;
    enum category category;
};

static void check_step(struct timeline *timeline, uint64_t length, uint64_t *seed)
{
    struct life lives[LIVES];
    timeline_clear(timeline);
    /* As in a step, they end in order, so that the early ones are entered before the instants are thinned. */
    for (size_t i = 0; i < LIVES; i++) {
        uint64_t last = length * i / (LIVES - 1);
        lives[i] = (struct life){random_below(seed, last + 1), last, 1 + random_below(seed, 1000),
                                 (enum category)random_below(seed, CATEGORY_COUNT)};
        timeline_add(timeline, lives[i].first, last, lives[i].category, lives[i].bytes);
    }
    struct rec_instant instant = {0};
    unsigned n = 0;
    for (; timeline_read(timeline, n, length, &instant); n++) {
        uint64_t expected[CATEGORY_COUNT] = {0};
        for (const struct life *life = lives; life < lives + LIVES; life++)
            if (life->first <= instant.time && instant.time <= life->last) expected[life->category] += life->bytes;
        assert_memory_equal(instant.bytes, expected, sizeof expected);
    }
    assert_in_range(n, min_u64(length + 1, TIMELINE_INSTANTS / 2), TIMELINE_INSTANTS);
}

TEST(each_instant_is_exact_however_long_the_step)
{
    static const uint64_t lengths[] = {1000000, 0, 5, 127, 128, 129, 255, 256, 4097, 3};
    static struct timeline timeline;
    uint64_t seed = 1;
    for (size_t i = 0; i < COUNT_OF(lengths); i++) check_step(&timeline, lengths[i], &seed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_instant_is_exact_however_long_the_step)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
