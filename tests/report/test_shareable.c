/* test_shareable.c: which folders are taken out of text for other people. */
#include "support.h"

#include <stdlib.h>

#include "report/shareable.h"

static void check(const char *(*strip)(struct arena *, const char *), const char *text, const char *expected)
{
    struct arena arena = {0};
    setenv("HOME", "/scratch/u/Ann Lee/", 1);
    assert_string_equal(strip(&arena, text), expected ? expected : text);
    arena_free(&arena);
}

TEST(a_home_folder_goes_wherever_it_stands)
{
    check(shareable_code, "load('/scratch/u/Ann Lee/x.pt', \"/home/bob\")", "load('~/x.pt', \"~\")");
    check(shareable_code, "f'/gpfs/home/bob.k/{name}' /Users/zoë/a /root/b", "f'~/{name}' ~/a ~/b");
    check(shareable_code, "'/Users/Bob Ray/x' in /home/bob or not", "'~/x' in ~ or not");
    check(shareable_code, "--- a/home/bob/x.py", "--- a~/x.py");
    check(shareable_code, "-o/home/bob/x root:/home/bob ../../home/bob/y", "-o~/x root:~ ..~/y");
    check(shareable_code, "r'C:\\Users\\bob\\x' file:///home/bob/x", "r'~\\x' file:~/x");
}

TEST(what_only_looks_like_one_stays)
{
    check(shareable_code, "src/home/views.py a / b /data/root/x /homework/y /scratch/u/Ann Leek /home/", NULL);
}

TEST(in_words_a_path_keeps_only_its_name)
{
    check(shareable_words, "/scratch/u/Ann Lee", "~");
    check(shareable_words, "C:\\Users\\Bob Ray\\job\\x.py", "…/x.py");
    check(shareable_words, "python /srv/job/t.py --data=/scratch/u/Ann Lee/d/x out:/home/bob/y",
          "python …/t.py --data=…/x out:~/y");
    check(shareable_words, "/home/bob/env/lib/site-packages/torch/x.py", "torch/x.py");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_home_folder_goes_wherever_it_stands),
        cmocka_unit_test(what_only_looks_like_one_stays),
        cmocka_unit_test(in_words_a_path_keeps_only_its_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
