// What people call the places in a binary: readable function names, and source lines.
#pragma once

#include "base/text.h"
#include "dwarf/lines.h"
#include "elf/exports.h"
#include "report/names/readable.h"

struct hw_labels {
    const struct hw_binary *binary;
    // Profiles know a stripped binary's functions by their addresses, whatever else is installed.
    hw_export_vec exports, debug_names;
    struct hw_elf debug_file;
    struct hw_lines *lines; // NULL without debug information
    struct hw_buf scratch;  // holds the latest label that was asked for as a string
};

// `labels` starts out zeroed. `debug_file` is NULL unless the user has named one.
hw_error *hw_labels_open(struct hw_labels *labels, const struct hw_binary *binary,
                         const char *debug_file);
// The same without source lines.
hw_error *hw_labels_open_names(struct hw_labels *labels, const struct hw_binary *binary);
void hw_labels_close(struct hw_labels *labels);

// The name in the symbol table, else the exported one, else that in a debug file, else NULL.
const char *hw_linker_name(const struct hw_labels *labels, uint32_t id);

// Each of these appends that name demangled, or for want of one, the likes of `sub_401a30`. A short
// label has neither parameters nor template arguments, and is cut to about `limit` bytes. A fitting
// one is the full label if that is within `limit`, else the short one. Threads may share `labels`.
void hw_put_label(struct hw_buf *buf, const struct hw_labels *labels, uint32_t func,
                  enum hw_demangle_style style);
void hw_put_short_label(struct hw_buf *buf, const struct hw_labels *labels, uint32_t func,
                        size_t limit);
void hw_put_fitting_label(struct hw_buf *buf, const struct hw_labels *labels, uint32_t func,
                          size_t limit);

// Labels as strings, and the name under which profiles list a function. Each is good until the next
// call of any of these.
const char *hw_label(struct hw_labels *labels, uint32_t func);
const char *hw_short_label(struct hw_labels *labels, uint32_t func, size_t limit);
const char *hw_fitting_label(struct hw_labels *labels, uint32_t func, size_t limit);
const char *hw_symbol_label(struct hw_labels *labels, uint32_t func);

// Finds the one function that a user means: by its name in profiles, in the symbol tables or in the
// source, with or without parameters, or by an address in it. The error lists the near matches.
hw_error *hw_find_func(struct hw_labels *labels, const char *name, const struct hw_env *env,
                       uint32_t *func);
