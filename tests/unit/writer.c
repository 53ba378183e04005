#include "trace/perf/writer.h"
#include "trace/perf/recording.h"
#include "unit.h"

enum { BURST = 64 * 1024 };

// Writes the burst again and again, reads it back, and gives the size of the file.
static uint64_t round_trip(const struct hw_taken_branch *burst, size_t count)
{
    char path[] = "recording-XXXXXX";
    close(mkstemp(path));
    HW_AUTO(hw_writer_close) struct hw_writer *writer = NULL;
    assert_ok(hw_writer_open(path, "x86_64", 1000, true, &writer));
    for (size_t i = 0; i < count; i++)
        hw_writer_add_burst(writer, (struct hw_stamp){1, 1, 1}, 1000, burst, BURST);
    assert_ok(hw_writer_commit(writer));

    HW_AUTO(hw_input_close) struct hw_input *input = NULL;
    HW_SCOPED(hw_recording_free) struct hw_recording recording = {0};
    assert_ok(hw_input_open(path, &input));
    unlink(path);
    assert_ok(hw_recording_read(&recording, path, input, NULL, &(struct hw_perf_options){0},
                                &(struct hw_env){0}));
    assert_int_equal(recording.totals.branch_entries, count * BURST);
    return input->size;
}

TEST(noise_fits_in_its_records)
{
    HW_AUTO(free) struct hw_taken_branch *burst = calloc(BURST, sizeof *burst);
    uint64_t seed = 1;
    HW_EACH_OF (branch, burst, BURST)
        *branch = (struct hw_taken_branch){next_random(&seed), next_random(&seed)};
    assert_true(round_trip(burst, 1) > BURST * sizeof *burst);
}

TEST(a_tight_loop_is_not_taken_for_a_bomb)
{
    HW_AUTO(free) struct hw_taken_branch *burst = calloc(BURST, sizeof *burst);
    assert_true(round_trip(burst, 100) < 1 << 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(noise_fits_in_its_records),
        cmocka_unit_test(a_tight_loop_is_not_taken_for_a_bomb),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
