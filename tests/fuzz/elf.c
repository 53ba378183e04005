// ELF files, with the unwind tables, names, CFGs and hashes of all their functions.
#include "dwarf/eh_frame.h"
#include "fuzz.h"
#include "program/names.h"

static void read_unwind_tables(const struct hw_binary *binary)
{
    HW_SCOPED(hw_lsda_free) struct hw_lsda lsda = {0};
    HW_EACH (fde, &binary->fdes) {
        struct hw_frame frame;
        hw_error_free(hw_frame_read(binary->elf, fde, &frame));
        if (fde->lsda)
            hw_error_free(hw_lsda_read(binary->elf, fde, &lsda));
    }
}

static hw_error *look_up_names(const struct hw_binary *binary)
{
    HW_SCOPED(hw_name_index_free) struct hw_name_index index = {0};
    HW_TRY(hw_name_index_build(binary, &index));
    for (uint32_t func = 0; func < binary->funcs.count; func++) {
        HW_SCOPED(hw_buf_free) struct hw_buf name = {0};
        hw_put_func_name(&name, binary, func);
        hw_name_index_find(&index, hw_buf_text(&name));
    }
    return NULL;
}

static void check_cfg(const struct hw_cfg *cfg, const struct hw_func *func)
{
    HW_EACH_OF (block, cfg->blocks, cfg->block_count) {
        assert((uint64_t)block->offset + block->size <= func->size);
        assert(block->first_edge + block->edge_count <= cfg->edge_count);
    }
    HW_EACH_OF (target, cfg->edges, cfg->edge_count)
        assert(*target < cfg->block_count);
}

static hw_error *hash_everything(const struct hw_binary *binary, bool dfs_order)
{
    HW_SCOPED(hw_vec_free) hw_u32_vec all = {0};
    for (uint32_t func = 0; func < binary->funcs.count; func++)
        HW_TRY(hw_vec_push(&all, func));
    HW_SCOPED(hw_cfgs_free) struct hw_cfgs cfgs = {0};
    HW_TRY(hw_cfgs_init(&cfgs, binary, NULL));
    HW_TRY(hw_cfgs_build(&cfgs, all.at, all.count, &one_thread));
    HW_EACH (func, &all)
        check_cfg(cfgs.by_func[*func], &binary->funcs.at[*func]);
    HW_SCOPED(hw_hashes_free) struct hw_hashes hashes = {.dfs_order = dfs_order};
    return hw_hashes_compute(&hashes, &cfgs, all.at, all.count, &one_thread);
}

static hw_error *fuzz(const uint8_t *data, size_t size)
{
    HW_AUTO(hw_binary_close) struct hw_binary *binary = NULL;
    HW_TRY(hw_binary_from_memory("input", data, size, &one_thread, &binary));
    read_unwind_tables(binary);
    HW_TRY(look_up_names(binary));
    HW_TRY(hash_everything(binary, size % 2));
    HW_AUTO(hw_probes_close) struct hw_probes *probes = NULL;
    return hw_probes_open(binary, &probes);
}
