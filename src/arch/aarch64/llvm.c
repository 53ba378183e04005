// An AArch64 instruction is its own key to the LLVM tables.
#include "arch/llvm.h"

#include <elf.h>

enum { INSN_SIZE = 4, PAGE_SIZE = 4096 };

// LLVM's numbers for the parts of an address that an operand can stand for.
enum {
    WHOLE = 0x001,
    PAGE = 0x011,
    LO12 = 0x121,
    ABS_G0 = 0x141,
    ABS_G1 = 0x151,
    ABS_G2 = 0x161,
    ABS_G3 = 0x071,
};

static bool is_adr(uint32_t word)
{
    return (word & 0x9f000000) == 0x10000000;
}

static bool is_move_wide(uint32_t word)
{
    return (word & 0x1f800000) == 0x12800000;
}

static bool is_add(uint32_t word)
{
    return (word & 0xff800000) == 0x91000000;
}

static bool is_indexed_load(uint32_t word)
{
    return (word & 0x3fe00c00) == 0x38600800;
}

// Whether the last indexed load before `offset` has its base from an adr in the same block.
static bool loads_through_adr(struct hw_code func, size_t offset)
{
    for (uint32_t base = HW_NONE; offset >= INSN_SIZE; offset -= INSN_SIZE) {
        uint32_t word = hw_load32(func.bytes + offset - INSN_SIZE);
        if ((word & 0x1c000000) == 0x14000000) // the group of the branches, and of nop
            return false;
        if ((word & 31) == base)
            return is_adr(word);
        if (base == HW_NONE && is_indexed_load(word))
            base = word >> 5 & 31;
    }
    return false;
}

// GCC's jump tables end in `adr base; add target, base, entry, sxt* #2; br target`. BOLT recognises
// that unless the linker has turned the table's own address into an adr too. It then makes the
// operand a number again.
static bool starts_table_jump(struct hw_code func, size_t offset)
{
    uint32_t words[3];
    if (func.size - offset < sizeof words)
        return false;
    memcpy(words, func.bytes + offset, sizeof words);
    return is_adr(words[0]) && (words[1] & 0xffe09fe0) == (0x8b208800 | (words[0] & 31) << 5) &&
           words[2] == (0xd61f0000 | (words[1] & 31) << 5) && !loads_through_adr(func, offset);
}

static bool decode(struct hw_code func, size_t offset, HW_UNUSED bool is_tail_call,
                   struct hw_llvm_insn *insn)
{
    const struct hw_llvm_tables *tables = &hw_llvm_aarch64_tables;
    if (func.size - offset < INSN_SIZE)
        return false;
    insn->bytes = func.bytes + offset;
    insn->address = func.address + offset;
    uint32_t word = hw_load32(insn->bytes);
    insn->opcode = hw_llvm_find(tables, word);
    if (!insn->opcode)
        return false;
    insn->size = INSN_SIZE;
    insn->ignores_relocs = false;
    insn->operand_count = hw_llvm_read_operands(tables, &tables->forms[insn->opcode->form],
                                                &(uint64_t){word}, insn->operands);
    HW_EACH_OF (operand, insn->operands, insn->operand_count) {
        if (operand->role >= HW_LLVM_ADDRESS)
            insn->target =
                insn->address + (uint64_t)operand->value * (is_adr(word) ? 1 : INSN_SIZE);
        if (operand->role == HW_LLVM_ADDRESS && starts_table_jump(func, offset))
            operand->role = HW_LLVM_PLAIN;
    }
    return true;
}

static struct hw_llvm_reloc resolved(uint16_t specifier)
{
    return (struct hw_llvm_reloc){HW_LLVM_RELOC_RESOLVED, specifier};
}

// The linker may have rewritten the instruction, and left the relocation as it was.
static struct hw_llvm_reloc read_reloc(uint32_t type, const struct hw_llvm_insn *insn,
                                       const struct hw_llvm_operand *operand)
{
    uint32_t word = hw_load32(insn->bytes);
    uint64_t value = (uint64_t)operand->value;
    uint64_t page = (insn->address & -(uint64_t)PAGE_SIZE) + value * PAGE_SIZE;
    struct hw_llvm_reloc ignored = {HW_LLVM_RELOC_IGNORED, is_adr(word) ? WHOLE : 0};
    switch (type) {
    case R_AARCH64_ADR_PREL_LO21:
        return resolved(WHOLE);
    case R_AARCH64_ADR_PREL_PG_HI21:
    case R_AARCH64_ADR_PREL_PG_HI21_NC:
        return resolved(is_adr(word) ? WHOLE : PAGE);
    case R_AARCH64_ADD_ABS_LO12_NC:
    case R_AARCH64_LDST8_ABS_LO12_NC:
    case R_AARCH64_LDST16_ABS_LO12_NC:
    case R_AARCH64_LDST32_ABS_LO12_NC:
    case R_AARCH64_LDST64_ABS_LO12_NC:
    case R_AARCH64_LDST128_ABS_LO12_NC:
        return is_adr(word) ? ignored : resolved(LO12);
    case R_AARCH64_MOVW_UABS_G0 ... R_AARCH64_MOVW_UABS_G3:
        return resolved(
            (uint16_t[]){ABS_G0, ABS_G1, ABS_G2, ABS_G3}[(type - R_AARCH64_MOVW_UABS_G0) / 2]);
    case R_AARCH64_ADR_GOT_PAGE:
        return is_adr(word) ? ignored : (struct hw_llvm_reloc){HW_LLVM_RELOC_GOT_PAGE, PAGE, page};
    case R_AARCH64_TLSIE_ADR_GOTTPREL_PAGE21:
    case R_AARCH64_TLSDESC_ADR_PAGE21:
        return is_move_wide(word) ? ignored : (struct hw_llvm_reloc){HW_LLVM_RELOC_GOT, PAGE, page};
    case R_AARCH64_LD64_GOT_LO12_NC:
    case R_AARCH64_TLSIE_LD64_GOTTPREL_LO12_NC:
    case R_AARCH64_TLSDESC_LD64_LO12:
        if (is_adr(word) || is_move_wide(word))
            return ignored;
        return is_add(word) ? resolved(LO12)
                            : (struct hw_llvm_reloc){HW_LLVM_RELOC_GOT, LO12, value * 8};
    case R_AARCH64_TLSDESC_ADD_LO12:
        return is_add(word) ? (struct hw_llvm_reloc){HW_LLVM_RELOC_GOT, LO12, value} : ignored;
    default:
        return ignored;
    }
}

const struct hw_llvm hw_llvm_aarch64 = {
    .tables = &hw_llvm_aarch64_tables,
    .decode = decode,
    .read_reloc = read_reloc,
    .nop = {(const uint8_t[]){0x1f, 0x20, 0x03, 0xd5}, .size = INSN_SIZE},
};
