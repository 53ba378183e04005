// A copy is of use only if execution gets there: by a direct transfer, by a pointer, or by a jump
// that replaces an instruction of the original. Where instructions are too short for such a jump, a
// call through a pointer stays in the original, and so the function is better left alone.
#include "rewrite/analyze/analyzer.h"

// A walk through the hot blocks of an original, which ends wherever a jump leads to the copy.
struct walk {
    hw_u32_vec arrivals; // by block: the edges by which the walk comes there; HW_NONE if it ends
    hw_u32_vec reached, peeled;
    bool escapes;
};

static void walk_free(struct walk *walk)
{
    hw_vec_free(&walk->arrivals);
    hw_vec_free(&walk->reached);
    hw_vec_free(&walk->peeled);
}

static hw_error *walk_original(const struct hw_analysis *analysis, const struct hw_body *body,
                               struct walk *walk)
{
    const struct hw_cfg *cfg = body->layout->counts->cfg;
    HW_TRY(hw_vec_resize(&walk->arrivals, cfg->block_count));
    HW_EACH (arrivals, &walk->arrivals)
        *arrivals = HW_NONE;
    HW_EACH (block, &body->hot_blocks) {
        if (hw_detour_site(analysis, body, &cfg->blocks[*block]))
            walk->escapes = true;
        else
            walk->arrivals.at[*block] = 0;
    }
    HW_TRY(hw_vec_push(&walk->reached, 0));
    for (size_t i = 0; i < walk->reached.count; i++) {
        const struct hw_block *block = &cfg->blocks[walk->reached.at[i]];
        HW_EACH_OF (to, cfg->edges + block->first_edge, block->edge_count)
            if (walk->arrivals.at[*to] != HW_NONE && walk->arrivals.at[*to]++ == 0 && *to != 0)
                HW_TRY(hw_vec_push(&walk->reached, *to));
    }
    return NULL;
}

// Peels off the blocks that nothing leads to any more. What remains is a loop.
static hw_error *find_loop(const struct hw_cfg *cfg, struct walk *walk, bool *loops)
{
    if (walk->arrivals.at[0] == 0)
        HW_TRY(hw_vec_push(&walk->peeled, 0));
    for (size_t i = 0; i < walk->peeled.count; i++) {
        const struct hw_block *block = &cfg->blocks[walk->peeled.at[i]];
        HW_EACH_OF (to, cfg->edges + block->first_edge, block->edge_count)
            if (walk->arrivals.at[*to] != HW_NONE && --walk->arrivals.at[*to] == 0)
                HW_TRY(hw_vec_push(&walk->peeled, *to));
    }
    *loops = walk->peeled.count < walk->reached.count;
    return NULL;
}

static hw_error *check_body(const struct hw_analyzer *analyzer, struct hw_body *body)
{
    const struct hw_cfg *cfg = body->layout->counts->cfg;
    if (hw_detour_site(analyzer->analysis, body, &cfg->blocks[0]))
        return NULL;
    HW_SCOPED(walk_free) struct walk walk = {0};
    bool loops;
    HW_TRY(walk_original(analyzer->analysis, body, &walk));
    HW_TRY(find_loop(cfg, &walk, &loops));
    if (loops || (!walk.escapes && hw_address_set_has(&analyzer->referenced, body->code.address)))
        body->skip = HW_SKIP_NO_ROOM;
    return NULL;
}

hw_error *hw_check_ways_in(struct hw_analyzer *analyzer)
{
    struct hw_analysis *analysis = analyzer->analysis;
    HW_SCOPED(hw_vec_free) hw_u64_vec called = {0};
    HW_TRY(hw_vec_resize(&called, hw_bit_words(analyzer->code_end)));
    HW_EACH (transfer, &analysis->transfers)
        if (!hw_bit(called.at, transfer->target) && !hw_is_frozen(analysis, transfer->site))
            hw_bit_set(called.at, transfer->target);
    HW_EACH (body, &analysis->bodies)
        if (hw_body_moves(body) && !body->takes_address && !hw_bit(called.at, body->code.address) &&
            !body->layout->is_whole) // an entry patch needs less room than a detour
            HW_TRY(check_body(analyzer, body));
    return NULL;
}
