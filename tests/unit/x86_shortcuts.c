// The ways around Zydis must give what Zydis gives, on every opcode and ModRM byte.
#include "unit.h"

#include "arch/x86/x86.h"
#include "bolt/cpu.h"
#include "rewrite/x86/x86.h"

enum { ROOM = 14, IGNORED_PREFIX = 0x3e };

static const char *const heads[] = {"", "\x48", "\x41", "\x66", "\x64\x48", "\x0f", "\xf3\x0f"};

// The instruction that starts with `head` and two more bytes, and goes on at random. It may be
// empty.
static struct hw_code make_insn(uint8_t *bytes, const char *head, unsigned pair, uint64_t *seed)
{
    for (size_t i = 0; i < ROOM; i++)
        bytes[i] = (uint8_t)next_random(seed);
    uint8_t *rest = mempcpy(bytes, head, strlen(head));
    rest[0] = (uint8_t)(pair >> 8);
    rest[1] = (uint8_t)pair;
    struct hw_insn insn;
    return (struct hw_code){bytes, 0, hw_x86_decode_any(bytes, ROOM, 0, &insn) ? insn.size : 0};
}

static void assert_as_if_fresh(struct hw_op_decoder *used, struct hw_code code)
{
    HW_SCOPED(hw_op_decoder_free) struct hw_op_decoder fresh = {0};
    assert_ok(hw_x86_decode_ops(&fresh, code));
    assert_ok(hw_x86_decode_ops(used, code));
    assert_int_equal(used->ops.count, fresh.ops.count);
    if (used->ops.count)
        assert_memory_equal(used->ops.at, fresh.ops.at, used->ops.count * sizeof *used->ops.at);
}

TEST(a_remembered_form_decodes_like_a_new_one)
{
    uint64_t seed = 1;
    uint8_t bytes[ROOM];
    HW_EACH_OF (head, heads, HW_COUNT(heads)) {
        HW_SCOPED(hw_op_decoder_free) struct hw_op_decoder used = {0};
        for (unsigned pair = 0; pair <= UINT16_MAX; pair++) {
            assert_as_if_fresh(&used, make_insn(bytes, *head, pair, &seed));
            struct hw_code code = make_insn(bytes, *head, pair, &seed);
            assert_as_if_fresh(&used, code);
            code.size /= 2;
            assert_as_if_fresh(&used, code);
        }
    }
}

TEST(a_split_stack_check_is_told_from_its_like)
{
    const uint8_t bytes[] = {0x64, 0x48, 0x3b, 0x24, 0x25, 0x28, 0, 0, 0,
                             0x64, 0x48, 0x3b, 0x24, 0x25, 0x70, 0, 0, 0};
    HW_SCOPED(hw_op_decoder_free) struct hw_op_decoder decoder = {0};
    assert_ok(hw_x86_decode_ops(&decoder, (struct hw_code){bytes, 0, sizeof bytes}));
    assert_int_equal(decoder.ops.at[0].kind, HW_OP_PLAIN);
    assert_int_equal(decoder.ops.at[1].kind, HW_OP_IMMOVABLE);
}

// With a prefix, no opcode is a common one. ROOM leaves space for it in the longest instruction.
TEST(common_accesses_are_counted_like_the_others)
{
    uint64_t seed = 1;
    uint8_t bytes[1 + ROOM] = {IGNORED_PREFIX};
    HW_EACH_OF (head, heads, HW_COUNT(heads)) {
        for (unsigned pair = 0; pair <= UINT16_MAX; pair++) {
            struct hw_code code = make_insn(bytes + 1, *head, pair, &seed);
            struct hw_accesses plain = hw_bolt_x86_64.count_accesses(code.bytes, code.size),
                               prefixed = hw_bolt_x86_64.count_accesses(bytes, 1 + code.size);
            if (plain.loads != prefixed.loads || plain.stores != prefixed.stores)
                fail_msg("the counts differ on %zu bytes of %016" PRIx64, code.size,
                         __builtin_bswap64(hw_load64(code.bytes)));
        }
    }
}

// With a prefix, no transfer is a plain one.
TEST(plain_transfers_are_described_like_the_others)
{
    uint64_t seed = 1;
    uint8_t bytes[1 + ROOM] = {IGNORED_PREFIX};
    const struct hw_binary binary = {0};
    for (unsigned pair = 0; pair <= UINT16_MAX; pair++) {
        make_insn(bytes + 1, "", pair, &seed);
        struct hw_steps plain, prefixed;
        hw_x86_describe(&binary, (struct hw_code){bytes + 1, 0x1001, ROOM}, &plain);
        hw_x86_describe(&binary, (struct hw_code){bytes, 0x1000, 1 + ROOM}, &prefixed);
        assert_int_equal(plain.kind, prefixed.kind);
        if (plain.kind < HW_OP_CALL)
            continue;
        assert_int_equal(plain.size + 1, prefixed.size);
        assert_int_equal(plain.target, prefixed.target);
        assert_int_equal(plain.asks_order, prefixed.asks_order);
        assert_int_equal(plain.reads_flags, prefixed.reads_flags);
        assert_int_equal(plain.sets_flags, prefixed.sets_flags);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_remembered_form_decodes_like_a_new_one),
        cmocka_unit_test(a_split_stack_check_is_told_from_its_like),
        cmocka_unit_test(plain_transfers_are_described_like_the_others),
        cmocka_unit_test(common_accesses_are_counted_like_the_others),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
