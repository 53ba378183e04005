// The parts of hw_arch_x86_64.
#pragma once

#include "arch/arch.h"

bool hw_x86_decode(const uint8_t *bytes, size_t size, uint64_t address, struct hw_insn *insn);

// The same by way of Zydis, which hw_x86_decode() uses only for rare instructions.
bool hw_x86_decode_any(const uint8_t *bytes, size_t size, uint64_t address, struct hw_insn *insn);

// From the instruction at the offset `at`, the offset of one that starts at `goal` or shortly
// before. It follows no lone prefix.
size_t hw_x86_skip(struct hw_code code, size_t at, size_t goal);

// To LLVM, lock, xacquire and xrelease are instructions when they come first.
bool hw_x86_starts_with_lone_prefix(const uint8_t *bytes, size_t size);

void hw_x86_format(struct hw_code code, struct hw_buf *text);

struct hw_table_access hw_x86_trace_jump(struct hw_code code, const uint64_t *starts,
                                         uint32_t offset);
uint32_t hw_x86_address_register(struct hw_code code, uint32_t offset);

hw_error *hw_x86_find_branches(struct hw_code code, const struct hw_address_set *targets,
                               hw_u64_vec *sources);
