// Each hash is XXH3 of a string that BOLT spells out from LLVM's view of the instructions:
//   the function's           the opcode names of all blocks
//   a block's full one       its opcode names, each followed by its operands
//   a block's loose one      its distinct mnemonics in bytewise order
// Jumps within the function are left out of all three, because they come and go with the layout.
#include "cfg/hash.h"

#include "cfg/symbolize.h"

// The most that an operand adds to a string: a specifier, a symbol, a plus sign and an addend.
enum { MAX_OPERAND_SIZE = 4 * sizeof(uint64_t) };

struct block_state {
    uint64_t loose, predecessors, successors;
    size_t names_start, names_end;
    uint16_t full;
};

// What one thread reuses from function to function.
struct worker {
    const struct hw_symbolizer *symbolizer;
    struct hw_buf names, text;
    hw_u32_vec mnemonics; // of the current block, as sorted string numbers
    hw_u32_vec order;
    HW_VEC(struct block_state) blocks;
    uint64_t unknown_insns, first_unknown;
} __attribute__((aligned(64)));

// BOLT spells a number in little-endian order without its high zero bytes, and zero as one byte.
static char *put_number(char *at, uint64_t number)
{
    memcpy(at, &number, sizeof number);
    return at + 8 - __builtin_clzll(number | 1) / 8;
}

static char *put_expression(char *at, const struct hw_expression *expression)
{
    enum { PLUS = 0 };
    if (expression->specifier)
        at = put_number(at, expression->specifier);
    if (!expression->is_code)
        at = put_number(at, expression->symbol);
    if (expression->addend)
        at = put_number(put_number(at, PLUS), expression->addend);
    return at;
}

static char *put_string(char *at, struct hw_string string)
{
    return mempcpy(at, string.text, string.size);
}

static hw_error *spell_insn(struct worker *worker, const struct hw_llvm_tables *tables,
                            const struct hw_insn_context *context)
{
    const struct hw_llvm_insn *insn = &context->insn;
    struct hw_string stem = hw_llvm_string(tables, insn->opcode->stem);
    struct hw_string suffix = hw_llvm_string(tables, insn->opcode->suffix);
    size_t name_size = stem.size + suffix.size;
    char *name =
        HW_NEED(hw_buf_room(&worker->text, name_size + HW_LLVM_MAX_OPERANDS * MAX_OPERAND_SIZE));
    char *at = put_string(put_string(name, stem), suffix);
    hw_buf_put(&worker->names, name, name_size);
    HW_EACH_OF (operand, insn->operands, insn->operand_count) {
        struct hw_expression expression;
        if (operand->role != HW_LLVM_PLAIN &&
            hw_symbolize(worker->symbolizer, context, operand, &expression))
            at = put_expression(at, &expression);
        else
            at = put_number(at, (uint64_t)operand->value);
    }
    worker->text.size += (size_t)(at - name);
    return NULL;
}

static hw_error *add_mnemonic(hw_u32_vec *set, uint32_t mnemonic)
{
    size_t rank = 0;
    while (rank < set->count && set->at[rank] < mnemonic)
        rank++;
    if (rank < set->count && set->at[rank] == mnemonic)
        return NULL;
    HW_TRY(hw_vec_reserve(set, 1));
    for (size_t i = set->count++; i > rank; i--)
        set->at[i] = set->at[i - 1];
    set->at[rank] = mnemonic;
    return NULL;
}

static void move_to(struct hw_insn_context *context, struct hw_code func, uint32_t offset)
{
    context->code =
        (struct hw_code){func.bytes + offset, func.address + offset, func.size - offset};
    struct hw_relocs *relocs = &context->relocs;
    for (; relocs->count && relocs->at->r_offset < context->code.address; relocs->count--)
        relocs->at++;
}

// Decodes the current instruction as the CFG has it, and returns its size. The opcode is NULL if
// the tables lack it.
static uint32_t decode(const struct hw_binary *binary, struct hw_insn_context *context,
                       bool is_tail_call)
{
    const struct hw_llvm *llvm = binary->arch->llvm;
    const struct hw_func *func = &binary->funcs.at[context->cfg->func];
    struct hw_llvm_insn *insn = &context->insn;
    insn->target = 0;
    bool is_known = llvm->decode(context->code, is_tail_call, insn);
    if (is_known && insn->target != func->address + func->size)
        return insn->size;

    struct hw_insn plain = {.size = 1};
    hw_cfg_decode(binary, func, (uint32_t)(context->code.address - func->address), &plain);
    if (!is_known)
        insn->opcode = NULL;
    else if (plain.flow == HW_FLOW_NOP && insn->operands[0].role == HW_LLVM_TARGET)
        llvm->decode(llvm->nop, false, insn);
    return plain.size;
}

