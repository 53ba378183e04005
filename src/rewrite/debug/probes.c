// Pseudo probes. A copied probe is in the same node once for each place that may run. The addresses
// are absolute, as BOLT writes them, because the symbols that they counted from have moved.
#include "program/probes.h"

#include "base/sort.h"
#include "rewrite/debug/update.h"

struct inlined_func {
    uint64_t input;
    const struct hw_moves *moves;
};

struct probe_writer {
    const struct hw_binary *input;
    const struct hw_moves *moves;
    HW_VEC(struct inlined_func) inlined; // by input
    struct hw_func_probes old;
    hw_u32_vec child_counts; // by node
    struct hw_buf section;
    struct hw_buf probes; // of the node at hand
    uint32_t probe_count;
    uint64_t address; // of the last probe
};

static void probe_writer_free(struct probe_writer *writer)
{
    hw_vec_free(&writer->inlined);
    hw_func_probes_free(&writer->old);
    hw_vec_free(&writer->child_counts);
    hw_buf_free(&writer->section);
    hw_buf_free(&writer->probes);
}

static void put_probe(struct probe_writer *writer, const struct hw_probe_site *site,
                      uint64_t address)
{
    struct hw_buf *out = &writer->probes;
    hw_buf_uleb(out, site->index);
    hw_buf_integer(out,
                   site->kind | (site->discriminator ? HW_PROBE_HAS_DISCRIMINATOR : 0) |
                       (writer->address ? HW_PROBE_IS_DELTA : 0),
                   1);
    if (writer->address)
        hw_buf_sleb(out, (int64_t)(address - writer->address));
    else
        hw_buf_integer(out, address, sizeof address);
    if (site->discriminator)
        hw_buf_uleb(out, site->discriminator);
    writer->address = address;
    writer->probe_count++;
}

static void put_copies(struct probe_writer *writer, const struct hw_probe_site *site,
                       const struct hw_moves *moves)
{
    for (const struct hw_run *run = NULL; (run = hw_next_run_at(moves, site->address, run));)
        put_probe(writer, site, hw_run_forward(run, site->address));
}

// A detour loses its probes: they would be counted again where it leads.
static void put_places(struct probe_writer *writer, const struct hw_probe_site *site)
{
    if (hw_section_at(writer->input, site->address) &&
        !hw_sorted_has(&writer->moves->detours, site->address))
        put_probe(writer, site, site->address);
    put_copies(writer, site, writer->moves);
    const struct hw_moved_func *func = hw_moved_func_at(writer->moves, site->address);
    for (size_t i = hw_lower_bound(writer->inlined.at, writer->inlined.count, input,
                                   func ? func->input : UINT64_MAX);
         func && i < writer->inlined.count && writer->inlined.at[i].input == func->input; i++)
        put_copies(writer, site, writer->inlined.at[i].moves);
}

static hw_error *put_tree(struct probe_writer *writer)
{
    const struct hw_func_probes *old = &writer->old;
    struct hw_buf *out = &writer->section;
    writer->child_counts.count = 0;
    HW_TRY(hw_vec_resize(&writer->child_counts, old->tree.count));
    HW_EACH_OF (node, old->tree.at + 1, old->tree.count - 1)
        writer->child_counts.at[node->parent]++;
    size_t next = 0;
    for (uint32_t id = 0; id < old->tree.count; id++) {
        writer->probes.size = writer->probe_count = 0;
        for (; next < old->sites.count && old->sites.at[next].node == id; next++)
            put_places(writer, &old->sites.at[next]);
        if (id > 0)
            hw_buf_uleb(out, old->tree.at[id].call_site);
        hw_buf_integer(out, old->tree.at[id].guid, sizeof(uint64_t));
        hw_buf_uleb(out, writer->probe_count);
        hw_buf_uleb(out, writer->child_counts.at[id]);
        hw_buf_put(out, writer->probes.data, writer->probes.size);
    }
    return hw_buf_check(&writer->probes);
}

hw_error *hw_update_probes(struct hw_image *image, const struct hw_binary *input,
                           struct hw_moves *moves, const struct hw_env *env)
{
    HW_AUTO(hw_probes_close) struct hw_probes *probes = NULL;
    HW_AUTO(hw_error_free) hw_error *damage = hw_probes_open(input, &probes);
    if (damage)
        hw_warn(env, "%s; the output has no pseudo probes", damage->message);
    if (!probes)
        return NULL;
    if (input->symbols.count == 0) {
        hw_warn(env, "%s: its pseudo probes need its symbols; the output has none", input->path);
        return NULL;
    }
    HW_TRY(hw_moves_index(moves));
    HW_SCOPED(probe_writer_free) struct probe_writer writer = {input, moves};
    HW_EACH (call, &moves->calls)
        HW_TRY(hw_vec_push(&writer.inlined, {call->callee.funcs.at->input, &call->callee}));
    HW_TRY(hw_sort_by(&writer.inlined, input));
    for (size_t i = 0; i < hw_probes_tree_count(probes); i++) {
        HW_TRY(hw_probes_decode_tree(probes, i, &writer.old));
        HW_TRY(put_tree(&writer));
    }
    hw_image_section(image, HW_ORIGINAL_PROBES "_desc")->name = ".pseudo_probe_desc";
    return hw_image_add_unloaded(image, ".pseudo_probe",
                                 (Elf64_Shdr){0, SHT_PROGBITS, .sh_addralign = 1}, &writer.section);
}
