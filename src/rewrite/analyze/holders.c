// Follows the addresses of code that a function does not take itself. It may read one from a table,
// or from a variable that another function has set, or get it from a call. It may then hand that on
// in the same ways, so this goes in rounds.
#include "rewrite/analyze/analyzer.h"

enum { MAX_ROUNDS = 4, MAX_ROW_SIZE = 64 };

// What a program fills and then names more often than this meets all kinds of other addresses, so
// it bounds no wide range. If it only has a route to code, it is a runtime's state or an allocator,
// and that code is a callback.
enum { MAX_MENTIONS = 16 };

uint64_t hw_slot_behind(const struct hw_analyzer *analyzer, uint64_t address)
{
    return hw_plt_slot(analyzer->binary, address)
               ?: analyzer->backend->plt_slot(analyzer->binary, address);
}

uint64_t hw_slot_value(const struct hw_analyzer *analyzer, uint64_t address)
{
    const hw_slot_vec *slots = &analyzer->slots;
    if (!slots->count || address < slots->at->address || address > hw_vec_last(slots)->address)
        return 0;
    const struct hw_slot *slot = &slots->at[hw_rank(slots->at, slots->count, address, address) - 1];
    return slot->address == address ? slot->value : 0;
}

hw_error *hw_mark_initial_holders(struct hw_analyzer *analyzer)
{
    struct hw_address_set *set = &analyzer->is_holder;
    set->size = analyzer->image_end;
    set->bits = HW_NEED(calloc(hw_bit_words(set->size), sizeof *set->bits));
    HW_EACH (ref, &analyzer->analysis->refs)
        if (!hw_is_code_address(analyzer, ref->site) &&
            !(ref->kind == HW_REF_GUESS && hw_ends_text(analyzer->binary, ref->site)))
            hw_address_set_add(set, ref->site);
    if (analyzer->dlsym_slot)
        hw_address_set_add(set, analyzer->dlsym_slot);
    return NULL;
}

struct round {
    const struct hw_analyzer *analyzer;
    struct hw_findings *chunks;
    size_t chunk_count;
    struct hw_address_set is_new;  // the holders whose mentions are to be followed
    HW_VEC(hw_mention_vec) starts; // by chunk
    hw_u32_vec crowded;            // ascending: targets with too many mentions
};

static void round_free(struct round *round)
{
    HW_EACH (starts, &round->starts)
        hw_vec_free(starts);
    hw_vec_free(&round->starts);
    hw_vec_free(&round->crowded);
    free(round->is_new.bits);
}

static bool is_near_holder(const struct round *round, uint64_t address)
{
    size_t end = HW_MIN(address + MAX_ROW_SIZE, round->is_new.size);
    if (address % 8 || hw_bit_next(round->is_new.bits, address, end) == end) // as for most
        return false;
    for (uint64_t offset = 0; offset < MAX_ROW_SIZE; offset += 8)
        if (hw_address_set_has(&round->is_new, address + offset))
            return true;
    return false;
}

static hw_error *list_starts(void *context, size_t index, HW_UNUSED unsigned worker)
{
    const struct round *round = context;
    HW_EACH (mention, &round->chunks[index].values)
        if (hw_address_set_has(&round->is_new, mention->target))
            HW_TRY(hw_vec_push(&round->starts.at[index], *mention));
    HW_EACH (mention, &round->chunks[index].addresses)
        if (is_near_holder(round, mention->target))
            HW_TRY(hw_vec_push(&round->starts.at[index], *mention));
    return NULL;
}

static hw_error *find_crowded(struct round *round)
{
    HW_SCOPED(hw_vec_free) hw_u32_vec targets = {0};
    HW_EACH (starts, &round->starts)
        HW_EACH (start, starts)
            HW_TRY(hw_vec_push(&targets, start->target));
    HW_TRY(hw_sort_numbers(&targets));
    for (size_t i = MAX_MENTIONS; i < targets.count; i++)
        if (targets.at[i] == targets.at[i - MAX_MENTIONS])
            HW_TRY(hw_vec_push(&round->crowded, targets.at[i]));
    return NULL;
}

