// The file is a header, one event attribute, the records, and then the feature sections. Records
// are in no particular order: readers sort them by time.
#include "record/writer.h"

#include "base/map.h"
#include "base/output.h"
#include "program/binary.h"
#include "record/proc.h"
#include "trace/perf/sideband.h"

#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

enum { STACK_DEPTH = 64, FLUSH_SIZE = 1 << 18 };
enum { FEATURE_BUILD_ID = 2, FEATURE_ARCH = 6, FEATURE_BRANCH_STACK = 15 };
enum { MISC_BUILD_ID_SIZE = 1 << 15 };

struct span {
    uint64_t offset, size;
};

struct file_start {
    char magic[8];
    uint64_t header_size, attr_size;
    struct span attrs, records, unused;
    uint64_t features[4];
    struct perf_event_attr attr;
};

struct mapping {
    struct perf_event_header header;
    uint32_t pid, tid;
    uint64_t address, size, offset;
    uint32_t major, minor;
    uint64_t inode, generation;
    uint32_t protection, flags;
    char path[];
};

struct hw_writer {
    pthread_mutex_t lock;
    struct hw_output *output;
    hw_error *error; // the first
    uint64_t period, written;
    struct hw_buf pending, build_ids;
    struct hw_map files; // those whose build-id has been looked for
};

// Later fields of the attribute are unused, and older versions of perf refuse a longer one.
static const size_t ATTR_AT = offsetof(struct file_start, attr), ATTR_SIZE = PERF_ATTR_SIZE_VER3;
static const size_t RECORDS_AT = ATTR_AT + ATTR_SIZE + sizeof(struct span);

static void keep_error(struct hw_writer *writer, hw_error *error)
{
    if (writer->error)
        hw_error_free(error);
    else
        writer->error = error;
}

static void flush(struct hw_writer *writer)
{
    keep_error(writer, hw_buf_check(&writer->pending));
    if (!writer->error)
        writer->error = hw_output_write(writer->output, writer->pending.data, writer->pending.size);
    writer->written += writer->pending.size;
    writer->pending.size = 0;
}

static void unlock(struct hw_writer *writer)
{
    if (writer->pending.size >= FLUSH_SIZE)
        flush(writer);
    pthread_mutex_unlock(&writer->lock);
}

hw_error *hw_writer_open(const char *path, uint64_t period, struct hw_writer **writer)
{
    HW_AUTO(hw_writer_close) struct hw_writer *opened = HW_NEED(calloc(1, sizeof *opened));
    *opened = (struct hw_writer){.lock = PTHREAD_MUTEX_INITIALIZER, .period = period};
    HW_TRY(hw_output_open(path, 0666, &opened->output));
    if (strcmp(path, "-") == 0 || lseek(opened->output->fd, 0, SEEK_CUR) != 0)
        return hw_fail(HW_ERR_USAGE, "cannot record to %s; name a file", opened->output->name);
    hw_buf_fill(&opened->pending, 0, RECORDS_AT);
    *writer = HW_TAKE(opened);
    return NULL;
}

void hw_writer_close(struct hw_writer *writer)
{
    if (!writer)
        return;
    hw_output_close(writer->output);
    hw_error_free(writer->error);
    hw_buf_free(&writer->pending);
    hw_buf_free(&writer->build_ids);
    hw_map_free(&writer->files);
    free(writer);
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

// A path is tried as the process sees it, which may be in a container, and then, in case the
// process has ended, as we do.
static struct hw_build_id find_build_id(const struct mapping *mapping)
{
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "/proc/%u/root%s", mapping->pid, mapping->path);
    HW_EACH_OF (name, ((const char *[]){path, mapping->path}), 2) {
        struct stat file;
        struct hw_identity identity;
        if (stat(*name, &file) != 0 || !S_ISREG(file.st_mode))
            continue;
        HW_AUTO(hw_error_free) hw_error *error = hw_identify(*name, &identity);
        if (!error)
            return identity.build_id;
    }
    return (struct hw_build_id){0};
}

// Files are read as soon as they are mapped: a build may delete them before the recording ends.
static void note_file(struct hw_writer *writer, const struct mapping *mapping)
{
    uint64_t key = hw_hash(mapping->path, strlen(mapping->path)) + mapping->inode;
    if (mapping->path[0] != '/' || hw_map_get(&writer->files, key) != HW_NONE)
        return;
    keep_error(writer, hw_map_set(&writer->files, key, 0));
    struct hw_build_id id = find_build_id(mapping);
    struct {
        struct perf_event_header header;
        int32_t machine;
        uint8_t id[HW_RECORDED_ID_SIZE], id_size, unused[3];
    } entry = {
        .header = {0, PERF_RECORD_MISC_USER | MISC_BUILD_ID_SIZE,
                   sizeof entry + padded_size(mapping->path)},
        .machine = -1,
        .id_size = HW_MIN(id.size, HW_RECORDED_ID_SIZE),
    };
    if (id.size) {
        memcpy(entry.id, id.bytes, entry.id_size);
        hw_buf_put(&writer->build_ids, &entry, sizeof entry);
        put_padded(&writer->build_ids, mapping->path);
    }
}

