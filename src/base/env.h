// What the library borrows from its caller: threads, and somewhere to say things. A zeroed
// environment uses one thread and is silent.
#pragma once

#include "base/error.h"

struct hw_env {
    unsigned threads; // from hw_choose_threads()
    void *user;       // passed to the callbacks, each of which may be NULL

    // Something that the user should know, though the work goes on.
    void (*warn)(void *user, const char *message);
    // What would help against the last warning; see base/remedy.h.
    void (*hint)(void *user, unsigned remedies);
    // `total` is 0 if it is unknown; `done` is then bytes. Any thread may call this, but never two
    // at once.
    void (*progress)(void *user, const char *what, uint64_t done, uint64_t total);
    // A stage of the work has ended.
    void (*stage_done)(void *user, const char *stage);
};

HW_PRINTF(2) void hw_warn(const struct hw_env *env, const char *format, ...);
void hw_progress(const struct hw_env *env, const char *what, uint64_t done, uint64_t total);
void hw_stage_done(const struct hw_env *env, const char *stage);

enum { HW_MAX_THREADS = 256 };

// `wanted` within the limit, or for 0, the cores that the process may use now. That can change
// while it runs, so it is asked only once for an environment.
unsigned hw_choose_threads(uint64_t wanted);

static inline unsigned hw_thread_count(const struct hw_env *env)
{
    return HW_MAX(env->threads, 1);
}

// For the struct that holds one worker's state, so that two workers never write to one cache line.
#define HW_OWN_CACHE_LINES __attribute__((aligned(64)))

// A zeroed array with one such struct for each thread, to be freed; or NULL.
void *hw_new_workers(const struct hw_env *env, size_t worker_size);

// `worker` is below hw_thread_count(), and no two calls with one `worker` overlap.
typedef hw_error *hw_task(void *context, size_t index, unsigned worker);

// Runs `task` for each index below `count`, starting them in rising order. Returns the error of the
// lowest index that failed, so that the outcome does not depend on the number of threads.
hw_error *hw_parallel_for(const struct hw_env *env, size_t count, hw_task *task, void *context);

// The same for small tasks, such as one for each function. A thread takes several in a row, because
// their data lies side by side. So no task may wait for another.
hw_error *hw_parallel_for_many(const struct hw_env *env, size_t count, hw_task *task,
                               void *context);

typedef hw_error *hw_chore(void *context);

// Runs two different pieces of work, at the same time if there are threads for that. If both fail,
// the error is the first's.
hw_error *hw_side_by_side(const struct hw_env *env, hw_chore *first, hw_chore *second,
                          void *context);
