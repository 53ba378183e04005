// Gives the switches of a copy jump tables of their own. The entries of the input's are too short
// to reach the copy, so without that each case is reached through a detour in the original.
//
// A new table has to be the right one and long enough. What the CFG says of both is a good guess,
// which is proven here on every path to the switch.
#include "rewrite/aarch64/aarch64.h"

enum { MAX_DEPTH = 6 };

// For a larger function with many switches, the proofs would take too long.
enum { MOST_STEPS = 1 << 24 };

struct edge {
    uint32_t to, from;
};

// Before the instruction at `end`, which is in `block` or just after it.
struct place {
    uint32_t block, end;
};

struct prover {
    const struct hw_cfg *cfg;
    struct hw_code code;
    HW_VEC(struct edge) edges; // by `to`
    size_t steps;
};

static void prover_free(struct prover *prover)
{
    hw_vec_free(&prover->edges);
}

static hw_error *list_edges(struct prover *prover)
{
    const struct hw_cfg *cfg = prover->cfg;
    for (uint32_t from = 0; from < cfg->block_count; from++)
        HW_EACH_OF (to, cfg->edges + cfg->blocks[from].first_edge, cfg->blocks[from].edge_count)
            HW_TRY(hw_vec_push(&prover->edges, {*to, from}));
    HW_EACH_OF (thrown, cfg->throws, cfg->throw_count)
        HW_TRY(hw_vec_push(&prover->edges, {thrown->pad, thrown->block}));
    return hw_sort_by(&prover->edges, to);
}

#define EACH_EDGE_TO(edge, prover, block)                                                          \
    for (const struct edge *edge =                                                                 \
             (prover)->edges.at +                                                                  \
             hw_lower_bound((prover)->edges.at, (prover)->edges.count, to, block);                 \
         edge < (prover)->edges.at + (prover)->edges.count && edge->to == (block); edge++)

static struct place end_of(const struct prover *prover, uint32_t block)
{
    return (struct place){block,
                          prover->cfg->blocks[block].offset + prover->cfg->blocks[block].size};
}

// Moves back to the last instruction of the block that may write `reg`, and returns it; else 0.
static uint32_t last_write(struct prover *prover, struct place *place, unsigned reg)
{
    while (place->end > prover->cfg->blocks[place->block].offset) {
        uint32_t word = a64_word(prover->code, place->end -= A64_SIZE);
        prover->steps++;
        if (hw_a64_effects_of(word).writes >> reg & 1)
            return word;
    }
    return 0;
}

static hw_error *prove_value(struct prover *prover, struct place place, unsigned reg,
                             uint64_t value, unsigned depth, bool *holds);

// The same for the result of the instruction `word` at `place`.
static hw_error *prove_result(struct prover *prover, struct place place, uint32_t word,
                              uint64_t value, unsigned depth, bool *holds)
{
    if (a64_is_add_low(word) && a64_rn(word) != A64_SP && depth < MAX_DEPTH)
        return prove_value(prover, place, a64_rn(word), value - a64_low_offset(word), depth + 1,
                           holds);
    if (a64_is_move(word) && word >> 31 && a64_rm(word) != A64_ZERO && depth < MAX_DEPTH)
        return prove_value(prover, place, a64_rm(word), value, depth + 1, holds);
    *holds &= (a64_is_adr(word) || a64_is_adrp(word)) &&
              a64_operand(word, prover->code.address + place.end) == value;
    return NULL;
}

// Clears `holds` unless every path to `place` puts `value` into `reg`.
static hw_error *prove_value(struct prover *prover, struct place place, unsigned reg,
                             uint64_t value, unsigned depth, bool *holds)
{
    HW_SCOPED(hw_vec_free) HW_VEC(struct place) pending = {0};
    HW_SCOPED(hw_vec_free) hw_u64_vec seen = {0};
    HW_TRY(hw_vec_resize(&seen, hw_bit_words(prover->cfg->block_count)));
    HW_TRY(hw_vec_push(&pending, place));
    bool is_written = false;
    while (pending.count && (*holds &= prover->steps < MOST_STEPS)) {
        place = pending.at[--pending.count];
        uint32_t word = last_write(prover, &place, reg);
        is_written |= word != 0;
        if (word) {
            HW_TRY(prove_result(prover, place, word, value, depth, holds));
            continue;
        }
        *holds &= place.block != 0;
        EACH_EDGE_TO (edge, prover, place.block) {
            prover->steps++;
            if (!hw_bit(seen.at, edge->from))
                HW_TRY(hw_vec_push(&pending, end_of(prover, edge->from)));
            hw_bit_set(seen.at, edge->from);
        }
    }
    *holds &= is_written;
    return NULL;
}

