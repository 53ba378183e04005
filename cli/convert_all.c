// `hotweld convert --all`: one reading of the recordings, and a profile for each object in them.
#include "convert_all.h"

#include "base/output.h"
#include "counts/infer/infer.h"
#include "trace/perf/locate.h"
#include "trace/perf/match.h"

#include <errno.h>
#include <sys/stat.h>

struct source {
    struct hw_input *input;
    struct hw_recording recording;
    hw_u32_vec targets; // for each of its objects: the index of its target, or HW_NONE
};

// A file on this machine. It may have been recorded under several paths.
struct target {
    const char *path;
    const char *name; // of its profile, without the suffix
};

struct batch {
    struct cli *cli;
    struct hw_job_options options;
    const char *symfs;
    const struct cli_output_flags *output;
    bool infers;

    HW_VEC(struct source) sources;
    HW_VEC(struct target) targets;
    struct hw_strings identities; // of the targets: a build-id, or else a path
    struct hw_strings names;
    struct hw_arena arena;
};

static void batch_free(struct batch *batch)
{
    HW_EACH (source, &batch->sources) {
        hw_recording_free(&source->recording);
        hw_vec_free(&source->targets);
        hw_input_close(source->input);
    }
    hw_vec_free(&batch->sources);
    hw_vec_free(&batch->targets);
    hw_strings_free(&batch->identities);
    hw_strings_free(&batch->names);
    hw_arena_free(&batch->arena);
}

// Objects of one name are told apart by a number, in the order of their shares.
static hw_error *choose_name(struct batch *batch, const char *recorded_path, const char **name)
{
    *name = basename(recorded_path);
    for (unsigned n = 2; hw_strings_find(&batch->names, *name, strlen(*name)) != HW_NONE; n++)
        *name = HW_NEED(hw_arena_printf(&batch->arena, "%s-%u", basename(recorded_path), n));
    uint32_t id;
    return hw_strings_add(&batch->names, *name, strlen(*name), &id);
}

static hw_error *add_target(struct batch *batch, const struct hw_object *object,
                            struct hw_located *found, uint32_t *index)
{
    struct hw_build_id_text id = hw_build_id_text(&found->identity.build_id);
    const char *identity = *id.text ? id.text : hw_buf_text(&found->path);
    HW_TRY(hw_strings_add(&batch->identities, identity, strlen(identity), index));
    if (*index < batch->targets.count)
        return NULL;
    struct target target = {
        HW_NEED(hw_arena_string(&batch->arena, found->path.data, found->path.size))};
    HW_TRY(choose_name(batch, object->path, &target.name));
    return hw_vec_push(&batch->targets, target);
}

static hw_error *find_target(struct batch *batch, const struct hw_share *share, uint64_t all_hits,
                             uint32_t *index)
{
    const struct hw_object *object = share->object;
    const struct hw_build_id none = {0};
    const struct hw_build_id *id = batch->options.perf.ignore_build_id ? &none : &object->build_id;
    if (*object->path == '[') // such as [vdso], which the kernel supplies
        return NULL;
    HW_SCOPED(hw_located_free) struct hw_located found = {0};
    HW_TRY(hw_locate_object(object->path, id, batch->symfs, &found));
    if (found.path.size)
        return add_target(batch, object, &found, index);
    hw_warn(&batch->cli->env,
            "no profile for %s, which has %.1f%% of the counts: %s%s is neither there nor in "
            "perf's build-id cache; --symfs names another root",
            object->path, hw_percent(share->hits, all_hits), id->size ? "build-id " : "the file",
            hw_build_id_text(id).text);
    return NULL;
}

static hw_error *read_source(struct batch *batch, const char *path, struct source *source)
{
    struct hw_recording *recording = &source->recording;
    HW_TRY(hw_perf_open(path, &source->input));
    HW_TRY(hw_recording_read(recording, path, source->input, NULL, &batch->options.perf,
                             &batch->cli->env));
    HW_TRY(hw_recording_check(recording, &batch->cli->env));
    hw_stage_done(&batch->cli->env, "count the traces");
    cli_say(batch->cli, "read %" PRIu64 " samples from %s", recording->totals.samples,
            recording->name);

    HW_SCOPED(hw_vec_free) hw_share_vec shares = {0};
    HW_TRY(hw_recording_shares(recording, &shares));
    uint64_t all_hits = 0;
    HW_EACH (share, &shares)
        all_hits += share->hits;
    while (source->targets.count < recording->objects.all.count)
        HW_TRY(hw_vec_push(&source->targets, HW_NONE));
    HW_EACH (share, &shares)
        HW_TRY(find_target(batch, share, all_hits,
                           &source->targets.at[share->object - recording->objects.all.at]));
    return NULL;
}

