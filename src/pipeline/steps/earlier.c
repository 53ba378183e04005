#include "pipeline/steps/earlier.h"

#include "base/remedy.h"
#include "pipeline/steps/recorded.h"
#include "trace/perf/binary/locate.h"
#include "trace/preagg.h"
#include "trace/translate.h"

#include <sys/stat.h>

// NULL unless there is a sound binary at `path`. Whoever needs that file will say what is wrong.
static struct hw_binary *try_open(const char *path)
{
    struct hw_binary *binary = NULL;
    if (path && hw_identity_on_disk(path).has_code)
        hw_error_free(hw_binary_open_headers(path, NULL, &binary));
    return binary;
}

hw_error *hw_earlier_open(struct hw_earlier_output *earlier, const char *path)
{
    HW_AUTO(hw_binary_close) struct hw_binary *binary = try_open(path);
    if (!binary || !hw_is_our_output(binary))
        return NULL;
    earlier->binary = HW_TAKE(binary);
    return hw_provenance_read(earlier->binary, &earlier->provenance);
}

void hw_earlier_close(struct hw_earlier_output *earlier)
{
    hw_provenance_free(&earlier->provenance);
    hw_binary_close(earlier->binary);
    *earlier = (struct hw_earlier_output){0};
}

static hw_error *look_for_input(const struct hw_earlier_output *earlier, const char *candidate,
                                const char *symfs, struct hw_buf *path)
{
    HW_SCOPED(hw_located_free) struct hw_located found = {0};
    if (!candidate || path->size)
        return NULL;
    HW_TRY(hw_locate_object(candidate, 0, &earlier->provenance.build_id, symfs, &found));
    HW_AUTO(hw_binary_close) struct hw_binary *input = try_open(hw_buf_text(&found.path));
    if (input && hw_is_made_from(earlier->binary, &earlier->provenance, input))
        hw_buf_puts(path, input->path);
    return hw_buf_check(path);
}

hw_error *hw_earlier_find_input(const struct hw_earlier_output *earlier, const char *installed,
                                const char *symfs, struct hw_buf *path)
{
    const char *own = earlier->binary->path, *given = earlier->provenance.path;
    HW_SCOPED(hw_buf_free) struct hw_buf beside = {0};
    hw_buf_printf(&beside, "%.*s%s", (int)(basename(own) - own), own, basename(given ?: ""));
    const char *const candidates[] = {installed, given, hw_buf_text(&beside)};
    HW_EACH_OF (candidate, candidates, HW_COUNT(candidates)) {
        HW_TRY(look_for_input(earlier, *candidate, symfs, path));
        HW_TRY(look_for_input(earlier, symfs ? *candidate : NULL, NULL, path));
    }
    if (path->size)
        return NULL;
    if (!given)
        return hw_fail(HW_ERR_UNSUPPORTED,
                       "%s is already optimized, and does not say from which file: name that one",
                       own);
    return hw_fail(HW_ERR_MISMATCH,
                   "%s is already optimized, and the build of %s that it was made from is no "
                   "longer there",
                   own, given);
}

// Leaves `earlier` zeroed unless the file was made from the target.
static hw_error *open_if_derived(struct hw_earlier_output *earlier, const char *path,
                                 const struct hw_target *target)
{
    HW_AUTO(hw_error_free) hw_error *error = hw_earlier_open(earlier, path);
    if (earlier->binary && hw_is_made_from(earlier->binary, &earlier->provenance, target->binary))
        return HW_TAKE(error);
    hw_earlier_close(earlier);
    return NULL;
}

static void warn_of_gone(const struct hw_recorded *recorded, const struct hw_env *env)
{
    HW_EACH (file, &recorded->files) {
        if (file->path)
            continue;
        hw_warn(env,
                "the file that ran as %s is gone or has been replaced; if it was an optimized one, "
                "only it leads back to its input",
                file->recorded_path);
        hw_hint(env, HW_REMEDY_SYMFS);
        return;
    }
}

