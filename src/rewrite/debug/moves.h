// The address map, reduced to what debug information needs. An output without DWARF carries it, so
// that a debug file can be made at any later time.
#pragma once

#include "dwarf/lists.h"
#include "rewrite/address_map.h"

#define HW_MOVES_SECTION ".hotweld.moves"

// Instructions that follow each other in both places. Only the first may have changed its size.
struct hw_run {
    uint64_t input, output;
    uint32_t input_size;  // 0 for added code, which has the state of the instruction at `input`
    uint32_t output_size; // 0 for dropped code, which runs as often as what is at `output`
    bool is_inlined;      // it is code of the function that the call at `input` has called

    uint64_t reach; // in the order of the input: the highest end so far
    uint32_t tail;  // the size of the added code that follows it in the copy
    bool is_tail;   // of an earlier run
};

static inline bool hw_run_is_copied(const struct hw_run *run)
{
    return run->input_size && run->output_size;
}

struct hw_moved_func {
    uint64_t input, output;
    uint32_t input_size, output_size;
    uint32_t first_run, run_count;
    uint32_t first_call, call_count;
    bool has_tail_call; // in its copy
    bool is_inlined;    // then other code may lie between its runs
};

// A zeroed one is empty.
struct hw_moves {
    struct hw_build_id input_id;
    HW_VEC(struct hw_moved_func) funcs; // by input
    // Each function has the same slice of both: in the order of its copy, and of its original.
    HW_VEC(struct hw_run) runs, by_input;
    hw_u64_vec detours;                   // ascending
    HW_VEC(struct hw_inlined_call) calls; // each function has a slice, in the order of its copy
    uint32_t detour_size;
    uint32_t stack_pointer; // its number in DWARF
};

// Inlined code runs in the frame of its caller, with no return address on the stack.
struct hw_inlined_call {
    uint64_t last_byte;     // of the call in the input
    struct hw_moves callee; // has one function, and its runs
};

#define HW_EACH_CALL(call, moves, func)                                                            \
    HW_EACH_OF (call, (func)->call_count ? (moves)->calls.at + (func)->first_call : NULL,          \
                (func)->call_count)

hw_error *hw_moves_from_map(struct hw_moves *moves, const struct hw_address_map *map,
                            const struct hw_cfgs *cfgs);
void hw_moves_write(const struct hw_moves *moves, struct hw_buf *section);
hw_error *hw_moves_read(struct hw_moves *moves, const struct hw_elf *output);
void hw_moves_free(struct hw_moves *moves);

// Fills `by_input` and the last fields of each run, which the look-ups of runs need.
hw_error *hw_moves_index(struct hw_moves *moves);

// The function whose original holds `address`, or NULL.
const struct hw_moved_func *hw_moved_func_at(const struct hw_moves *moves, uint64_t address);

// The next run that has copied the byte at `address`, or NULL. The first call has no `previous`.
const struct hw_run *hw_next_run_at(const struct hw_moves *moves, uint64_t address,
                                    const struct hw_run *previous);

// The place in the run's copy for an address in its original, or at its end.
static inline uint64_t hw_run_forward(const struct hw_run *run, uint64_t address)
{
    uint64_t to_end = run->input + run->input_size - address;
    return address <= run->input || !run->output_size
               ? run->output
               : run->output + run->output_size - HW_MIN(to_end, run->output_size - 1);
}

// Added code has the machine state of its origin. In the source it belongs to the instruction
// before it, as a compiler's jumps and padding do.
enum hw_aspect { HW_STATE, HW_SOURCE };

// Appends the parts of copies that stand for `span` of the input.
hw_error *hw_moves_forward(const struct hw_moves *moves, struct hw_span span, enum hw_aspect aspect,
                           hw_span_vec *parts);

// Sorts spans, and joins those that touch.
void hw_spans_join(hw_span_vec *spans);
