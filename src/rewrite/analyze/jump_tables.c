// Finds the entries of jump tables, so that they can be pointed at the copies.
//
// To miss an entry is harmless: it leads to the original, as it always did. To take anything else
// for one would corrupt data. So an entry must lie in an unbroken run from an address that an
// indirect jump was traced to, and lead to an instruction of that function or of a fragment of it.
// One that leads to the very start may be a function pointer, and is passed over.
#include "rewrite/plan.h"

// Compilers make no shorter tables.
enum { CONVINCING_LENGTH = 4 };

static uint32_t family_of(const struct hw_binary *binary, uint32_t func)
{
    return binary->funcs.at[func].parent == HW_NONE ? func : binary->funcs.at[func].parent;
}

// The body that holds `target`, if it may be part of the same function as `owner`.
static const struct hw_body *related_body_at(const struct hw_plan *plan,
                                             const struct hw_body *owner, uint64_t target)
{
    const struct hw_body *body = hw_body_at(plan, target);
    bool is_related =
        body && (family_of(plan->binary, body->func) == family_of(plan->binary, owner->func) ||
                 hw_sorted_has(&owner->neighbours, body->func) ||
                 hw_sorted_has(&body->neighbours, owner->func));
    return is_related ? body : NULL;
}

// The entries are among the first `known` references already.
static void mark_absolute_entries(struct hw_plan *plan, size_t known, const struct hw_body *owner,
                                  const struct hw_traced_table *table)
{
    uint64_t place = table->address;
    for (size_t i = hw_lower_bound(plan->refs.at, known, place, place);
         i < known && plan->refs.at[i].place == place && plan->refs.at[i].size == 8;
         i++, place += 8) {
        struct hw_ref *ref = &plan->refs.at[i];
        const struct hw_body *body = related_body_at(plan, owner, ref->target);
        if (body && !hw_op_at(body, ref->target))
            break;
        if (body && ref->target != body->code.address)
            ref->kind = HW_REF_ENTRY;
    }
}

// The table ends with its bounds check, at the next address that anything refers to, and at the
// first word that lacks its relocation or does not lead to code.
static bool is_relative_entry(const struct hw_plan *plan, const struct hw_traced_table *table,
                              uint64_t place, uint64_t target)
{
    // An operand that a constant follows is taken for up to 4 bytes less than it is.
    for (uint64_t byte = place - 3; byte <= place && place != table->address; byte++)
        if (hw_address_set_has(&plan->referenced, byte))
            return false;
    if (plan->binary->has_relocs && hw_static_relocs(plan->binary, place, place + 1).count == 0)
        return false;
    return target >= plan->code_start && target <= plan->code_end;
}

static hw_error *add_relative_entries(struct hw_plan *plan, const struct hw_body *owner,
                                      const struct hw_traced_table *table)
{
    const struct hw_section *section = hw_section_at(plan->binary, table->address);
    if (!section || section->header->sh_flags & (SHF_WRITE | SHF_EXECINSTR))
        return NULL;
    struct hw_code words = hw_binary_bytes(plan->binary, table->address);
    size_t before = plan->refs.count;
    bool is_sound = true;
    for (size_t i = 0; i < table->limit && i < words.size / 4 && is_sound; i++) {
        uint64_t place = table->address + 4 * i;
        uint64_t target = table->address + (uint64_t)(int32_t)hw_load32(words.bytes + 4 * i);
        if (!is_relative_entry(plan, table, place, target))
            break;
        const struct hw_body *body = related_body_at(plan, owner, target);
        is_sound = !body || hw_op_at(body, target);
        if (body && target != body->code.address)
            HW_TRY(hw_vec_push(&plan->refs, {place, target, table->address,
                                             hw_input_offset(plan, place), 4, HW_REF_ENTRY}));
    }
    if (!is_sound || (table->is_guess && !plan->binary->has_relocs &&
                      plan->refs.count - before < CONVINCING_LENGTH))
        plan->refs.count = before;
    return NULL;
}

static bool is_same_table(void *kept, const void *item)
{
    struct hw_traced_table *a = kept;
    const struct hw_traced_table *b = item;
    if (a->address != b->address || a->is_relative != b->is_relative)
        return false;
    if (a->is_guess == b->is_guess)
        a->limit = HW_MAX(a->limit, b->limit);
    else if (a->is_guess)
        *a = *b;
    return true;
}

hw_error *hw_find_table_entries(struct hw_plan *plan)
{
    size_t known = plan->refs.count;
    HW_EACH (body, &plan->bodies) {
        HW_TRY(hw_sort_by(&body->tables, address));
        hw_fold(&body->tables, is_same_table);
        HW_EACH (table, &body->tables) {
            if (table->is_relative)
                HW_TRY(add_relative_entries(plan, body, table));
            else
                mark_absolute_entries(plan, known, body, table);
        }
    }
    return NULL;
}
