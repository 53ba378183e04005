// Compares what both files load, and accounts for each byte that differs, and for each that should.
#include "elf/file.h"
#include "rewrite/verify/verifier.h"

// The bytes of the output at the address of some of the input's, or NULL.
static const uint8_t *counterpart(const struct hw_verifier *verifier, struct hw_code in)
{
    struct hw_code out = hw_binary_bytes(verifier->out, in.address);
    return out.size >= in.size ? out.bytes : NULL;
}

static size_t common_prefix(const uint8_t *a, const uint8_t *b, size_t size)
{
    size_t at = 0;
    for (uint64_t differing; at + 8 <= size; at += 8)
        if ((differing = hw_load64(a + at) ^ hw_load64(b + at)))
            return at + (size_t)__builtin_ctzll(differing) / 8;
    while (at < size && a[at] == b[at])
        at++;
    return at;
}

static struct hw_code from_offset(const uint8_t *bytes, struct hw_code code, size_t offset)
{
    return (struct hw_code){bytes + offset, code.address + offset, code.size - offset};
}

// An instruction may have become a jump to an equivalent place, or else must still do the same.
static bool replaces(const struct hw_verifier *verifier, const struct hw_fetched *in,
                     const struct hw_fetched *out)
{
    if (out->bytes && out->insn.flow == HW_FLOW_JUMP)
        return !(in->bytes && verifier->judge->is_landing(in)) && out->next <= in->next &&
               out->insn.target >= verifier->input_end &&
               hw_leads_alike(verifier, in->address, out->insn.target);
    return out->next == in->next && hw_runs_alike(verifier, in, out);
}

// The end of the entry patch that holds `address` and is a jump to an equivalent place, or 0.
static uint64_t patch_end(const struct hw_verifier *verifier, uint64_t address)
{
    uint32_t func = verifier->has_entry_patches ? hw_func_at(verifier->in, address) : HW_NONE;
    const struct hw_copy *copy =
        func == HW_NONE ? NULL : hw_copy_of(verifier->claims, verifier->in->funcs.at[func].address);
    uint64_t patch = copy ? copy->original.address + copy->patch_offset : 0;
    if (!copy || address - patch >= copy->patch_size)
        return 0;
    struct hw_fetched jump = hw_fetch(verifier, verifier->out, patch);
    return replaces(verifier, &(struct hw_fetched){patch, patch + copy->patch_size}, &jump) &&
                   jump.insn.flow == HW_FLOW_JUMP
               ? patch + copy->patch_size
               : 0;
}

// The same for a far detour.
static uint64_t far_detour_end(const struct hw_verifier *verifier, uint64_t address)
{
    const struct hw_judge *judge = verifier->judge;
    const struct hw_copy *copy = judge->jumps_safely ? hw_copy_of(verifier->claims, address) : NULL;
    uint32_t offset =
        copy && copy->detour_lead ? hw_detour_at(copy, address - copy->original.address) : HW_NONE;
    if (offset == HW_NONE)
        return 0;
    uint64_t start = copy->original.address + offset;
    struct hw_fetched in = {.next = start};
    do {
        if (in.insn.flow != HW_FLOW_NEXT && in.insn.flow != HW_FLOW_TRAP)
            return 0;
        in = hw_fetch(verifier, verifier->in, in.next);
        if (!in.bytes || judge->is_landing(&in))
            return 0;
    } while (in.address < start + copy->detour_lead);
    struct hw_code jump = hw_output_code(verifier, start, in.next - start);
    uint64_t target = judge->long_jump_target(jump);
    return target >= verifier->input_end && hw_leads_alike(verifier, start, target) &&
                   judge->jumps_safely(verifier, jump, start)
               ? in.next
               : 0;
}