void hw_writer_add_record(struct hw_writer *writer, const struct perf_event_header *record)
{
    pthread_mutex_lock(&writer->lock);
    hw_buf_put(&writer->pending, record, record->size);
    if (record->type == PERF_RECORD_MMAP2)
        note_file(writer, (const struct mapping *)record);
    unlock(writer);
}

void hw_writer_end_round(struct hw_writer *writer)
{
    const struct perf_event_header round = {HW_RECORD_FINISHED_ROUND, .size = sizeof round};
    hw_writer_add_record(writer, &round);
}

// `start` is a record up to its name. With a time of 0, it comes before all that the kernel made.
static hw_error *add_named(struct hw_writer *writer, const void *start, size_t size,
                           const char *name, struct hw_stamp stamp)
{
    HW_SCOPED(hw_buf_free) struct hw_buf bytes = {0};
    hw_buf_put(&bytes, start, size);
    put_padded(&bytes, name);
    hw_buf_put(&bytes, &stamp, sizeof stamp);
    HW_TRY(hw_buf_check(&bytes));
    struct perf_event_header *record = (void *)bytes.data;
    record->size = (uint16_t)bytes.size;
    hw_writer_add_record(writer, record);
    return NULL;
}

static hw_error *add_mapping(struct hw_writer *writer, pid_t pid, const struct hw_mapping *from)
{
    const struct mapping mapping = {
        .header = {PERF_RECORD_MMAP2, PERF_RECORD_MISC_USER},
        .pid = pid,
        .tid = pid,
        .address = from->start,
        .size = from->end - from->start,
        .offset = from->offset,
        .major = from->major,
        .minor = from->minor,
        .inode = from->inode,
        .protection = from->protection,
        .flags = from->is_shared ? MAP_SHARED : MAP_PRIVATE,
    };
    const char *path = !*from->path                     ? "//anon"
                       : strlen(from->path) >= PATH_MAX ? "//toolong"
                                                        : from->path;
    return add_named(writer, &mapping, sizeof mapping, path, (struct hw_stamp){pid, pid});
}

hw_error *hw_writer_add_process(struct hw_writer *writer, pid_t pid, const hw_u32_vec *tids)
{
    uint32_t living = pid; // a main thread that has ended shows no mappings
    HW_EACH (tid, tids) {
        struct hw_thread_status status;
        if (!hw_thread_status((pid_t)*tid, &status))
            continue;
        const struct {
            struct perf_event_header header;
            uint32_t pid, tid;
        } comm = {{PERF_RECORD_COMM}, pid, *tid};
        HW_TRY(add_named(writer, &comm, sizeof comm, status.name, (struct hw_stamp){pid, *tid}));
        if (status.state == 'Z' && *tid == living)
            living = *hw_vec_last(tids);
    }
    HW_SCOPED(hw_mappings_free) struct hw_mappings mappings = {0};
    HW_TRY(hw_list_code_mappings((pid_t)living, &mappings));
    HW_EACH (mapping, &mappings.list)
        HW_TRY(add_mapping(writer, pid, mapping));
    return NULL;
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

static void put_features(struct hw_writer *writer)
{
    static const char arch[] = "x86_64";
    struct span spans[3] = {{writer->written + sizeof spans, writer->build_ids.size}};
    spans[1] = (struct span){spans[0].offset + spans[0].size, 4 + padded_size(arch)};
    spans[2] = (struct span){spans[1].offset + spans[1].size, 0};
    hw_buf_put(&writer->pending, spans, sizeof spans);
    hw_buf_put(&writer->pending, writer->build_ids.data, writer->build_ids.size);
    hw_buf_integer(&writer->pending, padded_size(arch), 4);
    put_padded(&writer->pending, arch);
}

hw_error *hw_writer_commit(struct hw_writer *writer)
{
    flush(writer);
    const struct file_start start = {
        .magic = {'P', 'E', 'R', 'F', 'I', 'L', 'E', '2'},
        .header_size = ATTR_AT,
        .attr_size = RECORDS_AT - ATTR_AT,
        .attrs = {ATTR_AT, RECORDS_AT - ATTR_AT},
        .records = {RECORDS_AT, writer->written - RECORDS_AT},
        .features = {1 << FEATURE_BUILD_ID | 1 << FEATURE_ARCH | 1 << FEATURE_BRANCH_STACK},
        .attr = {.type = PERF_TYPE_SOFTWARE,
                 .size = ATTR_SIZE,
                 .config = PERF_COUNT_SW_CPU_CLOCK,
                 .sample_period = writer->period,
                 .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
                                PERF_SAMPLE_PERIOD | PERF_SAMPLE_BRANCH_STACK,
                 .branch_sample_type = PERF_SAMPLE_BRANCH_ANY | PERF_SAMPLE_BRANCH_USER,
                 .exclude_kernel = true,
                 .exclude_hv = true,
                 .mmap = true,
                 .mmap2 = true,
                 .comm = true,
                 .comm_exec = true,
                 .task = true,
                 .sample_id_all = true},
    };
    put_features(writer);
    flush(writer);
    HW_TRY(HW_TAKE(writer->error));
    HW_TRY(hw_buf_check(&writer->build_ids));
    if (pwrite(writer->output->fd, &start, ATTR_AT + ATTR_SIZE, 0) < 0)
        return hw_fail_errno("cannot write %s", writer->output->name);
    return hw_output_commit(writer->output);
}
