// Embeds the run-time part of instrumented files, if the build has made one.
#include "rewrite/instrument/counting.h"
#include "rewrite/x86/x86.h"

struct hw_code hw_x86_runtime(void)
{
#ifdef HW_X86_RUNTIME
    return HW_EMBEDDED(x86_runtime, HW_X86_RUNTIME);
#else
    return (struct hw_code){0};
#endif
}
