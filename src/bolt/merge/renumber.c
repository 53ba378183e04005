// perf2bolt reads a jump table on into the next one unless that one's function is in the profile,
// and cuts blocks where the false entries lead. So two profiles of one build may number a
// function's blocks differently. The one with fewer blocks is nearer the truth, and to what
// llvm-bolt makes of their sum. A block's hash holds its offset, by which the two are aligned.
#include "base/sort.h"
#include "bolt/merge/state.h"

// Visits listed blocks in order, and makes whole offsets of the 16 bits in their hashes.
struct walk {
    const struct hw_yaml_block *at, *end;
    uint32_t offset;
};

static void arrive(struct walk *walk)
{
    walk->offset = walk->at == walk->end ? UINT32_MAX
                                         : walk->offset + (uint16_t)(walk->at->hash - walk->offset);
}

static struct walk first_block(const struct hw_yaml_func *func)
{
    struct walk walk = {func->blocks,
                        func->block_count ? func->blocks + func->block_count : func->blocks};
    arrive(&walk);
    return walk;
}

static void step(struct walk *walk)
{
    walk->at++;
    arrive(walk);
}

// How much higher the finer numbers are at the next block that both list, or else at the end.
static int64_t next_shift(struct walk fine, struct walk coarse, int64_t at_end)
{
    while (fine.offset != coarse.offset)
        step(fine.offset < coarse.offset ? &fine : &coarse);
    return fine.at == fine.end ? at_end : (int64_t)fine.at->id - coarse.at->id;
}

static bool has_hashes(const struct hw_yaml_func *func)
{
    HW_EACH_OF (block, func->blocks, func->block_count)
        if (!block->hash)
            return false;
    return true;
}

// The numbers of a block that both list can differ by little more than those of the last.
bool hw_can_renumber(const struct hw_yaml_func *a, const struct hw_yaml_func *b)
{
    if (!has_hashes(a) || !has_hashes(b))
        return false;
    int64_t most = llabs((int64_t)a->cfg_block_count - b->cfg_block_count);
    for (struct walk x = first_block(a), y = first_block(b); x.at != x.end && y.at != y.end;
         step(x.offset < y.offset ? &x : &y))
        if (x.offset == y.offset && llabs((int64_t)x.at->id - y.at->id) > 2 * most + 2)
            return false;
    return true;
}

static bool only_falls_into(const struct hw_yaml_block *before, const struct hw_yaml_block *block)
{
    return before->id + 1 == block->id && before->edge_count == 1 &&
           before->edges->target == block->id && !block->entered;
}

// Makes `block`, which starts `distance` bytes into `whole`, a second item for that.
static hw_error *join(struct hw_yaml_block *whole, struct hw_yaml_block *block, uint32_t distance,
                      struct hw_arena *arena)
{
    block[-1].edge_count = 0;
    block->id = whole->id;
    block->hash = 0;
    block->insn_count += block[-1].insn_count;
    block->calls =
        HW_NEED(hw_arena_copy(arena, block->calls, block->call_count, sizeof *block->calls));
    HW_EACH_OF (call, block->calls, block->call_count)
        call->offset += distance;
    return NULL;
}

// Edges without counts are dropped, since the false entries' are among them.
static hw_error *renumber_edges(const struct hw_yaml_func *finer, struct hw_yaml_block *blocks,
                                struct hw_arena *arena)
{
    HW_EACH_OF (block, blocks, finer->block_count) {
        struct hw_yaml_edge *edges = HW_NEED(
                                hw_arena_new(arena, struct hw_yaml_edge, block->edge_count)),
                            *next = edges;
        HW_EACH_OF (edge, block->edges, block->edge_count) {
            size_t rank = hw_rank(finer->blocks, finer->block_count, id, edge->target);
            if (rank && finer->blocks[rank - 1].id == edge->target && edge->count)
                *next++ =
                    (struct hw_yaml_edge){blocks[rank - 1].id, edge->count, edge->mispredicts};
        }
        block->edges = edges;
        block->edge_count = (uint32_t)(next - edges);
    }
    return NULL;
}

// How many edges with counts lead to each listed block.
static hw_error *count_ways_in(const struct hw_yaml_func *func, hw_u32_vec *ways)
{
    HW_TRY(hw_vec_resize(ways, func->block_count + 1));
    HW_EACH_OF (block, func->blocks, func->block_count)
        HW_EACH_OF (edge, block->edges, block->edge_count)
            ways->at[hw_lower_bound(func->blocks, func->block_count, id, edge->target)] +=
                edge->count > 0;
    return NULL;
}

// Between two blocks that both list, a false cut that is not listed may lie anywhere, and a number
// is then a guess. The hash stays, so that a reader with the binary can put it right.
hw_error *hw_renumber(struct hw_yaml_func *finer, const struct hw_yaml_func *coarser,
                      struct hw_arena *arena)
{
    HW_SCOPED(hw_vec_free) hw_u32_vec ways_in = {0};
    HW_TRY(count_ways_in(finer, &ways_in));
    struct hw_yaml_block *blocks = HW_NEED(hw_arena_copy(arena, finer->blocks, finer->block_count,
                                                         sizeof *blocks)),
                         *whole = NULL;
    struct walk coarse = first_block(coarser);
    int64_t shift = 0, least = 0,
            extra = (int64_t)finer->cfg_block_count - coarser->cfg_block_count;
    uint32_t whole_offset = 0;
    for (struct walk fine = first_block(finer); fine.at != fine.end; step(&fine)) {
        struct hw_yaml_block *block = &blocks[fine.at - finer->blocks];
        for (; coarse.offset < fine.offset; step(&coarse))
            least = HW_MAX(least, (int64_t)coarse.at->id + 1);
        bool is_common = coarse.offset == fine.offset;
        int64_t most =
            (int64_t)(coarse.at == coarse.end ? coarser->cfg_block_count : coarse.at->id) - 1;
        bool is_cut = whole && !is_common && only_falls_into(fine.at - 1, fine.at) &&
                      ways_in.at[block - blocks] <= 1 && next_shift(fine, coarse, extra) > shift;
        if (is_cut) {
            HW_TRY(join(whole, block, fine.offset - whole_offset, arena));
        } else {
            block->id = is_common
                            ? coarse.at->id
                            : (uint32_t)HW_MAX(HW_MIN(HW_MAX(fine.at->id - shift, least), most), 0);
            whole = block;
            whole_offset = fine.offset;
        }
        shift = (int64_t)fine.at->id - block->id;
        least = (int64_t)block->id + 1;
    }
    HW_TRY(renumber_edges(finer, blocks, arena));
    finer->blocks = blocks;
    finer->cfg_block_count = coarser->cfg_block_count;
    return hw_sort_array_by(blocks, finer->block_count, id);
}
