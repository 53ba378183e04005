// The pass that puts a probe on each edge. Blocks keep their order. A branch becomes:
//
//         unless the branch is taken, skip to 1
//         count the taken edge
//         jump to the target
//     1:  count the fall-through
#include "rewrite/instrument/instrumenter.h"

struct prober {
    const struct hw_instrumenter *it;
    const struct hw_body *body;
    const struct hw_cfg *cfg;
    struct hw_ir_func out;
    struct hw_probed_func *probed;
    enum { UNKNOWN, STAYS, MAY_LEAVE } syscalls;
};

static void prober_free(struct prober *prober)
{
    hw_vec_free(&prober->out.insns);
    hw_vec_free(&prober->out.blocks);
}

static struct hw_probe probe_at(struct prober *prober, uint32_t origin)
{
    return (struct hw_probe){prober->it->binary, &prober->out, origin};
}

static hw_error *count(struct prober *prober, uint32_t origin, uint64_t from, uint64_t to,
                       uint64_t next)
{
    hw_pair_vec *edges = &prober->probed->edges;
    HW_TRY(hw_vec_push(edges, {(uint32_t)from, (uint32_t)to}));
    return prober->it->counting->count(probe_at(prober, origin), (uint32_t)edges->count - 1, next);
}

// What comes before an instruction, or for a branch, on the way to its target.
static hw_error *probe_op(struct prober *prober, const struct hw_op *op)
{
    const struct hw_counting *counting = prober->it->counting;
    const struct hw_body *body = prober->body;
    struct hw_probe probe = probe_at(prober, op->offset);
    uint64_t address = body->code.address + op->offset;
    if (op->kind == HW_OP_SYSCALL) {
        prober->syscalls = prober->syscalls ?: counting->may_leave(body) ? MAY_LEAVE : STAYS;
        return prober->syscalls == MAY_LEAVE ? counting->note(probe, HW_SITE_SYSCALL) : NULL;
    }
    if (!hw_op_is_transfer(op) || op->kind == HW_OP_RETURN)
        return NULL;
    uint64_t target = hw_op_target(op, body->code.address);
    prober->probed->indirect_sites += !hw_op_is_direct(op);
    HW_TRY(hw_op_is_direct(op) ? count(prober, op->offset, address, target, target)
                               : counting->note(probe, (uint32_t)address));
    uint32_t site = hw_exit_site(prober->it, body, op);
    return site ? counting->note(probe, site) : NULL;
}

static hw_error *add_branch(struct prober *prober, const struct hw_op *op, struct hw_ir_insn skip)
{
    const struct hw_backend *backend = prober->it->analysis.backend;
    struct hw_ir_insn jump = {skip.target, skip.origin, .form = HW_IR_JUMP, .role = HW_ROLE_JUMP,
                              .is_wide = true};
    hw_fit_transfer(&prober->it->analysis, &jump);
    jump.size = backend->transfer_size(&jump, INT32_MAX);
    skip.size = backend->transfer_size(&skip, 0);
    skip.form = HW_IR_MADE;
    skip.recipe = HW_RECIPE_SKIP;
    skip.target = 0;
    size_t first = prober->out.insns.count;
    HW_TRY(hw_vec_push(&prober->out.insns, skip));
    HW_TRY(probe_op(prober, op));
    HW_TRY(hw_vec_push(&prober->out.insns, jump));
    for (size_t i = first + 1; i < prober->out.insns.count; i++)
        prober->out.insns.at[first].target += prober->out.insns.at[i].size;
    return NULL;
}

static hw_error *add_insn(struct prober *prober, struct hw_ir_insn insn)
{
    const struct hw_op *op = hw_op_at(prober->body, prober->body->code.address + insn.origin);
    insn.is_way_in = false;
    if (insn.form == HW_IR_BRANCH)
        return add_branch(prober, op, insn);
    HW_TRY(probe_op(prober, op));
    return hw_vec_push(&prober->out.insns, insn);
}

// The unwinder's arrivals are counted after the instruction that it has to land on.
static hw_error *add_to_pad(struct prober *prober, struct hw_ir_insn insn)
{
    uint64_t pad = prober->body->code.address + insn.origin;
    uint8_t landing = prober->it->counting->landing_size(hw_binary_bytes(prober->it->binary, pad));
    if (landing)
        HW_TRY(add_insn(prober, insn));
    HW_TRY(count(prober, insn.origin, 0, pad, pad + landing));
    return landing ? NULL : add_insn(prober, insn);
}

