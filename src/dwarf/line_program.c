#include "dwarf/line_program.h"

#include <dwarf.h>

struct hw_line_program hw_line_program_at(const void *section, size_t size, uint64_t offset)
{
    struct hw_cursor all = hw_cursor_over(section, size);
    hw_cursor_seek(&all, offset);
    uint64_t length = hw_cursor_u32(&all);
    struct hw_line_program program = {.is_64_bit = length == DWARF3_LENGTH_64_BIT,
                                      .row.ends_sequence = true};
    struct hw_cursor *code = &program.code;
    *code = hw_cursor_take(&all, program.is_64_bit ? hw_cursor_u64(&all) : length);
    program.version = hw_cursor_u16(code);
    hw_cursor_bytes(code, program.version >= 5 ? 2 : 0);
    struct hw_cursor header =
        hw_cursor_take(code, program.is_64_bit ? hw_cursor_u64(code) : hw_cursor_u32(code));
    program.insn_size = hw_cursor_u8(&header);
    hw_cursor_bytes(&header, program.version >= 4); // the operations in a VLIW instruction
    program.default_is_stmt = hw_cursor_u8(&header);
    program.line_base = (int8_t)hw_cursor_u8(&header);
    program.line_range = hw_cursor_u8(&header);
    program.opcode_base = hw_cursor_u8(&header);
    program.operand_counts = hw_cursor_bytes(&header, program.opcode_base - 1U);
    code->failed |= header.failed || !program.line_range;
    return program;
}

// These two return whether the instruction ends a row.

static bool run_extended(struct hw_line_program *program)
{
    struct hw_cursor insn = hw_cursor_take(&program->code, hw_cursor_uleb(&program->code));
    uint8_t opcode = hw_cursor_u8(&insn);
    if (opcode == DW_LNE_set_address)
        program->row.address = hw_cursor_u64(&insn);
    else if (opcode == DW_LNE_set_discriminator)
        program->row.discriminator = (uint32_t)hw_cursor_uleb(&insn);
    return program->row.ends_sequence = opcode == DW_LNE_end_sequence;
}

static bool run_standard(struct hw_line_program *program, uint8_t opcode)
{
    struct hw_cursor *code = &program->code;
    struct hw_line_row *row = &program->row;
    switch (opcode) {
    case DW_LNS_copy:
        return true;
    case DW_LNS_negate_stmt:
        row->is_stmt = !row->is_stmt;
        break;
    case DW_LNS_advance_pc:
        row->address += hw_cursor_uleb(code) * program->insn_size;
        break;
    case DW_LNS_advance_line:
        row->line += (uint32_t)hw_cursor_sleb(code);
        break;
    case DW_LNS_set_file:
        row->file = (uint32_t)hw_cursor_uleb(code);
        break;
    case DW_LNS_set_column:
        row->column = (uint32_t)hw_cursor_uleb(code);
        break;
    case DW_LNS_const_add_pc:
        row->address +=
            (uint64_t)(UINT8_MAX - program->opcode_base) / program->line_range * program->insn_size;
        break;
    case DW_LNS_fixed_advance_pc:
        row->address += hw_cursor_u16(code);
        break;
    default:
        row->ends_prologue |= opcode == DW_LNS_set_prologue_end;
        row->begins_epilogue |= opcode == DW_LNS_set_epilogue_begin;
        for (unsigned i = 0; i < program->operand_counts[opcode - 1]; i++)
            hw_cursor_uleb(code);
    }
    return false;
}

bool hw_line_program_next(struct hw_line_program *program)
{
    struct hw_line_row *row = &program->row;
    if (row->ends_sequence)
        *row = (struct hw_line_row){.file = 1, .line = 1, .is_stmt = program->default_is_stmt};
    row->discriminator = 0;
    row->ends_prologue = row->begins_epilogue = false;
    while (hw_cursor_left(&program->code)) {
        uint8_t opcode = hw_cursor_u8(&program->code);
        if (opcode >= program->opcode_base) {
            unsigned step = opcode - program->opcode_base;
            row->address += (uint64_t)(step / program->line_range) * program->insn_size;
            row->line += (uint32_t)(program->line_base + (int)(step % program->line_range));
            return true;
        }
        if (opcode ? run_standard(program, opcode) : run_extended(program))
            return !program->code.failed;
    }
    return false;
}
