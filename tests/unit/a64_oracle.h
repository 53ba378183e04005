// Runs instructions from made-up states in qemu, a batch at a time, and holds the AArch64 emulator
// to the results.
#pragma once

#include "a64_batch.h"
#include "unit.h"

#include <math.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>

static const uint64_t SIGNATURE = 0x007f000000000000; // where qemu puts one

static uint64_t seed = 1;
static struct hw_a64_emulator *emu;

// What the test knows of a trial, beside what the oracle does.
struct plan {
    unsigned length;    // in instructions
    bool hides;         // the emulator is not told some of the registers
    unsigned *compared; // counts the trials that both sides have run
};

static struct oracle {
    pid_t pid;
    int socket;
    unsigned vector_length;
    struct batch *batch;
    struct plan plans[BATCH_SIZE];
} oracle;

static uint64_t below(uint64_t limit)
{
    return next_random(&seed) % limit;
}

static uint64_t some_pointer(void)
{
    uint64_t pointer = DATA + DATA_SIZE / 2 - 256 + below(512);
    return below(4) ? pointer & ~15 : pointer;
}

static uint64_t some_integer(unsigned width)
{
    uint64_t any = next_random(&seed), sign = below(2) ? UINT64_MAX : 0;
    switch (below(5)) {
    case 0:
        return below(70) ^ sign;
    case 1:
        return ((uint64_t)1 << (width - 1) >> (below(2) ? 0 : width / 2)) - 2 + below(4);
    case 2:
        return any >> below(64) ^ sign;
    default:
        return any;
    }
}

static double some_number(void)
{
    static const double edges[] = {0,        1,        0x1p31,    0x1p32,    0x1p63,  0x1p64,
                                   0x1p-126, 0x1p-140, 0x1p-1022, 0x1p-1040, INFINITY};
    double magnitude = below(4)   ? (double)below(40) / (below(2) ? 4 : 7)
                       : below(2) ? edges[below(HW_COUNT(edges))]
                                  : (double)some_integer(64);
    return below(2) ? magnitude : -magnitude;
}

// Lanes of one kind.
static void fill(uint8_t *bytes, unsigned size)
{
    unsigned kind = below(7), lane_size = kind < 4 ? 1U << kind : kind == 4 ? 4 : 8;
    for (unsigned at = 0; at < size; at += lane_size) {
        union {
            uint64_t integer;
            float single;
            double wide;
        } value = {some_integer(8 * lane_size)};
        if (kind == 4)
            value.single = (float)some_number();
        else if (kind == 5)
            value.wide = some_number();
        memcpy(bytes + at, &value, lane_size);
    }
}

// Making up vectors is slow, so a state takes them from the data.
static void make_up_state(struct hw_a64_cpu *cpu, uint32_t word)
{
    *cpu = (struct hw_a64_cpu){
        .thread_pointer = oracle.batch->thread_pointer,
        .flags = below(16),
        .fpcr = below(4)   ? 0
                : below(2) ? 1 << 24
                           : below(32) << 22,
        .code_signature = SIGNATURE,
        .data_signature = SIGNATURE,
        .zero_block = oracle.batch->zero_block,
        .vector_length = oracle.vector_length,
    };
    HW_EACH_OF (x, cpu->x, 32)
        *x = below(8) ? some_integer(64) : some_pointer();
    HW_EACH_OF (vector, cpu->vectors, 32)
        memcpy(vector->bytes, oracle.batch->data + 16 * below(DATA_SIZE / 16 - 3), 64);
    HW_EACH_OF (predicate, cpu->predicates, 16)
        *predicate = next_random(&seed) >> (64 - oracle.vector_length);
    unsigned n = word >> 5 & 31, m = word >> 16 & 31;
    bool moves_memory = (word & 0x0a000000) == 0x08000000 || (word & 0x9e000000) == 0x84000000;
    if (moves_memory) {
        cpu->x[m] = below(2) ? below(64) - 32 : hw_load64(oracle.batch->data + DATA_SIZE / 2);
        cpu->x[n] = below(4) ? some_pointer() : DATA + DATA_SIZE / 2;
        cpu->x[n] |= below(8) ? 0 : below(256) << 56;
    } else if (!below(4)) {
        cpu->x[m] = cpu->x[n] + below(3) * below(40);
        cpu->vectors[m] = cpu->vectors[n];
        cpu->vectors[m].bytes[below(16)]++;
    }
}

