// The public merge.
#include "bolt/merge.h"

#include "api/handle.h"
#include "api/options.h"

#include <math.h>

struct hotweld_merge {
    struct hw_handle handle;
    struct hw_merge merge;
};

hw_error *hotweld_merge_open(const struct hotweld_merge_opts *opts, struct hotweld_merge **merge)
{
    struct hotweld_merge_opts own;
    HW_TRY(hw_opts_copy(&own, opts, HOTWELD_MERGE_NORMALIZE | HOTWELD_MERGE_IGNORE_BUILD_ID));
    struct hotweld_merge *opened = HW_NEED(calloc(1, sizeof *opened));
    opened->handle.env =
        (struct hw_env){.threads = hw_choose_threads(0), .user = own.user, .warn = own.warn};
    opened->merge.options.normalize = own.flags & HOTWELD_MERGE_NORMALIZE;
    opened->merge.options.ignore_build_id = own.flags & HOTWELD_MERGE_IGNORE_BUILD_ID;
    *merge = opened;
    return NULL;
}

void hotweld_merge_close(struct hotweld_merge *merge)
{
    if (!merge)
        return;
    hw_merge_free(&merge->merge);
    hw_strings_free(&merge->handle.paths);
    free(merge);
}

static hw_error *check_input(const struct hotweld_merge *merge, double weight, const char *call)
{
    if (!(weight > 0) || !isfinite(weight))
        return hw_fail(HW_ERR_USAGE, "%s: the weight %g is not a number above 0", call, weight);
    return hw_handle_expect(&merge->handle, HW_HANDLE_READING, call);
}

hw_error *hotweld_merge_read(struct hotweld_merge *merge, const char *path, double weight)
{
    HW_TRY(check_input(merge, weight, __func__));
    HW_TRY(hw_handle_fail_on(&merge->handle, hw_handle_keep_path(&merge->handle, &path)));
    HW_AUTO(hw_input_close) struct hw_input *input = NULL;
    return hw_handle_fail_on(&merge->handle,
                             hw_input_open(path, &input)
                                 ?: hw_merge_add_input(&merge->merge, input, weight));
}

hw_error *hotweld_merge_read_memory(struct hotweld_merge *merge, const char *name, const void *data,
                                    size_t size, double weight)
{
    HW_TRY(check_input(merge, weight, __func__));
    HW_AUTO(hw_input_close) struct hw_input *input = NULL;
    return hw_handle_fail_on(&merge->handle,
                             hw_input_from_memory(name, data, size, &input)
                                 ?: hw_merge_add_input(&merge->merge, input, weight));
}

static hw_error *format(struct hotweld_merge *merge, struct hw_buf *text, const char *call)
{
    if (merge->handle.stage == HW_HANDLE_READING) {
        merge->handle.stage = HW_HANDLE_WRITING;
        HW_TRY(
            hw_handle_fail_on(&merge->handle, hw_merge_finish(&merge->merge, &merge->handle.env)));
    }
    HW_TRY(hw_handle_expect(&merge->handle, HW_HANDLE_WRITING, call));
    return hw_merge_write(&merge->merge, HW_PROBES_AS_READ, &merge->handle.env, text);
}

hw_error *hotweld_merge_write(struct hotweld_merge *merge, const char *path)
{
    HW_SCOPED(hw_buf_free) struct hw_buf text = {0};
    HW_TRY(format(merge, &text, __func__));
    return hw_handle_save(&merge->handle, path, &text);
}

hw_error *hotweld_merge_write_memory(struct hotweld_merge *merge, char **text, size_t *size)
{
    HW_SCOPED(hw_buf_free) struct hw_buf buf = {0};
    HW_TRY(format(merge, &buf, __func__));
    return hw_give_to_caller(&buf, text, size);
}
