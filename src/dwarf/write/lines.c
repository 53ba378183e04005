#include "dwarf/write/lines.h"

#include <dwarf.h>

enum { LINE_BASE = -5, LINE_RANGE = 14, OPCODE_BASE = 13 };

static void put_string(struct hw_buf *out, const char *text)
{
    hw_buf_put(out, text, strlen(text) + 1);
}

hw_error *hw_line_writer_add_file(struct hw_line_writer *writer, const char *folder,
                                  const char *name, uint32_t *number)
{
    uint32_t index = HW_NONE;
    if (folder && *folder)
        HW_TRY(hw_strings_add(&writer->folders, folder, strlen(folder), &index));
    put_string(&writer->files, *name ? name : "?"); // an empty one would end the list
    hw_buf_uleb(&writer->files, index + 1);
    hw_buf_fill(&writer->files, 0, writer->version < 5 ? 2 : 0); // its time and its size
    *number = writer->file_count++ + (writer->version < 5);
    return NULL;
}

static void put_extended(struct hw_buf *code, uint8_t opcode, uint8_t size)
{
    hw_buf_put(code, (uint8_t[]){0, size + 1, opcode}, 3);
}

static void put_with_number(struct hw_buf *code, char opcode, uint64_t number)
{
    hw_buf_putc(code, opcode);
    hw_buf_uleb(code, number);
}

static void put_registers(struct hw_buf *code, const struct hw_line_row *last,
                          const struct hw_line_row *row)
{
    if (row->file != last->file)
        put_with_number(code, DW_LNS_set_file, row->file);
    if (row->column != last->column)
        put_with_number(code, DW_LNS_set_column, row->column);
    if (row->discriminator) {
        put_extended(code, DW_LNE_set_discriminator,
                     (uint8_t)((38 - __builtin_clz(row->discriminator)) / 7));
        hw_buf_uleb(code, row->discriminator);
    }
    if (row->is_stmt != last->is_stmt)
        hw_buf_putc(code, DW_LNS_negate_stmt);
    if (row->ends_prologue)
        hw_buf_putc(code, DW_LNS_set_prologue_end);
    if (row->begins_epilogue)
        hw_buf_putc(code, DW_LNS_set_epilogue_begin);
}

void hw_line_writer_put(struct hw_line_writer *writer, const struct hw_line_row *row)
{
    struct hw_buf *code = &writer->code;
    if (!writer->is_in_sequence) {
        put_extended(code, DW_LNE_set_address, sizeof row->address);
        hw_buf_integer(code, row->address, sizeof row->address);
        writer->last = (struct hw_line_row){row->address, .file = 1, .line = 1, .is_stmt = true};
    }
    writer->is_in_sequence = !row->ends_sequence;
    uint64_t advance = row->address - writer->last.address;
    if (row->ends_sequence || advance >= (UINT8_MAX - OPCODE_BASE) / LINE_RANGE) {
        put_with_number(code, DW_LNS_advance_pc, advance);
        advance = 0;
    }
    if (row->ends_sequence) {
        put_extended(code, DW_LNE_end_sequence, 0);
        return;
    }
    put_registers(code, &writer->last, row);
    int64_t lines = (int64_t)row->line - writer->last.line;
    if (lines < LINE_BASE || lines >= LINE_BASE + LINE_RANGE) {
        hw_buf_putc(code, DW_LNS_advance_line);
        hw_buf_sleb(code, lines);
        lines = 0;
    }
    hw_buf_putc(code, (char)(OPCODE_BASE + advance * LINE_RANGE + (uint64_t)(lines - LINE_BASE)));
    writer->last = *row;
}

void hw_line_writer_end(struct hw_line_writer *writer, uint64_t address)
{
    if (writer->is_in_sequence)
        hw_line_writer_put(writer, &(struct hw_line_row){address, .ends_sequence = true});
}

static void put_names(const struct hw_line_writer *writer, const char *compiled_in,
                      struct hw_buf *out)
{
    static const uint8_t folder_format[] = {1, DW_LNCT_path, DW_FORM_string};
    static const uint8_t file_format[] = {2, DW_LNCT_path, DW_FORM_string, DW_LNCT_directory_index,
                                          DW_FORM_udata};
    bool is_described = writer->version >= 5;
    if (is_described) {
        hw_buf_put(out, folder_format, sizeof folder_format);
        hw_buf_uleb(out, 1 + writer->folders.items.count);
        put_string(out, compiled_in);
    }
    HW_EACH (folder, &writer->folders.items)
        put_string(out, folder->text);
    hw_buf_put(out, file_format, is_described ? sizeof file_format : 0);
    hw_buf_uleb(out, is_described ? writer->file_count : 0);
    hw_buf_put(out, writer->files.data, writer->files.size);
    hw_buf_fill(out, 0, !is_described);
}

// These two enclose what a length of 32 or 64 bits counts.
static size_t begin_length(struct hw_buf *out, size_t size)
{
    hw_buf_fill(out, 0, size);
    return out->size;
}

static void end_length(struct hw_buf *out, size_t start, size_t size)
{
    uint64_t length = out->size - start;
    if (!out->failed)
        memcpy(out->data + start - size, &length, size);
}

static void put_program(const struct hw_line_writer *writer, uint16_t version, size_t offset_size,
                        const void *names, size_t names_size, struct hw_buf *out)
{
    // Statements by default; then each opcode's operands.
    static const int8_t parameters[] = {1, LINE_BASE, LINE_RANGE, OPCODE_BASE};
    static const uint8_t operand_counts[OPCODE_BASE - 1] = {0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1};
    hw_buf_fill(out, (char)0xff, offset_size - sizeof(uint32_t));
    size_t program = begin_length(out, offset_size);
    hw_buf_integer(out, version, 2);
    if (version >= 5)
        hw_buf_integer(out, sizeof(uint64_t), 2); // the size of an address, and no segments
    size_t header = begin_length(out, offset_size);
    hw_buf_fill(out, 1, version >= 4 ? 2 : 1); // instructions of a byte, and of one operation
    hw_buf_put(out, parameters, sizeof parameters);
    hw_buf_put(out, operand_counts, sizeof operand_counts);
    hw_buf_put(out, names, names_size);
    end_length(out, header, offset_size);
    hw_buf_put(out, writer->code.data, writer->code.size);
    end_length(out, program, offset_size);
    out->failed |= writer->files.failed || writer->code.failed;
}

void hw_line_writer_finish(const struct hw_line_writer *writer, const char *compiled_in,
                           struct hw_buf *out)
{
    HW_SCOPED(hw_buf_free) struct hw_buf names = {0};
    put_names(writer, compiled_in, &names);
    put_program(writer, writer->version, sizeof(uint32_t), names.data, names.size, out);
    out->failed |= names.failed;
}

void hw_line_writer_finish_like(const struct hw_line_writer *writer,
                                const struct hw_line_program *model, struct hw_buf *out)
{
    const uint8_t *names = model->operand_counts + model->opcode_base - 1;
    put_program(writer, model->version, model->is_64_bit ? sizeof(uint64_t) : sizeof(uint32_t),
                names, (size_t)(model->code.data + model->code.offset - names), out);
}

void hw_line_writer_free(struct hw_line_writer *writer)
{
    hw_strings_free(&writer->folders);
    hw_buf_free(&writer->files);
    hw_buf_free(&writer->code);
}
