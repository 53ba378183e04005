// Cuts the code into functions as BOLT does. A symbol of any type starts one unless it lies inside
// the one before. PLT entries and unwind records that no symbol covers add more. Each function then
// owns the bytes up to whatever comes next.
#include "program/internal.h"

static bool holds(const struct hw_func *func, uint64_t address)
{
    return address - func->address < func->size;
}

// Whether a symbol is a label that belongs to `func`, and not the start of something else.
static bool is_internal(const struct hw_func *func, const struct hw_symbol *symbol)
{
    if (symbol->section != func->section)
        return false;
    return (symbol->size == 0 && holds(func, symbol->address)) ||
           (symbol->is_local && symbol->type == STT_NOTYPE);
}

static bool is_in_code(const struct hw_binary *binary, const struct hw_symbol *symbol)
{
    const struct hw_section *section = &binary->sections.at[symbol->section];
    return hw_section_is_code(section) && symbol->address < section->address + section->size &&
           symbol->size < INT32_MAX;
}

static bool starts_function(const struct hw_func *previous, const struct hw_symbol *symbol)
{
    if (!previous)
        return true;
    if (symbol->address == previous->address || holds(previous, symbol->address))
        return false;
    return symbol->type == STT_FUNC || previous->size > 0 || !is_internal(previous, symbol);
}

// Takes the function's size from its FDE where that is larger. `*next_fde` only moves forward.
static void consult_fdes(const struct hw_binary *binary, size_t *next_fde, struct hw_func *func)
{
    const struct hw_fde *fdes = binary->fdes.at;
    while (*next_fde < binary->fdes.count && fdes[*next_fde].address < func->address)
        ++*next_fde;
    if (*next_fde == binary->fdes.count)
        return;
    if (fdes[*next_fde].address == func->address) {
        func->fde = (uint32_t)*next_fde;
        func->size = HW_MAX(func->size, fdes[*next_fde].size);
    } else if (*next_fde &&
               func->address - fdes[*next_fde - 1].address < fdes[*next_fde - 1].size) {
        func->overlaps = true;
    }
}

static hw_error *add_symbol_funcs(struct hw_binary *binary)
{
    size_t next_fde = 0;
    HW_TRY(hw_vec_reserve(&binary->funcs, binary->fdes.count + binary->fdes.count / 8));
    HW_EACH (symbol, &binary->symbols) {
        if (!is_in_code(binary, symbol))
            continue;
        struct hw_func *previous = binary->funcs.count ? hw_vec_last(&binary->funcs) : NULL;
        if (starts_function(previous, symbol)) {
            struct hw_func func =
                hw_func_new(HW_FUNC_SYMBOL, symbol->address, symbol->name, symbol->section);
            func.number = (uint32_t)binary->funcs.count + 1;
            func.size = (uint32_t)symbol->size;
            func.symbol = (uint32_t)(symbol - binary->symbols.at);
            consult_fdes(binary, &next_fde, &func);
            HW_TRY(hw_vec_push(&binary->funcs, func));
        } else if (symbol->type == STT_FUNC && symbol->address == previous->address) {
            previous->size = HW_MAX(previous->size, (uint32_t)symbol->size);
        } else if (symbol->type == STT_FUNC) {
            HW_TRY(hw_vec_push(&binary->marks, {symbol->address, HW_MARK_SYMBOL}));
        }
    }
    return NULL;
}

// Numbers the functions that `append` finds, and merges them in among the others.
static hw_error *add_funcs(struct hw_binary *binary, hw_error *(*append)(struct hw_binary *))
{
    size_t known = binary->funcs.count;
    HW_TRY(append(binary));
    struct hw_func *funcs = binary->funcs.at;
    HW_SCOPED(hw_vec_free) HW_VEC(struct hw_func) added = {0};
    for (size_t i = known; i < binary->funcs.count; i++) {
        funcs[i].number = (uint32_t)i + 1;
        HW_TRY(hw_vec_push(&added, funcs[i]));
    }
    HW_TRY(hw_sort_by(&added, address));
    for (size_t end = binary->funcs.count; added.count;) {
        bool is_old = known && funcs[known - 1].address > hw_vec_last(&added)->address;
        funcs[--end] = is_old ? funcs[--known] : added.at[--added.count];
    }
    return NULL;
}

static hw_error *add_unnamed_funcs(struct hw_binary *binary)
{
    size_t known = binary->funcs.count, next = 0;
    uint64_t covered = 0;
    HW_EACH (fde, &binary->fdes) {
        for (; next < known && binary->funcs.at[next].address <= fde->address; next++)
            covered = binary->funcs.at[next].address + HW_MAX(binary->funcs.at[next].size, 1);
        const struct hw_section *section =
            fde->address < covered ? NULL : hw_section_at(binary, fde->address);
        if (!section || !hw_section_is_code(section))
            continue;
        struct hw_func func = hw_func_new(HW_FUNC_UNNAMED, fde->address, "",
                                          (uint16_t)(section - binary->sections.at));
        func.size = fde->size;
        func.fde = (uint32_t)(fde - binary->fdes.at);
        covered = fde->address + fde->size;
        HW_TRY(hw_vec_push(&binary->funcs, func));
    }
    return NULL;
}

