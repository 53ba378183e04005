#include "record/pages.h"

#include <sys/mman.h>
#include <sys/uio.h>

enum {
    BATCH = 16,        // pages that are confirmed with one system call
    READY_PAGES = 128, // more than most bursts add
};

// Most of it may never be touched, so it is mapped, not cleared.
struct hw_pages *hw_pages_new(void)
{
    struct hw_pages *pages =
        mmap(NULL, sizeof *pages, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED)
        return NULL;
    madvise(pages, sizeof *pages, MADV_HUGEPAGE); // a burst starts with a cold TLB
    return pages;
}

void hw_pages_free(struct hw_pages *pages)
{
    if (!pages)
        return;
    hw_mappings_free(&pages->mappings);
    hw_mappings_free(&pages->own_mappings);
    hw_map_free(&pages->by_offset);
    munmap(pages, sizeof *pages);
}

void hw_pages_prepare(struct hw_pages *pages, pid_t pid, pid_t tid)
{
    if (pages->page_count == HW_CODE_PAGES) {
        hw_map_free(&pages->by_offset);
        pages->page_count = 0;
    }
    pages->tid = tid;
    // Fresh memory takes a long page fault, which should not fall in the burst.
    if (pages->page_count + READY_PAGES < HW_CODE_PAGES)
        pages->code[pages->page_count + READY_PAGES][0] = 0;
    if (pid == pages->pid && !pages->is_outdated)
        return;
    pages->pid = pid;
    pages->is_outdated = false;
    hw_mappings_free(&pages->mappings);
    hw_error_free(hw_list_mappings(tid, &pages->mappings)); // the view needs none
}

static uint32_t add_page(struct hw_pages *pages, uint64_t key, uint64_t address)
{
    uint32_t page = pages->page_count;
    if (page == HW_CODE_PAGES || !hw_read_page(pages->tid, address, pages->code[page]))
        return HW_NONE;
    HW_AUTO(hw_error_free) hw_error *error = hw_map_set(&pages->by_offset, key, page);
    return error ? HW_NONE : pages->page_count++;
}

static uint8_t *find_code(void *context, uint64_t address)
{
    struct hw_pages *pages = context;
    const struct hw_mapping *mapping = hw_mapping_at(&pages->mappings, address);
    if (!mapping || !(mapping->protection & PROT_EXEC)) {
        pages->is_outdated = true;
        return NULL;
    }
    if (!mapping->inode || mapping->is_shared || mapping->protection & PROT_WRITE)
        return NULL;
    uint64_t file = (mapping->inode ^ (uint64_t)mapping->minor << 40) * 0x9e3779b97f4a7c15;
    uint64_t key = file + (mapping->offset + address - mapping->start) / HW_PAGE_SIZE;
    uint32_t page = hw_map_get(&pages->by_offset, key);
    if (page == HW_NONE && (page = add_page(pages, key, address)) == HW_NONE)
        return NULL;
    if (!pages->used_at[page]) {
        pages->used_at[page] = address;
        pages->used[pages->used_count++] = (uint16_t)page;
    }
    return pages->used_at[page] == address ? pages->code[page] : NULL;
}

// Some of these pages fault when they are touched, so the kernel does the copying.
static bool read_clock_data(void *context, uint64_t address, uint8_t bytes[HW_PAGE_SIZE])
{
    struct hw_pages *pages = context;
    const struct hw_mapping *mapping = hw_mapping_at(&pages->mappings, address);
    if (!mapping || !hw_starts_with(mapping->path, "[vvar"))
        return false;
    if (!pages->own_mappings.list.count)
        hw_error_free(hw_list_mappings(getpid(), &pages->own_mappings));
    HW_EACH (own, &pages->own_mappings.list) {
        struct iovec from = {(void *)(own->start + address - mapping->start), HW_PAGE_SIZE};
        if (strcmp(own->path, mapping->path) == 0)
            return process_vm_writev(getpid(), &from, 1, &(struct iovec){bytes, HW_PAGE_SIZE}, 1,
                                     0) == HW_PAGE_SIZE;
    }
    return false;
}

struct hw_page_source hw_pages_source(struct hw_pages *pages)
{
    return (struct hw_page_source){find_code, read_clock_data, pages};
}

// A page that cannot be read any more has just been unmapped, or its process has ended.
static bool used_pages_are_current(const struct hw_pages *pages)
{
    uint8_t now[BATCH][HW_PAGE_SIZE];
    struct iovec local = {now, sizeof now}, remote[BATCH];
    for (unsigned done = 0; done < pages->used_count;) {
        const uint16_t *batch = pages->used + done;
        unsigned count = HW_MIN(BATCH, pages->used_count - done);
        for (unsigned i = 0; i < count; i++)
            remote[i] = (struct iovec){(void *)pages->used_at[batch[i]], HW_PAGE_SIZE};
        ssize_t copied = process_vm_readv(pages->tid, &local, 1, remote, count, 0) / HW_PAGE_SIZE;
        for (ssize_t i = 0; i < copied; i++)
            if (memcmp(now[i], pages->code[batch[i]], HW_PAGE_SIZE) != 0)
                return false;
        done += HW_MAX(copied, 1);
    }
    return true;
}

bool hw_pages_confirm(struct hw_pages *pages)
{
    bool is_current = used_pages_are_current(pages);
    HW_EACH_OF (page, pages->used, pages->used_count)
        pages->used_at[*page] = 0;
    pages->used_count = 0;
    if (!is_current) {
        pages->is_outdated = true;
        pages->page_count = HW_CODE_PAGES;
    }
    return is_current;
}
