// Traces an indirect jump back through registers to the table that it reads. That covers a switch
// at any level of optimization, and a computed goto.
#include "arch/x86/cursor.h"
#include "arch/x86/x86.h"

enum { REACH = 48, BOUNDS_CHECK_REACH = 6, ANY_REGISTER = 0xffff };

static const struct hw_table_access no_table;

uint32_t hw_x86_address_register(struct hw_code code, uint32_t offset)
{
    const uint8_t *at = code.bytes + offset;
    bool is_lea =
        code.size - offset >= 3 && (at[0] & 0xf8) == 0x48 && at[1] == 0x8d && (at[2] & 0xc7) == 5;
    return is_lea ? 1u << ((at[0] & 4) << 1 | (at[2] >> 3 & 7)) : 0;
}

static uint32_t registers_read(const struct hw_x86_cursor *at)
{
    return hw_registers_used(&at->decoded, ZYDIS_OPERAND_ACTION_MASK_READ);
}

static bool only_moves(ZydisMnemonic mnemonic)
{
    return mnemonic == ZYDIS_MNEMONIC_MOV || mnemonic == ZYDIS_MNEMONIC_MOVSXD ||
           mnemonic == ZYDIS_MNEMONIC_MOVZX || mnemonic == ZYDIS_MNEMONIC_CDQE;
}

static bool falls_through(const struct hw_x86_cursor *at)
{
    return at->decoded.insn.mnemonic != ZYDIS_MNEMONIC_JMP &&
           at->decoded.insn.mnemonic != ZYDIS_MNEMONIC_RET;
}

// The entries that a `cmp $N; ja` on the register `index` allows, just before the load at `at`.
static uint32_t bounds_check(struct hw_x86_cursor at, uint32_t index)
{
    for (int steps = 0; at.decoded.insn.mnemonic != ZYDIS_MNEMONIC_JNBE; steps++) {
        if (steps == BOUNDS_CHECK_REACH || !hw_x86_move_back(&at) || !falls_through(&at))
            return UINT32_MAX;
        if (!(hw_x86_written(&at) & index))
            continue;
        if (!only_moves(at.decoded.insn.mnemonic))
            return UINT32_MAX;
        index = registers_read(&at); // none, if it is loaded from the memory that was compared
    }
    if (!hw_x86_move_back(&at) || at.decoded.insn.mnemonic != ZYDIS_MNEMONIC_CMP ||
        at.decoded.operands[1].type != ZYDIS_OPERAND_TYPE_IMMEDIATE || registers_read(&at) != index)
        return UINT32_MAX;
    uint64_t mask = UINT64_MAX >> (64 - at.decoded.insn.operand_width);
    return (uint32_t)HW_MIN(at.decoded.operands[1].imm.value.u & mask, UINT32_MAX - 1) + 1;
}

// Looks for the address that the register `base` holds at `at`.
static struct hw_table_access trace_base(struct hw_x86_cursor *at, uint32_t base,
                                         struct hw_table_access table)
{
    table.registers = base;
    for (int steps = 0; steps < REACH && hw_x86_move_back(at) && falls_through(at); steps++) {
        if (!(hw_x86_written(at) & base))
            continue;
        if (hw_x86_address_register(at->code, at->offset))
            table.address = hw_x86_displacement(at, &at->decoded.operands[1]);
        else if (at->decoded.insn.mnemonic != ZYDIS_MNEMONIC_MOV)
            return no_table;
        else if (at->decoded.operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
            table.address = at->decoded.operands[1].imm.value.u;
        else
            table.registers = ANY_REGISTER; // it was kept in another, or on the stack
        break;
    }
    table.base = table.is_signed ? table.address : 0;
    return table;
}

// What the jump's target is made of, at some point on the way back from it.
struct sum {
    uint32_t registers;
    uint64_t address; // from a lea
    bool adds;
};

// `at` loads one term of the sum from `memory`. A relative table's own address is the other.
static struct hw_table_access trace_load(struct hw_x86_cursor *at,
                                         const ZydisDecodedOperand *memory, struct sum rest)
{
    uint32_t base = hw_register_bit(memory->mem.base), index = hw_register_bit(memory->mem.index);
    if (memory->size != (rest.adds ? 32 : 64))
        return no_table;
    struct hw_table_access table = {
        .limit = index  ? bounds_check(*at, index)
                 : base ? UINT32_MAX
                        : 1,
        .entry_size = rest.adds ? 4 : 8,
        .is_signed = rest.adds,
    };
    if (rest.adds && rest.address) {
        table.address = table.base = rest.address;
        return table;
    }
    if (!rest.adds && !base) {
        table.address = hw_x86_displacement(at, memory);
        return table.address ? table : no_table;
    }
    if (!index || memory->mem.disp.value || (rest.adds && rest.registers != base))
        return no_table;
    return trace_base(at, base, table);
}

struct hw_table_access hw_x86_trace_jump(struct hw_code code, const uint64_t *starts,
                                         uint32_t offset)
{
    struct hw_x86_cursor at = {.code = code, .starts = starts};
    hw_x86_move_to(&at, offset);
    if (hw_memory_operand(&at.decoded))
        return trace_load(&at, hw_memory_operand(&at.decoded), (struct sum){0});
    struct sum sum = {registers_read(&at)};
    for (int steps = 0; sum.registers && steps < REACH && hw_x86_move_back(&at); steps++) {
        if (!(hw_x86_written(&at) & sum.registers))
            continue;
        sum.registers &= ~hw_x86_written(&at);
        const ZydisDecodedOperand *memory = hw_memory_operand(&at.decoded);
        bool adds = at.decoded.insn.mnemonic == ZYDIS_MNEMONIC_ADD;
        if (hw_x86_address_register(code, at.offset)) {
            sum.address = hw_x86_displacement(&at, memory);
        } else if (memory) {
            return only_moves(at.decoded.insn.mnemonic) ? trace_load(&at, memory, sum) : no_table;
        } else if (adds || only_moves(at.decoded.insn.mnemonic)) {
            sum.registers |= registers_read(&at);
            sum.adds |= adds;
        } else {
            break;
        }
    }
    return no_table;
}
