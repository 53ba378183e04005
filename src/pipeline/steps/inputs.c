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

// One input on its way in. Reading it needs only the binary's headers, and checking it the rest.
struct reading {
    struct hw_inputs *inputs;
    const struct hw_target *target;
    const char *path, *name;
    enum hw_format format;
    struct hw_traces traces;
};

static void reading_free(struct reading *reading)
{
    hw_traces_free(&reading->traces);
}

// `input` is NULL for a directory.
static hw_error *read_content(struct reading *reading, struct hw_input *input)
{
    const struct hw_target *target = reading->target;
    const struct hw_perf_options *options = &target->options.perf;
    reading->name = input ? input->name : reading->path;
    reading->format = HW_FORMAT_PERF;
    if (input)
        HW_TRY(hw_format_detect(input, &reading->format));
    HW_TRY(note_input(reading->inputs, reading->name, reading->format));
    struct hw_build_id id =
        options->ignore_build_id ? (struct hw_build_id){0} : target->binary->build_id;
    reading->inputs->merge.options.keeps_lone_input = true;
    if (reading->format == HW_FORMAT_PREAGG)
        HW_TRY(hw_preagg_read(input, &id, &reading->traces));
    else if (reading->format == HW_FORMAT_PERF)
        HW_TRY(hw_perf_read(reading->path, input, target->binary, options, target->env,
                            &reading->inputs->last_recording, &reading->traces));
    else
        HW_TRY(hw_merge_add_input(&reading->inputs->merge, input, 1));
    return hw_traces_sort(&reading->traces);
}

static hw_error *read_path(struct reading *reading)
{
    HW_AUTO(hw_input_close) struct hw_input *input = NULL;
    HW_TRY(hw_perf_open(reading->path, &input));
    return read_content(reading, input);
}

static hw_error *finish_reading(struct reading *reading)
{
    if (hw_format_has_addresses(reading->format))
        HW_TRY(hw_inputs_add_traces(reading->inputs, reading->target, reading->name,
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
    HW_SCOPED(reading_free) struct reading reading = {inputs, target, input->name};
    HW_TRY(read_content(&reading, input));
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
