// Drives the reading of a recording in any of its forms: a file, a stream, a directory, or the
// output of `perf inject`.
#include "trace/perf/file/inject.h"
#include "trace/perf/file/series.h"
#include "trace/perf/records/threads.h"

#include <fcntl.h>
#include <sys/stat.h>

struct reader {
    struct hw_recording *recording;
    struct hw_recording previous;
    const struct hw_binary *binary;
    const struct hw_env *env;
    const char *path; // of the file with the header
    struct hw_perf_file file;
    struct hw_scan_job job;
    struct hw_scanner scanner;
};

// How far apart two addresses of a binary can be.
static uint32_t reach_of(const struct hw_binary *binary)
{
    uint64_t low = UINT64_MAX, high = 0;
    HW_EACH (segment, &binary->segments) {
        if (segment->p_type == PT_LOAD) {
            low = HW_MIN(low, segment->p_vaddr);
            high = HW_MAX(high, segment->p_vaddr + segment->p_memsz);
        }
    }
    return (uint32_t)HW_MIN(high - low, INT32_MAX);
}

static struct hw_aggregate_options aggregate_options(const struct reader *reader)
{
    const struct hw_perf_options *options = &reader->recording->options;
    const struct hw_binary *binary = reader->binary;
    bool skip_memory = options->skip_memory_events || options->plain_samples;
    bool may_have_erratum =
        !reader->file.knows_objects || hw_recording_has_erratum(reader->recording);
    return (struct hw_aggregate_options){
        .plain_samples = options->plain_samples,
        .keep_kernel_entries = options->keep_kernel_entries,
        .mark_newest = may_have_erratum && (!binary || binary->is_rewritten),
        .keep_data_addresses = options->keep_foreign_memory,
        .data_reach = skip_memory ? 0
                      : binary    ? reach_of(binary)
                                  : INT32_MAX,
    };
}

static hw_error *scan_section(struct reader *reader, struct hw_data_section section, uint64_t *size,
                              struct hw_leftover *leftover)
{
    hw_scan_start(&reader->scanner, section.input->name, section.offset,
                  reader->file.is_unfinished);
    HW_TRY(hw_scan_on_threads(&reader->job, section, size));
    *leftover = hw_scan_leftover(&reader->scanner, section.offset + *size);
    return NULL;
}

// `perf record --threads` writes data.0, data.1, ... beside `data`. False if there are no more.
static bool find_part(const struct reader *reader, size_t number, struct hw_buf *path,
                      uint64_t *size)
{
    struct stat status;
    path->size = 0;
    hw_buf_printf(path, "%s.%zu", reader->path, number);
    if (!reader->file.has_parts || stat(hw_buf_text(path), &status) != 0)
        return false;
    *size = (uint64_t)status.st_size;
    return true;
}

static hw_error *scan_parts(struct reader *reader)
{
    HW_SCOPED(hw_buf_free) struct hw_buf path = {0};
    uint64_t size;
    for (size_t number = 0; find_part(reader, number, &path, &size); number++) {
        HW_AUTO(hw_input_close) struct hw_input *part = NULL;
        HW_TRY(hw_input_open(hw_buf_text(&path), &part));
        if (!part->seekable)
            return hw_fail(HW_ERR_FORMAT, "%s: not a plain file of records", part->name);
        struct hw_leftover leftover;
        HW_TRY(
            scan_section(reader, (struct hw_data_section){part, 0, part->size}, &size, &leftover));
        if (!reader->scanner.is_replay)
            hw_warn_of_leftover(reader->env, part->name, leftover);
    }
    return hw_buf_check(&path);
}

static hw_error *measure(struct reader *reader)
{
    bool is_stored = hw_input_is_stored(reader->file.records.input);
    HW_SCOPED(hw_buf_free) struct hw_buf path = {0};
    uint64_t total = is_stored ? reader->file.records.size : 0, size;
    size_t parts = 0;
    for (; is_stored && find_part(reader, parts, &path, &size); parts++)
        total += size;
    reader->job.progress_total = total;
    if (reader->file.has_parts && parts == 0)
        return hw_fail(HW_ERR_FORMAT,
                       "%s: its samples are in the files data.0, data.1, ... that `perf record "
                       "--threads` wrote beside it; name the directory that has them all",
                       reader->recording->name);
    return NULL;
}

