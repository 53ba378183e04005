#include "pipeline/steps/recorded.h"

#include "base/remedy.h"
#include "trace/perf/binary/locate.h"
#include "trace/perf/binary/match.h"

struct hw_read_recording {
    struct hw_recording *recording;
    hw_u32_vec files; // for each of its objects: the index of its file, or HW_NONE
};

static hw_error *find_file(struct hw_recorded *recorded, const struct hw_object *object,
                           const struct hw_sources *sources, uint32_t *index)
{
    struct hw_recorded_file file = {object->path};
    if (!sources->options.perf.ignore_build_id)
        file.build_id = object->build_id;
    HW_SCOPED(hw_located_free) struct hw_located found = {0};
    HW_TRY(hw_locate_object(object->path, object->pid, &file.build_id, sources->symfs, &found));
    if (found.path.size)
        file.path = HW_NEED(hw_arena_string(&recorded->arena, found.path.data, found.path.size));

    struct hw_build_id_text id =
        hw_build_id_text(file.path ? &found.identity.build_id : &file.build_id);
    const char *identity = *id.text ? id.text : file.path ?: object->path;
    HW_TRY(hw_strings_add(&recorded->identities, identity, strlen(identity), index));
    return *index < recorded->files.count ? NULL : hw_vec_push(&recorded->files, file);
}

static hw_error *find_files(struct hw_recorded *recorded, struct hw_read_recording *read,
                            const struct hw_sources *sources)
{
    const struct hw_objects *objects = &read->recording->objects;
    HW_SCOPED(hw_vec_free) hw_share_vec shares = {0};
    HW_TRY(hw_recording_shares(read->recording, &shares));
    while (read->files.count < objects->all.count)
        HW_TRY(hw_vec_push(&read->files, HW_NONE));
    HW_EACH (share, &shares) {
        recorded->hits += share->hits;
        if (*share->object->path == '[') // such as [vdso], which the kernel supplies
            continue;
        uint32_t *index = &read->files.at[share->object - objects->all.at];
        HW_TRY(find_file(recorded, share->object, sources, index));
        recorded->files.at[*index].hits += share->hits;
    }
    return NULL;
}

static hw_error *read_next(struct hw_recorded *recorded, const char *path, struct hw_input *input,
                           const struct hw_sources *sources, const struct hw_env *env)
{
    struct hw_recording *recording =
        HW_NEED(hw_arena_new(&recorded->arena, struct hw_recording, 1));
    HW_TRY(hw_vec_push(&recorded->recordings, {recording}));
    struct hw_read_recording *read = hw_vec_last(&recorded->recordings);
    struct hw_perf_options options = hw_perf_options_of(&sources->options);
    HW_TRY(hw_recording_read(recording, path, input, NULL, &options, env));
    HW_TRY(hw_recording_check(recording, env));
    recorded->samples += recording->totals.samples;
    hw_stage_done(env, "count the traces");
    return find_files(recorded, read, sources);
}

hw_error *hw_recorded_read(struct hw_recorded *recorded, const char *path,
                           const struct hw_sources *sources, const struct hw_env *env)
{
    HW_AUTO(hw_input_close) struct hw_input *input = NULL;
    HW_TRY(hw_perf_open(path, &input));
    do
        HW_TRY(read_next(recorded, path, input, sources, env));
    while (hw_vec_last(&recorded->recordings)->recording->has_successor);
    return NULL;
}

static hw_error *extract(const struct hw_read_recording *read, uint32_t file,
                         const struct hw_target *target, struct hw_inputs *inputs)
{
    const struct hw_recording *recording = read->recording;
    HW_SCOPED(hw_match_free) struct hw_match match = {.by_build_id = true};
    HW_TRY(hw_vec_resize(&match.objects, read->files.count));
    bool has_file = false;
    for (uint32_t i = 0; i < read->files.count; i++) {
        if (read->files.at[i] == file) {
            bool is_proven = hw_build_id_matches(&target->binary->build_id,
                                                 &recording->objects.all.at[i].build_id);
            hw_match_add(&match, recording, i, is_proven, target->env);
            has_file = true;
        }
    }
    if (!has_file)
        return NULL;
    HW_SCOPED(hw_traces_free) struct hw_traces traces = {0};
    HW_TRY(hw_recording_extract(recording, target->binary, &match, &traces));
    return hw_inputs_add_traces(inputs, target, recording->name, &traces);
}

hw_error *hw_recorded_extract(const struct hw_recorded *recorded, uint32_t file,
                              const struct hw_target *target, struct hw_inputs *inputs)
{
    HW_EACH (read, &recorded->recordings)
        HW_TRY(extract(read, file, target, inputs));
    return NULL;
}

hw_error *hw_fail_gone(const struct hw_recorded_file *file)
{
    return hw_suggest(HW_REMEDY_SYMFS,
                      hw_fail(HW_ERR_MISMATCH, "%s%s is neither there nor in perf's build-id cache",
                              file->build_id.size ? "build-id " : "the file",
                              hw_build_id_text(&file->build_id).text));
}

void hw_recorded_free(struct hw_recorded *recorded)
{
    HW_EACH (read, &recorded->recordings) {
        hw_recording_free(read->recording);
        hw_vec_free(&read->files);
    }
    hw_vec_free(&recorded->recordings);
    hw_vec_free(&recorded->files);
    hw_strings_free(&recorded->identities);
    hw_arena_free(&recorded->arena);
}
