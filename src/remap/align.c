// The old profile is a random walk over the old CFG. A second walker follows it over the new CFG,
// and is paid for standing on a block that looks like the first one's. At each turn it may match
// the two blocks and move on with the first, let an old block go by, pass a new one, or for a high
// price jump anywhere. This is sequence alignment on graphs, and a Markov decision process.
//
// Backward sweeps work out what each pair of places is worth. Forward sweeps then send the counts
// along the best moves. So a block is matched for what comes before and after it as much as for
// itself, and blocks that were duplicated, merged, rotated or unrolled need no special care.
#include "remap/align.h"

#include <math.h>

static const float FORESIGHT = 0.85f; // what the next block's worth counts for now
static const float JUMP = 14.0f;
static const float DROP = 0.8f;
static const float DROP_BRANCH = 0.4f;
static const float PASS = 0.5f;
static const float PASS_SURPRISE = 1.0f; // for each factor of e in the odds against the edge
static const float SKIP_CALL = 1.3f;
static const float SKIP_INSTRUCTION = 0.04f;
static const float SURPRISE = 0.6f;
static const float SAME_SENSE = 0.13f;    // a branch is more likely than not to keep its sense,
static const float CERTAIN_SENSE = 0.85f; // and does if its condition or its successors are the same
static const float SAME_SIDE = 0.1f; // both edges of an old branch may leave a new one by the same
static const float SAME_UNUSED_SIDE = 1.5f;

static const float NOTICEABLE = 1.0f;

enum { MAX_BACKWARD_SWEEPS = 2, FORWARD_SWEEPS = 7, AVERAGED_SWEEPS = 4, MAX_PLACES = 8 };

// Where in the new shape an old block's runs are. HW_NONE is nowhere in particular.
struct spread {
    uint32_t count, places[MAX_PLACES];
    double amounts[MAX_PLACES];
};

enum choice { STRAIGHT, CROSSED, ANY_EDGE, DROPPED };
typedef float by_choice __attribute__((vector_size(4 * sizeof(float)), aligned(4)));

// An old block that ran. Its arrays cover a window of the new blocks.
struct row {
    uint32_t first, width; // of the window
    uint32_t best; // the new block that is worth most
    float *scores;
    float *worths;       // from -JUMP to 0; one more at the end stands for all outside the window
    uint8_t *choices;    // what is best unless the new block is passed
    int changed, valued; // times, to tell whether its successors have changed since
    bool is_ordered;
    struct spread arriving, average;
};

// A new block.
struct column {
    uint32_t degree, next[2];
    uint64_t hash;
    float pass_costs[2], surprises[2];
    float exit_cost; // of passing it and all that follows, to the end of the function
};

struct aligner {
    const struct hw_likeness *likeness;
    const struct hw_shape *old, *new;
    uint32_t width; // of every window
    struct row *rows;
    struct column *columns;
    uint32_t *order, order_count; // of the rows: successors first
    bool has_loops;
    by_choice *prospects; // for the row being valued
    float *former_worths;
    hw_step_vec *steps; // NULL until the last sweep
};

static inline float worth(const struct row *row, uint32_t new)
{
    return row->worths[HW_MIN(new - row->first, row->width)];
}

static float skip_cost(const struct hw_shape_block *block)
{
    return SKIP_CALL * (float)HW_MIN(block->call_count, 2) +
           SKIP_INSTRUCTION * (float)HW_MIN(block->insn_count, 25);
}

// Going on from a new block by the edge that is best for `row`. A table's edges are all alike.
static inline float best_edge(const struct aligner *aligner, const struct row *row, uint32_t new,
                              const float *costs, uint32_t *edge)
{
    const struct column *column = &aligner->columns[new];
    float first = worth(row, column->next[0]) - costs[0];
    float second = worth(row, column->next[1]) - costs[1];
    float best = HW_MAX(first, second);
    *edge = second > first;
    for (uint32_t i = 2; i < column->degree; i++) {
        float other = worth(row, aligner->new->blocks[new].edges[i].target) - costs[0];
        if (other > best) {
            best = other;
            *edge = i;
        }
    }
    return best;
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
        *prospects += odds * (by_choice){nth ? other : taken, nth ? taken : other, any, worth(next, new)};
        new++;
    }
}

