#include "report/as_run.h"

#include "counts/namer.h"
#include "report/analysis/sites.h"

// BOLT passes over the fragments of a function that has no counts itself.
static bool is_passed_over(const struct hw_counts *all, uint32_t func)
{
    const struct hw_binary *binary = all->cfgs->binary;
    uint32_t parent = binary->funcs.at[func].parent;
    return parent != HW_NONE && !binary->arch->bolt_decodes_all && !hw_counts_of(all, parent);
}

bool hw_is_measurable(const struct hw_counts *all, const struct hw_func_counts *counts)
{
    const struct hw_cfg *cfg = counts->cfg;
    if (cfg->block_count == 0 || counts->misfit > 0)
        return false;
    return all->cfgs->binary->is_rewritten ||
           (hw_cfg_known_to_bolt(cfg) && cfg->is_simple && !is_passed_over(all, counts->func));
}

// The block to which `call` leads if it stays within the function, or HW_NONE.
static uint32_t goto_target(const struct hw_func_counts *counts, const struct hw_call_count *call)
{
    bool stays = call->callee == counts->func && call->callee_offset > 0;
    return stays ? hw_block_at(counts->cfg, call->callee_offset) : HW_NONE;
}

bool hw_edge_walk_next(struct hw_edge_walk *walk)
{
    const struct hw_func_counts *counts = walk->counts;
    const struct hw_cfg *cfg = counts->cfg;
    if (walk->next_edge < cfg->edge_count) {
        uint32_t edge = walk->next_edge++;
        while (edge >= cfg->blocks[walk->from].first_edge + cfg->blocks[walk->from].edge_count)
            walk->from++;
        walk->to = cfg->edges[edge];
        walk->count = counts->edges[edge];
        return true;
    }
    while (walk->next_call < counts->call_count) {
        const struct hw_call_count *call = &counts->calls[walk->next_call++];
        walk->from = hw_block_at(cfg, call->offset);
        walk->to = goto_target(counts, call);
        walk->count = (struct hw_edge_count){call->count, call->mispredicts};
        if (walk->to != HW_NONE)
            return true;
    }
    return false;
}

// BOLT's block counts leave out indirect calls and jumps, which may be all that an interpreter has.
static void count_indirect_flow(struct hw_func_counts *counts)
{
    HW_EACH_OF (call, counts->calls, counts->call_count) {
        uint32_t target = goto_target(counts, call);
        if (target != HW_NONE)
            hw_add(&counts->blocks[target].entered, call->count);
    }
    hw_counts_derive(counts);
    HW_EACH_OF (site, counts->cfg->sites, counts->cfg->site_count) {
        uint64_t *executed = &counts->blocks[site->block].executed;
        uint64_t recorded = hw_recorded_calls(counts, site->offset).count;
        *executed = HW_MAX(*executed, recorded);
    }
}

// BOLT lets the count of a block that is a lone nop run on, if nothing has been recorded for it.
static void fall_through_nops(const struct hw_binary *binary, struct hw_func_counts *counts)
{
    const struct hw_cfg *cfg = counts->cfg;
    for (uint32_t id = 0; id < cfg->block_count; id++) {
        const struct hw_block *block = &cfg->blocks[id];
        uint64_t count = counts->blocks[id].executed;
        struct hw_insn insn;
        if (count > 0 && block->insn_count == 1 && block->edge_count == 1 &&
            counts->edges[block->first_edge].count == 0 &&
            hw_cfg_decode(binary, &binary->funcs.at[cfg->func], block->offset, &insn) &&
            insn.flow == HW_FLOW_NOP) {
            counts->edges[block->first_edge].count = count;
            hw_add(&counts->blocks[cfg->edges[block->first_edge]].executed, count);
        }
    }
}

static hw_error *count_entries_from_outside(struct hw_counts *all, const struct hw_profile *profile)
{
    HW_SCOPED(hw_vec_free) hw_u32_vec funcs = {0};
    HW_TRY(hw_find_named_funcs(all->cfgs->binary, profile, &funcs));
    HW_EACH (record, &profile->branches) {
        if (record->from.func != HW_NONE || record->to.func == HW_NONE || record->to.offset != 0)
            continue;
        struct hw_func_counts *callee = hw_counts_of(all, funcs.at[record->to.func]);
        if (callee)
            hw_add(&callee->entered_from_outside, record->count);
    }
    return NULL;
}

hw_error *hw_count_as_run(struct hw_counts *all, const struct hw_profile *profile)
{
    if (all->kind != HW_PROFILE_BRANCHES)
        return NULL;
    HW_EACH (counts, &all->funcs)
        if (all->cfgs->binary->is_rewritten || !hw_is_measurable(all, counts))
            count_indirect_flow(counts);
        else
            fall_through_nops(all->cfgs->binary, counts);
    return count_entries_from_outside(all, profile);
}
