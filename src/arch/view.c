#include "arch/view.h"

#include "base/map.h"

#include <sys/uio.h>

static bool read_page(const struct hw_view *view, uint64_t address, uint8_t bytes[HW_PAGE_SIZE])
{
    struct iovec local = {bytes, HW_PAGE_SIZE}, remote = {(void *)address, HW_PAGE_SIZE};
    return process_vm_readv(view->pid, &local, 1, &remote, 1, 0) == HW_PAGE_SIZE ||
           (view->read_hidden && view->read_hidden(view->context, view->pid, address, bytes));
}

void hw_view_reset(struct hw_view *view, pid_t pid)
{
    view->pid = pid;
    view->page_count = view->line_count = 0;
    memset(view->has_line, false, sizeof view->has_line);
    memset(&view->recent, 0, sizeof view->recent);
    memset(view->slots, 0, sizeof view->slots);
}

static uint32_t copy_in(struct hw_view *view, uint64_t address, uint16_t *slot)
{
    uint32_t page = view->page_count;
    if (page == HW_VIEW_PAGES || !read_page(view, address, view->bytes[page]))
        return HW_NONE;
    view->pages[page] = (struct hw_page){address};
    *slot = (uint16_t)++view->page_count;
    return page;
}

static uint32_t find_page(struct hw_view *view, uint64_t address)
{
    hw_view_count_line(view, address);
    address -= address % HW_PAGE_SIZE;
    for (size_t probe = hw_scatter(address, 16);; probe++) {
        uint16_t *slot = &view->slots[probe % HW_VIEW_SLOTS];
        if (!*slot)
            return copy_in(view, address, slot);
        if (view->pages[*slot - 1].address == address)
            return *slot - 1;
    }
}

uint8_t *hw_view_find_word(struct hw_view *view, uint64_t address)
{
    uint32_t page = find_page(view, address), offset = address % HW_PAGE_SIZE;
    if (page == HW_NONE || view->pages[page].has_unknown || offset + 8 > HW_PAGE_SIZE)
        return NULL;
    *hw_recent_page(&view->recent, address) =
        (struct hw_recent_page){hw_last_in_page(address), view->bytes[page]};
    return view->bytes[page] + offset;
}

bool hw_view_read(struct hw_view *view, uint64_t address, void *data, unsigned size,
                  uint64_t *unknown)
{
    *unknown = 0;
    for (unsigned done = 0, part; done < size; done += part) {
        uint32_t page = find_page(view, address + done);
        if (page == HW_NONE)
            return false;
        unsigned offset = (address + done) % HW_PAGE_SIZE;
        part = HW_MIN(size - done, HW_PAGE_SIZE - offset);
        memcpy((char *)data + done, view->bytes[page] + offset, part);
        for (unsigned i = 0; view->pages[page].has_unknown && i < part; i++)
            *unknown |= (uint64_t)view->unknown[page][offset + i] << (done + i);
    }
    return true;
}

bool hw_view_write(struct hw_view *view, uint64_t address, const void *data, unsigned size,
                   uint64_t unknown)
{
    for (unsigned done = 0, part; done < size; done += part) {
        uint32_t page = find_page(view, address + done);
        if (page == HW_NONE)
            return false;
        unsigned offset = (address + done) % HW_PAGE_SIZE;
        part = HW_MIN(size - done, HW_PAGE_SIZE - offset);
        memcpy(view->bytes[page] + offset, (const char *)data + done, part);
        bool *marks = view->unknown[page];
        if (unknown && !view->pages[page].has_unknown) {
            memset(marks, false, HW_PAGE_SIZE);
            view->pages[page].has_unknown = true;
            *hw_recent_page(&view->recent, address + done) = (struct hw_recent_page){0};
        }
        for (unsigned i = 0; view->pages[page].has_unknown && i < part; i++)
            marks[offset + i] = unknown >> (done + i) & 1;
    }
    return true;
}
