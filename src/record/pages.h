// The pages that an emulator does not read from its process in each burst.
//
// Copies of code are kept from burst to burst, and shared by all the processes that map the same
// file. Most of the pages that a burst touches are code, and reading them would be a good part of
// the time for which the thread is held. Code can change, so the copies are only a guess, which is
// checked when the thread runs again.
//
// The vDSO's clock data cannot be read from outside, but the recorder has the same.
#pragma once

#include "arch/view.h"
#include "base/map.h"
#include "record/proc.h"

enum { HW_CODE_PAGES = 4096 }; // a full cache starts afresh

struct hw_pages {
    pid_t pid, tid;
    bool is_outdated; // `mappings` may lack some of the process's
    struct hw_mappings mappings, own_mappings;
    struct hw_map by_offset; // from a file and an offset to a page
    unsigned page_count, used_count;
    uint16_t used[HW_CODE_PAGES];    // the pages that this burst relies on
    uint64_t used_at[HW_CODE_PAGES]; // for each page, where; 0 if it is not among them
    _Alignas(64) uint8_t code[HW_CODE_PAGES][HW_PAGE_SIZE];
};

// NULL if memory runs out.
struct hw_pages *hw_pages_new(void);
void hw_pages_free(struct hw_pages *pages);

struct hw_page_source hw_pages_source(struct hw_pages *pages);

// Before a burst in thread `tid` of process `pid`, while it still runs.
void hw_pages_prepare(struct hw_pages *pages, pid_t pid, pid_t tid);

// After a burst: whether the code that it used is that of the process.
bool hw_pages_confirm(struct hw_pages *pages);