static hw_error *scan_all(struct reader *reader)
{
    uint64_t size;
    struct hw_leftover leftover;
    reader->job.progress = reader->scanner.order = reader->scanner.latest_time = 0;
    HW_TRY(scan_section(reader, reader->file.records, &size, &leftover));
    if (!reader->scanner.is_replay)
        HW_TRY(hw_perf_file_end(&reader->file, size, leftover, reader->recording, reader->env));
    return scan_parts(reader);
}

// Counts the samples again, now that every mapping is known.
static hw_error *replay(struct reader *reader)
{
    struct hw_recording *recording = reader->recording;
    recording->totals = (struct hw_totals){0};
    hw_aggregate_free(&recording->aggregate);
    hw_spaces_rewind(&recording->spaces);
    HW_EACH (event, &recording->events.all)
        event->samples = 0;
    HW_EACH (counter, &recording->events.counters)
        *counter = 0;
    reader->scanner.is_replay = true;
    return scan_all(reader);
}

// Takes what the processes map from an earlier file of the series, if `path` is one.
static hw_error *scan_earlier(struct reader *reader, const char *path, size_t *found)
{
    HW_AUTO(hw_input_close) struct hw_input *input = NULL;
    HW_SCOPED(hw_recording_free) struct hw_recording earlier = {0};
    struct hw_perf_file file;
    HW_AUTO(hw_error_free)
    hw_error *error = hw_input_open(path, &input) ?: hw_perf_file_begin(&file, input, &earlier);
    if (error || !hw_same_series(&earlier, reader->recording))
        return NULL;
    ++*found;
    if (file.knows_objects)
        HW_TRY(hw_perf_file_features(&file, reader->recording));
    uint64_t size, lost = reader->recording->lost;
    struct hw_leftover leftover;
    reader->scanner.skips_samples = true;
    reader->job.progress_total += file.knows_objects ? file.records.size : 0;
    HW_TRY(scan_section(reader, file.records, &size, &leftover));
    reader->scanner.skips_samples = false;
    reader->recording->lost = lost;
    return NULL;
}

// Looks beside a file of `perf record --switch-output` for earlier ones that have not been read.
static hw_error *scan_series(struct reader *reader, size_t *found)
{
    struct hw_recording *recording = reader->recording;
    HW_SCOPED(hw_strings_free) struct hw_strings paths = {0};
    if (recording->totals.orphans || recording->series_time)
        HW_TRY(hw_series_before(reader->path, recording->series_time, &paths));
    recording->series_time = hw_series_time(reader->path);
    HW_EACH (path, &paths.items)
        HW_TRY(scan_earlier(reader, path->text, found));
    return NULL;
}

static hw_error *take_over_processes(struct reader *reader)
{
    struct hw_recording *recording = reader->recording, *previous = &reader->previous;
    hw_objects_free(&recording->objects);
    recording->objects = previous->objects;
    recording->spaces = previous->spaces;
    recording->series_time = previous->series_time;
    previous->objects = (struct hw_objects){0};
    previous->spaces = (struct hw_spaces){0};
    hw_spaces_rewind(&recording->spaces);
    return reader->file.knows_objects ? hw_perf_file_features(&reader->file, recording) : NULL;
}

static hw_error *read_input(struct reader *reader, struct hw_input *input)
{
    struct hw_recording *recording = reader->recording;
    bool is_stored = hw_input_is_stored(input);
    if (!is_stored)
        fcntl(input->fd, F_SETPIPE_SZ, 1 << 20); // so that the writer need not wait for each block
    HW_TRY(hw_perf_file_begin(&reader->file, input, recording));
    if (hw_same_series(recording, &reader->previous))
        HW_TRY(take_over_processes(reader));
    hw_recording_free(&reader->previous);
    HW_TRY(measure(reader));
    reader->scanner.only = reader->file.knows_objects ? reader->binary : NULL;
    reader->job.aggregate_options = aggregate_options(reader);
    HW_TRY(scan_all(reader));

    size_t earlier = 0;
    if (is_stored)
        HW_TRY(scan_series(reader, &earlier));
    uint64_t late = recording->spaces.late_changes;
    if (is_stored &&
        (hw_events_choose_stacks(&recording->events, HW_NEEDS_SAMPLES) || late || earlier))
        return replay(reader);
    if (late)
        hw_warn(reader->env,
                "%s: %" PRIu64 " mappings or forks came long after samples that they explain, and "
                "a stream cannot be read twice; for an exact profile, save it to a plain file",
                input->name, late);
    return NULL;
}

