#include "pipeline/steps/inputs.h"

#include "trace/preagg.h"

static hw_error *note_input(struct hw_inputs *inputs, const char *name, enum hw_format format)
{
    static const enum hw_input_kind kinds[] = {
        [HW_FORMAT_FDATA] = HW_INPUT_FDATA,   [HW_FORMAT_YAML] = HW_INPUT_YAML,
        [HW_FORMAT_PREAGG] = HW_INPUT_TRACES, [HW_FORMAT_PERF] = HW_INPUT_TRACES,
        [HW_FORMAT_EMPTY] = HW_INPUT_NONE,
    };
    if (inputs->kind == HW_INPUT_NONE) {
        free(HW_TAKE(inputs->name));
        inputs->name = HW_NEED(strdup(name));
        inputs->kind = kinds[format];
    }
    if (kinds[format] == inputs->kind || kinds[format] == HW_INPUT_NONE)
        return NULL;
    return hw_fail(
        HW_ERR_MISMATCH,
        "%s and %s are different kinds of profile: convert one to the other's kind, and merge them",
        inputs->name, name);
}

hw_error *hw_inputs_add_traces(struct hw_inputs *inputs, const struct hw_target *target,
                               const char *name, struct hw_traces *traces)
{
    HW_TRY(note_input(inputs, name, HW_FORMAT_PERF));
    HW_TRY(hw_traces_sort(traces));
    if (!target->options.allow_empty)
        HW_TRY(hw_check_reach(target->binary, traces, name));
    if (!traces->vouched_for && !target->options.perf.ignore_build_id)
        HW_TRY(hw_check_fit(target->binary, traces, name));
    return hw_traces_absorb(&inputs->traces, traces);
}

// perf lists a build-id for a path, and does not say which of the files at that path had it.
static hw_error *find_fitting_files(const struct hw_target *target,
                                    const struct hw_recording *recording, size_t object,
                                    uint8_t *files)
{
    HW_SCOPED(hw_match_free) struct hw_match one = {0};
    HW_TRY(hw_vec_resize(&one.objects, recording->objects.all.count));
    for (uint32_t file = 0; file < recording->objects.all.at[object].file_count; file++) {
        HW_SCOPED(hw_traces_free) struct hw_traces traces = {0};
        one.objects.at[object] = (uint8_t)(1 << file);
        HW_AUTO(hw_error_free)
        hw_error *error = hw_recording_extract(recording, target->binary, &one, &traces)
                              ?: hw_traces_sort(&traces)
                                 ?: hw_check_fit(target->binary, &traces, recording->name);
        if (error && error->kind != HW_ERR_MISMATCH)
            return HW_TAKE(error);
        *files |= error ? 0 : one.objects.at[object];
    }
    return NULL;
}

hw_error *hw_inputs_add_recording(struct hw_inputs *inputs, const struct hw_target *target,
                                  const struct hw_recording *recording, struct hw_match *match)
{
    for (size_t i = 0; i < match->objects.count && !target->options.perf.ignore_build_id; i++) {
        const struct hw_object *object = &recording->objects.all.at[i];
        uint8_t files = 0;
        if (match->objects.at[i] && object->file_count > 1)
            HW_TRY(find_fitting_files(target, recording, i, &files));
        if (files == 0 || __builtin_popcount(files) == (int)object->file_count)
            continue;
        match->objects.at[i] = files;
        hw_warn(target->env, "%s: another build also ran as %s; its samples are left out",
                recording->name, object->path);
    }
    HW_SCOPED(hw_traces_free) struct hw_traces traces = {0};
    HW_TRY(hw_recording_extract(recording, target->binary, match, &traces));
    return hw_inputs_add_traces(inputs, target, recording->name, &traces);
}

// One input on its way in. Reading it needs only the binary's headers, and checking it the rest.
struct reading {
    struct hw_inputs *inputs;
    const struct hw_target *target;
    const char *path;
    struct hw_input *input; // NULL for a directory
    struct hw_input *opened;
    enum hw_format format;
    struct hw_traces traces;
};

static void reading_free(struct reading *reading)
{
    hw_traces_free(&reading->traces);
    hw_input_close(reading->opened);
}