hw_error *hw_verify_original(const struct hw_verifier *verifier, uint32_t func)
{
    struct hw_code code = hw_func_code(verifier->in, func);
    const uint8_t *now = code.size ? counterpart(verifier, code) : code.bytes;
    if (code.size && !now)
        return hw_verify_fault(verifier, "the function", code.address);
    size_t at = 0;
    while (at < code.size) {
        size_t changed = at + common_prefix(code.bytes + at, now + at, code.size - at);
        if (changed == code.size)
            break;
        uint64_t past_patch = patch_end(verifier, code.address + changed)
                                  ?: far_detour_end(verifier, code.address + changed);
        if (past_patch) {
            at = past_patch - code.address;
            continue;
        }
        at = verifier->judge->approach(code, at, changed);
        struct hw_fetched in;
        do
            in = verifier->judge->fetch(from_offset(code.bytes, code, at));
        while (in.bytes && (at = in.next - code.address) <= changed);
        struct hw_fetched out =
            verifier->judge->fetch(from_offset(now, code, in.address - code.address));
        if (!in.bytes || !replaces(verifier, &in, &out))
            return hw_verify_fault(verifier, "the changed instruction", in.address);
    }
    return NULL;
}

// A section of both files.
struct pair {
    const struct hw_verifier *verifier;
    struct hw_code in;
    const uint8_t *out;
    uint64_t table; // what the last entry of a jump table has counted from
};

// Whether the word at `at` is the distance to a label from the start of a table, in both files.
static bool is_table_entry(struct pair *pair, size_t at)
{
    enum { MAX_ENTRIES = 1 << 16 };
    uint64_t in = (uint64_t)(int32_t)hw_load32(pair->in.bytes + at);
    uint64_t out = (uint64_t)(int32_t)hw_load32(pair->out + at);
    if (hw_points_alike(pair->verifier, pair->table + in, pair->table + out))
        return true;
    for (size_t entries = 0; entries < MAX_ENTRIES && 4 * entries <= at; entries++) {
        pair->table = pair->in.address + at - 4 * entries;
        if (hw_address_set_has(&pair->verifier->taken, pair->table) &&
            hw_points_alike(pair->verifier, pair->table + in, pair->table + out))
            return true;
    }
    return false;
}

// The end of the pointer or table entry that has changed at `changed`, or 0. Addresses have 31
// bits.
static size_t explain_change(struct pair *pair, size_t changed)
{
    for (size_t back = 0; back < 4 && back <= changed; back++) {
        size_t at = changed - back;
        if (at + 4 <= pair->in.size &&
            hw_points_alike(pair->verifier, hw_load32(pair->in.bytes + at),
                            hw_load32(pair->out + at)))
            return at + 4;
    }
    for (size_t back = 0; back < 4 && back <= changed; back++) {
        size_t at = changed - (back + pair->in.address + changed) % 4; // the aligned word first
        if (at <= changed && at + 4 <= pair->in.size && is_table_entry(pair, at))
            return at + 4;
    }
    return 0;
}

static hw_error *verify_changes(struct pair *pair, const struct hw_section *section)
{
    const struct hw_binary *in = pair->verifier->in;
    for (size_t at = 0, end; at < pair->in.size; at = end) {
        at += common_prefix(pair->in.bytes + at, pair->out + at, pair->in.size - at);
        if (at == pair->in.size)
            break;
        uint64_t address = pair->in.address + at;
        uint32_t func = hw_section_is_code(section) ? hw_func_holding(in, address) : HW_NONE;
        end = func == HW_NONE
                  ? explain_change(pair, at)
                  : at + (in->funcs.at[func].address + in->funcs.at[func].size - address);
        if (end == 0 && patch_end(pair->verifier, address)) // it may reach into the padding
            end = at + 1;
        if (end == 0)
            return hw_verify_fault(pair->verifier, "the changed bytes", address);
    }
    return NULL;
}

static hw_error *check_pointer(const struct pair *pair, size_t at, uint64_t target)
{
    if (hw_address_set_has(&pair->verifier->renamed, target) &&
        hw_load32(pair->in.bytes + at) == hw_load32(pair->out + at))
        return hw_verify_fault(pair->verifier, "the pointer that was left behind",
                               pair->in.address + at);
    return NULL;
}

