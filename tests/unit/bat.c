#include "program/bat.h"
#include "unit.h"

enum { BLOCK_COUNT = 40 };

static void add_fragment(struct hw_bat *bat, uint64_t address, uint32_t parent, uint64_t *seed)
{
    static const uint32_t secondaries[] = {4, 300};
    uint32_t count = next_random(seed) % 30, output = 0, skew = parent == HW_NONE ? 0 : 9;
    struct hw_bat_entry *entries = hw_arena_new(&bat->arena, struct hw_bat_entry, count);
    for (uint32_t i = 0; i < count; i++, output += next_random(seed) % 9) {
        bool is_block = next_random(seed) % 2;
        entries[i] = (struct hw_bat_entry){output, i < 11 ? output + skew : next_random(seed) % 999,
                                           is_block ? next_random(seed) % BLOCK_COUNT : HW_NONE,
                                           is_block ? next_random(seed) : 0};
    }
    if (count > 20) // as BOLT writes for an instruction below its fragment
        entries[count - 1].output_offset = 0xfff98a91;
    struct hw_bat_fragment fragment = {address, parent, count, entries};
    if (parent == HW_NONE)
        fragment = (struct hw_bat_fragment){address,           parent,      count,     entries,
                                            next_random(seed), BLOCK_COUNT, count % 3, secondaries};
    assert_ok(hw_vec_push(&bat->fragments, fragment));
}

static void assert_same_fragment(const struct hw_bat_fragment *a, const struct hw_bat_fragment *b)
{
    assert_true(a->address == b->address && a->parent == b->parent && a->hash == b->hash);
    assert_int_equal(a->entry_count, b->entry_count);
    assert_int_equal(a->secondary_count, b->secondary_count);
    for (uint32_t i = 0; i < a->secondary_count; i++)
        assert_int_equal(a->secondaries[i], b->secondaries[i]);
    for (uint32_t i = 0; i < a->entry_count; i++) {
        struct hw_bat_entry x = a->entries[i], y = b->entries[i];
        assert_true(x.output_offset == y.output_offset && x.input_offset == y.input_offset &&
                    x.block == y.block && x.block_hash == y.block_hash);
    }
}

TEST(tables_round_trip_and_every_cut_is_noticed)
{
    uint64_t seed = 3;
    HW_SCOPED(hw_bat_free) struct hw_bat written = {.hot_count = 20}, read = {0};
    for (uint32_t i = 0; i < 30; i++) // the cold code lies below the hot
        add_fragment(&written, (i < 20 ? 0x900000 : 0x400000) + 0x400 * i,
                     i < 20 ? HW_NONE : next_random(&seed) % 20, &seed);
    HW_SCOPED(hw_buf_free) struct hw_buf section = {0};
    hw_bat_write(&written, &section);
    assert_ok(hw_bat_parse("binary", section.data, section.size, &read));
    assert_int_equal(read.fragments.count, 30);
    for (uint32_t i = 0; i < 30; i++) {
        assert_same_fragment(&written.fragments.at[i], &read.fragments.at[i]);
        assert_int_equal(hw_bat_fragment_at(&read, written.fragments.at[i].address), i);
    }
    for (uint32_t size = hw_load32(section.data + 4); size-- > 0;) {
        HW_SCOPED(hw_bat_free) struct hw_bat cut = {0};
        memcpy(section.data + 4, &size, sizeof size);
        assert_fails_with(hw_bat_parse("binary", section.data, section.size, &cut),
                          "is damaged at");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tables_round_trip_and_every_cut_is_noticed)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
