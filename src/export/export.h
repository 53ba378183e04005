// Profiles by source line or pseudo probe, for compilers and for pprof.
#pragma once

#include "bolt/formats.h"
#include "export/coverage.h"

struct hw_export_options {
    enum hw_format format;  // HW_FORMAT_LLVM, HW_FORMAT_GCC or HW_FORMAT_PPROF
    uint64_t gcov_version;  // 2 or 3; or 0 for the one that the binary's compiler reads
    const char *debug_file; // NULL if the lines are in the binary
};

struct hw_export_stats {
    uint64_t funcs;
    double unknown_percent; // of the executed code: it has no line, or its function no probes
    bool used_probes;
};

// Appends the whole file.
hw_error *hw_export(const struct hw_coverage *coverage, const struct hw_export_options *options,
                    const struct hw_env *env, struct hw_buf *out, struct hw_export_stats *stats);
