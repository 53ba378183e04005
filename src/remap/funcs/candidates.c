// A large program has a hundred thousand functions that never ran, and decoding them all would take
// longer than everything else. So candidates come from what costs little: functions with part of
// the name, what the matched callers now call, and what lies between the matched neighbours.
#include "remap/funcs/candidates.h"

#include "counts/infer/calls.h"

#include <math.h>

enum { MAX_NAMESAKES = 600, MAX_CALLERS = 4, NEIGHBOURHOOD = 8, MAX_GAP = 64 };

struct hw_old_call {
    uint32_t callee, caller;
    uint64_t rarity; // lower for more calls
    float count;
};

enum name_key { BY_STEM, BY_FAMILY, BY_SCOPE, BY_BASE };

// The values are hashes, so an offset keeps the kinds apart.
static uint64_t key_of(enum name_key kind, uint32_t value)
{
    return value + kind;
}

static hw_error *index_names(struct hw_search *search)
{
    const struct hw_remapping *remapping = search->remapping;
    for (uint32_t func = 0; func < remapping->binary->funcs.count; func++) {
        const struct hw_name_sketch *sketch = &remapping->sketches[func];
        if (!sketch->stem || remapping->old_of[func] != HW_NONE)
            continue;
        HW_TRY(hw_vec_push(&search->by_name, {key_of(BY_STEM, (uint32_t)sketch->stem), func}));
        HW_TRY(hw_vec_push(&search->by_name, {key_of(BY_FAMILY, sketch->family), func}));
        HW_TRY(hw_vec_push(&search->by_name, {key_of(BY_BASE, sketch->base), func}));
        if (sketch->scope)
            HW_TRY(hw_vec_push(&search->by_name, {key_of(BY_SCOPE, sketch->scope), func}));
    }
    return hw_sort_by(&search->by_name, key);
}

static bool fold_call(struct hw_old_call *kept, const struct hw_old_call *call)
{
    if (kept->callee != call->callee || kept->caller != call->caller)
        return false;
    kept->count += call->count;
    return true;
}

static hw_error *index_calls(struct hw_search *search)
{
    const struct hw_remapping *remapping = search->remapping;
    for (uint32_t caller = 0; caller < remapping->old_count; caller++) {
        const struct hw_graph *graph = &remapping->olds[caller].graph;
        HW_EACH_OF (block, graph->blocks, graph->block_count)
            HW_EACH_OF (call, block->calls, block->call_count)
                if (call->prob && call->callee != HW_NONE && call->callee != caller &&
                    remapping->new_of[call->callee] == HW_NONE)
                    HW_TRY(hw_vec_push(&search->calls, {call->callee, caller, 0,
                                                        (float)(block->runs * call->prob)}));
    }
    HW_TRY(hw_sort_by(&search->calls, callee));
    hw_fold(&search->calls, fold_call);
    HW_EACH (call, &search->calls)
        call->rarity = (uint64_t)(0x1p40 / (1 + call->count));
    HW_TRY(hw_sort_by(&search->calls, rarity));
    return hw_sort_by(&search->calls, callee);
}

hw_error *hw_search_init(struct hw_search *search, const struct hw_remapping *remapping)
{
    search->remapping = remapping;
    for (uint32_t old = 0; old < remapping->old_count; old++)
        if (remapping->olds[old].number)
            HW_TRY(hw_vec_push(&search->olds_by_number, {remapping->olds[old].number, old}));
    HW_TRY(hw_sort_by(&search->olds_by_number, key));
    HW_TRY(index_names(search));
    return index_calls(search);
}

void hw_search_free(struct hw_search *search)
{
    hw_vec_free(&search->by_name);
    hw_vec_free(&search->by_hash);
    hw_vec_free(&search->calls);
    hw_vec_free(&search->olds_by_number);
}

hw_error *hw_search_add_hashes(struct hw_search *search, const hw_u32_vec *funcs)
{
    const struct hw_func_hashes *hashes = search->remapping->code.hashes.by_func;
    HW_EACH (func, funcs)
        if (hashes[*func].blocks)
            HW_TRY(hw_vec_push(&search->by_hash, {hashes[*func].function, *func}));
    return hw_sort_by(&search->by_hash, key);
}

struct range {
    const struct hw_keyed_func *at;
    size_t count;
};

static struct range look_up(const hw_func_index *index, uint64_t key)
{
    size_t first = hw_lower_bound(index->at, index->count, key, key);
    size_t count = hw_rank(index->at, index->count, key, key) - first;
    return (struct range){count ? index->at + first : NULL, count};
}

// The search for one old function.
struct query {
    const struct hw_remapping *remapping;
    const struct hw_old_func *old;
    struct hw_candidate *list; // the best first

    struct {
        const struct hw_cfg *cfg;
        float share;
    } callers[MAX_CALLERS];
    size_t caller_count;
    float base_share;
    int64_t expected[2]; // where its neighbour on each side would put it; far away if there is none
};

static void find_callers(const struct hw_search *search, uint32_t old, struct query *query)
{
    const struct hw_remapping *remapping = search->remapping;
    float sum = 0;
    for (size_t i = hw_lower_bound(search->calls.at, search->calls.count, callee, old);
         i < search->calls.count && search->calls.at[i].callee == old; i++) {
        uint32_t new_func = remapping->new_of[search->calls.at[i].caller];
        if (new_func == HW_NONE || query->caller_count == MAX_CALLERS)
            continue;
        query->callers[query->caller_count].cfg = remapping->code.cfgs->by_func[new_func];
        sum += query->callers[query->caller_count++].share = sqrtf(search->calls.at[i].count);
    }
    HW_EACH_OF (caller, query->callers, query->caller_count)
        caller->share /= sum;
}

