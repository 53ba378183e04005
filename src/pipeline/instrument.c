#include "pipeline/instrument.h"

#include "base/attributes.h"
#include "rewrite/debug/debug_file.h"

hw_error *hw_instrument(const struct hw_instrument_request *request, const struct hw_env *env,
                        struct hw_instrumented *result)
{
    struct hw_sources sources = request->sources;
    sources.options.untranslated = true; // so that a rewritten file is refused as such
    struct hw_target *target = &result->target;
    HW_TRY(hw_check_output(&sources, request->output));
    HW_TRY(hw_check_output(&sources, request->file.path));
    HW_TRY(hw_load_target(target, &sources, env));
    HW_TRY(hw_output_check_distinct(request->output, target->binary->path));

    HW_AUTO(hw_output_close) struct hw_output *output = NULL;
    HW_TRY(hw_output_open(request->output, HW_OWNER_ONLY, &output));
    HW_TRY(hw_add_counters(&target->cfgs, &request->file, env, output, &result->exactness));
    HW_TRY(hw_output_take_attributes(output, target->binary->path, env));
    HW_TRY(hw_copy_split_package(target->binary->path, output));
    return hw_output_commit(output);
}

void hw_instrumented_free(struct hw_instrumented *result)
{
    hw_target_close(&result->target);
}
