// Takes an x86-64 instruction apart into the words that the LLVM tables are about. Finding the
// fields takes little knowledge of opcodes, and is several times faster than a full decoder.
// tools/llvm_tables/x86_encoding.py is the inverse, and has the same layout.
#include "arch/llvm.h"
#include "arch/x86/x86.h"

#include <elf.h>

// The shifts of the fields in the first word, whose low half is the key...
enum {
    MODRM = 0, // mod is 1 and rm is 0 for any memory operand
    REX_B = 8,
    MASKED = 9,
    ZEROING = 10,
    BROADCAST = 11,
    LENGTH = 12,
    ADDRESS32 = 14,
    REX_W = 15,
    PP = 16,
    OPERAND16 = 18,
    TAIL_CALL = 19,
    OPCODE = 20,
    MAP = 28,
    REG_REGISTER = 32,
    RM_REGISTER = 38,
    OPCODE_REGISTER = 44,
    VVVV = 50,
    MASK = 55,
    SEGMENT = 58,
};

// ...and in the second, which describes a memory operand. The third word is the immediate.
enum { DISPLACEMENT = 0, SHORT_DISPLACEMENT = 32, BASE = 40, INDEX = 46, SCALE = 53 };

// Special values of the register fields, and flags on top of them.
enum { NO_BASE = 16, BASE_RIP = 17, BASE_32 = 32, NO_INDEX = 32, INDEX_32 = 64, WITH_REX = 32 };

// The first number of each group of opcode maps.
enum { LEGACY_MAPS = 0, VEX_MAPS = 4, XOP_MAPS = 7, EVEX_MAPS = 10, NO_MAP = 15 };

// A form's extra number.
enum { IMMEDIATE_SIZE = 0xf, HAS_MODRM = 0x10 };

// With this much to read, no parse needs a check of its bounds until it is over.
enum { MAX_PREFIXES = 14, READ_AHEAD = 48 };

struct parse {
    const uint8_t *at;
    uint64_t fields, memory;
    uint8_t reg, rm, base, index; // the high bits of each, from REX or its successors
};

static void set(struct parse *parse, unsigned shift, uint64_t value)
{
    parse->fields |= value << shift;
}

// Passes over the legacy prefixes and REX, which counts only if it comes last. Returns that, or 0.
static uint8_t read_prefixes(struct parse *parse)
{
    enum { SEGMENTS = 7, SIZE = 1 << 3, ADDRESS = 1 << 4, REPEATS = 3 << 5, OTHER = 1 << 7 };
    static const uint8_t prefixes[256] = {
        [0x26] = 1,      [0x2e] = 2,      [0x36] = 3,     [0x3e] = 4,
        [0x64] = 5,      [0x65] = 6,      [0x66] = SIZE,  [0x67] = ADDRESS,
        [0xf3] = 2 << 5, [0xf2] = 3 << 5, [0xf0] = OTHER, [0x40 ... 0x4f] = OTHER,
    };
    unsigned seen = 0, last = 0;
    for (int count = 0; count < MAX_PREFIXES && prefixes[*parse->at]; count++) {
        last = *parse->at++;
        unsigned prefix = prefixes[last];
        seen &= ~((prefix & SEGMENTS ? SEGMENTS : 0) | (prefix & REPEATS ? REPEATS : 0));
        seen |= prefix;
    }
    set(parse, SEGMENT, seen & SEGMENTS);
    set(parse, OPERAND16, !!(seen & SIZE));
    set(parse, ADDRESS32, !!(seen & ADDRESS));
    set(parse, PP, (seen & REPEATS) >> 5);
    return (last & 0xf0) == 0x40 ? last : 0;
}

// `rxb` has those three bits as REX has them.
static void extend_registers(struct parse *parse, unsigned rxb)
{
    parse->reg |= (rxb & 4) << 1;
    parse->index |= (rxb & 2) << 2;
    parse->base |= (rxb & 1) << 3;
    parse->rm |= (rxb & 1) << 3;
    set(parse, REX_B, rxb & 1);
}

static void read_legacy_escape(struct parse *parse, uint8_t rex)
{
    parse->reg = parse->rm = rex ? WITH_REX : 0;
    extend_registers(parse, rex & 7);
    set(parse, REX_W, rex >> 3 & 1);
    if (parse->at[0] != 0x0f)
        return;
    unsigned map = parse->at[1] == 0x38 ? 2 : parse->at[1] == 0x3a ? 3 : 1;
    set(parse, MAP, LEGACY_MAPS + map);
    parse->at += map == 1 ? 1 : 2;
}

