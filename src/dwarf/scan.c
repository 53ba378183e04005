#include "dwarf/scan.h"

#include <dwarf.h>

// A value whose size has to be read, and the bytes before it whose size is known.
struct hw_die_field {
    uint32_t lead, form;
};

enum { VARIES = UINT8_MAX };

static unsigned size_of(const struct hw_die_scan *scan, unsigned form)
{
    switch (form) {
    case DW_FORM_flag_present:
    case DW_FORM_implicit_const:
        return 0;
    case DW_FORM_data1:
    case DW_FORM_ref1:
    case DW_FORM_flag:
        return 1;
    case DW_FORM_data2:
    case DW_FORM_ref2:
        return 2;
    case DW_FORM_data4:
    case DW_FORM_ref4:
    case DW_FORM_ref_sup4:
        return 4;
    case DW_FORM_data8:
    case DW_FORM_ref8:
    case DW_FORM_ref_sup8:
    case DW_FORM_ref_sig8:
        return 8;
    case DW_FORM_data16:
        return 16;
    case DW_FORM_strx1 ... DW_FORM_addrx4:
        return (form - DW_FORM_strx1) % 4 + 1;
    case DW_FORM_addr:
        return scan->address_size;
    case DW_FORM_ref_addr:
        return scan->version == 2 ? scan->address_size : scan->offset_size;
    case DW_FORM_strp:
    case DW_FORM_line_strp:
    case DW_FORM_strp_sup:
    case DW_FORM_sec_offset:
    case DW_FORM_GNU_ref_alt:
    case DW_FORM_GNU_strp_alt:
        return scan->offset_size;
    default:
        return VARIES;
    }
}

// The size of what is left of a value, once all that tells this size has been read.
static uint64_t read_size(struct hw_die_scan *scan, uint64_t form)
{
    struct hw_cursor *rest = &scan->rest;
    while (form == DW_FORM_indirect)
        form = hw_cursor_uleb(rest);
    switch (form) {
    case DW_FORM_exprloc:
    case DW_FORM_block:
        return hw_cursor_uleb(rest);
    case DW_FORM_block1:
        return hw_cursor_u8(rest);
    case DW_FORM_block2:
        return hw_cursor_u16(rest);
    case DW_FORM_block4:
        return hw_cursor_u32(rest);
    case DW_FORM_string:
        return hw_cursor_string(rest), 0;
    case DW_FORM_sdata:
    case DW_FORM_udata:
    case DW_FORM_ref_udata:
    case DW_FORM_strx:
    case DW_FORM_addrx:
    case DW_FORM_loclistx:
    case DW_FORM_rnglistx:
    case DW_FORM_GNU_addr_index:
    case DW_FORM_GNU_str_index:
        return hw_cursor_uleb(rest), 0;
    default:
        return size_of(scan, (unsigned)form) == VARIES ? UINT64_MAX : size_of(scan, (unsigned)form);
    }
}

// From the entry at hand.
static hw_error *learn_shape(struct hw_die_scan *scan)
{
    Dwarf_Die *die = &scan->die;
    struct hw_die_shape shape = {dwarf_tag(die), .first_field = (uint32_t)scan->fields.count};
    if (shape.tag <= 0)
        return hw_die_damaged(die, "is damaged");
    shape.has_children = dwarf_haschildren(die) > 0;
    unsigned name, form;
    for (size_t i = 0; dwarf_getabbrevattr(die->abbrev, i, &name, &form, NULL) == 0; i++) {
        shape.has_name |= name == DW_AT_name;
        shape.has_code |= name == DW_AT_low_pc || name == DW_AT_ranges;
        shape.has_location |= name == DW_AT_location;
        if (size_of(scan, form) != VARIES) {
            shape.tail += size_of(scan, form);
            continue;
        }
        HW_TRY(hw_vec_push(&scan->fields, {shape.tail, form}));
        shape.field_count++;
        shape.tail = 0;
    }
    return hw_vec_push(&scan->shapes, shape);
}

hw_error *hw_die_scan_begin(struct hw_die_scan *scan, const struct hw_dwarf *file, Dwarf_Die *root)
{
    scan->die = *root;
    dwarf_cu_info(root->cu, &scan->version, NULL, NULL, NULL, NULL, &scan->address_size,
                  &scan->offset_size);
    uintptr_t offset = (uintptr_t)root->addr - (uintptr_t)file->at[HW_DEBUG_INFO].data;
    enum hw_dwarf_id id = offset < file->at[HW_DEBUG_INFO].size ? HW_DEBUG_INFO : HW_DEBUG_TYPES;
    offset = (uintptr_t)root->addr - (uintptr_t)file->at[id].data;
    struct hw_cursor unit = hw_dwarf_cursor(file, id, offset - dwarf_cuoffset(root));
    uint64_t length = hw_cursor_u32(&unit);
    scan->rest = hw_cursor_take(&unit, scan->offset_size == 8 ? hw_cursor_u64(&unit) : length);
    hw_cursor_seek(&scan->rest, offset);
    HW_TRY(hw_vec_push(&scan->shapes, {0}));
    return hw_cursor_left(&scan->rest) ? NULL : hw_die_damaged(root, "is in a damaged unit");
}

static hw_error *find_shape(struct hw_die_scan *scan, uint64_t code, uint32_t *index)
{
    *index = (uint32_t)scan->shapes.count;
    HW_TRY(hw_map_add(&scan->shape_of, code, index));
    if (code < HW_COUNT(scan->shape_of_small))
        scan->shape_of_small[code] = *index;
    return *index == scan->shapes.count ? learn_shape(scan) : NULL;
}

hw_error *hw_die_scan_next(struct hw_die_scan *scan)
{
    struct hw_cursor *rest = &scan->rest;
    scan->die = (Dwarf_Die){(void *)(rest->data + rest->offset), scan->die.cu};
    uint64_t code = hw_cursor_uleb(rest);
    uint32_t index = code < HW_COUNT(scan->shape_of_small) ? scan->shape_of_small[code] : 0;
    if (code && !index)
        HW_TRY(find_shape(scan, code, &index));
    const struct hw_die_shape *shape = scan->shape = &scan->shapes.at[index];
    for (uint32_t i = 0; i < shape->field_count; i++) {
        const struct hw_die_field *field = &scan->fields.at[shape->first_field + i];
        hw_cursor_bytes(rest, field->lead);
        hw_cursor_bytes(rest, read_size(scan, field->form));
    }
    hw_cursor_bytes(rest, shape->tail);
    return rest->failed ? hw_die_damaged(&scan->die, "is damaged, or of a form that is not handled")
                        : NULL;
}

void hw_die_scan_free(struct hw_die_scan *scan)
{
    hw_vec_free(&scan->shapes);
    hw_vec_free(&scan->fields);
    hw_map_free(&scan->shape_of);
}
