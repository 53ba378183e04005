// The functions that .dynsym names, which are all the names that a stripped file has.
#pragma once

#include "elf/file.h"

struct hw_export {
    uint64_t address;
    const char *name; // in the binary's image
    uint64_t size;
};

// In address order, and with one name for each address.
typedef HW_VEC(struct hw_export) hw_export_vec;

// Fills a zeroed vector from SHT_DYNSYM, or from the SHT_SYMTAB of a debug file. Of several names
// at one address, a public-looking one wins: `malloc`, not
// `__libc_malloc`.
hw_error *hw_exports_read(const struct hw_elf *elf, uint32_t table, hw_export_vec *exports);

// The name of the function that starts at `address`, or NULL.
const char *hw_export_at(const hw_export_vec *exports, uint64_t address);
