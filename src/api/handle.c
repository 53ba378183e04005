#include "api/handle.h"

#include "base/output.h"

hw_error *hw_handle_expect(const struct hw_handle *handle, enum hw_handle_stage stage,
                           const char *call)
{
    static const char *const reasons[] = {
        [HW_HANDLE_READING] = "hotweld_job_attribute() must come first",
        [HW_HANDLE_WRITING] = "the input has been ended",
        [HW_HANDLE_FAILED] = "an earlier call failed, so the handle can only be closed",
    };
    if (handle->stage == stage)
        return NULL;
    return hw_fail(HW_ERR_USAGE, "%s: %s", call, reasons[handle->stage]);
}

hw_error *hw_handle_fail_on(struct hw_handle *handle, hw_error *error)
{
    if (error)
        handle->stage = HW_HANDLE_FAILED;
    return error;
}

hw_error *hw_handle_keep_path(struct hw_handle *handle, const char **path)
{
    uint32_t id;
    HW_TRY(hw_strings_add(&handle->paths, *path, strlen(*path), &id));
    *path = handle->paths.items.at[id].text;
    return NULL;
}

hw_error *hw_handle_check_output(const struct hw_handle *handle, const char *path)
{
    HW_EACH (input, &handle->paths.items)
        HW_TRY(hw_output_check_distinct(path, input->text));
    return NULL;
}

hw_error *hw_handle_save(const struct hw_handle *handle, const char *path,
                         const struct hw_buf *text)
{
    return hw_handle_check_output(handle, path) ?: hw_output_save(path, text);
}

hw_error *hw_give_to_caller(struct hw_buf *text, char **data, size_t *size)
{
    hw_buf_putc(text, '\0');
    HW_TRY(hw_buf_check(text));
    *data = text->data;
    *size = text->size - 1;
    *text = (struct hw_buf){0};
    return NULL;
}
