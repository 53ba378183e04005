// Traces an indirect jump back to the table that it reads. The CFG's own search must find what BOLT
// finds and no more; this one follows registers, and so also knows computed goto and unoptimized
// code.
#include "rewrite/x86/operands.h"

enum { TRACE_REACH = 48, ANY_REGISTER = 0xffff };

// The entries that a `cmp $N; ja` just before `ops[load]` allows.
static uint32_t bounds_check(struct hw_code code, const struct hw_op *ops, size_t load)
{
    enum { ABOVE = 7 };
    size_t at = load;
    while (at > 1 && load - at < 6 && ops[at].kind <= HW_OP_ADDRESS)
        at--;
    if (at == 0 || ops[at].kind != HW_OP_BRANCH || ops[at].condition != ABOVE)
        return UINT32_MAX;
    struct hw_decoded compare;
    hw_decode_operands(code, ops[at - 1].offset, &compare);
    if (compare.insn.mnemonic != ZYDIS_MNEMONIC_CMP ||
        compare.operands[1].type != ZYDIS_OPERAND_TYPE_IMMEDIATE)
        return UINT32_MAX;
    uint64_t mask = UINT64_MAX >> (64 - compare.insn.operand_width);
    return (uint32_t)HW_MIN(compare.operands[1].imm.value.u & mask, UINT32_MAX - 1) + 1;
}

// The register that `lea address(%rip)` sets, or 0 for any other instruction.
static uint32_t lea_register(struct hw_code code, const struct hw_op *op)
{
    const uint8_t *bytes = code.bytes + op->offset;
    if (op->field != 3 || (bytes[0] & 0xf8) != 0x48 || bytes[1] != HW_X86_LEA)
        return 0;
    return 1u << ((bytes[0] & 4) << 1 | (bytes[2] >> 3 & 7));
}

// Adds `table` at each address that the register `base` may hold at `ops[load]`.
static hw_error *add_bases(struct hw_code code, const hw_op_vec *ops, size_t load, uint32_t base,
                           struct hw_traced_table table, hw_traced_table_vec *tables)
{
    for (size_t at = load;
         at-- > 0 && load - at < TRACE_REACH && hw_op_falls_through(&ops->at[at]);) {
        struct hw_decoded decoded;
        hw_decode_operands(code, ops->at[at].offset, &decoded);
        if (!(hw_registers_used(&decoded, ZYDIS_OPERAND_ACTION_MASK_WRITE) & base))
            continue;
        table.address = hw_op_target(&ops->at[at], code.address);
        if (lea_register(code, &ops->at[at]))
            return hw_vec_push(tables, table);
        if (decoded.insn.mnemonic != ZYDIS_MNEMONIC_MOV)
            return NULL;
        base = ANY_REGISTER; // it was kept in another, or on the stack
        break;
    }
    table.is_guess = true;
    HW_EACH (op, ops) {
        table.address = hw_op_target(op, code.address);
        if (lea_register(code, op) & base)
            HW_TRY(hw_vec_push(tables, table));
    }
    return NULL;
}

static bool only_passes_on(ZydisMnemonic mnemonic)
{
    return mnemonic == ZYDIS_MNEMONIC_JMP || mnemonic == ZYDIS_MNEMONIC_MOV ||
           mnemonic == ZYDIS_MNEMONIC_MOVSXD || mnemonic == ZYDIS_MNEMONIC_CDQE ||
           mnemonic == ZYDIS_MNEMONIC_ADD;
}

// What the jump's target is made of, at some point on the way back from it.
struct sum {
    uint32_t registers;
    uint64_t address; // from a lea
    bool adds;
};

// `ops[load]` reads one term of the sum from `memory`. A relative table's own address is the other.
static hw_error *add_tables(struct hw_code code, const hw_op_vec *ops, size_t load,
                            const ZydisDecodedOperand *memory, struct sum rest,
                            hw_traced_table_vec *tables)
{
    struct hw_traced_table table = {.limit = bounds_check(code, ops->at, load),
                                    .is_relative = rest.adds};
    uint32_t base = hw_register_bit(memory->mem.base);
    if (rest.adds ? rest.address : !base) {
        table.address = rest.adds ? rest.address : (uint64_t)memory->mem.disp.value;
        table.is_guess = rest.adds;
        return hw_vec_push(tables, table);
    }
    if (memory->mem.disp.value || (rest.adds && rest.registers != base))
        return NULL;
    return add_bases(code, ops, load, base, table, tables);
}

hw_error *hw_x86_trace_tables(struct hw_code code, const hw_op_vec *ops, size_t jump,
                              hw_traced_table_vec *tables)
{
    struct sum sum = {0};
    for (size_t at = jump;
         at == jump || (sum.registers && at != SIZE_MAX && jump - at < TRACE_REACH); at--) {
        struct hw_decoded decoded;
        hw_decode_operands(code, ops->at[at].offset, &decoded);
        uint32_t written = hw_registers_used(&decoded, ZYDIS_OPERAND_ACTION_MASK_WRITE);
        if (at != jump && !(written & sum.registers))
            continue;
        sum.registers &= ~written;
        const ZydisDecodedOperand *memory = hw_memory_operand(&decoded);
        if (lea_register(code, &ops->at[at])) {
            sum.address = hw_op_target(&ops->at[at], code.address);
        } else if (!memory && only_passes_on(decoded.insn.mnemonic)) {
            sum.registers |= hw_registers_used(&decoded, ZYDIS_OPERAND_ACTION_MASK_READ);
            sum.adds |= decoded.insn.mnemonic == ZYDIS_MNEMONIC_ADD;
        } else {
            bool is_entry = memory && only_passes_on(decoded.insn.mnemonic) &&
                            memory->mem.index != ZYDIS_REGISTER_NONE &&
                            memory->size == (sum.adds ? 32 : 64);
            return is_entry ? add_tables(code, ops, at, memory, sum, tables) : NULL;
        }
    }
    return NULL;
}
