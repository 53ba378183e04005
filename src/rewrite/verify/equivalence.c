// When a place, a pointer or an instruction of the output is as good as one of the input.
#include "base/map.h"
#include "rewrite/verify/verifier.h"

#include <stdatomic.h>

// A longer run of counters is taken for a loop of them.
enum { MAX_HOPS = 1 << 16 };
#define ENDLESS UINT64_MAX

struct hw_fetched hw_fetch(const struct hw_verifier *verifier, const struct hw_binary *binary,
                           uint64_t address)
{
    const struct hw_code *usual = binary == verifier->in ? &verifier->originals : &verifier->copies;
    uint64_t at = address - usual->address;
    return verifier->judge->fetch(
        at < usual->size ? (struct hw_code){usual->bytes + at, address, usual->size - at}
                         : hw_binary_bytes(binary, address));
}

static bool does_nothing(const struct hw_fetched *at)
{
    return at->bytes && (at->insn.flow == HW_FLOW_NOP || at->insn.flow == HW_FLOW_JUMP);
}

// Where a jump or nop of the input, or of the new code, goes on. Anything else stays where it is.
static uint64_t hop(const struct hw_verifier *verifier, uint64_t address, bool is_new)
{
    if (is_new && address < verifier->input_end)
        return address;
    struct hw_fetched at = hw_fetch(verifier, is_new ? verifier->out : verifier->in, address);
    return !does_nothing(&at)            ? address
           : at.insn.flow == HW_FLOW_NOP ? at.next
           : at.insn.target == address   ? ENDLESS
                                         : at.insn.target;
}

// One address in sixteen has a place in the table of shortcuts.
static _Atomic uint64_t *shortcut_of(const struct hw_verifier *verifier, uint64_t address)
{
    uint64_t hash = address * 0x9e3779b97f4a7c15 >> 40;
    return hash >> 20 || address >> 32 ? NULL : &verifier->shortcuts[hash % HW_SHORTCUT_COUNT];
}

// The end of a run of jumps and nops. Many places may lead into one, so a long run is remembered.
// A loop is found by Brent's method.
static uint64_t end_of_run(const struct hw_verifier *verifier, uint64_t start, bool is_new)
{
    enum { LONG = 32 };
    uint64_t end = start, mark = start;
    size_t count = 0;
    for (uint64_t next; end != ENDLESS && (next = hop(verifier, end, is_new)) != end;) {
        _Atomic uint64_t *shortcut = ++count > LONG ? shortcut_of(verifier, end) : NULL;
        uint64_t known = shortcut ? atomic_load_explicit(shortcut, memory_order_relaxed) : 0;
        if (known && known >> 32 == end)
            next = (uint64_t)(int32_t)known;
        end = next == mark ? ENDLESS : next;
        mark = count & (count - 1) ? mark : end;
    }
    for (size_t i = 0; count > LONG && i < count && end == (uint64_t)(int32_t)end; i++) {
        _Atomic uint64_t *shortcut = start == end ? NULL : shortcut_of(verifier, start);
        if (shortcut)
            atomic_store_explicit(shortcut, start << 32 | (uint32_t)end, memory_order_relaxed);
        start = hop(verifier, start, is_new);
    }
    return end;
}

// The next instruction of the input that does something. Within an inlined call, neither a return
// nor the mark at the callee's start does.
static uint64_t skip_jumps(const struct hw_verifier *verifier, uint64_t place)
{
    uint64_t address = (uint32_t)place, pending = place >> 32;
    for (int hops = 0; hops < MAX_HOPS && place != ENDLESS; hops++) {
        if ((address = end_of_run(verifier, address, false)) == ENDLESS)
            return address;
        uint64_t far = hw_veneer_target(verifier, verifier->in, address);
        if (far) {
            address = far;
            continue;
        }
        if (!pending)
            return address;
        struct hw_fetched at = hw_fetch(verifier, verifier->in, address);
        if (at.bytes && verifier->judge->is_landing(&at)) {
            address = at.next;
        } else if (at.insn.flow == HW_FLOW_RETURN && verifier->judge->may_be_inlined(&at)) {
            address = pending;
            pending = 0;
        } else {
            return hw_within_call(address, pending);
        }
    }
    return ENDLESS;
}

uint64_t hw_pending_return(const struct hw_verifier *verifier, const struct hw_copy *copy,
                           const struct hw_copied_insn *insn)
{
    return insn->inlined && verifier->judge->may_be_inlined
               ? hw_fetch(verifier, verifier->in, copy->original.address + insn->origin).next
               : 0;
}

