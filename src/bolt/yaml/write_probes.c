// Both encodings list a block's probes by inline node, and let nodes with equal probes share an
// item. They differ in how an item spells its probes, and in where call probes go: LLVM 22 puts
// them on the calls, and the bit-mask form in the item, without their offsets.
#include "bolt/yaml/write_probes.h"

#include "base/sort.h"
#include "bolt/yaml/flow.h"

enum { MASK_BITS = 64 };

static hw_error *tally_add(struct hw_probe_tally *tally, uint64_t value, uint64_t detail)
{
    const uint64_t key[] = {value, detail};
    uint32_t id;
    HW_TRY(hw_strings_add(&tally->keys, (const char *)key, sizeof key, &id));
    if (id == tally->items.count)
        HW_TRY(hw_vec_push(&tally->items, {value, detail, 0, id}));
    tally->items.at[id].uses++;
    return NULL;
}

static int most_used_first(const void *a, const void *b)
{
    const struct hw_probe_use *x = a, *y = b;
    if (x->uses != y->uses)
        return HW_COMPARE(y->uses, x->uses);
    return x->value != y->value ? HW_COMPARE(y->value, x->value) : HW_COMPARE(y->detail, x->detail);
}

static hw_error *tally_sort(struct hw_probe_tally *tally)
{
    hw_sort_with(&tally->items, most_used_first);
    HW_TRY(hw_vec_resize(&tally->positions, tally->items.count));
    for (uint32_t i = 0; i < tally->items.count; i++)
        tally->positions.at[tally->items.at[i].id] = i;
    return NULL;
}

static uint32_t tally_position(const struct hw_probe_tally *tally, uint64_t value, uint64_t detail)
{
    const uint64_t key[] = {value, detail};
    return tally->positions.at[hw_strings_find(&tally->keys, (const char *)key, sizeof key)];
}

static void tally_free(struct hw_probe_tally *tally)
{
    hw_strings_free(&tally->keys);
    hw_vec_free(&tally->items);
    hw_vec_free(&tally->positions);
}

hw_error *hw_probe_writer_init(struct hw_probe_writer *writer, const struct hw_profile *profile)
{
    HW_EACH (yaml_func, &profile->yaml_funcs)
        HW_EACH_OF (node, yaml_func->nodes, yaml_func->node_count)
            HW_TRY(tally_add(&writer->functions, node->guid, node->checksum));
    HW_EACH (function, &writer->functions.items)
        HW_TRY(tally_add(&writer->checksums, function->detail, 0));
    HW_TRY(tally_sort(&writer->functions));
    return tally_sort(&writer->checksums);
}

void hw_probe_writer_free(struct hw_probe_writer *writer)
{
    tally_free(&writer->functions);
    tally_free(&writer->checksums);
}

void hw_probe_scratch_free(struct hw_probe_scratch *scratch)
{
    hw_vec_free(&scratch->probes);
    hw_vec_free(&scratch->nodes);
}

// Collects the probes that the encoding puts in the block's `probes`, in order.
static hw_error *gather_probes(const struct hw_probe_writer *writer,
                               struct hw_probe_scratch *scratch, const struct hw_yaml_block *block)
{
    bool takes_calls = writer->encoding == HW_PROBES_BITMASK;
    scratch->probes.count = 0;
    HW_EACH_OF (probe, block->probes, block->probe_count)
        if (takes_calls || probe->kind == HW_PROBE_BLOCK)
            HW_TRY(hw_vec_push(&scratch->probes, *probe));
    if (!takes_calls)
        return NULL;
    HW_EACH_OF (call, block->calls, block->call_count)
        if (call->probe)
            HW_TRY(hw_vec_push(&scratch->probes, hw_call_probe(call)));
    hw_yaml_probes_sort(scratch->probes.at, scratch->probes.count);
    size_t kept = 0; // this encoding holds sets
    HW_EACH (probe, &scratch->probes)
        if (kept == 0 || hw_yaml_probe_compare(probe, &scratch->probes.at[kept - 1]) != 0)
            scratch->probes.at[kept++] = *probe;
    scratch->probes.count = kept;
    return NULL;
}

static int compare_lists(const struct hw_node_probes *a, const struct hw_node_probes *b)
{
    for (uint32_t i = 0; i < a->count && i < b->count; i++) {
        if (a->at[i].kind != b->at[i].kind)
            return HW_COMPARE(a->at[i].kind, b->at[i].kind);
        if (a->at[i].index != b->at[i].index)
            return HW_COMPARE(a->at[i].index, b->at[i].index);
    }
    return HW_COMPARE(a->count, b->count);
}

static int by_list_and_node(const void *a, const void *b)
{
    const struct hw_node_probes *x = a, *y = b;
    return compare_lists(x, y) ?: HW_COMPARE(x->at->node, y->at->node);
}

// Splits the probes by node, and brings the nodes with equal lists together.
static hw_error *group_nodes(struct hw_probe_scratch *scratch)
{
    scratch->nodes.count = 0;
    HW_EACH (probe, &scratch->probes) {
        if (scratch->nodes.count == 0 || hw_vec_last(&scratch->nodes)->at->node != probe->node)
            HW_TRY(hw_vec_push(&scratch->nodes, {probe, 0}));
        hw_vec_last(&scratch->nodes)->count++;
    }
    hw_sort_with(&scratch->nodes, by_list_and_node);
    return NULL;
}

