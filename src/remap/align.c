// The old profile is a random walk over the old CFG. A second walker follows it over the new CFG,
// and is paid for standing on a block that looks like the first one's. At each turn it may match
// the two blocks and move on with the first, let an old block go by, pass a new one, or for a high
// price jump anywhere. This is sequence alignment on graphs, and a Markov decision process.
//
// Backward sweeps work out what each pair of places is worth. Forward sweeps, in walk.c, then send
// the counts along the best moves. So a block is matched for what comes before and after it as much
// as for itself, and blocks that were duplicated, merged, rotated or unrolled need no special care.
#include "remap/aligner.h"

#include "remap/odds.h"

#include <math.h>

// Prices and rewards are in the units of hw_likeness_row().
static const float FORESIGHT = 0.85f; // what the next block's worth counts for now
static const float NOTICEABLE = 1.0f; // a change in worth that predecessors must hear of

// Letting an old block go by or passing a new one, and what its contents add to either.
static const float DROP = 0.8f, DROP_BRANCH = 0.4f, PASS = 0.5f;
static const float SKIP_CALL = 1.3f, SKIP_INSTRUCTION = 0.04f;

// Taking a new edge after a match or a pass, for each factor of e in the odds against it.
static const float SURPRISE = 0.6f, PASS_SURPRISE = 1.0f;

// A branch tends to keep its sense, and surely has if its condition or successors are the same.
static const float SAME_SENSE = 0.13f, CERTAIN_SENSE = 0.85f, SAME_UNUSED_SIDE = 1.5f;

enum { BACKWARD_SWEEPS = 2 };

typedef uint8_t lane_choices __attribute__((vector_size(HW_LANES), aligned(1), may_alias));

static float skip_cost(const struct hw_shape_block *block)
{
    return SKIP_CALL * (float)HW_MIN(block->call_count, 2) +
           SKIP_INSTRUCTION * (float)HW_MIN(block->insn_count, 25);
}

// What each choice leads to, for the runs that leave by the old block's `nth` edge.
static void add_prospects(const struct aligner *aligner, uint32_t old, uint32_t nth)
{
    const struct hw_shape_edge *edge = &aligner->old->blocks[old].edges[nth];
    const struct row *next = &aligner->rows[edge->target];
    uint32_t new = aligner->rows[old].first, unused;
    float odds = FORESIGHT * edge->odds;
    HW_EACH_OF (prospects, aligner->prospects, aligner->width) {
        const struct column *column = &aligner->columns[new];
        float taken = worth(next, column->next[0]) - column->surprises[0];
        float other = worth(next, column->next[1]) - column->surprises[1];
        float any = column->degree > 2 ? best_edge(aligner, next, new, column->surprises, &unused)
                                       : HW_MAX(taken, other);
        *prospects +=
            odds * (by_choice){nth ? other : taken, nth ? taken : other, any, worth(next, new)};
        new ++;
    }
}

// An edge that was never taken leads nowhere, but the block at its end may still be recognised.
static void add_unused_side(const struct aligner *aligner, uint32_t old, uint32_t nth)
{
    const struct hw_shape_edge *edge = &aligner->old->blocks[old].edges[nth];
    uint16_t mnemonics = (uint16_t)hw_instructions_of(&aligner->old->blocks[edge->target]);
    const int32_t *instructions = aligner->likeness->traits.instructions;
    for (uint32_t i = 0; i < aligner->width; i++) {
        const struct column *column = &aligner->columns[aligner->rows[old].first + i];
        for (uint32_t side = 0; side < 2 && column->degree == 2; side++)
            if ((uint16_t)instructions[column->next[side]] == mnemonics)
                aligner->prospects[i][nth ^ side] += SAME_UNUSED_SIDE;
    }
}

static void find_prospects(const struct aligner *aligner, uint32_t old)
{
    const struct hw_shape_block *block = &aligner->old->blocks[old];
    memset(aligner->prospects, 0, aligner->width * sizeof *aligner->prospects);
    for (uint32_t nth = 0; nth < block->edge_count; nth++)
        if (block->edges[nth].odds)
            add_prospects(aligner, old, nth);
        else if (block->edge_count == 2 && block->edges[nth].target != HW_NONE)
            add_unused_side(aligner, old, nth);

    for (uint32_t i = 0; i < aligner->width && (!block->edge_count || aligner->old->has_samples);
         i++) {
        const struct column *column = &aligner->columns[aligner->rows[old].first + i];
        float rest = aligner->old->has_samples ? 0 : -FORESIGHT * column->exit_cost;
        aligner->prospects[i][ANY_EDGE] = column->degree ? rest : 0;
        aligner->prospects[i][DROPPED] = aligner->old->has_samples ? -INFINITY : rest;
    }
}

