#include "pipeline/steps/recorded.h"

#include "base/remedy.h"
#include "overlay/overlay.h"
#include "trace/perf/binary/locate.h"
#include "trace/perf/binary/match.h"
#include "trace/translate.h"

#include <dirent.h>
#include <libgen.h>
#include <sys/stat.h>

static void close_dir(DIR *dir)
{
    if (dir)
        closedir(dir);
}
HW_DEFINE_AUTO(close_dir)

// Tries `path` as the file itself, and as an overlay that has it.
static hw_error *look_in(const char *path, const struct hw_recorded_file *file,
                         struct hw_located *found)
{
    if (!path || found->path.size || file->build_id.size == 0)
        return NULL;
    HW_TRY(hw_locate_object(path, 0, &file->build_id, NULL, found));
    return hw_locate_object(file->recorded_path, 0, &file->build_id, path, found);
}

// An optimized file may have run under the name of the installed one. It is then in the overlay
// that is being replaced, or in another of the user's beside that.
static hw_error *look_in_overlays(const struct hw_recorded_file *file,
                                  const struct hw_load_options *options, struct hw_located *found)
{
    HW_TRY(look_in(options->given_output, file, found));
    HW_TRY(look_in(options->replaced_output, file, found));
    if (found->path.size || !options->replaced_output)
        return NULL;
    HW_AUTO(free) char *copy = HW_NEED(strdup(options->replaced_output));
    const char *parent = dirname(copy);
    HW_AUTO(close_dir) DIR *dir = opendir(parent);
    for (const struct dirent *entry; dir && !found->path.size && (entry = readdir(dir));) {
        HW_SCOPED(hw_buf_free) struct hw_buf path = {0};
        struct stat status;
        hw_buf_printf(&path, "%s/%s" HW_OVERLAY_MANIFEST, parent, entry->d_name);
        if (stat(hw_buf_text(&path), &status) != 0 || status.st_uid != geteuid())
            continue;
        path.size -= strlen(HW_OVERLAY_MANIFEST);
        HW_TRY(look_in(hw_buf_text(&path), file, found));
    }
    return NULL;
}

static hw_error *find_file(struct hw_recorded *recorded, const struct hw_object *object,
                           const struct hw_load_options *options, uint32_t *index)
{
    struct hw_recorded_file file = {object->path};
    if (!options->perf.ignore_build_id)
        file.build_id = object->build_id;
    HW_SCOPED(hw_located_free) struct hw_located found = {0};
    HW_TRY(hw_locate_object(object->path, object->pid, &file.build_id, options->symfs, &found));
    HW_TRY(look_in_overlays(&file, options, &found));
    if (found.path.size)
        file.path = HW_NEED(hw_arena_string(&recorded->arena, found.path.data, found.path.size));

    struct hw_build_id_text id =
        hw_build_id_text(file.path ? &found.identity.build_id : &file.build_id);
    const char *identity =
        HW_NEED(hw_arena_printf(&recorded->arena, "%s %s", id.text,
                                *id.text && !recorded->tells_paths_apart ? "" : object->path));
    HW_TRY(hw_strings_add(&recorded->identities, identity, strlen(identity), index));
    return *index < recorded->files.count ? NULL : hw_vec_push(&recorded->files, file);
}

static hw_error *find_files(struct hw_recorded *recorded, struct hw_read_recording *read,
                            const struct hw_load_options *options)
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
        HW_TRY(find_file(recorded, share->object, options, index));
        recorded->files.at[*index].hits += share->hits;
    }
    return NULL;
}

static hw_error *read_next(struct hw_recorded *recorded, const char *path, struct hw_input *input,
                           const struct hw_load_options *options, const struct hw_env *env)
{
    struct hw_recording *recording =
        HW_NEED(hw_arena_new(&recorded->arena, struct hw_recording, 1));
    HW_TRY(hw_vec_push(&recorded->recordings, {recording}));
    struct hw_read_recording *read = hw_vec_last(&recorded->recordings);
    struct hw_perf_options perf = hw_perf_options_of(options);
    if (recorded->previous) {
        *recording = *recorded->previous;
        *HW_TAKE(recorded->previous) = (struct hw_recording){0};
    }
    HW_TRY(hw_recording_read(recording, path, input, NULL, &perf, env));
    HW_TRY(hw_recording_check(recording, env));
    recorded->samples += recording->totals.samples;
    hw_stage_done(env, "count the traces");
    return find_files(recorded, read, options);
}

hw_error *hw_recorded_read(struct hw_recorded *recorded, const char *path, struct hw_input *input,
                           const struct hw_load_options *options, const struct hw_env *env)
{
    do
        HW_TRY(read_next(recorded, path, input, options, env));
    while (hw_vec_last(&recorded->recordings)->recording->has_successor);
    return NULL;
}

static hw_error *extract(const struct hw_recording *recording, struct hw_match *match,
                         const struct hw_earlier_output *earlier, const struct hw_target *target,
                         struct hw_inputs *inputs)
{
    if (!match->objects.count || !memchr(match->objects.at, UINT8_MAX, match->objects.count))
        return NULL;
    if (!earlier)
        return hw_inputs_add_recording(inputs, target, recording, match);
    HW_SCOPED(hw_traces_free) struct hw_traces traces = {0};
    HW_TRY(hw_recording_extract(recording, earlier->binary, match, &traces));
    HW_TRY(hw_traces_translate(&traces, &earlier->provenance, target->binary));
    return hw_inputs_add_traces(inputs, target, recording->name, &traces);
}

hw_error *hw_recorded_extract(const struct hw_recorded *recorded, uint32_t file,
                              const struct hw_earlier_output *earlier,
                              const struct hw_target *target, struct hw_inputs *inputs)
{
    const struct hw_build_id *id = &(earlier ? earlier->binary : target->binary)->build_id;
    HW_EACH (read, &recorded->recordings) {
        const struct hw_object *objects = read->recording->objects.all.at;
        HW_SCOPED(hw_match_free) struct hw_match match = {.by_build_id = true};
        HW_TRY(hw_vec_resize(&match.objects, read->files.count));
        for (uint32_t i = 0; i < read->files.count; i++)
            if (read->files.at[i] == file)
                hw_match_add(&match, read->recording, i,
                             hw_build_id_matches(id, &objects[i].build_id), target->env);
        HW_TRY(extract(read->recording, &match, earlier, target, inputs));
    }
    return NULL;
}

hw_error *hw_recorded_extract_rest(const struct hw_recorded *recorded, const hw_u32_vec *taken,
                                   const struct hw_target *target, struct hw_inputs *inputs)
{
    HW_EACH (read, &recorded->recordings) {
        HW_SCOPED(hw_match_free) struct hw_match match = {0};
        HW_AUTO(hw_error_free)
        hw_error *error = hw_match_binary(read->recording, target->binary, target->env, &match);
        if (error && (error->kind != HW_ERR_MISMATCH || taken->count == 0))
            return HW_TAKE(error);
        for (size_t i = 0; i < match.objects.count; i++)
            if (hw_sorted_has(taken, read->files.at[i]))
                match.objects.at[i] = 0;
        HW_TRY(extract(read->recording, &match, NULL, target, inputs));
    }
    return NULL;
}

hw_error *hw_fail_gone(const struct hw_recorded_file *file)
{
    if (file->build_id.size == 0 && access(file->recorded_path, R_OK) == 0 &&
        !hw_identity_on_disk(file->recorded_path).has_code) // the image of a Lisp system, for one
        return hw_fail(HW_ERR_UNSUPPORTED, "the file is no ELF program or library");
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
