// Finds everything that holds the address of code.
//
// A function's address may change only if every reference to it can be changed too, or pointers to
// it would stop being equal. Relocations do not list them all: the assembler resolves some, and the
// linker makes some. So the bytes are searched as well, and one hit that nothing explains pins the
// function's address.
#include "rewrite/plan.h"

static bool is_absolute(uint32_t reloc_type)
{
    return reloc_type == R_X86_64_64 || reloc_type == R_X86_64_32 || reloc_type == R_X86_64_32S;
}

static void mark_referenced(struct hw_plan *plan, uint64_t address)
{
    if (address - plan->referenced.start < plan->referenced.size)
        hw_bit_set(plan->referenced.bits, address - plan->referenced.start);
}

static hw_error *add_ref(struct hw_plan *plan, struct hw_ref ref)
{
    if (ref.kind != HW_REF_GUESS)
        mark_referenced(plan, ref.target);
    return hw_is_code_address(plan, ref.target) ? hw_vec_push(&plan->refs, ref) : NULL;
}

// Adds the absolute address that is stored at `place`.
static hw_error *add_stored(struct hw_plan *plan, uint64_t place, uint8_t size,
                            enum hw_ref_kind kind)
{
    struct hw_code bytes = hw_binary_bytes(plan->binary, place);
    if (bytes.size < size)
        return NULL;
    uint64_t target = size == 8 ? hw_load64(bytes.bytes) : hw_load32(bytes.bytes);
    return add_ref(plan,
                   (struct hw_ref){place, target, 0, hw_input_offset(plan, place), size, kind});
}

static hw_error *check_relocated(struct hw_plan *plan, const struct hw_section *frames,
                                 uint64_t place)
{
    hw_skip_at(plan, place, HW_SKIP_RELOCATED);
    if (frames && place - frames->address < frames->size)
        return hw_fail(
            HW_ERR_UNSUPPORTED,
            "%s: the dynamic linker patches its .eh_frame, which therefore cannot be moved",
            plan->binary->path);
    return NULL;
}

static hw_error *read_dynamic_relocs(struct hw_plan *plan, const struct hw_section *section)
{
    const struct hw_section *frames = hw_section_named(plan->binary, ".eh_frame");
    struct hw_symtab dynsym;
    HW_TRY(hw_elf_symtab(&plan->elf, SHT_DYNSYM, &dynsym));
    struct hw_relocs relocs = hw_section_relocs(section);
    HW_EACH (reloc, &relocs) {
        HW_TRY(check_relocated(plan, frames, reloc->r_offset));
        size_t field = section->header->sh_offset + (size_t)(reloc - relocs.at) * sizeof *reloc +
                       offsetof(Elf64_Rela, r_addend);
        uint64_t addend = (uint64_t)reloc->r_addend, symbol = ELF64_R_SYM(reloc->r_info);
        if (ELF64_R_TYPE(reloc->r_info) == R_X86_64_RELATIVE)
            HW_TRY(add_ref(plan,
                           (struct hw_ref){reloc->r_offset, addend, 0, field, 8, HW_REF_POINTER}));
        // Under -z mark-plt, the addend of a JUMP_SLOT is the place of its PLT entry.
        else if (addend && symbol && symbol < dynsym.count &&
                 ELF64_R_TYPE(reloc->r_info) != R_X86_64_JUMP_SLOT)
            hw_skip_at(plan, dynsym.entries[symbol].st_value, HW_SKIP_LABEL);
    }
    return NULL;
}

// An even word is a place; an odd one is a bitmap of the 63 places that follow.
static hw_error *read_packed_relocs(struct hw_plan *plan, const struct hw_section *section)
{
    const struct hw_section *frames = hw_section_named(plan->binary, ".eh_frame");
    uint64_t next = 0;
    for (size_t at = 0; at + 8 <= section->size; at += 8) {
        uint64_t word = hw_load64(section->data + at), place = word & 1 ? next : word;
        next = place + (word & 1 ? 63 * 8 : 8);
        for (uint64_t bits = word & 1 ? word >> 1 : 1; bits; bits >>= 1, place += 8) {
            if (!(bits & 1))
                continue;
            HW_TRY(check_relocated(plan, frames, place));
            HW_TRY(add_stored(plan, place, 8, HW_REF_POINTER));
        }
    }
    return NULL;
}

// Whether an instruction takes the 4 bytes at `place` for the distance of a RIP-relative operand.
static bool is_operand(const struct hw_plan *plan, uint64_t place)
{
    struct hw_insn insn;
    struct hw_code code = hw_insn_around(plan, place, &insn);
    return code.address + insn.size == place + 4 && insn.flags & HW_INSN_REFERS;
}

