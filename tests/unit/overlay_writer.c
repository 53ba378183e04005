// Making and replacing an overlay, in the empty working directory that the test runner gives.
#include "overlay/writer.h"
#include "unit.h"

#include <stdio.h>

// Whether a shell command succeeds. $H is the mirror of the working directory in `fast`.
static bool holds(const char *command)
{
    char line[1024];
    snprintf(line, sizeof line, "H=fast$(pwd -P); %s", command);
    return system(line) == 0; // NOLINT(cert-env33-c)
}

static hw_error *add(struct hw_overlay_writer *writer, struct hw_original original,
                     const char *text)
{
    HW_AUTO(hw_output_close) struct hw_output *output = NULL;
    HW_TRY(hw_overlay_writer_new_file(writer, &output));
    HW_TRY(hw_output_write(output, text, strlen(text)));
    return hw_overlay_writer_add(writer, &original, &output);
}

static hw_error *make(const char *dir, const char *path, const char *text)
{
    HW_AUTO(hw_overlay_writer_close) struct hw_overlay_writer *writer = NULL;
    HW_TRY(hw_overlay_writer_begin(dir, &writer));
    HW_TRY(add(writer, (struct hw_original){path}, text));
    return hw_overlay_writer_commit(writer, (const char *[]){"my profile"}, 1);
}

static int enter_own_folder(HW_UNUSED void **state)
{
    char name[] = "case-XXXXXX";
    return !mkdtemp(name) || chdir(name) ||
           !holds("mkdir -p usr/bin && ln -s usr/bin bin && echo old >usr/bin/a");
}

TEST(mirrors_modes_and_links)
{
    assert_true(holds("chmod 1751 usr && chmod 750 bin/a && ln bin/a 'bin/b #%\n'"));
    assert_ok(make("fast/", "bin/a", "new"));
    assert_true(holds("test \"$(stat -c %a $H/usr $H/usr/bin/a | xargs)\" = '1751 750'"));
    assert_true(holds("test ! -e $H/bin && test $H/usr/bin/a -ef $H/'usr/bin/b #%\n'"));

    HW_SCOPED(hw_overlay_close) struct hw_overlay overlay = {0};
    assert_ok(hw_overlay_open(&overlay, "fast"));
    assert_int_equal(overlay.files.count, 2);
    assert_true(hw_ends_with(overlay.files.at[1].path, "/usr/bin/b #%\n"));
    assert_int_equal(overlay.files.at[1].original.size, strlen("old\n"));
    assert_string_equal(overlay.profiles.at[0], "my profile");
}

TEST(replaces_only_its_own)
{
    assert_true(holds("mkdir fast && echo old >bin/b"));
    assert_ok(make("fast", "bin/a", "one"));
    assert_ok(make("fast", "bin/b", "two"));
    assert_true(holds("test ! -e $H/usr/bin/a && test \"$(ls -A | xargs)\" = 'bin fast usr'"));
    assert_true(holds("touch $H/notes"));
    assert_fails_with(make("fast", "bin/b", "three"), "notes, which hotweld did not make");
    assert_true(holds("grep -q two $H/usr/bin/b"));
    assert_fails_with(make("usr", "bin/a", ""), "which hotweld did not make");
    assert_fails_with(make("bin/a", "bin/a", ""), "is not a directory");
    assert_fails_with(make("..", "bin/a", ""), "holds the working directory");
}

TEST(shows_nothing_before_the_commit)
{
    HW_AUTO(hw_overlay_writer_close) struct hw_overlay_writer *writer = NULL;
    assert_ok(hw_overlay_writer_begin("fast", &writer));
    assert_ok(add(writer, (struct hw_original){"bin/a"}, "new"));
    assert_true(holds("test \"$(ls -A | xargs)\" = 'bin usr' && mkdir fast && touch fast/mine"));
    assert_fails_with(hw_overlay_writer_commit(writer, NULL, 0),
                      "mine, which hotweld did not make");
    assert_true(holds("test \"$(ls -A . fast | xargs)\" = '.: bin fast usr fast: mine'"));
}

TEST(refuses_what_cannot_be_mirrored)
{
    HW_AUTO(hw_overlay_writer_close) struct hw_overlay_writer *writer = NULL;
    assert_ok(hw_overlay_writer_begin("fast", &writer));
    const char *paths[] = {"/../out", "/a/../../out", "out", "/a/", "/a//b", "/.hotweld/manifest"};
    HW_EACH_OF (path, paths, HW_COUNT(paths))
        assert_fails_with(add(writer, (struct hw_original){*path, "bin/a"}, ""), "not a plain");
    assert_fails_with(add(writer, (struct hw_original){"bin/a", NULL, "odd\n", 4}, ""), "changed");
    assert_ok(add(writer, (struct hw_original){"bin/a", NULL, "old\n", 4}, ""));
    assert_fails_with(add(writer, (struct hw_original){"usr/bin/a"}, ""), "already");
    assert_true(holds("echo old >bin/b && chmod u+s bin/b"));
    assert_fails_with(add(writer, (struct hw_original){"bin/b"}, ""), "privileges");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(mirrors_modes_and_links, enter_own_folder),
        cmocka_unit_test_setup(replaces_only_its_own, enter_own_folder),
        cmocka_unit_test_setup(shows_nothing_before_the_commit, enter_own_folder),
        cmocka_unit_test_setup(refuses_what_cannot_be_mirrored, enter_own_folder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
