// A private, copy-on-write view of another process's memory. A page is copied in when it is first
// touched, and stores change only the copy. Each byte is either known or unknown.
#pragma once

#include "base/util.h"

#include <sys/types.h>

enum {
    HW_PAGE_SIZE = 4096,
    HW_VIEW_PAGES = 1024,
    HW_VIEW_SLOTS = 2 * HW_VIEW_PAGES,
};

struct hw_page {
    uint64_t address;
    bool has_unknown; // the page's row of `unknown` means nothing until this is set
    uint8_t bytes[HW_PAGE_SIZE];
};

struct hw_view {
    pid_t pid;
    unsigned page_count;
    uint16_t slots[HW_VIEW_SLOTS]; // a hash table of indices into `pages`, plus one
    struct hw_page pages[HW_VIEW_PAGES];
    bool unknown[HW_VIEW_PAGES][HW_PAGE_SIZE];
};

bool hw_read_page(pid_t pid, uint64_t address, uint8_t bytes[HW_PAGE_SIZE]);

// Forgets every page, and looks at the process of thread `pid` from now on.
void hw_view_reset(struct hw_view *view, pid_t pid);

// These move up to 64 bytes. Bit N of `unknown` stands for byte N. They fail if the process cannot
// read the address, or the view is full.
bool hw_view_read(struct hw_view *view, uint64_t address, void *data, unsigned size,
                  uint64_t *unknown);
bool hw_view_write(struct hw_view *view, uint64_t address, const void *data, unsigned size,
                   uint64_t unknown);

struct hw_page *hw_view_copy_in(struct hw_view *view, uint64_t address, uint16_t *slot);

static inline struct hw_page *hw_view_page(struct hw_view *view, uint64_t address)
{
    address -= address % HW_PAGE_SIZE;
    for (uint64_t probe = address * 0x9e3779b97f4a7c15 >> 48;; probe++) {
        uint16_t *slot = &view->slots[probe % HW_VIEW_SLOTS];
        if (!*slot)
            return hw_view_copy_in(view, address, slot);
        if (view->pages[*slot - 1].address == address)
            return &view->pages[*slot - 1];
    }
}

// The fast path: `size` bytes to read or write in place, if they lie in one page that is all known.
static inline uint8_t *hw_view_plain(struct hw_view *view, uint64_t address, unsigned size)
{
    struct hw_page *page = hw_view_page(view, address);
    unsigned offset = address % HW_PAGE_SIZE;
    return page && !page->has_unknown && offset + size <= HW_PAGE_SIZE ? page->bytes + offset
                                                                       : NULL;
}
