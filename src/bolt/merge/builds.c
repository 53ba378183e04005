// Tells fdata of different builds apart, although it names no build.
//
// Where as much flow leaves an offset as arrived at the one before it, the code between the two is
// straight. However different two workloads are, ranges of one build that overlap end at the
// same branch or call. In two builds they end at different ones.
//
// A profile may lack fall-throughs, and so pass over a branch that was never taken. A conflict is
// therefore proof only if what was passed over is a call, or if that function has fall-throughs.
#include "base/remedy.h"
#include "base/sort.h"
#include "bolt/merge/state.h"

enum {
    LEAST_SAMPLES = 8,  // below this, sampling may have missed a record
    LONGEST_BRANCH = 6, // in bytes
    MANY_PROOFS = 4,    // so many in one function decide, however cold it is
};
static const double LEAST_SHARE = 0.01; // of the counts, in functions with fewer proofs

struct hw_range {
    uint64_t start, end; // keys; see key_of()
    const char *input;
    float share; // of the input's counts
    bool ends_in_call, has_fall_throughs;
};

// The flow that arrives at an offset, or leaves from it.
struct flow {
    uint64_t key, count;
    bool is_call, falls_through, is_taken;
};
typedef HW_VEC(struct flow) flow_vec;

// Orders by function and offset, and puts arriving before leaving.
static uint64_t key_of(uint32_t func, uint64_t offset, bool leaves)
{
    return (uint64_t)func << 32 | (uint32_t)(offset << 1 | leaves);
}

static bool fold_flow(struct flow *sum, const struct flow *more)
{
    if (sum->key != more->key)
        return false;
    hw_add(&sum->count, more->count);
    sum->is_call &= more->is_call;
    sum->falls_through |= more->falls_through;
    sum->is_taken |= more->is_taken;
    return true;
}

// What holds for all of an input.
struct survey {
    bool is_translated, is_code;
    uint64_t least_count;
    double total;
};

// In an input that has been scaled up, one sample is the smallest count, which many records have.
static struct survey survey(const struct hw_profile *input)
{
    struct survey whole = {input->is_translated, true};
    uint64_t smallest = HW_COUNT_MAX, times = 0;
    HW_EACH (record, &input->branches) {
        whole.total += (double)record->count;
        whole.is_code &= record->from.func == HW_NONE || record->from.offset <= INT32_MAX;
        if (record->count && record->count <= smallest) {
            times = record->count == smallest ? times + 1 : 1;
            smallest = record->count;
        }
    }
    whole.least_count = hw_multiply(times < LEAST_SAMPLES ? 1 : smallest, LEAST_SAMPLES);
    return whole;
}

// A function has little to add if it is cold, or if earlier inputs had its records too. That keeps
// a fleet cheap.
static bool adds_much(const struct hw_merge_state *state, const struct survey *input, uint32_t func)
{
    return func != HW_NONE && state->totals.at[func].fresh > state->totals.at[func].all / 16 &&
           state->totals.at[func].all > input->total * LEAST_SHARE / 100;
}

static hw_error *list_flows(const struct hw_merge_state *state, const struct hw_profile *input,
                            const struct survey *whole, flow_vec *flows)
{
    HW_EACH (record, &input->branches) {
        struct hw_location from = record->from, to = record->to;
        if (adds_much(state, whole, to.func))
            HW_TRY(hw_vec_push(
                flows, {key_of(state->funcs.at[to.func], to.offset, false), record->count}));
        if (!adds_much(state, whole, from.func))
            continue;
        bool is_inner = hw_branch_is_inner(record);
        bool is_near = is_inner && to.offset - from.offset <= LONGEST_BRANCH;
        bool is_call = to.func != HW_NONE && to.offset == 0 &&
                       !strstr(hw_profile_name(input, to.func), ".cold");
        HW_TRY(hw_vec_push(flows, {key_of(state->funcs.at[from.func], from.offset, true),
                                   record->count, is_call, is_near, is_inner && !is_near}));
    }
    HW_TRY(hw_sort_by(flows, key));
    hw_fold(flows, fold_flow);
    return NULL;
}

