/* test_wording.c: every row of the catalogue can be worded, with and without what is private. */
#include "support.h"

#include "diagnose/wording/wording.h"
#include "report/report.h"

static const char *hide_names(struct arena *arena, const char *name)
{
    (void)arena, (void)name;
    return "hidden";
}

/* All the words that a row can give, as a finding, a remedy and a detail. */
static const char *all_words(struct diagnosis *d, const struct message *m, wording_filter *filter)
{
    d->findings.count = 0;
    assert_true(vec_add(&d->findings, (struct finding){.what = *m}));
    wording_apply(d, filter);
    const struct finding *f = d->findings.at;
    const char *parts[] = {f->title, f->remark, f->fix, f->fix_reason, f->facts[0].text};
    struct text all = {0};
    for (size_t i = 0; i < COUNT_OF(parts); i++) text_put(&all, parts[i] ? parts[i] : "");
    return arena_take(&d->arena, &all);
}

TEST(every_row_is_well_formed_and_a_filter_hides_all_names_and_source)
{
    struct diagnosis d = {0};
    struct message inner = {REMEDY_COPY, .name = "secret", .code = "secret"};
    for (enum message_kind kind = 1; kind < MESSAGE_COUNT; kind++) {
        struct message bare = {kind},
                       full = {kind, "secret", "secret", "secret", "secret", "secret", "secret", .inner = &inner};
        assert_null(strpbrk(all_words(&d, &bare, NULL), "{}[|]"));
        assert_null(strpbrk(all_words(&d, &full, NULL), "{}[|]"));
        assert_true(all_words(&d, &full, NULL)[0]);
        assert_null(strstr(all_words(&d, &full, hide_names), "secret"));
    }
    diagnosis_free(&d);
}

TEST(the_first_alternative_that_has_its_figures_is_taken)
{
    struct diagnosis d = {0};
    struct message remedy = {REMEDY_COPY, .name = "a[{x}|]", .type = "clone", .code = "a.append(x.clone())"};
    struct message fix = {LOWER_BY_FIX, .inner = &remedy};
    assert_string_equal(wording_of(&d.arena, &fix, NULL), "a.append(x.clone())");
    remedy.code = NULL;
    fix.at = "a.py:3";
    assert_string_equal(wording_of(&d.arena, &fix, NULL), "a.py:3: call .clone() on what goes into `a[{x}|]`");
    struct message c = {LIST_OF_NAMES, "c"}, b = {LIST_OF_NAMES, "b", .inner = &c};
    assert_string_equal(wording_of(&d.arena, &MESSAGE(LIST_OF_NAMES, "a", .flag = true, .inner = &b), NULL),
                        "`a`, `b` and `c`");
    diagnosis_free(&d);
}

TEST(every_cause_is_found_by_its_name_and_is_in_the_manual)
{
    for (enum cause cause = 0; cause < CAUSE_COUNT; cause++) {
        assert_int_equal(cause_named(cause_name(cause)), cause);
        assert_true(report_is_cause(cause_name(cause)));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_row_is_well_formed_and_a_filter_hides_all_names_and_source),
        cmocka_unit_test(the_first_alternative_that_has_its_figures_is_taken),
        cmocka_unit_test(every_cause_is_found_by_its_name_and_is_in_the_manual),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
