#include "dwarf/eh_frame.h"

#include "base/sort.h"

#include <dwarf.h>

enum { ENCODING_FORMAT = 0x0f, ENCODING_BASE = 0x70 };

static uint64_t read_eh_value(struct hw_cursor *cursor, uint8_t encoding)
{
    switch (encoding & ENCODING_FORMAT) {
    case DW_EH_PE_absptr:
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        return hw_cursor_u64(cursor);
    case DW_EH_PE_udata4:
        return hw_cursor_u32(cursor);
    case DW_EH_PE_sdata4:
        return (uint64_t)(int32_t)hw_cursor_u32(cursor);
    case DW_EH_PE_udata2:
        return hw_cursor_u16(cursor);
    case DW_EH_PE_sdata2:
        return (uint64_t)(int16_t)hw_cursor_u16(cursor);
    case DW_EH_PE_uleb128:
        return hw_cursor_uleb(cursor);
    case DW_EH_PE_sleb128:
        return (uint64_t)hw_cursor_sleb(cursor);
    default:
        cursor->failed = true;
        return 0;
    }
}

uint64_t hw_read_eh_pointer(struct hw_cursor *cursor, uint64_t base, uint8_t encoding)
{
    if (encoding == DW_EH_PE_omit)
        return 0;
    uint64_t place = base + cursor->offset, value = read_eh_value(cursor, encoding);
    if ((encoding & ENCODING_BASE) == DW_EH_PE_pcrel)
        return value ? place + value : 0; // zero is null in every encoding
    cursor->failed |= (encoding & ENCODING_BASE) != DW_EH_PE_absptr;
    return value;
}

// Moves `cursor` past one record, and returns a cursor for what follows the record's length.
static struct hw_cursor take_record(struct hw_cursor *cursor)
{
    uint64_t size = hw_cursor_u32(cursor);
    return hw_cursor_take(cursor, size == UINT32_MAX ? hw_cursor_u64(cursor) : size);
}

static void read_augmentation(struct hw_cursor *data, const char *letters, uint64_t base,
                              struct hw_cie *cie)
{
    for (; *letters; letters++) {
        if (*letters == 'R') {
            cie->fde_encoding = hw_cursor_u8(data);
        } else if (*letters == 'L') {
            cie->lsda_encoding = hw_cursor_u8(data);
        } else if (*letters == 'P') {
            cie->personality_encoding = hw_cursor_u8(data);
            cie->personality = hw_read_eh_pointer(data, base, cie->personality_encoding);
        } else if (*letters == 'S') {
            cie->is_signal_frame = true;
        }
    }
}

bool hw_cie_read(const struct hw_section *section, uint64_t offset, uint32_t wanted_id,
                 struct hw_cie *cie)
{
    struct hw_cursor all = hw_cursor_over(section->data, section->size);
    hw_cursor_seek(&all, offset);
    struct hw_cursor record = take_record(&all);
    *cie = (struct hw_cie){
        .offset = (uint32_t)offset,
        .end = (uint32_t)record.size,
        .lsda_encoding = DW_EH_PE_omit,
        .personality_encoding = DW_EH_PE_omit,
    };
    uint32_t id = hw_cursor_u32(&record);
    uint8_t version = hw_cursor_u8(&record);
    const char *augmentation = cie->augmentation = hw_cursor_string(&record);
    if (version >= 4)
        hw_cursor_u16(&record); // the sizes of an address and a segment
    cie->code_alignment = hw_cursor_uleb(&record);
    cie->data_alignment = hw_cursor_sleb(&record);
    cie->return_register = version == 1 ? hw_cursor_u8(&record) : hw_cursor_uleb(&record);
    cie->has_augmentation_data = augmentation[0] == 'z';
    if (cie->has_augmentation_data) {
        struct hw_cursor data = hw_cursor_take(&record, hw_cursor_uleb(&record));
        read_augmentation(&data, augmentation + 1, section->address, cie);
        record.failed |= data.failed;
    }
    cie->instructions = (uint32_t)record.offset;
    return id == wanted_id && !record.failed;
}

// Reads an FDE up to its instructions. `cie` is read unless it is the right one already.
static bool read_fde(const struct hw_section *section, struct hw_cursor *record, struct hw_cie *cie,
                     struct hw_fde *fde)
{
    uint64_t place = record->offset, cie_offset = place - hw_cursor_u32(record);
    if ((cie->end == 0 || cie->offset != cie_offset) && !hw_cie_read(section, cie_offset, 0, cie))
        return false;
    fde->address = hw_read_eh_pointer(record, section->address, cie->fde_encoding);
    uint64_t size = read_eh_value(record, cie->fde_encoding);
    fde->size = (uint32_t)HW_MIN(size, INT32_MAX);
    if (cie->has_augmentation_data) {
        struct hw_cursor data = hw_cursor_take(record, hw_cursor_uleb(record));
        fde->lsda = hw_read_eh_pointer(&data, section->address, cie->lsda_encoding);
        record->failed |= data.failed;
    }
    return !record->failed;
}

