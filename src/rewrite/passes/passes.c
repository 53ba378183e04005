#include "rewrite/passes/passes.h"

static hw_error *give_tables(const struct hw_analysis *analysis, struct hw_ir_func *func)
{
    return analysis->backend->give_tables ? analysis->backend->give_tables(analysis, func) : NULL;
}

static hw_pass *const passes[] = {give_tables, hw_bypass_veneers, hw_bypass_plt, hw_straighten,
                                  hw_mark_loops};

static hw_error *improve_func(void *context, size_t index, HW_UNUSED unsigned worker)
{
    struct hw_ir *ir = context;
    HW_EACH_OF (pass, passes, HW_COUNT(passes))
        HW_TRY((*pass)(ir->analysis, &ir->funcs.at[index]));
    return hw_promote_calls(ir, &ir->funcs.at[index]);
}

hw_error *hw_improve(struct hw_ir *ir, const struct hw_env *env)
{
    HW_TRY(hw_parallel_for_many(env, ir->funcs.count, improve_func, ir));
    return hw_inline_calls(ir, env);
}
