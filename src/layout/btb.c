// The model is that of Che, Tung and Wang (2002) for a cache that drops the least recently used: an
// entry is gone with the chance exp(-count / horizon).
#include "layout/btb.h"

#include <math.h>

enum { ENTRIES = 4096, BUCKETS = 64 };

// A form that suits a forgotten branch costs a remembered one about half a cycle, and saves some
// twenty.
static const double BREAK_EVEN = 0.025;

// The branches whose counts have as many binary digits.
struct bucket {
    double branches, count;
};

static void add_branch(struct bucket *buckets, uint64_t count)
{
    if (count == 0)
        return;
    struct bucket *bucket = &buckets[__builtin_clzll(count)];
    bucket->branches++;
    bucket->count += (double)count;
}

// At best, a block's likeliest edge falls through.
static void add_func(struct bucket *buckets, const struct hw_func_counts *func)
{
    HW_EACH_OF (block, func->cfg->blocks, func->cfg->block_count) {
        uint64_t all = 0, most = 0;
        HW_EACH_OF (edge, func->edges + block->first_edge, block->edge_count) {
            hw_add(&all, edge->count);
            most = HW_MAX(most, edge->count);
        }
        add_branch(buckets, all - most);
    }
    HW_EACH_OF (call, func->calls, func->call_count)
        add_branch(buckets, call->count);
    add_branch(buckets, func->entered); // its return
}

static double entries_in_use(const struct bucket *buckets, double horizon)
{
    double sum = 0;
    HW_EACH_OF (bucket, buckets, BUCKETS)
        if (bucket->branches > 0)
            sum += bucket->branches * (1 - exp(-bucket->count / bucket->branches / horizon));
    return sum;
}

double hw_btb_horizon(const struct hw_counts *counts)
{
    struct bucket buckets[BUCKETS] = {0};
    HW_EACH (func, &counts->funcs)
        add_func(buckets, func);
    double horizon = 0, next = 0.125;
    while (entries_in_use(buckets, next) > ENTRIES) {
        horizon = next;
        next *= 1.125;
    }
    return horizon;
}

// A loop finds its branches again in every round but the first.
bool hw_is_forgotten(const struct hw_func_layout *func, uint64_t count)
{
    double visits = (double)HW_MAX(HW_MIN(count, func->counts->entered), 1);
    return func->horizon > 0 && visits * exp(-visits / func->horizon) > BREAK_EVEN * (double)count;
}
