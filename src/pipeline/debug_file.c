#include "pipeline/debug_file.h"

#include "base/output.h"

hw_error *hw_make_debug_file(const struct hw_debug_file_request *request, const struct hw_env *env,
                             struct hw_debug_file *file)
{
    HW_SCOPED(hw_elf_close) struct hw_elf binary = {0};
    HW_TRY(hw_elf_open(request->binary, &binary));
    HW_TRY(hw_debug_file_find_source(file, &binary, request->source));
    HW_TRY(hw_debug_file_make(file, &binary, file->source.path, env));
    return hw_debug_file_save(file, binary.path, request->output);
}
