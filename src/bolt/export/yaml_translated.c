// YAML for the functions that an optimizer has moved. Their input is not at hand, so its
// blocks and hashes come from the BAT, and its edges are whatever the translated records say.
#include "bolt/export/yaml_builder.h"

// What arrives at one offset of a function from elsewhere.
struct arrival {
    uint64_t key; // the function of the binary, then the offset
    uint64_t count;
};

struct pending_edge {
    struct hw_yaml_edge edge;
    uint32_t block;
};

struct mover {
    struct hw_yaml_builder *builder;
    struct hw_namer *namer;
    hw_u32_vec funcs;         // of the binary, by name of the profile
    hw_u32_vec next_fragment; // links each hot fragment and then its cold ones
    HW_VEC(struct arrival) arrivals;
    struct hw_map first_record; // by name of the profile
    HW_VEC(struct pending_edge) edges;
    hw_u32_vec pieces; // the function at hand, and its fragments
};

static void mover_free(struct mover *mover)
{
    hw_vec_free(&mover->funcs);
    hw_vec_free(&mover->next_fragment);
    hw_vec_free(&mover->arrivals);
    hw_map_free(&mover->first_record);
    hw_vec_free(&mover->edges);
    hw_vec_free(&mover->pieces);
}

static hw_error *index_records(struct mover *mover)
{
    const struct hw_profile *profile = mover->builder->profile;
    for (uint32_t i = 0; i < profile->branches.count; i++) {
        const struct hw_branch_record *record = &profile->branches.at[i];
        HW_TRY(hw_map_add(&mover->first_record, record->from.func, &(uint32_t){i}));
        if (record->to.func != HW_NONE && !hw_branch_is_inner(record) &&
            record->to.offset <= UINT32_MAX)
            HW_TRY(hw_vec_push(&mover->arrivals, {(uint64_t)mover->funcs.at[record->to.func] << 32 |
                                                      record->to.offset,
                                                  record->count}));
    }
    for (uint32_t i = 0; i < profile->samples.count; i++)
        HW_TRY(hw_map_add(&mover->first_record, profile->samples.at[i].at.func, &(uint32_t){i}));
    return hw_sort_by(&mover->arrivals, key);
}

static hw_error *link_fragments(struct mover *mover)
{
    const struct hw_bat *bat = mover->builder->bat;
    for (size_t i = 0; i < bat->fragments.count; i++)
        HW_TRY(hw_vec_push(&mover->next_fragment, HW_NONE));
    for (size_t i = bat->fragments.count; i-- > bat->hot_count;) {
        uint32_t *first = &mover->next_fragment.at[bat->fragments.at[i].parent];
        mover->next_fragment.at[i] = *first;
        *first = (uint32_t)i;
    }
    return NULL;
}

static uint64_t arrivals_at(const struct mover *mover, uint32_t func, uint32_t offset)
{
    uint64_t key = (uint64_t)func << 32 | offset, sum = 0;
    for (size_t i = hw_lower_bound(mover->arrivals.at, mover->arrivals.count, key, key);
         i < mover->arrivals.count && mover->arrivals.at[i].key == key; i++)
        hw_add(&sum, mover->arrivals.at[i].count);
    return sum;
}

// hotweld's BAT also lists the labels that BOLT does not know, with the block that they lie in.
static bool is_same_block(const struct hw_pending_block *a, const struct hw_pending_block *b)
{
    return a->offset == b->offset || (a->block.id == b->block.id && a->block.hash == b->block.hash);
}

