// The stages of instrumenting, in their order. Most are those of any rewrite; see ../build.c.
#include "base/map.h"
#include "dwarf/separate.h"
#include "program/bat.h"
#include "rewrite/debug/debug.h"
#include "rewrite/elf/hooks.h"
#include "rewrite/elf/tables.h"
#include "rewrite/emit/emit.h"
#include "rewrite/huge_pages.h"
#include "rewrite/instrument/instrumenter.h"

// Frees what is not needed once the code is written.
static void drop_code(struct hw_instrumenter *it)
{
    HW_EACH (probed, &it->probed)
        hw_vec_free(&probed->edges);
    hw_vec_free(&it->probed);
    hw_vec_free(&it->exits);
    hw_ir_free(&it->ir);
    hw_analysis_free(&it->analysis);
}

static void instrumenter_free(struct hw_instrumenter *it)
{
    drop_code(it);
    hw_build_free(&it->build);
    hw_binary_close(it->runtime);
}

static hw_error *open_runtime(struct hw_instrumenter *it)
{
    const char *path = it->binary->path;
    if (hw_elf_is_dynamic_linker(it->binary->elf))
        return hw_fail(HW_ERR_UNSUPPORTED, "%s is a dynamic linker, which cannot count", path);
    it->counting = hw_backend_of(it->binary->arch)->counting;
    struct hw_code runtime = it->counting ? it->counting->runtime() : (struct hw_code){0};
    if (runtime.size == 0)
        return hw_fail(HW_ERR_UNSUPPORTED, "%s is for %s, which this build cannot instrument", path,
                       it->binary->arch->name);
    return hw_binary_from_memory("the run-time part", runtime.bytes, runtime.size,
                                 &(struct hw_env){0}, &it->runtime);
}

// Where one of the run-time part's functions is in the output.
static uint64_t runtime_address(const struct hw_instrumenter *it, const char *name)
{
    const struct hw_func *func = it->runtime->funcs.at;
    while (strcmp(func->name, name) != 0)
        func++;
    return func->address + it->build.map.guest.bias;
}

// All blocks of all functions, in the order of the input.
static hw_error *lay_out(struct hw_cfgs *cfgs, const struct hw_env *env, struct hw_counts *zeros,
                         struct hw_layout *layout)
{
    HW_SCOPED(hw_vec_free) hw_u32_vec funcs = {0};
    HW_EACH (func, &cfgs->binary->funcs)
        if (!func->is_plt && func->size)
            HW_TRY(hw_vec_push(&funcs, (uint32_t)(func - cfgs->binary->funcs.at)));
    HW_TRY(hw_counts_init(zeros, cfgs, funcs.at, funcs.count, env));
    HW_EACH (counts, &zeros->funcs) {
        uint32_t count = counts->cfg->block_count;
        uint32_t *blocks = HW_NEED(hw_arena_new(&layout->arena, uint32_t, count));
        for (uint32_t block = 0; block < count; block++)
            blocks[block] = block;
        HW_TRY(hw_vec_push(&layout->funcs, {counts, blocks, count, .is_whole = true}));
    }
    hw_stage_done(env, "build all CFGs");
    return NULL;
}

// A static program has no DT_FINI, and is caught at its last system call.
static hw_error *hook_runtime(struct hw_instrumenter *it)
{
    const struct hw_elf *elf = it->binary->elf;
    struct hw_image *image = &it->build.image;
    bool is_program = hw_starts_at_entry(elf);
    uint64_t finish = 0;
    hw_elf_dynamic(elf, DT_FINI, &finish);
    it->descriptor.next_start = (uint32_t)hw_start_of(elf);
    it->descriptor.next_finish = (uint32_t)finish;
    bool starts =
        hw_hook_start(image, runtime_address(it, is_program ? "enter_program" : "start_library"));
    bool finishes = hw_image_set_dynamic(image, DT_FINI, runtime_address(it, "finish_file"));
    if (starts && (finishes || is_program))
        return NULL;
    return hw_fail(HW_ERR_UNSUPPORTED,
                   "%s has no DT_INIT or no DT_FINI, and no room for one, so it could never write "
                   "its counts; link it without -nostartfiles",
                   elf->path);
}

