// The tables that describe the new code. Each is derived from the address map.
#pragma once

#include "rewrite/address_map.h"
#include "rewrite/elf/image.h"

// Appends an FDE and an exception table for each copy, and an index of all FDEs.
hw_error *hw_put_unwind_tables(struct hw_image *image, const struct hw_address_map *map,
                               const struct hw_env *env);

// The contents of the section that translates a profile of the output back to the input.
hw_error *hw_make_bat(const struct hw_cfgs *cfgs, const struct hw_address_map *map,
                      const struct hw_env *env, struct hw_buf *section);

// Appends the section that names the input, and leads from the new code back to it.
hw_error *hw_put_provenance(struct hw_image *image, const struct hw_address_map *map);

// The nops that static probes stand on, and a second site for each of those that was copied.
hw_error *hw_list_usdt_sites(const struct hw_binary *binary, hw_u64_vec *sites);
hw_error *hw_add_usdt_sites(struct hw_image *image, const struct hw_address_map *map);

// Lets dladdr() name both places of each exported function. The first makes room, before the
// segments are closed. The second is for hw_add_symbols(), which has the `updated` entries.
hw_error *hw_reserve_exports(struct hw_image *image, const struct hw_address_map *map);
void hw_fill_exports(struct hw_image *image, const struct hw_address_map *map,
                     const struct hw_symtab *old, const void *updated, uint16_t hot_section);

// Updates .dynsym, and adds .symtab and .strtab.
hw_error *hw_add_symbols(struct hw_image *image, const struct hw_address_map *map);
