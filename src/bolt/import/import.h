// What the importers of fdata and YAML share. Nothing outside this folder includes this.
#pragma once

#include "bolt/counts.h"

// Adds the profile's records to `offsets`, and to `*lost` those of functions that the binary lacks.
// `funcs` has the function, or HW_NONE, for each of its names.
hw_error *hw_import_records(const struct hw_profile *profile, const uint32_t *funcs,
                            struct hw_offset_counts *offsets, uint64_t *lost);

// Completes counts that come from fdata, or from YAML.
void hw_restore_omissions(struct hw_counts *counts, const struct hw_bolt_view *view, bool is_yaml);
