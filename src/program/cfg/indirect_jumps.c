// Finds where each indirect jump of a function leads.
//
// A jump that is traced to a table leads to its entries. If only the table's register is known, it
// may be using any table whose address the function puts there. Any other jump is a computed goto
// if the function takes the addresses of labels, and leads to all of those.
#include "program/cfg/builder.h"

// Every goto has an edge to every label. Past this many, the remaining jumps get none.
enum { MOST_EDGES = 1 << 20 };

// A table that the function has the address of.
struct candidate {
    struct hw_table_access table;
    uint32_t entry_count;
    bool is_claimed; // a jump was traced to it
};

struct resolver {
    const struct hw_cfg_builder *builder;
    struct hw_pending *func;
    struct hw_code code;
    struct hw_arena *scratch;
    hw_u64_vec referred;   // what the operands of all its fragments point at, sorted
    hw_u32_vec neighbours; // the functions without a name that it branches to, sorted
    HW_VEC(struct candidate) candidates;
    bool has_candidates;
    hw_u32_vec lengths;      // of the tables that have been tried
    struct hw_map length_of; // from their address and kind to an index of `lengths`
    HW_VEC(struct hw_jump_table) tables;
    hw_u32_vec targets; // of the jump at hand
    size_t edge_count;
};

static void resolver_free(struct resolver *resolver)
{
    hw_vec_free(&resolver->referred);
    hw_vec_free(&resolver->neighbours);
    hw_vec_free(&resolver->candidates);
    hw_vec_free(&resolver->lengths);
    hw_map_free(&resolver->length_of);
    hw_vec_free(&resolver->tables);
    hw_vec_free(&resolver->targets);
}

// What was last found out about another function.
struct other_func {
    uint32_t first_fragment; // HW_NONE at first
    uint64_t next_table;     // the lowest address that it refers to, from the one asked about on
};

static uint64_t next_operand(const struct hw_binary *binary, uint32_t func, uint64_t address)
{
    uint64_t lowest = UINT64_MAX;
    HW_EACH_FRAGMENT (id, binary, func) {
        struct hw_code code = hw_func_code(binary, id);
        struct hw_insn insn;
        for (size_t at = 0; at < code.size && binary->arch->decode(code.bytes + at, code.size - at,
                                                                   code.address + at, &insn);
             at += insn.size)
            if (insn.flags & HW_INSN_REFERS && insn.target >= address)
                lowest = HW_MIN(lowest, insn.target);
    }
    return lowest;
}

// If a table starts at `address`, its first entry tells whose it is. Addresses must ascend.
static bool starts_other_table(const struct hw_binary *binary, uint32_t func, uint64_t address,
                               uint64_t first_target, struct other_func *other)
{
    const struct hw_func *own = &binary->funcs.at[func];
    uint32_t holder =
        first_target - own->address < own->size ? HW_NONE : hw_func_holding(binary, first_target);
    if (holder == HW_NONE ||
        (holder = hw_first_fragment(binary, holder)) == hw_first_fragment(binary, func))
        return false;
    if (holder != other->first_fragment || other->next_table < address)
        *other = (struct other_func){holder, next_operand(binary, holder, address)};
    return other->next_table == address;
}

uint32_t hw_other_table_owner(const struct hw_binary *binary, uint32_t func, uint64_t address)
{
    struct hw_code entry = hw_binary_bytes(binary, address);
    struct other_func other = {HW_NONE};
    bool is_other =
        entry.size >= 4 && starts_other_table(binary, func, address,
                                              address + (int32_t)hw_load32(entry.bytes), &other);
    return is_other ? other.first_fragment : HW_NONE;
}

// The fragment that has an instruction at `target`, or NULL.
static struct hw_pending *holder_of(const struct resolver *resolver, uint64_t target)
{
    const struct hw_binary *binary = resolver->builder->binary;
    uint32_t id = hw_fragment_holding(binary, resolver->func->cfg->func, target);
    struct hw_pending *holder = id == HW_NONE ? NULL : resolver->builder->pending_of[id];
    return holder && hw_bit(holder->code->starts, target - binary->funcs.at[id].address) ? holder
                                                                                         : NULL;
}

// The end of the function stands for a case that cannot happen. Without symbols, a branch to a
// .cold part is all that tells of it.
static bool leads_elsewhere(const struct resolver *resolver, uint64_t target)
{
    return target == resolver->code.address + resolver->code.size ||
           (resolver->neighbours.count &&
            hw_sorted_has(&resolver->neighbours,
                          hw_func_holding(resolver->builder->binary, target)));
}

