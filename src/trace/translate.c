// The provenance cuts the new code into pieces, each of which is a straight run of the input's.
// Wherever control passes from one piece to another, by a branch or by falling through, the input's
// own instructions tell how it would have got there: a branch may have been inverted, a jump
// dropped or added, a call inlined. So nothing here depends on which passes made the new code.
#include "trace/translate.h"

#include "base/sort.h"

enum { MAX_LEGS = 8 };

struct translator {
    const struct hw_provenance *provenance;
    const struct hw_binary *input;
    struct hw_traces *result;
    struct hw_traces old; // what has been taken out of it
    hw_u64_vec passes;    // for each piece: the ranges that start in it, less those that end in it
};

// The way from one instruction of the input to another, as traces without counts.
struct route {
    const struct hw_binary *input;
    uint64_t goal;
    struct hw_trace legs[MAX_LEGS];
    size_t count;
};

static bool decode(const struct hw_binary *input, uint64_t address, struct hw_insn *insn)
{
    struct hw_code code = hw_binary_bytes(input, address);
    return code.size && input->arch->decode(code.bytes, code.size, address, insn);
}

static bool can_be_called(const struct hw_binary *input, uint64_t address)
{
    uint32_t func = hw_func_at(input, address);
    return func == HW_NONE || input->funcs.at[func].address == address;
}

static bool add_leg(struct route *route, struct hw_trace leg)
{
    if (route->count == MAX_LEGS)
        return false;
    route->legs[route->count++] = leg;
    return true;
}

static struct hw_trace branch(uint64_t source, uint64_t target)
{
    return (struct hw_trace){source, target, target};
}

// Extends `leg` to the goal, through nothing but what a copy leaves out: nops, jumps, PLT entries.
static bool arrive(struct route *route, struct hw_trace leg)
{
    size_t before = route->count;
    struct hw_insn insn;
    while (leg.end != route->goal && decode(route->input, leg.end, &insn)) {
        uint32_t func = hw_func_at(route->input, leg.end);
        bool leaves_plt = insn.flow == HW_FLOW_INDIRECT_JUMP && func != HW_NONE &&
                          route->input->funcs.at[func].is_plt &&
                          can_be_called(route->input, route->goal);
        if (insn.flow == HW_FLOW_NOP ||
            (insn.flow == HW_FLOW_NEXT && func != HW_NONE && route->input->funcs.at[func].is_plt))
            leg.end += insn.size;
        else if ((insn.flow == HW_FLOW_JUMP || leaves_plt) && add_leg(route, leg))
            leg = branch(leg.end, leaves_plt ? route->goal : insn.target);
        else
            break;
    }
    if (leg.end == route->goal && add_leg(route, leg))
        return true;
    route->count = before;
    return false;
}

// Finds the route from the piece that starts at `start`, which has at most one choice to make.
static bool depart(struct route *route, uint64_t start)
{
    struct hw_trace leg = {HW_ABSENT, start, start};
    struct hw_insn insn = {0};
    while (leg.end != route->goal && decode(route->input, leg.end, &insn) &&
           insn.flow <= HW_FLOW_NOP)
        leg.end += insn.size;
    if (!add_leg(route, leg) || leg.end == route->goal)
        return leg.end == route->goal;
    uint64_t at = leg.end, next = at + insn.size;
    switch (insn.flow) {
    case HW_FLOW_BRANCH:
        return (insn.target != route->goal &&
                arrive(route, (struct hw_trace){HW_ABSENT, at, next})) ||
               arrive(route, branch(at, insn.target));
    case HW_FLOW_JUMP:
        return arrive(route, branch(at, insn.target));
    case HW_FLOW_CALL: // unless it is inlined, its return is a trace of its own
        return arrive(route, branch(at, insn.target)) || depart(route, next);
    case HW_FLOW_INDIRECT_CALL:
        return can_be_called(route->input, route->goal) ? add_leg(route, branch(at, route->goal))
                                                        : depart(route, next);
    case HW_FLOW_INDIRECT_JUMP:
    case HW_FLOW_RETURN:
        return add_leg(route, branch(at, route->goal));
    default:
        return false;
    }
}

// Adds the traces of a route, which have the counts of `model`.
static hw_error *add_route(struct translator *translator, struct route route, struct hw_trace model)
{
    HW_EACH_OF (leg, route.legs, route.count) {
        if (leg->source == HW_ABSENT && leg->target == leg->end)
            continue;
        leg->count = model.count;
        if (leg->source != HW_ABSENT) {
            leg->mispredicts = model.mispredicts;
            model.mispredicts = 0;
        }
        HW_TRY(hw_traces_add(translator->result, *leg));
    }
    return NULL;
}

// An address of the output.
struct position {
    size_t piece; // an index of the pairs, or SIZE_MAX outside the new code
    uint64_t input;
};

// A piece that has left no code may be an inlined return, or the padding in front of a case.
static bool may_arrive_at(const struct translator *translator, uint64_t address,
                          enum hw_flow reached_by)
{
    struct hw_insn insn;
    return !decode(translator->input, address, &insn) ||
           (insn.flow != HW_FLOW_RETURN &&
            (insn.flow != HW_FLOW_NOP || reached_by != HW_FLOW_INDIRECT_JUMP));
}

// The size of the call that a piece starts with, or 0.
static unsigned call_size(const struct translator *translator, const struct hw_address_pair *piece)
{
    struct hw_insn insn;
    bool is_call = decode(translator->input, piece->input, &insn) &&
                   (insn.flow == HW_FLOW_CALL || insn.flow == HW_FLOW_INDIRECT_CALL);
    return is_call ? insn.size : 0;
}

