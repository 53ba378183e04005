#include "rewrite/analyze/analyzer.h"

struct hw_body *hw_body_at(const struct hw_analysis *analysis, uint64_t address)
{
    uint32_t func = hw_func_holding(analysis->binary, address);
    uint32_t index = func == HW_NONE ? HW_NONE : analysis->body_of.at[func];
    return index == HW_NONE ? NULL : &analysis->bodies.at[index];
}

const struct hw_op *hw_detour_site(const struct hw_analysis *analysis, const struct hw_body *body,
                                   const struct hw_block *block)
{
    if (!hw_is_near(analysis, body->code.address)) {
        const hw_u32_vec *sites = &body->far_detours;
        size_t rank = hw_rank_sized(sites->at, sites->count, sizeof *sites->at, 0,
                                    sizeof *sites->at, block->offset + block->size - 1);
        return rank && sites->at[rank - 1] >= block->offset
                   ? hw_op_at(body, body->code.address + sites->at[rank - 1])
                   : NULL;
    }
    HW_EACH_OP (op, body, block) {
        bool overlaps = op != body->ops.at && hw_op_end(op - 1) > op->offset;
        if (op->size >= analysis->backend->jump_size && op->kind != HW_OP_NOP && !overlaps &&
            analysis->backend->may_replace(body->code.bytes + op->offset))
            return op;
    }
    return NULL;
}

bool hw_is_frozen(const struct hw_analysis *analysis, uint64_t address)
{
    uint32_t func = hw_func_holding(analysis->binary, address);
    return func != HW_NONE && hw_bit(analysis->frozen.at, func);
}

size_t hw_file_offset(const struct hw_binary *binary, uint64_t address)
{
    const struct hw_section *section = hw_section_at(binary, address);
    return section->header->sh_offset + (address - section->address);
}

bool hw_is_program_data(const struct hw_section *section)
{
    uint32_t type = section->header->sh_type;
    return section->header->sh_flags & SHF_ALLOC && section->data &&
           !hw_starts_with(section->name, ".eh_frame") && strcmp(section->name, ".sframe") != 0 &&
           (type == SHT_PROGBITS || type == SHT_INIT_ARRAY || type == SHT_FINI_ARRAY ||
            type == SHT_PREINIT_ARRAY);
}

void hw_freeze_at(struct hw_analyzer *analyzer, uint64_t address, enum hw_skip reason)
{
    uint32_t func = hw_func_holding(analyzer->binary, address);
    if (func != HW_NONE)
        hw_bit_set(analyzer->analysis->frozen.at, func);
    struct hw_body *body = hw_body_at(analyzer->analysis, address);
    if (body && body->skip == HW_SKIP_NONE)
        body->skip = reason;
}

void hw_pin_address(struct hw_analyzer *analyzer, uint64_t address)
{
    struct hw_body *body = hw_body_at(analyzer->analysis, address);
    if (body && body->code.address == address)
        body->takes_address = false;
}

struct hw_ref *hw_ref_at(const struct hw_analysis *analysis, uint64_t site)
{
    size_t at = hw_lower_bound(analysis->refs.at, analysis->refs.count, site, site);
    return at < analysis->refs.count && analysis->refs.at[at].site == site ? &analysis->refs.at[at]
                                                                           : NULL;
}

static hw_error *begin(struct hw_analyzer *analyzer)
{
    const struct hw_binary *binary = analyzer->binary;
    uint64_t image_start = UINT64_MAX;
    HW_EACH (segment, &binary->segments) {
        if (segment->p_type == PT_LOAD) {
            image_start = HW_MIN(image_start, segment->p_vaddr);
            analyzer->image_end = HW_MAX(analyzer->image_end, segment->p_vaddr + segment->p_memsz);
        }
    }
    analyzer->code_start = UINT64_MAX;
    HW_EACH (section, &binary->sections) {
        if (hw_section_is_code(section)) {
            analyzer->code_start = HW_MIN(analyzer->code_start, section->address);
            analyzer->code_end = HW_MAX(analyzer->code_end, section->address + section->size);
        }
    }
    analyzer->referenced.start = HW_MIN(image_start, analyzer->image_end);
    analyzer->referenced.size = analyzer->image_end - analyzer->referenced.start;
    analyzer->referenced.bits = HW_NEED(calloc(hw_bit_words(analyzer->referenced.size), 8));
    analyzer->decoders = HW_NEED(hw_new_workers(analyzer->env, sizeof *analyzer->decoders));
    analyzer->recent = HW_NEED(hw_new_workers(analyzer->env, sizeof *analyzer->recent));
    return hw_vec_resize(&analyzer->analysis->frozen, hw_bit_words(binary->funcs.count));
}

static void analyzer_free(struct hw_analyzer *analyzer)
{
    HW_EACH_OF (decoder, analyzer->decoders,
                analyzer->decoders ? hw_thread_count(analyzer->env) : 0)
        hw_op_decoder_free(decoder);
    free(analyzer->decoders);
    free(analyzer->recent);
    free(analyzer->referenced.bits);
    free(analyzer->is_holder.bits);
    hw_vec_free(&analyzer->holders);
    hw_vec_free(&analyzer->slots);
    hw_map_free(&analyzer->exports);
    hw_vec_free(&analyzer->accessor_slots);
}

hw_error *hw_analyze(const struct hw_binary *binary, const struct hw_layout *layout,
                     const struct hw_env *env, struct hw_analysis *analysis)
{
    *analysis = (struct hw_analysis){binary, hw_backend_of(binary->arch)};
    HW_SCOPED(analyzer_free)
    struct hw_analyzer analyzer = {analysis, binary, analysis->backend, env};
    HW_TRY(begin(&analyzer));
    hw_find_near_start(&analyzer, layout);
    HW_TRY(hw_decode_bodies(&analyzer, layout));
    hw_stage_done(env, "decode hot functions");
    HW_TRY(hw_find_data_refs(&analyzer));
    HW_TRY(hw_find_code_refs(&analyzer));
    HW_TRY(hw_search_code(&analyzer));
    HW_TRY(hw_find_labels(&analyzer));
    HW_TRY(hw_freeze_inspected_code(&analyzer));
    HW_TRY(hw_pin_addresses(&analyzer));
    HW_TRY(hw_find_far_detours(&analyzer));
    HW_TRY(hw_check_ways_in(&analyzer));
    HW_TRY(hw_check_ways_out(&analyzer));
    hw_stage_done(env, "find references");
    return NULL;
}

void hw_analysis_free(struct hw_analysis *analysis)
{
    HW_EACH (body, &analysis->bodies) {
        hw_vec_free(&body->ops);
        hw_vec_free(&body->starts);
        hw_vec_free(&body->neighbours);
        hw_vec_free(&body->hot_blocks);
        hw_vec_free(&body->far_detours);
    }
    hw_vec_free(&analysis->bodies);
    hw_vec_free(&analysis->body_of);
    hw_vec_free(&analysis->refs);
    hw_vec_free(&analysis->transfers);
    hw_vec_free(&analysis->frozen);
    free(HW_TAKE(analysis->copied.bits));
}