// The body that holds `address`, or that ends there unless another starts.
static const struct hw_body *body_up_to(const struct hw_plan *plan, uint64_t address)
{
    return hw_body_at(plan, address) ?: hw_body_at(plan, address - 1);
}

// The first place from `at` on that follows the ModRM byte of a RIP-relative operand, or `size`.
static size_t next_operand(const uint8_t *bytes, size_t at, size_t size)
{
    const uint64_t each = UINT64_MAX / 0xff;
    for (; at + 8 <= size; at += 8) {
        uint64_t word = (hw_load64(bytes + at - 1) & 0xc7 * each) ^ 0x05 * each;
        uint64_t zeros = (word - each) & ~word & 0x80 * each; // exact up to the first
        if (zeros)
            return at + (size_t)__builtin_ctzll(zeros) / 8;
    }
    while (at < size && (bytes[at - 1] & 0xc7) != 0x05)
        at++;
    return at;
}

// Looks at all bytes that could be a RIP-relative operand, in code that may never be decoded.
static hw_error *search_operands(struct hw_plan *plan, const struct hw_section *section)
{
    const uint8_t *bytes = section->data;
    for (size_t at = next_operand(bytes, 2, section->size); at + 4 <= section->size;
         at = next_operand(bytes, at + 1, section->size)) {
        uint64_t place = section->address + at;
        uint64_t target = place + 4 + (uint64_t)(int32_t)hw_load32(bytes + at);
        mark_referenced(plan, target);
        const struct hw_body *body = bytes[at - 2] == HW_LEA_BYTE ? body_up_to(plan, target) : NULL;
        if (!body || (target == body->code.address && body->keeps_address))
            continue;
        if (is_operand(plan, place))
            HW_TRY(
                add_ref(plan, (struct hw_ref){place, target, place + 4,
                                              section->header->sh_offset + at, 4, HW_REF_POINTER}));
        else
            hw_pin_address(plan, target);
    }
    return NULL;
}

// Whether position-dependent code may hold a program counter against `value`, which is at `place`.
// Numbers look the same, so only a comparison of whole addresses counts.
static bool is_label_operand(const struct hw_plan *plan, uint64_t place, uint64_t value)
{
    const struct hw_body *body = body_up_to(plan, value);
    if (!body || value == body->code.address ||
        (!hw_op_at(body, value) && value != body->code.address + body->code.size))
        return false;
    struct hw_insn insn;
    struct hw_code code = hw_insn_around(plan, place, &insn);
    return code.address + insn.size == place + 4 && hw_compares_with_constant(code);
}

// Without link-time relocations, nothing tells an address from a number.
static hw_error *guess_word(struct hw_plan *plan, const struct hw_section *section, uint64_t place,
                            uint64_t value)
{
    if (!hw_section_is_code(section))
        return place % 8 == 0 ? add_stored(plan, place, 8, HW_REF_GUESS) : NULL;
    return is_label_operand(plan, place, value) ? add_stored(plan, place, 4, HW_REF_POINTER) : NULL;
}

static void pin_unless_relocated(struct hw_plan *plan, uint64_t place, uint64_t value)
{
    const struct hw_body *body = hw_body_at(plan, value);
    if (!body || body->keeps_address || body->code.address != value)
        return;
    struct hw_relocs here = hw_static_relocs(plan->binary, place, place + 1);
    if (here.count != 1 || !is_absolute(ELF64_R_TYPE(here.at->r_info)))
        hw_pin_address(plan, value);
}

// Position-dependent code and data hold addresses as they are, with or without a relocation.
static hw_error *search_words(struct hw_plan *plan, const struct hw_section *section)
{
    bool is_got = hw_starts_with(section->name, ".got"), is_code = hw_section_is_code(section);
    for (size_t at = 0; at + 4 <= section->size; at++) {
        uint64_t place = section->address + at, value = hw_load32(section->data + at);
        if (is_code && !plan->binary->has_relocs)
            mark_referenced(plan, value);
        if (!hw_is_code_address(plan, value))
            continue;
        if (is_got && place % 8 == 0)
            HW_TRY(add_stored(plan, place, 8, HW_REF_POINTER));
        else if (plan->binary->has_relocs)
            pin_unless_relocated(plan, place, value);
        else
            HW_TRY(guess_word(plan, section, place, value));
    }
    return NULL;
}

// The linker gives a section __start_ and __stop_ symbols if its name is a C identifier. That is
// how programs gather tables of places in their code: faults to recover from, or nops to patch.
static bool is_gathered_table(const struct hw_section *section)
{
    return !strchr(section->name, '.') && !hw_section_is_code(section);
}

