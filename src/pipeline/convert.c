#include "pipeline/convert.h"

hw_error *hw_convert(const struct hw_convert_request *request, const struct hw_env *env,
                     struct hw_converted *result)
{
    struct hw_feedback *feedback = &result->loaded.feedback;
    HW_TRY(hw_check_output(&request->sources, request->outputs.path));
    HW_TRY(hw_check_output(&request->sources, request->outputs.yaml_path));
    bool keeps_addresses = request->outputs.options.format == HW_FORMAT_PREAGG;
    HW_TRY((keeps_addresses ? hw_load : hw_load_exactly)(&result->loaded, &request->sources, env));
    HW_TRY(hw_feedback_check_fresh(feedback));
    if (request->infers)
        HW_TRY(hw_feedback_infer(feedback, &result->inferred));
    return hw_feedback_save(feedback, &request->outputs);
}
