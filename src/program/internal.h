// The stages that open a binary, in their order. Nothing outside this folder includes this.
#pragma once

#include "base/sort.h"
#include "program/binary.h"

#include <pthread.h>
#include <stdatomic.h>

// The link-time relocations of one section. Few commands need them, so they are put in order only
// on first use.
struct hw_reloc_table {
    struct hw_relocs relocs;
    Elf64_Rela *room; // for a sorted copy; untouched unless one is needed
    atomic_bool is_sorted;
};

// What a search needs of a function, in a third of the room.
struct hw_func_span {
    uint64_t start;
    uint32_t size, max_size;
};

// Finds a function by address in about one step: the code is cut into as many equal buckets as
// there are functions, and each knows how many functions start before it.
struct hw_func_index {
    uint64_t base;
    unsigned shift;
    hw_u32_vec before_bucket;
    HW_VEC(struct hw_func_span) spans;
};

struct hw_binary_private {
    struct hw_elf elf, debug_elf;
    const struct hw_elf *symbols_from;
    struct hw_symtab symtab, dynsym;
    struct hw_func_index func_index;

    struct hw_reloc_table *reloc_tables; // by the index of the section that they apply to
    pthread_mutex_t reloc_lock;
};

// Fills `symbols` and `islands`.
hw_error *hw_read_symbols(struct hw_binary *binary);

// Fills `funcs`, and marks the entry points that symbols name.
hw_error *hw_find_funcs(struct hw_binary *binary);

// Steps of hw_find_funcs().
hw_error *hw_add_plt_funcs(struct hw_binary *binary);
hw_error *hw_add_exported_funcs(struct hw_binary *binary);
hw_error *hw_add_called_funcs(struct hw_binary *binary);
hw_error *hw_link_fragments(struct hw_binary *binary);

// Marks the places that relocations point at, and sorts all marks.
hw_error *hw_read_relocs(struct hw_binary *binary);

bool hw_is_plt_section(const struct hw_section *section);

// A function with no size yet, and no links.
static inline struct hw_func hw_func_new(enum hw_func_kind kind, uint64_t address, const char *name,
                                         uint16_t section)
{
    return (struct hw_func){
        .address = address,
        .name = name,
        .symbol = HW_NONE,
        .fde = HW_NONE,
        .parent = HW_NONE,
        .next_fragment = HW_NONE,
        .section = section,
        .kind = kind,
    };
}
