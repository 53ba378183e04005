// Checks what loaders read of a new file: its headers, .dynamic and .dynsym.
#pragma once

#include "program/binary.h"

// Takes nothing but the two files. What it finds is a fault of hotweld's, and says so.
hw_error *hw_verify_elf(const struct hw_binary *in, const struct hw_binary *out);
