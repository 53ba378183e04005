#include "elf/file.h"
#include "rewrite/verify/verifier.h"

enum { SIZE = 4, PAGE = 4096, IP0 = 16, IP1 = 17, LINK = 30, NEARBY = 16 * SIZE };
enum { BTI = 1, GUARDED_STACK = 4 };

static uint32_t word_at(struct hw_code code, size_t offset)
{
    return offset < code.size && code.size - offset >= SIZE ? hw_load32(code.bytes + offset) : 0;
}

static uint32_t word_of(const struct hw_binary *binary, uint64_t address)
{
    return word_at(hw_binary_bytes(binary, address), 0);
}

static unsigned register_at(uint32_t word, unsigned bit)
{
    return word >> bit & 31;
}

static struct hw_fetched fetch(struct hw_code code)
{
    struct hw_fetched found = {code.address, code.address + SIZE, code.bytes};
    return hw_arch_aarch64.decode(code.bytes, code.size, code.address, &found.insn)
               ? found
               : (struct hw_fetched){code.address, code.address};
}

static size_t approach(HW_UNUSED struct hw_code code, size_t at, size_t goal)
{
    return goal - (goal - at) % SIZE;
}

static bool is_landing(const struct hw_fetched *at)
{
    uint32_t word = hw_load32(at->bytes), hint = word >> 5 & 127;
    return (word & 0xfffff01f) == 0xd503201f &&
           (hint == 25 || hint == 27 || (hint & ~6u) == 32); // paciasp, pacibsp, bti
}

static unsigned compare_conditions(const struct hw_fetched *in, const struct hw_fetched *out)
{
    uint32_t word = hw_load32(in->bytes), difference = word ^ hw_load32(out->bytes);
    if (word >> 24 == 0x54)
        return (difference & 0xff00001f) | ((word & 0xe) == 0xe ? difference << 1 & 2 : 0);
    difference &= (word & 0x7e000000) == 0x36000000 ? 0xfff8001f : 0xff00001f;
    return difference == 1 << 24 ? 1 : difference ? 2 : 0;
}

static bool is_adrp(uint32_t word)
{
    return (word & 0x9f000000) == 0x90000000;
}

static uint64_t page_of(uint32_t adrp, uint64_t address)
{
    int64_t pages = (int32_t)(adrp >> 5 << 13 | (adrp >> 29 & 3) << 11) >> 11;
    return address - address % PAGE + (uint64_t)(pages * PAGE);
}

// Whether it is `add reg, reg, #low`.
static bool adds_to(uint32_t word, unsigned reg)
{
    return (word & 0xffc003ff) == (0x91000000 | reg << 5 | reg);
}

static uint32_t low_of(uint32_t word)
{
    return word >> 10 & 0xfff;
}

// The address that the two instructions at `at` put into `reg`, or UINT64_MAX.
static uint64_t address_built(struct hw_code code, size_t at, unsigned reg)
{
    uint32_t first = word_at(code, at), second = word_at(code, at + SIZE);
    return is_adrp(first) && register_at(first, 0) == reg && adds_to(second, reg)
               ? page_of(first, code.address + at) + low_of(second)
               : UINT64_MAX;
}

// The address that the input's instruction at `address` is one half of, or 0.
static uint64_t whole_address(const struct hw_binary *binary, uint64_t address)
{
    uint32_t word = word_of(binary, address);
    unsigned reg = register_at(word, 0);
    for (uint64_t distance = SIZE; distance <= NEARBY; distance += SIZE) {
        uint64_t other_address = is_adrp(word) ? address + distance : address - distance;
        uint32_t other = word_of(binary, other_address);
        if (is_adrp(word) && adds_to(other, reg))
            return page_of(word, address) + low_of(other);
        if (adds_to(word, reg) && is_adrp(other) && register_at(other, 0) == reg)
            return page_of(other, other_address) + low_of(word);
    }
    return 0;
}

static bool is_access(uint32_t word)
{
    return (word & 0x0a000000) == 0x08000000;
}

