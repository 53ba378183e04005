// Cuts a draft into blocks, and joins them with edges.
#include "program/cfg/draft.h"

struct former {
    const struct hw_cfg_builder *builder;
    struct hw_cfg_worker *worker;
    struct hw_draft *draft;
    const struct hw_transfer *next, *end; // the transfers that no block has taken yet
    const struct hw_indirect_jump *next_indirect;
    bool gave_up_on_jumps;
};

// Leaves in the worker's LSDA the call sites that have a landing pad in this function.
static hw_error *label_landing_pads(struct former *former)
{
    const struct hw_binary *binary = former->builder->binary;
    struct hw_draft *draft = former->draft;
    struct hw_lsda *lsda = &former->worker->lsda;
    lsda->sites.count = 0;
    if (draft->func->fde == HW_NONE || !binary->fdes.at[draft->func->fde].lsda)
        return NULL;
    HW_TRY(hw_lsda_read(binary->elf, &binary->fdes.at[draft->func->fde], lsda));
    size_t kept = 0;
    HW_EACH (site, &lsda->sites) {
        uint64_t pad = site->landing_pad - draft->func->address;
        if (site->landing_pad && pad >= draft->func->size) { // it is in another fragment
            draft->is_simple = false;
            break;
        }
        if (site->landing_pad && hw_bit(draft->starts, pad)) {
            hw_bit_set(draft->labels, pad);
            lsda->sites.at[kept++] = *site;
        }
    }
    lsda->sites.count = kept;
    return NULL;
}

static bool stays_inside(const struct former *former, const struct hw_transfer *transfer)
{
    const struct hw_func *func = former->draft->func;
    return (transfer->flow == HW_FLOW_BRANCH || transfer->flow == HW_FLOW_JUMP) &&
           transfer->target - func->address < func->size;
}

// Until all blocks are known, an edge holds the offset of its target.
static hw_error *add_edge(struct former *former, uint64_t address)
{
    return hw_vec_push(&former->worker->edges, (uint32_t)(address - former->draft->func->address));
}

static hw_error *add_site(struct former *former, const struct hw_transfer *transfer)
{
    struct hw_cfg_worker *worker = former->worker;
    return hw_vec_push(&worker->sites,
                       {transfer->target, transfer->offset, (uint32_t)worker->blocks.count});
}

static hw_error *add_table_edges(struct former *former, uint64_t address)
{
    const struct hw_cfg_builder *builder = former->builder;
    const struct hw_func *func = former->draft->func;
    struct hw_cfg_worker *worker = former->worker;
    const struct hw_table *table =
        builder->tables.at +
        hw_lower_bound(builder->tables.at, builder->tables.count, address, address);
    while (table->func != former->draft->id)
        table++;
    worker->cases.count = 0;
    for (uint32_t i = 0; i < table->entry_count; i++) {
        uint64_t offset = hw_table_target(builder->binary, table, i) - func->address;
        if (offset < func->size)
            HW_TRY(hw_vec_push(&worker->cases, (uint32_t)offset));
    }
    HW_TRY(hw_sort_distinct(&worker->cases));
    HW_TRY(hw_vec_append(&worker->edges, worker->cases.at, worker->cases.count));
    return hw_vec_push(&worker->jump_tables, {address, table->entry_count,
                                              (uint32_t)worker->blocks.count, table->is_relative});
}

// BOLT checks its guesses once it has blocks, and stops at the first jump that it cannot explain.
static enum hw_exit settle_indirect_jump(struct former *former, const struct hw_indirect_jump *jump,
                                         uint32_t block_offset, bool is_only_block)
{
    if (jump->guess != HW_EXIT_TABLE && is_only_block)
        return HW_EXIT_INDIRECT_TAIL_CALL;
    if (jump->guess != HW_EXIT_INDIRECT_JUMP)
        former->gave_up_on_jumps |= jump->dispatch.start < block_offset;
    else if (!former->gave_up_on_jumps && jump->after_pop > block_offset)
        return HW_EXIT_INDIRECT_TAIL_CALL;
    else
        former->gave_up_on_jumps = true;
    return jump->guess;
}

