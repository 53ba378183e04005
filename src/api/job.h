// What the two files of the public job share.
#pragma once

#include "api/handle.h"
#include "counts/job.h"

struct hotweld_job {
    struct hw_handle handle;
    struct hw_job job;
    struct hw_traces collected; // from memory; they become one input when the job is attributed
};

static inline bool hw_job_has_collected(const struct hotweld_job *job)
{
    return job->collected.traces.count || job->collected.samples.count;
}
