// Which branches the CPU has forgotten by the time they run again.
//
// Its branch target buffer (BTB) holds the last few thousand that were taken, and a large program
// has many more. The CPU runs straight past one that is not there. For a direct jump or call, the
// decoder soon corrects that. A conditional or indirect one has to wait for its operands, and costs
// a full misprediction. So the best form for a branch depends on whether it is remembered.
#pragma once

#include "layout/layout.h"

// The count of a branch that is taken once, on average, in the time for which the BTB keeps it.
// 0 if there is room for all.
double hw_btb_horizon(const struct hw_counts *counts);

// Whether a branch of `func` that is taken `count` times is forgotten often enough to matter.
bool hw_is_forgotten(const struct hw_func_layout *func, uint64_t count);
