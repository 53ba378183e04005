// The old profile is a random walk over the old CFG. A second walker follows it over the new CFG,
// and is paid for standing on a block that looks like the first one's. At each turn it may match
// the two blocks and move on with the first, let an old block go by, pass a new one, or for a high
// price jump anywhere. This is sequence alignment on graphs, and a Markov decision process.
//
// Backward sweeps work out what each pair of blocks is worth. Forward sweeps, in traceback.c, then
// send the counts along the best moves. So a block is matched for what comes before and after it as
// much as for itself, and blocks that were duplicated, merged, rotated or unrolled need no special
// care.
#include "remap/blocks/aligner.h"

#include <math.h>

// Prices and rewards are in the units of hw_score_row().
static const float DISCOUNT = 0.85f;  // what the next block's value counts for now
static const float NOTICEABLE = 1.0f; // a change in value that predecessors must hear of

// Letting an old block go by or passing a new one, and what each call in it adds to either.
static const float DROP = 0.8f, DROP_BRANCH = 0.4f, PASS = 0.5f, SKIP_CALL = 1.3f;

// Taking a new edge after a match or a pass, for each factor of e in the odds against it.
static const float UNLIKELY_EDGE = 0.6f, UNLIKELY_PASS = 1.0f;

static const float SAME_SENSE = 0.13f; // a branch tends to keep its sense

enum { BACKWARD_SWEEPS = 2 };

typedef uint8_t lane_choices __attribute__((vector_size(HW_LANES), aligned(1), may_alias));

static float skip_cost(const struct hw_graph_block *block)
{
    return SKIP_CALL * (float)HW_MIN(block->call_count, 2);
}

// What each choice leads to, for the runs that leave by the old block's `nth` edge.
static void add_lookahead(const struct aligner *aligner, uint32_t old, uint32_t nth)
{
    const struct hw_graph_edge *edge = &aligner->old->blocks[old].edges[nth];
    const struct row *next = &aligner->rows[edge->target];
    uint32_t new = aligner->rows[old].first, unused;
    float prob = DISCOUNT * edge->prob;
    HW_EACH_OF (lookahead, aligner->lookahead, aligner->width) {
        const struct column *column = &aligner->columns[new];
        float taken = value_at(next, column->next[0]) - column->edge_costs[0];
        float other = value_at(next, column->next[1]) - column->edge_costs[1];
        float any = column->degree > 2 ? best_edge(aligner, next, new, column->edge_costs, &unused)
                                       : HW_MAX(taken, other);
        *lookahead +=
            prob * (by_choice){nth ? other : taken, nth ? taken : other, any, value_at(next, new)};
        new ++;
    }
}

static void find_lookahead(const struct aligner *aligner, uint32_t old)
{
    const struct hw_graph_block *block = &aligner->old->blocks[old];
    memset(aligner->lookahead, 0, aligner->width * sizeof *aligner->lookahead);
    for (uint32_t nth = 0; nth < block->edge_count; nth++)
        if (block->edges[nth].prob)
            add_lookahead(aligner, old, nth);

    for (uint32_t i = 0; i < aligner->width && (!block->edge_count || aligner->old->has_samples);
         i++) {
        const struct column *column = &aligner->columns[aligner->rows[old].first + i];
        float rest = aligner->old->has_samples ? 0 : -DISCOUNT * column->exit_cost;
        aligner->lookahead[i][ANY_EDGE] = column->degree ? rest : 0;
        aligner->lookahead[i][DROPPED] = aligner->old->has_samples ? -INFINITY : rest;
    }
}

static hw_floats lookahead_of(const by_choice *lookahead, enum choice choice)
{
    return (hw_floats){lookahead[0][choice], lookahead[1][choice], lookahead[2][choice],
                       lookahead[3][choice]};
}

