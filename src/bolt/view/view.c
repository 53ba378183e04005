// Labels each function by BOLT's rules, and cuts it anew if that gives other blocks than the true
// ones. Most functions share their true CFG.
#include "bolt/view/projection.h"

const char *hw_refusal_reason(enum hw_refusal refusal)
{
    static const char *const reasons[] = {HW_REFUSALS(HW_TEXT_OF)};
    return reasons[refusal];
}

void hw_bolt_view_free(struct hw_bolt_view *view)
{
    hw_arena_free(&view->arena);
    *view = (struct hw_bolt_view){0};
}

static void projection_free(struct hw_projection *projection)
{
    HW_EACH_OF (worker, projection->workers, projection->worker_count) {
        hw_arena_adopt(&projection->view->arena, &worker->results);
        hw_arena_free(&worker->labels);
        hw_arena_free(&worker->scratch);
        hw_block_former_free(&worker->former);
        hw_vec_free(&worker->tables);
        hw_vec_free(&worker->targets);
    }
    free(projection->workers);
    free(projection->of);
    hw_vec_free(&projection->funcs);
    hw_vec_free(&projection->tables);
}

static hw_error *choose_funcs(struct hw_projection *projection, const uint32_t *funcs, size_t count)
{
    const struct hw_binary *binary = projection->binary;
    HW_AUTO(free)
    uint64_t *chosen = HW_NEED(calloc(hw_bit_words(binary->funcs.count), sizeof *chosen));
    HW_EACH_OF (func, funcs, count)
        HW_EACH_FRAGMENT (id, binary, *func)
            hw_bit_set(chosen, id);
    for (uint32_t id = 0; id < binary->funcs.count; id++) {
        const struct hw_cfg *truth = projection->cfgs->by_func[id];
        if (truth && (!funcs || hw_bit(chosen, id)) && !projection->view->by_func[id])
            HW_TRY(
                hw_vec_push(&projection->funcs, {.truth = truth, .func = &binary->funcs.at[id]}));
    }
    projection->of = HW_NEED(calloc(binary->funcs.count + 1, sizeof *projection->of));
    HW_EACH (func, &projection->funcs)
        projection->of[func->truth->func] = func;
    return NULL;
}

// One that BOLT knows without decoding.
static enum hw_refusal first_refusal(const struct hw_binary *binary, const struct hw_func *func)
{
    if (!binary->has_relocs && (func->parent != HW_NONE || func->next_fragment != HW_NONE))
        return HW_REFUSAL_FRAGMENT;
    if (strcmp(binary->sections.at[func->section].name, ".init") == 0 &&
        strcmp(func->name, "_init") == 0 && !hw_elf_section_of_type(binary->elf, SHT_DYNAMIC))
        return HW_REFUSAL_STATIC_INIT;
    return func->is_plt ? HW_REFUSAL_PLT : func->overlaps ? HW_REFUSAL_OVERLAP : HW_REFUSAL_NONE;
}

static hw_error *start_func(void *context, size_t index, unsigned worker_id)
{
    const struct hw_projection *projection = context;
    const struct hw_binary *binary = projection->binary;
    struct hw_projection_worker *worker = &projection->workers[worker_id];
    struct hw_projected *func = &projection->funcs.at[index];
    const struct hw_disassembly *code = func->truth->disassembly;
    func->bolt = HW_NEED(hw_arena_new(&worker->results, struct hw_bolt_cfg, 1));
    *func->bolt = (struct hw_bolt_cfg){*func->truth, .max_size = func->func->max_size,
                                       .refusal = first_refusal(binary, func->func),
                                       .is_simple = true, .is_true = true};
    if (func->truth->is_excluded)
        hw_refuse(func, HW_REFUSAL_SKIPPED);
    if (code->has_counting_branch)
        hw_refuse(func, HW_REFUSAL_COUNTING_BRANCH);
    if ((func->is_broken = code->is_broken))
        hw_refuse(func, HW_REFUSAL_UNDECODABLE);

    HW_TRY(hw_labels_init(&func->labels, binary, code, &worker->labels));
    HW_EACH_OF (operand, code->operands, code->operand_count) {
        uint64_t offset = operand->target - func->func->address;
        if (offset > 0 && offset < func->func->size && !hw_in_island(binary, operand->target)) {
            hw_add_entry(func, offset);
            func->bolt->is_simple = false;
        }
    }
    return hw_guess_jumps(binary, worker, func);
}

