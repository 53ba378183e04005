// Each thread goes round three steps, with blocks of a fixed size:
//
//   1. It draws a ticket, and reads the block of that number, while others read theirs.
//   2. When its turn comes, in the order of the tickets, it scans the block. That is a small part
//      of the work, and all that is shared belongs to the thread whose turn it is.
//   3. It counts the samples of its own earlier blocks that have become ready, in its own
//   aggregate.
//
// Blocks wait between steps 2 and 3 because the recorder copies one CPU's buffer after another, so
// a sample can precede the mapping that explains it. After the ends of two more such rounds nothing
// earlier can come. The turns are one sequential program, which no number of threads can change.
#include "trace/perf/records/threads.h"

#include <pthread.h>
#include <stdatomic.h>

enum {
    BLOCK_SIZE = 256 << 10,
    BYTES_PER_THREAD = 2 << 20, // less is not worth a thread
    MAX_STREAM_THREADS = 4,     // more would wait for the one that is reading
    SPINS = 1 << 15,            // a turn is shorter than a sleep
};

struct block {
    struct block *next;
    struct worker *owner;
    struct hw_batch batch;
    uint64_t round; // in which it ends
    size_t size;
    uint8_t *bytes; // after the headroom in `storage`
    uint8_t storage[];
};

struct worker {
    struct hw_aggregate aggregate;
    struct block *ready; // others add to it in their turns
    struct block *spare;
};

struct run {
    struct hw_scan_job *job;
    struct hw_data_section section;
    bool is_stored;
    struct worker *workers;

    pthread_mutex_t ticket_lock;
    uint64_t tickets;

    pthread_mutex_t turn_lock;
    pthread_cond_t turn_passed;
    _Atomic uint64_t turn;

    // These belong to the turn.
    struct block *waiting, **waiting_end; // oldest first
    size_t backlog;
    uint64_t scanned;
    struct hw_buf excess; // what was read of the next recording
    bool is_done;
    hw_error *error;
};

static void push(struct block **list, struct block *block)
{
    block->next = *list;
    *list = block;
}

static struct block *pop(struct block **list)
{
    struct block *block = *list;
    if (block)
        *list = block->next;
    return block;
}

static void free_blocks(struct block **list)
{
    for (struct block *block; (block = pop(list)); free(block)) {
        hw_vec_free(&block->batch.samples);
        hw_arena_free(&block->batch.arena);
    }
}

static hw_error *take_block(struct worker *worker, struct block **taken)
{
    struct block *block = pop(&worker->spare);
    if (!block) {
        block = HW_NEED(malloc(sizeof *block + HW_SCAN_HEADROOM + 64 + BLOCK_SIZE));
        *block = (struct block){.owner = worker};
        block->bytes = (uint8_t *)hw_align_up((uintptr_t)block->storage + HW_SCAN_HEADROOM, 64);
    }
    block->batch.samples.count = block->batch.arena_size = 0;
    hw_arena_reset(&block->batch.arena);
    *taken = block;
    return NULL;
}

static hw_error *read_block(struct run *run, uint64_t ticket, struct block *block)
{
    const struct hw_data_section *section = &run->section;
    uint64_t offset = HW_MIN(ticket * BLOCK_SIZE, section->size);
    block->size = HW_MIN(section->size - offset, BLOCK_SIZE);
    if (run->is_stored)
        return hw_input_read_at(section->input, section->offset + offset, block->bytes,
                                block->size);
    return hw_input_read(section->input, block->bytes, block->size, &block->size);
}

// A thread that brings an error draws a ticket too, to report it in its turn.
static uint64_t draw_and_read(struct run *run, struct block *block, hw_error **error)
{
    pthread_mutex_lock(&run->ticket_lock);
    uint64_t ticket = run->tickets++;
    if (!*error && !run->is_stored)
        *error = read_block(run, ticket, block);
    pthread_mutex_unlock(&run->ticket_lock);
    if (!*error && run->is_stored)
        *error = read_block(run, ticket, block);
    return ticket;
}

static void await_turn(struct run *run, uint64_t ticket)
{
    for (unsigned i = 0; i < SPINS; i++)
        if (atomic_load(&run->turn) == ticket)
            return;
    pthread_mutex_lock(&run->turn_lock);
    while (atomic_load(&run->turn) != ticket)
        pthread_cond_wait(&run->turn_passed, &run->turn_lock);
    pthread_mutex_unlock(&run->turn_lock);
}

static void pass_turn(struct run *run)
{
    pthread_mutex_lock(&run->turn_lock);
    atomic_fetch_add(&run->turn, 1);
    pthread_mutex_unlock(&run->turn_lock);
    pthread_cond_broadcast(&run->turn_passed);
}

static size_t weight_of(const struct block *block)
{
    const struct hw_batch *batch = &block->batch;
    return BLOCK_SIZE + batch->samples.count * sizeof *batch->samples.at + batch->arena_size;
}

static bool must_be_replayed(const struct run *run)
{
    return run->is_stored && run->job->scanner->recording->spaces.late_changes;
}

// How much may wait. A stored input can be replayed if that was too little.
static size_t backlog_limit(const struct run *run)
{
    size_t mebibytes = run->job->scanner->rounds ? 128 : 16;
    return (run->is_stored ? mebibytes : 4 * mebibytes) << 20;
}

static bool is_ready(const struct run *run, const struct block *block)
{
    const struct hw_scanner *scanner = run->job->scanner;
    return scanner->rounds >= block->round + 2 || run->backlog > backlog_limit(run) ||
           run->is_done || scanner->is_replay || must_be_replayed(run);
}

