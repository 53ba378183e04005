// A moved function's entry is copied with all scopes that have code in its copy. Types stay in the
// old unit. But debuggers look no further than a unit for much else, so the new one also gets the
// abstract entries of inlined functions, the namespaces around them all, and the static variables.
#include "base/sort.h"
#include "rewrite/debug/unit_copy.h"

static hw_error *add_entry(struct hw_unit_copy *copy, struct hw_entry entry, int tag, uint32_t *id)
{
    HW_TRY(hw_die_add(&copy->writer, entry.parent, (uint32_t)tag, id));
    return hw_vec_push(&copy->entries, entry);
}

static hw_error *add_copy_of(struct hw_unit_copy *copy, struct hw_entry entry, uint32_t *id)
{
    int tag = dwarf_tag(&entry.old);
    if (tag <= 0)
        return hw_die_damaged(&entry.old, "is damaged");
    HW_TRY(add_entry(copy, entry, tag, id));
    return entry.site ? NULL : hw_map_set(&copy->entry_of, (uintptr_t)entry.old.addr, *id);
}

static void set_code(struct hw_unit_copy *copy, struct hw_entry *entry, const hw_span_vec *spans)
{
    if (spans->count == 1 && entry->kind != HW_ENTRY_ROOT) {
        entry->span = *spans->at;
        return;
    }
    entry->spans = hw_list_begin(&copy->writer, false);
    if (entry->kind == HW_ENTRY_CALLEE)
        hw_list_make_absolute(&copy->writer, &entry->spans);
    HW_EACH (span, spans)
        hw_list_put(&copy->writer, entry->spans, *span, NULL);
    hw_list_end(&copy->writer, entry->spans);
}

hw_error *hw_add_root(struct hw_unit_copy *copy)
{
    struct hw_entry root = {copy->home->root, HW_ENTRY_ROOT};
    copy->parts.count = 0;
    HW_EACH (func, &copy->funcs)
        HW_TRY(
            hw_vec_push(&copy->parts, {(*func)->output, (*func)->output + (*func)->output_size}));
    hw_spans_join(&copy->parts);
    set_code(copy, &root, &copy->parts);
    if (copy->input->dwarf->at[HW_DEBUG_ARANGES].size)
        hw_put_aranges(&copy->writer, &copy->parts);
    return add_entry(copy, root, DW_TAG_compile_unit, &(uint32_t){0});
}

// The unit whose file holds an entry, if that is a split one.
static struct hw_unit_index *split_unit_near(const struct hw_unit_copy *copy, Dwarf_Die *die)
{
    Dwarf *file = dwarf_cu_getdwarf(die->cu);
    HW_EACH (other, &copy->split_units)
        if ((*other)->split.reader == file)
            return &(*other)->index;
    return hw_is_split(copy) && dwarf_cu_getdwarf(copy->home->root.cu) == file ? copy->home : NULL;
}

hw_error *hw_unit_of(struct hw_unit_copy *copy, Dwarf_Die *die, struct hw_unit_index **unit)
{
    *unit = copy->home;
    if (die->cu == copy->home->root.cu)
        return NULL;
    struct hw_unit_index *split = split_unit_near(copy, die);
    struct hw_other_units *others = split ? &copy->split_others : copy->others;
    uint32_t index = hw_map_get(&others->by_address, (uintptr_t)die->cu);
    *unit = index != HW_NONE ? others->all.at[index] : split ?: copy->home;
    if (die->cu == (*unit)->root.cu)
        return NULL;
    Dwarf_Die root;
    if (!dwarf_cu_die(die->cu, &root, NULL, NULL, NULL, NULL, NULL, NULL))
        return hw_die_damaged(die, "is in a damaged unit");
    const struct hw_dwarf *file = split ? split->tables.own : copy->input->dwarf;
    if (!split && dwarf_cu_getdwarf(die->cu) != dwarf_cu_getdwarf(copy->skeleton->cu))
        file = file->alt;
    if (!file)
        return hw_die_damaged(die, "is in a file that is missing");
    HW_TRY(hw_vec_reserve(&others->all, 1));
    *unit = HW_NEED(calloc(1, sizeof **unit));
    others->all.at[others->all.count++] = *unit;
    HW_TRY(hw_unit_index_open(*unit, file, &root, NULL, NULL));
    return hw_map_set(&others->by_address, (uintptr_t)die->cu, (uint32_t)others->all.count - 1);
}

