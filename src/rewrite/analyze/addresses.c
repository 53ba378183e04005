// Decides which functions have to keep their address.
//
// An address may change only if every reference to it changes too, or pointers would stop being
// equal, and only if each means the function and nothing else: not the base of a calculation, and
// not the place after some data. Relocations do not list them all: the assembler resolves some, and
// the linker makes some. So the bytes are searched as well, and one hit that nothing explains pins
// the address.
#include "rewrite/analyze/analyzer.h"

static bool is_explained(const struct hw_analyzer *analyzer, uint64_t site, uint64_t target)
{
    const struct hw_ref *ref = hw_ref_at(analyzer->analysis, site);
    return ref && ref->kind == HW_REF_POINTER && ref->target == target;
}

static void address_set_free(struct hw_address_set *set)
{
    free(set->bits);
}

// The functions that may still change their address.
static hw_error *list_candidates(const struct hw_analyzer *analyzer, struct hw_address_set *set)
{
    set->start = analyzer->code_start & -(uint64_t)4096; // backends ask about pages
    set->size = analyzer->code_end - set->start;
    set->bits = HW_NEED(calloc(hw_bit_words(set->size), sizeof *set->bits));
    HW_EACH (body, &analyzer->analysis->bodies)
        if (body->takes_address && hw_body_moves(body))
            hw_bit_set(set->bits, body->code.address - set->start);
    return NULL;
}

// Position-dependent code and data hold addresses as they are, at any alignment.
static void search_words(struct hw_analyzer *analyzer, const struct hw_section *section,
                         const struct hw_address_set *candidates)
{
    bool marks = hw_section_is_code(section) && !analyzer->binary->has_relocs;
    const struct hw_address_set referenced = analyzer->referenced;
    const struct hw_code words = {section->data, section->address, section->size};
    for (size_t at = 0; at + 4 <= words.size; at++) {
        uint64_t value = hw_load32(words.bytes + at);
        if (value - referenced.start >= referenced.size)
            continue;
        if (marks)
            hw_address_set_add(&referenced, value);
        if (hw_address_set_has(candidates, value) &&
            !is_explained(analyzer, words.address + at, value))
            hw_pin_address(analyzer, value);
    }
}

hw_error *hw_search_code(struct hw_analyzer *analyzer)
{
    HW_SCOPED(address_set_free) struct hw_address_set candidates = {0};
    HW_SCOPED(hw_vec_free) hw_lookalike_vec lookalikes = {0};
    HW_TRY(list_candidates(analyzer, &candidates));
    HW_EACH (section, &analyzer->binary->sections) {
        struct hw_code code = {section->data, section->address, section->size};
        if (hw_section_is_code(section))
            HW_TRY(analyzer->backend->search_operands(analyzer->binary, code, &analyzer->referenced,
                                                      &candidates, &lookalikes));
        if (hw_is_program_data(section) && !analyzer->binary->is_pic)
            search_words(analyzer, section, &candidates);
    }
    HW_EACH (hit, &lookalikes)
        if (!is_explained(analyzer, hit->site, hit->target))
            hw_pin_address(analyzer, hit->target);
    return NULL;
}

enum { SEARCH_CHUNK = 1 << 20 };

struct distance_search {
    const struct hw_analyzer *analyzer;
    const struct hw_section *section;
    const struct hw_address_set *candidates;
    HW_VEC(hw_u64_vec) hits; // by chunk
};

static void distance_search_free(struct distance_search *search)
{
    HW_EACH (hits, &search->hits)
        hw_vec_free(hits);
    hw_vec_free(&search->hits);
}

static hw_error *search_chunk(void *context, size_t index, HW_UNUSED unsigned worker)
{
    const struct distance_search *search = context;
    const struct hw_section section = *search->section;
    const struct hw_address_set referenced = search->analyzer->referenced,
                                candidates = *search->candidates;
    size_t at = -section.address % 4 + index * SEARCH_CHUNK,
           end = HW_MIN(at + SEARCH_CHUNK, section.size);
    uint64_t table = section.address + at;
    while (table >= section.address + 4 && !hw_address_set_has(&referenced, table))
        table -= 4;
    for (; at + 4 <= end; at += 4) {
        uint64_t site = section.address + at;
        uint64_t distance = (uint64_t)(int32_t)hw_load32(section.data + at);
        table = hw_address_set_has(&referenced, site) ? site : table;
        if (hw_address_set_has(&candidates, site + distance))
            HW_TRY(hw_vec_push(&search->hits.at[index], site + distance));
        if (hw_address_set_has(&candidates, table + distance))
            HW_TRY(hw_vec_push(&search->hits.at[index], table + distance));
    }
    return NULL;
}