// The most entries that fit before the next object.
static size_t room_for_entries(const struct resolver *resolver, const struct hw_table_access *table)
{
    const struct hw_binary *binary = resolver->builder->binary;
    size_t size = hw_binary_bytes(binary, table->address).size;
    if (table->limit != UINT32_MAX)
        return HW_MIN(table->limit, size / table->entry_size);
    const struct hw_symbol *symbol = hw_symbol_before(binary, table->address);
    if (symbol && symbol->address == table->address && symbol->size)
        size = HW_MIN(size, symbol->size);
    size_t next =
        hw_rank_sized(resolver->referred.at, resolver->referred.count, 8, 0, 8, table->address);
    if (next < resolver->referred.count)
        size = HW_MIN(size, resolver->referred.at[next] - table->address);
    return size / table->entry_size;
}

// Returns 0 unless the table leads past the start of the function or one of its fragments.
static uint32_t count_entries(const struct resolver *resolver, const struct hw_table_access *table)
{
    const struct hw_binary *binary = resolver->builder->binary;
    const uint8_t *entries = hw_binary_bytes(binary, table->address).bytes;
    bool is_bounded = table->limit != UINT32_MAX, has_case = false;
    struct other_func other = {HW_NONE};
    uint32_t count = 0;
    for (size_t room = room_for_entries(resolver, table); count < room; count++) {
        uint64_t target = hw_table_target(table, entries, count);
        bool is_own = holder_of(resolver, target);
        if (!is_bounded && !is_own && !leads_elsewhere(resolver, target))
            break;
        if (!is_bounded && count && table->base &&
            starts_other_table(binary, resolver->func->cfg->func,
                               table->address + 4 * (uint64_t)count, target + 4 * (uint64_t)count,
                               &other))
            break;
        has_case |= is_own && target != resolver->code.address;
    }
    return has_case ? count : 0;
}

// Labels the table's targets, and adds those in the function itself to the jump's.
static hw_error *use_table(struct resolver *resolver, const struct hw_table_access *table,
                           uint32_t entry_count, uint32_t jump, bool is_guess)
{
    const struct hw_binary *binary = resolver->builder->binary;
    const uint8_t *entries = hw_binary_bytes(binary, table->address).bytes;
    for (uint32_t i = 0; i < entry_count; i++) {
        uint64_t target = hw_table_target(table, entries, i);
        struct hw_pending *holder = holder_of(resolver, target);
        if (!holder)
            continue;
        uint32_t offset = (uint32_t)(target - binary->funcs.at[holder->cfg->func].address);
        struct hw_labels *labels = &holder->labels;
        hw_add_label(labels,
                     holder != resolver->func   ? labels->entries
                     : is_guess && !table->base ? labels->address_taken
                                                : labels->all,
                     offset);
        if (holder == resolver->func)
            HW_TRY(hw_vec_push(&resolver->targets, offset));
    }
    struct hw_jump_table used = hw_jump_table_of(table, entry_count);
    used.block = jump;
    used.is_guess = is_guess;
    return hw_vec_push(&resolver->tables, used);
}

static hw_error *end_jump(struct resolver *resolver, struct hw_jump *jump)
{
    HW_TRY(hw_sort_distinct(&resolver->targets));
    *jump = (struct hw_jump){HW_EXIT_TABLE, (uint32_t)resolver->targets.count,
                             HW_NEED(hw_arena_copy_vec(resolver->scratch, &resolver->targets))};
    resolver->edge_count += resolver->targets.count;
    resolver->targets.count = 0;
    return NULL;
}

static hw_error *study_surroundings(struct resolver *resolver)
{
    const struct hw_binary *binary = resolver->builder->binary;
    const struct hw_disassembly *own = resolver->func->code;
    HW_EACH_FRAGMENT (id, binary, own->func) {
        const struct hw_disassembly *code = resolver->builder->pending_of[id]->code;
        HW_EACH_OF (operand, code->operands, code->operand_count)
            HW_TRY(hw_vec_push(&resolver->referred, operand->target));
    }
    HW_EACH_OF (transfer, own->transfers, binary->is_stripped ? own->transfer_count : 0) {
        bool branches = transfer->flow == HW_FLOW_BRANCH || transfer->flow == HW_FLOW_JUMP;
        uint32_t to = branches && transfer->target - resolver->code.address >= resolver->code.size
                          ? hw_func_holding(binary, transfer->target)
                          : HW_NONE;
        if (to != HW_NONE)
            HW_TRY(hw_vec_push(&resolver->neighbours, to));
    }
    HW_TRY(hw_sort_distinct(&resolver->neighbours));
    return hw_sort_distinct(&resolver->referred);
}

static hw_error *add_candidate(struct resolver *resolver, struct hw_table_access table)
{
    // An interpreter names its table in every handler.
    uint32_t index = (uint32_t)resolver->lengths.count;
    HW_TRY(hw_map_add(&resolver->length_of, 2 * table.address + (table.base != 0), &index));
    if (index == resolver->lengths.count)
        HW_TRY(hw_vec_push(&resolver->lengths, count_entries(resolver, &table)));
    uint32_t length = resolver->lengths.at[index];
    return length < 2 ? NULL : hw_vec_push(&resolver->candidates, {table, length});
}

