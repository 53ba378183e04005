#include "report/views/json_writer.h"

#include "base/json.h"

enum { LINE_DEPTH = 2, INDENT = 2 };

static void break_line(struct hw_json *json, size_t depth)
{
    hw_buf_putc(json->buf, '\n');
    hw_buf_fill(json->buf, ' ', INDENT * depth);
}

// Writes all of a member but its value, which is to go into the buffer that is returned.
static struct hw_buf *start_member(struct hw_json *json, const char *key)
{
    if (json->needs_comma)
        hw_buf_puts(json->buf, json->depth > LINE_DEPTH ? ", " : ",");
    json->needs_comma = true;
    if (json->depth > 0 && json->depth <= LINE_DEPTH)
        break_line(json, json->depth);
    if (key) {
        hw_buf_putc(json->buf, '"');
        hw_buf_puts(json->buf, key);
        hw_buf_puts(json->buf, "\": ");
    }
    return json->buf;
}

static void open_bracket(struct hw_json *json, const char *key, char bracket)
{
    hw_buf_putc(start_member(json, key), bracket);
    json->depth++;
    json->needs_comma = false;
}

static void close_bracket(struct hw_json *json, char bracket)
{
    if (json->needs_comma && json->depth <= LINE_DEPTH)
        break_line(json, json->depth - 1);
    hw_buf_putc(json->buf, bracket);
    json->needs_comma = true;
    if (--json->depth == 0)
        hw_buf_putc(json->buf, '\n');
}

void hw_json_open_object(struct hw_json *json, const char *key)
{
    open_bracket(json, key, '{');
}

void hw_json_close_object(struct hw_json *json)
{
    close_bracket(json, '}');
}

void hw_json_open_list(struct hw_json *json, const char *key)
{
    open_bracket(json, key, '[');
}

void hw_json_close_list(struct hw_json *json)
{
    close_bracket(json, ']');
}

void hw_json_text(struct hw_json *json, const char *key, const char *text)
{
    if (text)
        hw_json_string(start_member(json, key), text);
    else
        hw_buf_puts(start_member(json, key), "null");
}

void hw_json_number(struct hw_json *json, const char *key, uint64_t number)
{
    hw_buf_decimal(start_member(json, key), number);
}

void hw_json_bool(struct hw_json *json, const char *key, bool value)
{
    hw_buf_puts(start_member(json, key), value ? "true" : "false");
}

void hw_json_real(struct hw_json *json, const char *key, const char *format, double number)
{
    hw_buf_printf(start_member(json, key), format, number);
}

void hw_json_address(struct hw_json *json, const char *key, uint64_t address)
{
    hw_buf_printf(start_member(json, key), "\"0x%" PRIx64 "\"", address);
}