uint64_t hw_long_jump_target(const struct hw_verifier *verifier, const struct hw_copy *copy,
                             const struct hw_copied_insn *insn)
{
    return verifier->judge->long_jump_target && !insn->inlined &&
                   (insn->role == HW_ROLE_JUMP || insn->role == HW_ROLE_TRANSFER)
               ? verifier->judge->long_jump_target(
                     hw_output_code(verifier, copy->address + insn->offset, insn->size))
               : 0;
}

// The place in the input that going to `address` of the output amounts to; 0 if there is none.
// `likely` may be NULL, and only saves a search.
static uint64_t input_address(const struct hw_verifier *verifier, uint64_t address,
                              const struct hw_copy *likely)
{
    bool is_within_added = false;
    for (int i = 0; i < MAX_HOPS; i++) {
        address = end_of_run(verifier, address, true);
        if (address < verifier->input_end || address == ENDLESS)
            return address;
        const struct hw_copy *copy = likely && address - likely->address < likely->size
                                         ? likely
                                         : hw_copy_at(verifier->claims, address);
        const struct hw_copied_insn *insn =
            copy ? hw_copied_insn_at(copy, address - copy->address) : NULL;
        if (!insn || copy->address + insn->offset != address || (insn->depth && !is_within_added) ||
            insn->role == HW_ROLE_GUARDED)
            return 0;
        uint64_t far = hw_long_jump_target(verifier, copy, insn);
        if (far) {
            address = far;
            continue;
        }
        if (insn->role != HW_ROLE_ADDED)
            return hw_within_call(hw_copied_input(copy, insn),
                                  hw_pending_return(verifier, copy, insn));
        address += insn->size;
        is_within_added = true;
    }
    return ENDLESS;
}

