// A CFG needs only an instruction's length, its flow and its PC-relative operand. For what
// compilers mostly emit, two small tables give these ten times faster than a full decoder. All else
// goes to Zydis, which is also what the tables are tested against.
//
// The verifier reads code with this, so the rewriter must not: it has a decoder of its own.
#include "arch/x86/x86.h"

#include "arch/llvm.h"

#include <Zydis/Zydis.h>

enum { FAST_PATH_READS = 16 };

// What follows an opcode. The low bits are the size of the immediate.
enum {
    IMMEDIATE = 0x07,
    SHRINKS = 0x08, // the immediate has 2 bytes after an operand-size prefix
    MODRM = 0x10,
    LOOK = 0x20, // classify() has more to say
    RARE = 0x40,

    NO = 0,
    IB = 1,
    IZ = 4 | SHRINKS,
    M_ = MODRM,
    MB = MODRM | IB,
    MZ = MODRM | IZ,
    L_ = LOOK,
    LB = LOOK | IB,
    LD = LOOK | 4,
    LZ = LOOK | IZ,
    LM = LOOK | MODRM,
    XX = RARE,
};

// clang-format off
static const uint8_t one_byte_forms[256] = {
//  0   1   2   3   4   5   6   7   8   9   a   b   c   d   e   f
    M_, M_, M_, M_, IB, IZ, XX, XX, M_, M_, M_, M_, IB, IZ, XX, XX, // 0
    M_, M_, M_, M_, IB, IZ, XX, XX, M_, M_, M_, M_, IB, IZ, XX, XX, // 1
    M_, M_, M_, M_, IB, IZ, XX, XX, M_, M_, M_, M_, IB, IZ, XX, XX, // 2
    M_, M_, M_, M_, IB, IZ, XX, XX, M_, M_, M_, M_, IB, IZ, XX, XX, // 3
    XX, XX, XX, XX, XX, XX, XX, XX, XX, XX, XX, XX, XX, XX, XX, XX, // 4
    NO, NO, NO, NO, NO, NO, NO, NO, L_, L_, L_, L_, L_, L_, L_, L_, // 5
    XX, XX, XX, M_, XX, XX, XX, XX, IZ, MZ, IB, MB, XX, XX, XX, XX, // 6
    LB, LB, LB, LB, LB, LB, LB, LB, LB, LB, LB, LB, LB, LB, LB, LB, // 7
    MB, MZ, XX, MB, M_, M_, XX, XX, M_, M_, M_, M_, XX, LM, XX, XX, // 8
    L_, XX, XX, XX, XX, XX, XX, XX, NO, NO, XX, XX, XX, XX, XX, XX, // 9
    XX, XX, XX, XX, NO, NO, NO, NO, IB, IZ, NO, NO, NO, NO, NO, NO, // a
    IB, IB, IB, IB, IB, IB, IB, IB, LZ, LZ, LZ, LZ, LZ, LZ, LZ, LZ, // b
    MB, MB, XX, L_, XX, XX, LM | IB, LM | IZ, XX, L_, XX, XX, NO, XX, XX, XX, // c
    M_, M_, M_, M_, XX, XX, XX, XX, XX, XX, XX, XX, XX, XX, XX, XX, // d
    XX, XX, XX, XX, XX, XX, XX, XX, LD, LD, XX, LB, XX, XX, XX, XX, // e
    XX, XX, XX, XX, XX, XX, LM, LM, XX, XX, XX, XX, XX, XX, LM, LM, // f
};

