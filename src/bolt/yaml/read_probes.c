// The four encodings of pseudo probes. Only their keys tell them apart, and no key has two
// meanings, so one reader takes them all.
//
//   LLVM 22        `probes` {blk, ids}, `pp` on calls; `inline_tree` {g, p, cs} and a table
//   bit mask       `probes` {blx, blk, call, icall, id, ids}; the same tree and table
//   explicit tree  `pseudo_probes` {id, type, inline_tree_id, offset}; `inline_tree` {guid, ...}
//   flat           `pseudo_probes` {guid, id, type}; the function's `guid`, and no tree
#include "bolt/yaml/reader.h"

// An item of `probes` stands for each of its probes in each of its nodes. A file may hold this many
// probes, and PROBE_FACTOR more for each event.
enum { FREE_PROBES = 1 << 20, PROBE_FACTOR = 64 };

static hw_error *read_probe_index(const struct hw_yaml_reader *reader,
                                  const struct hw_yaml_event *event, uint32_t *index)
{
    HW_TRY(hw_yaml_u32(reader, event, index));
    return *index ? NULL : hw_yaml_unexpected(reader, event, "the index of a probe, from 1");
}

static inline hw_error *read_index(struct hw_yaml_reader *reader, const struct hw_yaml_event *event,
                                   void *kind)
{
    struct hw_yaml_probe probe = {.kind = *(enum hw_probe_kind *)kind};
    HW_TRY(read_probe_index(reader, event, &probe.index));
    return hw_vec_push(&reader->probes, probe);
}

static hw_error *read_indices(struct hw_yaml_reader *reader, const struct hw_yaml_event *event,
                              enum hw_probe_kind kind)
{
    return hw_yaml_list(reader, event, read_index, &kind);
}

static hw_error *read_mask(struct hw_yaml_reader *reader, const struct hw_yaml_event *event)
{
    uint64_t mask;
    HW_TRY(hw_yaml_u64(reader, event, UINT64_MAX, &mask));
    for (; mask; mask &= mask - 1)
        HW_TRY(hw_vec_push(&reader->probes, {0, __builtin_ctzll(mask) + 1, HW_PROBE_BLOCK}));
    return NULL;
}

static inline hw_error *read_item_node(struct hw_yaml_reader *reader,
                                       const struct hw_yaml_event *event, HW_UNUSED void *target)
{
    uint32_t node;
    HW_TRY(hw_yaml_id(reader, event, &reader->node_ids, &node));
    return hw_vec_push(&reader->item_nodes, node);
}

static inline hw_error *read_item_entry(struct hw_yaml_reader *reader,
                                        const struct hw_yaml_event *event, HW_UNUSED void *target)
{
    const uint64_t bitmask_keys =
        HW_KEY_BIT(BLX) | HW_KEY_BIT(CALL) | HW_KEY_BIT(ICALL) | HW_KEY_BIT(ID);
    reader->profile->needs_bitmask |= bitmask_keys >> event->key & 1;
    switch (event->key) {
    case HW_KEY_BLX:
        return read_mask(reader, event);
    case HW_KEY_BLK:
        return read_indices(reader, event, HW_PROBE_BLOCK);
    case HW_KEY_CALL:
        return read_indices(reader, event, HW_PROBE_CALL);
    case HW_KEY_ICALL:
        return read_indices(reader, event, HW_PROBE_INDIRECT_CALL);
    case HW_KEY_ID:
        return read_item_node(reader, event, NULL);
    case HW_KEY_IDS:
        return hw_yaml_list(reader, event, read_item_node, NULL);
    default:
        return hw_yaml_skip(reader, event);
    }
}

// Gives the probes from `first` on to each of the item's nodes.
static hw_error *spread_over_nodes(struct hw_yaml_reader *reader, size_t first, uint32_t line)
{
    size_t each = reader->probes.count - first, all = each * reader->item_nodes.count;
    reader->probe_count += all;
    if (reader->probe_count > FREE_PROBES + PROBE_FACTOR * reader->source->event_count)
        return HW_YAML_FAIL(reader, line,
                            "the items stand for more than %d probes for each value in the file, "
                            "the limit",
                            PROBE_FACTOR);
    HW_TRY(hw_vec_reserve(&reader->probes, all - each));
    struct hw_yaml_probe *listed = reader->probes.at + first, *next = listed;
    HW_EACH (node, &reader->item_nodes)
        for (size_t i = 0; i < each; i++)
            *next++ = (struct hw_yaml_probe){*node, listed[i].index, listed[i].kind};
    reader->probes.count = first + all;
    return NULL;
}