// Leaves each best choice and its value in the row.
static void choose(const struct aligner *aligner, uint32_t old)
{
    const struct hw_graph_block *block = &aligner->old->blocks[old];
    struct row row = aligner->rows[old];
    float drop_cost = DROP + skip_cost(block) + (block->edge_count > 1 ? DROP_BRANCH : 0);
    const int32_t *endings = aligner->scorer->features.endings;
    int32_t branch = block->edge_count == 2 ? 2 : -1; // the ending of a new block that is one too
    for (size_t i = 0, new = row.first; i < row.width; i += HW_LANES, new += HW_LANES) {
        const by_choice *lookahead = aligner->lookahead + i;
        hw_floats straight = lookahead_of(lookahead, STRAIGHT) + SAME_SENSE;
        hw_floats crossed = lookahead_of(lookahead, CROSSED) - SAME_SENSE;
        hw_floats drop = lookahead_of(lookahead, DROPPED) - drop_cost;
        hw_ints both_branch = hw_ints_at(endings + new) == branch;
        hw_floats match =
            hw_floats_at(row.scores + i) + hw_select(both_branch, hw_max_lanes(crossed, straight),
                                                     lookahead_of(lookahead, ANY_EDGE));
        hw_ints choices = (both_branch & (crossed > straight) & CROSSED) |
                          (~both_branch & ANY_EDGE) | ((drop > match) & DROPPED);
        *(lane_choices *)(row.choices + i) = __builtin_convertvector(choices, lane_choices);
        hw_floats_at(row.values + i) = hw_max_lanes(drop, match);
    }
}

// Finds the row's best block, and makes all values relative to that one's.
static void normalize(struct row *row)
{
    float *values = row->values;
    size_t width = row->width;
    hw_floats tops = hw_floats_at(values + width) = hw_splat(-INFINITY);
    for (size_t i = 0; i < width; i += HW_LANES)
        tops = hw_max_lanes(tops, hw_floats_at(values + i));
    float top = HW_MAX(HW_MAX(tops[0], tops[1]), HW_MAX(tops[2], tops[3]));
    uint32_t best = 0;
    while (values[best] < top)
        best++;
    row->best = row->first + best;
    for (size_t i = 0; i < width; i += HW_LANES)
        hw_floats_at(values + i) = hw_max_lanes(hw_floats_at(values + i) - top, hw_splat(-JUMP));
    values[width] = -JUMP;
}

// A new block is worth at least what passing it leads to.
static void allow_passing(const struct aligner *aligner, struct row *row)
{
    for (uint32_t i = row->width, edge; i-- > 0;) {
        uint32_t new = row->first + i;
        float passing = best_edge(aligner, row, new, aligner->columns[new].pass_costs, &edge);
        row->values[i] = HW_MAX(row->values[i], passing);
    }
}

// Returns whether the row's values have changed noticeably.
static bool evaluate_row(const struct aligner *aligner, uint32_t old)
{
    struct row *row = &aligner->rows[old];
    find_lookahead(aligner, old);
    memcpy(aligner->former_values, row->values, aligner->width * sizeof *row->values);
    choose(aligner, old);
    normalize(row);
    allow_passing(aligner, row);
    for (uint32_t i = 0; i < aligner->width; i++)
        if (fabsf(row->values[i] - aligner->former_values[i]) > NOTICEABLE)
            return true;
    return false;
}

static void sweep_backward(struct aligner *aligner)
{
    int time = 0;
    for (int sweep = 0; sweep < BACKWARD_SWEEPS; sweep++)
        HW_EACH_OF (old, aligner->order, aligner->order_count) {
            const struct hw_graph_block *block = &aligner->old->blocks[*old];
            struct row *row = &aligner->rows[*old];
            bool is_due = sweep == 0;
            HW_EACH_OF (edge, block->edges, block->edge_count)
                is_due |= edge->prob && aligner->rows[edge->target].changed >= row->evaluated;
            if (!is_due)
                continue;
            row->evaluated = ++time;
            if (evaluate_row(aligner, *old))
                row->changed = time;
        }
}

