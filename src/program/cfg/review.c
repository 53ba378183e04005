// The last look at a draft, once all that points into it is known.
#include "program/cfg/draft.h"

static void apply_marks(const struct hw_binary *binary, struct hw_draft *draft)
{
    const struct hw_func *func = draft->func;
    for (size_t i = hw_rank(binary->marks.at, binary->marks.count, address, func->address);
         i < binary->marks.count; i++) {
        const struct hw_mark *mark = &binary->marks.at[i];
        uint64_t offset = mark->address - func->address;
        if (offset >= func->size)
            break;
        if (hw_in_island(binary, mark->address))
            continue;
        hw_bit_set(draft->labels, offset);
        if (mark->kind >= HW_MARK_ENTRY)
            hw_bit_set(draft->entries, offset);
        if (mark->kind == HW_MARK_ESCAPING ||
            (mark->kind == HW_MARK_DATA && !hw_bit(draft->cases, offset)))
            draft->is_simple = false;
    }
}

static bool labels_are_instructions(const struct hw_draft *draft)
{
    for (size_t i = 0; i < hw_bit_words(draft->func->size); i++)
        if (draft->labels[i] & ~draft->starts[i])
            return false;
    return true;
}

// Padding is any trap bytes, and then zeros, islands, nops, and jumps over what is left.
static bool has_sound_padding(const struct hw_binary *binary, const struct hw_draft *draft)
{
    struct hw_code code = hw_func_code(binary, draft->id);
    uint64_t at = code.size, end = draft->max_size;
    while (at < end && code.bytes[at] == binary->arch->trap_byte)
        at++;
    for (struct hw_insn insn; at < end;) {
        if (code.bytes[at] == 0) {
            at++;
        } else if (hw_in_island(binary, code.address + at)) {
            at = hw_next_island_edge(binary, code.address + at) - code.address;
        } else if (binary->arch->decode(code.bytes + at, end - at, code.address + at, &insn)) {
            at += insn.size;
            uint64_t landing = insn.target - code.address;
            if (insn.flow != HW_FLOW_NOP &&
                !(insn.flow == HW_FLOW_JUMP && landing >= at && landing <= end))
                return false;
        } else {
            return false;
        }
    }
    return true;
}

void hw_review_draft(const struct hw_binary *binary, struct hw_draft *draft)
{
    if (draft->is_broken)
        return;
    apply_marks(binary, draft);
    draft->is_broken = !labels_are_instructions(draft);
    if (draft->is_broken)
        hw_draft_refuse(draft, HW_REFUSAL_MISALIGNED_LABEL);
    if (draft->refusal || has_sound_padding(binary, draft))
        return;
    if (binary->has_relocs)
        draft->refusal = HW_REFUSAL_PADDING;
    else
        draft->max_size = draft->func->size;
}
