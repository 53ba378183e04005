// Reduces the address map to runs.
#include "rewrite/backend.h"
#include "rewrite/debug/moves.h"

// One block of a copy, on its way to runs.
struct reducer {
    struct hw_moves *moves;
    struct hw_moved_func *func;
    const struct hw_cfg *cfg;
    uint32_t reached, end; // offsets in the original's block
    uint32_t lead;         // the size of added code that belongs to the next instruction
};

static hw_error *add_run(struct reducer *it, uint32_t origin, uint32_t input_size,
                         uint32_t output_size)
{
    struct hw_moved_func *func = it->func;
    struct hw_run run = {func->input + origin, func->output + func->output_size, input_size,
                         output_size};
    struct hw_run *last = func->run_count ? hw_vec_last(&it->moves->runs) : NULL;
    func->output_size += output_size;
    if (last && hw_run_is_copied(last) && last->input + last->input_size == run.input &&
        input_size == output_size) {
        last->input_size += input_size;
        last->output_size += output_size;
        return NULL;
    }
    func->run_count++;
    return hw_vec_push(&it->moves->runs, run);
}

static hw_error *drop(struct reducer *it, uint32_t start, uint32_t end)
{
    return start < end && end <= it->end ? add_run(it, start, end - start, 0) : NULL;
}

static bool is_original(const struct hw_copied_insn *insn)
{
    return !insn->inlined && (insn->role == HW_ROLE_PLAIN || insn->role == HW_ROLE_TRANSFER);
}

static uint32_t original_end(const struct reducer *it, uint32_t origin)
{
    uint32_t limit = origin < it->end ? it->end : it->func->input_size;
    while (++origin < limit && !hw_bit(it->cfg->starts, origin))
        continue;
    return origin;
}

// What was dropped at the end of a block stands before its last instruction, which runs as often.
static hw_error *add_insn(struct reducer *it, const struct hw_copied_insn *insn, bool is_last)
{
    uint32_t size = it->lead + insn->size;
    it->lead = 0;
    if (!is_original(insn)) {
        HW_TRY(drop(it, it->reached, is_last ? it->end : 0));
        return add_run(it, insn->origin, 0, size);
    }
    uint32_t end = original_end(it, insn->origin);
    HW_TRY(drop(it, it->reached, insn->origin));
    it->reached = HW_MAX(it->reached, end);
    HW_TRY(drop(it, it->reached, is_last ? it->end : 0));
    return add_run(it, insn->origin, end - insn->origin, size);
}

// The instructions from `insn` to `end` include the padding before the next block.
static hw_error *add_block(struct reducer *it, const struct hw_block *block,
                           const struct hw_copied_insn *insn, const struct hw_copied_insn *end)
{
    it->reached = block->offset;
    it->end = block->offset + block->size;
    it->func->has_tail_call |= block->exit == HW_EXIT_TAIL_CALL;
    const struct hw_copied_insn *padding = end;
    while (padding > insn && padding[-1].role == HW_ROLE_ADDED)
        padding--;
    for (; insn < end; insn++) {
        if (insn < padding && insn->role == HW_ROLE_ADDED && insn[1].origin == insn->origin)
            it->lead += insn->size;
        else
            HW_TRY(add_insn(it, insn, insn + 1 == padding));
    }
    return NULL;
}

static hw_error *add_copy(struct hw_moves *moves, const struct hw_copy *copy,
                          const struct hw_cfg *cfg)
{
    struct hw_moved_func func = {copy->original.address, copy->address,
                                 (uint32_t)copy->original.size,
                                 .first_run = (uint32_t)moves->runs.count};
    struct reducer it = {moves, &func, cfg};
    const struct hw_copied_insn *end = copy->insns.at;
    HW_EACH (block, &copy->blocks) {
        const struct hw_copied_insn *first = end;
        if (block != hw_vec_last(&copy->blocks) && block[1].part == HW_PART_MORE)
            continue;
        uint32_t next = block == hw_vec_last(&copy->blocks) ? copy->size : block[1].offset;
        while (end < copy->insns.at + copy->insns.count && end->offset < next)
            end++;
        HW_TRY(add_block(&it, block->part == HW_PART_RARE ? &(struct hw_block){0} : &cfg->blocks[block->block], first, end));
    }
    HW_EACH (offset, &copy->detours)
        HW_TRY(hw_vec_push(&moves->detours, func.input + *offset));
    return hw_vec_push(&moves->funcs, func);
}

hw_error *hw_moves_from_map(struct hw_moves *moves, const struct hw_address_map *map,
                            const struct hw_cfgs *cfgs)
{
    moves->input_id = map->binary->elf->build_id;
    moves->detour_size = hw_backend_of(map->binary->arch)->jump_size;
    HW_EACH (index, &map->copy_of) {
        const struct hw_copy *copy = *index == HW_NONE ? NULL : &map->copies.at[*index];
        HW_TRY(copy ? add_copy(moves, copy, cfgs->by_func[copy->func]) : NULL);
    }
    return NULL;
}