static bool fold_candidate(struct candidate *kept, const struct candidate *candidate)
{
    if (kept->table.address != candidate->table.address)
        return false;
    kept->table.registers |= candidate->table.registers;
    return true;
}

// Code at a fixed address has a table's address as the last four bytes of an instruction.
static hw_error *find_absolute_candidates(struct resolver *resolver,
                                          const struct hw_disassembly *code)
{
    const struct hw_binary *binary = resolver->builder->binary;
    const uint8_t *bytes = hw_func_code(binary, code->func).bytes;
    for (size_t start = 0, end; start < code->end; start = end) {
        end = hw_bit_next(code->starts, start + 1, code->end);
        uint64_t at = end - start > 4 ? hw_load32(bytes + end - 4) : 0;
        if (at && at % 8 == 0)
            HW_TRY(add_candidate(resolver, (struct hw_table_access){at, 0, 0, UINT32_MAX, 8}));
    }
    return NULL;
}

static hw_error *find_built_candidates(struct resolver *resolver, struct hw_code code)
{
    HW_SCOPED(hw_vec_free) hw_u64_vec addresses = {0};
    HW_TRY(resolver->builder->binary->arch->find_addresses(code, &addresses));
    HW_TRY(hw_sort_distinct(&addresses));
    HW_EACH (at, &addresses)
        if (*at % 8 == 0)
            HW_TRY(add_candidate(resolver, (struct hw_table_access){*at, 0, 0, UINT32_MAX, 8}));
    return NULL;
}

static hw_error *find_candidates(struct resolver *resolver)
{
    const struct hw_binary *binary = resolver->builder->binary;
    if (resolver->has_candidates)
        return NULL;
    resolver->has_candidates = true;
    HW_EACH_FRAGMENT (id, binary, resolver->func->cfg->func) {
        const struct hw_disassembly *code = resolver->builder->pending_of[id]->code;
        if (binary->arch->find_addresses) {
            HW_TRY(find_built_candidates(resolver, hw_func_code(binary, id)));
            continue;
        }
        if (!binary->is_pic)
            HW_TRY(find_absolute_candidates(resolver, code));
        HW_EACH_OF (operand, code->operands, code->operand_count) {
            uint32_t set =
                binary->arch->address_register(hw_func_code(binary, id), operand->offset);
            uint64_t at = operand->target;
            if (!set || hw_func_holding(binary, at) != HW_NONE)
                continue;
            HW_TRY(add_candidate(
                resolver, (struct hw_table_access){at, at, set, UINT32_MAX, 4, .is_signed = true}));
            HW_TRY(add_candidate(resolver, (struct hw_table_access){at, 0, set, UINT32_MAX, 8}));
        }
    }
    HW_TRY(hw_sort_by(&resolver->candidates, table.address));
    hw_fold(&resolver->candidates, fold_candidate);
    HW_EACH (used, &resolver->tables) {
        size_t count = resolver->candidates.count;
        size_t at = hw_lower_bound(resolver->candidates.at, count, table.address, used->address);
        if (at < count && resolver->candidates.at[at].table.address == used->address)
            resolver->candidates.at[at].is_claimed = true;
    }
    return NULL;
}

// Tables to which other jumps were traced come into question only if no others do.
static hw_error *guess_tables(struct resolver *resolver, const struct hw_table_access *access,
                              uint32_t offset)
{
    HW_TRY(find_candidates(resolver));
    size_t known = resolver->tables.count;
    for (int is_claimed = 0; is_claimed < 2 && resolver->tables.count == known; is_claimed++)
        HW_EACH (candidate, &resolver->candidates)
            if (candidate->is_claimed == is_claimed &&
                candidate->table.entry_size == access->entry_size &&
                candidate->table.registers & access->registers)
                HW_TRY(use_table(resolver, &candidate->table,
                                 HW_MIN(candidate->entry_count, access->limit), offset, true));
    return NULL;
}

