// The web page is a fixed template with one JSON document in it, which page/model.js unpacks. Long
// lists are flat arrays of small numbers, and the graphs get the room that the rest leaves.
#include "base/bits.h"
#include "base/json.h"
#include "base/parts.h"
#include "report/analysis/sites.h"
#include "report/report.h"
#include "report/views/listing.h"

#include <math.h>

// The files of page/, joined at build time and cut where the data goes.
extern const char hw_report_before_data[], hw_report_after_data[];

// Budgets, in bytes.
enum {
    PAGE_BUDGET = 9700000,
    LEAST_GRAPH_BUDGET = 2000000,
    WHOLE_GRAPH_BUDGET = 600000, // later graphs have only the blocks that ran
    MAP_NAMES_BUDGET = 6000000,  // before their common prefixes go
    NAME_LIMIT = 160,
};

enum { MOST_CALLS = 60000 }; // pairs of caller and callee

enum { FUNCS_PER_PART = 512 }; // demangling is most of the work, so all threads name functions

enum block_flags { IS_ENTRY = 1, IS_LANDING_PAD = 2 };

struct page {
    struct hw_report *report;
    const struct hw_binary *binary;
    struct hw_buf *html;
    const uint64_t *has_row; // a bit for each function
};

// Appends a number or a string to a list, which close_list() ends.
static void put_number(struct hw_buf *html, uint64_t number)
{
    hw_buf_decimal(html, number);
    hw_buf_putc(html, ',');
}

static void put_string(struct hw_buf *html, const char *text)
{
    hw_json_string(html, text);
    hw_buf_putc(html, ',');
}

static void close_list(struct hw_buf *html, const char *closer)
{
    html->size -= html->size > 0 && html->data[html->size - 1] == ',';
    hw_buf_puts(html, closer);
}

// Only ASCII counts, whose bytes and JavaScript's characters agree.
static size_t common_prefix(const char *a, const char *b)
{
    size_t size = 0;
    while (a[size] && a[size] == b[size] && (uint8_t)a[size] < 0x80)
        size++;
    return size;
}

// Each function is: the distance from the start of the one before, its size, how much of that one's
// name it shares, and the rest of its name. Those that have a row are named there.
static hw_error *put_map_funcs(void *context, size_t first, size_t end, struct hw_buf *part)
{
    const struct page *page = context;
    const struct hw_func *funcs = page->binary->funcs.at;
    size_t count = page->binary->funcs.count;
    HW_SCOPED(hw_buf_free) struct hw_buf even = {0}, odd = {0};
    for (size_t id = first; id < end; id++) {
        struct hw_buf *name = id % 2 ? &odd : &even, *previous = id % 2 ? &even : &odd;
        name->size = 0;
        if (!hw_bit(page->has_row, id))
            hw_put_short_label(name, &page->report->labels, id,
                               HW_MIN(NAME_LIMIT, MAP_NAMES_BUDGET / count));
        size_t shared = common_prefix(hw_buf_text(name), hw_buf_text(previous));
        put_number(part, funcs[id].address - funcs[id ? id - 1 : 0].address);
        put_number(part, funcs[id].size);
        put_number(part, shared);
        put_string(part, hw_buf_text(name) + shared);
    }
    HW_TRY(hw_buf_check(&even));
    return hw_buf_check(&odd);
}

// Rounded up. A function without blocks has no place for any count, and that is not staleness.
static uint64_t stale_percent(const struct hw_func_counts *counts)
{
    return counts->cfg->block_count ? (uint64_t)ceil(hw_percent(counts->misfit, counts->weight))
                                    : 0;
}

// Each profiled function is: its id, its figures, and its full name unless that is too long.
static hw_error *put_rows(void *context, size_t first, size_t end, struct hw_buf *part)
{
    const struct page *page = context;
    const struct hw_report *report = page->report;
    HW_SCOPED(hw_buf_free) struct hw_buf name = {0};
    HW_EACH_OF (hot, report->funcs.at + first, end - first) {
        put_number(part, hot->counts->func);
        put_number(part, hot->heat);
        put_number(part, hot->counts->entered);
        put_number(part, hot->mispredicts);
        put_number(part, hot->counts->cfg->block_count ? hot->executed_bytes : 0);
        put_number(part, stale_percent(hot->counts));
        name.size = 0;
        hw_put_fitting_label(&name, &report->labels, hot->counts->func, NAME_LIMIT);
        put_string(part, hw_buf_text(&name));
    }
    return hw_buf_check(&name);
}

// For each row, the number of its file from 1, or 0, and its line. Then the files.
static hw_error *put_sources(const struct page *page)
{
    HW_SCOPED(hw_strings_free) struct hw_strings files = {0};
    hw_buf_puts(page->html, "\"sources\":[");
    HW_EACH (hot, &page->report->funcs) {
        struct hw_source_line source = hw_line_of_func(
            page->report->labels.lines, page->binary->funcs.at[hot->counts->func].address);
        uint32_t file = 0;
        if (source.file)
            HW_TRY(hw_strings_add(&files, source.file, strlen(source.file), &file));
        put_number(page->html, source.file ? file + 1 : 0);
        put_number(page->html, source.line);
    }
    close_list(page->html, "],\n\"files\":[");
    HW_EACH (file, &files.items)
        put_string(page->html, file->text);
    close_list(page->html, "],\n");
    return NULL;
}

static uint64_t base_address(const struct page *page)
{
    return page->binary->funcs.count > 0 ? page->binary->funcs.at[0].address : 0;
}

// Each span is: the distance from the start of the one before, its size, and its heat.
static void put_spans(const struct page *page)
{
    uint64_t previous = base_address(page);
    hw_buf_puts(page->html, "\"spans\":[");
    HW_EACH (span, &page->report->spans) {
        put_number(page->html, span->address - previous);
        put_number(page->html, span->size);
        put_number(page->html, span->heat);
        previous = span->address;
    }
    close_list(page->html, "],\n");
}