// After 0f. The high byte has a bit for each of the prefixes none, 66, f3 and f2 that make the opcode
// valid whatever its ModRM byte is.
enum {
    ANY = 0xf00 | M_, PD = 0x300 | M_, P66 = 0x200 | M_, PF3 = 0x700 | M_, DQ = 0xe00 | M_,
    ANYB = ANY | IB, PDB = PD | IB, JCC = 0x100 | LD, NOP = 0x300 | LM, NA = 0,
};
static const uint16_t two_byte_forms[256] = {
//  0     1    2     3    4    5    6    7    8    9    a    b    c    d    e    f
    NA,   NA,  NA,   NA,  NA,  NA,  NA,  NA,  NA,  NA,  NA,  NA,  NA,  NA,  NA,  NA,  // 0
    ANY,  ANY, NA,   NA,  PD,  PD,  NA,  NA,  NA,  NA,  NA,  NA,  NA,  NA,  NA,  NOP, // 1
    NA,   NA,  NA,   NA,  NA,  NA,  NA,  NA,  PD,  PD,  ANY, NA,  ANY, ANY, PD,  PD,  // 2
    NA,   NA,  NA,   NA,  NA,  NA,  NA,  NA,  NA,  NA,  NA,  NA,  NA,  NA,  NA,  NA,  // 3
    PD,   PD,  PD,   PD,  PD,  PD,  PD,  PD,  PD,  PD,  PD,  PD,  PD,  PD,  PD,  PD,  // 4
    NA,   ANY, NA,   NA,  PD,  PD,  PD,  PD,  ANY, ANY, ANY, PF3, ANY, ANY, ANY, ANY, // 5
    PD,   PD,  PD,   PD,  PD,  PD,  PD,  PD,  PD,  PD,  PD,  PD,  P66, P66, PD,  PF3, // 6
    ANYB, NA,  NA,   NA,  PD,  PD,  PD,  NA,  NA,  NA,  NA,  NA,  NA,  NA,  PF3, PF3, // 7
    JCC,  JCC, JCC,  JCC, JCC, JCC, JCC, JCC, JCC, JCC, JCC, JCC, JCC, JCC, JCC, JCC, // 8
    PD,   PD,  PD,   PD,  PD,  PD,  PD,  PD,  PD,  PD,  PD,  PD,  PD,  PD,  PD,  PD,  // 9
    NA,   NA,  NA,   PD,  PDB, PD,  NA,  NA,  NA,  NA,  NA,  PD,  PDB, PD,  NA,  PD,  // a
    PD,   PD,  NA,   PD,  NA,  NA,  PD,  PD,  NA,  NA,  NA,  PD,  PF3, PF3, PD,  PD,  // b
    PD,   PD,  ANYB, NA,  PDB, NA,  PDB, NA,  NA,  NA,  NA,  NA,  NA,  NA,  NA,  NA,  // c
    NA,   PD,  PD,   PD,  PD,  PD,  P66, NA,  PD,  PD,  PD,  PD,  PD,  PD,  PD,  PD,  // d
    PD,   PD,  PD,   PD,  PD,  PD,  DQ,  NA,  PD,  PD,  PD,  PD,  PD,  PD,  PD,  PD,  // e
    NA,   PD,  PD,   PD,  PD,  PD,  PD,  NA,  PD,  PD,  PD,  PD,  PD,  PD,  PD,  NA,  // f
};
// clang-format on

enum prefix { PREFIX_NONE, PREFIX_66, PREFIX_F3, PREFIX_F2 };
enum { TWO_BYTE = 0x100, REX_W = 8, REX_B = 1 };

// An instruction as far as its opcode.
struct head {
    const uint8_t *rest;
    enum prefix prefix;
    unsigned rex, opcode;
};

// Opcode ff holds inc, dec, call, far call, jmp, far jmp and push.
static bool classify_ff(unsigned operation, struct hw_insn *insn)
{
    if (operation == 2 || operation == 4)
        insn->flow = operation == 2 ? HW_FLOW_INDIRECT_CALL : HW_FLOW_INDIRECT_JUMP;
    return operation != 3 && operation != 5 && operation != 7;
}

// Handles the opcodes that are marked LOOK. Returns false for a rare form of one.
static inline bool classify(const struct head *head, unsigned *immediate, struct hw_insn *insn)
{
    unsigned modrm = head->rest[0], operation = modrm >> 3 & 7;
    switch (head->opcode) {
    case 0x58 ... 0x5f:
    case 0xc9:
        insn->flags = HW_INSN_POPS;
        return true;
    case 0x70 ... 0x7f:
    case TWO_BYTE + 0x80 ... TWO_BYTE + 0x8f:
        insn->flow = HW_FLOW_BRANCH;
        return head->prefix == PREFIX_NONE;
    case 0x8d:
        return modrm < 0xc0;
    case 0x90:
    case TWO_BYTE + 0x1f:
        insn->flow = HW_FLOW_NOP;
        return head->opcode == 0x90 ? !(head->rex & REX_B) : operation == 0;
    case 0xb8 ... 0xbf:
        *immediate = head->rex & REX_W ? 8 : *immediate;
        return true;
    case 0xc3:
        insn->flow = HW_FLOW_RETURN;
        return true;
    case 0xc6:
    case 0xc7:
        return operation == 0;
    case 0xe8:
    case 0xe9:
    case 0xeb:
        insn->flow = head->opcode == 0xe8 ? HW_FLOW_CALL : HW_FLOW_JUMP;
        return head->prefix == PREFIX_NONE;
    case 0xf6:
    case 0xf7: // only test has an immediate
        *immediate = operation != 0 ? 0 : head->opcode == 0xf6 ? 1 : 4;
        return operation > 1 || (operation == 0 && head->prefix == PREFIX_NONE);
    case 0xfe:
        return operation < 2;
    default:
        return classify_ff(operation, insn);
    }
}

