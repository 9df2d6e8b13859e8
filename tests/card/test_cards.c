/* test_cards.c: naming a card, and what a launch leaves for its reader. */
#include "support.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "card/launch.h"
#include "card/record.h"

static struct card parsed(const char *spec)
{
    struct card card;
    struct err err;
    if (card_parse(spec, &card, &err)) fail_msg("%s", err.message);
    return card;
}

static void assert_refused(const char *spec, const char *words)
{
    struct card card;
    struct err err;
    assert_true(card_parse(spec, &card, &err) < 0);
    if (!strstr(err.message, words)) fail_msg("'%s' gave: %s", spec, err.message);
}

TEST(a_card_is_a_name_or_figures)
{
    struct card card = parsed("RTX 4090,count=8");
    assert_string_equal(card.name, "rtx-4090");
    assert_true(card.capability == 89 && card.sms == 128 && card.count == 8);
    card = parsed("sms=82,count=2,cc=12.0,mib=24576");
    assert_string_equal(card.name, "cc=12.0,mib=24576,sms=82");
    assert_true(card.capability == 120 && card.bytes == 24576 * MIB && card.count == 2);
    assert_int_equal(parsed("cc=9.0,mib=256,sms=132").context_bytes, 16 * MIB);
    size_t count;
    for (const struct card_model *model = card_models(&count); count--; model++)
        assert_string_equal(parsed(model->name).title, model->title);
}

TEST(a_wrong_card_is_explained)
{
    assert_refused("a100", "the nearest are a100-40gb, a100-80gb and ");
    assert_refused("4090", "the nearest are rtx-4090, ");
    assert_refused("NVIDIA H100", "the nearest are h100, ");
    assert_refused("rtx-4091", "the nearest are rtx-4090, ");
    assert_refused("", "`caulk cards`");
    assert_refused(",", "no card named ''");
    assert_refused("cc=8.6,mib=24576", "needs all of");
    assert_refused("count=2", "needs all of");
    assert_refused("cc=86,mib=1,sms=1", "'cc=86' is no known compute capability");
    assert_refused("cc=8.6,mib=24GB,sms=1", "'mib=24GB' must be a whole number");
    assert_refused("cc=8.6,mib=-1,sms=1", "'mib=-1'");
    assert_refused("cc=8.6,gb=24", "not 'gb=24'");
    assert_refused("t4,mib=100", "only count=N");
    assert_refused("t4,count=0", "from 1 to 64");
    assert_refused("t4,count=65", "from 1 to 64");
    char long_name[300] = "";
    for (size_t i = 0; i < sizeof long_name - 1; i++) {
        long_name[i] = 'x';
        assert_refused(long_name, "cc=8.6");
    }
}

/* From PyTorch's out-of-memory errors: the process's use, less the reserve. docs/measurements.md has the sources. */
TEST(published_contexts_lie_within_the_margin)
{
    static const struct {
        const char *card;
        unsigned mib;
    } published[] = {{"rtx-4090", 473}, {"rtx-4090", 504}, {"rtx-4090", 521},
                     {"rtx-5090", 595}, {"l40s", 419},     {"a100-40gb", 501}};
    for (size_t i = 0; i < COUNT_OF(published); i++) {
        uint64_t context = parsed(published[i].card).context_bytes;
        uint64_t margin = card_margin(&(struct card_outcome){{{.peak_outside = context}}}, 0);
        assert_in_range(published[i].mib * MIB, context - margin / 2, context + margin / 2);
    }
}

TEST(a_launch_keeps_other_preloads_and_starts_a_new_record)
{
    char folder[] = "/tmp/caulk-card-XXXXXX", path[128];
    assert_non_null(mkdtemp(folder));
    struct card_launch launch = {"t4", "/dev/null", folder, true};
    struct card_outcome outcome;
    struct err err;
    assert_int_equal(card_prepare(&launch, &err), 0);
    setenv("LD_PRELOAD", "other.so", 1);
    assert_int_equal(card_enter(&launch, &err), 0);
    snprintf(path, sizeof path, "%s/libcuda.so.1:other.so", folder);
    assert_string_equal(getenv("LD_PRELOAD"), path);
    assert_non_null(getenv(CARD_UNLIMITED_VARIABLE));
    launch.is_unlimited = false;
    assert_int_equal(card_enter(&launch, &err), 0);
    assert_null(getenv(CARD_UNLIMITED_VARIABLE));
    unsetenv("LD_PRELOAD");

    static struct card_record scribbled;
    memset(&scribbled, 'x', sizeof scribbled);
    assert_int_equal(file_write(getenv(CARD_RECORD_VARIABLE), 0, 0, &scribbled, 100, &err), 0);
    assert_true(card_read_outcome(folder, &outcome, &err) < 0);
    assert_int_equal(file_write(getenv(CARD_RECORD_VARIABLE), 0, 0, &scribbled, sizeof scribbled, &err), 0);
    assert_int_equal(card_read_outcome(folder, &outcome, &err), 0);
    assert_int_equal(outcome.unsupported_count, CARD_MOST_UNSUPPORTED);
    assert_int_equal(strlen(outcome.unsupported[0]), sizeof outcome.unsupported[0] - 1);

    assert_int_equal(card_prepare(&launch, &err), 0);
    assert_int_equal(card_read_outcome(folder, &outcome, &err), 0);
    assert_int_equal(outcome.cards[0].peak, 0);

    const char *names[] = {"libcuda.so.1", "libcuda.so", "libnvidia-ml.so.1", "libnvidia-ml.so", CARD_RECORD_NAME};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        snprintf(path, sizeof path, "%s/%s", folder, names[i]);
        assert_int_equal(unlink(path), 0);
    }
    assert_int_equal(rmdir(folder), 0);
    launch.folder = "/with space";
    assert_true(card_prepare(&launch, &err) < 0 && strstr(err.message, "space"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_card_is_a_name_or_figures),
        cmocka_unit_test(a_wrong_card_is_explained),
        cmocka_unit_test(published_contexts_lie_within_the_margin),
        cmocka_unit_test(a_launch_keeps_other_preloads_and_starts_a_new_record),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