static hw_floats prospects_of(const by_choice *prospects, enum choice choice)
{
    return (hw_floats){prospects[0][choice], prospects[1][choice], prospects[2][choice],
                       prospects[3][choice]};
}

// Leaves each best choice and its worth in the row.
static void choose(const struct aligner *aligner, uint32_t old)
{
    const struct hw_shape_block *block = &aligner->old->blocks[old];
    struct row row = aligner->rows[old];
    float drop_cost = DROP + skip_cost(block) + (block->edge_count > 1 ? DROP_BRANCH : 0);
    int32_t least_fork = NEVER;
    if (block->edge_count == 2)
        least_fork = block->edges[0].odds && block->edges[1].odds ? BRANCH : CHECK;
    if (block->is_seam)
        drop_cost = 0;

    struct hw_traits all = aligner->likeness->traits;
    int32_t instructions = hw_instructions_of(block), successors = hw_neighbours_of(block) >> 8;
    for (size_t i = 0, new = row.first; i < row.width; i += HW_LANES, new += HW_LANES) {
        const by_choice *prospects = aligner->prospects + i;
        hw_ints is_certain = (hw_ints_at(all.instructions + new) == instructions) |
                             (hw_ints_at(all.neighbours + new) >> 8 == successors);
        hw_floats sense =
            hw_pick(is_certain, hw_in_all_lanes(CERTAIN_SENSE), hw_in_all_lanes(SAME_SENSE));
        hw_floats straight = prospects_of(prospects, STRAIGHT) + sense;
        hw_floats crossed = prospects_of(prospects, CROSSED) - sense;
        hw_floats drop = prospects_of(prospects, DROPPED) - drop_cost;
        hw_ints both_branch = hw_ints_at(aligner->forks + new) >= least_fork;
        hw_floats match =
            hw_floats_at(row.scores + i) +
            hw_pick(both_branch, hw_greater(crossed, straight), prospects_of(prospects, ANY_EDGE));
        hw_ints choices = (both_branch & (crossed > straight) & CROSSED) |
                          (~both_branch & ANY_EDGE) | ((drop > match) & DROPPED);
        *(lane_choices *)(row.choices + i) = __builtin_convertvector(choices, lane_choices);
        hw_floats_at(row.worths + i) = hw_greater(drop, match);
    }
}

// Finds the row's best block, and makes all worths relative to that one's.
static void normalize(struct row *row)
{
    float *worths = row->worths;
    size_t width = row->width;
    hw_floats tops = hw_floats_at(worths + width) = hw_in_all_lanes(-INFINITY);
    for (size_t i = 0; i < width; i += HW_LANES)
        tops = hw_greater(tops, hw_floats_at(worths + i));
    float top = HW_MAX(HW_MAX(tops[0], tops[1]), HW_MAX(tops[2], tops[3]));
    uint32_t best = 0;
    while (worths[best] < top)
        best++;
    row->best = row->first + best;
    for (size_t i = 0; i < width; i += HW_LANES)
        hw_floats_at(worths + i) =
            hw_greater(hw_floats_at(worths + i) - top, hw_in_all_lanes(-JUMP));
    worths[width] = -JUMP;
}

// A new block is worth at least what passing it leads to.
static void allow_passing(const struct aligner *aligner, struct row *row)
{
    for (uint32_t i = row->width, edge; i-- > 0;) {
        uint32_t new = row->first + i;
        float passing = best_edge(aligner, row, new, aligner->columns[new].pass_costs, &edge);
        row->worths[i] = HW_MAX(row->worths[i], passing);
    }
}

// Returns whether the row's worths have changed noticeably.
static bool value_row(const struct aligner *aligner, uint32_t old)
{
    struct row *row = &aligner->rows[old];
    find_prospects(aligner, old);
    memcpy(aligner->former_worths, row->worths, aligner->width * sizeof *row->worths);
    choose(aligner, old);
    normalize(row);
    allow_passing(aligner, row);
    for (uint32_t i = 0; i < aligner->width; i++)
        if (fabsf(row->worths[i] - aligner->former_worths[i]) > NOTICEABLE)
            return true;
    return false;
}

