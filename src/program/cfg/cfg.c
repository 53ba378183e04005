#include "program/cfg/builder.h"

hw_error *hw_cfgs_init(struct hw_cfgs *cfgs, const struct hw_binary *binary,
                       const struct hw_cfg_options *options)
{
    *cfgs = (struct hw_cfgs){.binary = binary};
    if (options)
        cfgs->options = *options;
    cfgs->by_func = HW_NEED(calloc(binary->funcs.count + 1, sizeof *cfgs->by_func));
    return NULL;
}

void hw_cfgs_free(struct hw_cfgs *cfgs)
{
    free(cfgs->by_func);
    hw_vec_free(&cfgs->entries);
    hw_arena_free(&cfgs->arena);
    *cfgs = (struct hw_cfgs){0};
}

static void builder_free(struct hw_cfg_builder *builder)
{
    HW_EACH_OF (worker, builder->workers, builder->worker_count) {
        hw_arena_adopt(&builder->cfgs->arena, &worker->results);
        hw_arena_free(&worker->scratch);
        hw_disassembler_free(&worker->disassembler);
        hw_block_former_free(&worker->former);
        hw_vec_free(&worker->references);
        hw_vec_free(&worker->sources);
    }
    free(builder->workers);
    free(builder->pending_of);
    hw_vec_free(&builder->pending);
}

static hw_error *choose_funcs(struct hw_cfg_builder *builder, const uint32_t *wanted, size_t count)
{
    size_t func_count = builder->binary->funcs.count;
    struct hw_arena *arena = &builder->cfgs->arena;
    HW_AUTO(free) uint64_t *chosen = HW_NEED(calloc(hw_bit_words(func_count), sizeof *chosen));
    HW_EACH_OF (func, wanted, count)
        if (!hw_bit(chosen, *func) && !builder->cfgs->by_func[*func])
            HW_EACH_FRAGMENT (id, builder->binary, *func)
                hw_bit_set(chosen, id);
    for (size_t id = 0; (id = hw_bit_next(chosen, id, func_count)) < func_count; id++) {
        HW_TRY(hw_vec_push(&builder->pending,
                           {HW_NEED(hw_arena_new(arena, struct hw_cfg, 1)),
                            HW_NEED(hw_arena_new(arena, struct hw_disassembly, 1))}));
        hw_vec_last(&builder->pending)->cfg->func = (uint32_t)id;
    }
    return NULL;
}

static hw_error *start_workers(struct hw_cfg_builder *builder)
{
    builder->pending_of =
        HW_NEED(calloc(builder->binary->funcs.count, sizeof *builder->pending_of));
    HW_EACH (func, &builder->pending)
        builder->pending_of[func->cfg->func] = func;
    builder->workers = HW_NEED(hw_new_workers(builder->env, sizeof *builder->workers));
    builder->worker_count = hw_thread_count(builder->env);
    return NULL;
}

static hw_error *disassemble(void *context, size_t index, unsigned worker_id)
{
    struct hw_cfg_builder *builder = context;
    struct hw_cfg_worker *worker = &builder->workers[worker_id];
    struct hw_pending *func = &builder->pending.at[index];
    HW_TRY(hw_disassemble(&worker->disassembler, builder->cfgs, func->cfg->func, &worker->results,
                          func->code));
    func->cfg->disassembly = func->code;
    func->cfg->starts = func->code->starts;
    return NULL;
}

// A reference counts only if it would be found whether or not its source is wanted.
static hw_error *add_entries(struct hw_cfg_builder *builder, const struct hw_reference *references,
                             size_t count)
{
    const struct hw_binary *binary = builder->binary;
    HW_EACH_OF (reference, references, count) {
        const struct hw_pending *to = builder->pending_of[reference->to];
        uint64_t offset = reference->target - binary->funcs.at[reference->to].address;
        bool is_always_found =
            !(reference->flags & HW_INSN_REFERS) || binary->arch->finds_operands ||
            hw_first_fragment(binary, reference->from) == hw_first_fragment(binary, reference->to);
        if (to && is_always_found && offset && offset < to->code->end &&
            hw_bit(to->code->starts, offset))
            HW_TRY(hw_vec_push(&builder->cfgs->entries, *reference));
    }
    return NULL;
}

static hw_error *gather_entries(struct hw_cfg_builder *builder)
{
    HW_EACH (func, &builder->pending)
        HW_TRY(add_entries(builder, func->code->references, func->code->reference_count));
    HW_EACH_OF (worker, builder->workers, builder->worker_count)
        HW_TRY(add_entries(builder, worker->references.at, worker->references.count));
    return hw_sort_by(&builder->cfgs->entries, to);
}

