// Proves which entries of the CFGs' jump tables may be pointed at the copies.
//
// To miss an entry is harmless: it leads to the original, as it always did. To take anything else
// for one would corrupt data. So an entry must lie in an unbroken run from an address that an
// indirect jump was traced to, and lead to an instruction of that function or of a fragment of it.
// One that leads to the very start may be a function pointer, and is passed over.
#include "rewrite/analyze/analyzer.h"

// Compilers make no shorter tables.
enum { CONVINCING_LENGTH = 4 };

static uint32_t family_of(const struct hw_binary *binary, uint32_t func)
{
    return binary->funcs.at[func].parent == HW_NONE ? func : binary->funcs.at[func].parent;
}

// The body that holds `target`, if it may be part of the same function as `owner`.
static const struct hw_body *related_body_at(const struct hw_analyzer *analyzer,
                                             const struct hw_body *owner, uint64_t target)
{
    const struct hw_body *body = hw_body_at(analyzer->analysis, target);
    bool is_related = body && (family_of(analyzer->binary, body->func) ==
                                   family_of(analyzer->binary, owner->func) ||
                               hw_sorted_has(&owner->neighbours, body->func) ||
                               hw_sorted_has(&body->neighbours, owner->func));
    return is_related ? body : NULL;
}

// The references from `first` on that lie side by side, and lead to no half of an instruction of
// `owner`. They are all among the first `known`.
static size_t run_length(const struct hw_analyzer *analyzer, size_t known,
                         const struct hw_body *owner, size_t first)
{
    const struct hw_ref *refs = analyzer->analysis->refs.at;
    size_t at = first;
    for (; at < known && refs[at].site == refs[first].site + 8 * (at - first); at++) {
        const struct hw_body *body = related_body_at(analyzer, owner, refs[at].target);
        if (refs[at].size != 8 || (body && !hw_op_at(body, refs[at].target)))
            break;
    }
    return at - first;
}

static void mark_entries(struct hw_analyzer *analyzer, const struct hw_body *owner, size_t first,
                         size_t count)
{
    HW_EACH_OF (ref, analyzer->analysis->refs.at + first, count) {
        const struct hw_body *body = related_body_at(analyzer, owner, ref->target);
        if (body && ref->target != body->code.address && ref->kind != HW_REF_SYMBOL)
            ref->kind = HW_REF_LABEL;
    }
}

static void mark_absolute_entries(struct hw_analyzer *analyzer, size_t known,
                                  const struct hw_body *owner, const struct hw_jump_table *table)
{
    const hw_ref_vec *refs = &analyzer->analysis->refs;
    size_t first = hw_lower_bound(refs->at, known, site, table->address);
    if (first < known && refs->at[first].site == table->address &&
        refs->at[first].kind != HW_REF_LABEL)
        mark_entries(analyzer, owner, first, run_length(analyzer, known, owner, first));
}

// The table ends with its bounds check, at the next address that anything refers to, and at the
// first word that lacks its relocation or does not lead to code.
static bool is_relative_entry(const struct hw_analyzer *analyzer, const struct hw_jump_table *table,
                              uint64_t site, uint64_t target)
{
    // An operand that a constant follows is taken for up to 4 bytes less than it is.
    for (uint64_t byte = site - 3; byte <= site && site != table->address; byte++)
        if (hw_address_set_has(&analyzer->referenced, byte))
            return false;
    if (analyzer->binary->has_relocs &&
        hw_static_relocs(analyzer->binary, site, site + 1).count == 0)
        return false;
    return target >= analyzer->code_start && target <= analyzer->code_end;
}

