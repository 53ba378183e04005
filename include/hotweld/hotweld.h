// SPDX-License-Identifier: Apache-2.0

/**
 * @file
 * libhotweld makes, merges and remaps branch profiles, and optimizes programs by them.
 *
 * **Errors.** A call that can fail returns NULL, or an error that the caller frees. The library
 * never prints, exits or installs a signal handler.
 *
 * **Threads.** There is no global state. Handles are independent of each other, and any thread may
 * use one, but only one at a time. A call may start threads, which end before it returns.
 *
 * **Memory.** No call keeps a pointer that it was given, except the `warn` callback and its `user`.
 *
 * **Options.** Each options struct begins with its own size, so that it can grow without breaking
 * programs. Zero is every field's default, and NULL stands for all defaults:
 *
 *     struct hotweld_job_opts opts = {.size = sizeof opts, .threads = 1};
 */
#ifndef HOTWELD_HOTWELD_H
#define HOTWELD_HOTWELD_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define HOTWELD_API __attribute__((visibility("default")))
#define HOTWELD_FALLIBLE HOTWELD_API __attribute__((warn_unused_result)) struct hotweld_error *

/** @return The version of the library that is loaded, such as "0.1.0". */
HOTWELD_API const char *hotweld_version(void);

/** Why a call failed. */
struct hotweld_error;

enum hotweld_cause {
    HOTWELD_ERR_USAGE = 1,   /**< The call itself is wrong, or out of order. */
    HOTWELD_ERR_FORMAT,      /**< An input is malformed. */
    HOTWELD_ERR_MISMATCH,    /**< The inputs are sound, but do not belong together. */
    HOTWELD_ERR_UNSUPPORTED, /**< An input is of a kind that hotweld does not handle. */
    HOTWELD_ERR_SYSTEM       /**< A system call failed, or memory ran out. */
};

HOTWELD_API enum hotweld_cause hotweld_error_cause(const struct hotweld_error *error);

/** @return Text that names the file, the place and the cause. It lives as long as `error`. */
HOTWELD_API const char *hotweld_error_message(const struct hotweld_error *error);

/** @param error May be NULL. */
HOTWELD_API void hotweld_error_free(struct hotweld_error *error);

/**
 * Takes something that the user should know, though the work goes on. It is called only during a
 * call on its handle, and must not use that handle.
 */
typedef void hotweld_warn_fn(void *user, const char *message);

/**
 * One binary and its profile. A job goes through three stages:
 *
 * 1. It takes inputs: hotweld_job_read*() and hotweld_job_add_*(). Recordings, pre-aggregated text
 *    and what is added from memory mix freely; fdata mixes only with fdata, and YAML with YAML.
 * 2. hotweld_job_attribute() makes the profile.
 * 3. It may be remapped and inferred; and written, reported and optimized any number of times.
 *
 * A call that is out of order, has a wrong argument, or cannot save its file leaves the job as it
 * was. After any other error all calls fail, and the job can only be closed.
 */
struct hotweld_job;

enum hotweld_job_flags {
    HOTWELD_JOB_PLAIN_SAMPLES = 1 << 0,   /**< Use plain samples even if there are branches. */
    HOTWELD_JOB_IGNORE_BUILD_ID = 1 << 1, /**< Do not check that inputs are of this build. */
    HOTWELD_JOB_ALLOW_EMPTY = 1 << 2      /**< Accept a profile that misses the binary. */
};

struct hotweld_job_opts {
    size_t size;
    uint64_t flags;         /**< Of enum hotweld_job_flags. */
    hotweld_warn_fn *warn;  /**< By default, warnings are dropped. */
    void *user;             /**< Passed to `warn`. */
    const char *debug_file; /**< Take the symbols from this file, of the same build-id. */
    uint32_t threads;       /**< The most to use at a time; by default, one for each core. */
    uint32_t pid;           /**< Use only this process of a recording. */
    const char
        *skip_funcs; /**< Regular expressions, with commas between, for functions to leave alone. */
};

