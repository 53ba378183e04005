#include "base/parts.h"

#include "base/output.h"

#include <pthread.h>

enum { WRITE_BEHIND_SIZE = 3 << 20 };

struct worker {
    struct hw_buf part;
} HW_OWN_CACHE_LINES;

struct assembly {
    struct hw_buf *text;
    size_t count, per_part;
    hw_part_writer *write;
    void *context;
    struct worker *workers;

    size_t turn;   // the part that is next
    size_t unsent; // bytes that the disk has not been told of
    pthread_mutex_t lock;
    pthread_cond_t turn_passed;
};

static hw_error *append(struct hw_buf *text, const struct hw_buf *part)
{
    HW_TRY(hw_buf_check(part));
    if (text->drain)
        return hw_output_write(text->drain, part->data, part->size);
    hw_buf_put(text, part->data, part->size);
    return hw_buf_check(text);
}

// Parts start in rising order, so the one whose turn it is has always been started.
static hw_error *put_part(void *context, size_t index, unsigned worker_id)
{
    struct assembly *assembly = context;
    struct hw_buf *part = &assembly->workers[worker_id].part;
    size_t first = index * assembly->per_part,
           end = HW_MIN(first + assembly->per_part, assembly->count);
    part->size = 0;
    hw_error *error = assembly->write(assembly->context, first, end, part);

    pthread_mutex_lock(&assembly->lock);
    while (assembly->turn != index)
        pthread_cond_wait(&assembly->turn_passed, &assembly->lock);
    if (!error)
        error = append(assembly->text, part);
    assembly->turn++;
    assembly->unsent += part->size;
    bool sends = assembly->text->drain && assembly->unsent >= WRITE_BEHIND_SIZE;
    if (sends)
        assembly->unsent = 0;
    pthread_mutex_unlock(&assembly->lock);
    pthread_cond_broadcast(&assembly->turn_passed);
    if (sends)
        hw_output_write_behind(assembly->text->drain);
    return error;
}

hw_error *hw_put_parts(struct hw_buf *text, const struct hw_env *env, size_t count, size_t per_part,
                       hw_part_writer *write, void *context)
{
    if (text->drain) { // what comes before the parts
        HW_TRY(append(text, text));
        text->size = 0;
    }
    HW_AUTO(free) struct worker *workers = HW_NEED(hw_new_workers(env, sizeof *workers));
    struct assembly assembly = {
        .text = text,
        .count = count,
        .per_part = per_part,
        .write = write,
        .context = context,
        .workers = workers,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .turn_passed = PTHREAD_COND_INITIALIZER,
    };
    hw_error *error = hw_parallel_for(env, (count + per_part - 1) / per_part, put_part, &assembly);
    for (unsigned i = 0; i < hw_thread_count(env); i++)
        hw_buf_free(&workers[i].part);
    return error;
}
