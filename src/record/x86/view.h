// A private, copy-on-write view of another process's memory. A page is copied in when it is first
// touched, and stores change only the copy. Each byte is either known or unknown.
#pragma once

#include "base/util.h"

#include <sys/types.h>

enum {
    HW_PAGE_SIZE = 2048, // a part of a real page: most of a larger copy would go unused
    HW_VIEW_PAGES = 1024,
    HW_VIEW_SLOTS = 2 * HW_VIEW_PAGES,
};

struct hw_page {
    uint64_t address;
    bool has_unknown; // `unknown` means nothing until this is set
    uint8_t bytes[HW_PAGE_SIZE];
    bool unknown[HW_PAGE_SIZE];
};

struct hw_view {
    pid_t pid;
    unsigned page_count;
    uint16_t slots[HW_VIEW_SLOTS]; // a hash table of indices into `pages`, plus one
    struct hw_page pages[HW_VIEW_PAGES];
};

// Forgets every page, and looks at the process of thread `pid` from now on.
void hw_view_reset(struct hw_view *view, pid_t pid);

// The page that holds `address`; NULL if the process cannot read it or the view is full.
struct hw_page *hw_view_page(struct hw_view *view, uint64_t address);

// These move up to 64 bytes. Bit N of `unknown` stands for byte N.
bool hw_view_read(struct hw_view *view, uint64_t address, void *data, unsigned size,
                  uint64_t *unknown);
bool hw_view_write(struct hw_view *view, uint64_t address, const void *data, unsigned size,
                   uint64_t unknown);
