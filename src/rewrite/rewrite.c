// The stages of a rewrite, in their order.
#include "rewrite/plan.h"

const char *hw_skip_reason(enum hw_skip skip)
{
    static const char *const reasons[] = {HW_SKIPS(HW_TEXT_OF)};
    return reasons[skip];
}

static void measure_input(struct hw_plan *plan)
{
    HW_EACH (segment, &plan->binary->segments)
        if (segment->p_type == PT_LOAD)
            plan->referenced.size =
                HW_MAX(plan->referenced.size, segment->p_vaddr + segment->p_memsz);
    plan->code_start = UINT64_MAX;
    HW_EACH (section, &plan->binary->sections) {
        if (hw_section_is_code(section)) {
            plan->code_start = HW_MIN(plan->code_start, section->address);
            plan->code_end = HW_MAX(plan->code_end, section->address + section->size);
        }
    }
}

static hw_error *find_refs(void *plan)
{
    HW_TRY(hw_find_refs(plan));
    HW_TRY(hw_find_table_entries(plan));
    hw_check_refs(plan);
    return NULL;
}

static hw_error *begin_file(void *context)
{
    struct hw_plan *plan = context;
    HW_TRY(hw_image_begin(&plan->image, &plan->elf));
    return hw_image_place(&plan->image, (struct hw_placement){0});
}

static hw_error *analyze(struct hw_plan *plan, const struct hw_layout *layout)
{
    HW_TRY(hw_elf_parse(plan->binary->path, plan->binary->image, plan->binary->image_size,
                        &plan->elf));
    measure_input(plan);
    HW_TRY(hw_decode_bodies(plan, layout));
    hw_keep_usdt_sites(plan);
    hw_stage_done(plan->env, "decode hot functions");
    HW_TRY(hw_side_by_side(plan->env, find_refs, begin_file, plan));
    hw_stage_done(plan->env, "find references");
    return NULL;
}

static hw_error *place_copies(void *plan)
{
    hw_place_copies(plan);
    return NULL;
}

static hw_error *hash_originals(void *plan)
{
    return hw_hash_originals(plan);
}

static hw_error *write_code(struct hw_plan *plan, struct hw_rewritten *result)
{
    HW_TRY(hw_assemble(plan));
    HW_TRY(hw_side_by_side(plan->env, place_copies, hash_originals, plan));
    hw_patch_refs(plan, result);
    HW_TRY(hw_put_code(plan));
    HW_TRY(hw_put_detours(plan));
    hw_stage_done(plan->env, "emit code");
    return NULL;
}

static hw_error *put_unwind_tables(void *plan)
{
    return hw_put_unwind_tables(plan);
}

static hw_error *make_bat(void *plan)
{
    return hw_make_bat(plan);
}

static hw_error *write_tables(struct hw_plan *plan)
{
    HW_TRY(hw_side_by_side(plan->env, put_unwind_tables, make_bat, plan));
    HW_TRY(hw_image_add_unloaded(&plan->image, HW_BAT_SECTION,
                                 (Elf64_Shdr){.sh_type = SHT_NOTE, .sh_addralign = 4},
                                 &plan->bat_section));
    HW_TRY(hw_add_usdt_sites(plan));
    HW_TRY(hw_image_close_segments(&plan->image));
    HW_TRY(hw_add_symbols(plan));
    HW_TRY(hw_image_finish(&plan->image));
    hw_stage_done(plan->env, "emit tables");
    return NULL;
}

static hw_error *nothing_moves(const struct hw_plan *plan, const struct hw_layout *layout)
{
    const struct hw_body *heaviest = NULL;
    HW_EACH_OF (body, plan->bodies.at, layout->funcs.count)
        if (!heaviest || body->layout->counts->weight > heaviest->layout->counts->weight)
            heaviest = body;
    return hw_fail(HW_ERR_MISMATCH, "%s: the profile names no function that can be moved%s%s",
                   plan->binary->path, heaviest ? "; the hottest is among those that " : "",
                   heaviest ? hw_skip_reason(heaviest->skip) : "");
}

hw_error *hw_plan_run(struct hw_plan *plan, const struct hw_layout *layout,
                      struct hw_rewritten *result)
{
    HW_TRY(hw_check_rewritable(plan->binary));
    HW_TRY(analyze(plan, layout));
    HW_TRY(write_code(plan, result));
    HW_EACH_OF (body, plan->bodies.at, layout->funcs.count) {
        HW_TRY(hw_vec_push(&result->skips, body->skip));
        result->hot_size += body->size;
        result->new_addresses += hw_body_moves(body) && !body->keeps_address;
    }
    return result->hot_size ? write_tables(plan) : nothing_moves(plan, layout);
}

struct writing {
    const struct hw_plan *plan;
    struct hw_output *output;
};

static hw_error *verify_file(void *context)
{
    const struct writing *writing = context;
    return hw_verify(writing->plan);
}

static hw_error *write_file(void *context)
{
    const struct writing *writing = context;
    return hw_image_write(&writing->plan->image, writing->output);
}

// Nobody sees a temporary file before it is committed, but what goes into a pipe is gone.
static hw_error *verify_and_write(struct writing *writing)
{
    if (writing->output->temporary)
        return hw_side_by_side(writing->plan->env, verify_file, write_file, writing);
    HW_TRY(verify_file(writing));
    return write_file(writing);
}

hw_error *hw_rewrite(const struct hw_cfgs *cfgs, const struct hw_layout *layout,
                     const struct hw_env *env, struct hw_output *output,
                     struct hw_rewritten *result)
{
    HW_SCOPED(hw_plan_free) struct hw_plan plan = {cfgs->binary, cfgs, env};
    HW_TRY(hw_plan_run(&plan, layout, result));
    HW_TRY(verify_and_write(&(struct writing){&plan, output}));
    hw_stage_done(env, "verify and write");
    return NULL;
}

void hw_rewritten_free(struct hw_rewritten *result)
{
    hw_vec_free(&result->skips);
}
