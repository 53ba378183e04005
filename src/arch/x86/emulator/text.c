// The string searches of SSE 4.2, whose immediate is a small program.
#include "arch/x86/emulator/access.h"

enum { WORDS = 1, SIGNED_RANGES = 2, NEGATE = 16, ONLY_VALID = 32, HIGHEST = 64, EXPAND = 64 };
enum { ANY_OF, IN_RANGES, SAME_PLACE, SUBSTRING };
enum { HAS_LENGTHS = 1, GIVES_MASK = 2 }; // the variants

struct text {
    int64_t at[16];
    unsigned length, capacity;
};

// A text ends at a zero, or else has its length in a register.
static struct text get_text(struct hw_emulator *emu, const struct hw_emu_op *op,
                            const struct hw_operand *operand, enum hw_register holder)
{
    unsigned size = op->selector & WORDS ? 2 : 1;
    struct hw_vector vector = hw_get_vector(emu, operand, 16);
    struct text text = {.capacity = 16 / size};
    for (unsigned i = 0; i < text.capacity; i++) {
        uint64_t unit = hw_element(&vector, i, size);
        text.at[i] = op->selector & SIGNED_RANGES ? hw_signed(unit, size) : (int64_t)unit;
        text.length += text.length == i && unit;
    }
    if (op->variant & HAS_LENGTHS) {
        int64_t length = hw_signed(hw_get(emu, HW_REGISTER(holder, op->size)), op->size);
        text.length = HW_MIN(length < 0 ? -(uint64_t)length : (uint64_t)length, text.capacity);
    }
    return text;
}

static bool matches_at(const struct text *pattern, const struct text *text, unsigned i,
                       unsigned kind)
{
    if (kind == SAME_PLACE)
        return i < HW_MIN(pattern->length, text->length)
                   ? pattern->at[i] == text->at[i]
                   : i >= HW_MAX(pattern->length, text->length);
    if (kind == SUBSTRING) {
        size_t compared = HW_MIN(pattern->length, text->capacity - i);
        return compared == 0 ||
               (i + compared <= text->length &&
                memcmp(pattern->at, text->at + i, compared * sizeof *text->at) == 0);
    }
    unsigned last = kind == IN_RANGES; // a range is a pair of elements
    for (unsigned j = 0; i < text->length && j + last < pattern->length; j += 1 + last)
        if (pattern->at[j] <= text->at[i] && text->at[i] <= pattern->at[j + last])
            return true;
    return false;
}

// To XMM0, with a bit or a whole element for each match.
static void put_mask(struct hw_emulator *emu, const struct hw_emu_op *op, uint32_t found,
                     unsigned count)
{
    struct hw_emu_op move = {.clears_upper = op->clears_upper, .operands = {{HW_IN_VECTOR, 16}}};
    struct hw_vector mask = {0};
    hw_set_element(&mask, 0, 2, found);
    for (unsigned i = 0; op->selector & EXPAND && i < count; i++)
        hw_set_element(&mask, i, 16 / count, -(uint64_t)(found >> i & 1));
    hw_put_vector(emu, &move, &mask);
}

static void search(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    uint8_t mode = op->selector;
    struct text pattern = get_text(emu, op, hw_left(op), HW_RAX);
    struct text text = get_text(emu, op, hw_right(op), HW_RDX);
    uint32_t found = 0, index = text.capacity;
    for (unsigned i = 0; i < text.capacity; i++)
        found |= (uint32_t)matches_at(&pattern, &text, i, mode >> 2 & 3) << i;
    if (mode & NEGATE)
        found ^= hw_ones(mode & ONLY_VALID ? text.length : text.capacity);
    if (found)
        index = mode & HIGHEST ? 31 - __builtin_clz(found) : __builtin_ctz(found);
    if (op->variant & GIVES_MASK)
        put_mask(emu, op, found, text.capacity);
    else
        hw_put(emu, HW_REGISTER(HW_RCX, 4), index);
    hw_put_flags(emu, HW_STATUS_FLAGS,
                 HW_CF * (found != 0) | HW_ZF * (text.length < text.capacity) |
                     HW_SF * (pattern.length < pattern.capacity) | HW_OF * (found & 1));
}

const struct hw_rule hw_text_rules[] = {
    HW_SSE(PCMPISTRI, search),
    HW_SSE(PCMPISTRM, search, GIVES_MASK),
    HW_SSE(PCMPESTRI, search, HAS_LENGTHS),
    HW_SSE(PCMPESTRM, search, HAS_LENGTHS | GIVES_MASK),
    {0},
};