/**
 * Opens an ELF program or shared object for x86-64 or AArch64. If it has been optimized, the
 * profile will describe the binary that it was made from.
 *
 * The file stays mapped until the job is closed. It may be deleted or replaced by rename, but
 * cutting it short raises SIGBUS.
 *
 * @param[out] job Set only on success.
 */
HOTWELD_FALLIBLE hotweld_job_open(const char *path, const struct hotweld_job_opts *opts,
                                  struct hotweld_job **job);

/** @param job May be NULL. */
HOTWELD_API void hotweld_job_close(struct hotweld_job *job);

/**
 * Reads perf.data, pre-aggregated text, fdata or YAML, which it tells apart by their content. Any
 * may be compressed with zstd. A recording may also be of a file that was optimized from the
 * binary.
 *
 * @param path A file, a pipe, the directory of `perf record --threads`, or "-" for standard input.
 */
HOTWELD_FALLIBLE hotweld_job_read(struct hotweld_job *job, const char *path);

/**
 * Does as hotweld_job_read(), with the bytes of a file.
 *
 * @param name What messages call them.
 */
HOTWELD_FALLIBLE hotweld_job_read_memory(struct hotweld_job *job, const char *name,
                                         const void *data, size_t size);

/**
 * Finds the load bias of the binary in a process: what its run-time addresses exceed those in the
 * file by. The hotweld_job_add_*() calls subtract it, and take whatever is then outside the
 * binary's code for an address in another object.
 *
 * @param start, offset The address and the file offset of an executable mapping of the binary, as
 *     /proc/PID/maps or a PERF_RECORD_MMAP2 gives them.
 * @param[out] bias 0 for a program that is not position-independent.
 */
HOTWELD_FALLIBLE hotweld_job_find_bias(const struct hotweld_job *job, uint64_t start,
                                       uint64_t offset, uint64_t *bias);

/** A taken branch, laid out as Linux's `struct perf_branch_entry`. */
struct hotweld_branch {
    uint64_t from, to;
    uint64_t flags; /**< Bit 0: mispredicted. Bit 1: predicted. The rest are ignored. */
};

/**
 * Adds one branch stack, as a perf sample or bpf_read_branch_records() gives it. It must hold all
 * kinds of branch (PERF_SAMPLE_BRANCH_ANY), because the code between two entries counts as having
 * run straight through. Entries that are zero or touch the kernel are passed over.
 *
 * Memory grows with the distinct branches, not with the number of calls.
 *
 * @param entries The newest first.
 */
HOTWELD_FALLIBLE hotweld_job_add_stack(struct hotweld_job *job,
                                       const struct hotweld_branch *entries, size_t count,
                                       uint64_t bias);

/** A branch was taken from `source` to `target`, and execution ran straight on to `end`. */
struct hotweld_trace {
    uint64_t source; /**< 0 if only the fall-through is known. */
    uint64_t target;
    uint64_t end;                /**< The source of the next taken branch; 0 if it is unknown. */
    uint64_t count, mispredicts; /**< At most INT64_MAX. */
};

/** Adds traces that have been counted already, such as the contents of an eBPF map. */
HOTWELD_FALLIBLE hotweld_job_add_traces(struct hotweld_job *job, const struct hotweld_trace *traces,
                                        size_t count, uint64_t bias);

/** An instruction, and how often it was sampled. */
struct hotweld_sample {
    uint64_t address;
    uint64_t count; /**< At most INT64_MAX. */
};

/** Adds plain samples. A job that also has branches leaves them out, and warns. */
HOTWELD_FALLIBLE hotweld_job_add_samples(struct hotweld_job *job,
                                         const struct hotweld_sample *samples, size_t count,
                                         uint64_t bias);

/**
 * Ends the input, and makes the profile.
 *
 * @return HOTWELD_ERR_MISMATCH if the addresses are of another build, or none is in the code.
 */
HOTWELD_FALLIBLE hotweld_job_attribute(struct hotweld_job *job);

/**
 * Carries the profile of another build over to the binary of `job`, which can then be written.
 *
 * @param old An attributed job on the binary that was profiled; `job` must then have taken no
 *     input. Or NULL, if `job` has read the stale YAML or fdata and been attributed. fdata has no
 *     hashes, so it fares much better with `old`.
 */
