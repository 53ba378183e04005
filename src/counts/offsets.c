#include "counts/offsets.h"

hw_error *hw_offsets_add_run(struct hw_offset_counts *offsets, uint32_t func,
                             hw_branch_vec *branches)
{
    if (branches->count)
        HW_TRY(hw_vec_push(
            &offsets->runs,
            {func, .at = HW_NEED(hw_arena_copy_vec(&offsets->arena, branches)), branches->count}));
    branches->count = 0;
    return NULL;
}

bool hw_offsets_are_empty(const struct hw_offset_counts *offsets)
{
    HW_EACH (run, &offsets->runs)
        if (run->count)
            return false;
    return offsets->samples.count == 0;
}

void hw_offsets_free(struct hw_offset_counts *offsets)
{
    hw_vec_free(&offsets->runs);
    hw_vec_free(&offsets->samples);
    hw_vec_free(&offsets->accesses);
    hw_arena_free(&offsets->arena);
    *offsets = (struct hw_offset_counts){0};
}
