#include "program/bat.h"

#include "base/cursor.h"
#include "base/sort.h"

enum { NOTE_TYPE = 1, NOTE_HEADER_SIZE = 20, SMALLEST_RECORD = 5 };

static const char NOTE_NAME[8] = "BOLT";

struct parser {
    const char *name;
    struct hw_cursor cursor;
    struct hw_bat *bat;
    uint64_t address; // carried through every record and entry
    uint64_t parent;
};

static hw_error *damaged(const struct parser *parser, const char *cause)
{
    return hw_fail(HW_ERR_FORMAT, "%s: " HW_BAT_SECTION " is damaged at offset 0x%zx: %s",
                   parser->name, parser->cursor.offset,
                   parser->cursor.failed ? "the data runs out" : cause);
}

// Reads how many items follow, each of which takes at least `least_size` bytes.
static hw_error *read_count(struct parser *parser, size_t least_size, uint32_t *count)
{
    uint64_t value = hw_cursor_uleb(&parser->cursor);
    *count = (uint32_t)value;
    if (parser->cursor.failed || value > hw_cursor_left(&parser->cursor) / least_size)
        return damaged(parser, "a count is larger than the data that follows");
    return NULL;
}

// The first `equal` entries have moved by `skew` only, so a mask of their kinds is all they need.
static hw_error *read_entries(struct parser *parser, struct hw_bat_fragment *fragment,
                              uint64_t skew, uint32_t block_count)
{
    struct hw_cursor *cursor = &parser->cursor;
    uint32_t equal;
    HW_TRY(read_count(parser, 1, &fragment->entry_count));
    HW_TRY(read_count(parser, 1, &equal));
    const uint8_t *mask = hw_cursor_bytes(cursor, (equal + 7) / 8);
    struct hw_bat_entry *entries =
        HW_NEED(hw_arena_new(&parser->bat->arena, struct hw_bat_entry, fragment->entry_count));
    fragment->entries = entries;
    uint64_t value = 0, block = 0, previous = 0;
    for (uint32_t i = 0; i < fragment->entry_count && mask; i++) {
        uint64_t offset = (parser->address += hw_cursor_uleb(cursor)) - fragment->address;
        value = i < equal ? (offset + skew) * 2 + (mask[i / 8] >> i % 8 & 1)
                          : value + (uint64_t)hw_cursor_sleb(cursor);
        entries[i] = (struct hw_bat_entry){(uint32_t)offset, (uint32_t)(value / 2), HW_NONE};
        if (value % 2 == 0) {
            entries[i].block_hash = hw_cursor_u64(cursor);
            entries[i].block = (uint32_t)(block += hw_cursor_uleb(cursor));
        }
        // BOLT lists a few instructions that lie below their fragment, at offsets that have
        // wrapped.
        if (cursor->failed || offset < previous || offset > UINT32_MAX || value > UINT32_MAX)
            return damaged(parser, "an offset is out of order or out of range");
        if (value % 2 == 0 && block >= block_count)
            return damaged(parser, "a block's number is past the end of its function");
        previous = offset;
    }
    return mask && equal <= fragment->entry_count
               ? NULL
               : damaged(parser, "the counts of entries disagree");
}

static hw_error *read_hot(struct parser *parser, struct hw_bat_fragment *fragment)
{
    fragment->hash = hw_cursor_u64(&parser->cursor);
    uint64_t block_count = hw_cursor_uleb(&parser->cursor), offset = 0;
    fragment->block_count = (uint32_t)HW_MIN(block_count, INT32_MAX);
    HW_TRY(read_count(parser, 1, &fragment->secondary_count));
    HW_TRY(read_entries(parser, fragment, 0, fragment->block_count));
    uint32_t *secondaries =
        HW_NEED(hw_arena_new(&parser->bat->arena, uint32_t, fragment->secondary_count));
    for (uint32_t i = 0; i < fragment->secondary_count; i++)
        secondaries[i] = (uint32_t)(offset += hw_cursor_uleb(&parser->cursor));
    fragment->secondaries = secondaries;
    return NULL;
}

