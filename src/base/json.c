#include "base/json.h"

size_t hw_utf8_sequence(const char *text)
{
    const uint8_t *bytes = (const uint8_t *)text;
    if (bytes[0] < 0xc2 || bytes[0] > 0xf4)
        return 0;
    size_t size = bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
    uint32_t code = bytes[0] & (0x7f >> size);
    for (size_t i = 1; i < size; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (bytes[i] & 0x3f);
    }
    bool overlong = (size == 3 && code < 0x800) || (size == 4 && code < 0x10000);
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return overlong || surrogate || code > 0x10ffff ? 0 : size;
}

void hw_json_string(struct hw_buf *buf, const char *text)
{
    hw_buf_putc(buf, '"');
    for (size_t size; *text; text += HW_MAX(size, 1)) {
        uint8_t c = (uint8_t)*text;
        size = c < 0x80 ? 1 : hw_utf8_sequence(text);
        if (size == 0)
            hw_buf_puts(buf, "\\ufffd");
        else if (c == '"' || c == '\\')
            hw_buf_printf(buf, "\\%c", c);
        else if (c == '\n')
            hw_buf_puts(buf, "\\n");
        else if (c < ' ' || c == '<' || c == 0x7f)
            hw_buf_printf(buf, "\\u%04x", c);
        else
            hw_buf_put(buf, text, size);
    }
    hw_buf_putc(buf, '"');
}
