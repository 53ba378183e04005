#include "dwarf/sections.h"

#include "dwarf/separate.h"

#include <libdeflate.h>
#include <stdio.h>
#include <zstd.h>

enum { FASTEST = 1, NAME_SIZE = 32 };

// An ELF file in memory whose sections are a byte each, until libelf is told of the real ones.
struct hw_dwarf_view {
    Elf64_Ehdr header;
    Elf64_Shdr sections[HW_DEBUG_COUNT + 2];
    char names[HW_DEBUG_COUNT + 1][NAME_SIZE];
    Elf *elf;
};

const char *hw_dwarf_section_name(enum hw_dwarf_id id)
{
    static const char *const names[] = {HW_DWARF_SECTIONS(HW_TEXT_OF)};
    return names[id];
}

// gcc gives each type unit of a .dwo file a section of its own, before that of the code.
static void find_sections(struct hw_dwarf *dwarf, const struct hw_elf *elf, uint32_t unwanted)
{
    HW_EACH_OF (section, elf->sections, elf->section_count) {
        const char *name = strstr(section->name, "debug_");
        if (!section->data || section->header->sh_type != SHT_PROGBITS ||
            section->header->sh_flags & SHF_ALLOC ||
            (name != section->name + 1 && !hw_starts_with(section->name, ".zd")))
            continue;
        for (enum hw_dwarf_id id = 0; name && id < HW_DEBUG_COUNT; id++) {
            const char *known = hw_dwarf_section_name(id) + 1;
            if (unwanted >> id & 1 || !hw_starts_with(name, known))
                continue;
            const char *suffix = name + strlen(known);
            if (!*suffix || (dwarf->is_split && strcmp(suffix, ".dwo") == 0))
                dwarf->at[id] = (struct hw_dwarf_section){section, section->data, section->size};
        }
    }
}

static bool inflate(struct hw_dwarf_section *section, const void *stored, size_t size)
{
    if (section->compression == HW_COMPRESS_ZSTD)
        return ZSTD_decompress(section->inflated, section->size, stored, size) == section->size;
    struct libdeflate_decompressor *zlib = libdeflate_alloc_decompressor();
    bool is_whole = zlib && section->compression == ELFCOMPRESS_ZLIB &&
                    libdeflate_zlib_decompress(zlib, stored, size, section->inflated, section->size,
                                               NULL) == LIBDEFLATE_SUCCESS;
    libdeflate_free_decompressor(zlib);
    return is_whole;
}

static hw_error *inflate_section(void *context, size_t id, HW_UNUSED unsigned worker)
{
    struct hw_dwarf *dwarf = context;
    struct hw_dwarf_section *section = &dwarf->at[id];
    struct hw_cursor stored = hw_cursor_over(section->data, section->size);
    if (section->stored && section->stored->header->sh_flags & SHF_COMPRESSED) {
        section->compression = (uint32_t)hw_cursor_u64(&stored);
        section->size = hw_cursor_u64(&stored);
        hw_cursor_u64(&stored); // the alignment
    } else if (section->stored && section->stored->name[1] == 'z') {
        section->compression = ELFCOMPRESS_ZLIB;
        hw_cursor_bytes(&stored, strlen("ZLIB"));
        section->size = __builtin_bswap64(hw_cursor_u64(&stored));
    } else {
        return NULL;
    }
    size_t size = hw_cursor_left(&stored);
    if (section->size >> 16 < size) // more than either format can shrink
        section->data = section->inflated = HW_NEED(malloc(section->size + 1));
    if (!section->inflated || !inflate(section, stored.data + stored.offset, size))
        return hw_fail(HW_ERR_FORMAT, "%s: %s is damaged, or compressed in an unknown way",
                       dwarf->path, section->stored->name);
    return NULL;
}

static hw_error *read_sections(struct hw_dwarf *dwarf, const struct hw_elf *elf, uint32_t unwanted,
                               const struct hw_env *env)
{
    dwarf->path = elf->path;
    dwarf->is_split = hw_elf_section_named(elf, ".debug_info.dwo");
    find_sections(dwarf, elf, unwanted);
    return hw_parallel_for(env, HW_DEBUG_COUNT, inflate_section, dwarf);
}

hw_error *hw_dwarf_read(struct hw_dwarf *dwarf, const struct hw_elf *elf, uint32_t unwanted,
                        const struct hw_env *env)
{
    HW_TRY(read_sections(dwarf, elf, unwanted, env));
    HW_SCOPED(hw_elf_close) struct hw_elf alt = {0};
    if (!hw_find_alt_file(elf, &alt))
        return NULL;
    dwarf->alt = HW_NEED(calloc(1, sizeof *dwarf->alt));
    dwarf->alt->file = alt;
    alt = (struct hw_elf){0};
    return read_sections(dwarf->alt, &dwarf->alt->file, unwanted, env);
}