static hw_error *add_blocks(struct mover *mover, uint32_t func, uint32_t hot)
{
    struct hw_yaml_builder *builder = mover->builder;
    for (uint32_t i = hot; i != HW_NONE; i = mover->next_fragment.at[i]) {
        const struct hw_bat_fragment *fragment = &builder->bat->fragments.at[i];
        HW_EACH_OF (entry, fragment->entries, fragment->entry_count) {
            if (entry->block == HW_NONE)
                continue;
            struct hw_yaml_block block = {.id = entry->block,
                                          .hash = entry->block_hash,
                                          .entered = arrivals_at(mover, func, entry->input_offset)};
            HW_TRY(hw_vec_push(&builder->blocks, {block, entry->input_offset, block.entered > 0}));
        }
    }
    HW_TRY(hw_sort_by(&builder->blocks, offset));
    hw_fold(&builder->blocks, is_same_block);
    return NULL;
}

static hw_error *find_block(const struct hw_yaml_builder *builder, struct hw_location location,
                            uint32_t *block)
{
    *block =
        (uint32_t)hw_rank(builder->blocks.at, builder->blocks.count, offset, location.offset) - 1;
    if (*block != HW_NONE)
        return NULL;
    return hw_fail(
        HW_ERR_FORMAT, "%s: " HW_BAT_SECTION " has no block for offset 0x%" PRIx64 " of %s",
        builder->binary->path, location.offset, hw_profile_name(builder->profile, location.func));
}

static hw_error *add_branch(struct mover *mover, const struct hw_branch_record *record)
{
    struct hw_yaml_builder *builder = mover->builder;
    uint32_t from, to;
    HW_TRY(find_block(builder, record->from, &from));
    struct hw_pending_block *source = &builder->blocks.at[from];
    source->is_listed |= record->count > 0;
    if (hw_branch_is_inner(record)) {
        HW_TRY(find_block(builder, record->to, &to));
        if (builder->blocks.at[to].offset != record->to.offset && to == from)
            return NULL;
        return hw_vec_push(
            &mover->edges,
            {{builder->blocks.at[to].block.id, record->count, record->mispredicts}, from});
    }
    uint32_t callee = record->to.func == HW_NONE ? HW_NONE : mover->funcs.at[record->to.func];
    struct hw_yaml_call call = {
        .offset = (uint32_t)record->from.offset - source->offset,
        .callee = callee == HW_NONE ? HW_NONE : record->to.func,
        .entry = hw_yaml_builder_entry(builder, callee, record->to.offset),
        .count = record->count,
        .mispredicts = record->mispredicts,
    };
    return hw_vec_push(&builder->calls, {call, from});
}

static hw_error *add_records(struct mover *mover, uint32_t name)
{
    struct hw_yaml_builder *builder = mover->builder;
    struct hw_profile *profile = builder->profile;
    uint32_t first = hw_map_get(&mover->first_record, name), block;
    for (size_t i = first; i < profile->samples.count && profile->samples.at[i].at.func == name;
         i++) {
        HW_TRY(find_block(builder, profile->samples.at[i].at, &block));
        hw_add(&builder->blocks.at[block].block.samples, profile->samples.at[i].count);
        builder->blocks.at[block].is_listed = true;
    }
    mover->edges.count = 0;
    for (size_t i = first; i < profile->branches.count && profile->branches.at[i].from.func == name;
         i++)
        HW_TRY(add_branch(mover, &profile->branches.at[i]));

    struct hw_yaml_edge *next =
        HW_NEED(hw_arena_new(&builder->arena, struct hw_yaml_edge, mover->edges.count));
    HW_EACH (pending, &mover->edges) { // in the order of their sources, as the records are
        struct hw_yaml_block *source = &builder->blocks.at[pending->block].block;
        if (source->edge_count++ == 0)
            source->edges = next;
        *next++ = pending->edge;
    }
    return NULL;
}

