#include "record/pace.h"
#include "unit.h"

enum { PERIOD = 10000000, MILLISECOND = 1000000 };

static struct hw_pace pace;

struct program {
    uint64_t cost; // of each burst
    bool is_sparse;
    unsigned bursts;     // that it has got
    uint64_t stands_for; // the sum of their times
};

static void tick(struct program *program)
{
    uint64_t time = hw_pace_tick(&pace);
    if (!time)
        return;
    hw_pace_note_burst(&pace, program->cost - HW_STOP_COST, program->is_sparse);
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
        struct program program = {cost};
        hw_pace_init(&pace, PERIOD, false);
        run(&program, 500);
        assert_in_range(run(&program, 1000), 48, 52);
        assert_in_range(program.stands_for / PERIOD, 1460, 1500);
    }
}

TEST(a_recording_gets_more_for_as_long_as_it_is_sparse)
{
    struct program program = {2 * MILLISECOND, .is_sparse = true};
    hw_pace_init(&pace, PERIOD, false);
    assert_in_range(run(&program, 400), 97, 103);
    program.is_sparse = false;
    assert_in_range(run(&program, 400), 48, 52);
}

TEST(a_short_recording_gets_more_too)
{
    struct program program = {2 * MILLISECOND};
    hw_pace_init(&pace, PERIOD, false);
    assert_in_range(run(&program, 40), 90, 110);
    run(&program, 20);
    assert_in_range(run(&program, 400), 48, 52);
}

TEST(time_in_the_kernel_pays_for_more_bursts_up_to_a_limit)
{
    struct program program = {4 * MILLISECOND};
    hw_pace_init(&pace, PERIOD, false);
    run(&program, 2000);
    hw_pace_note_time(&pace, 2 * 2000ULL * PERIOD);
    assert_in_range(run(&program, 1000), 96, 104);
    hw_pace_note_time(&pace, 100 * 3000ULL * PERIOD);
    assert_in_range(run(&program, 1000), 195, 205);
}

TEST(a_phase_with_cheap_bursts_gets_hardly_more_of_them)
{
    struct program dear = {2 * MILLISECOND}, cheap = {MILLISECOND / 2};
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
    struct program first = {MILLISECOND}, second = first;
    hw_pace_init(&pace, PERIOD, false);
    for (unsigned i = 0; i < 1000; i++) {
        tick(&first);
        tick(&second);
    }
    assert_in_range(100 * first.bursts / second.bursts, 85, 115);
}

TEST(cheap_bursts_save_up_no_credit)
{
    struct program program = {HW_STOP_COST, .is_sparse = true};
    hw_pace_init(&pace, PERIOD, false);
    assert_in_range(run(&program, 2000), 49, 50); // every tick
    program.cost = 4 * MILLISECOND;
    run(&program, 2000);
    assert_in_range(run(&program, 2000), 98, 116);
}

TEST(a_stall_in_the_first_burst_does_not_empty_the_recording)
{
    struct program program = {MILLISECOND};
    hw_pace_init(&pace, PERIOD, false);
    hw_pace_note_burst(&pace, 500 * MILLISECOND, false);
    assert_in_range(run(&program, 300), 44, 52);
}

TEST(missed_bursts_are_made_up_for_up_to_a_limit)
{
    struct program program = {5 * MILLISECOND};
    hw_pace_init(&pace, PERIOD, false);
    run(&program, 2000);
    for (unsigned i = 0; i < 1000; i++)
        hw_pace_note_miss(&pace);
    program.bursts = 0;
    run(&program, 1000);
    assert_in_range(program.bursts, 100 + 14, 100 + 18);
}

TEST(a_fixed_rate_takes_every_tick)
{
    struct program program = {9 * MILLISECOND};
    hw_pace_init(&pace, PERIOD, true);
    run(&program, 100);
    assert_int_equal(program.bursts, 100);
    assert_int_equal(program.stands_for, 100 * PERIOD);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_slow_down_does_not_depend_on_the_cost_of_a_burst),
        cmocka_unit_test(a_recording_gets_more_for_as_long_as_it_is_sparse),
        cmocka_unit_test(a_short_recording_gets_more_too),
        cmocka_unit_test(time_in_the_kernel_pays_for_more_bursts_up_to_a_limit),
        cmocka_unit_test(a_phase_with_cheap_bursts_gets_hardly_more_of_them),
        cmocka_unit_test(threads_that_tick_in_turns_get_equal_shares),
        cmocka_unit_test(cheap_bursts_save_up_no_credit),
        cmocka_unit_test(a_stall_in_the_first_burst_does_not_empty_the_recording),
        cmocka_unit_test(missed_bursts_are_made_up_for_up_to_a_limit),
        cmocka_unit_test(a_fixed_rate_takes_every_tick),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
