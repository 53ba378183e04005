#include "unit.h"

#include "counts/infer/balance.h"

#include <math.h>

static uint32_t below(uint64_t *seed, uint32_t limit)
{
    return (uint32_t)(next_random(seed) % limit);
}

TEST(the_lighter_observation_gives_way)
{
    struct hw_arc arcs[] = {{0, 1, {100, 50}}, {1, 2, {70, 1}}, {1, 2, {0, 5}}, {2, 0, {0, 0}}};
    assert_ok(hw_circulate(arcs, HW_COUNT(arcs), 3));
    int64_t expected[] = {100, 100, 0, 100};
    for (size_t i = 0; i < HW_COUNT(arcs); i++)
        assert_int_equal(arcs[i].flow, expected[i]);
}

TEST(observations_of_one_flow_meet_near_their_mean)
{
    struct hw_arc arcs[] = {{0, 1, {4000, 1}}, {1, 2, {0, 1}}, {2, 3, {0, 1}}, {3, 0, {0, 1}}};
    assert_ok(hw_circulate(arcs, HW_COUNT(arcs), 4));
    assert_int_equal(arcs[2].flow, 1000);
}

TEST(a_loop_is_entered_by_the_cheapest_way)
{
    struct hw_arc arcs[] = {
        {0, 1, {0, 9}}, {0, 1, {0, 3}}, {1, 2, {50, 1}}, {2, 1, {50, 1}}, {2, 0, {0, 3}}};
    assert_ok(hw_circulate(arcs, HW_COUNT(arcs), 3));
    int64_t expected[] = {0, 1, 51, 50, 1};
    for (size_t i = 0; i < HW_COUNT(arcs); i++)
        assert_int_equal(arcs[i].flow, expected[i]);
}

// Every block but the last, which returns, leads to the next and maybe elsewhere.
static struct hw_cfg random_cfg(uint64_t *seed, uint32_t block_count, struct hw_arena *arena)
{
    struct hw_block *blocks = hw_arena_new(arena, struct hw_block, block_count);
    uint32_t *edges = hw_arena_new(arena, uint32_t, 4 * block_count), edge_count = 0;
    for (uint32_t i = 0; i < block_count; i++) {
        blocks[i] = (struct hw_block){.first_edge = edge_count, .is_entry = i == 0};
        if (i + 1 == block_count)
            break;
        for (uint32_t extra = below(seed, 8) ? below(seed, 2) : 3; extra > 0; extra--)
            edges[edge_count++] =
                below(seed, 4) ? (i + below(seed, 9)) % block_count : below(seed, block_count);
        edges[edge_count++] = i + 1;
        blocks[i].edge_count = edge_count - blocks[i].first_edge;
    }
    return (struct hw_cfg){
        .block_count = block_count, .edge_count = edge_count, .blocks = blocks, .edges = edges};
}

static struct hw_observation random_observation(uint64_t *seed, double largest)
{
    double count = below(seed, 2) ? 0 : pow(largest, below(seed, 1000) / 1000.0);
    return (struct hw_observation){count, below(seed, 100) / 10.0};
}

static void check_conserved(const struct hw_func_counts *counts, struct hw_arena *arena)
{
    const struct hw_cfg *cfg = counts->cfg;
    uint64_t *inflows = hw_arena_new(arena, uint64_t, cfg->block_count);
    bool *is_reached = hw_arena_new(arena, bool, cfg->block_count);
    inflows[0] = counts->entered;
    for (uint32_t edge = 0; edge < cfg->edge_count; edge++)
        inflows[cfg->edges[edge]] += counts->edges[edge].count;

    is_reached[0] = counts->entered > 0;
    for (bool changed = true; changed;) {
        changed = false;
        for (uint32_t i = 0; i < cfg->block_count; i++)
            for (uint32_t n = 0, edge = cfg->blocks[i].first_edge; n < cfg->blocks[i].edge_count;
                 n++, edge++)
                if (is_reached[i] && counts->edges[edge].count && !is_reached[cfg->edges[edge]])
                    is_reached[cfg->edges[edge]] = changed = true;
    }
    for (uint32_t i = 0; i < cfg->block_count; i++) {
        uint64_t outflow = 0;
        HW_EACH_OF (edge, counts->edges + cfg->blocks[i].first_edge, cfg->blocks[i].edge_count)
            outflow += edge->count;
        assert_int_equal(counts->blocks[i].executed, inflows[i]);
        assert_int_equal(cfg->blocks[i].edge_count ? outflow : counts->entered, inflows[i]);
        assert_int_equal(is_reached[i], inflows[i] > 0);
    }
}

// Balances random observations. A second time round, the result itself is observed and must stay.
static void check_balancing(uint64_t seed, uint32_t block_count, double largest)
{
    HW_SCOPED(hw_arena_free) struct hw_arena arena = {0};
    struct hw_cfg cfg = random_cfg(&seed, block_count, &arena);
    struct hw_observations observed;
    struct hw_func_counts counts, again;
    assert_ok(hw_observations_init(&observed, &cfg, &arena));
    assert_ok(hw_func_counts_init(&counts, &cfg, &arena));
    HW_EACH_OF (block, observed.blocks, block_count)
        block->run = random_observation(&seed, largest);
    HW_EACH_OF (edge, observed.edges, cfg.edge_count)
        *edge = random_observation(&seed, largest);
    assert_ok(hw_balance(&observed, &counts, &arena));
    check_conserved(&counts, &arena);
    if (largest > HW_MAX_OBSERVED)
        return;

    for (uint32_t i = 0; i < block_count; i++)
        observed.blocks[i].run = (struct hw_observation){(double)counts.blocks[i].executed, 1};
    for (uint32_t i = 0; i < cfg.edge_count; i++)
        observed.edges[i] = (struct hw_observation){(double)counts.edges[i].count, 1};
    assert_ok(hw_func_counts_init(&again, &cfg, &arena));
    assert_ok(hw_balance(&observed, &again, &arena));
    for (uint32_t i = 0; i < cfg.edge_count; i++)
        assert_int_equal(again.edges[i].count, counts.edges[i].count);
}

TEST(flow_is_conserved_and_connected)
{
    double largest[] = {3, 1e3, 1e9, 1e16};
    for (uint32_t seed = 0; seed < 1000; seed++)
        check_balancing(seed, 1 + seed % 43, largest[seed % HW_COUNT(largest)]);
}

// The searches of so many contradictions use up their budgets.
TEST(twenty_thousand_blocks_are_balanced)
{
    check_balancing(1, 20000, 1e6);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_lighter_observation_gives_way),
        cmocka_unit_test(observations_of_one_flow_meet_near_their_mean),
        cmocka_unit_test(a_loop_is_entered_by_the_cheapest_way),
        cmocka_unit_test(flow_is_conserved_and_connected),
        cmocka_unit_test(twenty_thousand_blocks_are_balanced),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
