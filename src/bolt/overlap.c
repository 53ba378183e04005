// Both layers of a profile are walked as one stream of counts between locations. For YAML
// functions, a location's offset is made of a block id and what tells the counts of one block
// apart.
#include "bolt/overlap.h"

#include "base/sort.h"

#include <math.h>

typedef void visitor(void *context, struct hw_location from, struct hw_location to, uint64_t count);

static const struct hw_location NOWHERE = {HW_NONE, 0};

static void visit_block(uint32_t func, const struct hw_yaml_block *block, visitor *visit,
                        void *context)
{
    struct hw_location end = {func, (uint64_t)block->id << 32 | HW_NONE}; // no call has this offset
    if (block->samples)
        visit(context, end, NOWHERE, block->samples);
    HW_EACH_OF (edge, block->edges, block->edge_count)
        visit(context, end, (struct hw_location){func, edge->target}, edge->count);
    HW_EACH_OF (call, block->calls, block->call_count)
        visit(context, (struct hw_location){func, (uint64_t)block->id << 32 | call->offset},
              (struct hw_location){call->callee, call->entry}, call->count);
}

static void visit_counts(const struct hw_profile *profile, enum hw_format format, visitor *visit,
                         void *context)
{
    HW_EACH_OF (yaml_func, profile->yaml_funcs.at,
                format == HW_FORMAT_YAML ? profile->yaml_funcs.count : 0)
        HW_EACH_OF (block, yaml_func->blocks, yaml_func->block_count)
            visit_block(yaml_func->func, block, visit, context);
    HW_EACH (branch, &profile->branches)
        visit(context, branch->from, branch->to, branch->count);
    HW_EACH (sample, &profile->samples)
        visit(context, sample->at, NOWHERE, sample->count);
}

static void add_to_total(void *total, HW_UNUSED struct hw_location from,
                         HW_UNUSED struct hw_location to, uint64_t count)
{
    *(__uint128_t *)total += count;
}

double hw_profile_total(const struct hw_profile *profile, enum hw_format format)
{
    __uint128_t total = 0;
    visit_counts(profile, format, add_to_total, &total);
    return (double)total;
}

static void add_to_weight(void *weights, struct hw_location from, HW_UNUSED struct hw_location to,
                          uint64_t count)
{
    if (from.func != HW_NONE)
        hw_add(&((uint64_t *)weights)[from.func], count);
}

hw_error *hw_profile_weights(const struct hw_profile *profile, enum hw_format format,
                             hw_u64_vec *weights)
{
    weights->count = 0;
    HW_TRY(hw_vec_resize(weights, profile->funcs.items.count));
    visit_counts(profile, format, add_to_weight, weights->at);
    return NULL;
}

// The two profiles are joined by settling them as one: a record's count is that of the first, and
// its mispredictions stand for the count of the second.
struct join {
    struct hw_profile both;
    hw_u32_vec funcs; // for each name of the profile being added, the joint one
    bool is_second;
    hw_error *error;
};

static void join_free(struct join *join)
{
    hw_profile_free(&join->both);
    hw_vec_free(&join->funcs);
}

static struct hw_location joint_location(const struct join *join, struct hw_location location)
{
    return (struct hw_location){location.func == HW_NONE ? HW_NONE : join->funcs.at[location.func],
                                location.offset};
}

static void add_to_join(void *context, struct hw_location from, struct hw_location to,
                        uint64_t count)
{
    struct join *join = context;
    if (!join->error && count)
        join->error = hw_vec_push(&join->both.branches,
                                  {joint_location(join, from), joint_location(join, to),
                                   join->is_second ? 0 : count, join->is_second ? count : 0});
}