static hw_error *need_container(struct hw_unit_copy *copy, const struct hw_unit_index *unit,
                                uint32_t index, uint32_t *id)
{
    *id = index == HW_NONE ? 0 : hw_map_get(&copy->entry_of, unit->containers.at[index].start);
    if (*id != HW_NONE)
        return NULL;
    const struct hw_container *container = &unit->containers.at[index];
    struct hw_entry entry = {{container->entry, unit->root.cu}, HW_ENTRY_NAME};
    HW_TRY(need_container(copy, unit, container->parent, &entry.parent));
    return add_copy_of(copy, entry, id);
}

// Functions are left out of the chain: a debugger would skip all inside one that has no code.
static hw_error *need_parent(struct hw_unit_copy *copy, Dwarf_Die *die, uint32_t *parent)
{
    struct hw_unit_index *unit;
    HW_TRY(hw_unit_of(copy, die, &unit));
    HW_TRY(hw_unit_index_walk(unit));
    const struct hw_container *container = hw_container_at(unit, die->addr);
    uint32_t index = container ? (uint32_t)(container - unit->containers.at) : HW_NONE;
    return need_container(
        copy, unit, container && container->entry == die->addr ? container->parent : index, parent);
}

static hw_error *need_holder(struct hw_unit_copy *copy)
{
    return copy->holder ? NULL
                        : add_entry(copy, (struct hw_entry){.kind = HW_ENTRY_HOLDER},
                                    DW_TAG_dwarf_procedure, &copy->holder);
}

static hw_error *add_tree(struct hw_unit_copy *copy, struct hw_entry entry, unsigned depth);

// Classes and functions within others are added by themselves, if they are needed.
static hw_error *add_children(struct hw_unit_copy *copy, uint32_t id, unsigned depth)
{
    struct hw_entry parent = copy->entries.at[id];
    enum hw_entry_kind kind = parent.kind == HW_ENTRY_INLINED ? HW_ENTRY_CONCRETE : parent.kind;
    if (depth > HW_MAX_DIE_DEPTH)
        return hw_die_damaged(&parent.old, "is nested too deeply");
    HW_EACH_CHILD (child, &parent.old) {
        int tag = dwarf_tag(child);
        uint32_t known = hw_map_get(&copy->entry_of, (uintptr_t)child->addr);
        if (tag != DW_TAG_subprogram && !hw_is_class(tag) &&
            (known == HW_NONE || copy->entries.at[known].parent != id))
            HW_TRY(add_tree(copy, (struct hw_entry){*child, kind, id, parent.site}, depth + 1));
    }
    return NULL;
}

static hw_error *add_with_children(struct hw_unit_copy *copy, struct hw_entry entry, unsigned depth)
{
    uint32_t id;
    HW_TRY(add_copy_of(copy, entry, &id));
    return add_children(copy, id, depth);
}

// gdb enters a scope at the start of its first range.
static hw_error *put_entry_first(struct hw_unit_copy *copy, const struct hw_moves *moves)
{
    const struct hw_run *run = hw_next_run_at(moves, copy->spans.at->start, NULL);
    uint64_t entry = run ? hw_run_forward(run, copy->spans.at->start) : 0;
    size_t rank = hw_rank(copy->parts.at, copy->parts.count, start, entry);
    if (rank == 0 || entry >= copy->parts.at[rank - 1].end)
        return NULL;
    struct hw_span around = copy->parts.at[rank - 1];
    copy->parts.at[rank - 1] = *copy->parts.at;
    *copy->parts.at = (struct hw_span){entry, around.end};
    return around.start < entry ? hw_vec_push(&copy->parts, {around.start, entry}) : NULL;
}