// Writes the probes of one kind whose index is above `floor`, if there are any.
static void put_indices(struct hw_buf *text, const char *opening, const struct hw_node_probes *list,
                        enum hw_probe_kind kind, uint32_t floor)
{
    bool is_open = false;
    HW_EACH_OF (probe, list->at, list->count) {
        if (probe->kind != kind || probe->index <= floor)
            continue;
        if (!is_open)
            hw_flow_open(text, opening);
        is_open = true;
        hw_flow_number(text, "", probe->index);
    }
    if (is_open)
        hw_buf_puts(text, " ]");
}

static void put_bitmask_probes(struct hw_buf *text, const struct hw_node_probes *list)
{
    uint64_t mask = 0;
    HW_EACH_OF (probe, list->at, list->count)
        if (probe->kind == HW_PROBE_BLOCK && probe->index - 1 < MASK_BITS)
            mask |= (uint64_t)1 << (probe->index - 1);
    hw_flow_unless_zero(text, "blx: ", mask);
    put_indices(text, "blk: [ ", list, HW_PROBE_BLOCK, MASK_BITS);
    put_indices(text, "call: [ ", list, HW_PROBE_CALL, 0);
    put_indices(text, "icall: [ ", list, HW_PROBE_INDIRECT_CALL, 0);
}

// `count` nodes have the same probes.
static void put_item(struct hw_buf *text, enum hw_probe_encoding encoding,
                     const struct hw_node_probes *nodes, size_t count)
{
    bool is_implied =
        nodes->count == 1 && nodes->at->kind == HW_PROBE_BLOCK && nodes->at->index == 1;
    hw_flow_open(text, "{ ");
    if (!is_implied && encoding == HW_PROBES_BITMASK)
        put_bitmask_probes(text, nodes);
    else if (!is_implied)
        put_indices(text, "blk: [ ", nodes, HW_PROBE_BLOCK, 0);
    if (count == 1 && (encoding == HW_PROBES_BITMASK || nodes->at->node == 0)) {
        hw_flow_unless_zero(text, "id: ", nodes->at->node);
    } else {
        hw_flow_open(text, "ids: [ ");
        HW_EACH_OF (node, nodes, count)
            hw_flow_number(text, "", node->at->node);
        hw_buf_puts(text, " ]");
    }
    hw_buf_puts(text, " }");
}

hw_error *hw_write_block_probes(const struct hw_probe_writer *writer,
                                struct hw_probe_scratch *scratch, const struct hw_yaml_block *block,
                                struct hw_buf *text)
{
    HW_TRY(gather_probes(writer, scratch, block));
    if (scratch->probes.count == 0)
        return NULL;
    HW_TRY(group_nodes(scratch));
    hw_buf_puts(text, "        probes:          [ ");
    const struct hw_node_probes *nodes = scratch->nodes.at;
    for (size_t start = 0, end = 1; start < scratch->nodes.count; start = end++) {
        while (end < scratch->nodes.count && compare_lists(&nodes[start], &nodes[end]) == 0)
            end++;
        put_item(text, writer->encoding, &nodes[start], end - start);
    }
    hw_buf_puts(text, " ]\n");
    return NULL;
}

void hw_write_inline_tree(const struct hw_probe_writer *writer,
                          const struct hw_yaml_func *yaml_func, struct hw_buf *text)
{
    if (yaml_func->node_count == 0)
        return;
    hw_buf_puts(text, "    inline_tree:     [ ");
    uint32_t last_position = 0, last_parent = 0;
    HW_EACH_OF (node, yaml_func->nodes, yaml_func->node_count) {
        uint32_t position = tally_position(&writer->functions, node->guid, node->checksum);
        hw_flow_open(text, "{ ");
        if (position != last_position)
            hw_flow_number(text, "g: ", position);
        hw_flow_unless_zero(text, "p: ", node->parent - last_parent);
        hw_flow_unless_zero(text, "cs: ", node->call_site);
        hw_buf_puts(text, " }");
        last_position = position;
        last_parent = node->parent;
    }
    hw_buf_puts(text, " ]\n");
}

void hw_write_probe_table(const struct hw_probe_writer *writer, struct hw_buf *text)
{
    if (writer->functions.items.count == 0)
        return;
    hw_buf_puts(text, "pseudo_probe_desc:\n  gs:              [ ");
    HW_EACH (function, &writer->functions.items)
        hw_flow_hex(text, "", function->value);
    hw_buf_puts(text, " ]\n  gh:              [ ");
    HW_EACH (function, &writer->functions.items)
        hw_flow_number(text, "", tally_position(&writer->checksums, function->detail, 0));
    hw_buf_puts(text, " ]\n  hs:              [ ");
    HW_EACH (checksum, &writer->checksums.items)
        hw_flow_hex(text, "", checksum->value);
    hw_buf_puts(text, " ]\n");
}
