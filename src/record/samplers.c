#include "record/samplers.h"

#include "record/burst.h"
#include "record/hold.h"
#include "record/pace.h"
#include "record/ticker.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>

// A thread runs on for a random time before it is stopped, in nanoseconds. That keeps bursts out of
// step with the program's own rhythm, and away from the place where it last woke up.
enum { LEAST_DELAY = 20000, DELAY_SPREAD = 130000 };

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
    struct hw_taken_branch *branches;
    struct hw_record_tally counts;
    hw_error *error;
};

struct hw_samplers {
    struct hw_writer *writer;
    unsigned burst, count, started;
    uint64_t dropped;
    struct hw_pace pace;
    struct hw_coverage coverage;
    struct sampler at[];
};

static void sample(struct sampler *sampler, struct hw_tracer *tracer, pid_t tid)
{
    struct hw_samplers *pool = sampler->pool;
    struct hw_cpu cpu;
    hw_emulator_prepare(sampler->emulator, sampler->process, tid);
    enum hw_miss miss =
        hw_hold(tracer, tid, LEAST_DELAY + rand_r(&sampler->seed) % DELAY_SPREAD, &cpu);
    if (miss) {
        hw_release(tracer);
        sampler->counts.misses[miss]++;
        return;
    }
    struct hw_stamp stamp = {sampler->process, tid, hw_monotonic_time()};
    hw_emulator_start(sampler->emulator, &cpu, tid);
    size_t count = hw_burst_run(sampler->emulator, pool->burst, &pool->coverage, sampler->branches);
    hw_release(tracer);
    hw_pace_note_burst(&pool->pace, hw_monotonic_time() - stamp.time, count,
                       hw_coverage_is_thin(&pool->coverage));
    if (!hw_emulator_confirm(sampler->emulator)) {
        sampler->counts.misses[HW_MISS_CHANGED]++;
        return;
    }
    sampler->counts.bursts[sampler->emulator->halt]++;
    sampler->counts.branches += count;
    hw_writer_add_burst(pool->writer, stamp, sampler->period, sampler->branches, count);
}

// Serves requests until it is told to quit, or has to end in order to detach.
static void *serve(void *argument)
{
    struct sampler *sampler = argument;
    struct hw_tracer tracer;
    if ((sampler->error = hw_tracer_open(&tracer)))
        return NULL;
    while (TEMP_FAILURE_RETRY(sem_wait(&sampler->wake)) == 0 && sampler->request != QUIT) {
        if (!sampler->emulator && (sampler->error = hw_emulator_new(&sampler->emulator)))
            break;
        sample(sampler, &tracer, sampler->request);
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

hw_error *hw_samplers_start(unsigned count, const struct hw_record_options *options,
                            struct hw_writer *writer, struct hw_samplers **samplers)
{
    HW_AUTO(hw_samplers_free) struct hw_samplers *pool = NULL;
    pool = HW_NEED(calloc(1, sizeof *pool + count * sizeof *pool->at));
    pool->writer = writer;
    pool->burst = options->burst ?: options->rate ? HW_USUAL_BURST : 0;
    pool->count = count;
    hw_pace_init(&pool->pace, hw_tick_period(options), options->rate);
    HW_EACH_OF (sampler, pool->at, count) {
        sampler->pool = pool;
        sampler->seed = (unsigned)hw_monotonic_time();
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

// The first free sampler gets the work: its caches are the warmest.
void hw_samplers_request(struct hw_samplers *samplers, pid_t pid, pid_t tid)
{
    struct sampler *chosen = NULL;
    uint64_t period = hw_pace_tick(&samplers->pace);
    if (!period)
        return;
    HW_EACH_OF (sampler, samplers->at, samplers->count) {
        pid_t request = sampler->request;
        if (request == tid)
            return;
        if (request == FREE && !chosen)
            chosen = sampler;
    }
    if (!chosen || !atomic_compare_exchange_strong(&chosen->request, &(pid_t){FREE}, tid)) {
        samplers->dropped++;
        return;
    }
    chosen->process = pid;
    chosen->period = period;
    sem_post(&chosen->wake);
}

void hw_samplers_settle(struct hw_samplers *samplers)
{
    HW_EACH_OF (sampler, samplers->at, samplers->started)
        while (sampler->request > FREE)
            usleep(100);
}

static void stop_threads(struct hw_samplers *samplers)
{
    hw_samplers_settle(samplers);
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
        hw_emulator_free(sampler->emulator);
        free(sampler->branches);
        hw_error_free(sampler->error);
    }
    free(samplers);
}