static hw_error *add_scope(struct hw_unit_copy *copy, struct hw_entry entry, unsigned depth)
{
    const struct hw_moves *moves = hw_entry_moves(copy, &entry);
    HW_TRY(hw_die_spans(&(entry.site ? entry.site->unit : copy->home)->tables, &entry.old,
                        &copy->spans));
    if (!entry.site)
        hw_rows_enter_scope(&copy->rows, &copy->spans);
    copy->parts.count = 0;
    HW_EACH (span, &copy->spans)
        HW_TRY(hw_moves_forward(moves, *span, HW_SOURCE, &copy->parts));
    uint32_t id;
    if (copy->parts.count == 0) {
        // gdb would take the variables of a block that is missing from the abstract function.
        entry.kind = HW_ENTRY_GAP;
        return dwarf_tag(&entry.old) == DW_TAG_lexical_block
                   ? add_entry(copy, entry, DW_TAG_lexical_block, &id)
                   : NULL;
    }
    hw_spans_join(&copy->parts);
    HW_TRY(put_entry_first(copy, moves));
    set_code(copy, &entry, &copy->parts);
    HW_TRY(entry.kind == HW_ENTRY_INLINED ? add_entry(copy, entry, DW_TAG_inlined_subroutine, &id)
                                          : add_copy_of(copy, entry, &id));
    if (!entry.site)
        hw_sites_enter_scope(copy, &copy->spans, id);
    return add_children(copy, id, depth);
}

// A call site is there once for each copy of its call, which ends at the return address.
static hw_error *add_at_point(struct hw_unit_copy *copy, struct hw_entry entry, unsigned depth)
{
    const struct hw_moves *moves = hw_entry_moves(copy, &entry);
    Dwarf_Attribute attribute;
    Dwarf_Die *old = &entry.old;
    bool is_label = dwarf_tag(old) == DW_TAG_label;
    Dwarf_Attribute *end = dwarf_attr(old, DW_AT_call_return_pc, &attribute)
                               ?: dwarf_attr(old, DW_AT_low_pc, &attribute);
    uint64_t address = hw_attribute_address(&(entry.site ? entry.site->unit : copy->home)->tables,
                                            end ?: dwarf_attr(old, DW_AT_call_pc, &attribute));
    address -= end && !is_label;
    entry.run = hw_next_run_at(moves, address, NULL);
    if (is_label) // gdb would take one that is missing for a variable
        return add_with_children(copy, entry, depth);
    if (!entry.site)
        hw_sites_take_call(copy, address, old);
    for (; entry.run && !entry.site; entry.run = hw_next_run_at(moves, address, entry.run))
        if (entry.run->output_size && !entry.run->is_inlined)
            HW_TRY(add_with_children(copy, entry, depth));
    return NULL;
}

static hw_error *add_tree(struct hw_unit_copy *copy, struct hw_entry entry, unsigned depth)
{
    int tag = dwarf_tag(&entry.old);
    bool is_call = hw_is_call(tag);
    if (entry.kind != HW_ENTRY_CONCRETE)
        return is_call ? NULL : add_with_children(copy, entry, depth);
    if (!is_call && !hw_has_code(&entry.old))
        return add_with_children(copy, entry, depth);
    return is_call || tag == DW_TAG_label ? add_at_point(copy, entry, depth)
                                          : add_scope(copy, entry, depth);
}

// Debuggers complete a C++ class by its name, which saves copying all that its members lead to.
static bool is_known_by_name(const struct hw_unit_index *unit, Dwarf_Die *home, Dwarf_Die *die)
{
    int tag = dwarf_tag(die), language = dwarf_srclang(home);
    const struct hw_container *container = hw_container_at(unit, die->addr);
    bool is_cxx = language == DW_LANG_C_plus_plus || language == DW_LANG_C_plus_plus_03 ||
                  language == DW_LANG_C_plus_plus_11 || language == DW_LANG_C_plus_plus_14;
    return hw_is_namespace(tag) ||
           (is_cxx && hw_is_class(tag) && container && container->is_unique);
}

