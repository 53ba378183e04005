#include "record/burst.h"

#include "arch/view.h"
#include "base/vec.h"

enum {
    SLICE = 250,     // steps between looks at the budget
    LINE_TIME = 128, // a miss in the nearer caches
    PAGE_TIME = 256, // a miss in the TLB
    MISPREDICTION_TIME = 128,
    TIME_PER_STEP = 5,  // with those, in a compiler or an interpreter
    FIRST_TIME = 16000, // for the stack and the other data that even a short burst touches
    TIME_PER_NEW_BRANCH = 500,
};

static void predict(struct hw_predictor *predictor, const struct hw_taken_branch *branch)
{
    uint32_t history = predictor->history;
    uint16_t next = (uint16_t)(branch->from << 4 ^ branch->to);
    struct hw_forecast *forecast =
        &predictor->forecasts[history * 0x9e3779b1 >> (32 - HW_FORECAST_BITS)];
    predictor->mispredictions += (forecast->history == history) & (forecast->next != next);
    *forecast = (struct hw_forecast){history, next};
    predictor->history = history << 8 ^ next;
}

struct hw_burst hw_burst_begin(size_t most_steps, struct hw_coverage *coverage,
                               struct hw_taken_branch *branches)
{
    bool seeks_new_code = !most_steps && hw_coverage_is_sparse(coverage);
    size_t usual_steps = most_steps ?: HW_USUAL_BURST / (1U + seeks_new_code);
    return (struct hw_burst){
        .coverage = coverage,
        .branches = branches,
        .most_steps = most_steps ?: HW_LONGEST_FREE_BURST,
        .budget = FIRST_TIME + TIME_PER_STEP * usual_steps,
        .seeks_new_code = seeks_new_code,
    };
}

// Only the last view counts: the code between system calls mostly touches the same data again.
static size_t time_spent(const struct hw_burst *burst, const struct hw_view *view)
{
    return burst->steps + MISPREDICTION_TIME * burst->predictor.mispredictions +
           LINE_TIME * (size_t)view->line_count + PAGE_TIME * (size_t)view->page_count;
}

struct hw_run hw_burst_run(struct hw_burst *burst, const struct hw_emulation *emulation,
                           struct hw_emulator *emulator)
{
    const struct hw_view *view = emulation->view(emulator);
    struct hw_run run = {0};
    while (!run.halt && burst->steps < burst->most_steps &&
           time_spent(burst, view) < burst->budget) {
        struct hw_taken_branch *taken = burst->branches + burst->count;
        run = emulation->run(emulator, HW_MIN(SLICE, burst->most_steps - burst->steps), taken);
        burst->steps += run.steps;
        burst->count += run.branches;
        size_t new_count = hw_coverage_add(burst->coverage, taken, run.branches);
        HW_EACH_OF (branch, taken, run.branches)
            predict(&burst->predictor, branch);
        if (burst->seeks_new_code)
            burst->budget += new_count * TIME_PER_NEW_BRANCH;
    }
    return run;
}
