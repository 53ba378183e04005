// Decodes one function in a single linear sweep, and keeps only what its CFG depends on.
#include "program/cfg/draft.h"

struct sweep {
    const struct hw_binary *binary;
    const struct hw_cfg_options *options;
    struct hw_cfg_worker *worker;
    struct hw_draft *draft;
    struct hw_code code;
    uint32_t after_pop;
};

// Compilers end unreachable code with a branch to the end of the function.
static void drop_branch_to_end(const struct hw_func *func, struct hw_insn *insn)
{
    if (hw_flow_is_direct(insn->flow) && insn->target == func->address + func->size &&
        func->size < func->max_size)
        *insn = (struct hw_insn){.size = insn->size, .flow = HW_FLOW_NOP};
}

bool hw_cfg_decode(const struct hw_binary *binary, const struct hw_func *func, uint32_t offset,
                   struct hw_insn *insn)
{
    struct hw_code code = hw_func_code(binary, (uint32_t)(func - binary->funcs.at));
    if (offset >= code.size ||
        !binary->arch->decode(code.bytes + offset, code.size - offset, code.address + offset, insn))
        return false;
    drop_branch_to_end(func, insn);
    return true;
}

hw_error *hw_note_reference(const struct hw_binary *binary, struct hw_cfg_worker *worker,
                            uint32_t from, const struct hw_insn *insn)
{
    uint32_t to = hw_func_at(binary, insn->target);
    bool is_counting = insn->flags & HW_INSN_COUNTS;
    if (to == HW_NONE || (insn->target == binary->funcs.at[to].address && !is_counting))
        return NULL;
    return hw_vec_push(&worker->references, {insn->target, from, to, is_counting});
}

static hw_error *note_table(struct sweep *sweep, uint64_t address, bool is_relative)
{
    return hw_vec_push(&sweep->worker->tables,
                       {.address = address, .func = sweep->draft->id, .is_relative = is_relative});
}

static hw_error *note_operand(struct sweep *sweep, const struct hw_insn *insn)
{
    const struct hw_binary *binary = sweep->binary;
    struct hw_draft *draft = sweep->draft;
    uint64_t offset = insn->target - sweep->code.address;
    if (offset < sweep->code.size) {
        if (offset > 0 && !hw_in_island(binary, insn->target)) {
            hw_draft_add_entry(draft, offset);
            draft->is_simple = false;
        }
        return NULL;
    }
    // With relocations, BOLT takes any data that reads as a relative table for one.
    if (binary->has_relocs && binary->arch->find_dispatch &&
        hw_is_table(binary, draft->id, insn->target, true))
        return note_table(sweep, insn->target, true);
    return draft->refusal ? NULL : hw_note_reference(binary, sweep->worker, draft->id, insn);
}

// A jump through a constant pointer into the function itself becomes a direct one.
static enum hw_exit follow_slot(struct sweep *sweep, const struct hw_section *section,
                                uint64_t slot, struct hw_insn *insn)
{
    struct hw_code pointer = hw_binary_bytes(sweep->binary, slot);
    if (section->header->sh_flags & SHF_WRITE || pointer.size < 8)
        return HW_EXIT_INDIRECT_JUMP;
    uint64_t target = hw_load64(pointer.bytes);
    if (target - sweep->code.address >= sweep->code.size)
        return HW_EXIT_INDIRECT_TAIL_CALL;
    hw_draft_add_entry(sweep->draft, target - sweep->code.address);
    *insn = (struct hw_insn){target, insn->size, HW_FLOW_JUMP};
    return HW_EXIT_JUMP;
}

static enum hw_exit guess_exit(struct sweep *sweep, const struct hw_dispatch *dispatch,
                               struct hw_insn *insn)
{
    const struct hw_section *section = hw_section_at(sweep->binary, dispatch->address);
    if (dispatch->kind == HW_DISPATCH_UNKNOWN || !section)
        return HW_EXIT_INDIRECT_JUMP;
    if (!section->data)
        return HW_EXIT_INDIRECT_TAIL_CALL;
    if (dispatch->kind == HW_DISPATCH_SLOT)
        return follow_slot(sweep, section, dispatch->address, insn);
    bool is_relative = hw_is_table(sweep->binary, sweep->draft->id, dispatch->address, true);
    if (is_relative || dispatch->kind == HW_DISPATCH_RELATIVE)
        return is_relative && dispatch->kind == HW_DISPATCH_RELATIVE ? HW_EXIT_TABLE
                                                                     : HW_EXIT_INDIRECT_JUMP;
    return hw_is_table(sweep->binary, sweep->draft->id, dispatch->address, false)
               ? HW_EXIT_TABLE
               : HW_EXIT_INDIRECT_TAIL_CALL;
}

