// The file is a header, one event attribute, the records, and then the feature sections. Records
// are in no particular order: readers sort them by time. The header follows each write, and names
// no features until the end, so that perf reads an unfinished file too.
#include "trace/perf/writer.h"

#include "base/map.h"
#include "base/output.h"
#include "trace/perf/records/sideband.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/sendfile.h>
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

struct hw_writer {
    pthread_mutex_t lock;
    struct hw_output *output;
    char *earlier;   // the name under which the file that this one replaces is kept
    hw_error *error; // the first
    const char *machine;
    uint64_t period;
    uint64_t written; // bytes of records
    bool has_samples; // among those
    struct hw_buf pending, build_ids;
    struct hw_map listed; // the entries of `build_ids`, by hash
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

static hw_error *write_header(struct hw_writer *writer, uint64_t features)
{
    const struct file_start start = {
        .magic = {'P', 'E', 'R', 'F', 'I', 'L', 'E', '2'},
        .header_size = ATTR_AT,
        .attr_size = RECORDS_AT - ATTR_AT,
        .attrs = {ATTR_AT, RECORDS_AT - ATTR_AT},
        .records = {RECORDS_AT, writer->written},
        .features = {features},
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
    if (pwrite(writer->output->fd, &start, ATTR_AT + ATTR_SIZE, 0) < 0)
        return hw_fail_errno("cannot write %s", writer->output->name);
    return NULL;
}

// Where the disk fills up, the records that have fitted whole count.
static void write_pending(struct hw_writer *writer)
{
    struct hw_buf *pending = &writer->pending;
    keep_error(writer, hw_buf_check(pending));
    if (!writer->error && pending->size) {
        writer->error = hw_output_write(writer->output, pending->data, pending->size);
        uint64_t end =
            writer->error ? (uint64_t)lseek(writer->output->fd, 0, SEEK_CUR) : UINT64_MAX;
        for (size_t at = 0; at < pending->size;) {
            const struct perf_event_header *record = (const void *)(pending->data + at);
            if (RECORDS_AT + writer->written + record->size > end)
                break;
            at += record->size;
            writer->written += record->size;
            writer->has_samples |= record->type == PERF_RECORD_SAMPLE;
        }
        keep_error(writer, write_header(writer, 0));
    }
    pending->size = 0;
}

// Takes the first of NAME.old, NAME.old2 and so on that is free.
static hw_error *move_earlier_aside(struct hw_writer *writer)
{
    const char *target = writer->output->target;
    HW_SCOPED(hw_buf_free) struct hw_buf name = {0};
    HW_SCOPED(hw_fd_close) int claim = -1;
    for (unsigned number = 1; claim < 0; number++) {
        name.size = 0;
        hw_buf_printf(&name, number == 1 ? "%s.old" : "%s.old%u", target, number);
        claim = open(hw_buf_text(&name), O_CREAT | O_EXCL | O_CLOEXEC, HW_OWNER_ONLY);
        if (claim < 0 && errno != EEXIST)
            return hw_fail_errno("cannot keep %s as %s", target, hw_buf_text(&name));
    }
    if (rename(target, name.data) != 0) {
        hw_error *error = errno == ENOENT ? NULL : hw_fail_errno("cannot replace %s", target);
        unlink(name.data);
        return error;
    }
    writer->earlier = HW_TAKE(name.data);
    return NULL;
}

static hw_error *publish(struct hw_writer *writer)
{
    if (!writer->has_samples || !writer->output->temporary)
        return NULL;
    if (writer->output->replaces_file)
        HW_TRY(move_earlier_aside(writer));
    return hw_output_publish(writer->output);
}

static void unlock(struct hw_writer *writer)
{
    if (writer->pending.size >= FLUSH_SIZE)
        write_pending(writer);
    pthread_mutex_unlock(&writer->lock);
}

bool hw_writer_flush(struct hw_writer *writer)
{
    pthread_mutex_lock(&writer->lock);
    write_pending(writer);
    keep_error(writer, publish(writer));
    bool is_sound = !writer->error;
    pthread_mutex_unlock(&writer->lock);
    return is_sound;
}

hw_error *hw_writer_open(const char *path, const char *machine, uint64_t period,
                         struct hw_writer **writer)
{
    HW_AUTO(hw_writer_close) struct hw_writer *opened = HW_NEED(calloc(1, sizeof *opened));
    *opened = (struct hw_writer){PTHREAD_MUTEX_INITIALIZER, .machine = machine, .period = period};
    HW_TRY(hw_output_open(path, HW_OWNER_ONLY, &opened->output));
    if (strcmp(path, "-") == 0 || lseek(opened->output->fd, 0, SEEK_CUR) != 0)
        return hw_fail(HW_ERR_USAGE, "cannot record to %s; name a file", opened->output->name);
    lseek(opened->output->fd, (off_t)RECORDS_AT, SEEK_SET);
    *writer = HW_TAKE(opened);
    return NULL;
}

void hw_writer_close(struct hw_writer *writer)
{
    if (!writer)
        return;
    hw_output_close(writer->output);
    free(writer->earlier);
    hw_error_free(writer->error);
    hw_buf_free(&writer->pending);
    hw_buf_free(&writer->build_ids);
    hw_map_free(&writer->listed);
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
    struct {
        struct perf_event_header header;
        int32_t machine;
        uint8_t id[HW_RECORDED_ID_SIZE], id_size, unused[3];
    } entry = {
        .header = {0, PERF_RECORD_MISC_USER | MISC_BUILD_ID_SIZE, sizeof entry + padded_size(path)},
        .machine = -1,
        .id_size = mapping->id_size,
    };
    memcpy(entry.id, mapping->id, mapping->id_size);
    hw_buf_put(&writer->build_ids, &entry, sizeof entry);
    put_padded(&writer->build_ids, path);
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

static hw_error *write_features(struct hw_writer *writer)
{
    HW_SCOPED(hw_buf_free) struct hw_buf bytes = {0};
    struct span spans[3] = {{RECORDS_AT + writer->written + sizeof spans, writer->build_ids.size}};
    spans[1] = (struct span){spans[0].offset + spans[0].size, 4 + padded_size(writer->machine)};
    spans[2] = (struct span){spans[1].offset + spans[1].size, 0};
    hw_buf_put(&bytes, spans, sizeof spans);
    hw_buf_put(&bytes, writer->build_ids.data, writer->build_ids.size);
    hw_buf_integer(&bytes, padded_size(writer->machine), 4);
    put_padded(&bytes, writer->machine);
    HW_TRY(hw_buf_check(&writer->build_ids));
    HW_TRY(hw_buf_check(&bytes));
    HW_TRY(hw_output_write(writer->output, bytes.data, bytes.size));
    return write_header(writer,
                        1 << FEATURE_BUILD_ID | 1 << FEATURE_ARCH | 1 << FEATURE_BRANCH_STACK);
}

// The recorded command may have deleted the file, as `git clean` would.
static hw_error *restore_if_deleted(const struct hw_output *output)
{
    struct stat file;
    if (fstat(output->fd, &file) != 0 || file.st_nlink)
        return NULL;
    HW_AUTO(hw_output_close) struct hw_output *copy = NULL;
    HW_TRY(hw_output_open(output->name, HW_OWNER_ONLY, &copy));
    for (off_t done = 0; done < file.st_size;)
        if (sendfile(copy->fd, output->fd, &done, (size_t)file.st_size) <= 0)
            return hw_fail_errno("cannot write %s", output->name);
    return hw_output_commit(copy);
}

static hw_error *explain_failure(struct hw_writer *writer)
{
    HW_AUTO(hw_error_free) hw_error *error = HW_TAKE(writer->error);
    if (!writer->has_samples || writer->output->temporary ||
        ftruncate(writer->output->fd, (off_t)(RECORDS_AT + writer->written)) != 0)
        return HW_TAKE(error);
    return hw_fail(error->kind, "%s; it holds what was recorded until then%s%s", error->message,
                   writer->earlier ? ", and the earlier file is now " : "", writer->earlier ?: "");
}

hw_error *hw_writer_commit(struct hw_writer *writer)
{
    if (hw_writer_flush(writer))
        writer->error = write_features(writer);
    if (writer->error)
        return explain_failure(writer);
    if (!writer->has_samples || !writer->output->target)
        return hw_output_commit(writer->output);
    HW_TRY(restore_if_deleted(writer->output));
    if (writer->earlier && (fsync(writer->output->fd) != 0 || unlink(writer->earlier) != 0))
        return errno == ENOENT ? NULL : hw_fail_errno("cannot replace %s", writer->earlier);
    return NULL;
}
