#pragma once

#include "job.h"

// Converts the recordings for every object that they have counts in. The outputs are directories.
hw_error *cli_convert_all(struct cli *cli, const struct cli_job_flags *input,
                          const struct cli_output_flags *output, bool infers);
