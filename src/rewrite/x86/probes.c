// The instructions that count.
#include "arch/x86/operands.h"
#include "rewrite/instrument/counting.h"
#include "rewrite/x86/x86.h"

enum { MOVE_STACK = HW_RECIPE_OWN, PUSH_NUMBER, PUSH_RAX, PUSH_TARGET };
enum { RED_ZONE = 128, WORD = 8, LEA_SIZE = 8, COUNT_SIZE = 26, MAX_LOOK_AHEAD = 24 };

// mov %rax, (%rsp); lahf; seto %al; and afterwards the reverse. popf would be ten times slower.
static const uint8_t SAVE_FLAGS[] = {0x48, 0x89, 0x04, 0x24, 0x9f, 0x0f, 0x90, 0xc0};
static const uint8_t RESTORE_FLAGS[] = {0x04, 0x7f, 0x9e, 0x48, 0x8b, 0x04, 0x24};

static bool decode(struct hw_code code, ZydisDecodedInstruction *insn)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    return code.size &&
           ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, code.bytes, code.size, insn));
}

// With a count of 0, shifts and repeated instructions leave the flags as they are.
static ZydisAccessedFlagsMask flags_written(const ZydisDecodedInstruction *insn)
{
    bool shifts =
        insn->meta.category == ZYDIS_CATEGORY_SHIFT || insn->meta.category == ZYDIS_CATEGORY_ROTATE;
    if (shifts ? (insn->raw.imm[0].value.u & 31) == 0
               : insn->meta.category == ZYDIS_CATEGORY_STRINGOP)
        return 0;
    const ZydisAccessedFlags *flags = insn->cpu_flags;
    return flags->modified | flags->set_0 | flags->set_1 | flags->undefined;
}

// Whether the code at `address` may read a status flag. Assembly may pass flags to a
// function and back, so only a call through a pointer is trusted to follow the ABI.
static bool needs_flags(const struct hw_binary *binary, uint64_t address)
{
    ZydisAccessedFlagsMask pending = ZYDIS_CPUFLAG_OF | ZYDIS_CPUFLAG_SF | ZYDIS_CPUFLAG_ZF |
                                     ZYDIS_CPUFLAG_AF | ZYDIS_CPUFLAG_PF | ZYDIS_CPUFLAG_CF;
    ZydisDecodedInstruction insn;
    for (int i = 0; i < MAX_LOOK_AHEAD && decode(hw_binary_bytes(binary, address), &insn); i++) {
        address += insn.length;
        if (insn.mnemonic == ZYDIS_MNEMONIC_CALL || insn.mnemonic == ZYDIS_MNEMONIC_JMP) {
            bool is_through_slot = insn.raw.modrm.mod == 0 && insn.raw.modrm.rm == 5;
            if (!insn.raw.imm[0].is_relative)
                return insn.mnemonic == ZYDIS_MNEMONIC_JMP && !is_through_slot;
            address += (uint64_t)insn.raw.imm[0].value.s;
            continue;
        }
        if (insn.cpu_flags->tested & pending || insn.meta.branch_type != ZYDIS_BRANCH_TYPE_NONE ||
            insn.raw.imm[0].is_relative || insn.meta.category == ZYDIS_CATEGORY_RET ||
            insn.meta.category == ZYDIS_CATEGORY_SYSCALL ||
            insn.meta.category == ZYDIS_CATEGORY_INTERRUPT)
            return true;
        if (!(pending &= ~flags_written(&insn)))
            return false;
    }
    return true;
}

static hw_error *add(struct hw_probe probe, uint8_t depth, uint8_t recipe, size_t size,
                     int64_t operand)
{
    return hw_vec_push(&probe.func->insns,
                       {(uint64_t)operand, probe.origin, (uint8_t)size, HW_IR_MADE,
                        .role = HW_ROLE_ADDED, .recipe = recipe, .depth = depth});
}

static hw_error *count(struct hw_probe probe, uint32_t counter, uint64_t next)
{
    enum { DEPTH = RED_ZONE + WORD };
    if (!needs_flags(probe.binary, next))
        return add(probe, 0, HW_RECIPE_COUNT, COUNT_SIZE, counter);
    HW_TRY(add(probe, 0, MOVE_STACK, LEA_SIZE, -DEPTH));
    HW_TRY(add(probe, DEPTH, HW_RECIPE_COUNT, sizeof SAVE_FLAGS + COUNT_SIZE + sizeof RESTORE_FLAGS,
               counter));
    return add(probe, DEPTH, MOVE_STACK, LEA_SIZE, DEPTH);
}

// Turns an indirect call or jump into a push of its operand, as seen from below the red zone.
// Returns the size of that.
static size_t put_push(struct hw_code transfer, uint8_t *out)
{
    enum { PUSH = 6 << 3, NO_EFFECT = 0x3e, RSP = 4 };
    ZydisDecodedInstruction insn = {0};
    decode(transfer, &insn);
    memcpy(out, transfer.bytes, insn.length);
    for (size_t i = 0; i < insn.raw.prefix_count; i++)
        out[i] = out[i] == 0x66 || (out[i] & 0xfe) == 0xf2 ? NO_EFFECT : out[i];
    uint8_t *modrm = out + insn.raw.modrm.offset;
    *modrm = (*modrm & 0xc7) | PUSH;
    if (!(insn.attributes & ZYDIS_ATTRIB_HAS_SIB) || insn.raw.sib.base != RSP || insn.raw.rex.B)
        return insn.length;
    uint32_t displacement = (uint32_t)(insn.raw.disp.value + RED_ZONE);
    *modrm = 0x80 | PUSH | RSP;
    memcpy(modrm + 2, &displacement, sizeof displacement);
    return insn.raw.modrm.offset + 2 + sizeof displacement;
}