static hw_error *read_cold(struct parser *parser, struct hw_bat_fragment *fragment)
{
    parser->parent += hw_cursor_uleb(&parser->cursor);
    if (parser->parent >= parser->bat->hot_count)
        return damaged(parser, "a cold fragment names a parent that does not exist");
    fragment->parent = (uint32_t)parser->parent;
    uint64_t skew = hw_cursor_uleb(&parser->cursor);
    return read_entries(parser, fragment, skew,
                        parser->bat->fragments.at[fragment->parent].block_count);
}

static hw_error *read_table(struct parser *parser, bool is_hot)
{
    uint32_t count;
    HW_TRY(read_count(parser, SMALLEST_RECORD, &count));
    for (uint32_t i = 0; i < count; i++) {
        parser->address += hw_cursor_uleb(&parser->cursor);
        struct hw_bat_fragment fragment = {.address = parser->address, .parent = HW_NONE};
        if (i > 0 && fragment.address < hw_vec_last(&parser->bat->fragments)->address)
            return damaged(parser, "the functions are out of order");
        HW_TRY(is_hot ? read_hot(parser, &fragment) : read_cold(parser, &fragment));
        HW_TRY(hw_vec_push(&parser->bat->fragments, fragment));
    }
    return NULL;
}

// Up to BOLT 17, all numbers have a fixed width. The fragments, hot or cold, are followed by the
// address of each cold one and of its parent.
static bool has_fixed_widths(struct hw_cursor cursor)
{
    for (uint32_t left = hw_cursor_u32(&cursor); left && !cursor.failed; left--) {
        hw_cursor_u64(&cursor);
        hw_cursor_bytes(&cursor, (size_t)8 * hw_cursor_u32(&cursor));
    }
    hw_cursor_bytes(&cursor, (size_t)16 * hw_cursor_u32(&cursor));
    return !cursor.failed && !hw_cursor_left(&cursor);
}

static hw_error *read_fixed_fragment(struct parser *parser)
{
    struct hw_cursor *cursor = &parser->cursor;
    uint64_t address = hw_cursor_u64(cursor);
    uint32_t count = hw_cursor_u32(cursor);
    struct hw_bat_entry *entries =
        HW_NEED(hw_arena_new(&parser->bat->arena, struct hw_bat_entry, count));
    HW_EACH_OF (entry, entries, count) {
        uint32_t output = hw_cursor_u32(cursor), input = hw_cursor_u32(cursor);
        *entry = (struct hw_bat_entry){output, input & INT32_MAX, input >> 31 ? HW_NONE : 0};
        if (entry != entries && output < entry[-1].output_offset)
            return damaged(parser, "an offset is out of order");
    }
    if (address < parser->address)
        return damaged(parser, "the functions are out of order");
    parser->address = address;
    return hw_vec_push(&parser->bat->fragments, {address, HW_NONE, count, entries});
}

static hw_error *read_fixed_table(struct parser *parser)
{
    struct hw_bat *bat = parser->bat;
    for (uint32_t left = hw_cursor_u32(&parser->cursor); left; left--)
        HW_TRY(read_fixed_fragment(parser));
    bat->hot_count = bat->fragments.count;
    bat->lacks_hashes = true;

    HW_SCOPED(hw_vec_free) HW_VEC(struct hw_bat_fragment) cold = {0};
    hw_cursor_u32(&parser->cursor);
    struct hw_cursor parents = parser->cursor;
    while (hw_cursor_left(&parser->cursor)) {
        uint32_t index = hw_bat_fragment_at(bat, hw_cursor_u64(&parser->cursor));
        if (index == HW_NONE ||
            (cold.count && hw_vec_last(&cold)->address >= bat->fragments.at[index].address))
            return damaged(parser, "a cold fragment does not exist, or is out of order");
        bat->fragments.at[index].parent = 0;
        HW_TRY(hw_vec_push(&cold, bat->fragments.at[index]));
        hw_cursor_u64(&parser->cursor);
    }
    bat->hot_count = 0;
    HW_EACH (fragment, &bat->fragments)
        if (fragment->parent == HW_NONE)
            bat->fragments.at[bat->hot_count++] = *fragment;
    bat->fragments.count = bat->hot_count;
    HW_EACH (fragment, &cold) {
        hw_cursor_u64(&parents);
        fragment->parent = hw_bat_fragment_at(bat, hw_cursor_u64(&parents));
        if (fragment->parent == HW_NONE)
            return damaged(parser, "a cold fragment names a parent that does not exist");
    }
    return hw_vec_append(&bat->fragments, cold.at, cold.count);
}

