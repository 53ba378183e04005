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
    hw_u64_vec branches;                 // scratch: a set of offsets in an original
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
    const struct hw_bolt_cfg *bolt = translator->hashes.view.by_func[copy->func];
    uint32_t number = bolt->is_true ? block : hw_block_at(&bolt->cfg, input_offset);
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

// Sets `branches` to the instructions that lie `lead` bytes into the detours of an original.
static hw_error *mark_detours(struct translator *translator, const struct hw_copy *copy,
                              uint32_t lead)
{
    translator->branches.count = 0;
    HW_TRY(hw_vec_resize(&translator->branches, hw_bit_words(copy->original.size)));
    HW_EACH (offset, &copy->detours)
        hw_bit_set(translator->branches.at, *offset + lead);
    return NULL;
}

static hw_error *add_copy(struct translator *translator, const struct hw_copy *copy)
{
    const struct hw_cfg *cfg = translator->cfgs->by_func[copy->func];
    size_t entered = 0;
    HW_TRY(mark_detours(translator, copy, 0));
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
                  hw_bit(translator->branches.at, insn->origin)))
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

// Adds the other instructions that can be the source of a branch in an original.
static void mark_branches(const struct hw_cfg *cfg, uint64_t *branches)
{
    HW_EACH_OF (site, cfg->sites, cfg->site_count)
        hw_bit_set(branches, site->offset);
    HW_EACH_OF (block, cfg->blocks, cfg->block_count) {
        if (block->exit == HW_EXIT_FALL || block->exit == HW_EXIT_TRAP)
            continue;
        hw_bit_set(branches, hw_branch_offset(cfg, block));
        hw_bit_set(branches, block->last_offset);
    }
}

static hw_error *add_original(struct translator *translator, const struct hw_copy *copy)
{
    const struct hw_cfg *cfg = translator->cfgs->by_func[copy->func];
    HW_TRY(mark_detours(translator, copy, copy->detour_lead));
    uint64_t *branches = translator->branches.at;
    mark_branches(cfg, branches);
    for (uint32_t block = 0; block < cfg->block_count; block++) {
        size_t at = cfg->blocks[block].offset, end = block + 1 < cfg->block_count
                                                         ? cfg->blocks[block + 1].offset
                                                         : copy->original.size;
        HW_TRY(add_block(translator, copy, block, (uint32_t)at));
        while ((at = hw_bit_next(branches, at + 1, end)) < end) {
            uint32_t detour = copy->detour_lead ? hw_detour_at(copy, at) : HW_NONE;
            HW_TRY(add_branch(translator, (uint32_t)at, HW_MIN(detour, (uint32_t)at)));
        }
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
