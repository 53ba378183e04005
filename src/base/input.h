// A stream of input: a file, a pipe, standard input or memory, decompressed on the way if it is
// zstd. It is read with read(2), not mapped, so memory stays flat and a file that shrinks is an
// error instead of a signal.
#pragma once

#include "base/buf.h"

struct hw_input {
    const char *name; // for messages; borrowed
    int fd;           // -1 for memory
    uint64_t size;    // of a regular file as it was opened; else 0
    bool seekable;    // a regular, uncompressed file: `fd` may be read at any offset
    bool at_end;      // nothing is left beyond the window
    uint64_t start;   // the offset of the next of several files that were joined
    uint64_t line;    // the number of the last line read

    // The window: bytes that have been read but not yet consumed. Consume by advancing `next`.
    const char *next, *end;

    struct hw_buf storage;
    const char *memory; // the `size` bytes of a memory input
    uint64_t raw_read;
    struct hw_unzstd *unzstd;
};

// The most that a compressed input may expand to, as a multiple of its size, past its first 64 MiB.
enum { HW_MAX_EXPANSION = 1000 };

static inline bool hw_expands_too_much(uint64_t compressed, uint64_t expanded)
{
    return expanded > (64 << 20) + compressed * HW_MAX_EXPANSION;
}

// The path "-" is standard input.
hw_error *hw_input_open(const char *path, struct hw_input **input);
// The input takes over `fd`, also if it fails.
hw_error *hw_input_from_fd(const char *name, int fd, struct hw_input **input);
// The input borrows `data`.
hw_error *hw_input_from_memory(const char *name, const void *data, size_t size,
                               struct hw_input **input);
void hw_input_close(struct hw_input *input);
HW_DEFINE_AUTO(hw_input_close)

static inline size_t hw_input_available(const struct hw_input *input)
{
    return (size_t)(input->end - input->next);
}

// Whether any offset can be read, and again. Otherwise the input is a stream.
static inline bool hw_input_is_stored(const struct hw_input *input)
{
    return input->seekable || (input->memory && !input->unzstd);
}

// Reads bytes that a stored input had when it was opened.
hw_error *hw_input_read_at(const struct hw_input *input, uint64_t offset, void *data, size_t size);

// Reads until the window holds `size` bytes or the input ends; SIZE_MAX reads all. The window may
// move. A NUL byte follows it.
hw_error *hw_input_fill(struct hw_input *input, size_t size);

// Consumes up to `size` bytes into `data`. `*got` falls short only at the end of the input.
hw_error *hw_input_read(struct hw_input *input, void *data, size_t size, size_t *got);

// Puts bytes that were consumed back before the window.
hw_error *hw_input_unread(struct hw_input *input, const void *data, size_t size);
