// The emulator against the CPU that runs the test, one random instruction at a time.
//
// A SIGTRAP handler swaps a random state into its own context and sets the trap flag, so the CPU
// executes one instruction and traps again. The emulator gets the same state, with some of it
// scrambled and marked as unknown. Whatever it then claims to know must be what the CPU has, for
// instructions with a rule and without one.
#include "arch/x86/emulator/access.h"
#include "arch/x86/emulator/common.h"
#include "emulating.h"
#include "unit.h"

#ifdef __x86_64__

#include <Zydis/Zydis.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <ucontext.h>

enum { CASES_PER_MNEMONIC = 60, ENCODINGS = 1500000, COMMON_ENCODINGS = 30000, TRAP_FLAG = 0x100 };
enum { SSE_DEFAULT = 0x1f80, X87_DEFAULT = 0x37f };
enum { DATA_SIZE = 3 * HW_PAGE_SIZE, AREA_SIZE = 832 };
// Near the end of a page, even a common instruction goes the general way.
enum { MID_PAGE = 64, PAGE_END = HW_PAGE_SIZE - 20 };

static const int context_registers[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
                                        REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                        REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};

static uint8_t *code, *data; // low addresses, so that 32-bit ones reach them too
static uint8_t *start;       // of the instruction, in `code`
static uint64_t seed = 7;

// Shared with the signal handler.
static struct {
    struct hw_cpu cpu;
    gregset_t caller;
    bool is_stepping;
    int signal_number;
} real;

static void enter_state(mcontext_t *context)
{
    uint8_t *area = (uint8_t *)context->fpregs;
    memcpy(real.caller, context->gregs, sizeof real.caller);
    for (unsigned i = 0; i <= HW_RIP; i++)
        context->gregs[context_registers[i]] = (greg_t)real.cpu.registers[i];
    context->gregs[REG_EFL] = real.cpu.flags | TRAP_FLAG;
    for (unsigned i = 0; i < 16; i++) {
        memcpy(&context->fpregs->_xmm[i], real.cpu.vectors[i].bytes, 16);
        memcpy(area + 576 + 16 * i, real.cpu.vectors[i].bytes + 16, 16);
    }
    context->fpregs->mxcsr = real.cpu.sse_control;
    area[512] |= 6; // the SSE and AVX components are present
}

static void leave_state(mcontext_t *context)
{
    for (unsigned i = 0; i <= HW_RIP; i++)
        real.cpu.registers[i] = (uint64_t)context->gregs[context_registers[i]];
    real.cpu.flags = (uint32_t)context->gregs[REG_EFL];
    hw_cpu_load_vectors(&real.cpu, (uint8_t *)context->fpregs, AREA_SIZE,
                        (struct hw_xsave_layout){0});
    memcpy(context->gregs, real.caller, sizeof real.caller);
    context->fpregs->ftw = context->fpregs->swd = 0; // undoes MMX and x87 instructions
    context->fpregs->cwd = X87_DEFAULT;
    context->fpregs->mxcsr = SSE_DEFAULT;
}

static void on_trap(int signal_number, siginfo_t *info, void *user_context)
{
    mcontext_t *context = &((ucontext_t *)user_context)->uc_mcontext;
    bool is_repeating = (uint8_t *)context->gregs[REG_RIP] == start;
    (void)info;
    if (!real.is_stepping)
        enter_state(context);
    else if (signal_number == SIGTRAP && is_repeating)
        return;
    else
        leave_state(context);
    real.is_stepping = !real.is_stepping;
    real.signal_number = signal_number;
}

