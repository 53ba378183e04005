// An input is read whole before any of it is added, so a damaged one leaves no trace. Threads read
// side by side and then add in turn, which makes the messages, too, the same for any number of
// them.
#include "base/remedy.h"
#include "bolt/merge/state.h"
#include "bolt/overlap.h"
#include "trace/preagg.h"

#include <math.h>
#include <pthread.h>

enum { MAX_READERS = 16 }; // each holds an input, and more could not get their turns

// One input, in memory.
struct part {
    enum hw_format format;
    struct hw_profile profile;
    struct hw_traces traces;
    struct hw_build_id build_id;
};

static void part_free(struct part *part)
{
    hw_profile_free(&part->profile);
    hw_traces_free(&part->traces);
}

static hw_error *read_part(struct hw_input *input, const struct hw_merge_options *options,
                           struct part *part)
{
    HW_TRY(hw_format_detect(input, &part->format));
    switch (part->format) {
    case HW_FORMAT_FDATA:
        return hw_fdata_parse(input, &part->profile);
    case HW_FORMAT_YAML:
        return hw_yaml_read(input, &part->profile);
    case HW_FORMAT_PREAGG:
        part->build_id = options->build_id;
        HW_TRY(hw_preagg_read(input, &part->build_id, &part->traces));
        return hw_traces_sort(&part->traces);
    case HW_FORMAT_PERF:
        return hw_suggest(
            HW_REMEDY_CONVERT,
            hw_fail(HW_ERR_MISMATCH,
                    "%s is a perf recording; convert it with its binary, together with any others",
                    input->name));
    default:
        return NULL;
    }
}

// `total` is the sum of the input's counts; only normalising needs it.
static hw_error *begin_input(struct hw_merge *merge, const char *name, double weight, double total)
{
    if (!(weight > 0) || !isfinite(weight))
        return hw_fail(HW_ERR_USAGE, "%s: the weight %g is not a positive number", name, weight);
    if (!merge->state)
        merge->state = HW_NEED(calloc(1, sizeof *merge->state));
    struct hw_merge_state *state = merge->state;
    state->name = name;
    state->kept_name = NULL;
    state->factor = weight;
    if (merge->options.normalize && total > 0)
        state->factor *= HW_NORMALIZED_TOTAL / (hw_quad)total;
    state->is_scaled = state->factor != 1;
    return NULL;
}

static hw_error *add_layer(struct hw_merge *merge, const char *name, enum hw_format format,
                           const struct hw_profile *profile, double weight)
{
    HW_TRY(begin_input(merge, name, weight,
                       merge->options.normalize ? hw_profile_total(profile, format) : 0));
    HW_TRY(hw_merge_agree_on_format(merge, format));
    HW_TRY(hw_merge_agree_on_profile(merge, profile));
    if (profile->warning && !merge->profile.warning)
        merge->profile.warning =
            HW_NEED(hw_arena_printf(&merge->profile.arena, "%s", profile->warning));
    return (format == HW_FORMAT_YAML ? hw_merge_yaml : hw_merge_records)(merge, profile);
}

// An input that was held back turns out not to be the only one.
static hw_error *add_lone_input(struct hw_merge *merge)
{
    struct hw_merge_state *state = merge->state;
    if (!state || !state->lone_name)
        return NULL;
    HW_TRY(add_layer(merge, HW_TAKE(state->lone_name), merge->format, &state->lone, 1));
    hw_profile_free(&state->lone);
    return NULL;
}