static hw_error *add_probes(struct mover *mover, uint32_t hot)
{
    struct hw_yaml_builder *builder = mover->builder;
    const struct hw_bat *bat = builder->bat;
    mover->pieces.count = 0;
    for (uint32_t i = hot; i != HW_NONE; i = mover->next_fragment.at[i]) {
        uint32_t func = hw_func_at(builder->binary, bat->fragments.at[i].address);
        if (func != HW_NONE &&
            builder->binary->funcs.at[func].address == bat->fragments.at[i].address)
            HW_TRY(hw_vec_push(&mover->pieces, func));
    }
    HW_TRY(hw_probes_decode(builder->probes, mover->pieces.at, mover->pieces.count,
                            &builder->func_probes));
    HW_EACH (site, &builder->func_probes.sites) {
        uint64_t start =
            builder->binary->funcs.at[hw_func_at(builder->binary, site->address)].address;
        site->address = hw_bat_source(&bat->fragments.at[hw_bat_fragment_at(bat, start)],
                                      (uint32_t)(site->address - start));
    }
    return hw_sort_by(&builder->func_probes.sites, address);
}

static hw_error *check_numbering(const struct hw_yaml_builder *builder,
                                 const struct hw_yaml_func *listed)
{
    const char *path = builder->binary->path;
    const char *name = hw_profile_name(builder->profile, listed->func);
    if (listed->cfg_block_count > HW_MAX_YAML_BLOCKS)
        return hw_fail(HW_ERR_FORMAT,
                       "%s: " HW_BAT_SECTION " gives %s more than %d blocks, the limit", path, name,
                       HW_MAX_YAML_BLOCKS);
    for (uint32_t i = 1; i < listed->block_count; i++)
        if (listed->blocks[i].id == listed->blocks[i - 1].id)
            return hw_fail(HW_ERR_FORMAT, "%s: " HW_BAT_SECTION " gives two blocks of %s number %u",
                           path, name, listed->blocks[i].id);
    return NULL;
}

static hw_error *describe_func(struct mover *mover, uint32_t name)
{
    struct hw_yaml_builder *builder = mover->builder;
    uint32_t func = mover->funcs.at[name];
    uint32_t hot = func == HW_NONE
                       ? HW_NONE
                       : hw_bat_fragment_at(builder->bat, builder->binary->funcs.at[func].address);
    if (hot >= builder->bat->hot_count)
        return NULL;
    HW_TRY(add_blocks(mover, func, hot));
    HW_TRY(add_records(mover, name));
    if (builder->probes)
        HW_TRY(add_probes(mover, hot));
    const struct hw_bat_fragment *fragment = &builder->bat->fragments.at[hot];
    struct hw_yaml_func listed = {.number = builder->binary->funcs.at[func].number,
                                  .hash = fragment->hash,
                                  .entered = arrivals_at(mover, func, 0),
                                  .cfg_block_count = fragment->block_count};
    HW_TRY(hw_namer_enter(mover->namer, func, &listed.func));
    HW_TRY(hw_yaml_builder_finish(builder, &listed));
    HW_TRY(check_numbering(builder, &listed));
    return hw_vec_push(&builder->profile->yaml_funcs, listed);
}

hw_error *hw_describe_moved_funcs(struct hw_yaml_builder *builder, struct hw_namer *namer)
{
    HW_SCOPED(mover_free) struct mover mover = {builder, namer};
    HW_SCOPED(hw_vec_free) hw_u32_vec ranks = {0}, by_name = {0};
    if (builder->bat->lacks_hashes)
        return hw_fail(HW_ERR_UNSUPPORTED,
                       "%s was optimized by BOLT 17 or older, whose table lacks the hashes that "
                       "YAML needs: write fdata, and convert that with the original binary",
                       builder->binary->path);
    HW_TRY(hw_find_named_funcs(builder->binary, builder->profile, &mover.funcs));
    HW_TRY(link_fragments(&mover));
    HW_TRY(index_records(&mover));
    HW_TRY(hw_profile_rank_names(builder->profile, &ranks));
    HW_TRY(hw_vec_resize(&by_name, mover.funcs.count));
    for (uint32_t name = 0; name < by_name.count; name++)
        by_name.at[ranks.at[name] - 1] = name;
    HW_EACH (name, &by_name)
        HW_TRY(describe_func(&mover, *name));
    return NULL;
}
