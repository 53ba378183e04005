// Puts records together. They are in no particular order: readers sort them by time.
#include "base/map.h"
#include "trace/perf/write/file.h"
#include "trace/perf/writer.h"

#include <pthread.h>
#include <time.h>

enum {
    STACK_DEPTH = 64,
    FLUSH_SIZE = 1 << 20,
    FLUSH_MILLISECONDS = 100, // what a killed recorder loses at most
};

struct hw_writer {
    pthread_mutex_t lock;
    struct hw_written_file file;
    hw_error *error; // the first
    struct hw_buf pending;
    uint64_t flushed_at; // in milliseconds
    struct hw_written_features features;
    struct hw_map listed; // the entries of the table of build-ids, by hash
};

static void keep_error(struct hw_writer *writer, hw_error *error)
{
    if (writer->error)
        hw_error_free(error);
    else
        writer->error = error;
}

static void write_pending(struct hw_writer *writer)
{
    keep_error(writer, hw_buf_check(&writer->pending));
    keep_error(writer, hw_buf_check(&writer->features.build_ids));
    if (!writer->error)
        writer->error = hw_written_file_append(&writer->file, &writer->pending, &writer->features);
    writer->pending.size = 0;
}

static void unlock(struct hw_writer *writer)
{
    if (writer->pending.size >= FLUSH_SIZE)
        write_pending(writer);
    pthread_mutex_unlock(&writer->lock);
}

bool hw_writer_flush(struct hw_writer *writer)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    uint64_t now = (uint64_t)time.tv_sec * 1000 + (uint64_t)time.tv_nsec / 1000000;
    pthread_mutex_lock(&writer->lock);
    if (writer->pending.size && now - writer->flushed_at >= FLUSH_MILLISECONDS) {
        writer->flushed_at = now;
        write_pending(writer);
    }
    keep_error(writer, hw_written_file_publish(&writer->file));
    bool is_sound = !writer->error;
    pthread_mutex_unlock(&writer->lock);
    return is_sound;
}

static size_t padded_size(const char *text)
{
    return hw_align_up(strlen(text) + 1, 8);
}

static void put_padded(struct hw_buf *buf, const char *text)
{
    hw_buf_puts(buf, text);
    hw_buf_fill(buf, 0, padded_size(text) - strlen(text));
}

hw_error *hw_writer_open(const char *path, const char *machine, uint64_t period, bool compresses,
                         struct hw_writer **writer)
{
    const struct perf_event_attr attr = {
        .type = PERF_TYPE_SOFTWARE,

        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = period,
        .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_PERIOD |
                       PERF_SAMPLE_BRANCH_STACK,
        .branch_sample_type = PERF_SAMPLE_BRANCH_ANY | PERF_SAMPLE_BRANCH_USER,
        .exclude_kernel = true,
        .exclude_hv = true,
        .mmap = true,
        .mmap2 = true,
        .comm = true,
        .comm_exec = true,
        .task = true,
        .sample_id_all = true,
    };
    HW_AUTO(hw_writer_close) struct hw_writer *opened = HW_NEED(calloc(1, sizeof *opened));
    *opened = (struct hw_writer){PTHREAD_MUTEX_INITIALIZER};
    hw_buf_integer(&opened->features.arch, padded_size(machine), 4);
    put_padded(&opened->features.arch, machine);
    HW_TRY(hw_buf_check(&opened->features.arch));
    HW_TRY(hw_written_file_open(&opened->file, path, &attr, compresses));
    *writer = HW_TAKE(opened);
    return NULL;
}

void hw_writer_close(struct hw_writer *writer)
{
    if (!writer)
        return;
    hw_written_file_close(&writer->file);
    hw_error_free(writer->error);
    hw_buf_free(&writer->pending);
    hw_buf_free(&writer->features.build_ids);
    hw_buf_free(&writer->features.arch);
    hw_map_free(&writer->listed);
    free(writer);
}

void hw_writer_add_record(struct hw_writer *writer, const struct perf_event_header *record)
{
    pthread_mutex_lock(&writer->lock);
    hw_buf_put(&writer->pending, record, record->size);
    unlock(writer);
}

void hw_writer_end_round(struct hw_writer *writer)
{
    const struct perf_event_header round = {HW_RECORD_FINISHED_ROUND, .size = sizeof round};
    hw_writer_add_record(writer, &round);
}

