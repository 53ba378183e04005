// Every word counts as an instruction. Only the group of branches has to be known in full.
#include "rewrite/aarch64/aarch64.h"

static enum hw_op_kind direct_kind(uint32_t word)
{
    if (a64_bits(word, 26, 5) == 0x05)
        return word >> 31 ? HW_OP_CALL : HW_OP_JUMP;
    bool is_always_taken = word >> 24 == 0x54 && a64_bits(word, 1, 3) == 7;
    bool tests_link = word >> 24 != 0x54 && a64_rd(word) == A64_LINK;
    // The first have no inverse, the second must not be inlined, and cb<cond> reaches only 1 KiB.
    return is_always_taken || tests_link || a64_bits(word, 25, 6) == 0x3a ? HW_OP_ANCHORED
                                                                          : HW_OP_BRANCH;
}

static enum hw_op_kind control_kind(uint32_t word)
{
    enum { PACM = 39 };
    if (word >> 25 == 0x6b) {
        static const uint8_t kinds[] = {HW_OP_INDIRECT_JUMP, HW_OP_INDIRECT_CALL, HW_OP_RETURN};
        uint32_t opcode = a64_bits(word, 21, 3);
        return opcode < HW_COUNT(kinds) ? kinds[opcode] : HW_OP_IMMOVABLE;
    }
    if ((word & 0xffe0001f) == 0xd4000001) // thread cancellation looks at its address
        return HW_OP_SYSCALL;
    if (word >> 25 != 0x6a || word == (A64_NOP | PACM << 5))
        return HW_OP_IMMOVABLE;
    return word == A64_NOP ? HW_OP_NOP : HW_OP_PLAIN;
}

// PAuth_LR signs the return address with that of the instruction.
static bool signs_with_own_address(uint32_t word)
{
    return (word & 0xffff8000) == 0xdac18000 || (word & 0xffc0001f) == 0xf380001f ||
           (word & 0xffc0001f) == 0xf3c0001f;
}

static void refer_to(struct hw_op *op, uint64_t address, uint64_t target)
{
    int64_t distance = (int64_t)(target - (address + A64_SIZE));
    if (distance == (int32_t)distance) {
        op->distance = (int32_t)distance;
        op->field = HW_A64_FIXED;
    }
}

// In a copy these have to build their address in their own register, so they need a general one.
static enum hw_op_kind near_operand_kind(uint32_t word)
{
    if (a64_rd(word) == A64_ZERO)
        return HW_OP_ANCHORED;
    if (a64_is_adr(word))
        return HW_OP_ADDRESS;
    return a64_bits(word, 26, 1) || word >> 30 == 3 ? HW_OP_ANCHORED : HW_OP_PLAIN;
}

static struct hw_op op_from(struct hw_code code, uint32_t offset, struct hw_a64_pages *pages)
{
    struct hw_op op = {offset, .size = A64_SIZE};
    uint32_t word = hw_load32(code.bytes + offset);
    uint64_t address = code.address + offset, target;
    if (hw_a64_pages_step(pages, word, address, &target)) {
        refer_to(&op, address, target);
        op.kind = op.field && a64_is_add_low(word) ? HW_OP_ADDRESS : HW_OP_PLAIN;
    } else if (a64_distance_mask(word)) {
        op.kind = direct_kind(word);
        op.distance = (int32_t)a64_distance(word) - A64_SIZE;
        op.condition = op.kind == HW_OP_BRANCH && a64_bits(word, word >> 24 == 0x54 ? 0 : 24, 1);
    } else if (a64_bits(word, 26, 3) == 5) {
        op.kind = control_kind(word);
    } else if (a64_is_adr(word) || a64_is_literal_load(word)) {
        refer_to(&op, address, a64_operand(word, address));
        op.kind = near_operand_kind(word);
    } else if (signs_with_own_address(word) ||
               (a64_is_adrp(word) && (int64_t)a64_operand(word, address) < INT32_MIN) ||
               (a64_is_adrp(word) && (int64_t)a64_operand(word, address) > UINT32_MAX)) {
        op.kind = HW_OP_IMMOVABLE;
    }
    return op;
}

// Whether a branch from elsewhere in the function leads past `first`, and no further than `last`.
static bool is_entered(const hw_op_vec *ops, struct hw_code code, uint32_t first, uint32_t last)
{
    HW_EACH (op, ops)
        if (a64_distance_mask(a64_word(code, op->offset)) && op->offset - first > last - first &&
            hw_op_target(op, 0) - first - 1 < last - first)
            return true;
    return false;
}

