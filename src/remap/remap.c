// The stages of remapping, in their order.
#include "remap/state.h"

static void remapping_free(struct hw_remapping *remapping)
{
    HW_EACH_OF (worker, remapping->workers, remapping->worker_count) {
        hw_arena_free(&worker->scratch);
        hw_arena_free(&worker->kept);
        hw_arena_free(&worker->counts);
        hw_buf_free(&worker->text);
        hw_vec_free(&worker->estimates);
    }
    free(remapping->workers);
    hw_code_view_free(&remapping->code);
    hw_vec_free(&remapping->batches);
    hw_counts_free(&remapping->counts);
    hw_arena_free(&remapping->arena);
}

// The new binary's probes are of use only if the old profile has some.
static hw_error *open_new_code(struct hw_remapping *remapping)
{
    remapping->code.hashes.dfs_order = remapping->profile->dfs_order;
    HW_EACH_OF (func, remapping->olds, remapping->old_count)
        if (func->guid)
            return hw_probes_open(remapping->binary, &remapping->code.probes);
    return NULL;
}

static hw_error *run_stages(struct hw_remapping *remapping, const struct hw_stale_profile *old,
                            struct hw_remap_stats *stats)
{
    const struct hw_env *env = remapping->env;
    HW_TRY(hw_load_old_funcs(remapping, old));
    HW_TRY(open_new_code(remapping));
    hw_stage_done(env, "load the old functions");
    HW_TRY(hw_match_funcs(remapping));
    hw_stage_done(env, "match the functions");
    HW_TRY(hw_keep_unchanged(remapping));
    hw_stage_done(env, "keep the unchanged ones");
    HW_TRY(hw_transfer_changed(remapping));
    HW_TRY(hw_solve_estimates(remapping));
    hw_stage_done(env, "balance the flow");
    HW_TRY(hw_estimate_new_callees(remapping, &stats->new_callees));
    hw_stage_done(env, "fill in new callees");
    hw_summarize_remapping(remapping, stats);
    return NULL;
}

// Moves the result out, with the memory that it lives in.
static hw_error *take_counts(struct hw_remapping *remapping, struct hw_counts *counts)
{
    HW_TRY(hw_sort_by(&remapping->counts.funcs, func));
    hw_index_counts(&remapping->counts);
    *counts = remapping->counts;
    remapping->counts = (struct hw_counts){0};
    HW_EACH_OF (worker, remapping->workers, remapping->worker_count)
        hw_arena_adopt(&counts->arena, &worker->counts);
    return NULL;
}

hw_error *hw_remap(struct hw_cfgs *cfgs, const struct hw_stale_profile *old,
                   const struct hw_env *env, struct hw_counts *counts, struct hw_hashes *hashes,
                   struct hw_remap_stats *stats)
{
    *stats = (struct hw_remap_stats){0};
    if (cfgs->binary->is_rewritten)
        return hw_fail(HW_ERR_MISMATCH,
                       "%s is already optimized: remap to the binary as it was linked",
                       cfgs->binary->path);
    HW_SCOPED(remapping_free)
    struct hw_remapping remapping = {
        .env = env,
        .workers = HW_NEED(hw_new_workers(env, sizeof(struct hw_remap_worker))),
        .worker_count = hw_thread_count(env),
        .profile = old->profile,
        .binary = cfgs->binary,
        .code.cfgs = cfgs,
    };
    HW_TRY(run_stages(&remapping, old, stats));
    *hashes = remapping.code.hashes;
    remapping.code.hashes = (struct hw_hashes){0};
    return take_counts(&remapping, counts);
}
