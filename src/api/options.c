#include "api/options.h"

enum { MAX_OPTS_SIZE = 4096 };

hw_error *hw_opts_copy_sized(void *own, size_t own_size, const void *given)
{
    memset(own, 0, own_size);
    if (!given)
        return NULL;
    size_t size = *(const size_t *)given;
    if (size < sizeof size || size > MAX_OPTS_SIZE)
        return hw_fail(HW_ERR_USAGE, "the options have a size of %zu; set it to their sizeof",
                       size);
    for (size_t at = own_size; at < size; at++)
        if (((const uint8_t *)given)[at])
            return hw_fail(HW_ERR_USAGE, "an option is newer than libhotweld " HOTWELD_VERSION);
    memcpy(own, given, HW_MIN(size, own_size));
    return NULL;
}

hw_error *hw_opts_check_flags(uint64_t flags, uint64_t known)
{
    if (!(flags & ~known))
        return NULL;
    return hw_fail(HW_ERR_USAGE,
                   "libhotweld " HOTWELD_VERSION " does not know the flags 0x%" PRIx64,
                   flags & ~known);
}