static void apply_reference(const struct hw_projection *projection,
                            const struct hw_reference *reference)
{
    struct hw_projected *from = projection->of[reference->from],
                        *to = projection->of[reference->to];
    if (!to || to->is_broken)
        return;
    uint64_t offset = reference->target - to->func->address;
    if (reference->flags & HW_INSN_COUNTS)
        hw_refuse(to, HW_REFUSAL_COUNTING_BRANCH);
    if (hw_in_island(projection->binary, reference->target))
        return;
    if (offset >= to->func->size) {
        to->bolt->max_size = to->func->size; // what is referred to is no padding
        return;
    }
    hw_add_entry(to, offset);
    if (from && !hw_bit(to->truth->starts, offset))
        hw_refuse(from, HW_REFUSAL_MISALIGNED_LABEL);
}

// BOLT only scans the functions outside the set for branches. With relocations, it stops at the
// first short one into the set.
static bool is_scanned(const struct hw_projection *projection, const struct hw_reference *reference)
{
    enum { SHORT_BRANCH_SIZE = 2 };
    const struct hw_binary *binary = projection->binary;
    const struct hw_func *func = &binary->funcs.at[reference->from];
    struct hw_insn insn;
    for (uint32_t at = 0; binary->has_relocs && func->address + at < reference->source &&
                          hw_cfg_decode(binary, func, at, &insn);
         at += insn.size) {
        bool leaves = insn.size == SHORT_BRANCH_SIZE && hw_flow_is_direct(insn.flow) &&
                      insn.target - func->address >= func->size;
        uint32_t callee = leaves ? hw_func_at(binary, insn.target) : HW_NONE;
        if (callee != HW_NONE && projection->of[callee])
            return false;
    }
    return true;
}

static void apply_references(const struct hw_projection *projection)
{
    HW_EACH (func, &projection->funcs) {
        const struct hw_disassembly *code = func->truth->disassembly;
        bool sees_operands = !func->bolt->refusal;
        HW_EACH_OF (reference, code->references, code->reference_count)
            if (sees_operands || !(reference->flags & HW_INSN_REFERS))
                apply_reference(projection, reference);
    }
    HW_EACH (reference, &projection->cfgs->entries)
        if (projection->of[reference->to] && !projection->of[reference->from] &&
            is_scanned(projection, reference))
            apply_reference(projection, reference);
}

static void apply_marks(const struct hw_binary *binary, struct hw_projected *func)
{
    struct hw_labels *labels = &func->labels;
    struct hw_marks marks = hw_func_marks(binary, func->func);
    HW_EACH (mark, &marks) {
        uint64_t offset = mark->address - func->func->address;
        bool is_entry = hw_mark_is_entry(binary, func->func, mark);
        if (hw_in_island(binary, mark->address) || (mark->kind == HW_MARK_DYNAMIC && !is_entry))
            continue;
        hw_add_label(labels, is_entry ? labels->entries : labels->all, offset);
        if ((mark->kind == HW_MARK_OWN_CODE && is_entry) ||
            (mark->kind == HW_MARK_DATA && !hw_bit(labels->address_taken, offset)))
            func->bolt->is_simple = false;
    }
}

// BOLT reads an exception table only up to the first landing pad in another fragment.
static void label_landing_pads(struct hw_projected *func)
{
    const struct hw_disassembly *code = func->truth->disassembly;
    HW_EACH_OF (site, code->call_sites, code->call_site_count) {
        uint64_t offset = site->landing_pad - func->func->address;
        if (offset >= func->func->size) {
            func->bolt->is_simple = false;
            return;
        }
        if (hw_bit(code->starts, offset))
            hw_add_label(&func->labels, func->labels.landing_pads, offset);
    }
}

// Padding is any trap bytes, and then zeros, islands, nops, and jumps over what is left.
static bool has_sound_padding(const struct hw_binary *binary, const struct hw_bolt_cfg *bolt)
{
    struct hw_code code = hw_func_code(binary, bolt->cfg.func);
    uint64_t at = code.size, end = bolt->max_size;
    while (at < end && code.bytes[at] == binary->arch->trap_byte)
        at++;
    for (struct hw_insn insn; at < end;) {
        if (code.bytes[at] == 0) {
            at++;
        } else if (hw_in_island(binary, code.address + at)) {
            at = hw_next_island_edge(binary, code.address + at) - code.address;
        } else if (binary->arch->decode(code.bytes + at, end - at, code.address + at, &insn)) {
            at += insn.size;
            uint64_t landing = insn.target - code.address;
            if (insn.flow != HW_FLOW_NOP &&
                !(insn.flow == HW_FLOW_JUMP && landing >= at && landing <= end))
                return false;
        } else {
            return false;
        }
    }
    return true;
}

static void check_labels_and_padding(const struct hw_binary *binary, struct hw_projected *func)
{
    func->is_broken = !hw_labels_are_instructions(&func->labels, binary, func->truth->disassembly);
    if (func->is_broken)
        hw_refuse(func, HW_REFUSAL_MISALIGNED_LABEL);
    if (func->bolt->refusal || has_sound_padding(binary, func->bolt))
        return;
    if (binary->has_relocs)
        func->bolt->refusal = HW_REFUSAL_PADDING;
    else
        func->bolt->max_size = func->func->size;
}

