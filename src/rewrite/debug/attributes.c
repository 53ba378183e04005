// An attribute keeps its value. Addresses go to the copy, and forms that lean on the old unit give
// way to forms that do not.
#include "rewrite/debug/unit_copy.h"

enum { MAX_TYPE_CHAIN = 16 };

struct filling {
    struct hw_unit_copy *copy;
    struct hw_unit_writer *writer;
    struct hw_entry entry;
    int tag;
    struct hw_unit_index *unit; // of the old entry
    hw_error *error;
};

static hw_error *unreadable(struct filling *it, const Dwarf_Attribute *attribute)
{
    return hw_error_within(
        hw_die_damaged(&it->entry.old, "is damaged, or of a form that is not handled"),
        "DW_AT 0x%x", attribute->code);
}

static void put_integer(struct filling *it, unsigned name, unsigned form, uint64_t value,
                        size_t size)
{
    hw_buf_integer(&hw_put_attribute(it->writer, name, form)->bytes, value, size);
}

static void put_unsigned(struct filling *it, unsigned name, uint64_t value)
{
    hw_buf_uleb(&hw_put_attribute(it->writer, name, DW_FORM_udata)->bytes, value);
}

// Refers to `place` by its offset, if it is in that section of `file`.
static bool put_if_within(struct filling *it, unsigned name, unsigned form, const void *place,
                          const struct hw_dwarf *file, enum hw_dwarf_id section)
{
    uintptr_t offset = file ? (uintptr_t)place - (uintptr_t)file->at[section].data : 0;
    if (!file || offset >= file->at[section].size)
        return false;
    put_integer(it, name, form, offset, sizeof(uint32_t));
    return true;
}

static void put_string(struct filling *it, unsigned name, const char *text)
{
    const struct hw_dwarf *program = it->copy->input->dwarf;
    if (text && !put_if_within(it, name, DW_FORM_strp, text, program, HW_DEBUG_STR) &&
        !put_if_within(it, name, DW_FORM_GNU_strp_alt, text, program->alt, HW_DEBUG_STR))
        hw_buf_put(&hw_put_attribute(it->writer, name, DW_FORM_string)->bytes, text,
                   strlen(text) + 1);
}

static bool is_constant(Dwarf_Attribute *attribute)
{
    Dwarf_Die target;
    Dwarf_Block block;
    return !attribute ||
           (!dwarf_formref_die(attribute, &target) && dwarf_formblock(attribute, &block) != 0);
}

// Whether a type is or leads to an array whose bounds are in a function's variables.
static bool leads_to_bounds(Dwarf_Die type)
{
    Dwarf_Attribute at;
    for (int i = 0; i < MAX_TYPE_CHAIN; i++) {
        int tag = dwarf_tag(&type);
        if (tag == DW_TAG_array_type)
            HW_EACH_CHILD (range, &type)
                if (!is_constant(dwarf_attr(range, DW_AT_upper_bound, &at)) ||
                    !is_constant(dwarf_attr(range, DW_AT_count, &at)))
                    return true;
        if (tag == DW_TAG_subroutine_type ||
            !dwarf_formref_die(dwarf_attr(&type, DW_AT_type, &at), &type))
            break;
    }
    return false;
}

static hw_error *is_dynamic(struct hw_unit_copy *copy, Dwarf_Die *type, bool *answer)
{
    uint32_t known = hw_map_get(&copy->is_dynamic, (uintptr_t)type->addr);
    *answer = known == HW_NONE ? leads_to_bounds(*type) : known;
    return known == HW_NONE ? hw_map_set(&copy->is_dynamic, (uintptr_t)type->addr, *answer) : NULL;
}

// The new entry that an attribute has to refer to, or HW_NONE if the old one will do.
static hw_error *find_target(struct filling *it, unsigned name, Dwarf_Die *old, uint32_t *target)
{
    struct hw_unit_copy *copy = it->copy;
    bool is_function = dwarf_tag(old) == DW_TAG_subprogram, is_needed = false;
    if (is_function && hw_is_call(it->tag))
        return hw_need_callee(copy, old, target);
    *target = hw_map_get(&copy->entry_of, (uintptr_t)old->addr);
    if (*target != HW_NONE && copy->entries.at[*target].kind != HW_ENTRY_NAME)
        return NULL;
    *target = HW_NONE;
    if (name == DW_AT_type)
        HW_TRY(is_dynamic(copy, old, &is_needed));
    is_needed |= is_function && (name == DW_AT_abstract_origin || name == DW_AT_specification);
    return is_needed ? hw_need_entry(copy, old, target) : NULL;
}

