#include "pipeline/merge.h"

#include "base/output.h"
#include "base/remedy.h"
#include "bolt/local_names.h"

static hw_error *save(const struct hw_merge_request *request, const struct hw_env *env,
                      const struct hw_merge *merge)
{
    if (request->writes_no_yaml && merge->format == HW_FORMAT_YAML)
        return NULL;
    HW_SCOPED(hw_buf_free) struct hw_buf text = {0};
    HW_AUTO(hw_output_close) struct hw_output *output = NULL;
    HW_TRY(hw_output_open_text(request->output, &text, &output));
    HW_TRY(hw_merge_write(merge, request->probe_encoding, env, &text));
    HW_TRY(hw_output_finish_text(output, &text));
    return hw_output_commit(output);
}

static hw_error *warn_of_two_names(const struct hw_merge *merge, const struct hw_env *env)
{
    const char *name = NULL;
    if (merge->format == HW_FORMAT_YAML && merge->input_count > 1)
        HW_TRY(hw_find_local_named_twice(&merge->profile, &merge->profile, &name));
    if (!name)
        return NULL;
    hw_warn(env,
            "local functions such as %s are also listed without their file, and the two are not "
            "added up; first convert each input with the original binary",
            name);
    hw_hint(env, HW_REMEDY_CONVERT);
    return NULL;
}

hw_error *hw_merge_and_save(const struct hw_merge_request *request, const struct hw_env *env,
                            struct hw_merge *merge)
{
    HW_EACH_OF (file, request->files, request->file_count)
        HW_TRY(hw_output_check_distinct(request->output, file->path));
    HW_TRY(hw_merge_files(merge, request->files, request->file_count, env));
    if (merge->skipped_count && merge->input_count == 0)
        return hw_fail(HW_ERR_FORMAT, "every input is damaged or unreadable");
    HW_TRY(hw_merge_finish(merge, env));
    hw_stage_done(env, "merge");
    HW_TRY(save(request, env, merge));
    hw_stage_done(env, "write");
    return warn_of_two_names(merge, env);
}
