// Opens the finished file as any other binary, and checks that it does what the input does.
//
// The plan is trusted for nothing but a claim of which input instruction each new one stands for.
// If each pair does the same, unwinds alike and goes on to places that are paired in turn, the two
// programs run in step. The decoder here is the one that builds CFGs, not the one that made the
// copy.
#include "base/remedy.h"
#include "rewrite/plan.h"
#include "rewrite/unwind/cfi.h"
#include "rewrite/unwind/except_table.h"
#include "rewrite/verify/elf.h"

// A longer run of nops and jumps is taken for a loop of them.
enum { MAX_HOPS = 1 << 16 };
#define ENDLESS UINT64_MAX

struct copy {
    uint64_t address;
    const struct hw_body *body;
};

struct verifier {
    const struct hw_plan *plan;
    const struct hw_binary *in, *out;
    HW_VEC(struct copy) copies; // by address
};

struct instruction {
    uint64_t address, next;
    const uint8_t *bytes; // NULL if there is no instruction
    struct hw_insn insn;
};

static struct instruction first_of(struct hw_code code)
{
    uint64_t address = code.address;
    struct instruction found = {address, address};
    for (size_t at = 0; at < code.size && hw_arch_x86_64.decode(code.bytes + at, code.size - at,
                                                                address + at, &found.insn);
         at++) {
        // This decoder takes lock, xacquire and xrelease for instructions.
        if (found.insn.size > 1 ||
            (code.bytes[at] != HW_LOCK_BYTE && (code.bytes[at] & 0xfe) != 0xf2)) {
            found.bytes = code.bytes;
            found.next = address + at + found.insn.size;
            break;
        }
    }
    return found;
}

static struct instruction fetch(const struct hw_binary *binary, uint64_t address)
{
    return first_of(hw_binary_bytes(binary, address));
}

static struct instruction fetch_within(struct hw_code code, uint32_t offset)
{
    return offset < code.size ? first_of((struct hw_code){
                                    code.bytes + offset, code.address + offset, code.size - offset})
                              : (struct instruction){0};
}

static const struct hw_body *copy_at(const struct verifier *verifier, uint64_t address)
{
    size_t rank = hw_rank(verifier->copies.at, verifier->copies.count, address, address);
    const struct hw_body *body = rank ? verifier->copies.at[rank - 1].body : NULL;
    return body && address - body->address < body->size ? body : NULL;
}

// The next instruction of the input that does something.
static uint64_t skip_jumps(const struct verifier *verifier, uint64_t address)
{
    for (int i = 0; i < MAX_HOPS; i++) {
        struct instruction at = fetch(verifier->in, address);
        if (!at.bytes || (at.insn.flow != HW_FLOW_NOP && at.insn.flow != HW_FLOW_JUMP))
            return address;
        address = at.insn.flow == HW_FLOW_JUMP ? at.insn.target : at.next;
    }
    return ENDLESS;
}

// The place in the input that going to `address` of the output amounts to; 0 if there is none.
static uint64_t input_address(const struct verifier *verifier, uint64_t address)
{
    for (int i = 0; i < MAX_HOPS; i++) {
        if (address < verifier->plan->image.code_address)
            return address;
        const struct hw_body *body = copy_at(verifier, address);
        size_t rank =
            body ? hw_rank(body->steps.at, body->steps.count, offset, address - body->address) : 0;
        if (rank == 0 || body->address + body->steps.at[rank - 1].offset != address)
            return 0;
        struct instruction at = fetch(verifier->out, address);
        if (at.insn.flow != HW_FLOW_JUMP)
            return body->code.address + body->steps.at[rank - 1].origin;
        address = at.insn.target;
    }
    return ENDLESS;
}

static bool leads_alike(const struct verifier *verifier, uint64_t in, uint64_t out)
{
    uint64_t meant = input_address(verifier, out);
    return meant == in || skip_jumps(verifier, meant) == skip_jumps(verifier, in);
}

