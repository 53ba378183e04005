#include "arch/x86/x86.h"
#include "rewrite/verify/verifier.h"

#include <Zydis/Zydis.h>

enum { LOCK = 0xf0, LEA = 0x8d };

// The decoder takes lock, xacquire and xrelease for instructions.
static struct hw_fetched fetch(struct hw_code code)
{
    struct hw_insn insn;
    for (size_t at = 0;
         at < code.size && hw_x86_decode(code.bytes + at, code.size - at, code.address + at, &insn);
         at++)
        if (insn.size > 1 || (code.bytes[at] != LOCK && (code.bytes[at] & 0xfe) != 0xf2))
            return (struct hw_fetched){code.address,
                                       code.address + at + insn.size,
                                       code.bytes,
                                       {insn.target, insn.size, insn.flow, insn.flags}};
    return (struct hw_fetched){code.address, code.address};
}

static bool is_landing(const struct hw_fetched *at)
{
    return at->insn.size == 4 && memcmp(at->bytes, "\xf3\x0f\x1e\xfa", 4) == 0; // endbr64
}

static uint8_t condition_of(const struct hw_fetched *branch)
{
    const uint8_t *end = branch->bytes + (branch->next - branch->address);
    bool is_long = branch->insn.size >= 6 && end[-6] == 0x0f;
    return end[is_long ? -5 : -2] & 0xf;
}

static unsigned compare_conditions(const struct hw_fetched *in, const struct hw_fetched *out)
{
    return condition_of(in) ^ condition_of(out);
}

// The offset of the distance of a RIP-relative operand, which follows its ModRM byte.
static size_t operand_offset(const struct hw_fetched *at)
{
    size_t size = at->next - at->address, offset = 2;
    for (; offset + 4 < size; offset++)
        if ((at->bytes[offset - 1] & 0xc7) == 0x05 &&
            hw_load32(at->bytes + offset) == (uint32_t)(at->insn.target - at->next))
            break;
    return offset;
}

// The bytes may differ only in a RIP-relative operand, and in an address of code as a constant.
static bool computes_alike(const struct hw_verifier *verifier, const struct hw_fetched *in,
                           const struct hw_fetched *out)
{
    size_t size = in->next - in->address;
    bool refers = in->insn.flags & HW_INSN_REFERS;
    if (out->next - out->address != size ||
        (refers && !hw_points_alike(verifier, in->insn.target, out->insn.target)))
        return false;
    size_t operand = refers ? operand_offset(in) : size;
    for (size_t at = 0; at < size;) {
        bool may_point = !verifier->in->is_pic && at > 0 && at + 4 <= size &&
                         (at + 4 <= operand || at > operand);
        uint32_t a = may_point ? hw_load32(in->bytes + at) : 0;
        uint32_t b = may_point ? hw_load32(out->bytes + at) : 0;
        if (at == operand || (a != b && hw_points_alike(verifier, a, b)))
            at += 4;
        else if (in->bytes[at] == out->bytes[at] && !hw_address_set_has(&verifier->renamed, a))
            at++;
        else
            return false;
    }
    return true;
}

static size_t find_address(HW_UNUSED const struct hw_verifier *verifier, struct hw_code code,
                           size_t at, uint64_t *target)
{
    for (const uint8_t *lea; at + 6 <= code.size; at++) {
        if (!(lea = memchr(code.bytes + at, LEA, code.size - 5 - at)))
            break;
        at = (size_t)(lea - code.bytes);
        if ((lea[1] & 0xc7) == 0x05) {
            *target = code.address + at + 6 + (uint64_t)(int32_t)hw_load32(lea + 2);
            return at + 2;
        }
    }
    return code.size;
}

static bool is_at(struct hw_code code, size_t at, const char *bytes, size_t size)
{
    return at + size <= code.size && memcmp(code.bytes + at, bytes, size) == 0;
}

// Whether the operand that ends at `end` is a word in a new segment that can be written.
static bool is_new_word(const struct hw_verifier *verifier, struct hw_code code, size_t end)
{
    uint64_t word = code.address + end + (uint64_t)(int32_t)hw_load32(code.bytes + end - 4);
    const struct hw_section *section = hw_section_at(verifier->out, word);
    return word >= verifier->input_end && word % 8 == 0 && section &&
           section->header->sh_flags & SHF_WRITE;
}

// A comparison, and then one of two increments.
static bool increments(const struct hw_verifier *verifier, struct hw_code code, size_t at)
{
    return is_at(code, at, "\x48\x39\x25", 3) && is_new_word(verifier, code, at + 7) &&
           is_at(code, at + 7, "\x70\x0a\xf0\x48\xff\x05", 6) &&
           is_new_word(verifier, code, at + 17) &&
           is_at(code, at + 17, "\xeb\x07\x48\xff\x05", 5) && is_new_word(verifier, code, at + 26);
}

static bool pushes(struct hw_code code, const struct hw_fetched *at)
{
    size_t opcode = 0;
    while (opcode + 2 < code.size && code.bytes[opcode] != 0xff && code.bytes[opcode] != 0x68)
        opcode++;
    return at->next == code.address + code.size &&
           (code.bytes[0] == 0x68 ||
            (code.bytes[opcode] == 0xff && (code.bytes[opcode + 1] & 0x38) == 0x30));
}