static hw_error *read_recording(struct hw_inputs *inputs, const struct hw_target *target,
                                const char *path, struct hw_input *input)
{
    HW_SCOPED(hw_recorded_free) struct hw_recorded recorded = {.previous = inputs->last_recording};
    HW_SCOPED(hw_vec_free) hw_u32_vec derived = {0};
    HW_TRY(hw_recorded_read(&recorded, path, input, &target->options, target->env));
    for (uint32_t i = 0; i < recorded.files.count; i++) {
        HW_SCOPED(hw_earlier_close) struct hw_earlier_output earlier = {0};
        HW_TRY(open_if_derived(&earlier, recorded.files.at[i].path, target));
        if (earlier.binary) {
            HW_TRY(hw_recorded_extract(&recorded, i, &earlier, target, inputs));
            HW_TRY(hw_vec_push(&derived, i));
        }
    }
    hw_error *error = hw_recorded_extract_rest(&recorded, &derived, target, inputs);
    if (error && error->kind == HW_ERR_MISMATCH)
        warn_of_gone(&recorded, target->env);
    HW_TRY(error);
    inputs->last_recording =
        inputs->last_recording ?: HW_NEED(malloc(sizeof *inputs->last_recording));
    struct hw_recording *last = hw_vec_last(&recorded.recordings)->recording;
    *inputs->last_recording = *last;
    *last = (struct hw_recording){0};
    return NULL;
}

// Counts the branches that start in the new code, and those of them that are branches there.
static void try_sources(const struct hw_earlier_output *earlier, const struct hw_traces *traces,
                        uint64_t *tried, uint64_t *sound)
{
    const struct hw_provenance *provenance = &earlier->provenance;
    HW_EACH (trace, &traces->traces) {
        if (trace->source < provenance->start || trace->source >= provenance->end)
            continue;
        struct hw_code code = hw_binary_bytes(earlier->binary, trace->source);
        struct hw_insn insn;
        ++*tried;
        *sound += earlier->binary->arch->decode(code.bytes, code.size, code.address, &insn) &&
                  insn.flow > HW_FLOW_NOP;
    }
}

static bool touches_new_code(const struct hw_provenance *provenance, const struct hw_traces *traces)
{
    uint64_t size = provenance->end - provenance->start;
    HW_EACH (trace, &traces->traces)
        if (trace->source - provenance->start < size || trace->target - provenance->start < size)
            return true;
    HW_EACH (sample, &traces->samples)
        if (sample->address - provenance->start < size)
            return true;
    return false;
}

// Text has no paths, so it can only be of the earlier output that the job knows.
static hw_error *read_text(struct hw_inputs *inputs, const struct hw_target *target,
                           struct hw_input *input)
{
    const struct hw_load_options *options = &target->options;
    struct hw_build_id id = target->binary->build_id;
    HW_SCOPED(hw_earlier_close) struct hw_earlier_output earlier = {0};
    if (!id.size || !strstr(input->next, hw_build_id_text(&id).text))
        hw_error_free(
            open_if_derived(&earlier, options->given_output ?: options->replaced_output, target));
    if (!earlier.provenance.pairs.count)
        return hw_inputs_read_from(inputs, target, input);

    HW_SCOPED(hw_traces_free) struct hw_traces traces = {0};
    uint64_t tried = 0, sound = 0;
    id = options->perf.ignore_build_id ? (struct hw_build_id){0} : earlier.binary->build_id;
    HW_TRY(hw_preagg_read(input, &id, &traces));
    try_sources(&earlier, &traces, &tried, &sound);
    if (sound < tried - tried / 5)
        return hw_fail(HW_ERR_MISMATCH, "%s is of another optimized file than %s", input->name,
                       earlier.binary->path);
    bool is_vouched_for = traces.vouched_for || tried;
    if (touches_new_code(&earlier.provenance, &traces))
        HW_TRY(hw_traces_translate(&traces, &earlier.provenance, target->binary));
    traces.vouched_for = is_vouched_for;
    return hw_inputs_add_traces(inputs, target, input->name, &traces);
}

hw_error *hw_inputs_read_any_round(struct hw_inputs *inputs, const struct hw_target *target,
                                   const char *path, struct hw_input *input)
{
    enum hw_format format = HW_FORMAT_PERF;
    if (input)
        HW_TRY(hw_format_detect(input, &format));
    if (format == HW_FORMAT_PERF)
        return read_recording(inputs, target, path, input);
    return (format == HW_FORMAT_PREAGG ? read_text : hw_inputs_read_from)(inputs, target, input);
}

hw_error *hw_inputs_open_any_round(struct hw_inputs *inputs, const struct hw_target *target,
                                   const char *path)
{
    HW_AUTO(hw_input_close) struct hw_input *input = NULL;
    HW_TRY(hw_perf_open(path, &input));
    return hw_inputs_read_any_round(inputs, target, path, input);
}

hw_error *hw_inputs_retry(struct hw_inputs *inputs, const struct hw_target *target,
                          const char *path, hw_error *error)
{
    struct stat status;
    if (!error || !(error->remedies & HW_REMEDY_OLD_BINARY) || stat(path, &status) != 0 ||
        !(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)))
        return error;
    hw_error_free(error);
    hw_perf_forget(HW_TAKE(inputs->last_recording));
    return hw_inputs_open_any_round(inputs, target, path);
}
