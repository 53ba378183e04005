// fdata profiles.
#include "profiles.h"

static hw_error *fuzz(const uint8_t *data, size_t size)
{
    return fuzz_profile(HW_FORMAT_FDATA, data, size);
}
