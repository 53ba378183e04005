#include "trace/perf/recording.h"
#include "unit.h"

#include <linux/perf_event.h>

enum { PID = 7, START = 0x400000, SAMPLES = 50 };

static void put_record(struct hw_buf *data, uint32_t type, const void *body, size_t size)
{
    struct perf_event_header header = {type, PERF_RECORD_MISC_USER, sizeof header + size};
    hw_buf_put(data, &header, sizeof header);
    hw_buf_put(data, body, size);
}

// Gives the offset of the first sample.
static size_t put_recording(struct hw_buf *data)
{
    hw_buf_puts(data, "PERFILE2");
    hw_buf_integer(data, 16, 8);
    struct perf_event_attr attr = {.size = sizeof attr,
                                   .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID};
    put_record(data, 64, &attr, sizeof attr);
    const uint64_t mapping[] = {PID, START, 0x1000, 0, hw_load64("/a/b/cd")};
    put_record(data, PERF_RECORD_MMAP, mapping, sizeof mapping);
    size_t first = data->size;
    for (uint64_t i = 0; i < SAMPLES; i++)
        put_record(data, PERF_RECORD_SAMPLE, (uint64_t[]){START + i, PID}, 16);
    return first;
}

TEST(every_prefix_in_memory_gives_its_whole_samples)
{
    HW_SCOPED(hw_buf_free) struct hw_buf data = {0};
    size_t first = put_recording(&data), sample_size = (data.size - first) / SAMPLES;
    for (size_t size = first + sample_size; size <= data.size; size++) {
        HW_AUTO(hw_input_close) struct hw_input *input = NULL;
        HW_SCOPED(hw_recording_free) struct hw_recording recording = {0};
        HW_SCOPED(hw_vec_free) hw_share_vec shares = {0};
        assert_ok(hw_input_from_memory("memory", data.data, size, &input));
        assert_ok(hw_recording_read(&recording, "memory", input, NULL, &(struct hw_perf_options){0},
                                    &(struct hw_env){0}));
        assert_ok(hw_recording_shares(&recording, &shares));
        assert_int_equal(shares.count, 1);
        assert_string_equal(shares.at[0].object->path, "/a/b/cd");
        assert_int_equal(shares.at[0].hits, (size - first) / sample_size);
    }
}

// Few keys that overflow their counts, many that overflow their buckets, and some that are wide.
TEST(counters_add_up_exactly)
{
    enum { KEYS = 20000, DRAWS = 600000 };
    HW_AUTO(free) struct hw_trace *expected = calloc(KEYS, sizeof *expected);
    HW_SCOPED(hw_counter_free) struct hw_counter sum = {0};
    uint64_t seed = 1;
    for (int part = 0; part < 3; part++) {
        HW_SCOPED(hw_counter_free) struct hw_counter counter = {0};
        struct hw_queue queue;
        hw_queue_init(&queue, &counter);
        for (int i = 0; i < DRAWS / 3; i++) {
            uint64_t random = next_random(&seed), key = (random >> 8) % (random & 1 ? KEYS : 2);
            bool is_mispredicted = random & 6;
            expected[key].count++;
            expected[key].mispredicts += is_mispredicted;
            assert_ok(hw_queue_add(&queue, key + 1, key % 7, key % 100 == 99 ? key << 32 : key,
                                   HW_ONCE + is_mispredicted * HW_MISPREDICTED));
        }
        assert_ok(hw_queue_drain(&queue));
        assert_ok(hw_counter_adopt(&sum, &counter));
    }
    assert_ok(hw_counter_flush(&sum));
    assert_ok(hw_traces_sort(&sum.wide));
    uint64_t total = 0;
    HW_EACH_COUNT (item, &sum) {
        assert_int_equal(item->count, expected[item->source - 1].count);
        assert_int_equal(item->mispredicts, expected[item->source - 1].mispredicts);
        total += item->count;
    }
    assert_int_equal(total, DRAWS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_prefix_in_memory_gives_its_whole_samples),
        cmocka_unit_test(counters_add_up_exactly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
