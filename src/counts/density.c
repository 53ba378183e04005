#include "counts/density.h"

#include "base/sort.h"

static int by_falling_density(const void *left, const void *right)
{
    const struct hw_func_density *a = left, *b = right;
    return HW_COMPARE(b->density, a->density);
}

double hw_hot_density(hw_density_vec *funcs, uint64_t hot_per_million)
{
    double total = 0, covered = 0, density = 0;
    HW_EACH (func, funcs)
        total += func->weight;
    double hot = total * (hot_per_million ? (double)hot_per_million / 1e6 : 0.99);
    hw_sort_with(funcs, by_falling_density);
    for (size_t i = 0; i < funcs->count && covered < hot; i++) {
        covered += funcs->at[i].weight;
        density = funcs->at[i].density;
    }
    return density;
}
