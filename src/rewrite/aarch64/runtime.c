// Embeds the run-time part of instrumented files, if the build has made one.
#include "rewrite/aarch64/aarch64.h"
#include "rewrite/instrument/counting.h"

struct hw_code hw_a64_runtime(void)
{
#ifdef HW_A64_RUNTIME
    return HW_EMBEDDED(a64_runtime, HW_A64_RUNTIME);
#else
    return (struct hw_code){0};
#endif
}
