// Tells what became of the old profile's weight, by function and by block.
#include "program/demangle.h"
#include "remap/state.h"

#include <stdio.h>

static void note_loss(const char *name, double weight, bool is_whole, struct hw_remap_loss *losses)
{
    size_t at = HW_REMAP_LOSSES;
    for (; at > 0 && losses[at - 1].weight < weight; at--)
        if (at < HW_REMAP_LOSSES)
            losses[at] = losses[at - 1];
    if (at == HW_REMAP_LOSSES)
        return;
    HW_SCOPED(hw_buf_free) struct hw_buf text = {0};
    hw_demangle(&text, name, HW_DEMANGLE_NAME);
    losses[at] = (struct hw_remap_loss){.weight = weight, .is_whole = is_whole};
    snprintf(losses[at].name, sizeof losses[at].name, "%s", hw_buf_text(&text));
}

static void add_func(const struct hw_remapping *remapping, uint32_t id,
                     struct hw_remap_stats *stats)
{
    struct hw_old_func *old = &remapping->olds[id];
    double weight = old->weight / remapping->weight, aligned = 0;
    HW_EACH_OF (part, old->block_weights, HW_BLOCK_MATCH_COUNT)
        aligned += *part;
    if (!aligned) {
        bool is_inlined = old->found_inlined > old->weight * 0.75;
        enum hw_block_match match = old->is_unchanged ? HW_BLOCK_BY_UNCHANGED
                                    : is_inlined      ? HW_BLOCK_BY_POSITION
                                                      : HW_BLOCK_BY_NONE;
        if (!old->is_unchanged)
            old->match = is_inlined ? HW_FUNC_BY_INLINED : HW_FUNC_BY_NONE;
        old->block_weights[match] = aligned = old->weight;
        HW_EACH_OF (block, old->graph.blocks, old->graph.block_count)
            old->block_counts[match] += block->runs > 0;
    }
    stats->funcs[old->match].count++;
    stats->funcs[old->match].weight += weight;
    for (size_t i = 0; i < HW_BLOCK_MATCH_COUNT; i++) {
        stats->blocks[i].count += old->block_counts[i];
        stats->blocks[i].weight += weight * old->block_weights[i] / aligned;
    }
    stats->lacked_hashes |= old->graph.lacks_hashes;
    note_loss(hw_profile_name(remapping->profile, id),
              weight * old->block_weights[HW_BLOCK_BY_NONE] / aligned,
              old->match == HW_FUNC_BY_NONE, stats->losses);
}

void hw_summarize_remapping(const struct hw_remapping *remapping, struct hw_remap_stats *stats)
{
    for (uint32_t old = 0; old < remapping->old_count; old++)
        if (remapping->olds[old].weight)
            add_func(remapping, old, stats);
}
