#include "base/remedy.h"
#include "elf/file.h"
#include "rewrite/elf/hooks.h"
#include "rewrite/huge_pages.h"
#include "rewrite/verify/elf.h"
#include "rewrite/verify/verifier.h"

enum { FUNCS_PER_TASK = 64 };

hw_error *hw_verify_fault(const struct hw_verifier *verifier, const char *what, uint64_t address)
{
    return hw_suggest(
        HW_REMEDY_SKIP_FUNCS,
        hw_fail(HW_ERR_UNSUPPORTED,
                "%s: the check of the new file failed on %s at 0x%" PRIx64
                "; this is a fault in hotweld, which leaving that function alone may get around",
                verifier->in->path, what, address));
}

static void verifier_free(struct hw_verifier *verifier)
{
    free(verifier->renamed.bits);
    free(verifier->shortcuts);
    free(verifier->callees);
    free(verifier->taken.bits);
}

struct opening {
    struct hw_verifier *verifier;
    const void *output;
    size_t size;
    unsigned threads;
    struct hw_binary **out;
};

static hw_error *open_output(void *context)
{
    const struct opening *it = context;
    HW_TRY(hw_binary_from_memory("the new file", it->output, it->size,
                                 &(struct hw_env){it->threads}, it->out));
    return hw_verify_elf(it->verifier->in, *it->out);
}

// Every word of a file may be looked up in this set, and its bounds turn nearly all away.
static hw_error *list_renamed(struct hw_verifier *verifier)
{
    uint64_t start = verifier->input_end, end = 0;
    HW_EACH (copy, &verifier->claims->copies) {
        start = HW_MIN(start, copy->original.address);
        end = HW_MAX(end, copy->original.address + 1);
    }
    verifier->renamed = (struct hw_address_set){start, HW_MAX(start, end) - start};
    verifier->renamed.bits = HW_NEED(calloc(hw_bit_words(verifier->renamed.size), 8));
    HW_EACH (copy, &verifier->claims->copies)
        if (copy->takes_address)
            hw_address_set_add(&verifier->renamed, copy->original.address);
    return NULL;
}

static hw_error *survey_input(void *context)
{
    struct hw_verifier *verifier = ((struct opening *)context)->verifier;
    HW_EACH (segment, &verifier->in->segments)
        if (segment->p_type == PT_LOAD)
            verifier->input_end = HW_MAX(verifier->input_end, segment->p_vaddr + segment->p_memsz);
    HW_TRY(list_renamed(verifier));
    verifier->taken.size = verifier->input_end;
    verifier->taken.bits = HW_NEED(calloc(hw_bit_words(verifier->input_end), 8));
    verifier->shortcuts = HW_NEED(calloc(HW_SHORTCUT_COUNT, sizeof *verifier->shortcuts));
    verifier->callees = HW_NEED(calloc(1 << HW_CALLEE_BITS, sizeof *verifier->callees));
    HW_EACH (copy, &verifier->claims->copies)
        verifier->has_entry_patches |= copy->patch_size > 0;
    HW_EACH (section, &verifier->in->sections) {
        struct hw_code code = {section->data, section->address, section->size};
        uint64_t target;
        for (size_t at = 0;
             hw_section_is_code(section) &&
             (at = verifier->judge->find_address(verifier, code, at, &target)) < code.size;)
            hw_address_set_add(&verifier->taken, target);
    }
    return NULL;
}

// The code that asks for huge pages must have one way out, to where the input starts.
static hw_error *verify_advice(const struct hw_verifier *verifier)
{
    const struct hw_section *advice = hw_section_named(verifier->out, HW_ADVICE_SECTION);
    if (!advice)
        return NULL;
    struct hw_fetched at = {.next = advice->address};
    uint64_t furthest = 0, start = hw_start_of(verifier->in->elf);
    do {
        at = hw_fetch(verifier, verifier->out, at.next);
        uint64_t far = hw_veneer_target(verifier, verifier->out, at.address);
        if (far)
            at.insn = (struct hw_insn){far, .flow = HW_FLOW_JUMP};
        if (at.insn.flow == HW_FLOW_BRANCH)
            furthest = HW_MAX(furthest, at.insn.target - advice->address);
    } while (at.bytes && (at.insn.flow == HW_FLOW_NEXT || at.insn.flow == HW_FLOW_BRANCH));
    bool goes_on = start ? at.insn.flow == HW_FLOW_JUMP && at.insn.target == start
                         : at.insn.flow == HW_FLOW_RETURN;
    return goes_on && furthest <= at.address - advice->address &&
                   hw_start_of(verifier->out->elf) == advice->address
               ? NULL
               : hw_verify_fault(verifier, "the start-up code", advice->address);
}

// The longest tasks start first.
static hw_error *verify_part(void *context, size_t index, HW_UNUSED unsigned worker)
{
    const struct hw_verifier *verifier = context;
    const struct hw_binary *in = verifier->in;
    if (index < in->sections.count)
        return hw_verify_section(verifier, &in->sections.at[index]);
    size_t first = (index - in->sections.count) * FUNCS_PER_TASK;
    for (size_t func = first; func < HW_MIN(first + FUNCS_PER_TASK, in->funcs.count); func++) {
        HW_TRY(hw_verify_original(verifier, (uint32_t)func));
        if (func < verifier->claims->copies.count)
            HW_TRY(hw_verify_copy(verifier, &verifier->claims->copies.at[func]));
    }
    return NULL;
}

static struct hw_code section_around(const struct hw_binary *binary, uint64_t address)
{
    const struct hw_section *section = hw_section_at(binary, address);
    return hw_binary_bytes(binary, section ? section->address : address);
}

hw_error *hw_verify(const struct hw_binary *input, const void *output, size_t size,
                    const struct hw_address_map *claims, const struct hw_env *env)
{
    HW_AUTO(hw_binary_close) struct hw_binary *out = NULL;
    const struct hw_judge *judge =
        input->arch == &hw_arch_x86_64 ? &hw_judge_x86_64 : &hw_judge_aarch64;
    HW_SCOPED(verifier_free) struct hw_verifier verifier = {input, NULL, claims, judge};
    HW_TRY(hw_side_by_side(env, open_output, survey_input,
                           &(struct opening){&verifier, output, size, env->threads, &out}));
    verifier.out = out;
    if (claims->copies.count) {
        verifier.originals = section_around(input, claims->copies.at->original.address);
        verifier.copies = section_around(out, claims->copies.at->address);
    }
    HW_TRY(verify_advice(&verifier));
    return hw_parallel_for(env, input->sections.count + input->funcs.count / FUNCS_PER_TASK + 1,
                           verify_part, &verifier);
}
