// Dyno-stats under a new block order. Those of code as it stands are tested against BOLT's.
#include "report/analysis/dyno.h"
#include "unit.h"

// A diamond: block 0 branches to 2 nine times in ten, block 1 jumps to 3, and block 2 falls into
// it. The blocks have no bytes, so any binary will do.
static struct hw_dyno diamond_under(const struct hw_dyno_order *order)
{
    const struct hw_block blocks[] = {
        {.insn_count = 2, .first_edge = 0, .edge_count = 2, .exit = HW_EXIT_BRANCH},
        {.insn_count = 2, .first_edge = 2, .edge_count = 1, .exit = HW_EXIT_JUMP},
        {.insn_count = 1, .first_edge = 3, .edge_count = 1, .exit = HW_EXIT_FALL},
        {.insn_count = 1, .first_edge = 4, .edge_count = 0, .exit = HW_EXIT_RETURN},
    };
    const uint32_t targets[] = {2, 1, 3, 3};
    struct hw_cfg cfg = {.block_count = 4, .edge_count = 4, .blocks = blocks, .edges = targets};
    struct hw_block_count executed[] = {
        {.executed = 100}, {.executed = 10}, {.executed = 90}, {.executed = 100}};
    struct hw_edge_count taken[] = {{90}, {10}, {10}, {90}};
    struct hw_func_counts counts = {.cfg = &cfg, .blocks = executed, .edges = taken};

    HW_AUTO(hw_binary_close) struct hw_binary *binary = NULL;
    assert_ok(hw_binary_open_headers("/proc/self/exe", NULL, &binary));
    assert_ok(hw_binary_analyse(binary, &(struct hw_env){0}));
    struct hw_dyno dyno = {0};
    assert_ok(hw_dyno_add(&(struct hw_dyno){0}, &dyno, binary, &counts, order));
    return dyno;
}

#define ORDER(cold_start, ...) (&(struct hw_dyno_order){(uint32_t[]){__VA_ARGS__}, 4, cold_start})

TEST(the_present_order_changes_nothing)
{
    struct hw_dyno as_is = diamond_under(NULL), reordered = diamond_under(ORDER(4, 0, 1, 2, 3));
    assert_int_equal(as_is.of[HW_DYNO_TAKEN], 90 + 10);
    assert_memory_equal(&as_is, &reordered, sizeof as_is);
}

TEST(a_branch_is_inverted_if_its_target_comes_next)
{
    struct hw_dyno dyno = diamond_under(ORDER(3, 0, 2, 3, 1));
    assert_int_equal(dyno.of[HW_DYNO_FORWARD_TAKEN], 10);
    assert_int_equal(dyno.of[HW_DYNO_JUMPS], 10);
}

TEST(jumps_come_and_go)
{
    struct hw_dyno dyno = diamond_under(ORDER(4, 2, 0, 1, 3));
    assert_int_equal(dyno.of[HW_DYNO_BACKWARD_TAKEN], 90);
    assert_int_equal(dyno.of[HW_DYNO_JUMPS], 90);
    assert_int_equal(dyno.of[HW_DYNO_INSTRUCTIONS], 200 + 10 + 2 * 90 + 100);
}

TEST(nothing_falls_into_the_cold_part)
{
    assert_int_equal(diamond_under(ORDER(3, 0, 1, 2, 3)).of[HW_DYNO_JUMPS], 10 + 90);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_present_order_changes_nothing),
        cmocka_unit_test(a_branch_is_inverted_if_its_target_comes_next),
        cmocka_unit_test(jumps_come_and_go),
        cmocka_unit_test(nothing_falls_into_the_cold_part),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