// An exclusive load and its store are sure to succeed in the end only if they lie close together.
// One block is copied in one piece, and a longer sequence stays where it is. If its parts lie
// scattered, so does the whole function. Returns its last op.
static size_t keep_together(hw_op_vec *ops, struct hw_code code, size_t first)
{
    enum { MOST = A64_EXCLUSIVE_SPAN / A64_SIZE };
    size_t last = first;
    bool is_load = a64_bits(a64_word(code, first * A64_SIZE), 22, 1), is_straight = true;
    for (size_t i = first + 1; is_load && last == first && i < HW_MIN(first + MOST, ops->count);
         i++) {
        uint32_t word = a64_word(code, i * A64_SIZE);
        is_straight &= !a64_is_transfer(word);
        last = a64_is_exclusive(word) && !a64_bits(word, 22, 1) ? i : last;
    }
    bool is_scattered =
        last == first || is_entered(ops, code, ops->at[first].offset, ops->at[last].offset);
    HW_EACH_OF (op, ops->at + first, is_scattered || !is_straight ? last + 1 - first : 0) {
        op->constant = 0;
        op->kind = is_scattered || op->kind == HW_OP_IMMOVABLE ? HW_OP_IMMOVABLE : HW_OP_ANCHORED;
    }
    return last;
}

bool hw_a64_read_dispatch(struct hw_code code, size_t offset, struct hw_a64_dispatch *dispatch)
{
    unsigned adr_offset = a64_is_adr(a64_word(code, offset)) ? 0 : A64_SIZE;
    uint32_t adr = a64_word(code, offset + adr_offset), sum = a64_word(code, offset + 8);
    uint32_t load = a64_word(code, offset + A64_SIZE - adr_offset);
    *dispatch = (struct hw_a64_dispatch){
        load, sum, a64_operand(adr, code.address + offset + adr_offset), a64_rd(adr), adr_offset};
    return a64_is_adr(adr) && (load & 0x3f200c00) == 0x38200800 && a64_bits(load, 22, 2) &&
           load >> 30 != 3 && sum >> 24 == 0x8b && a64_rn(sum) == a64_rd(adr) &&
           a64_rm(sum) == a64_rd(load) && a64_rd(adr) != a64_rd(load) &&
           dispatch->base - code.address <= code.size;
}

size_t hw_a64_dispatch_jump(struct hw_code code, size_t offset)
{
    enum { NEARBY = 8 * A64_SIZE };
    unsigned sum = a64_rd(a64_word(code, offset + 2 * A64_SIZE));
    for (size_t at = offset + HW_A64_DISPATCH_SIZE; at <= offset + NEARBY; at += A64_SIZE) {
        uint32_t word = a64_word(code, at);
        struct hw_a64_effects effects = hw_a64_effects_of(word);
        if (!word || a64_is_transfer(word) || (effects.reads | effects.writes) >> sum & 1)
            return word == (A64_BR | sum << 5) ? at : 0;
    }
    return 0;
}

// The base of a table is only ever added to and jumped to, and the original stays right for that.
static void forget_base(struct hw_op *adr, struct hw_code code)
{
    struct hw_a64_dispatch dispatch;
    size_t offset = adr->offset;
    if ((hw_a64_read_dispatch(code, offset, &dispatch) ||
         hw_a64_read_dispatch(code, offset -= A64_SIZE, &dispatch)) &&
        hw_a64_dispatch_jump(code, offset))
        *adr = (struct hw_op){adr->offset, .size = A64_SIZE};
}

static void find_pair(hw_op_vec *ops, struct hw_code code, uint32_t offset)
{
    struct hw_op *add = &ops->at[hw_a64_pair_end(code, offset) / A64_SIZE];
    if (add->offset && add->kind == HW_OP_ADDRESS)
        add->field = HW_A64_PAIR;
}

// Where paths join between the halves, there is another `adrp`.
static void break_entered_pairs(hw_op_vec *ops, struct hw_code code, const struct hw_op *branch)
{
    uint64_t label = hw_op_target(branch, 0);
    uint32_t paged = 0; // the registers that have got their pages after the label
    for (size_t at = label, i = 0; at < ops->count * A64_SIZE && i < 16; at += A64_SIZE, i++) {
        uint32_t word = a64_word(code, at);
        struct hw_op *op = &ops->at[at / A64_SIZE];
        if (a64_is_transfer(word))
            break;
        paged |= a64_is_adrp(word) ? 1u << a64_rd(word) : 0;
        if (op->field == HW_A64_PAIR && !(paged >> a64_rd(word) & 1))
            op->field = HW_A64_FIXED;
    }
}

hw_error *hw_a64_decode_ops(struct hw_op_decoder *decoder, struct hw_code code)
{
    hw_op_vec *ops = &decoder->ops;
    struct hw_a64_pages pages = {0};
    ops->count = 0;
    HW_TRY(hw_vec_reserve(ops, code.size / A64_SIZE));
    for (uint32_t at = 0; code.address % A64_SIZE == 0 && at + A64_SIZE <= code.size;
         at += A64_SIZE)
        ops->at[ops->count++] = op_from(code, at, &pages);

    for (size_t i = 0, sequence_end = 0; i < ops->count; i++) {
        uint32_t word = hw_load32(code.bytes + i * A64_SIZE);
        if (a64_is_adrp(word))
            find_pair(ops, code, ops->at[i].offset);
        else if (a64_is_adr(word) && ops->at[i].kind == HW_OP_ADDRESS)
            forget_base(&ops->at[i], code);
        else if (a64_is_exclusive(word) && i >= sequence_end)
            sequence_end = keep_together(ops, code, i) + 1;
    }
    HW_EACH (op, ops)
        if (op->kind >= HW_OP_BRANCH)
            break_entered_pairs(ops, code, op);
    return NULL;
}
