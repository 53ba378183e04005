#include "export/tree.h"

hw_error *hw_tree_enter(struct hw_tree *tree, uint32_t parent, uint64_t call, struct hw_string name,
                        uint32_t *instance)
{
    struct hw_instance wanted = {call, .parent = parent};
    HW_TRY(hw_strings_add(&tree->names, name.text, name.size, &wanted.name));
    HW_TRY(hw_strings_add(&tree->instance_keys, (const char *)&wanted,
                          offsetof(struct hw_instance, total), instance));
    return *instance == tree->instances.count ? hw_vec_push(&tree->instances, wanted) : NULL;
}

static bool is_same_location(const struct hw_location_count *a, const struct hw_location_count *b)
{
    return a->instance == b->instance && a->location == b->location;
}

static int compare_targets(const void *left, const void *right, void *tree)
{
    const struct hw_location_count *a = left, *b = right;
    return HW_COMPARE(b->count, a->count)
               ?: strcmp(hw_tree_name(tree, a->target), hw_tree_name(tree, b->target));
}

static hw_error *join_counts(struct hw_tree *tree, enum hw_join join)
{
    HW_EACH (count, &tree->counts)
        count->target++; // so that HW_NONE comes first
    HW_TRY(hw_sort_by(&tree->counts, target));
    HW_TRY(hw_sort_by(&tree->counts, location));
    HW_TRY(hw_sort_by(&tree->counts, instance));
    struct hw_location_count *kept = NULL;
    HW_EACH (count, &tree->counts) {
        count->target--;
        if (!kept || !is_same_location(kept, count) || kept->target != count->target)
            *(kept = kept ? kept + 1 : tree->counts.at) = *count;
        else if (count->target != HW_NONE || join == HW_JOIN_SUM)
            hw_add(&kept->count, count->count);
        else
            kept->count = HW_MAX(kept->count, count->count);
    }
    tree->counts.count = kept ? (size_t)(kept - tree->counts.at) + 1 : 0;
    return NULL;
}

// A stack's newest branch has no range before it, so a call may have more counts than its line.
// llvm-profgen mends that outside inlined code only, and compilers are tuned to its output.
static void index_counts(struct hw_tree *tree)
{
    for (uint32_t first = 0, end; first < tree->counts.count; first = end) {
        struct hw_location_count *own = &tree->counts.at[first];
        struct hw_instance *instance = &tree->instances.at[own->instance];
        uint64_t calls = 0;
        for (end = first + 1; end < tree->counts.count && tree->counts.at[end].target != HW_NONE;)
            hw_add(&calls, tree->counts.at[end++].count);
        qsort_r(own + 1, end - first - 1, sizeof *own, compare_targets, tree);
        if (instance->parent == HW_NONE)
            own->count = HW_MAX(own->count, calls);
        if (!instance->counts.count)
            instance->counts.first = first;
        instance->counts.count += end - first;
    }
}

static int compare_instances(const void *left, const void *right, void *context)
{
    const struct hw_tree *tree = context;
    const struct hw_instance *a = &tree->instances.at[*(const uint32_t *)left],
                             *b = &tree->instances.at[*(const uint32_t *)right];
    if (a->parent != b->parent)
        return HW_COMPARE(a->parent, b->parent);
    return (a->parent == HW_NONE ? HW_COMPARE(b->total, a->total) : HW_COMPARE(a->call, b->call))
               ?: strcmp(hw_tree_name(tree, a->name), hw_tree_name(tree, b->name));
}

hw_error *hw_tree_sort(struct hw_tree *tree, enum hw_join join)
{
    HW_TRY(join_counts(tree, join));
    index_counts(tree);
    for (uint32_t id = (uint32_t)tree->instances.count; id-- > 0;) {
        const struct hw_instance *instance = &tree->instances.at[id];
        if (instance->parent != HW_NONE)
            hw_add(&tree->instances.at[instance->parent].total, instance->total);
        if (instance->parent != HW_NONE || instance->total || instance->head)
            HW_TRY(hw_vec_push(&tree->order, id));
    }
    if (tree->order.count)
        qsort_r(tree->order.at, tree->order.count, sizeof *tree->order.at, compare_instances, tree);
    for (uint32_t i = 0; i < tree->order.count; i++) {
        uint32_t parent = tree->instances.at[tree->order.at[i]].parent;
        struct hw_tree_span *span =
            parent == HW_NONE ? &tree->roots : &tree->instances.at[parent].callees;
        if (span->count++ == 0)
            span->first = i;
    }
    return NULL;
}

void hw_tree_free(struct hw_tree *tree)
{
    hw_strings_free(&tree->names);
    hw_vec_free(&tree->instances);
    hw_strings_free(&tree->instance_keys);
    hw_vec_free(&tree->counts);
    hw_vec_free(&tree->order);
}
