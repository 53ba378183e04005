// Follows an address from the instruction that produces it: through registers and stack slots, both
// ways at a branch, and into the functions that get it as an argument. A compiler sets a value up
// shortly before its use, and so do people, so a small budget of instructions sees nearly all.
#include "arch/x86/operands.h"
#include "base/sort.h"
#include "rewrite/x86/x86.h"

enum { BUDGET = 96, MAX_PATHS = 16, MAX_SLOTS = 4, MAX_DEPTH = 2 };
enum { RAX = 1 << 0, RBX = 1 << 3, RSP = 1 << 4, RBP = 1 << 5, RSI = 1 << 6, RDI = 1 << 7 };
enum { ARGUMENTS = RDI | RSI | 0x306, CALLEE_SAVED = RBX | RBP | 0xf000 };

// Where the address is, or one that was computed from it, on one path.
struct path {
    uint64_t address; // of the next instruction
    uint32_t registers;
    uint32_t slot_count, depth;
    int64_t slots[MAX_SLOTS]; // see slot_of()
};

struct walk {
    const struct hw_binary *binary;
    const hw_u64_vec *accessor_slots;
    struct hw_field_use *fields; // NULL unless it is an address of data
    unsigned uses, path_count, field_count;
    uint64_t variable;
    bool is_returned;
    bool is_base; // the address is the first instruction's own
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

// A number for each place in the frame; 0 for any other operand.
static int64_t slot_of(const ZydisDecodedOperand *operand)
{
    if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY || operand->mem.index != ZYDIS_REGISTER_NONE)
        return 0;
    uint32_t base = hw_register_bit(operand->mem.base);
    return base & (RSP | RBP) ? 4 * operand->mem.disp.value + (base == RSP ? 1 : 2) : 0;
}

static bool holds(const struct path *path, const ZydisDecodedOperand *operand)
{
    if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
        return path->registers & hw_register_bit(operand->reg.value);
    HW_EACH_OF (slot, path->slots, path->slot_count)
        if (*slot == slot_of(operand))
            return true;
    return false;
}

static void set_slot(struct path *path, int64_t slot, bool is_held)
{
    for (uint32_t i = path->slot_count; i-- > 0;)
        if (path->slots[i] == slot)
            path->slots[i] = path->slots[--path->slot_count];
    if (is_held && path->slot_count < MAX_SLOTS)
        path->slots[path->slot_count++] = slot;
}

// The address in a RIP-relative operand of the instruction that the path has just passed, or 0.
static uint64_t fixed_address(const struct path *path, const ZydisDecodedOperand *operand)
{
    return operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.base == ZYDIS_REGISTER_RIP
               ? path->address + (uint64_t)operand->mem.disp.value
               : 0;
}

