// AArch64 by bit masks. Only branches and PC-relative operands are told apart; any other word
// counts as an instruction, so code for later extensions decodes too.
#include "arch/aarch64/aarch64.h"

#include "arch/llvm.h"

#include <elf.h>

enum { INSN_SIZE = 4, STACK_POINTER = 31 };

static const uint32_t NOP = 0xd503201f;

static uint32_t field(uint32_t word, unsigned low, unsigned width)
{
    return word >> low & ((1U << width) - 1);
}

static uint64_t signed_field(uint32_t word, unsigned low, unsigned width)
{
    uint64_t sign = (uint64_t)1 << (width - 1);
    return (field(word, low, width) ^ sign) - sign;
}

// The immediate of adr and adrp.
static uint64_t address_immediate(uint32_t word)
{
    return signed_field(word, 5, 19) * 4 + field(word, 29, 2);
}

static enum hw_flow register_branch_flow(uint32_t word)
{
    switch (field(word, 21, 3)) {
    case 0:
        return HW_FLOW_INDIRECT_JUMP;
    case 1:
        return HW_FLOW_INDIRECT_CALL;
    default:
        return HW_FLOW_RETURN;
    }
}

static void decode_branch(uint32_t word, uint64_t address, struct hw_insn *insn)
{
    bool is_flag_test = word >> 24 == 0x54;
    if (field(word, 26, 5) == 0x05) { // b, bl
        insn->flow = word >> 31 ? HW_FLOW_CALL : HW_FLOW_JUMP;
        insn->target = address + signed_field(word, 0, 26) * 4;
    } else if (is_flag_test || field(word, 25, 6) == 0x1a) { // b.cond, cbz, cbnz
        insn->flow = HW_FLOW_BRANCH;
        insn->target = address + signed_field(word, 5, 19) * 4;
    } else if (field(word, 25, 6) == 0x1b) { // tbz, tbnz
        insn->flow = HW_FLOW_BRANCH;
        insn->target = address + signed_field(word, 5, 14) * 4;
    } else if (field(word, 25, 6) == 0x3a) { // cb<cond>, which compares two operands
        insn->flow = HW_FLOW_BRANCH;
        insn->target = address + signed_field(word, 5, 9) * 4;
    } else if ((word & 0xffc0001f) == 0x5500001f) { // retaasppc, retabsppc
        insn->flow = HW_FLOW_RETURN;
    } else if (word >> 25 == 0x6b) {
        insn->flow = register_branch_flow(word);
    } else if ((word & 0xffe0001f) == 0xd4200000) { // brk
        insn->flow = HW_FLOW_TRAP;
    } else if (word == NOP) {
        insn->flow = HW_FLOW_NOP;
    }
}

// A load from the stack that then moves the stack pointer.
static bool releases_frame(uint32_t word)
{
    bool is_pair_pop = word >> 22 == 0x2a3, is_single_pop = (word & 0xffe00c00) == 0xf8400400;
    return (is_pair_pop || is_single_pop) && field(word, 5, 5) == STACK_POINTER;
}

static bool decode(const uint8_t *bytes, size_t size, uint64_t address, struct hw_insn *insn)
{
    if (size < INSN_SIZE)
        return false;
    uint32_t word = hw_load32(bytes);
    *insn = (struct hw_insn){.size = INSN_SIZE};
    if (field(word, 26, 3) == 5) {
        decode_branch(word, address, insn);
    } else if (word >> 16 == 0) { // udf
        insn->flow = HW_FLOW_TRAP;
    } else if ((word & 0x9f000000) == 0x10000000) { // adr
        insn->flags = HW_INSN_REFERS;
        insn->target = address + address_immediate(word);
    } else if ((word & 0x3b000000) == 0x18000000) { // a load of a literal
        insn->flags = HW_INSN_REFERS;
        insn->target = address + signed_field(word, 5, 19) * 4;
    } else if (releases_frame(word)) {
        insn->flags = HW_INSN_POPS;
    }
    return true;
}

static bool reloc_makes_label(uint32_t type)
{
    return type == R_AARCH64_ABS64 || type == R_AARCH64_ABS32 || type == R_AARCH64_PREL64 ||
           type == R_AARCH64_PREL32 || type == R_AARCH64_ADD_ABS_LO12_NC;
}

// The offset of the nearest instruction before `offset` that has `value` under `mask`, or SIZE_MAX.
static size_t find_before(struct hw_code code, size_t offset, uint32_t mask, uint32_t value)
{
    enum { REACH = 4096 };
    for (size_t at = offset; offset != SIZE_MAX && at >= INSN_SIZE && offset - at < REACH;)
        if ((hw_load32(code.bytes + (at -= INSN_SIZE)) & mask) == value)
            return at;
    return SIZE_MAX;
}

static uint32_t word_at(struct hw_code code, size_t offset)
{
    return offset == SIZE_MAX ? 0 : hw_load32(code.bytes + offset);
}

// The entries that the compare allows whose b.hi falls, or whose b.ls leads, to the load at `load`.
static uint32_t bounds_check(struct hw_code code, size_t load)
{
    enum { HIGHER = 0x54000008, LOWER_OR_SAME = 0x54000009, NEARBY = 8 * INSN_SIZE };
    size_t branch = find_before(code, load, 0xff00001f, HIGHER);
    if (branch == SIZE_MAX || load - branch > NEARBY) {
        branch = load;
        do
            branch = find_before(code, branch, 0xff00001f, LOWER_OR_SAME);
        while (branch != SIZE_MAX &&
               load - (branch + signed_field(word_at(code, branch), 5, 19) * 4) > NEARBY);
    }
    size_t compare = find_before(code, branch, 0x7fc0001f, 0x7100001f);
    return compare == SIZE_MAX ? UINT32_MAX : field(word_at(code, compare), 10, 12) + 1;
}

