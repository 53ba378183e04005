// The counters, and the way from them to fdata. Other threads and forks go on counting meanwhile,
// so a count is taken by subtracting it atomically, and ends up in exactly one report.
#include "rewrite/instrument/runtime/runtime.h"

#include <linux/time_types.h>

static const uint64_t SCATTER = 0x9e3779b97f4a7c15;

// Returns 0 if there is no room.
static uint32_t new_target(uint32_t from, uint32_t to)
{
    struct family *family = loaded(descriptor.family);
    uint64_t index = __atomic_add_fetch(&family->targets_used, 1, __ATOMIC_RELAXED);
    if (index >= descriptor.target_capacity) {
        __atomic_add_fetch(&family->transfers_lost, 1, __ATOMIC_RELAXED);
        return 0;
    }
    struct hw_target_count *target = (struct hw_target_count *)loaded(descriptor.targets) + index;
    target->from = from;
    target->to = to;
    return (uint32_t)index;
}

// It takes no lock, because a signal handler may come here too.
void count_target(uint32_t from, uintptr_t target)
{
    uintptr_t address = target - (uintptr_t)loaded(0);
    uint32_t to = address < descriptor.image_end ? (uint32_t)address : 0, fresh = 0;
    struct hw_target_count *targets = loaded(descriptor.targets);
    uint32_t *link = loaded(descriptor.buckets);
    link += ((uint64_t)from << 32 | to) * SCATTER >> (64 - descriptor.bucket_bits);
    for (;;) {
        uint32_t index = __atomic_load_n(link, __ATOMIC_ACQUIRE);
        if (index == 0) {
            fresh = fresh ?: new_target(from, to);
            if (!fresh)
                return;
            if (__atomic_compare_exchange_n(link, &index, fresh, false, __ATOMIC_RELEASE,
                                            __ATOMIC_ACQUIRE))
                index = fresh;
        }
        if (index >= descriptor.target_capacity) // a fork with fewer rights could write anything
            return;
        if (targets[index].from == from && targets[index].to == to) {
            count_one(&targets[index].counter, loaded(descriptor.owner));
            return;
        }
        link = &targets[index].next;
    }
}

static bool has_count(const struct hw_counter *counter)
{
    return __atomic_load_n(&counter->shared, __ATOMIC_RELAXED) +
               __atomic_load_n(&counter->own, __ATOMIC_RELAXED) >
           0;
}

// Only its owner writes to the own half, so the shared one makes up for that too.
static uint64_t take_count(struct hw_counter *counter)
{
    int64_t shared = __atomic_load_n(&counter->shared, __ATOMIC_ACQUIRE), own;
    do {
        own = __atomic_load_n(&counter->own, __ATOMIC_ACQUIRE);
        if (shared + own <= 0)
            return 0;
    } while (!__atomic_compare_exchange_n(&counter->shared, &shared, -own, true, __ATOMIC_ACQ_REL,
                                          __ATOMIC_ACQUIRE));
    return (uint64_t)(shared + own);
}

bool has_counts(void)
{
    const struct hw_counter *counters = loaded(descriptor.counters);
    const struct hw_target_count *targets = loaded(descriptor.targets);
    const struct family *family = loaded(descriptor.family);
    bool has_any = false;
    for (uint32_t i = 0; i < descriptor.edges.count; i++)
        has_any |= has_count(&counters[i]);
    for (uint32_t i = 1; i <= family->targets_used && i < descriptor.target_capacity; i++)
        has_any |= has_count(&targets[i].counter);
    return has_any;
}

// The last pair whose key is at most `key`; failing that, the first.
static uint32_t index_before(struct hw_pairs table, uint32_t key)
{
    const struct hw_pair *pairs = loaded(table.address);
    uint32_t first = 0;
    for (uint32_t count = table.count; count > 1; count -= count / 2)
        first += pairs[first + count / 2].key <= key ? count / 2 : 0;
    return first;
}

// The same pair, but failing that, zeros.
static struct hw_pair pair_before(struct hw_pairs table, uint32_t key)
{
    const struct hw_pair *pair = (struct hw_pair *)loaded(table.address) + index_before(table, key);
    return table.count && pair->key <= key ? *pair : (struct hw_pair){0};
}

static void put_place(struct text *text, uint32_t address)
{
    struct hw_pair func = pair_before(descriptor.funcs, address);
    text_puts(text, func.value ? "1 " : "0 ");
    text_puts(text, func.value ? loaded(func.value) : "[unknown]");
    text_puts(text, " ");
    text_number(text, func.value ? address - func.key : 0, 16);
    text_puts(text, " ");
}

static void put_line(struct text *text, uint32_t from, uint32_t to, uint64_t count)
{
    put_place(text, from);
    put_place(text, to);
    text_puts(text, "0 ");
    text_number(text, count, 10);
    text_puts(text, "\n");
}

// Readers pass over an edge that has both ends outside all functions.
void put_signature(struct text *text)
{
    text_puts(text, "0 [unknown] ");
    text_number(text, descriptor.id, 16);
    text_puts(text, " 0 [unknown] 0 0 0\n");
}

// `unexplained` lies beside the descriptor's arrivals. What is left of it came from outside.
static void explain_arrivals(int64_t *unexplained, uint32_t address, uint64_t count)
{
    const struct hw_pair *arrivals = loaded(descriptor.arrivals.address);
    uint32_t index = index_before(descriptor.arrivals, address);
    if (index < descriptor.arrivals.count && arrivals[index].key == address)
        unexplained[index] -= (int64_t)count;
}

