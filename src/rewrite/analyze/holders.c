// Follows the addresses of code that a function does not take itself. It may read one from a table,
// or from a variable that another function has set, or get it from a call.
#include "rewrite/analyze/analyzer.h"

// A holder with more values than these is one of callbacks.
enum { MAX_VALUES = 4, MAX_ROW_SIZE = 64, MAX_TABLE_VALUES = 64 };

static bool is_same_holder(void *kept, const void *item)
{
    const struct hw_holder *a = kept, *b = item;
    return a->address == b->address && a->value == b->value;
}

hw_error *hw_index_holders(struct hw_analyzer *analyzer)
{
    HW_TRY(hw_sort_by(&analyzer->holders, address));
    hw_fold(&analyzer->holders, is_same_holder);
    struct hw_address_set *set = &analyzer->is_holder;
    set->size = analyzer->image_end;
    set->bits = HW_NEED(calloc(hw_bit_words(set->size), sizeof *set->bits));
    HW_EACH (holder, &analyzer->holders)
        if (holder->address < set->size)
            hw_bit_set(set->bits, holder->address);
    HW_EACH (ref, &analyzer->analysis->refs)
        if (ref->site < set->size && !hw_is_code_address(analyzer, ref->site))
            hw_bit_set(set->bits, ref->site);
    return NULL;
}

static hw_error *add_use(hw_ref_vec *refs, uint64_t site, uint64_t value, uint8_t uses,
                         bool is_guess)
{
    return hw_vec_push(refs, {site, value, .uses = uses, is_guess ? HW_REF_GUESS : HW_REF_SYMBOL});
}

// For the values that code gives a holder.
static hw_error *use_stored(const struct hw_analyzer *analyzer, uint64_t address, uint64_t site,
                            uint8_t uses, hw_ref_vec *refs)
{
    const hw_holder_vec *holders = &analyzer->holders;
    size_t first = hw_lower_bound(holders->at, holders->count, address, address);
    for (size_t i = first; uses && i < HW_MIN(holders->count, first + MAX_VALUES) &&
                           holders->at[i].address == address;
         i++)
        HW_TRY(add_use(refs, site, holders->at[i].value, uses, holders->at[i].is_guess));
    return NULL;
}

// For the values that the file gives it, and the further rows of a table.
static hw_error *use_initial(const struct hw_analyzer *analyzer, uint64_t address,
                             const struct hw_field_use *field, hw_ref_vec *refs)
{
    const struct hw_ref *first = hw_ref_at(analyzer->analysis, address);
    if (!first)
        return NULL;
    bool has_rows = field->repeats && field->uses & (HW_USE_ACCESS | HW_USE_BOUND);
    size_t left = (size_t)(hw_vec_last(&analyzer->analysis->refs) - first) + 1;
    HW_EACH_OF (ref, first, HW_MIN(left, has_rows ? MAX_TABLE_VALUES : 1)) {
        if (ref != first && ref->site - ref[-1].site > MAX_ROW_SIZE)
            break;
        HW_TRY(add_use(refs, field->site, ref->target, field->uses, ref->kind == HW_REF_GUESS));
    }
    return NULL;
}

static bool holds_code_near(const struct hw_analyzer *analyzer, uint64_t address)
{
    for (uint64_t offset = 0; offset < MAX_ROW_SIZE; offset += 8)
        if (hw_address_set_has(&analyzer->is_holder, address + offset))
            return true;
    return false;
}

static hw_error *follow_fields(const struct hw_analyzer *analyzer, uint64_t site, uint64_t data,
                               hw_ref_vec *refs)
{
    if (!analyzer->backend->follow_fields || data % 8 || !holds_code_near(analyzer, data))
        return NULL;
    struct hw_field_use fields[HW_MAX_FIELD_USES];
    size_t count = analyzer->backend->follow_fields(&analyzer->follower, site, fields);
    HW_EACH_OF (field, fields, count) {
        if (field->offset < 0) // an index that does not start at 0 makes up for it
            continue;
        uint64_t address = data + (uint64_t)field->offset;
        HW_TRY(use_stored(analyzer, address, field->site, field->uses, refs));
        HW_TRY(use_initial(analyzer, address, field, refs));
    }
    return NULL;
}

static hw_error *follow_value(const struct hw_analyzer *analyzer, struct hw_mention mention,
                              hw_ref_vec *refs)
{
    const hw_holder_vec *slots = &analyzer->data_slots;
    if (slots->count && mention.target - analyzer->got->address < analyzer->got->size) {
        size_t at = hw_lower_bound(slots->at, slots->count, address, mention.target);
        return at < slots->count && slots->at[at].address == mention.target
                   ? follow_fields(analyzer, mention.site, slots->at[at].value, refs)
                   : NULL;
    }
    const hw_holder_vec *holders = &analyzer->holders;
    if (!hw_address_set_has(&analyzer->is_holder, mention.target))
        return NULL;
    size_t at = hw_lower_bound(holders->at, holders->count, address, mention.target);
    if (at == holders->count || holders->at[at].address != mention.target)
        return NULL;
    struct hw_trail trail = analyzer->backend->follow_address(&analyzer->follower, mention.site);
    return use_stored(analyzer, mention.target, mention.site, trail.uses, refs);
}

hw_error *hw_follow_holders(const struct hw_analyzer *analyzer, const struct hw_mentions *mentions,
                            hw_ref_vec *refs)
{
    HW_EACH (mention, &mentions->values)
        HW_TRY(follow_value(analyzer, *mention, refs));
    HW_EACH (mention, &mentions->addresses)
        HW_TRY(follow_fields(analyzer, mention->site, mention->target, refs));
    return NULL;
}
