// Finds the addresses that code puts together from a page and an offset.
#include "rewrite/aarch64/aarch64.h"

// Schedulers put few instructions between the two halves.
enum { NEARBY = 16 * A64_SIZE };

bool hw_a64_pages_step(struct hw_a64_pages *pages, uint32_t word, uint64_t address,
                       uint64_t *target)
{
    if (hw_a64_forms_page(word, address)) {
        pages->page[a64_rd(word)] = a64_operand(word, address);
        pages->known |= a64_rd(word) == A64_ZERO ? 0 : 1u << a64_rd(word);
        return false;
    }
    if (!pages->known)
        return false;
    bool completes =
        pages->known >> a64_rn(word) & 1 && (a64_is_add_low(word) || a64_is_access_low(word));
    *target = pages->page[a64_rn(word)] + a64_low_offset(word);
    pages->known &= ~hw_a64_effects_of(word).writes;
    return completes;
}

// The offset of the next instruction after `offset` that uses `reg`; 0 if a transfer comes first.
static size_t next_use(struct hw_code code, size_t offset, unsigned reg)
{
    for (size_t at = offset + A64_SIZE; at - offset <= NEARBY; at += A64_SIZE) {
        uint32_t word = a64_word(code, at);
        struct hw_a64_effects effects = hw_a64_effects_of(word);
        if (word == 0 || a64_is_transfer(word))
            break;
        if ((effects.reads | effects.writes) >> reg & 1)
            return at;
    }
    return 0;
}

size_t hw_a64_pair_end(struct hw_code code, size_t offset)
{
    unsigned reg = a64_rd(a64_word(code, offset));
    size_t end = next_use(code, offset, reg);
    uint32_t add = a64_word(code, end);
    return end && a64_is_add_low(add) && a64_rn(add) == reg && a64_rd(add) == reg ? end : 0;
}

struct search {
    const struct hw_binary *binary;
    struct hw_code code;
    const struct hw_address_set *wanted;
    hw_lookalike_vec *found;
};

static hw_error *report(const struct search *search, uint64_t site, uint64_t target)
{
    return hw_address_set_has(search->wanted, target) ? hw_vec_push(search->found, {site, target})
                                                      : NULL;
}

// A page that stays in its register may be completed anywhere, and to any address in it. Only a
// link-time relocation tells which one was meant.
static hw_error *report_open_page(const struct search *search, uint64_t site, uint64_t page)
{
    struct hw_relocs relocs = hw_static_relocs(search->binary, site, site + 1);
    const Elf64_Sym *symbol =
        relocs.count ? hw_symtab_entry(search->binary, ELF64_R_SYM(relocs.at->r_info), NULL) : NULL;
    uint64_t meant = symbol ? symbol->st_value + (uint64_t)relocs.at->r_addend : 0;
    if (symbol && meant - page < A64_PAGE)
        return report(search, site, meant);
    for (uint64_t target = page; target < page + A64_PAGE; target += A64_SIZE)
        HW_TRY(report(search, site, target));
    return NULL;
}

static hw_error *follow_page(const struct search *search, size_t offset)
{
    struct hw_code code = search->code;
    uint32_t first = a64_word(code, offset);
    uint64_t page = a64_operand(first, code.address + offset);
    unsigned reg = a64_rd(first);
    if (page - search->wanted->start >= search->wanted->size)
        return NULL;
    for (size_t at = offset; (at = next_use(code, at, reg));) {
        uint32_t word = a64_word(code, at);
        struct hw_a64_effects effects = hw_a64_effects_of(word);
        bool completes = a64_rn(word) == reg && (a64_is_add_low(word) || a64_is_access_low(word));
        if (completes)
            HW_TRY(report(search, code.address + at + HW_A64_PAIR, page + a64_low_offset(word)));
        else if (effects.reads >> reg & 1)
            break;
        if (effects.writes >> reg & 1)
            return NULL;
    }
    return report_open_page(search, code.address + offset, page);
}

// The large code model has movz and movk for each 16 bits of an address.
static hw_error *follow_constant(const struct search *search, size_t offset, uint64_t values[32])
{
    uint32_t word = a64_word(search->code, offset), shift = 16 * a64_bits(word, 21, 2);
    uint64_t *value = &values[a64_rd(word)];
    *value = (a64_bits(word, 29, 1) ? *value & ~((uint64_t)0xffff << shift) : 0) |
             (uint64_t)a64_bits(word, 5, 16) << shift;
    return report(search, search->code.address + offset, *value);
}

hw_error *hw_a64_search_operands(const struct hw_binary *binary, struct hw_code code,
                                 struct hw_address_set *referenced,
                                 const struct hw_address_set *wanted, hw_lookalike_vec *found)
{
    const struct search search = {binary, code, wanted, found};
    struct hw_a64_pages pages = {0};
    uint64_t constants[32] = {0};
    for (size_t at = -code.address % A64_SIZE; at + A64_SIZE <= code.size; at += A64_SIZE) {
        uint32_t word = hw_load32(code.bytes + at);
        uint64_t address = code.address + at, target;
        if (hw_a64_pages_step(&pages, word, address, &target)) {
            hw_address_set_add(referenced, target);
            HW_TRY(report(&search, address + HW_A64_PAIR, target));
        }
        if (a64_is_adr(word) || a64_is_literal_load(word)) {
            hw_address_set_add(referenced, a64_operand(word, address));
            HW_TRY(report(&search, address, a64_operand(word, address)));
        }
        if (hw_a64_forms_page(word, address))
            HW_TRY(follow_page(&search, at));
        if (!binary->is_pic && (word & 0x5f800000) == 0x52800000)
            HW_TRY(follow_constant(&search, at, constants));
    }
    return NULL;
}
