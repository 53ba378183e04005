#include "arch/x86/operands.h"
#include "bolt/cpu.h"

// BOLT counts pushes, pops and ModRM memory operands. String instructions have none of those.
// Returns the size of the instruction, or 0 if there is none.
static size_t count_any(const uint8_t *bytes, size_t size, struct hw_accesses *accesses)
{
    struct hw_decoded decoded;
    hw_decode_operands((struct hw_code){bytes, 0, size}, 0, &decoded);
    const ZydisDecodedInstruction *insn = &decoded.insn;
    const ZydisDecodedOperand *memory = hw_memory_operand(&decoded);
    bool counts = memory && insn->attributes & ZYDIS_ATTRIB_HAS_MODRM && insn->raw.modrm.mod != 3 &&
                  insn->mnemonic != ZYDIS_MNEMONIC_LEA && insn->mnemonic != ZYDIS_MNEMONIC_NOP;
    ZydisInstructionCategory category = insn->meta.category;
    bool is_prefetch = category == ZYDIS_CATEGORY_PREFETCH; // LLVM has it do both
    accesses->loads += category == ZYDIS_CATEGORY_POP || is_prefetch ||
                       (counts && memory->actions & ZYDIS_OPERAND_ACTION_MASK_READ);
    accesses->stores += category == ZYDIS_CATEGORY_PUSH || is_prefetch ||
                        (counts && memory->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE);
    return insn->length;
}

// Counts the commonest instructions by their opcode, which is much quicker than asking Zydis.
// Returns the size of the instruction, or 0 if it is none of those.
static size_t count_common(const uint8_t *bytes, size_t size, struct hw_accesses *accesses)
{
    struct hw_insn insn;
    if (!hw_arch_x86_64.decode(bytes, size, 0, &insn))
        return 0;
    const uint8_t *at = bytes + (insn.size > 1 && (bytes[0] & 0xf0) == 0x40),
                  *end = bytes + insn.size;
    unsigned opcode = *at++;
    if (opcode == 0x0f && at < end)
        opcode = 0xf00 | *at++;
    bool has_memory = at < end && *at < 0xc0; // if that is a ModRM byte
    switch (opcode) {
    case 0x50 ... 0x57: // push
        accesses->stores++;
        return insn.size;
    case 0x58 ... 0x5f: // pop
        accesses->loads++;
        return insn.size;
    case 0x88 ... 0x89: // mov
    case 0xc6 ... 0xc7:
    case 0xf11:
    case 0xf29:
    case 0xf90 ... 0xf9f: // set
        accesses->stores += has_memory;
        return insn.size;
    case 0x02 ... 0x03: // arithmetic
    case 0x2a ... 0x2b:
    case 0x32 ... 0x33:
    case 0xf57:
    case 0x38 ... 0x3b: // cmp
    case 0x84 ... 0x85: // test
    case 0x63:          // mov
    case 0x8a ... 0x8b:
    case 0xf10:
    case 0xf28:
    case 0xf40 ... 0xf4f:
    case 0xfb6 ... 0xfb7:
        accesses->loads += has_memory;
        return insn.size;
    case 0x80 ... 0x81: // arithmetic, or in the last place cmp
    case 0x83:
        accesses->loads += has_memory;
        accesses->stores += has_memory && (*at & 0x38) != 0x38;
        return insn.size;
    case 0x00 ... 0x01: // arithmetic
    case 0x08 ... 0x09:
    case 0x20 ... 0x21:
    case 0x28 ... 0x29:
    case 0x30 ... 0x31:
    case 0xc0 ... 0xc1:
    case 0xf6 ... 0xf7:
        return has_memory ? 0 : insn.size;
    case 0x8d: // lea
        return has_memory ? insn.size : 0;
    case 0xb0 ... 0xbf: // mov of a constant
    case 0xc3:          // ret
        return insn.size;
    default:
        return hw_flow_is_direct(insn.flow) ? insn.size : 0;
    }
}

static struct hw_accesses count_accesses(const uint8_t *bytes, size_t size)
{
    struct hw_accesses accesses = {0};
    for (size_t at = 0, length = 1; at < size && length; at += length) // a lock prefix may end it
        length = count_common(bytes + at, size - at, &accesses)
                     ?: count_any(bytes + at, size - at, &accesses);
    return accesses;
}

// The conditions no, ae, ne, be, ns, np, ge and le pass for inverted.
static bool swaps_successors(const uint8_t *branch, size_t size)
{
    bool is_near = size >= 6 && branch[size - 6] == 0x0f;
    uint8_t opcode = branch[size - (is_near ? 5 : 2)];
    return opcode >> 4 == (is_near ? 8 : 7) && 0x6a6a >> (opcode & 15) & 1;
}

const struct hw_bolt_cpu hw_bolt_x86_64 = {
    .count_accesses = count_accesses,
    .swaps_successors = swaps_successors,
    .find_dispatch = hw_x86_find_dispatch,
};