// `start` is a record of `size` bytes up to its name.
static void put_named(struct hw_buf *buf, struct perf_event_header *start, size_t size,
                      const char *name, struct hw_stamp stamp)
{
    start->size = (uint16_t)(size + padded_size(name) + sizeof stamp);
    hw_buf_put(buf, start, size);
    put_padded(buf, name);
    hw_buf_put(buf, &stamp, sizeof stamp);
}

void hw_writer_add_name(struct hw_writer *writer, struct hw_stamp stamp, const char *name)
{
    struct {
        struct perf_event_header header;
        uint32_t pid, tid;
    } comm = {{PERF_RECORD_COMM}, stamp.pid, stamp.tid};
    pthread_mutex_lock(&writer->lock);
    put_named(&writer->pending, &comm.header, sizeof comm, name, stamp);
    unlock(writer);
}

// Mappings carry their own build-ids, but perf2bolt looks for them in the table.
static void list_build_id(struct hw_writer *writer, const struct hw_mmap_record *mapping,
                          const char *path)
{
    uint64_t key = hw_hash(path, strlen(path)) + hw_hash(mapping->id, mapping->id_size);
    if (hw_map_get(&writer->listed, key) != HW_NONE)
        return;
    keep_error(writer, hw_map_set(&writer->listed, key, 0));
    struct hw_build_id_record entry = {
        .header = {0, PERF_RECORD_MISC_USER | HW_MISC_HAS_ID_SIZE,
                   sizeof entry + padded_size(path)},
        .machine = -1,
        .id_size = mapping->id_size,
    };
    memcpy(entry.id, mapping->id, mapping->id_size);
    hw_buf_put(&writer->features.build_ids, &entry, sizeof entry);
    put_padded(&writer->features.build_ids, path);
}

void hw_writer_add_mapping(struct hw_writer *writer, struct hw_mmap_record mapping,
                           const char *path, const struct hw_build_id *id, uint64_t time)
{
    pthread_mutex_lock(&writer->lock);
    mapping.header = (struct perf_event_header){PERF_RECORD_MMAP2, PERF_RECORD_MISC_USER};
    if (id->size) {
        mapping.header.misc |= PERF_RECORD_MISC_MMAP_BUILD_ID;
        mapping.inode = mapping.generation = mapping.major = mapping.minor = 0;
        mapping.id_size = HW_MIN(id->size, HW_RECORDED_ID_SIZE);
        memcpy(mapping.id, id->bytes, mapping.id_size);
        list_build_id(writer, &mapping, path);
    }
    put_named(&writer->pending, &mapping.header, sizeof mapping, path,
              (struct hw_stamp){mapping.pid, mapping.tid, time});
    unlock(writer);
}

// A stack lists the newest branch first. Its prediction flags stay clear, which means unknown.
static void put_stack(struct hw_buf *buf, struct hw_stamp stamp, uint64_t period,
                      const struct hw_taken_branch *branches, size_t depth)
{
    const struct {
        struct perf_event_header header;
        uint64_t ip;
        struct hw_stamp stamp;
        uint64_t period, depth;
    } sample = {
        {PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER,
         sizeof sample + depth * sizeof(struct perf_branch_entry)},
        branches[depth - 1].to,
        stamp,
        period,
        depth,
    };
    hw_buf_put(buf, &sample, sizeof sample);
    while (depth--) {
        struct perf_branch_entry entry = {.from = branches[depth].from, .to = branches[depth].to};
        hw_buf_put(buf, &entry, sizeof entry);
    }
}

// The stacks of a burst share its period, so that `perf report` shows where the time goes.
void hw_writer_add_burst(struct hw_writer *writer, struct hw_stamp stamp, uint64_t period,
                         const struct hw_taken_branch *branches, size_t count)
{
    pthread_mutex_lock(&writer->lock);
    for (size_t done = 0, depth; done < count; done += depth) {
        depth = HW_MIN(count - done, STACK_DEPTH);
        put_stack(&writer->pending, stamp, period * depth / count, branches + done, depth);
    }
    unlock(writer);
}

hw_error *hw_writer_commit(struct hw_writer *writer)
{
    write_pending(writer);
    keep_error(writer, hw_written_file_publish(&writer->file));
    return hw_written_file_commit(&writer->file, HW_TAKE(writer->error));
}
