#include "pipeline/steps/save.h"

#include "base/output.h"
#include "base/remedy.h"
#include "program/provenance.h"
#include "trace/preagg.h"

// The BAT leads back to offsets in the input, but only symbols say in which of its functions.
static hw_error *check_has_names(const struct hw_target *target)
{
    const struct hw_binary *binary = target->binary;
    bool has_moved =
        hw_section_of_copies(binary->elf) || hw_section_named(binary, ".bolt.org.text");
    if (!hw_target_bat(target) || !has_moved || binary->symbols.count)
        return NULL;
    return hw_suggest(
        HW_REMEDY_DEBUG_FILE,
        hw_fail(
            HW_ERR_MISMATCH,
            "%s was stripped after it was optimized, and only its symbols lead back to the "
            "original's functions: give the unstripped file, or its debug file. A recording of it "
            "can also be converted with the original",
            binary->path));
}

static hw_error *write_bolt_file(struct hw_feedback *feedback,
                                 const struct hw_write_options *options, struct hw_buf *text)
{
    const struct hw_env *env = feedback->target->env;
    HW_SCOPED(hw_profile_free) struct hw_profile profile = {0};
    bool is_yaml = options->format == HW_FORMAT_YAML;
    HW_TRY(is_yaml ? hw_feedback_to_yaml(feedback, options->yaml, &profile)
                   : hw_feedback_to_fdata(feedback, &profile));
    if (!hw_may_be_stale(feedback) && hw_profile_is_saturated(&profile))
        hw_warn(env, "some counts add up to more than 2^63 - 1, and have been held there");
    if (is_yaml) {
        feedback->saved_funcs = profile.yaml_funcs.count;
        return hw_yaml_write(&profile, options->probe_encoding, env, text);
    }
    feedback->saved_records = hw_profile_record_count(&profile);
    return hw_fdata_write(&profile, env, text);
}

static hw_error *write_preagg(const struct hw_feedback *feedback, struct hw_buf *text)
{
    const struct hw_target *target = feedback->target;
    const struct hw_traces *traces = &feedback->traces;
    if (!traces->traces.count && !traces->samples.count && !target->options.allow_empty)
        return hw_fail(HW_ERR_USAGE,
                       "pre-aggregated traces can be made only from recordings and other traces, "
                       "with nothing inferred; %s gives none",
                       feedback->name);
    if (traces->memory.count)
        hw_warn(target->env,
                "pre-aggregated traces have no place for the recording's memory events");
    hw_preagg_write(traces, &target->binary->build_id, text);
    return NULL;
}

// Debug information describes the originals in hotweld's output, and the new code in llvm-bolt's.
// Compilers want to know how often code ran, which plain samples tell only through inference.
static hw_error *find_coverage(struct hw_feedback *feedback, bool wants_runs,
                               struct hw_coverage *coverage)
{
    const struct hw_target *target = feedback->target;
    const struct hw_binary *binary = target->binary;
    const struct hw_bat *bat = hw_target_bat(target);
    bool has_samples = feedback->profile.kind == HW_PROFILE_SAMPLES;
    bool infers = has_samples && wants_runs && !bat;
    if (feedback->kind == HW_INPUT_TRACES && !infers &&
        (has_samples || !feedback->traces.has_split_ranges))
        return hw_coverage_from_traces(coverage, binary, hw_is_our_output(binary) ? bat : NULL,
                                       &feedback->traces, has_samples);
    if (bat)
        return hw_fail(HW_ERR_MISMATCH,
                       "%s is an optimized binary, and %s describes the input of one: give that "
                       "input, or the recording",
                       binary->path, feedback->name);
    if (feedback->kind == HW_INPUT_FDATA && has_samples && !infers)
        return hw_coverage_from_samples(coverage, binary, &feedback->profile);
    HW_SCOPED(hw_counts_free) struct hw_counts inferred = {0};
    HW_TRY(hw_feedback_count(feedback));
    if (infers)
        HW_TRY(hw_infer(&feedback->counts, target->env, &inferred, &(struct hw_infer_stats){0}));
    return hw_coverage_from_counts(coverage, infers ? &inferred : &feedback->counts);
}