static bool belongs_to_function(Dwarf_Die *die)
{
    int tag = dwarf_tag(die);
    return tag == DW_TAG_variable || tag == DW_TAG_formal_parameter ||
           tag == DW_TAG_lexical_block || tag == DW_TAG_label || tag == DW_TAG_inlined_subroutine;
}

static hw_error *need_copy(struct hw_unit_copy *copy, unsigned name, Dwarf_Die *old,
                           uint32_t *entry)
{
    return belongs_to_function(old) && name != DW_AT_specification
               ? hw_need_stray(copy, old, entry)
               : hw_need_entry(copy, old, entry);
}

static hw_error *put_reference(struct filling *it, Dwarf_Attribute *attribute)
{
    const struct hw_dwarf *program = it->copy->input->dwarf;
    unsigned name = attribute->code;
    Dwarf_Die old;
    if (!dwarf_formref_die(attribute, &old)) // a split unit's type units are not read
        return attribute->form == DW_FORM_ref_sig8 ? NULL : unreadable(it, attribute);
    if (attribute->form == DW_FORM_ref_sig8 && !hw_is_split(it->copy)) {
        put_integer(it, name, DW_FORM_ref_sig8, hw_load64(attribute->valp), sizeof(uint64_t));
        return NULL;
    }
    uint32_t target;
    HW_TRY(find_target(it, name, &old, &target));
    if (target == HW_NONE && !hw_is_self_contained(it->copy) &&
        (put_if_within(it, name, DW_FORM_ref_addr, old.addr, program, HW_DEBUG_INFO) ||
         put_if_within(it, name, DW_FORM_GNU_ref_alt, old.addr, program->alt, HW_DEBUG_INFO)))
        return NULL;
    if (target == HW_NONE)
        HW_TRY(need_copy(it->copy, name, &old, &target));
    hw_put_reference(it->writer, name, target);
    return NULL;
}

static hw_error *find_for_expression(void *context, Dwarf_Die *old, bool needs_copy,
                                     uint32_t *entry)
{
    struct filling *it = context;
    *entry = hw_map_get(&it->copy->entry_of, (uintptr_t)old->addr);
    bool can_stay = !needs_copy && !hw_is_self_contained(it->copy) &&
                    it->unit->tables.own == it->copy->input->dwarf;
    return *entry != HW_NONE || can_stay ? NULL : need_copy(it->copy, 0, old, entry);
}

static hw_error *put_argument(void *context, struct hw_argument argument, struct hw_linked *out)
{
    const struct filling *callee = context;
    struct filling it = {callee->copy, .unit = callee->copy->home};
    struct hw_cursor value = hw_passed_value(callee->entry.site, argument, &it.entry.old);
    struct hw_expression_copier copier = {&it.unit->tables, &it.entry.old, find_for_expression,
                                          &it};
    return hw_expression_copy(&copier, value, out);
}

// Leaves the result in the unit's `expression`.
static hw_error *copy_expression(struct filling *it, struct hw_cursor old, bool *holds)
{
    struct hw_linked *out = &it->copy->expression;
    out->bytes.size = out->links.count = 0;
    const struct hw_inlined_site *site = it->entry.site;
    struct hw_lost_frame frame;
    if (site)
        frame = (struct hw_lost_frame){it->copy->input->stack_on_entry, site->base, put_argument};
    struct hw_expression_copier copier = {&it->unit->tables, &it->entry.old, find_for_expression,
                                          it, site ? &frame : NULL};
    HW_TRY(hw_expression_copy(&copier, old, out));
    *holds = !copier.is_lost;
    return NULL;
}

// For `name@entry`, gdb asks where an inlined function's parameter was on entry to the real frame.
static void put_entry_value(struct filling *it, struct hw_new_list list, struct hw_cursor place)
{
    const struct hw_inlined_site *site = it->entry.site;
    uint32_t given = hw_passed_on(site, &it->entry.old, place);
    if (given == HW_NONE)
        return;
    uint64_t entry = hw_moved_func_at(it->copy->input->moves, site->last_byte)->output;
    char location = (char)(DW_OP_reg0 + given);
    hw_list_put(it->writer, list, (struct hw_span){entry, entry},
                &(struct hw_linked){.bytes = {.data = &location, .size = 1}});
}