static hw_error *add_source(struct hw_job *job, const struct source *source, uint32_t target)
{
    const struct hw_recording *recording = &source->recording;
    HW_SCOPED(hw_match_free) struct hw_match match = {.by_build_id = true};
    HW_TRY(hw_vec_resize(&match.objects, source->targets.count));
    bool has_target = false;
    for (uint32_t i = 0; i < source->targets.count; i++) {
        if (source->targets.at[i] == target) {
            bool is_proven =
                hw_build_id_matches(&job->binary->build_id, &recording->objects.all.at[i].build_id);
            hw_match_add(&match, recording, i, is_proven, job->env);
            has_target = true;
        }
    }
    if (!has_target)
        return NULL;
    HW_SCOPED(hw_traces_free) struct hw_traces traces = {0};
    HW_TRY(hw_recording_extract(recording, job->binary, &match, &traces));
    return hw_job_add_traces(job, recording->name, &traces);
}

static hw_error *load(struct batch *batch, uint32_t target, struct hw_job *job)
{
    HW_TRY(hw_job_open(job, batch->targets.at[target].path, &batch->options, &batch->cli->env));
    HW_EACH (source, &batch->sources)
        HW_TRY(add_source(job, source, target));
    HW_TRY(hw_job_attribute(job));
    return batch->infers ? hw_infer(job, &(struct hw_infer_stats){0}) : NULL;
}

// Turns `*path`, which is a directory or NULL, into that of a file in it.
static hw_error *place_in_directory(struct batch *batch, const char **path, const char *name,
                                    enum hw_format format)
{
    static const char *const suffixes[] = {
        [HW_FORMAT_FDATA] = "fdata", [HW_FORMAT_YAML] = "yaml", [HW_FORMAT_PREAGG] = "preagg"};
    if (!*path)
        return NULL;
    if (mkdir(*path, 0777) != 0 && errno != EEXIST)
        return hw_fail_errno("%s", *path);
    *path = HW_NEED(hw_arena_printf(&batch->arena, "%s/%s.%s", *path, name, suffixes[format]));
    HW_EACH (source, &batch->sources)
        HW_TRY(hw_output_check_distinct(*path, source->recording.name));
    return NULL;
}

static hw_error *convert(struct batch *batch, uint32_t index)
{
    const char *name = batch->targets.at[index].name;
    HW_SCOPED(hw_job_close) struct hw_job job = {0};
    HW_TRY(load(batch, index, &job));
    struct cli_output_flags output = *batch->output;
    HW_TRY(place_in_directory(batch, &output.path, name, output.options.format));
    HW_TRY(place_in_directory(batch, &output.yaml_path, name, HW_FORMAT_YAML));
    return cli_job_write(batch->cli, &job, &output);
}

// One object that does not fit its samples is no reason to lose the others.
static hw_error *convert_target(struct batch *batch, uint32_t index, size_t *written)
{
    HW_AUTO(hw_error_free) hw_error *error = convert(batch, index);
    if (!error)
        ++*written;
    else if (error->kind == HW_ERR_SYSTEM || error->kind == HW_ERR_USAGE)
        return HW_TAKE(error);
    else
        hw_warn(&batch->cli->env, "no profile for %s: %s", batch->targets.at[index].path,
                error->message);
    return NULL;
}

hw_error *cli_convert_all(struct cli *cli, const struct cli_job_flags *input,
                          const struct cli_output_flags *output, bool infers)
{
    if (cli->operands.count || input->profiles.count == 0 || input->options.binary.debug_file ||
        (output->path && strcmp(output->path, "-") == 0))
        return hw_fail(HW_ERR_USAGE, "--all finds the binaries itself, and writes to a directory\n"
                                     "usage: hotweld convert --all -p RECORDING... -o DIR");
    HW_SCOPED(batch_free) struct batch batch = {cli, input->options, input->symfs, output, infers};
    hw_job_options_complete(&batch.options);
    HW_TRY(hw_vec_resize(&batch.sources, input->profiles.count));
    for (size_t i = 0; i < batch.sources.count; i++)
        HW_TRY(read_source(&batch, input->profiles.at[i], &batch.sources.at[i]));

    size_t written = 0;
    for (uint32_t i = 0; i < batch.targets.count; i++)
        HW_TRY(convert_target(&batch, i, &written));
    if (written || batch.options.allow_empty)
        return NULL;
    return hw_fail(HW_ERR_MISMATCH, "%s gives no profile for any file on this machine",
                   batch.sources.at[0].recording.name);
}
