#include "base/remedy.h"
#include "pipeline/convert.h"

#include <sys/stat.h>

// The addresses in a raw profile mean nothing without the binary that ran.
static hw_error *check_names_functions(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return NULL; // a pipe cannot be read twice; it is refused later if it does not fit
    HW_AUTO(hw_input_close) struct hw_input *input = NULL;
    enum hw_format format;
    HW_TRY(hw_input_open(path, &input));
    HW_TRY(hw_format_detect(input, &format));
    if (!hw_format_has_addresses(format))
        return NULL;
    return hw_suggest(
        HW_REMEDY_OLD_BINARY,
        hw_fail(HW_ERR_USAGE,
                "%s holds addresses, so remapping it needs the binary that was profiled", path));
}

hw_error *hw_convert_stale(const struct hw_convert_request *request, const struct hw_env *env,
                           struct hw_converted *result)
{
    const struct hw_sources *sources = &request->sources;
    struct hw_loaded *loaded = &result->loaded;
    HW_TRY(hw_check_output(sources, request->outputs.path));
    HW_TRY(hw_check_output(sources, request->outputs.yaml_path));
    if (sources->old_binary) {
        HW_TRY(hw_load_target(&loaded->target, sources, env));
        HW_TRY(hw_load_remapped(&loaded->feedback, &loaded->target, sources, &result->remapped));
    } else {
        HW_EACH (path, &sources->profiles)
            HW_TRY(check_names_functions(*path));
        HW_TRY(hw_load(loaded, sources, env));
        HW_TRY(hw_feedback_refresh(&loaded->feedback, &result->remapped));
    }
    return hw_feedback_save(&loaded->feedback, &request->outputs);
}
