// The symbols that BOLT looks at, in its order, and the numbers that tell local namesakes apart.
#include "base/map.h"
#include "program/internal.h"

enum { AHEAD = 12 }; // how far prefetching runs ahead

// A symbol on its way to being sorted. Moving these is cheaper than moving whole symbols.
struct candidate {
    uint64_t order; // the address, then a rank among the symbols there
    uint32_t index, file;
};
typedef HW_VEC(struct candidate) candidate_vec;

struct marker {
    uint64_t address;
    bool starts_data;
};
typedef HW_VEC(struct marker) marker_vec;

// The section of the binary that a symbol lies in, or NULL. A debug file numbers them differently.
static const struct hw_section *section_of(const struct hw_binary *binary, const Elf64_Sym *entry)
{
    const struct hw_elf *elf = binary->private->symbols_from;
    if (entry->st_shndx == SHN_UNDEF || entry->st_shndx >= elf->section_count)
        return NULL;
    const struct hw_section *section = &elf->sections[entry->st_shndx];
    if (!(section->header->sh_flags & SHF_ALLOC))
        return NULL;
    if (elf == &binary->private->elf)
        return &binary->sections.at[entry->st_shndx];
    return hw_section_at(binary, section->address);
}

static bool is_wanted(const struct hw_binary *binary, const Elf64_Sym *entry)
{
    const struct hw_section *section = section_of(binary, entry);
    if (!section || entry->st_value == 0)
        return false;
    uint64_t offset = entry->st_value - section->address;
    if (offset > section->size || entry->st_size > section->size - offset)
        return false;
    if (ELF64_ST_TYPE(entry->st_info) == STT_SECTION)
        return !hw_is_plt_section(section);
    if (!binary->is_rewritten)
        return true;
    const char *name = hw_symtab_name(&binary->private->symtab, entry);
    return strcmp(name, "__hot_start") != 0 && strcmp(name, "__hot_end") != 0;
}

// $x and $d, perhaps with a suffix.
static bool is_marker(const Elf64_Sym *entry, const char *name)
{
    return ELF64_ST_TYPE(entry->st_info) == STT_NOTYPE && entry->st_size == 0 && name[0] == '$' &&
           (name[1] == 'x' || name[1] == 'd') && (name[2] == '\0' || name[2] == '.');
}

static hw_error *select_symbols(const struct hw_binary *binary, candidate_vec *candidates,
                                marker_vec *markers)
{
    const struct hw_symtab *symtab = &binary->private->symtab;
    HW_TRY(hw_vec_reserve(candidates, symtab->count));
    uint32_t file = 0;
    for (uint32_t index = 1; index < symtab->count; index++) {
        const Elf64_Sym *entry = &symtab->entries[index];
        const char *name = hw_symtab_name(symtab, entry);
        unsigned type = ELF64_ST_TYPE(entry->st_info);
        if (type == STT_FILE) {
            if (strcmp(name, "ld-temp.o") != 0)
                file = *name ? index : 0;
        } else if (!is_wanted(binary, entry)) {
            continue;
        } else if (binary->arch->has_islands && is_marker(entry, name)) {
            HW_TRY(hw_vec_push(markers, {entry->st_value, name[1] == 'd'}));
        } else {
            uint64_t rank = type == STT_FUNC ? 0 : type == STT_SECTION ? 2 : 1;
            HW_TRY(hw_vec_push(candidates, {entry->st_value << 2 | rank, index, file}));
        }
    }
    return NULL;
}

static struct hw_symbol make_symbol(const struct hw_binary *binary,
                                    const struct candidate *candidate)
{
    const struct hw_symtab *symtab = &binary->private->symtab;
    const Elf64_Sym *entry = &symtab->entries[candidate->index];
    const struct hw_section *section = section_of(binary, entry);
    uint8_t type = ELF64_ST_TYPE(entry->st_info);
    bool is_local = ELF64_ST_BIND(entry->st_info) == STB_LOCAL;
    return (struct hw_symbol){
        .address = entry->st_value,
        .size = entry->st_size,
        .name = type == STT_SECTION ? section->name : hw_symtab_name(symtab, entry),
        .index = candidate->index,
        .namesake = HW_NONE,
        .file = is_local && type == STT_FUNC ? candidate->file : 0,
        .section = (uint16_t)(section - binary->sections.at),
        .type = type,
        .is_local = is_local,
    };
}

// Names are told apart by their 64-bit hashes alone. Each name and each slot of the map is a cache
// miss, so both are asked for well ahead.
static hw_error *number_locals(struct hw_binary *binary)
{
    struct hw_symbol *symbols = binary->symbols.at;
    size_t count = binary->symbols.count;
    HW_SCOPED(hw_map_free) struct hw_map latest = {0};
    HW_AUTO(free) uint64_t *hashes = HW_NEED(calloc(count + AHEAD, sizeof *hashes));
    HW_TRY(hw_map_reserve(&latest, count));
    for (size_t i = 0; i < count; i++) {
        hw_prefetch(symbols[HW_MIN(i + AHEAD, count - 1)].name, 128);
        if (symbols[i].is_local)
            hashes[i] = hw_hash(symbols[i].name, strlen(symbols[i].name));
    }
    for (uint32_t i = 0; i < count; i++) {
        struct hw_symbol *symbol = &symbols[i];
        hw_map_prefetch(&latest, hashes[i + AHEAD]);
        if (!symbol->is_local)
            continue;
        symbol->namesake = hw_map_get(&latest, hashes[i]);
        symbol->ordinal = symbol->namesake == HW_NONE ? 1 : symbols[symbol->namesake].ordinal + 1;
        HW_TRY(hw_map_set(&latest, hashes[i], i));
    }
    return NULL;
}

// An island runs from a $d to the next $x or function, or to the end of its section.
static hw_error *find_islands(struct hw_binary *binary, marker_vec *markers)
{
    if (markers->count == 0)
        return NULL;
    HW_EACH (symbol, &binary->symbols)
        if (symbol->type == STT_FUNC)
            HW_TRY(hw_vec_push(markers, {symbol->address, false}));
    HW_TRY(hw_sort_by(markers, address));
    for (size_t i = 0; i < markers->count; i++) {
        uint64_t start = markers->at[i].address;
        const struct hw_section *section = hw_section_at(binary, start);
        if (!markers->at[i].starts_data || !section || !hw_section_is_code(section))
            continue;
        while (i + 1 < markers->count && markers->at[i + 1].address == start)
            i++;
        uint64_t end = i + 1 < markers->count ? markers->at[i + 1].address : UINT64_MAX;
        HW_TRY(
            hw_vec_push(&binary->islands, {start, HW_MIN(end, section->address + section->size)}));
    }
    return NULL;
}

hw_error *hw_read_symbols(struct hw_binary *binary)
{
    HW_SCOPED(hw_vec_free) candidate_vec candidates = {0};
    HW_SCOPED(hw_vec_free) marker_vec markers = {0};
    HW_TRY(select_symbols(binary, &candidates, &markers));
    HW_TRY(hw_sort_by(&candidates, order));
    HW_TRY(hw_vec_reserve(&binary->symbols, candidates.count));
    for (size_t i = 0; i < candidates.count; i++) {
        uint32_t ahead = candidates.at[HW_MIN(i + AHEAD, candidates.count - 1)].index;
        __builtin_prefetch(&binary->private->symtab.entries[ahead]);
        binary->symbols.at[binary->symbols.count++] = make_symbol(binary, &candidates.at[i]);
    }
    HW_TRY(number_locals(binary));
    return find_islands(binary, &markers);
}