// Erratum 843419 of the Cortex-A53, in new code.
static bool is_hazard(const struct hw_verifier *verifier, const struct hw_fetched *adrp)
{
    if (adrp->address < verifier->input_end || adrp->address % PAGE < PAGE - 2 * SIZE)
        return false;
    struct hw_code code = hw_binary_bytes(verifier->out, adrp->address);
    uint32_t through_page = 0x39000000 | register_at(word_at(code, 0), 0) << 5;
    struct hw_fetched third = hw_fetch(verifier, verifier->out, adrp->address + 2 * SIZE);
    return is_access(word_at(code, SIZE)) &&
           ((word_at(code, 2 * SIZE) & 0x3b0003e0) == through_page ||
            (third.insn.flow <= HW_FLOW_NOP &&
             (word_at(code, 3 * SIZE) & 0x3b0003e0) == through_page));
}

// The words may differ only in the halves of an address.
static bool computes_alike(const struct hw_verifier *verifier, const struct hw_fetched *in,
                           const struct hw_fetched *out)
{
    uint32_t a = hw_load32(in->bytes), b = hw_load32(out->bytes);
    if (in->insn.flags & HW_INSN_REFERS)
        return a == b && in->address == out->address;
    if (is_adrp(a) && (!is_adrp(b) || (a ^ b) & 31 || is_hazard(verifier, out)))
        return false;
    if (is_adrp(a) ? page_of(a, in->address) == page_of(b, out->address) : a == b)
        return true;
    uint64_t old = whole_address(verifier->in, in->address);
    uint64_t new = hw_map_forward(verifier->claims, old);
    return old && hw_points_alike(verifier, old, new) &&
           (is_adrp(a) ? page_of(b, out->address) == new - new % PAGE
                       : adds_to(b, register_at(a, 0)) && low_of(b) == new % PAGE);
}

// Only the `add` is looked at, and reported only if it would have to change.
static size_t find_address(const struct hw_verifier *verifier, struct hw_code code, size_t at,
                           uint64_t *target)
{
    for (at = at ? at + SIZE : 0; at + SIZE <= code.size; at += SIZE) {
        uint32_t word = word_at(code, at), before = word_at(code, at - SIZE);
        if (at && (word & 0x9f000000) == 0x10000000) {
            *target = fetch(hw_binary_bytes(verifier->in, code.address + at)).insn.target;
            return at;
        }
        if (word >> 22 != 0x244 || !is_adrp(before) ||
            register_at(before, 0) != register_at(word, 5))
            continue;
        *target = page_of(before, code.address + at - SIZE) + low_of(word);
        if (hw_map_forward(verifier->claims, *target) % PAGE != *target % PAGE)
            return at;
    }
    return code.size;
}

// `out` has to be the PLT entry at `plt`, but for the call at its end.
static bool bypasses_plt(const struct hw_verifier *verifier, uint64_t plt, struct hw_code out,
                         uint32_t transfer)
{
    struct hw_code entry = hw_binary_bytes(verifier->in, plt);
    struct hw_fetched first = fetch(entry);
    size_t at = first.bytes && is_landing(&first) ? SIZE : 0;
    uint32_t page = word_at(entry, at), new_page = word_at(out, 0);
    return is_adrp(page) && is_adrp(new_page) && register_at(page, 0) == IP0 &&
           register_at(new_page, 0) == IP0 &&
           page_of(page, plt + at) == page_of(new_page, out.address) &&
           word_at(entry, at + 4) == word_at(out, 4) && adds_to(word_at(entry, at + 8), IP0) &&
           word_at(entry, at + 8) == word_at(out, 8) &&
           word_at(entry, at + 12) == (0xd61f0000 | IP1 << 5) &&
           word_at(out, out.size - SIZE) == (transfer | IP1 << 5);
}

static uint32_t protections(const struct hw_verifier *verifier)
{
    return hw_elf_property(verifier->out->elf, GNU_PROPERTY_AARCH64_FEATURE_1_AND);
}

