#include "arch/aarch64/emulator/access.h"

#include <sys/mman.h>

enum { INDEX_SHIFT = 32 - HW_A64_INDEX_BITS };

static struct hw_a64_matcher matcher_of(const struct hw_a64_rule *rule)
{
    struct hw_a64_matcher matcher = {.rule = *rule};
    unsigned width = 0;
    for (const char *at = rule->pattern; *at; at++) {
        if (*at == ' ')
            continue;
        matcher.mask = matcher.mask << 1 | (*at == '0' || *at == '1');
        matcher.bits = matcher.bits << 1 | (*at == '1');
        width++;
    }
    assert(width == 32);
    return matcher;
}

static hw_error *index_rules(struct hw_a64_emulator *emu)
{
    static const struct hw_a64_rule last_rules[] = {
        {"xxxxxxxx xxxxxxxx xxxxxxxx xxxxxxxx", unsupported}, {0}};
    static const struct hw_a64_rule *const tables[] = {
        hw_a64_integer_rules, hw_a64_control_rules,   hw_a64_system_rules,   hw_a64_memory_rules,
        hw_a64_atomic_rules,  hw_a64_structure_rules, hw_a64_floating_rules, hw_a64_shuffle_rules,
        hw_a64_string_rules,  hw_a64_lane_rules,      hw_a64_sve_rules,      last_rules};
    HW_SCOPED(hw_vec_free) HW_VEC(struct hw_a64_matcher) all = {0};
    HW_EACH_OF (table, tables, HW_COUNT(tables))
        for (const struct hw_a64_rule *rule = *table; rule->pattern; rule++)
            HW_TRY(hw_vec_push(&all, matcher_of(rule)));
    for (uint32_t high = 0; high < HW_COUNT(emu->first_matcher); high++) {
        assert(emu->matchers.count <= UINT16_MAX);
        emu->first_matcher[high] = (uint16_t)emu->matchers.count;
        HW_EACH (matcher, &all) {
            if (((high << INDEX_SHIFT & matcher->mask) ^ matcher->bits) >> INDEX_SHIFT)
                continue;
            HW_TRY(hw_vec_push(&emu->matchers, *matcher));
            if (!(matcher->mask << HW_A64_INDEX_BITS)) // it leaves nothing to the later ones
                break;
        }
    }
    return NULL;
}

// Most of an emulator is its view, which may never be touched. So it is mapped, not cleared.
hw_error *hw_a64_emulator_new(struct hw_a64_emulator **emulator)
{
    void *memory =
        mmap(NULL, sizeof **emulator, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    HW_AUTO(hw_a64_emulator_free)
    struct hw_a64_emulator *emu = HW_NEED(memory == MAP_FAILED ? NULL : memory);
    madvise(emu, sizeof *emu, MADV_HUGEPAGE); // a burst starts with a cold TLB
    HW_TRY(index_rules(emu));
    *emulator = HW_TAKE(emu);
    return NULL;
}

void hw_a64_emulator_free(struct hw_a64_emulator *emulator)
{
    if (!emulator)
        return;
    hw_vec_free(&emulator->matchers);
    munmap(emulator, sizeof *emulator);
}

static void run_word(struct hw_a64_emulator *emu, uint32_t word)
{
    const struct hw_a64_matcher *matcher =
        &emu->matchers.at[emu->first_matcher[word >> INDEX_SHIFT]];
    while ((word & matcher->mask) != matcher->bits)
        matcher++;
    emu->tainted = false;
    matcher->rule.action(emu, word, matcher->rule.variant);
}

struct hw_run hw_a64_emulator_run(struct hw_a64_emulator *emulator, size_t steps,
                                  struct hw_taken_branch *branches)
{
    emulator->halt = HW_RUNNING;
    emulator->next_branch = branches;
    const uint8_t *line = NULL;
    uint64_t pc = emulator->cpu.pc, line_address = UINT64_MAX;
    size_t done = 0;
    for (; done < steps; done++, pc = emulator->next_pc) {
        if ((pc & ~(uint64_t)(HW_LINE_SIZE - 4)) != line_address) { // or it is misaligned
            line_address = pc - pc % HW_LINE_SIZE;
            if (pc % 4 || !(line = hw_view_word(&emulator->view, line_address))) {
                halt(emulator, HW_HALT_FAULT);
                break;
            }
        }
        emulator->cpu.pc = pc;
        emulator->next_pc = pc + 4;
        run_word(emulator, hw_load32(line + pc % HW_LINE_SIZE));
        if (emulator->halt)
            break;
    }
    emulator->cpu.pc = emulator->halt == HW_HALT_SYSCALL ? pc + 4 : pc;
    return (struct hw_run){done, emulator->next_branch - branches, emulator->halt,
                           emulator->cpu.pc};
}
