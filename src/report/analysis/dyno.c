// BOLT takes these figures after it has turned each conditional tail call into a forward branch to
// a jump at the function's end, so that is how they are counted here.
#include "report/analysis/dyno.h"

#include "bolt/cpu.h"
#include "report/analysis/sites.h"
#include "report/figures.h"

// Where a block lies in an order.
struct slot {
    uint32_t position;
    uint32_t next; // the block that it falls into, or HW_NONE
};

struct tally {
    struct hw_dyno *dyno;
    const struct hw_binary *binary;
    const struct hw_func_counts *counts;
    const struct slot *slots; // by block; NULL if the code stays as it is
};

static void add(const struct tally *tally, enum hw_dyno_stat stat, uint64_t count)
{
    hw_add(&tally->dyno->of[stat], count);
}

// Among the instructions, even a jump after a branch counts as often as its block.
static void add_jump(const struct tally *tally, uint32_t block, uint64_t count)
{
    add(tally, HW_DYNO_JUMPS, count);
    add(tally, HW_DYNO_INSTRUCTIONS, tally->counts->blocks[block].executed);
    add(tally, HW_DYNO_BRANCHES, count);
    add(tally, HW_DYNO_TAKEN, count);
}

static void add_branch(const struct tally *tally, bool is_forward, uint64_t count, uint64_t taken)
{
    add(tally, is_forward ? HW_DYNO_FORWARD : HW_DYNO_BACKWARD, count);
    add(tally, is_forward ? HW_DYNO_FORWARD_TAKEN : HW_DYNO_BACKWARD_TAKEN, taken);
    add(tally, HW_DYNO_BRANCHES, count);
    add(tally, HW_DYNO_TAKEN, taken);
    add(tally, HW_DYNO_CONDITIONAL_NOT_TAKEN, count - HW_MIN(taken, count));
    add(tally, HW_DYNO_CONDITIONAL_TAKEN, taken);
    add(tally, HW_DYNO_CONDITIONAL, count);
}

static void add_call(const struct tally *tally, const struct hw_site *site, uint64_t count)
{
    add(tally, HW_DYNO_CALLS, count);
    uint32_t callee = hw_func_at(tally->binary, site->target);
    if (!site->target) {
        bool is_hidden = hw_bolt_cpu_of(tally->binary->arch)->hides_indirect_tail_calls &&
                         hw_site_ends(tally->counts->cfg, site, HW_EXIT_INDIRECT_TAIL_CALL);
        add(tally, HW_DYNO_INDIRECT_CALLS, is_hidden ? 0 : count);
    } else if (callee != HW_NONE && tally->binary->funcs.at[callee].kind == HW_FUNC_PLT) {
        add(tally, HW_DYNO_PLT_CALLS, count);
        // The entry's own jump through the GOT.
        add(tally, HW_DYNO_CALLS, count);
        add(tally, HW_DYNO_INDIRECT_CALLS, count);
        add(tally, HW_DYNO_LOADS, count);
        add(tally, HW_DYNO_INSTRUCTIONS, count);
    }
}

static void add_site(const struct tally *tally, const struct hw_site *site)
{
    const struct hw_cfg *cfg = tally->counts->cfg;
    uint64_t count = tally->counts->blocks[site->block].executed;
    if (hw_site_ends(cfg, site, HW_EXIT_INDIRECT_JUMP)) {
        add(tally, HW_DYNO_UNKNOWN_JUMPS, count);
    } else if (hw_site_ends(cfg, site, HW_EXIT_BRANCH_TAIL_CALL)) {
        uint64_t taken = hw_recorded_calls(tally->counts, site->offset).count;
        add_branch(tally, true, count, taken);
        add(tally, HW_DYNO_INSTRUCTIONS, taken);
        add_call(tally, site, taken);
    } else {
        add_call(tally, site, count);
    }
}

static void add_accesses(const struct tally *tally, uint32_t block, struct hw_accesses accesses)
{
    uint64_t count = tally->counts->blocks[block].executed;
    add(tally, HW_DYNO_LOADS, hw_multiply(count, accesses.loads));
    add(tally, HW_DYNO_STORES, hw_multiply(count, accesses.stores));
}

// Whether `block` needs a jump to reach `target`, given whether it has one now.
static bool needs_jump(const struct tally *tally, uint32_t block, uint32_t target, bool has_jump)
{
    return tally->slots ? tally->slots[block].next != target : has_jump;
}

static void add_two_way_exit(const struct tally *tally, uint32_t block, bool has_jump)
{
    const struct hw_func_counts *counts = tally->counts;
    const uint32_t *targets = counts->cfg->edges;
    const struct slot *slots = tally->slots;
    uint32_t first = counts->cfg->blocks[block].first_edge;
    bool is_inverted =
        slots && slots[block].next == targets[first] && targets[first] != targets[first + 1];
    uint32_t taken = first + is_inverted, other = first + !is_inverted;

    bool is_forward =
        slots ? slots[targets[taken]].position > slots[block].position : targets[taken] > block;
    add_branch(tally, is_forward, counts->blocks[block].executed, counts->edges[taken].count);
    if (needs_jump(tally, block, targets[other], has_jump))
        add_jump(tally, block, counts->edges[other].count);
}