static hw_error *release_ready(struct run *run)
{
    while (run->waiting && is_ready(run, run->waiting)) {
        struct block *block = pop(&run->waiting);
        if (!run->waiting)
            run->waiting_end = &run->waiting;
        run->backlog -= weight_of(block);
        push(&block->owner->ready, block);
        if (must_be_replayed(run))
            block->batch.samples.count = 0;
        HW_TRY(hw_scan_resolve(run->job->scanner, &block->batch));
    }
    return NULL;
}

// Takes over `block`, also if it fails.
static hw_error *scan_block(struct run *run, struct block *block)
{
    struct hw_scan_job *job = run->job;
    struct hw_scanner *scanner = job->scanner;
    hw_error *error = hw_scan(scanner, block->bytes, block->size, &block->batch);
    run->scanned += block->size;
    run->is_done = block->size < BLOCK_SIZE || scanner->has_successor;
    if (scanner->has_successor) { // its first bytes may be in the headroom
        size_t excess = run->section.offset + run->scanned - scanner->stored.offset;
        hw_buf_put(&run->excess, block->bytes + block->size - excess, excess);
        run->scanned -= excess;
    }
    job->progress += block->size;
    hw_progress(job->env, "reading", job->progress, job->progress_total);
    if (error || block->batch.samples.count == 0) {
        push(&block->owner->spare, block);
    } else {
        block->round = scanner->rounds;
        push(run->waiting_end, block);
        run->waiting_end = &block->next;
        run->backlog += weight_of(block);
    }
    return error ? error : release_ready(run);
}

// Takes over `block`, which may be NULL if there is an `error`, and that too.
static void take_turn(struct run *run, struct block *block, hw_error *error)
{
    if (!error && run->excess.size)
        hw_buf_put(&run->excess, block->bytes, block->size);
    if (!error && !run->is_done)
        error = scan_block(run, block);
    else if (block)
        push(&block->owner->spare, block);
    if (run->error) {
        hw_error_free(error);
    } else if (error) {
        run->error = error;
        run->is_done = true;
    }
}

static hw_error *count_blocks(struct run *run, struct worker *worker, struct block *ready)
{
    hw_error *error = NULL;
    for (struct block *block; (block = pop(&ready)); push(&worker->spare, block))
        if (!error)
            error = hw_aggregate_add(&worker->aggregate, &run->job->aggregate_options,
                                     block->batch.samples.at, block->batch.samples.count);
    return error;
}

static hw_error *work(void *context, size_t index, HW_UNUSED unsigned thread)
{
    struct run *run = context;
    struct worker *worker = &run->workers[index];
    hw_error *error = NULL;
    for (bool is_done = false; !is_done;) {
        struct block *block = NULL;
        if (!error)
            error = take_block(worker, &block);
        await_turn(run, draw_and_read(run, block, &error));
        take_turn(run, block, error);
        struct block *ready = HW_TAKE(worker->ready);
        is_done = run->is_done;
        pass_turn(run);
        error = count_blocks(run, worker, ready);
    }
    free_blocks(&worker->spare);
    return error;
}

// Each thread has an aggregate of its own to build and merge, so the best number of them grows only
// with the square root of the input.
static size_t worker_count(const struct run *run)
{
    size_t most = hw_thread_count(run->job->env), count = 1;
    if (!run->is_stored)
        return HW_MIN(most, MAX_STREAM_THREADS);
    while (count < most && count * count * BYTES_PER_THREAD < run->section.size)
        count++;
    return count;
}

struct pairing {
    struct worker *workers;
    size_t distance;
};

static hw_error *merge_pair(void *context, size_t index, HW_UNUSED unsigned thread)
{
    const struct pairing *pairing = context;
    struct worker *first = &pairing->workers[index];
    return hw_aggregate_adopt(&first->aggregate, &first[pairing->distance].aggregate);
}

static hw_error *merge_aggregates(struct hw_scan_job *job, struct worker *workers, size_t count)
{
    while (count > 1) {
        struct pairing pairing = {workers, count - count / 2};
        HW_TRY(hw_parallel_for(job->env, count / 2, merge_pair, &pairing));
        count = pairing.distance;
    }
    return hw_aggregate_adopt(&job->scanner->recording->aggregate, &workers->aggregate);
}

hw_error *hw_scan_on_threads(struct hw_scan_job *job, struct hw_data_section section,
                             uint64_t *size)
{
    struct run run = {
        .job = job,
        .section = section,
        .is_stored = hw_input_is_stored(section.input),
        .ticket_lock = PTHREAD_MUTEX_INITIALIZER,
        .turn_lock = PTHREAD_MUTEX_INITIALIZER,
        .turn_passed = PTHREAD_COND_INITIALIZER,
        .waiting_end = &run.waiting,
    };
    size_t count = worker_count(&run);
    HW_AUTO(free) struct worker *workers = run.workers = HW_NEED(calloc(count, sizeof *workers));
    hw_error *error = hw_parallel_for(job->env, count, work, &run);
    if (run.error) {
        hw_error_free(error);
        error = run.error;
    }
    free_blocks(&run.waiting);
    if (!error)
        error = merge_aggregates(job, workers, count);
    if (!error && !run.is_stored)
        error = hw_buf_check(&run.excess)
                    ?: hw_input_unread(section.input, run.excess.data, run.excess.size);
    hw_buf_free(&run.excess);
    HW_EACH_OF (worker, workers, count)
        hw_aggregate_free(&worker->aggregate);
    *size = run.scanned;
    return error;
}
