#include "unit.h"

#include "program/demangle.h"

static void check(const char *name, const char *full, const char *brief)
{
    HW_SCOPED(hw_buf_free) struct hw_buf buf = {0};
    hw_demangle(&buf, name, HW_DEMANGLE_FULL);
    assert_string_equal(hw_buf_text(&buf), full);
    hw_demangle(&buf, name, HW_DEMANGLE_NAME);
    assert_string_equal(hw_buf_text(&buf) + strlen(full), brief);
}

TEST(suffixes_are_kept)
{
    check("_ZN2db4findEPKc", "db::find(char const*)", "db::find");
    check("_ZL4stepi.cold/a.cc/1", "step(int).cold/a.cc/1", "step.cold/a.cc/1");
    check("_Znwm@PLT", "operator new(unsigned long)@PLT", "operator new@PLT");
}

TEST(both_rust_schemes_are_read)
{
    check("_ZN4core3fmt5write17h0123456789abcdefE.llvm.7/1", "core::fmt::write.llvm.7/1",
          "core::fmt::write.llvm.7/1");
    check("_ZN13_$LT$a..B$GT$1f17h0123456789abcdefE", "<a::B>::f", "<a::B>::f");
    check("_RNvCs1234_5crate4walk", "crate::walk", "crate::walk");
}

TEST(other_names_are_unchanged)
{
    const char *names[] = {"", "f", "main/1", "_Z", "_ZN3cut", "_Rubbish"};
    for (size_t i = 0; i < HW_COUNT(names); i++)
        check(names[i], names[i], names[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(suffixes_are_kept),
        cmocka_unit_test(both_rust_schemes_are_read),
        cmocka_unit_test(other_names_are_unchanged),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
