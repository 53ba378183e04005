// Calls in the old unit now lead to copies too, and gdb has to know that to take a parameter's
// value from the caller. A reference within a unit has the size of one across units, so the old
// unit gets abbreviations that say the latter, and its call sites are patched in place.
#include "rewrite/debug/unit_copy.h"

static bool names_callee(uint64_t tag, uint64_t name)
{
    return (tag == DW_TAG_call_site && name == DW_AT_call_origin) ||
           (tag == DW_TAG_GNU_call_site && name == DW_AT_abstract_origin);
}

// Leaves `table` empty if no abbreviation changes. Returns whether those of all calls have.
static bool widen_abbreviations(struct hw_cursor old, struct hw_buf *table)
{
    bool has_changed = false, is_whole = true;
    size_t done = old.offset;
    while (hw_cursor_uleb(&old)) {
        uint64_t tag = hw_cursor_uleb(&old);
        hw_cursor_u8(&old);
        for (uint64_t name = 1, form = 0; name || form;) {
            name = hw_cursor_uleb(&old);
            size_t form_at = old.offset;
            form = hw_cursor_uleb(&old);
            if (form == DW_FORM_implicit_const)
                hw_cursor_sleb(&old);
            is_whole &= form == DW_FORM_ref4 || !names_callee(tag, name);
            if (form != DW_FORM_ref4 || !names_callee(tag, name))
                continue;
            hw_buf_put(table, old.data + done, form_at - done);
            hw_buf_putc(table, DW_FORM_ref_addr);
            done = old.offset;
            has_changed = true;
        }
    }
    if (has_changed && !old.failed)
        hw_buf_put(table, old.data + done, old.offset - done);
    else
        table->size = 0;
    return is_whole && table->size;
}

// gdb has to find just one way through a tail call, which is the copy's if there is one.
static bool is_to_close(const struct hw_unit_copy *copy, Dwarf_Die *call)
{
    return copy->patches_all_calls &&
           hw_map_get(&copy->entry_of, (uintptr_t)call->addr) != HW_NONE &&
           (dwarf_hasattr(call, DW_AT_call_tail_call) || dwarf_hasattr(call, DW_AT_GNU_tail_call));
}

static hw_error *patch_call(struct hw_unit_copy *copy, Dwarf_Die *die)
{
    int tag = dwarf_tag(die);
    unsigned name = tag == DW_TAG_call_site ? DW_AT_call_origin : DW_AT_abstract_origin;
    Dwarf_Attribute origin;
    Dwarf_Die callee;
    if (!names_callee((uint64_t)tag, name) || !dwarf_attr(die, name, &origin) ||
        origin.form != DW_FORM_ref4)
        return NULL;
    if (!dwarf_formref_die(&origin, &callee))
        return hw_die_damaged(die, "names a callee that is not there");
    uint32_t entry = HW_NONE;
    if (dwarf_tag(&callee) == DW_TAG_subprogram)
        HW_TRY((is_to_close(copy, die) ? hw_add_dead_end : hw_need_callee)(copy, &callee, &entry));
    hw_put_patch(&copy->writer, origin.valp - copy->input->dwarf->at[HW_DEBUG_INFO].data,
                 entry == HW_NONE ? dwarf_dieoffset(&callee) : 0,
                 (struct hw_link){.die = entry, entry == HW_NONE ? HW_DEBUG_COUNT : HW_DEBUG_INFO});
    return NULL;
}

hw_error *hw_patch_old_calls(struct hw_unit_copy *copy)
{
    const struct hw_dwarf *dwarf = copy->input->dwarf;
    const struct hw_unit_tables *tables = &copy->home->tables;
    Dwarf_Die die = copy->home->root;
    Dwarf_Off start = dwarf_dieoffset(&die) - dwarf_cuoffset(&die), end, abbreviations;
    if (hw_is_self_contained(copy) || tables->version < 4 || tables->offset_size != 4 ||
        dwarf_nextcu(dwarf_cu_getdwarf(die.cu), start, &end, NULL, &abbreviations, NULL, NULL) != 0)
        return NULL;
    struct hw_buf *table = &copy->writer.parts[HW_DEBUG_ABBREV].bytes;
    copy->patches_all_calls =
        widen_abbreviations(hw_dwarf_cursor(dwarf, HW_DEBUG_ABBREV, abbreviations), table);
    if (table->size == 0)
        return NULL;
    hw_put_patch(&copy->writer, start + (tables->version >= 5 ? 8 : 6), 0,
                 (struct hw_link){.die = HW_NONE, HW_DEBUG_ABBREV});
    HW_EACH (call, &copy->home->calls) // gcc leaves some even in functions that have no code
        HW_TRY(patch_call(copy, &(Dwarf_Die){*call, die.cu}));
    return NULL;
}