static hw_error *check_relocs(const struct pair *pair, const struct hw_section *section)
{
    struct hw_relocs relocs = hw_section_relocs(section);
    HW_EACH (reloc, &relocs)
        if (ELF64_R_TYPE(reloc->r_info) == pair->verifier->in->arch->reloc_relative)
            HW_TRY(check_pointer(pair, (size_t)((const uint8_t *)&reloc->r_addend - section->data),
                                 (uint64_t)reloc->r_addend));
    return NULL;
}

static hw_error *check_packed_site(const struct hw_verifier *verifier, uint64_t site)
{
    struct pair word = {verifier, hw_binary_bytes(verifier->in, site)};
    word.out = word.in.size >= 8 ? counterpart(verifier, word.in) : NULL;
    return word.out ? check_pointer(&word, 0, hw_load64(word.in.bytes)) : NULL;
}

static hw_error *check_packed_relocs(const struct pair *pair)
{
    uint64_t site = 0;
    for (size_t at = 0; at + 8 <= pair->in.size; at += 8) {
        uint64_t word = hw_load64(pair->in.bytes + at);
        if (!(word & 1))
            HW_TRY(check_packed_site(pair->verifier, site = word));
        for (unsigned bit = 1; word & 1 && bit < 64; bit++)
            if (site += 8, word >> bit & 1)
                HW_TRY(check_packed_site(pair->verifier, site));
    }
    return NULL;
}

// Position-dependent code and data may hold an address at any alignment.
static hw_error *check_words(const struct pair *pair)
{
    const struct hw_address_set renamed = pair->verifier->renamed;
    const struct hw_code in = pair->in;
    for (size_t at = 0; at + 4 <= in.size; at++)
        if (hw_address_set_has(&renamed, hw_load32(in.bytes + at)))
            HW_TRY(check_pointer(pair, at, hw_load32(in.bytes + at)));
    return NULL;
}

// Pointers stay equal only if all that lead to a renamed function have changed.
static hw_error *verify_pointers(const struct pair *pair, const struct hw_section *section)
{
    if (section->header->sh_type == SHT_RELA)
        return check_relocs(pair, section);
    if (section->header->sh_type == SHT_RELR)
        return check_packed_relocs(pair);
    uint64_t target;
    for (size_t at = 0; hw_section_is_code(section) &&
                        (at = pair->verifier->judge->find_address(pair->verifier, pair->in, at,
                                                                  &target)) < pair->in.size;)
        HW_TRY(check_pointer(pair, at, target));
    bool has_words = !pair->verifier->in->is_pic && !hw_starts_with(section->name, ".eh_frame") &&
                     strcmp(section->name, ".sframe") != 0;
    return has_words ? check_words(pair) : NULL;
}

static hw_error *check_exports(const struct hw_verifier *verifier)
{
    struct hw_symtab symbols;
    HW_TRY(hw_elf_symtab(verifier->out->elf, SHT_DYNSYM, &symbols));
    HW_EACH_OF (symbol, symbols.entries, symbols.count)
        if (ELF64_ST_TYPE(symbol->st_info) == STT_FUNC && symbol->st_shndx != SHN_ABS &&
            hw_address_set_has(&verifier->renamed, symbol->st_value))
            return hw_verify_fault(verifier, "the export that was left behind", symbol->st_value);
    return NULL;
}

hw_error *hw_verify_section(const struct hw_verifier *verifier, const struct hw_section *section)
{
    uint32_t type = section->header->sh_type;
    if (type == SHT_DYNSYM)
        return check_exports(verifier);
    bool is_ours = type == SHT_PROGBITS || type == SHT_RELA || type == SHT_RELR ||
                   type == SHT_INIT_ARRAY || type == SHT_FINI_ARRAY || type == SHT_PREINIT_ARRAY;
    if (!is_ours || !(section->header->sh_flags & SHF_ALLOC) || !section->size)
        return NULL;
    struct pair pair = {verifier, {section->data, section->address, section->size}};
    if (!(pair.out = counterpart(verifier, pair.in)))
        return hw_verify_fault(verifier, "the section", section->address);
    HW_TRY(verify_changes(&pair, section));
    return verify_pointers(&pair, section);
}
