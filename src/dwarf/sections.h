// The DWARF sections of a file, inflated, and libdw's view of them. libdw cannot open the file
// itself: before 0.189 it knows no zstd, and before 0.191 no package of split units.
#pragma once

#include "base/buf.h"
#include "base/cursor.h"
#include "base/env.h"
#include "elf/file.h"

#include <elfutils/libdw.h>

#define HW_DWARF_SECTIONS(X)                                                                       \
    X(INFO, ".debug_info")                                                                         \
    X(LOCLISTS, ".debug_loclists")                                                                 \
    X(LOC, ".debug_loc")                                                                           \
    X(LINE, ".debug_line")                                                                         \
    X(STR, ".debug_str")                                                                           \
    X(RNGLISTS, ".debug_rnglists")                                                                 \
    X(RANGES, ".debug_ranges")                                                                     \
    X(TYPES, ".debug_types")                                                                       \
    X(ABBREV, ".debug_abbrev")                                                                     \
    X(LINE_STR, ".debug_line_str")                                                                 \
    X(STR_OFFSETS, ".debug_str_offsets")                                                           \
    X(ADDR, ".debug_addr")                                                                         \
    X(ARANGES, ".debug_aranges")                                                                   \
    X(FRAME, ".debug_frame")                                                                       \
    X(CU_INDEX, ".debug_cu_index")

// The largest come first, for the sake of threads.
enum hw_dwarf_id {
#define X(id, name) HW_DEBUG_##id,
    HW_DWARF_SECTIONS(X)
#undef X
        HW_DEBUG_COUNT
};

const char *hw_dwarf_section_name(enum hw_dwarf_id id);

enum { HW_COMPRESS_ZSTD = 2 }; // beside ELFCOMPRESS_ZLIB; newer than some <elf.h>

struct hw_dwarf_section {
    const struct hw_section *stored; // NULL if the file has none
    const uint8_t *data;
    size_t size;
    uint32_t compression; // of `stored`, or 0
    void *inflated;
};

// A zeroed one is empty.
struct hw_dwarf {
    const char *path;
    struct hw_dwarf_section at[HW_DEBUG_COUNT];
    bool is_split;        // the names of its sections end in .dwo
    struct hw_dwarf *alt; // what dwz has moved to a file that several share, or NULL

    struct hw_elf file; // unless that is borrowed
    struct hw_dwarf_view *view;
};

// Reads the sections whose bits are not in `unwanted`, from a file that it borrows or opens.
hw_error *hw_dwarf_read(struct hw_dwarf *dwarf, const struct hw_elf *elf, uint32_t unwanted,
                        const struct hw_env *env);
hw_error *hw_dwarf_open(struct hw_dwarf *dwarf, const char *path, const struct hw_env *env);
void hw_dwarf_close(struct hw_dwarf *dwarf);

// A reader for one thread, or NULL if there is nothing to read. Only one thread may make them.
Dwarf *hw_dwarf_begin(struct hw_dwarf *dwarf);
void hw_dwarf_end(const struct hw_dwarf *dwarf, Dwarf *reader);

static inline struct hw_cursor hw_dwarf_cursor(const struct hw_dwarf *dwarf, enum hw_dwarf_id id,
                                               uint64_t offset)
{
    struct hw_cursor cursor = hw_cursor_over(dwarf->at[id].data, dwarf->at[id].size);
    hw_cursor_seek(&cursor, offset);
    return cursor;
}

// Turns `contents` into those of a section with SHF_COMPRESSED.
hw_error *hw_dwarf_compress(struct hw_buf *contents, uint32_t compression);
