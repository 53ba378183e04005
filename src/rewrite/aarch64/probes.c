// The instructions that count. A probe keeps x0 to x3 on the stack, and touches no flag. It adds
// with exclusive accesses, which every AArch64 CPU has.
#include "rewrite/aarch64/aarch64.h"
#include "rewrite/instrument/counting.h"

enum { WORD = HW_RECIPE_OWN, ARGUMENTS };
enum { FRAME = 32, COUNT_SIZE = 8 * A64_SIZE, ARGUMENTS_SIZE = 5 * A64_SIZE, SYSCALL_NUMBER = 8 };

#define OPEN_FRAME 0xa9be07e0u   // stp x0, x1, [sp, #-32]!
#define SAVE_MORE 0xa9010fe2u    // stp x2, x3, [sp, #16]
#define RESTORE_MORE 0xa9410fe2u // ldp x2, x3, [sp, #16]
#define CLOSE_FRAME 0xa8c207e0u  // ldp x0, x1, [sp], #32

static hw_error *add(struct hw_probe probe, uint8_t depth, uint8_t recipe, uint8_t size,
                     uint64_t operand)
{
    return hw_vec_push(&probe.func->insns,
                       {operand, probe.origin, size, HW_IR_MADE, .role = HW_ROLE_ADDED,
                        .recipe = recipe, .depth = depth});
}

static hw_error *count(struct hw_probe probe, uint32_t counter, uint64_t next)
{
    HW_TRY(add(probe, 0, WORD, A64_SIZE, OPEN_FRAME));
    HW_TRY(add(probe, FRAME, HW_RECIPE_COUNT, COUNT_SIZE, counter));
    HW_TRY(add(probe, FRAME, WORD, A64_SIZE, CLOSE_FRAME));
    return a64_accumulates(a64_word_at(probe.binary, next)) ? add(probe, 0, WORD, A64_SIZE, A64_NOP)
                                                            : NULL;
}

static hw_error *note(struct hw_probe probe, uint32_t site)
{
    uint64_t value =
        site <= HW_SITE_EXEC ? SYSCALL_NUMBER : a64_rn(a64_word_at(probe.binary, site));
    HW_TRY(add(probe, 0, WORD, A64_SIZE, OPEN_FRAME));
    HW_TRY(add(probe, FRAME, ARGUMENTS, ARGUMENTS_SIZE, value << 32 | site));
    HW_TRY(add(probe, FRAME, HW_RECIPE_RUNTIME, 2 * A64_SIZE, 0));
    return add(probe, FRAME, WORD, A64_SIZE, CLOSE_FRAME);
}

static void put_count(struct a64_writer *writer, uint32_t counter)
{
    a64_put(writer, SAVE_MORE);
    a64_put_address(writer, 0, counter);
    a64_put(writer, 0xc85f7c01); // 1: ldxr x1, [x0]
    a64_put(writer, 0x91000421); //    add x1, x1, #1
    a64_put(writer, 0xc8027c01); //    stxr w2, x1, [x0]
    a64_put(writer, 0x35ffffa2); //    cbnz w2, 1b
    a64_put(writer, RESTORE_MORE);
}

// See enter_probe in runtime/aarch64.S.
static void put_arguments(struct a64_writer *writer, uint32_t site, uint32_t value_register)
{
    a64_put(writer, SAVE_MORE);
    a64_put(writer, 0xaa0003e1 | value_register << 16); // mov x1, xN
    a64_put(writer, 0xaa1e03e2);                        // mov x2, x30
    a64_put(writer, 0x52800000 | (site & 0xffff) << 5); // movz w0, #low
    a64_put(writer, 0x72a00000 | (site >> 16) << 5);    // movk w0, #high, lsl #16
}

void hw_a64_encode_probe(const struct hw_ir_insn *insn, const struct hw_move *move,
                         struct a64_writer *writer)
{
    switch (insn->recipe) {
    case HW_RECIPE_SKIP:
        a64_put_transfer(writer, a64_with_condition(hw_load32(move->bytes), insn->condition ^ 1),
                         move->to + A64_SIZE + insn->target);
        break;
    case HW_RECIPE_COUNT:
        put_count(writer, (uint32_t)insn->target);
        break;
    case HW_RECIPE_RUNTIME:
        a64_put_transfer(writer, A64_BL, insn->target);
        a64_put(writer, RESTORE_MORE);
        break;
    case ARGUMENTS:
        put_arguments(writer, (uint32_t)insn->target, (uint32_t)(insn->target >> 32));
        break;
    default:
        a64_put(writer, (uint32_t)insn->target);
    }
}

// The numbers of the calls get into a register as constants. musl's threads unmap their own stack
// before they end, and so could not run a probe.
static bool may_leave(const struct hw_body *body)
{
    enum { EXIT = 93, EXIT_GROUP = 94, MUNMAP = 215, EXECVE = 221, EXECVEAT = 281 };
    uint64_t numbers[EXECVEAT / 64 + 1] = {0};
    HW_EACH (op, &body->ops) {
        uint32_t word = a64_word(body->code, op->offset);
        if ((word & 0x7fe00000) == 0x52800000 && a64_bits(word, 5, 16) <= EXECVEAT) // movz
            hw_bit_set(numbers, a64_bits(word, 5, 16));
    }
    return hw_bit(numbers, EXIT_GROUP) || hw_bit(numbers, EXECVE) || hw_bit(numbers, EXECVEAT) ||
           (hw_bit(numbers, EXIT) && !hw_bit(numbers, MUNMAP));
}

static uint8_t landing_size(struct hw_code code)
{
    return code.size > A64_SIZE && a64_is_landing(a64_word(code, 0)) ? A64_SIZE : 0;
}

const struct hw_counting hw_a64_counting = {hw_a64_runtime, count, note, may_leave, landing_size};
