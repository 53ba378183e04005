#include "counts/enough.h"

#include <math.h>
#include <stdio.h>

// Unseen code weighs far more in cache misses than in time, because hot code stays in the cache.
// The factor fits simulated caches and TLBs for LLVM, GCC, CPython and Perl.
static const double LOSS_PER_UNSEEN = 12;
// This much gives 90% of the gain. The unseen share falls with the 2/3 power of the length.
static const double AMPLE_UNSEEN = 0.01, LENGTH_EXPONENT = 1.5;

struct tally {
    double once, total;
};

static void tally(struct tally *sum, double count)
{
    sum->once += count == 1;
    sum->total += count;
}

double hw_unseen_in_traces(const struct hw_traces *traces)
{
    struct tally sum = {0};
    for (size_t next = 0; next < traces->traces.count;) {
        bool is_branch = hw_is_address(traces->traces.at[next].source);
        double count = 0;
        for (size_t end = hw_traces_branch_end(traces, next); next < end; next++)
            count += (double)traces->traces.at[next].count;
        tally(&sum, is_branch ? count : 0);
    }
    // A burst repeats its own branches, and says nothing of the phases that no burst has met. What
    // has not turned up in n trials has a chance of 1 in 2n + 2 (Jeffreys).
    const struct hw_read_stats *read = &traces->stats;
    double unmet = read->bursts && !read->records ? 0.5 / ((double)read->bursts + 1) : 0;
    return sum.total ? fmax(sum.once / sum.total, unmet) : 0;
}

double hw_unseen_in_counts(const struct hw_counts *counts)
{
    struct tally sum = {0};
    HW_EACH (func, &counts->funcs) {
        HW_EACH_OF (edge, func->edges, func->cfg->edge_count)
            tally(&sum, (double)edge->count);
        HW_EACH_OF (call, func->calls, func->call_count)
            tally(&sum, (double)call->count);
    }
    return sum.total ? sum.once / sum.total : 0;
}

unsigned hw_expected_gain(double unseen)
{
    return 10 * (unsigned)fmax(1, round(10 * exp(-LOSS_PER_UNSEEN * unseen)));
}

struct hw_advice hw_advise_on_length(double unseen)
{
    double factor = pow(unseen / AMPLE_UNSEEN, LENGTH_EXPONENT);
    double unit = pow(10, floor(log10(factor))); // it is not worth more than one digit
    struct hw_advice advice;
    snprintf(
        advice.text, sizeof advice.text,
        "should give about %u%% of the possible gain; for 90%%, record about %.0f times longer",
        hw_expected_gain(unseen), unit * round(factor / unit));
    return advice;
}