hw_error *hw_need_entry(struct hw_unit_copy *copy, Dwarf_Die *old, uint32_t *id)
{
    *id = hw_map_get(&copy->entry_of, (uintptr_t)old->addr);
    if (*id == HW_NONE) {
        struct hw_entry entry = {*old, HW_ENTRY_NAME};
        HW_TRY(need_parent(copy, old, &entry.parent));
        HW_TRY(add_copy_of(copy, entry, id));
    }
    struct hw_unit_index *unit;
    HW_TRY(hw_unit_of(copy, old, &unit));
    if (copy->entries.at[*id].kind != HW_ENTRY_NAME ||
        is_known_by_name(unit, &copy->home->root, old))
        return NULL;
    copy->entries.at[*id].kind = HW_ENTRY_ABSTRACT;
    return add_children(copy, *id, 0);
}

hw_error *hw_need_stray(struct hw_unit_copy *copy, Dwarf_Die *old, uint32_t *id)
{
    *id = hw_map_get(&copy->entry_of, (uintptr_t)old->addr);
    if (*id != HW_NONE)
        return NULL;
    HW_TRY(need_holder(copy));
    return add_copy_of(copy, (struct hw_entry){*old, HW_ENTRY_ABSTRACT, copy->holder}, id);
}

hw_error *hw_need_origin(struct hw_unit_copy *copy, Dwarf_Die *old, uint32_t *id)
{
    uint64_t key = (uintptr_t)old->addr | 1ULL << 62;
    if ((*id = hw_map_get(&copy->entry_of, key)) != HW_NONE)
        return NULL;
    struct hw_entry entry = {*old, HW_ENTRY_ORIGIN};
    HW_TRY(need_parent(copy, old, &entry.parent));
    HW_TRY(add_entry(copy, entry, DW_TAG_subprogram, id));
    return hw_map_set(&copy->entry_of, key, *id);
}

// The entry of the function that a call site names, or 0.
static hw_error *find_callee(struct hw_unit_copy *copy, Dwarf_Die *old, uint64_t *address)
{
    struct hw_unit_index *unit;
    HW_TRY(hw_unit_of(copy, old, &unit));
    HW_TRY(hw_die_spans(&unit->tables, old, &copy->spans));
    *address = copy->spans.count ? copy->spans.at->start : 0;
    if (*address || !dwarf_hasattr(old, DW_AT_declaration))
        return NULL;
    Dwarf_Attribute attribute;
    const char *name = dwarf_formstring(dwarf_attr(old, DW_AT_linkage_name, &attribute)) ?: dwarf_diename(old) ?: "";
    uint32_t func = hw_map_get(&copy->input->func_by_name, hw_hash(name, strlen(name)));
    *address = func == HW_NONE ? 0 : copy->input->moves->funcs.at[func].input;
    return NULL;
}

// The call leads to each of the unit's `parts`.
static hw_error *add_callee(struct hw_unit_copy *copy, Dwarf_Die *old, uint32_t *id)
{
    HW_TRY(need_holder(copy));
    struct hw_entry entry = {*old, HW_ENTRY_CALLEE, copy->holder};
    set_code(copy, &entry, &copy->parts);
    return add_entry(copy, entry, DW_TAG_dwarf_procedure, id);
}

hw_error *hw_add_dead_end(struct hw_unit_copy *copy, Dwarf_Die *old, uint32_t *id)
{
    copy->parts.count = 0;
    return add_callee(copy, old, id);
}