static hw_error *read_recording(const struct reading *reading)
{
    const struct hw_target *target = reading->target;
    struct hw_recording **last = &reading->inputs->last_recording;
    *last = HW_NEED(*last ?: calloc(1, sizeof **last));
    return hw_recording_read(*last, reading->path, reading->input, target->binary,
                             &target->options.perf, target->env);
}

// Adds the recording that has been read, and those that are joined to it.
static hw_error *add_recordings(const struct reading *reading)
{
    const struct hw_target *target = reading->target;
    for (struct hw_recording *recording = reading->inputs->last_recording;;) {
        HW_SCOPED(hw_match_free) struct hw_match match = {0};
        HW_TRY(hw_match_binary(recording, target->binary, target->env, &match));
        HW_TRY(hw_recording_check(recording, target->env));
        HW_TRY(hw_inputs_add_recording(reading->inputs, target, recording, &match));
        hw_aggregate_free(&recording->aggregate);
        if (!recording->has_successor)
            return NULL;
        HW_TRY(read_recording(reading));
    }
}

static hw_error *read_content(struct reading *reading)
{
    const struct hw_target *target = reading->target;
    struct hw_input *input = reading->input;
    reading->format = HW_FORMAT_PERF;
    if (input)
        HW_TRY(hw_format_detect(input, &reading->format));
    HW_TRY(note_input(reading->inputs, input ? input->name : reading->path, reading->format));
    reading->inputs->merge.options.keeps_lone_input = true;
    if (reading->format == HW_FORMAT_PERF)
        return read_recording(reading);
    if (reading->format != HW_FORMAT_PREAGG)
        return hw_merge_add_input(&reading->inputs->merge, input, 1);
    struct hw_build_id id =
        target->options.perf.ignore_build_id ? (struct hw_build_id){0} : target->binary->build_id;
    HW_TRY(hw_preagg_read(input, &id, &reading->traces));
    return hw_traces_sort(&reading->traces);
}

static hw_error *read_path(struct reading *reading)
{
    HW_TRY(hw_perf_open(reading->path, &reading->opened));
    reading->input = reading->opened;
    return read_content(reading);
}

static hw_error *finish_reading(struct reading *reading)
{
    if (reading->format == HW_FORMAT_PERF)
        HW_TRY(add_recordings(reading));
    else if (reading->format == HW_FORMAT_PREAGG)
        HW_TRY(hw_inputs_add_traces(reading->inputs, reading->target, reading->input->name,
                                    &reading->traces));
    hw_stage_done(reading->target->env, "read the binary and the profile");
    return NULL;
}

hw_error *hw_inputs_read(struct hw_inputs *inputs, const struct hw_target *target, const char *path)
{
    HW_SCOPED(reading_free) struct reading reading = {inputs, target, path};
    HW_TRY(read_path(&reading));
    return finish_reading(&reading);
}

hw_error *hw_inputs_read_from(struct hw_inputs *inputs, const struct hw_target *target,
                              struct hw_input *input)
{
    HW_SCOPED(reading_free) struct reading reading = {inputs, target, input->name, input};
    HW_TRY(read_content(&reading));
    return finish_reading(&reading);
}

struct both {
    struct hw_target *target;
    struct reading *reading;
};

static hw_error *analyse_or_read(void *context, size_t index, HW_UNUSED unsigned worker)
{
    const struct both *both = context;
    return index == 0 ? hw_target_analyse(both->target) : read_path(both->reading);
}

hw_error *hw_inputs_read_while_analysing(struct hw_inputs *inputs, struct hw_target *target,
                                         const char *path)
{
    HW_SCOPED(reading_free) struct reading reading = {inputs, target, path};
    HW_TRY(hw_parallel_for(target->env, 2, analyse_or_read, &(struct both){target, &reading}));
    return finish_reading(&reading);
}

void hw_inputs_free(struct hw_inputs *inputs)
{
    free(inputs->name);
    hw_traces_free(&inputs->traces);
    hw_merge_free(&inputs->merge);
    hw_perf_forget(inputs->last_recording);
    *inputs = (struct hw_inputs){0};
}