// gdb would take a register for the parameter's on entry to the caller, unless it is in a list.
static hw_error *put_inlined_parameter(struct filling *it, struct hw_cursor old)
{
    struct hw_unit_copy *copy = it->copy;
    copy->parts.count = 0;
    HW_TRY(hw_moves_forward(it->entry.site->moves, (struct hw_span){0, UINT64_MAX}, HW_STATE,
                            &copy->parts));
    struct hw_new_list list = hw_list_begin(it->writer, true);
    put_entry_value(it, list, old);
    HW_EACH (part, &copy->parts)
        hw_list_put(it->writer, list, *part, &copy->expression);
    hw_list_end(it->writer, list);
    hw_put_offset(it->writer, DW_AT_location, list.section, list.offset);
    return NULL;
}

static hw_error *put_block(struct filling *it, Dwarf_Attribute *attribute)
{
    Dwarf_Block block;
    if (dwarf_formblock(attribute, &block) != 0)
        return unreadable(it, attribute);
    bool is_expression = attribute->form == DW_FORM_exprloc ||
                         (attribute->code != DW_AT_const_value &&
                          attribute->code != DW_AT_discr_list && it->unit->tables.version < 4);
    if (!is_expression) {
        bool is_fixed = attribute->form == DW_FORM_data16;
        struct hw_buf *out = &hw_put_attribute(it->writer, attribute->code,
                                               is_fixed ? DW_FORM_data16 : DW_FORM_block)
                                  ->bytes;
        if (!is_fixed)
            hw_buf_uleb(out, block.length);
        hw_buf_put(out, block.data, block.length);
        return NULL;
    }
    bool holds;
    HW_TRY(copy_expression(it, hw_cursor_over(block.data, block.length), &holds));
    if (!holds)
        return NULL;
    if (it->entry.site && it->tag == DW_TAG_formal_parameter && attribute->code == DW_AT_location)
        return put_inlined_parameter(it, hw_cursor_over(block.data, block.length));
    const struct hw_linked *expression = &it->copy->expression;
    struct hw_linked *out = hw_put_attribute(it->writer, attribute->code, DW_FORM_exprloc);
    hw_buf_uleb(&out->bytes, expression->bytes.size);
    hw_linked_append(out, expression, (struct hw_linked_mark){0}, hw_linked_end(expression));
    return NULL;
}

// An empty list stays too: gdb sees by the lists of a unit that its functions have no prologue.
static hw_error *put_location_list(struct filling *it, Dwarf_Attribute *attribute)
{
    struct hw_unit_copy *copy = it->copy;
    const struct hw_moves *moves = hw_entry_moves(copy, &it->entry);
    struct hw_list old = hw_list_of(&it->unit->tables, attribute);
    struct hw_new_list list = hw_list_begin(it->writer, true);
    bool wants_entry = it->entry.site;
    while (it->entry.kind == HW_ENTRY_CONCRETE && hw_list_next(&old)) {
        if (wants_entry && old.span.start == moves->funcs.at->input) {
            put_entry_value(it, list, old.expression);
            wants_entry = false;
        }
        copy->parts.count = 0;
        if (old.span.start < old.span.end) {
            HW_TRY(hw_moves_forward(moves, old.span, HW_STATE, &copy->parts));
            hw_spans_join(&copy->parts);
        } else { // what holds only on entry to a function
            const struct hw_moved_func *func = hw_moved_func_at(moves, old.span.start);
            if (func && func->input == old.span.start)
                HW_TRY(hw_vec_push(&copy->parts, {func->output, func->output}));
        }
        bool holds = false;
        if (copy->parts.count)
            HW_TRY(copy_expression(it, old.expression, &holds));
        HW_EACH_OF (part, copy->parts.at, holds ? copy->parts.count : 0)
            hw_list_put(it->writer, list, *part, &copy->expression);
    }
    hw_list_end(it->writer, list);
    hw_put_offset(it->writer, attribute->code, list.section, list.offset);
    return old.cursor.failed ? unreadable(it, attribute) : NULL;
}

static bool may_have_list(unsigned name)
{
    return name == DW_AT_location || name == DW_AT_frame_base || name == DW_AT_static_link ||
           name == DW_AT_string_length || name == DW_AT_return_addr;
}

