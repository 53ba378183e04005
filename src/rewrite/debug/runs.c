// Reduces the address map to runs.
//
// What has taken the place of a call stands for the call's last byte: inlined code, a call that
// leaves that, and both calls behind a guard. Debuggers describe a caller by that byte.
#include "rewrite/backend.h"
#include "rewrite/debug/moves.h"

// Takes one block after another, of a copy or of the code that is inlined for one call.
struct reducer {
    struct hw_moves *moves;
    const struct hw_cfgs *cfgs;
    const struct hw_copy *copy;
    const struct hw_cfg *cfg; // of the last of `moves->funcs`
    uint32_t reached, end;    // offsets in the original's block
    uint32_t lead;            // the size of added code that belongs to the next instruction
    uint32_t call;            // the offset of the call that is being inlined, or HW_NONE
};

static struct hw_moved_func *func_of(const struct reducer *it)
{
    return hw_vec_last(&it->moves->funcs);
}

static bool continues(const struct hw_run *last, const struct hw_run *run)
{
    return hw_run_is_copied(last) && !last->is_inlined && !run->is_inlined &&
           last->input + last->input_size == run->input &&
           last->output + last->output_size == run->output && run->input_size == run->output_size;
}

// The run's input and output are offsets.
static hw_error *add_run(struct reducer *it, struct hw_run run)
{
    struct hw_moved_func *func = func_of(it);
    struct hw_run *last = func->run_count ? hw_vec_last(&it->moves->runs) : NULL;
    run.input += func->input;
    run.output += it->copy->address;
    func->output_size = (uint32_t)(run.output + run.output_size - func->output);
    if (last && continues(last, &run)) {
        last->input_size += run.input_size;
        last->output_size += run.output_size;
        return NULL;
    }
    func->run_count++;
    return hw_vec_push(&it->moves->runs, run);
}

// What has not been reached in the block before `end` was dropped, and stands at `output`.
static hw_error *drop_until(struct reducer *it, uint32_t end, uint32_t output)
{
    uint32_t start = it->reached;
    if (start >= end || end > it->end)
        return NULL;
    it->reached = end;
    return add_run(it, (struct hw_run){start, output, end - start});
}

static uint32_t original_end(const struct reducer *it, uint32_t origin)
{
    uint32_t limit = origin < it->end ? it->end : func_of(it)->input_size;
    while (++origin < limit && !hw_bit(it->cfg->starts, origin))
        continue;
    return origin;
}

// What is dropped after it, up to `dropped_end`, stands before it, as it runs as often.
static hw_error *add_insn(struct reducer *it, const struct hw_copied_insn *insn, uint32_t origin,
                          uint32_t dropped_end)
{
    struct hw_run run = {origin, insn->offset - it->lead, 0, it->lead + insn->size};
    it->lead = 0;
    if (insn->role != HW_ROLE_JUMP && insn->role != HW_ROLE_ADDED) {
        HW_TRY(drop_until(it, origin, (uint32_t)run.output));
        it->reached = HW_MAX(it->reached, original_end(it, origin));
        run.input_size = original_end(it, origin) - origin - (insn->role == HW_ROLE_GUARD);
    }
    HW_TRY(drop_until(it, dropped_end, (uint32_t)run.output));
    return add_run(it, run);
}

static bool is_inlined(const struct hw_copied_insn *insn)
{
    return insn->inlined && insn->role != HW_ROLE_RESUME;
}

// The instructions from `first` to `last` stand for the call at their origin.
static hw_error *add_for_call(struct reducer *it, const struct hw_copied_insn *first,
                              const struct hw_copied_insn *last)
{
    uint32_t last_byte = original_end(it, first->origin) - 1;
    HW_TRY(drop_until(it, last_byte, first->offset));
    it->reached = HW_MAX(it->reached, last_byte + 1);
    return add_run(it,
                   (struct hw_run){last_byte, first->offset, 1,
                                   last->offset + last->size - first->offset, is_inlined(first)});
}

static hw_error *begin_inlined_call(struct reducer *it, const struct hw_copied_insn *insn,
                                    const struct hw_func *callee)
{
    struct hw_moved_func *caller = func_of(it);
    it->call = insn->origin;
    caller->call_count++;
    HW_TRY(hw_vec_push(&it->moves->calls, {caller->input + original_end(it, insn->origin) - 1}));
    return hw_vec_push(
        &hw_vec_last(&it->moves->calls)->callee.funcs,
        {callee->address, it->copy->address + insn->offset, callee->size, .is_inlined = true});
}

