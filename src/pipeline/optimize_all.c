#include "pipeline/optimize_all.h"

#include "dwarf/separate.h"
#include "overlay/writer.h"
#include "pipeline/page.h"
#include "pipeline/steps/earlier.h"
#include "pipeline/steps/installed.h"

#include <pthread.h>

// A file with less of the recording than this has nothing to give that a clock could show.
static const double LEAST_PERCENT = 0.5;

struct batch {
    struct hw_sources sources;
    const struct hw_env *env;
    bool with_details;
    struct hw_installed installed;
    struct hw_overlay_writer *writer;
    struct hw_optimized_all *result;

    pthread_mutex_t lock; // for what follows, and the callbacks of `env`
    uint64_t done_hits;
};

static void batch_free(struct batch *batch)
{
    hw_overlay_writer_close(batch->writer);
    hw_installed_free(&batch->installed);
}

static void warn_in_turn(void *user, const char *message)
{
    struct batch *batch = user;
    pthread_mutex_lock(&batch->lock);
    hw_warn(batch->env, "%s", message);
    pthread_mutex_unlock(&batch->lock);
}

static hw_error *gather(const struct batch *batch, const struct hw_installed_file *file,
                        struct hw_target *target, struct hw_mixture *profile)
{
    const struct hw_recorded *recorded = &batch->installed.recorded;
    HW_EACH (index, &file->recorded) {
        HW_SCOPED(hw_earlier_close) struct hw_earlier_output earlier = {0};
        HW_TRY(hw_earlier_open(&earlier, recorded->files.at[*index].path));
        HW_TRY(hw_recorded_extract(recorded, *index, earlier.binary ? &earlier : NULL, target,
                                   &profile->traces));
    }
    HW_EACH (text, &file->texts)
        HW_TRY(hw_mixture_read(profile, target, (*text)->name, *text));
    return NULL;
}

static hw_error *plan(const struct batch *batch, const struct hw_installed_file *file,
                      const struct hw_env *env, struct hw_optimized *optimized)
{
    struct hw_target *target = &optimized->target;
    HW_TRY(hw_target_open(target, file->code, &batch->sources.options, env));
    HW_TRY(hw_check_rewritable(target->binary));
    HW_TRY(gather(batch, file, target, &optimized->profile));
    return hw_optimize_plan(target, optimized);
}

static hw_error *add_to_writer(struct batch *batch, const struct hw_installed_file *file,
                               const struct hw_binary *binary, struct hw_output **output)
{
    struct hw_original original = {file->path, file->source};
    if (strcmp(file->source, file->code) == 0)
        original =
            (struct hw_original){file->path, file->source, binary->image, binary->image_size};
    return hw_overlay_writer_add(batch->writer, &original, output);
}

static hw_error *add_debug_file(struct batch *batch, const struct hw_debug_file *file)
{
    HW_AUTO(hw_output_close) struct hw_output *output = NULL;
    HW_TRY(hw_overlay_writer_new_file(batch->writer, &output));
    HW_TRY(hw_output_write(output, file->contents.data, file->contents.size));
    HW_AUTO(hw_error_free)
    hw_error *error = hw_overlay_writer_add_extra(batch->writer, hw_debug_path(&file->id).text,
                                                  file->source.path, &output);
    return error && error->kind == HW_ERR_SYSTEM ? HW_TAKE(error)
                                                 : NULL; // an equal file had it first
}

