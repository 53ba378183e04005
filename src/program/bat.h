// BOLT Address Translation: the table in .note.bolt_bat that leads from a rewritten ("output")
// binary back to the one it was made from ("input").
#pragma once

#include "program/binary.h"

#define HW_BAT_SECTION ".note.bolt_bat"
// The code that hotweld adds. Unlike the table, it outlasts any strip. A finished file may call it
// .text instead, and then has the second name for the input's.
#define HW_HOT_SECTION ".hotweld.text"
#define HW_ORIGINAL_SECTION ".hotweld.org.text"
// Only in an output of `hotweld instrument`, which has that code too.
#define HW_COUNTING_SECTION ".hotweld.counting"

// NULL unless hotweld has written the file.
static inline const struct hw_section *hw_section_of_copies(const struct hw_elf *elf)
{
    return hw_elf_section_named(
        elf, hw_elf_section_named(elf, HW_ORIGINAL_SECTION) ? ".text" : HW_HOT_SECTION);
}

struct hw_bat_entry {
    uint32_t output_offset; // from the start of the fragment
    uint32_t input_offset;  // from the start of the whole input function
    uint32_t block;         // the input block that starts here; HW_NONE for a branch instruction
    uint64_t block_hash;
};

// One contiguous piece of a function in the output.
struct hw_bat_fragment {
    uint64_t address;
    uint32_t parent; // of a cold fragment: the index of the hot one; else HW_NONE
    uint32_t entry_count;
    const struct hw_bat_entry *entries; // by output offset, which may repeat

    // Only a hot fragment describes the input function.
    uint64_t hash;
    uint32_t block_count;
    uint32_t secondary_count;
    const uint32_t *secondaries; // the input offsets of the secondary entry points, ascending
};

struct hw_bat {
    HW_VEC(struct hw_bat_fragment) fragments; // the hot ones by address, then the cold ones
    size_t hot_count;
    bool lacks_hashes; // from BOLT 17 or older: no hashes, block numbers or secondary entries
    struct hw_arena arena;
};

// Reads the table of `binary`, which has the section, into a zeroed `bat`.
hw_error *hw_bat_read(const struct hw_binary *binary, struct hw_bat *bat);
// The same from the bytes of the section; `name` is for messages.
hw_error *hw_bat_parse(const char *name, const void *section, size_t size, struct hw_bat *bat);
// Appends the whole section.
void hw_bat_write(const struct hw_bat *bat, struct hw_buf *section);
void hw_bat_free(struct hw_bat *bat);

// The index of the fragment that starts at `address`, or HW_NONE.
uint32_t hw_bat_fragment_at(const struct hw_bat *bat, uint64_t address);

// The fragment that `func` is, or NULL. `bat` may be NULL.
static inline const struct hw_bat_fragment *hw_bat_fragment_of(const struct hw_bat *bat,
                                                               const struct hw_func *func)
{
    uint32_t index = bat ? hw_bat_fragment_at(bat, func->address) : HW_NONE;
    return index == HW_NONE ? NULL : &bat->fragments.at[index];
}

// The input offset of a branch's source, and of a target or sampled instruction.
uint32_t hw_bat_source(const struct hw_bat_fragment *fragment, uint32_t output_offset);
uint32_t hw_bat_target(const struct hw_bat_fragment *fragment, uint32_t output_offset);