// Where code has been left out, several places of the input share an address. A direct branch finds
// its own way to the last of them. Anything else is taken to reach the first that follows an
// inlined return, and a return the one right after its call.
static struct position locate(const struct translator *translator, uint64_t address,
                              enum hw_flow reached_by)
{
    const struct hw_provenance *provenance = translator->provenance;
    const struct hw_address_pair *pairs = provenance->pairs.at;
    size_t rank = hw_rank(pairs, provenance->pairs.count, output, address);
    if (address < provenance->start || address >= provenance->end || rank == 0)
        return (struct position){SIZE_MAX, address};
    size_t at = rank - 1;
    while (!hw_flow_is_direct(reached_by) && at && pairs[at - 1].output == address &&
           may_arrive_at(translator, pairs[at - 1].input, reached_by))
        at--;
    if (reached_by == HW_FLOW_RETURN && at && pairs[at].output == address &&
        !can_be_called(translator->input, pairs[at].input) &&
        hw_func_at(translator->input, pairs[at].input) ==
            hw_func_at(translator->input, pairs[at - 1].input)) {
        unsigned size = call_size(translator, &pairs[at - 1]);
        at -= size && address - pairs[at - 1].output <= size + 1; // one through the GOT is longer
    }
    unsigned past = address > pairs[at].output ? call_size(translator, &pairs[at]) : 0;
    return (struct position){at, pairs[at].input + past};
}

// A route does not lead through an inlined call or return, so it may have to end at an earlier
// piece of the same address.
static hw_error *connect(struct translator *translator, uint64_t start, struct position *goal,
                         struct hw_trace model)
{
    const struct hw_address_pair *pairs = translator->provenance->pairs.at;
    for (struct position at = *goal;;
         at = (struct position){at.piece - 1, pairs[at.piece - 1].input}) {
        struct route route = {translator->input, at.input};
        if (depart(&route, start)) {
            *goal = at;
            return add_route(translator, route, model);
        }
        if (at.piece == SIZE_MAX || at.piece == 0 ||
            pairs[at.piece - 1].output != pairs[at.piece].output)
            return NULL;
    }
}

static hw_error *translate_trace(struct translator *translator, struct hw_trace trace)
{
    struct position source = locate(translator, trace.source, HW_FLOW_JUMP);
    struct hw_insn insn = {.flow = HW_FLOW_RETURN}; // as it may be, from another object
    bool is_known = hw_is_address(source.input) && decode(translator->input, source.input, &insn);
    // A piece of plain instructions is left by a jump, be it the input's or an added one.
    struct position target =
        locate(translator, trace.target, insn.flow <= HW_FLOW_NOP ? HW_FLOW_JUMP : insn.flow);
    struct position end = locate(translator, trace.end, HW_FLOW_JUMP);
    if (source.piece == SIZE_MAX && target.piece == SIZE_MAX)
        return end.piece == SIZE_MAX ? hw_traces_add(translator->result, trace) : NULL;

    // The jump from an original to its copy has taken the place of an instruction that then runs.
    bool is_detour = source.piece == SIZE_MAX && insn.flow <= HW_FLOW_NOP;
    if (is_known && !is_detour)
        HW_TRY(connect(translator, source.input, &target, trace));
    else if (!is_known && trace.source != HW_ABSENT)
        HW_TRY(hw_traces_add(translator->result,
                             (struct hw_trace){source.input, target.input, target.input,
                                               trace.count, trace.mispredicts}));
    if (target.piece <= end.piece && end.piece != SIZE_MAX) {
        translator->passes.at[target.piece] += trace.count;
        translator->passes.at[end.piece] -= trace.count;
    } else if (target.piece == end.piece && hw_is_address(trace.end)) {
        return hw_traces_add(translator->result,
                             (struct hw_trace){HW_ABSENT, trace.target, trace.end, trace.count});
    }
    return NULL;
}

static hw_error *translate_fall_throughs(struct translator *translator)
{
    const struct hw_address_pair *pairs = translator->provenance->pairs.at;
    uint64_t count = 0;
    for (size_t piece = 0; piece + 1 < translator->passes.count; piece++) {
        count += translator->passes.at[piece];
        struct route route = {translator->input, pairs[piece + 1].input};
        if (count && depart(&route, pairs[piece].input))
            HW_TRY(add_route(translator, route,
                             (struct hw_trace){.count = HW_MIN(count, HW_COUNT_MAX)}));
    }
    return NULL;
}

static void translator_free(struct translator *translator)
{
    hw_traces_free(&translator->old);
    hw_vec_free(&translator->passes);
}

hw_error *hw_traces_translate(struct hw_traces *traces, const struct hw_provenance *provenance,
                              const struct hw_binary *input)
{
    HW_SCOPED(translator_free)
    struct translator translator = {
        provenance, input, traces, {.traces = traces->traces, .samples = traces->samples}};
    traces->traces = (__typeof__(traces->traces)){0};
    traces->samples = (__typeof__(traces->samples)){0};
    traces->has_split_ranges = true;
    traces->memory.count = traces->sorted = 0;
    HW_EACH (address, &traces->returns)
        *address = locate(&translator, *address, HW_FLOW_JUMP).input;
    HW_EACH (sample, &translator.old.samples)
        HW_TRY(hw_traces_add_sample(
            traces, locate(&translator, sample->address, HW_FLOW_JUMP).input, sample->count));
    HW_TRY(hw_vec_resize(&translator.passes, provenance->pairs.count));
    HW_EACH (trace, &translator.old.traces)
        HW_TRY(translate_trace(&translator, *trace));
    return translate_fall_throughs(&translator);
}