// A callee's block has no code left if it was a return or a jump. Such successors of `block` stand
// before its last instruction, because the next may be the caller's.
static hw_error *drop_successors(struct reducer *it, const struct hw_block *block, uint32_t output)
{
    const struct hw_copy *copy = it->copy;
    const struct hw_copied_block *part =
        copy->blocks.at + hw_rank(copy->blocks.at, copy->blocks.count, offset, output);
    for (; part < hw_vec_last(&copy->blocks) && part->part == HW_PART_MORE; part++) {
        uint32_t id = part->offset == part[1].offset
                          ? hw_block_starting_at(it->cfg, part->input - func_of(it)->input)
                          : HW_NONE;
        if (id != HW_NONE &&
            hw_edge_between(it->cfg, (uint32_t)(block - it->cfg->blocks), id) != HW_NONE)
            HW_TRY(add_run(
                it, (struct hw_run){it->cfg->blocks[id].offset, output, it->cfg->blocks[id].size}));
    }
    return NULL;
}

// Takes what is left of one block of a callee, and moves `*next` past it.
static hw_error *add_inlined_block(struct reducer *it, const struct hw_copied_insn **next,
                                   const struct hw_copied_insn *end)
{
    const struct hw_copied_insn *first = *next, *last = first;
    uint32_t id = hw_func_at(it->cfgs->binary, first->inlined);
    const struct hw_func *callee = &it->cfgs->binary->funcs.at[id];
    if (first->origin != it->call)
        HW_TRY(begin_inlined_call(it, first, callee));
    struct reducer inner = {&hw_vec_last(&it->moves->calls)->callee, it->cfgs, it->copy,
                            it->cfgs->by_func[id]};
    const struct hw_block *block =
        &inner.cfg->blocks[hw_block_at(inner.cfg, first->inlined - callee->address)];
    if (first->role != HW_ROLE_JUMP) {
        inner.reached = block->offset;
        inner.end = block->offset + block->size;
    }
    while (last + 1 < end && is_inlined(last + 1) && last[1].origin == first->origin &&
           last->role != HW_ROLE_JUMP &&
           (last[1].role == HW_ROLE_JUMP ||
            (last[1].inlined > last->inlined && last[1].inlined < callee->address + inner.end)))
        last++;
    HW_TRY(add_for_call(it, first, last));
    for (; *next <= last; ++*next) {
        HW_TRY(*next == last && inner.end ? drop_successors(&inner, block, last->offset) : NULL);
        HW_TRY(add_insn(&inner, *next, (uint32_t)((*next)->inlined - callee->address),
                        *next == last ? inner.end : 0));
    }
    return NULL;
}

// How far the dropped code reaches that stands before an instruction which is not its block's last.
// An inlined call does: gdb forgets a statement where one of another file begins. So does a jump
// that has traded its target with the branch.
static uint32_t dropped_after(const struct reducer *it, const struct hw_copied_insn *insn)
{
    if (insn->role == HW_ROLE_TRANSFER && insn[1].role == HW_ROLE_JUMP && !insn[1].inlined)
        return it->end;
    return insn->role == HW_ROLE_PLAIN && is_inlined(insn + 1)
               ? original_end(it, insn[1].origin) - 1
               : 0;
}

// Whether a block that ends in a branch and a jump now runs on into the jump's target.
static bool runs_into(const struct hw_cfg *cfg, const struct hw_block *block, uint32_t next)
{
    return block && block->exit == HW_EXIT_BRANCH_JUMP && block->edge_count == 2 &&
           cfg->edges[block->first_edge + 1] == next;
}

