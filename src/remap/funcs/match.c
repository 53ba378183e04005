// Finds the new function that each old one became. A name or a GUID that leaves no doubt decides at
// once. For the rest, the evidence of name, code, callers and neighbours is added up, and the best
// pairs win. That goes in rounds, because every pair is evidence for its callees and neighbours.
#include "remap/funcs/candidates.h"

#include "program/names.h"

// Beside those of name and code, which are 1.
static const float CALLERS_WEIGHT = 0.5f;
static const float NEARNESS_WEIGHT = 0.25f;
static const float SAME_HASH = 0.2f;
static const float SURE_SCORE = 1.5f; // in the first round
static const float LEAST_SCORE = 1.15f;
enum { ROUNDS = 2, CHEAP_TO_HASH = 4 << 20, SKETCHES_PER_TASK = 1024 };

struct matcher {
    struct hw_remapping *remapping;
    hw_u32_vec named; // for each old function the new one of exactly that name, or HW_NONE
    struct hw_search search;
    HW_VEC(struct hw_candidate) candidates; // HW_SHORTLIST for each old function still unpaired
};

static void matcher_free(struct matcher *matcher)
{
    hw_vec_free(&matcher->named);
    hw_search_free(&matcher->search);
    hw_vec_free(&matcher->candidates);
}

static hw_error *look_up_names(const struct hw_remapping *remapping, hw_u32_vec *named)
{
    HW_SCOPED(hw_name_index_free) struct hw_name_index names = {0};
    HW_TRY(hw_name_index_build(remapping->binary, &names));
    for (uint32_t old = 0; old < remapping->old_count; old++)
        HW_TRY(hw_vec_push(named,
                           hw_name_index_find(&names, hw_profile_name(remapping->profile, old))));
    return NULL;
}

static hw_error *sketch_names(struct hw_remapping *remapping, size_t task, unsigned worker)
{
    struct hw_buf *text = &remapping->workers[worker].text;
    for (size_t i = task * SKETCHES_PER_TASK; i < (task + 1) * SKETCHES_PER_TASK; i++) {
        if (i < remapping->binary->funcs.count)
            hw_name_sketch(remapping->binary->funcs.at[i].name, text, &remapping->sketches[i]);
        if (i < remapping->old_count)
            hw_name_sketch(hw_profile_name(remapping->profile, (uint32_t)i), text,
                           &remapping->olds[i].sketch);
    }
    return hw_buf_check(text);
}

// Looking up cannot be shared out, so one thread does it while the others start to sketch.
static hw_error *index_names(void *context, size_t task, unsigned worker)
{
    struct matcher *matcher = context;
    return task == 0 ? look_up_names(matcher->remapping, &matcher->named)
                     : sketch_names(matcher->remapping, task - 1, worker);
}

static hw_error *prepare(struct matcher *matcher)
{
    struct hw_remapping *remapping = matcher->remapping;
    struct hw_arena *arena = &remapping->arena;
    size_t new_count = remapping->binary->funcs.count, old_count = remapping->old_count;
    remapping->sketches = HW_NEED(hw_arena_new(arena, struct hw_name_sketch, new_count));
    HW_TRY(hw_parallel_for(remapping->env, HW_MAX(new_count, old_count) / SKETCHES_PER_TASK + 2,
                           index_names, matcher));

    uint32_t *old_families = HW_NEED(hw_arena_new(arena, uint32_t, old_count));
    uint32_t *new_families = HW_NEED(hw_arena_new(arena, uint32_t, new_count));
    remapping->new_of = HW_NEED(hw_arena_new(arena, uint32_t, old_count));
    remapping->old_of = HW_NEED(hw_arena_new(arena, uint32_t, new_count));
    for (size_t i = 0; i < old_count; i++) {
        remapping->new_of[i] = HW_NONE;
        old_families[i] = remapping->olds[i].sketch.family;
    }
    for (size_t i = 0; i < new_count; i++) {
        remapping->old_of[i] = HW_NONE;
        new_families[i] = remapping->sketches[i].family;
    }
    remapping->callee_map = (struct hw_callee_map){remapping->new_of, old_families, new_families};
    return NULL;
}