static inline hw_error *read_item(struct hw_yaml_reader *reader, const struct hw_yaml_event *event,
                                  HW_UNUSED void *target)
{
    size_t first = reader->probes.count;
    uint32_t line = event->line;
    reader->item_nodes.count = 0;
    HW_TRY(hw_yaml_mapping(reader, event, 0, read_item_entry, NULL));
    if (reader->probes.count == first)
        HW_TRY(hw_vec_push(&reader->probes, {0, 1, HW_PROBE_BLOCK}));
    hw_yaml_note_id(&reader->node_ids, 0, line);
    return reader->item_nodes.count ? spread_over_nodes(reader, first, line) : NULL;
}

hw_error *hw_yaml_read_probes(struct hw_yaml_reader *reader, const struct hw_yaml_event *event)
{
    return hw_yaml_list(reader, event, read_item, NULL);
}

// Until its function ends, the node of a flat probe is a position in `flat_guids`.
static hw_error *read_flat_node(struct hw_yaml_reader *reader, const struct hw_yaml_event *event,
                                uint32_t *node)
{
    uint64_t guid;
    HW_TRY(hw_yaml_u64(reader, event, UINT64_MAX, &guid));
    *node = (uint32_t)reader->flat_guids.count;
    HW_TRY(hw_map_add(&reader->flat_nodes, guid, node));
    return *node == reader->flat_guids.count ? hw_vec_push(&reader->flat_guids, guid) : NULL;
}

struct old_probe {
    struct hw_yaml_probe probe;
    uint32_t offset;
    bool is_flat;
};

static hw_error *read_old_probe_entry(struct hw_yaml_reader *reader,
                                      const struct hw_yaml_event *event, void *target)
{
    struct old_probe *old = target;
    uint64_t kind;
    switch (event->key) {
    case HW_KEY_GUID:
        old->is_flat = true;
        return read_flat_node(reader, event, &old->probe.node);
    case HW_KEY_ID:
        return read_probe_index(reader, event, &old->probe.index);
    case HW_KEY_TYPE:
        HW_TRY(hw_yaml_u64(reader, event, HW_PROBE_CALL, &kind));
        old->probe.kind = (uint8_t)kind;
        return NULL;
    case HW_KEY_NODE_ID:
        return hw_yaml_id(reader, event, &reader->node_ids, &old->probe.node);
    case HW_KEY_OFFSET:
        return hw_yaml_u32(reader, event, &old->offset);
    default:
        return hw_yaml_skip(reader, event);
    }
}

static hw_error *read_old_probe(struct hw_yaml_reader *reader, const struct hw_yaml_event *event,
                                HW_UNUSED void *target)
{
    struct old_probe old = {0};
    uint32_t line = event->line;
    HW_TRY(hw_yaml_mapping(reader, event, HW_KEY_BIT(ID) | HW_KEY_BIT(TYPE), read_old_probe_entry,
                           &old));
    if (!old.is_flat)
        hw_yaml_note_id(&reader->node_ids, 0, line);
    reader->profile->needs_bitmask |= old.is_flat && old.probe.kind != HW_PROBE_BLOCK;
    if (old.is_flat || old.probe.kind == HW_PROBE_BLOCK)
        return hw_vec_push(&reader->probes, old.probe);
    return hw_vec_push(&reader->placed_probes,
                       {.offset = old.offset,
                        .callee = 0,
                        .probe = old.probe.index,
                        .probe_node = old.probe.node,
                        .probe_is_indirect = old.probe.kind == HW_PROBE_INDIRECT_CALL});
}

hw_error *hw_yaml_read_old_probes(struct hw_yaml_reader *reader, const struct hw_yaml_event *event)
{
    return hw_yaml_list(reader, event, read_old_probe, NULL);
}

