#include "record/x86/code.h"

#include "base/sort.h"

#include <sys/mman.h>
#include <sys/uio.h>

enum {
    BATCH = 16,        // pages that are confirmed with one system call
    READY_PAGES = 128, // more than most bursts add
};

void hw_code_prepare(struct hw_code_cache *cache, pid_t pid, pid_t tid)
{
    if (cache->page_count == HW_CODE_PAGES) {
        hw_map_free(&cache->by_place);
        cache->page_count = 0;
    }
    cache->tid = tid;
    // Fresh memory takes a long page fault, which should not fall in the burst.
    if (cache->page_count + READY_PAGES < HW_CODE_PAGES)
        cache->pages[cache->page_count + READY_PAGES][0] = 0;
    memset(&cache->recent, 0, sizeof cache->recent);
    if (pid == cache->pid && !cache->is_outdated)
        return;
    cache->pid = pid;
    cache->is_outdated = false;
    hw_mappings_free(&cache->mappings);
    hw_error_free(hw_list_mappings(tid, &cache->mappings)); // the view needs none
}

static uint32_t add_page(struct hw_code_cache *cache, uint64_t place, uint64_t address)
{
    uint32_t page = cache->page_count;
    if (page == HW_CODE_PAGES || !hw_read_page(cache->tid, address, cache->pages[page]))
        return HW_NONE;
    HW_AUTO(hw_error_free) hw_error *error = hw_map_set(&cache->by_place, place, page);
    return error ? HW_NONE : cache->page_count++;
}

uint8_t *hw_code_find_page(struct hw_code_cache *cache, uint64_t address)
{
    size_t rank = hw_rank(cache->mappings.list.at, cache->mappings.list.count, start, address);
    const struct hw_mapping *mapping = rank ? &cache->mappings.list.at[rank - 1] : NULL;
    if (!mapping || address >= mapping->end || !(mapping->protection & PROT_EXEC)) {
        cache->is_outdated = true;
        return NULL;
    }
    if (!mapping->inode || mapping->is_shared || mapping->protection & PROT_WRITE)
        return NULL;
    uint64_t file = (mapping->inode ^ (uint64_t)mapping->minor << 40) * 0x9e3779b97f4a7c15;
    uint64_t place = file + (mapping->offset + address - mapping->start) / HW_PAGE_SIZE;
    uint32_t page = hw_map_get(&cache->by_place, place);
    if (page == HW_NONE && (page = add_page(cache, place, address)) == HW_NONE)
        return NULL;
    if (!cache->used_at[page]) {
        cache->used_at[page] = address;
        cache->used[cache->used_count++] = (uint16_t)page;
    }
    return cache->used_at[page] == address ? cache->pages[page] : NULL;
}

// A page that cannot be read any more has just been unmapped, or its process has ended.
static bool used_pages_are_current(const struct hw_code_cache *cache)
{
    uint8_t now[BATCH][HW_PAGE_SIZE];
    struct iovec local = {now, sizeof now}, remote[BATCH];
    for (unsigned done = 0; done < cache->used_count;) {
        const uint16_t *pages = cache->used + done;
        unsigned count = HW_MIN(BATCH, cache->used_count - done);
        for (unsigned i = 0; i < count; i++)
            remote[i] = (struct iovec){(void *)cache->used_at[pages[i]], HW_PAGE_SIZE};
        ssize_t copied = process_vm_readv(cache->tid, &local, 1, remote, count, 0) / HW_PAGE_SIZE;
        for (ssize_t i = 0; i < copied; i++)
            if (memcmp(now[i], cache->pages[pages[i]], HW_PAGE_SIZE) != 0)
                return false;
        done += HW_MAX(copied, 1);
    }
    return true;
}

bool hw_code_confirm(struct hw_code_cache *cache)
{
    bool is_current = used_pages_are_current(cache);
    HW_EACH_OF (page, cache->used, cache->used_count)
        cache->used_at[*page] = 0;
    cache->used_count = 0;
    if (!is_current) {
        cache->is_outdated = true;
        cache->page_count = HW_CODE_PAGES;
    }
    return is_current;
}

void hw_code_free(struct hw_code_cache *cache)
{
    hw_mappings_free(&cache->mappings);
    hw_map_free(&cache->by_place);
}