// Whether the `br`, `blr` or `ret` that is `word` may go to `target`, unless that is its return.
static bool may_land(const struct hw_verifier *verifier, uint32_t word, uint64_t target)
{
    uint32_t mark = word_of(verifier->out, target), kind = word >> 21 & 3;
    if (kind == 2)
        return !(protections(verifier) & GUARDED_STACK);
    bool takes_calls = (mark & ~0x80u) == 0xd503245f || (mark & ~0x40u) == 0xd503233f,
         takes_jumps = (mark & ~0x40u) == 0xd503249f;
    return !(protections(verifier) & BTI) || (takes_jumps && kind == 0) ||
           (takes_calls && (kind == 1 || register_at(word, 5) >> 1 == IP0 >> 1));
}

static bool transfers_alike(const struct hw_verifier *verifier, const struct hw_fetched *in,
                            struct hw_code out)
{
    bool is_call = in->insn.flow == HW_FLOW_CALL;
    if (is_call && out.size == 3 * SIZE && word_at(out, 8) == (0xd63f0000 | LINK << 5))
        return hw_leads_alike(verifier, in->insn.target, address_built(out, 0, LINK)) &&
               may_land(verifier, word_at(out, 8), address_built(out, 0, LINK));
    return out.size == 4 * SIZE &&
           bypasses_plt(verifier, in->insn.target, out, is_call ? 0xd63f0000 : 0xd61f0000);
}

static bool refers_alike(const struct hw_verifier *verifier, const struct hw_fetched *in,
                         struct hw_code out)
{
    static const uint32_t loads[] = {0xb9400000, 0xf9400000, 0xb9800000, 0};
    uint32_t word = hw_load32(in->bytes);
    unsigned reg = register_at(word, 0);
    if (reg == 31 || !hw_points_alike(verifier, in->insn.target, address_built(out, 0, reg)))
        return false;
    return is_access(word) ? out.size == 3 * SIZE && !(word >> 26 & 1) &&
                                 word_at(out, 8) == (loads[word >> 30] | reg << 5 | reg)
                           : out.size == 2 * SIZE;
}

static bool tables_agree(const struct hw_verifier *verifier, const struct hw_table_access *old,
                         uint64_t new)
{
    struct hw_code in = hw_binary_bytes(verifier->in, old->address);
    struct hw_code out = hw_binary_bytes(verifier->out, new);
    if (old->entry_size == 0 || in.size / old->entry_size < old->limit || out.size / 4 < old->limit)
        return false;
    for (size_t i = 0; i < old->limit; i++)
        if (!hw_leads_alike(verifier, hw_table_target(old, in.bytes, i),
                            new + (uint64_t)(int32_t)hw_load32(out.bytes + 4 * i)))
            return false;
    return true;
}

// The input has a load and an `adr`, in either order, their sum and soon a jump. `out` has to use
// the same index in a table of its own, and no other registers.
static bool dispatches_alike(const struct hw_verifier *verifier, struct hw_code func, size_t at,
                             struct hw_code out)
{
    uint32_t old_load = word_at(func, is_access(word_at(func, at)) ? at : at + SIZE);
    uint32_t old_sum = word_at(func, at + 8), load = word_at(out, 8), sum = word_at(out, 12);
    unsigned table = register_at(load, 5), entry = register_at(load, 0);
    uint32_t scratch = 1u << register_at(old_sum, 5) | 1u << register_at(old_sum, 16);
    size_t jump = at + 3 * SIZE;
    while (jump < at + NEARBY && word_at(func, jump) != (0xd61f0000 | register_at(old_sum, 0) << 5))
        jump += SIZE;
    if (jump >= func.size || (load & ~0x3ffu) != (0xb8a01800 | (old_load & 0x001fe000)) ||
        table == entry || table == register_at(load, 16) ||
        (1u << table | 1u << entry) != scratch ||
        sum != (0x8b000000 | entry << 16 | table << 5 | register_at(old_sum, 0)))
        return false;
    struct hw_table_access old = hw_arch_aarch64.trace_jump(func, NULL, (uint32_t)jump);
    return tables_agree(verifier, &old, address_built(out, 0, table));
}

