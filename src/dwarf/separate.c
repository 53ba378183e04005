#include "dwarf/separate.h"

#include "base/buf.h"
#include "base/cursor.h"

#include <libdeflate.h>
#include <stdio.h>
#include <sys/stat.h>

struct search {
    const struct hw_elf *elf;
    struct hw_build_id id; // that the file must have; without one, `checksum` decides
    uint32_t checksum;
    struct hw_elf *found;
};

bool hw_has_dwarf(const struct hw_elf *elf)
{
    const struct hw_section *info =
        hw_elf_section_named(elf, ".debug_info") ?: hw_elf_section_named(elf, ".zdebug_info");
    return info && info->data;
}

hw_error *hw_debug_file_open(const char *path, struct hw_elf *file)
{
    file->may_be_object = true;
    return hw_elf_open(HW_NEED(hw_arena_string(&file->arena, path, strlen(path))), file);
}

struct hw_debug_path hw_debug_path(const struct hw_build_id *id)
{
    struct hw_debug_path path;
    struct hw_build_id_text hex = hw_build_id_text(id);
    snprintf(path.text, sizeof path.text, HW_DEBUG_FOLDER "/.build-id/%.2s/%.126s.debug", hex.text,
             hex.text + 2);
    return path;
}

static bool is_wanted(const struct search *search, const struct hw_elf *file)
{
    if (!hw_has_dwarf(file) && !hw_elf_section_named(file, ".debug_str") &&
        (!hw_elf_section_of_type(file, SHT_SYMTAB) || file->size == search->elf->size))
        return false; // a stripped file can link to its own name
    return search->id.size ? memcmp(&file->build_id, &search->id, sizeof search->id) == 0
                           : libdeflate_crc32(0, file->image, file->size) == search->checksum;
}

// Tries the path that `size` bytes of `start`, then `middle` and then `end` make.
static bool try_path(const struct search *search, const char *start, size_t size,
                     const char *middle, const char *end)
{
    HW_SCOPED(hw_buf_free) struct hw_buf path = {0};
    hw_buf_printf(&path, "%.*s%s%s", (int)size, start, middle, end);
    struct stat status;
    if (stat(hw_buf_text(&path), &status) != 0 || !S_ISREG(status.st_mode))
        return false;
    HW_AUTO(hw_error_free) hw_error *error = hw_debug_file_open(hw_buf_text(&path), search->found);
    if (!error && is_wanted(search, search->found))
        return true;
    hw_elf_close(search->found);
    return false;
}

// Any folder above the file may be the root of its system: a container's, or an unpacked one.
static bool try_roots(const struct search *search, const char *path, const char *absolute)
{
    for (const char *slash = path; (slash = strchr(slash, '/')); slash++)
        if (try_path(search, path, (size_t)(slash - path), absolute, ""))
            return true;
    return false;
}

static bool try_absolute(const struct search *search, const char *real, const char *absolute)
{
    return try_roots(search, real, absolute) || try_roots(search, search->elf->path, absolute);
}

static bool try_build_id(const struct search *search, const char *real)
{
    return search->id.size && try_absolute(search, real, hw_debug_path(&search->id).text);
}

static size_t folder_size(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? (size_t)(slash + 1 - path) : 0;
}

static bool try_link(const struct search *search, const char *path, const char *name)
{
    size_t size = folder_size(path);
    HW_SCOPED(hw_buf_free) struct hw_buf mirror = {0};
    hw_buf_printf(&mirror, HW_DEBUG_FOLDER "%.*s", (int)size, path);
    return try_path(search, path, size, "", name) ||
           try_path(search, path, size, ".debug/", name) ||
           try_path(search, "", 0, hw_buf_text(&mirror), name);
}

static struct hw_cursor link_in(const struct hw_elf *elf, const char *name)
{
    const struct hw_section *link = hw_elf_section_named(elf, name);
    return link ? hw_cursor_over(link->data, link->size) : (struct hw_cursor){0};
}

bool hw_find_debug_file(const struct hw_elf *elf, struct hw_elf *file)
{
    struct hw_cursor link = link_in(elf, HW_DEBUG_LINK);
    const char *name = hw_cursor_string(&link);
    hw_cursor_seek(&link, hw_align_up(link.offset, 4));
    const struct search search = {elf, elf->build_id, hw_cursor_u32(&link), file};
    HW_AUTO(free) char *real = realpath(elf->path, NULL);
    return real &&
           (try_build_id(&search, real) || (!link.failed && (try_link(&search, real, name) ||
                                                             try_link(&search, elf->path, name))));
}

bool hw_find_alt_file(const struct hw_elf *elf, struct hw_elf *file)
{
    struct hw_cursor link = link_in(elf, HW_ALT_LINK);
    const char *name = hw_cursor_string(&link);
    size_t size = hw_cursor_left(&link);
    if (size == 0 || size > HW_MAX_BUILD_ID)
        return false;
    struct search search = {elf, {.size = (uint8_t)size}, .found = file};
    memcpy(search.id.bytes, link.data + link.offset, size);
    HW_AUTO(free) char *real = realpath(elf->path, NULL);
    return real && ((name[0] == '/' ? try_absolute(&search, real, name)
                                    : try_path(&search, real, folder_size(real), "", name)) ||
                    try_build_id(&search, real));
}
