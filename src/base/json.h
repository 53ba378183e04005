#pragma once

#include "base/buf.h"

// Writes `text` as a JSON string that is also safe inside an HTML script element. Bytes that are
// not UTF-8 become U+FFFD.
void hw_json_string(struct hw_buf *buf, const char *text);

// The length of the valid UTF-8 sequence of two to four bytes that `text` starts with, or 0.
size_t hw_utf8_sequence(const char *text);
