#include "export/export.h"

#include "base/remedy.h"
#include "export/writers.h"

enum { FIRST_GCC_OF_VERSION_3 = 16 };
enum { FIRST_PROBE_BIT = 24 }; // a discriminator that stands for a probe is larger, and ends in 111

struct exporter {
    const struct hw_coverage *coverage;
    const struct hw_export_options *options;
    const struct hw_env *env;
    struct hw_elf debug;
    struct hw_probes *probes; // NULL unless they are used
    struct hw_lines *lines;
    struct hw_source_map map;
    struct hw_tree tree;
};

static void exporter_free(struct exporter *exporter)
{
    hw_tree_free(&exporter->tree);
    hw_source_map_free(&exporter->map);
    hw_lines_close(exporter->lines);
    hw_probes_close(exporter->probes);
    hw_elf_close(&exporter->debug);
}

static hw_error *refuse_without_lines(const struct exporter *exporter)
{
    const struct hw_binary *binary = exporter->coverage->binary;
    const char *way_out = "build it with -g";
    if (binary->is_rewritten && !hw_section_of_copies(binary->elf))
        way_out = "llvm-bolt keeps them only with --update-debug-sections. Or write fdata, and "
                  "convert that with the original binary";
    else if (exporter->options->format == HW_FORMAT_LLVM)
        way_out = "build it with clang -g -fdebug-info-for-profiling or -g "
                  "-fpseudo-probe-for-profiling, or with rustc -g";
    return hw_suggest(
        HW_REMEDY_DEBUG_FILE,
        hw_fail(HW_ERR_UNSUPPORTED, "%s has no source lines%s for the code that ran: %s",
                binary->path,
                exporter->options->format == HW_FORMAT_LLVM ? " or pseudo probes" : "", way_out));
}

static hw_error *open_probes(struct exporter *exporter)
{
    const struct hw_binary *binary = exporter->coverage->binary;
    HW_TRY(hw_probes_open_any(binary, binary->elf, &exporter->probes));
    if (exporter->probes || !exporter->options->debug_file)
        return NULL;
    HW_TRY(hw_elf_open(exporter->options->debug_file, &exporter->debug));
    return hw_probes_open_any(binary, &exporter->debug, &exporter->probes);
}

static hw_error *read_lines(struct exporter *exporter)
{
    const struct hw_coverage *coverage = exporter->coverage;
    HW_TRY(
        hw_lines_open(exporter->options->debug_file ?: coverage->binary->path, &exporter->lines));
    if (!exporter->lines)
        return refuse_without_lines(exporter);
    HW_SCOPED(hw_vec_free) hw_u64_vec addresses = {0};
    HW_EACH (step, &coverage->steps)
        if (step->count)
            HW_TRY(hw_vec_push(&addresses, step->address));
    HW_EACH (call, &coverage->calls) {
        HW_TRY(hw_vec_push(&addresses, call->site));
        HW_TRY(hw_vec_push(&addresses, call->callee));
    }
    HW_TRY(hw_sort_distinct(&addresses));
    return hw_source_map_read(&exporter->map, exporter->lines, &addresses, exporter->env);
}

static double executed_bytes(const struct hw_coverage *coverage, uint64_t start, uint64_t end)
{
    double bytes = 0;
    for (struct hw_stretches at = hw_stretches_in(coverage, start, end); hw_next_stretch(&at);)
        bytes += (double)at.count * (double)(at.end - at.start);
    return bytes;
}

static double unknown_percent(const struct exporter *exporter)
{
    const struct hw_coverage *coverage = exporter->coverage;
    double all = executed_bytes(coverage, 0, UINT64_MAX), known = 0;
    HW_EACH (range, &exporter->map.ranges)
        known += range->source.line ? executed_bytes(coverage, range->start, range->end) : 0;
    for (uint32_t id = 0; exporter->probes && id < coverage->binary->funcs.count; id++) {
        const struct hw_func *func = &coverage->binary->funcs.at[id];
        if (hw_probes_root_guid(exporter->probes, id))
            known += executed_bytes(coverage, func->address, func->address + func->size);
    }
    return all ? 100 * HW_MAX(1 - known / all, 0) : 0;
}

// Such as "GNU C17 12.2.0 -O2".
static uint32_t choose_gcov_version(const struct exporter *exporter)
{
    const char *producer = exporter->map.producer ?: "";
    const char *release = hw_starts_with(producer, "GNU ") ? strchr(producer + 4, ' ') : NULL;
    if (exporter->options->gcov_version)
        return (uint32_t)exporter->options->gcov_version;
    return release && strtoul(release, NULL, 10) >= FIRST_GCC_OF_VERSION_3 ? 3 : 2;
}

static hw_error *write_gcc(struct exporter *exporter, struct hw_buf *out)
{
    uint32_t version = choose_gcov_version(exporter);
    HW_TRY(hw_tree_for_gcc(&exporter->tree, exporter->coverage, &exporter->map, version >= 3));
    return hw_write_gcov(&exporter->tree, version, out);
}

static hw_error *write_llvm(struct exporter *exporter, struct hw_buf *out)
{
    bool are_packed = true;
    HW_EACH (symbol, &exporter->coverage->binary->symbols)
        if (strcmp(symbol->name, "__llvm_fs_discriminator__") == 0)
            are_packed = false;
    HW_EACH (range, &exporter->map.ranges)
        if (are_packed && range->source.discriminator >> FIRST_PROBE_BIT &&
            range->source.discriminator % 8 == 7)
            return hw_fail(HW_ERR_MISMATCH,
                           "%s was built with pseudo probes, but has lost their sections: write "
                           "fdata, and convert that with the binary as it was linked",
                           exporter->coverage->binary->path);
    HW_TRY(
        exporter->probes
            ? hw_tree_from_probes(&exporter->tree, exporter->coverage, exporter->probes)
            : hw_tree_from_lines(&exporter->tree, exporter->coverage, &exporter->map, are_packed));
    hw_write_llvm_samples(&exporter->tree, out);
    return NULL;
}

hw_error *hw_export(const struct hw_coverage *coverage, const struct hw_export_options *options,
                    const struct hw_env *env, struct hw_buf *out, struct hw_export_stats *stats)
{
    HW_SCOPED(exporter_free) struct exporter exporter = {coverage, options, env};
    if (options->gcov_version == 1 || options->gcov_version > 3)
        return hw_fail(HW_ERR_USAGE, "the gcov version is 2, for GCC 12 to 15, or 3, for GCC 16");
    if (options->format == HW_FORMAT_LLVM)
        HW_TRY(open_probes(&exporter));
    if (!exporter.probes)
        HW_TRY(read_lines(&exporter));
    hw_stage_done(env, "read the debug information");
    *stats = (struct hw_export_stats){0, unknown_percent(&exporter), exporter.probes != NULL};
    if (stats->unknown_percent == 100)
        return refuse_without_lines(&exporter);
    if (options->format == HW_FORMAT_PPROF)
        return hw_write_pprof(coverage, &exporter.map, out, &stats->funcs);
    HW_TRY(options->format == HW_FORMAT_GCC ? write_gcc(&exporter, out)
                                            : write_llvm(&exporter, out));
    stats->funcs = exporter.tree.roots.count;
    return NULL;
}