static bool only_counts(const struct hw_verifier *verifier, struct hw_code code, int *depth)
{
    enum { RED_ZONE = 128 };
    if (code.size == 8 && is_at(code, 0, "\x48\x8d\xa4\x24", 4)) { // lea N(%rsp), %rsp
        *depth -= (int32_t)hw_load32(code.bytes + 4);
        return *depth == 0 || *depth >= RED_ZONE;
    }
    if (code.size == 26 && increments(verifier, code, 0))
        return true;
    if (*depth < RED_ZONE)
        return false;
    // %rax goes to the stack, and holds the flags meanwhile.
    if (is_at(code, 0, "\x48\x89\x04\x24\x9f\x0f\x90\xc0", 8))
        return *depth > RED_ZONE && code.size == 41 && increments(verifier, code, 8) &&
               is_at(code, 34, "\x04\x7f\x9e\x48\x8b\x04\x24", 7);
    struct hw_fetched at = fetch(code);
    struct hw_guest guest = verifier->claims->guest;
    if (at.bytes && at.insn.flow == HW_FLOW_CALL)
        return guest.binary &&
               hw_func_holding(guest.binary, at.insn.target - guest.bias) != HW_NONE;
    *depth += 8;
    return at.bytes && pushes(code, &at);
}

struct decoded {
    ZydisDecodedInstruction insn;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

static bool decode(const struct hw_fetched *at, struct decoded *out)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    return at->bytes &&
           ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, at->bytes, at->next - at->address,
                                               &out->insn, out->operands));
}

static bool names(const ZydisDecodedOperand *operand, ZydisRegister whole)
{
    ZydisMachineMode mode = ZYDIS_MACHINE_MODE_LONG_64;
    if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
        return ZydisRegisterGetLargestEnclosing(mode, operand->mem.base) == whole ||
               ZydisRegisterGetLargestEnclosing(mode, operand->mem.index) == whole;
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
           ZydisRegisterGetLargestEnclosing(mode, operand->reg.value) == whole;
}

static bool may_be_inlined(const struct hw_fetched *at)
{
    struct decoded it;
    if (!decode(at, &it))
        return false;
    if (at->insn.flow == HW_FLOW_RETURN)
        return it.insn.opcode == 0xc3 && it.insn.operand_width == 64;
    HW_EACH_OF (operand, it.operands, it.insn.operand_count)
        if (names(operand, ZYDIS_REGISTER_RSP))
            return false;
    return true;
}

static bool read_alike(const struct hw_fetched *in, const ZydisDecodedOperand *a,
                       const struct hw_fetched *out, const ZydisDecodedOperand *b)
{
    if (a->type != b->type || a->size != b->size)
        return false;
    if (a->type == ZYDIS_OPERAND_TYPE_REGISTER)
        return a->reg.value == b->reg.value;
    uint64_t moved = a->mem.base == ZYDIS_REGISTER_RIP ? out->next - in->next : 0;
    return a->mem.segment == b->mem.segment && a->mem.base == b->mem.base &&
           a->mem.index == b->mem.index && a->mem.scale == b->mem.scale &&
           (uint64_t)a->mem.disp.value == (uint64_t)b->mem.disp.value + moved;
}

// The address is a constant of the comparison, or is put into %r11, which is meanwhile kept where
// the return address will be.
static uint64_t guarded_target(const struct hw_verifier *verifier, const struct hw_fetched *call,
                               struct hw_code guard, const struct hw_fetched *branch)
{
    enum { MOVE_SIZE = 5, LEA_SIZE = 7, NOT_EQUAL = 5 };
    bool borrows = is_at(guard, 0, "\x4c\x89\x5c\x24\xf8\x4c\x8d\x1d", 8) &&
                   guard.size > 2 * MOVE_SIZE + LEA_SIZE &&
                   is_at(guard, guard.size - MOVE_SIZE, "\x4c\x8b\x5c\x24\xf8", MOVE_SIZE);
    size_t at = borrows ? MOVE_SIZE + LEA_SIZE : 0;
    struct hw_fetched test =
        fetch((struct hw_code){guard.bytes + at, guard.address + at, guard.size - at});
    struct decoded in, out;
    if (!decode(call, &in) || !decode(&test, &out) || out.insn.mnemonic != ZYDIS_MNEMONIC_CMP ||
        test.next + (borrows ? MOVE_SIZE : 0) != branch->address ||
        condition_of(branch) != NOT_EQUAL ||
        !read_alike(call, &in.operands[0], &test, &out.operands[0]))
        return 0;
    const ZydisDecodedOperand *other = &out.operands[1];
    if (at == 0)
        return other->type == ZYDIS_OPERAND_TYPE_IMMEDIATE && !verifier->in->is_pic
                   ? other->imm.value.u
                   : 0;
    return names(other, ZYDIS_REGISTER_R11) && !names(&in.operands[0], ZYDIS_REGISTER_R11)
               ? guard.address + at + (uint64_t)(int32_t)hw_load32(guard.bytes + at - 4)
               : 0;
}

const struct hw_judge hw_judge_x86_64 = {
    .fetch = fetch,
    .approach = hw_x86_skip,
    .is_landing = is_landing,
    .compare_conditions = compare_conditions,
    .computes_alike = computes_alike,
    .find_address = find_address,
    .only_counts = only_counts,
    .may_be_inlined = may_be_inlined,
    .guarded_target = guarded_target,
    .stack_pointer = 7,
};
