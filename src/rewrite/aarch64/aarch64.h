// The parts of hw_backend_aarch64.
//
// Data stays where it is, so an `adrp` only has to find the same page again, and the instructions
// that add the low bits to it need not be known.
#pragma once

#include "rewrite/aarch64/words.h"
#include "rewrite/ir.h"

// The `field` of an instruction that refers to an address. An `adrp` has none: that goes to the
// instruction which completes the address.
enum {
    HW_A64_PAIR = 1, // an `add` that alone uses its `adrp`, so that both can be changed
    HW_A64_FIXED,
};

// The `recipe` of an instruction that is not made up.
enum {
    HW_A64_AS_USUAL,
    HW_A64_HAZARD, // an `adrp` that must not be among the last two instructions of a page
    HW_A64_RETURN, // a far jump that ends in `ret`
};

enum { HW_A64_FAR_SIZE = 3 * A64_SIZE };

static inline uint32_t a64_word_at(const struct hw_binary *binary, uint64_t address)
{
    return a64_word(hw_binary_bytes(binary, address), 0);
}

// A bit for each of x0 to x30 that an instruction may read, or may write. Calls count for x30 only.
struct hw_a64_effects {
    uint32_t reads, writes;
};
struct hw_a64_effects hw_a64_effects_of(uint32_t word);

// Follows the pages that `adrp` puts into registers, in the order of the addresses. That is right
// nearly always. A zeroed one knows none.
struct hw_a64_pages {
    uint32_t known;
    uint64_t page[32];
};
// Passes one instruction. Returns whether that completes an address, which goes to `target`.
bool hw_a64_pages_step(struct hw_a64_pages *pages, uint32_t word, uint64_t address,
                       uint64_t *target);

// Linkers turn an `adrp` at the end of a page into an `adr` of the same value, for erratum 843419.
static inline bool hw_a64_forms_page(uint32_t word, uint64_t address)
{
    return a64_is_adrp(word) || (a64_is_adr(word) && address % A64_PAGE >= A64_PAGE - 8 &&
                                 a64_operand(word, address) % A64_PAGE == 0);
}

// If the `adrp` at `offset` is the first half of a pair, the offset of the `add`; else 0.
size_t hw_a64_pair_end(struct hw_code code, size_t offset);

// How GCC and Clang pick a case of a switch: a load from the table and an `adr`, in either order,
// and their sum. Both treat the three as one instruction, and `entry` and `base` as its scratch.
enum { HW_A64_DISPATCH_SIZE = 3 * A64_SIZE };
struct hw_a64_dispatch {
    uint32_t load, sum;                 // the words
    uint64_t base;                      // what the entries count from
    unsigned base_register, adr_offset; // the second counts from the start of the three
};
bool hw_a64_read_dispatch(struct hw_code code, size_t offset, struct hw_a64_dispatch *dispatch);

// If the sum of the dispatch at `offset` is used for nothing but a jump that follows, the offset of
// that; else 0.
size_t hw_a64_dispatch_jump(struct hw_code code, size_t offset);

hw_error *hw_a64_decode_ops(struct hw_op_decoder *decoder, struct hw_code code);
void hw_a64_describe(const struct hw_binary *binary, struct hw_code code, struct hw_steps *steps);
hw_error *hw_a64_search_operands(const struct hw_binary *binary, struct hw_code code,
                                 struct hw_address_set *referenced,
                                 const struct hw_address_set *wanted, hw_lookalike_vec *found);
hw_error *hw_a64_give_tables(const struct hw_analysis *analysis, struct hw_ir_func *func);
void hw_a64_legalize(const struct hw_analysis *analysis, struct hw_ir_func *func);
bool hw_a64_may_start_at(const struct hw_ir_func *func, uint64_t address);
uint8_t hw_a64_transfer_size(const struct hw_ir_insn *insn, int64_t distance);
void hw_a64_encode(const struct hw_ir_insn *insn, const struct hw_move *move, uint8_t *out);
void hw_a64_encode_dispatch(const struct hw_move *move, struct a64_writer *writer);
void hw_a64_encode_probe(const struct hw_ir_insn *insn, const struct hw_move *move,
                         struct a64_writer *writer);
enum hw_frame_use hw_a64_frame_use(struct hw_code code);
bool hw_a64_may_guard(const struct hw_binary *binary, const struct hw_body *body);
bool hw_a64_make_guard(const struct hw_binary *binary, const struct hw_body *body,
                       struct hw_ir_insn *guard, struct hw_ir_insn *branch);
void hw_a64_encode_guard(const struct hw_move *move, struct a64_writer *writer);
void hw_a64_retarget(uint8_t *bytes, uint64_t site, uint64_t new_target);
void hw_a64_patch_operand(uint8_t *field, uint64_t site, uint64_t target);
void hw_a64_encode_far(const struct hw_ir_insn *insn, uint64_t target, struct a64_writer *writer);
void hw_a64_put_landing_pad(const struct hw_binary *binary, struct hw_buf *out, uint64_t address,
                            uint64_t pad);
void hw_a64_put_advice(struct hw_buf *out, uint64_t address, const struct hw_range *ranges,
                       size_t count, uint64_t next);
void hw_a64_pad(uint8_t *out, size_t size);

extern const struct hw_convention hw_a64_convention;
extern const struct hw_far_jumps hw_a64_far_jumps;
extern const struct hw_counting hw_a64_counting;
struct hw_code hw_a64_runtime(void);
