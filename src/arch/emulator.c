#include "arch/emulator.h"

const struct hw_emulation *hw_host_emulation(void)
{
#ifdef __x86_64__
    return &hw_emulation_x86_64;
#elif defined __aarch64__
    return &hw_emulation_aarch64;
#else
    return NULL;
#endif
}
