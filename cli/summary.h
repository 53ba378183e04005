// What the stages of a job have done, in words.
#pragma once

#include "cli.h"
#include "pipeline/optimize_all.h"
#include "pipeline/steps/save.h"

// Says where the code came from if that is not `binary`, and accounts for every sample.
void cli_say_intake(struct cli *cli, const char *binary, const struct hw_target *target,
                    const struct hw_intake *intake);
// Asks for a longer recording if that would pay. See counts/enough.h.
void cli_judge_length(struct cli *cli, double unseen);
void cli_say_remapped(struct cli *cli, const struct hw_remap_stats *stats);
// Runs the job for one binary, and prints its summary. This is in optimize.c.
hw_error *cli_optimize_binary(struct cli *cli, const struct hw_optimize_request *request);
// A line for the functions that `reason`, if there are any. `weight` is that of all functions.
void cli_say_func_group(struct cli *cli, const struct hw_binary *binary,
                        const struct hw_func_group *group, uint64_t weight, const char *reason);
// A line for each file. `dir` is where they went, or NULL if the job has failed.
void cli_say_optimized_all(struct cli *cli, const struct hw_optimized_all *result, const char *dir);
// An hw_saved_fn.
void cli_say_saved(void *cli, const struct hw_feedback *feedback,
                   const struct hw_profile_outputs *outputs);
