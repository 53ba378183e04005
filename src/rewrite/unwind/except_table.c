// An LSDA does not say how long it is: its actions and types end where nothing leads any further.
#include "rewrite/unwind/except_table.h"

#include "base/sort.h"

#include <dwarf.h>

enum { MAX_CHAIN = 1 << 12, MAX_TYPES = 1 << 16 };

static struct hw_cursor cursor_at(const struct hw_binary *binary, uint64_t address)
{
    struct hw_code bytes = hw_binary_bytes(binary, address);
    return hw_cursor_over(bytes.bytes, bytes.size);
}

static void extend(struct hw_except_table *table, struct hw_code *extent,
                   const struct hw_cursor *cursor)
{
    extent->bytes = cursor->data;
    extent->size = HW_MAX(extent->size, cursor->offset);
    table->is_malformed |= cursor->failed;
}

// These two return the highest index of a type that they meet.
static uint64_t follow_spec(struct hw_except_table *table, const struct hw_binary *binary,
                            uint64_t offset)
{
    struct hw_cursor spec = cursor_at(binary, table->lsda.types_end);
    hw_cursor_seek(&spec, offset);
    uint64_t highest = 0;
    for (uint64_t type; (type = hw_cursor_uleb(&spec)) != 0;)
        highest = HW_MAX(highest, type);
    extend(table, &table->specs, &spec);
    return highest;
}

static uint64_t follow_actions(struct hw_except_table *table, const struct hw_binary *binary,
                               uint64_t offset)
{
    struct hw_cursor actions = cursor_at(binary, table->lsda.actions);
    uint64_t highest = 0;
    for (int length = 0; length < MAX_CHAIN; length++) {
        hw_cursor_seek(&actions, offset);
        int64_t filter = hw_cursor_sleb(&actions);
        uint64_t type =
            filter < 0 ? follow_spec(table, binary, ~(uint64_t)filter) : (uint64_t)filter;
        highest = HW_MAX(highest, type);
        offset = actions.offset;
        int64_t next = hw_cursor_sleb(&actions);
        extend(table, &table->actions, &actions);
        if (next == 0)
            return highest;
        offset += (uint64_t)next;
    }
    table->is_malformed = true;
    return 0;
}

static hw_error *read_types(struct hw_except_table *table, const struct hw_binary *binary,
                            uint64_t count)
{
    uint8_t encoding = table->lsda.type_encoding, format = encoding & 7;
    uint64_t size = format == DW_EH_PE_udata4 ? 4 : 8;
    const struct hw_section *section = hw_section_at(binary, table->lsda.types_end - 1);
    bool is_relocated = !(encoding & DW_EH_PE_pcrel) &&
                        (binary->is_pic || !section || section->header->sh_flags & SHF_WRITE);
    table->is_malformed |=
        count && (count > MAX_TYPES || encoding == DW_EH_PE_omit || is_relocated ||
                  format == DW_EH_PE_uleb128 || format == DW_EH_PE_udata2);
    for (uint64_t index = 1; index <= count && !table->is_malformed; index++) {
        uint64_t place = table->lsda.types_end - index * size;
        struct hw_cursor entry = cursor_at(binary, place);
        HW_TRY(hw_vec_push(&table->types, hw_read_eh_pointer(&entry, place, encoding)));
        table->is_malformed = entry.failed;
    }
    return NULL;
}

hw_error *hw_except_table_read(struct hw_except_table *table, const struct hw_binary *binary,
                               const struct hw_fde *fde)
{
    hw_error *error = hw_lsda_read(binary->elf, fde, &table->lsda);
    if (error && error->kind != HW_ERR_FORMAT)
        return error;
    table->is_malformed = error != NULL;
    hw_error_free(error);
    uint64_t type_count = 0;
    HW_EACH (site, &table->lsda.sites) {
        uint64_t highest = site->action ? follow_actions(table, binary, site->action - 1) : 0;
        type_count = HW_MAX(type_count, highest);
    }
    return read_types(table, binary, type_count);
}

void hw_except_table_free(struct hw_except_table *table)
{
    hw_lsda_free(&table->lsda);
    hw_vec_free(&table->types);
}

const struct hw_call_site *hw_except_table_site(const struct hw_except_table *table,
                                                uint64_t address)
{
    const struct hw_call_site *sites = table->lsda.sites.at;
    size_t rank = hw_rank(sites, table->lsda.sites.count, start, address);
    return rank > 0 && address < sites[rank - 1].end ? &sites[rank - 1] : NULL;
}

uint8_t hw_near_encoding(uint8_t old)
{
    return old == DW_EH_PE_omit ? old
                                : (old & DW_EH_PE_indirect) | DW_EH_PE_pcrel | DW_EH_PE_sdata4;
}

void hw_put_near_pointer(struct hw_buf *out, uint64_t base, uint64_t pointer)
{
    hw_buf_integer(out, pointer ? pointer - (base + out->size) : 0, 4);
}

static size_t uleb_size(uint64_t value)
{
    return (size_t)(70 - __builtin_clzll(value | 1)) / 7;
}

// A cold landing pad stays in the original, below the code that it serves. Its distance is then
// negative, which every personality routine takes, whereas some ignore an explicit LPStart.
void hw_except_table_write(const struct hw_except_table *table, const struct hw_lsda *sites,
                           uint64_t start, uint64_t base, struct hw_buf *out)
{
    size_t sites_size = 0;
    HW_EACH (site, &sites->sites)
        sites_size += 3 * sizeof(int32_t) + uleb_size(site->action);
    hw_buf_integer(out, DW_EH_PE_omit, 1);
    hw_buf_integer(out, hw_near_encoding(table->lsda.type_encoding), 1);
    if (table->lsda.type_encoding != DW_EH_PE_omit)
        hw_buf_uleb(out, 1 + uleb_size(sites_size) + sites_size + table->actions.size +
                             4 * table->types.count);
    hw_buf_integer(out, DW_EH_PE_sdata4, 1);
    hw_buf_uleb(out, sites_size);
    HW_EACH (site, &sites->sites) {
        hw_buf_integer(out, site->start - start, 4);
        hw_buf_integer(out, site->end - site->start, 4);
        hw_buf_integer(out, site->landing_pad ? site->landing_pad - start : 0, 4);
        hw_buf_uleb(out, site->action);
    }
    hw_buf_put(out, table->actions.bytes, table->actions.size);
    for (size_t i = table->types.count; i-- > 0;)
        hw_put_near_pointer(out, base, table->types.at[i]);
    hw_buf_put(out, table->specs.bytes, table->specs.size);
}