// Such tables hold distances from each entry, or short addresses, and neither needs a relocation.
static void search_gathered_table(struct hw_plan *plan, const struct hw_section *section)
{
    for (size_t at = 0; at + 4 <= section->size; at += 4) {
        int32_t word = (int32_t)hw_load32(section->data + at);
        uint64_t relative = section->address + at + (uint64_t)word, absolute = (uint64_t)word;
        struct hw_body *body = hw_body_at(plan, relative);
        if (body && hw_op_at(body, relative))
            hw_body_skip(body, HW_SKIP_LABEL);
        body = plan->binary->is_pic ? NULL : hw_body_at(plan, absolute);
        if (body && absolute != body->code.address && hw_op_at(body, absolute))
            hw_body_skip(body, HW_SKIP_LABEL);
    }
}

// Whether the field at `at` belongs to a direct call or jump, or to a RIP-relative operand.
static bool follows_opcode(const struct hw_section *section, uint64_t at)
{
    uint8_t before = at - 1 < section->size ? section->data[at - 1] : 0;
    return hw_section_is_code(section) &&
           (before == 0xe8 || before == 0xe9 || (before & 0xf0) == 0x80 || (before & 0xc7) == 0x05);
}

static hw_error *read_static_relocs(struct hw_plan *plan, const struct hw_section *section)
{
    const struct hw_binary *binary = plan->binary;
    struct hw_relocs relocs =
        hw_static_relocs(binary, section->address, section->address + section->size);
    uint64_t table = 0;
    HW_EACH (reloc, &relocs) {
        uint32_t type = ELF64_R_TYPE(reloc->r_info);
        if (type == R_X86_64_NONE ||
            (!is_absolute(type) && follows_opcode(section, reloc->r_offset - section->address)))
            continue;
        const Elf64_Sym *symbol = hw_symtab_entry(binary, ELF64_R_SYM(reloc->r_info), NULL);
        if (!symbol || symbol->st_shndx >= binary->sections.count ||
            !hw_section_is_code(&binary->sections.at[symbol->st_shndx]))
            continue;
        uint64_t target = symbol->st_value + (uint64_t)reloc->r_addend;
        bool is_function = ELF64_ST_TYPE(symbol->st_info) != STT_SECTION;
        if (is_function && (reloc->r_addend || !is_absolute(type)))
            hw_pin_address(plan, symbol->st_value);
        if (!is_absolute(type)) { // a distance, from here or from its table's start
            table =
                hw_address_set_has(&plan->referenced, reloc->r_offset) ? reloc->r_offset : table;
            hw_pin_address(plan, target);
            hw_pin_address(plan, target - (reloc->r_offset - table));
        } else if (!binary->is_pic) {
            HW_TRY(add_stored(plan, reloc->r_offset, type == R_X86_64_64 ? 8 : 4, HW_REF_POINTER));
        }
    }
    return NULL;
}

static bool is_loaded(const struct hw_section *section)
{
    return section->header->sh_flags & SHF_ALLOC && section->data;
}

// Unwind tables point at every function, and do not mean its identity.
static bool is_program_data(const struct hw_section *section)
{
    uint32_t type = section->header->sh_type;
    return is_loaded(section) && !hw_starts_with(section->name, ".eh_frame") &&
           strcmp(section->name, ".sframe") != 0 &&
           (type == SHT_PROGBITS || type == SHT_INIT_ARRAY || type == SHT_FINI_ARRAY ||
            type == SHT_PREINIT_ARRAY);
}

hw_error *hw_find_refs(struct hw_plan *plan)
{
    const struct hw_binary *binary = plan->binary;
    plan->referenced.bits =
        HW_NEED(calloc(hw_bit_words(plan->referenced.size), sizeof *plan->referenced.bits));
    HW_EACH (section, &binary->sections) {
        if (is_loaded(section) && section->header->sh_type == SHT_RELA)
            HW_TRY(read_dynamic_relocs(plan, section));
        if (is_loaded(section) && section->header->sh_type == SHT_RELR)
            HW_TRY(read_packed_relocs(plan, section));
        if (hw_section_is_code(section))
            HW_TRY(search_operands(plan, section));
        if (is_program_data(section) && !binary->is_pic)
            HW_TRY(search_words(plan, section));
        if (is_program_data(section) && is_gathered_table(section))
            search_gathered_table(plan, section);
    }
    HW_EACH (section, &binary->sections)
        if (is_program_data(section))
            HW_TRY(read_static_relocs(plan, section));
    return hw_sort_by(&plan->refs, place);
}
