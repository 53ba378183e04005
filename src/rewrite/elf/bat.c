// Writes the table that translates a profile of the output back to the input. To BAT, the copy is
// the function and the original is its cold fragment, in which every offset stands for itself.
#include "rewrite/plan.h"

struct translator {
    const struct hw_hashes *hashes;
    struct hw_bat bat;
    HW_VEC(struct hw_bat_entry) entries; // of the fragment at hand
};

static void translator_free(struct translator *translator)
{
    hw_bat_free(&translator->bat);
    hw_vec_free(&translator->entries);
}

static hw_error *add_block(struct translator *translator, const struct hw_body *body,
                           uint32_t block, uint32_t output_offset)
{
    uint32_t input_offset = body->layout->counts->cfg->blocks[block].offset;
    return hw_vec_push(&translator->entries,
                       {output_offset, input_offset, block,
                        translator->hashes->by_func[body->func].blocks[block]});
}

// The first instruction of a block has the block's entry alone.
static hw_error *add_branch(struct translator *translator, uint32_t output_offset,
                            uint32_t input_offset)
{
    if (hw_vec_last(&translator->entries)->output_offset == output_offset)
        return NULL;
    return hw_vec_push(&translator->entries, {output_offset, input_offset, HW_NONE});
}

static hw_error *end_fragment(struct translator *translator, struct hw_bat_fragment fragment)
{
    fragment.entries = HW_NEED(hw_arena_copy_vec(&translator->bat.arena, &translator->entries));
    fragment.entry_count = (uint32_t)translator->entries.count;
    translator->entries.count = 0;
    return hw_vec_push(&translator->bat.fragments, fragment);
}

static hw_error *add_copy(struct translator *translator, const struct hw_body *body)
{
    const struct hw_cfg *cfg = body->layout->counts->cfg;
    uint32_t position = 0;
    HW_EACH (step, &body->steps) {
        for (; position < body->block_offsets.count &&
               body->block_offsets.at[position] == step->offset;
             position++)
            HW_TRY(add_block(translator, body, body->layout->blocks[position], step->offset));
        // llvm-bolt wants a branch to come from one, or else from the start of a block.
        if (step->kind == HW_OP_JUMP && !step->is_transfer)
            HW_TRY(add_branch(translator, step->offset,
                              cfg->blocks[body->layout->blocks[position - 1]].offset));
        else if (step->is_transfer || hw_sorted_has(&body->detours, step->origin))
            HW_TRY(add_branch(translator, step->offset, step->origin));
    }
    HW_SCOPED(hw_vec_free) hw_u32_vec secondaries = {0};
    HW_EACH_OF (block, cfg->blocks, cfg->block_count)
        if (block->is_entry && block->offset)
            HW_TRY(hw_vec_push(&secondaries, block->offset));
    return end_fragment(
        translator,
        (struct hw_bat_fragment){
            .address = body->address,
            .parent = HW_NONE,
            .hash = translator->hashes->by_func[body->func].function,
            .block_count = cfg->block_count,
            .secondary_count = (uint32_t)secondaries.count,
            .secondaries = HW_NEED(hw_arena_copy_vec(&translator->bat.arena, &secondaries)),
        });
}

static hw_error *add_original(struct translator *translator, const struct hw_body *body)
{
    const struct hw_cfg *cfg = body->layout->counts->cfg;
    uint32_t block = 0, detour = 0;
    HW_EACH (op, &body->ops) {
        if (block < cfg->block_count && cfg->blocks[block].offset == op->offset)
            HW_TRY(add_block(translator, body, block++, op->offset));
        bool is_detour = detour < body->detours.count && body->detours.at[detour] == op->offset;
        detour += is_detour;
        if (is_detour || op->kind > HW_OP_NOP)
            HW_TRY(add_branch(translator, op->offset, op->offset));
    }
    const struct hw_bat *bat = &translator->bat;
    uint32_t parent =
        (uint32_t)hw_rank(bat->fragments.at, bat->hot_count, address, body->address) - 1;
    return end_fragment(translator, (struct hw_bat_fragment){body->code.address, parent});
}

// In the order of their addresses in the input.
static hw_error *list_moved(const struct hw_plan *plan, hw_u32_vec *funcs)
{
    HW_EACH_MOVED (body, plan)
        HW_TRY(hw_vec_push(funcs, body->func));
    return hw_sort_numbers(funcs);
}

hw_error *hw_hash_originals(struct hw_plan *plan)
{
    HW_SCOPED(hw_vec_free) hw_u32_vec funcs = {0};
    HW_TRY(list_moved(plan, &funcs));
    return hw_hashes_compute(&plan->hashes, plan->cfgs, funcs.at, funcs.count, plan->env);
}

hw_error *hw_make_bat(struct hw_plan *plan)
{
    HW_SCOPED(translator_free) struct translator translator = {&plan->hashes};
    HW_SCOPED(hw_vec_free) hw_u32_vec funcs = {0};
    HW_TRY(list_moved(plan, &funcs));
    HW_EACH_MOVED (body, plan)
        HW_TRY(add_copy(&translator, body));
    translator.bat.hot_count = translator.bat.fragments.count;
    HW_EACH (func, &funcs)
        HW_TRY(add_original(&translator, &plan->bodies.at[plan->body_of[*func]]));
    hw_hashes_free(&plan->hashes);
    hw_bat_write(&translator.bat, &plan->bat_section);
    return NULL;
}
