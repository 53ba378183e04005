#include "trace/perf/write/file.h"

#include "base/input.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

enum {
    // Later fields of the attribute are unused, and older versions of perf refuse a longer one.
    ATTR_SIZE = PERF_ATTR_SIZE_VER3,
    EVENT_SIZE = ATTR_SIZE + sizeof(struct hw_perf_span),
    RECORDS_AT = sizeof(struct hw_perf_header) + EVENT_SIZE,

    LEVEL = 3,          // for branch stacks, half the size of perf's usual level 1
    PIECE_SIZE = 60000, // what is compressed at a time: even noise then fits in one record
};

hw_error *hw_written_file_open(struct hw_written_file *file, const char *path,
                               const struct perf_event_attr *attr, bool compresses)
{
    file->attr = *attr;
    file->attr.size = ATTR_SIZE;
    if (compresses) {
        file->compressor = HW_NEED(ZSTD_createCCtx());
        ZSTD_CCtx_setParameter(file->compressor, ZSTD_c_compressionLevel, LEVEL);
    }
    HW_TRY(hw_output_open(path, HW_OWNER_ONLY, &file->output));
    if (strcmp(path, "-") == 0 || lseek(file->output->fd, 0, SEEK_CUR) != 0)
        return hw_fail(HW_ERR_USAGE, "cannot record to %s; name a file", file->output->name);
    return NULL;
}

void hw_written_file_close(struct hw_written_file *file)
{
    hw_output_close(file->output);
    ZSTD_freeCCtx(file->compressor);
    free(file->earlier);
}

static hw_error *write_at(const struct hw_written_file *file, uint64_t offset, const void *data,
                          size_t size)
{
    lseek(file->output->fd, (off_t)offset, SEEK_SET);
    return hw_output_write(file->output, data, size);
}

static hw_error *write_header(const struct hw_written_file *file, uint64_t features)
{
    struct {
        struct hw_perf_header header;
        struct perf_event_attr attr; // the span of its ids, which is empty, overlaps its unused end
    } start = {
        {.size = sizeof start.header,
         EVENT_SIZE,
         .events = {sizeof start.header, EVENT_SIZE},
         .records = {RECORDS_AT, file->size},
         .features = {features}},
        file->attr,
    };
    memcpy(start.header.magic, HW_PERF_MAGIC, sizeof start.header.magic);
    return write_at(file, 0, &start, RECORDS_AT);
}

// Appends the features as they are to lie at `offset`, and gives their bits.
static uint64_t put_features(struct hw_buf *bytes, uint64_t offset,
                             const struct hw_written_file *file,
                             const struct hw_written_features *given)
{
    const struct hw_compression_feature compression = {
        0, HW_COMPRESSION_ZSTD, LEVEL, (uint32_t)(file->expanded / HW_MAX(file->size, 1)), 1 << 16};
    const struct {
        enum hw_feature feature;
        const void *data;
        size_t size;
    } all[] = {
        {HW_FEATURE_BUILD_IDS, given->build_ids.data, given->build_ids.size},
        {HW_FEATURE_ARCH, given->arch.data, given->arch.size},
        {HW_FEATURE_BRANCH_STACK},
        {HW_FEATURE_COMPRESSION, &compression, sizeof compression},
    };
    size_t count = HW_COUNT(all) - !file->compressor;
    struct hw_perf_span span = {offset + count * sizeof span};
    uint64_t bits = 0;
    HW_EACH_OF (one, all, count) {
        span = (struct hw_perf_span){span.offset + span.size, one->size};
        hw_buf_put(bytes, &span, sizeof span);
        bits |= (uint64_t)1 << one->feature;
    }
    HW_EACH_OF (one, all, count)
        hw_buf_put(bytes, one->data, one->size);
    return bits;
}

// Adds `records`, and the features behind them. While the old features are being overwritten, the
// header names none, so that hotweld reads the file even if the process is killed just then.
static hw_error *extend(struct hw_written_file *file, struct hw_buf *records,
                        const struct hw_written_features *features)
{
    uint64_t offset = RECORDS_AT + file->size, size = records->size;
    uint64_t bits = put_features(records, offset + size, file, features);
    HW_TRY(hw_buf_check(records));
    HW_TRY(write_header(file, 0));
    HW_TRY(write_at(file, offset, records->data, records->size));
    file->size += size;
    return write_header(file, bits);
}

