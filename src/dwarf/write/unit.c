#include "dwarf/write/unit.h"

#include <dwarf.h>

enum { ADDRESS_SIZE = 8 };

hw_error *hw_die_add(struct hw_unit_writer *writer, uint32_t parent, uint32_t tag, uint32_t *die)
{
    *die = (uint32_t)writer->dies.count;
    HW_TRY(hw_vec_push(&writer->dies, {tag}));
    if (*die == 0)
        return NULL;
    struct hw_new_die *above = &writer->dies.at[parent];
    *(above->last_child ? &writer->dies.at[above->last_child].next : &above->first_child) = *die;
    above->last_child = *die;
    return NULL;
}

struct hw_linked *hw_put_attribute(struct hw_unit_writer *writer, unsigned name, unsigned form)
{
    hw_buf_uleb(&writer->attribute_list, name);
    hw_buf_uleb(&writer->attribute_list, form);
    return &writer->values;
}

void hw_put_reference(struct hw_unit_writer *writer, unsigned name, uint32_t die)
{
    hw_linked_put(hw_put_attribute(writer, name, DW_FORM_ref4), 0,
                  (struct hw_link){.die = die, HW_DEBUG_COUNT});
}

void hw_put_offset(struct hw_unit_writer *writer, unsigned name, enum hw_dwarf_id section,
                   uint64_t offset)
{
    hw_linked_put(hw_put_attribute(writer, name, DW_FORM_sec_offset), offset,
                  (struct hw_link){.die = HW_NONE, section});
}

hw_error *hw_die_fill(struct hw_unit_writer *writer, uint32_t id)
{
    struct hw_new_die *die = &writer->dies.at[id];
    die->start = writer->filled;
    die->end = writer->filled = hw_linked_end(&writer->values);
    hw_put_attribute(writer, 0, 0);
    HW_TRY(hw_buf_check(&writer->attribute_list));
    size_t size = writer->attribute_list.size;
    writer->attribute_list.size = 0;
    return hw_strings_add(&writer->attribute_lists, writer->attribute_list.data, size,
                          &die->attribute_list);
}

struct hw_new_list hw_list_begin(struct hw_unit_writer *writer, bool has_expressions)
{
    const enum hw_dwarf_id sections[2][2] = {{HW_DEBUG_RANGES, HW_DEBUG_LOC},
                                             {HW_DEBUG_RNGLISTS, HW_DEBUG_LOCLISTS}};
    enum hw_dwarf_id section = sections[writer->version >= 5][has_expressions];
    uint32_t offset = (uint32_t)writer->parts[section].bytes.size;
    if (section == HW_DEBUG_LOCLISTS && writer->has_list_offsets)
        hw_buf_integer(&writer->list_offsets, offset, sizeof offset);
    return (struct hw_new_list){section, offset, writer->base_address};
}

void hw_list_make_absolute(struct hw_unit_writer *writer, struct hw_new_list *list)
{
    struct hw_buf *out = &writer->parts[list->section].bytes;
    if (writer->version >= 5)
        hw_buf_putc(out, DW_RLE_base_address);
    else
        hw_buf_integer(out, UINT64_MAX, ADDRESS_SIZE);
    hw_buf_integer(out, list->base = 0, ADDRESS_SIZE);
}

void hw_list_put(struct hw_unit_writer *writer, struct hw_new_list list, struct hw_span span,
                 const struct hw_linked *expression)
{
    static_assert((int)DW_RLE_offset_pair == DW_LLE_offset_pair, "both lists take one code");
    struct hw_linked *out = &writer->parts[list.section];
    if (writer->version >= 5) {
        hw_buf_putc(&out->bytes, DW_LLE_offset_pair);
        hw_buf_uleb(&out->bytes, span.start - list.base);
        hw_buf_uleb(&out->bytes, span.end - list.base);
        if (expression)
            hw_buf_uleb(&out->bytes, expression->bytes.size);
    } else if (!expression || expression->bytes.size <= UINT16_MAX) {
        hw_buf_integer(&out->bytes, span.start - list.base, ADDRESS_SIZE);
        hw_buf_integer(&out->bytes, span.end - list.base, ADDRESS_SIZE);
        if (expression)
            hw_buf_integer(&out->bytes, expression->bytes.size, 2);
    } else {
        return;
    }
    if (expression)
        hw_linked_append(out, expression, (struct hw_linked_mark){0}, hw_linked_end(expression));
}

