// A CFG needs only an instruction's length, its flow and its PC-relative operand. For what
// compilers mostly emit, two small tables give these ten times faster than a full decoder. All else
// goes to Zydis, which is also what the tables are tested against.
//
// The verifier reads code with this, so the rewriter must not: it has a decoder of its own.
#include "arch/x86/x86.h"

#include "arch/llvm.h"

#include <Zydis/Zydis.h>

enum { MAX_SIZE = 15, MAX_PREFIXES = 7, FAST_PATH_READS = MAX_PREFIXES + 8 };

// What is known of an opcode. The low bits are the size of its immediate.
enum {
    IMMEDIATE = 0x07,
    WIDENS = 0x08,  // the immediate has 8 bytes after REX.W
    SHRINKS = 0x10, // and 2 after an operand-size prefix
    NO_BASE = 0x20, // a SIB byte may ask for a displacement instead
    DIRECT = 0x40,
    LOOK = 0x80, // classify() has more to say

    // Each of these leaves some forms to Zydis.
    NOT_PLAIN = 0x100,
    NOT_66 = 0x200,
    NOT_F3 = 0x400,
    NOT_F2 = 0x800,
    ONLY_MEMORY = 0x1000,
    ONLY_FIRST = 0x2000, // of the eight operations that ModRM can choose

    FLOW_SHIFT = 16,
    FLAGS_SHIFT = 20,
    REFERS = HW_INSN_REFERS << FLAGS_SHIFT,
    OPERAND_SHIFT = 24, // three bits for the size of ModRM, SIB and displacement
    SHORT = 24 << 24,   // the bits that the distance lacks of 32

    MODRM = 7 << OPERAND_SHIFT | REFERS | NO_BASE, // what that byte decides on
};

// For opcodes of one byte.
enum {
    NO = NOT_F3 | NOT_F2,
    IB = NO | 1,
    IZ = NO | 4 | SHRINKS,
    IV = IZ | WIDENS,
    M_ = NO | MODRM,
    MB = M_ | IB,
    MZ = M_ | IZ,
    SB = MB | ONLY_FIRST,
    SZ = MZ | ONLY_FIRST,
    EA = M_ | ONLY_MEMORY,
    L_ = NO | LOOK,
    LM = M_ | LOOK,
    PO = NO | HW_INSN_POPS << FLAGS_SHIFT,
    RE = NO | HW_FLOW_RETURN << FLOW_SHIFT,
    BB = NO | NOT_66 | DIRECT | 1 | SHORT | HW_FLOW_BRANCH << FLOW_SHIFT,
    JB = NO | NOT_66 | DIRECT | 1 | SHORT | HW_FLOW_JUMP << FLOW_SHIFT,
    JD = NO | NOT_66 | DIRECT | 4 | HW_FLOW_JUMP << FLOW_SHIFT,
    CD = NO | NOT_66 | DIRECT | 4 | HW_FLOW_CALL << FLOW_SHIFT,
    XX = NO | NOT_66 | NOT_PLAIN,
};

// For those after 0f.
enum {
    ANY = MODRM,
    PD = M_,
    P66 = M_ | NOT_PLAIN,
    PF3 = MODRM | NOT_F2,
    DQ = MODRM | NOT_PLAIN,
    ANYB = ANY | 1,
    PDB = MB,
    JCC = NO | NOT_66 | DIRECT | 4 | HW_FLOW_BRANCH << FLOW_SHIFT,
    NOP = M_ | ONLY_FIRST | HW_FLOW_NOP << FLOW_SHIFT,
    NA = XX,
};