static void take_targets(struct text *text, int64_t *unexplained)
{
    const struct family *family = loaded(descriptor.family);
    struct hw_target_count *targets = loaded(descriptor.targets);
    uint64_t used = __atomic_load_n(&family->targets_used, __ATOMIC_RELAXED);
    for (uint32_t i = 1; i <= used && i < descriptor.target_capacity; i++) {
        uint64_t count = take_count(&targets[i].counter);
        if (count == 0)
            continue;
        struct hw_pair label = pair_before(descriptor.labels, targets[i].to);
        uint32_t to = label.key == targets[i].to ? label.value : targets[i].to;
        put_line(text, targets[i].from, to, count);
        explain_arrivals(unexplained, to, count);
    }
}

static void take_edges(struct text *text, int64_t *unexplained)
{
    const struct hw_pair *edges = loaded(descriptor.edges.address);
    struct hw_counter *counters = loaded(descriptor.counters);
    for (uint32_t i = 0, end = descriptor.edges.count; i < end; i++) {
        uint64_t count = has_count(&counters[i]) && edges[i].key ? take_count(&counters[i]) : 0;
        if (count == 0)
            continue;
        put_line(text, edges[i].key, edges[i].value, count);
        // A direct transfer to the start of a function passes by its counter.
        if (pair_before(descriptor.funcs, edges[i].value).key != edges[i].value)
            explain_arrivals(unexplained, edges[i].value, count);
    }
}

// Arrivals are taken before the transfers that explain them, or those that other threads make in
// between would seem to come from outside. Transfers that are too many are owed to the next time.
static void take_all(struct text *text, int64_t *unexplained)
{
    const struct hw_pair *arrivals = loaded(descriptor.arrivals.address);
    struct hw_counter *counters = loaded(descriptor.counters);
    for (uint32_t i = 0; i < descriptor.arrivals.count; i++)
        unexplained[i] = (int64_t)take_count(&counters[arrivals[i].value]);
    take_targets(text, unexplained);
    take_edges(text, unexplained);
    for (uint32_t i = 0; i < descriptor.arrivals.count; i++)
        if (unexplained[i] > 0)
            put_line(text, 0, arrivals[i].key, (uint64_t)unexplained[i]);
        else if (unexplained[i] < 0)
            __atomic_add_fetch(&counters[arrivals[i].value].shared, unexplained[i],
                               __ATOMIC_RELAXED);
}

// Forks take turns, also if each has a file of its own. One that takes seconds has been killed.
void take_counts(struct text *text)
{
    enum { MOST_NAPS = 5000, NAP = 1000000 };
    struct family *family = loaded(descriptor.family);
    SCOPED(text_free) struct text memory = {0};
    int64_t *unexplained =
        (int64_t *)text_room(&memory, descriptor.arrivals.count * sizeof(int64_t));
    text->failed |= !unexplained;
    if (text->failed)
        return;
    for (int naps = 0;
         naps < MOST_NAPS && __atomic_exchange_n(&family->is_taking, true, __ATOMIC_ACQUIRE);
         naps++)
        SYS(nanosleep, (&(struct __kernel_timespec){0, NAP}));
    take_all(text, unexplained);
    __atomic_store_n(&family->is_taking, false, __ATOMIC_RELEASE);
}

struct line {
    const char *start;
    size_t size; // without the count
    uint64_t count;
};

// Returns the start of the next line. A backslash makes even a newline part of a name.
static const char *read_line(const char *at, const char *end, struct line *line, uint64_t *hash)
{
    *line = (struct line){at};
    for (; at < end && *at != '\n'; at++)
        at += *at == '\\' && at + 1 < end;
    const char *count = at;
    while (count > line->start && count[-1] != ' ')
        count--;
    line->size = (size_t)(count - line->start);
    for (; count < at; count++)
        line->count = line->count * 10 + (uint64_t)(*count - '0');
    *hash = 0;
    for (size_t i = 0; i < line->size; i++)
        *hash = *hash * 33 + (uint8_t)line->start[i];
    return at + 1;
}

static bool is_same_edge(const struct line *a, const struct line *b)
{
    size_t at = 0;
    while (a->size == b->size && at < a->size && a->start[at] == b->start[at])
        at++;
    return at == a->size && at == b->size;
}

void sum_lines(const struct text *lines, struct text *sum)
{
    size_t most = 1, count = 0;
    for (size_t at = 0; at < lines->size; at++)
        most += lines->data[at] == '\n';
    unsigned bits = 65 - (unsigned)__builtin_clzll(most);
    SCOPED(text_free) struct text memory = {0}; // fresh, and so zeroed
    struct line *distinct =
        (struct line *)text_room(&memory, most * sizeof *distinct + (sizeof(uint32_t) << bits));
    sum->failed |= lines->failed || !distinct;
    if (sum->failed)
        return;
    uint32_t *slots = (uint32_t *)(distinct + most); // an index plus one
    for (const char *at = lines->data, *end = at + lines->size; at < end;) {
        struct line *line = &distinct[count];
        uint64_t hash;
        at = read_line(at, end, line, &hash);
        size_t slot = hash * SCATTER >> (64 - bits);
        while (slots[slot] && !is_same_edge(&distinct[slots[slot] - 1], line))
            slot = (slot + 1) % ((size_t)1 << bits);
        if (slots[slot])
            distinct[slots[slot] - 1].count += line->count;
        else
            slots[slot] = (uint32_t)++count;
    }
    for (size_t i = 0; i < count; i++) {
        text_put(sum, distinct[i].start, distinct[i].size);
        text_number(sum, distinct[i].count, 10);
        text_puts(sum, "\n");
    }
}