static hw_error *add_relative_entries(struct hw_analyzer *analyzer, const struct hw_body *owner,
                                      const struct hw_jump_table *table)
{
    const struct hw_section *section = hw_section_at(analyzer->binary, table->address);
    if (!section || section->header->sh_flags & (SHF_WRITE | SHF_EXECINSTR))
        return NULL;
    struct hw_code words = hw_binary_bytes(analyzer->binary, table->address);
    size_t before = analyzer->analysis->refs.count;
    bool is_sound = true;
    for (size_t i = 0; i < table->entry_count && i < words.size / 4 && is_sound; i++) {
        uint64_t site = table->address + 4 * i;
        uint64_t target = table->address + (uint64_t)(int32_t)hw_load32(words.bytes + 4 * i);
        if (!is_relative_entry(analyzer, table, site, target))
            break;
        const struct hw_body *body = related_body_at(analyzer, owner, target);
        is_sound = !body || hw_op_at(body, target);
        if (body && target != body->code.address)
            HW_TRY(hw_vec_push(&analyzer->analysis->refs,
                               {site, target, table->address,
                                hw_file_offset(analyzer->binary, site), 4, .kind = HW_REF_LABEL}));
    }
    if (!is_sound || (table->is_guess && !analyzer->binary->has_relocs &&
                      analyzer->analysis->refs.count - before < CONVINCING_LENGTH))
        analyzer->analysis->refs.count = before;
    return NULL;
}

static bool is_same_table(struct hw_jump_table *kept, const struct hw_jump_table *table)
{
    if (kept->address != table->address || kept->is_relative != table->is_relative)
        return false;
    if (kept->is_guess == table->is_guess)
        kept->entry_count = HW_MAX(kept->entry_count, table->entry_count);
    else if (kept->is_guess)
        *kept = *table;
    return true;
}

typedef HW_VEC(struct hw_jump_table) table_vec;

// A neighbour that never ran has no CFG, but its tables may lead into a function that did.
static hw_error *trace_neighbour(const struct hw_arch *arch, const struct hw_body *body,
                                 table_vec *tables)
{
    HW_AUTO(free) uint64_t *starts = HW_NEED(calloc(hw_bit_words(body->code.size), sizeof *starts));
    HW_EACH (op, &body->ops) {
        hw_bit_set(starts, op->offset);
        if (op->kind != HW_OP_INDIRECT_JUMP || op->field)
            continue;
        struct hw_table_access table = arch->trace_jump(body->code, starts, op->offset);
        if (table.address)
            HW_TRY(hw_vec_push(tables, hw_jump_table_of(&table, table.limit)));
    }
    return NULL;
}

static hw_error *read_traced_tables(struct hw_analyzer *analyzer, size_t known,
                                    struct hw_body *body)
{
    const struct hw_cfg *cfg = body->layout ? body->layout->counts->cfg : NULL;
    HW_SCOPED(hw_vec_free) table_vec tables = {0};
    HW_TRY(cfg ? hw_vec_append(&tables, cfg->tables, cfg->table_count)
               : trace_neighbour(analyzer->binary->arch, body, &tables));
    HW_TRY(hw_sort_by(&tables, address));
    hw_fold(&tables, is_same_table);
    HW_EACH (table, &tables) {
        if (table->is_relative)
            HW_TRY(add_relative_entries(analyzer, body, table));
        else if (table->entry_size == 8)
            mark_absolute_entries(analyzer, known, body, table);
    }
    return NULL;
}

bool hw_follows_jump(const struct hw_body *body, uint64_t address)
{
    const struct hw_op *op = hw_op_at(body, address);
    while (op && op != body->ops.at)
        if ((--op)->kind != HW_OP_NOP)
            return !hw_op_falls_through(op);
    return false;
}

bool hw_jumps_indirectly(const struct hw_body *body)
{
    HW_EACH (op, &body->ops)
        if (op->kind == HW_OP_INDIRECT_JUMP && !op->field)
            return true;
    return false;
}

// A direct-threaded interpreter stores the addresses of its handlers in the program that it runs,
// so no jump can be traced to their table. The table is known by its looks instead: labels of one
// function that jumps indirectly, to most of which nothing but a jump can lead.
static bool check_threaded(struct hw_body *owner, size_t labels, size_t after_jumps)
{
    if (labels < CONVINCING_LENGTH || 2 * after_jumps <= labels || !hw_jumps_indirectly(owner))
        return false;
    owner->is_threaded = true;
    return true;
}

