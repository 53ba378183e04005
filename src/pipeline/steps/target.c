#include "pipeline/steps/target.h"

struct hw_perf_options hw_perf_options_of(const struct hw_load_options *options)
{
    struct hw_perf_options perf = options->perf;
    perf.plain_samples |= options->attribute.plain_samples;
    perf.keep_foreign_memory |= options->attribute.keep_foreign_memory;
    return perf;
}

hw_error *hw_target_open_headers(struct hw_target *target, const char *path,
                                 const struct hw_load_options *options, const struct hw_env *env)
{
    target->options = *options;
    target->options.perf = hw_perf_options_of(options);
    target->env = env;
    HW_TRY(hw_binary_open_headers(path, &options->binary, &target->binary));
    if (hw_target_bat(target) && !hw_section_named(target->binary, HW_BAT_SECTION))
        return hw_fail(
            HW_ERR_UNSUPPORTED,
            "%s has been optimized, and has no " HW_BAT_SECTION
            " that leads back to its input: pass --enable-bat to llvm-bolt, or profile the input",
            path);
    return NULL;
}

hw_error *hw_target_analyse(struct hw_target *target)
{
    HW_TRY(hw_binary_analyse(target->binary, target->env));
    HW_TRY(hw_cfgs_init(&target->cfgs, target->binary, &target->options.cfg));
    return hw_target_bat(target) ? hw_bat_read(target->binary, &target->bat) : NULL;
}

hw_error *hw_target_open(struct hw_target *target, const char *path,
                         const struct hw_load_options *options, const struct hw_env *env)
{
    HW_TRY(hw_target_open_headers(target, path, options, env));
    return hw_target_analyse(target);
}

void hw_target_close(struct hw_target *target)
{
    hw_bat_free(&target->bat);
    hw_cfgs_free(&target->cfgs);
    hw_binary_close(target->binary);
    *target = (struct hw_target){0};
}
