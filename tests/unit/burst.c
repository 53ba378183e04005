#include "record/burst.h"
#include "unit.h"

enum { STEPS = 30000, STEPS_PER_ROUND = 6 };

// Both ways through it take six instructions.
static const uint8_t loop[HW_PAGE_SIZE] = {
    0x48, 0x0f, 0xaf, 0xc3, // imul rax, rbx
    0x48, 0x8b, 0x16,       // mov rdx, [rsi]
    0x48, 0x01, 0xfe,       // add rsi, rdi
    0x48, 0x85, 0xc8,       // test rax, rcx
    0x74, 0x02,             // jz 1f
    0xeb, 0xef,             // jmp loop
    0xeb, 0xed,             // 1: jmp loop
};

// The instructions in a burst, where the loop tests `bits` of a random number and reads memory at
// intervals of `stride`.
static size_t burst_length(uint64_t bits, uint64_t stride)
{
    static struct hw_taken_branch branches[STEPS];
    static uint8_t data[HW_VIEW_PAGES * HW_PAGE_SIZE];
    const struct hw_cpu cpu = {.registers = {[HW_RAX] = 7,
                                             [HW_RBX] = 6364136223846793005,
                                             [HW_RCX] = bits,
                                             [HW_RSI] = (uint64_t)data,
                                             [HW_RDI] = stride,
                                             [HW_RIP] = (uint64_t)loop}};
    HW_AUTO(hw_emulator_free) struct hw_emulator *emu = NULL;
    assert_ok(hw_emulator_new(&emu));
    hw_emulator_start(emu, &cpu, getpid());
    size_t count = hw_burst_run(emu, STEPS, branches), rounds = 0;
    assert_int_equal(emu->halt, HW_RUNNING);
    HW_EACH_OF (branch, branches, count)
        rounds += branch->to == (uint64_t)loop;
    return rounds * STEPS_PER_ROUND;
}

TEST(ordinary_code_gets_a_whole_burst)
{
    assert_int_equal(burst_length(0, 8), STEPS);
}

// Every other round is mispredicted.
TEST(random_branches_cut_a_burst_short)
{
    assert_in_range(burst_length((uint64_t)1 << 60, 8), STEPS / 7, STEPS / 4);
}

TEST(scattered_data_cuts_a_burst_short)
{
    assert_in_range(burst_length(0, HW_PAGE_SIZE), STEPS / 20, STEPS / 12);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ordinary_code_gets_a_whole_burst),
        cmocka_unit_test(random_branches_cut_a_burst_short),
        cmocka_unit_test(scattered_data_cuts_a_burst_short),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