static hw_error *end_with(struct former *former, const struct hw_transfer *last,
                          struct hw_block *block)
{
    bool is_branch = last->flow == HW_FLOW_BRANCH;
    block->size = last->offset + last->size - block->offset;
    block->dfs_swaps |= (last->flags & HW_INSN_DFS_SWAPS) != 0;
    if (stays_inside(former, last)) {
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
    const struct hw_indirect_jump *jump = former->next_indirect++;
    block->exit = settle_indirect_jump(former, jump, block->offset,
                                       block->offset == 0 && block->size == former->draft->end);
    return block->exit == HW_EXIT_TABLE ? add_table_edges(former, jump->dispatch.address)
                                        : add_site(former, last);
}

// A jump with no label joins a block that ends in a branch, a trap or a tail call.
static bool absorbs_next_jump(const struct former *former, const struct hw_block *block,
                              uint32_t limit)
{
    const struct hw_transfer *next = former->next;
    return (block->exit == HW_EXIT_BRANCH || block->exit == HW_EXIT_TRAP ||
            block->exit == HW_EXIT_TAIL_CALL) &&
           next < former->end && next->offset == block->offset + block->size &&
           next->offset < limit && next->flow == HW_FLOW_JUMP && stays_inside(former, next);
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
    const struct hw_draft *draft = former->draft;
    struct hw_cfg_worker *worker = former->worker;
    uint32_t limit = (uint32_t)hw_bit_next(draft->labels, *offset + 1, draft->end);
    HW_TRY(hw_vec_reserve(&worker->blocks, 1));
    struct hw_block *block = &worker->blocks.at[worker->blocks.count];
    *block = (struct hw_block){
        .offset = *offset,
        .size = limit - *offset,
        .first_edge = (uint32_t)worker->edges.count,
        .is_entry = *offset == 0 || hw_bit(draft->entries, *offset),
    };
    HW_TRY(take_transfers(former, block, limit));

    uint32_t end = block->offset + block->size;
    block->last_offset = (uint32_t)hw_bit_previous(draft->starts, end);
    block->insn_count = (uint32_t)hw_bit_count(draft->starts, block->offset, end);
    // An island may follow the last instruction.
    block->size = HW_MIN(end, block->last_offset + former->builder->binary->arch->max_insn_size) -
                  block->offset;
    bool falls = block->exit == HW_EXIT_FALL || block->exit == HW_EXIT_BRANCH ||
                 block->exit == HW_EXIT_BRANCH_TAIL_CALL;
    block->ends_in_call =
        falls && worker->sites.count && hw_vec_last(&worker->sites)->offset == block->last_offset;

    *offset = (uint32_t)hw_bit_next(draft->starts, end, draft->end);
    if (falls && *offset < draft->end)
        HW_TRY(hw_vec_push(&worker->edges, *offset));
    block->edge_count = (uint32_t)worker->edges.count - block->first_edge;
    worker->blocks.count++;
    return NULL;
}

// `block_ids` is valid only where a block starts, so it is never cleared.
static hw_error *number_edges(struct hw_cfg_worker *worker, uint32_t size)
{
    HW_TRY(hw_vec_reserve(&worker->block_ids, size));
    for (uint32_t i = 0; i < worker->blocks.count; i++)
        worker->block_ids.at[worker->blocks.at[i].offset] = i;
    HW_EACH (target, &worker->edges)
        *target = worker->block_ids.at[*target];
    return NULL;
}

static hw_error *add_throw(struct hw_cfg_worker *worker, struct hw_throw throw)
{
    for (size_t i = worker->throws.count; i-- > 0 && worker->throws.at[i].block == throw.block;)
        if (worker->throws.at[i].pad == throw.pad)
            return NULL;
    return hw_vec_push(&worker->throws, throw);
}

static hw_error *connect_landing_pads(struct former *former)
{
    struct hw_cfg_worker *worker = former->worker;
    uint64_t base = former->draft->func->address;
    HW_EACH (range, &worker->lsda.sites) {
        uint32_t pad = worker->block_ids.at[range->landing_pad - base];
        worker->blocks.at[pad].is_landing_pad = true;
        size_t i =
            hw_lower_bound(worker->sites.at, worker->sites.count, offset, range->start - base);
        for (; i < worker->sites.count && base + worker->sites.at[i].offset < range->end; i++)
            HW_TRY(add_throw(worker, (struct hw_throw){worker->sites.at[i].block, pad}));
    }
    return hw_sort_by(&worker->throws, block);
}

static hw_error *form_all_blocks(struct former *former, struct hw_cfg *cfg)
{
    struct hw_cfg_worker *worker = former->worker;
    worker->blocks.count = worker->edges.count = worker->sites.count = 0;
    worker->throws.count = worker->jump_tables.count = 0;
    HW_TRY(label_landing_pads(former));
    for (uint32_t offset = 0; offset < former->draft->end;)
        HW_TRY(form_block(former, &offset));
    HW_TRY(number_edges(worker, former->draft->end));
    HW_TRY(connect_landing_pads(former));

    cfg->blocks = HW_NEED(hw_arena_copy_vec(&worker->results, &worker->blocks));
    cfg->edges = HW_NEED(hw_arena_copy_vec(&worker->results, &worker->edges));
    cfg->sites = HW_NEED(hw_arena_copy_vec(&worker->results, &worker->sites));
    cfg->throws = HW_NEED(hw_arena_copy_vec(&worker->results, &worker->throws));
    cfg->tables = HW_NEED(hw_arena_copy_vec(&worker->results, &worker->jump_tables));
    cfg->block_count = (uint32_t)worker->blocks.count;
    cfg->edge_count = (uint32_t)worker->edges.count;
    cfg->site_count = (uint32_t)worker->sites.count;
    cfg->throw_count = (uint32_t)worker->throws.count;
    cfg->table_count = (uint32_t)worker->jump_tables.count;
    cfg->is_simple = former->draft->is_simple && !former->gave_up_on_jumps && !cfg->refusal;
    return NULL;
}

static hw_error *list_entries(struct hw_cfg_worker *worker, const struct hw_draft *draft,
                              struct hw_cfg *cfg)
{
    size_t size = draft->func->size, count = hw_bit_count(draft->entries, 1, size);
    uint32_t *entries = HW_NEED(hw_arena_new(&worker->results, uint32_t, count));
    for (size_t at = 0; cfg->entry_count < count;)
        entries[cfg->entry_count++] = (uint32_t)(at = hw_bit_next(draft->entries, at + 1, size));
    cfg->entries = entries;
    return NULL;
}

hw_error *hw_form_blocks(void *context, size_t index, unsigned worker_id)
{
    struct hw_cfg_builder *builder = context;
    struct hw_cfg_worker *worker = &builder->workers[worker_id];
    struct hw_draft *draft = &builder->drafts.at[index];
    hw_review_draft(builder->binary, draft);
    struct hw_cfg *cfg = HW_NEED(hw_arena_new(&worker->results, struct hw_cfg, 1));
    *cfg = (struct hw_cfg){.func = draft->id,
                           .starts = draft->starts,
                           .max_size = draft->max_size,
                           .is_excluded = draft->is_excluded,
                           .refusal = draft->refusal};
    HW_TRY(list_entries(worker, draft, cfg));
    if (!draft->is_broken && draft->refusal != HW_REFUSAL_PLT) {
        struct former former = {builder,
                                worker,
                                draft,
                                draft->transfers,
                                draft->transfers + draft->transfer_count,
                                draft->indirect_jumps};
        HW_TRY(form_all_blocks(&former, cfg));
    }
    builder->cfgs->by_func[draft->id] = cfg;
    return NULL;
}