static hw_error *push_value(struct hw_probe probe, uint32_t site)
{
    if (site <= HW_SITE_EXEC)
        return add(probe, RED_ZONE, PUSH_RAX, 2, 0);
    const struct hw_op *op = hw_op_at(probe.func->body, site);
    uint8_t bytes[2 * ZYDIS_MAX_INSTRUCTION_LENGTH];
    size_t size = put_push(hw_binary_bytes(probe.binary, site), bytes);
    HW_TRY(add(probe, RED_ZONE, PUSH_TARGET, size, op->size));
    hw_vec_last(&probe.func->insns)->field = op->field;
    return NULL;
}

static hw_error *note(struct hw_probe probe, uint32_t site)
{
    enum { DEPTH = RED_ZONE + 2 * WORD };
    HW_TRY(add(probe, 0, MOVE_STACK, LEA_SIZE, -RED_ZONE));
    HW_TRY(push_value(probe, site));
    HW_TRY(add(probe, RED_ZONE + WORD, PUSH_NUMBER, HW_X86_NEAR, site));
    HW_TRY(add(probe, DEPTH, HW_RECIPE_RUNTIME, HW_X86_NEAR, 0));
    return add(probe, DEPTH, MOVE_STACK, LEA_SIZE, DEPTH);
}

// Returns the end of the instruction.
static uint8_t *put_with_number(uint8_t *out, const char *opcode, uint64_t number)
{
    return mempcpy(mempcpy(out, opcode, strlen(opcode)), &number, sizeof(uint32_t));
}

// The same for an operand at `address`. `bias` turns a pointer into the output to its address.
static uint8_t *put_with_address(uint8_t *out, const char *opcode, uint64_t address, uint64_t bias)
{
    return put_with_number(out, opcode, address - ((uintptr_t)out + bias + strlen(opcode) + 4));
}

static void put_count(const struct hw_ir_insn *insn, const struct hw_move *move, uint8_t *out)
{
    uint64_t bias = move->to - (uintptr_t)out, owner = insn->target >> 32,
             counter = (uint32_t)insn->target;
    bool keeps_flags = insn->size > COUNT_SIZE;
    out = mempcpy(out, SAVE_FLAGS, keeps_flags * sizeof SAVE_FLAGS);
    out = put_with_address(out, "\x48\x39\x25", owner, bias);               // cmp %rsp, owner
    out = put_with_address(out, "\x70\x0a\xf0\x48\xff\x05", counter, bias); // jo 1f; lock incq
    out =
        put_with_address(out, "\xeb\x07\x48\xff\x05", counter + WORD, bias); // jmp 2f; 1: incq; 2:
    memcpy(out, RESTORE_FLAGS, keeps_flags * sizeof RESTORE_FLAGS);
}

void hw_x86_encode_probe(const struct hw_ir_insn *insn, const struct hw_move *move, uint8_t *out)
{
    switch (insn->recipe) {
    case HW_RECIPE_SKIP:
        memcpy(out, (uint8_t[]){0x70 | (insn->condition ^ 1), (uint8_t)insn->target}, insn->size);
        break;
    case HW_RECIPE_COUNT:
        put_count(insn, move, out);
        break;
    case HW_RECIPE_RUNTIME:
        put_with_number(out, "\xe8", insn->target - (move->to + insn->size));
        break;
    case MOVE_STACK:
        put_with_number(out, "\x48\x8d\xa4\x24", insn->target);
        break;
    case PUSH_NUMBER:
        put_with_number(out, "\x68", insn->target);
        break;
    case PUSH_RAX:
        memcpy(out, (uint8_t[]){0xff, 0xf0}, insn->size);
        break;
    default:
        put_push((struct hw_code){move->bytes, move->from, insn->target}, out);
        if (insn->field)
            put_with_number(out + insn->field, "",
                            hw_load32(out + insn->field) + move->from - move->to);
    }
}

// The numbers of the calls get into a register as constants. musl's threads unmap their own stack
// before they end, and so could not run a probe.
static bool may_leave(const struct hw_body *body)
{
    enum { MUNMAP = 11, EXECVE = 59, EXIT = 60, EXIT_GROUP = 231, EXECVEAT = 322 };
    bool leaves = false, ends_thread = false, unmaps = false;
    HW_EACH (op, &body->ops) {
        const uint8_t *bytes = body->code.bytes + op->offset;
        uint8_t opcode = bytes[op->size > 1 && (bytes[0] & 0xf0) == 0x40];
        uint32_t number = opcode == 0x6a && op->size == 2 ? bytes[1] // push, then pop
                          : op->size > 4 && ((opcode & 0xf8) == 0xb8 || opcode == 0xc7)
                              ? hw_load32(bytes + op->size - 4)
                              : 0;
        leaves |= number == EXIT_GROUP || number == EXECVE || number == EXECVEAT;
        ends_thread |= number == EXIT;
        unmaps |= number == MUNMAP;
    }
    return leaves || (ends_thread && !unmaps);
}

static uint8_t landing_size(struct hw_code code)
{
    return code.size > 4 && memcmp(code.bytes, "\xf3\x0f\x1e\xfa", 4) == 0 ? 4 : 0; // endbr64
}

const struct hw_counting hw_x86_counting = {hw_x86_runtime, count, note, may_leave, landing_size};