static bool sets_flags(uint32_t word)
{
    bool is_plain = (a64_bits(word, 26, 3) == 4 || a64_bits(word, 25, 3) == 5) && !(word >> 29 & 1);
    return !is_plain && !a64_is_access(word) && !a64_is_move(word) && word != A64_NOP &&
           !a64_is_adr(word) && !a64_is_adrp(word) && a64_bits(word, 23, 6) != 0x25;
}

// How many values the branch that ends a block leaves for `reg` along `edge`; UINT32_MAX for any.
static uint32_t guard_of(const struct prover *prover, const struct edge *edge, unsigned reg)
{
    enum { HS = 2, LO, HI = 8, LS };
    const struct hw_block *block = &prover->cfg->blocks[edge->from];
    const uint32_t *targets = prover->cfg->edges + block->first_edge;
    uint32_t at = hw_branch_offset(prover->cfg, block), branch = a64_word(prover->code, at);
    if (branch >> 24 != 0x54 || block->edge_count != 2 || targets[0] == targets[1])
        return UINT32_MAX;
    uint32_t condition = (branch & 15) ^ (targets[0] != edge->to), equals = 1u << reg, word = 0;
    while (at > block->offset && !sets_flags(word = a64_word(prover->code, at -= A64_SIZE))) {
        bool is_copied = a64_is_move(word) && equals >> a64_rd(word) & 1;
        equals = (equals & ~hw_a64_effects_of(word).writes) | (uint32_t)is_copied << a64_rm(word);
    }
    uint32_t before = at > block->offset ? a64_word(prover->code, at - A64_SIZE) : 0;
    uint32_t copies = a64_is_move(before) ? 1u << a64_rd(before) | 1u << a64_rm(before) : 0;
    equals |= equals & copies ? copies : 0;
    bool compares = (word & 0x7fc0001f) == 0x7100001f && equals >> a64_rn(word) & 1;
    return compares && (condition == LS || condition == LO)
               ? a64_bits(word, 10, 12) + (condition == LS)
               : UINT32_MAX;
}

// Whether `reg` is below `count` on every path to `place`.
static bool is_below(struct prover *prover, struct place place, unsigned reg, uint32_t count,
                     unsigned depth)
{
    uint32_t word = last_write(prover, &place, reg);
    if (depth == MAX_DEPTH || prover->steps++ > MOST_STEPS)
        return false;
    if (word)
        return a64_is_move(word) && is_below(prover, place, a64_rm(word), count, depth + 1);
    const struct hw_block *block = &prover->cfg->blocks[place.block];
    bool is_reached = false;
    EACH_EDGE_TO (edge, prover, place.block) {
        if (guard_of(prover, edge, reg) > count &&
            !is_below(prover, end_of(prover, edge->from), reg, count, depth + 1))
            return false;
        is_reached = true;
    }
    return is_reached && !block->is_entry && !block->is_landing_pad;
}

// The load has to read whole entries, and the sum must be one that case_of() can work out.
static bool is_usual(const struct hw_a64_dispatch *dispatch)
{
    uint32_t load = dispatch->load, sum = dispatch->sum, option = a64_bits(load, 13, 3);
    return (option == 2 || option == 3) && (load >> 30 == 0 || a64_bits(load, 12, 1)) &&
           (a64_bits(sum, 21, 1)
                ? a64_bits(sum, 13, 2) == load >> 30 && !a64_bits(sum, 22, 2)
                : !a64_bits(sum, 22, 2) && !a64_bits(sum, 13, 3) && a64_bits(load, 22, 2) != 3) &&
           a64_rd(load) != A64_ZERO && a64_rm(load) != A64_ZERO && a64_rd(sum) != A64_ZERO &&
           (dispatch->adr_offset ||
            (dispatch->base_register != a64_rn(load) && dispatch->base_register != a64_rm(load)));
}

