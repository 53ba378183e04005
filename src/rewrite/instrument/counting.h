// What counting needs to know of a CPU. It is a part of that CPU's struct hw_backend.
//
// A probe is a run of made-up instructions. It changes no register, no flag that is still needed,
// and no memory of the program's, which includes the red zone below the stack pointer.
#pragma once

#include "rewrite/instrument/descriptor.h"
#include "rewrite/ir.h"

// What `target` means in a made-up instruction.
enum hw_recipe {
    HW_RECIPE_SKIP,    // the bytes to skip unless the branch at its origin would be taken
    HW_RECIPE_COUNT,   // at first a counter's number; then its address, below that of `owner`
    HW_RECIPE_RUNTIME, // the address of the run-time part's `enter_probe`, which is filled in late
    HW_RECIPE_OWN,     // this and the following are up to the backend
};

// Where a probe goes: to the end of `func`, with the machine as it is at `origin`.
struct hw_probe {
    const struct hw_binary *binary;
    struct hw_ir_func *func;
    uint32_t origin;
};

// The bytes of the file at `path` when hotweld was built, as a struct hw_code.
#define HW_EMBEDDED(name, path)                                                                    \
    ({                                                                                             \
        __asm__(".pushsection .rodata; .balign 8\n" #name "_start: .incbin \"" path "\"\n" #name   \
                "_end: .popsection");                                                              \
        extern const uint8_t name##_start[] __attribute__((visibility("hidden")));                 \
        extern const uint8_t name##_end[] __attribute__((visibility("hidden")));                   \
        (struct hw_code){name##_start, 0, (uintptr_t)name##_end - (uintptr_t)name##_start};        \
    })

struct hw_counting {
    // An ELF file that was built from runtime/. Its size is 0 if there was no compiler for the CPU.
    struct hw_code (*runtime)(void);

    // Adds one to a struct hw_counter. The program goes on at the address `next` of the input.
    hw_error *(*count)(struct hw_probe probe, uint32_t counter, uint64_t next);

    // Calls the run-time part's note(). Unless the site is a special one, it is the address of the
    // indirect call or jump at the origin.
    hw_error *(*note)(struct hw_probe probe, uint32_t site);

    // Whether the system calls of a function may be ones that end or replace the process.
    bool (*may_leave)(const struct hw_body *body);

    // The size of the instruction that has to come first where an indirect transfer lands, if
    // `code` starts with one.
    uint8_t (*landing_size)(struct hw_code code);
};