static void add_block(const struct tally *tally, uint32_t id)
{
    const struct hw_func_counts *counts = tally->counts;
    const struct hw_block *block = &counts->cfg->blocks[id];
    uint64_t count = counts->blocks[id].executed;
    bool has_jump = block->exit == HW_EXIT_JUMP || block->exit == HW_EXIT_BRANCH_JUMP;
    add(tally, HW_DYNO_INSTRUCTIONS, hw_multiply(count, block->insn_count - has_jump));

    if (block->exit == HW_EXIT_TABLE)
        add(tally, HW_DYNO_TABLE_JUMPS, count);
    else if (block->edge_count == 2)
        add_two_way_exit(tally, id, has_jump);
    else if (block->edge_count == 1 &&
             needs_jump(tally, id, counts->cfg->edges[block->first_edge], has_jump))
        add_jump(tally, id,
                 block->exit == HW_EXIT_BRANCH_TAIL_CALL ? counts->edges[block->first_edge].count
                                                         : count);
}

static void fill_slots(struct slot *slots, uint32_t block_count, const struct hw_dyno_order *order)
{
    for (uint32_t block = 0; block < block_count; block++)
        slots[block] = (struct slot){HW_NONE, HW_NONE};
    for (uint32_t at = 0; at < order->count; at++) {
        bool falls = at + 1 < order->count && at + 1 != order->cold_start;
        slots[order->blocks[at]] = (struct slot){at, falls ? order->blocks[at + 1] : HW_NONE};
    }
}

static bool is_counted(const struct tally *tally, uint32_t block)
{
    return tally->counts->blocks[block].executed &&
           (!tally->slots || tally->slots[block].position != HW_NONE);
}

static void add_control_flow(const struct tally *tally)
{
    const struct hw_cfg *cfg = tally->counts->cfg;
    for (uint32_t block = 0; block < cfg->block_count; block++)
        if (is_counted(tally, block))
            add_block(tally, block);
    HW_EACH_OF (site, cfg->sites, cfg->site_count)
        if (is_counted(tally, site->block))
            add_site(tally, site);
}

hw_error *hw_dyno_add(struct hw_dyno *before, struct hw_dyno *after, const struct hw_binary *binary,
                      const struct hw_func_counts *counts, const struct hw_dyno_order *order)
{
    const struct hw_cfg *cfg = counts->cfg;
    HW_AUTO(free) struct slot *slots = NULL;
    if (order) {
        slots = HW_NEED(calloc(cfg->block_count, sizeof *slots));
        fill_slots(slots, cfg->block_count, order);
    }
    const struct tally old = {before, binary, counts}, new = {after, binary, counts, slots};
    add_control_flow(&old);
    if (after)
        add_control_flow(&new);

    struct hw_code code = hw_func_code(binary, counts->func);
    for (uint32_t block = 0; block < cfg->block_count; block++) {
        if (!is_counted(&old, block))
            continue;
        struct hw_accesses accesses =
            hw_bolt_cpu_of(binary->arch)
                ->count_accesses(code.bytes + cfg->blocks[block].offset, cfg->blocks[block].size);
        add_accesses(&old, block, accesses);
        if (after && is_counted(&new, block))
            add_accesses(&new, block, accesses);
    }
    return NULL;
}

void hw_dyno_merge(struct hw_dyno *sum, const struct hw_dyno *part)
{
    for (size_t stat = 0; stat < HW_DYNO_COUNT; stat++)
        hw_add(&sum->of[stat], part->of[stat]);
}

const char *hw_dyno_label(enum hw_dyno_stat stat)
{
    static const char *const labels[] = {HW_DYNO_STATS(HW_TEXT_OF)};
    return labels[stat];
}

static void put_change(struct hw_buf *text, uint64_t before, uint64_t after)
{
    hw_buf_printf(text, " %16s", hw_grouped(after).text);
    if (before == after || before == 0)
        hw_buf_printf(text, " %8s", before == after ? "=" : "new");
    else
        hw_buf_printf(text, " %+7.1f%%", hw_percent(after, before) - 100);
}

void hw_dyno_write(const struct hw_dyno *before, const struct hw_dyno *after, struct hw_buf *text)
{
    if (after)
        hw_buf_printf(text, "  %16s %16s %8s  %s\n", "before", "after", "change", "in the profile");
    for (enum hw_dyno_stat stat = 0; stat < HW_DYNO_COUNT; stat++) {
        hw_buf_printf(text, "  %16s", hw_grouped(before->of[stat]).text);
        if (after)
            put_change(text, before->of[stat], after->of[stat]);
        hw_buf_printf(text, "  %s\n", hw_dyno_label(stat));
    }
}
