// The vDSO reads the time from pages that the kernel lets no other process read. But every process
// has the same ones, and so does the recorder.
#pragma once

#include "arch/view.h"
#include "record/proc.h"

// Starts zeroed.
struct hw_vvar {
    pid_t pid; // whose `mappings` these are
    struct hw_mappings mappings, own_mappings;
};

// For a view, with a struct hw_vvar as the context.
hw_page_reader hw_vvar_read;

void hw_vvar_free(struct hw_vvar *vvar);
