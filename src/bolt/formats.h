// The files that hold profiles.
#pragma once

#include "base/env.h"
#include "base/input.h"
#include "bolt/profile.h"

enum hw_format {
    HW_FORMAT_FDATA,
    HW_FORMAT_YAML,
    HW_FORMAT_PREAGG,
    HW_FORMAT_LLVM, // these three are only written, by export/
    HW_FORMAT_GCC,
    HW_FORMAT_PPROF,
    HW_FORMAT_PERF,
    HW_FORMAT_EMPTY, // nothing but white space and comments
};

// Whether it holds raw addresses, which mean nothing without the binary that ran.
static inline bool hw_format_has_addresses(enum hw_format format)
{
    return format == HW_FORMAT_PERF || format == HW_FORMAT_PREAGG;
}

static inline bool hw_format_is_by_source(enum hw_format format)
{
    return format >= HW_FORMAT_LLVM && format <= HW_FORMAT_PPROF;
}

// Tells the format from the content, and consumes nothing. What is no profile at all, such as an
// ELF file or simpleperf's own format, gets an error that says what it is.
hw_error *hw_format_detect(struct hw_input *input, enum hw_format *format);

// Such as "fdata", for messages.
const char *hw_format_name(enum hw_format format);

// Both read into an empty profile: fdata its records, sorted, and YAML its YAML functions.
hw_error *hw_fdata_read(struct hw_input *input, struct hw_profile *profile);
hw_error *hw_yaml_read(struct hw_input *input, struct hw_profile *profile);

// Leaves the records unsorted, for a caller that adds them up itself.
hw_error *hw_fdata_parse(struct hw_input *input, struct hw_profile *profile);

// Appends a name as one word of fdata.
void hw_fdata_put_word(struct hw_buf *text, const char *name);

// Appends the records, which are sorted.
hw_error *hw_fdata_write(const struct hw_profile *profile, const struct hw_env *env,
                         struct hw_buf *text);

enum hw_probe_encoding {
    HW_PROBES_LLVM22,
    HW_PROBES_BITMASK,
    HW_PROBES_AS_READ, // only for hw_merge_write(): the one of those that loses nothing
};

// Starts the comments in which YAML has its records. Any key would make LLVM 19 refuse the file.
#define HW_YAML_RECORD_PREFIX "#fdata "

// Appends the functions, with whatever probes they have, and the records.
hw_error *hw_yaml_write(const struct hw_profile *profile, enum hw_probe_encoding encoding,
                        const struct hw_env *env, struct hw_buf *text);