void hw_list_end(struct hw_unit_writer *writer, struct hw_new_list list)
{
    hw_buf_fill(&writer->parts[list.section].bytes, 0, writer->version >= 5 ? 1 : 2 * ADDRESS_SIZE);
}

void hw_put_patch(struct hw_unit_writer *writer, uint64_t place, uint64_t value,
                  struct hw_link link)
{
    hw_buf_integer(&writer->parts[HW_PATCHES].bytes, place, HW_LINK_SIZE);
    hw_linked_put(&writer->parts[HW_PATCHES], value, link);
}

void hw_put_aranges(struct hw_unit_writer *writer, const hw_span_vec *spans)
{
    struct hw_linked *out = &writer->parts[HW_DEBUG_ARANGES];
    size_t start = hw_length_begin(&out->bytes);
    hw_buf_integer(&out->bytes, 2, 2); // the version
    hw_linked_put(out, 0, (struct hw_link){.die = HW_NONE, HW_DEBUG_INFO});
    hw_buf_integer(&out->bytes, ADDRESS_SIZE, 6); // with padding
    HW_EACH (span, spans) {
        hw_buf_integer(&out->bytes, span->start, ADDRESS_SIZE);
        hw_buf_integer(&out->bytes, span->end - span->start, ADDRESS_SIZE);
    }
    hw_buf_fill(&out->bytes, 0, (size_t)2 * ADDRESS_SIZE);
    hw_length_end(&out->bytes, start);
}

static hw_error *put_tree(struct hw_unit_writer *writer, struct hw_map *codes, uint32_t id)
{
    struct hw_new_die *die = &writer->dies.at[id];
    struct hw_linked *info = &writer->parts[HW_DEBUG_INFO];
    struct hw_buf *abbreviations = &writer->parts[HW_DEBUG_ABBREV].bytes;
    uint32_t next_code = (uint32_t)codes->count + 1, code = next_code;
    HW_TRY(hw_map_add(
        codes, (uint64_t)die->attribute_list << 33 | (uint64_t)die->tag << 1 | !die->first_child,
        &code));
    if (code == next_code) {
        struct hw_string list = writer->attribute_lists.items.at[die->attribute_list];
        hw_buf_uleb(abbreviations, code);
        hw_buf_uleb(abbreviations, die->tag);
        hw_buf_putc(abbreviations, die->first_child ? DW_CHILDREN_yes : DW_CHILDREN_no);
        hw_buf_put(abbreviations, list.text, list.size);
    }
    die->offset = (uint32_t)info->bytes.size;
    hw_buf_uleb(&info->bytes, code);
    hw_linked_append(info, &writer->values, die->start, die->end);
    for (uint32_t child = die->first_child; child; child = writer->dies.at[child].next)
        HW_TRY(put_tree(writer, codes, child));
    hw_buf_fill(&info->bytes, 0, die->first_child != 0);
    return NULL;
}

static void add_at(char *place, uint64_t addend)
{
    uint32_t sum = hw_load32(place) + (uint32_t)addend;
    memcpy(place, &sum, sizeof sum);
}

