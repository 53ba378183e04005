#include "base/input.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <zstd.h>

enum { READ_SIZE = 128 << 10 };

struct hw_unzstd {
    ZSTD_DCtx *context;
    ZSTD_inBuffer compressed;
    bool inside_frame;
    uint64_t produced;
    char storage[READ_SIZE];
};

static hw_error *shrank(const struct hw_input *input)
{
    return hw_fail(HW_ERR_SYSTEM, "%s: the file shrank while it was being read", input->name);
}

// Reads some of the bytes as they are stored; none only at the end.
static hw_error *read_raw(struct hw_input *input, void *data, size_t size, size_t *got)
{
    if (input->fd < 0) {
        *got = HW_MIN(size, input->size - input->raw_read);
        if (*got)
            memcpy(data, input->memory + input->raw_read, *got);
    } else {
        ssize_t result = TEMP_FAILURE_RETRY(read(input->fd, data, size));
        if (result < 0)
            return hw_fail_errno("%s", input->name);
        *got = (size_t)result;
    }
    input->raw_read += *got;
    if (*got == 0 && input->raw_read < input->size)
        return shrank(input);
    return NULL;
}

static hw_error *read_compressed(struct hw_input *input, void *data, size_t size, size_t *got)
{
    struct hw_unzstd *z = input->unzstd;
    ZSTD_outBuffer out = {data, size, 0};
    for (bool drained = false; out.pos == 0 && !drained;) {
        if (z->compressed.pos == z->compressed.size) {
            z->compressed.pos = 0;
            HW_TRY(read_raw(input, z->storage, sizeof z->storage, &z->compressed.size));
            drained = z->compressed.size == 0;
        }
        if (drained && !z->inside_frame)
            break;
        size_t status = ZSTD_decompressStream(z->context, &out, &z->compressed);
        if (ZSTD_isError(status))
            return hw_fail(HW_ERR_FORMAT, "%s: damaged zstd data before offset %" PRIu64 ": %s",
                           input->name, input->raw_read, ZSTD_getErrorName(status));
        z->inside_frame = status != 0;
    }
    if (out.pos == 0 && z->inside_frame)
        return hw_fail(HW_ERR_FORMAT, "%s: the zstd data is cut short at offset %" PRIu64,
                       input->name, input->raw_read);
    *got = out.pos;
    z->produced += out.pos;
    if (hw_expands_too_much(input->raw_read, z->produced))
        return hw_fail(HW_ERR_FORMAT,
                       "%s: the zstd data expands more than %d times, the limit; if that is "
                       "right, decompress it first",
                       input->name, HW_MAX_EXPANSION);
    return NULL;
}

static hw_error *read_some(struct hw_input *input, void *data, size_t size, size_t *got)
{
    HW_TRY((input->unzstd ? read_compressed : read_raw)(input, data, size, got));
    input->at_end = *got == 0;
    return NULL;
}

hw_error *hw_input_fill(struct hw_input *input, size_t size)
{
    struct hw_buf *storage = &input->storage;
    if (hw_input_available(input) >= size || input->at_end)
        return NULL;
    storage->size = hw_input_available(input);
    if (storage->size)
        memmove(storage->data, input->next, storage->size);
    hw_error *error = NULL;
    while (!error && storage->size < size && !input->at_end) {
        size_t got = 0;
        char *room = hw_buf_room(storage, READ_SIZE);
        error = room ? read_some(input, room, READ_SIZE, &got) : hw_out_of_memory();
        storage->size += got;
    }
    input->next = hw_buf_text(storage);
    input->end = input->next + (storage->failed ? 0 : storage->size);
    return error;
}

hw_error *hw_input_read(struct hw_input *input, void *data, size_t size, size_t *got)
{
    *got = HW_MIN(size, hw_input_available(input));
    memcpy(data, input->next, *got);
    input->next += *got;
    for (size_t more = 0; *got < size && !input->at_end; *got += more)
        HW_TRY(read_some(input, (char *)data + *got, size - *got, &more));
    return NULL;
}