static void pair(struct hw_remapping *remapping, uint32_t old, uint32_t new,
                 enum hw_func_match match)
{
    if (new == HW_NONE || remapping->new_of[old] != HW_NONE || remapping->old_of[new] != HW_NONE)
        return;
    remapping->new_of[old] = new;
    remapping->old_of[new] = old;
    remapping->olds[old].match = match;
}

// Namesakes are numbered in link order, so `f/2` may be another function than it was, unless the
// hash agrees. A function without a symbol is named for its address, which proves as little.
static hw_error *match_by_name(struct hw_remapping *remapping, const uint32_t *named)
{
    HW_SCOPED(hw_map_free) struct hw_map stems = {0}; // to the one function that has it
    HW_SCOPED(hw_vec_free) hw_u32_vec found = {0};
    uint32_t func_count = (uint32_t)remapping->binary->funcs.count;
    HW_TRY(hw_map_reserve(&stems, func_count));
    for (uint32_t func = 0, first = 0; func < func_count; first = ++func) {
        HW_TRY(hw_map_add(&stems, remapping->sketches[func].stem, &first));
        if (first != func)
            HW_TRY(hw_map_set(&stems, remapping->sketches[func].stem, func_count));
    }
    for (uint32_t old = 0; old < remapping->old_count; old++) {
        uint32_t likely = named[old] != HW_NONE
                              ? named[old]
                              : hw_map_get(&stems, remapping->olds[old].sketch.stem);
        if (likely < func_count)
            HW_TRY(hw_vec_push(&found, likely));
    }
    HW_TRY(hw_code_view_add(&remapping->code, &found, remapping->env));

    for (uint32_t old = 0; old < remapping->old_count; old++) {
        const struct hw_old_func *func = &remapping->olds[old];
        uint32_t new = named[old];
        if (new == HW_NONE)
            continue;
        const char *slash = strchr(hw_profile_name(remapping->profile, old), '/');
        bool is_numbered = slash && slash == strrchr(slash, '/') &&
                           hw_map_get(&stems, func->sketch.stem) == func_count;
        if (!func->hash || func->hash == remapping->code.hashes.by_func[new].function ||
            (func->sketch.stem && !is_numbered))
            pair(remapping, old, new, HW_FUNC_BY_NAME);
    }
    for (uint32_t old = 0; old < remapping->old_count; old++) {
        uint32_t new = hw_map_get(&stems, remapping->olds[old].sketch.stem);
        if (remapping->olds[old].sketch.stem && new < func_count)
            pair(remapping, old, new, HW_FUNC_BY_STEM);
    }
    return NULL;
}

static hw_error *match_by_guid(struct hw_remapping *remapping)
{
    if (!remapping->code.probes)
        return NULL;
    HW_SCOPED(hw_map_free) struct hw_map by_guid = {0};
    for (uint32_t func = 0, first = 0; func < remapping->binary->funcs.count; first = ++func)
        if (remapping->old_of[func] == HW_NONE &&
            remapping->binary->funcs.at[func].parent == HW_NONE)
            HW_TRY(hw_map_add(&by_guid, hw_probes_root_guid(remapping->code.probes, func), &first));
    for (uint32_t old = 0; old < remapping->old_count; old++)
        if (remapping->olds[old].guid)
            pair(remapping, old, hw_map_get(&by_guid, remapping->olds[old].guid), HW_FUNC_BY_GUID);
    return NULL;
}

static hw_error *shortlist(void *context, size_t index, HW_UNUSED unsigned worker)
{
    struct matcher *matcher = context;
    struct hw_candidate *list = &matcher->candidates.at[index * HW_SHORTLIST];
    hw_search_shortlist(&matcher->search, list->old, list);
    return NULL;
}

static hw_error *score_shortlist(void *context, size_t index, HW_UNUSED unsigned worker)
{
    struct matcher *matcher = context;
    HW_EACH_OF (item, &matcher->candidates.at[index * HW_SHORTLIST], HW_SHORTLIST) {
        item->score = 0;
        if (item->new == HW_NONE)
            continue;
        item->code = hw_code_similarity(matcher->remapping, item->old, item->new);
        item->score = item->name + item->code + CALLERS_WEIGHT * item->callers +
                      NEARNESS_WEIGHT * item->nearness + SAME_HASH * (item->code == 1);
    }
    return NULL;
}

