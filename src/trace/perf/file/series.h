// `perf record --switch-output` writes a series of files, PREFIX.TIME. Each lists anew what the
// recorded command maps, but not what its children do: only the earlier files tell that.
#pragma once

#include "trace/perf/recording.h"

bool hw_is_of_series(const struct hw_recording *recording);

// Whether `recording`, of which only the header need be known, is of the same series as `whole`.
bool hw_same_series(const struct hw_recording *recording, const struct hw_recording *whole);

// The time in the name of a file of a series, or 0.
uint64_t hw_series_time(const char *path);

// Adds the files beside `path` whose names have its prefix, and a time between `after` and its own.
hw_error *hw_series_before(const char *path, uint64_t after, struct hw_strings *paths);
