#include "rewrite/plan.h"

const char *hw_hold_reason(enum hw_hold hold)
{
    static const char *const reasons[] = {
#define X(name, reason) reason,
        HW_HOLDS(X)
#undef X
    };
    return reasons[hold];
}

void hw_plan_free(struct hw_plan *plan)
{
    HW_EACH (body, &plan->bodies) {
        hw_vec_free(&body->ops);
        hw_vec_free(&body->starts);
        hw_vec_free(&body->neighbours);
        hw_vec_free(&body->tables);
        hw_vec_free(&body->steps);
        hw_vec_free(&body->block_offsets);
        hw_vec_free(&body->exits);
        hw_buf_free(&body->cfi);
    }
    hw_vec_free(&plan->bodies);
    hw_vec_free(&plan->refs);
    free(plan->named.bits);
    hw_vec_free(&plan->segments);
    HW_EACH (section, &plan->sections)
        free(section->owned);
    hw_vec_free(&plan->sections);
    hw_hashes_free(&plan->hashes);
    hw_buf_free(&plan->translation);
    hw_elf_close(&plan->elf);
    hw_arena_free(&plan->arena);
}

static void measure_input(struct hw_plan *plan)
{
    HW_EACH (segment, &plan->binary->segments)
        if (segment->p_type == PT_LOAD)
            plan->named.size = HW_MAX(plan->named.size, segment->p_vaddr + segment->p_memsz);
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
    HW_TRY(hw_collect_refs(plan));
    HW_TRY(hw_claim_tables(plan));
    hw_judge_refs(plan);
    return NULL;
}

static hw_error *begin_file(void *plan)
{
    return hw_begin_file(plan);
}

static hw_error *survey(struct hw_plan *plan, const struct hw_layout *layout)
{
    HW_TRY(hw_elf_parse(plan->binary->path, plan->binary->image, plan->binary->image_size,
                        &plan->elf));
    measure_input(plan);
    HW_TRY(hw_decode_bodies(plan, layout));
    hw_keep_probe_sites(plan);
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
    HW_TRY(hw_patch_originals(plan));
    hw_stage_done(plan->env, "emit code");
    return NULL;
}

static hw_error *finish_segment(void *plan)
{
    HW_TRY(hw_put_unwind_tables(plan));
    HW_TRY(hw_reserve_build_id(plan));
    return hw_make_headroom(plan);
}

static hw_error *make_translation(void *plan)
{
    return hw_make_translation(plan);
}

static hw_error *write_tables(struct hw_plan *plan)
{
    HW_TRY(hw_side_by_side(plan->env, finish_segment, make_translation, plan));
    HW_TRY(hw_add_unloaded_section(plan, HW_BAT_SECTION,
                                   (Elf64_Shdr){.sh_type = SHT_NOTE, .sh_addralign = 4},
                                   &plan->translation));
    HW_TRY(hw_add_static_probes(plan));
    HW_TRY(hw_finish_file(plan));
    hw_stage_done(plan->env, "emit tables");
    return NULL;
}

hw_error *hw_plan_carry_out(struct hw_plan *plan, const struct hw_layout *layout,
                            struct hw_rewritten *result)
{
    HW_TRY(hw_rewrite_admit(plan->binary));
    HW_TRY(survey(plan, layout));
    HW_TRY(write_code(plan, result));
    HW_EACH_OF (body, plan->bodies.at, layout->funcs.count) {
        HW_TRY(hw_vec_push(&result->holds, body->hold));
        result->hot_size += body->size;
        result->new_addresses += hw_body_moves(body) && !body->keeps_address;
    }
    if (result->hot_size == 0)
        return hw_fail(HW_ERR_MISMATCH, "%s: the profile names no function that can be moved",
                       plan->binary->path);
    return write_tables(plan);
}

struct delivery {
    const struct hw_plan *plan;
    struct hw_output *output;
};

static hw_error *verify_file(void *context)
{
    const struct delivery *delivery = context;
    return hw_verify(delivery->plan);
}

static hw_error *write_file(void *context)
{
    const struct delivery *delivery = context;
    const struct hw_buf *file = delivery->plan->file;
    return hw_output_write(delivery->output, file->data, file->size);
}

// Nobody sees a temporary file before it is committed, but what goes into a pipe is gone.
static hw_error *deliver(struct delivery *delivery)
{
    if (delivery->output->temporary)
        return hw_side_by_side(delivery->plan->env, verify_file, write_file, delivery);
    HW_TRY(verify_file(delivery));
    return write_file(delivery);
}

hw_error *hw_rewrite(const struct hw_cfgs *cfgs, const struct hw_layout *layout,
                     const struct hw_env *env, struct hw_output *output,
                     struct hw_rewritten *result)
{
    HW_SCOPED(hw_plan_free) struct hw_plan plan = {cfgs->binary, cfgs, env, .file = &result->file};
    HW_TRY(hw_plan_carry_out(&plan, layout, result));
    HW_TRY(deliver(&(struct delivery){&plan, output}));
    hw_stage_done(env, "verify and write");
    return NULL;
}

void hw_rewritten_free(struct hw_rewritten *result)
{
    hw_buf_free(&result->file);
    hw_vec_free(&result->holds);
}