// BOLT 18 has today's two tables, but only an address, a parent and pairs of offsets in a record.
static bool is_of_bolt_18(struct hw_cursor cursor)
{
    for (int is_cold = 0; is_cold < 2; is_cold++)
        for (uint64_t left = hw_cursor_uleb(&cursor); left && !cursor.failed; left--) {
            for (int field = 0; field <= is_cold; field++)
                hw_cursor_uleb(&cursor);
            for (uint64_t pairs = hw_cursor_uleb(&cursor); pairs && !cursor.failed; pairs--) {
                hw_cursor_uleb(&cursor);
                hw_cursor_sleb(&cursor);
            }
        }
    return !cursor.failed && !hw_cursor_left(&cursor);
}

static hw_error *read_tables(struct parser *parser)
{
    HW_TRY(read_table(parser, true));
    parser->bat->hot_count = parser->bat->fragments.count;
    HW_TRY(read_table(parser, false));
    if (parser->cursor.failed || hw_cursor_left(&parser->cursor))
        return damaged(parser, "data follows the table");
    return NULL;
}

hw_error *hw_bat_parse(const char *name, const void *section, size_t size, struct hw_bat *bat)
{
    struct parser parser = {name, hw_cursor_over(section, size), bat};
    struct hw_cursor *cursor = &parser.cursor;
    uint32_t name_size = hw_cursor_u32(cursor), payload_size = hw_cursor_u32(cursor);
    uint32_t type = hw_cursor_u32(cursor);
    const uint8_t *note_name = hw_cursor_bytes(cursor, sizeof NOTE_NAME);
    if (!note_name || name_size != 5 || type != NOTE_TYPE || memcmp(note_name, NOTE_NAME, 5) != 0)
        return damaged(&parser, "it is not a translation table");
    *cursor = hw_cursor_take(cursor, payload_size);
    struct hw_cursor payload = *cursor;
    if (has_fixed_widths(payload))
        return read_fixed_table(&parser);
    hw_error *error = read_tables(&parser);
    if (!error || !is_of_bolt_18(payload))
        return error;
    hw_error_free(error);
    return hw_fail(HW_ERR_UNSUPPORTED,
                   "%s: " HW_BAT_SECTION " has the form that only BOLT 18 wrote; convert with "
                   "perf2bolt 18, or optimize with another version",
                   name);
}

hw_error *hw_bat_read(const struct hw_binary *binary, struct hw_bat *bat)
{
    const struct hw_section *section = hw_section_named(binary, HW_BAT_SECTION);
    return hw_bat_parse(binary->path, section->data, section->size, bat);
}

static bool is_branch(const struct hw_bat_entry *entry)
{
    return entry->block == HW_NONE;
}

static void write_entries(const struct hw_bat_fragment *fragment, uint32_t skew, uint64_t *address,
                          struct hw_buf *out)
{
    const struct hw_bat_entry *entries = fragment->entries;
    uint32_t equal = 0;
    while (equal < fragment->entry_count &&
           entries[equal].input_offset == entries[equal].output_offset + skew)
        equal++;
    hw_buf_uleb(out, fragment->entry_count);
    hw_buf_uleb(out, equal);
    for (uint32_t first = 0; first < equal; first += 8) {
        unsigned mask = 0;
        for (uint32_t i = first; i < HW_MIN(first + 8, equal); i++)
            mask |= (unsigned)is_branch(&entries[i]) << (i - first);
        hw_buf_integer(out, mask, 1);
    }
    int64_t value = 0;
    uint64_t block = 0;
    for (uint32_t i = 0; i < fragment->entry_count; i++) {
        int64_t new_value = (int64_t)entries[i].input_offset * 2 + is_branch(&entries[i]);
        hw_buf_uleb(out, fragment->address + entries[i].output_offset - *address);
        *address = fragment->address + entries[i].output_offset;
        if (i >= equal)
            hw_buf_sleb(out, new_value - value);
        value = new_value;
        if (!is_branch(&entries[i])) {
            hw_buf_integer(out, entries[i].block_hash, 8);
            hw_buf_uleb(out, entries[i].block - block);
            block = entries[i].block;
        }
    }
}