// Returns the number of references that it has looked at.
static size_t mark_threaded_entries(struct hw_analyzer *analyzer, size_t known, size_t first)
{
    const struct hw_ref *refs = analyzer->analysis->refs.at;
    struct hw_body *owner = hw_body_at(analyzer->analysis, refs[first].target);
    size_t count = 0, handlers = 0;
    for (const struct hw_ref *ref = &refs[first]; owner && first + count < known; ref++, count++) {
        const struct hw_body *body = related_body_at(analyzer, owner, ref->target);
        if (!body || ref->size != 8 || ref->site != refs[first].site + 8 * count ||
            !hw_op_at(body, ref->target))
            break;
        handlers += hw_follows_jump(body, ref->target);
    }
    if (check_threaded(owner, count, handlers))
        mark_entries(analyzer, owner, first, count);
    return HW_MAX(count, 1);
}

// An interpreter may fill that table only when it runs, as R's does.
static hw_error *list_stored_labels(const struct hw_analyzer *analyzer, hw_u64_vec *labels)
{
    HW_SCOPED(hw_vec_free) hw_u64_vec stored = {0};
    HW_EACH (holder, &analyzer->holders) {
        const struct hw_body *body = hw_body_at(analyzer->analysis, holder->value);
        if (body && holder->value != body->code.address && hw_op_at(body, holder->value) &&
            holder->route.key == 0 && !holder->is_guess)
            HW_TRY(hw_vec_push(&stored, holder->value));
    }
    HW_TRY(hw_sort_distinct(&stored));
    for (size_t first = 0, end = 0; first < stored.count; first = end) {
        struct hw_body *owner = hw_body_at(analyzer->analysis, stored.at[first]);
        size_t handlers = 0;
        for (; end < stored.count && hw_op_at(owner, stored.at[end]); end++)
            handlers += hw_follows_jump(owner, stored.at[end]);
        if (check_threaded(owner, end - first, handlers))
            HW_TRY(hw_vec_append(labels, stored.at + first, end - first));
    }
    return NULL;
}

// A compiler folds `table[3]` to the label itself, which then has to change with the entry. Where
// it cannot, the function stays.
static hw_error *mark_folded_entries(struct hw_analyzer *analyzer)
{
    HW_SCOPED(hw_vec_free) hw_u64_vec labels = {0};
    HW_EACH (ref, &analyzer->analysis->refs)
        if (ref->kind == HW_REF_LABEL && ref->size == 8)
            HW_TRY(hw_vec_push(&labels, ref->target));
    HW_TRY(list_stored_labels(analyzer, &labels));
    HW_TRY(hw_sort_distinct(&labels));
    HW_EACH (ref, &analyzer->analysis->refs) {
        if (ref->kind == HW_REF_LABEL || ref->size == 0 ||
            !hw_is_code_address(analyzer, ref->site) || !hw_sorted_has(&labels, ref->target))
            continue;
        const struct hw_body *source = hw_body_at(analyzer->analysis, ref->site);
        if (!source || !related_body_at(analyzer, source, ref->target))
            continue;
        if (ref->kind == HW_REF_POINTER && !(ref->uses & ~HW_USE_EQUALITY))
            ref->kind = HW_REF_LABEL;
        else
            hw_freeze_at(analyzer, ref->target, HW_SKIP_LABEL);
    }
    return NULL;
}

hw_error *hw_find_labels(struct hw_analyzer *analyzer)
{
    size_t known = analyzer->analysis->refs.count;
    HW_EACH (body, &analyzer->analysis->bodies)
        HW_TRY(read_traced_tables(analyzer, known, body));
    for (size_t at = 0; at < known;)
        at += mark_threaded_entries(analyzer, known, at);
    HW_TRY(mark_folded_entries(analyzer));
    return hw_sort_by(&analyzer->analysis->refs, site);
}
