// The AArch64 emulator against qemu, instruction by instruction: whatever it claims to know must be
// right. The environment's ROUNDS multiplies the number of trials.
#include "a64_oracle.h"

static unsigned rounds;

// The emulator differs on purpose in the bits of a signature, and in the time.
static bool is_special(uint32_t word)
{
    bool is_hint = (word & 0xfffffd1f) == 0xd503211f; // with a key
    bool authenticates = (word & 0xffffd000) == 0xdac11000 || (word & 0xfe9ff800) == 0xd61f0800;
    return is_hint || authenticates || (word & 0xffffff00) == 0xd53be000;
}

// The manual leaves open what loading a pair into one register does, and qemu's `casp` takes the
// zero register for the stack pointer.
static bool has_no_oracle(uint32_t word)
{
    bool loads_pair = (word & 0x3a400000) == 0x28400000 || (word & 0xbfe00000) == 0x88600000;
    bool is_casp = (word & 0xbfa00000) == 0x08200000;
    return (loads_pair && word % 32 == (word >> 10) % 32) ||
           (is_casp && (word % 32 == 30 || (word >> 16) % 32 == 30));
}

static enum hw_halt try_word(uint32_t word, unsigned *compared)
{
    if (is_special(word) || has_no_oracle(word))
        return HW_HALT_UNSUPPORTED;
    struct hw_a64_cpu *cpu = prepare(&word, 1);
    if (word >> 22 == 0x354 && word % 32 != HW_A64_SP) // an operand for the system's instructions
        cpu->x[word % 32] = word >> 19 & 2 ? below(32) << 22 : some_pointer();
    if (word >> 25 == 0x6b) // qemu keeps the tag of a target
        HW_EACH_OF (x, cpu->x, 32)
            *x &= UINT32_MAX;
    return submit((struct plan){1, !below(4), compared});
}

// Long immediates must often be small, or they would lead out of the data.
static uint32_t some_bits(void)
{
    uint32_t bits = next_random(&seed);
    return below(3) ? bits : bits & next_random(&seed) & (below(2) ? 0xff0003ff | 0x3c00 : ~0U);
}

// The emulator has a matcher for each group of words that a rule covers. This is the rule's first.
static bool is_first_of_rule(const struct hw_a64_matcher *matcher)
{
    const struct hw_a64_matcher *first = emu->matchers.at;
    while (first->mask != matcher->mask || first->bits != matcher->bits)
        first++;
    return first == matcher;
}

// qemu 7.2 has no min, max or pmov, and hardly any system register that chance would name.
static bool is_beyond_oracle(uint32_t bits)
{
    static const uint32_t beyond[] = {0x1ac06000, 0x11c00000, 0x05283800, 0xd5300000};
    HW_EACH_OF (one, beyond, HW_COUNT(beyond))
        if (bits == *one)
            return true;
    return false;
}

static void try_rules(bool only_sve)
{
    unsigned *compared = calloc(emu->matchers.count, sizeof *compared);
    bool *runs = calloc(emu->matchers.count, sizeof *runs);
    for (size_t i = 0; i < emu->matchers.count; i++) {
        const struct hw_a64_matcher *matcher = &emu->matchers.at[i];
        if (!is_first_of_rule(matcher) || (only_sve && (matcher->bits >> 25 & 15) != 2))
            continue;
        for (unsigned trial = 0; trial < 64 * rounds; trial++) {
            enum hw_halt halt =
                try_word(matcher->bits | (some_bits() & ~matcher->mask), compared + i);
            runs[i] |= halt == HW_RUNNING || halt == HW_HALT_FAULT;
        }
    }
    finish_batch();
    for (size_t i = 0; i < emu->matchers.count; i++)
        if (runs[i] && !compared[i] && !is_beyond_oracle(emu->matchers.at[i].bits))
            fail_msg("qemu has run nothing of %s", emu->matchers.at[i].rule.pattern);
    free(compared);
    free(runs);
}

TEST(every_rule)
{
    start_oracle(32);
    try_rules(false);
}

TEST(sve_at_its_shortest)
{
    start_oracle(16);
    try_rules(true);
}

TEST(sve_at_its_longest)
{
    start_oracle(64);
    try_rules(true);
}

