#include "rewrite/address_map.h"

void hw_address_map_free(struct hw_address_map *map)
{
    HW_EACH (copy, &map->copies) {
        hw_vec_free(&copy->insns);
        hw_vec_free(&copy->blocks);
        hw_vec_free(&copy->ways_in);
        hw_vec_free(&copy->detours);
    }
    hw_vec_free(&map->copies);
    hw_vec_free(&map->copy_of);
}

const struct hw_copy *hw_copy_of(const struct hw_address_map *map, uint64_t input_address)
{
    uint32_t func = hw_func_holding(map->binary, input_address);
    uint32_t index = func == HW_NONE ? HW_NONE : map->copy_of.at[func];
    return index == HW_NONE ? NULL : &map->copies.at[index];
}

const struct hw_copy *hw_copy_at(const struct hw_address_map *map, uint64_t output_address)
{
    size_t rank = hw_rank(map->copies.at, map->copies.count, address, output_address);
    const struct hw_copy *copy = rank ? &map->copies.at[rank - 1] : NULL;
    return copy && output_address - copy->address < copy->size ? copy : NULL;
}

const struct hw_copied_insn *hw_copied_insn_at(const struct hw_copy *copy, uint64_t offset)
{
    size_t rank = offset == 0 ? copy->insns.count > 0
                              : hw_rank(copy->insns.at, copy->insns.count, offset, offset);
    return rank && offset < copy->size ? &copy->insns.at[rank - 1] : NULL;
}

const struct hw_fde *hw_original_fde(const struct hw_address_map *map, const struct hw_copy *copy)
{
    uint32_t fde = map->binary->funcs.at[copy->func].fde;
    return fde == HW_NONE ? NULL : &map->binary->fdes.at[fde];
}

uint64_t hw_copy_forward(const struct hw_copy *copy, uint64_t input_address)
{
    if (!copy)
        return input_address;
    uint64_t origin = input_address - copy->original.address;
    if (origin == 0)
        return copy->address;
    size_t rank = hw_rank(copy->ways_in.at, copy->ways_in.count, origin, origin);
    bool is_copied = rank && copy->ways_in.at[rank - 1].origin == origin;
    return is_copied ? copy->address + copy->ways_in.at[rank - 1].offset : input_address;
}

uint64_t hw_map_forward(const struct hw_address_map *map, uint64_t input_address)
{
    return hw_copy_forward(hw_copy_of(map, input_address), input_address);
}

uint32_t hw_detour_at(const struct hw_copy *copy, uint64_t offset)
{
    const uint32_t *starts = copy->detours.at;
    size_t rank =
        hw_rank_sized(starts, copy->detours.count, sizeof *starts, 0, sizeof *starts, offset);
    return rank && offset - starts[rank - 1] <= copy->detour_lead ? starts[rank - 1] : HW_NONE;
}
