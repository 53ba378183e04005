// Build-ids as text, and as perf records them.
#include "elf/build_id.h"

#include "base/text.h"

struct hw_build_id_text hw_build_id_text(const struct hw_build_id *id)
{
    struct hw_build_id_text hex = {0};
    for (size_t i = 0; i < id->size; i++) {
        hex.text[2 * i] = "0123456789abcdef"[id->bytes[i] >> 4];
        hex.text[2 * i + 1] = "0123456789abcdef"[id->bytes[i] & 15];
    }
    return hex;
}

bool hw_build_id_parse(struct hw_string word, struct hw_build_id *id)
{
    if (word.size == 0 || word.size % 2 || word.size / 2 > HW_MAX_BUILD_ID)
        return false;
    *id = (struct hw_build_id){.size = (uint8_t)(word.size / 2)};
    for (size_t i = 0; i < id->size; i++) {
        uint64_t byte;
        if (!hw_parse_hex((struct hw_string){word.text + 2 * i, 2}, &byte))
            return false;
        id->bytes[i] = (uint8_t)byte;
    }
    return true;
}

bool hw_build_id_matches(const struct hw_build_id *own, const struct hw_build_id *recorded)
{
    // perf takes the id with whatever bytes pad it, and old versions fill it up with zeros.
    size_t padded = hw_align_up(own->size, 4);
    if (own->size == 0 || (recorded->size != own->size && recorded->size != HW_RECORDED_ID_SIZE &&
                           recorded->size != padded))
        return false;
    for (size_t i = 0; i < recorded->size; i++)
        if (i < own->size ? recorded->bytes[i] != own->bytes[i] : i >= padded && recorded->bytes[i])
            return false;
    return true;
}
