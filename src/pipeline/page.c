// The page is a fixed template with one JSON document in it: see report/views/page/application.js.
#include "pipeline/page.h"

#include "base/json.h"
#include "report/analysis/footprint.h"
#include "report/figures.h"
#include "report/names/labels.h"
#include "report/views/json_writer.h"

extern const char hw_application_before_data[], hw_application_after_data[];

enum { CELLS = 1536, LEAST_CELL = 64, LISTED_FUNCS = 25, NAME_LIMIT = 100 };

struct description {
    const struct hw_optimized *optimized;
    const struct hw_binary *binary;
    struct hw_labels labels;
    struct hw_json json;
    hw_span_vec before, after; // the blocks that ran, where they were and where they are
};

struct cell {
    uint64_t heat;
    const struct hw_span *top; // the hottest in it
};

struct ranked {
    uint64_t weight, index;
};

static void description_free(struct description *it)
{
    hw_labels_close(&it->labels);
    hw_vec_free(&it->before);
    hw_vec_free(&it->after);
}

static uint64_t heat_of(const struct hw_func_counts *counts, uint32_t block)
{
    return hw_multiply(counts->blocks[block].executed, counts->cfg->blocks[block].insn_count);
}

// The instances of a duplicated block share its heat. A block without any stays where it was.
static hw_error *add_spans(struct description *it, const struct hw_func_counts *counts)
{
    uint64_t address = it->binary->funcs.at[counts->func].address;
    const struct hw_copy *copy = hw_copy_of(&it->optimized->rewritten.map, address);
    size_t copied = copy ? copy->blocks.count : 0;
    HW_SCOPED(hw_vec_free) hw_u32_vec instances = {0};
    HW_TRY(hw_vec_resize(&instances, counts->cfg->block_count));
    for (size_t i = 0; i < copied; i++)
        instances.at[copy->blocks.at[i].block] += copy->blocks.at[i].part == HW_PART_FIRST;
    for (size_t i = 0, next; i < copied; i = next) {
        struct hw_copied_block at = copy->blocks.at[i];
        for (next = i + 1; next < copied && copy->blocks.at[next].part == HW_PART_MORE;)
            next++;
        uint32_t end = next < copied ? copy->blocks.at[next].offset : copy->size;
        uint64_t heat =
            at.part == HW_PART_RARE ? 0 : heat_of(counts, at.block) / instances.at[at.block];
        if (heat && end > at.offset)
            HW_TRY(hw_vec_push(&it->after, {copy->address + at.offset, heat, end - at.offset}));
    }
    for (uint32_t id = 0; id < counts->cfg->block_count; id++) {
        const struct hw_block *block = &counts->cfg->blocks[id];
        struct hw_span span = {address + block->offset, heat_of(counts, id), block->size};
        if (span.heat && span.size)
            HW_TRY(hw_vec_push(&it->before, span));
        if (span.heat && span.size && !instances.at[id])
            HW_TRY(hw_vec_push(&it->after, span));
    }
    return NULL;
}

static void put_name(struct description *it, const char *key, uint32_t func)
{
    hw_json_text(&it->json, key, hw_short_label(&it->labels, func, NAME_LIMIT));
}