static hw_error *read_decoded(struct reader *reader, const char *path, struct hw_input *input)
{
    if (!input->seekable || strcmp(path, "-") == 0)
        return hw_fail(
            HW_ERR_USAGE,
            "%s: decoding a trace needs a plain file; or pipe it through `perf inject --itrace`",
            input->name);
    // perf passes on the events, but not the build-ids.
    HW_TRY(hw_perf_file_begin(&reader->file, input, reader->recording));
    hw_events_free(&reader->recording->events);
    bool is_joined;
    HW_TRY(hw_perf_file_find_successor(&reader->file, &is_joined));
    if (is_joined)
        return hw_fail(HW_ERR_UNSUPPORTED,
                       "%s holds several recordings, and perf decodes only one; keep them apart",
                       path);

    struct hw_inject inject = {0};
    hw_error *error = hw_inject_start(&inject, path, reader->recording->options.itrace);
    return hw_inject_finish(&inject, error ? error : read_input(reader, inject.output));
}

static void close_reader(struct reader *reader)
{
    if (!reader)
        return;
    hw_scanner_free(&reader->scanner);
    hw_recording_free(&reader->previous);
    free(reader);
}
HW_DEFINE_AUTO(close_reader)

hw_error *hw_perf_open(const char *path, struct hw_input **input)
{
    struct stat status;
    *input = NULL;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode) ? NULL : hw_input_open(path, input);
}

hw_error *hw_recording_read(struct hw_recording *recording, const char *path,
                            struct hw_input *input, const struct hw_binary *binary,
                            const struct hw_perf_options *options, const struct hw_env *env)
{
    HW_AUTO(close_reader) struct reader *reader = HW_NEED(calloc(1, sizeof *reader));
    reader->previous = *recording;
    *recording = (struct hw_recording){input ? input->name : path, *options};
    if (input && input->start)
        recording->name = HW_NEED(hw_arena_printf(&recording->arena, "%s from offset %" PRIu64,
                                                  input->name, input->start));
    reader->recording = reader->scanner.recording = recording;
    reader->binary = binary;
    reader->env = env;
    reader->path = path;
    reader->job = (struct hw_scan_job){.scanner = &reader->scanner, .env = env};

    HW_AUTO(hw_input_close) struct hw_input *in_directory = NULL;
    if (!input) {
        reader->path = HW_NEED(hw_arena_printf(&recording->arena, "%s/data", path));
        HW_TRY(hw_error_within(hw_input_open(reader->path, &in_directory),
                               "%s is a directory, but not one from `perf record --threads`",
                               path));
        input = in_directory;
    }
    HW_TRY(options->itrace ? read_decoded(reader, path, input) : read_input(reader, input));
    HW_TRY(hw_aggregate_flush(&recording->aggregate));
    HW_TRY(hw_objects_name(&recording->objects));
    recording->has_successor &= !in_directory && !options->itrace;
    if (recording->totals.orphans && hw_is_of_series(recording))
        hw_warn(env,
                "%s: %" PRIu64
                " samples are of processes that started in an earlier file of `perf record "
                "--switch-output`, which alone tells what they map; keep the files side by side",
                recording->name, recording->totals.orphans);
    if (recording->lost)
        hw_warn(env, "%s: the kernel lost %" PRIu64 " records because the recorder fell behind",
                recording->name, recording->lost);
    return NULL;
}

void hw_perf_forget(struct hw_recording *last)
{
    if (last)
        hw_recording_free(last);
    free(last);
}
