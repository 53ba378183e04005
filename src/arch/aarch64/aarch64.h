// The parts of hw_arch_aarch64.
#pragma once

#include "arch/arch.h"

void hw_aarch64_format(struct hw_code code, struct hw_buf *text);
