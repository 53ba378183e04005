#include "dwarf/lists.h"

#include <dwarf.h>

enum { LLE_GNU_VIEW_PAIR = 9 };

static uint64_t read_offset(const struct hw_unit_tables *tables, struct hw_cursor *cursor)
{
    return tables->offset_size == 8 ? hw_cursor_u64(cursor) : hw_cursor_u32(cursor);
}

uint64_t hw_attribute_offset(const struct hw_unit_tables *tables, Dwarf_Attribute *attribute)
{
    if (!attribute)
        return 0;
    uintptr_t at = (uintptr_t)attribute->valp - (uintptr_t)tables->own->at[HW_DEBUG_INFO].data;
    struct hw_cursor value = hw_dwarf_cursor(tables->own, HW_DEBUG_INFO, at);
    return read_offset(tables, &value);
}

uint64_t hw_indexed_address(const struct hw_unit_tables *tables, uint64_t index)
{
    struct hw_cursor entry =
        hw_dwarf_cursor(tables->program, HW_DEBUG_ADDR, tables->addresses + index * 8);
    return hw_cursor_u64(&entry);
}

uint64_t hw_attribute_address(const struct hw_unit_tables *tables, Dwarf_Attribute *attribute)
{
    Dwarf_Word value;
    if (attribute && attribute->form == DW_FORM_addr)
        return dwarf_formaddr(attribute, &value) == 0 ? value : 0;
    return dwarf_formudata(attribute, &value) == 0 ? hw_indexed_address(tables, value) : 0;
}

struct hw_unit_tables hw_unit_tables_of(const struct hw_dwarf *dwarf, Dwarf_Die *unit)
{
    struct hw_unit_tables tables = {dwarf, dwarf};
    Dwarf_Attribute at;
    dwarf_cu_info(unit->cu, &tables.version, NULL, NULL, NULL, NULL, NULL, &tables.offset_size);
    tables.addresses =
        hw_attribute_offset(&tables, dwarf_attr(unit, DW_AT_addr_base, &at)
                                         ?: dwarf_attr(unit, DW_AT_GNU_addr_base, &at));
    tables.range_lists = hw_attribute_offset(&tables, dwarf_attr(unit, DW_AT_rnglists_base, &at));
    tables.location_lists =
        hw_attribute_offset(&tables, dwarf_attr(unit, DW_AT_loclists_base, &at));
    tables.base_address = hw_attribute_address(&tables, dwarf_attr(unit, DW_AT_low_pc, &at));
    return tables;
}

struct hw_unit_tables hw_split_tables_of(const struct hw_dwarf *dwarf, Dwarf_Die *skeleton,
                                         const struct hw_dwarf *split)
{
    struct hw_unit_tables tables = hw_unit_tables_of(dwarf, skeleton);
    Dwarf_Attribute at;
    tables.location_lists = tables.offset_size == 8 ? 20 : 12; // the size of a header
    tables.range_lists =
        tables.version >= 5
            ? tables.location_lists
            : hw_attribute_offset(&tables, dwarf_attr(skeleton, DW_AT_GNU_ranges_base, &at));
    tables.own = split;
    return tables;
}

struct hw_list hw_list_of(const struct hw_unit_tables *tables, Dwarf_Attribute *attribute)
{
    bool is_ranges = attribute->code == DW_AT_ranges;
    struct hw_list list = {tables, .base = tables->base_address, .has_expressions = !is_ranges};
    uint64_t offset = hw_attribute_offset(tables, attribute);
    if (tables->version < 5) {
        list.cursor = is_ranges ? hw_dwarf_cursor(tables->program, HW_DEBUG_RANGES,
                                                  tables->range_lists + offset)
                                : hw_dwarf_cursor(tables->own, HW_DEBUG_LOC, offset);
        return list;
    }
    list.cursor =
        hw_dwarf_cursor(tables->own, is_ranges ? HW_DEBUG_RNGLISTS : HW_DEBUG_LOCLISTS, 0);
    if (attribute->form == DW_FORM_rnglistx || attribute->form == DW_FORM_loclistx) {
        uint64_t base = is_ranges ? tables->range_lists : tables->location_lists;
        list.cursor.failed |= dwarf_formudata(attribute, &offset) != 0;
        hw_cursor_seek(&list.cursor, base + offset * tables->offset_size);
        offset = base + read_offset(tables, &list.cursor);
    }
    hw_cursor_seek(&list.cursor, offset);
    return list;
}

// These two read one entry up to its expression, and return the DW_LLE_ kind that it amounts to.