static int best_first(const void *left, const void *right)
{
    const struct hw_candidate *a = left, *b = right;
    if (a->score != b->score)
        return HW_COMPARE(b->score, a->score);
    return a->old != b->old ? HW_COMPARE(a->old, b->old) : HW_COMPARE(a->new, b->new);
}

static enum hw_func_match reason_for(const struct hw_candidate *candidate)
{
    if (candidate->name == 1)
        return HW_FUNC_BY_STEM;
    if (candidate->code == 1)
        return HW_FUNC_BY_HASH;
    if (candidate->name >= 0.6f)
        return HW_FUNC_BY_SIMILAR_NAME;
    return candidate->callers > 0 ? HW_FUNC_BY_CALL_GRAPH : HW_FUNC_BY_CODE;
}

static hw_error *add_matched(struct hw_remapping *remapping, hw_u32_vec *funcs)
{
    HW_EACH_OF (new, remapping->new_of, remapping->old_count)
        if (*new != HW_NONE)
            HW_TRY(hw_vec_push(funcs, *new));
    return hw_code_view_add(&remapping->code, funcs, remapping->env);
}

static hw_error *match_by_score(struct matcher *matcher, float least_score)
{
    struct hw_remapping *remapping = matcher->remapping;
    matcher->candidates.count = 0;
    for (uint32_t old = 0; old < remapping->old_count; old++)
        for (int i = 0;
             i < HW_SHORTLIST && remapping->new_of[old] == HW_NONE && remapping->olds[old].weight;
             i++)
            HW_TRY(hw_vec_push(&matcher->candidates, {old}));
    size_t count = matcher->candidates.count / HW_SHORTLIST;
    HW_TRY(hw_parallel_for(remapping->env, count, shortlist, matcher));

    HW_SCOPED(hw_vec_free) hw_u32_vec funcs = {0};
    HW_EACH (candidate, &matcher->candidates)
        if (candidate->new != HW_NONE)
            HW_TRY(hw_vec_push(&funcs, candidate->new));
    HW_TRY(hw_code_view_add(&remapping->code, &funcs, remapping->env));
    HW_TRY(hw_parallel_for(remapping->env, count, score_shortlist, matcher));

    hw_sort_with(&matcher->candidates, best_first);
    HW_EACH (candidate, &matcher->candidates)
        if (candidate->score >= least_score)
            pair(remapping, candidate->old, candidate->new, reason_for(candidate));
    return NULL;
}

// Hashing all that is left finds a function whatever became of its name and its surroundings. That
// is done if it is cheap, or if much depends on it, as in a stripped binary.
static hw_error *hash_the_rest(struct matcher *matcher)
{
    struct hw_remapping *remapping = matcher->remapping;
    HW_SCOPED(hw_vec_free) hw_u32_vec funcs = {0};
    double lost = 0;
    uint64_t size = 0;
    for (uint32_t old = 0; old < remapping->old_count; old++)
        if (remapping->new_of[old] == HW_NONE && remapping->olds[old].hash)
            lost += remapping->olds[old].weight;
    for (uint32_t func = 0; func < remapping->binary->funcs.count; func++)
        if (remapping->old_of[func] == HW_NONE) {
            size += remapping->binary->funcs.at[func].size;
            HW_TRY(hw_vec_push(&funcs, func));
        }
    if (!lost || (size > CHEAP_TO_HASH && lost < remapping->weight / 2))
        return NULL;
    HW_TRY(hw_code_view_add(&remapping->code, &funcs, remapping->env));
    return hw_search_add_hashes(&matcher->search, &funcs);
}

hw_error *hw_match_funcs(struct hw_remapping *remapping)
{
    HW_SCOPED(matcher_free) struct matcher matcher = {remapping};
    HW_SCOPED(hw_vec_free) hw_u32_vec new_of = {0};
    HW_TRY(prepare(&matcher));
    hw_stage_done(remapping->env, "sketch the names");
    HW_TRY(match_by_name(remapping, matcher.named.at));
    HW_TRY(match_by_guid(remapping));
    HW_TRY(add_matched(remapping, &new_of));
    HW_TRY(hw_search_init(&matcher.search, remapping));
    HW_TRY(hash_the_rest(&matcher));
    for (int round = 0; round < ROUNDS; round++)
        HW_TRY(match_by_score(&matcher, round == 0 ? SURE_SCORE : LEAST_SCORE));
    return NULL;
}
