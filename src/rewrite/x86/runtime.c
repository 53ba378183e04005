// Embeds the run-time part of instrumented files, if the build has made one.
#include "rewrite/x86/x86.h"

#ifdef HW_X86_RUNTIME
__asm__(".pushsection .rodata\n"
        ".balign 8\n"
        "runtime_start: .incbin \"" HW_X86_RUNTIME "\"\n"
        "runtime_end: .popsection");
extern const uint8_t runtime_start[] __attribute__((visibility("hidden")));
extern const uint8_t runtime_end[] __attribute__((visibility("hidden")));

struct hw_code hw_x86_runtime(void)
{
    return (struct hw_code){runtime_start, 0, (uintptr_t)runtime_end - (uintptr_t)runtime_start};
}
#else
struct hw_code hw_x86_runtime(void)
{
    return (struct hw_code){0};
}
#endif