// Lowers `*end` to the first symbol above the function's start that is not its own, and marks those
// before it as entry points. `*next_symbol` only moves forward.
static hw_error *visit_inner_symbols(struct hw_binary *binary, const struct hw_func *func,
                                     size_t *next_symbol, uint64_t *end)
{
    for (; *next_symbol < binary->symbols.count; ++*next_symbol) {
        const struct hw_symbol *symbol = &binary->symbols.at[*next_symbol];
        if (symbol->address >= *end)
            break;
        if (symbol->address <= func->address ||
            (symbol->type == STT_FUNC && holds(func, symbol->address)))
            continue;
        if (!is_internal(func, symbol))
            *end = symbol->address;
        else if (symbol->name[0] && !hw_starts_with(symbol->name, ".L"))
            HW_TRY(hw_vec_push(&binary->marks, {symbol->address, HW_MARK_SYMBOL}));
    }
    return NULL;
}

static hw_error *set_sizes(struct hw_binary *binary)
{
    size_t next_symbol = 0;
    HW_EACH (func, &binary->funcs) {
        const struct hw_section *section = &binary->sections.at[func->section];
        uint64_t room = HW_MIN(section->address + section->size - func->address, INT32_MAX);
        uint64_t end = func->address + room;
        if (func != hw_vec_last(&binary->funcs))
            end = HW_MIN(end, func[1].address);
        HW_TRY(visit_inner_symbols(binary, func, &next_symbol, &end));
        func->max_size = (uint32_t)(end - func->address);
        func->size = (uint32_t)HW_MIN(func->size, room);
        if (func->max_size < func->size) {
            func->max_size = func->size;
            func->overlaps = true;
        } else if (func->size == 0 && !func->overlaps) {
            func->size = func->max_size;
        }
    }
    return NULL;
}

static hw_error *index_funcs(struct hw_binary *binary)
{
    struct hw_func_index *index = &binary->private->func_index;
    if (binary->funcs.count == 0)
        return NULL;
    const struct hw_func *last = hw_vec_last(&binary->funcs);
    index->base = binary->funcs.at[0].address;
    uint64_t span = last->address + last->max_size - index->base;
    while (span >> index->shift > binary->funcs.count)
        index->shift++;
    HW_TRY(hw_vec_resize(&index->before_bucket, (span >> index->shift) + 2));
    HW_TRY(hw_vec_reserve(&index->spans, binary->funcs.count));
    HW_EACH (func, &binary->funcs) {
        index->spans.at[index->spans.count++] =
            (struct hw_func_span){func->address, func->size, func->max_size};
        index->before_bucket.at[((func->address - index->base) >> index->shift) + 1]++;
    }
    for (size_t i = 1; i < index->before_bucket.count; i++)
        index->before_bucket.at[i] += index->before_bucket.at[i - 1];
    return NULL;
}

// The last function that starts at or before `address`; HW_NONE if that is far from all.
static inline uint32_t func_before(const struct hw_func_index *index, uint64_t address)
{
    uint64_t bucket = (address - index->base) >> index->shift;
    if (address < index->base || bucket >= index->before_bucket.count ||
        bucket + 1 == index->before_bucket.count)
        return HW_NONE;
    uint32_t before = index->before_bucket.at[bucket],
             within = index->before_bucket.at[bucket + 1] - before;
    return before + (uint32_t)hw_rank(index->spans.at + before, within, start, address) - 1;
}

uint32_t hw_func_at(const struct hw_binary *binary, uint64_t address)
{
    const struct hw_func_index *index = &binary->private->func_index;
    uint32_t func = func_before(index, address);
    if (func == HW_NONE)
        return HW_NONE;
    uint64_t offset = address - index->spans.at[func].start;
    return offset == 0 || offset < index->spans.at[func].max_size ? func : HW_NONE;
}

uint32_t hw_func_holding(const struct hw_binary *binary, uint64_t address)
{
    const struct hw_func_index *index = &binary->private->func_index;
    uint32_t func = func_before(index, address);
    return func != HW_NONE && address - index->spans.at[func].start < index->spans.at[func].size
               ? func
               : HW_NONE;
}

hw_error *hw_find_funcs(struct hw_binary *binary)
{
    HW_TRY(add_symbol_funcs(binary));
    HW_TRY(add_funcs(binary, hw_add_plt_funcs));
    HW_TRY(add_funcs(binary, add_unnamed_funcs));
    if (binary->is_stripped) {
        HW_TRY(add_funcs(binary, hw_add_exported_funcs));
        HW_TRY(add_funcs(binary, hw_add_called_funcs));
    }
    HW_TRY(set_sizes(binary));
    HW_TRY(index_funcs(binary));
    return hw_link_fragments(binary);
}
