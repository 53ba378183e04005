#include "report/views/listing.h"

#include "report/analysis/sites.h"
#include "report/figures.h"

enum { COMMENT_COLUMN = 48, NAME_LIMIT = 80 };

static const struct hw_func *func_of(const struct hw_listing *listing)
{
    return &listing->labels->binary->funcs.at[listing->counts->func];
}

hw_error *hw_listing_add_probes(struct hw_listing *listing)
{
    HW_TRY(hw_probes_open(listing->labels->binary, &listing->probes));
    if (!listing->probes)
        return NULL;
    return hw_probes_decode(listing->probes, &listing->counts->func, 1, &listing->func_probes);
}

void hw_listing_free(struct hw_listing *listing)
{
    hw_func_probes_free(&listing->func_probes);
    hw_probes_close(listing->probes);
}

uint64_t hw_listing_count(const struct hw_listing *listing, uint32_t block)
{
    const struct hw_block_count *count = &listing->counts->blocks[block];
    return listing->kind == HW_PROFILE_SAMPLES ? count->samples : count->executed;
}

void hw_listing_put_heading(const struct hw_listing *listing, uint32_t id, struct hw_buf *text)
{
    const struct hw_block *block = &listing->counts->cfg->blocks[id];
    hw_buf_printf(text, "block %" PRIu32 " at +0x%" PRIx32 "%s%s", id, block->offset,
                  block->is_entry ? ", entry" : "", block->is_landing_pad ? ", landing pad" : "");
    if (listing->kind != HW_PROFILE_EMPTY)
        hw_buf_printf(text, ": %s %s", listing->kind == HW_PROFILE_SAMPLES ? "samples" : "count",
                      hw_grouped(hw_listing_count(listing, id)).text);
}

static void put_location(const struct hw_listing *listing, uint32_t func, uint64_t offset,
                         struct hw_buf *text)
{
    if (listing->is_terse) {
        hw_buf_printf(text, "\t%" PRIu32 "+%" PRIu64 "\t", func, offset);
        return;
    }
    hw_put_printable(text, hw_short_label(listing->labels, func, NAME_LIMIT));
    if (offset)
        hw_buf_printf(text, "+0x%" PRIx64, offset);
}

static void put_probed_func(const struct hw_listing *listing, uint64_t guid, struct hw_buf *text)
{
    struct hw_string name = hw_probes_name(listing->probes, guid);
    HW_SCOPED(hw_buf_free) struct hw_buf mangled = {0}, readable = {0};
    hw_buf_put(&mangled, name.text, name.size);
    if (name.size == 0)
        hw_buf_printf(&mangled, "0x%" PRIx64, guid);
    hw_put_short_name(&readable, hw_buf_text(&mangled), NAME_LIMIT);
    hw_put_printable(text, hw_buf_text(&readable));
    text->failed |= mangled.failed || readable.failed;
}

// As in "; block probe 2 of leaf, inlined at mid:3, inlined at work:7".
static void put_probe(const struct hw_listing *listing, const struct hw_probe_site *probe,
                      struct hw_buf *text)
{
    static const char *const kinds[] = {[HW_PROBE_BLOCK] = "block",
                                        [HW_PROBE_INDIRECT_CALL] = "indirect call",
                                        [HW_PROBE_CALL] = "call"};
    const struct hw_inline_node *tree = listing->func_probes.tree.at;
    hw_buf_printf(text, "; %s probe %" PRIu32 " of ", kinds[probe->kind], probe->index);
    put_probed_func(listing, tree[probe->node].guid, text);
    for (uint32_t node = probe->node; node != 0; node = tree[node].parent) {
        hw_buf_puts(text, ", inlined at ");
        put_probed_func(listing, tree[tree[node].parent].guid, text);
        hw_buf_printf(text, ":%" PRIu32, tree[node].call_site);
    }
    hw_buf_putc(text, '\n');
}

static void put_probes(const struct hw_listing *listing, uint64_t start, uint64_t end,
                       struct hw_buf *text)
{
    const struct hw_probe_site *sites = listing->func_probes.sites.at;
    size_t count = listing->func_probes.sites.count;
    for (size_t i = hw_lower_bound(sites, count, address, start);
         i < count && sites[i].address < end; i++)
        put_probe(listing, &sites[i], text);
}