static void set_up_columns(struct aligner *aligner)
{
    for (uint32_t i = 0; i < aligner->new->block_count; i++)
        aligner->columns[i].exit_cost = JUMP;
    for (int pass = 0; pass < 2; pass++) // the second is for backward edges
        for (uint32_t i = aligner->new->block_count; i-- > 0;) {
            const struct hw_graph_block *block = &aligner->new->blocks[i];
            struct column *column = &aligner->columns[i];
            float cost = block->is_spliced ? PASS / 4 : PASS + skip_cost(block);
            column->degree = block->edge_count;
            for (uint32_t side = 0; side < 2; side++) {
                bool exists = side < block->edge_count;
                float prob = block->edge_count == 2 ? block->edges[side].prob : 1;
                float surprise = -logf(block->edge_count > 2 ? 0.25f : prob);
                column->next[side] = exists ? block->edges[side].target : HW_NONE;
                column->pass_costs[side] = exists ? cost + UNLIKELY_PASS * surprise : JUMP;
                column->edge_costs[side] = exists || side == 0 ? UNLIKELY_EDGE * surprise : JUMP;
                float rest = exists ? column->pass_costs[side] +
                                          aligner->columns[column->next[side]].exit_cost
                                    : JUMP;
                column->exit_cost = HW_MIN(column->exit_cost, block->edge_count ? rest : cost);
            }
        }
}

struct visit {
    uint32_t block, next_edge;
};

static void order_from(struct aligner *aligner, uint32_t root, struct visit *stack)
{
    size_t depth = 0;
    stack[depth++] = (struct visit){root};
    aligner->rows[root].is_ordered = true;
    while (depth) {
        struct visit *top = &stack[depth - 1];
        const struct hw_graph_block *block = &aligner->old->blocks[top->block];
        if (top->next_edge == block->edge_count) {
            aligner->rows[top->block].best = 0;
            aligner->order[aligner->order_count++] = stack[--depth].block;
            continue;
        }
        const struct hw_graph_edge *edge = &block->edges[top->next_edge++];
        if (!edge->prob)
            continue;
        struct row *next = &aligner->rows[edge->target];
        aligner->has_loops |= next->is_ordered && next->best == HW_NONE;
        if (!next->is_ordered) {
            next->is_ordered = true;
            stack[depth++] = (struct visit){edge->target};
        }
    }
}

static hw_error *set_up_rows(struct aligner *aligner, struct hw_arena *scratch)
{
    const struct hw_graph *old = aligner->old;
    struct visit *stack = HW_NEED(hw_arena_new(scratch, struct visit, old->block_count));
    HW_EACH_OF (row, aligner->rows, old->block_count)
        row->best = HW_NONE; // until it has its place in the order
    for (uint32_t i = 0; i < old->block_count; i++)
        if (old->blocks[i].runs && !aligner->rows[i].is_ordered)
            order_from(aligner, i, stack);

    HW_EACH_OF (id, aligner->order, aligner->order_count) {
        struct row *row = &aligner->rows[*id];
        uint32_t middle = HW_MAX(aligner->scorer->expected[*id], aligner->width / 2);
        row->first =
            HW_MIN(middle - aligner->width / 2, aligner->new->block_count - aligner->width);
        row->scores = HW_NEED(hw_arena_new(scratch, float, aligner->width + HW_LANES));
        row->values = HW_NEED(hw_arena_new(scratch, float, aligner->width + HW_LANES));
        row->choices = HW_NEED(hw_arena_new(scratch, uint8_t, aligner->width + HW_LANES));
        row->width = aligner->width;
        row->values[row->width] = -JUMP;
        hw_score_row(aligner->scorer, *id, row->first, aligner->width, row->scores);
    }
    return NULL;
}

hw_error *hw_align(const struct hw_scorer *scorer, uint32_t reach, struct hw_arena *scratch,
                   hw_path_step_vec *steps)
{
    const struct hw_graph *old = scorer->old, *new = scorer->new;
    struct aligner aligner = {
        .scorer = scorer,
        .old = old,
        .new = new,
        .width = HW_MIN(reach, new->block_count),
        .rows = HW_NEED(hw_arena_new(scratch, struct row, old->block_count)),
        .columns = HW_NEED(hw_arena_new(scratch, struct column, new->block_count)),
        .order = HW_NEED(hw_arena_new(scratch, uint32_t, old->block_count)),
    };
    set_up_columns(&aligner);
    HW_TRY(set_up_rows(&aligner, scratch));
    aligner.lookahead =
        HW_NEED(hw_arena_alloc(scratch, aligner.width + HW_LANES, sizeof *aligner.lookahead));
    aligner.former_values = HW_NEED(hw_arena_new(scratch, float, aligner.width));
    sweep_backward(&aligner);
    steps->count = 0;
    return hw_align_trace_back(&aligner, steps);
}
