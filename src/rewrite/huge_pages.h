// Puts the new code on huge pages, where there is more of it than the CPU's first TLB covers.
//
// The pages stay those of the file, so all processes share them and profilers see the code. The
// kernel reads a file in huge pages if it is asked to before the first fault, which a few
// instructions do when the file starts. Where it cannot or will not, nothing is lost but the gain.
#pragma once

#include "rewrite/backend.h"
#include "rewrite/elf/image.h"

#define HW_ADVICE_SECTION ".hotweld.start"

// The alignment that new code of this size needs; 0 if it is to stay on small pages.
uint64_t hw_huge_alignment(const struct hw_backend *backend, uint64_t code_size);

// Appends the instructions that ask for huge pages, if the new code has been aligned for them.
hw_error *hw_put_huge_page_advice(struct hw_image *image, const struct hw_backend *backend);
