// A listing as a Graphviz graph: hotter blocks are redder, and hotter edges thicker and straighter.
#include "report/analysis/sites.h"
#include "report/figures.h"
#include "report/views/listing.h"

#include <math.h>

// Appends printable lines as a label that is flush left. Graphviz reads entities even here.
static void put_label(const char *lines, struct hw_buf *dot)
{
    hw_buf_puts(dot, "label=\"");
    for (const char *c = lines; *c; c++)
        if (*c == '\n')
            hw_buf_puts(dot, "\\l");
        else if (*c == '&')
            hw_buf_puts(dot, "&amp;");
        else if (*c == '"' || *c == '\\')
            hw_buf_printf(dot, "\\%c", *c);
        else
            hw_buf_putc(dot, *c);
    hw_buf_putc(dot, '"');
}

// From 0 to 1. The root keeps lukewarm code in sight.
static double warmth(uint64_t count, uint64_t hottest)
{
    return sqrt(hw_percent(count, hottest) / 100);
}

static void put_edge(uint32_t from, uint32_t to, struct hw_edge_count count, uint64_t hottest,
                     struct hw_buf *dot)
{
    hw_buf_printf(dot, "  b%" PRIu32 " -> b%" PRIu32, from, to);
    if (count.count == 0) {
        hw_buf_puts(dot, " [color=gray55];\n");
        return;
    }
    double heat = warmth(count.count, hottest);
    hw_buf_printf(dot, " [penwidth=%.1f, weight=%.0f, label=\" %s", 1 + 5 * heat, 1 + 20 * heat,
                  hw_grouped(count.count).text);
    if (count.mispredicts)
        hw_buf_printf(dot, "\\n %s mispredicted", hw_grouped(count.mispredicts).text);
    hw_buf_puts(dot, "\"];\n");
}

hw_error *hw_listing_write_dot(const struct hw_listing *listing, struct hw_buf *dot)
{
    const struct hw_cfg *cfg = listing->counts->cfg;
    uint64_t hottest = 0;
    for (uint32_t block = 0; block < cfg->block_count; block++)
        hottest = HW_MAX(hottest, hw_listing_count(listing, block));

    HW_SCOPED(hw_buf_free) struct hw_buf lines = {0};
    hw_put_printable(&lines, hw_label(listing->labels, cfg->func));
    hw_buf_puts(dot, "digraph cfg {\n  graph [fontname=monospace, labelloc=t, ");
    put_label(hw_buf_text(&lines), dot);
    hw_buf_puts(dot, "];\n  node [shape=box, style=filled, fontname=monospace, fontsize=10];\n"
                     "  edge [fontname=monospace, fontsize=10];\n");
    for (uint32_t block = 0; block < cfg->block_count; block++) {
        lines.size = 0;
        hw_listing_put_heading(listing, block, &lines);
        hw_buf_putc(&lines, '\n');
        hw_listing_put_code(listing, block, &lines);
        hw_buf_printf(dot, "  b%" PRIu32 " [fillcolor=\"0.05 %.2f 1\", ", block,
                      0.6 * warmth(hw_listing_count(listing, block), hottest));
        put_label(hw_buf_text(&lines), dot);
        hw_buf_puts(dot, "];\n");
    }
    for (uint32_t from = 0; from < cfg->block_count; from++) {
        const struct hw_block *block = &cfg->blocks[from];
        for (uint32_t edge = block->first_edge; edge < block->first_edge + block->edge_count;
             edge++)
            if (hw_is_shown_edge(listing->counts, block, edge))
                put_edge(from, cfg->edges[edge], listing->counts->edges[edge], hottest, dot);
    }
    HW_EACH_OF (throw, cfg->throws, cfg->throw_count)
        hw_buf_printf(dot, "  b%" PRIu32 " -> b%" PRIu32 " [style=dashed, color=gray55];\n",
                      throw->block, throw->pad);
    hw_buf_puts(dot, "}\n");
    HW_TRY(hw_buf_check(&lines));
    HW_TRY(hw_buf_check(&listing->labels->scratch));
    return hw_buf_check(dot);
}