static void put_mispredicts(uint64_t mispredicts, struct hw_buf *text)
{
    if (mispredicts)
        hw_buf_printf(text, ", %s mispredicted", hw_grouped(mispredicts).text);
}

// A direct call needs no line of its own unless it says more than the count of its block.
static void put_calls(const struct hw_listing *listing, uint32_t block, uint32_t offset,
                      const struct hw_insn *insn, struct hw_buf *text)
{
    struct hw_recorded_calls site = hw_recorded_calls(listing->counts, offset);
    if (hw_flow_is_direct(insn->flow) && site.mispredicts == 0 &&
        site.count == hw_listing_count(listing, block))
        return;
    HW_EACH_OF (call, site.callees, site.callee_count) {
        hw_buf_printf(text, ";   %s to ", hw_grouped(call->count).text);
        if (call->callee == HW_NONE)
            hw_buf_puts(text, "code outside the binary");
        else
            put_location(listing, call->callee, call->callee_offset, text);
        put_mispredicts(call->mispredicts, text);
        hw_buf_putc(text, '\n');
    }
}

// Names the function that an instruction calls or refers to.
static void put_target(const struct hw_listing *listing, const struct hw_insn *insn,
                       struct hw_buf *text)
{
    const struct hw_binary *binary = listing->labels->binary;
    uint32_t func = insn->target ? hw_func_at(binary, insn->target) : HW_NONE;
    if (func == HW_NONE || (func == listing->counts->func && hw_flow_ends_block(insn->flow)))
        return;
    hw_buf_puts(text, " <");
    put_location(listing, func, insn->target - binary->funcs.at[func].address, text);
    hw_buf_putc(text, '>');
}

// Says where the source line changes. The folder would only repeat itself.
static void put_source(struct hw_source_line source, struct hw_source_line *last, size_t width,
                       struct hw_buf *text)
{
    if (!source.file || (source.file == last->file && source.line == last->line))
        return;
    *last = source;
    hw_buf_fill(text, ' ', COMMENT_COLUMN - HW_MIN(width, COMMENT_COLUMN - 2));
    hw_buf_puts(text, "; ");
    hw_put_printable(text, basename(source.file));
    hw_buf_printf(text, ":%" PRIu32, source.line);
}

void hw_listing_put_code(const struct hw_listing *listing, uint32_t id, struct hw_buf *text)
{
    const struct hw_binary *binary = listing->labels->binary;
    const struct hw_block *block = &listing->counts->cfg->blocks[id];
    struct hw_code code = hw_func_code(binary, listing->counts->func);
    struct hw_source_line last = {0};
    struct hw_insn insn;
    for (uint32_t offset = block->offset;
         offset <= block->last_offset && hw_cfg_decode(binary, func_of(listing), offset, &insn);
         offset += insn.size) {
        uint64_t address = code.address + offset;
        put_probes(listing, address, address + insn.size, text);
        size_t start = text->size;
        hw_buf_hex(text, listing->is_terse ? insn.size : address);
        hw_buf_puts(text, listing->is_terse ? "" : "  ");
        binary->arch->format((struct hw_code){code.bytes + offset, address, insn.size}, text);
        put_target(listing, &insn, text);
        put_source(hw_line_of_insn(listing->labels->lines, address), &last,
                   listing->is_terse ? SIZE_MAX : text->size - start, text);
        hw_buf_putc(text, '\n');
        put_calls(listing, id, offset, &insn, text);
    }
}

static const char *edge_kind(const struct hw_block *block, uint32_t edge)
{
    switch (block->exit) {
    case HW_EXIT_BRANCH:
    case HW_EXIT_BRANCH_JUMP:
        return edge == block->first_edge ? "taken" : "not taken";
    case HW_EXIT_BRANCH_TAIL_CALL:
        return "not taken";
    case HW_EXIT_JUMP:
        return "jump";
    case HW_EXIT_TABLE:
        return "jump table";
    default:
        return "fall-through";
    }
}

