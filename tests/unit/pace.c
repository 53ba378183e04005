#include "record/pace.h"
#include "unit.h"

enum { PERIOD = 10000000, MILLISECOND = 1000000, MOST_BRANCHES = 40000 };

static struct hw_pace pace;
static uint64_t seed = 11;

struct program {
    uint64_t cost;       // of each burst
    uint64_t code_size;  // as a number of branches
    unsigned yield;      // of each burst; 0: ample for its cost
    unsigned bursts;     // that it has got
    uint64_t stands_for; // the sum of their times
};

// Each burst is in a new process, whose code is mapped somewhere else.
static void tick(struct program *program)
{
    static struct hw_taken_branch branches[MOST_BRANCHES];
    uint64_t time = hw_pace_tick(&pace), base = next_random(&seed) * HW_PAGE_SIZE;
    if (!time)
        return;
    size_t count = program->yield ?: program->cost / 250;
    HW_EACH_OF (branch, branches, count) {
        uint64_t which = next_random(&seed) % program->code_size, place = next_random(&which);
        *branch = (struct hw_taken_branch){base + (uint32_t)place, base + (place >> 32)};
    }
    hw_pace_note_burst(&pace, program->cost - HW_STOP_COST, branches, count);
    program->bursts++;
    program->stands_for += time;
}

// Returns the slow-down in tenths of a percent.
static uint64_t run(struct program *program, unsigned ticks)
{
    unsigned before = program->bursts;
    for (unsigned i = 0; i < ticks; i++)
        tick(program);
    return (program->bursts - before) * program->cost * 1000 / ticks / PERIOD;
}

TEST(the_slow_down_does_not_depend_on_the_cost_of_a_burst)
{
    for (uint64_t cost = MILLISECOND; cost <= 9 * MILLISECOND; cost *= 3) {
        struct program program = {cost, 500};
        hw_pace_init(&pace, PERIOD, false);
        run(&program, 500);
        assert_in_range(run(&program, 1000), 48, 52);
        assert_in_range(program.stands_for / PERIOD, 1460, 1500);
    }
}

TEST(a_large_program_gets_more_until_its_code_is_known)
{
    struct program program = {2 * MILLISECOND, 80000};
    hw_pace_init(&pace, PERIOD, false);
    assert_in_range(run(&program, 400), 106, 112);
    run(&program, 100);
    assert_in_range(run(&program, 400), 48, 52);
}

TEST(bursts_that_yield_little_come_more_often_up_to_a_limit)
{
    struct program sparse = {2 * MILLISECOND, 500, 4250}, barren = {2 * MILLISECOND, 500, 10};
    hw_pace_init(&pace, PERIOD, false);
    assert_in_range(run(&sparse, 1000), 78, 82); // 40 bursts and 170,000 branches a second
    hw_pace_init(&pace, PERIOD, false);
    assert_in_range(run(&barren, 1000), 108, 112);
}

TEST(a_phase_with_cheap_bursts_gets_hardly_more_of_them)
{
    struct program dear = {2 * MILLISECOND, 500}, cheap = {MILLISECOND / 2, 500};
    hw_pace_init(&pace, PERIOD, false);
    for (unsigned i = 0; i < 20; i++) {
        run(&dear, 50);
        run(&cheap, 50);
    }
    assert_in_range(100 * cheap.bursts / dear.bursts, 95, 110);
}

// Exactly every other tick can be afforded.
TEST(threads_that_tick_in_turns_get_equal_shares)
{
    struct program first = {MILLISECOND, 500}, second = first;
    hw_pace_init(&pace, PERIOD, false);
    for (unsigned i = 0; i < 1000; i++) {
        tick(&first);
        tick(&second);
    }
    assert_in_range(100 * first.bursts / second.bursts, 85, 115);
}

TEST(cheap_bursts_save_up_no_credit)
{
    struct program program = {HW_STOP_COST, 500};
    hw_pace_init(&pace, PERIOD, false);
    assert_in_range(run(&program, 2000), 29, 30); // every tick
    program.cost = 4 * MILLISECOND;
    run(&program, 2000);
    assert_in_range(run(&program, 2000), 48, 65);
}

TEST(a_stall_in_the_first_burst_does_not_empty_the_recording)
{
    struct program program = {MILLISECOND, 500};
    hw_pace_init(&pace, PERIOD, false);
    hw_pace_note_burst(&pace, 500 * MILLISECOND, NULL, 0);
    assert_in_range(run(&program, 300), 44, 52);
}

TEST(a_fixed_rate_takes_every_tick)
{
    struct program program = {9 * MILLISECOND, 500};
    hw_pace_init(&pace, PERIOD, true);
    run(&program, 100);
    assert_int_equal(program.bursts, 100);
    assert_int_equal(program.stands_for, 100 * PERIOD);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_slow_down_does_not_depend_on_the_cost_of_a_burst),
        cmocka_unit_test(a_large_program_gets_more_until_its_code_is_known),
        cmocka_unit_test(bursts_that_yield_little_come_more_often_up_to_a_limit),
        cmocka_unit_test(a_phase_with_cheap_bursts_gets_hardly_more_of_them),
        cmocka_unit_test(threads_that_tick_in_turns_get_equal_shares),
        cmocka_unit_test(cheap_bursts_save_up_no_credit),
        cmocka_unit_test(a_stall_in_the_first_burst_does_not_empty_the_recording),
        cmocka_unit_test(a_fixed_rate_takes_every_tick),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