static void sweep_backward(struct aligner *aligner)
{
    int time = 0;
    for (int sweep = 0; sweep < BACKWARD_SWEEPS; sweep++)
        HW_EACH_OF (old, aligner->order, aligner->order_count) {
            const struct hw_shape_block *block = &aligner->old->blocks[*old];
            struct row *row = &aligner->rows[*old];
            bool is_due = sweep == 0;
            HW_EACH_OF (edge, block->edges, block->edge_count)
                is_due |= edge->odds && aligner->rows[edge->target].changed >= row->valued;
            if (!is_due)
                continue;
            row->valued = ++time;
            if (value_row(aligner, *old))
                row->changed = time;
        }
}

static void set_up_columns(struct aligner *aligner)
{
    for (uint32_t i = 0; i < aligner->new->block_count; i++)
        aligner->columns[i].exit_cost = JUMP;
    for (int pass = 0; pass < 2; pass++) // the second is for backward edges
        for (uint32_t i = aligner->new->block_count; i-- > 0;) {
            const struct hw_shape_block *block = &aligner->new->blocks[i];
            struct column *column = &aligner->columns[i];
            float cost = block->is_seam ? PASS / 4 : PASS + skip_cost(block);
            column->degree = block->edge_count;
            if (block->edge_count == 2)
                aligner->forks[i] =
                    HW_MIN(block->edges[0].odds, block->edges[1].odds) < 10 * HW_ODDS_REMOTE
                        ? CHECK
                        : BRANCH;
            for (uint32_t side = 0; side < 2; side++) {
                bool exists = side < block->edge_count;
                float odds = block->edge_count == 2 ? block->edges[side].odds : 1;
                float surprise = -logf(block->edge_count > 2 ? 0.25f : odds);
                column->next[side] = exists ? block->edges[side].target : HW_NONE;
                column->pass_costs[side] = exists ? cost + PASS_SURPRISE * surprise : JUMP;
                column->surprises[side] = exists || side == 0 ? SURPRISE * surprise : JUMP;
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
        const struct hw_shape_block *block = &aligner->old->blocks[top->block];
        if (top->next_edge == block->edge_count) {
            aligner->rows[top->block].best = 0;
            aligner->order[aligner->order_count++] = stack[--depth].block;
            continue;
        }
        const struct hw_shape_edge *edge = &block->edges[top->next_edge++];
        if (!edge->odds)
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
    const struct hw_shape *old = aligner->old;
    struct visit *stack = HW_NEED(hw_arena_new(scratch, struct visit, old->block_count));
    HW_EACH_OF (row, aligner->rows, old->block_count)
        row->best = HW_NONE; // until it has its place in the order
    for (uint32_t i = 0; i < old->block_count; i++)
        if (old->blocks[i].runs && !aligner->rows[i].is_ordered)
            order_from(aligner, i, stack);

    HW_EACH_OF (id, aligner->order, aligner->order_count) {
        struct row *row = &aligner->rows[*id];
        uint32_t middle = HW_MAX(aligner->likeness->expected[*id], aligner->width / 2);
        row->first =
            HW_MIN(middle - aligner->width / 2, aligner->new->block_count - aligner->width);
        row->scores = HW_NEED(hw_arena_new(scratch, float, aligner->width + HW_LANES));
        row->worths = HW_NEED(hw_arena_new(scratch, float, aligner->width + HW_LANES));
        row->choices = HW_NEED(hw_arena_new(scratch, uint8_t, aligner->width + HW_LANES));
        row->width = aligner->width;
        row->worths[row->width] = -JUMP;
        hw_likeness_row(aligner->likeness, *id, row->first, aligner->width, row->scores);
    }
    return NULL;
}

hw_error *hw_align(const struct hw_likeness *likeness, uint32_t reach, struct hw_arena *scratch,
                   hw_path_step_vec *steps)
{
    const struct hw_shape *old = likeness->old, *new = likeness->new;
    struct aligner aligner = {
        .likeness = likeness,
        .old = old,
        .new = new,
        .width = HW_MIN(reach, new->block_count),
        .rows = HW_NEED(hw_arena_new(scratch, struct row, old->block_count)),
        .columns = HW_NEED(hw_arena_new(scratch, struct column, new->block_count)),
        .forks = HW_NEED(hw_arena_new(scratch, int32_t, new->block_count + HW_LANES)),
        .order = HW_NEED(hw_arena_new(scratch, uint32_t, old->block_count)),
    };
    set_up_columns(&aligner);
    HW_TRY(set_up_rows(&aligner, scratch));
    aligner.prospects =
        HW_NEED(hw_arena_alloc(scratch, aligner.width + HW_LANES, sizeof *aligner.prospects));
    aligner.former_worths = HW_NEED(hw_arena_new(scratch, float, aligner.width));
    sweep_backward(&aligner);
    steps->count = 0;
    return hw_walk_forward(&aligner, steps);
}