static hw_error *put_constant(struct filling *it, Dwarf_Attribute *attribute)
{
    unsigned name = attribute->code, form = attribute->form;
    Dwarf_Word value;
    if (dwarf_formudata(attribute, &value) != 0)
        return unreadable(it, attribute);
    if (name == DW_AT_decl_file || name == DW_AT_call_file) {
        uint32_t file;
        HW_TRY(hw_file_number(it->copy, it->unit, value, &file));
        if (file != HW_NONE)
            put_unsigned(it, name, file);
    } else if (form == DW_FORM_sdata || (form == DW_FORM_implicit_const && (int64_t)value < 0)) {
        hw_buf_sleb(&hw_put_attribute(it->writer, name, DW_FORM_sdata)->bytes, (int64_t)value);
    } else if (form == DW_FORM_udata || form == DW_FORM_implicit_const) {
        put_unsigned(it, name, value);
    } else {
        put_integer(it, name, form, value,
                    form == DW_FORM_data1 ? 1 : 2U << (form - DW_FORM_data2));
    }
    return NULL;
}

// The ranges of a scope are written elsewhere. This is for the addresses of single instructions.
static void put_address(struct filling *it, Dwarf_Attribute *attribute)
{
    uint64_t address = hw_attribute_address(&it->unit->tables, attribute);
    const struct hw_run *run = it->entry.run;
    if (attribute->code == DW_AT_entry_pc && it->entry.kind == HW_ENTRY_CONCRETE)
        run = hw_next_run_at(hw_entry_moves(it->copy, &it->entry), address, NULL);
    if (run && address - run->input <= run->input_size)
        put_integer(it, attribute->code, DW_FORM_addr, hw_run_forward(run, address),
                    sizeof address);
    else if (it->tag == DW_TAG_label)
        put_integer(it, attribute->code, DW_FORM_addr, address, sizeof address);
}

static hw_error *put_by_form(struct filling *it, Dwarf_Attribute *attribute)
{
    bool is_set = false;
    switch (attribute->form) {
    case DW_FORM_flag:
    case DW_FORM_flag_present:
        if (dwarf_formflag(attribute, &is_set) == 0 && is_set)
            hw_put_attribute(it->writer, attribute->code, DW_FORM_flag_present);
        return NULL;
    case DW_FORM_data4:
    case DW_FORM_data8:
        return (may_have_list(attribute->code) ? put_location_list : put_constant)(it, attribute);
    case DW_FORM_data1:
    case DW_FORM_data2:
    case DW_FORM_sdata:
    case DW_FORM_udata:
    case DW_FORM_implicit_const:
        return put_constant(it, attribute);
    case DW_FORM_sec_offset:
    case DW_FORM_loclistx:
        return may_have_list(attribute->code) ? put_location_list(it, attribute) : NULL;
    case DW_FORM_exprloc:
    case DW_FORM_block:
    case DW_FORM_block1:
    case DW_FORM_block2:
    case DW_FORM_block4:
    case DW_FORM_data16:
        return put_block(it, attribute);
    case DW_FORM_ref_addr ... DW_FORM_ref_udata:
    case DW_FORM_ref_sig8:
    case DW_FORM_GNU_ref_alt:
        return put_reference(it, attribute);
    default:
        break;
    }
    if (hw_is_address_form(attribute->form)) {
        put_address(it, attribute);
        return NULL;
    }
    const char *text = dwarf_formstring(attribute);
    put_string(it, attribute->code, text);
    return text ? NULL : unreadable(it, attribute);
}

static bool is_kept(const struct filling *it, const Dwarf_Attribute *attribute)
{
    unsigned name = attribute->code;
    if (it->entry.kind == HW_ENTRY_GAP)
        return name == DW_AT_abstract_origin;
    if (it->entry.kind == HW_ENTRY_ORIGIN &&
        (name == DW_AT_frame_base || name == DW_AT_object_pointer || name == DW_AT_static_link))
        return false;
    if (name == DW_AT_entry_pc)
        return hw_is_address_form(attribute->form);
    return name != DW_AT_sibling && name != DW_AT_high_pc && name != DW_AT_ranges &&
           name != DW_AT_start_scope && name != DW_AT_GNU_locviews && name != DW_AT_GNU_entry_view;
}

static int visit(Dwarf_Attribute *attribute, void *context)
{
    struct filling *it = context;
    it->error = is_kept(it, attribute) ? put_by_form(it, attribute) : NULL;
    return it->error ? DWARF_CB_ABORT : DWARF_CB_OK;
}

// Also those that `from` inherits.
static hw_error *put_chosen(struct filling *it, Dwarf_Die *from, const unsigned *names)
{
    for (Dwarf_Attribute attribute; *names; names++)
        if (dwarf_attr_integrate(from, *names, &attribute))
            HW_TRY(put_by_form(it, &attribute));
    return NULL;
}

