// Follows an address from the instruction that produces it: through registers and stack slots, both
// ways at a branch, and into the functions that get it as an argument. See also ../x86/uses.c.
#include "rewrite/aarch64/aarch64.h"

enum { BUDGET = 96, MAX_PATHS = 16, MAX_SLOTS = 4, MAX_DEPTH = 2 };
enum { FRAME_POINTER = 29, ARGUMENTS = 0xff, BUFFERS = 0x3, CALLEE_SAVED = 0x3ff80000 };

// Where the address is, or one that was computed from it, on one path.
struct path {
    uint64_t address; // of the next instruction
    uint32_t registers;
    uint32_t slot_count, depth;
    uint32_t slots[MAX_SLOTS]; // see slot_of()
};

struct walk {
    const struct hw_binary *binary;
    unsigned uses, path_count;
    struct path paths[MAX_PATHS];
};

static void add_path(struct walk *walk, struct path path, uint64_t address)
{
    path.address = address;
    HW_EACH_OF (other, walk->paths, walk->path_count)
        if (other->address == address)
            return;
    if (walk->path_count < MAX_PATHS)
        walk->paths[walk->path_count++] = path;
}

static bool holds(const struct path *path, unsigned reg)
{
    return reg != A64_ZERO && path->registers >> reg & 1;
}

// A number for the place in the frame that an `ldr x` or `str x` uses; else 0.
static uint32_t slot_of(uint32_t word)
{
    bool is_in_frame = a64_rn(word) == A64_SP || a64_rn(word) == FRAME_POINTER;
    bool is_plain = (word & 0xff800000) == 0xf9000000 || (word & 0xffa00c00) == 0xf8000000;
    return is_in_frame && is_plain ? word & 0xffbfffe0 : 0;
}

// Returns whether it loads the address.
static bool use_slot(struct path *path, uint32_t word)
{
    bool is_load = a64_bits(word, 22, 1);
    for (uint32_t i = path->slot_count; i-- > 0;) {
        if (path->slots[i] == slot_of(word) && is_load)
            return true;
        if (path->slots[i] == slot_of(word))
            path->slots[i] = path->slots[--path->slot_count];
    }
    if (!is_load && holds(path, a64_rd(word)) && path->slot_count < MAX_SLOTS)
        path->slots[path->slot_count++] = slot_of(word);
    return false;
}

// What a comparison is for shows in the next instruction that has a condition.
static unsigned comparison_use(const struct walk *walk, uint64_t next)
{
    struct hw_code code = hw_binary_bytes(walk->binary, next);
    for (size_t at = 0; at < 8 * A64_SIZE; at += A64_SIZE) {
        uint32_t word = a64_word(code, at), group = a64_bits(word, 21, 8);
        if (word >> 24 == 0x54 || group == 0xd2 || group == 0xd4) // b.cond, ccmp, csel
            return a64_bits(word, word >> 24 == 0x54 ? 1 : 13, 3) ? HW_USE_BOUND : HW_USE_EQUALITY;
    }
    return HW_USE_EQUALITY;
}

// Unoptimized code compares by subtracting into a register, and then leaves that unused.
static bool is_unused(const struct walk *walk, uint64_t next, unsigned reg)
{
    struct hw_code code = hw_binary_bytes(walk->binary, next);
    if (reg == A64_ZERO || 1u << reg & (ARGUMENTS | CALLEE_SAVED))
        return reg == A64_ZERO;
    for (size_t at = 0; at < 16 * A64_SIZE; at += A64_SIZE) {
        uint32_t word = a64_word(code, at);
        struct hw_a64_effects effects = hw_a64_effects_of(word);
        if ((effects.reads | effects.writes) >> reg & 1 || (word & 0x7c000000) == A64_B)
            return !(effects.reads >> reg & 1);
    }
    return true;
}