bool hw_leads_alike(const struct hw_verifier *verifier, uint64_t in, uint64_t out)
{
    uint64_t meant = out < verifier->input_end
                         ? out
                         : input_address(verifier, out, hw_copy_of(verifier->claims, (uint32_t)in));
    if (meant == in || skip_jumps(verifier, meant) == (in = skip_jumps(verifier, in)))
        return true;
    struct hw_fetched call = hw_fetch(verifier, verifier->in, in);
    return call.insn.flow == HW_FLOW_CALL && call.next == meant >> 32 &&
           skip_jumps(verifier, hw_within_call(call.insn.target, call.next)) ==
               skip_jumps(verifier, meant);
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
                           const struct hw_fetched *out, uint64_t pending)
{
    if (out->insn.flow != HW_FLOW_BRANCH)
        return false;
    unsigned inverted = verifier->judge->compare_conditions(in, out);
    return inverted <= 1 &&
           hw_leads_alike(verifier, hw_within_call(in->insn.target, pending),
                          inverted ? out->next : out->insn.target) &&
           hw_leads_alike(verifier, hw_within_call(in->next, pending),
                          inverted ? out->insn.target : out->next);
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

// hw_leads_alike() for the targets of calls, which are the same few over and over.
static bool calls_alike(const struct hw_verifier *verifier, uint64_t in, uint64_t out)
{
    if (!in || (in | out) >> 32)
        return hw_leads_alike(verifier, in, out);
    uint64_t pair = in << 32 | out;
    _Atomic uint64_t *recent = &verifier->callees[hw_scatter(pair, HW_CALLEE_BITS)];
    if (atomic_load_explicit(recent, memory_order_relaxed) == pair)
        return true;
    if (!hw_leads_alike(verifier, in, out))
        return false;
    atomic_store_explicit(recent, pair, memory_order_relaxed);
    return true;
}

bool hw_runs_alike(const struct hw_verifier *verifier, const struct hw_fetched *in,
                   const struct hw_fetched *out)
{
    if (!in->bytes || !out->bytes)
        return false;
    if (in->insn.flow == HW_FLOW_BRANCH)
        return branches_alike(verifier, in, out, 0);
    if (!hw_flow_is_direct(in->insn.flow))
        return verifier->judge->computes_alike(verifier, in, out);
    if (out->insn.flow == in->insn.flow)
        return calls_alike(verifier, in->insn.target, out->insn.target);
    return out->insn.flow ==
               (in->insn.flow == HW_FLOW_CALL ? HW_FLOW_INDIRECT_CALL : HW_FLOW_INDIRECT_JUMP) &&
           out->insn.flags & HW_INSN_REFERS &&
           out->insn.target == slot_behind(verifier, in->insn.target);
}

// The call pushes the return address that the callee would have had all along.
static bool resumes(const struct hw_verifier *verifier, uint64_t address, uint64_t pending,
                    const struct hw_fetched *out)
{
    bool calls = out->insn.flow == HW_FLOW_CALL
                     ? hw_leads_alike(verifier, address, out->insn.target)
                     : out->insn.flow == HW_FLOW_INDIRECT_CALL &&
                           out->insn.flags & HW_INSN_REFERS &&
                           out->insn.target == slot_behind(verifier, skip_jumps(verifier, address));
    return calls && hw_leads_alike(verifier, pending, out->next);
}

// The same where that call, or an instruction of the callee, has become several.
static bool expands_inlined(const struct hw_verifier *verifier, const struct hw_copy *copy,
                            const struct hw_copied_insn *insn, struct hw_fetched in,
                            uint64_t pending)
{
    struct hw_code code = hw_binary_bytes(verifier->out, copy->address + insn->offset);
    if (!verifier->judge->expands || !in.bytes || code.size < insn->size)
        return false;
    code.size = insn->size;
    bool is_call = insn->role == HW_ROLE_RESUME;
    if (is_call)
        in.insn = (struct hw_insn){skip_jumps(verifier, in.address), .flow = HW_FLOW_CALL};
    return (is_call || verifier->judge->may_be_inlined(&in)) &&
           verifier->judge->expands(verifier, copy->original, &in, code) == in.next &&
           hw_leads_alike(verifier, is_call ? pending : hw_within_call(in.next, pending),
                          code.address + code.size);
}

bool hw_is_inlined_alike(const struct hw_verifier *verifier, const struct hw_copy *copy,
                         const struct hw_copied_insn *insn)
{
    uint64_t pending = hw_pending_return(verifier, copy, insn);
    struct hw_fetched in = hw_fetch(verifier, verifier->in, insn->inlined),
                      out = hw_fetch(verifier, verifier->out, copy->address + insn->offset);
    if (!pending || !out.bytes || insn->depth)
        return false;
    if (out.next != out.address + insn->size)
        return expands_inlined(verifier, copy, insn, in, pending);
    if (does_nothing(&out)) // judged through the instructions that lead to it
        return true;
    if (insn->role == HW_ROLE_RESUME)
        return resumes(verifier, insn->inlined, pending, &out);
    if (!in.bytes || !verifier->judge->may_be_inlined(&in))
        return false;
    if (in.insn.flow == HW_FLOW_BRANCH)
        return branches_alike(verifier, &in, &out, pending);
    return in.insn.flow == HW_FLOW_NEXT && verifier->judge->computes_alike(verifier, &in, &out) &&
           hw_leads_alike(verifier, hw_within_call(in.next, pending), out.next);
}

bool hw_guards_alike(const struct hw_verifier *verifier, const struct hw_copy *copy,
                     const struct hw_copied_insn *guard)
{
    struct hw_code code = hw_binary_bytes(verifier->out, copy->address + guard->offset);
    struct hw_fetched in = hw_fetch(verifier, verifier->in, copy->original.address + guard->origin),
                      branch = hw_fetch(verifier, verifier->out, code.address + guard->size),
                      call = hw_fetch(verifier, verifier->out, branch.next);
    if (!verifier->judge->guarded_target || in.insn.flow != HW_FLOW_INDIRECT_CALL ||
        branch.insn.flow != HW_FLOW_BRANCH || branch.insn.target == code.address)
        return false;
    code.size = guard->size;
    uint64_t pointer = verifier->judge->guarded_target(verifier, &in, code, &branch);
    const struct hw_copy *renamed = hw_copy_at(verifier->claims, pointer);
    uint64_t callee = renamed ? renamed->original.address : pointer;
    if (!pointer || !hw_leads_alike(verifier, callee, pointer) ||
        !hw_leads_alike(verifier, in.address, branch.insn.target))
        return false;
    return (call.insn.flow == HW_FLOW_CALL && hw_leads_alike(verifier, callee, call.insn.target) &&
            hw_leads_alike(verifier, in.next, call.next)) ||
           hw_leads_alike(verifier, hw_within_call(callee, in.next), branch.next);
}
