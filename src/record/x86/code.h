// Copies of the pages of programs and libraries, kept from burst to burst and shared by all the
// processes that map the same file. Most of the pages that a burst touches are code, and reading
// them would be a good part of the time for which the thread is held.
//
// Code can change, so the copies are only a guess. They are checked when the thread runs again.
#pragma once

#include "base/map.h"
#include "record/proc.h"
#include "record/x86/view.h"

enum { HW_CODE_PAGES = 4096 }; // a full cache starts afresh

struct hw_code_cache {
    pid_t pid, tid;
    bool is_outdated; // `mappings` may lack some of the process's
    struct hw_mappings mappings;
    struct hw_map by_place; // from a file and an offset to a page
    struct hw_recent_pages recent;
    unsigned page_count, used_count;
    uint16_t used[HW_CODE_PAGES];    // the pages that this burst relies on
    uint64_t used_at[HW_CODE_PAGES]; // for each page, where; 0 if it is not among them
    uint8_t pages[HW_CODE_PAGES][HW_PAGE_SIZE];
};

// Before a burst in thread `tid` of process `pid`, while it still runs.
void hw_code_prepare(struct hw_code_cache *cache, pid_t pid, pid_t tid);

uint8_t *hw_code_find_page(struct hw_code_cache *cache, uint64_t address);

// The page that starts at `address`, or NULL if it is not read-only code from a file.
static inline const uint8_t *hw_code_page(struct hw_code_cache *cache, uint64_t address)
{
    struct hw_recent_page *page = hw_recent_page(&cache->recent, address);
    if (page->last_address != hw_last_in_page(address))
        *page =
            (struct hw_recent_page){hw_last_in_page(address), hw_code_find_page(cache, address)};
    return page->bytes;
}

// After a burst: whether the pages that it used are those of the process.
bool hw_code_confirm(struct hw_code_cache *cache);

void hw_code_free(struct hw_code_cache *cache);