hw_error *hw_yaml_attach_call_probes(struct hw_yaml_reader *reader)
{
    HW_SCOPED(hw_map_free) struct hw_map by_offset = {0};
    struct hw_yaml_call *placed = reader->placed_probes.at;
    for (uint32_t i = 0; i < reader->placed_probes.count; i++)
        HW_TRY(hw_map_set(&by_offset, placed[i].offset, i));
    HW_EACH (call, &reader->calls) {
        uint32_t i = hw_map_get(&by_offset, call->offset);
        if (i != HW_NONE) {
            hw_call_set_probe(call, &placed[i]);
            placed[i].callee = HW_NONE; // it has found its call
        }
    }
    HW_EACH (probe, &reader->placed_probes)
        if (probe->callee != HW_NONE)
            HW_TRY(hw_vec_push(&reader->calls, *probe));
    reader->placed_probes.count = 0;
    return NULL;
}

struct tree_item {
    struct hw_inline_node node;
    bool is_explicit;
};

static inline hw_error *read_node_entry(struct hw_yaml_reader *reader,
                                        const struct hw_yaml_event *event, void *target)
{
    struct tree_item *item = target;
    uint64_t step;
    switch (event->key) {
    case HW_KEY_G:
        return hw_yaml_u64(reader, event, UINT32_MAX, &item->node.guid);
    case HW_KEY_P:
        HW_TRY(hw_yaml_u64(reader, event, INT32_MAX, &step));
        item->node.parent += (uint32_t)step;
        return NULL;
    case HW_KEY_CS:
    case HW_KEY_CALLSITE:
        return hw_yaml_u32(reader, event, &item->node.call_site);
    case HW_KEY_GUID:
        item->is_explicit = true;
        return hw_yaml_u64(reader, event, UINT64_MAX, &item->node.guid);
    case HW_KEY_HASH:
        return hw_yaml_u64(reader, event, UINT64_MAX, &item->node.checksum);
    case HW_KEY_PARENT:
        return hw_yaml_u32(reader, event, &item->node.parent);
    case HW_KEY_ID:
        if (event->type != HW_YAML_NUMBER || event->number != reader->nodes.count)
            return hw_yaml_unexpected(reader, event, "the position of the node in its tree");
        return NULL;
    default:
        return hw_yaml_skip(reader, event);
    }
}

struct tree {
    struct tree_item last;
    uint32_t depth, level_start; // of the last node, and the first node that is as deep
};

// In a tree that is listed breadth first, the parents never go down.
static inline hw_error *read_node(struct hw_yaml_reader *reader, const struct hw_yaml_event *event,
                                  void *target)
{
    struct tree *tree = target;
    uint32_t line = event->line, id = (uint32_t)reader->nodes.count;
    struct tree_item item = {0};
    if (!tree->last.is_explicit)
        item.node = (struct hw_inline_node){tree->last.node.guid, .parent = tree->last.node.parent};
    HW_TRY(hw_yaml_mapping(reader, event, 0, read_node_entry, &item));
    if (id && item.is_explicit != tree->last.is_explicit)
        return HW_YAML_FAIL(reader, line, "only some nodes of the inline tree have a 'guid'");
    if (item.node.parent >= HW_MAX(id, 1) || item.node.parent < tree->last.node.parent)
        return HW_YAML_FAIL(reader, line,
                            "inline node %" PRIu32 " cannot have the parent %" PRIu32
                            ": a tree is listed breadth first",
                            id, item.node.parent);
    if (id && item.node.parent >= tree->level_start) {
        tree->level_start = id;
        if (++tree->depth > HW_MAX_INLINE_DEPTH)
            return HW_YAML_FAIL(reader, line, "the inline tree is deeper than the limit of %d",
                                HW_MAX_INLINE_DEPTH);
    }
    tree->last = item;
    return hw_vec_push(&reader->nodes, item.node);
}

hw_error *hw_yaml_read_inline_tree(struct hw_yaml_reader *reader, const struct hw_yaml_event *event)
{
    struct tree tree = {0};
    struct hw_yaml_indexed_tree indexed = {(uint32_t)reader->profile->yaml_funcs.count,
                                           event->line};
    HW_TRY(hw_yaml_list(reader, event, read_node, &tree));
    return tree.last.is_explicit || reader->nodes.count == 0
               ? NULL
               : hw_vec_push(&reader->indexed_trees, indexed);
}