static void expect_positions(const struct hw_search *search, struct query *query)
{
    const hw_func_index *olds = &search->olds_by_number;
    size_t own = hw_lower_bound(olds->at, olds->count, key, query->old->number);
    for (int side = 0; side < 2; side++) {
        query->expected[side] = INT32_MIN;
        for (size_t i = own; query->old->number && i < olds->count; i += side ? 1 : -1) {
            int64_t gap = (int64_t)query->old->number - (int64_t)olds->at[i].key;
            uint32_t new_func = query->remapping->new_of[olds->at[i].func];
            if (llabs(gap) > MAX_GAP)
                break;
            if (new_func != HW_NONE) {
                query->expected[side] = new_func + gap;
                break;
            }
        }
    }
}

// The part of a name that fewer functions have says more.
static float weigh_base(const struct hw_search *search, const struct hw_name_sketch *sketch)
{
    float base = logf(2 + (float)look_up(&search->by_name, key_of(BY_BASE, sketch->base)).count);
    float scope = logf(2 + (float)look_up(&search->by_name, key_of(BY_SCOPE, sketch->scope)).count);
    return sketch->scope ? (scope + 1) / (base + scope + 1.5f) : 0.8f;
}

static float caller_share(const struct query *query, uint32_t new)
{
    uint64_t address = query->remapping->binary->funcs.at[new].address;
    float share = 0;
    HW_EACH_OF (caller, query->callers, query->caller_count)
        HW_EACH_OF (site, caller->cfg->sites, caller->cfg->site_count)
            if (site->target == address) {
                share += caller->share;
                break;
            }
    return share;
}

// What the callers call comes up first, so all that come later are known not to be called.
static void consider(struct query *query, uint32_t new, bool is_called)
{
    const struct hw_remapping *remapping = query->remapping;
    if (new >= remapping->binary->funcs.count || remapping->old_of[new] != HW_NONE)
        return;
    const struct hw_func *func = &remapping->binary->funcs.at[new];
    if (func->kind == HW_FUNC_PLT || func->kind == HW_FUNC_PLT_START)
        return;
    struct hw_candidate *list = query->list, found = {list->old, new};
    HW_EACH_OF (listed, list, HW_SHORTLIST)
        if (listed->new == new)
            return;

    float distance =
        (float)HW_MIN(llabs(query->expected[0] - new), llabs(query->expected[1] - new));
    float sizes[2] = {(float)func->size + 32, (float)query->old->graph.size + 32};
    found.name =
        hw_name_similarity(&query->old->sketch, &remapping->sketches[new], query->base_share);
    found.nearness = 1 / (1 + distance / NEIGHBOURHOOD);
    found.callers = is_called ? caller_share(query, new) : 0;
    found.score = found.name + 0.4f * found.callers + 0.25f * found.nearness +
                  0.4f * HW_MIN(sizes[0], sizes[1]) / HW_MAX(sizes[0], sizes[1]);
    const struct hw_func_hashes *hashes = &remapping->code.hashes.by_func[new];
    found.score += hashes->blocks && hashes->function == query->old->hash;

    size_t at = HW_SHORTLIST;
    for (; at > 0 && list[at - 1].score < found.score; at--)
        if (at < HW_SHORTLIST)
            list[at] = list[at - 1];
    if (at < HW_SHORTLIST)
        list[at] = found;
}

static void consider_all(struct query *query, const hw_func_index *index, uint64_t key)
{
    struct range range = look_up(index, key);
    HW_EACH_OF (item, range.at, range.count > MAX_NAMESAKES ? 0 : range.count)
        consider(query, item->func, false);
}

void hw_search_shortlist(const struct hw_search *search, uint32_t old,
                         struct hw_candidate list[HW_SHORTLIST])
{
    const struct hw_remapping *remapping = search->remapping;
    struct query query = {remapping, &remapping->olds[old], list};
    for (size_t i = 0; i < HW_SHORTLIST; i++)
        list[i] = (struct hw_candidate){old, HW_NONE};
    find_callers(search, old, &query);
    expect_positions(search, &query);
    query.base_share = weigh_base(search, &query.old->sketch);

    HW_EACH_OF (caller, query.callers, query.caller_count)
        HW_EACH_OF (site, caller->cfg->sites, caller->cfg->site_count)
            consider(&query, hw_site_callee(remapping->binary, site), true);
    for (int side = 0; side < 2; side++)
        for (int64_t new = HW_MAX(query.expected[side] - NEIGHBOURHOOD, 0);
             new <= query.expected[side] + NEIGHBOURHOOD; new ++)
            consider(&query, (uint32_t) new, false);

    const struct hw_name_sketch *sketch = &query.old->sketch;
    consider_all(&query, &search->by_hash, query.old->hash);
    consider_all(&query, &search->by_name, key_of(BY_STEM, (uint32_t)sketch->stem));
    consider_all(&query, &search->by_name, key_of(BY_FAMILY, sketch->family));
    consider_all(&query, &search->by_name, key_of(BY_SCOPE, sketch->scope));
    consider_all(&query, &search->by_name, key_of(BY_BASE, sketch->base));
}
