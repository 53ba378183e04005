// Text is plain if nothing in it could mean anything else, in single quotes if it is printable
// ASCII, and otherwise in double quotes, the only style that has escapes.
#include "bolt/yaml/quote.h"

#include "base/text.h"
#include "base/vec.h"

#define DIGITS "0123456789"

static const char PLAIN[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_-^., " DIGITS;

static const char *const RESERVED[] = {"null", "Null",  "NULL",  "true",  "True",
                                       "TRUE", "false", "False", "FALSE", ".nan",
                                       ".NaN", ".NAN",  ".inf",  ".Inf",  ".INF"};

static bool consists_of(const char *text, const char *characters)
{
    return *text && text[strspn(text, characters)] == '\0';
}

// Of text without a sign in front, which is quoted anyway.
static bool reads_as_number(const char *text)
{
    if (hw_starts_with(text, "0x"))
        return consists_of(text + 2, DIGITS "abcdefABCDEF");
    if (hw_starts_with(text, "0o"))
        return consists_of(text + 2, "01234567");
    size_t digits = strspn(text, DIGITS);
    text += digits;
    if (*text == '.') {
        digits += strspn(text + 1, DIGITS);
        text += 1 + strspn(text + 1, DIGITS);
    }
    if (digits > 0 && (*text == 'e' || *text == 'E'))
        return consists_of(text + 1 + (text[1] == '-'), DIGITS);
    return digits > 0 && *text == '\0';
}

static bool is_plain(const char *text)
{
    if (!consists_of(text, PLAIN) || strchr("-, ", *text) || hw_ends_with(text, " "))
        return false;
    HW_EACH_OF (word, RESERVED, HW_COUNT(RESERVED))
        if (strcmp(text, *word) == 0)
            return false;
    return !reads_as_number(text);
}

static bool is_printable_ascii(const char *text)
{
    while (*text >= ' ' && *text <= '~')
        text++;
    return *text == '\0';
}

static void put_single_quoted(struct hw_buf *buf, const char *text)
{
    hw_buf_putc(buf, '\'');
    for (const char *quote; (quote = strchr(text, '\'')); text = quote + 1) {
        hw_buf_put(buf, text, (size_t)(quote - text));
        hw_buf_puts(buf, "''");
    }
    hw_buf_puts(buf, text);
    hw_buf_putc(buf, '\'');
}

static uint32_t code_point(const char *text, size_t size)
{
    uint32_t code = (uint8_t)text[0] & (0x7f >> size);
    for (size_t i = 1; i < size; i++)
        code = code << 6 | (text[i] & 0x3f);
    return code;
}

// What YAML forbids in a file, or takes for the end of a line.
static bool needs_escape(uint32_t code)
{
    return code < ' ' || (code >= 0x7f && code <= 0xa0) || code == 0x2028 || code == 0x2029 ||
           code == 0xfeff || code == 0xfffe || code == 0xffff;
}

// No escape stands for a byte that is not UTF-8. Those go in as they are, which llvm-bolt accepts.
static void put_double_quoted(struct hw_buf *buf, const char *text)
{
    hw_buf_putc(buf, '"');
    while (*text) {
        size_t sequence = hw_utf8_sequence(text), size = sequence ? sequence : 1;
        uint32_t code = sequence ? code_point(text, sequence) : (uint8_t)*text;
        if (code == '"' || code == '\\')
            hw_buf_putc(buf, '\\');
        if (needs_escape(code) && (sequence || code < 0x80))
            hw_buf_printf(buf, code <= 0xff ? "\\x%02X" : "\\u%04X", code);
        else
            hw_buf_put(buf, text, size);
        text += size;
    }
    hw_buf_putc(buf, '"');
}

void hw_yaml_quote(struct hw_buf *buf, const char *text)
{
    if (is_plain(text))
        hw_buf_puts(buf, text);
    else if (is_printable_ascii(text))
        put_single_quoted(buf, text);
    else
        put_double_quoted(buf, text);
}
