// Jump tables. No bounds check is analysed: a table goes on for as long as its entries lead into
// its function, or until the next table.
#include "program/cfg/draft.h"

static size_t entry_size(bool is_relative)
{
    return is_relative ? 4 : 8;
}

static uint64_t read_entry(struct hw_code table, bool is_relative, size_t index)
{
    const uint8_t *entry = table.bytes + index * entry_size(is_relative);
    return is_relative ? table.address + (int32_t)hw_load32(entry) : hw_load64(entry);
}

uint64_t hw_table_target(const struct hw_binary *binary, const struct hw_table *table,
                         uint32_t index)
{
    return read_entry(hw_binary_bytes(binary, table->address), table->is_relative, index);
}

// Which of `func`, its parent and its fragments holds `address`, or HW_NONE.
static uint32_t relative_holding(const struct hw_binary *binary, uint32_t func, uint64_t address)
{
    const struct hw_func *funcs = binary->funcs.at;
    uint32_t id = funcs[func].parent == HW_NONE ? func : funcs[func].parent;
    while (id != HW_NONE && address - funcs[id].address >= funcs[id].size)
        id = funcs[id].next_fragment;
    return id;
}

// The start may be a function pointer, and the end stands for an unreachable case. Either is a
// valid entry, but proves nothing.
static bool is_special(const struct hw_func *func, uint64_t target)
{
    return target == func->address || target == func->address + func->size;
}

static size_t size_within_symbol(const struct hw_binary *binary, struct hw_code table)
{
    const struct hw_symbol *symbol = hw_symbol_before(binary, table.address);
    bool is_sized = symbol && symbol->address == table.address && symbol->size;
    return is_sized ? HW_MIN(symbol->size, table.size) : table.size;
}

bool hw_is_table(const struct hw_binary *binary, uint32_t func, uint64_t address, bool is_relative)
{
    struct hw_code table = hw_binary_bytes(binary, address);
    bool has_ordinary = false;
    for (size_t i = 0; i < table.size / entry_size(is_relative); i++) {
        uint64_t target = read_entry(table, is_relative, i);
        if (!is_special(&binary->funcs.at[func], target)) {
            if (relative_holding(binary, func, target) == HW_NONE)
                break;
            has_ordinary = true;
        }
        if (has_ordinary && i > 0)
            return !(hw_section_at(binary, address)->header->sh_flags & SHF_EXECINSTR) &&
                   i < size_within_symbol(binary, table) / entry_size(is_relative);
    }
    return false;
}

// Marks the target of one entry. Returns false if the table has ended before it.
static bool add_case(struct hw_cfg_builder *builder, struct hw_draft *owner, uint64_t target,
                     bool is_shared)
{
    if (is_special(owner->func, target))
        return true;
    uint32_t func = relative_holding(builder->binary, owner->id, target);
    if (func == HW_NONE)
        return false;
    struct hw_draft *draft = builder->draft_of[func];
    if (draft->is_broken)
        return true;
    uint64_t offset = target - draft->func->address;
    if (!hw_bit(draft->starts, offset))
        return false;
    hw_bit_set(draft->cases, offset);
    hw_bit_set(draft->labels, offset);
    if (draft != owner || is_shared) {
        hw_draft_add_entry(draft, offset);
        draft->is_simple = owner->is_simple = false;
    }
    return true;
}

static void read_table(struct hw_cfg_builder *builder, struct hw_table *table, uint64_t next_table,
                       bool is_shared)
{
    struct hw_draft *owner = builder->draft_of[table->func];
    struct hw_code bytes = hw_binary_bytes(builder->binary, table->address);
    size_t size = HW_MIN(size_within_symbol(builder->binary, bytes), next_table - table->address);
    while (!owner->is_broken && table->entry_count < size / entry_size(table->is_relative) &&
           add_case(builder, owner, read_entry(bytes, table->is_relative, table->entry_count),
                    is_shared))
        table->entry_count++;
}

static bool is_repeated_table(void *kept, const void *repeat)
{
    const struct hw_table *a = kept, *b = repeat;
    return a->address == b->address && a->func == b->func;
}

hw_error *hw_read_tables(struct hw_cfg_builder *builder)
{
    HW_EACH_OF (worker, builder->workers, builder->worker_count)
        HW_TRY(hw_vec_append(&builder->tables, worker->tables.at, worker->tables.count));
    HW_TRY(hw_sort_by(&builder->tables, func));
    HW_TRY(hw_sort_by(&builder->tables, address));
    hw_fold(&builder->tables, is_repeated_table);

    struct hw_table *tables = builder->tables.at;
    for (size_t first = 0, end, count = builder->tables.count; first < count; first = end) {
        end = hw_rank(tables, count, address, tables[first].address);
        for (size_t i = first; i < end; i++)
            read_table(builder, &tables[i], end < count ? tables[end].address : UINT64_MAX,
                       end - first > 1);
    }
    return NULL;
}
