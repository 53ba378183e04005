// GCC's AutoFDO file: tagged parts of 4-byte words and 8-byte counts. GCC ignores their lengths.
// Version 3 adds a summary, source files and time stamps; the last two may be left unknown.
#include "export/writers.h"

enum { WORD = 4, COUNT = 8, MAGIC = 0x67636461, INDIRECT_CALL_HISTOGRAM = 7 };
static const uint32_t SUMMARY = 0xa8000000, NAMES = 0xaa000000, FUNCTIONS = 0xac000000,
                      MODULES = 0xae000000;

// For each of these shares of the total, in millionths, the summary says which counts make it up.
static const uint32_t CUT_OFFS[] = {10000,  100000, 200000, 300000, 400000, 500000, 600000, 700000,
                                    800000, 900000, 950000, 990000, 999000, 999900, 999990, 999999};

static void put_word(struct hw_buf *out, uint64_t word)
{
    hw_buf_integer(out, word, WORD);
}

static void put_count(struct hw_buf *out, uint64_t count)
{
    hw_buf_integer(out, count, COUNT);
}

static void put_location(struct hw_buf *out, uint64_t location)
{
    put_word(out, location >> 32 << 16 | (uint16_t)location);
}

static hw_error *write_summary(const struct hw_tree *tree, struct hw_buf *out)
{
    HW_SCOPED(hw_vec_free) hw_u64_vec counts = {0};
    uint64_t total = 0, largest_head = 0;
    HW_EACH (count, &tree->counts)
        if (count->target == HW_NONE) {
            HW_TRY(hw_vec_push(&counts, count->count));
            hw_add(&total, count->count);
        }
    HW_EACH (instance, &tree->instances)
        largest_head = HW_MAX(largest_head, instance->head);
    HW_TRY(hw_sort_numbers(&counts));

    put_word(out, SUMMARY);
    put_count(out, total);
    put_count(out, counts.count ? *hw_vec_last(&counts) : 0);
    put_count(out, largest_head);
    put_count(out, counts.count);
    put_count(out, tree->roots.count);
    put_count(out, HW_COUNT(CUT_OFFS));
    uint64_t sum = 0, least = 0, taken = 0;
    HW_EACH_OF (cut_off, CUT_OFFS, HW_COUNT(CUT_OFFS)) {
        while (sum < (unsigned __int128)total * *cut_off / 1000000)
            hw_add(&sum, least = counts.at[counts.count - ++taken]);
        put_word(out, *cut_off);
        put_count(out, least);
        put_count(out, taken);
    }
    return NULL;
}

// The length is in bytes, and there is no padding: that was so only before GCC 12.
static void put_name(struct hw_buf *out, struct hw_string name, uint32_t version)
{
    put_word(out, name.size + 1);
    hw_buf_put(out, name.text, name.size + 1);
    if (version >= 3)
        put_word(out, UINT32_MAX); // its file
}

// Name 0 is empty, because GCC takes a target of 0 for none.
static void write_names(const struct hw_tree *tree, uint32_t version, struct hw_buf *out)
{
    put_word(out, NAMES);
    put_word(out, 0);
    if (version >= 3)
        put_word(out, 0); // files
    put_word(out, tree->names.items.count + 1);
    put_name(out, (struct hw_string){"", 0}, version);
    HW_EACH (name, &tree->names.items)
        put_name(out, *name, version);
}

static void write_instance(const struct hw_tree *tree, const struct hw_instance *instance,
                           struct hw_buf *out)
{
    const struct hw_location_count *counts = tree->counts.at + instance->counts.first;
    uint32_t locations = 0;
    HW_EACH_OF (count, counts, instance->counts.count)
        locations += count->target == HW_NONE;
    put_word(out, instance->name + 1);
    put_word(out, locations);
    put_word(out, instance->callees.count);
    for (uint32_t first = 0, end; first < instance->counts.count; first = end) {
        for (end = first + 1; end < instance->counts.count && counts[end].target != HW_NONE;)
            end++;
        put_location(out, counts[first].location);
        put_word(out, end - first - 1);
        put_count(out, counts[first].count);
        HW_EACH_OF (call, counts + first + 1, end - first - 1) {
            put_word(out, INDIRECT_CALL_HISTOGRAM);
            put_count(out, call->target + 1);
            put_count(out, call->count);
        }
    }
    HW_EACH_OF (id, tree->order.at + instance->callees.first, instance->callees.count) {
        put_location(out, tree->instances.at[*id].call);
        write_instance(tree, &tree->instances.at[*id], out);
    }
}

hw_error *hw_write_gcov(const struct hw_tree *tree, uint32_t version, struct hw_buf *out)
{
    put_word(out, MAGIC);
    put_word(out, version);
    put_word(out, 0);
    if (version >= 3)
        HW_TRY(write_summary(tree, out));
    write_names(tree, version, out);
    put_word(out, FUNCTIONS);
    put_word(out, 0);
    put_word(out, tree->roots.count);
    HW_EACH_OF (id, tree->order.at + tree->roots.first, tree->roots.count) {
        put_count(out, tree->instances.at[*id].head);
        if (version >= 3)
            put_count(out, 0); // when it first ran
        write_instance(tree, &tree->instances.at[*id], out);
    }
    put_word(out, MODULES);
    put_word(out, 0);
    put_word(out, 0);
    return NULL;
}