static hw_error *add_traces(struct hw_merge *merge, const char *name, struct part *part,
                            double weight)
{
    double total = 0;
    HW_EACH (trace, &part->traces.traces)
        total += (double)trace->count;
    HW_EACH (sample, &part->traces.samples)
        total += (double)sample->count;
    HW_TRY(begin_input(merge, name, weight, total));
    HW_TRY(hw_merge_agree_on_format(merge, HW_FORMAT_PREAGG));
    HW_TRY(hw_merge_agree_on_traces(merge, &part->traces, &part->build_id));
    HW_EACH (trace, &part->traces.traces) {
        trace->count = hw_merge_scale(merge->state, trace->count);
        trace->mispredicts = hw_merge_scale(merge->state, trace->mispredicts);
    }
    HW_EACH (sample, &part->traces.samples)
        sample->count = hw_merge_scale(merge->state, sample->count);
    return hw_traces_absorb(&merge->traces, &part->traces);
}

static hw_error *hold_back(struct hw_merge *merge, const char *name, struct part *part)
{
    HW_TRY(begin_input(merge, name, 1, 0));
    merge->state->lone_name = HW_NEED(hw_merge_input_name(merge->state));
    merge->state->lone = part->profile;
    merge->format = part->format;
    part->profile = (struct hw_profile){0};
    return NULL;
}

static hw_error *add_part(struct hw_merge *merge, const char *name, struct part *part,
                          double weight)
{
    merge->input_count++;
    if (part->format == HW_FORMAT_EMPTY)
        return NULL;
    HW_TRY(add_lone_input(merge));
    if (part->format == HW_FORMAT_PREAGG)
        return add_traces(merge, name, part, weight);
    if (merge->options.keeps_lone_input && !merge->state && !merge->options.normalize &&
        weight == 1)
        return hold_back(merge, name, part);
    return add_layer(merge, name, part->format, &part->profile, weight);
}

hw_error *hw_merge_add_input(struct hw_merge *merge, struct hw_input *input, double weight)
{
    HW_SCOPED(part_free) struct part part = {0};
    HW_TRY(read_part(input, &merge->options, &part));
    return add_part(merge, input->name, &part, weight);
}

struct queue {
    struct hw_merge *merge;
    const struct hw_merge_file *files;
    size_t count;
    const struct hw_env *env;

    pthread_mutex_t lock;
    pthread_cond_t turn_passed;
    size_t turn;
    bool has_failed;
};

// Consumes `error`, the outcome of reading the file.
static hw_error *take_turn(struct queue *queue, const char *name, struct part *part,
                           hw_error *error)
{
    struct hw_merge *merge = queue->merge;
    hw_progress(queue->env, "merging", queue->turn, queue->count);
    if (!error)
        return add_part(merge, name, part, queue->files[queue->turn].weight);
    if (!merge->options.skip_bad || error->kind == HW_ERR_MISMATCH || error == hw_out_of_memory())
        return error;
    hw_warn(queue->env, "%s; the file is skipped", error->message);
    hw_error_free(error);
    merge->skipped_count++;
    return NULL;
}

static hw_error *merge_file(void *context, size_t index, HW_UNUSED unsigned worker)
{
    struct queue *queue = context;
    HW_SCOPED(part_free) struct part part = {0};
    HW_AUTO(hw_input_close) struct hw_input *input = NULL;
    hw_error *error = hw_input_open(queue->files[index].path, &input)
                          ?: read_part(input, &queue->merge->options, &part);
    pthread_mutex_lock(&queue->lock);
    while (queue->turn != index)
        pthread_cond_wait(&queue->turn_passed, &queue->lock);
    if (!queue->has_failed)
        error = take_turn(queue, input ? input->name : NULL, &part, error);
    queue->has_failed |= error != NULL;
    queue->turn++;
    pthread_cond_broadcast(&queue->turn_passed);
    pthread_mutex_unlock(&queue->lock);
    return error;
}

hw_error *hw_merge_files(struct hw_merge *merge, const struct hw_merge_file *files, size_t count,
                         const struct hw_env *env)
{
    struct queue queue = {merge,
                          files,
                          count,
                          env,
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .turn_passed = PTHREAD_COND_INITIALIZER};
    struct hw_env readers = {.threads = HW_MIN(hw_thread_count(env), MAX_READERS)};
    return hw_parallel_for(&readers, count, merge_file, &queue);
}