static uint64_t case_of(const struct hw_a64_dispatch *dispatch, const uint8_t *entries,
                        size_t index)
{
    uint32_t load = dispatch->load, sum = dispatch->sum;
    struct hw_table_access table = {
        .base = dispatch->base,
        .entry_size = 1 << (load >> 30),
        .shift = (uint8_t)a64_bits(sum, 10, 3),
        .is_signed = a64_bits(sum, 21, 1) ? a64_bits(sum, 15, 1) : a64_bits(load, 23, 1),
    };
    return hw_table_target(&table, entries, index);
}

static hw_error *give_table(const struct hw_binary *binary, struct prover *prover,
                            struct hw_ir_func *func, const struct hw_ir_block *block,
                            const struct hw_jump_table *table)
{
    struct hw_ir_insn *insns = func->insns.at + block->first;
    struct hw_a64_dispatch dispatch;
    const struct hw_ir_insn *jump = insns + block->count - 1;
    while (insns < jump && !(hw_a64_read_dispatch(prover->code, insns->origin, &dispatch) &&
                             hw_a64_dispatch_jump(prover->code, insns->origin) == jump->origin))
        insns++;
    struct place place = {block->source, insns->origin};
    const struct hw_section *section = hw_section_at(binary, table->address);
    struct hw_code entries = hw_binary_bytes(binary, table->address);
    if (insns == jump || !is_usual(&dispatch) || !section ||
        section->header->sh_flags & SHF_WRITE ||
        entries.size >> (dispatch.load >> 30) < table->entry_count)
        return NULL;
    bool holds = is_below(prover, place, a64_rm(dispatch.load), table->entry_count, 0);
    HW_TRY(prove_value(prover, place, a64_rn(dispatch.load), table->address, 0, &holds));
    for (size_t i = 0; i < table->entry_count; i++) {
        uint64_t offset = case_of(&dispatch, entries.bytes, i) - prover->code.address;
        holds &= offset <= prover->code.size && offset % A64_SIZE == 0;
    }
    if (!holds)
        return NULL;
    insns[0].form = HW_IR_DISPATCH;
    insns[0].size = HW_A64_DISPATCH_SIZE + A64_SIZE;
    insns[0].target = func->cases.count;
    HW_EACH_OF (rest, insns + 1, 2)
        *rest = (struct hw_ir_insn){.origin = rest->origin, .form = HW_IR_GONE};
    for (size_t i = 0; i < table->entry_count; i++)
        HW_TRY(hw_vec_push(&func->cases, {(uint32_t)case_of(&dispatch, entries.bytes, i),
                                          (uint32_t)insns->target}));
    return NULL;
}

hw_error *hw_a64_give_tables(const struct hw_analysis *analysis, struct hw_ir_func *func)
{
    const struct hw_cfg *cfg = hw_ir_counts(func)->cfg;
    HW_SCOPED(prover_free) struct prover prover = {cfg, func->body->code};
    if (cfg->table_count == 0)
        return NULL;
    HW_TRY(list_edges(&prover));
    HW_EACH (block, &func->blocks)
        HW_EACH_OF (table, cfg->tables,
                    cfg->blocks[block->source].exit == HW_EXIT_TABLE ? cfg->table_count : 0)
            if (table->block == block->source && table->entry_size < 8 && !table->is_guess)
                HW_TRY(give_table(analysis->binary, &prover, func, block, table));
    return NULL;
}

// Of the two scratch registers, one is not the index, and can hold the table.
void hw_a64_encode_dispatch(const struct hw_move *move, struct a64_writer *writer)
{
    bool adr_is_first = a64_is_adr(hw_load32(move->bytes));
    uint32_t load = hw_load32(move->bytes + (adr_is_first ? A64_SIZE : 0));
    uint32_t sum = hw_load32(move->bytes + 2 * A64_SIZE);
    unsigned table = a64_rn(sum) == a64_rm(load) ? a64_rm(sum) : a64_rn(sum);
    unsigned entry = a64_rn(sum) ^ a64_rm(sum) ^ table;
    a64_put_address(writer, table, move->destination);
    a64_put(writer, 0xb8a01800 | (load & 0x001fe000) | table << 5 | entry); // ldrsw, scaled by 4
    a64_put(writer, 0x8b000000 | entry << 16 | table << 5 | a64_rd(sum));
}
