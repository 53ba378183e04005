#include "record/x86/view.h"

#include <sys/uio.h>

void hw_view_reset(struct hw_view *view, pid_t pid)
{
    view->pid = pid;
    view->page_count = 0;
    memset(view->slots, 0, sizeof view->slots);
}

static struct hw_page *copy_in(struct hw_view *view, uint64_t address, uint16_t *slot)
{
    if (view->page_count == HW_VIEW_PAGES)
        return NULL;
    struct hw_page *page = &view->pages[view->page_count];
    struct iovec local = {page->bytes, HW_PAGE_SIZE}, remote = {(void *)address, HW_PAGE_SIZE};
    if (process_vm_readv(view->pid, &local, 1, &remote, 1, 0) != HW_PAGE_SIZE)
        return NULL;
    page->address = address;
    page->has_unknown = false;
    *slot = (uint16_t)++view->page_count;
    return page;
}

struct hw_page *hw_view_page(struct hw_view *view, uint64_t address)
{
    address -= address % HW_PAGE_SIZE;
    for (uint64_t probe = address * 0x9e3779b97f4a7c15 >> 40;; probe++) {
        uint16_t *slot = &view->slots[probe % HW_VIEW_SLOTS];
        if (!*slot)
            return copy_in(view, address, slot);
        if (view->pages[*slot - 1].address == address)
            return &view->pages[*slot - 1];
    }
}

bool hw_view_read(struct hw_view *view, uint64_t address, void *data, unsigned size,
                  uint64_t *unknown)
{
    *unknown = 0;
    for (unsigned done = 0, part; done < size; done += part) {
        const struct hw_page *page = hw_view_page(view, address + done);
        if (!page)
            return false;
        unsigned offset = (address + done) % HW_PAGE_SIZE;
        part = HW_MIN(size - done, HW_PAGE_SIZE - offset);
        memcpy((char *)data + done, page->bytes + offset, part);
        for (unsigned i = 0; page->has_unknown && i < part; i++)
            *unknown |= (uint64_t)page->unknown[offset + i] << (done + i);
    }
    return true;
}

bool hw_view_write(struct hw_view *view, uint64_t address, const void *data, unsigned size,
                   uint64_t unknown)
{
    for (unsigned done = 0, part; done < size; done += part) {
        struct hw_page *page = hw_view_page(view, address + done);
        if (!page)
            return false;
        unsigned offset = (address + done) % HW_PAGE_SIZE;
        part = HW_MIN(size - done, HW_PAGE_SIZE - offset);
        memcpy(page->bytes + offset, (const char *)data + done, part);
        if (unknown && !page->has_unknown) {
            memset(page->unknown, 0, sizeof page->unknown);
            page->has_unknown = true;
        }
        for (unsigned i = 0; page->has_unknown && i < part; i++)
            page->unknown[offset + i] = unknown >> (done + i) & 1;
    }
    return true;
}
