#include "layout/layout.h"

#include "base/map.h"
#include "base/sort.h"
#include "layout/btb.h"
#include "layout/chains.h"

static hw_error *add_func(struct hw_layout *layout, const struct hw_func_counts *counts)
{
    uint32_t *blocks = HW_NEED(hw_arena_new(&layout->arena, uint32_t, counts->cfg->block_count));
    return hw_vec_push(&layout->funcs, {counts, blocks});
}

static hw_error *order_blocks(void *context, size_t index, HW_UNUSED unsigned worker)
{
    return hw_order_blocks(&((struct hw_layout *)context)->funcs.at[index]);
}

// gdb ends a backtrace at the function that the symbol `main` names, which will be the copy. So no
// part of it is left behind.
static void keep_main_whole(struct hw_layout *layout, const struct hw_binary *binary)
{
    HW_EACH (func, &layout->funcs)
        if (strcmp(binary->funcs.at[func->counts->func].name, "main") == 0)
            func->hot_count = func->counts->cfg->block_count;
}

static bool has_run(const struct hw_func_counts *counts)
{
    HW_EACH_OF (block, counts->blocks, counts->cfg->block_count)
        if (block->executed)
            return true;
    return counts->entered || counts->weight;
}

hw_error *hw_layout_plan(struct hw_layout *layout, const struct hw_counts *counts,
                         const struct hw_env *env)
{
    HW_EACH (func, &counts->funcs)
        if (has_run(func))
            HW_TRY(add_func(layout, func));
    double horizon = hw_btb_horizon(counts);
    HW_EACH (func, &layout->funcs)
        func->horizon = horizon;
    HW_TRY(hw_parallel_for_many(env, layout->funcs.count, order_blocks, layout));
    keep_main_whole(layout, counts->cfgs->binary);
    HW_TRY(hw_find_calls(layout, counts->cfgs->binary));
    hw_stage_done(env, "order blocks");
    return NULL;
}

static uint32_t random_below(uint64_t *seed, size_t bound)
{
    *seed = hw_hash(seed, sizeof *seed);
    return (uint32_t)(*seed % bound);
}

// All of a function's blocks are hot, or about three in four, or two, or one.
static void shuffle_blocks(struct hw_func_layout *func, uint64_t *seed)
{
    uint32_t count = func->counts->cfg->block_count, cold_start = count;
    uint64_t quarters = 1 + random_below(seed, 4);
    for (uint32_t block = count; block-- > 1;) {
        if (random_below(seed, 4) >= quarters) {
            func->blocks[--cold_start] = block;
            continue;
        }
        uint32_t last = ++func->hot_count, other = 1 + random_below(seed, last);
        func->blocks[last] = func->blocks[other];
        func->blocks[other] = block;
    }
    func->hot_count = cold_start;
}

hw_error *hw_layout_shuffle(struct hw_layout *layout, const struct hw_counts *counts, uint64_t seed)
{
    HW_EACH (func_counts, &counts->funcs) {
        if (random_below(&seed, 16) == 0)
            continue; // calls to and from code that stays need testing too
        HW_TRY(add_func(layout, func_counts));
        struct hw_func_layout func = *hw_vec_last(&layout->funcs);
        shuffle_blocks(&func, &seed);
        func.is_shuffled = random_below(&seed, 4) != 0;
        func.is_called_indirectly = random_below(&seed, 4) != 0;
        struct hw_func_layout *other = &layout->funcs.at[random_below(&seed, layout->funcs.count)];
        *hw_vec_last(&layout->funcs) = *other;
        *other = func;
    }
    keep_main_whole(layout, counts->cfgs->binary);
    return NULL;
}

hw_error *hw_layout_write_symbols(const struct hw_layout *layout, const struct hw_binary *binary,
                                  struct hw_buf *text, size_t *count)
{
    HW_SCOPED(hw_vec_free) hw_u32_vec order = {0};
    HW_TRY(hw_order_funcs(layout, &order));
    HW_EACH (index, &order) {
        const struct hw_func *func = &binary->funcs.at[layout->funcs.at[*index].counts->func];
        if (func->kind == HW_FUNC_SYMBOL && !strpbrk(func->name, "\r\n")) {
            hw_buf_printf(text, "%s\n", func->name);
            ++*count;
        }
    }
    return NULL;
}

void hw_layout_free(struct hw_layout *layout)
{
    hw_vec_free(&layout->funcs);
    if (layout->calls)
        hw_graph_free(layout->calls);
    hw_arena_free(&layout->arena);
}