// The address that adrp and add, or the adr that a linker relaxed them to, leave in `reg`; or 0.
static uint64_t address_before(struct hw_code code, size_t offset, uint32_t reg)
{
    size_t low_at = find_before(code, offset, 0xffc0001f, 0x91000000 | reg);
    size_t adr = find_before(code, offset, 0x9f00001f, 0x10000000 | reg);
    if (adr != SIZE_MAX && (low_at == SIZE_MAX || adr > low_at))
        return code.address + adr + address_immediate(word_at(code, adr));
    uint32_t low = word_at(code, low_at);
    size_t page = find_before(code, low_at, 0x9f00001f, 0x90000000 | field(low, 5, 5));
    if (page == SIZE_MAX)
        return 0;
    return ((code.address + page) & ~(uint64_t)0xfff) +
           (address_immediate(word_at(code, page)) << 12) + field(low, 10, 12);
}

// GCC and Clang both write: adrp and add for the table; a load of 1, 2 or 4 bytes from it; adr for
// the base; add; br. Any short entry leads to an instruction, so only a bounds check ends a table.
static struct hw_table_access trace_jump(struct hw_code code, HW_UNUSED const uint64_t *starts,
                                         uint32_t offset)
{
    size_t sum_at =
        find_before(code, offset, 0xff00001f, 0x8b000000 | field(word_at(code, offset), 5, 5));
    uint32_t sum = word_at(code, sum_at);
    size_t adr = find_before(code, sum_at, 0x9f00001f, 0x10000000 | field(sum, 5, 5));
    size_t load_at = find_before(code, sum_at, 0x3f200c1f, 0x38200800 | field(sum, 16, 5));
    uint32_t load = word_at(code, load_at);
    uint64_t address = address_before(code, load_at, field(load, 5, 5));
    if (adr == SIZE_MAX || !address || offset - HW_MIN(adr, load_at) > 8 * INSN_SIZE ||
        load >> 30 == 3)
        return (struct hw_table_access){0};
    bool extends = field(sum, 21, 1);
    struct hw_table_access table = {
        .address = address,
        .base = code.address + adr + address_immediate(word_at(code, adr)),
        .limit = bounds_check(code, load_at),
        .entry_size = 1 << (load >> 30),
        .shift = (uint8_t)field(sum, 10, 3),
        .is_signed = field(load, 23, 1) || (extends && field(sum, 15, 1)),
    };
    return table.limit == UINT32_MAX ? (struct hw_table_access){0} : table;
}

// adr, or adrp and add; and another add, where several objects share one anchor.
static hw_error *find_addresses(struct hw_code code, hw_u64_vec *addresses)
{
    uint64_t values[32] = {0};
    for (size_t at = 0; at + INSN_SIZE <= code.size; at += INSN_SIZE) {
        uint32_t word = word_at(code, at), base = field(word, 5, 5);
        uint64_t *value = &values[field(word, 0, 5)], here = code.address + at;
        if ((word & 0x9f000000) == 0x90000000)
            *value = (here & ~(uint64_t)0xfff) + (address_immediate(word) << 12);
        else if ((word & 0x9f000000) == 0x10000000)
            HW_TRY(hw_vec_push(addresses, *value = here + address_immediate(word)));
        else if (word >> 22 == 0x244 && base != STACK_POINTER && values[base])
            HW_TRY(hw_vec_push(addresses, *value = values[base] + field(word, 10, 12)));
    }
    return NULL;
}

// An entry is adrp, ldr, add and br, perhaps among other instructions, and then any nops.
static struct hw_plt_entry read_plt_entry(HW_UNUSED const char *section, struct hw_code plt,
                                          size_t offset)
{
    size_t at = offset;
    uint64_t page = 0, slot = 0;
    bool has_jumped = false;
    for (; at + INSN_SIZE <= plt.size; at += INSN_SIZE) {
        uint32_t word = hw_load32(plt.bytes + at);
        if (has_jumped && word != NOP)
            break;
        if ((word & 0x9f000000) == 0x90000000)
            page = ((plt.address + at) & ~(uint64_t)0xfff) + (address_immediate(word) << 12);
        else if (word >> 22 == 0x3e5)
            slot = page + field(word, 10, 12) * 8;
        has_jumped |= word >> 25 == 0x6b;
    }
    return (struct hw_plt_entry){HW_MAX(at - offset, INSN_SIZE), slot};
}

static hw_error *find_branches(struct hw_code code, const struct hw_address_set *targets,
                               hw_u64_vec *sources)
{
    struct hw_insn insn;
    for (size_t offset = -code.address % INSN_SIZE; offset + INSN_SIZE <= code.size;
         offset += INSN_SIZE)
        if (decode(code.bytes + offset, INSN_SIZE, code.address + offset, &insn) &&
            hw_address_set_has(targets, insn.target))
            HW_TRY(hw_vec_push(sources, code.address + offset));
    return NULL;
}

const struct hw_arch hw_arch_aarch64 = {
    .name = "AArch64",
    .machine = EM_AARCH64,
    .max_insn_size = INSN_SIZE,
    .trap_byte = 0xd4,
    .reloc_relative = R_AARCH64_RELATIVE,
    .reloc_irelative = R_AARCH64_IRELATIVE,
    .has_islands = true,
    .splits_addresses = true,
    .finds_operands = true,
    .decode = decode,
    .reloc_makes_label = reloc_makes_label,
    .trace_jump = trace_jump,
    .find_addresses = find_addresses,
    .read_plt_entry = read_plt_entry,
    .find_branches = find_branches,
    .format = hw_aarch64_format,
    .llvm = &hw_llvm_aarch64,
};
