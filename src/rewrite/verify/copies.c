// Holds each instruction of a copy against the one of the input that it is claimed to stand for.
#include "rewrite/unwind/cfi.h"
#include "rewrite/unwind/except_table.h"
#include "rewrite/verify/verifier.h"

static struct hw_fetched fetch_within(const struct hw_verifier *verifier, struct hw_code code,
                                      uint32_t offset)
{
    if (offset >= code.size)
        return (struct hw_fetched){0};
    return verifier->judge->fetch(
        (struct hw_code){code.bytes + offset, code.address + offset, code.size - offset});
}

static bool goes_on_alike(const struct hw_verifier *verifier, const struct hw_copy *copy,
                          const struct hw_copied_insn *insn, const struct hw_fetched *in,
                          const struct hw_fetched *out)
{
    if (in->insn.flow >= HW_FLOW_BRANCH && in->insn.flow != HW_FLOW_TRAP)
        return true;
    bool next_is_paired = insn != hw_vec_last(&copy->insns) && insn[1].role == HW_ROLE_PLAIN &&
                          !insn[1].inlined && out->next == copy->address + insn[1].offset &&
                          in->next == copy->original.address + insn[1].origin;
    return next_is_paired || hw_leads_alike(verifier, in->next, out->next);
}

static bool only_counts(const struct hw_verifier *verifier, const struct hw_copy *copy,
                        struct hw_code code, const struct hw_copied_insn *insn)
{
    int depth = insn->depth;
    return insn != hw_vec_last(&copy->insns) && insn->offset + insn->size <= code.size &&
           verifier->judge->only_counts(
               verifier,
               (struct hw_code){code.bytes + insn->offset, code.address + insn->offset, insn->size},
               &depth) &&
           depth == insn[1].depth;
}

static bool expands(const struct hw_verifier *verifier, const struct hw_copy *copy,
                    const struct hw_copied_insn *insn, struct hw_fetched in, struct hw_fetched out)
{
    struct hw_code code = hw_binary_bytes(verifier->out, out.address);
    if (!verifier->judge->expands || !in.bytes || code.size < insn->size)
        return false;
    code.size = insn->size;
    in.next = verifier->judge->expands(verifier, copy->original, &in, code);
    out.next = out.address + insn->size;
    return in.next && goes_on_alike(verifier, copy, insn, &in, &out);
}

// After a call, the register with its return address is free: that is no longer the input's anyway.
static bool jumps_safely(const struct hw_verifier *verifier, struct hw_code jump,
                         const struct hw_fetched *origin, uint64_t target)
{
    bool follows_call = origin->next == target && (origin->insn.flow == HW_FLOW_CALL ||
                                                   origin->insn.flow == HW_FLOW_INDIRECT_CALL);
    return verifier->judge->jumps_safely(verifier, jump, target) ||
           (follows_call && verifier->judge->jumps_safely(verifier, jump, origin->address));
}

// Jumps, padding and counters are judged through the instructions that lead to them.
static bool stands_for_origin(const struct hw_verifier *verifier, const struct hw_copy *copy,
                              struct hw_code code, const struct hw_copied_insn *insn)
{
    if (insn->inlined)
        return hw_is_inlined_alike(verifier, copy, insn);
    if (insn->role == HW_ROLE_GUARD ||
        insn->role == HW_ROLE_GUARDED) // only the first leads to the others
        return insn->role == HW_ROLE_GUARDED || hw_guards_alike(verifier, copy, insn);
    struct hw_fetched in = fetch_within(verifier, copy->original, insn->origin),
                      out = fetch_within(verifier, code, insn->offset);
    if (insn->role == HW_ROLE_ADDED && out.insn.flow != HW_FLOW_NOP)
        return only_counts(verifier, copy, code, insn);
    if (!out.bytes || insn->depth)
        return false;
    uint64_t far = hw_long_jump_target(verifier, copy, insn);
    if (far)
        return jumps_safely(verifier, hw_output_code(verifier, out.address, insn->size), &in, far);
    if (out.next != out.address + insn->size)
        return expands(verifier, copy, insn, in, out);
    if (insn->role != HW_ROLE_PLAIN &&
        (out.insn.flow == HW_FLOW_JUMP || out.insn.flow == HW_FLOW_NOP))
        return true;
    return hw_runs_alike(verifier, &in, &out) && goes_on_alike(verifier, copy, insn, &in, &out);
}

struct unwinding {
    struct hw_frame frame;
    struct hw_cfi cfi;
    struct hw_except_table except_table;
    const struct hw_cfi_row *checked; // the row that was compared last
};

static void unwinding_free(struct unwinding *unwinding)
{
    hw_cfi_free(&unwinding->cfi);
    hw_except_table_free(&unwinding->except_table);
}

static hw_error *read_unwinding(const struct hw_binary *binary, uint64_t address, uint64_t size,
                                struct unwinding *unwinding)
{
    size_t rank = hw_rank(binary->fdes.at, binary->fdes.count, address, address);
    const struct hw_fde *fde = rank ? &binary->fdes.at[rank - 1] : NULL;
    if (!fde || fde->address != address || fde->size != size)
        return NULL;
    HW_TRY(hw_frame_read(binary->elf, fde, &unwinding->frame));
    HW_TRY(hw_cfi_read(&unwinding->cfi, &unwinding->frame));
    return fde->lsda ? hw_except_table_read(&unwinding->except_table, binary, fde) : NULL;
}