// Whether a mention gives an address of code itself, and not just a route to one.
static bool gives_code(const struct hw_analyzer *analyzer, uint64_t target)
{
    const hw_holder_vec *holders = &analyzer->holders;
    uint64_t slot =
        hw_is_code_address(analyzer, target) ? hw_slot_behind(analyzer, target) : target;
    uint64_t address = hw_slot_value(analyzer, slot) ?: target;
    uint64_t end = address + (hw_is_code_address(analyzer, address) ? 1 : MAX_ROW_SIZE);
    for (size_t at = hw_lower_bound(holders->at, holders->count, address, address);
         at < holders->count && holders->at[at].address < end; at++)
        if (holders->at[at].route.length == 0 &&
            (holders->at[at].address == address || holders->at[at].base == address))
            return true;
    return false;
}

static hw_error *follow_starts(void *context, size_t index, unsigned worker)
{
    const struct round *round = context;
    struct hw_findings *found = &round->chunks[index];
    HW_EACH (start, &round->starts.at[index]) {
        bool is_crowded = hw_sorted_has(&round->crowded, start->target);
        size_t at = found->refs.count;
        if (!is_crowded || gives_code(round->analyzer, start->target))
            HW_TRY(hw_follow(round->analyzer, worker, *start, NULL, found));
        for (; is_crowded && at < found->refs.count; at++)
            found->refs.at[at].uses |= HW_USE_DOUBTFUL;
    }
    return NULL;
}

// Code also gets at a variable through the GOT, and at a function through the PLT.
static void mark_stand_ins(struct round *round)
{
    const struct hw_binary *binary = round->analyzer->binary;
    HW_EACH (slot, &round->analyzer->slots)
        if (hw_is_code_address(round->analyzer, slot->value)
                ? hw_address_set_has(&round->is_new, slot->value)
                : is_near_holder(round, slot->value))
            hw_address_set_add(&round->is_new, slot->address);
    HW_EACH (func, &binary->funcs)
        if (func->is_plt &&
            hw_address_set_has(&round->is_new, hw_slot_behind(round->analyzer, func->address)))
            hw_address_set_add(&round->is_new, func->address);
}

// Adds the holders that the last round has found. The sort keeps the older of two in front.
static hw_error *gather(struct hw_analyzer *analyzer, struct round *round)
{
    hw_holder_vec *holders = &analyzer->holders;
    HW_EACH_OF (chunk, round->chunks, round->chunk_count) {
        HW_TRY(hw_vec_append(holders, chunk->holders.at, chunk->holders.count));
        chunk->holders.count = 0;
    }
    HW_TRY(hw_sort_by(holders, route.key));
    HW_TRY(hw_sort_by(holders, value));
    HW_TRY(hw_sort_by(holders, address));
    hw_fold(holders, hw_is_same_holder);
    HW_EACH (holder, holders) {
        if (holder->is_followed)
            continue;
        holder->is_followed = true;
        hw_address_set_add(&analyzer->is_holder, holder->address);
        hw_address_set_add(&round->is_new, holder->address);
        hw_address_set_add(&round->is_new, holder->base ?: holder->address);
    }
    return NULL;
}

// The first round is for what the file's data holds.
hw_error *hw_follow_holders(struct hw_analyzer *analyzer, struct hw_findings *chunks, size_t count)
{
    size_t size = hw_bit_words(analyzer->is_holder.size) * sizeof(uint64_t);
    for (unsigned number = 0; number <= MAX_ROUNDS; number++) {
        HW_SCOPED(round_free) struct round round = {analyzer, chunks, count, analyzer->is_holder};
        round.is_new.bits = calloc(size, 1);
        HW_NEED(round.is_new.bits);
        HW_TRY(hw_vec_resize(&round.starts, count));
        if (number == 0)
            memcpy(round.is_new.bits, analyzer->is_holder.bits, size);
        else
            HW_TRY(gather(analyzer, &round));
        mark_stand_ins(&round);
        HW_TRY(hw_parallel_for(analyzer->env, count, list_starts, &round));
        if (number > 0)
            HW_TRY(find_crowded(&round));
        HW_TRY(hw_parallel_for(analyzer->env, count, follow_starts, &round));
    }
    return NULL;
}
