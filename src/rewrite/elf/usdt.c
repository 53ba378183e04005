// SystemTap's static probes (USDT), which gdb, perf and bpftrace use. Each is a nop, and a note
// that begins with the nop's address. A probe may have many sites, so the copy's is one more.
#include "base/cursor.h"
#include "rewrite/elf/tables.h"

#define NOTES ".note.stapsdt"

struct probe {
    size_t start, site_at; // offsets in the section
    uint64_t site;
};

static struct hw_cursor probe_notes(const struct hw_binary *binary)
{
    const struct hw_section *notes = hw_section_named(binary, NOTES);
    bool is_usual = notes && !(notes->header->sh_flags & SHF_ALLOC);
    return is_usual ? hw_cursor_over(notes->data, notes->size) : (struct hw_cursor){0};
}

static bool next_probe(struct hw_cursor *notes, struct probe *probe)
{
    probe->start = notes->offset;
    uint32_t name_size = hw_cursor_u32(notes), size = hw_cursor_u32(notes);
    hw_cursor_bytes(notes, sizeof(uint32_t) + hw_align_up(name_size, 4));
    probe->site_at = notes->offset;
    struct hw_cursor description = hw_cursor_take(notes, hw_align_up(size, 4));
    probe->site = hw_cursor_u64(&description);
    return !description.failed;
}

hw_error *hw_list_usdt_sites(const struct hw_binary *binary, hw_u64_vec *sites)
{
    struct hw_cursor notes = probe_notes(binary);
    for (struct probe probe; next_probe(&notes, &probe);)
        HW_TRY(hw_vec_push(sites, probe.site));
    return NULL;
}

hw_error *hw_add_usdt_sites(struct hw_image *image, const struct hw_address_map *map)
{
    struct hw_cursor notes = probe_notes(map->binary);
    if (notes.size == 0)
        return NULL;
    HW_SCOPED(hw_buf_free) struct hw_buf all = {0};
    hw_buf_put(&all, notes.data, notes.size);
    for (struct probe probe; next_probe(&notes, &probe);) {
        uint64_t site = hw_map_forward(map, probe.site);
        if (site == probe.site)
            continue;
        hw_buf_put(&all, notes.data + probe.start, probe.site_at - probe.start);
        hw_buf_integer(&all, site, sizeof site);
        hw_buf_put(&all, notes.data + probe.site_at + sizeof site,
                   notes.offset - probe.site_at - sizeof site);
    }
    return hw_image_add_unloaded(image, NOTES, *hw_section_named(map->binary, NOTES)->header, &all);
}
