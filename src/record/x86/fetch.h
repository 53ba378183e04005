// Where the emulator's instructions come from: the code cache, or else the view.
#pragma once

#include "record/x86/shapes.h"

// The page that `address` is in, or NULL if it is not readable and all known.
static inline const uint8_t *hw_fetch_page(struct hw_emulator *emu, uint64_t address)
{
    address -= address % HW_PAGE_SIZE;
    const uint8_t *page = hw_code_page(&emu->code, address);
    return page ? page : hw_view_word(&emu->view, address);
}
