// Whether a command is faster with an overlay than without, or one command faster than another.
#pragma once

#include "measure/race.h"

struct hw_compare_request {
    const char *dir;            // an overlay, and
    const char *const *command; // what to run with and without it, which ends with NULL; or else
    const char *lines[2];       // two shell commands
    const char *const *recache; // more files or folders to drop from the page cache
    size_t recache_count;
    struct hw_race_options race;
};

// The caller must have no other thread.
hw_error *hw_compare(const struct hw_compare_request *request,
                     const struct hw_interrupts *interrupts, const struct hw_env *env,
                     struct hw_race_result *result);

enum hw_speed_finding { HW_NO_DIFFERENCE, HW_FASTER, HW_SLOWER };

static inline enum hw_speed_finding hw_finding_of(const struct hw_race_result *result)
{
    return result->speedup.low > 1 ? HW_FASTER : result->speedup.high < 1 ? HW_SLOWER : 0;
}

// Whether all of the interval is at the threshold or above, or there is none.
static inline bool hw_meets_threshold(const struct hw_compare_request *request,
                                      const struct hw_race_result *result)
{
    return result->speedup.low >= request->race.goal.threshold;
}

void hw_comparison_write_text(const struct hw_compare_request *request,
                              const struct hw_race_result *result, struct hw_buf *text);
void hw_comparison_write_json(const struct hw_compare_request *request,
                              const struct hw_race_result *result, struct hw_buf *text);