// Whether `out` is what the pointer `in` has to be in the output.
static bool points_alike(const struct verifier *verifier, uint64_t in, uint64_t out)
{
    const struct hw_body *body = hw_body_at(verifier->plan, in);
    bool changes = body && hw_body_moves(body) && !body->keeps_address && body->code.address == in;
    return out == (changes ? body->address : in);
}

static uint8_t condition_of(const struct instruction *branch)
{
    const uint8_t *end = branch->bytes + (branch->next - branch->address);
    bool is_long = branch->insn.size >= HW_LONG_SIZE && end[-6] == 0x0f;
    return end[is_long ? -5 : -2] & 0xf;
}

static bool branches_alike(const struct verifier *verifier, const struct instruction *in,
                           const struct instruction *out)
{
    unsigned change = condition_of(in) ^ condition_of(out);
    return out->insn.flow == HW_FLOW_BRANCH && change <= 1 &&
           leads_alike(verifier, in->insn.target, change ? out->next : out->insn.target) &&
           leads_alike(verifier, in->next, change ? out->insn.target : out->next);
}

static bool transfers_alike(const struct verifier *verifier, const struct instruction *in,
                            const struct instruction *out)
{
    if (out->insn.flow == in->insn.flow)
        return leads_alike(verifier, in->insn.target, out->insn.target);
    return out->insn.flow ==
               (in->insn.flow == HW_FLOW_CALL ? HW_FLOW_INDIRECT_CALL : HW_FLOW_INDIRECT_JUMP) &&
           out->insn.flags & HW_INSN_REFERS &&
           out->insn.target == hw_stub_slot(hw_binary_bytes(verifier->in, in->insn.target));
}

// The bytes may differ only in a RIP-relative operand at `field`, and in a function's new address.
static bool computes_alike(const struct verifier *verifier, const struct instruction *in,
                           const struct instruction *out, size_t field)
{
    size_t size = in->next - in->address;
    bool refers = in->insn.flags & HW_INSN_REFERS;
    if (out->next - out->address != size ||
        (refers && !points_alike(verifier, in->insn.target, out->insn.target)))
        return false;
    for (size_t at = 0; at < size;) {
        if (at + 4 <= size &&
            ((refers && at == field) ||
             (hw_load32(in->bytes + at) != hw_load32(out->bytes + at) &&
              points_alike(verifier, hw_load32(in->bytes + at), hw_load32(out->bytes + at)))))
            at += 4;
        else if (in->bytes[at] == out->bytes[at])
            at++;
        else
            return false;
    }
    return true;
}

static bool goes_on_alike(const struct verifier *verifier, const struct hw_body *body,
                          const struct hw_step *step, const struct instruction *in,
                          const struct instruction *out)
{
    if (in->insn.flow >= HW_FLOW_BRANCH && in->insn.flow != HW_FLOW_TRAP)
        return true;
    bool next_is_paired = step != hw_vec_last(&body->steps) && step[1].kind != HW_OP_JUMP &&
                          out->next == body->address + step[1].offset &&
                          in->next == body->code.address + step[1].origin;
    return next_is_paired || leads_alike(verifier, in->next, out->next);
}

// A jump is judged through the instructions that lead to it.
static bool runs_alike(const struct verifier *verifier, const struct hw_body *body,
                       struct hw_code copy, const struct hw_step *step)
{
    struct instruction in = fetch_within(body->code, step->origin),
                       out = fetch_within(copy, step->offset);
    if (!in.bytes || !out.bytes || (out.insn.flow == HW_FLOW_JUMP) != (step->kind == HW_OP_JUMP))
        return false;
    if (out.insn.flow == HW_FLOW_JUMP)
        return true;
    if (in.insn.flow == HW_FLOW_BRANCH)
        return branches_alike(verifier, &in, &out);
    return (hw_flow_is_direct(in.insn.flow) ? transfers_alike(verifier, &in, &out)
                                            : computes_alike(verifier, &in, &out, step->field)) &&
           goes_on_alike(verifier, body, step, &in, &out);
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
           in->frame.cie.data_alignment == out->frame.cie.data_alignment &&
           a->lsda.site_encoding == b->lsda.site_encoding &&
           a->lsda.type_encoding == b->lsda.type_encoding &&
           (a->lsda.actions != 0) == (b->lsda.actions != 0) &&
           starts_with(a->actions.bytes, a->actions.size, b->actions.bytes, b->actions.size) &&
           starts_with(a->specs.bytes, a->specs.size, b->specs.bytes, b->specs.size) &&
           starts_with(a->types.at, a->types.count * 8, b->types.at, b->types.count * 8);
}

