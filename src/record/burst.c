#include "record/burst.h"

#include "arch/view.h"
#include "base/vec.h"

enum {
    SLICE = 250, // steps between looks at the limits
    // In 1000 steps, compilers and interpreters have up to 15 mispredictions, and a sort has 50.
    STEPS_PER_MISPREDICTION = 64,
    STEPS_PER_PAGE = 128,
    FIRST_PAGES = 64, // what even a short burst needs
    STEPS_PER_NEW_BRANCH = 80,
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

void hw_burst_begin(struct hw_burst *burst, size_t limit, struct hw_coverage *coverage,
                    struct hw_taken_branch *branches)
{
    *burst = (struct hw_burst){coverage, branches, .limit = limit};
    burst->seeks_new_code = !limit && hw_coverage_is_thin(coverage);
    if (!limit)
        burst->limit = burst->seeks_new_code ? HW_USUAL_BURST / 2 : HW_USUAL_BURST;
}

struct hw_run hw_burst_run(struct hw_burst *burst, const struct hw_emulation *emulation,
                           struct hw_emulator *emulator)
{
    const struct hw_view *view = emulation->view(emulator);
    struct hw_run run = {0};
    while (burst->steps < burst->limit && !run.halt &&
           burst->predictor.mispredictions <= burst->limit / STEPS_PER_MISPREDICTION &&
           view->page_count <= FIRST_PAGES + burst->limit / STEPS_PER_PAGE) {
        struct hw_taken_branch *taken = burst->branches + burst->count;
        run = emulation->run(emulator, HW_MIN(SLICE, burst->limit - burst->steps), taken);
        burst->steps += run.steps;
        burst->count += run.branches;
        size_t new_count = hw_coverage_add(burst->coverage, taken, run.branches);
        if (burst->seeks_new_code)
            burst->limit =
                HW_MIN(burst->limit + new_count * STEPS_PER_NEW_BRANCH, HW_LONGEST_FREE_BURST);
        HW_EACH_OF (branch, taken, run.branches)
            predict(&burst->predictor, branch);
    }
    return run;
}
