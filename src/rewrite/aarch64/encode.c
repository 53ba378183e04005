// The few instructions that moving code has to write.
#include "rewrite/aarch64/aarch64.h"

uint8_t hw_a64_transfer_size(const struct hw_ir_insn *insn, HW_UNUSED int64_t distance)
{
    if (insn->form == HW_IR_SLOT_CALL || insn->form == HW_IR_SLOT_JUMP)
        return 4 * A64_SIZE;
    return insn->is_far ? HW_A64_FAR_SIZE : insn->is_landing ? 2 * A64_SIZE : A64_SIZE;
}

static void put_copy(struct a64_writer *writer, uint32_t word, uint64_t from, uint8_t size)
{
    static const uint32_t loads[] = {0xb9400000, 0xf9400000, 0xb9800000}; // ldr w, ldr x, ldrsw
    unsigned reg = a64_rd(word);
    if (a64_is_adrp(word)) {
        a64_put_page(writer, reg, a64_operand(word, from));
        hw_a64_pad(writer->out, size - A64_SIZE);
    } else if (a64_is_adr(word)) {
        a64_put_address(writer, reg, a64_operand(word, from));
    } else if (a64_is_literal_load(word)) {
        a64_put_address(writer, reg, a64_operand(word, from));
        a64_put(writer, loads[word >> 30] | reg << 5 | reg);
    } else {
        a64_put(writer, word);
    }
}

// As the PLT entry does it. The lazy resolver finds the slot in x16.
static void put_through_slot(struct a64_writer *writer, const struct hw_ir_insn *insn,
                             uint64_t slot)
{
    a64_put_page(writer, A64_IP0, slot);
    a64_put(writer, 0xf9400000 | (uint32_t)(slot % A64_PAGE / 8) << 10 | A64_IP0 << 5 | A64_IP1);
    a64_put_low(writer, A64_IP0, slot);
    a64_put(writer, (insn->form == HW_IR_SLOT_CALL ? A64_BLR : A64_BR) | A64_IP1 << 5);
}

void hw_a64_encode(const struct hw_ir_insn *insn, const struct hw_move *move, uint8_t *out)
{
    struct a64_writer writer = {out, move->to};
    switch (insn->form) {
    case HW_IR_COPY:
        put_copy(&writer, hw_load32(move->bytes), move->from, insn->size);
        break;
    case HW_IR_MADE:
        hw_a64_encode_probe(insn, move, &writer);
        break;
    case HW_IR_GUARD:
        hw_a64_encode_guard(move, &writer);
        break;
    case HW_IR_NOP:
        a64_put(&writer, A64_NOP);
        break;
    case HW_IR_DISPATCH:
        hw_a64_encode_dispatch(move, &writer);
        break;
    case HW_IR_SLOT_CALL:
    case HW_IR_SLOT_JUMP:
        put_through_slot(&writer, insn, move->destination);
        break;
    case HW_IR_BRANCH:
        a64_put_transfer(&writer, a64_with_condition(hw_load32(move->bytes), insn->condition),
                         move->destination);
        break;
    default:
        if (insn->is_landing)
            a64_put(&writer, A64_BTI_J);
        if (insn->is_far)
            hw_a64_encode_far(insn, move->destination, &writer);
        else
            a64_put_transfer(&writer, insn->form == HW_IR_CALL ? A64_BL : A64_B, move->destination);
    }
}

void hw_a64_retarget(uint8_t *bytes, uint64_t site, uint64_t new_target)
{
    uint32_t word = hw_load32(bytes);
    if (llabs((int64_t)(new_target - site)) < a64_reach(word))
        a64_put_transfer(&(struct a64_writer){bytes, site}, word, new_target);
}

void hw_a64_patch_operand(uint8_t *field, uint64_t site, uint64_t target)
{
    struct a64_writer add = {field - HW_A64_PAIR, site - HW_A64_PAIR}, page = add;
    unsigned reg = a64_rd(hw_load32(add.out));
    do {
        page.out -= A64_SIZE;
        page.address -= A64_SIZE;
    } while (!a64_is_adrp(hw_load32(page.out)) || a64_rd(hw_load32(page.out)) != reg);
    a64_put_page(&page, reg, target);
    a64_put_low(&add, reg, target);
}

void hw_a64_pad(uint8_t *out, size_t size)
{
    for (struct a64_writer writer = {out}; writer.address < size;)
        a64_put(&writer, A64_NOP);
}
