#pragma once

#include "base/buf.h"

// Writes `text` as a JSON string that is also safe inside an HTML script element. Bytes that are
// not UTF-8 become U+FFFD.
void hw_json_string(struct hw_buf *buf, const char *text);
