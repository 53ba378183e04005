// What `hotweld instrument` shares with the stand-in for llvm-bolt.
#pragma once

#include "cli.h"
#include "pipeline/instrument.h"

// Carries out the request, and prints the summary.
hw_error *cli_instrument_binary(struct cli *cli, const struct hw_instrument_request *request);