// `funcs` gets an item for each joint name, after that for the code outside all functions.
static hw_error *join_profile(struct join *join, const struct hw_profile *profile,
                              enum hw_format format, struct hw_overlap *overlap)
{
    HW_TRY(hw_vec_resize(&join->funcs, profile->funcs.items.count));
    for (size_t func = 0; func < join->funcs.count; func++) {
        struct hw_string name = profile->funcs.items.at[func];
        HW_TRY(hw_strings_add(&join->both.funcs, name.text, name.size, &join->funcs.at[func]));
        if (join->funcs.at[func] + 1 == overlap->funcs.count)
            HW_TRY(hw_vec_push(&overlap->funcs, {.name = name.text}));
    }
    overlap->totals[join->is_second] = hw_profile_total(profile, format);
    visit_counts(profile, format, add_to_join, join);
    return join->error;
}

// The first profile's names have kept their numbers in the join.
static hw_error *mark_changed(const struct join *join, const struct hw_profile *before,
                              const struct hw_profile *after, struct hw_overlap *overlap)
{
    HW_SCOPED(hw_vec_free) hw_u64_vec hashes = {0};
    HW_TRY(hw_vec_resize(&hashes, overlap->funcs.count));
    HW_EACH (yaml_func, &before->yaml_funcs)
        hashes.at[yaml_func->func] = yaml_func->hash;
    HW_EACH (yaml_func, &after->yaml_funcs) {
        uint32_t func = join->funcs.at[yaml_func->func];
        overlap->funcs.at[func + 1].is_changed =
            hashes.at[func] && yaml_func->hash && hashes.at[func] != yaml_func->hash;
    }
    return NULL;
}

static void add_up_functions(const struct join *join, struct hw_overlap *overlap)
{
    HW_EACH (pair, &join->both.branches) {
        struct hw_func_overlap *func = &overlap->funcs.at[pair->from.func + 1];
        double before = (double)pair->count / overlap->totals[0];
        double after = (double)pair->mispredicts / overlap->totals[1];
        hw_add(&func->weights[0], pair->count);
        hw_add(&func->weights[1], pair->mispredicts);
        func->overlap += func->is_changed ? 0 : fmin(before, after);
    }
}

// Sums of shares are off in their last digits, and equal profiles must meet a threshold of 1.
static double rounded(double share)
{
    return round(share * 1e9) / 1e9;
}

static int by_falling_gain(const void *a, const void *b)
{
    const struct hw_func_overlap *x = a, *y = b;
    return HW_COMPARE(y->shares[1] - y->shares[0], x->shares[1] - x->shares[0])
               ?: strcmp(x->name ?: "", y->name ?: "");
}

static void sum_up(struct hw_overlap *overlap)
{
    size_t kept = 0;
    HW_EACH (func, &overlap->funcs) {
        for (size_t side = 0; side < 2; side++)
            func->shares[side] = (double)func->weights[side] / overlap->totals[side];
        overlap->overlap += func->overlap;
        overlap->function_overlap += fmin(func->shares[0], func->shares[1]);
        if (func->weights[0] || func->weights[1])
            overlap->funcs.at[kept++] = *func;
    }
    overlap->funcs.count = kept;
    overlap->overlap = rounded(overlap->overlap);
    overlap->function_overlap = rounded(overlap->function_overlap);
    hw_sort_with(&overlap->funcs, by_falling_gain);
}

hw_error *hw_overlap_measure(const struct hw_profile *before, const struct hw_profile *after,
                             enum hw_format format, struct hw_overlap *overlap)
{
    HW_SCOPED(join_free) struct join join = {0};
    HW_TRY(hw_vec_push(&overlap->funcs, {0}));
    HW_TRY(join_profile(&join, before, format, overlap));
    join.is_second = true;
    HW_TRY(join_profile(&join, after, format, overlap));
    assert(overlap->totals[0] > 0 && overlap->totals[1] > 0);
    HW_TRY(hw_profile_sort(&join.both));
    if (format == HW_FORMAT_YAML)
        HW_TRY(mark_changed(&join, before, after, overlap));
    add_up_functions(&join, overlap);
    sum_up(overlap);
    return NULL;
}

void hw_overlap_free(struct hw_overlap *overlap)
{
    hw_vec_free(&overlap->funcs);
}