// The flat form does not say where a function was inlined, so each becomes a child of the root, at
// call site 0. They go in the order of their GUIDs, which does not depend on the blocks listed.
static hw_error *make_flat_tree(struct hw_yaml_reader *reader)
{
    HW_TRY(hw_vec_push(&reader->nodes, reader->flat_root));
    HW_EACH (guid, &reader->flat_guids)
        if (*guid != reader->flat_root.guid)
            HW_TRY(hw_vec_push(&reader->nodes, {.guid = *guid}));
    const struct hw_inline_node *inlined = reader->nodes.at + 1;
    size_t count = reader->nodes.count - 1;
    HW_TRY(hw_radix_sort(reader->nodes.at + 1, count, sizeof *inlined,
                         offsetof(struct hw_inline_node, guid), sizeof inlined->guid));
    HW_EACH (block, &reader->blocks) {
        HW_EACH_OF (probe, block->probes, block->probe_count) {
            uint64_t guid = reader->flat_guids.at[probe->node];
            probe->node = guid == reader->flat_root.guid ? 0 : hw_rank(inlined, count, guid, guid);
        }
        hw_yaml_probes_sort(block->probes, block->probe_count);
    }
    return NULL;
}

hw_error *hw_yaml_finish_tree(struct hw_yaml_reader *reader, struct hw_yaml_func *yaml_func,
                              uint32_t line)
{
    if (reader->flat_guids.count && (reader->nodes.count || reader->node_ids.count))
        return HW_YAML_FAIL(reader, line, "the function mixes flat probes with another encoding");
    if (reader->node_ids.count > reader->nodes.count)
        return HW_YAML_FAIL(reader, reader->node_ids.line,
                            "a probe is in inline node %" PRIu64
                            ", but the function's 'inline_tree' has %zu nodes",
                            reader->node_ids.count - 1, reader->nodes.count);
    if (reader->flat_guids.count || (reader->flat_root.guid && reader->nodes.count == 0))
        HW_TRY(make_flat_tree(reader));
    HW_TRY(HW_YAML_KEEP(reader, &reader->nodes, yaml_func->nodes, yaml_func->node_count));
    reader->node_ids = (struct hw_yaml_id_bound){0};
    reader->flat_root = (struct hw_inline_node){0};
    reader->flat_guids.count = 0;
    hw_map_free(&reader->flat_nodes);
    return NULL;
}

static inline hw_error *read_table_number(struct hw_yaml_reader *reader,
                                          const struct hw_yaml_event *event, void *numbers)
{
    uint64_t number;
    HW_TRY(hw_yaml_u64(reader, event, UINT64_MAX, &number));
    return hw_vec_push((hw_u64_vec *)numbers, number);
}

static hw_error *read_table_entry(struct hw_yaml_reader *reader, const struct hw_yaml_event *event,
                                  HW_UNUSED void *target)
{
    switch (event->key) {
    case HW_KEY_GS:
        return hw_yaml_list(reader, event, read_table_number, &reader->guids);
    case HW_KEY_GH:
        return hw_yaml_list(reader, event, read_table_number, &reader->checksum_positions);
    case HW_KEY_HS:
        return hw_yaml_list(reader, event, read_table_number, &reader->checksums);
    default:
        return hw_yaml_skip(reader, event);
    }
}

hw_error *hw_yaml_read_probe_table(struct hw_yaml_reader *reader, const struct hw_yaml_event *event)
{
    uint32_t line = event->line;
    HW_TRY(hw_yaml_mapping(reader, event, 0, read_table_entry, NULL));
    if (reader->checksum_positions.count != reader->guids.count)
        return HW_YAML_FAIL(reader, line, "'gs' has %zu items, but 'gh' has %zu",
                            reader->guids.count, reader->checksum_positions.count);
    HW_EACH (position, &reader->checksum_positions)
        if (*position >= reader->checksums.count)
            return HW_YAML_FAIL(reader, line, "'gh' names item %" PRIu64 " of 'hs', which has %zu",
                                *position, reader->checksums.count);
    return NULL;
}

hw_error *hw_yaml_resolve_trees(struct hw_yaml_reader *reader)
{
    HW_EACH (tree, &reader->indexed_trees) {
        const struct hw_yaml_func *yaml_func = &reader->profile->yaml_funcs.at[tree->yaml_func];
        HW_EACH_OF (node, yaml_func->nodes, yaml_func->node_count) {
            uint64_t position = node->guid;
            if (position >= reader->guids.count)
                return HW_YAML_FAIL(reader, tree->line,
                                    "the inline tree names item %" PRIu64
                                    " of 'gs' in 'pseudo_probe_desc', which has %zu",
                                    position, reader->guids.count);
            node->guid = reader->guids.at[position];
            node->checksum = reader->checksums.at[reader->checksum_positions.at[position]];
        }
    }
    return NULL;
}
