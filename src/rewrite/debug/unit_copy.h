// Makes the new unit that describes the copies of one old unit's functions. Only this folder
// includes this.
//
//     lines.c           the rows of each copied instruction
//     original_lines.c  the old unit's rows around detours
//     entries.c         which entries are copied, and where in the tree they go
//     attributes.c      what each of them says
//     inlined.c         the callees that the optimizer has inlined
//     old_calls.c       the call sites of the old unit that lead to copies
#pragma once

#include "dwarf/split.h"
#include "dwarf/unit_index.h"
#include "dwarf/write/lines.h"
#include "dwarf/write/unit.h"
#include "rewrite/debug/rows.h"
#include "rewrite/debug/update.h"

typedef HW_VEC(const struct hw_moved_func *) hw_moved_func_vec;

// The units besides its own that a thread has followed references into.
struct hw_other_units {
    struct hw_map by_address;
    HW_VEC(struct hw_unit_index *) all;
};

// What an entry of the new unit stands for. Both have the same index.
struct hw_entry {
    Dwarf_Die old;
    enum hw_entry_kind {
        HW_ENTRY_ROOT,
        HW_ENTRY_CONCRETE, // it describes a copy
        HW_ENTRY_INLINED,  // a function, as the inlined code at `site`
        HW_ENTRY_ORIGIN,   // a function, as the origin of those
        HW_ENTRY_ABSTRACT, // it says nothing of code
        HW_ENTRY_NAME,     // a container, with its name alone
        HW_ENTRY_GAP,      // a block that stayed behind
        HW_ENTRY_CALLEE,   // the addresses at which a call may arrive
        HW_ENTRY_HOLDER,   // the parent of what must not be in any scope
    } kind;
    uint32_t parent;
    const struct hw_inlined_site *site; // that it is in, or NULL
    struct hw_span span;                // its code, if that is in one piece
    struct hw_new_list spans;           // or else its list, if the section is not 0
    bool is_filled;
    const struct hw_run *run; // the copy that a call site or a label is in
};

// What its own unit says of a moved function, for the units that it is inlined in.
struct hw_callee {
    uint32_t inlined_size; // how far from its start any inlined code lies
    Dwarf_Off unit, entry; // 0 if unknown
    bool is_split;         // `entry` is in the split unit
    struct hw_rows rows;
};

// An inlined call in this unit.
struct hw_inlined_site {
    uint64_t last_byte;
    const struct hw_moves *moves; // these four are the callee's
    const struct hw_rows *rows;
    struct hw_unit_index *unit;
    Dwarf_Die callee;               // zeroed if it has no entry
    struct hw_register_offset base; // of the callee's frame
    uint32_t scope;                 // the innermost new entry around it, or 0
    Dwarf_Die call;                 // the old entry of the call site, or zeroed
};

struct hw_other_split_unit {
    const void *skeleton;
    struct hw_split_unit split;
    struct hw_unit_index index;
};

struct hw_unit_copy {
    const struct hw_debug_input *input;
    const uint32_t *owners; // the old unit of each moved function
    uint32_t id;            // of the old unit
    Dwarf_Die *skeleton;    // its entry in the program, whether or not it is split
    struct hw_unit_index *home;
    struct hw_other_units *others;
    hw_moved_func_vec funcs;                          // by output; borrowed
    struct hw_callee *callees;                        // by moved function
    HW_VEC(struct hw_inlined_site) sites;             // by last byte
    HW_VEC(struct hw_other_split_unit *) split_units; // of their callees
    struct hw_other_units split_others;               // in the files of those, and of `home`

    struct hw_unit_writer writer;
    HW_VEC(struct hw_entry) entries;
    struct hw_map entry_of; // by the address of the old entry
    uint32_t holder;        // or 0
    bool patches_all_calls; // of the old unit; the same is then expected of other units

    struct hw_line_writer lines;
    struct hw_rows rows, inlined_rows; // of the old unit, and scratch
    struct hw_map file_of;             // by the address of an hw_file_entry
    struct hw_line_streak streak;      // at the end of the new program so far
    uint64_t borrowed;                 // the last address that has a row of dropped code

