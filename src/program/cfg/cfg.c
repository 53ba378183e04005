#include "program/cfg/draft.h"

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
    hw_arena_free(&cfgs->arena);
    *cfgs = (struct hw_cfgs){0};
}

uint32_t hw_cfgs_owner(const struct hw_cfgs *cfgs, uint64_t address)
{
    uint32_t func = hw_func_at(cfgs->binary, address);
    const struct hw_cfg *cfg = func == HW_NONE ? NULL : cfgs->by_func[func];
    return cfg && address - cfgs->binary->funcs.at[func].address >= cfg->max_size ? HW_NONE : func;
}

static void builder_free(struct hw_cfg_builder *builder)
{
    HW_EACH_OF (worker, builder->workers, builder->worker_count) {
        hw_arena_adopt(&builder->cfgs->arena, &worker->results);
        hw_arena_free(&worker->drafts);
        hw_lsda_free(&worker->lsda);
        void *vecs[] = {&worker->references,     &worker->tables, &worker->transfers,
                        &worker->indirect_jumps, &worker->leads,  &worker->blocks,
                        &worker->edges,          &worker->cases,  &worker->block_ids,
                        &worker->sites,          &worker->throws, &worker->jump_tables};
        for (size_t i = 0; i < HW_COUNT(vecs); i++)
            hw_vec_free(vecs[i]);
    }
    free(builder->workers);
    free(builder->draft_of);
    hw_vec_free(&builder->drafts);
    hw_vec_free(&builder->tables);
}

static enum hw_refusal first_refusal(const struct hw_binary *binary, const struct hw_func *func)
{
    if (!binary->has_relocs && (func->parent != HW_NONE || func->next_fragment != HW_NONE))
        return HW_REFUSAL_FRAGMENT;
    if (strcmp(binary->sections.at[func->section].name, ".init") == 0 &&
        strcmp(func->name, "_init") == 0 && !hw_elf_section_of_type(binary->elf, SHT_DYNAMIC))
        return HW_REFUSAL_STATIC_INIT;
    return func->is_plt ? HW_REFUSAL_PLT : func->overlaps ? HW_REFUSAL_OVERLAP : HW_REFUSAL_NONE;
}

static hw_error *start_drafts(struct hw_cfg_builder *builder, const uint32_t *wanted, size_t count)
{
    const struct hw_func *funcs = builder->binary->funcs.at;
    size_t func_count = builder->binary->funcs.count;
    HW_AUTO(free) uint64_t *chosen = HW_NEED(calloc(hw_bit_words(func_count), sizeof *chosen));
    HW_EACH_OF (func, wanted, count) {
        if (hw_bit(chosen, *func) || builder->cfgs->by_func[*func])
            continue;
        uint32_t id = funcs[*func].parent == HW_NONE ? *func : funcs[*func].parent;
        for (; id != HW_NONE; id = funcs[id].next_fragment)
            hw_bit_set(chosen, id);
    }
    for (size_t id = 0; (id = hw_bit_next(chosen, id, func_count)) < func_count; id++)
        HW_TRY(hw_vec_push(&builder->drafts, {.id = (uint32_t)id,
                                              .func = &funcs[id],
                                              .max_size = funcs[id].max_size,
                                              .refusal = first_refusal(builder->binary, &funcs[id]),
                                              .is_simple = true}));
    return NULL;
}

static hw_error *start_workers(struct hw_cfg_builder *builder)
{
    builder->draft_of = HW_NEED(calloc(builder->binary->funcs.count, sizeof *builder->draft_of));
    HW_EACH (draft, &builder->drafts)
        builder->draft_of[draft->id] = draft;
    builder->workers = HW_NEED(hw_new_workers(builder->env, sizeof *builder->workers));
    builder->worker_count = hw_thread_count(builder->env);
    return NULL;
}

static void apply_reference(struct hw_cfg_builder *builder, const struct hw_reference *reference)
{
    struct hw_draft *from = builder->draft_of[reference->from],
                    *to = builder->draft_of[reference->to];
    if (!to || to->is_broken)
        return;
    uint64_t offset = reference->target - to->func->address;
    if (reference->is_counting_branch)
        hw_draft_refuse(to, HW_REFUSAL_COUNTING_BRANCH);
    if (hw_in_island(builder->binary, reference->target))
        return;
    if (offset >= to->func->size) {
        to->max_size = to->func->size; // what is referred to is no padding
        return;
    }
    hw_draft_add_entry(to, offset);
    if (from && !hw_bit(to->starts, offset))
        hw_draft_refuse(from, HW_REFUSAL_MISALIGNED_LABEL);
}

static int compare_references(const void *left, const void *right)
{
    const struct hw_reference *a = left, *b = right;
    return HW_COMPARE(a->target, b->target);
}

// In a fixed order, so that the reason for a refusal does not depend on the threads.
static hw_error *apply_references(struct hw_cfg_builder *builder)
{
    struct hw_cfg_worker *first = builder->workers;
    HW_EACH_OF (worker, first + 1, builder->worker_count - 1)
        HW_TRY(hw_vec_append(&first->references, worker->references.at, worker->references.count));
    HW_TRY(hw_sort_by(&first->references, from));
    hw_sort_ties(&first->references, from, compare_references);
    HW_EACH (reference, &first->references)
        apply_reference(builder, reference);
    return NULL;
}

hw_error *hw_cfgs_build(struct hw_cfgs *cfgs, const uint32_t *funcs, size_t count,
                        const struct hw_env *env)
{
    HW_SCOPED(builder_free) struct hw_cfg_builder builder = {cfgs, cfgs->binary, env};
    HW_TRY(start_drafts(&builder, funcs, count));
    if (builder.drafts.count == 0)
        return NULL;
    HW_TRY(start_workers(&builder));
    HW_TRY(hw_refuse_by_name(&builder));
    HW_TRY(hw_parallel_for_many(env, builder.drafts.count, hw_sweep_draft, &builder));
    hw_stage_done(env, "decode the sampled code");
    HW_TRY(hw_scan_other_code(&builder));
    hw_stage_done(env, "search the other code");
    HW_TRY(apply_references(&builder));
    HW_TRY(hw_read_tables(&builder));
    HW_TRY(hw_parallel_for_many(env, builder.drafts.count, hw_form_blocks, &builder));
    hw_stage_done(env, "form blocks");
    return NULL;
}

uint32_t hw_entry_number(const struct hw_cfg *cfg, uint64_t offset)
{
    size_t rank = cfg ? hw_rank_sized(cfg->entries, cfg->entry_count, 4, 0, 4, offset) : 0;
    return rank && cfg->entries[rank - 1] == offset ? (uint32_t)rank : 0;
}