// The two bytes that VEX, XOP and EVEX begin with, apart from the map and the vector length.
static void read_vector_payload(struct parse *parse, uint8_t first, uint8_t second)
{
    extend_registers(parse, ~first >> 5 & 7);
    set(parse, REX_W, second >> 7);
    set(parse, VVVV, ~second >> 3 & 15);
    set(parse, PP, second & 3);
}

static void read_vex(struct parse *parse)
{
    const uint8_t *at = parse->at;
    bool is_short = at[0] == 0xc5, is_xop = at[0] == 0x8f;
    uint8_t first = is_short ? (at[1] & 0x80) | 0x61 : at[1];
    uint8_t second = is_short ? at[1] & 0x7f : at[2];
    unsigned map = (first & 31U) - (is_xop ? 8 : 1);
    read_vector_payload(parse, first, second);
    set(parse, MAP, map < 3 ? (is_xop ? XOP_MAPS : VEX_MAPS) + map : NO_MAP);
    set(parse, LENGTH, second >> 2 & 1);
    parse->at += is_short ? 2 : 3;
}

static void read_evex(struct parse *parse)
{
    static const uint8_t maps[8] = {NO_MAP, EVEX_MAPS,     EVEX_MAPS + 1, EVEX_MAPS + 2,
                                    NO_MAP, EVEX_MAPS + 3, EVEX_MAPS + 4, NO_MAP};
    uint8_t first = parse->at[1], second = parse->at[2], third = parse->at[3];
    bool is_apx = first & 8 || !(second & 4);
    read_vector_payload(parse, first, second);
    parse->reg |= ~first & 0x10;
    parse->rm |= (~first & 0x40) >> 2;
    parse->index |= (~third & 8) << 1;
    set(parse, VVVV, (~third & 8) << 1);
    set(parse, MAP, is_apx ? NO_MAP : maps[first & 7]);
    set(parse, MASK, third & 7);
    set(parse, MASKED, (third & 7) != 0);
    set(parse, BROADCAST, third >> 4 & 1);
    set(parse, LENGTH, third >> 5 & 3);
    set(parse, ZEROING, third >> 7);
    parse->at += 4;
}

// Reads up to the ModRM byte, and looks at that although the opcode may turn out to have none.
static void read_key(struct parse *parse)
{
    if (*parse->at < 0xf0 || !hw_x86_starts_with_lone_prefix(parse->at, READ_AHEAD)) {
        uint8_t rex = read_prefixes(parse), next = parse->at[0];
        if (next == 0x62)
            read_evex(parse);
        else if (next == 0xc4 || next == 0xc5 || (next == 0x8f && parse->at[1] & 0x38))
            read_vex(parse);
        else
            read_legacy_escape(parse, rex);
    }
    uint8_t opcode = *parse->at++, modrm = *parse->at;
    set(parse, OPCODE, opcode);
    set(parse, MODRM, modrm >= 0xc0 ? modrm : 0x40 | (modrm & 0x38));
    set(parse, REG_REGISTER, parse->reg | (modrm >> 3 & 7));
    set(parse, RM_REGISTER, parse->rm | (modrm & 7));
    set(parse, OPCODE_REGISTER, parse->rm | (opcode & 7));
}

// Passes over ModRM and SIB and the displacement, and returns where that last one starts.
static const uint8_t *read_memory(struct parse *parse)
{
    uint8_t modrm = *parse->at++, mod = modrm >> 6;
    if (mod == 3)
        return parse->at;
    uint64_t base = parse->base | (modrm & 7), index = NO_INDEX, scale = 0;
    if ((modrm & 7) == 4) {
        uint8_t sib = *parse->at++;
        base = mod == 0 && (sib & 7) == 5 ? NO_BASE : parse->base | (sib & 7);
        index = parse->index | (sib >> 3 & 7);
        scale = sib >> 6;
        // Where the SIB byte could have been left out, LLVM shows "no index" as the register RIZ.
        if ((index & 15) == 4 && scale == 0 && (base == NO_BASE || (base & 7) == 4))
            index |= NO_INDEX;
    } else if (mod == 0 && (modrm & 7) == 5) {
        base = BASE_RIP;
    }
    const uint8_t *displacement = parse->at;
    if (mod == 1) {
        parse->memory = (uint64_t)*parse->at++ << SHORT_DISPLACEMENT;
    } else if (mod == 2 || base >= NO_BASE) {
        parse->memory = (uint64_t)hw_load32(parse->at) << DISPLACEMENT;
        parse->at += 4;
    }
    if (parse->fields >> ADDRESS32 & 1) {
        base |= BASE_32;
        index |= INDEX_32;
    }
    parse->memory |= base << BASE | index << INDEX | scale << SCALE;
    return displacement;
}

