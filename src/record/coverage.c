#include "record/coverage.h"

#include "arch/view.h"
#include "base/map.h"

#include <stdatomic.h>

enum {
    MANY_BRANCHES = 4000, // distinct ones; a smaller program is known after a few bursts
    AMPLE_REPEATS = 25,   // of each, on average
};

// A branch is known by the parts of its addresses that are the same wherever its file is mapped.
static bool add_branch(struct hw_coverage *coverage, const struct hw_taken_branch *branch)
{
    uint64_t key = branch->from % HW_PAGE_SIZE * HW_PAGE_SIZE + branch->to % HW_PAGE_SIZE;
    size_t index = hw_scatter(key, HW_COVERAGE_BITS);
    _Atomic uint8_t *byte = &coverage->seen[index / 8];
    uint8_t bit = 1 << index % 8;
    return !(*byte & bit) && !(atomic_fetch_or(byte, bit) & bit);
}

size_t hw_coverage_add(struct hw_coverage *coverage, const struct hw_taken_branch *branches,
                       size_t count)
{
    size_t new_count = 0;
    HW_EACH_OF (branch, branches, count)
        new_count += add_branch(coverage, branch);
    coverage->branches += count;
    coverage->distinct_branches += new_count;
    return new_count;
}

bool hw_coverage_is_sparse(const struct hw_coverage *coverage)
{
    uint64_t distinct = coverage->distinct_branches;
    return distinct > MANY_BRANCHES && coverage->branches < AMPLE_REPEATS * distinct;
}
