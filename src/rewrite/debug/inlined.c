// The calls that the optimizer has inlined. A callee may be of any unit, so before units are
// copied, each says where its callees' entries are, and which rows they have.
#include "base/sort.h"
#include "rewrite/debug/unit_copy.h"

static hw_error *enter_scopes(struct hw_unit_copy *copy, Dwarf_Die *die, unsigned depth)
{
    if (depth > HW_MAX_DIE_DEPTH)
        return hw_die_damaged(die, "is nested too deeply");
    HW_TRY(hw_die_spans(&copy->home->tables, die, &copy->spans));
    hw_rows_enter_scope(&copy->rows, &copy->spans);
    HW_EACH_CHILD (child, die)
        if (dwarf_tag(child) == DW_TAG_lexical_block ||
            dwarf_tag(child) == DW_TAG_inlined_subroutine)
            HW_TRY(enter_scopes(copy, child, depth + 1));
    return NULL;
}

static hw_error *survey_entry(struct hw_unit_copy *copy, Dwarf_Die *die)
{
    const struct hw_moves *moves = copy->input->moves;
    HW_TRY(hw_die_spans(&copy->home->tables, die, &copy->spans));
    HW_EACH (span, &copy->spans) {
        const struct hw_moved_func *func = hw_moved_func_at(moves, span->start);
        if (!func || copy->owners[func - moves->funcs.at] != copy->id)
            continue;
        struct hw_callee *callee = &copy->callees[func - moves->funcs.at];
        if (callee->inlined_size && !callee->entry) {
            callee->entry = dwarf_dieoffset(die);
            return enter_scopes(copy, die, 0);
        }
    }
    return NULL;
}

hw_error *hw_survey_callees(struct hw_unit_copy *copy, bool wants_entries)
{
    const struct hw_moved_func *all = copy->input->moves->funcs.at;
    HW_EACH (func, &copy->funcs) {
        copy->callees[*func - all].entry = 0;
        if (copy->callees[*func - all].inlined_size)
            HW_TRY(
                hw_vec_push(&copy->parts, {(*func)->input, (*func)->input + (*func)->input_size}));
    }
    hw_spans_join(&copy->parts);
    HW_TRY(hw_rows_read(&copy->rows, hw_old_line_program(copy), &copy->parts));
    HW_TRY(wants_entries ? hw_unit_index_walk(copy->home) : NULL);
    HW_EACH (die, &copy->home->definitions)
        HW_TRY(dwarf_tag(die) == DW_TAG_subprogram ? survey_entry(copy, die) : NULL);
    HW_TRY(hw_rows_find_firsts(&copy->rows));
    HW_EACH (func, &copy->funcs) {
        struct hw_callee *callee = &copy->callees[*func - all];
        struct hw_span span = {(*func)->input, (*func)->input + callee->inlined_size};
        HW_TRY(hw_rows_cut(&callee->rows, &copy->rows, span));
        callee->unit = dwarf_dieoffset(copy->skeleton);
        callee->is_split = hw_is_split(copy);
    }
    return NULL;
}

static hw_error *open_split_unit(struct hw_unit_copy *copy, Dwarf_Die *skeleton,
                                 struct hw_unit_index **index)
{
    HW_EACH (known, &copy->split_units)
        if ((*known)->skeleton == skeleton->addr)
            return *index = &(*known)->index, NULL;
    HW_TRY(hw_vec_reserve(&copy->split_units, 1));
    struct hw_other_split_unit *unit = HW_NEED(calloc(1, sizeof *unit));
    copy->split_units.at[copy->split_units.count++] = unit;
    unit->skeleton = skeleton->addr;
    HW_TRY(hw_split_unit_open(&unit->split, skeleton, copy->input->package, copy->input->program));
    *index = &unit->index;
    return hw_unit_index_open(*index, copy->input->dwarf, &unit->split.root, skeleton,
                              &unit->split.dwarf);
}

// Without the return address, the stack pointer is the callee's CFA.
static struct hw_register_offset frame_base_of(Dwarf_Die *callee, struct hw_register_offset stack)
{
    Dwarf_Attribute attribute;
    Dwarf_Block base;
    uint8_t opcode = callee->addr && dwarf_attr(callee, DW_AT_frame_base, &attribute) &&
                             dwarf_formblock(&attribute, &base) == 0 && base.length == 1
                         ? *base.data
                         : 0;
    if (opcode == DW_OP_call_frame_cfa)
        return (struct hw_register_offset){stack.number};
    return opcode == DW_OP_reg0 + stack.number ? stack : (struct hw_register_offset){HW_NONE};
}