hw_error *hw_input_unread(struct hw_input *input, const void *data, size_t size)
{
    struct hw_buf window = {0};
    hw_buf_put(&window, data, size);
    hw_buf_put(&window, input->next, hw_input_available(input));
    hw_buf_free(&input->storage);
    input->storage = window;
    input->next = hw_buf_text(&input->storage);
    input->end = input->next + (window.failed ? 0 : window.size);
    return hw_buf_check(&input->storage);
}

hw_error *hw_input_read_at(const struct hw_input *input, uint64_t offset, void *data, size_t size)
{
    if (input->fd < 0) {
        memcpy(data, input->memory + offset, size);
        return NULL;
    }
    for (size_t done = 0; done < size;) {
        ssize_t got = TEMP_FAILURE_RETRY(
            pread(input->fd, (char *)data + done, size - done, (off_t)(offset + done)));
        if (got < 0)
            return hw_fail_errno("%s: offset %" PRIu64, input->name, offset + done);
        if (got == 0)
            return shrank(input);
        done += (size_t)got;
    }
    return NULL;
}

// Hands the window, which holds the first bytes of the file, over to a decompressor.
static hw_error *start_decompressing(struct hw_input *input)
{
    struct hw_unzstd *z = input->unzstd = HW_NEED(calloc(1, sizeof *z));
    z->context = HW_NEED(ZSTD_createDCtx());
    size_t size = hw_input_available(input);
    z->compressed = (ZSTD_inBuffer){memcpy(z->storage, input->next, size), size, 0};
    input->next = input->end;
    input->seekable = input->at_end = false;
    return NULL;
}

static hw_error *start(struct hw_input *input)
{
    char *first = HW_NEED(hw_buf_room(&input->storage, READ_SIZE));
    for (size_t got = 0; input->storage.size < 4 && !input->at_end; input->storage.size += got)
        HW_TRY(read_some(input, first + input->storage.size, READ_SIZE - 4, &got));
    input->next = hw_buf_text(&input->storage);
    input->end = input->next + input->storage.size;
    if (input->storage.size < 4)
        return NULL;
    uint32_t magic = hw_load32(first);
    bool skippable = (magic & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START;
    return magic == ZSTD_MAGICNUMBER || skippable ? start_decompressing(input) : NULL;
}

hw_error *hw_input_from_fd(const char *name, int fd, struct hw_input **input)
{
    HW_AUTO(hw_input_close) struct hw_input *opened = calloc(1, sizeof *opened);
    if (!opened) {
        close(fd);
        return hw_out_of_memory();
    }
    *opened = (struct hw_input){.name = name, .fd = fd};
    struct stat status;
    if (fstat(fd, &status) != 0)
        return hw_fail_errno("%s", name);
    opened->seekable = S_ISREG(status.st_mode) && lseek(fd, 0, SEEK_CUR) == 0;
    opened->size = opened->seekable ? (uint64_t)status.st_size : 0;
    HW_TRY(start(opened));
    *input = HW_TAKE(opened);
    return NULL;
}

hw_error *hw_input_open(const char *path, struct hw_input **input)
{
    bool is_stdin = strcmp(path, "-") == 0;
    const char *name = is_stdin ? "standard input" : path;
    int fd = is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? hw_fail_errno("%s", name) : hw_input_from_fd(name, fd, input);
}

hw_error *hw_input_from_memory(const char *name, const void *data, size_t size,
                               struct hw_input **input)
{
    HW_AUTO(hw_input_close) struct hw_input *opened = HW_NEED(calloc(1, sizeof *opened));
    *opened = (struct hw_input){.name = name, .fd = -1, .size = size, .memory = data};
    HW_TRY(start(opened));
    *input = HW_TAKE(opened);
    return NULL;
}

void hw_input_close(struct hw_input *input)
{
    if (!input)
        return;
    if (input->unzstd)
        ZSTD_freeDCtx(input->unzstd->context);
    free(input->unzstd);
    hw_buf_free(&input->storage);
    hw_fd_close(&input->fd);
    free(input);
}