// The descriptor follows the code of the run-time part, and is known only after the tables.
static hw_error *put_runtime(struct hw_instrumenter *it, const struct hw_section *text)
{
    struct hw_image *image = &it->build.image;
    struct hw_descriptor *descriptor = &it->descriptor;
    hw_buf_put(&image->file, text->data, text->size);
    size_t descriptor_offset = image->file.size;
    descriptor->self = (uint32_t)hw_image_next_address(image);
    hw_buf_fill(&image->file, 0, sizeof *descriptor);
    HW_TRY(hw_image_add_loaded(image, HW_HOT_SECTION, SHF_EXECINSTR, image->code_address,
                               HW_CACHE_LINE));
    HW_TRY(hw_put_counting_tables(it));
    HW_TRY(hook_runtime(it));
    descriptor->id = hw_hash(it->binary->image, it->binary->image_size) >> 1;
    descriptor->image_end = descriptor->self;
    descriptor->interval = (uint32_t)HW_MIN(it->file->interval, UINT32_MAX);
    descriptor->appends_pid = it->file->appends_pid;
    descriptor->keeps_last_interval = it->file->keeps_last_interval;
    memcpy(image->file.data + descriptor_offset, descriptor, sizeof *descriptor);
    return NULL;
}

static hw_error *put_code(struct hw_instrumenter *it)
{
    struct hw_image *image = &it->build.image;
    const struct hw_section *text = hw_section_named(it->runtime, ".text");
    uint64_t size;
    HW_TRY(hw_assemble(&it->ir, it->env, &it->build.map, &size));
    size = hw_align_up(size, HW_CACHE_LINE);
    hw_plan_data(it);
    HW_TRY(hw_image_begin(image, it->binary->elf));
    uint64_t alignment = hw_huge_alignment(it->analysis.backend, size);
    HW_TRY(hw_image_place(image, (struct hw_placement){alignment, it->descriptor.data_end}));
    it->descriptor.huge_code = alignment ? (uint32_t)image->code_address : 0;
    hw_move_data(&it->descriptor, (uint32_t)image->data_address);
    hw_buf_fill(&image->file, (char)it->binary->arch->trap_byte, size);
    HW_TRY(hw_buf_check(&image->file));

    it->build.map.guest =
        (struct hw_guest){it->runtime, image->code_address + size - text->address};
    hw_link_probes(it, runtime_address(it, "enter_probe"));
    hw_route_through_patches(it);
    HW_TRY(hw_emit(&it->ir, it->env, &it->build.map, image, &(uint32_t){0}));
    hw_put_entry_patches(it);
    return put_runtime(it, text);
}

static hw_error *move_code(struct hw_instrumenter *it, const struct hw_layout *layout)
{
    HW_TRY(hw_analyze(it->binary, layout, it->env, &it->analysis));
    HW_TRY(hw_lift(&it->analysis, NULL, it->env, &it->ir));
    if (it->ir.funcs.count == 0)
        return hw_fail(HW_ERR_UNSUPPORTED, "%s has no function that can be counted",
                       it->binary->path);
    HW_TRY(hw_find_exits(it));
    HW_TRY(hw_add_probes(it));
    hw_stage_done(it->env, "add probes");
    HW_TRY(put_code(it));
    hw_stage_done(it->env, "emit code");
    return NULL;
}

static hw_error *describe_code(struct hw_build *build, const struct hw_cfgs *cfgs,
                               const struct hw_env *env)
{
    HW_TRY(hw_put_unwind_tables(&build->image, &build->map, env));
    HW_TRY(hw_add_usdt_sites(&build->image, &build->map));
    if (hw_has_dwarf(cfgs->binary->elf))
        HW_TRY(hw_add_debug_info(&build->image, &build->map, cfgs, env));
    HW_TRY(hw_image_close_segments(&build->image));
    HW_TRY(hw_add_symbols(&build->image, &build->map));
    hw_name_copies_text(&build->image);
    HW_TRY(hw_image_finish(&build->image));
    hw_stage_done(env, "emit tables");
    return NULL;
}

hw_error *hw_add_counters(struct hw_cfgs *cfgs, const struct hw_counts_file *file,
                          const struct hw_env *env, struct hw_output *output,
                          struct hw_exactness *exactness)
{
    if (!*file->path || hw_ends_with(file->path, "/") || strlen(file->path) >= HW_MAX_COUNTS_PATH)
        return hw_fail(HW_ERR_USAGE, "'%.80s' cannot be the path of a file of counts", file->path);
    HW_SCOPED(hw_counts_free) struct hw_counts zeros = {0};
    HW_SCOPED(hw_layout_free) struct hw_layout layout = {0};
    HW_SCOPED(instrumenter_free) struct hw_instrumenter it = {cfgs->binary, .file = file, env};
    HW_TRY(hw_check_rewritable(it.binary));
    HW_TRY(open_runtime(&it));
    HW_TRY(lay_out(cfgs, env, &zeros, &layout));
    HW_TRY(move_code(&it, &layout));
    HW_TRY(hw_measure_exactness(&it, exactness));
    drop_code(&it);
    HW_TRY(describe_code(&it.build, cfgs, env));
    return hw_write_build(&it.build, env, output);
}
