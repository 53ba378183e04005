#include "api/handle.h"

#include "base/output.h"

enum { MAX_OPTS_SIZE = 4096 };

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

hw_error *hw_handle_expect(const struct hw_handle *handle, enum hw_stage stage, const char *call)
{
    static const char *const obstacles[] = {
        [HW_STAGE_INPUT] = "hotweld_job_attribute() must come first",
        [HW_STAGE_OUTPUT] = "the input has been ended",
        [HW_STAGE_FAILED] = "an earlier call failed, so the handle can only be closed",
    };
    if (handle->stage == stage)
        return NULL;
    return hw_fail(HW_ERR_USAGE, "%s: %s", call, obstacles[handle->stage]);
}

hw_error *hw_handle_note(struct hw_handle *handle, hw_error *outcome)
{
    if (outcome)
        handle->stage = HW_STAGE_FAILED;
    return outcome;
}

hw_error *hw_handle_keep_path(struct hw_handle *handle, const char **path)
{
    uint32_t id;
    HW_TRY(hw_strings_add(&handle->paths, *path, strlen(*path), &id));
    *path = handle->paths.items.at[id].text;
    return NULL;
}

hw_error *hw_handle_save(const struct hw_handle *handle, const char *path,
                         const struct hw_buf *text)
{
    HW_EACH (input, &handle->paths.items)
        HW_TRY(hw_output_check_distinct(path, input->text));
    return hw_output_save(path, text);
}

hw_error *hw_hand_over(struct hw_buf *text, char **data, size_t *size)
{
    hw_buf_putc(text, '\0');
    HW_TRY(hw_buf_check(text));
    *data = text->data;
    *size = text->size - 1;
    *text = (struct hw_buf){0};
    return NULL;
}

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
