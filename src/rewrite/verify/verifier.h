// What the parts of the verifier share. Only this folder includes this.
#pragma once

#include "rewrite/verify/verify.h"

struct hw_verifier {
    const struct hw_binary *in, *out;
    const struct hw_address_map *claims;
    const struct hw_judge *judge;
    uint64_t input_end;            // all new code lies past this
    struct hw_address_set renamed; // the functions that are claimed to have a new address
    struct hw_address_set taken;   // the addresses that instructions of the input could take
    bool has_entry_patches;
    struct hw_code originals, copies; // the sections that most instructions are fetched from
    _Atomic uint64_t
        *shortcuts;            // an address, and the end of its run of jumps; all threads add some
    _Atomic uint64_t *callees; // likewise: recent targets of calls in both files that lead alike
};
enum { HW_SHORTCUT_COUNT = 1 << 17, HW_CALLEE_BITS = 14 };

struct hw_fetched {
    uint64_t address, next;
    const uint8_t *bytes; // NULL if there is no instruction
    struct hw_insn insn;
};

// What the verifier needs to know of a CPU. It shares nothing with the rewriter's struct
// hw_backend.
struct hw_judge {
    // The first instruction of `code`.
    struct hw_fetched (*fetch)(struct hw_code code);

    // From the instruction at the offset `at`, the offset of one that starts at `goal` or before.
    size_t (*approach)(struct hw_code code, size_t at, size_t goal);

    // Whether an instruction only marks the target of an indirect transfer.
    bool (*is_landing)(const struct hw_fetched *at);

    // For two branches: 0 if they test the same, 1 if the opposite, and else more.
    unsigned (*compare_conditions)(const struct hw_fetched *in, const struct hw_fetched *out);

    // Whether two instructions other than direct transfers do the same.
    bool (*computes_alike)(const struct hw_verifier *verifier, const struct hw_fetched *in,
                           const struct hw_fetched *out);

    // The first offset from `at` on whose bytes could make an instruction take an address, which
    // goes to `target`. The size of `code` if there is none.
    size_t (*find_address)(const struct hw_verifier *verifier, struct hw_code code, size_t at,
                           uint64_t *target);

    // Whether `code` is added code that keeps all registers but for the flags,
    // and that writes only to new data and below the red zone. `depth` is how far the stack pointer
    // is lowered, before and then after.
    bool (*only_counts)(const struct hw_verifier *verifier, struct hw_code code, int *depth);

    // Whether an instruction is a plain return, or else needs no return address on the stack. NULL
    // if no call may be inlined.
    bool (*may_be_inlined)(const struct hw_fetched *at);

    // If `guard` compares the target of the indirect `call` with an address, and `branch` is taken
    // where they differ: that address. Else 0. It may change the registers that the ABI lets any
    // call change on its way. NULL if no call may be promoted.
    uint64_t (*guarded_target)(const struct hw_verifier *verifier, const struct hw_fetched *call,
                               struct hw_code guard, const struct hw_fetched *branch);
    uint32_t stack_pointer; // its number in DWARF

    // The rest is NULL for a CPU on which one instruction reaches everything.

    // If the several instructions of `out` do what `in` of the function `func` does, and perhaps
    // those after it: the address at which the input goes on. Else 0.
    uint64_t (*expands)(const struct hw_verifier *verifier, struct hw_code func,
                        const struct hw_fetched *in, struct hw_code out);

    // If `code` is a jump of several instructions, as the rewriter makes them: its target. Else 0.
    uint64_t (*long_jump_target)(struct hw_code code);

    // Whether that jump may land where it does, and changes nothing that the input needs at `in`.
    bool (*jumps_safely)(const struct hw_verifier *verifier, struct hw_code code, uint64_t in);

    // The target of a jump at `address` that changes only what the ABI lets a linker's; else 0.
    uint64_t (*veneer_target)(const struct hw_binary *binary, uint64_t address);
};
extern const struct hw_judge hw_judge_x86_64, hw_judge_aarch64;

struct hw_fetched hw_fetch(const struct hw_verifier *verifier, const struct hw_binary *binary,
                           uint64_t address);

static inline uint64_t hw_veneer_target(const struct hw_verifier *verifier,
                                        const struct hw_binary *binary, uint64_t address)
{
    return verifier->judge->veneer_target ? verifier->judge->veneer_target(binary, address) : 0;
}

// The `size` bytes of the output at `address`, or fewer.
static inline struct hw_code hw_output_code(const struct hw_verifier *verifier, uint64_t address,
                                            size_t size)
{
    struct hw_code code = hw_binary_bytes(verifier->out, address);
    code.size = HW_MIN(code.size, size);
    return code;
}

// Where an instruction of a copy leads if it is a jump that has become several; else 0.
uint64_t hw_long_jump_target(const struct hw_verifier *verifier, const struct hw_copy *copy,
                             const struct hw_copied_insn *insn);

// A place in the input. Within a call that is inlined in the output, the upper half has the address
// that the call returns to.
static inline uint64_t hw_within_call(uint64_t address, uint64_t return_address)
{
    return address | return_address << 32;
}

// The address that an inlined instruction's call returns to in the input, or 0.
uint64_t hw_pending_return(const struct hw_verifier *verifier, const struct hw_copy *copy,
                           const struct hw_copied_insn *insn);

// Whether an instruction of an inlined call does what the callee's does, and goes on as that does.
bool hw_is_inlined_alike(const struct hw_verifier *verifier, const struct hw_copy *copy,
                         const struct hw_copied_insn *insn);

// Whether a guard and the instructions that it guards do what the indirect call at its origin does.
bool hw_guards_alike(const struct hw_verifier *verifier, const struct hw_copy *copy,
                     const struct hw_copied_insn *guard);

// Whether going to `in` in the input comes to the same as going to `out` in the output.
bool hw_leads_alike(const struct hw_verifier *verifier, uint64_t in, uint64_t out);

// Whether the output may have the pointer `out` where the input has `in`.
bool hw_points_alike(const struct hw_verifier *verifier, uint64_t in, uint64_t out);

// Whether two instructions do the same. Only for branches does that cover where they go on.
bool hw_runs_alike(const struct hw_verifier *verifier, const struct hw_fetched *in,
                   const struct hw_fetched *out);

hw_error *hw_verify_fault(const struct hw_verifier *verifier, const char *what, uint64_t address);

// The instructions of a copy, and how it unwinds.
hw_error *hw_verify_copy(const struct hw_verifier *verifier, const struct hw_copy *copy);
// One function of the input as it is in the output.
hw_error *hw_verify_original(const struct hw_verifier *verifier, uint32_t func);
// A loaded section's data and relocations, and that no pointer to a renamed function was missed.
hw_error *hw_verify_section(const struct hw_verifier *verifier, const struct hw_section *section);