// Each cell that ran is: its number, its heat, and the function with the hottest block in it.
static hw_error *put_cells(struct description *it, const char *key, const hw_span_vec *spans,
                           uint64_t start, uint64_t size, uint64_t cell_size)
{
    HW_SCOPED(hw_vec_free)
    HW_VEC(struct cell) cells = {0};
    HW_TRY(hw_vec_resize(&cells, size / cell_size + 1));
    HW_EACH (span, spans) {
        uint64_t at = span->address - start, end = at + span->size;
        for (uint64_t next; at < HW_MIN(end, size); at = next) {
            struct cell *cell = &cells.at[at / cell_size];
            next = HW_MIN((at / cell_size + 1) * cell_size, end);
            hw_add(&cell->heat,
                   (uint64_t)((unsigned __int128)span->heat * (next - at) / span->size));
            cell->top = cell->top && cell->top->heat >= span->heat ? cell->top : span;
        }
    }
    hw_json_open_list(&it->json, key);
    HW_EACH (cell, &cells) {
        if (!cell->heat)
            continue;
        const struct hw_copy *copy = hw_copy_at(&it->optimized->rewritten.map, cell->top->address);
        hw_json_open_list(&it->json, NULL);
        hw_json_number(&it->json, NULL, (uint64_t)(cell - cells.at));
        hw_json_number(&it->json, NULL, cell->heat);
        put_name(it, NULL, copy ? copy->func : hw_func_at(it->binary, cell->top->address));
        hw_json_close_list(&it->json);
    }
    hw_json_close_list(&it->json);
    return NULL;
}

// The old code before and after, and the new code, all at one scale.
static hw_error *put_maps(struct description *it)
{
    const struct hw_address_map *map = &it->optimized->rewritten.map;
    const struct hw_func *last = hw_vec_last(&it->binary->funcs);
    uint64_t start = it->binary->funcs.at[0].address, size = last->address + last->size - start;
    uint64_t new_start = 0, new_size = 0;
    if (map->copies.count) {
        new_start = map->copies.at[0].address;
        new_size = hw_vec_last(&map->copies)->address + hw_vec_last(&map->copies)->size - new_start;
    }
    uint64_t cell_size = hw_align_up(HW_MAX(size, new_size) / CELLS + 1, LEAST_CELL);
    hw_json_number(&it->json, "cell_size", cell_size);
    hw_json_number(&it->json, "old_size", size);
    hw_json_number(&it->json, "new_size", new_size);
    HW_TRY(put_cells(it, "before", &it->before, start, size, cell_size));
    HW_TRY(put_cells(it, "left", &it->after, start, size, cell_size));
    return put_cells(it, "moved", &it->after, new_start, new_size, cell_size);
}

static void put_change(struct hw_json *json, const char *key, uint64_t before, uint64_t after)
{
    hw_json_open_list(json, key);
    hw_json_number(json, NULL, before);
    hw_json_number(json, NULL, after);
    hw_json_close_list(json);
}

static hw_error *put_changes(struct description *it)
{
    const struct hw_rewrite_summary *summary = &it->optimized->summary;
    struct hw_footprint before[HW_FOOTPRINT_COUNT] = {0}, after[HW_FOOTPRINT_COUNT] = {0};
    HW_TRY(hw_footprints_measure(&it->before, before));
    HW_TRY(hw_footprints_measure(&it->after, after));
    const uint64_t *was = before[HW_FOOTPRINT_99].now, *is = after[HW_FOOTPRINT_99].now;
    put_change(&it->json, "cache_lines", was[HW_GRANULE_CACHE_LINE], is[HW_GRANULE_CACHE_LINE]);
    put_change(&it->json, "pages", was[HW_GRANULE_PAGE], is[HW_GRANULE_PAGE]);
    put_change(&it->json, "taken_branches", summary->before.of[HW_DYNO_TAKEN],
               summary->after.of[HW_DYNO_TAKEN]);
    return NULL;
}

// `reason` is null for the functions that were moved.
static void put_fate(struct description *it, uint32_t func, enum hw_skip skip, uint64_t weight)
{
    put_name(it, "name", func);
    hw_json_text(&it->json, "reason", skip ? hw_skip_reason(skip) : NULL);
    hw_json_real(&it->json, "percent", "%.4f", hw_percent(weight, it->optimized->summary.weight));
}

static void put_groups(struct description *it)
{
    hw_json_open_list(&it->json, "groups");
    for (enum hw_skip skip = 0; skip < HW_SKIP_COUNT; skip++) {
        const struct hw_func_group *group = &it->optimized->summary.by_skip[skip];
        if (!group->func_count)
            continue;
        hw_json_open_object(&it->json, NULL);
        hw_json_number(&it->json, "functions", group->func_count);
        put_fate(it, group->heaviest, skip, group->weight);
        hw_json_close_object(&it->json);
    }
    hw_json_close_list(&it->json);
}