// Most of these fall to the rules that only say which registers become unknown.
TEST(any_word)
{
    unsigned compared = 0;
    start_oracle(32);
    for (unsigned i = 0; i < 20000 * rounds; i++)
        try_word(next_random(&seed), &compared);
    finish_batch();
    assert_true(compared > 3000 * rounds);
}

TEST(exclusive_pairs)
{
    const uint32_t load = 0x085f7c20, store = 0x08027c23, clear = 0xd5033f5f; // all at [x1]
    const uint32_t as_pairs = 0x80200000, second_register = 0x00007c00;
    unsigned compared = 0;
    start_oracle(16);
    for (unsigned i = 0; i < 200; i++) {
        uint32_t size = below(4) << 30, words[] = {load | size, clear, store | size};
        for (unsigned j = 0; i % 2 && j < 3; j += 2)
            words[j] = (words[j] & ~second_register) | as_pairs | (4 + j) << 10;
        words[1] = below(4) ? 0x91000463 : clear; // add x3, x3, 1
        prepare(words, 3)->x[1] = some_pointer() & ~15;
        submit((struct plan){3, false, &compared});
    }
    finish_batch();
    assert_int_equal(compared, 200);
}

// Each pair signs a pointer in one of x0, x17 and x30, and then uses it.
TEST(pointer_authentication)
{
    static const uint32_t pairs[][2] = {
        {0xd503233f, 0xd50323bf}, {0xd503237f, 0xd50323ff}, // paciasp, autiasp; with key B
        {0xd503231f, 0xd503239f}, {0xd503233f, 0xd50320ff}, // paciaz, autiaz; paciasp, xpaclri
        {0xd503211f, 0xd503219f}, {0xd503215f, 0xd50321df}, // pacia1716, autia1716; with key B
        {0xd503233f, 0xd65f0bff}, {0xd503237f, 0xd65f0fff}, // paciasp, retaa; with key B
        {0xdac10020, 0xdac11020}, {0xdac10c20, 0xdac11c20}, // pacia, autia; pacdb, autdb
        {0xdac10020, 0xdac143e0}, {0xdac10820, 0xdac147e0}, // pacia, xpaci; pacda, xpacd
        {0xdac10020, 0xd71f0801}, {0xdac127e0, 0xd63f0c1f}, // pacia, braa; pacizb, blrabz
    };
    unsigned compared = 0, signatures = 0;
    start_oracle(16);
    HW_EACH_OF (pair, pairs, HW_COUNT(pairs)) {
        struct trial *trial = oracle.batch->trials;
        struct hw_a64_cpu *cpu = prepare(*pair, 1);
        cpu->x[0] = cpu->x[17] = cpu->x[HW_A64_LR] = DATA;
        oracle.batch->count = 1;
        ask_oracle();
        signatures += (trial->after.x[0] | trial->after.x[17] | trial->after.x[HW_A64_LR]) != DATA;
        memcpy(cpu->x, trial->after.x, sizeof cpu->x);
        *(uint32_t *)CODE = (*pair)[1];
        oracle.plans[0] = (struct plan){1, false, &compared};
        finish_batch();
        if ((*pair)[1] >> 24 == 0xd5) { // hints, whose signature the emulator may leave out
            prepare(*pair, 2)->x[17] = DATA;
            cpu->x[HW_A64_LR] = DATA;
            submit((struct plan){2, false, &compared});
            finish_batch();
        }
    }
    assert_int_equal(compared, HW_COUNT(pairs) + 6);
    assert_true(signatures > HW_COUNT(pairs) / 2);
}

// From a state in which every register is known, and points into data that is all zeros.
static struct hw_run run_alone(const uint32_t *words, unsigned length)
{
    assert_true(hw_view_write(&emu->view, CODE, words, 4 * length, 0));
    emu->cpu = (struct hw_a64_cpu){.pc = CODE, .zero_block = 4, .vector_length = 16};
    HW_EACH_OF (x, emu->cpu.x, 32)
        *x = DATA;
    return hw_a64_emulator_run(emu, length, taken);
}