static void count_unknown(struct worker *worker, uint64_t address)
{
    if (worker->unknown_insns++ == 0 || address < worker->first_unknown)
        worker->first_unknown = address;
}

static hw_error *hash_block(struct worker *worker, struct hw_insn_context *context,
                            struct hw_code func, const struct hw_block *block,
                            struct block_state *state)
{
    const struct hw_binary *binary = worker->symbolizer->binary;
    const struct hw_llvm_tables *tables = binary->arch->llvm->tables;
    bool ends_in_jump = block->exit == HW_EXIT_JUMP || block->exit == HW_EXIT_BRANCH_JUMP;
    uint32_t end = ends_in_jump ? block->last_offset : block->last_offset + 1;
    *state = (struct block_state){.names_start = worker->names.size};
    worker->text.size = worker->mnemonics.count = 0;
    for (uint32_t offset = block->offset; offset < end;) {
        move_to(context, func, offset);
        offset += decode(binary, context,
                         offset == block->last_offset && block->exit == HW_EXIT_INDIRECT_TAIL_CALL);
        if (!context->insn.opcode) {
            count_unknown(worker, context->code.address);
            continue;
        }
        HW_TRY(spell_insn(worker, tables, context));
        HW_TRY(add_mnemonic(&worker->mnemonics, context->insn.opcode->mnemonic));
    }
    state->names_end = worker->names.size;
    state->full = (uint16_t)hw_hash(worker->text.data, worker->text.size);

    worker->text.size = 0;
    HW_EACH (id, &worker->mnemonics) {
        struct hw_string mnemonic = hw_llvm_string(tables, *id);
        hw_buf_put(&worker->text, mnemonic.text, mnemonic.size);
    }
    state->loose = hw_hash(worker->text.data, worker->text.size);
    return NULL;
}

// LLVM's hash_16_bytes.
static uint64_t fold(uint64_t so_far, uint64_t neighbour)
{
    const uint64_t multiplier = 0x9ddfea08eb382d69;
    for (int round = 0; round < 2; round++) {
        so_far = (so_far ^ neighbour) * multiplier;
        so_far ^= so_far >> 47;
    }
    return so_far * multiplier;
}

static bool falls_through(const struct hw_block *block)
{
    return block->edge_count > 0 && (block->exit == HW_EXIT_FALL || block->exit == HW_EXIT_BRANCH ||
                                     block->exit == HW_EXIT_BRANCH_TAIL_CALL);
}

// The order matters: a block's predecessors are those that branch to it, then the one above it.
static void fold_neighbours(const struct hw_cfg *cfg, struct block_state *states)
{
    for (uint32_t from = 0; from < cfg->block_count; from++) {
        const struct hw_block *block = &cfg->blocks[from];
        for (uint32_t i = 0; i < block->edge_count; i++) {
            struct block_state *to = &states[cfg->edges[block->first_edge + i]];
            states[from].successors = fold(states[from].successors, to->loose);
            if (i < block->edge_count - falls_through(block))
                to->predecessors = fold(to->predecessors, states[from].loose);
        }
    }
    for (uint32_t from = 0; from < cfg->block_count; from++) {
        const struct hw_block *block = &cfg->blocks[from];
        if (falls_through(block)) {
            struct block_state *to = &states[cfg->edges[block->first_edge + block->edge_count - 1]];
            to->predecessors = fold(to->predecessors, states[from].loose);
        }
    }
}

static uint64_t pack(const struct hw_block *block, const struct block_state *state)
{
    return (block->offset & 0xffff) | (state->loose & 0xffff) << 16 | (uint64_t)state->full << 32 |
           (state->predecessors & 0xff) << 48 | state->successors << 56;
}

