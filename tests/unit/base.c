#include "base/cursor.h"
#include "base/json.h"
#include "base/sort.h"
#include "base/text.h"
#include "unit.h"

struct item {
    uint32_t position;
    uint64_t key;
};

TEST(sorting_is_stable_and_ranks_agree)
{
    uint64_t seed = 1;
    for (uint32_t count = 0; count < 5000; count = 2 * count + 1) {
        HW_SCOPED(hw_vec_free) HW_VEC(struct item) items = {0};
        for (uint32_t i = 0; i < count; i++)
            assert_ok(hw_vec_push(&items, {i, next_random(&seed) & 0x8000100000000403}));
        assert_ok(hw_sort_by(&items, key));
        for (size_t i = 1; i < count; i++) {
            struct item a = items.at[i - 1], b = items.at[i];
            assert_true(a.key < b.key || (a.key == b.key && a.position < b.position));
            if (a.key < b.key) {
                assert_int_equal(hw_rank(items.at, count, key, a.key), i);
                assert_int_equal(hw_lower_bound(items.at, count, key, b.key), i);
            }
        }
    }
}

TEST(leb128_round_trips)
{
    uint64_t seed = 2;
    for (int i = 0; i < 2000; i++) {
        int64_t value = (int64_t)next_random(&seed) >> (i % 64);
        HW_SCOPED(hw_buf_free) struct hw_buf buf = {0};
        hw_buf_uleb(&buf, (uint64_t)value);
        hw_buf_sleb(&buf, value);
        struct hw_cursor cursor = hw_cursor_over(buf.data, buf.size);
        assert_int_equal(hw_cursor_uleb(&cursor), value);
        assert_int_equal(hw_cursor_sleb(&cursor), value);
        assert_false(cursor.failed);
        hw_cursor_u8(&cursor);
        assert_true(cursor.failed);
    }
}

TEST(strings_keep_their_numbers)
{
    HW_SCOPED(hw_strings_free) struct hw_strings strings = {0};
    for (uint32_t i = 0, id; i < 2000; i++) {
        uint32_t text = i % 1000;
        assert_ok(hw_strings_add(&strings, (const char *)&text, sizeof text, &id));
        assert_int_equal(id, text);
    }
    assert_int_equal(hw_strings_find(&strings, "other", 5), HW_NONE);
}

TEST(lines_are_read_as_people_save_them)
{
    static const char text[] = "\xef\xbb\xbf# note\r\n\r\n  0XaB\t7  \r\n-5";
    HW_AUTO(hw_input_close) struct hw_input *input = NULL;
    struct hw_line line;
    uint64_t address, count;
    assert_ok(hw_input_from_memory("in", text, sizeof text - 1, &input));
    assert_ok(hw_line_read(input, &line));
    assert_ok(hw_line_hex(&line, "address", &address));
    assert_ok(hw_line_count(&line, "count", &count));
    assert_int_equal(address, 0xab);
    assert_int_equal(count, 7);
    assert_ok(hw_line_read(input, &line));
    assert_fails_with(hw_line_count(&line, "count", &count), "in:4: the count '-5' is negative");
    assert_ok(hw_line_read(input, &line));
    assert_null(line.next);
}

TEST(json_strings_stay_text)
{
    HW_SCOPED(hw_buf_free) struct hw_buf buf = {0};
    hw_json_string(&buf, "</script>\"\\\n\xc3\xa9\xff");
    assert_string_equal(hw_buf_text(&buf), "\"\\u003c/script>\\\"\\\\\\n\xc3\xa9\\ufffd\"");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sorting_is_stable_and_ranks_agree),
        cmocka_unit_test(leb128_round_trips),
        cmocka_unit_test(strings_keep_their_numbers),
        cmocka_unit_test(lines_are_read_as_people_save_them),
        cmocka_unit_test(json_strings_stay_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
