// Sorting records. Names are compared once, to rank them. Records are then dealt out by the
// function of their first location, and each function's are sorted on their own, within the cache.
#include "bolt/profile.h"

#include "base/sort.h"
#include "bolt/records.h"

static int compare_names(const void *a, const void *b, void *profile)
{
    return strcmp(hw_profile_name(profile, *(const uint32_t *)a),
                  hw_profile_name(profile, *(const uint32_t *)b));
}

hw_error *hw_profile_rank_names(const struct hw_profile *profile, hw_u32_vec *ranks)
{
    HW_SCOPED(hw_vec_free) hw_u32_vec order = {0};
    HW_TRY(hw_vec_resize(&order, profile->funcs.items.count));
    HW_TRY(hw_vec_resize(ranks, order.count));
    for (uint32_t func = 0; func < order.count; func++)
        order.at[func] = func;
    if (order.count)
        qsort_r(order.at, order.count, sizeof *order.at, compare_names, (void *)profile);
    for (uint32_t i = 0; i < order.count; i++)
        ranks->at[order.at[i]] = i + 1;
    return NULL;
}

// While records are sorted, ranks stand for their functions. That of HW_NONE is 0.
struct ranking {
    hw_u32_vec ranks, funcs; // by function, and by rank
};

static void ranking_free(struct ranking *ranking)
{
    hw_vec_free(&ranking->ranks);
    hw_vec_free(&ranking->funcs);
}

static uint32_t rank_of(const struct ranking *ranking, uint32_t func)
{
    return func == HW_NONE ? 0 : ranking->ranks.at[func];
}

// Copies the records to `dealt`, ranked, and grouped by their first function. `ends` starts out
// zeroed, and gets the end of each rank's group.
static void deal(const struct hw_records *records, const struct ranking *ranking,
                 const struct hw_records *dealt, size_t *ends)
{
    for (size_t i = 0; i < records->count; i++)
        ends[rank_of(ranking, hw_record_locations(records, i)->func)]++;
    for (size_t rank = 0, total = 0; rank < ranking->funcs.count; rank++) {
        total += ends[rank];
        ends[rank] = total - ends[rank];
    }
    for (size_t i = 0; i < records->count; i++) {
        const struct hw_location *locations = hw_record_locations(records, i);
        struct hw_location *copy =
            hw_record_locations(dealt, ends[rank_of(ranking, locations->func)]++);
        hw_copy_item(copy, locations, hw_record_size(records));
        for (size_t nth = 0; nth < records->location_count; nth++)
            copy[nth].func = rank_of(ranking, locations[nth].func);
    }
}

static int compare_second_locations(const void *left, const void *right)
{
    const struct hw_location *a = (const struct hw_location *)left + 1,
                             *b = (const struct hw_location *)right + 1;
    return a->func != b->func ? HW_COMPARE(a->func, b->func) : HW_COMPARE(a->offset, b->offset);
}

static hw_error *sort_group(const struct hw_records *group)
{
    size_t size = hw_record_size(group), key = offsetof(struct hw_location, offset);
    HW_TRY(hw_radix_sort(group->at, group->count, size, key, sizeof(uint64_t)));
    if (group->location_count > 1)
        hw_sort_runs(group->at, group->count, size, key, sizeof(uint64_t),
                     compare_second_locations);
    return NULL;
}

// Appends a sorted group to `sorted`, with its functions again, and adds up the repeats.
static void collect(const struct hw_records *group, const struct ranking *ranking,
                    struct hw_records *sorted)
{
    for (size_t i = 0; i < group->count; i++) {
        const struct hw_location *locations = hw_record_locations(group, i);
        if (i > 0 && hw_record_is_at(group, i - 1, locations)) {
            hw_record_add(sorted, sorted->count - 1, hw_record_counts(group, i));
            continue;
        }
        struct hw_location *copy = hw_record_locations(sorted, sorted->count++);
        hw_copy_item(copy, locations, hw_record_size(group));
        for (size_t nth = 0; nth < group->location_count; nth++)
            copy[nth].func = ranking->funcs.at[locations[nth].func];
    }
}

static hw_error *sort_records(struct hw_records records, const struct ranking *ranking,
                              size_t *count)
{
    if (records.count < 2)
        return NULL;
    HW_AUTO(free) size_t *ends = HW_NEED(calloc(ranking->funcs.count, sizeof *ends));
    HW_AUTO(free) void *room = HW_NEED(reallocarray(NULL, records.count, hw_record_size(&records)));
    struct hw_records dealt = records, group = records;
    dealt.at = room;
    deal(&records, ranking, &dealt, ends);
    records.count = 0;
    for (size_t rank = 0, first = 0; rank < ranking->funcs.count; first = ends[rank++]) {
        group.at = hw_record_locations(&dealt, first);
        group.count = ends[rank] - first;
        HW_TRY(sort_group(&group));
        collect(&group, ranking, &records);
    }
    *count = records.count;
    return NULL;
}