// gdb takes a parameter's value from the caller only if the call is known to lead to the frame's
// function, which may be the copy or the original. With two ways through a tail call, though, it
// would show the frames of neither. So the original counts only if its way can be closed.
hw_error *hw_need_callee(struct hw_unit_copy *copy, Dwarf_Die *old, uint32_t *id)
{
    uint64_t key = ~(uintptr_t)old->addr, address;
    if ((*id = hw_map_get(&copy->entry_of, key)) != HW_NONE) {
        *id = *id ?: HW_NONE; // the root stands for `old` itself
        return NULL;
    }
    HW_TRY(find_callee(copy, old, &address));
    const struct hw_moved_func *func = hw_moved_func_at(copy->input->moves, address);
    bool is_moved = func && func->input == address;
    if (!is_moved && !(address && hw_is_self_contained(copy)))
        return hw_map_set(&copy->entry_of, key, 0);
    copy->parts.count = 0;
    if (is_moved)
        HW_TRY(hw_vec_push(&copy->parts, {func->output, func->output + 1}));
    if (!is_moved || !func->has_tail_call || copy->patches_all_calls)
        HW_TRY(hw_vec_push(&copy->parts, {address, address + 1}));
    HW_TRY(add_callee(copy, old, id));
    return hw_map_set(&copy->entry_of, key, *id);
}

// Takes the moved functions that an entry describes. Folded ones have several; the first counts.
static hw_error *claim_funcs(struct hw_unit_copy *copy, Dwarf_Die *die, struct hw_map *claimed,
                             bool *has_any)
{
    HW_TRY(hw_die_spans(&copy->home->tables, die, &copy->spans));
    size_t before = claimed->count;
    HW_EACH (span, &copy->spans) {
        const struct hw_moves *moves = copy->input->moves;
        const struct hw_moved_func *func = hw_moved_func_at(moves, span->start);
        if (func && copy->owners[func - moves->funcs.at] == copy->id)
            HW_TRY(hw_map_set(claimed, span->start, 0));
    }
    *has_any = claimed->count > before;
    return NULL;
}

hw_error *hw_add_definitions(struct hw_unit_copy *copy)
{
    HW_SCOPED(hw_map_free) struct hw_map claimed = {0};
    HW_TRY(hw_unit_index_walk(copy->home));
    HW_EACH (die, &copy->home->definitions) {
        bool is_function = dwarf_tag(die) == DW_TAG_subprogram;
        bool is_wanted = !is_function && !dwarf_hasattr_integrate(die, DW_AT_external);
        if (is_function)
            HW_TRY(claim_funcs(copy, die, &claimed, &is_wanted));
        if (!is_wanted)
            continue;
        struct hw_entry entry = {*die, is_function ? HW_ENTRY_CONCRETE : HW_ENTRY_ABSTRACT};
        HW_TRY(need_parent(copy, die, &entry.parent));
        HW_TRY(add_tree(copy, entry, 0));
    }
    HW_EACH (site, &copy->sites)
        if (site->scope && site->callee.addr)
            HW_TRY(add_scope(
                copy, (struct hw_entry){site->callee, HW_ENTRY_INLINED, site->scope, site}, 0));
    return NULL;
}

static bool is_argument(const struct hw_unit_copy *copy, uint32_t id)
{
    uint32_t tag = copy->writer.dies.at[id].tag;
    return tag == DW_TAG_call_site_parameter || tag == DW_TAG_GNU_call_site_parameter;
}

static hw_error *fill_unfilled(struct hw_unit_copy *copy, bool with_arguments)
{
    for (bool has_filled = true; has_filled;) {
        has_filled = false;
        for (uint32_t id = 0; id < copy->entries.count; id++) {
            if (copy->entries.at[id].kind == HW_ENTRY_NAME || copy->entries.at[id].is_filled ||
                (!with_arguments && is_argument(copy, id)))
                continue;
            copy->entries.at[id].is_filled = has_filled = true;
            HW_TRY(hw_fill_entry(copy, id));
        }
    }
    return NULL;
}

// The arguments of calls wait, to refer to the same entries as the parameters that stand for them.
// A container may turn out to be needed whole, long after it was added for its name.
hw_error *hw_fill_entries(struct hw_unit_copy *copy)
{
    HW_TRY(fill_unfilled(copy, false));
    HW_TRY(fill_unfilled(copy, true));
    for (uint32_t id = 0; id < copy->entries.count; id++)
        if (copy->entries.at[id].kind == HW_ENTRY_NAME)
            HW_TRY(hw_fill_entry(copy, id));
    return NULL;
}