// Reads at most one prefix, REX and the opcode. Returns the opcode's form.
static inline unsigned read_head(const uint8_t *at, struct head *head)
{
    head->prefix = PREFIX_NONE;
    if (*at == 0x66 || (*at & 0xfe) == 0xf2) {
        head->prefix = *at == 0x66 ? PREFIX_66 : *at == 0xf3 ? PREFIX_F3 : PREFIX_F2;
        at++;
    }
    bool has_rex = (*at & 0xf0) == 0x40;
    head->rex = *at & -(unsigned)has_rex;
    at += has_rex;
    if (*at != 0x0f) {
        head->opcode = at[0];
        head->rest = at + 1;
        return head->prefix > PREFIX_66 ? RARE : one_byte_forms[at[0]];
    }
    head->opcode = TWO_BYTE + at[1];
    head->rest = at + 2;
    unsigned form = two_byte_forms[at[1]];
    return form >> (8 + head->prefix) & 1 ? form : RARE;
}

// The bytes that ModRM, SIB and the displacement take.
static inline unsigned operand_size(const uint8_t *modrm)
{
    unsigned mod = modrm[0] >> 6, rm = modrm[0] & 7;
    bool has_sib = (mod != 3) & (rm == 4);
    bool has_no_base = (mod == 0) & ((has_sib ? modrm[1] & 7 : rm) == 5);
    return (0x01050201 >> (8 * mod) & 0xff) + has_sib + 4 * has_no_base;
}

bool hw_x86_decode(const uint8_t *bytes, size_t size, uint64_t address, struct hw_insn *insn)
{
    uint8_t padded[FAST_PATH_READS];
    const uint8_t *start = bytes;
    if (__builtin_expect(size < sizeof padded, 0))
        start = memcpy(memset(padded, 0, sizeof padded), bytes, size);

    struct head head;
    unsigned form = read_head(start, &head);
    unsigned immediate = form & IMMEDIATE;
    if (head.prefix == PREFIX_66 && form & SHRINKS && !(head.rex & REX_W))
        immediate = 2;
    *insn = (struct hw_insn){0};
    if (form & (RARE | LOOK) && (form & RARE || !classify(&head, &immediate, insn)))
        return hw_x86_decode_any(bytes, size, address, insn);

    unsigned has_modrm = -(unsigned)((form & MODRM) != 0);
    insn->size = (uint8_t)(head.rest - start + (operand_size(head.rest) & has_modrm) + immediate);
    uint64_t next = address + insn->size;
    if (hw_flow_is_direct(insn->flow)) {
        insn->target = next + (immediate == 1 ? (int8_t)*head.rest : (int32_t)hw_load32(head.rest));
    } else if ((head.rest[0] & 0xc7 & has_modrm) == 5) {
        insn->target = next + (int32_t)hw_load32(head.rest + 1);
        insn->flags |= HW_INSN_REFERS;
    }
    return insn->size <= size;
}

bool hw_x86_starts_with_lone_prefix(const uint8_t *bytes, size_t size)
{
    if (size < 2 || (bytes[0] & 0xfe) != 0xf2)
        return size > 0 && bytes[0] == 0xf0;
    bool is_pause = bytes[0] == 0xf3 && bytes[1] == 0x90;
    bool is_exchange = (bytes[1] & 0xfe) == 0x86 || ((bytes[1] & 0xf8) == 0x90 && !is_pause);
    bool is_store = (bytes[1] & 0xfe) == 0x88 || (bytes[1] & 0xfe) == 0xc6;
    return bytes[1] == 0xf0 || is_exchange || (bytes[0] == 0xf3 && is_store);
}

// LLVM knows neither MPX nor all of the reserved nops.
static bool is_unknown_to_llvm(const ZydisDecodedInstruction *decoded)
{
    return decoded->opcode_map == ZYDIS_OPCODE_MAP_0F &&
           decoded->encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY &&
           (decoded->opcode == 0x1a || decoded->opcode == 0x1b ||
            (decoded->opcode == 0x19 && decoded->raw.modrm.mod == 3));
}

