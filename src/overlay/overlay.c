// The manifest is text, with a line for each profile and each file:
//
//     hotweld-overlay 1
//     profile NAME
//     file PATH SIZE HASH STAMP
//     extra PATH
//
// In a name or a path, %XX stands for a byte.
#include "overlay/overlay.h"

#include "base/output.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define MAGIC "hotweld-overlay"
enum { VERSION = 1 };

hw_error *hw_overlay_check_path(const char *path)
{
    bool is_plain = path[0] == '/' && !hw_starts_with(path, HW_OVERLAY_OWN "/") &&
                    strcmp(path, HW_OVERLAY_OWN) != 0;
    for (const char *part = path; is_plain && *part; part += strcspn(part, "/")) {
        size_t size = strcspn(++part, "/");
        is_plain = size > 2 || strspn(part, ".") < size;
    }
    return is_plain ? NULL : hw_fail(HW_ERR_FORMAT, "'%s' is not a plain absolute path", path);
}

hw_error *hw_fingerprint(const char *path, const struct hw_fingerprint *known,
                         struct hw_fingerprint *print)
{
    struct stat status;
    HW_SCOPED(hw_fd_close) int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) != 0)
        return hw_fail_errno("%s", path);
    if (!S_ISREG(status.st_mode))
        return hw_fail(HW_ERR_UNSUPPORTED, "%s is not a regular file", path);

    // Nobody can set a file's ctime, so every change shows here.
    const int64_t facts[] = {(int64_t)status.st_ino, status.st_size,        status.st_mtim.tv_sec,
                             status.st_mtim.tv_nsec, status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
    *print = (struct hw_fingerprint){status.st_size, .stamp = hw_hash(facts, sizeof facts)};
    if (known && known->stamp == print->stamp) {
        print->hash = known->hash;
    } else if (print->size) {
        void *image = mmap(NULL, print->size, PROT_READ, MAP_PRIVATE, fd, 0);
        if (image == MAP_FAILED)
            return hw_fail_errno("%s", path);
        print->hash = hw_hash(image, print->size);
        munmap(image, print->size);
    }
    return NULL;
}

static void put_name(struct hw_buf *text, const char *kind, const char *name)
{
    hw_buf_printf(text, "%s ", kind);
    for (const uint8_t *c = (const uint8_t *)name; *c; c++)
        hw_buf_printf(text, *c <= ' ' || strchr("%#\x7f", *c) ? "%%%02X" : "%c", *c);
}

static void put_manifest(const struct hw_overlay *overlay, struct hw_buf *text)
{
    hw_buf_printf(text, MAGIC " %d\n", VERSION);
    HW_EACH (profile, &overlay->profiles) {
        put_name(text, "profile", *profile);
        hw_buf_putc(text, '\n');
    }
    hw_buf_puts(text, "# file PATH, then the original's size, XXH3 hash, and inode stamp\n");
    HW_EACH (file, &overlay->files) {
        put_name(text, file->is_extra ? "extra" : "file", file->path);
        if (!file->is_extra)
            hw_buf_printf(text, " %" PRIu64 " %016" PRIx64 " %016" PRIx64, file->original.size,
                          file->original.hash, file->original.stamp);
        hw_buf_putc(text, '\n');
    }
}

hw_error *hw_overlay_save_manifest(const struct hw_overlay *overlay, const char *dir)
{
    HW_SCOPED(hw_buf_free) struct hw_buf path = {0}, text = {0};
    hw_buf_printf(&path, "%s" HW_OVERLAY_MANIFEST, dir);
    put_manifest(overlay, &text);
    HW_AUTO(hw_output_close) struct hw_output *output = NULL;
    HW_TRY(hw_output_open(hw_buf_text(&path), 0644, &output));
    HW_TRY(hw_output_finish_text(output, &text));
    fchmod(output->fd, 0644); // whoever may use the files must be able to, whatever the umask
    return hw_output_commit(output);
}

static hw_error *read_name(struct hw_overlay *overlay, struct hw_line *line, const char **name)
{
    struct hw_string word = hw_line_word(line);
    char *to = HW_NEED(hw_arena_alloc(&overlay->arena, word.size + 1, 1));
    *name = to;
    for (size_t at = 0; at < word.size; at++) {
        uint64_t byte = (uint8_t)word.text[at];
        if (byte == '%') {
            if (at + 3 > word.size ||
                !hw_parse_hex((struct hw_string){word.text + at + 1, 2}, &byte))
                return hw_line_fail(line, "expected two hex digits after '%%'");
            at += 2;
        }
        *to++ = (char)byte;
    }
    return NULL;
}

static hw_error *read_entry(struct hw_overlay *overlay, struct hw_line *line)
{
    struct hw_string kind = hw_line_word(line);
    struct hw_overlay_file file = {.is_extra = hw_word_is(kind, "extra")};
    HW_TRY(read_name(overlay, line, &file.path));
    if (hw_word_is(kind, "profile"))
        return hw_vec_push(&overlay->profiles, file.path);
    if (!file.is_extra && !hw_word_is(kind, "file"))
        return hw_line_fail(line, "expected profile, file or extra, found '%.*s'",
                            HW_WORD_ARGS(kind));
    HW_AUTO(hw_error_free) hw_error *bad_path = hw_overlay_check_path(file.path);
    if (bad_path)
        return hw_line_fail(line, "%s", bad_path->message);
    if (!file.is_extra) {
        HW_TRY(hw_line_count(line, "a size", &file.original.size));
        HW_TRY(hw_line_hex(line, "a hash", &file.original.hash));
        HW_TRY(hw_line_hex(line, "a stamp", &file.original.stamp));
    }
    return hw_vec_push(&overlay->files, file);
}

static hw_error *read_manifest(struct hw_overlay *overlay, const char *path)
{
    HW_AUTO(hw_input_close) struct hw_input *input = NULL;
    HW_TRY(hw_input_open(path, &input));
    struct hw_line line;
    HW_TRY(hw_line_read(input, &line));
    if (!line.next || !hw_word_is(hw_line_word(&line), MAGIC))
        return hw_line_fail(&line, "expected '" MAGIC "'");
    uint64_t version;
    HW_TRY(hw_line_count(&line, "a version", &version));
    if (version != VERSION)
        return hw_line_fail(&line, "version %" PRIu64 " needs a later hotweld", version);
    for (;;) {
        HW_TRY(hw_line_finish(&line));
        HW_TRY(hw_line_read(input, &line));
        if (!line.next)
            return NULL;
        HW_TRY(read_entry(overlay, &line));
    }
}

hw_error *hw_overlay_open(struct hw_overlay *overlay, const char *dir)
{
    HW_AUTO(free) char *resolved = realpath(dir, NULL);
    if (!resolved)
        return hw_fail_errno("%s", dir);
    overlay->name = HW_NEED(hw_arena_printf(&overlay->arena, "%s", dir));
    overlay->dir = HW_NEED(hw_arena_printf(&overlay->arena, "%s", resolved));
    const char *path = HW_NEED(hw_arena_printf(&overlay->arena, "%s" HW_OVERLAY_MANIFEST, dir));
    if (access(path, F_OK) != 0 && (errno == ENOENT || errno == ENOTDIR))
        return hw_fail(HW_ERR_FORMAT, "%s is not a directory that hotweld made: there is no %s",
                       dir, path);
    return read_manifest(overlay, path);
}

void hw_overlay_close(struct hw_overlay *overlay)
{
    hw_vec_free(&overlay->files);
    hw_vec_free(&overlay->profiles);
    hw_arena_free(&overlay->arena);
    *overlay = (struct hw_overlay){0};
}