// What the emulator is not told gets another value.
static void hide_some(struct hw_a64_cpu *cpu)
{
    for (unsigned i = 0; i < 32; i++) {
        if ((cpu->unknown[i] = !below(4)))
            cpu->x[i] = some_pointer();
        cpu->vectors[i].unknown = below(3) ? 0 : (uint64_t)0xf << below(oracle.vector_length);
        for (unsigned byte = 0; byte < 64; byte++)
            cpu->vectors[i].bytes[byte] ^= -(cpu->vectors[i].unknown >> byte & 1);
    }
    for (unsigned i = 0; i < 16; i++)
        if ((cpu->unknown_predicates[i] = !below(4)))
            cpu->predicates[i] = 0;
    if ((cpu->unknown_flags = below(2)))
        cpu->flags ^= 15;
    for (unsigned i = 0; i < 8; i++)
        hw_view_write(&emu->view, some_pointer(), &seed, 1 + below(8), UINT64_MAX);
}

static struct hw_taken_branch taken[SLOT_WORDS];

static struct hw_run emulate(const struct hw_a64_cpu *cpu, struct plan plan)
{
    emu->cpu = *cpu;
    hw_view_reset(&emu->view, getpid());
    if (plan.hides)
        hide_some(&emu->cpu);
    return hw_a64_emulator_run(emu, plan.length, taken);
}

static void expect(const struct trial *trial, const char *what, unsigned number, uint64_t ours,
                   uint64_t right)
{
    if (ours != right)
        fail_msg("after %08x, %s %u is %" PRIx64 " instead of %" PRIx64,
                 hw_load32((void *)trial->before.pc), what, number, ours, right);
}

static void compare_registers(const struct trial *trial)
{
    const struct hw_a64_cpu *ours = &emu->cpu, *right = &trial->after;
    expect(trial, "the pc", 0, ours->pc, right->pc);
    expect(trial, "FPCR", 0, ours->fpcr, right->fpcr);
    if (!ours->unknown_flags)
        expect(trial, "NZCV", 0, ours->flags, right->flags);
    for (unsigned i = 0; i < 32; i++) {
        if (!ours->unknown[i])
            expect(trial, "x", i, ours->x[i], right->x[i]);
        if (i < 16 && !ours->unknown_predicates[i])
            expect(trial, "p", i, ours->predicates[i], right->predicates[i]);
        const struct hw_a64_vector *vector = &ours->vectors[i];
        if (memcmp(vector->bytes, right->vectors[i].bytes, oracle.vector_length) == 0)
            continue;
        for (unsigned byte = 0; byte < oracle.vector_length; byte++)
            if (!(vector->unknown >> byte & 1))
                expect(trial, "vector byte", 100 * i + byte, vector->bytes[byte],
                       right->vectors[i].bytes[byte]);
    }
}

static void compare_memory(const struct trial *trial)
{
    for (unsigned at = 0; at < DATA_SIZE; at += 64) {
        uint8_t bytes[64];
        uint64_t unknown;
        assert_true(hw_view_read(&emu->view, DATA + at, bytes, 64, &unknown));
        if (memcmp(bytes, trial->data_after + at, 64) == 0)
            continue;
        for (unsigned i = 0; i < 64; i++)
            if (!(unknown >> i & 1))
                expect(trial, "memory byte", at + i, bytes[i], trial->data_after[at + i]);
    }
}