static bool is_indirect_branch(uint32_t key)
{
    unsigned reg = key >> (MODRM + 3) & 7;
    return key >> OPCODE == 0xff && reg >= 2 && reg <= 5;
}

static bool decode(struct hw_code func, size_t offset, bool is_tail_call, struct hw_llvm_insn *insn)
{
    const struct hw_llvm_tables *tables = &hw_llvm_x86_tables;
    uint8_t padded[READ_AHEAD];
    const uint8_t *start = insn->bytes = func.bytes + offset;
    size_t room = func.size - offset;
    if (room < READ_AHEAD)
        start = memcpy(memset(padded, 0, sizeof padded), start, room);
    insn->address = func.address + offset;

    struct parse parse = {.at = start, .fields = (uint64_t)is_tail_call << TAIL_CALL};
    read_key(&parse);
    insn->opcode = hw_llvm_find(tables, (uint32_t)parse.fields);
    if (!insn->opcode)
        return false;
    const uint16_t *form = &tables->forms[insn->opcode->form];
    uint16_t extra = form[HW_LLVM_FORM_EXTRA];
    const uint8_t *displacement = extra & HAS_MODRM ? read_memory(&parse) : parse.at;
    insn->size = (uint8_t)(parse.at - start + (extra & IMMEDIATE_SIZE));
    insn->ignores_relocs = is_indirect_branch((uint32_t)parse.fields);
    uint64_t words[] = {parse.fields, parse.memory, hw_load64(parse.at)};
    insn->operand_count = hw_llvm_read_operands(tables, form, words, insn->operands);

    HW_EACH_OF (operand, insn->operands, insn->operand_count) {
        if (operand->role == HW_LLVM_PLAIN)
            continue;
        bool is_displacement = operand->role == HW_LLVM_DISPLACEMENT;
        if (!is_displacement)
            operand->offset = (uint8_t)(parse.at - start);
        else if (displacement < parse.at) // else it is an implied zero
            operand->offset = (uint8_t)(displacement - start);
        if (is_displacement && (parse.memory >> BASE & 63) == BASE_RIP)
            operand->role = HW_LLVM_ADDRESS;
        if (operand->role >= HW_LLVM_ADDRESS)
            insn->target = insn->address + insn->size + (uint64_t)operand->value;
    }
    return insn->size <= room;
}

static struct hw_llvm_reloc read_reloc(uint32_t type, const struct hw_llvm_insn *insn,
                                       const struct hw_llvm_operand *operand)
{
    enum { CONVERTED_BY_LINKER = 0x80 };
    switch (type & ~CONVERTED_BY_LINKER) {
    case R_X86_64_32:
        return (struct hw_llvm_reloc){HW_LLVM_RELOC_NAMED, .value = (uint32_t)operand->value};
    case R_X86_64_32S:
    case R_X86_64_64:
        return (struct hw_llvm_reloc){HW_LLVM_RELOC_NAMED, .value = (uint64_t)operand->value};
    case R_X86_64_PC32:
    case R_X86_64_PLT32:
        return (struct hw_llvm_reloc){HW_LLVM_RELOC_PC_RELATIVE};
    case R_X86_64_GOTPC64:
        return (struct hw_llvm_reloc){HW_LLVM_RELOC_GOT_START,
                                      .value = insn->address + (uint64_t)operand->value};
    default:
        return (struct hw_llvm_reloc){HW_LLVM_RELOC_IGNORED};
    }
}

const struct hw_llvm hw_llvm_x86_64 = {
    .tables = &hw_llvm_x86_tables,
    .decode = decode,
    .read_reloc = read_reloc,
    .nop = {(const uint8_t[]){0x90}, .size = 1},
};
