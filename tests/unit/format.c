// Assembly text.
#include "arch/arch.h"
#include "unit.h"

static void assert_text(const struct hw_arch *arch, const void *bytes, size_t size,
                        const char *expected)
{
    HW_SCOPED(hw_buf_free) struct hw_buf text = {0};
    arch->format((struct hw_code){bytes, 0x401004, size}, &text);
    assert_string_equal(hw_buf_text(&text), expected);
}

#define assert_x86(bytes, text) assert_text(&hw_arch_x86_64, bytes, sizeof(bytes) - 1, text)
#define assert_aarch64(word, text) assert_text(&hw_arch_aarch64, &(uint32_t){word}, 4, text)

TEST(x86_is_in_att_syntax)
{
    assert_x86("\x48\x8b\x44\xbe\x1a", "mov 0x1a(%rsi,%rdi,4), %rax");
    assert_x86("\x74\x10", "jz 0x401016");
    assert_x86("\xf0", "lock");
    assert_x86("\xf3", "xrelease");
    assert_x86("\x06", "(bad)");
}

TEST(aarch64_operands_are_scaled_and_named)
{
    assert_aarch64(0xb9401020, "ldr w0, [x1, #16]");
    assert_aarch64(0xa9be7bfd, "stp x29, x30, [sp, #-32]!");
    assert_aarch64(0xf8626820, "ldr x0, [x1, x2]");
    assert_aarch64(0xf8627820, "ldr x0, [x1, x2, lsl #3]");
    assert_aarch64(0x8b21c800, "add x0, x0, w1, sxtw #2");
    assert_aarch64(0x9a82b020, "csel x0, x1, x2, lt");
    assert_aarch64(0x4c407000, "ld1 { v0.16b }, [x0]");
    assert_aarch64(0xd2a00020, "movz x0, #1, lsl #16");
    assert_aarch64(0xd503201f, "nop");
    assert_aarch64(0xffffffff, ".inst 0xffffffff");
}

TEST(aarch64_bitmasks_are_decoded)
{
    assert_aarch64(0x92089cc5, "and x5, x6, #0xff00ff00ff00ff00");
    assert_aarch64(0x12001c00, "and w0, w0, #0xff");
    assert_aarch64(0x927ff800, "and x0, x0, #0xfffffffffffffffe");
}

TEST(aarch64_addresses_are_absolute)
{
    assert_aarch64(0x54ffffe1, "b.ne 0x401000");
    assert_aarch64(0xb7400040, "tbnz x0, #40, 0x40100c");
    assert_aarch64(0x94000010, "bl 0x401044");
    assert_aarch64(0x30000000, "adr x0, 0x401005");
    assert_aarch64(0xb0000001, "adrp x1, 0x402000");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(x86_is_in_att_syntax),
        cmocka_unit_test(aarch64_operands_are_scaled_and_named),
        cmocka_unit_test(aarch64_bitmasks_are_decoded),
        cmocka_unit_test(aarch64_addresses_are_absolute),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
