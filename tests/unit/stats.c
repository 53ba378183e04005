// The statistics of a race, on simulated machines.
#include "measure/stats.h"
#include "measure/figure.h"
#include "unit.h"

#include <math.h>

enum { RACES = 1000 };

struct machine {
    double noise;  // of the logarithm of a time
    double stalls; // the share of runs that take several times as long
    double drift;  // of each step of a random walk
    double luck;   // of each side's files in the page cache, for a batch
    double cold;   // what the first run of a round loses
    double tick;   // the resolution of the figure, or 0
};

static const struct machine machines[] = {
    {.noise = 0.03},
    {.noise = 0.6},
    {.noise = 0.01, .stalls = 0.1},
    {.noise = 0.01, .drift = 0.05},
    {.noise = 0.005, .luck = 0.03},
    {.noise = 0.02, .cold = 0.05},
    {.noise = 0.03, .tick = 0.1},
    {0.05, 0.05, 0.03, 0.02, 0.1},
};

static double uniform(uint64_t *seed)
{
    return ((double)(next_random(seed) >> 11) + 0.5) / 0x1p53;
}

// As skewed as waiting times are.
static double delay(uint64_t *seed)
{
    return -log(uniform(seed));
}

static double simulate_batch(const struct machine *machine, double speedup, double *level,
                             struct hw_turns *turns, uint64_t *seed)
{
    double luck[] = {machine->luck * delay(seed), machine->luck * delay(seed) - log(speedup)};
    double log_ratio = 0;
    for (unsigned turn = 0; turn < 4; turn++) {
        unsigned side = hw_next_turn(turns, next_random(seed) % 2);
        *level += machine->drift * (delay(seed) - 0.5);
        double time = exp(*level + luck[side] + machine->noise * delay(seed));
        time *= turn == 0 ? 1 + machine->cold : 1;
        time *= uniform(seed) < machine->stalls ? 1 + 3 * delay(seed) : 1;
        time = machine->tick ? machine->tick * round(time / machine->tick) : time;
        log_ratio += (side ? -0.5 : 0.5) * log(time);
    }
    return log_ratio;
}

struct tally {
    unsigned wrong, faster; // intervals that miss the truth; that lie above 1
    size_t batches;
};

static struct tally simulate(const struct machine *machine, double speedup, size_t most_batches)
{
    struct tally tally = {0};
    uint64_t seed = most_batches;
    for (unsigned race = 0; race < RACES; race++) {
        HW_SCOPED(hw_vec_free) hw_real_vec logs = {0};
        struct hw_turns turns = {0};
        struct hw_estimate estimate = {0};
        for (double level = 0; !estimate.is_clear && logs.count < most_batches;) {
            assert_ok(hw_vec_push(&logs, simulate_batch(machine, speedup, &level, &turns, &seed)));
            estimate = hw_estimate(&logs, (struct hw_goal){0}, logs.count == most_batches);
        }
        tally.wrong += estimate.low > speedup || estimate.high < speedup;
        tally.faster += estimate.low > 1;
        tally.batches += logs.count;
    }
    return tally;
}

TEST(equal_commands_differ_in_under_one_race_of_twenty)
{
    static const size_t limits[] = {HW_LEAST_BATCHES, 7, 12, 40};
    HW_EACH_OF (machine, machines, HW_COUNT(machines))
        HW_EACH_OF (limit, limits, HW_COUNT(limits))
            assert_in_range(simulate(machine, 1, *limit).wrong, 0, RACES / 20 - 1);
}

TEST(a_real_difference_is_found_and_measured)
{
    struct tally small = simulate(&machines[0], 1.03, 40), large = simulate(&machines[0], 1.3, 40);
    assert_in_range(small.faster, RACES * 0.99, RACES);
    assert_int_equal(large.faster, RACES);
    assert_in_range(small.wrong + large.wrong, 0, 2 * RACES / 20 - 1);
    assert_in_range(large.batches, 6 * RACES, 10 * RACES); // it stops early
}

TEST(a_threshold_within_the_interval_is_no_answer)
{
    double values[] = {0.199, 0.2, 0.201, 0.199, 0.2, 0.201};
    hw_real_vec logs = {values, HW_COUNT(values)};
    assert_true(hw_estimate(&logs, (struct hw_goal){.threshold = 1.1}, false).is_clear);
    assert_false(hw_estimate(&logs, (struct hw_goal){.threshold = exp(0.2)}, false).is_clear);
    assert_false(hw_estimate(&logs, (struct hw_goal){.precision = 0.001}, false).is_clear);
}

TEST(student_agrees_with_the_tables)
{
    assert_float_equal(hw_student_limit(0.05, 1), 12.706, 1e-3);
    assert_float_equal(hw_student_limit(0.05, 2), 4.303, 1e-3);
    assert_float_equal(hw_student_limit(0.01, 5), 4.032, 1e-3);
    assert_float_equal(hw_student_limit(0.001, 30), 3.646, 1e-3);
}

static double figure_in(const char *pattern, const char *text)
{
    HW_SCOPED(hw_figure_free) struct hw_figure figure = {0};
    assert_ok(hw_figure_compile(&figure, pattern));
    return hw_figure_find(&figure, text);
}

TEST(figures_are_read_as_load_generators_print_them)
{
    assert_true(figure_in("tps", "tps = 1.5 (so far)\ntps = 812.25 (without)\ntps\n7") == 812.25);
    assert_true(figure_in("([0-9.]+) requests", "SET: 91000.5 requests, p50=0.2 msec") == 91000.5);
    assert_true(figure_in("^rate", "rate: 1,234,567.5\r\nerror rate: 3") == 1234567.5);
    assert_true(figure_in("Req/Sec", "Req/Sec   12.5k   1.0k") == 12500);
    assert_float_equal(figure_in("Latency", "Latency 900.00us"), 9e-4, 1e-9);
    assert_true(figure_in("^a,([0-9]+)", "a,12,345") == 12);
    assert_true(isnan(figure_in("x*", "no number")));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(equal_commands_differ_in_under_one_race_of_twenty),
        cmocka_unit_test(a_real_difference_is_found_and_measured),
        cmocka_unit_test(a_threshold_within_the_interval_is_no_answer),
        cmocka_unit_test(student_agrees_with_the_tables),
        cmocka_unit_test(figures_are_read_as_load_generators_print_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