// What is wrong with the file goes into `outcome`. What is wrong with the disk ends the whole job.
static hw_error *optimize_file(struct batch *batch, const struct hw_installed_file *file,
                               struct hw_file_outcome *outcome)
{
    double share = outcome->percent / 100;
    const struct hw_env env = {
        .threads = HW_MIN(hw_thread_count(batch->env),
                          1 + (unsigned)(2 * share * hw_thread_count(batch->env) + 0.5)),
        .user = batch,
        .warn = warn_in_turn,
    };
    HW_SCOPED(hw_optimized_free) struct hw_optimized optimized = {0};
    HW_AUTO(hw_output_close) struct hw_output *output = NULL;
    if ((outcome->refusal = plan(batch, file, &env, &optimized)))
        return NULL;
    HW_TRY(hw_overlay_writer_new_file(batch->writer, &output));
    hw_error *error = hw_optimize_rewrite(&optimized.target, output, &optimized);
    if (error && error->kind == HW_ERR_SYSTEM)
        return hw_error_within(error, "%s", file->path);
    outcome->refusal = error ?: add_to_writer(batch, file, optimized.target.binary, &output);
    if (!outcome->refusal && optimized.rewritten.debug_file.contents.size)
        HW_TRY(add_debug_file(batch, &optimized.rewritten.debug_file));
    outcome->mixing = optimized.profile.stats;
    outcome->summary = optimized.summary;
    outcome->hot_size = optimized.rewritten.hot_size;
    if (batch->with_details && !outcome->refusal)
        hw_page_describe_file(&optimized, &outcome->details);
    return NULL;
}

static hw_error *work_on_file(void *context, size_t index, HW_UNUSED unsigned worker)
{
    struct batch *batch = context;
    struct hw_installed_file *file = &batch->installed.files.at[index];
    struct hw_file_outcome *outcome = &batch->result->files.at[index];
    outcome->refusal = HW_TAKE(file->problem);
    if (!outcome->refusal)
        HW_TRY(optimize_file(batch, file, outcome));
    pthread_mutex_lock(&batch->lock);
    batch->result->written += !outcome->refusal;
    batch->done_hits += file->hits;
    hw_progress(batch->env, "optimizing", batch->done_hits, batch->installed.recorded.hits);
    pthread_mutex_unlock(&batch->lock);
    return NULL;
}

static hw_error *choose_files(const struct hw_installed *installed, struct hw_optimized_all *result)
{
    result->samples = installed->recorded.samples;
    HW_EACH (file, &installed->files) {
        double percent = hw_percent(file->hits, installed->recorded.hits);
        if (percent >= LEAST_PERCENT) {
            const char *path = HW_NEED(hw_arena_printf(&result->arena, "%s", file->path));
            HW_TRY(
                hw_vec_push(&result->files, {path, percent, .was_optimized = file->was_optimized}));
        } else {
            result->minor_count++;
            result->minor_percent += percent;
        }
    }
    return NULL;
}

static hw_error *fail_nothing(const struct hw_sources *sources,
                              const struct hw_optimized_all *result)
{
    return hw_fail(HW_ERR_MISMATCH, "%s has %s", sources->profiles.at[0],
                   result->samples ? "no file that can be optimized"
                                   : "no samples at all: record for longer, or sample more often");
}

hw_error *hw_optimize_all(const struct hw_sources *sources, const char *dir, bool with_details,
                          const struct hw_env *env, struct hw_optimized_all *result)
{
    HW_SCOPED(batch_free)
    struct batch batch = {*sources, env, with_details, .result = result,
                          .lock = PTHREAD_MUTEX_INITIALIZER};
    batch.sources.options = hw_options_to_optimize(sources->options, dir);
    HW_TRY(hw_overlay_writer_begin(dir, &batch.writer));
    HW_TRY(hw_installed_find(&batch.installed, &batch.sources, env));
    HW_TRY(choose_files(&batch.installed, result));
    HW_TRY(hw_parallel_for(env, result->files.count, work_on_file, &batch));
    hw_stage_done(env, "optimize the files");
    if (result->written == 0)
        return fail_nothing(sources, result);
    HW_TRY(hw_overlay_writer_commit(batch.writer, sources->profiles.at, sources->profiles.count));
    hw_stage_done(env, "put them in place");
    return NULL;
}

void hw_optimized_all_free(struct hw_optimized_all *result)
{
    HW_EACH (file, &result->files) {
        hw_error_free(file->refusal);
        hw_buf_free(&file->details);
    }
    hw_vec_free(&result->files);
    hw_arena_free(&result->arena);
}
