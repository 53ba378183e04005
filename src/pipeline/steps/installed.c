#include "pipeline/steps/installed.h"

#include "base/sort.h"
#include "pipeline/steps/earlier.h"

static hw_error *open_profile(struct hw_installed *installed, const char *path,
                              const struct hw_load_options *options, const struct hw_env *env)
{
    HW_TRY(hw_vec_push(&installed->inputs, NULL));
    struct hw_input **input = hw_vec_last(&installed->inputs);
    enum hw_format format = HW_FORMAT_PERF;
    HW_TRY(hw_perf_open(path, input));
    if (*input)
        HW_TRY(hw_format_detect(*input, &format));
    if (format != HW_FORMAT_PERF)
        return NULL;
    HW_TRY(hw_recorded_read(&installed->recorded, path, *input, options, env));
    hw_input_close(HW_TAKE(*input));
    return NULL;
}

// A file that ran straight from the old overlay stands in for the one whose path it mirrors.
static const char *installed_path(const char *recorded_path, const char *overlay)
{
    HW_AUTO(free) char *root = overlay ? realpath(overlay, NULL) : NULL;
    bool is_inside =
        root && hw_starts_with(recorded_path, root) && recorded_path[strlen(root)] == '/';
    return recorded_path + (is_inside ? strlen(root) : 0);
}

static hw_error *find_code(struct hw_installed_file *file, const struct hw_recorded_file *ran,
                           const char *symfs, struct hw_arena *arena)
{
    if (!ran->path)
        return hw_fail_gone(ran);
    HW_SCOPED(hw_earlier_close) struct hw_earlier_output earlier = {0};
    HW_SCOPED(hw_buf_free) struct hw_buf input = {0};
    HW_TRY(hw_earlier_open(&earlier, ran->path));
    file->was_optimized = earlier.binary;
    if (earlier.binary)
        HW_TRY(hw_earlier_find_input(&earlier, file->path, symfs, &input));
    file->code =
        earlier.binary ? HW_NEED(hw_arena_string(arena, input.data, input.size)) : ran->path;
    file->build_id = hw_identity_on_disk(file->code).build_id;

    // What is installed may be a stripped copy of the code, or the earlier output itself.
    file->source = file->code;
    const char *paths[] = {file->path,
                           HW_NEED(hw_arena_printf(arena, "%s%s", symfs ?: "", file->path))};
    HW_EACH_OF (path, paths, HW_COUNT(paths)) {
        struct hw_build_id id = hw_identity_on_disk(*path).build_id;
        if (id.size &&
            (hw_build_id_matches(&id, &file->build_id) ||
             (!hw_ends_with(file->code, file->path) && hw_build_id_matches(&id, &ran->build_id))))
            file->source = *path;
    }
    return NULL;
}

static bool is_same(const struct hw_installed_file *a, const struct hw_installed_file *b)
{
    return a->code && b->code && strcmp(a->path, b->path) == 0 &&
           (a->build_id.size ? hw_build_id_matches(&a->build_id, &b->build_id)
                             : strcmp(a->code, b->code) == 0);
}

static hw_error *add_file(struct hw_installed *installed, uint32_t index,
                          const struct hw_load_options *options)
{
    const struct hw_recorded_file *ran = &installed->recorded.files.at[index];
    HW_TRY(hw_vec_push(&installed->files,
                       {installed_path(ran->recorded_path, options->replaced_output)}));
    struct hw_installed_file *added = hw_vec_last(&installed->files), *file = installed->files.at;
    added->problem = find_code(added, ran, options->symfs, &installed->arena);
    while (file != added && !is_same(file, added))
        file++;
    installed->files.count -= file != added;
    file->was_optimized |= added->was_optimized;
    file->hits += ran->hits;
    return hw_vec_push(&file->recorded, index);
}

static int by_falling_hits(const void *a, const void *b)
{
    const struct hw_installed_file *x = a, *y = b;
    return HW_COMPARE(y->hits, x->hits) ?: HW_COMPARE(x->recorded.at[0], y->recorded.at[0]);
}

// Of several builds at one path, the one that is there now wins, or else the one that ran most.
static void choose_among_rivals(struct hw_installed *installed)
{
    HW_EACH (file, &installed->files) {
        for (struct hw_installed_file *rival = installed->files.at; rival < file; rival++) {
            if (file->problem || rival->problem || strcmp(file->path, rival->path) != 0)
                continue;
            bool wins =
                hw_ends_with(file->source, file->path) && !hw_ends_with(rival->source, rival->path);
            (wins ? rival : file)->problem =
                hw_fail(HW_ERR_MISMATCH, "another of its builds has been recorded too");
        }
    }
}

// How plainly a profile other than a recording is of a file: by a build-id near its start, by the
// binary's name in a YAML header, or by its own name, as NAME.fdata.
static int affinity(const struct hw_input *text, const struct hw_installed_file *file)
{
    const char *name = basename(file->path), *own = basename(text->name);
    const char *header = strstr(text->next, "binary-name:");
    if (file->build_id.size && strstr(text->next, hw_build_id_text(&file->build_id).text))
        return 3;
    if (header && memmem(header, strcspn(header, "\n"), name, strlen(name)))
        return 2;
    return hw_starts_with(own, name) && own[strlen(name)] == '.';
}

// Where nothing tells, it is of the file that ran most. If it does not fit, that is refused.
static hw_error *assign_text(struct hw_installed *installed, struct hw_input *text)
{
    struct hw_installed_file *best = installed->files.at;
    HW_EACH (file, &installed->files)
        if (2 * affinity(text, file) + !file->problem > 2 * affinity(text, best) + !best->problem)
            best = file;
    return hw_vec_push(&best->texts, text);
}

hw_error *hw_installed_find(struct hw_installed *installed, const struct hw_sources *sources,
                            const struct hw_env *env)
{
    installed->recorded.tells_paths_apart = true;
    HW_EACH (path, &sources->profiles)
        HW_TRY(open_profile(installed, *path, &sources->options, env));
    if (installed->recorded.recordings.count == 0)
        return hw_fail(HW_ERR_USAGE, "%s is no recording, and only that says which files ran",
                       sources->profiles.at[0]);
    for (uint32_t i = 0; i < installed->recorded.files.count; i++)
        HW_TRY(add_file(installed, i, &sources->options));
    hw_sort_with(&installed->files, by_falling_hits);
    choose_among_rivals(installed);
    HW_EACH (text, &installed->inputs)
        if (*text && installed->files.count)
            HW_TRY(assign_text(installed, *text));
    return NULL;
}

void hw_installed_free(struct hw_installed *installed)
{
    HW_EACH (file, &installed->files) {
        hw_error_free(file->problem);
        hw_vec_free(&file->recorded);
        hw_vec_free(&file->texts);
    }
    hw_recorded_free(&installed->recorded);
    HW_EACH (input, &installed->inputs)
        hw_input_close(*input);
    hw_vec_free(&installed->files);
    hw_vec_free(&installed->inputs);
    hw_arena_free(&installed->arena);
}
