// Branch counts from plain samples.
//
// A block's samples are a Poisson observation of its runs times the time that one run takes. That
// is the cost curve of the flow solver, so the cheapest flow is the likeliest. Most blocks have no
// sample, which says little about a short block; so each edge also gets a prior from static branch
// prediction, worth a fraction of a sample. This keeps warm code from passing for cold.
//
// A callee's samples are evidence for the blocks that call it, and its lack of them against. Both
// that and the priors depend on the flow, so all is solved a few times over.
#include "counts/infer/infer.h"

#include "counts/infer/balance.h"
#include "counts/infer/calls.h"
#include "counts/infer/predict.h"

#include <math.h>

static const float RUNS_PER_SAMPLE = 10000; // in a block of one instruction
static const float BLOCK_TIME = 2;          // beyond its instructions, and in their units
static const float PRIOR_WEIGHT = 0.15f;    // in samples
static const float PRIOR_RUNS = 100;        // a prior of fewer runs than this is no more certain
static const float CALLEE_EVIDENCE = 0.5f;  // callers may be unknown, and calls differ in length
static const float UNSAMPLED_CALLEE_TIME = 30;
static const float LEAST_RUNS = 10; // fewer count as none
static const float SIDE_ENTRY_TIME = 200;
enum { ROUNDS = 3 };

// What the last round made of a function.
struct func_state {
    double samples;
    double entries;
    double calls; // by the direct sites of all others
    double *runs; // for each block
    float *probs;
};

struct worker {
    struct hw_arena scratch; // for one function
} HW_OWN_CACHE_LINES;

struct inference {
    const struct hw_binary *binary;
    const struct hw_counts *samples;
    struct hw_counts *counts;
    struct func_state *states; // for each function of `counts`
    struct worker *workers;
    unsigned worker_count;
    struct hw_arena arena;
};

static void inference_free(struct inference *inference)
{
    HW_EACH_OF (worker, inference->workers, inference->worker_count)
        hw_arena_free(&worker->scratch);
    free(inference->workers);
    hw_arena_free(&inference->arena);
}

static double time_of(const struct hw_block *block)
{
    return (BLOCK_TIME + (float)block->insn_count) / RUNS_PER_SAMPLE;
}

static struct func_state *state_of(const struct inference *inference, uint32_t func)
{
    const struct hw_func_counts *counts = hw_counts_of(inference->counts, func);
    return counts ? &inference->states[counts - inference->counts->funcs.at] : NULL;
}

// Starts from the runs that the code suggests, scaled to explain the function's samples.
static hw_error *guess(struct inference *inference, const struct hw_cfg *cfg,
                       struct func_state *state)
{
    const struct hw_func_counts *sampled = hw_counts_of(inference->samples, cfg->func);
    if (!cfg->block_count)
        return NULL;
    HW_TRY(hw_predict_edges(inference->binary, cfg, &inference->arena, &state->probs));
    HW_TRY(hw_predict_runs(cfg, state->probs, &inference->arena, &state->runs));
    double time = 0;
    for (uint32_t i = 0; i < cfg->block_count; i++) {
        time += state->runs[i] * time_of(&cfg->blocks[i]);
        state->samples += sampled ? (double)sampled->blocks[i].samples : 0;
    }
    state->entries = state->samples / time;
    HW_EACH_OF (runs, state->runs, cfg->block_count)
        *runs *= state->entries;
    return NULL;
}

// A site that has no runs so far still has a claim on its callee's samples.
static double call_weight(const struct func_state *caller, const struct hw_site *site)
{
    return caller->runs[site->block] + PRIOR_RUNS;
}

static void sum_calls(struct inference *inference)
{
    const struct hw_counts *counts = inference->counts;
    HW_EACH_OF (state, inference->states, counts->funcs.count)
        state->calls = 0;
    for (size_t i = 0; i < counts->funcs.count; i++) {
        const struct hw_cfg *cfg = counts->funcs.at[i].cfg;
        if (counts->funcs.at[i].entered)
            inference->states[i].entries = (double)counts->funcs.at[i].entered;
        HW_EACH_OF (site, cfg->sites, cfg->site_count) {
            struct func_state *callee =
                state_of(inference, hw_site_callee(inference->binary, site));
            if (callee)
                callee->calls += call_weight(&inference->states[i], site);
        }
    }
}

// Observations of one count add up to one observation.
static void observe(struct hw_observation *observation, double samples, double time)
{
    observation->count =
        (observation->count * observation->weight + samples) / (observation->weight + time);
    observation->weight += time;
}