static hw_error *list_entries(const struct hw_projected *func, struct hw_arena *arena)
{
    struct hw_bolt_cfg *bolt = func->bolt;
    size_t size = func->func->size, count = hw_bit_count(func->labels.entries, 1, size);
    uint32_t *entries = HW_NEED(hw_arena_new(arena, uint32_t, count));
    for (size_t at = 0; bolt->entry_count < count;)
        entries[bolt->entry_count++] =
            (uint32_t)(at = hw_bit_next(func->labels.entries, at + 1, size));
    bolt->entries = entries;
    return NULL;
}

static bool has_same_jump(const struct hw_cfg *truth, const struct hw_block *block,
                          const struct hw_jump *jump)
{
    bool is_same = block->exit == jump->exit && block->edge_count == jump->target_count;
    for (uint32_t i = 0; is_same && i < block->edge_count; i++)
        is_same = truth->blocks[truth->edges[block->first_edge + i]].offset == jump->targets[i];
    return is_same;
}

// Whether BOLT's labels and jumps would give the true blocks again.
static bool is_true(const struct hw_projected *func, const struct hw_jump *jumps)
{
    const struct hw_cfg *truth = func->truth;
    const struct hw_labels *labels = &func->labels;
    size_t label_count = 0;
    enum hw_exit before = HW_EXIT_FALL;
    HW_EACH_OF (block, truth->blocks, truth->block_count) {
        bool is_label = hw_bit(labels->all, block->offset);
        bool joins =
            block->insn_count == 1 && block->exit == HW_EXIT_JUMP &&
            (before == HW_EXIT_BRANCH || before == HW_EXIT_TRAP || before == HW_EXIT_TAIL_CALL);
        bool jumps_indirectly = block->exit == HW_EXIT_TABLE ||
                                block->exit == HW_EXIT_INDIRECT_JUMP ||
                                block->exit == HW_EXIT_INDIRECT_TAIL_CALL;
        if ((!is_label && (before == HW_EXIT_FALL || joins)) ||
            block->is_entry != (!block->offset || hw_bit(labels->entries, block->offset)) ||
            block->is_landing_pad != hw_bit(labels->landing_pads, block->offset) ||
            (jumps_indirectly && !has_same_jump(truth, block, jumps++)))
            return false;
        label_count += is_label;
        before = block->exit;
    }
    return label_count == hw_bit_count(labels->all, 0, func->func->size);
}

static hw_error *finish_func(void *context, size_t index, unsigned worker_id)
{
    const struct hw_projection *projection = context;
    const struct hw_binary *binary = projection->binary;
    struct hw_projection_worker *worker = &projection->workers[worker_id];
    struct hw_projected *func = &projection->funcs.at[index];
    struct hw_bolt_cfg *bolt = func->bolt;
    const struct hw_disassembly *code = func->truth->disassembly;
    projection->view->by_func[code->func] = bolt;
    if (!func->is_broken) {
        apply_marks(binary, func);
        check_labels_and_padding(binary, func);
    }
    HW_TRY(list_entries(func, &worker->results));
    bolt->is_simple &= !bolt->refusal;
    if (func->is_broken || func->func->is_plt)
        return NULL;

    label_landing_pads(func);
    hw_arena_reset(&worker->scratch);
    struct hw_jump *jumps =
        HW_NEED(hw_arena_new(&worker->scratch, struct hw_jump, code->indirect_jump_count));
    HW_TRY(hw_decide_jumps(projection, worker, func, jumps));
    bolt->is_true = is_true(func, jumps);
    struct hw_block_plan plan = {code, &func->labels, jumps, .joins_dead_jumps = true};
    return bolt->is_true
               ? NULL
               : hw_form_blocks(&worker->former, binary, &plan, &worker->results, &bolt->cfg);
}

hw_error *hw_bolt_view_add(struct hw_bolt_view *view, const struct hw_cfgs *cfgs,
                           const uint32_t *funcs, size_t count, const struct hw_env *env)
{
    if (!view->by_func)
        view->by_func = HW_NEED(
            hw_arena_new(&view->arena, const struct hw_bolt_cfg *, cfgs->binary->funcs.count));
    HW_SCOPED(projection_free) struct hw_projection projection = {view, cfgs, cfgs->binary};
    HW_TRY(choose_funcs(&projection, funcs, count));
    projection.workers = HW_NEED(hw_new_workers(env, sizeof *projection.workers));
    projection.worker_count = hw_thread_count(env);
    HW_TRY(hw_parallel_for_many(env, projection.funcs.count, start_func, &projection));
    apply_references(&projection);
    HW_TRY(hw_read_bolt_tables(&projection));
    return hw_parallel_for_many(env, projection.funcs.count, finish_func, &projection);
}
