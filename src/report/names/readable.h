// Symbol names for people: demangled, and without the parts that only a linker needs.
#pragma once

#include "program/demangle.h"

// Appends `name` demangled, and without Clang's `.__uniq.NUMBER`. A function that profiles know
// only by its address becomes the likes of `sub_401a30`.
void hw_put_readable_name(struct hw_buf *buf, const char *name, enum hw_demangle_style style);

// The same without parameters, template arguments and ABI tags, and cut to about `limit` bytes.
void hw_put_short_name(struct hw_buf *buf, const char *name, size_t limit);
