// An LSDA does not say how long it is: its actions and types end where nothing leads any further.
//
// Its format belongs to the personality routine, and many of those read only what their own
// compiler writes. So a new table has the encodings of the old one, and no negative numbers.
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

// The size of a value in that encoding. It is 0 for LEB128, and for formats too small for new code.
static size_t fixed_size(uint8_t encoding)
{
    uint8_t format = encoding & 7;
    if (format == DW_EH_PE_udata4)
        return 4;
    return format == DW_EH_PE_absptr || format == DW_EH_PE_udata8 ? 8 : 0;
}

// The dynamic linker would not fill in a copy of the types. It has no business with a distance to
// a slot of the same file, nor with read-only bytes unless the file asks for that.
static bool may_be_relocated(const struct hw_binary *binary, const struct hw_lsda *lsda)
{
    if (lsda->type_encoding & DW_EH_PE_pcrel && lsda->type_encoding & DW_EH_PE_indirect)
        return false;
    const struct hw_section *section = hw_section_at(binary, lsda->types_end - 1);
    return !section || section->header->sh_flags & SHF_WRITE || binary->has_text_relocs;
}

static hw_error *read_types(struct hw_except_table *table, const struct hw_binary *binary,
                            uint64_t count)
{
    uint8_t encoding = table->lsda.type_encoding;
    uint64_t size = fixed_size(encoding);
    bool can_reach = !(encoding & DW_EH_PE_pcrel) || encoding & DW_EH_PE_signed || size == 8;
    table->is_malformed |= count && (count > MAX_TYPES || size == 0 || !can_reach ||
                                     may_be_relocated(binary, &table->lsda));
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
    uint8_t encoding = table->lsda.site_encoding;
    table->is_malformed = error || (encoding != DW_EH_PE_uleb128 && !fixed_size(encoding));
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

static void put_offset(struct hw_buf *out, uint8_t encoding, uint64_t offset)
{
    if (encoding == DW_EH_PE_uleb128)
        hw_buf_uleb(out, offset);
    else
        hw_buf_integer(out, offset, fixed_size(encoding));
}

static size_t uleb_size(uint64_t value)
{
    return (size_t)(70 - __builtin_clzll(value | 1)) / 7;
}

hw_error *hw_except_table_write(const struct hw_except_table *table, const struct hw_lsda *moved,
                                uint64_t start, struct hw_image *image, uint64_t *address)
{
    uint8_t site_encoding = table->lsda.site_encoding, type_encoding = table->lsda.type_encoding;
    HW_SCOPED(hw_buf_free) struct hw_buf sites = {0};
    HW_EACH (site, &moved->sites) {
        put_offset(&sites, site_encoding, site->start - start);
        put_offset(&sites, site_encoding, site->end - site->start);
        put_offset(&sites, site_encoding, site->landing_pad ? site->landing_pad - start : 0);
        hw_buf_uleb(&sites, site->action);
    }
    size_t to_types = 1 + uleb_size(sites.size) + sites.size + table->actions.size;
    size_t types_size = table->types.count * fixed_size(type_encoding), padding = 0;
    while (types_size && (2 + uleb_size(to_types + padding + types_size) + to_types + padding) % 4)
        padding++;

    struct hw_buf *out = &image->file;
    *address = hw_image_align(image, 4);
    hw_buf_integer(out, DW_EH_PE_omit, 1); // landing pads count from the function
    hw_buf_integer(out, type_encoding, 1);
    if (type_encoding != DW_EH_PE_omit)
        hw_buf_uleb(out, to_types + padding + types_size);
    hw_buf_integer(out, site_encoding, 1);
    hw_buf_uleb(out, sites.size);
    hw_buf_put(out, sites.data, sites.size);
    hw_buf_put(out, table->actions.bytes, table->actions.size);
    hw_buf_fill(out, 0, padding);
    for (size_t i = table->types.count; i-- > 0;) {
        uint64_t type = table->types.at[i];
        bool is_distance = type && type_encoding & DW_EH_PE_pcrel;
        put_offset(out, type_encoding, type - (is_distance ? hw_image_next_address(image) : 0));
    }
    hw_buf_put(out, table->specs.bytes, table->specs.size);
    return hw_buf_check(&sites);
}
