#include "unit.h"

#include "layout/chains.h"

enum { MOST_PIECES = 40 };

static double fall_through_score(int64_t distance)
{
    return distance == 0;
}

static const struct hw_chain_model model = {fall_through_score, NULL, MOST_PIECES, MOST_PIECES,
                                            true};

static void add_jump(struct hw_piece_graph *graph, uint32_t from, uint32_t to, double count)
{
    assert_ok(hw_vec_push(&graph->links, {from, to, graph->pieces.at[from].size, count}));
}

static void add_pieces(struct hw_piece_graph *graph, size_t count, uint64_t *seed)
{
    while (count--)
        assert_ok(hw_vec_push(&graph->pieces, {1 + next_random(seed) % 50, 1}));
}

TEST(a_heavy_path_is_found_among_light_links)
{
    for (uint64_t round = 0, seed = 1; round < 200; round++) {
        HW_SCOPED(hw_graph_free) struct hw_piece_graph graph = {0};
        uint32_t count = 2 + next_random(&seed) % (MOST_PIECES - 1), path[MOST_PIECES] = {0},
                 order[MOST_PIECES];
        add_pieces(&graph, count, &seed);
        for (uint32_t i = 1; i < count; i++) {
            uint32_t other = 1 + next_random(&seed) % i;
            path[i] = path[other];
            path[other] = i;
        }
        for (uint32_t i = 1; i < count; i++) {
            add_jump(&graph, path[i - 1], path[i], 1000 + next_random(&seed) % 1000);
            add_jump(&graph, next_random(&seed) % count, next_random(&seed) % count, 1);
        }
        assert_ok(hw_graph_order(&graph, &model, order));
        assert_memory_equal(order, path, count * sizeof *order);
    }
}

// 0 -> 2 is joined first, as the heaviest, but 0 -> 1 -> 2 is worth more.
TEST(a_chain_is_cut_open_to_take_in_another)
{
    HW_SCOPED(hw_graph_free) struct hw_piece_graph graph = {0};
    uint32_t order[3];
    add_pieces(&graph, 3, &(uint64_t){1});
    add_jump(&graph, 0, 2, 10);
    add_jump(&graph, 0, 1, 8);
    add_jump(&graph, 1, 2, 8);
    assert_ok(hw_graph_order(&graph, &model, order));
    assert_memory_equal(order, ((uint32_t[]){0, 1, 2}), sizeof order);
}

TEST(any_graph_gives_each_piece_once_and_the_entry_first)
{
    for (uint64_t round = 0, seed = 2; round < 500; round++) {
        HW_SCOPED(hw_graph_free) struct hw_piece_graph graph = {0};
        uint32_t count = 1 + next_random(&seed) % MOST_PIECES, order[MOST_PIECES];
        add_pieces(&graph, count, &seed);
        for (uint64_t links = next_random(&seed) % 120; links > 0; links--)
            add_jump(&graph, next_random(&seed) % count, next_random(&seed) % count,
                     1 + next_random(&seed) % 9);
        assert_ok(hw_graph_order(&graph, &model, order));
        uint64_t seen = 0;
        HW_EACH_OF (piece, order, count)
            seen |= (uint64_t)1 << *piece;
        assert_int_equal(seen, ((uint64_t)1 << count) - 1);
        assert_int_equal(order[0], 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_heavy_path_is_found_among_light_links),
        cmocka_unit_test(a_chain_is_cut_open_to_take_in_another),
        cmocka_unit_test(any_graph_gives_each_piece_once_and_the_entry_first),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
