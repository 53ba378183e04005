// A short cut for the few dozen opcodes that make up nine tenths of compiled code.
//
// The general way looks an instruction up, and then asks at every access what kind of operand it
// has and whether that is known. Here each opcode has code of its own, and operands are plain
// pointers. An instruction that would meet an unknown value, or anything else unusual, is left
// untouched for the general way.
//
// This second decoder halves the time for which a burst holds a compiler.
#pragma once

#include "arch/x86/emulator/emulator.h"

// Runs instructions until one is not common, or `steps_left` is 0.
void hw_run_common(struct hw_emulator *emu);
