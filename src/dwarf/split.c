#include "dwarf/split.h"

#include <dwarf.h>

static const char *string_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr(die, name, &attribute));
}

const char *hw_split_name(Dwarf_Die *unit)
{
    return string_of(unit, DW_AT_dwo_name) ?: string_of(unit, DW_AT_GNU_dwo_name);
}

static uint64_t id_of(Dwarf_CU *unit)
{
    uint64_t id = 0;
    dwarf_cu_info(unit, NULL, NULL, NULL, NULL, &id, NULL, NULL);
    return id;
}

static enum hw_dwarf_id section_of_column(uint32_t column, uint32_t version)
{
    switch (column) {
    case DW_SECT_INFO:
        return HW_DEBUG_INFO;
    case DW_SECT_ABBREV:
        return HW_DEBUG_ABBREV;
    case DW_SECT_LOCLISTS:
        return version >= 5 ? HW_DEBUG_LOCLISTS : HW_DEBUG_LOC;
    case DW_SECT_STR_OFFSETS:
        return HW_DEBUG_STR_OFFSETS;
    default:
        return column == DW_SECT_RNGLISTS && version >= 5 ? HW_DEBUG_RNGLISTS : HW_DEBUG_COUNT;
    }
}

static uint32_t word_at(struct hw_cursor *index, uint64_t offset)
{
    hw_cursor_seek(index, offset);
    return hw_cursor_u32(index);
}

// Makes `part` see only one unit's share of each section, as its .dwo file had it.
static void cut_from_package(struct hw_dwarf *part, const struct hw_dwarf *package, uint64_t id)
{
    struct hw_cursor index = hw_dwarf_cursor(package, HW_DEBUG_CU_INDEX, 0);
    uint64_t version = hw_cursor_u32(&index), columns = hw_cursor_u32(&index);
    uint64_t units = hw_cursor_u32(&index), slots = hw_cursor_u32(&index);
    uint64_t rows = index.offset + 8 * slots, offsets = rows + 4 * slots, row = 0;
    for (uint64_t slot = 0; slot < slots && !row && !index.failed; slot++)
        if (hw_cursor_u64(&index) == id)
            row = word_at(&index, rows + 4 * slot);
    *part = (struct hw_dwarf){package->path, .is_split = true};
    for (uint64_t column = 0; row && column < columns && !index.failed; column++) {
        enum hw_dwarf_id section =
            section_of_column(word_at(&index, offsets + 4 * column), (uint32_t)version);
        if (section == HW_DEBUG_COUNT)
            continue;
        uint64_t cell = offsets + 4 * (row * columns + column);
        struct hw_cursor share = hw_dwarf_cursor(package, section, word_at(&index, cell));
        uint32_t size = word_at(&index, cell + 4 * units * columns);
        part->at[section].data = hw_cursor_bytes(&share, size);
        part->at[section].size = share.failed ? 0 : size;
    }
    part->at[HW_DEBUG_STR].data = package->at[HW_DEBUG_STR].data;
    part->at[HW_DEBUG_STR].size = package->at[HW_DEBUG_STR].size;
}

static bool find_root(struct hw_split_unit *unit, uint64_t id)
{
    unit->reader = hw_dwarf_begin(&unit->dwarf);
    for (Dwarf_CU *at = NULL;
         dwarf_get_units(unit->reader, at, &at, NULL, NULL, &unit->root, NULL) == 0;)
        if (id_of(at) == id)
            return true;
    hw_split_unit_close(unit);
    return false;
}

static bool try_file(struct hw_split_unit *unit, uint64_t id, const char *folder, size_t size,
                     const char *name)
{
    HW_SCOPED(hw_buf_free) struct hw_buf path = {0};
    hw_buf_printf(&path, "%.*s%s%s", (int)size, folder, size ? "/" : "", name);
    HW_AUTO(hw_error_free)
    hw_error *error = hw_dwarf_open(&unit->dwarf, hw_buf_text(&path), &(struct hw_env){0});
    if (error)
        hw_split_unit_close(unit);
    return !error && find_root(unit, id);
}

hw_error *hw_split_unit_open(struct hw_split_unit *unit, Dwarf_Die *skeleton,
                             const struct hw_dwarf *package, const char *program)
{
    const char *name = hw_split_name(skeleton), *slash = strrchr(program, '/');
    const char *folder = name[0] == '/' ? "" : string_of(skeleton, DW_AT_comp_dir) ?: "";
    size_t beside = slash ? (size_t)(slash + 1 - program) : 0;
    uint64_t id = id_of(skeleton->cu);
    cut_from_package(&unit->dwarf, package, id);
    if (find_root(unit, id) || try_file(unit, id, folder, strlen(folder), name) ||
        try_file(unit, id, program, beside, name) ||
        try_file(unit, id, program, beside, basename(name)))
        return NULL;
    return hw_fail(HW_ERR_MISMATCH, "its entries are in %s, which is missing or of another build",
                   name);
}

void hw_split_unit_close(struct hw_split_unit *unit)
{
    hw_dwarf_end(&unit->dwarf, HW_TAKE(unit->reader));
    hw_dwarf_close(&unit->dwarf);
}
