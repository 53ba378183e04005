// LLVM's sample profile, as text:
//
//     work:994534:376              name, total and head
//      3.1: 18458 a:17247 b:1211   line and discriminator, count, and call targets
//      4: leaf:313803              an inlined callee, whose lines have one more space
#include "export/writers.h"

static void start_line(uint64_t location, size_t depth, struct hw_buf *out)
{
    hw_buf_putc(out, '\n');
    hw_buf_fill(out, ' ', depth);
    hw_buf_decimal(out, location >> 32);
    if ((uint32_t)location) {
        hw_buf_putc(out, '.');
        hw_buf_decimal(out, (uint32_t)location);
    }
    hw_buf_putc(out, ':');
}

static void put_name(const struct hw_tree *tree, uint32_t name, struct hw_buf *out)
{
    hw_buf_puts(out, hw_tree_name(tree, name));
    hw_buf_putc(out, ':');
}

static void write_body(const struct hw_tree *tree, const struct hw_instance *instance, size_t depth,
                       struct hw_buf *out)
{
    HW_EACH_OF (count, tree->counts.at + instance->counts.first, instance->counts.count) {
        if (count->target == HW_NONE)
            start_line(count->location, depth, out);
        hw_buf_putc(out, ' ');
        if (count->target != HW_NONE)
            put_name(tree, count->target, out);
        hw_buf_decimal(out, count->count);
    }
    HW_EACH_OF (id, tree->order.at + instance->callees.first, instance->callees.count) {
        const struct hw_instance *callee = &tree->instances.at[*id];
        if (!*hw_tree_name(tree, callee->name))
            continue;
        start_line(callee->call, depth, out);
        hw_buf_putc(out, ' ');
        put_name(tree, callee->name, out);
        hw_buf_decimal(out, callee->total);
        write_body(tree, callee, depth + 1, out);
    }
    if (tree->has_probes)
        hw_buf_printf(out, "\n%*s!CFGChecksum: %" PRIu64, (int)depth, "", instance->checksum);
}

void hw_write_llvm_samples(const struct hw_tree *tree, struct hw_buf *out)
{
    HW_EACH_OF (id, tree->order.at + tree->roots.first, tree->roots.count) {
        const struct hw_instance *func = &tree->instances.at[*id];
        const char *name = hw_tree_name(tree, func->name);
        // Each file has functions of these names.
        if (!*name || hw_starts_with(name, "__cxx_global_var_init") ||
            hw_starts_with(name, "__tls_init"))
            continue;
        hw_buf_printf(out, "%s:%" PRIu64 ":%" PRIu64, name, func->total, func->head);
        write_body(tree, func, 1, out);
        hw_buf_putc(out, '\n');
    }
}