// Puts the header of DWARF 5 before the lists of a part, and returns its size.
static uint32_t add_list_header(struct hw_linked *part, const struct hw_buf *offsets)
{
    if (part->bytes.size == 0)
        return 0;
    struct hw_linked whole = {.bytes.failed = offsets->failed};
    size_t start = hw_length_begin(&whole.bytes);
    hw_buf_integer(&whole.bytes, 5, 2);
    hw_buf_integer(&whole.bytes, ADDRESS_SIZE, 2); // and no segments
    hw_buf_integer(&whole.bytes, offsets->size / 4, 4);
    for (size_t at = 0; at < offsets->size; at += 4)
        hw_buf_integer(&whole.bytes, offsets->size + hw_load32(offsets->data + at), 4);
    uint32_t size = (uint32_t)whole.bytes.size;
    hw_linked_append(&whole, part, (struct hw_linked_mark){0}, hw_linked_end(part));
    hw_length_end(&whole.bytes, start);
    hw_linked_free(part);
    *part = whole;
    return size;
}

static hw_error *link_dies(const struct hw_unit_writer *writer, struct hw_linked *part,
                           const uint32_t *header_sizes)
{
    HW_TRY(hw_buf_check(&part->bytes));
    size_t kept = 0;
    HW_EACH (link, &part->links) {
        uint32_t offset = link->die == HW_NONE ? 0 : writer->dies.at[link->die].offset;
        if (link->is_leb128 && offset >> 7 * HW_LINK_SIZE)
            return hw_fail(HW_ERR_UNSUPPORTED, "its copy would be larger than 256 MiB");
        if (link->is_leb128)
            offset = 0x808080 | (offset & 0x7f) | (offset << 1 & 0x7f00) |
                     (offset << 2 & 0x7f0000) | (offset << 3 & 0x7f000000);
        add_at(part->bytes.data + link->at, offset + header_sizes[link->section]);
        if (link->section != HW_DEBUG_COUNT)
            part->links.at[kept++] = *link;
    }
    part->links.count = kept;
    return NULL;
}

hw_error *hw_unit_finish(struct hw_unit_writer *writer)
{
    struct hw_linked *parts = writer->parts, *info = &parts[HW_DEBUG_INFO];
    size_t start = hw_length_begin(&info->bytes);
    hw_buf_integer(&info->bytes, writer->version, 2);
    if (writer->version >= 5)
        hw_buf_integer(&info->bytes, DW_UT_compile | ADDRESS_SIZE << 8, 2);
    hw_linked_put(info, parts[HW_DEBUG_ABBREV].bytes.size,
                  (struct hw_link){.die = HW_NONE, HW_DEBUG_ABBREV});
    hw_buf_fill(&info->bytes, ADDRESS_SIZE, writer->version < 5);

    HW_SCOPED(hw_map_free) struct hw_map codes = {0};
    HW_TRY(put_tree(writer, &codes, 0));
    hw_buf_putc(&parts[HW_DEBUG_ABBREV].bytes, 0);
    hw_length_end(&info->bytes, start);
    uint32_t header_sizes[HW_PART_COUNT] = {0};
    header_sizes[HW_DEBUG_RNGLISTS] =
        add_list_header(&parts[HW_DEBUG_RNGLISTS], &(struct hw_buf){0});
    header_sizes[HW_DEBUG_LOCLISTS] =
        add_list_header(&parts[HW_DEBUG_LOCLISTS], &writer->list_offsets);
    HW_EACH_OF (part, parts, HW_PART_COUNT)
        HW_TRY(link_dies(writer, part, header_sizes));
    return NULL;
}

void hw_unit_writer_free(struct hw_unit_writer *writer)
{
    hw_vec_free(&writer->dies);
    hw_strings_free(&writer->attribute_lists);
    hw_buf_free(&writer->attribute_list);
    hw_buf_free(&writer->list_offsets);
    hw_linked_free(&writer->values);
}

void hw_part_append(struct hw_buf *section, const struct hw_linked *part, const uint64_t *starts)
{
    size_t start = section->size;
    hw_buf_put(section, part->bytes.data, part->bytes.size);
    HW_EACH_OF (link, part->links.at, section->failed ? 0 : part->links.count)
        add_at(section->data + start + link->at, starts[link->section]);
}