// Follows a stub that leads to a landing pad.
static uint64_t landing_pad(const struct verifier *verifier, uint64_t address)
{
    if (address < verifier->plan->image.code_address || copy_at(verifier, address))
        return address;
    struct instruction jump = fetch(verifier->out, fetch(verifier->out, address).next);
    return jump.insn.flow == HW_FLOW_JUMP ? jump.insn.target : 0;
}

static bool unwinds_alike(const struct verifier *verifier, const struct hw_body *body,
                          const struct hw_step *step, struct unwinding *in, struct unwinding *out)
{
    if (in->cfi.rows.count == 0)
        return true;
    const struct hw_cfi_row *in_row = hw_cfi_row_at(&in->cfi, step->origin),
                            *out_row = hw_cfi_row_at(&out->cfi, step->offset);
    if ((in_row != in->checked || out_row != out->checked) &&
        !hw_cfi_rows_agree(&in->cfi, in_row, &out->cfi, out_row))
        return false;
    in->checked = in_row;
    out->checked = out_row;
    const struct hw_call_site *a =
        hw_except_table_site(&in->except_table, body->code.address + step->origin);
    const struct hw_call_site *b =
        hw_except_table_site(&out->except_table, body->address + step->offset + step->size - 1);
    return a && b ? a->action == b->action && !a->landing_pad == !b->landing_pad &&
                        leads_alike(verifier, a->landing_pad, landing_pad(verifier, b->landing_pad))
                  : !a && !b;
}

static hw_error *fault(const struct verifier *verifier, const char *what, uint64_t address)
{
    return hw_suggest(
        HW_REMEDY_SKIP_FUNCS,
        hw_fail(HW_ERR_UNSUPPORTED,
                "%s: the check of the new file failed on %s at 0x%" PRIx64
                "; this is a fault in hotweld, which leaving that function alone may get around",
                verifier->in->path, what, address));
}

static hw_error *verify_body(const struct verifier *verifier, const struct hw_body *body)
{
    HW_SCOPED(unwinding_free) struct unwinding in = {0}, out = {0};
    HW_TRY(read_unwinding(verifier->in, body->code.address, body->code.size, &in));
    HW_TRY(read_unwinding(verifier->out, body->address, body->size, &out));
    if (!tables_agree(&in, &out) || !leads_alike(verifier, body->code.address, body->address))
        return fault(verifier, "the function", body->code.address);
    struct hw_code copy = hw_binary_bytes(verifier->out, body->address);
    HW_EACH (step, &body->steps) {
        if (!runs_alike(verifier, body, copy, step))
            return fault(verifier, "the instruction", body->code.address + step->origin);
        if (!unwinds_alike(verifier, body, step, &in, &out))
            return fault(verifier, "unwinding", body->code.address + step->origin);
    }
    HW_EACH (offset, &body->detours) {
        uint64_t address = body->code.address + *offset;
        struct instruction jump = fetch(verifier->out, address);
        if (jump.insn.flow != HW_FLOW_JUMP || jump.next > fetch(verifier->in, address).next ||
            !leads_alike(verifier, address, jump.insn.target))
            return fault(verifier, "the jump to the copy", address);
    }
    return NULL;
}

// A range of the file that may differ from the input.
struct patch {
    uint64_t offset, size;
};
typedef HW_VEC(struct patch) patch_vec;