// An instruction reads the address. Returns whether its result is an address too.
static bool note_use(struct walk *walk, struct path *path, uint32_t word)
{
    uint32_t group = a64_bits(word, 21, 8);
    bool has_constant = a64_bits(word, 23, 6) == 0x22, subtracts = a64_bits(word, 30, 1);
    bool adds = has_constant || a64_bits(word, 24, 5) == 0x0b;
    if (a64_bits(word, 25, 6) == 0x1b && !(word & 0x80f80000)) { // an odd pointer to a member
        *path = (struct path){0};
        return false;
    }
    if (a64_is_move(word) || group == 0xd4) // csel
        return true;
    if (!(word >> 31)) // it is taken for a number
        return false;
    if (group == 0xd2 ||
        (adds && a64_bits(word, 29, 1) && is_unused(walk, path->address, a64_rd(word)))) {
        // A constant is a special value, such as SIG_IGN.
        if (group == 0xd2 ? !a64_bits(word, 11, 1) : !has_constant)
            walk->uses |= comparison_use(walk, path->address);
        return false;
    }
    if (adds && subtracts && !has_constant) {
        walk->uses |= HW_USE_BOUND;
        return false;
    }
    bool rounds_down = word >> 22 == 0x249 && a64_bits(word, 16, 6) > 32;
    walk->uses |= adds || rounds_down ? HW_USE_SUM : 0;
    return adds || rounds_down;
}

static void step(struct walk *walk, struct path *path, uint32_t word)
{
    struct hw_a64_effects effects = hw_a64_effects_of(word);
    bool is_address = false;
    path->address += A64_SIZE;
    if (slot_of(word)) {
        is_address = use_slot(path, word);
    } else if (a64_is_access(word)) {
        bool has_index = (word & 0x3b200c00) == 0x38200800;
        if (!a64_is_literal_load(word) &&
            (holds(path, a64_rn(word)) || (has_index && holds(path, a64_rm(word)))))
            walk->uses |=
                HW_USE_ACCESS |
                (effects.writes >> a64_rn(word) & 1 && a64_rn(word) != a64_rd(word) ? HW_USE_SUM
                                                                                    : 0);
    } else if (effects.reads & path->registers) {
        is_address = note_use(walk, path, word);
    }
    path->registers = (path->registers & ~effects.writes) | (is_address ? effects.writes : 0);
}

static void enter(struct walk *walk, const struct path *path, uint64_t callee)
{
    uint32_t func = hw_func_at(walk->binary, callee), arguments = path->registers & ARGUMENTS;
    if (func == HW_NONE || !arguments)
        return;
    if (hw_accesses_its_arguments(walk->binary->funcs.at[func].name))
        walk->uses |= arguments & BUFFERS ? HW_USE_ACCESS : 0;
    else if (path->depth < MAX_DEPTH && !walk->binary->funcs.at[func].is_plt)
        add_path(walk, (struct path){.registers = arguments, .depth = path->depth + 1}, callee);
}

// Returns whether the path goes on. `code` is its function.
static bool transfer(struct walk *walk, struct path *path, struct hw_code code, uint32_t word)
{
    bool is_direct = a64_distance_mask(word);
    bool is_call = is_direct ? (word & 0xfc000000) == A64_BL : a64_bits(word, 21, 3) == 1;
    uint64_t target = is_direct ? path->address - A64_SIZE + (uint64_t)a64_distance(word) : 0;
    if (is_direct && (is_call || target - code.address >= code.size))
        enter(walk, path, target);
    else if (is_direct)
        add_path(walk, *path, target);
    if (is_call)
        path->registers &= CALLEE_SAVED;
    return is_call || (is_direct && (word & 0xfc000000) != A64_B);
}

static void follow(struct walk *walk, struct path path, int *budget)
{
    uint32_t func = hw_func_holding(walk->binary, path.address);
    struct hw_code code = func == HW_NONE ? (struct hw_code){0} : hw_func_code(walk->binary, func);
    for (; (path.registers || path.slot_count) && *budget > 0; --*budget) {
        uint32_t word = a64_word(code, path.address - code.address);
        if (word == 0)
            return;
        step(walk, &path, word);
        if (a64_is_transfer(word) && !transfer(walk, &path, code, word))
            return;
    }
}

struct hw_trail hw_a64_follow_address(const struct hw_follower *follower, uint64_t address)
{
    const struct hw_binary *binary = follower->binary;
    uint32_t first = a64_word(hw_binary_bytes(binary, address), 0);
    struct walk walk = {binary};
    add_path(&walk, (struct path){.registers = hw_a64_effects_of(first).writes},
             address + A64_SIZE);
    int budget = BUDGET;
    for (unsigned i = 0; i < walk.path_count; i++)
        follow(&walk, walk.paths[i], &budget);
    return (struct hw_trail){(uint8_t)walk.uses};
}