static hw_error *write_by_source(struct hw_feedback *feedback,
                                 const struct hw_write_options *options, struct hw_buf *text)
{
    const struct hw_target *target = feedback->target;
    struct hw_export_options export = {options->format, options->gcov_version,
                                       target->options.binary.debug_file};
    HW_SCOPED(hw_coverage_free) struct hw_coverage coverage = {0};
    HW_TRY(find_coverage(feedback, options->format != HW_FORMAT_PPROF, &coverage));
    hw_stage_done(target->env, "count by address");
    return hw_export(&coverage, &export, target->env, text, &feedback->exported);
}

hw_error *hw_feedback_write(struct hw_feedback *feedback, const struct hw_write_options *options,
                            struct hw_buf *text)
{
    if (options->format != HW_FORMAT_PREAGG)
        HW_TRY(check_has_names(feedback->target));
    HW_TRY(options->format == HW_FORMAT_PREAGG       ? write_preagg(feedback, text)
           : hw_format_is_by_source(options->format) ? write_by_source(feedback, options, text)
                                                     : write_bolt_file(feedback, options, text));
    hw_stage_done(feedback->target->env, "format");
    return hw_buf_check(text);
}

// Writes all of an output, for the caller to commit.
static hw_error *prepare(struct hw_feedback *feedback, const char *path,
                         const struct hw_write_options *options, struct hw_output **output)
{
    HW_SCOPED(hw_buf_free) struct hw_buf text = {0};
    HW_TRY(hw_output_check_distinct(path, feedback->target->binary->path)); // it was searched for
    HW_TRY(hw_output_open_text(path, &text, output));
    HW_TRY(hw_feedback_write(feedback, options, &text));
    return hw_output_finish_text(*output, &text);
}

// Requests that are valid, but do not give what they suggest.
static void warn_of_surprises(const struct hw_target *target,
                              const struct hw_profile_outputs *outputs)
{
    const char *path = outputs->path;
    bool is_yaml = outputs->options.format == HW_FORMAT_YAML;
    if (path && !is_yaml && (hw_ends_with(path, ".yaml") || hw_ends_with(path, ".yaml.zst"))) {
        hw_warn(target->env, "%s is not YAML, despite its name", path);
        hw_hint(target->env, HW_REMEDY_YAML);
    }
    if (!outputs->options.yaml.with_probes)
        return;
    if (!is_yaml && !outputs->yaml_path) {
        hw_warn(target->env, "only YAML holds pseudo probes");
        hw_hint(target->env, HW_REMEDY_YAML);
    } else if (!hw_section_named(target->binary, ".pseudo_probe")) {
        hw_warn(target->env, "%s has no pseudo probes to write: %s", target->binary->path,
                target->binary->is_rewritten
                    ? "to add those of the original, convert the result once more with that binary"
                    : "they come from clang -fpseudo-probe-for-profiling, and strip removes them");
    }
}

hw_error *hw_feedback_save(struct hw_feedback *feedback, const struct hw_profile_outputs *outputs)
{
    HW_AUTO(hw_output_close) struct hw_output *first = NULL;
    HW_AUTO(hw_output_close) struct hw_output *yaml = NULL;
    struct hw_write_options as_yaml = outputs->options;
    as_yaml.format = HW_FORMAT_YAML;
    if (outputs->path)
        HW_TRY(prepare(feedback, outputs->path, &outputs->options, &first));
    if (outputs->yaml_path)
        HW_TRY(prepare(feedback, outputs->yaml_path, &as_yaml, &yaml));
    if (first)
        HW_TRY(hw_output_commit(first));
    if (yaml)
        HW_TRY(hw_output_commit(yaml));
    warn_of_surprises(feedback->target, outputs);
    hw_stage_done(feedback->target->env, "write");
    return NULL;
}
