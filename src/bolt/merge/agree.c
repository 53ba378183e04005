// What inputs must have in common. Each fact is put into words, and the words are compared, so the
// same words make the message. An input that does not state a fact agrees with any.
#include "base/remedy.h"
#include "base/sort.h"
#include "bolt/merge/state.h"

const char *hw_merge_input_name(struct hw_merge_state *state)
{
    if (!state->kept_name)
        state->kept_name = hw_arena_string(&state->arena, state->name, strlen(state->name));
    return state->kept_name;
}

// `difference` is such as "are of different builds".
static hw_error *agree(struct hw_merge_state *state, struct hw_merge_fact *fact, const char *value,
                       const char *difference, unsigned remedies)
{
    if (!value)
        return NULL;
    if (!fact->stated_by) {
        fact->value = HW_NEED(hw_arena_string(&state->arena, value, strlen(value)));
        fact->stated_by = HW_NEED(hw_merge_input_name(state));
    }
    if (strcmp(fact->value, value) == 0)
        return NULL;
    return hw_suggest(remedies,
                      hw_fail(HW_ERR_MISMATCH, "%s and %s %s (%s, and %s)", fact->stated_by,
                              state->name, difference, fact->value, value));
}

static hw_error *keep_greater(struct hw_arena *arena, const char **kept, const char *text)
{
    if (text && (!*kept || strcmp(text, *kept) > 0))
        *kept = HW_NEED(hw_arena_string(arena, text, strlen(text)));
    return NULL;
}

hw_error *hw_merge_agree_on_format(struct hw_merge *merge, enum hw_format format)
{
    merge->format = format;
    return agree(merge->state, &merge->state->format, hw_format_name(format),
                 "are in different formats", HW_REMEDY_CONVERT);
}

static hw_error *agree_on_kind(struct hw_merge_state *state, enum hw_profile_kind kind)
{
    static const char *const kinds[] = {
        [HW_PROFILE_BRANCHES] = "branches", [HW_PROFILE_SAMPLES] = "plain samples"};
    return agree(state, &state->kind, kinds[kind], "are of different kinds", HW_REMEDY_INFER);
}

static int compare_strings(const void *a, const void *b)
{
    return strcmp(((const struct hw_string *)a)->text, ((const struct hw_string *)b)->text);
}

// `perf script` ends the name of an event with a colon, and other tools do not.
static hw_error *agree_on_events(struct hw_merge_state *state, const struct hw_strings *events)
{
    if (events->items.count == 0)
        return NULL;
    HW_SCOPED(hw_vec_free) HW_VEC(struct hw_string) sorted = {0};
    HW_SCOPED(hw_buf_free) struct hw_buf as_given = {0};
    HW_SCOPED(hw_buf_free) struct hw_buf bare = {0};
    HW_TRY(hw_vec_append(&sorted, events->items.at, events->items.count));
    hw_sort_with(&sorted, compare_strings);
    HW_EACH (event, &sorted) {
        hw_buf_printf(&as_given, "%s\n", event->text);
        hw_buf_printf(&bare, "%s%.*s", bare.size ? " " : "",
                      (int)event->size - hw_ends_with(event->text, ":"), event->text);
    }
    HW_TRY(hw_buf_check(&as_given));
    HW_TRY(hw_buf_check(&bare));
    HW_TRY(agree(state, &state->events, hw_buf_text(&bare), "count different events", 0));
    return keep_greater(&state->arena, &state->event_names, hw_buf_text(&as_given));
}

hw_error *hw_merge_list_events(const struct hw_merge_state *state, struct hw_strings *events)
{
    hw_strings_free(events);
    uint32_t id;
    for (const char *name = state->event_names, *end; name && (end = strchr(name, '\n'));
         name = end + 1)
        HW_TRY(hw_strings_add(events, name, (size_t)(end - name), &id));
    return NULL;
}

static hw_error *agree_on_yaml_header(struct hw_merge *merge, const struct hw_profile *profile)
{
    struct hw_merge_state *state = merge->state;
    struct hw_profile *result = &merge->profile;
    if (!merge->options.ignore_build_id)
        HW_TRY(agree(state, &state->build, profile->build_id, "are of different builds",
                     HW_REMEDY_REMAP | HW_REMEDY_IGNORE_BUILD_ID));
    HW_TRY(agree(state, &state->block_order, profile->dfs_order ? "depth first" : "by address",
                 "number their blocks differently", HW_REMEDY_CONVERT));
    HW_TRY(agree(state, &state->hash_function, profile->has_std_hashes ? "std-hash" : "xxh3",
                 "use different hash functions", 0));
    result->dfs_order = profile->dfs_order;
    result->has_std_hashes = profile->has_std_hashes;
    result->needs_bitmask |= profile->needs_bitmask;
    HW_TRY(keep_greater(&result->arena, &result->binary_name, profile->binary_name));
    HW_TRY(keep_greater(&result->arena, &result->build_id, profile->build_id));
    return keep_greater(&result->arena, &result->origin, profile->origin);
}

hw_error *hw_merge_agree_on_profile(struct hw_merge *merge, const struct hw_profile *profile)
{
    struct hw_merge_state *state = merge->state;
    HW_TRY(agree_on_kind(state, profile->kind));
    merge->profile.kind = HW_MAX(merge->profile.kind, profile->kind);
    HW_TRY(agree_on_events(state, &profile->events));
    if (merge->format == HW_FORMAT_YAML)
        return agree_on_yaml_header(merge, profile);
    merge->profile.is_translated = profile->is_translated;
    return agree(state, &state->translation,
                 profile->is_translated ? "with 'boltedcollection'" : "without 'boltedcollection'",
                 "are of different kinds, which merge only as YAML for the original binary",
                 HW_REMEDY_CONVERT);
}

// Without a binary, nothing tells which of several objects in one file is meant.
static hw_error *check_owner(const struct hw_merge *merge, const struct hw_traces *traces,
                             const struct hw_build_id *build_id)
{
    const char *name = merge->state->name;
    const char *other =
        traces->other_builds.items.count ? traces->other_builds.items.at->text : NULL;
    if (merge->options.build_id.size) {
        if (!other || traces->names_own_build || traces->has_bare_addresses)
            return NULL;
        return hw_fail(HW_ERR_MISMATCH, "%s is of the build %s, not of %s", name, other,
                       hw_build_id_text(build_id).text);
    }
    if (!other && !(traces->names_own_build && traces->has_bare_addresses))
        return NULL;
    return hw_suggest(
        HW_REMEDY_BUILD_ID,
        hw_fail(HW_ERR_MISMATCH,
                "%s may hold several objects: it has addresses in the build %s, and %s %s", name,
                hw_build_id_text(build_id).text, other ? "in" : "others without",
                other ? other : "a build-id"));
}

hw_error *hw_merge_agree_on_traces(struct hw_merge *merge, const struct hw_traces *traces,
                                   const struct hw_build_id *build_id)
{
    struct hw_merge_state *state = merge->state;
    HW_TRY(check_owner(merge, traces, build_id));
    if (traces->traces.count || traces->samples.count)
        HW_TRY(
            agree_on_kind(state, traces->traces.count ? HW_PROFILE_BRANCHES : HW_PROFILE_SAMPLES));
    HW_TRY(agree_on_events(state, &traces->events));
    if (build_id->size == 0)
        return NULL;
    merge->build_id = *build_id;
    return agree(state, &state->build, hw_build_id_text(build_id).text, "are of different builds",
                 HW_REMEDY_CONVERT | HW_REMEDY_REMAP);
}