HOTWELD_FALLIBLE hotweld_job_remap(struct hotweld_job *job, struct hotweld_job *old);

/** Replaces plain samples with the most likely branch counts. Any other profile stays as it is. */
HOTWELD_FALLIBLE hotweld_job_infer(struct hotweld_job *job);

enum hotweld_format {
    HOTWELD_FORMAT_FDATA,
    HOTWELD_FORMAT_YAML,
    HOTWELD_FORMAT_PREAGG, /**< Only from addresses: not from fdata or YAML, nor after a remap. */
    /* The rest are by source line, and need a binary with debug information. */
    HOTWELD_FORMAT_LLVM, /**< For clang -fprofile-sample-use; by pseudo probes if there are any. */
    HOTWELD_FORMAT_GCC,  /**< For gcc -fauto-profile. It is not text. */
    HOTWELD_FORMAT_PPROF /**< A protocol buffer, compressed with gzip. */
};

enum hotweld_write_flags {
    HOTWELD_WRITE_DFS_ORDER = 1 << 0,     /**< Number YAML blocks depth first. */
    HOTWELD_WRITE_PROBES = 1 << 1,        /**< Put pseudo probes and inline trees in YAML. */
    HOTWELD_WRITE_BITMASK_PROBES = 1 << 2 /**< Encode them as LLVM 20 and 21 do. */
};

struct hotweld_write_opts {
    size_t size;
    uint32_t flags;  /**< Of enum hotweld_write_flags. */
    uint32_t format; /**< An enum hotweld_format. */
    /** 2 for GCC 12 to 15, 3 for GCC 16, or 0 for the GCC that built the binary. */
    uint64_t gcov_version;
};

/**
 * Writes the profile. The file is replaced atomically, and must not be one that the job has read.
 *
 * @param path A name that ends in ".zst" compresses it; "-" is standard output.
 * @return HOTWELD_ERR_MISMATCH if the job has read fdata or YAML that is stale and not remapped.
 */
HOTWELD_FALLIBLE hotweld_job_write(struct hotweld_job *job, const struct hotweld_write_opts *opts,
                                   const char *path);

/**
 * Does as hotweld_job_write(), into memory.
 *
 * @param[out] text To be released with free(). A NUL follows its `*size` bytes.
 */
HOTWELD_FALLIBLE hotweld_job_write_memory(struct hotweld_job *job,
                                          const struct hotweld_write_opts *opts, char **text,
                                          size_t *size);

enum hotweld_report_form { HOTWELD_REPORT_TEXT, HOTWELD_REPORT_JSON, HOTWELD_REPORT_HTML };

/**
 * Says what is hot, and whether the profile is any good. The binary must not be an optimized one.
 *
 * @param top The length of each ranking; 0 for all.
 * @param[out] text, size As for hotweld_job_write_memory().
 */
HOTWELD_FALLIBLE hotweld_job_report(struct hotweld_job *job, enum hotweld_report_form form,
                                    size_t top, char **text, size_t *size);

/**
 * Writes a faster binary. The job's profile is first remapped if it is stale, and inferred if it
 * has plain samples.
 *
 * @param path It is replaced atomically, and must not be a file that the job has read.
 */
HOTWELD_FALLIBLE hotweld_job_optimize(struct hotweld_job *job, const char *path);

/** What became of one file. It lives as long as the callback, and may grow at its end. */
struct hotweld_outcome {
    const char *path;                    /**< Of the input. */
    const struct hotweld_error *refusal; /**< NULL if it was optimized. */
    double share;                        /**< Of the recordings, from 0 to 1. */
    uint64_t hot_bytes, moved_functions;
    uint64_t taken_branches_before, taken_branches_after; /**< By the counts of the profile. */
};

enum hotweld_optimize_flags {
    /** Write the order of the hot functions for a linker, in place of a binary. */
    HOTWELD_OPTIMIZE_FUNCTION_ORDER = 1 << 0,
    /** Keep all address randomization, of which huge pages take nine bits. */
    HOTWELD_OPTIMIZE_NO_HUGE_PAGES = 1 << 1
};

