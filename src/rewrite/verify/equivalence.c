// When a place, a pointer or an instruction of the output is as good as one of the input.
#include "rewrite/verify/verifier.h"

// A longer run of nops and jumps is taken for a loop of them.
enum { MAX_HOPS = 1 << 16 };
#define ENDLESS UINT64_MAX

struct hw_fetched hw_fetch(const struct hw_verifier *verifier, const struct hw_binary *binary,
                           uint64_t address)
{
    return verifier->judge->fetch(hw_binary_bytes(binary, address));
}

static bool does_nothing(const struct hw_fetched *at)
{
    return at->bytes && (at->insn.flow == HW_FLOW_NOP || at->insn.flow == HW_FLOW_JUMP);
}

// The next instruction of the input that does something.
static uint64_t skip_jumps(const struct hw_verifier *verifier, uint64_t address)
{
    for (int i = 0; i < MAX_HOPS; i++) {
        struct hw_fetched at = hw_fetch(verifier, verifier->in, address);
        if (!does_nothing(&at))
            return address;
        address = at.insn.flow == HW_FLOW_JUMP ? at.insn.target : at.next;
    }
    return ENDLESS;
}

// The place in the input that going to `address` of the output amounts to; 0 if there is none.
static uint64_t input_address(const struct hw_verifier *verifier, uint64_t address)
{
    bool is_within_added = false;
    for (int i = 0; i < MAX_HOPS; i++) {
        if (address < verifier->input_end)
            return address;
        struct hw_fetched at = hw_fetch(verifier, verifier->out, address);
        if (does_nothing(&at)) {
            address = at.insn.flow == HW_FLOW_JUMP ? at.insn.target : at.next;
            continue;
        }
        const struct hw_copy *copy = hw_copy_at(verifier->claims, address);
        const struct hw_copied_insn *insn =
            copy ? hw_copied_insn_at(copy, address - copy->address) : NULL;
        if (!insn || copy->address + insn->offset != address || (insn->depth && !is_within_added))
            return 0;
        if (insn->role != HW_ROLE_ADDED)
            return copy->original.address + insn->origin;
        address += insn->size;
        is_within_added = true;
    }
    return ENDLESS;
}

bool hw_leads_alike(const struct hw_verifier *verifier, uint64_t in, uint64_t out)
{
    uint64_t meant = input_address(verifier, out);
    return meant == in || skip_jumps(verifier, meant) == skip_jumps(verifier, in);
}

// A function has one address, and a label any that leads there.
bool hw_points_alike(const struct hw_verifier *verifier, uint64_t in, uint64_t out)
{
    if (hw_address_set_has(&verifier->renamed, in))
        return out == hw_copy_of(verifier->claims, in)->address;
    if (out == in)
        return true;
    const struct hw_copy *copy = hw_copy_at(verifier->claims, out);
    return copy && in - copy->original.address - 1 < copy->original.size - 1 &&
           hw_leads_alike(verifier, in, out);
}

static bool branches_alike(const struct hw_verifier *verifier, const struct hw_fetched *in,
                           const struct hw_fetched *out)
{
    if (out->insn.flow != HW_FLOW_BRANCH)
        return false;
    unsigned inverted = verifier->judge->compare_conditions(in, out);
    return inverted <= 1 &&
           hw_leads_alike(verifier, in->insn.target, inverted ? out->next : out->insn.target) &&
           hw_leads_alike(verifier, in->next, inverted ? out->insn.target : out->next);
}

// The pointer that the code at `address` does nothing but jump through, or 0.
static uint64_t slot_behind(const struct hw_verifier *verifier, uint64_t address)
{
    struct hw_fetched at = hw_fetch(verifier, verifier->in, address);
    if (at.bytes && verifier->judge->is_landing(&at))
        at = hw_fetch(verifier, verifier->in, at.next);
    return at.insn.flow == HW_FLOW_INDIRECT_JUMP && at.insn.flags & HW_INSN_REFERS ? at.insn.target
                                                                                   : 0;
}

bool hw_runs_alike(const struct hw_verifier *verifier, const struct hw_fetched *in,
                   const struct hw_fetched *out)
{
    if (!in->bytes || !out->bytes)
        return false;
    if (in->insn.flow == HW_FLOW_BRANCH)
        return branches_alike(verifier, in, out);
    if (!hw_flow_is_direct(in->insn.flow))
        return verifier->judge->computes_alike(verifier, in, out);
    if (out->insn.flow == in->insn.flow)
        return hw_leads_alike(verifier, in->insn.target, out->insn.target);
    return out->insn.flow ==
               (in->insn.flow == HW_FLOW_CALL ? HW_FLOW_INDIRECT_CALL : HW_FLOW_INDIRECT_JUMP) &&
           out->insn.flags & HW_INSN_REFERS &&
           out->insn.target == slot_behind(verifier, in->insn.target);
}
