// Gives each transfer the shortest form that reaches, and records where everything ends up.
#include "rewrite/emit/emit.h"

#define FAR INT32_MAX

// A transfer within the copy, from one instruction of the function to another.
struct hop {
    uint32_t from, to;
};

// One worker's scratch space.
struct assembler {
    const struct hw_analysis *analysis;
    const struct hw_backend *backend;
    struct hw_ir_func *func;
    hw_u32_vec way_in;  // by op of the original: an instruction, or HW_NONE
    hw_u32_vec offsets; // by instruction
    HW_VEC(struct hop) hops;
    uint32_t size;
} HW_OWN_CACHE_LINES;

struct assembly {
    struct hw_ir *ir;
    struct hw_address_map *map;
    struct assembler *assemblers; // by worker
    unsigned count;
};

static void assembly_free(struct assembly *assembly)
{
    HW_EACH_OF (assembler, assembly->assemblers, assembly->count) {
        hw_vec_free(&assembler->way_in);
        hw_vec_free(&assembler->offsets);
        hw_vec_free(&assembler->hops);
    }
    free(assembly->assemblers);
}

static uint32_t *way_in_at(const struct assembler *assembler, uint64_t address)
{
    const struct hw_body *body = assembler->func->body;
    const struct hw_op *op = hw_op_at(body, address);
    return op ? &assembler->way_in.at[op - body->ops.at] : NULL;
}

// Behind a skipped prefix, two blocks may have the same instruction. The first counts.
static hw_error *find_ways_in(struct assembler *assembler)
{
    const struct hw_ir_func *func = assembler->func;
    HW_TRY(hw_vec_resize(&assembler->way_in, func->body->ops.count));
    memset(assembler->way_in.at, 0xff, assembler->way_in.count * sizeof *assembler->way_in.at);
    HW_EACH (block, &func->blocks) {
        HW_EACH_INSN (insn, func, block) {
            uint32_t *way_in = way_in_at(assembler, func->body->code.address + insn->origin);
            if (insn->is_way_in && *way_in == HW_NONE)
                *way_in = (uint32_t)(insn - func->insns.at);
        }
    }
    return NULL;
}

static hw_error *give_least_sizes(struct assembler *assembler)
{
    struct hw_ir_func *func = assembler->func;
    assembler->hops.count = 0;
    HW_EACH (insn, &func->insns) {
        if (insn->form == HW_IR_GONE)
            insn->size = 0;
        if (!hw_ir_is_transfer(insn))
            continue;
        if (!insn->is_local && (insn->form == HW_IR_CALL || insn->form == HW_IR_JUMP))
            hw_fit_transfer(assembler->analysis, insn);
        uint32_t local = (uint32_t)insn->target;
        const uint32_t *to = insn->is_local ? &local : way_in_at(assembler, insn->target);
        bool is_hop = to && *to != HW_NONE && !insn->is_wide;
        insn->size = assembler->backend->transfer_size(insn, is_hop ? 0 : FAR);
        if (is_hop)
            HW_TRY(hw_vec_push(&assembler->hops, {(uint32_t)(insn - func->insns.at), *to}));
    }
    return NULL;
}

// What takes the loop that starts with `head` to the next cache line, if that saves it one.
static uint8_t loop_padding(const struct hw_ir_func *func, const struct hw_ir_block *head,
                            uint32_t offset)
{
    enum { MAX_LINES = 3 };
    uint32_t size = 0, into_line = offset % HW_CACHE_LINE;
    const struct hw_ir_block *block = head, *end = func->blocks.at + func->blocks.count;
    for (unsigned count = 0; head->loop_length && block < end && block->part != HW_PART_RARE &&
                             (count += block->part == HW_PART_FIRST) <= head->loop_length;
         block++)
        HW_EACH_INSN (insn, func, block)
            size += insn->size;
    bool helps = size <= MAX_LINES * HW_CACHE_LINE &&
                 hw_align_up(into_line + size, HW_CACHE_LINE) > hw_align_up(size, HW_CACHE_LINE);
    return helps && size ? HW_CACHE_LINE - into_line : 0;
}

// A function that has a marked loop will start a cache line.
static void assign_offsets(struct assembler *assembler)
{
    const struct hw_ir_func *func = assembler->func;
    assembler->size = 0;
    HW_EACH (block, &func->blocks) {
        block->padding = loop_padding(func, block, assembler->size);
        assembler->size += block->padding;
        HW_EACH_INSN (insn, func, block) {
            assembler->offsets.at[insn - func->insns.at] = assembler->size;
            assembler->size += insn->size;
        }
    }
}

