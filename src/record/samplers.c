#include "record/samplers.h"

#include "record/burst.h"
#include "record/hold.h"
#include "record/pace.h"
#include "record/ticker.h"
#include "record/vvar.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>

// A thread runs on for a random time before it is stopped, in nanoseconds. That keeps bursts out of
// step with the program's own rhythm, and away from the place where it last woke up.
enum { LEAST_DELAY = 20000, DELAY_SPREAD = 130000 };

enum { MOST_SYSCALLS = 16 }; // in a burst

enum { FREE = 0, QUIT = -1 };

struct sampler {
    struct hw_samplers *pool;
    pthread_t keeper;
    sem_t wake;
    _Atomic pid_t request; // a thread, FREE or QUIT
    pid_t process;         // of that thread
    uint64_t period;       // the CPU time that its burst stands for
    unsigned seed;
    struct hw_emulator *emulator; // made on first use: most samplers never get work
    struct hw_vvar vvar;
    struct hw_taken_branch *branches;
    struct hw_record_tally counts;
    hw_error *error;
};

struct hw_samplers {
    const struct hw_emulation *emulation;
    struct hw_writer *writer;
    unsigned burst, count, started;
    uint64_t dropped;
    struct hw_pace pace;
    struct hw_coverage coverage;
    struct sampler at[];
};

static hw_error *equip(struct sampler *sampler)
{
    const struct hw_emulation *emulation = sampler->pool->emulation;
    HW_TRY(emulation->create(&sampler->emulator));
    struct hw_view *view = emulation->view(sampler->emulator);
    view->read_hidden = hw_vvar_read;
    view->context = &sampler->vvar;
    return NULL;
}

// A burst goes on after a system call, or else code would count less the sooner it follows one.
// The thread catches up and makes the call itself. Returns how many calls that were.
static unsigned emulate(struct sampler *sampler, struct hw_tracer *tracer, struct hw_burst *burst,
                        enum hw_halt *halt)
{
    const struct hw_emulation *emulation = sampler->pool->emulation;
    for (unsigned calls = 0;; calls++) {
        hw_view_reset(emulation->view(sampler->emulator), tracer->tid);
        struct hw_run run = hw_burst_run(burst, emulation, sampler->emulator);
        *halt = run.halt;
        if (run.halt != HW_HALT_SYSCALL || calls == MOST_SYSCALLS ||
            !hw_hold_after_syscall(tracer, run.pc) ||
            !emulation->start(sampler->emulator, tracer->tid))
            return calls;
    }
}

static enum hw_miss sample(struct sampler *sampler, struct hw_tracer *tracer, pid_t tid)
{
    struct hw_samplers *pool = sampler->pool;
    struct hw_burst burst = hw_burst_begin(pool->burst, &pool->coverage, sampler->branches);
    enum hw_miss miss = hw_hold(tracer, tid, LEAST_DELAY + rand_r(&sampler->seed) % DELAY_SPREAD);
    if (!miss && !pool->emulation->start(sampler->emulator, tid))
        miss = HW_MISS_FOREIGN;
    if (miss) {
        hw_release(tracer);
        return miss;
    }
    struct hw_stamp stamp = {sampler->process, tid, hw_time(CLOCK_MONOTONIC)};
    uint64_t start = hw_time(CLOCK_THREAD_CPUTIME_ID);
    enum hw_halt halt;
    unsigned calls = emulate(sampler, tracer, &burst, &halt);
    hw_release(tracer);
    hw_pace_note_burst(&pool->pace,
                       hw_time(CLOCK_THREAD_CPUTIME_ID) - start + calls * HW_SYSCALL_COST,
                       hw_coverage_is_sparse(&pool->coverage));
    sampler->counts.bursts[halt]++;
    sampler->counts.branches += burst.count;
    hw_writer_add_burst(pool->writer, stamp, sampler->period, sampler->branches, burst.count);
    return HW_MISS_NONE;
}

// Serves requests until it is told to quit, or has to end in order to detach.
static void *serve(void *argument)
{
    struct sampler *sampler = argument;
    struct hw_tracer tracer;
    if ((sampler->error = hw_tracer_open(&tracer, sampler->pool->emulation)))
        return NULL;
    while (TEMP_FAILURE_RETRY(sem_wait(&sampler->wake)) == 0 && sampler->request != QUIT) {
        if (!sampler->emulator && (sampler->error = equip(sampler)))
            break;
        enum hw_miss miss = sample(sampler, &tracer, sampler->request);
        sampler->counts.misses[miss] += miss != HW_MISS_NONE;
        if (miss == HW_MISS_IDLE)
            hw_pace_note_miss(&sampler->pool->pace);
        if (tracer.is_attached)
            break;
        sampler->request = FREE;
    }
    hw_tracer_close(&tracer);
    return NULL;
}

