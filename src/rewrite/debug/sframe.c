// .sframe, by which the kernel and profilers walk stacks. It is written anew: the old functions and
// their rows, and then those of the copies, which keeps it sorted.
#include "base/sort.h"
#include "rewrite/debug/update.h"

enum {
    MAGIC = 0xdee2,
    LAST_VERSION = 3,
    STARTS_ARE_PC_RELATIVE = 0x04, // among the flags; else they count from the section
    ROW_SIZE_MASK = 0x0f,          // in a function's info: the logarithm of its offsets' size
    ROWS_REPEAT = 0x10,            // likewise, as in a PLT
};

struct header {
    uint16_t magic;
    uint8_t version, flags, abi, fixed_offsets[2], extra_size;
    uint32_t func_count, row_count, rows_size, funcs_offset, rows_offset;
};

struct func {
    uint64_t address;
    uint32_t size, rows_offset, row_count;
    uint8_t info[4]; // as many as the version has
};

struct row {
    uint32_t offset;
    const uint8_t *rule;
    size_t rule_size;
};

struct table {
    struct header header;
    const uint8_t *extra;
    struct hw_cursor old_rows;
    HW_VEC(struct func) funcs;
    HW_VEC(struct row) rows, moved; // of the function at hand
    struct hw_buf new_rows;
};

static void table_free(struct table *table)
{
    hw_vec_free(&table->funcs);
    hw_vec_free(&table->rows);
    hw_vec_free(&table->moved);
    hw_buf_free(&table->new_rows);
}

// From version 3 on, a function's count and info are before its rows, and not in its entry.
static bool has_short_entries(const struct table *table)
{
    return table->header.version >= 3;
}

static size_t info_size(const struct table *table)
{
    return (size_t[]){1, 4, 3}[table->header.version - 1];
}

static void read_info(const struct table *table, struct hw_cursor *cursor, struct func *func)
{
    func->row_count = has_short_entries(table) ? hw_cursor_u16(cursor) : hw_cursor_u32(cursor);
    HW_EACH_OF (byte, func->info, info_size(table))
        *byte = hw_cursor_u8(cursor);
}

static void put_info(const struct table *table, struct hw_buf *out, const struct func *func)
{
    hw_buf_integer(out, func->row_count, has_short_entries(table) ? 2 : 4);
    hw_buf_put(out, func->info, info_size(table));
}

static hw_error *read_table(struct table *table, const struct hw_section *section)
{
    struct hw_cursor all = hw_cursor_over(section->data, section->size);
    const struct header *header = &table->header;
    if (hw_cursor_bytes(&all, sizeof *header))
        memcpy(&table->header, section->data, sizeof *header);
    if (header->magic != MAGIC || header->version == 0 || header->version > LAST_VERSION)
        return hw_fail(HW_ERR_UNSUPPORTED, "is of a version that is not handled");
    table->extra = hw_cursor_bytes(&all, header->extra_size);
    size_t start = all.offset;
    hw_cursor_seek(&all, start + header->rows_offset);
    const uint8_t *rows = hw_cursor_bytes(&all, header->rows_size);
    table->old_rows = hw_cursor_over(rows, rows ? header->rows_size : 0);
    hw_cursor_seek(&all, start + header->funcs_offset);
    for (uint32_t i = 0; i < header->func_count && !all.failed; i++) {
        struct func func = {section->address +
                            (header->flags & STARTS_ARE_PC_RELATIVE ? all.offset : 0)};
        func.address +=
            has_short_entries(table) ? hw_cursor_u64(&all) : (uint64_t)(int32_t)hw_cursor_u32(&all);
        func.size = hw_cursor_u32(&all);
        func.rows_offset = hw_cursor_u32(&all);
        if (!has_short_entries(table))
            read_info(table, &all, &func);
        HW_TRY(hw_vec_push(&table->funcs, func));
    }
    return all.failed ? hw_fail(HW_ERR_FORMAT, "is damaged") : NULL;
}

static hw_error *read_rows(struct table *table, struct func *func)
{
    struct hw_cursor cursor = table->old_rows;
    hw_cursor_seek(&cursor, func->rows_offset);
    if (has_short_entries(table))
        read_info(table, &cursor, func);
    unsigned log_size = func->info[0] & ROW_SIZE_MASK;
    cursor.failed |= log_size > 2;
    for (table->rows.count = 0; table->rows.count < func->row_count && !cursor.failed;) {
        struct row row = {log_size == 0   ? hw_cursor_u8(&cursor)
                          : log_size == 1 ? hw_cursor_u16(&cursor)
                                          : hw_cursor_u32(&cursor)};
        row.rule = cursor.data + cursor.offset;
        uint8_t info = hw_cursor_u8(&cursor); // it has the count and the size of what follows
        row.rule_size = 1 + ((size_t)(info >> 1 & 0xf) << (info >> 5 & 3));
        hw_cursor_bytes(&cursor, row.rule_size - 1);
        HW_TRY(hw_vec_push(&table->rows, row));
    }
    return cursor.failed ? hw_fail(HW_ERR_FORMAT, "is damaged") : NULL;
}

