// Fits a function to its new place: operands that no longer reach take more instructions,
// and nothing may make a sequence that the Cortex-A53 gets wrong. Linkers and compilers avoid those
// by default, so programs rely on it.
#include "rewrite/aarch64/aarch64.h"

// Each hazard rules out one of the 64 cache lines of a page for the start of its function. Those
// past this many are broken up instead.
enum { MOST_HAZARDS = 8 };

// The last instructions that will be written, the latest first. Made-up ones are 0.
struct recent {
    struct hw_ir_insn *insns[3];
    uint32_t words[3];
    struct hw_ir_insn *gone; // since the latest
    unsigned hazards;
};

// Erratum 835769: a 64-bit multiply-add must not follow a memory access. Where it did not before,
// a nop or a jump has been dropped, and becomes a nop.
static void part_from_access(const struct hw_ir_func *func, const struct recent *recent,
                             const struct hw_ir_insn *insn, uint32_t word)
{
    if (a64_accumulates(word) && recent->gone && a64_is_access(recent->words[0]) &&
        hw_ir_input(func, recent->insns[0]) + A64_SIZE != hw_ir_input(func, insn)) {
        recent->gone->form = HW_IR_NOP;
        recent->gone->role = HW_ROLE_ADDED;
        recent->gone->size = A64_SIZE;
    }
}

// Erratum 843419: at the end of a page, `adrp`, an access, perhaps one more instruction, and then
// an access through the page.
static void note_hazards(struct recent *recent, uint32_t word)
{
    for (int back = 1; back <= 2 && a64_is_access_low(word); back++) {
        uint32_t page = recent->words[back];
        struct hw_ir_insn *insn = recent->insns[back];
        if (!a64_is_adrp(page) || a64_rd(page) != a64_rn(word) ||
            !a64_is_access(recent->words[back - 1]) || insn->recipe == HW_A64_HAZARD)
            continue;
        if (recent->hazards++ < MOST_HAZARDS)
            insn->recipe = HW_A64_HAZARD;
        else
            insn->size = 2 * A64_SIZE; // with a nop
    }
}

static void pass(struct recent *recent, struct hw_ir_insn *insn, uint32_t word)
{
    *recent = (struct recent){{insn, recent->insns[0], recent->insns[1]},
                              {word, recent->words[0], recent->words[1]},
                              .hazards = recent->hazards};
}

static void legalize_insn(const struct hw_analysis *analysis, const struct hw_ir_func *func,
                          struct hw_ir_insn *insn, struct recent *recent)
{
    uint32_t word = insn->form != HW_IR_COPY ? 0
                    : insn->inlined          ? a64_word_at(analysis->binary, insn->inlined)
                                             : a64_word(func->body->code, insn->origin);
    if (insn->form == HW_IR_GONE) {
        recent->gone = insn;
        return;
    }
    if (a64_is_adr(word) || a64_is_literal_load(word)) {
        insn->size = (a64_is_adr(word) ? 2 : 3) * A64_SIZE;
        pass(recent, insn, 0);
    }
    part_from_access(func, recent, insn, word);
    note_hazards(recent, word);
    pass(recent, insn, word);
}

void hw_a64_legalize(const struct hw_analysis *analysis, struct hw_ir_func *func)
{
    struct recent recent = {0};
    HW_EACH (block, &func->blocks)
        HW_EACH_OF (insn, func->insns.at + block->first, block->count)
            legalize_insn(analysis, func, insn, &recent);
}

bool hw_a64_may_start_at(const struct hw_ir_func *func, uint64_t address)
{
    HW_EACH (block, &func->blocks) {
        address += block->padding;
        HW_EACH_OF (insn, func->insns.at + block->first, block->count) {
            if (insn->form == HW_IR_COPY && insn->recipe == HW_A64_HAZARD &&
                address % A64_PAGE >= A64_PAGE - 2 * A64_SIZE)
                return false;
            address += insn->size;
        }
    }
    return true;
}
