#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

static const hw_error out_of_memory = {HW_ERR_SYSTEM, "out of memory"};

hw_error *hw_out_of_memory(void)
{
    return (hw_error *)&out_of_memory;
}

static hw_error *create(enum hw_error_kind kind, const char *format, va_list args,
                        const char *cause)
{
    char *formatted;
    if (vasprintf(&formatted, format, args) < 0)
        return hw_out_of_memory();
    HW_AUTO(free) char *text = formatted;
    size_t size = strlen(text) + (cause ? strlen(cause) + 2 : 0) + 1;
    hw_error *error = HW_NEED((hw_error *)malloc(sizeof *error + size));
    char *message = (char *)(error + 1);
    snprintf(message, size, "%s%s%s", text, cause ? ": " : "", cause ? cause : "");
    *error = (hw_error){kind, message};
    return error;
}

hw_error *hw_fail(enum hw_error_kind kind, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    hw_error *error = create(kind, format, args, NULL);
    va_end(args);
    return error;
}

hw_error *hw_fail_errno(const char *format, ...)
{
    char storage[128];
    const char *cause = strerror_r(errno, storage, sizeof storage);
    va_list args;
    va_start(args, format);
    hw_error *error = create(HW_ERR_SYSTEM, format, args, cause);
    va_end(args);
    return error;
}

hw_error *hw_error_within(hw_error *error, const char *format, ...)
{
    if (!error)
        return NULL;
    va_list args;
    va_start(args, format);
    hw_error *wrapped = create(error->kind, format, args, error->message);
    va_end(args);
    if (wrapped != &out_of_memory)
        wrapped->remedies = error->remedies;
    hw_error_free(error);
    return wrapped;
}

void hw_error_free(hw_error *error)
{
    if (error != &out_of_memory)
        free(error);
}
