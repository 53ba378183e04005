// Runs the stages that state.h lists, and accounts for the old profile's weight.
#include "remap/state.h"

#include "binary/demangle.h"

#include <stdio.h>

static void remapping_free(struct hw_remapping *remapping)
{
    HW_EACH_OF (worker, remapping->workers, remapping->worker_count) {
        hw_arena_free(&worker->scratch);
        hw_arena_free(&worker->kept);
        hw_arena_free(&worker->counts);
        hw_buf_free(&worker->text);
        hw_vec_free(&worker->deposits);
    }
    free(remapping->workers);
    hw_code_view_free(&remapping->code);
    hw_vec_free(&remapping->batches);
    hw_counts_free(&remapping->counts);
    hw_arena_free(&remapping->arena);
}

static void note_loss(const char *name, double weight, bool is_whole, struct hw_remap_loss *losses)
{
    size_t at = HW_REMAP_LOSSES;
    for (; at > 0 && losses[at - 1].weight < weight; at--)
        if (at < HW_REMAP_LOSSES)
            losses[at] = losses[at - 1];
    if (at == HW_REMAP_LOSSES)
        return;
    HW_SCOPED(hw_buf_free) struct hw_buf text = {0};
    hw_demangle(&text, name, HW_DEMANGLE_NAME);
    losses[at] = (struct hw_remap_loss){.weight = weight, .is_whole = is_whole};
    snprintf(losses[at].name, sizeof losses[at].name, "%s", hw_buf_text(&text));
}

static void account(const struct hw_remapping *remapping, uint32_t id, struct hw_remap_stats *stats)
{
    struct hw_old_func *old = &remapping->olds[id];
    double weight = old->weight / remapping->weight, aligned = 0;
    HW_EACH_OF (part, old->block_weights, HW_BLOCK_MATCH_COUNT)
        aligned += *part;
    if (!aligned) {
        bool is_inlined = old->found_inlined > old->weight * 0.75;
        enum hw_block_match fate = old->is_kept ? HW_BLOCK_BY_UNCHANGED
                                   : is_inlined ? HW_BLOCK_BY_PLACE
                                                : HW_BLOCK_BY_NONE;
        if (!old->is_kept)
            old->match = is_inlined ? HW_FUNC_BY_INLINED : HW_FUNC_BY_NONE;
        old->block_weights[fate] = aligned = old->weight;
        HW_EACH_OF (block, old->shape.blocks, old->shape.block_count)
            old->block_counts[fate] += block->runs > 0;
    }
    stats->funcs[old->match].count++;
    stats->funcs[old->match].weight += weight;
    for (size_t i = 0; i < HW_BLOCK_MATCH_COUNT; i++) {
        stats->blocks[i].count += old->block_counts[i];
        stats->blocks[i].weight += weight * old->block_weights[i] / aligned;
    }
    stats->lacked_hashes |= old->shape.is_bare;
    note_loss(hw_profile_name(remapping->profile, id),
              weight * old->block_weights[HW_BLOCK_BY_NONE] / aligned,
              old->match == HW_FUNC_BY_NONE, stats->losses);
}

static hw_error *check_target(const struct hw_job *job)
{
    if (job->binary->is_rewritten)
        return hw_fail(HW_ERR_MISMATCH,
                       "%s is already optimized: remap to the binary as it was linked",
                       job->binary->path);
    return NULL;
}

static hw_error *run_stages(struct hw_remapping *remapping, struct hw_remap_stats *stats)
{
    const struct hw_env *env = remapping->env;
    HW_TRY(hw_pair_funcs(remapping));
    hw_stage_done(env, "pair the functions");
    HW_TRY(hw_keep_unchanged(remapping));
    hw_stage_done(env, "keep the unchanged ones");
    HW_TRY(hw_transfer_changed(remapping));
    HW_TRY(hw_settle_deposits(remapping));
    hw_stage_done(env, "balance the flow");
    HW_TRY(hw_adopt_orphans(remapping, &stats->adopted));
    hw_stage_done(env, "fill in new callees");

    for (uint32_t old = 0; old < remapping->old_count; old++)
        if (remapping->olds[old].weight)
            account(remapping, old, stats);
    return NULL;
}

static hw_error *find_counts(struct hw_job *job, struct hw_job *old, struct hw_remap_stats *stats,
                             struct hw_counts *counts)
{
    HW_SCOPED(remapping_free)
    struct hw_remapping remapping = {
        .env = job->env, .binary = job->binary, .code.cfgs = &job->cfgs};
    remapping.workers = HW_NEED(hw_new_workers(job->env, sizeof *remapping.workers));
    remapping.worker_count = hw_thread_count(job->env);
    HW_TRY(hw_past_read(&remapping, old, &job->profile));
    bool has_probes = false;
    HW_EACH_OF (func, remapping.olds, remapping.old_count)
        has_probes |= func->guid != 0;
    if (has_probes)
        HW_TRY(hw_probes_open(job->binary, &remapping.code.probes));
    remapping.code.hashes.dfs_order = remapping.profile->dfs_order;
    hw_stage_done(job->env, "draw the old functions");
    HW_TRY(run_stages(&remapping, stats));

    HW_TRY(hw_sort_by(&remapping.counts.funcs, func));
    hw_index_counts(&remapping.counts);
    HW_EACH_OF (worker, remapping.workers, remapping.worker_count)
        hw_arena_adopt(&remapping.counts.arena, &worker->counts);
    remapping.counts.hashes = remapping.code.hashes;
    remapping.code.hashes = (struct hw_hashes){0};
    *counts = remapping.counts;
    remapping.counts = (struct hw_counts){0};
    return NULL;
}

hw_error *hw_remap(struct hw_job *job, struct hw_job *old, struct hw_remap_stats *stats)
{
    *stats = (struct hw_remap_stats){0};
    HW_TRY(check_target(job));
    HW_SCOPED(hw_counts_free) struct hw_counts counts = {0};
    HW_TRY(find_counts(job, old, stats, &counts));
    if (stats->funcs[HW_FUNC_BY_NONE].weight > 0.9 && !job->options.allow_empty)
        return hw_fail(
            HW_ERR_MISMATCH,
            "%.0f%% of the counts in %s have no counterpart in %s: is it another program?",
            100 * stats->funcs[HW_FUNC_BY_NONE].weight, (old ? old : job)->first_input,
            job->binary->path);

    // Event names tell llvm-bolt how to weigh plain samples.
    for (size_t i = 0; old && i < old->profile.events.items.count; i++) {
        const struct hw_string *event = &old->profile.events.items.at[i];
        HW_TRY(hw_strings_add(&job->profile.events, event->text, event->size, &(uint32_t){0}));
    }
    job->profile.kind = counts.kind;
    HW_TRY(hw_job_replace_counts(job, &counts));
    hw_stage_done(job->env, "make the records");
    return NULL;
}
