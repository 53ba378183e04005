// C++ and Rust names as their authors wrote them.
#pragma once

#include "base/buf.h"

enum hw_demangle_style {
    HW_DEMANGLE_FULL, // llvm::Value::setName(llvm::Twine const&)
    HW_DEMANGLE_NAME, // llvm::Value::setName
};

// Appends the readable form of a symbol's or a profile's name. Suffixes such as `.cold`, `/1` and
// `@PLT` follow it as they are. A name that is not mangled is appended unchanged.
void hw_demangle(struct hw_buf *buf, const char *name, enum hw_demangle_style style);

// The `17h<hash>E` with which Rust's old mangling ends, or NULL.
const char *hw_find_rust_hash(const char *name);
