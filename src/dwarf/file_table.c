#include "dwarf/file_table.h"

#include "dwarf/line_program.h"

#include <dwarf.h>

struct reader {
    const struct hw_dwarf *dwarf;
    struct hw_cursor cursor;
    bool is_64_bit;
};

static const char *read_string(struct reader *reader, uint64_t form)
{
    struct hw_cursor *cursor = &reader->cursor;
    if (form == DW_FORM_string)
        return hw_cursor_string(cursor);
    struct hw_cursor text =
        hw_dwarf_cursor(reader->dwarf, form == DW_FORM_strp ? HW_DEBUG_STR : HW_DEBUG_LINE_STR,
                        reader->is_64_bit ? hw_cursor_u64(cursor) : hw_cursor_u32(cursor));
    const char *string = hw_cursor_string(&text);
    cursor->failed |= text.failed;
    return string;
}

static uint64_t read_number(struct hw_cursor *cursor, uint64_t form)
{
    if (form == DW_FORM_udata)
        return hw_cursor_uleb(cursor);
    if (form == DW_FORM_data1 || form == DW_FORM_data2)
        return form == DW_FORM_data1 ? hw_cursor_u8(cursor) : hw_cursor_u16(cursor);
    cursor->failed |= form != DW_FORM_data16;
    hw_cursor_bytes(cursor, 16); // a checksum
    return 0;
}

static hw_error *read_described(struct reader *reader, hw_file_entry_vec *entries)
{
    struct hw_cursor *cursor = &reader->cursor;
    uint8_t field_count = hw_cursor_u8(cursor);
    const struct hw_cursor format = *cursor;
    for (unsigned i = 0; i < 2U * field_count; i++)
        hw_cursor_uleb(cursor);
    for (uint64_t count = hw_cursor_uleb(cursor); count > 0 && field_count; count--) {
        struct hw_cursor fields = format;
        struct hw_file_entry entry = {""};
        for (unsigned i = 0; i < field_count; i++) {
            uint64_t content = hw_cursor_uleb(&fields), form = hw_cursor_uleb(&fields);
            bool is_string =
                form == DW_FORM_string || form == DW_FORM_strp || form == DW_FORM_line_strp;
            const char *string = is_string ? read_string(reader, form) : "";
            uint64_t number = is_string ? 0 : read_number(cursor, form);
            entry.name = content == DW_LNCT_path ? string : entry.name;
            entry.folder = content == DW_LNCT_directory_index ? number : entry.folder;
        }
        if (cursor->failed)
            break;
        HW_TRY(hw_vec_push(entries, entry));
    }
    return NULL;
}

hw_error *hw_file_table_read(struct hw_file_table *table, const struct hw_dwarf *dwarf,
                             uint64_t offset, const char *compiled_in)
{
    const struct hw_dwarf_section *section = &dwarf->at[HW_DEBUG_LINE];
    struct hw_line_program program = hw_line_program_at(section->data, section->size, offset);
    if (program.code.failed)
        return NULL;
    size_t start = (size_t)(program.operand_counts - section->data) + program.opcode_base - 1;
    struct reader reader = {dwarf, {section->data, start, program.code.offset}, program.is_64_bit};
    if (program.version >= 5) {
        HW_TRY(read_described(&reader, &table->folders));
        return read_described(&reader, &table->files);
    }
    for (const char *name = compiled_in; *name || !table->folders.count;
         name = hw_cursor_string(&reader.cursor))
        HW_TRY(hw_vec_push(&table->folders, {name}));
    HW_TRY(hw_vec_push(&table->files, {0}));
    for (const char *name; *(name = hw_cursor_string(&reader.cursor));) {
        HW_TRY(hw_vec_push(&table->files, {name, hw_cursor_uleb(&reader.cursor)}));
        hw_cursor_uleb(&reader.cursor); // its time and its size
        hw_cursor_uleb(&reader.cursor);
    }
    return NULL;
}

void hw_file_table_free(struct hw_file_table *table)
{
    hw_vec_free(&table->folders);
    hw_vec_free(&table->files);
}