static hw_error *note_indirect_jump(struct sweep *sweep, uint32_t offset, struct hw_insn *insn)
{
    struct hw_indirect_jump jump = {.after_pop = sweep->after_pop};
    if (sweep->binary->arch->find_dispatch)
        jump.dispatch =
            sweep->binary->arch->find_dispatch(sweep->code, sweep->draft->starts, offset);
    jump.guess = guess_exit(sweep, &jump.dispatch, insn);
    if (jump.guess == HW_EXIT_TABLE)
        HW_TRY(
            note_table(sweep, jump.dispatch.address, jump.dispatch.kind == HW_DISPATCH_RELATIVE));
    return jump.guess == HW_EXIT_JUMP ? NULL : hw_vec_push(&sweep->worker->indirect_jumps, jump);
}

static bool falls_through_by_request(const struct sweep *sweep, const struct hw_insn *insn)
{
    return insn->flow == HW_FLOW_TRAP &&
           (insn->flags & HW_INSN_HALTS ? sweep->options->halt_falls_through
                                        : sweep->options->trap_falls_through);
}

static hw_error *note_insn(struct sweep *sweep, uint32_t offset, struct hw_insn *insn)
{
    struct hw_draft *draft = sweep->draft;
    drop_branch_to_end(draft->func, insn);
    if (insn->flags & HW_INSN_POPS)
        sweep->after_pop = offset + insn->size;
    if (insn->flags & HW_INSN_COUNTS)
        hw_draft_refuse(draft, HW_REFUSAL_COUNTING_BRANCH);
    if (insn->flags & HW_INSN_REFERS)
        HW_TRY(note_operand(sweep, insn));
    if (insn->flow <= HW_FLOW_NOP || falls_through_by_request(sweep, insn))
        return NULL;
    if (insn->flow == HW_FLOW_INDIRECT_JUMP)
        HW_TRY(note_indirect_jump(sweep, offset, insn));

    bool is_direct = hw_flow_is_direct(insn->flow);
    if (is_direct && insn->target - sweep->code.address < sweep->code.size)
        hw_bit_set(draft->labels, insn->target - sweep->code.address);
    else if (is_direct)
        HW_TRY(hw_note_reference(sweep->binary, sweep->worker, draft->id, insn));
    return hw_vec_push(&sweep->worker->transfers,
                       {is_direct ? insn->target : 0, offset, insn->size, insn->flow, insn->flags});
}

static bool is_all_zero(const uint8_t *bytes, size_t size)
{
    return bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0;
}

static hw_error *sweep_range(struct sweep *sweep, uint32_t offset, uint32_t end)
{
    struct hw_draft *draft = sweep->draft;
    const struct hw_code code = sweep->code;
    __auto_type decode = sweep->binary->arch->decode;
    hw_bit_set(draft->labels, offset);
    for (struct hw_insn insn; offset < end; offset += insn.size) {
        if (!decode(code.bytes + offset, end - offset, code.address + offset, &insn)) {
            draft->is_broken |= offset == 0 || !is_all_zero(code.bytes + offset, end - offset);
            break;
        }
        hw_bit_set(draft->starts, offset);
        if (insn.flow | insn.flags)
            HW_TRY(note_insn(sweep, offset, &insn));
    }
    draft->end = offset;
    return NULL;
}

static hw_error *sweep_between_islands(struct sweep *sweep)
{
    const struct hw_code code = sweep->code;
    for (uint64_t offset = 0, end; offset < code.size && !sweep->draft->is_broken; offset = end) {
        end = HW_MIN(hw_next_island_edge(sweep->binary, code.address + offset) - code.address,
                     code.size);
        if (!hw_in_island(sweep->binary, code.address + offset))
            HW_TRY(sweep_range(sweep, (uint32_t)offset, (uint32_t)end));
    }
    return NULL;
}

hw_error *hw_sweep_draft(void *context, size_t index, unsigned worker_id)
{
    struct hw_cfg_builder *builder = context;
    struct hw_cfg_worker *worker = &builder->workers[worker_id];
    struct hw_draft *draft = &builder->drafts.at[index];
    struct hw_code code = hw_func_code(builder->binary, draft->id);
    hw_prefetch(code.bytes, code.size);
    size_t words = hw_bit_words(draft->func->size);
    draft->starts = HW_NEED(hw_arena_new(&worker->results, uint64_t, words));
    draft->labels = HW_NEED(hw_arena_new(&worker->drafts, uint64_t, 3 * words));
    draft->entries = draft->labels + words;
    draft->cases = draft->entries + words;

    struct sweep sweep = {builder->binary, &builder->cfgs->options, worker, draft, code};
    worker->transfers.count = worker->indirect_jumps.count = 0;
    HW_TRY(sweep_between_islands(&sweep));
    draft->is_broken |= !hw_bit(draft->starts, 0);
    if (draft->is_broken)
        hw_draft_refuse(draft, HW_REFUSAL_UNDECODABLE);
    draft->transfers = HW_NEED(hw_arena_copy_vec(&worker->drafts, &worker->transfers));
    draft->indirect_jumps = HW_NEED(hw_arena_copy_vec(&worker->drafts, &worker->indirect_jumps));
    draft->transfer_count = (uint32_t)worker->transfers.count;
    return NULL;
}