hw_error *hw_dwarf_open(struct hw_dwarf *dwarf, const char *path, const struct hw_env *env)
{
    HW_TRY(hw_debug_file_open(path, &dwarf->file));
    return read_sections(dwarf, &dwarf->file, 0, env);
}

void hw_dwarf_close(struct hw_dwarf *dwarf)
{
    if (dwarf->view)
        elf_end(dwarf->view->elf);
    free(dwarf->view);
    if (dwarf->alt)
        hw_dwarf_close(dwarf->alt);
    free(dwarf->alt);
    HW_EACH_OF (section, dwarf->at, HW_DEBUG_COUNT)
        free(section->inflated);
    hw_elf_close(&dwarf->file);
    *dwarf = (struct hw_dwarf){0};
}

static struct hw_dwarf_view *make_view(const struct hw_dwarf *dwarf)
{
    struct hw_dwarf_view *view = calloc(1, sizeof *view);
    if (!view)
        return NULL;
    view->header = (Elf64_Ehdr){
        {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        ET_DYN,
        .e_shoff = offsetof(struct hw_dwarf_view, sections),
        .e_shentsize = sizeof(Elf64_Shdr),
        .e_shnum = HW_COUNT(view->sections),
        .e_shstrndx = 1,
    };
    view->sections[1] = (Elf64_Shdr){
        0, SHT_STRTAB, .sh_offset = offsetof(struct hw_dwarf_view, names), sizeof view->names};
    for (uint32_t id = 0; id < HW_DEBUG_COUNT; id++) {
        if (dwarf->at[id].size && id != HW_DEBUG_CU_INDEX)
            view->sections[2 + id] = (Elf64_Shdr){(1 + id) * NAME_SIZE, SHT_PROGBITS, .sh_size = 1};
        snprintf(view->names[1 + id], NAME_SIZE, "%s%s", hw_dwarf_section_name(id),
                 dwarf->is_split ? ".dwo" : "");
    }
    elf_version(EV_CURRENT);
    view->elf = elf_memory((char *)view, sizeof *view);
    for (uint32_t id = 0; id < HW_DEBUG_COUNT; id++) {
        Elf_Data *data = elf_getdata(elf_getscn(view->elf, 2 + id), NULL);
        if (data) {
            data->d_buf = (void *)dwarf->at[id].data;
            data->d_size = dwarf->at[id].size;
        }
    }
    return view;
}

Dwarf *hw_dwarf_begin(struct hw_dwarf *dwarf)
{
    dwarf->view = dwarf->view ?: make_view(dwarf);
    Dwarf *reader = dwarf->view ? dwarf_begin_elf(dwarf->view->elf, DWARF_C_READ, NULL) : NULL;
    if (reader && dwarf->alt)
        dwarf_setalt(reader, hw_dwarf_begin(dwarf->alt));
    return reader;
}

void hw_dwarf_end(const struct hw_dwarf *dwarf, Dwarf *reader)
{
    if (reader && dwarf->alt)
        dwarf_end(dwarf_getalt(reader));
    dwarf_end(reader);
}

// Returns 0 if memory ran out.
static size_t deflate(const struct hw_buf *contents, uint32_t compression, void *room, size_t size)
{
    if (compression == HW_COMPRESS_ZSTD) {
        size = ZSTD_compress(room, size, contents->data, contents->size, FASTEST);
        return ZSTD_isError(size) ? 0 : size;
    }
    struct libdeflate_compressor *zlib = libdeflate_alloc_compressor(FASTEST);
    size = zlib ? libdeflate_zlib_compress(zlib, contents->data, contents->size, room, size) : 0;
    libdeflate_free_compressor(zlib);
    return size;
}

hw_error *hw_dwarf_compress(struct hw_buf *contents, uint32_t compression)
{
    HW_TRY(hw_buf_check(contents));
    HW_SCOPED(hw_buf_free) struct hw_buf out = {0};
    size_t bound = ZSTD_compressBound(contents->size) + 1024; // which zlib is within too
    hw_buf_put(&out, &(Elf64_Chdr){compression, 0, contents->size, 1}, sizeof(Elf64_Chdr));
    size_t size = deflate(contents, compression, HW_NEED(hw_buf_room(&out, bound)), bound);
    if (size == 0)
        return hw_out_of_memory();
    out.size += size;
    hw_buf_free(contents);
    *contents = out;
    out = (struct hw_buf){0};
    return NULL;
}