static hw_error *add_site(struct hw_unit_copy *copy, const struct hw_inlined_call *call,
                          bool wants_entries)
{
    const struct hw_moves *moves = copy->input->moves;
    const struct hw_moved_func *func = hw_moved_func_at(moves, call->callee.funcs.at->input);
    const struct hw_callee *callee = func ? &copy->callees[func - moves->funcs.at] : NULL;
    Dwarf_Die root;
    if (!callee || !callee->unit ||
        !dwarf_offdie(dwarf_cu_getdwarf(copy->skeleton->cu), callee->unit, &root))
        return NULL;
    struct hw_inlined_site site = {call->last_byte, &call->callee, &callee->rows, copy->home};
    bool is_home = root.addr == copy->skeleton->addr && callee->is_split == hw_is_split(copy);
    wants_entries &= callee->entry != 0;
    if (!is_home)
        HW_TRY((callee->is_split && wants_entries ? open_split_unit : hw_unit_of)(copy, &root,
                                                                                  &site.unit));
    if (wants_entries &&
        !dwarf_offdie(dwarf_cu_getdwarf(site.unit->root.cu), callee->entry, &site.callee))
        site.callee = (Dwarf_Die){0};
    site.base = frame_base_of(&site.callee, copy->input->stack_on_entry);
    return hw_vec_push(&copy->sites, site);
}

hw_error *hw_list_inlined_sites(struct hw_unit_copy *copy, bool wants_entries)
{
    HW_EACH (func, &copy->funcs)
        HW_EACH_CALL (call, copy->input->moves, *func)
            HW_TRY(add_site(copy, call, wants_entries));
    return hw_sort_by(&copy->sites, last_byte);
}

void hw_sites_enter_scope(struct hw_unit_copy *copy, const hw_span_vec *spans, uint32_t scope)
{
    HW_EACH (span, spans)
        for (size_t i = hw_lower_bound(copy->sites.at, copy->sites.count, last_byte, span->start);
             i < copy->sites.count && copy->sites.at[i].last_byte < span->end; i++)
            copy->sites.at[i].scope = scope;
}

void hw_sites_take_call(struct hw_unit_copy *copy, uint64_t last_byte, Dwarf_Die *call)
{
    for (size_t i = hw_lower_bound(copy->sites.at, copy->sites.count, last_byte, last_byte);
         i < copy->sites.count && copy->sites.at[i].last_byte == last_byte; i++)
        copy->sites.at[i].call = *call;
}

static bool passes(Dwarf_Die *parameter, struct hw_argument argument)
{
    Dwarf_Attribute at;
    Dwarf_Block place;
    Dwarf_Die formal;
    if (argument.number != HW_NONE)
        return dwarf_formblock(dwarf_attr(parameter, DW_AT_location, &at), &place) == 0 &&
               hw_register_in(hw_cursor_over(place.data, place.length)) == argument.number;
    return dwarf_formref_die(dwarf_attr(parameter, DW_AT_call_parameter, &at)
                                 ?: dwarf_attr(parameter, DW_AT_abstract_origin, &at),
                             &formal) &&
           formal.addr == argument.parameter.addr;
}

// It is made of what outlasts the call, and inlined code changes none of that: it would have to
// save it on the stack.
struct hw_cursor hw_passed_value(const struct hw_inlined_site *site, struct hw_argument argument,
                                 Dwarf_Die *owner)
{
    Dwarf_Die call = site->call;
    Dwarf_Attribute at;
    Dwarf_Block value;
    if (!call.addr)
        return (struct hw_cursor){0};
    HW_EACH_CHILD (parameter, &call)
        if (passes(parameter, argument) &&
            dwarf_formblock(dwarf_attr(parameter, DW_AT_call_value, &at)
                                ?: dwarf_attr(parameter, DW_AT_GNU_call_site_value, &at),
                            &value) == 0)
            return *owner = *parameter, hw_cursor_over(value.data, value.length);
    return (struct hw_cursor){0};
}

static bool is_reference(Dwarf_Die *variable)
{
    Dwarf_Attribute attribute;
    Dwarf_Die type;
    return dwarf_formref_die(dwarf_attr_integrate(variable, DW_AT_type, &attribute), &type) &&
           dwarf_peel_type(&type, &type) == 0 &&
           (dwarf_tag(&type) == DW_TAG_reference_type ||
            dwarf_tag(&type) == DW_TAG_rvalue_reference_type);
}

// What a reference refers to may have changed in between.
uint32_t hw_passed_on(const struct hw_inlined_site *site, Dwarf_Die *parameter,
                      struct hw_cursor place)
{
    Dwarf_Die owner;
    struct hw_argument argument = {hw_register_in(place)};
    if (argument.number == HW_NONE || dwarf_tag(parameter) != DW_TAG_formal_parameter)
        return HW_NONE;
    struct hw_cursor value = hw_passed_value(site, argument, &owner);
    uint8_t opcode = hw_cursor_u8(&value);
    if (opcode != DW_OP_entry_value && opcode != DW_OP_GNU_entry_value)
        return HW_NONE;
    uint32_t given = hw_register_in(hw_cursor_take(&value, hw_cursor_uleb(&value)));
    return hw_cursor_left(&value) || is_reference(parameter) ? HW_NONE : given;
}

const struct hw_inlined_site *hw_site_of(const struct hw_unit_copy *copy,
                                         const struct hw_inlined_call *call)
{
    for (size_t i = hw_lower_bound(copy->sites.at, copy->sites.count, last_byte, call->last_byte);
         i < copy->sites.count && copy->sites.at[i].last_byte == call->last_byte; i++)
        if (copy->sites.at[i].moves == &call->callee)
            return &copy->sites.at[i];
    return NULL;
}
