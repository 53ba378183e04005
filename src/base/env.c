#include "base/env.h"

#include <pthread.h>
#include <sched.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>

void hw_warn(const struct hw_env *env, const char *format, ...)
{
    if (!env->warn)
        return;
    va_list args;
    va_start(args, format);
    char *message;
    if (vasprintf(&message, format, args) >= 0) {
        env->warn(env->user, message);
        free(message);
    }
    va_end(args);
}

void hw_progress(const struct hw_env *env, const char *what, uint64_t done, uint64_t total)
{
    if (env->progress)
        env->progress(env->user, what, done, total);
}

void hw_stage_done(const struct hw_env *env, const char *stage)
{
    if (env->stage_done)
        env->stage_done(env->user, stage);
}

unsigned hw_choose_threads(uint64_t wanted)
{
    cpu_set_t cores;
    if (wanted == 0)
        wanted = sched_getaffinity(0, sizeof cores, &cores) ? 1 : (uint64_t)CPU_COUNT(&cores);
    return (unsigned)HW_MIN(wanted, HW_MAX_THREADS);
}

void *hw_new_workers(const struct hw_env *env, size_t worker_size)
{
    size_t size = hw_align_up(hw_thread_count(env) * worker_size, 64);
    void *workers = aligned_alloc(64, size);
    return workers ? memset(workers, 0, size) : NULL;
}

struct loop {
    hw_task *task;
    void *context;
    size_t count, step;
    atomic_size_t next;
};

struct worker {
    struct loop *loop;
    unsigned id;
    pthread_t thread;
    hw_error *error;
    size_t failed_index;
};

static void *work(void *argument)
{
    struct worker *worker = argument;
    struct loop *loop = worker->loop;
    for (size_t first; (first = atomic_fetch_add(&loop->next, loop->step)) < loop->count;) {
        for (size_t index = first; index < HW_MIN(first + loop->step, loop->count); index++) {
            hw_error *error = loop->task(loop->context, index, worker->id);
            if (error) {
                worker->error = error;
                worker->failed_index = index;
                atomic_store(&loop->next, loop->count);
                return NULL;
            }
        }
    }
    return NULL;
}

static hw_error *keep_first_error(struct worker *workers, unsigned count)
{
    struct worker *first = workers;
    for (struct worker *other = workers + 1; other < workers + count; other++) {
        if (other->error && (!first->error || other->failed_index < first->failed_index)) {
            hw_error_free(first->error);
            first = other;
        } else {
            hw_error_free(other->error);
        }
    }
    return first->error;
}

static hw_error *run(const struct hw_env *env, struct loop *loop)
{
    struct worker workers[HW_MAX_THREADS];
    size_t wanted = hw_thread_count(env);
    unsigned started = 1;
    workers[0] = (struct worker){.loop = loop};
    for (; started < HW_MIN(wanted, loop->count); started++) {
        workers[started] = (struct worker){.loop = loop, .id = started};
        if (pthread_create(&workers[started].thread, NULL, work, &workers[started]) != 0)
            break; // those that did start share the work
    }
    work(&workers[0]);
    for (unsigned i = 1; i < started; i++)
        pthread_join(workers[i].thread, NULL);
    return keep_first_error(workers, started);
}

hw_error *hw_parallel_for(const struct hw_env *env, size_t count, hw_task *task, void *context)
{
    return run(env, &(struct loop){task, context, count, 1});
}

hw_error *hw_parallel_for_many(const struct hw_env *env, size_t count, hw_task *task, void *context)
{
    enum { SHARES_PER_THREAD = 128 };
    size_t step = count / ((size_t)hw_thread_count(env) * SHARES_PER_THREAD) + 1;
    return run(env, &(struct loop){task, context, count, step});
}

struct pair {
    hw_chore *chores[2];
    void *context;
};

static hw_error *do_chore(void *context, size_t index, HW_UNUSED unsigned worker)
{
    const struct pair *pair = context;
    return pair->chores[index](pair->context);
}

hw_error *hw_side_by_side(const struct hw_env *env, hw_chore *first, hw_chore *second,
                          void *context)
{
    return hw_parallel_for(env, 2, do_chore, &(struct pair){{first, second}, context});
}
