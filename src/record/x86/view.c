#include "record/x86/view.h"

#include <sys/uio.h>

bool hw_read_page(pid_t pid, uint64_t address, uint8_t bytes[HW_PAGE_SIZE])
{
    struct iovec local = {bytes, HW_PAGE_SIZE}, remote = {(void *)address, HW_PAGE_SIZE};
    return process_vm_readv(pid, &local, 1, &remote, 1, 0) == HW_PAGE_SIZE;
}

void hw_view_reset(struct hw_view *view, pid_t pid)
{
    view->pid = pid;
    view->page_count = 0;
    memset(view->slots, 0, sizeof view->slots);
}

struct hw_page *hw_view_copy_in(struct hw_view *view, uint64_t address, uint16_t *slot)
{
    if (view->page_count == HW_VIEW_PAGES)
        return NULL;
    struct hw_page *page = &view->pages[view->page_count];
    if (!hw_read_page(view->pid, address, page->bytes))
        return NULL;
    page->address = address;
    page->has_unknown = false;
    *slot = (uint16_t)++view->page_count;
    return page;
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
            *unknown |= (uint64_t)view->unknown[page - view->pages][offset + i] << (done + i);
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
        bool *marks = view->unknown[page - view->pages];
        if (unknown && !page->has_unknown) {
            memset(marks, false, HW_PAGE_SIZE);
            page->has_unknown = true;
        }
        for (unsigned i = 0; page->has_unknown && i < part; i++)
            marks[offset + i] = unknown >> (done + i) & 1;
    }
    return true;
}