static hw_error *bad_record(const struct hw_elf *elf, size_t offset)
{
    return hw_fail(HW_ERR_FORMAT, "%s: .eh_frame: the record at offset 0x%zx is malformed",
                   elf->path, offset);
}

static bool is_repeated_fde(void *kept, const void *fde)
{
    return ((const struct hw_fde *)kept)->address == ((const struct hw_fde *)fde)->address;
}

hw_error *hw_fdes_read(const struct hw_elf *elf, hw_fde_vec *fdes)
{
    const struct hw_section *section = hw_elf_section_named(elf, ".eh_frame");
    if (!section)
        return NULL;
    struct hw_cursor all = hw_cursor_over(section->data, HW_MIN(section->size, UINT32_MAX));
    struct hw_cie cie = {0};
    while (hw_cursor_left(&all) >= 4) {
        struct hw_fde fde = {.offset = (uint32_t)all.offset};
        struct hw_cursor record = take_record(&all), peek = record;
        if (!all.failed && hw_cursor_u32(&peek) == 0)
            continue; // a CIE, or an end mark, which more records may follow
        if (!read_fde(section, &record, &cie, &fde))
            return bad_record(elf, fde.offset);
        if (fde.address && fde.size)
            HW_TRY(hw_vec_push(fdes, fde));
    }
    HW_TRY(hw_sort_by(fdes, address));
    hw_fold(fdes, is_repeated_fde);
    return NULL;
}

hw_error *hw_frame_read(const struct hw_elf *elf, const struct hw_fde *fde, struct hw_frame *frame)
{
    const struct hw_section *section = hw_elf_section_named(elf, ".eh_frame");
    struct hw_cursor all = hw_cursor_over(section->data, section->size);
    hw_cursor_seek(&all, fde->offset);
    *frame = (struct hw_frame){.instructions = take_record(&all)};
    struct hw_fde again;
    return read_fde(section, &frame->instructions, &frame->cie, &again)
               ? NULL
               : bad_record(elf, fde->offset);
}

static hw_error *bad_lsda(const struct hw_elf *elf, const struct hw_fde *fde, size_t offset)
{
    return hw_fail(HW_ERR_FORMAT,
                   "%s: the exception table at 0x%" PRIx64 " is malformed at offset 0x%zx",
                   elf->path, fde->lsda, offset);
}

hw_error *hw_lsda_read(const struct hw_elf *elf, const struct hw_fde *fde, struct hw_lsda *lsda)
{
    struct hw_code bytes = hw_elf_bytes(elf, fde->lsda);
    struct hw_cursor cursor = hw_cursor_over(bytes.bytes, bytes.size);
    uint8_t pads_encoding = hw_cursor_u8(&cursor);
    uint64_t pads_start = pads_encoding == DW_EH_PE_omit
                              ? fde->address
                              : hw_read_eh_pointer(&cursor, fde->lsda, pads_encoding);
    lsda->type_encoding = hw_cursor_u8(&cursor);
    lsda->types_end = 0;
    if (lsda->type_encoding != DW_EH_PE_omit) {
        uint64_t distance = hw_cursor_uleb(&cursor);
        lsda->types_end = fde->lsda + cursor.offset + distance;
    }
    uint8_t site_encoding = lsda->site_encoding = hw_cursor_u8(&cursor);
    struct hw_cursor sites = hw_cursor_take(&cursor, hw_cursor_uleb(&cursor));
    lsda->actions = fde->lsda + cursor.offset;
    lsda->sites.count = 0;
    for (uint64_t reached = fde->address; hw_cursor_left(&sites);) {
        uint64_t start = fde->address + read_eh_value(&sites, site_encoding);
        uint64_t end = start + read_eh_value(&sites, site_encoding);
        uint64_t pad = read_eh_value(&sites, site_encoding), action = hw_cursor_uleb(&sites);
        // The parts of a function that LLVM has split share their actions, so the length of one's
        // sites takes in the tables of the parts after it.
        bool fits =
            !sites.failed && reached <= start && start <= end && end <= fde->address + fde->size;
        if (!fits && pads_encoding != DW_EH_PE_omit)
            return cursor.failed ? bad_lsda(elf, fde, cursor.offset) : NULL;
        reached = end;
        HW_TRY(hw_vec_push(&lsda->sites, {start, end, pad ? pads_start + pad : 0, action}));
    }
    return sites.failed ? bad_lsda(elf, fde, sites.offset) : NULL;
}

void hw_lsda_free(struct hw_lsda *lsda)
{
    hw_vec_free(&lsda->sites);
}