static hw_error *verify_refs(const struct verifier *verifier, patch_vec *patches)
{
    const struct hw_plan *plan = verifier->plan;
    HW_EACH (ref, &plan->refs) {
        const struct hw_body *source = hw_body_at(plan, ref->place);
        const uint8_t *field = verifier->out->image + ref->field;
        uint64_t target =
            ref->base + (ref->size == 8 ? hw_load64(field) : (uint64_t)(int32_t)hw_load32(field));
        size_t rank = source ? hw_rank(source->ops.at, source->ops.count, offset,
                                       ref->place - source->code.address)
                             : 0;
        if (rank && hw_sorted_has(&source->detours, source->ops.at[rank - 1].offset))
            continue; // only the copy has this instruction now
        if (!(ref->kind == HW_REF_ENTRY ? leads_alike : points_alike)(verifier, ref->target,
                                                                      target))
            return fault(verifier, "the reference", ref->place);
        if (target == ref->target)
            continue;
        HW_TRY(hw_vec_push(patches, {ref->field, ref->size}));
        if (hw_binary_bytes(verifier->in, ref->place).size)
            HW_TRY(hw_vec_push(patches, {hw_input_offset(plan, ref->place), ref->size}));
    }
    return NULL;
}

static hw_error *verify_unchanged(const struct verifier *verifier, const struct hw_section *section,
                                  const patch_vec *patches)
{
    uint64_t start = section->header->sh_offset, end = start + section->size;
    size_t next = hw_lower_bound(patches->at, patches->count, offset, start);
    for (uint64_t at = start; at < end; next++) {
        struct patch patch = next < patches->count ? patches->at[next] : (struct patch){end};
        uint64_t stop = HW_MIN(patch.offset, end);
        if (stop > at &&
            memcmp(verifier->in->image + at, verifier->out->image + at, stop - at) != 0)
            return fault(verifier, "the bytes that start", section->address + at - start);
        at = HW_MAX(at, patch.offset + patch.size);
    }
    return NULL;
}

static hw_error *verify_rest(const struct verifier *verifier)
{
    HW_SCOPED(hw_vec_free) patch_vec patches = {0};
    HW_TRY(verify_refs(verifier, &patches));
    HW_EACH (copy, &verifier->copies) {
        HW_EACH (offset, &copy->body->detours) {
            uint64_t address = copy->body->code.address + *offset;
            HW_TRY(hw_vec_push(&patches, {hw_input_offset(verifier->plan, address),
                                          fetch(verifier->in, address).next - address}));
        }
    }
    HW_TRY(hw_sort_by(&patches, offset));
    HW_EACH (section, &verifier->in->sections) {
        uint32_t type = section->header->sh_type;
        if (section->header->sh_flags & SHF_ALLOC && (type == SHT_PROGBITS || type == SHT_RELA))
            HW_TRY(verify_unchanged(verifier, section, &patches));
    }
    return NULL;
}

// The longest task starts first.
static hw_error *verify_part(void *context, size_t index, HW_UNUSED unsigned worker)
{
    const struct verifier *verifier = context;
    return index ? verify_body(verifier, verifier->copies.at[index - 1].body)
                 : verify_rest(verifier);
}

static void verifier_free(struct verifier *verifier)
{
    hw_vec_free(&verifier->copies);
}

hw_error *hw_verify(const struct hw_plan *plan)
{
    HW_AUTO(hw_binary_close) struct hw_binary *out = NULL;
    HW_TRY(hw_binary_from_memory("the new file", plan->image.file.data, plan->image.file.size,
                                 &(struct hw_env){plan->env->threads}, &out));
    HW_TRY(hw_verify_elf(plan->binary, out));
    HW_SCOPED(verifier_free) struct verifier verifier = {plan, plan->binary, out};
    HW_EACH_MOVED (body, plan)
        HW_TRY(hw_vec_push(&verifier.copies, {body->address, body}));
    return hw_parallel_for(plan->env, 1 + verifier.copies.count, verify_part, &verifier);
}
