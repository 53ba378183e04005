#include "rewrite/build.h"
#include "rewrite/debug/debug.h"
#include "rewrite/verify/verify.h"

const char *hw_skip_reason(enum hw_skip skip)
{
    static const char *const reasons[] = {HW_SKIPS(HW_TEXT_OF)};
    return reasons[skip];
}

struct finishing {
    const struct hw_build *build;
    const struct hw_env *env;
    struct hw_output *output;
};

static hw_error *verify_file(void *context)
{
    const struct finishing *it = context;
    const struct hw_buf *file = &it->build->image.file;
    return hw_verify(it->build->map.binary, file->data, file->size, &it->build->map, it->env);
}

static hw_error *write_file(void *context)
{
    const struct finishing *it = context;
    return hw_image_write(&it->build->image, it->output);
}

// Nobody sees a temporary file before it is committed, but what goes into a pipe is gone.
static hw_error *verify_and_write(struct finishing *it)
{
    if (it->output->temporary)
        return hw_side_by_side(it->env, verify_file, write_file, it);
    HW_TRY(verify_file(it));
    return write_file(it);
}

hw_error *hw_write_build(const struct hw_build *build, const struct hw_env *env,
                         struct hw_output *output)
{
    HW_TRY(verify_and_write(&(struct finishing){build, env, output}));
    hw_stage_done(env, "verify and write");
    return NULL;
}

static hw_error *make_debug_file(const struct hw_build *build, const struct hw_env *env,
                                 struct hw_debug_file *file)
{
    const char *input = build->map.binary->path;
    HW_SCOPED(hw_elf_close) struct hw_elf output = {0};
    HW_TRY(hw_elf_parse(input, build->image.file.data, build->image.file.size, &output));
    HW_AUTO(hw_error_free) hw_error *error = hw_debug_file_make(file, &output, input, env);
    if (error && error->kind == HW_ERR_SYSTEM)
        return HW_TAKE(error);
    if (error)
        hw_warn(env, "%s; the output has no debug file", error->message);
    hw_stage_done(env, "make the debug file");
    return NULL;
}

hw_error *hw_rewrite(const struct hw_cfgs *cfgs, const struct hw_layout *layout,
                     const struct hw_env *env, struct hw_output *output,
                     struct hw_rewritten *result)
{
    HW_SCOPED(hw_build_free) struct hw_build build = {0};
    HW_TRY(hw_debug_file_plan(&result->debug_file, cfgs->binary));
    HW_TRY(hw_build_file(cfgs, layout, env, &build, result));
    HW_TRY(hw_write_build(&build, env, output));
    if (result->debug_file.source.image && output->temporary)
        HW_TRY(make_debug_file(&build, env, &result->debug_file));
    result->map = build.map;
    build.map = (struct hw_address_map){0};
    return NULL;
}

void hw_rewritten_free(struct hw_rewritten *result)
{
    hw_vec_free(&result->skips);
    hw_address_map_free(&result->map);
    hw_debug_file_free(&result->debug_file);
}