static uint64_t expands(const struct hw_verifier *verifier, struct hw_code func,
                        const struct hw_fetched *in, struct hw_code out)
{
    struct hw_fetched first = fetch(out);
    if (in->insn.flow == HW_FLOW_CALL || in->insn.flow == HW_FLOW_JUMP)
        return transfers_alike(verifier, in, out) ? in->next : 0;
    if (out.size == 4 * SIZE)
        return dispatches_alike(verifier, func, in->address - func.address, out) ? in->next + 8 : 0;
    if (in->insn.flags & HW_INSN_REFERS)
        return refers_alike(verifier, in, out) ? in->next : 0;
    return out.size == 2 * SIZE && word_at(out, SIZE) == 0xd503201f &&
                   computes_alike(verifier, in, &first)
               ? in->next
               : 0;
}

// A mark and `b`, or else an address and `br` or `ret`.
static uint64_t long_jump_target(struct hw_code code)
{
    uint32_t last = word_at(code, code.size - SIZE);
    if (code.size == 2 * SIZE && word_at(code, 0) == 0xd503249f && last >> 26 == 5)
        return fetch((struct hw_code){code.bytes + SIZE, code.address + SIZE, SIZE}).insn.target;
    if (code.size != 3 * SIZE ||
        ((last & 0xfffffc1f) != 0xd61f0000 && (last & 0xfffffc1f) != 0xd65f0000))
        return 0;
    uint64_t target = address_built(code, 0, register_at(last, 5));
    return target == UINT64_MAX ? 0 : target;
}

// This knows only the usual ways to read a register.
static bool reads(uint32_t word, unsigned reg)
{
    bool in_rd = register_at(word, 0) == reg, in_rn = register_at(word, 5) == reg;
    bool is_general_store = !(word >> 26 & 1) && !(word >> 22 & (word >> 28 & 1 ? 3 : 1));
    if ((word & 0x1c000000) == 0x10000000) // with a constant; movk
        return (word & 0x1f800000) == 0x12800000 ? in_rd && (word >> 29 & 3) == 3
                                                 : in_rn && (word & 0x1f000000) != 0x10000000;
    if ((word & 0x0e000000) == 0x0a000000) // with registers
        return in_rn || (!(word >> 28 & 1) && register_at(word, 16) == reg);
    if (is_access(word) && (word & 0x3b000000) != 0x18000000)
        return in_rn || (is_general_store && word >> 29 & 1 && in_rd);
    return (word & 0x7c000000) == 0x34000000 ? in_rd : word >> 25 == 0x6b && in_rn;
}

static bool is_overwritten(const struct hw_verifier *verifier, uint64_t address, unsigned reg,
                           unsigned steps)
{
    for (; steps; steps--) {
        struct hw_fetched at = hw_fetch(verifier, verifier->in, address);
        uint32_t word = word_of(verifier->in, address);
        if (reads(word, reg))
            return false;
        if (at.insn.flow == HW_FLOW_CALL || at.insn.flow == HW_FLOW_INDIRECT_CALL
                ? reg == LINK
                : (word & 0x1c000000) != 0x14000000 &&
                      (register_at(word, 0) == reg ||
                       ((word & 0x3e400000) == 0x28400000 && register_at(word, 10) == reg))) // ldp
            return true;
        if (at.insn.flow == HW_FLOW_BRANCH)
            return is_overwritten(verifier, at.next, reg, steps / 2) &&
                   is_overwritten(verifier, at.insn.target, reg, steps / 2);
        if (word >> 25 == 0x6b)
            return false;
        address = hw_flow_is_direct(at.insn.flow) ? at.insn.target : address + SIZE;
    }
    return false;
}

static bool jumps_safely(const struct hw_verifier *verifier, struct hw_code code, uint64_t in)
{
    enum { STEPS = 64 };
    uint32_t last = word_at(code, 8);
    return code.size == 2 * SIZE || (may_land(verifier, last, long_jump_target(code)) &&
                                     is_overwritten(verifier, in, register_at(last, 5), STEPS));
}

static uint64_t veneer_target(const struct hw_binary *binary, uint64_t address)
{
    struct hw_code code = hw_binary_bytes(binary, address);
    if (code.size >= 4 * SIZE && hw_load64(code.bytes) == 0xd61f020058000050 && !binary->is_pic)
        return hw_load64(code.bytes + 8); // ldr x16, .+8; br x16
    code.size = HW_MIN(code.size, 3 * SIZE);
    return register_at(word_at(code, 0), 0) == IP0 ? long_jump_target(code) : 0;
}