static void label_from_outside(const struct hw_cfgs *cfgs, uint32_t id, struct hw_labels *labels)
{
    const struct hw_func *func = &cfgs->binary->funcs.at[id];
    const struct hw_reference *entries = cfgs->entries.at;
    for (size_t i = hw_lower_bound(entries, cfgs->entries.count, to, id);
         i < cfgs->entries.count && entries[i].to == id; i++)
        hw_add_label(labels,
                     entries[i].flags & HW_INSN_REFERS ? labels->address_taken : labels->entries,
                     entries[i].target - func->address);
    struct hw_marks marks = hw_func_marks(cfgs->binary, func);
    HW_EACH (mark, &marks)
        if (!hw_in_island(cfgs->binary, mark->address))
            hw_add_label(labels,
                         mark->kind <= HW_MARK_OTHER_CODE ? labels->entries : labels->address_taken,
                         mark->address - func->address);
}

static void label_from_inside(const struct hw_cfg_builder *builder, struct hw_pending *func)
{
    const struct hw_binary *binary = builder->binary;
    const struct hw_disassembly *code = func->code;
    struct hw_code bytes = hw_func_code(binary, code->func);
    HW_EACH_OF (operand, code->operands, code->operand_count) {
        uint64_t offset = operand->target - bytes.address;
        if (offset > 0 && offset < bytes.size && !hw_in_island(binary, operand->target))
            hw_add_label(&func->labels, func->labels.address_taken, offset);
    }
    HW_EACH_OF (site, code->call_sites, code->call_site_count) {
        uint32_t id = hw_fragment_holding(binary, code->func, site->landing_pad);
        struct hw_pending *holder = id == HW_NONE ? NULL : builder->pending_of[id];
        uint64_t offset = holder ? site->landing_pad - binary->funcs.at[id].address : 0;
        if (holder && hw_bit(holder->code->starts, offset))
            hw_add_label(&holder->labels, holder->labels.landing_pads, offset);
    }
}

static hw_error *form_cfg(const struct hw_cfg_builder *builder, struct hw_cfg_worker *worker,
                          struct hw_pending *func)
{
    const struct hw_binary *binary = builder->binary;
    struct hw_cfg *cfg = func->cfg;
    builder->cfgs->by_func[cfg->func] = cfg;
    if (!func->jumps || !hw_labels_are_instructions(&func->labels, binary, func->code)) {
        cfg->table_count = 0;
        return NULL;
    }
    struct hw_block_plan plan = {func->code, &func->labels, func->jumps};
    HW_TRY(hw_form_blocks(&worker->former, binary, &plan, &worker->results, cfg));
    HW_EACH_OF (table, (struct hw_jump_table *)cfg->tables, cfg->table_count)
        table->block = hw_block_at(cfg, table->block);
    return NULL;
}

// Does a function together with its fragments.
static hw_error *form_cfgs(void *context, size_t index, unsigned worker_id)
{
    const struct hw_cfg_builder *builder = context;
    const struct hw_binary *binary = builder->binary;
    struct hw_cfg_worker *worker = &builder->workers[worker_id];
    struct hw_pending **pending = builder->pending_of;
    uint32_t first = builder->pending.at[index].cfg->func;
    if (binary->funcs.at[first].parent != HW_NONE)
        return NULL;
    hw_arena_reset(&worker->scratch);
    HW_EACH_FRAGMENT (id, binary, first) {
        HW_TRY(hw_labels_init(&pending[id]->labels, binary, pending[id]->code, &worker->scratch));
        label_from_outside(builder->cfgs, id, &pending[id]->labels);
    }
    HW_EACH_FRAGMENT (id, binary, first)
        label_from_inside(builder, pending[id]);
    HW_EACH_FRAGMENT (id, binary, first)
        if (!pending[id]->code->is_broken && !binary->funcs.at[id].is_plt)
            HW_TRY(hw_resolve_jumps(builder, worker, pending[id]));
    HW_EACH_FRAGMENT (id, binary, first)
        HW_TRY(form_cfg(builder, worker, pending[id]));
    return NULL;
}

hw_error *hw_cfgs_build(struct hw_cfgs *cfgs, const uint32_t *funcs, size_t count,
                        const struct hw_env *env)
{
    HW_SCOPED(builder_free) struct hw_cfg_builder builder = {cfgs, cfgs->binary, env};
    HW_TRY(choose_funcs(&builder, funcs, count));
    if (builder.pending.count == 0)
        return NULL;
    HW_TRY(start_workers(&builder));
    HW_TRY(hw_exclude_by_name(&builder));
    HW_TRY(hw_parallel_for_many(env, builder.pending.count, disassemble, &builder));
    hw_stage_done(env, "decode the sampled code");
    HW_TRY(hw_scan_other_code(&builder));
    HW_TRY(gather_entries(&builder));
    hw_stage_done(env, "search the other code");
    HW_TRY(hw_parallel_for_many(env, builder.pending.count, form_cfgs, &builder));
    hw_stage_done(env, "form blocks");
    return NULL;
}