static void write_hot(const struct hw_bat_fragment *fragment, uint64_t *address, struct hw_buf *out)
{
    hw_buf_integer(out, fragment->hash, 8);
    hw_buf_uleb(out, fragment->block_count);
    hw_buf_uleb(out, fragment->secondary_count);
    write_entries(fragment, 0, address, out);
    for (uint32_t i = 0; i < fragment->secondary_count; i++)
        hw_buf_uleb(out, fragment->secondaries[i] - (i ? fragment->secondaries[i - 1] : 0));
}

static void write_payload(const struct hw_bat *bat, struct hw_buf *out)
{
    uint64_t address = 0, parent = 0;
    hw_buf_uleb(out, bat->hot_count);
    for (size_t i = 0; i <= bat->fragments.count; i++) {
        if (i == bat->hot_count)
            hw_buf_uleb(out, bat->fragments.count - bat->hot_count);
        if (i == bat->fragments.count)
            break;
        const struct hw_bat_fragment *fragment = &bat->fragments.at[i];
        hw_buf_uleb(out, fragment->address - address);
        address = fragment->address;
        if (i < bat->hot_count) {
            write_hot(fragment, &address, out);
            continue;
        }
        uint32_t skew = fragment->entry_count ? fragment->entries[0].input_offset : 0;
        hw_buf_uleb(out, fragment->parent - parent);
        parent = fragment->parent;
        hw_buf_uleb(out, skew);
        write_entries(fragment, skew, &address, out);
    }
}

void hw_bat_write(const struct hw_bat *bat, struct hw_buf *section)
{
    size_t start = section->size;
    hw_buf_integer(section, 5, 4);
    hw_buf_integer(section, 0, 4);
    hw_buf_integer(section, NOTE_TYPE, 4);
    hw_buf_put(section, NOTE_NAME, sizeof NOTE_NAME);
    write_payload(bat, section);
    uint32_t payload_size = (uint32_t)(section->size - start - NOTE_HEADER_SIZE);
    if (!section->failed)
        memcpy(section->data + start + 4, &payload_size, sizeof payload_size);
    hw_buf_fill(section, 0, -payload_size % 4);
}

void hw_bat_free(struct hw_bat *bat)
{
    hw_vec_free(&bat->fragments);
    hw_arena_free(&bat->arena);
    bat->hot_count = 0;
}

uint32_t hw_bat_fragment_at(const struct hw_bat *bat, uint64_t address)
{
    const struct hw_bat_fragment *all = bat->fragments.at;
    size_t rank = hw_rank(all, bat->hot_count, address, address);
    if ((rank == 0 || all[rank - 1].address != address) && bat->fragments.count)
        rank = bat->hot_count + hw_rank(all + bat->hot_count, bat->fragments.count - bat->hot_count,
                                        address, address);
    return rank && all[rank - 1].address == address ? (uint32_t)rank - 1 : HW_NONE;
}

static const struct hw_bat_entry *entry_before(const struct hw_bat_fragment *fragment,
                                               uint32_t offset)
{
    size_t rank = hw_rank(fragment->entries, fragment->entry_count, output_offset, offset);
    return rank ? &fragment->entries[rank - 1] : NULL;
}

uint32_t hw_bat_source(const struct hw_bat_fragment *fragment, uint32_t output_offset)
{
    const struct hw_bat_entry *entry = entry_before(fragment, output_offset);
    return entry ? entry->input_offset : output_offset;
}

uint32_t hw_bat_target(const struct hw_bat_fragment *fragment, uint32_t output_offset)
{
    const struct hw_bat_entry *entry = entry_before(fragment, output_offset);
    return entry ? entry->input_offset + (output_offset - entry->output_offset) : output_offset;
}