TEST(halts)
{
    static const struct {
        uint32_t words[2];
        enum hw_halt halt;
        unsigned at;
    } cases[] = {
        {{0xd503201f, 0xd4000001}, HW_HALT_SYSCALL, 8},     // nop; svc 0
        {{0xd503203f}, HW_HALT_UNSUPPORTED, 0},             // yield
        {{0xd5033fdf, 0xd503201f}, HW_HALT_UNSUPPORTED, 0}, // isb; nop
        {{0xd5033fdf, 0xd53be040}, HW_RUNNING, 8},          // isb; mrs x0, cntvct_el0
        {{0xd4200000}, HW_HALT_UNSUPPORTED, 0},             // brk 0
        {{0xd53b4420, 0xb4000040}, HW_HALT_UNKNOWN, 4},     // mrs x0, fpsr; cbz x0
        {{0xd53b4420, 0xf9400001}, HW_HALT_UNKNOWN, 4},     // mrs x0, fpsr; ldr x1, [x0]
        {{0xd53b4420, 0xf9000020}, HW_RUNNING, 8},          // mrs x0, fpsr; str x0, [x1]
        {{0xd2800000, 0xf9400001}, HW_HALT_FAULT, 4},       // mov x0, 0; ldr x1, [x0]
    };
    HW_EACH_OF (one, cases, HW_COUNT(cases)) {
        hw_view_reset(&emu->view, getpid());
        struct hw_run run = run_alone(one->words, 2);
        assert_int_equal(run.halt, one->halt);
        assert_int_equal(run.pc, CODE + one->at);
    }
}

static bool is_modelled(uint32_t word)
{
    enum hw_halt halt = run_alone(&word, 1).halt;
    bool is_known = !emu->cpu.unknown[word % 32] && !emu->cpu.unknown_flags &&
                    !(uint16_t)emu->cpu.vectors[word % 32].unknown;
    return halt != HW_HALT_UNSUPPORTED && is_known;
}

// An emulator that knew nothing would pass the other tests.
TEST(libraries_are_modelled)
{
    // NOLINTNEXTLINE(cert-env33-c)
    FILE *text = popen("for name in libc.so.6 libm.so.6 libstdc++.so.6; do "
                       "llvm-objcopy-22 -O binary -j .text "
                       "$(aarch64-linux-gnu-gcc -print-file-name=$name) -; done",
                       "r");
    unsigned count = 0, gaps = 0;
    for (uint32_t word; fread(&word, sizeof word, 1, text); count++) {
        if (count % 4096 == 0) {
            memset((void *)DATA, 0, DATA_SIZE);
            hw_view_reset(&emu->view, getpid());
        }
        gaps += word && !is_modelled(word);
    }
    assert_int_equal(pclose(text), 0);
    assert_true(count > 400000);
    assert_in_range(gaps, 0, count / 500); // mostly 0/0, the exception flags, and memory tags
}

// For when this test itself runs under qemu, which has no process_vm_readv.
static bool read_own_page(HW_UNUSED void *context, HW_UNUSED pid_t pid, uint64_t address,
                          uint8_t bytes[HW_PAGE_SIZE])
{
    bool is_ours = address - CODE < sizeof oracle.batch->code || address - DATA < DATA_SIZE;
    return is_ours && memcpy(bytes, (void *)address, HW_PAGE_SIZE);
}

int main(void)
{
    rounds = strtoul(getenv("ROUNDS") ?: "1", NULL, 10);
    map_at(CODE, sizeof oracle.batch->code, PROT_READ | PROT_WRITE);
    map_at(DATA, DATA_SIZE, PROT_READ | PROT_WRITE);
    assert_ok(hw_a64_emulator_new(&emu));
    emu->view.read_hidden = read_own_page;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(every_rule, stop_oracle),
        cmocka_unit_test_teardown(sve_at_its_shortest, stop_oracle),
        cmocka_unit_test_teardown(sve_at_its_longest, stop_oracle),
        cmocka_unit_test_teardown(any_word, stop_oracle),
        cmocka_unit_test_teardown(exclusive_pairs, stop_oracle),
        cmocka_unit_test_teardown(pointer_authentication, stop_oracle),
        cmocka_unit_test(halts),
        cmocka_unit_test(libraries_are_modelled),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    hw_a64_emulator_free(emu);
    return failures;
}
