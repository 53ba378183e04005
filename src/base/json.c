#include "base/json.h"

#include "base/text.h"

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
