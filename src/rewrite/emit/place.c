// Gives the copies their addresses.
#include "rewrite/emit/emit.h"

// Further into a function, the gains and losses of an address even out.
enum { LOOK_AHEAD = 8 * HW_CACHE_LINE, POINTER_ALIGNMENT = 16 };

// Programs keep flags in the low bits of function pointers; C++ does in those to members.
static uint64_t required_alignment(const struct hw_backend *backend, const struct hw_ir_func *func,
                                   const struct hw_copy *copy)
{
    HW_EACH (block, &func->blocks)
        if (block->loop_length)
            return HW_CACHE_LINE;
    uint64_t original = copy->original.address | POINTER_ALIGNMENT;
    return copy->takes_address ? original & -original : backend->alignment;
}

// The cache lines that a call of the copy is expected to touch, if it starts at `address`.
static double expected_lines(const struct hw_copy *copy, const struct hw_block_count *counts,
                             uint64_t address)
{
    double calls = (double)HW_MAX(counts[0].executed, 1), earlier = 0, chance = 0;
    uint64_t current = address / HW_CACHE_LINE;
    HW_EACH (block, &copy->blocks) {
        if (block->offset > LOOK_AHEAD)
            break;
        if (block->part == HW_PART_RARE)
            continue;
        uint64_t start = address + block->offset;
        uint64_t end =
            address + (block == hw_vec_last(&copy->blocks) ? copy->size : block[1].offset);
        double share = HW_MIN((double)counts[block->block].executed / calls, 1);
        for (uint64_t line = start / HW_CACHE_LINE; start < end && line * HW_CACHE_LINE < end;
             line++) {
            earlier += line == current ? 0 : chance;
            chance = line == current ? HW_MAX(chance, share) : share;
            current = line;
        }
    }
    return earlier + chance;
}

// What all threads can work out for a copy before its address is known.
struct prospect {
    uint64_t alignment;
    double lines[HW_CACHE_LINE]; // expected, by its offset in the first
};

struct placing {
    const struct hw_ir *ir;
    const struct hw_address_map *map;
    struct prospect *prospects; // by copy
};

static hw_error *find_prospect(void *context, size_t index, HW_UNUSED unsigned worker)
{
    const struct placing *it = context;
    const struct hw_ir_func *func = &it->ir->funcs.at[index];
    const struct hw_copy *copy = &it->map->copies.at[index];
    struct prospect *prospect = &it->prospects[index];
    prospect->alignment = required_alignment(it->ir->analysis->backend, func, copy);
    for (uint64_t at = 0; at < HW_CACHE_LINE && !func->body->layout->is_whole;
         at += prospect->alignment)
        prospect->lines[at] = expected_lines(copy, hw_ir_counts(func)->blocks, at);
    return NULL;
}

// Padding pays where it keeps the usual path through a function out of one more line.
static uint64_t best_address(const struct prospect *prospect, uint64_t next)
{
    uint64_t first = hw_align_up(next, prospect->alignment), best = first;
    double least = __builtin_inf();
    for (uint64_t address = first; address < first + HW_CACHE_LINE;
         address += prospect->alignment) {
        double cost =
            prospect->lines[address % HW_CACHE_LINE] + (double)(address - first) / HW_CACHE_LINE;
        if (cost < least) {
            least = cost;
            best = address;
        }
    }
    return best;
}

static uint64_t place_tables(struct hw_ir *ir, struct hw_address_map *map, uint64_t next)
{
    HW_EACH (func, &ir->funcs) {
        if (func->cases.count && map->tables_offset == 0)
            next = map->tables_offset = (uint32_t)hw_align_up(next, HW_CACHE_LINE);
        func->cases_offset = (uint32_t)next;
        next += func->cases.count * sizeof(int32_t);
    }
    return next;
}

hw_error *hw_place_copies(struct hw_ir *ir, const struct hw_env *env, struct hw_address_map *map,
                          uint64_t *size)
{
    HW_AUTO(free)
    struct prospect *prospects = HW_NEED(reallocarray(NULL, map->copies.count, sizeof *prospects));
    HW_TRY(hw_parallel_for_many(env, map->copies.count, find_prospect,
                                &(struct placing){ir, map, prospects}));
    const struct hw_backend *backend = ir->analysis->backend;
    uint64_t next = 0;
    HW_EACH (copy, &map->copies) {
        const struct hw_ir_func *func = &ir->funcs.at[copy - map->copies.at];
        const struct prospect *prospect = &prospects[copy - map->copies.at];
        copy->address = func->body->layout->is_whole // which has no counts
                            ? hw_align_up(next, POINTER_ALIGNMENT)
                            : best_address(prospect, next);
        while (backend->may_start_at && !backend->may_start_at(func, copy->address))
            copy->address += prospect->alignment;
        next = copy->address + copy->size;
    }
    *size = place_tables(ir, map, next);
    return NULL;
}
