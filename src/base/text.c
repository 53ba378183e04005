#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>

static const char BYTE_ORDER_MARK[] = "\xef\xbb\xbf";

hw_error *hw_line_fail(const struct hw_line *line, const char *format, ...)
{
    char cause[512];
    va_list args;
    va_start(args, format);
    vsnprintf(cause, sizeof cause, format, args);
    va_end(args);
    return hw_fail(HW_ERR_FORMAT, "%s:%" PRIu64 ": %s", line->input->name, line->input->line,
                   cause);
}

static hw_error *read_raw_line(struct hw_input *input, struct hw_line *line)
{
    const char *newline;
    while (!(newline = memchr(input->next, '\n', hw_input_available(input))) && !input->at_end &&
           hw_input_available(input) <= HW_MAX_LINE)
        HW_TRY(hw_input_fill(input, hw_input_available(input) + 1));
    *line = (struct hw_line){.input = input};
    if (input->next == input->end)
        return NULL;
    input->line++;
    line->next = input->next;
    line->end = newline ? newline : input->end;
    input->next = newline ? newline + 1 : input->end;
    if (line->end - line->next > HW_MAX_LINE)
        return hw_line_fail(line, "the line is longer than the limit of %d bytes", HW_MAX_LINE);
    return NULL;
}

static void trim(struct hw_line *line)
{
    // Any line may start with a byte order mark, because people join files with cat.
    if (line->end - line->next >= 3 && memcmp(line->next, BYTE_ORDER_MARK, 3) == 0)
        line->next += 3;
    while (line->next < line->end && hw_is_blank(*line->next))
        line->next++;
    while (line->next < line->end && hw_is_blank(line->end[-1]))
        line->end--;
}

hw_error *hw_line_read(struct hw_input *input, struct hw_line *line)
{
    do {
        HW_TRY(read_raw_line(input, line));
        if (!line->next)
            break;
        trim(line);
    } while (hw_line_done(line));
    return NULL;
}

// Each digit's value plus one, so that every other character is 0.
// clang-format off
static const uint8_t DIGITS[256] = {
    ['0'] = 1, 2, 3, 4, 5, 6, 7, 8, 9, 10,
    ['a'] = 11, 12, 13, 14, 15, 16,
    ['A'] = 11, 12, 13, 14, 15, 16,
};
// clang-format on

bool hw_parse_hex(struct hw_string word, uint64_t *value)
{
    bool has_prefix = word.size > 2 && word.text[0] == '0' && (word.text[1] | 0x20) == 'x';
    uint64_t sum = 0;
    for (size_t i = has_prefix ? 2 : 0; i < word.size; i++) {
        unsigned digit = DIGITS[(uint8_t)word.text[i]];
        if (digit == 0 || sum >> 60)
            return false;
        sum = sum << 4 | (digit - 1);
    }
    *value = sum;
    return word.size > 0;
}

bool hw_parse_decimal(struct hw_string word, uint64_t *value)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < word.size; i++) {
        unsigned digit = (unsigned)(word.text[i] - '0');
        if (digit > 9 || __builtin_mul_overflow(sum, 10, &sum) ||
            __builtin_add_overflow(sum, digit, &sum))
            return false;
    }
    *value = sum;
    return word.size > 0;
}

static hw_error *cut_short(const struct hw_line *line, const char *what)
{
    return hw_line_fail(line, "the line is cut short: the %s is missing", what);
}

// Takes the usual number in one pass: too few digits to overflow, and then one space or the end.
static inline bool take_short_number(struct hw_line *line, unsigned base, uint64_t *value)
{
    const char *at = line->next;
    uint64_t sum = 0;
    for (unsigned digit; at < line->end && (digit = DIGITS[(uint8_t)*at] - 1u) < base; at++)
        sum = sum * base + digit;
    if (at == line->next || at - line->next > 15 ||
        (at < line->end && (*at++ != ' ' || hw_is_blank(*at))))
        return false;
    line->next = at;
    *value = sum;
    return true;
}

bool hw_line_try_hex(struct hw_line *line, uint64_t *value)
{
    return take_short_number(line, 16, value);
}

hw_error *hw_line_hex(struct hw_line *line, const char *what, uint64_t *value)
{
    if (take_short_number(line, 16, value))
        return NULL;
    if (hw_line_done(line))
        return cut_short(line, what);
    struct hw_string word = hw_line_word(line);
    if (hw_parse_hex(word, value))
        return NULL;
    return hw_line_fail(line, "the %s '%.*s' is not a hexadecimal number of up to 64 bits", what,
                        HW_WORD_ARGS(word));
}

hw_error *hw_line_count(struct hw_line *line, const char *what, uint64_t *value)
{
    if (take_short_number(line, 10, value))
        return NULL;
    if (hw_line_done(line))
        return cut_short(line, what);
    struct hw_string word = hw_line_word(line);
    if (hw_parse_decimal(word, value) && *value <= HW_COUNT_MAX)
        return NULL;
    const char *fault = "not a whole decimal number";
    if (word.text[0] == '-')
        fault = "negative";
    else if (strspn(word.text, "0123456789") == word.size)
        fault = "too large: the limit is 2^63 - 1";
    return hw_line_fail(line, "the %s '%.*s' is %s", what, HW_WORD_ARGS(word), fault);
}

hw_error *hw_line_finish(struct hw_line *line)
{
    if (hw_line_done(line))
        return NULL;
    struct hw_string word = hw_line_word(line);
    return hw_line_fail(line, "unexpected '%.*s' at the end of the line", HW_WORD_ARGS(word));
}

size_t hw_edit_distance(const char *a, const char *b, size_t limit)
{
    size_t a_size = strlen(a), b_size = strlen(b);
    if (HW_MAX(a_size, b_size) - HW_MIN(a_size, b_size) >= limit)
        return limit;
    HW_AUTO(free) size_t *row = calloc(b_size + 1, sizeof *row);
    if (!row)
        return limit;
    for (size_t j = 0; j <= b_size; j++)
        row[j] = j;
    for (size_t i = 1; i <= a_size; i++) {
        size_t diagonal = row[0], least = row[0] = i;
        for (size_t j = 1; j <= b_size; j++) {
            size_t replaced = diagonal + (a[i - 1] != b[j - 1]);
            diagonal = row[j];
            row[j] = HW_MIN(replaced, HW_MIN(row[j], row[j - 1]) + 1);
            least = HW_MIN(least, row[j]);
        }
        if (least >= limit)
            return limit;
    }
    return HW_MIN(row[b_size], limit);
}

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

void hw_put_printable(struct hw_buf *buf, const char *text)
{
    for (size_t size; *text; text += HW_MAX(size, 1)) {
        uint8_t c = (uint8_t)*text;
        size = c < 0x80 ? c >= ' ' && c != 0x7f : hw_utf8_sequence(text);
        if (size)
            hw_buf_put(buf, text, size);
        else
            hw_buf_printf(buf, "\\x%02x", c);
    }
}
