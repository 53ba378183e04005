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
    if (first->role != HW_ROLE_JUMP) {
        const struct hw_block *block =
            &inner.cfg->blocks[hw_block_at(inner.cfg, first->inlined - callee->address)];
        inner.reached = block->offset;
        inner.end = block->offset + block->size;
    }
    while (last + 1 < end && is_inlined(last + 1) && last[1].origin == first->origin &&
           last->role != HW_ROLE_JUMP &&
           (last[1].role == HW_ROLE_JUMP ||
            (last[1].inlined > last->inlined && last[1].inlined < callee->address + inner.end)))
        last++;
    HW_TRY(add_for_call(it, first, last));
    for (; *next <= last; ++*next)
        HW_TRY(add_insn(&inner, *next, (uint32_t)((*next)->inlined - callee->address),
                        *next == last ? inner.end : 0));
    return NULL;
}

// A breakpoint on an inlined call stands before the instruction before, if execution has to come
// that way: gdb forgets a statement where one of another file begins.
static uint32_t inlined_call_after(const struct reducer *it, const struct hw_copied_insn *insn)
{
    return insn->role == HW_ROLE_PLAIN && is_inlined(insn + 1) &&
                   !hw_sorted_has(&it->copy->detours, insn[1].origin)
               ? original_end(it, insn[1].origin) - 1
               : 0;
}

// The instructions from `insn` to `end` include the padding before the next block.
static hw_error *add_block(struct reducer *it, const struct hw_block *block,
                           const struct hw_copied_insn *insn, const struct hw_copied_insn *end)
{
    it->reached = block ? block->offset : 0;
    it->end = block ? block->offset + block->size : 0;
    it->call = HW_NONE;
    func_of(it)->has_tail_call |= block && block->exit == HW_EXIT_TAIL_CALL;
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
            HW_TRY(add_insn(it, insn, insn->origin,
                            has_more ? inlined_call_after(it, insn) : it->end));
        insn++;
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
        if (block != hw_vec_last(&copy->blocks) && block[1].part == HW_PART_MORE)
            continue;
        uint32_t next = block == hw_vec_last(&copy->blocks) ? copy->size : block[1].offset;
        while (end < copy->insns.at + copy->insns.count && end->offset < next)
            end++;
        bool is_patch_target = copy->patch_size && block == hw_vec_last(&copy->blocks);
        HW_TRY(add_block(
            &it,
            block->part == HW_PART_RARE || is_patch_target ? NULL : &it.cfg->blocks[block->block],
            first, end));
    }
    if (copy->patch_size) // to a debugger, it is one more detour
        HW_TRY(hw_vec_push(&moves->detours, copy->original.address + copy->patch_offset));
    HW_EACH (offset, &copy->detours)
        for (uint32_t at = 0; at <= copy->detour_lead; at += moves->detour_size)
            if (*offset >= copy->patch_offset + copy->patch_size)
                HW_TRY(hw_vec_push(&moves->detours, copy->original.address + *offset + at));
    return NULL;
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