static hw_error *put_root(struct filling *it)
{
    static const unsigned names[] = {DW_AT_producer,        DW_AT_language, DW_AT_name,
                                     DW_AT_identifier_case, DW_AT_use_UTF8, 0};
    static const unsigned tables[] = {DW_AT_macros, DW_AT_GNU_macros, DW_AT_macro_info,
                                      DW_AT_str_offsets_base};
    struct hw_unit_copy *copy = it->copy;
    Dwarf_Attribute attribute;
    HW_TRY(put_chosen(it, &it->entry.old, names));
    HW_TRY(put_chosen(it, copy->skeleton, (unsigned[]){DW_AT_comp_dir, 0}));
    put_integer(it, DW_AT_low_pc, DW_FORM_addr, it->writer->base_address, sizeof(uint64_t));
    hw_put_offset(it->writer, DW_AT_stmt_list, HW_DEBUG_LINE, 0);
    if (hw_is_split(copy))
        return NULL;
    bool has_macros = false;
    HW_EACH_OF (name, tables, HW_COUNT(tables)) {
        if (!dwarf_attr(copy->skeleton, *name, &attribute) ||
            (*name == DW_AT_str_offsets_base && !has_macros))
            continue;
        put_integer(it, *name, DW_FORM_sec_offset,
                    hw_attribute_offset(&it->unit->tables, &attribute), sizeof(uint32_t));
        has_macros = true;
    }
    return NULL;
}

// A callee that the compiler has never inlined has no abstract entry, and gets one.
static hw_error *put_inlined_call(struct filling *it)
{
    struct hw_unit_copy *copy = it->copy;
    Dwarf_Attribute origin;
    uint32_t number;
    if (dwarf_attr(&it->entry.old, DW_AT_abstract_origin, &origin)) {
        HW_TRY(put_by_form(it, &origin));
    } else {
        HW_TRY(hw_need_origin(copy, &it->entry.old, &number));
        hw_put_reference(it->writer, DW_AT_abstract_origin, number);
    }
    put_integer(it, DW_AT_entry_pc, DW_FORM_addr, it->entry.site->moves->funcs.at->output,
                sizeof(uint64_t));
    const struct hw_source_row *source = hw_row_at(&copy->rows, it->entry.site->last_byte);
    if (!source)
        return NULL;
    const struct hw_line_row *call = &source->row;
    HW_TRY(hw_file_number(copy, copy->home, call->file, &number));
    if (number != HW_NONE)
        put_unsigned(it, DW_AT_call_file, number);
    put_unsigned(it, DW_AT_call_line, call->line);
    put_unsigned(it, DW_AT_call_column, call->column);
    return NULL;
}

static hw_error *put_attributes(struct filling *it)
{
    Dwarf_Die *old = &it->entry.old;
    if (it->entry.kind == HW_ENTRY_HOLDER)
        return NULL;
    HW_TRY(hw_unit_of(it->copy, old, &it->unit));
    if (it->entry.kind == HW_ENTRY_ROOT)
        return put_root(it);
    if (it->entry.kind == HW_ENTRY_INLINED)
        return put_inlined_call(it);
    if (it->entry.kind == HW_ENTRY_ORIGIN)
        put_unsigned(it, DW_AT_inline, DW_INL_inlined);
    if (it->entry.kind == HW_ENTRY_CALLEE)
        return put_chosen(it, old, (unsigned[]){DW_AT_name, DW_AT_linkage_name, 0});
    if (it->entry.kind == HW_ENTRY_NAME) {
        if (!hw_is_namespace(it->tag))
            hw_put_attribute(it->writer, DW_AT_declaration, DW_FORM_flag_present);
        return put_chosen(it, old,
                          (unsigned[]){DW_AT_name, DW_AT_export_symbols, DW_AT_signature, 0});
    }
    return dwarf_getattrs(old, visit, it, 0) < 0 ? hw_die_damaged(old, "is damaged") : it->error;
}

hw_error *hw_fill_entry(struct hw_unit_copy *copy, uint32_t id)
{
    struct filling it = {copy, &copy->writer, copy->entries.at[id],
                         (int)copy->writer.dies.at[id].tag};
    HW_TRY(put_attributes(&it));
    const struct hw_entry *entry = &it.entry;
    if (entry->spans.section)
        hw_put_offset(it.writer, DW_AT_ranges, entry->spans.section, entry->spans.offset);
    if (entry->span.end) {
        put_integer(&it, DW_AT_low_pc, DW_FORM_addr, entry->span.start, sizeof(uint64_t));
        put_integer(&it, DW_AT_high_pc, DW_FORM_data4, entry->span.end - entry->span.start,
                    sizeof(uint32_t));
    }
    return hw_die_fill(it.writer, id);
}
