// The second half of alignment. The runs of an old block may arrive at several new ones, depending
// on where they come from; each share follows its own best moves and arrives at the successors.
#include "remap/blocks/aligner.h"

enum { FORWARD_SWEEPS = 3, AVERAGED_SWEEPS = 2 };

// When there is no room, the smallest amount gives way.
static void distribute(struct distribution *distribution, uint32_t block, double amount)
{
    uint32_t least = 0;
    for (uint32_t i = 0; i < distribution->count; i++) {
        if (distribution->blocks[i] == block) {
            distribution->amounts[i] += amount;
            return;
        }
        if (distribution->amounts[i] < distribution->amounts[least])
            least = i;
    }
    if (distribution->count < MAX_BLOCKS)
        least = distribution->count++;
    if (amount > distribution->amounts[least]) {
        distribution->blocks[least] = block;
        distribution->amounts[least] = amount;
    }
}

static hw_error *add_step(const struct aligner *aligner, struct hw_path_step step,
                          enum hw_path_step_kind kind)
{
    step.kind = kind;
    return aligner->steps ? hw_vec_push(aligner->steps, step) : NULL;
}

// Sends the runs of `step` on to the successors of its old block.
static hw_error *move_on(struct aligner *aligner, struct hw_path_step step, enum choice choice)
{
    const struct hw_graph_block *block = &aligner->old->blocks[step.old];
    const struct hw_graph_block *new = &aligner->new->blocks[step.new];
    bool is_match = choice != DROPPED;
    HW_TRY(add_step(aligner, step, is_match ? HW_STEP_MATCH : HW_STEP_DROP));

    double runs = step.amount, left = runs;
    for (uint32_t i = 0; i < block->edge_count; i++) {
        const struct hw_graph_edge *edge = &block->edges[i];
        if (!edge->prob)
            continue;
        struct row *next = &aligner->rows[edge->target];
        uint32_t target = is_match ? HW_NONE : step.new;
        left -= step.amount = runs * edge->prob;
        if (is_match && new->edge_count) {
            step.edge = i ^ (choice == CROSSED);
            if (choice == ANY_EDGE)
                best_edge(aligner, next, step.new, aligner->columns[step.new].edge_costs,
                          &step.edge);
            step.mispredict_rate = edge->mispredict_rate;
            target = new->edges[step.edge].target;
            HW_TRY(add_step(aligner, step, HW_STEP_EDGE));
        }
        distribute(&next->arriving, target, step.amount);
    }
    step.amount = new->edge_count ? left : runs;
    return is_match && step.amount > runs * 1e-6 ? add_step(aligner, step, HW_STEP_LEAVE) : NULL;
}

// Follows the best moves for runs of an old block that arrive at a new one.
static hw_error *walk(struct aligner *aligner, uint32_t old, uint32_t new, double amount)
{
    const struct row *row = &aligner->rows[old];
    struct hw_path_step step = {.old = old, .new = new, .amount = amount};
    while (value_at(row, step.new) > -JUMP &&
           best_edge(aligner, row, step.new, aligner->columns[step.new].pass_costs, &step.edge) >=
               value_at(row, step.new)) {
        HW_TRY(add_step(aligner, step, HW_STEP_PASS));
        HW_TRY(add_step(aligner, step, HW_STEP_EDGE));
        step.new = aligner->new->blocks[step.new].edges[step.edge].target;
    }
    if (value_at(row, step.new) <= -JUMP)
        step.new = row->best;
    return move_on(aligner, step, row->choices[step.new - row->first]);
}

// Where runs start that come from outside: the first block, or else the best way in there is.
static uint32_t find_entry(const struct aligner *aligner, uint32_t old)
{
    if (aligner->old->has_samples)
        return HW_NONE;
    if (old == 0 && aligner->old->blocks[old].position == 0) // in fdata, positions are coarse
        return 0;
    const struct row *row = &aligner->rows[old];
    uint32_t entry = row->best;
    float best = -JUMP / 2;
    for (uint32_t new = HW_MAX(row->first, 1); new < row->first + aligner->width; new ++)
        if (aligner->new->blocks[new].is_entry && value_at(row, new) > best)
            best = value_at(row, entry = new);
    return entry;
}

// The number of a block's runs is known, so only their shares are taken from `distribution`. That
// is why a few sweeps are enough, however often loops turn.
static hw_error *walk_all(struct aligner *aligner, uint32_t old, struct distribution distribution,
                          bool averages)
{
    double sum = 0;
    HW_EACH_OF (amount, distribution.amounts, distribution.count)
        sum += *amount;
    for (uint32_t i = 0; i < distribution.count; i++) {
        double amount = aligner->old->blocks[old].runs * (distribution.amounts[i] / sum);
        if (averages)
            distribute(&aligner->rows[old].average, distribution.blocks[i], amount);
        if (amount > 0)
            HW_TRY(walk(aligner, old, distribution.blocks[i], amount));
    }
    return NULL;
}

// The last sweeps are averaged, because in an unrolled loop the runs go round and never come to
// rest.
hw_error *hw_align_trace_back(struct aligner *aligner, hw_path_step_vec *steps)
{
    int sweeps = aligner->has_loops ? FORWARD_SWEEPS : 0;
    for (int sweep = 0; sweep <= sweeps; sweep++) {
        aligner->steps = sweep == sweeps ? steps : NULL;
        for (uint32_t i = aligner->order_count; i-- > 0;) {
            uint32_t old = aligner->order[i];
            struct row *row = &aligner->rows[old];
            struct hw_path_step entry = {.old = old, .amount = aligner->old->blocks[old].entered};
            if (entry.amount || !row->arriving.count) {
                entry.new = find_entry(aligner, old);
                distribute(&row->arriving, entry.new, HW_MAX(entry.amount, 1e-9));
                if (entry.amount && entry.new != HW_NONE)
                    HW_TRY(add_step(aligner, entry, HW_STEP_ENTER));
            }
            struct distribution distribution =
                sweep && sweep == sweeps ? row->average : row->arriving;
            row->arriving = (struct distribution){0};
            HW_TRY(walk_all(aligner, old, distribution, sweep >= sweeps - AVERAGED_SWEEPS));
        }
    }
    return NULL;
}
