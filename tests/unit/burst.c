#include "record/burst.h"
#include "base/vec.h"
#include "emulating.h"
#include "unit.h"

enum { STEPS = 30000, STEPS_PER_ROUND = 6 };

static struct hw_coverage coverage;
static struct hw_taken_branch branches[HW_LONGEST_FREE_BURST];

static struct hw_view *view_of(struct hw_emulator *emu)
{
    return &emu->view;
}

static size_t run_burst(const struct hw_cpu *cpu, size_t steps)
{
    HW_AUTO(hw_emulator_free) struct hw_emulator *emu = NULL;
    assert_ok(hw_emulator_new(&emu));
    start_emulator(emu, cpu, getpid());
    const struct hw_emulation emulation = {.view = view_of, .run = hw_emulator_run};
    struct hw_burst burst = hw_burst_begin(steps, &coverage, branches);
    assert_int_equal(hw_burst_run(&burst, &emulation, emu).halt, HW_RUNNING);
    return burst.count;
}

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
    static uint8_t data[HW_VIEW_PAGES * HW_PAGE_SIZE];
    const struct hw_cpu cpu = {.registers = {[HW_RAX] = 7,
                                             [HW_RBX] = 6364136223846793005,
                                             [HW_RCX] = bits,
                                             [HW_RSI] = (uint64_t)data,
                                             [HW_RDI] = stride,
                                             [HW_RIP] = (uint64_t)loop}};
    size_t count = run_burst(&cpu, STEPS), rounds = 0;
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
    assert_in_range(burst_length((uint64_t)1 << 60, 8), STEPS / 3, STEPS * 2 / 3);
}

TEST(scattered_data_cuts_a_burst_short)
{
    assert_in_range(burst_length(0, HW_LINE_SIZE), STEPS / 5, STEPS / 4);
    assert_in_range(burst_length(0, HW_PAGE_SIZE + HW_LINE_SIZE), STEPS / 13, STEPS / 10);
}

// Starts a recording with up to `distinct` branches, which it has seen `repeats` times each, in as
// many processes.
static void cover(unsigned distinct, unsigned repeats)
{
    memset(&coverage, 0, sizeof coverage);
    for (uint64_t base = 0; base < repeats * HW_PAGE_SIZE; base += HW_PAGE_SIZE)
        for (uint64_t i = 0, seed = 5; i < distinct; i++) {
            uint64_t place = next_random(&seed);
            struct hw_taken_branch branch = {base + (uint32_t)place, base + (place >> 32)};
            hw_coverage_add(&coverage, &branch, 1);
        }
}

// The instructions in a burst over a ring of `size` jumps.
static size_t ring_burst_length(unsigned size, size_t steps)
{
    _Alignas(HW_PAGE_SIZE) static uint8_t code[2 * HW_PAGE_SIZE];
    for (unsigned i = 0; i < size - 1; i++)
        memcpy(code + 2 * i, (uint8_t[]){0xeb, 0x00}, 2);      // jmp 1f; 1:
    memcpy(code + 2 * (size - 1), (uint8_t[]){0xff, 0xe0}, 2); // jmp rax
    const struct hw_cpu cpu = {.registers = {[HW_RAX] = (uint64_t)code, [HW_RIP] = (uint64_t)code}};
    return run_burst(&cpu, steps);
}

// The page of the ring takes a little of the budget.
TEST(in_a_sparse_recording_only_new_code_gets_a_long_burst)
{
    cover(20000, 1);
    assert_in_range(ring_burst_length(40, 0), 96000 + 35 * 500, 96000 + 40 * 500);
    assert_in_range(ring_burst_length(40, 0), 95000, 96000);
    assert_int_equal(ring_burst_length(2000, 0), HW_LONGEST_FREE_BURST);
}

TEST(a_length_that_is_given_holds_in_new_code_too)
{
    cover(20000, 1);
    assert_int_equal(ring_burst_length(500, 4321), 4321);
}

TEST(a_small_or_well_known_program_gets_even_bursts)
{
    cover(3000, 1);
    assert_int_equal(ring_burst_length(500, 0), HW_LONGEST_FREE_BURST);
    cover(20000, 30);
    assert_int_equal(ring_burst_length(500, 0), HW_LONGEST_FREE_BURST);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ordinary_code_gets_a_whole_burst),
        cmocka_unit_test(random_branches_cut_a_burst_short),
        cmocka_unit_test(scattered_data_cuts_a_burst_short),
        cmocka_unit_test(in_a_sparse_recording_only_new_code_gets_a_long_burst),
        cmocka_unit_test(a_length_that_is_given_holds_in_new_code_too),
        cmocka_unit_test(a_small_or_well_known_program_gets_even_bursts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