// `jump` is how the block goes on, and `next` the address of the block that follows in the copy.
static hw_error *add_fall_through(struct prober *prober, const struct hw_block *block,
                                  struct hw_ir_insn jump, uint64_t next)
{
    uint64_t start = prober->body->code.address;
    if (hw_fall_through_edge(block) != HW_NONE)
        HW_TRY(count(prober, jump.origin, start + block->last_offset, start + block[1].offset,
                     jump.target));
    return jump.target == next ? NULL : hw_vec_push(&prober->out.insns, jump);
}

static hw_error *add_block(struct prober *prober, const struct hw_ir_func *func,
                           const struct hw_ir_block *lifted)
{
    const struct hw_block *block = &prober->cfg->blocks[lifted->source];
    uint32_t first = (uint32_t)prober->out.insns.count;
    uint64_t next =
        lifted == hw_vec_last(&func->blocks) ? UINT64_MAX : hw_ir_block_address(func, lifted + 1);
    HW_EACH_OF (insn, func->insns.at + lifted->first, lifted->count) {
        size_t way_in = prober->out.insns.count;
        if (insn->role == HW_ROLE_JUMP) {
            HW_TRY(add_fall_through(prober, block, *insn, next));
            continue;
        }
        bool is_pad = block->is_landing_pad && block->offset && insn->origin == block->offset;
        HW_TRY((is_pad ? add_to_pad : add_insn)(prober, *insn));
        prober->out.insns.at[way_in].is_way_in = insn->is_way_in;
    }
    return hw_vec_push(&prober->out.blocks,
                       {lifted->source, first, (uint32_t)prober->out.insns.count - first});
}

static hw_error *add_arrival_block(struct prober *prober)
{
    uint32_t first = (uint32_t)prober->out.insns.count, origin = prober->probed->patch_offset;
    uint64_t start = prober->body->code.address;
    HW_TRY(count(prober, origin, 0, start, start + origin));
    HW_TRY(hw_vec_push(&prober->out.insns,
                       {start + origin, origin, .form = HW_IR_JUMP, .role = HW_ROLE_JUMP}));
    return hw_vec_push(&prober->out.blocks, {0, first, (uint32_t)prober->out.insns.count - first});
}

static hw_error *probe_func(void *context, size_t index, HW_UNUSED unsigned worker)
{
    const struct hw_instrumenter *it = context;
    struct hw_ir_func *func = &it->ir.funcs.at[index];
    if (!hw_is_near(&it->analysis, func->body->code.address)) // its cases have no detours
        HW_TRY(it->analysis.backend->give_tables(&it->analysis, func));
    struct hw_ir_func lifted = *func;
    HW_SCOPED(prober_free)
    struct prober prober = {
        it, func->body, hw_ir_counts(func)->cfg, {func->body}, &it->probed.at[index]};
    HW_TRY(hw_vec_reserve(&prober.out.insns, func->insns.count + 4 * func->blocks.count + 4));
    HW_TRY(hw_vec_reserve(&prober.out.blocks, func->blocks.count + 1));
    HW_EACH (block, &func->blocks)
        HW_TRY(add_block(&prober, func, block));
    hw_find_entry_patch(it, func->body, prober.probed);
    if (prober.probed->patch_size)
        HW_TRY(add_arrival_block(&prober));
    prober.out.cases = lifted.cases;
    *func = prober.out;
    prober.out = lifted;
    return NULL;
}

hw_error *hw_add_probes(struct hw_instrumenter *it)
{
    HW_TRY(hw_vec_resize(&it->probed, it->ir.funcs.count));
    return hw_parallel_for_many(it->env, it->ir.funcs.count, probe_func, it);
}

void hw_link_probes(struct hw_instrumenter *it, uint64_t enter_probe)
{
    uint64_t counters = it->descriptor.counters;
    HW_EACH (func, &it->ir.funcs) {
        HW_EACH (insn, &func->insns) {
            if (insn->form == HW_IR_MADE && insn->recipe == HW_RECIPE_COUNT)
                insn->target = (uint64_t)it->descriptor.owner << 32 |
                               (counters + insn->target * sizeof(struct hw_counter));
            else if (insn->form == HW_IR_MADE && insn->recipe == HW_RECIPE_RUNTIME)
                insn->target = enter_probe;
        }
        counters += it->probed.at[func - it->ir.funcs.at].edges.count * sizeof(struct hw_counter);
    }
}
