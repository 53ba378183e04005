#include "record/vvar.h"

#include <sys/uio.h>

static const struct hw_mapping *find(const struct hw_vvar *vvar, uint64_t address)
{
    const struct hw_mapping *mapping = hw_mapping_at(&vvar->mappings, address);
    return mapping && hw_starts_with(mapping->path, "[vvar") ? mapping : NULL;
}

// Some of these pages fault when they are touched, so the kernel does the copying.
bool hw_vvar_read(void *context, pid_t pid, uint64_t address, uint8_t bytes[HW_PAGE_SIZE])
{
    struct hw_vvar *vvar = context;
    if (pid != vvar->pid || !find(vvar, address)) {
        vvar->pid = pid;
        hw_mappings_free(&vvar->mappings);
        hw_error_free(hw_list_mappings(pid, &vvar->mappings));
    }
    const struct hw_mapping *mapping = find(vvar, address);
    if (!mapping)
        return false;
    if (!vvar->own_mappings.list.count)
        hw_error_free(hw_list_mappings(getpid(), &vvar->own_mappings));
    HW_EACH (own, &vvar->own_mappings.list) {
        struct iovec from = {(void *)(own->start + address - mapping->start), HW_PAGE_SIZE},
                     to = {bytes, HW_PAGE_SIZE};
        if (strcmp(own->path, mapping->path) == 0)
            return process_vm_writev(getpid(), &from, 1, &to, 1, 0) == HW_PAGE_SIZE;
    }
    return false;
}

void hw_vvar_free(struct hw_vvar *vvar)
{
    hw_mappings_free(&vvar->mappings);
    hw_mappings_free(&vvar->own_mappings);
}