static hw_error *hash_names_in_dfs_order(struct worker *worker, const struct hw_cfg *cfg,
                                         uint64_t *hash)
{
    uint32_t count;
    HW_TRY(hw_vec_resize(&worker->order, cfg->block_count));
    HW_TRY(hw_cfg_dfs_order(cfg, worker->order.at, &count));
    worker->text.size = 0;
    HW_EACH_OF (block, worker->order.at, count) {
        const struct block_state *state = &worker->blocks.at[*block];
        if (state->names_end > state->names_start)
            hw_buf_put(&worker->text, worker->names.data + state->names_start,
                       state->names_end - state->names_start);
    }
    *hash = hw_hash(worker->text.data, worker->text.size);
    return NULL;
}

struct task {
    const struct hw_cfg *cfg;
    uint64_t *blocks;
};

struct job {
    struct hw_hashes *hashes;
    struct hw_symbolizer symbolizer;
    HW_VEC(struct task) tasks;
    struct worker workers[HW_MAX_THREADS];
};

static hw_error *hash_func(void *job_pointer, size_t index, unsigned worker_id)
{
    struct job *job = job_pointer;
    struct worker *worker = &job->workers[worker_id];
    const struct hw_cfg *cfg = job->tasks.at[index].cfg;
    const struct hw_binary *binary = job->symbolizer.binary;
    struct hw_code code = hw_func_code(binary, cfg->func);
    struct hw_insn_context context = {
        .cfg = cfg,
        .relocs = hw_static_relocs(binary, code.address, code.address + code.size),
    };
    worker->symbolizer = &job->symbolizer;
    worker->names.size = 0;
    HW_TRY(hw_vec_resize(&worker->blocks, cfg->block_count));
    for (uint32_t i = 0; i < cfg->block_count; i++)
        HW_TRY(hash_block(worker, &context, code, &cfg->blocks[i], &worker->blocks.at[i]));
    HW_TRY(hw_buf_check(&worker->names));

    fold_neighbours(cfg, worker->blocks.at);
    for (uint32_t i = 0; i < cfg->block_count; i++)
        job->tasks.at[index].blocks[i] = pack(&cfg->blocks[i], &worker->blocks.at[i]);

    uint64_t *hash = &job->hashes->by_func[cfg->func].function;
    if (job->hashes->dfs_order)
        HW_TRY(hash_names_in_dfs_order(worker, cfg, hash));
    else
        *hash = hw_hash(worker->names.data, worker->names.size);
    return hw_buf_check(&worker->text);
}

static void job_free(struct job *job)
{
    HW_EACH_OF (worker, job->workers, HW_MAX_THREADS) {
        hw_buf_free(&worker->names);
        hw_buf_free(&worker->text);
        hw_vec_free(&worker->mnemonics);
        hw_vec_free(&worker->order);
        hw_vec_free(&worker->blocks);
    }
    hw_vec_free(&job->tasks);
    hw_symbolizer_free(&job->symbolizer);
}

hw_error *hw_hashes_compute(struct hw_hashes *hashes, const struct hw_cfgs *cfgs,
                            const uint32_t *funcs, size_t count, const struct hw_env *env)
{
    if (!hashes->by_func)
        hashes->by_func =
            HW_NEED(hw_arena_new(&hashes->arena, struct hw_func_hashes, cfgs->binary->funcs.count));

    HW_SCOPED(job_free) struct job job = {.hashes = hashes};
    HW_EACH_OF (func, funcs, count) {
        const struct hw_cfg *cfg = cfgs->by_func[*func];
        if (!cfg || cfg->block_count == 0 || hashes->by_func[*func].blocks)
            continue;
        uint64_t *blocks = HW_NEED(hw_arena_new(&hashes->arena, uint64_t, cfg->block_count));
        hashes->by_func[*func].blocks = blocks;
        HW_TRY(hw_vec_push(&job.tasks, {cfg, blocks}));
    }
    if (job.tasks.count == 0)
        return NULL;
    HW_TRY(hw_symbolizer_init(&job.symbolizer, cfgs->binary));
    HW_TRY(hw_parallel_for(env, job.tasks.count, hash_func, &job));

    HW_EACH_OF (worker, job.workers, HW_MAX_THREADS) {
        if (worker->unknown_insns &&
            (!hashes->unknown_insns || worker->first_unknown < hashes->first_unknown))
            hashes->first_unknown = worker->first_unknown;
        hashes->unknown_insns += worker->unknown_insns;
    }
    return NULL;
}

void hw_hashes_free(struct hw_hashes *hashes)
{
    hw_arena_free(&hashes->arena);
    *hashes = (struct hw_hashes){0};
}