static uint8_t read_pair(struct hw_list *list)
{
    uint64_t start = hw_cursor_u64(&list->cursor), end = hw_cursor_u64(&list->cursor);
    if (start == UINT64_MAX) {
        list->base = end;
        return DW_LLE_base_address;
    }
    list->span = (struct hw_span){list->base + start, list->base + end};
    return start || end ? DW_LLE_offset_pair : DW_LLE_end_of_list;
}

static uint8_t read_tagged(struct hw_list *list)
{
    struct hw_cursor *cursor = &list->cursor;
    struct hw_span *span = &list->span;
    uint8_t kind = hw_cursor_u8(cursor);
    kind += !list->has_expressions && kind >= DW_RLE_base_address;
    switch (kind) {
    case DW_LLE_end_of_list:
        break;
    case DW_LLE_base_addressx:
        list->base = hw_indexed_address(list->tables, hw_cursor_uleb(cursor));
        return DW_LLE_base_address;
    case DW_LLE_base_address:
        list->base = hw_cursor_u64(cursor);
        break;
    case DW_LLE_startx_endx:
        span->start = hw_indexed_address(list->tables, hw_cursor_uleb(cursor));
        span->end = hw_indexed_address(list->tables, hw_cursor_uleb(cursor));
        break;
    case DW_LLE_startx_length:
        span->start = hw_indexed_address(list->tables, hw_cursor_uleb(cursor));
        span->end = span->start +
                    (list->tables->version < 5 ? hw_cursor_u32(cursor) : hw_cursor_uleb(cursor));
        break;
    case DW_LLE_offset_pair:
    case LLE_GNU_VIEW_PAIR:
        span->start = list->base + hw_cursor_uleb(cursor);
        span->end = list->base + hw_cursor_uleb(cursor);
        return kind == DW_LLE_offset_pair ? kind : DW_LLE_base_address;
    case DW_LLE_start_end:
    case DW_LLE_start_length:
        span->start = hw_cursor_u64(cursor);
        span->end =
            kind == DW_LLE_start_end ? hw_cursor_u64(cursor) : span->start + hw_cursor_uleb(cursor);
        break;
    default:
        cursor->failed = true;
    }
    return kind;
}

bool hw_list_next(struct hw_list *list)
{
    struct hw_cursor *cursor = &list->cursor;
    bool is_old = list->tables->version < 5;
    bool is_tagged = !is_old || (list->has_expressions && list->tables->own->is_split);
    uint8_t kind;
    do
        kind = is_tagged ? read_tagged(list) : read_pair(list);
    while (kind == DW_LLE_base_address && !cursor->failed);
    if (kind != DW_LLE_end_of_list && list->has_expressions)
        list->expression =
            hw_cursor_take(cursor, is_old ? hw_cursor_u16(cursor) : hw_cursor_uleb(cursor));
    return kind != DW_LLE_end_of_list && !cursor->failed;
}

// Linkers leave discarded code at address 0 or 1, or at the very end.
static hw_error *add_span(hw_span_vec *spans, struct hw_span span)
{
    return span.start > 1 && span.start < span.end ? hw_vec_push(spans, span) : NULL;
}

hw_error *hw_die_spans(const struct hw_unit_tables *tables, Dwarf_Die *die, hw_span_vec *spans)
{
    Dwarf_Attribute attribute;
    spans->count = 0;
    if (dwarf_attr(die, DW_AT_ranges, &attribute)) {
        struct hw_list list = hw_list_of(tables, &attribute);
        while (hw_list_next(&list))
            HW_TRY(add_span(spans, list.span));
        return list.cursor.failed ? hw_die_damaged(die, "has a damaged range list") : NULL;
    }
    struct hw_span span = {hw_attribute_address(tables, dwarf_attr(die, DW_AT_low_pc, &attribute))};
    if (!dwarf_attr(die, DW_AT_high_pc, &attribute))
        return NULL;
    if (hw_is_address_form(attribute.form))
        span.end = hw_attribute_address(tables, &attribute);
    else if (dwarf_formudata(&attribute, &span.end) == 0)
        span.end += span.start;
    return add_span(spans, span);
}

bool hw_is_address_form(unsigned form)
{
    return form == DW_FORM_addr || form == DW_FORM_addrx || form == DW_FORM_GNU_addr_index ||
           (form >= DW_FORM_addrx1 && form <= DW_FORM_addrx4);
}

hw_error *hw_die_damaged(Dwarf_Die *die, const char *what)
{
    return hw_fail(HW_ERR_FORMAT, "the entry at 0x%" PRIx64 " %s", dwarf_dieoffset(die), what);
}
