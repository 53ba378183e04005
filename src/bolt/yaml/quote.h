#pragma once

#include "base/buf.h"

// Writes `text` as a YAML scalar, quoted exactly where LLVM would quote it.
void hw_yaml_quote(struct hw_buf *buf, const char *text);