static void catch_traps(void)
{
    static char stack[1 << 17];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    struct sigaction action = {.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    HW_EACH_OF (number, ((const int[]){SIGTRAP, SIGSEGV, SIGILL, SIGFPE, SIGBUS}), 5)
        sigaction(*number, &action, NULL);
}

static uint64_t pick(uint64_t count)
{
    return next_random(&seed) % count;
}

// Random numbers rarely hit an edge, are equal, or are sane as floating point or text.
static uint64_t interesting_number(void)
{
    uint64_t bits = next_random(&seed);
    double wide = (double)(int16_t)bits / 8;
    float singles[] = {(float)wide, (float)(int8_t)(bits >> 16) / 2};
    switch (pick(8)) {
    case 0:
        return pick(70);
    case 1:
        return pick(5) - 2;
    case 2:
        return ((uint64_t)1 << (8 * (1 << pick(4)) - pick(2)) % 64) - pick(2);
    case 3:
        return hw_load64(&wide);
    case 4:
        return hw_load64(singles);
    case 5:
        return bits & 0x0303030303030303;
    default:
        return bits;
    }
}

static void fill(void *bytes, size_t size)
{
    for (size_t at = 0; at < size; at += 8) {
        uint64_t number = interesting_number();
        memcpy((char *)bytes + at, &number, 8);
    }
}

// Prefixes and escapes are chosen so that every opcode map and every form comes up often.
static void random_encoding(uint8_t *bytes)
{
    uint64_t random[2] = {next_random(&seed), next_random(&seed)};
    memcpy(bytes, random, sizeof random);
    uint8_t *at = bytes;
    unsigned map = pick(4), kind = pick(16);
    if (pick(30) == 0)
        *at++ = 0x67;
    if (kind < 7) {
        *at++ = kind ? 0xc4 : 0x62;
        *at = (*at & (kind ? 0xe0 : 0xf0)) | (1 + map % 3);
        at[1] |= pick(2) ? 0x78 : 0; // many take no extra register
        if (!kind && pick(4)) {      // EVEX: the bit that is always set, and no rounding
            at[1] |= 0x04;
            at[2] = (at[2] & 0xa7) | 0x08;
        }
        return;
    }
    if (pick(2))
        *at++ = (uint8_t[]){0x66, 0x66, 0xf2, 0xf3}[pick(4)];
    if (pick(2))
        *at++ = 0x40 + pick(16);
    if (map)
        *at++ = 0x0f;
    if (map > 1)
        *at = map == 2 ? 0x38 : 0x3a;
    else if (map && pick(20) == 0) // the shifts by an immediate hide in three opcodes
        *at = 0x71 + pick(3);
}

// Those that the test's own process would not survive, or whose state it does not set.
static bool is_safe(const ZydisDisassembledInstruction *insn)
{
    const ZydisDecodedInstruction *info = &insn->info;
    if (info->meta.branch_type != ZYDIS_BRANCH_TYPE_NONE &&
        info->attributes & ZYDIS_ATTRIB_HAS_OPERANDSIZE)
        return false; // Intel and AMD disagree
    if (info->attributes & (ZYDIS_ATTRIB_HAS_SEGMENT_FS | ZYDIS_ATTRIB_HAS_SEGMENT_GS))
        return false;
    bool is_system_group = info->opcode_map == ZYDIS_OPCODE_MAP_0F && info->opcode == 1;
    return !is_system_group && info->meta.category != ZYDIS_CATEGORY_SYSTEM &&
           info->meta.category != ZYDIS_CATEGORY_XSAVE &&
           info->meta.category != ZYDIS_CATEGORY_WAITPKG;
}

// Points a memory operand at the data, often across the end of a page.
static void aim(const ZydisDecodedOperand *operand, struct hw_cpu *cpu)
{
    uint64_t target = (uint64_t)data + HW_PAGE_SIZE + (pick(4) ? 64 * pick(8) : -pick(32));
    ZydisRegister base = operand->mem.base, index = operand->mem.index;
    if (index && operand->mem.type != ZYDIS_MEMOP_TYPE_VSIB)
        target -= operand->mem.scale * (cpu->registers[ZydisRegisterGetId(index)] = pick(9));
    if (base && base != ZYDIS_REGISTER_RIP && base != ZYDIS_REGISTER_EIP)
        cpu->registers[ZydisRegisterGetId(base)] = target - operand->mem.disp.value;
}

static struct hw_cpu random_state(const ZydisDisassembledInstruction *insn)
{
    struct hw_cpu cpu = {.sse_control = SSE_DEFAULT, .x87_control = X87_DEFAULT};
    cpu.sse_control ^= pick(3) ? 0 : pick(2) ? HW_FLUSHING : pick(1 << 16);
    cpu.flags = next_random(&seed) & (HW_STATUS_FLAGS | HW_DF);
    fill(cpu.registers, 16 * sizeof *cpu.registers);
    memset(&cpu.unknown[HW_K0], UINT8_MAX, 8); // the CPU keeps the masks that libc has left
    cpu.registers[HW_RIP] = (uint64_t)start;
    cpu.registers[HW_FS_BASE] = (uint64_t)__builtin_thread_pointer();
    for (unsigned i = 0; i < HW_VECTOR_COUNT; i++) {
        fill(cpu.vectors[i].bytes, i < 16 ? 32 : 0);
        cpu.vectors[i].unknown = i < 16 ? ~hw_ones(32) : UINT64_MAX;
    }
    if (insn->info.meta.category == ZYDIS_CATEGORY_STRINGOP)
        cpu.registers[HW_RCX] = pick(20);
    HW_EACH_OF (operand, insn->operands, insn->info.operand_count)
        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
            aim(operand, &cpu);
    fill(data + HW_PAGE_SIZE - 64, 640);
    if (insn->info.meta.category == ZYDIS_CATEGORY_SEMAPHORE && pick(2)) { // or nothing is equal
        memset(data + HW_PAGE_SIZE - 64, 0, 640);
        cpu.registers[HW_RAX] = cpu.registers[HW_RDX] = 0;
    }
    return cpu;
}

static void forget_some(struct hw_emulator *emu)
{
    struct hw_cpu *cpu = &emu->cpu;
    for (unsigned i = 0; i < 16; i++) {
        unsigned byte = pick(24), vector_byte = pick(64);
        if (byte < 8) {
            cpu->unknown[i] |= 1 << byte;
            cpu->registers[i] ^= pick(256) << 8 * byte;
        }
        cpu->vectors[i].unknown |= (uint64_t)1 << vector_byte;
        cpu->vectors[i].bytes[vector_byte] ^= pick(256);
        hw_view_write(&emu->view, (uint64_t)data + HW_PAGE_SIZE + pick(512), &byte, 1, 1);
    }
    cpu->unknown_flags = next_random(&seed) & HW_STATUS_FLAGS;
    cpu->flags ^= next_random(&seed) & cpu->unknown_flags;
}

static void expect_equal(const char *text, const char *what, unsigned which, const void *claimed,
                         const void *actual, unsigned size, uint64_t unknown)
{
    for (unsigned i = 0; i < size; i++) {
        uint8_t ours = ((const uint8_t *)claimed)[i], theirs = ((const uint8_t *)actual)[i];
        if (!(unknown >> i & 1) && ours != theirs)
            fail_msg("%s: byte %u of %s %u is %#x, not %#x", text, i, what, which, theirs, ours);
    }
}

// Returns whether the emulator knows everything.
static bool compare(struct hw_emulator *emu, const char *text)
{
    const struct hw_cpu *cpu = &emu->cpu;
    uint64_t any_unknown = 0;
    for (unsigned i = 0; i <= HW_RIP; i++) {
        expect_equal(text, "register", i, &cpu->registers[i], &real.cpu.registers[i], 8,
                     cpu->unknown[i]);
        any_unknown |= cpu->unknown[i];
    }
    for (unsigned i = 0; i < 16; i++) {
        expect_equal(text, "vector", i, cpu->vectors[i].bytes, real.cpu.vectors[i].bytes, 32,
                     cpu->vectors[i].unknown);
        any_unknown |= (uint32_t)cpu->vectors[i].unknown;
    }
    uint32_t wrong =
        (cpu->flags ^ real.cpu.flags) & ~cpu->unknown_flags & (HW_STATUS_FLAGS | HW_DF);
    if (wrong)
        fail_msg("%s: flags %#x are wrong", text, wrong);
    for (unsigned at = HW_PAGE_SIZE - 256; at < HW_PAGE_SIZE + 768; at += 64) {
        uint8_t bytes[64];
        uint64_t unknown;
        assert_true(hw_view_read(&emu->view, (uint64_t)data + at, bytes, 64, &unknown));
        expect_equal(text, "memory at", at, bytes, data + at, 64, unknown);
        any_unknown |= unknown;
    }
    return !any_unknown;
}

struct tally {
    unsigned tried, compared, fully_known, undefined;
};

static void try_instruction(struct hw_emulator *emu, const ZydisDisassembledInstruction *insn,
                            struct tally *tally)
{
    real.cpu = random_state(insn);
    start_emulator(emu, &real.cpu, getpid());
    hw_view_word(&emu->view, (uint64_t)data); // as they are before the CPU writes to them
    hw_view_word(&emu->view, (uint64_t)data + HW_PAGE_SIZE);
    if (pick(3) == 0)
        forget_some(emu);
    struct hw_taken_branch branch;
    size_t taken;
    do
        taken = hw_emulator_run(emu, 1, &branch).branches;
    while (!taken && !emu->halt && emu->cpu.registers[HW_RIP] == (uint64_t)start);
    if (emu->halt || (taken && branch.to == branch.from))
        return;
    raise(SIGTRAP);
    tally->undefined += real.signal_number == SIGILL;
    if (real.signal_number == SIGFPE && !emu->tainted &&
        insn->info.meta.isa_ext == ZYDIS_ISA_EXT_BASE)
        fail_msg("%s: the division traps", insn->text);
    if (real.signal_number != SIGTRAP) // misaligned, or not for this CPU
        return;
    assert_true(taken || real.cpu.registers[HW_RIP] == (uint64_t)start + insn->info.length);
    tally->compared++;
    tally->fully_known += compare(emu, insn->text);
}

static void expect_coverage(const struct hw_rule *rules, const struct tally *tallies)
{
    for (const struct hw_rule *rule = rules; rule->action; rule++) {
        const struct tally *tally = &tallies[rule->mnemonic];
        if (!tally->fully_known && !tally->undefined)
            fail_msg("%s was never confirmed in %u tries", ZydisMnemonicGetString(rule->mnemonic),
                     tally->tried);
    }
}

TEST(each_instruction_does_what_the_cpu_does)
{
    if (!__builtin_cpu_supports("avx"))
        skip();
    static struct tally tallies[ZYDIS_MNEMONIC_MAX_VALUE + 1];
    HW_AUTO(hw_emulator_free) struct hw_emulator *emu = NULL;
    assert_ok(hw_emulator_new(&emu));
    catch_traps();
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    for (unsigned i = 0; i < ENCODINGS; i++) {
        ZydisDisassembledInstruction insn;
        start = code + (pick(2) ? MID_PAGE : PAGE_END);
        random_encoding(start);
        if (ZYAN_FAILED(ZydisDecoderDecodeInstruction(&decoder, NULL, start, 15, &insn.info)))
            continue;
        struct tally *tally = &tallies[insn.info.mnemonic];
        bool has_many_forms = insn.info.meta.isa_ext == ZYDIS_ISA_EXT_BASE;
        if (tally->tried >= CASES_PER_MNEMONIC * (has_many_forms ? 5 : 1) ||
            (tally->undefined > 3 && !tally->compared))
            continue;
        ZydisDisassembleIntel(ZYDIS_MACHINE_MODE_LONG_64, 0, start, 15, &insn);
        tally->tried++;
        if (is_safe(&insn))
            try_instruction(emu, &insn, tally);
    }
    const struct hw_rule *tables[] = {hw_arithmetic_rules, hw_bit_rules,    hw_control_rules,
                                      hw_string_rules,     hw_lane_rules,   hw_shuffle_rules,
                                      hw_floating_rules,   hw_native_rules, hw_text_rules};
    HW_EACH_OF (rules, tables, HW_COUNT(tables))
        expect_coverage(*rules, tallies);
}

// Random bytes seldom hit the one form of a common instruction that has a fault, so these are
// dense: every opcode that the short cut takes, with and without REX, and the two with prefixes.
static void common_encoding(uint8_t *bytes)
{
    uint64_t random[2] = {next_random(&seed), pick(2) ? next_random(&seed) : 0};
    memcpy(bytes, random, sizeof random);
    if (pick(200) == 0) {
        const uint8_t endbr64[] = {0xf3, 0x0f, 0x1e, 0xfa},
                      canary[] = {0x64, 0x48 | 4 * pick(2), 0x8b, 4 | 8 * pick(8), 0x25, 0x28, 0, 0,
                                  0};
        if (pick(2))
            memcpy(bytes, endbr64, sizeof endbr64);
        else
            memcpy(bytes, canary, sizeof canary);
        return;
    }
    if (pick(3))
        *bytes++ = 0x40 + pick(16);
    if (pick(5) == 0)
        *bytes++ = 0x0f;
    else if (pick(3) == 0) // the groups, where ModRM chooses the instruction
        *bytes = (uint8_t[]){0x80, 0x81, 0x83, 0xc1, 0xc1, 0xc6, 0xc7, 0xf6, 0xf7, 0xff}[pick(10)];
    bytes[1] |= pick(3) ? 0 : 0xc0;
    bytes[2] %= pick(2) ? 256 : 65; // a count for a shift
}

static bool is_common(struct hw_emulator *emu, const ZydisDisassembledInstruction *insn)
{
    struct hw_cpu cpu = random_state(insn);
    struct hw_taken_branch branch;
    start_emulator(emu, &cpu, getpid());
    emu->steps_left = 1;
    emu->next_branch = &branch;
    hw_run_common(emu);
    return !emu->steps_left;
}

TEST(the_short_cut_does_what_the_cpu_does)
{
    if (!__builtin_cpu_supports("avx"))
        skip();
    HW_AUTO(hw_emulator_free) struct hw_emulator *emu = NULL;
    assert_ok(hw_emulator_new(&emu));
    catch_traps();
    start = code + MID_PAGE;
    struct tally tally = {0};
    for (unsigned i = 0; i < COMMON_ENCODINGS; i++) {
        ZydisDisassembledInstruction insn;
        common_encoding(start);
        if (ZYAN_SUCCESS(ZydisDisassembleIntel(ZYDIS_MACHINE_MODE_LONG_64, 0, start, 15, &insn)) &&
            is_common(emu, &insn))
            try_instruction(emu, &insn, &tally);
    }
    assert_int_equal(tally.undefined, 0);
    assert_in_range(tally.fully_known, COMMON_ENCODINGS / 6, COMMON_ENCODINGS);
}

// The flags that are known after some instructions.
static uint32_t known_flags(const char *bytes, size_t size, size_t steps, uint16_t sse_control)
{
    HW_AUTO(hw_emulator_free) struct hw_emulator *emu = NULL;
    assert_ok(hw_emulator_new(&emu));
    memcpy(code, bytes, size);
    start_emulator(
        emu, &(struct hw_cpu){.registers[HW_RIP] = (uint64_t)code, .sse_control = sse_control},
        getpid());
    assert_int_equal(hw_emulator_run(emu, steps, &(struct hw_taken_branch){0}).halt, HW_RUNNING);
    return ~emu->cpu.unknown_flags;
}

TEST(a_shift_by_one_tells_of_overflow)
{
    assert_true(known_flags("\x48\xd1\xe0", 3, 1, SSE_DEFAULT) & HW_OF);
    assert_false(known_flags("\x48\xd1\xe0\x48\xc1\xe0\x02", 7, 2, SSE_DEFAULT) & HW_OF);
}

TEST(only_the_rounding_mode_hides_ordinary_numbers)
{
    enum { INVALID_MASK = 0x80 };
    static const char add_and_compare[] = "\xf2\x0f\x58\xc1\x66\x0f\x2e\xc1";
    assert_true(known_flags(add_and_compare, 8, 2, SSE_DEFAULT | HW_FLUSHING) & HW_ZF);
    assert_true(known_flags(add_and_compare, 8, 2, SSE_DEFAULT - INVALID_MASK) & HW_ZF);
    assert_false(known_flags(add_and_compare, 8, 2, SSE_DEFAULT | HW_ROUNDING) & HW_ZF);
}

TEST(the_x87_status_is_known_until_x87_computes)
{
    assert_true(known_flags("\xdf\xe0\xa8\x3d", 4, 2, SSE_DEFAULT) & HW_ZF);
    assert_false(known_flags("\xd8\xd1\xdf\xe0\xa8\x3d", 6, 3, SSE_DEFAULT) & HW_ZF);
}

static int compare_words(const void *a, const void *b)
{
    return strcasecmp(*(char *const *)a, *(char *const *)b);
}

static size_t use_the_library(void)
{
    static const char words[] = "Each burst must get through the C library: its String functions, "
                                "which use vector instructions, and 1e3 or 3.25 as numbers";
    char text[4 * sizeof words], copy[sizeof text], *list[64], *rest;
    size_t count = 0, sum = snprintf(text, sizeof text, "%s %d %.3f %s", words, 42, 0.1, words);
    memset(copy, '-', sizeof copy);
    memmove(copy + 3, text, strnlen(text, 200));
    sum += strlen(strcat(strcpy(copy, words), words)) + strcspn(text, ".:") + strspn(text, "Eachb");
    sum += strstr(text, "vector") - strrchr(text, ',') + !memcmp(text, copy, 100);
    sum += !strncmp(text, copy, 150) + !memchr(text, '?', 90) + !memrchr(text, ':', 200);
    for (char *word = strtok_r(text, " ", &rest); word; word = strtok_r(NULL, " ", &rest))
        list[count++] = strdup(word);
    qsort(list, count, sizeof *list, compare_words);
    HW_EACH_OF (word, list, count) {
        sum += (size_t)sqrt(exp(fmin(strtod(*word, NULL), 9))) + !strchr(*word, 'e');
        free(*word);
    }
    return sum;
}

static uint64_t step(struct hw_emulator *emu, pid_t child)
{
    ptrace(PTRACE_SINGLESTEP, child, NULL, NULL);
    waitpid(child, NULL, 0);
    assert_true(hw_emulation_x86_64.start(emu, child));
    return emu->cpu.registers[HW_RIP];
}

// Here the emulator runs ahead once, and the CPU follows.
TEST(a_long_burst_takes_the_path_that_the_cpu_takes)
{
    enum { STEPS = 12000 };
    pid_t child = fork();
    if (!child) {
        static volatile size_t sum;
        sum = use_the_library(); // binds its symbols, and grows the heap
        ptrace(PTRACE_TRACEME, 0, NULL, NULL);
        for (raise(SIGSTOP);;)
            sum = sum + use_the_library();
    }
    waitpid(child, NULL, 0);
    ptrace(PTRACE_SETOPTIONS, child, NULL, PTRACE_O_EXITKILL);
    static struct hw_taken_branch branches[20 * STEPS];
    HW_AUTO(hw_emulator_free) struct hw_emulator *emu = NULL;
    assert_ok(hw_emulation_x86_64.create(&emu));
    uint64_t first = step(emu, child);
    hw_view_reset(&emu->view, child);
    size_t count = hw_emulator_run(emu, HW_COUNT(branches), branches).branches, next = 0;
    assert_int_equal(emu->halt, HW_RUNNING);
    for (uint64_t from = first, to, i = 0; i < STEPS; i++, from = to) {
        to = step(emu, child);
        if (i % 16 == 0 && from != to && from != branches[next].from) { // any place is a good start
            struct hw_taken_branch ahead[100];
            hw_view_reset(&emu->view, child);
            struct hw_run run = hw_emulator_run(emu, HW_COUNT(ahead), ahead);
            assert_int_equal(run.halt, HW_RUNNING);
            assert_true(!run.branches || ahead[0].to == branches[next].to);
        }
        if (from == branches[next].from && to == branches[next].to)
            next++;
        else
            assert_in_range(to, from, from + HW_LONGEST_INSTRUCTION);
    }
    assert_in_range(next, STEPS / 20, count - 1);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
}

int main(void)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT;
    code = mmap(NULL, 2 * HW_PAGE_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC, flags, -1, 0);
    data = mmap(NULL, DATA_SIZE, PROT_READ | PROT_WRITE, flags, -1, 0);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_long_burst_takes_the_path_that_the_cpu_takes),
        cmocka_unit_test(each_instruction_does_what_the_cpu_does),
        cmocka_unit_test(the_short_cut_does_what_the_cpu_does),
        cmocka_unit_test(the_x87_status_is_known_until_x87_computes),
        cmocka_unit_test(a_shift_by_one_tells_of_overflow),
        cmocka_unit_test(only_the_rounding_mode_hides_ordinary_numbers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#else

int main(void)
{
    return cmocka_run_group_tests((const struct CMUnitTest[]){}, NULL, NULL);
}

#endif