// The instructions from `insn` to `end` include the padding before the block `next`.
static hw_error *add_block(struct reducer *it, const struct hw_block *block, uint32_t next,
                           const struct hw_copied_insn *insn, const struct hw_copied_insn *end)
{
    it->reached = block ? block->offset : 0;
    it->end = block ? block->offset + block->size : 0;
    it->call = HW_NONE;
    func_of(it)->has_tail_call |= block && block->exit == HW_EXIT_TAIL_CALL;
    uint32_t dropped_end = runs_into(it->cfg, block, next) ? block->last_offset : it->end;
    const struct hw_copied_insn *padding = end;
    while (padding > insn && padding[-1].role == HW_ROLE_ADDED)
        padding--;
    while (insn < end) {
        if (is_inlined(insn)) {
            HW_TRY(add_inlined_block(it, &insn, end));
            continue;
        }
        bool has_more = insn + 1 < padding;
        if (insn->role == HW_ROLE_GUARDED && insn[-1].role == HW_ROLE_GUARD)
            HW_TRY(add_run(it, (struct hw_run){insn->origin, insn->offset, 0, insn->size}));
        else if (insn->role == HW_ROLE_RESUME || insn->role == HW_ROLE_GUARDED ||
                 (!block && insn->role == HW_ROLE_TRANSFER))
            HW_TRY(add_for_call(it, insn, insn));
        else if (has_more && insn->role == HW_ROLE_ADDED && !is_inlined(insn + 1) &&
                 insn[1].origin == insn->origin)
            it->lead += insn->size;
        else
            HW_TRY(
                add_insn(it, insn, insn->origin, has_more ? dropped_after(it, insn) : dropped_end));
        insn++;
    }
    return NULL;
}

// To a debugger, a jump is no detour if it leads past the place where its instruction now stands.
static hw_error *add_detours(struct hw_moves *moves, const struct hw_copy *copy)
{
    hw_u64_vec *detours = &moves->detours;
    if (copy->patch_size) // it counts as one
        HW_TRY(hw_vec_push(detours, copy->original.address + copy->patch_offset));
    HW_EACH (offset, &copy->detours)
        for (uint32_t at = 0; at <= copy->detour_lead; at += moves->detour_size)
            if (*offset >= copy->patch_offset + copy->patch_size)
                HW_TRY(hw_vec_push(detours, copy->original.address + *offset + at));
    const struct hw_moved_func *func = hw_vec_last(&moves->funcs);
    HW_EACH_OF (run, moves->runs.at + func->first_run, func->run_count) {
        size_t rank = run->output_size
                          ? 0
                          : hw_rank_sized(detours->at, detours->count, sizeof(uint64_t), 0,
                                          sizeof(uint64_t), run->input + run->input_size - 1);
        if (rank && detours->at[rank - 1] >= run->input &&
            hw_copy_forward(copy, detours->at[rank - 1]) > run->output)
            memmove(detours->at + rank - 1, detours->at + rank,
                    (detours->count-- - rank) * sizeof *detours->at);
    }
    return NULL;
}

static hw_error *add_copy(struct hw_moves *moves, const struct hw_copy *copy,
                          const struct hw_cfgs *cfgs)
{
    HW_TRY(hw_vec_push(&moves->funcs,
                       {copy->original.address, copy->address, (uint32_t)copy->original.size,
                        .first_run = (uint32_t)moves->runs.count,
                        .first_call = (uint32_t)moves->calls.count}));
    struct reducer it = {moves, cfgs, copy, cfgs->by_func[copy->func]};
    const struct hw_copied_insn *end = copy->insns.at;
    HW_EACH (block, &copy->blocks) {
        const struct hw_copied_insn *first = end;
        bool is_last = block == hw_vec_last(&copy->blocks);
        if (!is_last && block[1].part == HW_PART_MORE)
            continue;
        uint32_t next = is_last ? copy->size : block[1].offset;
        while (end < copy->insns.at + copy->insns.count && end->offset < next)
            end++;
        bool is_added = block->part == HW_PART_RARE || (is_last && copy->patch_size);
        HW_TRY(add_block(&it, is_added ? NULL : &it.cfg->blocks[block->block],
                         is_last ? HW_NONE : block[1].block, first, end));
        // What no instruction of the block runs as often as stands where it leads.
        HW_TRY(is_last ? NULL : drop_until(&it, it.end, next));
    }
    return add_detours(moves, copy);
}

hw_error *hw_moves_from_map(struct hw_moves *moves, const struct hw_address_map *map,
                            const struct hw_cfgs *cfgs)
{
    moves->input_id = map->binary->elf->build_id;
    moves->detour_size = hw_backend_of(map->binary->arch)->jump_size;
    moves->stack_pointer = hw_backend_of(map->binary->arch)->stack_pointer;
    HW_EACH (index, &map->copy_of)
        HW_TRY(*index == HW_NONE ? NULL : add_copy(moves, &map->copies.at[*index], cfgs));
    return NULL;
}
