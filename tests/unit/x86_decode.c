#include "arch/x86/x86.h"
#include "unit.h"

static void assert_decoders_agree(const uint8_t *bytes, size_t size)
{
    struct hw_insn fast, full;
    bool fast_ok = hw_x86_decode(bytes, size, 0x1000, &fast);
    bool full_ok = hw_x86_decode_any(bytes, size, 0x1000, &full);
    if (fast_ok == full_ok &&
        (!fast_ok || (fast.size == full.size && fast.flow == full.flow &&
                      fast.flags == full.flags && fast.target == full.target)))
        return;
    fail_msg("the decoders differ on %zu bytes of %016" PRIx64, size,
             __builtin_bswap64(hw_load64(bytes)));
}

TEST(tables_agree_with_zydis_on_every_opcode_and_modrm)
{
    static const char *const heads[] = {
        "",     "\x66",     "\xf2",     "\xf3",     "\x41",
        "\x48", "\x66\x48", "\xf3\x4c", "\x64\x48", "\x66\x66\x66\x66\x66\x66\x2e"};
    uint64_t seed = 1;
    for (size_t head = 0; head < HW_COUNT(heads); head++) {
        for (unsigned code = 0; code < 2 << 16; code++) {
            uint64_t words[2] = {next_random(&seed), next_random(&seed)};
            uint8_t *bytes = (uint8_t *)words,
                    *at = mempcpy(bytes, heads[head], strlen(heads[head]));
            if (code >> 16)
                *at++ = 0x0f;
            at[0] = (uint8_t)(code >> 8);
            at[1] = (uint8_t)code;
            assert_decoders_agree(bytes, code % 5 ? sizeof words : 1 + words[1] % 8);
        }
    }
}

TEST(skipping_stops_where_an_instruction_starts)
{
    uint64_t seed = 1, words[16];
    for (int round = 0; round < 20000; round++) {
        HW_EACH_OF (word, words, HW_COUNT(words))
            *word = next_random(&seed);
        struct hw_code code = {(const uint8_t *)words, 0, sizeof words};
        size_t goal = next_random(&seed) % code.size, expected = 0;
        struct hw_insn insn;
        for (size_t at = 0; at + 15 <= code.size &&
                            hw_x86_decode_any(code.bytes + at, code.size - at, 0, &insn) &&
                            (at += insn.size) <= goal;)
            expected = insn.size > 1 ? at : expected;
        assert_int_equal(hw_x86_skip(code, 0, goal), expected);
    }
}

// The search by vectors has to find each branch, wherever it lies in or between its strides.
TEST(leads_are_found_at_every_offset)
{
    enum { SIZE = 700, START = 0x10000, TARGET = START + SIZE + 3 };
    uint64_t bits = 1;
    const struct hw_address_set targets = {TARGET, 1, &bits};
    for (size_t offset = 0; offset + 6 <= SIZE; offset++) {
        static const uint8_t opcodes[][2] = {
            {0x90, 0xe8}, {0x90, 0xe9}, {0x0f, 0x85}, {0x90, 0xeb}};
        for (size_t kind = 0; kind < HW_COUNT(opcodes); kind++) {
            uint8_t code[SIZE];
            memset(code, 0x90, SIZE);
            memcpy(code + offset, opcodes[kind], 2);
            size_t width = kind == 3 ? 1 : 4;
            int32_t distance = (int32_t)(TARGET - (START + offset + 2 + width));
            if (width == 1 && distance > INT8_MAX)
                continue;
            memcpy(code + offset + 2, &distance, width);
            HW_SCOPED(hw_vec_free) hw_u64_vec leads = {0};
            assert_ok(hw_x86_find_branches((struct hw_code){code, START, SIZE}, &targets, &leads));
            assert_int_equal(leads.count, 1);
            assert_int_equal(leads.at[0], START + offset + 1);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tables_agree_with_zydis_on_every_opcode_and_modrm),
        cmocka_unit_test(skipping_stops_where_an_instruction_starts),
        cmocka_unit_test(leads_are_found_at_every_offset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
