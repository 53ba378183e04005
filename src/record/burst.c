#include "record/burst.h"

enum {
    SLICE = 250, // steps between looks at the limits
    // In 1000 steps, compilers and interpreters have up to 15 mispredictions, and a sort has 50.
    STEPS_PER_MISPREDICTION = 64,
    STEPS_PER_PAGE = 128,
    FIRST_PAGES = 64, // what even a short burst needs
    STEPS_PER_NEW_BRANCH = 80,
    FORECAST_BITS = 12,
};

// Expects that four taken branches are followed by the same one as last time. The first time is not
// held against it: code that has been seen only once is what a profile can least afford to lose.
struct predictor {
    uint32_t history;
    size_t mispredictions;
    struct forecast {
        uint32_t history;
        uint16_t next;
    } forecasts[1 << FORECAST_BITS];
};

static void predict(struct predictor *predictor, const struct hw_taken_branch *branch)
{
    uint32_t history = predictor->history;
    uint16_t next = (uint16_t)(branch->from << 4 ^ branch->to);
    struct forecast *forecast = &predictor->forecasts[history * 0x9e3779b1 >> (32 - FORECAST_BITS)];
    predictor->mispredictions += (forecast->history == history) & (forecast->next != next);
    *forecast = (struct forecast){history, next};
    predictor->history = history << 8 ^ next;
}

size_t hw_burst_run(struct hw_emulator *emulator, size_t steps, struct hw_coverage *coverage,
                    struct hw_taken_branch *branches)
{
    bool seeks_new_code = !steps && hw_coverage_is_thin(coverage);
    if (!steps)
        steps = seeks_new_code ? HW_USUAL_BURST / 2 : HW_USUAL_BURST;
    struct predictor predictor = {0};
    size_t count = 0;
    for (size_t done = 0; done < steps && !emulator->halt; done += SLICE) {
        size_t taken = hw_emulator_run(emulator, HW_MIN(SLICE, steps - done), branches + count);
        size_t new_count = hw_coverage_add(coverage, branches + count, taken);
        if (seeks_new_code)
            steps = HW_MIN(steps + new_count * STEPS_PER_NEW_BRANCH, HW_LONGEST_FREE_BURST);
        for (; taken; taken--)
            predict(&predictor, &branches[count++]);
        if (predictor.mispredictions > steps / STEPS_PER_MISPREDICTION ||
            emulator->view.page_count > FIRST_PAGES + steps / STEPS_PER_PAGE)
            break;
    }
    return count;
}
