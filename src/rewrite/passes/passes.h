// A pass changes one function, and may read all of the analysis.
#pragma once

#include "rewrite/ir.h"

typedef hw_error *hw_pass(const struct hw_analysis *analysis, struct hw_ir_func *func);

hw_pass hw_bypass_veneers, hw_bypass_plt, hw_straighten, hw_mark_loops;

// These two cut blocks into parts, and so come last.
hw_error *hw_promote_calls(const struct hw_ir *ir, struct hw_ir_func *func);
hw_error *hw_inline_calls(struct hw_ir *ir, const struct hw_env *env);