// Moves the path past an instruction, whose result is or is not one of the addresses.
static void take_result(struct walk *walk, struct path *path, const struct hw_decoded *decoded,
                        bool is_address)
{
    const ZydisDecodedOperand *result = &decoded->operands[0];
    path->registers &= ~hw_registers_used(decoded, ZYDIS_OPERAND_ACTION_WRITE);
    path->address += decoded->insn.length;
    if (!decoded->insn.operand_count_visible ||
        !(result->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
        return;
    if (slot_of(result))
        set_slot(path, slot_of(result), is_address);
    else if (result->type == ZYDIS_OPERAND_TYPE_REGISTER && is_address)
        path->registers |= hw_register_bit(result->reg.value);
    else if (is_address)
        walk->variable = walk->variable ?: fixed_address(path, result);
}

static bool addresses_through(const struct hw_decoded *decoded, uint32_t registers)
{
    HW_EACH_OF (operand, decoded->operands, decoded->insn.operand_count)
        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
            (hw_register_bit(operand->mem.base) | hw_register_bit(operand->mem.index)) & registers)
            return decoded->insn.mnemonic != ZYDIS_MNEMONIC_NOP;
    return false;
}

// What a comparison is for shows in the next instruction that reads the flags.
static unsigned comparison_use(const struct walk *walk, uint64_t next)
{
    struct hw_code code = hw_binary_bytes(walk->binary, next);
    struct hw_decoded decoded;
    for (size_t at = 0, i = 0; i < 4; at += decoded.insn.length, i++) {
        hw_decode_operands(code, at, &decoded);
        if (decoded.insn.cpu_flags && decoded.insn.cpu_flags->tested)
            return decoded.insn.cpu_flags->tested == ZYDIS_CPUFLAG_ZF ? HW_USE_EQUALITY
                                                                      : HW_USE_BOUND;
    }
    return HW_USE_EQUALITY;
}

// An instruction has the address as an operand. Returns whether its result is an address too.
static bool note_use(struct walk *walk, struct path *path, const struct hw_decoded *decoded)
{
    const ZydisDecodedOperand *source = &decoded->operands[1];
    bool has_constant = source->type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
    bool is_size = decoded->insn.mnemonic == ZYDIS_MNEMONIC_SUB &&
                   (walk->binary->is_pic || walk->binary->has_relocs);
    if (decoded->insn.operand_width < 64 && !is_size &&
        decoded->insn.mnemonic != ZYDIS_MNEMONIC_MOV &&
        decoded->insn.mnemonic != ZYDIS_MNEMONIC_TEST &&
        decoded->insn.meta.category != ZYDIS_CATEGORY_CMOV)
        return false; // it is taken for a number
    switch (decoded->insn.mnemonic) {
    case ZYDIS_MNEMONIC_SUB:
        has_constant = has_constant && holds(path, &decoded->operands[0]) &&
                       (walk->binary->is_pic || source->imm.value.s <= UINT16_MAX);
        walk->uses |= has_constant ? HW_USE_SUM : HW_USE_BOUND;
        return has_constant;
    case ZYDIS_MNEMONIC_AND: // it may round down to the page
        if (!has_constant || source->imm.value.s >= 0)
            return false;
        __attribute__((fallthrough));
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_INC:
    case ZYDIS_MNEMONIC_DEC:
        walk->uses |= HW_USE_SUM;
        return true;
    case ZYDIS_MNEMONIC_CMP: // a small constant is a special value, such as SIG_IGN
        if (!has_constant || source->imm.value.s > UINT16_MAX)
            walk->uses |= comparison_use(walk, path->address + decoded->insn.length);
        return false;
    case ZYDIS_MNEMONIC_TEST: // a C++ pointer to a member, which if it is odd is no address
        if (has_constant)
            *path = (struct path){0};
        return false;
    default:
        return decoded->insn.mnemonic == ZYDIS_MNEMONIC_MOV ||
               decoded->insn.meta.category == ZYDIS_CATEGORY_CMOV;
    }
}

static void note_field(struct walk *walk, uint64_t site, const struct hw_decoded *decoded,
                       int64_t offset)
{
    const ZydisDecodedOperand *memory = hw_memory_operand(decoded);
    if (memory->size == 64 && memory->actions == ZYDIS_OPERAND_ACTION_READ &&
        decoded->insn.meta.branch_type == ZYDIS_BRANCH_TYPE_NONE &&
        walk->field_count < HW_MAX_FIELD_USES)
        walk->fields[walk->field_count++] = (struct hw_field_use){
            site, offset, .repeats = memory->mem.index != ZYDIS_REGISTER_NONE};
}

// Whether a result lies at a constant distance from its operand, so that its fields are others.
static bool is_displaced(const struct hw_decoded *decoded)
{
    return decoded->insn.raw.imm[0].size ||
           (decoded->insn.mnemonic == ZYDIS_MNEMONIC_LEA && decoded->insn.raw.disp.value);
}

static void step(struct walk *walk, struct path *path, const struct hw_decoded *decoded)
{
    bool is_read = false, is_address = false;
    HW_EACH_OF (operand, decoded->operands, decoded->insn.operand_count_visible)
        is_read |= operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ && holds(path, operand);
    if (addresses_through(decoded, path->registers)) {
        is_address = decoded->insn.mnemonic == ZYDIS_MNEMONIC_LEA;
        walk->uses |= is_address ? HW_USE_SUM : HW_USE_ACCESS;
        if (walk->fields && hw_memory_operand(decoded))
            note_field(walk, path->address, decoded, decoded->insn.raw.disp.value);
    } else if (is_read) {
        is_address = note_use(walk, path, decoded);
    }
    is_address &= !(walk->fields && is_displaced(decoded));
    take_result(walk, path, decoded, is_address && !(walk->is_base && walk->uses));
}

static void enter_slot(struct walk *walk, const struct path *path, uint64_t slot)
{
    if (path->registers & (RDI | RSI) && hw_sorted_has(walk->accessor_slots, slot))
        walk->uses |= HW_USE_ACCESS;
}

static void enter(struct walk *walk, const struct path *path, uint64_t callee)
{
    uint32_t func = hw_func_at(walk->binary, callee), arguments = path->registers & ARGUMENTS;
    if (func == HW_NONE || !arguments)
        return;
    if (walk->binary->funcs.at[func].is_plt)
        enter_slot(walk, path, hw_plt_slot(walk->binary, callee));
    if (hw_accesses_its_arguments(walk->binary->funcs.at[func].name))
        walk->uses |= arguments & (RDI | RSI) ? HW_USE_ACCESS : 0;
    else if (path->depth < MAX_DEPTH && !walk->binary->funcs.at[func].is_plt)
        add_path(walk, (struct path){.registers = arguments, .depth = path->depth + 1}, callee);
}

// Returns whether the path goes on. `code` is its function.
static bool transfer(struct walk *walk, struct path *path, struct hw_code code,
                     const struct hw_decoded *decoded)
{
    ZydisInstructionCategory category = decoded->insn.meta.category;
    uint64_t target = path->address + (uint64_t)decoded->insn.raw.imm[0].value.s;
    if (decoded->insn.raw.imm[0].is_relative) {
        if (category == ZYDIS_CATEGORY_CALL || target - code.address >= code.size)
            enter(walk, path, target);
        else
            add_path(walk, *path, target);
    } else {
        enter_slot(walk, path, fixed_address(path, &decoded->operands[0]));
    }
    walk->is_returned |= category == ZYDIS_CATEGORY_RET && path->registers & RAX && !path->depth;
    if (category == ZYDIS_CATEGORY_CALL)
        path->registers &= CALLEE_SAVED;
    return category != ZYDIS_CATEGORY_UNCOND_BR && category != ZYDIS_CATEGORY_RET;
}

static struct hw_code function_at(const struct hw_binary *binary, uint64_t address)
{
    uint32_t func = hw_func_holding(binary, address);
    return func == HW_NONE ? (struct hw_code){0} : hw_func_code(binary, func);
}

static void follow(struct walk *walk, struct path path, int *budget)
{
    struct hw_code code = function_at(walk->binary, path.address);
    for (; (path.registers || path.slot_count) && *budget > 0; --*budget) {
        struct hw_decoded decoded;
        hw_decode_operands(code, path.address - code.address, &decoded);
        if (decoded.insn.length == 0)
            return;
        step(walk, &path, &decoded);
        if (decoded.insn.meta.branch_type != ZYDIS_BRANCH_TYPE_NONE &&
            !transfer(walk, &path, code, &decoded))
            return;
    }
}

// Follows the result of the first instruction, which has the address as an operand.
static void walk_from(struct walk *walk, uint64_t address, const struct hw_decoded *first)
{
    struct path path = {address};
    bool is_call = first->insn.meta.category == ZYDIS_CATEGORY_CALL;
    bool is_lea = first->insn.mnemonic == ZYDIS_MNEMONIC_LEA;
    take_result(walk, &path, first, is_lea || (!is_call && note_use(walk, &path, first)));
    path.registers |= is_call && first->insn.raw.imm[0].is_relative ? RAX : 0;
    add_path(walk, path, path.address);
    int budget = BUDGET;
    for (unsigned i = 0; i < walk->path_count; i++)
        follow(walk, walk->paths[i], &budget);
}

static void walk_address(struct walk *walk, uint64_t address)
{
    struct hw_decoded first;
    hw_decode_operands(hw_binary_bytes(walk->binary, address), 0, &first);
    const ZydisDecodedOperand *memory = hw_memory_operand(&first);
    bool is_lea = first.insn.mnemonic == ZYDIS_MNEMONIC_LEA;
    bool is_absolute = memory && memory->mem.base != ZYDIS_REGISTER_RIP;
    if (is_absolute && first.insn.raw.imm[0].size < 32) { // the address is its displacement
        walk->uses = is_lea ? HW_USE_SUM : HW_USE_ACCESS | (walk->fields ? HW_USE_SUM : 0);
        if (walk->fields)
            note_field(walk, address, &first, 0);
        if (!is_lea)
            return;
    } else if (is_lea) {
        walk->is_base = memory->mem.disp.value == -(int64_t)first.insn.length;
    }
    walk_from(walk, address, &first);
}

struct hw_trail hw_x86_follow_address(const struct hw_follower *follower, uint64_t address)
{
    struct walk walk = {follower->binary, &follower->accessor_slots};
    walk_address(&walk, address);
    return (struct hw_trail){(uint8_t)walk.uses, walk.is_returned, walk.variable};
}

size_t hw_x86_follow_fields(const struct hw_follower *follower, uint64_t address,
                            struct hw_field_use fields[HW_MAX_FIELD_USES])
{
    struct walk table = {follower->binary, &follower->accessor_slots, fields};
    walk_address(&table, address);
    size_t count = 0;
    HW_EACH_OF (field, fields, table.field_count) {
        struct hw_decoded load;
        hw_decode_operands(hw_binary_bytes(follower->binary, field->site), 0, &load);
        struct walk walk = {follower->binary, &follower->accessor_slots};
        walk_from(&walk, field->site, &load);
        field->uses = (uint8_t)walk.uses;
        field->repeats |= (table.uses & HW_USE_SUM) != 0;
        if (field->uses)
            fields[count++] = *field;
    }
    return count;
}