// The emulator need not foresee a misaligned access, or know every undefined instruction.
static void judge(const struct trial *trial, struct plan plan)
{
    uint64_t distance = trial->after.pc - trial->before.pc;
    if (distance < 4 * plan.length)
        return;
    struct hw_run run = emulate(&trial->before, plan);
    if (plan.hides && run.halt)
        return;
    expect(trial, "the halt", 0, run.halt, HW_RUNNING);
    compare_registers(trial);
    compare_memory(trial);
    if (distance != 4 * plan.length) {
        expect(trial, "the count of branches", 0, run.branches, 1);
        expect(trial, "the source", 0, taken->from, trial->before.pc + 4 * (plan.length - 1));
        expect(trial, "the target", 0, taken->to, trial->after.pc);
    }
    *plan.compared += !plan.hides;
}

static void renew_data(void)
{
    for (unsigned at = 0; at < DATA_SIZE; at += 16)
        fill(oracle.batch->data + at, 16);
    memcpy((void *)DATA, oracle.batch->data, DATA_SIZE);
}

static void ask_oracle(void)
{
    char byte = 0;
    memcpy(oracle.batch->code, (void *)CODE, sizeof oracle.batch->code);
    assert_int_equal(write(oracle.socket, &byte, 1), 1);
    assert_int_equal(read(oracle.socket, &byte, 1), 1);
}

static void finish_batch(void)
{
    ask_oracle();
    for (unsigned i = 0; i < oracle.batch->count; i++)
        judge(&oracle.batch->trials[i], oracle.plans[i]);
    oracle.batch->count = 0;
    renew_data();
}

// Sets up the next trial, without adding it to the batch.
static struct hw_a64_cpu *prepare(const uint32_t *words, unsigned length)
{
    uint32_t *slot = (uint32_t *)CODE + oracle.batch->count * SLOT_WORDS;
    for (unsigned i = 0; i < SLOT_WORDS; i++)
        slot[i] = i < length ? words[i] : below(1 << 16);
    struct hw_a64_cpu *cpu = &oracle.batch->trials[oracle.batch->count].before;
    make_up_state(cpu, words[0]);
    cpu->pc = (uintptr_t)slot;
    return cpu;
}

// What halts the emulator is not safe to run, and neither is a branch into some trial.
static enum hw_halt submit(struct plan plan)
{
    const struct hw_a64_cpu *cpu = &oracle.batch->trials[oracle.batch->count].before;
    struct hw_run run = emulate(cpu, (struct plan){plan.length});
    bool enters_trial = run.branches && run.pc % (4 * SLOT_WORDS) < 16;
    if (run.halt || (enters_trial && run.pc - CODE < sizeof oracle.batch->code))
        return run.halt;
    oracle.plans[oracle.batch->count++] = plan;
    if (oracle.batch->count == BATCH_SIZE)
        finish_batch();
    return HW_RUNNING;
}

static void start_oracle(unsigned vector_length)
{
    int memory = memfd_create("batch", 0), ends[2];
    assert_int_equal(ftruncate(memory, sizeof(struct batch)), 0);
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
    oracle = (struct oracle){.socket = ends[0], .vector_length = vector_length};
    oracle.batch = mmap(NULL, sizeof(struct batch), PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
    char cpu[80], descriptor[16];
    snprintf(cpu, sizeof cpu, "max,pauth-impdef=on,sme=off,sve-default-vector-length=%u",
             vector_length);
    snprintf(descriptor, sizeof descriptor, "%d", memory);
    const char *words[] = {"qemu-aarch64", "-seed", "1", "-cpu", cpu, STEPPER, descriptor, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
    assert_int_equal(posix_spawnp(&oracle.pid, *words, &actions, NULL, (char **)words, environ), 0);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    close(memory);
    assert_int_equal(read(oracle.socket, cpu, 1), 1);
    renew_data();
}

static int stop_oracle(HW_UNUSED void **state)
{
    close(oracle.socket);
    waitpid(oracle.pid, NULL, 0);
    return munmap(oracle.batch, sizeof(struct batch));
}
