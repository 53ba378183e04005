// A profile's density says whether it has samples enough: the executed bytes for each byte of code,
// in the least dense of the functions that hold most of the counts.
#pragma once

#include "base/vec.h"

struct hw_func_density {
    double density, weight;
};
typedef HW_VEC(struct hw_func_density) hw_density_vec;

// Sorts `funcs`. Most of the counts are `hot_per_million` of them, or 99% if that is 0.
double hw_hot_density(hw_density_vec *funcs, uint64_t hot_per_million);