// clang-format off
static const uint32_t forms[512] = {
//  0   1   2   3   4   5   6   7   8   9   a   b   c   d   e   f
    M_, M_, M_, M_, IB, IZ, XX, XX, M_, M_, M_, M_, IB, IZ, XX, XX, // 0
    M_, M_, M_, M_, IB, IZ, XX, XX, M_, M_, M_, M_, IB, IZ, XX, XX, // 1
    M_, M_, M_, M_, IB, IZ, XX, XX, M_, M_, M_, M_, IB, IZ, XX, XX, // 2
    M_, M_, M_, M_, IB, IZ, XX, XX, M_, M_, M_, M_, IB, IZ, XX, XX, // 3
    XX, XX, XX, XX, XX, XX, XX, XX, XX, XX, XX, XX, XX, XX, XX, XX, // 4
    NO, NO, NO, NO, NO, NO, NO, NO, PO, PO, PO, PO, PO, PO, PO, PO, // 5
    XX, XX, XX, M_, XX, XX, XX, XX, IZ, MZ, IB, MB, XX, XX, XX, XX, // 6
    BB, BB, BB, BB, BB, BB, BB, BB, BB, BB, BB, BB, BB, BB, BB, BB, // 7
    MB, MZ, XX, MB, M_, M_, XX, XX, M_, M_, M_, M_, XX, EA, XX, XX, // 8
    L_, XX, XX, XX, XX, XX, XX, XX, NO, NO, XX, XX, XX, XX, XX, XX, // 9
    XX, XX, XX, XX, NO, NO, NO, NO, IB, IZ, NO, NO, NO, NO, NO, NO, // a
    IB, IB, IB, IB, IB, IB, IB, IB, IV, IV, IV, IV, IV, IV, IV, IV, // b
    MB, MB, XX, RE, XX, XX, SB, SZ, XX, PO, XX, XX, NO, XX, XX, XX, // c
    M_, M_, M_, M_, XX, XX, XX, XX, XX, XX, XX, XX, XX, XX, XX, XX, // d
    XX, XX, XX, XX, XX, XX, XX, XX, CD, JD, XX, JB, XX, XX, XX, XX, // e
    XX, XX, XX, XX, XX, XX, LM, LM, XX, XX, XX, XX, XX, XX, LM, LM, // f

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

// For each ModRM byte, the bits of an opcode's form that hold with it.
#define HAS_SIB(m) ((m) < 0xc0 && (m) % 8 == 4)
#define IS_RELATIVE(m) (((m)&0xc7) == 5)
#define DISPLACEMENT(m) ((m) / 64 == 1 ? 1 : (m) / 64 == 2 || IS_RELATIVE(m) ? 4 : 0)
#define MASK(m)                                                                                    \
    (~(unsigned)(MODRM | ONLY_MEMORY | ONLY_FIRST) |                                               \
     (1 + HAS_SIB(m) + DISPLACEMENT(m)) << OPERAND_SHIFT | IS_RELATIVE(m) * REFERS |               \
     (((m)&0xc7) == 4) * NO_BASE | ((m) >= 0xc0) * ONLY_MEMORY | ((m) / 8 % 8 > 0) * ONLY_FIRST)
#define MASKS_4(m) MASK(m), MASK((m) + 1), MASK((m) + 2), MASK((m) + 3)
#define MASKS_16(m) MASKS_4(m), MASKS_4((m) + 4), MASKS_4((m) + 8), MASKS_4((m) + 12)
#define MASKS_64(m) MASKS_16(m), MASKS_16((m) + 16), MASKS_16((m) + 32), MASKS_16((m) + 48)
static const uint32_t modrm_masks[256] = {MASKS_64(0), MASKS_64(64), MASKS_64(128), MASKS_64(192)};

enum { REX_W = 8, REX_B = 1 };

// An instruction as far as its ModRM byte.
struct head {
    uint64_t rest; // the bytes from the opcode on
    unsigned size; // with the opcode
    unsigned rex, form;
};

// Completes the form of an opcode that is marked LOOK.
static unsigned classify(const struct head *head)
{
    unsigned opcode = head->rest & 0xff, operation = head->rest >> 11 & 7;
    switch (opcode) {
    case 0x90:
        return head->rex & REX_B ? XX : NO | HW_FLOW_NOP << FLOW_SHIFT;
    case 0xf6:
    case 0xf7: // only test has an immediate
        return operation > 1 ? M_ : operation == 1 ? XX : NOT_66 | (opcode == 0xf6 ? MB : MZ);
    case 0xfe:
        return operation < 2 ? M_ : XX;
    default: // inc, dec, call, far call, jmp, far jmp and push
        if (operation == 2 || operation == 4)
            return M_ | (operation == 2 ? HW_FLOW_INDIRECT_CALL : HW_FLOW_INDIRECT_JUMP)
                            << FLOW_SHIFT;
        return operation < 2 || operation == 6 ? M_ : XX;
    }
}

// Reads REX and the opcode. Which instruction comes next cannot be predicted, so neither this nor
// describe() has a branch.
static inline struct head read_head(uint64_t bytes)
{
    unsigned has_rex = (bytes & 0xf0) == 0x40;
    uint64_t rest = bytes >> 8 * has_rex;
    unsigned has_escape = (rest & 0xff) == 0x0f;
    rest >>= 8 * has_escape;
    return (struct head){rest, 1 + has_rex + has_escape, (unsigned)bytes & -has_rex,
                         forms[256 * has_escape + (rest & 0xff)] & modrm_masks[rest >> 8 & 0xff]};
}

static inline unsigned length_of(struct head head)
{
    return head.size + (head.form >> OPERAND_SHIFT & 7) + (head.form & IMMEDIATE);
}

static inline bool is_usual(struct head head)
{
    static_assert((int)WIDENS == REX_W, "one test finds both");
    return !(head.form &
             (LOOK | NO_BASE | NOT_PLAIN | ONLY_MEMORY | ONLY_FIRST | (head.rex & WIDENS)));
}

static inline bool describe(struct head head, size_t size, uint64_t address, struct hw_insn *insn)
{
    unsigned form = head.form, lacking = (form & SHORT) >> 24, length = length_of(head);
    int32_t distance = (int32_t)(head.rest >> (form & REFERS ? 16 : 8) << lacking) >> lacking;
    uint64_t has_target = (form & (DIRECT | REFERS)) != 0;
    *insn = (struct hw_insn){(address + length + (uint64_t)distance) & -has_target, (uint8_t)length,
                             form >> FLOW_SHIFT & 0xf, form >> FLAGS_SHIFT & 0xf};
    return length <= size;
}

// Returns the NOT_ bit that stands for the prefixes. Long nops have several, and stack guards %fs.
static unsigned read_prefixes(const uint8_t *bytes, unsigned *count)
{
    *count = *bytes == 0x66 || *bytes == 0x64 || (*bytes & 0xfe) == 0xf2;
    if (*bytes != 0x66)
        return *bytes == 0xf3 ? NOT_F3 : *bytes == 0xf2 ? NOT_F2 : NOT_PLAIN;
    while (*count < MAX_PREFIXES && (bytes[*count] == 0x66 || bytes[*count] == 0x2e))
        ++*count;
    return NOT_66;
}

// For what has a prefix, or takes a second look.
__attribute__((noinline)) static bool decode_unusual(const uint8_t *bytes, size_t size,
                                                     uint64_t address, struct hw_insn *insn)
{
    uint8_t padded[FAST_PATH_READS] = {0};
    const uint8_t *start = size < sizeof padded ? memcpy(padded, bytes, size) : bytes;
    unsigned prefix_count, prefix = read_prefixes(start, &prefix_count);
    struct head head = read_head(hw_load64(start + prefix_count));
    head.size += prefix_count;
    if (head.form & LOOK)
        head.form = classify(&head) & modrm_masks[head.rest >> 8 & 0xff];
    if (head.form & (prefix | ONLY_MEMORY | ONLY_FIRST))
        return hw_x86_decode_any(bytes, size, address, insn);

    if (head.form & NO_BASE && (head.rest >> 16 & 7) == 5)
        head.size += 4;
    if (head.form & WIDENS && head.rex & REX_W)
        head.size += 4;
    if (head.form & SHRINKS && prefix == NOT_66 && !(head.rex & REX_W))
        head.form -= 2;
    return length_of(head) <= MAX_SIZE ? describe(head, size, address, insn)
                                       : hw_x86_decode_any(bytes, size, address, insn);
}

bool hw_x86_decode(const uint8_t *bytes, size_t size, uint64_t address, struct hw_insn *insn)
{
    if (size < sizeof(uint64_t))
        return decode_unusual(bytes, size, address, insn);
    struct head head = read_head(hw_load64(bytes));
    return is_usual(head) ? describe(head, size, address, insn)
                          : decode_unusual(bytes, size, address, insn);
}

size_t hw_x86_skip(struct hw_code code, size_t at, size_t goal)
{
    for (size_t next = at, length; next + MAX_SIZE <= code.size; next += length) {
        struct head head = read_head(hw_load64(code.bytes + next));
        struct hw_insn insn;
        if (is_usual(head))
            length = length_of(head);
        else if (decode_unusual(code.bytes + next, code.size - next, 0, &insn))
            length = insn.size;
        else
            break;
        if (next + length > goal)
            break;
        at = length > 1 ? next + length : at; // one byte may be a lone prefix
    }
    return at;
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
