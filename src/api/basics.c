// The public functions that need no handle.
#include "base/error.h"

#include <hotweld/hotweld.h>

const char *hotweld_version(void)
{
    return HOTWELD_VERSION;
}

enum hotweld_cause hotweld_error_cause(const hw_error *error)
{
    static const enum hotweld_cause causes[] = {
        [HW_ERR_USAGE] = HOTWELD_ERR_USAGE,       [HW_ERR_FORMAT] = HOTWELD_ERR_FORMAT,
        [HW_ERR_MISMATCH] = HOTWELD_ERR_MISMATCH, [HW_ERR_UNSUPPORTED] = HOTWELD_ERR_UNSUPPORTED,
        [HW_ERR_SYSTEM] = HOTWELD_ERR_SYSTEM,
    };
    return causes[error->kind];
}

const char *hotweld_error_message(const hw_error *error)
{
    return error->message;
}

void hotweld_error_free(hw_error *error)
{
    hw_error_free(error);
}