// An edge that was never taken leads nowhere, but the block at its end may still be recognised.
static void add_unused_side(const struct aligner *aligner, uint32_t old, uint32_t nth)
{
    const struct hw_shape_edge *edge = &aligner->old->blocks[old].edges[nth];
    uint16_t mnemonics = hw_block_hash_fields(aligner->old->blocks[edge->target].hash).mnemonics;
    for (uint32_t i = 0; i < aligner->width; i++) {
        const struct column *column = &aligner->columns[aligner->rows[old].first + i];
        for (uint32_t side = 0; side < 2 && column->degree == 2; side++)
            if (hw_block_hash_fields(aligner->columns[column->next[side]].hash).mnemonics == mnemonics)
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

    for (uint32_t i = 0; i < aligner->width && (!block->edge_count || aligner->old->has_samples); i++) {
        const struct column *column = &aligner->columns[aligner->rows[old].first + i];
        float rest = aligner->old->has_samples ? 0 : -FORESIGHT * column->exit_cost;
        aligner->prospects[i][ANY_EDGE] = column->degree ? rest : 0;
        aligner->prospects[i][DROPPED] = aligner->old->has_samples ? -INFINITY : rest;
    }
}

// Leaves the worth of each best choice in the row, and returns the greatest.
static float choose(const struct aligner *aligner, uint32_t old)
{
    const struct hw_shape_block *block = &aligner->old->blocks[old];
    struct row *row = &aligner->rows[old];
    float drop_cost = DROP + skip_cost(block) + (block->edge_count > 1 ? DROP_BRANCH : 0);
    float top = -INFINITY, *restrict worths = row->worths;
    const float *scores = row->scores;
    const struct column *columns = &aligner->columns[row->first];
    const by_choice *prospects = aligner->prospects;
    uint8_t *restrict choices = row->choices;
    uint64_t hash = block->hash;
    uint32_t twin_degree = block->edge_count == 2 ? 2 : HW_NONE, best = 0;
    if (block->is_seam)
        drop_cost = 0;

    // No branches here: they could not be predicted.
    for (uint32_t i = 0, width = row->width; i < width; i++) {
        uint64_t unlike = hash ^ columns[i].hash;
        float sense = (float[]){SAME_SENSE, CERTAIN_SENSE}[!(uint32_t)(unlike >> 16) | !(unlike >> 56)];
        unsigned both_branch = columns[i].degree == twin_degree;
        by_choice ways = prospects[i] + (by_choice){sense, -sense, -SAME_SIDE * (float)both_branch, -drop_cost};
        unsigned way = ways[CROSSED] > ways[STRAIGHT];
        way = both_branch & (ways[way] >= ways[ANY_EDGE]) ? way : ANY_EDGE;
        float match = scores[i] + ways[way], drop = ways[DROPPED];
        choices[i] = (uint8_t)(way | DROPPED * (drop > match));
        worths[i] = HW_MAX(match, drop);
        top = HW_MAX(top, worths[i]);
    }
    while (worths[best] < top)
        best++;
    row->best = row->first + best;
    return top;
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
    float top = choose(aligner, old);
    for (uint32_t i = 0; i < aligner->width; i++)
        row->worths[i] = HW_MAX(row->worths[i] - top, -JUMP);
    allow_passing(aligner, row);
    for (uint32_t i = 0; i < aligner->width; i++)
        if (fabsf(row->worths[i] - aligner->former_worths[i]) > NOTICEABLE)
            return true;
    return false;
}

static void sweep_backward(struct aligner *aligner)
{
    int time = 0;
    for (int sweep = 0; sweep < MAX_BACKWARD_SWEEPS; sweep++)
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

// When there is no room, the smallest amount gives way.
static void spread_add(struct spread *spread, uint32_t place, double amount)
{
    uint32_t least = 0;
    for (uint32_t i = 0; i < spread->count; i++) {
        if (spread->places[i] == place) {
            spread->amounts[i] += amount;
            return;
        }
        if (spread->amounts[i] < spread->amounts[least])
            least = i;
    }
    if (spread->count < MAX_PLACES)
        least = spread->count++;
    if (amount > spread->amounts[least]) {
        spread->places[least] = place;
        spread->amounts[least] = amount;
    }
}

static hw_error *note(const struct aligner *aligner, struct hw_step step, enum hw_step_kind kind)
{
    step.kind = kind;
    return aligner->steps ? hw_vec_push(aligner->steps, step) : NULL;
}

// Sends the runs of `step` on to the successors of its old block.
static hw_error *move_on(struct aligner *aligner, struct hw_step step, enum choice choice)
{
    const struct hw_shape_block *block = &aligner->old->blocks[step.old];
    const struct hw_shape_block *new = &aligner->new->blocks[step.new];
    bool is_match = choice != DROPPED;
    HW_TRY(note(aligner, step, is_match ? HW_STEP_MATCH : HW_STEP_DROP));

    double runs = step.amount, left = runs;
    for (uint32_t i = 0; i < block->edge_count; i++) {
        const struct hw_shape_edge *edge = &block->edges[i];
        if (!edge->odds)
            continue;
        struct row *next = &aligner->rows[edge->target];
        uint32_t place = is_match ? HW_NONE : step.new;
        left -= step.amount = runs * edge->odds;
        if (is_match && new->edge_count) {
            step.edge = i ^ (choice == CROSSED);
            if (choice == ANY_EDGE)
                best_edge(aligner, next, step.new, aligner->columns[step.new].surprises,
                          &step.edge);
            step.mispredict_rate = edge->mispredict_rate;
            place = new->edges[step.edge].target;
            HW_TRY(note(aligner, step, HW_STEP_EDGE));
        }
        spread_add(&next->arriving, place, step.amount);
    }
    step.amount = new->edge_count ? left : runs;
    return is_match && step.amount > runs * 1e-6 ? note(aligner, step, HW_STEP_LEAVE) : NULL;
}

// Follows the best moves for runs of an old block that arrive at a new one.
static hw_error *walk(struct aligner *aligner, uint32_t old, uint32_t new, double amount)
{
    const struct row *row = &aligner->rows[old];
    struct hw_step step = {.old = old, .new = new, .amount = amount};
    while (worth(row, step.new) > -JUMP &&
           best_edge(aligner, row, step.new, aligner->columns[step.new].pass_costs, &step.edge) >=
               worth(row, step.new)) {
        HW_TRY(note(aligner, step, HW_STEP_PASS));
        HW_TRY(note(aligner, step, HW_STEP_EDGE));
        step.new = aligner->new->blocks[step.new].edges[step.edge].target;
    }
    if (worth(row, step.new) <= -JUMP)
        step.new = row->best;

    if (aligner->steps)
        step.confidence = 1 / (1 + expf(1 - row->scores[step.new - row->first] / 2));
    return move_on(aligner, step, row->choices[step.new - row->first]);
}

// Where runs start that come from outside: the first block, or else the best way in there is.
static uint32_t find_entry(const struct aligner *aligner, uint32_t old)
{
    if (aligner->old->has_samples)
        return HW_NONE;
    if (aligner->old->blocks[old].position == 0)
        return 0;
    const struct row *row = &aligner->rows[old];
    uint32_t entry = row->best;
    float best = -JUMP / 2;
    for (uint32_t new = HW_MAX(row->first, 1); new < row->first + aligner->width; new ++)
        if (aligner->new->blocks[new].is_entry && worth(row, new) > best)
            best = worth(row, entry = new);
    return entry;
}

// The number of a block's runs is known, so only their shares are taken from `spread`. That is why
// a few sweeps are enough, however often loops turn.
static hw_error *walk_all(struct aligner *aligner, uint32_t old, struct spread spread,
                          bool averages)
{
    double sum = 0;
    HW_EACH_OF (amount, spread.amounts, spread.count)
        sum += *amount;
    for (uint32_t i = 0; i < spread.count; i++) {
        double amount = aligner->old->blocks[old].runs * (spread.amounts[i] / sum);
        if (averages)
            spread_add(&aligner->rows[old].average, spread.places[i], amount);
        if (amount > 0)
            HW_TRY(walk(aligner, old, spread.places[i], amount));
    }
    return NULL;
}

// The last sweeps are averaged, because in an unrolled loop the runs go round and never settle.
static hw_error *sweep_forward(struct aligner *aligner, hw_step_vec *steps)
{
    int sweeps = aligner->has_loops ? FORWARD_SWEEPS : 0;
    for (int sweep = 0; sweep <= sweeps; sweep++) {
        aligner->steps = sweep == sweeps ? steps : NULL;
        for (uint32_t i = aligner->order_count; i-- > 0;) {
            uint32_t old = aligner->order[i];
            struct row *row = &aligner->rows[old];
            struct hw_step entry = {.old = old, .amount = aligner->old->blocks[old].entered};
            if (entry.amount || !row->arriving.count) {
                entry.new = find_entry(aligner, old);
                spread_add(&row->arriving, entry.new, HW_MAX(entry.amount, 1e-9));
                if (entry.amount && entry.new != HW_NONE)
                    HW_TRY(note(aligner, entry, HW_STEP_ENTER));
            }
            struct spread spread = sweep && sweep == sweeps ? row->average : row->arriving;
            row->arriving = (struct spread){0};
            HW_TRY(walk_all(aligner, old, spread, sweep >= sweeps - AVERAGED_SWEEPS));
        }
    }
    return NULL;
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
            column->hash = block->hash;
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
        row->scores = HW_NEED(hw_arena_new(scratch, float, aligner->width));
        row->worths = HW_NEED(hw_arena_new(scratch, float, aligner->width + 1));
        row->choices = HW_NEED(hw_arena_new(scratch, uint8_t, aligner->width));
        row->width = aligner->width;
        row->worths[row->width] = -JUMP;
        hw_likeness_row(aligner->likeness, *id, row->first, aligner->width, row->scores);
    }
    return NULL;
}

hw_error *hw_align(const struct hw_likeness *likeness, uint32_t reach, struct hw_arena *scratch,
                   hw_step_vec *steps)
{
    const struct hw_shape *old = likeness->old, *new = likeness->new;
    struct aligner aligner = {
        .likeness = likeness,
        .old = old,
        .new = new,
        .width = HW_MIN(reach, new->block_count),
        .rows = HW_NEED(hw_arena_new(scratch, struct row, old->block_count)),
        .columns = HW_NEED(hw_arena_new(scratch, struct column, new->block_count)),
        .order = HW_NEED(hw_arena_new(scratch, uint32_t, old->block_count)),
    };
    set_up_columns(&aligner);
    HW_TRY(set_up_rows(&aligner, scratch));
    aligner.prospects = HW_NEED(hw_arena_alloc(scratch, aligner.width, sizeof *aligner.prospects));
    aligner.former_worths = HW_NEED(hw_arena_new(scratch, float, aligner.width));
    sweep_backward(&aligner);
    steps->count = 0;
    return sweep_forward(&aligner, steps);
}
