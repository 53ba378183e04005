#include "program/cfg/disassembly.h"

#include "base/map.h"

struct sweep {
    const struct hw_binary *binary;
    const struct hw_cfg_options *options;
    struct hw_disassembler *scratch;
    struct hw_disassembly *out;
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

hw_error *hw_note_reference(const struct hw_binary *binary, uint32_t from, uint64_t source,
                            const struct hw_insn *insn, hw_reference_vec *references)
{
    uint32_t to = hw_func_at(binary, insn->target);
    if (to == HW_NONE ||
        (insn->target == binary->funcs.at[to].address && !(insn->flags & HW_INSN_COUNTS)))
        return NULL;
    return hw_vec_push(references, {source, insn->target, from, to, insn->flags});
}

// Most calls go to a few functions, and looking one up misses the cache.
static hw_error *note_way_out(struct sweep *sweep, uint32_t offset, const struct hw_insn *insn)
{
    hw_reference_vec *references = &sweep->scratch->references;
    uint64_t *recent = &sweep->scratch->callees[hw_scatter(insn->target, HW_CALLEE_BITS)];
    size_t known = references->count;
    if (insn->flow == HW_FLOW_CALL && *recent == insn->target)
        return NULL;
    HW_TRY(hw_note_reference(sweep->binary, sweep->out->func, sweep->code.address + offset, insn,
                             references));
    if (insn->flow == HW_FLOW_CALL && references->count == known)
        *recent = insn->target;
    return NULL;
}

static bool falls_through_by_request(const struct sweep *sweep, const struct hw_insn *insn)
{
    return insn->flow == HW_FLOW_TRAP &&
           (insn->flags & HW_INSN_HALTS ? sweep->options->halt_falls_through
                                        : sweep->options->trap_falls_through);
}

static hw_error *note_insn(struct sweep *sweep, uint32_t offset, struct hw_insn *insn)
{
    struct hw_disassembly *out = sweep->out;
    struct hw_disassembler *scratch = sweep->scratch;
    drop_branch_to_end(&sweep->binary->funcs.at[out->func], insn);
    if (insn->flags & HW_INSN_POPS)
        sweep->after_pop = offset + insn->size;
    out->has_counting_branch |= (insn->flags & HW_INSN_COUNTS) != 0;
    if (insn->flags & HW_INSN_REFERS)
        HW_TRY(hw_vec_push(&scratch->operands, {insn->target, offset}));

    bool is_direct = hw_flow_is_direct(insn->flow);
    bool is_inside = insn->target - sweep->code.address < sweep->code.size;
    if (is_direct && is_inside)
        hw_bit_set(out->labels, insn->target - sweep->code.address);
    else if (!is_inside && (is_direct || insn->flags & HW_INSN_REFERS))
        HW_TRY(note_way_out(sweep, offset, insn));

    if (insn->flow <= HW_FLOW_NOP || falls_through_by_request(sweep, insn))
        return NULL;
    out->indirect_jump_count += insn->flow == HW_FLOW_INDIRECT_JUMP;
    return hw_vec_push(&scratch->transfers, {{is_direct ? insn->target : sweep->after_pop},
                                             offset,
                                             insn->size,
                                             insn->flow,
                                             insn->flags});
}

static bool is_all_zero(const uint8_t *bytes, size_t size)
{
    return bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0;
}

static hw_error *sweep_range(struct sweep *sweep, uint32_t offset, uint32_t end)
{
    struct hw_disassembly *out = sweep->out;
    const struct hw_code code = sweep->code;
    __auto_type decode = sweep->binary->arch->decode;
    hw_bit_set(out->labels, offset);
    for (struct hw_insn insn; offset < end; offset += insn.size) {
        if (!decode(code.bytes + offset, end - offset, code.address + offset, &insn)) {
            out->is_broken |= offset == 0 || !is_all_zero(code.bytes + offset, end - offset);
            break;
        }
        hw_bit_set(out->starts, offset);
        if (insn.flow | insn.flags)
            HW_TRY(note_insn(sweep, offset, &insn));
    }
    out->end = offset;
    return NULL;
}

static hw_error *sweep_between_islands(struct sweep *sweep)
{
    const struct hw_code code = sweep->code;
    for (uint64_t offset = 0, end; offset < code.size && !sweep->out->is_broken; offset = end) {
        end = HW_MIN(hw_next_island_edge(sweep->binary, code.address + offset) - code.address,
                     code.size);
        if (!hw_in_island(sweep->binary, code.address + offset))
            HW_TRY(sweep_range(sweep, (uint32_t)offset, (uint32_t)end));
    }
    return NULL;
}

static hw_error *read_call_sites(const struct hw_binary *binary, uint32_t fde, struct hw_lsda *lsda)
{
    lsda->sites.count = 0;
    if (fde == HW_NONE || !binary->fdes.at[fde].lsda)
        return NULL;
    HW_TRY(hw_lsda_read(binary->elf, &binary->fdes.at[fde], lsda));
    size_t kept = 0;
    HW_EACH (site, &lsda->sites)
        if (site->landing_pad)
            lsda->sites.at[kept++] = *site;
    lsda->sites.count = kept;
    return NULL;
}

hw_error *hw_disassemble(struct hw_disassembler *scratch, const struct hw_cfgs *cfgs, uint32_t func,
                         struct hw_arena *arena, struct hw_disassembly *out)
{
    const struct hw_binary *binary = cfgs->binary;
    struct hw_code code = hw_func_code(binary, func);
    hw_prefetch(code.bytes, code.size);
    size_t words = hw_bit_words(code.size);
    *out = (struct hw_disassembly){.func = func,
                                   .starts = HW_NEED(hw_arena_new(arena, uint64_t, 2 * words))};
    out->labels = out->starts + words;

    struct sweep sweep = {binary, &cfgs->options, scratch, out, code};
    scratch->transfers.count = scratch->operands.count = scratch->references.count = 0;
    HW_TRY(sweep_between_islands(&sweep));
    out->is_broken |= !hw_bit(out->starts, 0);
    HW_TRY(read_call_sites(binary, out->is_broken ? HW_NONE : binary->funcs.at[func].fde,
                           &scratch->lsda));
    out->transfers = HW_NEED(hw_arena_copy_vec(arena, &scratch->transfers));
    out->operands = HW_NEED(hw_arena_copy_vec(arena, &scratch->operands));
    out->references = HW_NEED(hw_arena_copy_vec(arena, &scratch->references));
    out->call_sites = HW_NEED(hw_arena_copy_vec(arena, &scratch->lsda.sites));
    out->transfer_count = (uint32_t)scratch->transfers.count;
    out->operand_count = (uint32_t)scratch->operands.count;
    out->reference_count = (uint32_t)scratch->references.count;
    out->call_site_count = (uint32_t)scratch->lsda.sites.count;
    return NULL;
}

void hw_disassembler_free(struct hw_disassembler *scratch)
{
    hw_vec_free(&scratch->transfers);
    hw_vec_free(&scratch->operands);
    hw_vec_free(&scratch->references);
    hw_lsda_free(&scratch->lsda);
}
