// Graphs from fdata alone. Its records name every branch and fall-through that ran, so the part of
// the CFG that ran can be rebuilt: a block starts at each target and holds the sources up to
// the next one. Of the code, only the sizes and the callees are known.
#include "remap/graph/graph.h"

enum { USUAL_BLOCK_SIZE = 20, USUAL_BRANCH_SIZE = 3, MAX_BRANCH_SIZE = 6 };

static hw_error *find_starts(const struct hw_branch_record *records, size_t record_count,
                             const struct hw_sample_record *entries, size_t entry_count,
                             hw_u64_vec *starts)
{
    HW_TRY(hw_vec_push(starts, 0));
    HW_EACH_OF (record, records, record_count)
        if (hw_branch_is_inner(record))
            HW_TRY(hw_vec_push(starts, record->to.offset));
    HW_EACH_OF (entry, entries, entry_count)
        HW_TRY(hw_vec_push(starts, entry->at.offset));
    return hw_sort_distinct(starts);
}

static uint32_t block_at(const hw_u64_vec *starts, uint64_t offset)
{
    size_t size = sizeof *starts->at;
    return (uint32_t)hw_rank_sized(starts->at, starts->count, size, 0, size, offset) - 1;
}

static void add_record(const struct hw_branch_record *record, const hw_u64_vec *starts,
                       struct hw_graph_block *block)
{
    uint32_t offset = (uint32_t)(record->from.offset - starts->at[block->id]);
    float count = (float)record->count, mispredicts = (float)record->mispredicts;
    if (!hw_branch_is_inner(record)) {
        block->calls[block->call_count++] =
            (struct hw_graph_call){offset, record->to.func, count, mispredicts};
        return;
    }
    struct hw_graph_edge *edge = &block->edges[block->edge_count++];
    *edge = (struct hw_graph_edge){block_at(starts, record->to.offset), count, mispredicts};

    uint64_t distance = record->to.offset - record->from.offset;
    if (distance <= MAX_BRANCH_SIZE) {
        block->size = offset + (uint32_t)distance;
    } else if (block->size) { // as in a CFG, the taken edge goes before the fall-through
        struct hw_graph_edge taken = *edge;
        *edge = block->edges[0];
        block->edges[0] = taken;
    } else {
        block->size = offset + USUAL_BRANCH_SIZE;
    }
}

hw_error *hw_graph_from_fdata(uint32_t func, const struct hw_branch_record *records,
                              size_t record_count, const struct hw_sample_record *entries,
                              size_t entry_count, struct hw_arena *arena, struct hw_graph *graph)
{
    HW_SCOPED(hw_vec_free) hw_u64_vec starts = {0};
    HW_TRY(find_starts(records, record_count, entries, entry_count, &starts));
    uint32_t size = (uint32_t)HW_MIN(*hw_vec_last(&starts), INT32_MAX) + USUAL_BLOCK_SIZE;
    *graph = (struct hw_graph){
        .blocks = HW_NEED(hw_arena_new(arena, struct hw_graph_block, starts.count)),
        .block_count = (uint32_t)starts.count,
        .position_count = size / USUAL_BLOCK_SIZE,
        .size = size,
        .lacks_hashes = true,
    };
    for (uint32_t i = 0, first = 0, end = 0; i < graph->block_count; i++, first = end) {
        while (end < record_count && block_at(&starts, records[end].from.offset) == i)
            end++;
        graph->blocks[i] = (struct hw_graph_block){
            .func = func,
            .id = i,
            .position = (uint32_t)HW_MIN(starts.at[i], INT32_MAX) / USUAL_BLOCK_SIZE,
            .edges = HW_NEED(hw_arena_new(arena, struct hw_graph_edge, end - first)),
            .calls = HW_NEED(hw_arena_new(arena, struct hw_graph_call, end - first)),
        };
        HW_EACH_OF (record, records + first, end - first)
            add_record(record, &starts, &graph->blocks[i]);
    }
    HW_EACH_OF (entry, entries, entry_count) {
        struct hw_graph_block *block = &graph->blocks[block_at(&starts, entry->at.offset)];
        block->entered += (double)entry->count;
        block->is_entry = true;
    }
    return hw_graph_normalize(graph, arena);
}