static void observe_callees(const struct inference *inference, const struct hw_cfg *cfg,
                            const struct func_state *own, struct hw_observations *observed)
{
    HW_EACH_OF (site, cfg->sites, cfg->site_count) {
        uint32_t func = hw_site_callee(inference->binary, site);
        if (func == HW_NONE || func == cfg->func ||
            inference->binary->funcs.at[func].kind == HW_FUNC_PLT ||
            hw_site_is_conditional(cfg, site))
            continue;
        const struct func_state *callee = state_of(inference, func);
        struct hw_observation *observation = &observed->blocks[site->block].run;
        if (callee && callee->samples && callee->entries) {
            double share = call_weight(own, site) / callee->calls;
            double weight = CALLEE_EVIDENCE / (1 + callee->samples * share / 4);
            observe(observation, weight * callee->samples * share,
                    weight * callee->samples / callee->entries);
        } else {
            double time =
                HW_MIN(inference->binary->funcs.at[func].size / 4.0, UNSAMPLED_CALLEE_TIME);
            observe(observation, 0, time / RUNS_PER_SAMPLE);
        }
    }
}

static struct hw_observation prior(double runs)
{
    return (struct hw_observation){runs < LEAST_RUNS ? 0 : runs,
                                   PRIOR_WEIGHT / (runs + PRIOR_RUNS)};
}

static hw_error *solve(void *context, size_t index, unsigned worker)
{
    struct inference *inference = context;
    struct hw_func_counts *counts = &inference->counts->funcs.at[index];
    struct func_state *own = &inference->states[index];
    const struct hw_cfg *cfg = counts->cfg;
    const struct hw_func_counts *sampled = hw_counts_of(inference->samples, cfg->func);
    if (!own->samples)
        return NULL;
    struct hw_arena *scratch = &inference->workers[worker].scratch;
    hw_arena_reset(scratch);
    struct hw_observations observed;
    HW_TRY(hw_observations_init(&observed, cfg, scratch));
    for (uint32_t i = 0; i < cfg->block_count; i++) {
        const struct hw_block *block = &cfg->blocks[i];
        observe(&observed.blocks[i].run, (double)sampled->blocks[i].samples, time_of(block));
        observed.blocks[i].enter.weight = i ? SIDE_ENTRY_TIME / RUNS_PER_SAMPLE : 0;
        for (uint32_t e = block->first_edge; e < block->first_edge + block->edge_count; e++)
            if (block->edge_count > 1 && !hw_is_goto(cfg, block))
                observed.edges[e] = prior(own->runs[i] * own->probs[e]);
    }
    observe_callees(inference, cfg, own, &observed);
    HW_TRY(hw_balance(&observed, counts, scratch));
    for (uint32_t i = 0; i < cfg->block_count; i++)
        own->runs[i] = (double)counts->blocks[i].executed;
    return NULL;
}

static hw_error *find_flow(const struct hw_counts *samples, const struct hw_env *env,
                           struct hw_counts *counts)
{
    HW_SCOPED(inference_free) struct inference inference = {samples->cfgs->binary, samples, counts};
    inference.workers = HW_NEED(hw_new_workers(env, sizeof *inference.workers));
    inference.worker_count = hw_thread_count(env);
    inference.states =
        HW_NEED(hw_arena_new(&inference.arena, struct func_state, counts->funcs.count));
    for (size_t i = 0; i < counts->funcs.count; i++)
        HW_TRY(guess(&inference, counts->funcs.at[i].cfg, &inference.states[i]));
    for (int round = 0; round < ROUNDS; round++) {
        sum_calls(&inference);
        HW_TRY(hw_parallel_for(env, counts->funcs.count, solve, &inference));
    }
    HW_EACH (func, &counts->funcs)
        HW_TRY(hw_count_calls(func, samples->cfgs->binary, NULL, 0, &counts->arena));
    return NULL;
}

hw_error *hw_infer(const struct hw_counts *samples, const struct hw_env *env,
                   struct hw_counts *counts, struct hw_infer_stats *stats)
{
    *stats = (struct hw_infer_stats){0};
    HW_SCOPED(hw_vec_free) hw_u32_vec funcs = {0};
    HW_EACH (func, &samples->funcs) {
        HW_TRY(hw_vec_push(&funcs, func->func));
        hw_add(&stats->samples, func->weight);
        HW_EACH_OF (block, func->blocks, func->cfg->block_count)
            stats->sampled_blocks += block->samples > 0;
    }
    HW_TRY(hw_counts_init(counts, samples->cfgs, funcs.at, funcs.count, env));
    counts->kind = HW_PROFILE_BRANCHES;
    HW_TRY(find_flow(samples, env, counts));
    HW_EACH (func, &counts->funcs) {
        stats->funcs++;
        HW_EACH_OF (block, func->blocks, func->cfg->block_count)
            stats->blocks += block->executed > 0;
    }
    hw_stage_done(env, "infer the flow");
    return NULL;
}
