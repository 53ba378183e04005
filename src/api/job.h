// What the two files of the public job share.
#pragma once

#include "api/handle.h"
#include "pipeline/steps/load.h"

struct hotweld_job {
    struct hw_handle handle;
    struct hw_target target;
    struct hw_inputs inputs;
    struct hw_traces collected; // from memory; they become one input when the job is attributed
    struct hw_feedback feedback;
    bool is_fresh; // the feedback has been found to fit
};

static inline bool hw_job_has_collected(const struct hotweld_job *job)
{
    return job->collected.traces.count || job->collected.samples.count;
}
