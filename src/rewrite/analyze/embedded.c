// Finds the code that a runtime has generated ahead of time, and linked into the program as one
// piece: V8's builtins, in Chromium, Electron and Node.js. The runtime looks return addresses up
// there, and may copy all of it elsewhere.
//
// A stripped file has no name for it. But it has next to no unwind records, and since it has to run
// at any address, it never refers to the file's data. Compiled code does that every few kilobytes.
#include "rewrite/analyze/analyzer.h"

enum {
    LEAST_SIZE = 512 << 10, // V8 has one to three megabytes
    MOST_STRAYS = 8,        // references that are only its tables, decoded as instructions
};

// The number of functions that start below `address`.
static size_t funcs_below(const struct hw_binary *binary, uint64_t address)
{
    return hw_lower_bound(binary->funcs.at, binary->funcs.count, address, address);
}

// How many of the bytes have neither a symbol nor an unwind record.
static uint64_t bare_size(const struct hw_binary *binary, struct hw_range range)
{
    uint64_t size = range.end - range.start, reached = range.start;
    size_t first = HW_MAX(funcs_below(binary, range.start), 1) - 1;
    HW_EACH_OF (func, binary->funcs.at + first, funcs_below(binary, range.end) - first) {
        uint64_t start = HW_MAX(func->address, reached);
        uint64_t end = HW_MIN(func->address + func->size, range.end);
        if (start < end && (func->kind != HW_FUNC_UNNAMED || func->fde != HW_NONE)) {
            size -= end - start;
            reached = end;
        }
    }
    return size;
}

static void freeze_unnamed(struct hw_analyzer *analyzer, struct hw_range range)
{
    const struct hw_binary *binary = analyzer->binary;
    size_t first = HW_MAX(funcs_below(binary, range.start), 1) - 1;
    HW_EACH_OF (func, binary->funcs.at + first, funcs_below(binary, range.end) - first)
        if (func->kind == HW_FUNC_UNNAMED)
            hw_freeze_at(analyzer, func->address, HW_SKIP_GENERATED);
}

static hw_error *add_sites(const struct hw_analyzer *analyzer, const hw_mention_vec *mentions,
                           hw_u32_vec *sites)
{
    HW_EACH (mention, mentions)
        if (!hw_is_code_address(analyzer, mention->target) && mention->target < analyzer->image_end)
            HW_TRY(hw_vec_push(sites, mention->site));
    return NULL;
}

// At a fixed address, any constant may look like one of data.
static hw_error *list_data_sites(const struct hw_analyzer *analyzer,
                                 const struct hw_findings *chunks, size_t count, hw_u32_vec *sites)
{
    HW_TRY(hw_vec_push(sites, (uint32_t)analyzer->code_start));
    HW_EACH_OF (chunk, chunks, count) {
        HW_TRY(add_sites(analyzer, &chunk->values, sites));
        HW_TRY(analyzer->binary->is_pic ? add_sites(analyzer, &chunk->addresses, sites) : NULL);
    }
    HW_TRY(hw_vec_push(sites, (uint32_t)analyzer->code_end));
    return hw_sort_numbers(sites);
}

hw_error *hw_freeze_embedded_code(struct hw_analyzer *analyzer, const struct hw_findings *chunks,
                                  size_t count)
{
    struct hw_range code = {analyzer->code_start, analyzer->code_end};
    if (code.start >= code.end || bare_size(analyzer->binary, code) < LEAST_SIZE)
        return NULL;
    HW_SCOPED(hw_vec_free) hw_u32_vec sites = {0};
    HW_TRY(list_data_sites(analyzer, chunks, count, &sites));
    for (size_t i = 0; i < sites.count; i++) {
        struct hw_range range = {sites.at[i],
                                 sites.at[HW_MIN(i + MOST_STRAYS + 1, sites.count - 1)]};
        if (range.end - range.start >= LEAST_SIZE &&
            bare_size(analyzer->binary, range) >= LEAST_SIZE)
            freeze_unnamed(analyzer, range);
    }
    return NULL;
}