// Translation gives a fall-through the start of its block as a source, and loses inlined calls.
static hw_error *add_ranges(struct hw_merge_state *state, const struct flow *flows, size_t count,
                            const struct survey *input)
{
    bool is_translated = input->is_translated;
    bool has_fall_throughs = false;
    HW_EACH_OF (flow, flows, count)
        has_fall_throughs |= flow->falls_through && flow->is_taken && !is_translated;
    HW_EACH_OF (end, flows + 1, count - 1) {
        const struct flow *start = end - 1;
        uint64_t least = HW_MIN(start->count, end->count), most = HW_MAX(start->count, end->count);
        if (end->key % 2 == 0 || (start->key % 2 && !start->is_call) ||
            least < input->least_count || least < most / 2 ||
            (is_translated && end->key == start->key + 1))
            continue;
        HW_TRY(hw_vec_push(&state->ranges,
                           {start->key + 1, end->key, HW_NEED(hw_merge_input_name(state)),
                            (float)((double)least / input->total), end->is_call && !is_translated,
                            has_fall_throughs}));
    }
    return NULL;
}

hw_error *hw_merge_note_ranges(struct hw_merge_state *state, const struct hw_profile *input)
{
    HW_SCOPED(hw_vec_free) flow_vec flows = {0};
    struct survey whole = survey(input);
    if (whole.is_code)
        HW_TRY(list_flows(state, input, &whole, &flows));
    for (size_t first = 0, end = 0; first < flows.count; first = end) {
        while (end < flows.count && flows.at[end].key >> 32 == flows.at[first].key >> 32)
            end++;
        HW_TRY(add_ranges(state, flows.at + first, end - first, &whole));
    }
    return NULL;
}

// What the ranges of one function say.
struct verdict {
    uint32_t agreements, conflicts, proofs;
    double share;
    const struct hw_range *shorter, *longer; // of some conflict
};

static struct verdict judge(const struct hw_range *ranges, size_t count)
{
    struct verdict verdict = {0};
    const struct hw_range *farthest = ranges;
    HW_EACH_OF (next, ranges + 1, count - 1) {
        const struct hw_range *shorter = next->end < farthest->end ? next : farthest;
        const struct hw_range *longer = shorter == next ? farthest : next;
        if (next->end == farthest->end) {
            verdict.agreements++;
        } else if (next->start <= farthest->end) {
            verdict.conflicts++;
            verdict.proofs += shorter->ends_in_call || longer->has_fall_throughs;
            verdict.share += HW_MAX(shorter->share, longer->share);
            verdict.shorter = shorter;
            verdict.longer = longer;
        }
        farthest = longer;
    }
    return verdict;
}

// A few conflicts among many agreements are errors of the hardware.
static bool is_plain(const struct verdict *verdict)
{
    if (verdict->agreements == 0)
        return verdict->conflicts + verdict->proofs >= 2;
    return verdict->proofs >= 2 && verdict->conflicts > verdict->agreements / 8;
}

hw_error *hw_merge_agree_on_code(struct hw_merge *merge)
{
    HW_TRY(hw_sort_by(&merge->state->ranges, start));
    const struct hw_range *all = merge->state->ranges.at;
    double share = 0;
    for (size_t first = 0, end = 0; first < merge->state->ranges.count; first = end) {
        uint32_t func = (uint32_t)(all[first].start >> 32);
        while (end < merge->state->ranges.count && all[end].start >> 32 == func)
            end++;
        struct verdict verdict = judge(all + first, end - first);
        if (!is_plain(&verdict))
            continue;
        share += verdict.share;
        if (share >= LEAST_SHARE || verdict.proofs >= MANY_PROOFS)
            return hw_suggest(
                HW_REMEDY_REMAP,
                hw_fail(HW_ERR_MISMATCH,
                        "%s and %s are of different builds: %s has a branch or call at 0x%x in the "
                        "first, and straight code there in the second",
                        verdict.shorter->input, verdict.longer->input,
                        hw_profile_name(&merge->profile, func),
                        (uint32_t)verdict.shorter->end >> 1));
    }
    return NULL;
}