// The size of the records at the start of `data` that are compressed together, which is 0 for
// perf's own: `perf record` leaves those as they are.
static size_t measure_piece(const char *data, size_t size, bool *has_sample)
{
    size_t at = 0;
    for (const struct perf_event_header *record; at < size; at += record->size) {
        record = (const void *)(data + at);
        if (record->type >= HW_RECORD_ATTR || at + record->size > PIECE_SIZE)
            break;
        *has_sample |= record->type == PERF_RECORD_SAMPLE;
    }
    return at;
}

static hw_error *compress(ZSTD_CCtx *compressor, const char *data, size_t size, struct hw_buf *out)
{
    struct perf_event_header header = {HW_RECORD_COMPRESSED};
    ZSTD_inBuffer in = {data, size, 0};
    ZSTD_outBuffer room = {HW_NEED(hw_buf_room(out, UINT16_MAX)), UINT16_MAX, sizeof header};
    size_t left = ZSTD_compressStream2(compressor, &room, &in, ZSTD_e_flush);
    if (left)
        return hw_fail(HW_ERR_SYSTEM, "cannot compress a recording: %s", ZSTD_getErrorName(left));
    header.size = (uint16_t)room.pos;
    memcpy(room.dst, &header, sizeof header);
    out->size += room.pos;
    return NULL;
}

// Turns records into what is stored for them, and notes where each piece of that ends.
static hw_error *pack(struct hw_written_file *file, const struct hw_buf *records,
                      struct hw_buf *packed, hw_u64_vec *ends)
{
    for (size_t at = 0, size; at < records->size; at += size) {
        const char *data = records->data + at;
        bool has_sample = false;
        size_t piece = measure_piece(data, records->size - at, &has_sample);
        size = piece ?: ((const struct perf_event_header *)data)->size;
        file->expanded += size;
        // A tight loop shrinks so much that a reader would take the file for a bomb.
        if (file->compressor && piece &&
            !hw_expands_too_much(file->size + packed->size, file->expanded))
            HW_TRY(compress(file->compressor, data, size, packed));
        else
            hw_buf_put(packed, data, size);
        if (has_sample && !file->first_sample)
            file->first_sample = file->size + packed->size;
        HW_TRY(hw_vec_push(ends, packed->size));
    }
    return NULL;
}

hw_error *hw_written_file_append(struct hw_written_file *file, const struct hw_buf *records,
                                 const struct hw_written_features *features)
{
    HW_SCOPED(hw_buf_free) struct hw_buf packed = {0};
    HW_SCOPED(hw_vec_free) hw_u64_vec ends = {0};
    HW_TRY(hw_vec_push(&ends, 0));
    HW_TRY(pack(file, records, &packed, &ends));
    uint64_t start = RECORDS_AT + file->size;
    hw_error *error = extend(file, &packed, features);
    while (error && --ends.count) { // the disk is full, so try fewer pieces
        packed.size = *hw_vec_last(&ends);
        HW_AUTO(hw_error_free) hw_error *again = extend(file, &packed, features);
        if (!again) {
            (void)!ftruncate(file->output->fd, (off_t)(start + packed.size));
            break;
        }
    }
    return error;
}

static bool has_samples(const struct hw_written_file *file)
{
    return file->first_sample && file->first_sample <= file->size;
}

// Takes the first of NAME.old, NAME.old2 and so on that is free.
static hw_error *move_earlier_aside(struct hw_written_file *file)
{
    const char *target = file->output->target;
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
    file->earlier = HW_TAKE(name.data);
    return NULL;
}

hw_error *hw_written_file_publish(struct hw_written_file *file)
{
    if (!has_samples(file) || !file->output->temporary)
        return NULL;
    if (file->output->replaces_file)
        HW_TRY(move_earlier_aside(file));
    return hw_output_publish(file->output);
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

static hw_error *explain_failure(const struct hw_written_file *file, hw_error *cause)
{
    if (!has_samples(file) || file->output->temporary)
        return cause;
    HW_AUTO(hw_error_free) hw_error *error = cause;
    return hw_fail(error->kind, "%s; it holds what was recorded until then%s%s", error->message,
                   file->earlier ? ", and the earlier file is now " : "", file->earlier ?: "");
}

hw_error *hw_written_file_commit(struct hw_written_file *file, hw_error *error)
{
    if (error)
        return explain_failure(file, error);
    if (!has_samples(file) || !file->output->target)
        return hw_output_commit(file->output);
    HW_TRY(restore_if_deleted(file->output));
    if (file->earlier && (fsync(file->output->fd) != 0 || unlink(file->earlier) != 0))
        return errno == ENOENT ? NULL : hw_fail_errno("cannot replace %s", file->earlier);
    return NULL;
}