static hw_error *put_hottest(struct description *it)
{
    const struct hw_layout *layout = &it->optimized->layout;
    HW_SCOPED(hw_vec_free) HW_VEC(struct ranked) ranked = {0};
    for (size_t i = 0; i < layout->funcs.count; i++)
        HW_TRY(hw_vec_push(&ranked, {layout->funcs.at[i].counts->weight, i}));
    HW_TRY(hw_sort_falling(&ranked, weight));
    hw_json_open_list(&it->json, "hottest");
    HW_EACH_OF (hot, ranked.at, HW_MIN(ranked.count, LISTED_FUNCS)) {
        hw_json_open_object(&it->json, NULL);
        put_fate(it, layout->funcs.at[hot->index].counts->func,
                 it->optimized->rewritten.skips.at[hot->index], hot->weight);
        hw_json_close_object(&it->json);
    }
    hw_json_close_list(&it->json);
    return NULL;
}

static hw_error *describe(const struct hw_optimized *optimized, struct hw_buf *details)
{
    HW_SCOPED(description_free)
    struct description it = {optimized, optimized->target.binary, .json = {details}};
    if (it.binary->funcs.count == 0)
        return NULL;
    HW_TRY(hw_labels_open(&it.labels, it.binary, optimized->target.options.binary.debug_file));
    HW_EACH (func, &optimized->layout.funcs)
        HW_TRY(add_spans(&it, func->counts));
    HW_TRY(hw_sort_by(&it.before, address));
    HW_TRY(hw_sort_by(&it.after, address));

    hw_json_open_object(&it.json, NULL);
    put_groups(&it);
    HW_TRY(put_hottest(&it));
    HW_TRY(put_changes(&it));
    HW_TRY(put_maps(&it));
    hw_json_close_object(&it.json);
    HW_TRY(hw_buf_check(&it.labels.scratch));
    return hw_buf_check(details);
}

void hw_page_describe_file(const struct hw_optimized *optimized, struct hw_buf *details)
{
    HW_AUTO(hw_error_free) hw_error *error = describe(optimized, details);
    if (!error)
        return;
    hw_warn(optimized->target.env, "the page lacks the details of %s: %s",
            optimized->target.binary->path, error->message);
    details->size = 0;
}

static void put_file(const struct hw_file_outcome *file, struct hw_buf *html)
{
    hw_buf_puts(html, "{\"path\":");
    hw_json_string(html, file->path);
    hw_buf_printf(html, ",\"percent\":%.4f,\"refusal\":", file->percent);
    hw_json_string(html, file->refusal ? file->refusal->message : "");
    if (!file->refusal && file->details.size) {
        hw_buf_puts(html, ",\"details\":");
        hw_buf_put(html, file->details.data, file->details.size);
    }
    hw_buf_putc(html, '}');
}

hw_error *hw_page_save(const char *path, const struct hw_optimized_all *all,
                       const struct hw_compare_request *request, const struct hw_race_result *race)
{
    HW_SCOPED(hw_buf_free) struct hw_buf html = {0};
    hw_buf_printf(&html, "%s{\"minor_count\":%zu,\"minor_percent\":%.4f,\"files\":[",
                  hw_application_before_data, all->minor_count, all->minor_percent);
    HW_EACH (file, &all->files) {
        hw_buf_fill(&html, ',', file > all->files.at);
        put_file(file, &html);
    }
    hw_buf_puts(&html, "],\"program\":");
    hw_json_string(&html, request ? request->command[0] : "");
    hw_buf_puts(&html, ",\"comparison\":");
    if (race)
        hw_comparison_write_json(request, race, &html);
    else
        hw_buf_puts(&html, "null");
    hw_buf_printf(&html, "}%s", hw_application_after_data);
    return hw_output_save(path, &html);
}
