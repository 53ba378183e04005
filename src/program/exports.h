// The functions that .dynsym names. Profiles never use these names, because BOLT does not, but they
// are all that a stripped binary can offer to a reader.
#pragma once

#include "program/binary.h"

struct hw_export {
    uint64_t address;
    const char *name; // in the binary's image
};

// In address order, and with one name for each address.
typedef HW_VEC(struct hw_export) hw_export_vec;

// Fills a zeroed vector. Of several names at one address, a public-looking one wins: `malloc`, not
// `__libc_malloc`.
hw_error *hw_exports_read(const struct hw_binary *binary, hw_export_vec *exports);

// The name of the function that starts at `address`, or NULL.
const char *hw_export_at(const hw_export_vec *exports, uint64_t address);
