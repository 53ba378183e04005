// A private, copy-on-write view of another process's memory. A page is copied in when it is first
// touched, and stores change only the copy. Each byte is either known or unknown.
#pragma once

#include "base/util.h"

#include <sys/types.h>

enum {
    HW_PAGE_SIZE = 4096, // the kernel's may be a multiple
    HW_VIEW_PAGES = 1024,
    HW_VIEW_SLOTS = 2 * HW_VIEW_PAGES,
    HW_LINE_SIZE = 64,
    HW_VIEW_LINES = 8192,
};

// Remembers where the copies of some pages are, by their low address bits.
struct hw_recent_pages {
    struct hw_recent_page {
        uint64_t last_address; // of the page, so that a zeroed entry matches none
        uint8_t *bytes;
    } at[256];
};

static inline struct hw_recent_page *hw_recent_page(struct hw_recent_pages *pages, uint64_t address)
{
    return &pages->at[address / HW_PAGE_SIZE % HW_COUNT(pages->at)];
}

static inline uint64_t hw_last_in_page(uint64_t address)
{
    return address | (HW_PAGE_SIZE - 1);
}

struct hw_page {
    uint64_t address;
    bool has_unknown; // the page's row of `unknown` means nothing until this is set
};

typedef bool hw_page_reader(void *context, pid_t pid, uint64_t address,
                            uint8_t bytes[HW_PAGE_SIZE]);

struct hw_view {
    pid_t pid;
    hw_page_reader *read_hidden; // for pages that the kernel does not hand out; may be NULL
    void *context;
    unsigned page_count, line_count; // that have been touched; lines of a CPU's cache
    bool has_line[HW_VIEW_LINES];    // by the low bits of the address
    struct hw_recent_pages recent;   // only pages that are all known
    uint16_t slots[HW_VIEW_SLOTS];   // a hash table of indices into `pages`, plus one
    struct hw_page pages[HW_VIEW_PAGES];
    _Alignas(64) uint8_t bytes[HW_VIEW_PAGES][HW_PAGE_SIZE];
    bool unknown[HW_VIEW_PAGES][HW_PAGE_SIZE];
};

// Forgets every page, and looks at the process of thread `pid` from now on.
void hw_view_reset(struct hw_view *view, pid_t pid);

// These move up to 64 bytes. Bit N of `unknown` stands for byte N. They fail if the process cannot
// read the address, or the view is full.
bool hw_view_read(struct hw_view *view, uint64_t address, void *data, unsigned size,
                  uint64_t *unknown);
bool hw_view_write(struct hw_view *view, uint64_t address, const void *data, unsigned size,
                   uint64_t unknown);

uint8_t *hw_view_find_word(struct hw_view *view, uint64_t address);

static inline void hw_view_count_line(struct hw_view *view, uint64_t address)
{
    bool *has_line = &view->has_line[address / HW_LINE_SIZE % HW_VIEW_LINES];
    view->line_count += !*has_line;
    *has_line = true;
}

// The fast way: 8 bytes to read or write in place, if they lie in one page that is all known.
static inline uint8_t *hw_view_word(struct hw_view *view, uint64_t address)
{
    const struct hw_recent_page *page = hw_recent_page(&view->recent, address);
    hw_view_count_line(view, address);
    return __builtin_expect(page->last_address == hw_last_in_page(address + 7), true)
               ? page->bytes + address % HW_PAGE_SIZE
               : hw_view_find_word(view, address);
}
