// Tells whether traces belong to a binary, and a rebuilt binary from the right one when no build-id
// can.
//
// The share of mismatching ranges is no guide: sound hardware profiles reach a third. But in the
// right binary every branch source is a branch instruction, and in another build about a tenth are.
// Likewise every plain sample is at the start of an instruction, and on x86-64 only a quarter of
// arbitrary addresses are. Addresses between functions may be code without a symbol, and do not
// count.
#include "base/remedy.h"
#include "counts/attribute.h"

enum { MOST_TRIED = 2000, MOST_SWEPT = 300, LEAST_TO_JUDGE = 16 };

struct verdict {
    uint64_t tried, sound;
};

static bool is_branch(const struct hw_binary *binary, uint32_t func, uint64_t address)
{
    struct hw_code code = hw_func_code(binary, func);
    uint64_t offset = address - code.address;
    struct hw_insn insn;
    return binary->arch->decode(code.bytes + offset, code.size - offset, address, &insn) &&
           insn.flow > HW_FLOW_NOP;
}

static struct verdict try_sources(const struct hw_binary *binary, const struct hw_traces *traces)
{
    struct verdict verdict = {0};
    uint64_t previous = HW_OUTSIDE;
    for (size_t i = 0; i < traces->traces.count; i += traces->traces.count / MOST_TRIED + 1) {
        uint64_t source = traces->traces.at[i].source;
        uint32_t func = source == previous ? HW_NONE : hw_func_holding(binary, source);
        previous = source;
        verdict.tried += func != HW_NONE;
        verdict.sound += func != HW_NONE && is_branch(binary, func, source);
    }
    return verdict;
}

static bool starts_instruction(const struct hw_binary *binary, uint32_t func, uint64_t address)
{
    struct hw_code code = hw_func_code(binary, func);
    uint64_t at = 0;
    for (struct hw_insn insn; at < code.size && code.address + at < address; at += insn.size)
        if (!binary->arch->decode(code.bytes + at, code.size - at, code.address + at, &insn))
            return true; // nothing can be said against it
    return code.address + at == address;
}

static struct verdict try_samples(const struct hw_binary *binary, const struct hw_traces *traces)
{
    struct verdict verdict = {0};
    for (size_t i = 0; i < traces->samples.count; i += traces->samples.count / MOST_SWEPT + 1) {
        uint64_t address = traces->samples.at[i].address;
        uint32_t func = hw_func_holding(binary, address);
        verdict.tried += func != HW_NONE;
        verdict.sound += func != HW_NONE && starts_instruction(binary, func, address);
    }
    return verdict;
}

hw_error *hw_check_fit(const struct hw_binary *binary, const struct hw_traces *traces,
                       const char *name)
{
    bool has_branches = traces->traces.count > 0;
    struct verdict verdict =
        has_branches ? try_sources(binary, traces) : try_samples(binary, traces);
    if (verdict.tried < LEAST_TO_JUDGE ||
        10 * verdict.sound >= (has_branches ? 8 : 7) * verdict.tried)
        return NULL;
    return hw_suggest(HW_REMEDY_REMAP | HW_REMEDY_IGNORE_BUILD_ID,
                      hw_fail(HW_ERR_MISMATCH,
                              "%s was not recorded from this build of %s: only %.0f%% of its %s "
                              "there. Use the binary "
                              "that ran",
                              name, binary->path, hw_percent(verdict.sound, verdict.tried),
                              has_branches ? "branch sources are branch instructions"
                                           : "sampled addresses start an instruction"));
}

static bool touches_code(const struct hw_binary *binary, const struct hw_traces *traces)
{
    HW_EACH (trace, &traces->traces)
        if (hw_func_at(binary, trace->source) != HW_NONE ||
            hw_func_at(binary, trace->target) != HW_NONE)
            return true;
    HW_EACH (sample, &traces->samples)
        if (hw_func_at(binary, sample->address) != HW_NONE)
            return true;
    return false;
}

// The first address that is not marked as foreign, or HW_OUTSIDE.
static uint64_t some_address(const struct hw_traces *traces)
{
    HW_EACH (trace, &traces->traces)
        if (hw_is_address(trace->target))
            return trace->target;
    HW_EACH (sample, &traces->samples)
        if (hw_is_address(sample->address))
            return sample->address;
    return HW_OUTSIDE;
}

hw_error *hw_check_reach(const struct hw_binary *binary, const struct hw_traces *traces,
                         const char *name)
{
    if (touches_code(binary, traces))
        return NULL;
    uint64_t address = some_address(traces);
    if (address == HW_OUTSIDE && traces->other_builds.items.count)
        return hw_fail(HW_ERR_MISMATCH,
                       "%s is for build-id %s, but %s has build-id '%s'; use the binary that ran",
                       name, traces->other_builds.items.at[0].text, binary->path,
                       hw_build_id_text(&binary->build_id).text);
    if (address == HW_OUTSIDE)
        return NULL; // it is sound but says nothing, which matters only if all inputs do
    const struct hw_section *section = hw_section_at(binary, address);
    if (section && section->header->sh_flags & SHF_EXECINSTR)
        return hw_suggest(
            HW_REMEDY_DEBUG_FILE,
            hw_fail(HW_ERR_MISMATCH,
                    "%s has addresses, such as 0x%" PRIx64 ", only in code of %s that has neither "
                    "symbols nor unwind tables; use the unstripped binary, or its debug file",
                    name, address, binary->path));
    return hw_fail(HW_ERR_MISMATCH,
                   "no address in %s, such as 0x%" PRIx64 ", lies in the code of %s: %s", name,
                   address, binary->path,
                   binary->is_pic && address > UINT32_MAX
                       ? "it is position-independent and these look like run-time addresses; "
                         "subtract the load address from them"
                       : "is it the program that was profiled?");
}