static bool starts_with(const void *whole, size_t whole_size, const void *part, size_t size)
{
    return size == 0 || (size <= whole_size && memcmp(whole, part, size) == 0);
}

// The copy may lead to fewer actions and types than the original.
static bool tables_agree(const struct unwinding *in, const struct unwinding *out)
{
    const struct hw_except_table *a = &in->except_table, *b = &out->except_table;
    return (in->cfi.rows.count > 0) == (out->cfi.rows.count > 0) && !b->is_malformed &&
           in->frame.cie.personality == out->frame.cie.personality &&
           in->frame.cie.return_register == out->frame.cie.return_register &&
           in->frame.cie.data_alignment == out->frame.cie.data_alignment &&
           a->lsda.site_encoding == b->lsda.site_encoding &&
           a->lsda.type_encoding == b->lsda.type_encoding &&
           (a->lsda.actions != 0) == (b->lsda.actions != 0) &&
           starts_with(a->actions.bytes, a->actions.size, b->actions.bytes, b->actions.size) &&
           starts_with(a->specs.bytes, a->specs.size, b->specs.bytes, b->specs.size) &&
           starts_with(a->types.at, a->types.count * 8, b->types.at, b->types.count * 8);
}

// Follows a stub that leads to a landing pad.
static uint64_t landing_pad(const struct hw_verifier *verifier, uint64_t address)
{
    if (address < verifier->input_end || hw_copy_at(verifier->claims, address))
        return address;
    struct hw_fetched mark = hw_fetch(verifier, verifier->out, address);
    if (!mark.bytes || !verifier->judge->is_landing(&mark))
        return 0;
    struct hw_fetched jump = hw_fetch(verifier, verifier->out, mark.next);
    return jump.insn.flow == HW_FLOW_JUMP ? jump.insn.target
                                          : hw_veneer_target(verifier, verifier->out, mark.next);
}

static bool unwinds_alike(const struct hw_verifier *verifier, const struct hw_copy *copy,
                          const struct hw_copied_insn *insn, struct unwinding *in,
                          struct unwinding *out)
{
    if (in->cfi.rows.count == 0)
        return true;
    struct hw_cfi_row deepened;
    const struct hw_cfi_row *in_row = hw_cfi_deepen(
                                hw_cfi_row_near(&in->cfi, in->checked, insn->origin),
                                verifier->judge->stack_pointer, insn->depth, &deepened),
                            *out_row = hw_cfi_row_near(&out->cfi, out->checked, insn->offset);
    if ((in_row != in->checked || out_row != out->checked) &&
        !hw_cfi_rows_agree(&in->cfi, in_row, &out->cfi, out_row))
        return false;
    in->checked = insn->depth ? NULL : in_row;
    out->checked = out_row;
    const struct hw_call_site *a =
        hw_except_table_site(&in->except_table, copy->original.address + insn->origin);
    const struct hw_call_site *b =
        hw_except_table_site(&out->except_table, copy->address + insn->offset + insn->size - 1);
    return a && b
               ? a->action == b->action && !a->landing_pad == !b->landing_pad &&
                     hw_leads_alike(verifier, a->landing_pad, landing_pad(verifier, b->landing_pad))
               : !a && !b;
}

// A far detour covers several instructions. They have to unwind alike, and none but the first may
// be a target.
static hw_error *verify_far_detours(const struct hw_verifier *verifier, const struct hw_copy *copy,
                                    const struct hw_cfi *cfi)
{
    for (uint32_t at = 0; at < copy->original.size;) {
        struct hw_fetched in = fetch_within(verifier, copy->original, at);
        uint64_t target = in.insn.target - copy->original.address;
        uint32_t detour = hw_detour_at(copy, at), entered = hw_detour_at(copy, target);
        if ((hw_flow_is_direct(in.insn.flow) && entered != HW_NONE && entered != target) ||
            (detour != HW_NONE && cfi->rows.count &&
             !hw_cfi_rows_agree(cfi, hw_cfi_row_at(cfi, detour), cfi, hw_cfi_row_at(cfi, at))))
            return hw_verify_fault(verifier, "the detour", in.address);
        at += in.bytes ? (uint32_t)(in.next - in.address) : 4;
    }
    return NULL;
}

hw_error *hw_verify_copy(const struct hw_verifier *verifier, const struct hw_copy *copy)
{
    struct hw_code original = copy->original, code = hw_binary_bytes(verifier->out, copy->address);
    HW_SCOPED(unwinding_free) struct unwinding in = {0}, out = {0};
    HW_TRY(read_unwinding(verifier->in, original.address, original.size, &in));
    HW_TRY(read_unwinding(verifier->out, copy->address, copy->size, &out));
    if (!tables_agree(&in, &out) || !hw_leads_alike(verifier, original.address, copy->address))
        return hw_verify_fault(verifier, "the function", original.address);
    HW_EACH (insn, &copy->insns) {
        if (!stands_for_origin(verifier, copy, code, insn))
            return hw_verify_fault(verifier, "the instruction", original.address + insn->origin);
        if (!unwinds_alike(verifier, copy, insn, &in, &out))
            return hw_verify_fault(verifier, "unwinding", original.address + insn->origin);
    }
    return copy->detour_lead ? verify_far_detours(verifier, copy, &in.cfi) : NULL;
}
