#include "program/cfg/blocks.h"

hw_error *hw_labels_init(struct hw_labels *labels, const struct hw_binary *binary,
                         const struct hw_disassembly *code, struct hw_arena *arena)
{
    size_t words = hw_bit_words(binary->funcs.at[code->func].size);
    uint64_t *sets = HW_NEED(hw_arena_new(arena, uint64_t, 4 * words));
    *labels = (struct hw_labels){sets, sets + words, sets + 2 * words, sets + 3 * words};
    memcpy(labels->all, code->labels, words * sizeof *sets);
    return NULL;
}

bool hw_labels_are_instructions(const struct hw_labels *labels, const struct hw_binary *binary,
                                const struct hw_disassembly *code)
{
    for (size_t i = 0; i < hw_bit_words(binary->funcs.at[code->func].size); i++)
        if (labels->all[i] & ~code->starts[i])
            return false;
    return true;
}

uint32_t hw_block_start(const struct hw_labels *labels, const struct hw_disassembly *code,
                        const struct hw_transfer *jump)
{
    uint32_t start = 0;
    for (const struct hw_transfer *after = jump; !start && after > code->transfers; after--)
        start = hw_flow_ends_block(after[-1].flow) ? after[-1].offset + after[-1].size : 0;
    for (uint32_t at = start;
         (at = (uint32_t)hw_bit_next(labels->all, at + 1, jump->offset + 1)) <= jump->offset;)
        start = at;
    return start;
}

struct former {
    const struct hw_binary *binary;
    const struct hw_func *func;
    const struct hw_block_plan *plan;
    struct hw_block_former *scratch;
    const struct hw_transfer *next, *end; // the transfers that no block has taken yet
    const struct hw_jump *next_jump;
};

// Until all blocks are known, an edge holds the offset of its target.
static hw_error *add_edge(struct former *former, uint64_t address)
{
    return hw_vec_push(&former->scratch->edges, (uint32_t)(address - former->func->address));
}

static hw_error *add_site(struct former *former, const struct hw_transfer *transfer)
{
    struct hw_block_former *scratch = former->scratch;
    return hw_vec_push(&scratch->sites, {hw_flow_is_direct(transfer->flow) ? transfer->target : 0,
                                         transfer->offset, (uint32_t)scratch->blocks.count});
}

static hw_error *end_with(struct former *former, const struct hw_transfer *last,
                          struct hw_block *block)
{
    bool is_branch = last->flow == HW_FLOW_BRANCH;
    block->size = last->offset + last->size - block->offset;
    if (hw_stays_inside(former->func, last)) {
        bool follows_branch = block->exit == HW_EXIT_BRANCH;
        block->exit = is_branch        ? HW_EXIT_BRANCH
                      : follows_branch ? HW_EXIT_BRANCH_JUMP
                                       : HW_EXIT_JUMP;
        return add_edge(former, last->target);
    }
    if (last->flow == HW_FLOW_RETURN || last->flow == HW_FLOW_TRAP) {
        block->exit = last->flow == HW_FLOW_RETURN ? HW_EXIT_RETURN : HW_EXIT_TRAP;
        return NULL;
    }
    if (last->flow != HW_FLOW_INDIRECT_JUMP) {
        block->exit = is_branch ? HW_EXIT_BRANCH_TAIL_CALL : HW_EXIT_TAIL_CALL;
        return add_site(former, last);
    }
    const struct hw_jump *jump = former->next_jump++;
    block->exit = jump->exit;
    if (jump->exit == HW_EXIT_TABLE || jump->exit == HW_EXIT_JUMP)
        return hw_vec_append(&former->scratch->edges, jump->targets, jump->target_count);
    return add_site(former, last);
}

// A jump with no label joins a block that ends in a branch.
static bool absorbs_next_jump(const struct former *former, const struct hw_block *block,
                              uint32_t limit)
{
    const struct hw_transfer *next = former->next;
    bool is_dead = block->exit == HW_EXIT_TRAP || block->exit == HW_EXIT_TAIL_CALL;
    return (block->exit == HW_EXIT_BRANCH || (is_dead && former->plan->joins_dead_jumps)) &&
           next < former->end && next->offset == block->offset + block->size &&
           next->offset < limit && next->flow == HW_FLOW_JUMP &&
           hw_stays_inside(former->func, next);
}

// Takes the transfers before `limit`, the next label, up to one that ends the block.
static hw_error *take_transfers(struct former *former, struct hw_block *block, uint32_t limit)
{
    while (former->next < former->end && former->next->offset < limit) {
        const struct hw_transfer *transfer = former->next++;
        if (hw_flow_ends_block(transfer->flow)) {
            HW_TRY(end_with(former, transfer, block));
            return absorbs_next_jump(former, block, limit) ? end_with(former, former->next++, block)
                                                           : NULL;
        }
        HW_TRY(add_site(former, transfer));
    }
    return NULL;
}

