// The stages of a rewrite, in their order. Each reads the results of those before it.
#include "rewrite/build.h"

#include "base/remedy.h"
#include "program/bat.h"
#include "rewrite/debug/debug.h"
#include "rewrite/elf/tables.h"
#include "rewrite/emit/emit.h"
#include "rewrite/huge_pages.h"

static hw_error *nothing_moves(const struct hw_analysis *analysis, const struct hw_layout *layout)
{
    const struct hw_body *heaviest = NULL;
    HW_EACH_OF (body, analysis->bodies.at, layout->funcs.count)
        if (!heaviest || body->layout->counts->weight > heaviest->layout->counts->weight)
            heaviest = body;
    hw_error *error =
        hw_fail(HW_ERR_MISMATCH, "%s: the profile names no function that can be moved%s%s",
                analysis->binary->path, heaviest ? "; the hottest is among those that " : "",
                heaviest ? hw_skip_reason(heaviest->skip) : "");
    return hw_suggest(heaviest && heaviest->skip == HW_SKIP_FAR ? HW_REMEDY_FUNCTION_ORDER : 0,
                      error);
}

static hw_error *put_code(struct hw_build *build, struct hw_ir *ir, const struct hw_layout *layout,
                          const struct hw_env *env, struct hw_rewritten *result)
{
    const struct hw_binary *binary = ir->analysis->binary;
    struct hw_image *image = &build->image;
    uint64_t size;
    HW_TRY(hw_assemble(ir, env, &build->map, &size));
    uint64_t alignment =
        layout->keeps_small_pages ? 0 : hw_huge_alignment(ir->analysis->backend, size);
    HW_TRY(hw_image_place(image, (struct hw_placement){alignment}));
    hw_buf_fill(&image->file, (char)binary->arch->trap_byte, size);
    HW_TRY(hw_buf_check(&image->file));
    HW_TRY(hw_emit(ir, env, &build->map, image, &result->table_entries));
    HW_TRY(hw_image_add_loaded(image, HW_HOT_SECTION, SHF_EXECINSTR, image->code_address,
                               HW_CACHE_LINE));
    return hw_put_huge_page_advice(image, ir->analysis->backend);
}

// While the input is analysed, it is also copied, and its functions are put in order.
struct analysing {
    const struct hw_binary *binary;
    const struct hw_layout *layout;
    const struct hw_env *env;
    struct hw_analysis *analysis;
    struct hw_image *image;
    hw_u32_vec *order;
};

static hw_error *analyse(void *context)
{
    const struct analysing *it = context;
    return hw_analyze(it->binary, it->layout, it->env, it->analysis);
}

static hw_error *prepare(void *context)
{
    const struct analysing *it = context;
    HW_TRY(hw_order_funcs(it->layout, it->order));
    return hw_image_begin(it->image, it->binary->elf);
}

static hw_error *move_code(struct hw_build *build, const struct hw_binary *binary,
                           const struct hw_layout *layout, const struct hw_env *env,
                           struct hw_rewritten *result)
{
    HW_SCOPED(hw_analysis_free) struct hw_analysis analysis = {0};
    HW_SCOPED(hw_ir_free) struct hw_ir ir = {0};
    HW_SCOPED(hw_vec_free) hw_u32_vec order = {0};
    HW_TRY(hw_side_by_side(
        env, analyse, prepare,
        &(struct analysing){binary, layout, env, &analysis, &build->image, &order}));
    HW_TRY(hw_lift(&analysis, &order, env, &ir));
    if (ir.funcs.count == 0)
        return nothing_moves(&analysis, layout);
    HW_TRY(hw_improve(&ir, env));
    HW_EACH (func, &ir.funcs) {
        result->inlined_calls += func->inlined_calls;
        result->promoted_calls += func->promoted_calls;
    }
    HW_TRY(put_code(build, &ir, layout, env, result));
    HW_EACH_OF (body, analysis.bodies.at, layout->funcs.count)
        HW_TRY(hw_vec_push(&result->skips, body->skip));
    hw_stage_done(env, "emit code");
    return NULL;
}

// The translation table is made side by side with all others.
struct describing {
    struct hw_build *build;
    const struct hw_cfgs *cfgs;
    const struct hw_env *env;
    struct hw_buf *bat;
};

static hw_error *put_tables(void *context)
{
    const struct describing *it = context;
    struct hw_image *image = &it->build->image;
    const struct hw_address_map *map = &it->build->map;
    HW_TRY(hw_put_unwind_tables(image, map, it->env));
    HW_TRY(hw_put_provenance(image, map));
    HW_TRY(hw_add_usdt_sites(image, map));
    HW_TRY(hw_reserve_exports(image, map));
    return hw_add_debug_info(image, map, it->cfgs, it->env);
}

static hw_error *make_bat(void *context)
{
    const struct describing *it = context;
    return hw_make_bat(it->cfgs, &it->build->map, it->env, it->bat);
}

static hw_error *describe_code(struct hw_build *build, const struct hw_cfgs *cfgs,
                               const struct hw_env *env)
{
    struct hw_image *image = &build->image;
    HW_SCOPED(hw_buf_free) struct hw_buf bat = {0};
    HW_TRY(
        hw_side_by_side(env, put_tables, make_bat, &(struct describing){build, cfgs, env, &bat}));
    HW_TRY(hw_image_add_unloaded(image, HW_BAT_SECTION,
                                 (Elf64_Shdr){.sh_type = SHT_NOTE, .sh_addralign = 4}, &bat));
    hw_stage_done(env, "emit tables and debug information");
    HW_TRY(hw_image_close_segments(image));
    HW_TRY(hw_add_symbols(image, &build->map));
    hw_name_copies_text(image);
    HW_TRY(hw_image_finish(image));
    hw_stage_done(env, "finish the file");
    return NULL;
}

hw_error *hw_build_file(const struct hw_cfgs *cfgs, const struct hw_layout *layout,
                        const struct hw_env *env, struct hw_build *build,
                        struct hw_rewritten *result)
{
    HW_TRY(move_code(build, cfgs->binary, layout, env, result));
    HW_EACH (copy, &build->map.copies) {
        result->hot_size += copy->size;
        result->new_addresses += copy->takes_address;
    }
    return describe_code(build, cfgs, env);
}

void hw_build_free(struct hw_build *build)
{
    hw_image_free(&build->image);
    hw_address_map_free(&build->map);
}