static void put_edges(const struct hw_listing *listing, uint32_t id, struct hw_buf *text)
{
    const struct hw_cfg *cfg = listing->counts->cfg;
    const struct hw_block *block = &cfg->blocks[id];
    for (uint32_t edge = block->first_edge; edge < block->first_edge + block->edge_count; edge++) {
        const struct hw_edge_count *count = &listing->counts->edges[edge];
        if (listing->kind == HW_PROFILE_BRANCHES && !hw_is_shown_edge(listing->counts, block, edge))
            continue;
        hw_buf_printf(text, "  -> block %" PRIu32 ", %s", cfg->edges[edge],
                      hw_is_goto(cfg, block) ? "computed goto" : edge_kind(block, edge));
        if (listing->kind == HW_PROFILE_BRANCHES)
            hw_buf_printf(text, ": %s", hw_grouped(count->count).text);
        if (count->count > 0 && block->edge_count > 1)
            hw_buf_printf(text, " (%.1f%%)",
                          hw_percent(count->count, hw_listing_count(listing, id)));
        put_mispredicts(count->mispredicts, text);
        hw_buf_putc(text, '\n');
    }
    for (size_t i = hw_lower_bound(cfg->throws, cfg->throw_count, block, id);
         i < cfg->throw_count && cfg->throws[i].block == id; i++)
        hw_buf_printf(text, "  -> block %" PRIu32 ", on an exception\n", cfg->throws[i].pad);
}

static void put_indented(const char *lines, struct hw_buf *text)
{
    for (size_t size; (size = strcspn(lines, "\n")); lines += size + 1)
        hw_buf_printf(text, "    %.*s\n", (int)size, lines);
}

static void put_identity(const struct hw_listing *listing, struct hw_buf *text)
{
    const struct hw_func *func = func_of(listing);
    uint32_t id = listing->counts->func;
    hw_put_printable(text, hw_label(listing->labels, id));
    hw_buf_puts(text, "\n  symbol   ");
    hw_put_printable(text, hw_symbol_label(listing->labels, id));
    hw_buf_printf(text, "\n  code     0x%" PRIx64 ", %s bytes, %s blocks\n", func->address,
                  hw_grouped(func->size).text, hw_grouped(listing->counts->cfg->block_count).text);
    struct hw_source_line source = hw_line_of_func(listing->labels->lines, func->address);
    if (source.file) {
        hw_buf_puts(text, "  source   ");
        hw_put_printable(text, source.file);
        hw_buf_printf(text, ":%" PRIu32 "\n", source.line);
    }
}

static void put_totals(const struct hw_listing *listing, struct hw_buf *text)
{
    const struct hw_func_counts *counts = listing->counts;
    if (listing->kind == HW_PROFILE_BRANCHES)
        hw_buf_printf(text, "  calls    %s\n", hw_grouped(counts->entered).text);
    else if (listing->kind == HW_PROFILE_SAMPLES)
        hw_buf_printf(text, "  samples  %s\n", hw_grouped(counts->weight).text);
    if (counts->misfit > 0 && counts->cfg->block_count > 0)
        hw_buf_printf(text, "  stale    %.1f%% of its counts do not fit, and are not shown\n",
                      hw_percent(counts->misfit, counts->weight));
    if (counts->cfg->block_count == 0 && !listing->labels->binary->funcs.at[counts->func].is_plt)
        hw_buf_puts(text, "  note     it has no CFG: some of its bytes are not instructions\n");
}

hw_error *hw_listing_write_text(const struct hw_listing *listing, struct hw_buf *text)
{
    put_identity(listing, text);
    put_totals(listing, text);
    HW_SCOPED(hw_buf_free) struct hw_buf code = {0};
    for (uint32_t block = 0; block < listing->counts->cfg->block_count; block++) {
        hw_buf_putc(text, '\n');
        hw_listing_put_heading(listing, block, text);
        hw_buf_putc(text, '\n');
        code.size = 0;
        hw_listing_put_code(listing, block, &code);
        put_indented(hw_buf_text(&code), text);
        put_edges(listing, block, text);
    }
    HW_TRY(hw_buf_check(&code));
    HW_TRY(hw_buf_check(&listing->labels->scratch));
    return hw_buf_check(text);
}
