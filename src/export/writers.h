// Each of these appends a whole file.
#pragma once

#include "export/tree.h"

void hw_write_llvm_samples(const struct hw_tree *tree, struct hw_buf *out);
hw_error *hw_write_gcov(const struct hw_tree *tree, uint32_t version, struct hw_buf *out);
hw_error *hw_write_pprof(const struct hw_coverage *coverage, const struct hw_source_map *map,
                         struct hw_buf *out, uint64_t *func_count);
