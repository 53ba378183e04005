// The few instructions that moving code has to write.
#include "rewrite/ir.h"
#include "rewrite/x86/x86.h"

uint8_t hw_x86_transfer_size(const struct hw_ir_insn *insn, int64_t distance)
{
    bool is_short = distance - HW_X86_SHORT == (int8_t)(distance - HW_X86_SHORT);
    if (is_short && (insn->form == HW_IR_BRANCH || insn->form == HW_IR_JUMP))
        return HW_X86_SHORT;
    return insn->form == HW_IR_CALL || insn->form == HW_IR_JUMP ? HW_X86_NEAR : HW_X86_LONG;
}

static void add_to_field(uint8_t *field, uint64_t change)
{
    uint32_t value = hw_load32(field) + (uint32_t)change;
    memcpy(field, &value, sizeof value);
}

static void put_opcode(const struct hw_ir_insn *insn, uint8_t *out)
{
    bool is_branch = insn->form == HW_IR_BRANCH;
    if (insn->size == HW_X86_SHORT) {
        out[0] = is_branch ? 0x70 | insn->condition : 0xeb;
    } else if (insn->size == HW_X86_NEAR) {
        out[0] = insn->form == HW_IR_JUMP ? 0xe9 : 0xe8;
    } else {
        out[0] = is_branch ? 0x0f : 0xff;
        out[1] = is_branch ? 0x80 | insn->condition : insn->form == HW_IR_SLOT_CALL ? 0x15 : 0x25;
    }
}

void hw_x86_encode(const struct hw_ir_insn *insn, const struct hw_move *move, uint8_t *out)
{
    if (insn->form == HW_IR_MADE) {
        hw_x86_encode_probe(insn, move, out);
        return;
    }
    if (insn->form == HW_IR_GUARD) {
        hw_x86_encode_guard(insn, move, out);
        return;
    }
    if (insn->form == HW_IR_COPY) {
        memcpy(out, move->bytes, insn->size);
        if (insn->field)
            add_to_field(out + insn->field, move->from - move->to);
        return;
    }
    uint32_t distance = (uint32_t)(move->destination - move->to - insn->size);
    size_t width = insn->size == HW_X86_SHORT ? 1 : sizeof distance;
    put_opcode(insn, out);
    memcpy(out + insn->size - width, &distance, width);
}

static bool is_prefix(uint8_t byte)
{
    return byte != 0x0f && (byte & 0xfe) != 0xe8 && byte != 0xeb && (byte & 0xf0) != 0x70;
}

void hw_x86_retarget(uint8_t *bytes, uint64_t site, uint64_t new_target)
{
    size_t at = 0;
    while (is_prefix(bytes[at]))
        at++;
    size_t field = at + (bytes[at] == 0x0f ? 2 : 1);
    uint32_t distance = (uint32_t)(new_target - (site + field + sizeof distance));
    if (bytes[at] == 0x0f || (bytes[at] & 0xfe) == 0xe8)
        memcpy(bytes + field, &distance, sizeof distance);
}

void hw_x86_put_landing_pad(HW_UNUSED const struct hw_binary *binary, struct hw_buf *out,
                            uint64_t address, uint64_t pad)
{
    static const uint8_t endbr64_jmp[] = {0xf3, 0x0f, 0x1e, 0xfa, 0xe9};
    hw_buf_put(out, endbr64_jmp, sizeof endbr64_jmp);
    hw_buf_integer(out, pad - (address + sizeof endbr64_jmp + 4), 4);
}

void hw_x86_pad(uint8_t *out, size_t size)
{
    // The forms that Intel and AMD recommend. More prefixes slow some CPUs down.
    static const char nops[HW_X86_MAX_NOP][HW_X86_MAX_NOP + 1] = {
        "\x90",
        "\x66\x90",
        "\x0f\x1f\x00",
        "\x0f\x1f\x40\x00",
        "\x0f\x1f\x44\x00\x00",
        "\x66\x0f\x1f\x44\x00\x00",
        "\x0f\x1f\x80\x00\x00\x00\x00",
        "\x0f\x1f\x84\x00\x00\x00\x00\x00",
        "\x66\x0f\x1f\x84\x00\x00\x00\x00\x00",
        "\x66\x2e\x0f\x1f\x84\x00\x00\x00\x00\x00",
    };
    for (size_t length; size; size -= length, out += length) {
        length = HW_MIN(size, HW_COUNT(nops));
        memcpy(out, nops[length - 1], length);
    }
}
