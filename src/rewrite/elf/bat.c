// Writes the table that translates a profile of the output back to the input. To BAT, the copy is
// the function and the original is its cold fragment, in which every offset stands for itself.
#include "program/bat.h"
#include "bolt/hash.h"
#include "rewrite/elf/tables.h"

struct translator {
    const struct hw_cfgs *cfgs;
    struct hw_hashes hashes;
    struct hw_bat bat;
    HW_VEC(struct hw_bat_entry) entries; // of the fragment at hand
    hw_u32_vec branches;                 // scratch
};

static void translator_free(struct translator *translator)
{
    hw_bat_free(&translator->bat);
    hw_vec_free(&translator->entries);
    hw_vec_free(&translator->branches);
    hw_hashes_free(&translator->hashes);
}

static hw_error *add_block(struct translator *translator, const struct hw_copy *copy,
                           uint32_t block, uint32_t output_offset)
{
    uint32_t input_offset = translator->cfgs->by_func[copy->func]->blocks[block].offset;
    uint32_t number = hw_block_at(&translator->hashes.view.by_func[copy->func]->cfg, input_offset);
    return hw_vec_push(&translator->entries,
                       {output_offset, input_offset, number,
                        translator->hashes.by_func[copy->func].blocks[block]});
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

static hw_error *add_copy(struct translator *translator, const struct hw_copy *copy)
{
    const struct hw_cfg *cfg = translator->cfgs->by_func[copy->func];
    size_t entered = 0;
    HW_EACH (insn, &copy->insns) {
        for (; entered < copy->blocks.count && copy->blocks.at[entered].offset == insn->offset;
             entered++)
            if (copy->blocks.at[entered].part == HW_PART_FIRST)
                HW_TRY(add_block(translator, copy, copy->blocks.at[entered].block, insn->offset));
        // BAT cannot name another function, so all of an inlined call stands for its site.
        const struct hw_copied_block *block = &copy->blocks.at[entered - 1];
        if (insn->inlined ? insn->role != HW_ROLE_PLAIN || block->offset == insn->offset
                          : block->part != HW_PART_FIRST && block->offset == insn->offset &&
                                (insn->role != HW_ROLE_JUMP || block->part == HW_PART_RARE))
            HW_TRY(add_branch(translator, insn->offset, insn->origin));
        // llvm-bolt wants a branch to come from one, or else from the start of a block.
        else if (insn->role == HW_ROLE_JUMP)
            HW_TRY(add_branch(translator, insn->offset, cfg->blocks[block->block].offset));
        else if (!insn->inlined &&
                 (insn->role == HW_ROLE_TRANSFER || insn->role == HW_ROLE_GUARDED ||
                  hw_sorted_has(&copy->detours, insn->origin)))
            HW_TRY(add_branch(translator, insn->offset, insn->origin));
    }
    const struct hw_bolt_cfg *bolt = translator->hashes.view.by_func[copy->func];
    return end_fragment(
        translator,
        (struct hw_bat_fragment){
            .address = copy->address,
            .parent = HW_NONE,
            .hash = translator->hashes.by_func[copy->func].function,
            .block_count = bolt->cfg.block_count,
            .secondary_count = bolt->entry_count,
            .secondaries = HW_NEED(hw_arena_copy(&translator->bat.arena, bolt->entries,
                                                 bolt->entry_count, sizeof *bolt->entries)),
        });
}

// The offsets of the instructions that can be the source of a branch in an original.
static hw_error *list_branches(const struct hw_cfg *cfg, const struct hw_copy *copy,
                               hw_u32_vec *branches)
{
    branches->count = 0;
    HW_TRY(hw_vec_append(branches, copy->detours.at, copy->detours.count));
    HW_EACH_OF (site, cfg->sites, cfg->site_count)
        HW_TRY(hw_vec_push(branches, site->offset));
    HW_EACH_OF (block, cfg->blocks, cfg->block_count) {
        if (block->exit == HW_EXIT_FALL || block->exit == HW_EXIT_TRAP)
            continue;
        HW_TRY(hw_vec_push(branches, hw_branch_offset(cfg, block)));
        HW_TRY(hw_vec_push(branches, block->last_offset));
    }
    return hw_sort_distinct(branches);
}

static hw_error *add_original(struct translator *translator, const struct hw_copy *copy)
{
    const struct hw_cfg *cfg = translator->cfgs->by_func[copy->func];
    const hw_u32_vec *branches = &translator->branches;
    HW_TRY(list_branches(cfg, copy, &translator->branches));
    size_t next = 0;
    for (uint32_t block = 0; block < cfg->block_count; block++) {
        uint32_t end = block + 1 < cfg->block_count ? cfg->blocks[block + 1].offset : UINT32_MAX;
        HW_TRY(add_block(translator, copy, block, cfg->blocks[block].offset));
        for (; next < branches->count && branches->at[next] < end; next++)
            HW_TRY(add_branch(translator, branches->at[next], branches->at[next]));
    }
    const struct hw_bat *bat = &translator->bat;
    uint32_t parent =
        (uint32_t)hw_rank(bat->fragments.at, bat->hot_count, address, copy->address) - 1;
    return end_fragment(translator, (struct hw_bat_fragment){copy->original.address, parent});
}

hw_error *hw_make_bat(const struct hw_cfgs *cfgs, const struct hw_address_map *map,
                      const struct hw_env *env, struct hw_buf *section)
{
    HW_SCOPED(translator_free) struct translator translator = {cfgs};
    HW_SCOPED(hw_vec_free) hw_u32_vec funcs = {0};
    HW_EACH (copy, &map->copies)
        HW_TRY(hw_vec_push(&funcs, copy->func));
    HW_TRY(hw_sort_numbers(&funcs));
    HW_TRY(hw_hashes_compute(&translator.hashes, cfgs, funcs.at, funcs.count, env));
    HW_EACH (copy, &map->copies)
        HW_TRY(add_copy(&translator, copy));
    translator.bat.hot_count = translator.bat.fragments.count;
    HW_EACH (func, &funcs)
        HW_TRY(add_original(&translator, &map->copies.at[map->copy_of.at[*func]]));
    hw_bat_write(&translator.bat, section);
    return NULL;
}
