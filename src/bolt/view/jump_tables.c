// Indirect jumps as BOLT understands them. It analyses no bounds check: a table goes on for as long
// as its entries lead into its function, or until the next table that it knows of.
#include "bolt/view/projection.h"

// Jumps that share a table each have an edge to every case. BOLT itself hardly gets this far.
enum { MOST_EDGES = 1 << 23 };

static size_t entry_size(bool is_relative)
{
    return is_relative ? 4 : 8;
}

static uint64_t read_entry(struct hw_code table, bool is_relative, size_t index)
{
    const uint8_t *entry = table.bytes + index * entry_size(is_relative);
    return is_relative ? table.address + (int32_t)hw_load32(entry) : hw_load64(entry);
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

bool hw_passes_for_table(const struct hw_binary *binary, uint32_t func, uint64_t address,
                         bool is_relative)
{
    struct hw_code table = hw_binary_bytes(binary, address);
    bool has_ordinary = false;
    for (size_t i = 0; i < table.size / entry_size(is_relative); i++) {
        uint64_t target = read_entry(table, is_relative, i);
        if (!is_special(&binary->funcs.at[func], target)) {
            if (hw_fragment_holding(binary, func, target) == HW_NONE)
                break;
            has_ordinary = true;
        }
        if (has_ordinary && i > 0)
            return !(hw_section_at(binary, address)->header->sh_flags & SHF_EXECINSTR) &&
                   i < size_within_symbol(binary, table) / entry_size(is_relative);
    }
    return false;
}

// A jump through a constant pointer into the function itself becomes a direct one.
static enum hw_exit follow_slot(const struct hw_binary *binary, struct hw_projected *func,
                                struct hw_jump_guess *guess)
{
    struct hw_code pointer = hw_binary_bytes(binary, guess->dispatch.address);
    if (hw_section_at(binary, pointer.address)->header->sh_flags & SHF_WRITE || pointer.size < 8)
        return HW_EXIT_INDIRECT_JUMP;
    uint64_t offset = hw_load64(pointer.bytes) - func->func->address;
    if (offset >= func->func->size)
        return HW_EXIT_INDIRECT_TAIL_CALL;
    hw_add_entry(func, guess->target = (uint32_t)offset);
    return HW_EXIT_JUMP;
}

static enum hw_exit guess_exit(const struct hw_binary *binary, struct hw_projected *func,
                               struct hw_jump_guess *guess)
{
    const struct hw_dispatch *dispatch = &guess->dispatch;
    const struct hw_section *section = hw_section_at(binary, dispatch->address);
    if (dispatch->kind == HW_DISPATCH_UNKNOWN || !section)
        return HW_EXIT_INDIRECT_JUMP;
    if (!section->data)
        return HW_EXIT_INDIRECT_TAIL_CALL;
    if (dispatch->kind == HW_DISPATCH_SLOT)
        return follow_slot(binary, func, guess);
    bool is_relative = hw_passes_for_table(binary, func->truth->func, dispatch->address, true);
    if (is_relative || dispatch->kind == HW_DISPATCH_RELATIVE)
        return is_relative && dispatch->kind == HW_DISPATCH_RELATIVE ? HW_EXIT_TABLE
                                                                     : HW_EXIT_INDIRECT_JUMP;
    return hw_passes_for_table(binary, func->truth->func, dispatch->address, false)
               ? HW_EXIT_TABLE
               : HW_EXIT_INDIRECT_TAIL_CALL;
}

hw_error *hw_guess_jumps(const struct hw_binary *binary, struct hw_projection_worker *worker,
                         struct hw_projected *func)
{
    const struct hw_disassembly *code = func->truth->disassembly;
    const struct hw_bolt_cpu *cpu = hw_bolt_cpu_of(binary->arch);
    struct hw_jump_guess *guess = func->guesses =
        HW_NEED(hw_arena_new(&worker->labels, struct hw_jump_guess, code->indirect_jump_count));
    HW_EACH_OF (transfer, code->transfers, code->indirect_jump_count ? code->transfer_count : 0) {
        if (transfer->flow != HW_FLOW_INDIRECT_JUMP)
            continue;
        if (cpu->find_dispatch)
            guess->dispatch = cpu->find_dispatch(hw_func_code(binary, code->func), code->starts,
                                                 transfer->offset);
        guess->exit = guess_exit(binary, func, guess);
        if (guess->exit == HW_EXIT_TABLE)
            HW_TRY(hw_vec_push(&worker->tables,
                               {guess->dispatch.address, code->func,
                                .is_relative = guess->dispatch.kind == HW_DISPATCH_RELATIVE}));
        guess++;
    }
    // With relocations, BOLT takes any data that reads as a relative table for one.
    HW_EACH_OF (operand, code->operands,
                binary->has_relocs && cpu->find_dispatch ? code->operand_count : 0)
        if (hw_passes_for_table(binary, code->func, operand->target, true))
            HW_TRY(
                hw_vec_push(&worker->tables, {operand->target, code->func, .is_relative = true}));
    return NULL;
}

// Labels the target of one entry. Returns false if the table has ended before it.
static bool add_case(const struct hw_projection *projection, struct hw_projected *owner,
                     uint64_t target, bool is_shared)
{
    if (is_special(owner->func, target))
        return true;
    uint32_t id = hw_fragment_holding(projection->binary, owner->truth->func, target);
    if (id == HW_NONE)
        return false;
    struct hw_projected *holder = projection->of[id];
    if (holder->is_broken)
        return true;
    uint64_t offset = target - holder->func->address;
    if (!hw_bit(holder->truth->starts, offset))
        return false;
    hw_add_label(&holder->labels, holder->labels.address_taken, offset);
    if (holder != owner || is_shared) {
        hw_add_entry(holder, offset);
        holder->bolt->is_simple = owner->bolt->is_simple = false;
    }
    return true;
}

static void read_table(const struct hw_projection *projection, struct hw_bolt_table *table,
                       uint64_t next_table, bool is_shared)
{
    struct hw_projected *owner = projection->of[table->func];
    struct hw_code bytes = hw_binary_bytes(projection->binary, table->address);
    size_t size =
        HW_MIN(size_within_symbol(projection->binary, bytes), next_table - table->address);
    while (!owner->is_broken && table->entry_count < size / entry_size(table->is_relative) &&
           add_case(projection, owner, read_entry(bytes, table->is_relative, table->entry_count),
                    is_shared))
        table->entry_count++;
}

static bool is_repeated_table(const struct hw_bolt_table *a, const struct hw_bolt_table *b)
{
    return a->address == b->address && a->func == b->func;
}

hw_error *hw_read_bolt_tables(struct hw_projection *projection)
{
    HW_EACH_OF (worker, projection->workers, projection->worker_count)
        HW_TRY(hw_vec_append(&projection->tables, worker->tables.at, worker->tables.count));
    HW_TRY(hw_sort_by(&projection->tables, func));
    HW_TRY(hw_sort_by(&projection->tables, address));
    hw_fold(&projection->tables, is_repeated_table);

    struct hw_bolt_table *tables = projection->tables.at;
    for (size_t first = 0, end, count = projection->tables.count; first < count; first = end) {
        end = hw_rank(tables, count, address, tables[first].address);
        for (size_t i = first; i < end; i++)
            read_table(projection, &tables[i], end < count ? tables[end].address : UINT64_MAX,
                       end - first > 1);
    }
    return NULL;
}

static hw_error *follow_table(const struct hw_projection *projection,
                              struct hw_projection_worker *worker, const struct hw_projected *func,
                              struct hw_jump_table *used, struct hw_jump *jump)
{
    const struct hw_bolt_table *table =
        projection->tables.at +
        hw_lower_bound(projection->tables.at, projection->tables.count, address, used->address);
    while (table->func != func->truth->func)
        table++;
    used->entry_count = table->entry_count;
    used->is_relative = table->is_relative;
    struct hw_code bytes = hw_binary_bytes(projection->binary, table->address);
    worker->targets.count = 0;
    for (uint32_t i = 0; i < table->entry_count; i++) {
        uint64_t offset = read_entry(bytes, table->is_relative, i) - func->func->address;
        if (offset < func->func->size)
            HW_TRY(hw_vec_push(&worker->targets, (uint32_t)offset));
    }
    HW_TRY(hw_sort_distinct(&worker->targets));
    jump->targets = HW_NEED(hw_arena_copy_vec(&worker->scratch, &worker->targets));
    jump->target_count = (uint32_t)worker->targets.count;
    return NULL;
}

// BOLT checks its guesses once it has blocks, and stops at the first jump that it cannot explain.
hw_error *hw_decide_jumps(const struct hw_projection *projection,
                          struct hw_projection_worker *worker, struct hw_projected *func,
                          struct hw_jump *jumps)
{
    const struct hw_disassembly *code = func->truth->disassembly;
    struct hw_cfg *cfg = &func->bolt->cfg;
    struct hw_jump_table *tables =
        HW_NEED(hw_arena_new(&worker->results, struct hw_jump_table, code->indirect_jump_count));
    cfg->tables = tables;
    cfg->table_count = 0;
    const struct hw_jump_guess *guess = func->guesses;
    bool gave_up = false;
    size_t edge_count = 0;
    HW_EACH_OF (transfer, code->transfers, code->indirect_jump_count ? code->transfer_count : 0) {
        if (transfer->flow != HW_FLOW_INDIRECT_JUMP)
            continue;
        uint32_t start = hw_block_start(&func->labels, code, transfer);
        bool is_only_block = start == 0 && transfer->offset + transfer->size == code->end;
        *jumps = (struct hw_jump){guess->exit, guess->exit == HW_EXIT_JUMP, &guess->target};
        if (guess->exit == HW_EXIT_TABLE && edge_count > MOST_EDGES) {
            jumps->exit = HW_EXIT_INDIRECT_JUMP;
            gave_up = true;
        } else if (guess->exit == HW_EXIT_TABLE) {
            tables[cfg->table_count].address = guess->dispatch.address;
            HW_TRY(follow_table(projection, worker, func, &tables[cfg->table_count++], jumps));
            edge_count += tables[cfg->table_count - 1].entry_count;
        }
        if (guess->exit != HW_EXIT_INDIRECT_JUMP)
            gave_up |= guess->dispatch.start < start;
        else if (is_only_block || (!gave_up && transfer->after_pop > start))
            jumps->exit = HW_EXIT_INDIRECT_TAIL_CALL;
        else
            gave_up = true;
        guess++;
        jumps++;
    }
    func->bolt->is_simple &= !gave_up;
    return NULL;
}

// The function whose table BOLT would read on into, or HW_NONE.
static uint32_t overrun_owner(const struct hw_binary *binary, const struct hw_cfg *cfg,
                              const struct hw_jump_table *table)
{
    struct hw_code bytes = hw_binary_bytes(binary, table->address);
    if (!table->is_relative || bytes.size / 4 <= table->entry_count)
        return HW_NONE;
    const struct hw_func *func = &binary->funcs.at[cfg->func];
    uint64_t target = read_entry(bytes, true, table->entry_count), offset = target - func->address;
    bool passes =
        offset < func->size
            ? hw_bit(cfg->starts, offset)
            : is_special(func, target) || hw_fragment_holding(binary, cfg->func, target) != HW_NONE;
    return passes ? hw_other_table_owner(binary, cfg->func,
                                         table->address + 4 * (uint64_t)table->entry_count)
                  : HW_NONE;
}

hw_error *hw_add_table_neighbours(struct hw_cfgs *cfgs, hw_u32_vec *funcs, const struct hw_env *env)
{
    HW_AUTO(free)
    uint64_t *is_in = HW_NEED(calloc(hw_bit_words(cfgs->binary->funcs.count), sizeof *is_in));
    HW_EACH (func, funcs)
        hw_bit_set(is_in, *func);
    for (size_t next = 0; next < funcs->count;) {
        HW_TRY(hw_cfgs_build(cfgs, funcs->at + next, funcs->count - next, env));
        for (size_t end = funcs->count; next < end; next++) {
            const struct hw_cfg *cfg = cfgs->by_func[funcs->at[next]];
            HW_EACH_OF (table, cfg->tables, cfg->table_count) {
                uint32_t owner = overrun_owner(cfgs->binary, cfg, table);
                if (owner != HW_NONE && !hw_bit(is_in, owner)) {
                    hw_bit_set(is_in, owner);
                    HW_TRY(hw_vec_push(funcs, owner));
                }
            }
        }
    }
    return hw_sort_numbers(funcs);
}