    struct hw_map is_dynamic; // by the address of a type
    hw_span_vec spans, parts; // scratch
    struct hw_linked expression;
};

static inline bool hw_is_split(const struct hw_unit_copy *copy)
{
    return copy->home->tables.own->is_split;
}

// Whether all that is needed is copied. Nothing can refer to a split unit from outside, and gdb 13
// follows no reference between units in a file that has .debug_types.
static inline bool hw_is_self_contained(const struct hw_unit_copy *copy)
{
    return hw_is_split(copy) || copy->input->dwarf->at[HW_DEBUG_TYPES].size;
}

static inline const struct hw_moves *hw_entry_moves(const struct hw_unit_copy *copy,
                                                    const struct hw_entry *entry)
{
    return entry->site ? entry->site->moves : copy->input->moves;
}

// lines.c, in the order of their calls.
struct hw_line_program hw_old_line_program(const struct hw_unit_copy *copy);
hw_error *hw_begin_lines(struct hw_unit_copy *copy);
// The number that a file of `unit` has in the new one, or HW_NONE.
hw_error *hw_file_number(struct hw_unit_copy *copy, const struct hw_unit_index *unit, uint64_t old,
                         uint32_t *number);
// The new program, and after it another for the old unit, if that needs one.
hw_error *hw_put_lines(struct hw_unit_copy *copy);

// original_lines.c. `demoted` has the numbers of the rows that are statements no more.
hw_error *hw_replace_old_lines(struct hw_unit_copy *copy, const hw_u32_vec *demoted);

// entries.c
hw_error *hw_add_root(struct hw_unit_copy *copy);
hw_error *hw_add_definitions(struct hw_unit_copy *copy);
// Gives all entries their attributes, also those that are added meanwhile.
hw_error *hw_fill_entries(struct hw_unit_copy *copy);
hw_error *hw_unit_of(struct hw_unit_copy *copy, Dwarf_Die *die, struct hw_unit_index **unit);
// Each of these gives the new entry that stands for `old`, and adds one if need be. A stray is a
// variable or a parameter without its function. A callee is HW_NONE if `old` itself will do.
hw_error *hw_need_entry(struct hw_unit_copy *copy, Dwarf_Die *old, uint32_t *id);
hw_error *hw_need_stray(struct hw_unit_copy *copy, Dwarf_Die *old, uint32_t *id);
hw_error *hw_need_callee(struct hw_unit_copy *copy, Dwarf_Die *old, uint32_t *id);
hw_error *hw_need_origin(struct hw_unit_copy *copy, Dwarf_Die *old, uint32_t *id);
// A callee with the name of `old`, and no address.
hw_error *hw_add_dead_end(struct hw_unit_copy *copy, Dwarf_Die *old, uint32_t *id);

// inlined.c. The first fills the unit's `callees`, in a pass of its own.
hw_error *hw_survey_callees(struct hw_unit_copy *copy, bool wants_entries);
hw_error *hw_list_inlined_sites(struct hw_unit_copy *copy, bool wants_entries);
void hw_sites_enter_scope(struct hw_unit_copy *copy, const hw_span_vec *spans, uint32_t scope);
void hw_sites_take_call(struct hw_unit_copy *copy, uint64_t last_byte, Dwarf_Die *call);
// The caller's expression for an argument, and the entry that has it. Empty if there is none.
struct hw_cursor hw_passed_value(const struct hw_inlined_site *site, struct hw_argument argument,
                                 Dwarf_Die *owner);
// The register in which the caller was given what it passes at `place`, or HW_NONE.
uint32_t hw_passed_on(const struct hw_inlined_site *site, Dwarf_Die *parameter,
                      struct hw_cursor place);
// NULL if nothing is known of its callee.
const struct hw_inlined_site *hw_site_of(const struct hw_unit_copy *copy,
                                         const struct hw_inlined_call *call);

// old_calls.c
hw_error *hw_patch_old_calls(struct hw_unit_copy *copy);

// attributes.c. It may add entries that the attributes refer to.
hw_error *hw_fill_entry(struct hw_unit_copy *copy, uint32_t id);
