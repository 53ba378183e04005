// The parts of hw_backend_x86_64.
#pragma once

#include "rewrite/backend.h"

enum { HW_X86_SHORT = 2, HW_X86_NEAR = 5, HW_X86_LONG = 6 }; // the sizes of transfers
enum { HW_X86_MAX_NOP = 10 };
enum { HW_X86_LOCK = 0xf0, HW_X86_LEA = 0x8d };

hw_error *hw_x86_decode_ops(struct hw_op_decoder *decoder, struct hw_code code);
void hw_x86_describe(const struct hw_binary *binary, struct hw_code code, struct hw_steps *steps);
hw_error *hw_x86_search_operands(const struct hw_binary *binary, struct hw_code code,
                                 struct hw_address_set *referenced,
                                 const struct hw_address_set *wanted, hw_lookalike_vec *found);
uint8_t hw_x86_transfer_size(const struct hw_ir_insn *insn, int64_t distance);
void hw_x86_encode(const struct hw_ir_insn *insn, const struct hw_move *move, uint8_t *out);
void hw_x86_encode_probe(const struct hw_ir_insn *insn, const struct hw_move *move, uint8_t *out);
void hw_x86_retarget(uint8_t *bytes, uint64_t site, uint64_t new_target);
void hw_x86_put_landing_pad(const struct hw_binary *binary, struct hw_buf *out, uint64_t address,
                            uint64_t pad);
void hw_x86_put_advice(struct hw_buf *out, uint64_t address, const struct hw_range *ranges,
                       size_t count, uint64_t next);
enum hw_frame_use hw_x86_frame_use(struct hw_code code);
bool hw_x86_make_guard(const struct hw_binary *binary, const struct hw_body *body,
                       struct hw_ir_insn *guard, struct hw_ir_insn *branch);
void hw_x86_encode_guard(const struct hw_ir_insn *insn, const struct hw_move *move, uint8_t *out);
void hw_x86_pad(uint8_t *out, size_t size);

extern const struct hw_convention hw_x86_convention;
extern const struct hw_counting hw_x86_counting;
struct hw_code hw_x86_runtime(void);