// Each call is: the caller, the callee, the count, and the offset of the busiest site.
static void put_calls(const struct page *page)
{
    hw_buf_puts(page->html, "\"calls\":[");
    HW_EACH_OF (call, page->report->calls.at, HW_MIN(page->report->calls.count, MOST_CALLS)) {
        put_number(page->html, call->caller);
        put_number(page->html, call->callee);
        put_number(page->html, call->count);
        put_number(page->html, call->address - page->binary->funcs.at[call->caller].address);
    }
    close_list(page->html, "],\n");
}

// Each block is: its offset, count, flags and code. `numbers` gets the place of each in this list,
// or HW_NONE.
static hw_error *put_blocks(const struct hw_listing *listing, bool is_whole, uint32_t *numbers,
                            struct hw_buf *html)
{
    HW_SCOPED(hw_buf_free) struct hw_buf code = {0};
    for (uint32_t id = 0, listed = 0; id < listing->counts->cfg->block_count; id++) {
        const struct hw_block *block = &listing->counts->cfg->blocks[id];
        uint64_t count = hw_listing_count(listing, id);
        numbers[id] = count > 0 || is_whole ? listed++ : HW_NONE;
        if (numbers[id] == HW_NONE)
            continue;
        put_number(html, block->offset);
        put_number(html, count);
        put_number(html, block->is_entry * IS_ENTRY | block->is_landing_pad * IS_LANDING_PAD);
        code.size = 0;
        hw_listing_put_code(listing, id, &code);
        put_string(html, hw_buf_text(&code));
    }
    return hw_buf_check(&code);
}

// Each edge is: its two blocks, its count, and its mispredicts.
static void put_edges(const struct hw_func_counts *counts, const uint32_t *numbers,
                      struct hw_buf *html)
{
    const struct hw_cfg *cfg = counts->cfg;
    for (uint32_t from = 0; from < cfg->block_count; from++) {
        const struct hw_block *block = &cfg->blocks[from];
        for (uint32_t edge = block->first_edge; edge < block->first_edge + block->edge_count;
             edge++) {
            if (numbers[from] == HW_NONE || numbers[cfg->edges[edge]] == HW_NONE ||
                !hw_is_shown_edge(counts, block, edge))
                continue;
            put_number(html, numbers[from]);
            put_number(html, numbers[cfg->edges[edge]]);
            put_number(html, counts->edges[edge].count);
            put_number(html, counts->edges[edge].mispredicts);
        }
    }
}

// A graph is: the number of blocks in the function, and the lists of blocks and of edges.
static hw_error *put_graph(const struct page *page, const struct hw_func_counts *counts,
                           bool is_whole)
{
    struct hw_report *report = page->report;
    struct hw_listing listing = {&report->labels, counts, report->counts->kind, .is_terse = true};
    HW_AUTO(free)
    uint32_t *numbers = HW_NEED(calloc(counts->cfg->block_count + 1, sizeof *numbers));
    hw_buf_printf(page->html, "\n[%" PRIu32 ",[", counts->cfg->block_count);
    HW_TRY(put_blocks(&listing, is_whole, numbers, page->html));
    close_list(page->html, "],[");
    put_edges(counts, numbers, page->html);
    close_list(page->html, "]],");
    return NULL;
}

// The graphs of the first rows, for as long as there is room. Plain samples and stale counts do not
// say which blocks ran.
static hw_error *put_graphs(const struct page *page)
{
    const struct hw_report *report = page->report;
    struct hw_buf *html = page->html;
    hw_buf_puts(html, "\"graphs\":[");
    size_t start = html->size, limit = HW_MAX(PAGE_BUDGET, start + LEAST_GRAPH_BUDGET);
    HW_EACH (hot, &report->funcs) {
        size_t before = html->size;
        HW_TRY(put_graph(page, hot->counts,
                         before - start < WHOLE_GRAPH_BUDGET || !report->has_branches ||
                             hot->counts->misfit > 0));
        if (html->size > limit && before > start) {
            html->size = before;
            break;
        }
    }
    close_list(html, "]");
    return NULL;
}

hw_error *hw_report_write_html(struct hw_report *report, size_t top, struct hw_buf *html)
{
    const struct hw_binary *binary = report->binary;
    const struct hw_env *env = report->env;
    HW_AUTO(free)
    uint64_t *has_row = HW_NEED(calloc(hw_bit_words(binary->funcs.count), sizeof *has_row));
    HW_EACH (hot, &report->funcs)
        hw_bit_set(has_row, hot->counts->func);
    struct page page = {report, binary, html, has_row};

    hw_buf_puts(html, hw_report_before_data);
    hw_buf_puts(html, "{\"report\":");
    HW_TRY(hw_report_write_json(report, top, html));
    hw_buf_printf(html, ",\"base\":\"0x%" PRIx64 "\",\n\"functions\":[", base_address(&page));
    HW_TRY(hw_put_parts(html, env, binary->funcs.count, FUNCS_PER_PART, put_map_funcs, &page));
    close_list(html, "],\n\"rows\":[");
    HW_TRY(hw_put_parts(html, env, report->funcs.count, FUNCS_PER_PART, put_rows, &page));
    close_list(html, "],\n");
    HW_TRY(put_sources(&page));
    put_spans(&page);
    put_calls(&page);
    HW_TRY(put_graphs(&page));
    hw_buf_putc(html, '}');
    hw_buf_puts(html, hw_report_after_data);
    HW_TRY(hw_buf_check(&report->labels.scratch));
    return hw_buf_check(html);
}