// Relocations point at the cases of a switch, too. Labels are those that no table explains, and the
// entries of a table of addresses that several jumps share or that none was traced to.
static hw_error *find_labels(struct resolver *resolver, const struct hw_table_access *accesses,
                             hw_u32_vec *offsets)
{
    struct hw_pending *func = resolver->func;
    struct hw_labels *labels = &func->labels;
    HW_SCOPED(hw_map_free) struct hw_map users = {0};
    for (uint32_t i = 0; i < func->code->indirect_jump_count; i++) {
        const struct hw_jump *jump = &func->jumps[i];
        uint32_t first = i;
        if (accesses[i].base - resolver->code.address < resolver->code.size)
            hw_bit_clear(labels->address_taken, accesses[i].base - resolver->code.address);
        if (accesses[i].address && !accesses[i].base)
            HW_TRY(hw_map_add(&users, accesses[i].address, &first));
        HW_EACH_OF (target, jump->targets,
                    accesses[i].address && !accesses[i].base ? jump->target_count : 0)
            (first == i ? hw_bit_clear : hw_bit_set)(labels->address_taken, *target);
    }
    HW_EACH (candidate, &resolver->candidates)
        if (!candidate->is_claimed && !candidate->table.base) {
            size_t known = resolver->tables.count;
            HW_TRY(use_table(resolver, &candidate->table, candidate->entry_count, 0, true));
            resolver->tables.count = known;
            resolver->targets.count = 0;
        }
    for (size_t at = 0;
         (at = hw_bit_next(labels->address_taken, at + 1, func->code->end)) < func->code->end;)
        HW_TRY(hw_vec_push(offsets, (uint32_t)at));
    return NULL;
}

static bool is_tail_call(const struct hw_pending *func, const struct hw_transfer *jump)
{
    uint32_t start = hw_block_start(&func->labels, func->code, jump);
    return jump->after_pop > start || jump->flags & HW_INSN_REFERS ||
           (start == 0 && jump->offset + jump->size == func->code->end);
}

// `transfers` are the function's indirect jumps.
static hw_error *resolve(struct resolver *resolver, const struct hw_transfer **transfers,
                         const struct hw_table_access *accesses)
{
    struct hw_pending *func = resolver->func;
    uint32_t count = func->code->indirect_jump_count;
    for (int is_guess = 0; is_guess < 2; is_guess++)
        for (uint32_t i = 0; i < count && resolver->edge_count < MOST_EDGES; i++) {
            size_t known = resolver->tables.count;
            uint32_t entry_count =
                !is_guess && accesses[i].address ? count_entries(resolver, &accesses[i]) : 0;
            if (entry_count)
                HW_TRY(use_table(resolver, &accesses[i], entry_count, transfers[i]->offset, false));
            else if (is_guess && !accesses[i].address && accesses[i].entry_size)
                HW_TRY(guess_tables(resolver, &accesses[i], transfers[i]->offset));
            if (resolver->tables.count > known)
                HW_TRY(end_jump(resolver, &func->jumps[i]));
        }

    for (uint32_t i = 0; i < count; i++) {
        if (func->jumps[i].exit == HW_EXIT_TABLE)
            continue;
        func->jumps[i].exit =
            is_tail_call(func, transfers[i]) ? HW_EXIT_INDIRECT_TAIL_CALL : HW_EXIT_INDIRECT_JUMP;
        if (func->jumps[i].exit == HW_EXIT_INDIRECT_JUMP)
            HW_TRY(find_candidates(resolver));
    }
    HW_SCOPED(hw_vec_free) hw_u32_vec labels = {0};
    HW_TRY(find_labels(resolver, accesses, &labels));
    const uint32_t *targets = HW_NEED(hw_arena_copy_vec(resolver->scratch, &labels));
    HW_EACH_OF (jump, func->jumps, labels.count ? count : 0)
        if (jump->exit == HW_EXIT_INDIRECT_JUMP &&
            (resolver->edge_count += labels.count) < MOST_EDGES)
            *jump = (struct hw_jump){HW_EXIT_TABLE, (uint32_t)labels.count, targets};
    return NULL;
}

hw_error *hw_resolve_jumps(const struct hw_cfg_builder *builder, struct hw_cfg_worker *worker,
                           struct hw_pending *func)
{
    const struct hw_disassembly *code = func->code;
    struct hw_arena *scratch = &worker->scratch;
    size_t count = code->indirect_jump_count, next = 0;
    func->jumps = HW_NEED(hw_arena_new(scratch, struct hw_jump, count));
    if (count == 0)
        return NULL;
    HW_SCOPED(resolver_free)
    struct resolver resolver = {builder, func, hw_func_code(builder->binary, code->func), scratch};
    const struct hw_transfer **transfers =
        HW_NEED(hw_arena_new(scratch, const struct hw_transfer *, count));
    struct hw_table_access *accesses =
        HW_NEED(hw_arena_new(scratch, struct hw_table_access, count));
    HW_EACH_OF (transfer, code->transfers, code->transfer_count)
        if (transfer->flow == HW_FLOW_INDIRECT_JUMP) {
            accesses[next] =
                builder->binary->arch->trace_jump(resolver.code, code->starts, transfer->offset);
            transfers[next++] = transfer;
        }
    HW_TRY(study_surroundings(&resolver));
    HW_TRY(resolve(&resolver, transfers, accesses));
    func->cfg->tables = HW_NEED(hw_arena_copy_vec(&worker->results, &resolver.tables));
    func->cfg->table_count = (uint32_t)resolver.tables.count;
    return NULL;
}