static hw_error *order_result(struct hw_merge *merge)
{
    struct hw_merge_state *state = merge->state;
    if (!state) {
        merge->format = HW_FORMAT_EMPTY;
        return NULL;
    }
    if (state->lone_name) {
        merge->profile = state->lone;
        state->lone = (struct hw_profile){0};
        return merge->format == HW_FORMAT_FDATA ? hw_profile_sort(&merge->profile) : NULL;
    }
    if (merge->format == HW_FORMAT_PREAGG) {
        HW_TRY(hw_merge_list_events(state, &merge->traces.events));
        return hw_traces_sort(&merge->traces);
    }
    HW_TRY(hw_merge_list_events(state, &merge->profile.events));
    HW_TRY(hw_merge_agree_on_code(merge));
    return merge->format == HW_FORMAT_YAML ? hw_merge_order_yaml(&merge->profile)
                                           : hw_profile_sort(&merge->profile);
}

static bool is_saturated(const struct hw_merge *merge)
{
    HW_EACH (trace, &merge->traces.traces)
        if (trace->count == HW_COUNT_MAX || trace->mispredicts == HW_COUNT_MAX)
            return true;
    HW_EACH (sample, &merge->traces.samples)
        if (sample->count == HW_COUNT_MAX)
            return true;
    return hw_profile_is_saturated(&merge->profile);
}

hw_error *hw_merge_finish(struct hw_merge *merge, const struct hw_env *env)
{
    HW_TRY(order_result(merge));
    if (merge->profile.warning)
        hw_warn(env, "%s", merge->profile.warning);
    if (is_saturated(merge))
        hw_warn(env, "some counts are saturated: they stop at 2^63 - 1, the most that BOLT reads; "
                     "merge the inputs normalized, or with smaller weights");
    return NULL;
}

static hw_error *write_yaml(const struct hw_profile *profile, enum hw_probe_encoding encoding,
                            const struct hw_env *env, struct hw_buf *text)
{
    if (encoding == HW_PROBES_AS_READ)
        encoding = profile->needs_bitmask ? HW_PROBES_BITMASK : HW_PROBES_LLVM22;
    if (encoding == HW_PROBES_LLVM22 && profile->needs_bitmask)
        hw_warn(env, "call probes that came without offsets are left out: LLVM 22's encoding has "
                     "no place for them");
    return hw_yaml_write(profile, encoding, env, text);
}

hw_error *hw_merge_write(const struct hw_merge *merge, enum hw_probe_encoding encoding,
                         const struct hw_env *env, struct hw_buf *text)
{
    if (merge->format == HW_FORMAT_FDATA)
        HW_TRY(hw_fdata_write(&merge->profile, env, text));
    else if (merge->format == HW_FORMAT_PREAGG)
        hw_preagg_write(&merge->traces, &merge->build_id, text);
    else if (merge->format == HW_FORMAT_YAML)
        HW_TRY(write_yaml(&merge->profile, encoding, env, text));
    return hw_buf_check(text);
}

void hw_merge_free(struct hw_merge *merge)
{
    struct hw_merge_state *state = merge->state;
    if (state) {
        hw_vec_free(&state->funcs);
        hw_vec_free(&state->totals);
        hw_vec_free(&state->ranges);
        hw_arena_free(&state->arena);
        hw_profile_free(&state->lone);
        HW_EACH_OF (indices, state->record_indices, HW_RECORD_KINDS)
            hw_map_free(indices);
        hw_vec_free(&state->origins);
        hw_vec_free(&state->blocks);
        hw_vec_free(&state->edges);
        hw_vec_free(&state->calls);
        hw_vec_free(&state->probes);
        free(state);
    }
    hw_profile_free(&merge->profile);
    hw_traces_free(&merge->traces);
    *merge = (struct hw_merge){0};
}