// Data may hold the distance to a function, from the word itself or from the start of its table.
static hw_error *search_distances(struct hw_analyzer *analyzer, const struct hw_section *section,
                                  const struct hw_address_set *candidates)
{
    HW_SCOPED(distance_search_free) struct distance_search search = {analyzer, section, candidates};
    HW_TRY(hw_vec_resize(&search.hits, section->size / SEARCH_CHUNK + 1));
    HW_TRY(hw_parallel_for(analyzer->env, search.hits.count, search_chunk, &search));
    HW_EACH (hits, &search.hits)
        HW_EACH (hit, hits)
            hw_pin_address(analyzer, *hit);
    return NULL;
}

// Link-time relocations also show the distances that are not aligned, or count from elsewhere.
static void check_static_relocs(struct hw_analyzer *analyzer, const struct hw_section *section)
{
    const struct hw_binary *binary = analyzer->binary;
    struct hw_relocs relocs =
        hw_static_relocs(binary, section->address, section->address + section->size);
    HW_EACH (reloc, &relocs) {
        const Elf64_Sym *symbol = hw_symtab_entry(binary, ELF64_R_SYM(reloc->r_info), NULL);
        if (!symbol || analyzer->backend->absolute_size(ELF64_R_TYPE(reloc->r_info)))
            continue;
        if (ELF64_ST_TYPE(symbol->st_info) != STT_SECTION)
            hw_pin_address(analyzer, symbol->st_value);
        hw_pin_address(analyzer, symbol->st_value + (uint64_t)reloc->r_addend);
    }
}

// Whether code takes the address, and may so compare it with one that an earlier run has saved, as
// GCC's precompiled headers and the dumps of Emacs do. Those who link for an optimizer expect that.
static bool is_taken_unawares(const struct hw_analyzer *analyzer, const struct hw_ref *ref)
{
    const struct hw_section *section = hw_section_at(analyzer->binary, ref->site);
    return !analyzer->binary->has_relocs &&
           (!section || hw_section_is_code(section) || strcmp(section->name, ".got") == 0);
}

// A function that takes its own address may count the distances to its labels from there.
static bool must_stay(const struct hw_analyzer *analyzer, const struct hw_ref *ref)
{
    uint32_t source = hw_func_holding(analyzer->binary, ref->site);
    if (source == HW_NONE)
        return false;
    uint32_t target = hw_func_holding(analyzer->binary, ref->target);
    return ref->uses & HW_USE_SUM || source == target ||
           (target != HW_NONE && source == analyzer->binary->funcs.at[target].parent) ||
           (ref->size && hw_bit(analyzer->analysis->frozen.at, source));
}

// Data in front of a function, such as a type's signature, is found through pointers to it.
static bool follows_padding(const struct hw_binary *binary, const struct hw_body *body)
{
    const struct hw_func *func = &binary->funcs.at[body->func];
    if (body->func == 0 || func[-1].section != func->section)
        return binary->sections.at[func->section].address == func->address;
    if (func[-1].fde == HW_NONE)
        return false;
    struct hw_code gap = hw_binary_bytes(binary, func[-1].address + func[-1].size);
    struct hw_insn insn;
    for (size_t at = 0; at < gap.size && gap.address + at < func->address; at += insn.size) {
        insn.size = 1;
        if (gap.bytes[at] != binary->arch->trap_byte && gap.bytes[at] != 0 &&
            !(binary->arch->decode(gap.bytes + at, gap.size - at, 0, &insn) &&
              insn.flow == HW_FLOW_NOP))
            return false;
    }
    return true;
}

hw_error *hw_pin_addresses(struct hw_analyzer *analyzer)
{
    const struct hw_binary *binary = analyzer->binary;
    HW_EACH (body, &analyzer->analysis->bodies)
        body->takes_address =
            body->takes_address && hw_body_moves(body) && !analyzer->has_distant_refs &&
            binary->funcs.at[body->func].fde != HW_NONE && follows_padding(binary, body);
    HW_SCOPED(address_set_free) struct hw_address_set candidates = {0};
    HW_TRY(list_candidates(analyzer, &candidates));
    HW_EACH (ref, &analyzer->analysis->refs)
        if (hw_address_set_has(&candidates, ref->target) &&
            (is_taken_unawares(analyzer, ref) || must_stay(analyzer, ref)))
            hw_pin_address(analyzer, ref->target);
    HW_EACH (section, &binary->sections) {
        if (hw_is_program_data(section) && !hw_section_is_code(section)) {
            HW_TRY(search_distances(analyzer, section, &candidates));
            check_static_relocs(analyzer, section);
        }
    }
    return NULL;
}