// One growth can push the next hop out of reach, round after round. Where that has not stopped by
// the last round, all hops become long.
static void relax(struct assembler *assembler)
{
    enum { ROUNDS = 32 };
    const uint32_t *offsets = assembler->offsets.at;
    bool grew = true;
    for (int round = 1; grew; round++) {
        grew = false;
        assign_offsets(assembler);
        HW_EACH (hop, &assembler->hops) {
            struct hw_ir_insn *insn = &assembler->func->insns.at[hop->from];
            uint8_t size = assembler->backend->transfer_size(
                insn, round < ROUNDS ? (int64_t)offsets[hop->to] - offsets[hop->from] : FAR);
            grew |= size > insn->size;
            insn->size = HW_MAX(insn->size, size);
        }
    }
}

static hw_error *record_padding(const struct assembler *assembler, const struct hw_ir_block *block,
                                struct hw_copy *copy)
{
    uint32_t end = assembler->offsets.at[block->first];
    uint32_t origin = assembler->func->insns.at[block->first].origin;
    for (uint8_t left = block->padding, size; left; left -= size) {
        size = HW_MIN(left, assembler->backend->max_nop_size);
        HW_TRY(hw_vec_push(&copy->insns, {end - left, origin, 0, size, HW_ROLE_ADDED}));
    }
    return NULL;
}

static hw_error *record(const struct assembler *assembler, struct hw_copy *copy)
{
    const struct hw_ir_func *func = assembler->func;
    const struct hw_body *body = func->body;
    const uint32_t *offsets = assembler->offsets.at;
    *copy = (struct hw_copy){body->func, body->code, 0, assembler->size, body->takes_address};
    HW_TRY(hw_vec_reserve(&copy->insns, func->insns.count));
    HW_TRY(hw_vec_reserve(&copy->blocks, func->blocks.count));
    HW_TRY(hw_vec_reserve(&copy->ways_in, func->insns.count));
    HW_EACH (block, &func->blocks) {
        HW_TRY(record_padding(assembler, block, copy));
        uint64_t input = block->part == HW_PART_FIRST
                             ? hw_ir_block_address(func, block)
                             : hw_ir_input(func, &func->insns.at[block->first]);
        HW_TRY(hw_vec_push(&copy->blocks,
                           {offsets[block->first], block->source, (uint32_t)input, block->part}));
        HW_EACH_INSN (insn, func, block)
            if (insn->size)
                HW_TRY(hw_vec_push(&copy->insns,
                                   {offsets[insn - func->insns.at], insn->origin, insn->inlined,
                                    insn->size, insn->role, insn->depth}));
    }
    for (size_t i = 0; i < body->ops.count; i++)
        if (assembler->way_in.at[i] != HW_NONE)
            HW_TRY(hw_vec_push(&copy->ways_in,
                               {body->ops.at[i].offset, offsets[assembler->way_in.at[i]]}));
    return NULL;
}

static hw_error *assemble_func(void *context, size_t index, unsigned worker)
{
    const struct assembly *assembly = context;
    struct assembler *assembler = &assembly->assemblers[worker];
    assembler->analysis = assembly->ir->analysis;
    assembler->backend = assembly->ir->analysis->backend;
    assembler->func = &assembly->ir->funcs.at[index];
    if (assembler->backend->legalize)
        assembler->backend->legalize(assembly->ir->analysis, assembler->func);
    if (assembler->backend->branch_reach)
        HW_TRY(hw_add_stubs(assembly->ir->analysis, assembler->func));
    HW_TRY(hw_vec_resize(&assembler->offsets, assembler->func->insns.count));
    HW_TRY(find_ways_in(assembler));
    HW_TRY(give_least_sizes(assembler));
    relax(assembler);
    HW_EACH (insn, &assembler->func->insns)
        if (insn->is_local)
            insn->target = assembler->offsets.at[insn->target];
    return record(assembler, &assembly->map->copies.at[index]);
}

hw_error *hw_assemble(struct hw_ir *ir, const struct hw_env *env, struct hw_address_map *map,
                      uint64_t *size)
{
    HW_SCOPED(assembly_free) struct assembly assembly = {ir, map};
    assembly.assemblers = HW_NEED(hw_new_workers(env, sizeof *assembly.assemblers));
    assembly.count = hw_thread_count(env);
    map->binary = ir->analysis->binary;
    HW_TRY(hw_vec_resize(&map->copies, ir->funcs.count));
    HW_TRY(hw_parallel_for_many(env, ir->funcs.count, assemble_func, &assembly));

    HW_TRY(hw_vec_append(&map->copy_of, ir->index_of.at, ir->index_of.count));
    return hw_place_copies(ir, env, map, size);
}
