// Whether a branch profile is long enough to optimize by.
//
// What a short one loses is the code that it has not seen, which stays cold. The share of the
// branches that it has seen only once estimates how much of the running time that code takes
// (Good and Turing). bench/enough.py holds the figures below against simulated cache misses.
#pragma once

#include "counts/counts.h"
#include "trace/traces.h"

// That share, from 0 to 1, of sorted traces or of branch counts.
double hw_unseen_in_traces(const struct hw_traces *traces);
double hw_unseen_in_counts(const struct hw_counts *counts);

// How much a profile gives of the gain that an endless one would, in steps of 10%.
unsigned hw_expected_gain(double unseen);

// These are such percentages. A profile that gives less than the first is thin, and one that gives
// less than the second is not fit to optimize by.
enum { HW_ENOUGH_GAIN = 80, HW_LEAST_GAIN = 50 };

// What a thin profile gives, and how much longer to record. It continues "It".
struct hw_advice {
    char text[160];
};
struct hw_advice hw_advise_on_length(double unseen);