static hw_error *form_block(struct former *former, uint32_t *offset)
{
    const struct hw_disassembly *code = former->plan->code;
    const struct hw_labels *labels = former->plan->labels;
    struct hw_block_former *scratch = former->scratch;
    uint32_t limit = (uint32_t)hw_bit_next(labels->all, *offset + 1, code->end);
    HW_TRY(hw_vec_reserve(&scratch->blocks, 1));
    struct hw_block *block = &scratch->blocks.at[scratch->blocks.count];
    *block = (struct hw_block){
        .offset = *offset,
        .size = limit - *offset,
        .first_edge = (uint32_t)scratch->edges.count,
        .is_entry = *offset == 0 || hw_bit(labels->entries, *offset),
        .is_address_taken = hw_bit(labels->address_taken, *offset),
        .is_landing_pad = hw_bit(labels->landing_pads, *offset),
    };
    HW_TRY(take_transfers(former, block, limit));

    uint32_t end = block->offset + block->size;
    block->last_offset = (uint32_t)hw_bit_previous(code->starts, end);
    block->insn_count = (uint32_t)hw_bit_count(code->starts, block->offset, end);
    // An island may follow the last instruction.
    block->size =
        HW_MIN(end, block->last_offset + former->binary->arch->max_insn_size) - block->offset;
    bool falls = block->exit == HW_EXIT_FALL || block->exit == HW_EXIT_BRANCH ||
                 block->exit == HW_EXIT_BRANCH_TAIL_CALL;
    block->ends_in_call =
        falls && scratch->sites.count && hw_vec_last(&scratch->sites)->offset == block->last_offset;

    *offset = (uint32_t)hw_bit_next(code->starts, end, code->end);
    if (falls && *offset < code->end)
        HW_TRY(hw_vec_push(&scratch->edges, *offset));
    block->edge_count = (uint32_t)scratch->edges.count - block->first_edge;
    scratch->blocks.count++;
    return NULL;
}

// `block_ids` is valid only where a block starts, so it is never cleared.
static hw_error *number_edges(struct hw_block_former *scratch, uint32_t size)
{
    HW_TRY(hw_vec_reserve(&scratch->block_ids, size));
    for (uint32_t i = 0; i < scratch->blocks.count; i++)
        scratch->block_ids.at[scratch->blocks.at[i].offset] = i;
    HW_EACH (target, &scratch->edges)
        *target = scratch->block_ids.at[*target];
    return NULL;
}

static hw_error *add_throw(struct hw_block_former *scratch, struct hw_throw throw)
{
    for (size_t i = scratch->throws.count; i-- > 0 && scratch->throws.at[i].block == throw.block;)
        if (scratch->throws.at[i].pad == throw.pad)
            return NULL;
    return hw_vec_push(&scratch->throws, throw);
}

static hw_error *connect_landing_pads(struct former *former)
{
    struct hw_block_former *scratch = former->scratch;
    uint64_t base = former->func->address;
    const struct hw_disassembly *code = former->plan->code;
    HW_EACH_OF (range, code->call_sites, code->call_site_count) {
        uint64_t offset = range->landing_pad - base;
        if (offset >= code->end || !hw_bit(former->plan->labels->landing_pads, offset))
            continue;
        uint32_t pad = scratch->block_ids.at[offset];
        size_t i =
            hw_lower_bound(scratch->sites.at, scratch->sites.count, offset, range->start - base);
        for (; i < scratch->sites.count && base + scratch->sites.at[i].offset < range->end; i++)
            HW_TRY(add_throw(scratch, (struct hw_throw){scratch->sites.at[i].block, pad}));
    }
    return hw_sort_by(&scratch->throws, block);
}

hw_error *hw_form_blocks(struct hw_block_former *scratch, const struct hw_binary *binary,
                         const struct hw_block_plan *plan, struct hw_arena *arena,
                         struct hw_cfg *cfg)
{
    const struct hw_disassembly *code = plan->code;
    struct former former = {
        binary,          &binary->funcs.at[code->func],          plan,       scratch,
        code->transfers, code->transfers + code->transfer_count, plan->jumps};
    scratch->blocks.count = scratch->edges.count = scratch->sites.count = scratch->throws.count = 0;
    for (uint32_t offset = 0; offset < code->end;)
        HW_TRY(form_block(&former, &offset));
    HW_TRY(number_edges(scratch, code->end));
    HW_TRY(connect_landing_pads(&former));

    cfg->blocks = HW_NEED(hw_arena_copy_vec(arena, &scratch->blocks));
    cfg->edges = HW_NEED(hw_arena_copy_vec(arena, &scratch->edges));
    cfg->sites = HW_NEED(hw_arena_copy_vec(arena, &scratch->sites));
    cfg->throws = HW_NEED(hw_arena_copy_vec(arena, &scratch->throws));
    cfg->block_count = (uint32_t)scratch->blocks.count;
    cfg->edge_count = (uint32_t)scratch->edges.count;
    cfg->site_count = (uint32_t)scratch->sites.count;
    cfg->throw_count = (uint32_t)scratch->throws.count;
    return NULL;
}

void hw_block_former_free(struct hw_block_former *scratch)
{
    hw_vec_free(&scratch->blocks);
    hw_vec_free(&scratch->edges);
    hw_vec_free(&scratch->block_ids);
    hw_vec_free(&scratch->sites);
    hw_vec_free(&scratch->throws);
}