// The callee must not change the stack pointer, nor need its return address.
static bool may_be_inlined(const struct hw_fetched *at)
{
    uint32_t word = hw_load32(at->bytes);
    if (at->insn.flow == HW_FLOW_RETURN)
        return word == 0xd65f03c0;
    if (at->insn.flow == HW_FLOW_BRANCH)
        return word >> 24 == 0x54 || register_at(word, 0) != 30;
    bool has_base = is_access(word) || (word & 0x1f000000) == 0x11000000; // add, sub
    return register_at(word, 0) != 30 && !(has_base && register_at(word, 5) >= 30) &&
           (word & 0x3f00001f) != 0x1100001f && word >> 12 != 0xd5032;
}

static uint64_t guarded_target(HW_UNUSED const struct hw_verifier *verifier,
                               const struct hw_fetched *call, struct hw_code guard,
                               const struct hw_fetched *branch)
{
    uint32_t word = hw_load32(call->bytes);
    unsigned pointer = register_at(word, 5);
    uint64_t target = address_built(guard, 0, IP0);
    bool compares = guard.size == 3 * SIZE && target != UINT64_MAX && pointer != IP0 &&
                    word == (0xd63f0000 | pointer << 5) &&
                    word_at(guard, 8) == (0xeb00001f | IP0 << 16 | pointer << 5) &&
                    (hw_load32(branch->bytes) & 0xff00001f) == 0x54000001;
    return compares ? target : 0;
}

static bool is_at(struct hw_code code, size_t at, const uint32_t *words, size_t count)
{
    return at + count * SIZE <= code.size && memcmp(code.bytes + at, words, count * SIZE) == 0;
}

static bool increments(const struct hw_verifier *verifier, struct hw_code code)
{
    static const uint32_t loop[] = {0xc85f7c01, 0x91000421, 0xc8027c01, 0x35ffffa2};
    uint64_t counter = address_built(code, SIZE, 0);
    const struct hw_section *section = hw_section_at(verifier->out, counter);
    return is_at(code, 3 * SIZE, loop, HW_COUNT(loop)) && counter >= verifier->input_end &&
           counter % 8 == 0 && section && section->header->sh_flags & SHF_WRITE;
}

// A probe pushes x0 and x1, saves x2 and x3, uses those four, and puts them back.
static bool only_counts(const struct hw_verifier *verifier, struct hw_code code, int *depth)
{
    enum { FRAME = 32 };
    uint32_t first = word_at(code, 0);
    bool saves = first == 0xa9010fe2, restores = word_at(code, code.size - SIZE) == 0xa9410fe2;
    if (code.size == SIZE) {
        bool is_right = first == (*depth ? 0xa8c207e0 : 0xa9be07e0);
        *depth = FRAME - *depth;
        return is_right;
    }
    if (*depth != FRAME)
        return false;
    if (saves && restores)
        return code.size == 8 * SIZE && increments(verifier, code);
    if (saves)
        return code.size == 5 * SIZE && (word_at(code, 4) & 0xffe0ffff) == 0xaa0003e1 &&
               word_at(code, 8) == 0xaa1e03e2 && (word_at(code, 12) & 0xffe0001f) == 0x52800000 &&
               (word_at(code, 16) & 0xffe0001f) == 0x72a00000;
    struct hw_fetched call = fetch(code);
    struct hw_guest guest = verifier->claims->guest;
    return restores && code.size == 2 * SIZE && call.insn.flow == HW_FLOW_CALL && guest.binary &&
           hw_func_holding(guest.binary, call.insn.target - guest.bias) != HW_NONE;
}

const struct hw_judge hw_judge_aarch64 = {
    .fetch = fetch,
    .approach = approach,
    .is_landing = is_landing,
    .compare_conditions = compare_conditions,
    .computes_alike = computes_alike,
    .find_address = find_address,
    .only_counts = only_counts,
    .may_be_inlined = may_be_inlined,
    .guarded_target = guarded_target,
    .stack_pointer = 31,
    .expands = expands,
    .long_jump_target = long_jump_target,
    .jumps_safely = jumps_safely,
    .veneer_target = veneer_target,
};