static void *keep_serving(void *argument)
{
    struct sampler *sampler = argument;
    for (;;) {
        pthread_t server;
        if ((errno = pthread_create(&server, NULL, serve, sampler)))
            sampler->error = hw_fail_errno("cannot start a thread");
        else
            pthread_join(server, NULL);
        if (sampler->error || sampler->request == QUIT)
            break;
        sampler->request = FREE;
    }
    sampler->request = QUIT;
    return NULL;
}

hw_error *hw_samplers_start(unsigned count, const struct hw_emulation *emulation,
                            const struct hw_record_options *options, struct hw_writer *writer,
                            struct hw_samplers **samplers)
{
    HW_AUTO(hw_samplers_free) struct hw_samplers *pool = NULL;
    pool = HW_NEED(calloc(1, sizeof *pool + count * sizeof *pool->at));
    pool->emulation = emulation;
    pool->writer = writer;
    pool->burst = options->burst ?: options->rate ? HW_USUAL_BURST : 0;
    pool->count = count;
    hw_pace_init(&pool->pace, hw_tick_period(options), options->rate);
    HW_EACH_OF (sampler, pool->at, count) {
        sampler->pool = pool;
        sampler->seed = (unsigned)hw_time(CLOCK_MONOTONIC);
        sampler->branches =
            HW_NEED(calloc(pool->burst ?: HW_LONGEST_FREE_BURST, sizeof *sampler->branches));
        sem_init(&sampler->wake, false, 0);
        if ((errno = pthread_create(&sampler->keeper, NULL, keep_serving, sampler)))
            return hw_fail_errno("cannot start a thread");
        pool->started++;
    }
    *samplers = HW_TAKE(pool);
    return NULL;
}

// The first that is free, whose caches are the warmest. NULL also if one has the thread already.
static struct sampler *choose_sampler(struct hw_samplers *samplers, pid_t tid)
{
    struct sampler *chosen = NULL;
    HW_EACH_OF (sampler, samplers->at, samplers->count) {
        pid_t request = sampler->request;
        if (request == tid)
            return NULL;
        if (request == FREE && !chosen)
            chosen = sampler;
    }
    return chosen;
}

void hw_samplers_request(struct hw_samplers *samplers, pid_t pid, pid_t tid)
{
    uint64_t period = hw_pace_tick(&samplers->pace);
    if (!period)
        return;
    struct sampler *chosen = choose_sampler(samplers, tid);
    if (!chosen || !atomic_compare_exchange_strong(&chosen->request, &(pid_t){FREE}, tid)) {
        samplers->dropped++;
        hw_pace_note_miss(&samplers->pace);
        return;
    }
    chosen->process = pid;
    chosen->period = period;
    sem_post(&chosen->wake);
}

void hw_samplers_note_time(struct hw_samplers *samplers, uint64_t cpu_time)
{
    hw_pace_note_time(&samplers->pace, cpu_time);
}

void hw_samplers_wait(struct hw_samplers *samplers)
{
    HW_EACH_OF (sampler, samplers->at, samplers->started)
        while (sampler->request > FREE)
            usleep(100);
}

static void stop_threads(struct hw_samplers *samplers)
{
    hw_samplers_wait(samplers);
    HW_EACH_OF (sampler, samplers->at, samplers->started) {
        sampler->request = QUIT;
        sem_post(&sampler->wake);
        pthread_join(sampler->keeper, NULL);
    }
    samplers->started = 0;
}

hw_error *hw_samplers_finish(struct hw_samplers *samplers, struct hw_record_tally *counts)
{
    stop_threads(samplers);
    counts->misses[HW_MISS_BUSY] += samplers->dropped;
    HW_EACH_OF (sampler, samplers->at, samplers->count) {
        HW_TRY(HW_TAKE(sampler->error));
        counts->branches += sampler->counts.branches;
        for (unsigned i = 0; i < HW_HALT_COUNT; i++)
            counts->bursts[i] += sampler->counts.bursts[i];
        for (unsigned i = 0; i < HW_MISS_COUNT; i++)
            counts->misses[i] += sampler->counts.misses[i];
    }
    return NULL;
}

void hw_samplers_free(struct hw_samplers *samplers)
{
    if (!samplers)
        return;
    stop_threads(samplers);
    HW_EACH_OF (sampler, samplers->at, samplers->count) {
        samplers->emulation->destroy(sampler->emulator);
        hw_vvar_free(&sampler->vvar);
        free(sampler->branches);
        hw_error_free(sampler->error);
    }
    free(samplers);
}