struct hotweld_optimize_opts {
    size_t size;
    uint64_t flags;        /**< Of enum hotweld_optimize_flags. */
    hotweld_warn_fn *warn; /**< By default, warnings are dropped. */
    /** Called for each file in turn, on the caller's thread, once all are done. */
    void (*outcome)(void *user, const struct hotweld_outcome *outcome);
    void *user;             /**< Passed to both. */
    const char *debug_file; /**< Take the symbols from this file, of the same build-id. */
    const char *old_binary; /**< The build that was profiled, if it is another. */
    const char *symfs;      /**< The root of the paths in recordings, such as a container's. */
    const char *skip_funcs; /**< As for a job. */
    uint32_t threads, pid;  /**< As for a job. */
};

/**
 * Optimizes a binary by files of any kinds, in one call. Unlike a job, it mixes all kinds of
 * profile, and `binary` may be an earlier output, which stands for the file that it was made from.
 */
HOTWELD_FALLIBLE hotweld_optimize(const char *binary, const char *const *profiles, size_t count,
                                  const struct hotweld_optimize_opts *opts, const char *path);

/**
 * Optimizes every file that ran enough, into a directory that mirrors their paths. A file that
 * cannot be optimized is no error, unless none can. It takes no flags, debug file or old binary.
 *
 * @param profiles At least one is a recording.
 * @param dir It is replaced at once. If it exists, it must be empty or come from an earlier call.
 */
HOTWELD_FALLIBLE hotweld_optimize_all(const char *const *profiles, size_t count,
                                      const struct hotweld_optimize_opts *opts, const char *dir);

/**
 * Tells how alike two profiles are.
 *
 * @param binary May be NULL if both are fdata, or both YAML.
 * @param[out] overlap From 0, for nothing in common, to 1.
 */
HOTWELD_FALLIBLE hotweld_overlap(const char *before, const char *after, const char *binary,
                                 double *overlap);

/**
 * A sum of profiles of one build, all fdata, all YAML or all pre-aggregated text. It needs no
 * binary, and any order of the inputs gives the same bytes. The first write ends the input. Errors
 * affect it as they do a job.
 */
struct hotweld_merge;

enum hotweld_merge_flags {
    HOTWELD_MERGE_NORMALIZE = 1 << 0,      /**< Scale each input to the same total first. */
    HOTWELD_MERGE_IGNORE_BUILD_ID = 1 << 1 /**< Tell YAML of other builds by its hashes alone. */
};

struct hotweld_merge_opts {
    size_t size;
    uint64_t flags;        /**< Of enum hotweld_merge_flags. */
    hotweld_warn_fn *warn; /**< By default, warnings are dropped. */
    void *user;            /**< Passed to `warn`. */
};

/** @param[out] merge Set only on success. */
HOTWELD_FALLIBLE hotweld_merge_open(const struct hotweld_merge_opts *opts,
                                    struct hotweld_merge **merge);

/** @param merge May be NULL. */
HOTWELD_API void hotweld_merge_close(struct hotweld_merge *merge);

/** Adds the counts of a file, multiplied by `weight`, which is above 0. */
HOTWELD_FALLIBLE hotweld_merge_read(struct hotweld_merge *merge, const char *path, double weight);

/** Does as hotweld_merge_read(), with the bytes of a file that messages call `name`. */
HOTWELD_FALLIBLE hotweld_merge_read_memory(struct hotweld_merge *merge, const char *name,
                                           const void *data, size_t size, double weight);

/** Writes the sum in the format of the inputs. `path` is as for hotweld_job_write(). */
HOTWELD_FALLIBLE hotweld_merge_write(struct hotweld_merge *merge, const char *path);

/** Does as hotweld_merge_write(). `text` and `size` are as for hotweld_job_write_memory(). */
HOTWELD_FALLIBLE hotweld_merge_write_memory(struct hotweld_merge *merge, char **text, size_t *size);

#ifdef __cplusplus
}
#endif

#endif