static enum hw_flow flow_of(const ZydisDecodedInstruction *decoded)
{
    bool is_direct = decoded->raw.imm[0].is_relative;
    switch (decoded->mnemonic) {
    case ZYDIS_MNEMONIC_NOP:
        if (decoded->opcode == 0x90 || (decoded->opcode == 0x1f && decoded->raw.modrm.reg == 0))
            return HW_FLOW_NOP;
        return HW_FLOW_NEXT;
    case ZYDIS_MNEMONIC_CALL:
        return is_direct ? HW_FLOW_CALL : HW_FLOW_INDIRECT_CALL;
    case ZYDIS_MNEMONIC_JMP:
        return is_direct ? HW_FLOW_JUMP : HW_FLOW_INDIRECT_JUMP;
    case ZYDIS_MNEMONIC_RET:
    case ZYDIS_MNEMONIC_IRET:
    case ZYDIS_MNEMONIC_IRETD:
    case ZYDIS_MNEMONIC_IRETQ:
        return HW_FLOW_RETURN;
    case ZYDIS_MNEMONIC_UD1:
    case ZYDIS_MNEMONIC_UD2:
    case ZYDIS_MNEMONIC_HLT:
        return HW_FLOW_TRAP;
    default:
        return is_direct ? HW_FLOW_BRANCH : HW_FLOW_NEXT;
    }
}

static uint8_t flags_of(const ZydisDecodedInstruction *decoded, enum hw_flow flow)
{
    if (flow == HW_FLOW_BRANCH && decoded->mnemonic != ZYDIS_MNEMONIC_XBEGIN)
        return (decoded->opcode & 0xf0) == 0xe0 ? HW_INSN_COUNTS : 0;
    if (decoded->mnemonic == ZYDIS_MNEMONIC_HLT)
        return HW_INSN_HALTS;
    bool pops =
        decoded->meta.category == ZYDIS_CATEGORY_POP || decoded->mnemonic == ZYDIS_MNEMONIC_LEAVE;
    return pops ? HW_INSN_POPS : 0;
}

// LLVM knows extensions that are newer than Zydis, such as AVX10.2 and SHA512. None has a branch.
static bool decode_by_llvm_tables(struct hw_code code, struct hw_insn *insn)
{
    struct hw_llvm_insn decoded = {0};
    if (code.size == 0 || !hw_llvm_x86_64.decode(code, 0, false, &decoded))
        return false;
    *insn = (struct hw_insn){decoded.target, decoded.size};
    HW_EACH_OF (operand, decoded.operands, decoded.operand_count) {
        if (operand->role == HW_LLVM_TARGET)
            return false;
        insn->flags |= operand->role == HW_LLVM_ADDRESS ? HW_INSN_REFERS : 0;
    }
    return true;
}

static bool is_direct_call(const uint8_t *bytes, size_t size)
{
    size_t at = 0;
    while (at < size && ((bytes[at] & 0xf0) == 0x40 || (bytes[at] & 0xfc) == 0x64 ||
                         (bytes[at] & 0xe7) == 0x26 || (bytes[at] & 0xfe) == 0xf2))
        at++;
    return at < size && bytes[at] == 0xe8;
}

bool hw_x86_decode_any(const uint8_t *bytes, size_t size, uint64_t address, struct hw_insn *insn)
{
    *insn = (struct hw_insn){.size = 1};
    if (hw_x86_starts_with_lone_prefix(bytes, size))
        return true;
    ZydisDecoder decoder;
    ZydisDecodedInstruction decoded;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);
    // To LLVM an operand-size prefix shortens a jump, as on AMD's CPUs, but not a call.
    ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_AMD_BRANCHES, !is_direct_call(bytes, size));
    if (ZYAN_FAILED(ZydisDecoderDecodeInstruction(&decoder, NULL, bytes, size, &decoded)))
        return decode_by_llvm_tables((struct hw_code){bytes, address, size}, insn);
    if (is_unknown_to_llvm(&decoded))
        return false;
    insn->size = decoded.length;
    insn->flow = flow_of(&decoded);
    insn->flags = flags_of(&decoded, insn->flow);
    if (hw_flow_is_direct(insn->flow)) {
        insn->target = address + insn->size + (uint64_t)decoded.raw.imm[0].value.s;
    } else if (decoded.attributes & ZYDIS_ATTRIB_HAS_MODRM && decoded.raw.modrm.mod == 0 &&
               decoded.raw.modrm.rm == 5 && decoded.raw.disp.size) {
        insn->target = address + insn->size + (uint64_t)decoded.raw.disp.value;
        insn->flags |= HW_INSN_REFERS;
    }
    return true;
}