hw_error *hw_profile_sort(struct hw_profile *profile)
{
    HW_SCOPED(ranking_free) struct ranking ranking = {0};
    HW_TRY(hw_profile_rank_names(profile, &ranking.ranks));
    HW_TRY(hw_vec_resize(&ranking.funcs, ranking.ranks.count + 1));
    ranking.funcs.at[0] = HW_NONE;
    for (uint32_t func = 0; func < ranking.ranks.count; func++)
        ranking.funcs.at[ranking.ranks.at[func]] = func;
    HW_TRY(sort_records(hw_records_of(profile, HW_BRANCH_RECORDS), &ranking,
                        &profile->branches.count));
    HW_TRY(
        sort_records(hw_records_of(profile, HW_SAMPLE_RECORDS), &ranking, &profile->samples.count));
    return sort_records(hw_records_of(profile, HW_MEMORY_RECORDS), &ranking,
                        &profile->memory.count);
}

int hw_yaml_probe_compare(const void *a, const void *b)
{
    const struct hw_yaml_probe *x = a, *y = b;
    if (x->node != y->node)
        return HW_COMPARE(x->node, y->node);
    return x->kind != y->kind ? HW_COMPARE(x->kind, y->kind) : HW_COMPARE(x->index, y->index);
}

void hw_yaml_probes_sort(struct hw_yaml_probe *probes, size_t count)
{
    hw_sort_short(probes, count, hw_yaml_probe_compare);
}

static uint64_t largest_in_block(const struct hw_yaml_block *block)
{
    uint64_t largest = HW_MAX(block->entered, block->samples);
    HW_EACH_OF (edge, block->edges, block->edge_count)
        largest = HW_MAX(largest, HW_MAX(edge->count, edge->mispredicts));
    HW_EACH_OF (call, block->calls, block->call_count)
        largest = HW_MAX(largest, HW_MAX(call->count, call->mispredicts));
    return largest;
}

hw_error *hw_profile_copy_records(struct hw_profile *copy, const struct hw_profile *profile)
{
    copy->kind = profile->kind;
    copy->is_translated = profile->is_translated;
    HW_EACH (name, &profile->funcs.items)
        HW_TRY(hw_strings_add(&copy->funcs, name->text, name->size, &(uint32_t){0}));
    HW_EACH (name, &profile->events.items)
        HW_TRY(hw_strings_add(&copy->events, name->text, name->size, &(uint32_t){0}));
    HW_TRY(hw_vec_append(&copy->branches, profile->branches.at, profile->branches.count));
    HW_TRY(hw_vec_append(&copy->samples, profile->samples.at, profile->samples.count));
    return hw_vec_append(&copy->memory, profile->memory.at, profile->memory.count);
}

bool hw_profile_is_saturated(const struct hw_profile *profile)
{
    HW_EACH (branch, &profile->branches)
        if (branch->count == HW_COUNT_MAX || branch->mispredicts == HW_COUNT_MAX)
            return true;
    HW_EACH (sample, &profile->samples)
        if (sample->count == HW_COUNT_MAX)
            return true;
    HW_EACH (access, &profile->memory)
        if (access->count == HW_COUNT_MAX)
            return true;
    HW_EACH (yaml_func, &profile->yaml_funcs) {
        if (yaml_func->entered == HW_COUNT_MAX || yaml_func->entered_from_outside == HW_COUNT_MAX)
            return true;
        HW_EACH_OF (block, yaml_func->blocks, yaml_func->block_count)
            if (largest_in_block(block) == HW_COUNT_MAX)
                return true;
    }
    return false;
}

hw_error *hw_profile_entries(const struct hw_profile *profile, hw_u64_vec *entries)
{
    HW_TRY(hw_vec_resize(entries, profile->funcs.items.count));
    HW_EACH (yaml_func, &profile->yaml_funcs)
        entries->at[yaml_func->func] = yaml_func->entered;
    HW_EACH (branch, &profile->branches)
        if (branch->to.func != HW_NONE && branch->to.offset == 0)
            hw_add(&entries->at[branch->to.func], branch->count);
    return NULL;
}

void hw_profile_free(struct hw_profile *profile)
{
    hw_strings_free(&profile->events);
    hw_strings_free(&profile->funcs);
    hw_vec_free(&profile->branches);
    hw_vec_free(&profile->samples);
    hw_vec_free(&profile->memory);
    hw_vec_free(&profile->yaml_funcs);
    hw_arena_free(&profile->arena);
    *profile = (struct hw_profile){0};
}