static bool rules_agree(const struct row *a, const struct row *b)
{
    return a->rule_size == b->rule_size && memcmp(a->rule, b->rule, a->rule_size) == 0;
}

static hw_error *move_rows(struct table *table, const struct hw_moved_func *func,
                           const struct hw_run *run)
{
    const struct row *end = table->rows.at + table->rows.count;
    const struct row *row =
        table->rows.at +
        hw_rank(table->rows.at, table->rows.count, offset, run->input - func->input) - 1;
    do {
        uint64_t address = hw_run_forward(run, func->input + row->offset);
        if (table->moved.count == 0 || !rules_agree(row, hw_vec_last(&table->moved)))
            HW_TRY(hw_vec_push(&table->moved,
                               {(uint32_t)(address - func->output), row->rule, row->rule_size}));
    } while (++row < end && func->input + row->offset < run->input + run->input_size);
    return NULL;
}

static hw_error *add_copy(struct table *table, const struct hw_moves *moves, struct func func)
{
    const struct hw_moved_func *moved = hw_moved_func_at(moves, func.address);
    if (!moved || moved->input != func.address || moved->input_size > func.size)
        return NULL;
    HW_TRY(read_rows(table, &func));
    if (func.info[0] & ROWS_REPEAT || func.row_count == 0 || table->rows.at->offset != 0)
        return NULL;
    table->moved.count = 0;
    HW_EACH_OF (run, moves->runs.at + moved->first_run, moved->run_count)
        HW_TRY(run->output_size ? move_rows(table, moved, run) : NULL);
    if (has_short_entries(table) && table->moved.count > UINT16_MAX)
        return NULL;

    struct hw_buf *out = &table->new_rows;
    unsigned log_size = (moved->output_size > UINT8_MAX) + (moved->output_size > UINT16_MAX);
    func.address = moved->output;
    func.size = moved->output_size;
    func.rows_offset = (uint32_t)(table->old_rows.size + out->size);
    func.row_count = (uint32_t)table->moved.count;
    func.info[0] = (uint8_t)((func.info[0] & ~ROW_SIZE_MASK) | log_size);
    if (has_short_entries(table))
        put_info(table, out, &func);
    HW_EACH (row, &table->moved) {
        hw_buf_integer(out, row->offset, 1U << log_size);
        hw_buf_put(out, row->rule, row->rule_size);
    }
    table->header.row_count += func.row_count;
    return hw_vec_push(&table->funcs, func);
}

static hw_error *extend_table(struct table *table, const struct hw_section *section,
                              const struct hw_moves *moves)
{
    HW_TRY(read_table(table, section));
    for (uint32_t i = 0; i < table->header.func_count; i++)
        HW_TRY(add_copy(table, moves, table->funcs.at[i]));
    HW_TRY(hw_buf_check(&table->new_rows));
    return hw_sort_by(&table->funcs, address);
}

static void put_table(const struct table *table, struct hw_image *image)
{
    struct hw_buf *out = &image->file;
    uint64_t start = hw_image_next_address(image);
    struct header header = table->header;
    header.func_count = (uint32_t)table->funcs.count;
    header.rows_size += (uint32_t)table->new_rows.size;
    header.funcs_offset = 0;
    header.rows_offset =
        header.func_count * (16 + (has_short_entries(table) ? 0 : (uint32_t)info_size(table)));
    hw_buf_put(out, &header, sizeof header);
    hw_buf_put(out, table->extra, header.extra_size);
    HW_EACH (func, &table->funcs) {
        uint64_t base =
            header.flags & STARTS_ARE_PC_RELATIVE ? hw_image_next_address(image) : start;
        hw_buf_integer(out, func->address - base, has_short_entries(table) ? 8 : 4);
        hw_buf_integer(out, func->size, 4);
        hw_buf_integer(out, func->rows_offset, 4);
        if (!has_short_entries(table))
            put_info(table, out, func);
    }
    hw_buf_put(out, table->old_rows.data, table->old_rows.size);
    hw_buf_put(out, table->new_rows.data, table->new_rows.size);
}

hw_error *hw_update_sframe(struct hw_image *image, const struct hw_moves *moves,
                           const struct hw_env *env)
{
    const struct hw_section *old = hw_elf_section_named(image->input, ".sframe");
    if (!old || !old->data || !old->size || !(old->header->sh_flags & SHF_ALLOC))
        return NULL;
    HW_SCOPED(table_free) struct table table = {0};
    HW_AUTO(hw_error_free) hw_error *error = extend_table(&table, old, moves);
    if (error && error->kind == HW_ERR_SYSTEM)
        return HW_TAKE(error);
    if (error) {
        hw_warn(env, "%s: .sframe %s; moved code is not in it", image->input->path, error->message);
        return NULL;
    }
    hw_image_retire(image, ".sframe", ".hotweld.old_sframe");
    uint64_t start = hw_image_align(image, 8);
    put_table(&table, image);
    HW_TRY(hw_image_add_loaded(image, ".sframe", 0, start, 8));
    hw_vec_last(&image->sections)->header.sh_type = old->header->sh_type;
    return hw_buf_check(&image->file);
}
