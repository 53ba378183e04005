// What registers and memory hold on one path through the code, as far as that shows where addresses
// of code get to. Indices count for nothing, so the rows of an array are all taken for its first.
#pragma once

#include "rewrite/analyze/analyzer.h"

enum hw_object {
    HW_UNKNOWN,
    HW_NUMBER,   // the `offset` is a small constant
    HW_CODE,     // the `offset` has a bit for each source that it may have been computed from
    HW_IMAGE,    // the `offset` is an address of the file's
    HW_TABLE,    // the same, but it is what the walk has set out to follow
    HW_PAGE,     // the same, but another instruction is to complete it
    HW_ACCESSOR, // a function that reads or writes where its arguments point
    HW_INITIAL,  // from here on: what each general register held at first, then any other object
};

// A pointer into an object.
struct hw_value {
    uint32_t object; // enum hw_object
    uint32_t offset;
};

// A word of memory.
struct hw_cell {
    struct hw_value place, value;
    uint32_t base; // of a place in the image: the address that it was reached from
};

struct hw_state {
    struct hw_value registers[HW_NO_REGISTER + 1];
    uint32_t compared; // the sources that the flags are about
    uint32_t accessed; // those that have been read through
    uint32_t limit;    // the constant that was last compared with
    bool has_stored;   // an address of code
    bool has_spilled;  // the address of the table
    unsigned cell_count;
    struct hw_cell cells[32];
};

// An address of code that a walk has met.
struct hw_source {
    uint64_t address;
    const struct hw_ref *row; // if it was read from what may be a table in the file
    uint32_t object;          // the last that it was seen in
    uint32_t site;            // the instruction that names it or its slot, or 0
    int32_t lowest, highest;  // the distances from it that may be accessed, if it is
    uint32_t rival;           // the object of the first pointer that it is compared with
    uint8_t uses;             // enum hw_use
    bool has_rivals;          // it is compared with others too
    bool is_guess;
    bool is_operand;  // the instruction that takes it has a reference of its own
    bool is_doubtful; // those distances may well be into other things
    bool is_stale;    // it may have been overwritten where it was stored
    bool is_base;     // it is that instruction's own address
};

// What the paths of one walk share.
struct hw_machine {
    const struct hw_analyzer *analyzer;
    struct hw_mention start;
    bool has_started; // before that, no address of code is taken note of
    bool has_rows;    // the table is indexed, or a pointer to it advanced
    uint32_t next_object;
    unsigned source_count;
    struct hw_source sources[32];
};

// Points `source` at each that `value` may have been computed from.
#define HW_EACH_SOURCE(source, machine, value)                                                     \
    HW_EACH_OF (source, (machine)->sources,                                                        \
                (value).object == HW_CODE ? (machine)->source_count : 0)                           \
        if ((value).offset >> (source - (machine)->sources) & 1)

void hw_state_init(struct hw_machine *machine, struct hw_state *state);

// Runs the steps of the instruction at `address`. False if the path cannot be one with such values.
bool hw_state_step(struct hw_machine *machine, struct hw_state *state, uint64_t address,
                   const struct hw_steps *steps);

// Forgets what a call may change, and puts in what `callee` is known to leave behind.
void hw_state_skip_call(struct hw_machine *machine, struct hw_state *state, uint64_t callee);

struct hw_value hw_add_source(struct hw_machine *machine, struct hw_source source);
void hw_note_use(struct hw_machine *machine, struct hw_value value, enum hw_use use);
void hw_note_reach(struct hw_machine *machine, struct hw_value value, int64_t distance);

// A filter of the objects from which loads lead to code. It may let others through.
uint64_t hw_leading_objects(const struct hw_state *state);

static inline bool hw_may_lead(uint64_t objects, struct hw_value value)
{
    return value.object == HW_CODE ||
           (value.object >= HW_INITIAL && objects >> value.object % 64 & 1);
}

// Whether `cell` is taken for a field of what `pointer` points to.
bool hw_is_field(const struct hw_machine *machine, const struct hw_state *state,
                 struct hw_value pointer, const struct hw_cell *cell);
