// Lines, words and numbers of text files, as people really save them: with a byte order mark,
// CRLF, tabs, blank lines, comments, trailing spaces, or no final newline.
#pragma once

#include "base/input.h"
#include "base/map.h"

enum { HW_MAX_LINE = 1 << 20 };

// What is left of one line. It lives in the input's window until the next line is read.
struct hw_line {
    const char *next, *end;
    const struct hw_input *input;
};

// Reads the next line that is neither blank nor a comment, without the white space around it.
// At the end of the input, `line->next` is NULL.
hw_error *hw_line_read(struct hw_input *input, struct hw_line *line);

// A format error that names the file and the line.
__attribute__((returns_nonnull, cold))
HW_PRINTF(2) hw_error *hw_line_fail(const struct hw_line *line, const char *format, ...);

// Whether no word is left. A word that begins with '#' starts a comment.
static inline bool hw_line_done(const struct hw_line *line)
{
    return line->next == line->end || *line->next == '#';
}

static inline bool hw_is_blank(char c)
{
    return c == ' ' || c == '\t' || c == '\r';
}

// Takes the next word, which is empty if the line is used up.
static inline struct hw_string hw_line_word(struct hw_line *line)
{
    const char *start = line->next, *at = start;
    while (at < line->end && !hw_is_blank(*at))
        at++;
    struct hw_string word = {start, (size_t)(at - start)};
    while (at < line->end && hw_is_blank(*at))
        at++;
    line->next = at;
    return word;
}

static inline bool hw_word_is(struct hw_string word, const char *text)
{
    return word.size == strlen(text) && memcmp(word.text, text, word.size) == 0;
}

// For "%.*s" in a message, which should not repeat all of an absurdly long word.
#define HW_WORD_ARGS(word) (int)HW_MIN((word).size, 60), (word).text

// Hex digits of either case, with or without 0x, that fit in 64 bits.
bool hw_parse_hex(struct hw_string word, uint64_t *value);
// Decimal digits that fit in 64 bits.
bool hw_parse_decimal(struct hw_string word, uint64_t *value);

// Takes the next word if it is bare hex digits, in one pass over it.
bool hw_line_try_hex(struct hw_line *line, uint64_t *value);

// These take the next word; `what` names it in the error. A count is at most HW_COUNT_MAX.
hw_error *hw_line_hex(struct hw_line *line, const char *what, uint64_t *value);
hw_error *hw_line_count(struct hw_line *line, const char *what, uint64_t *value);

// Fails if a word is left.
hw_error *hw_line_finish(struct hw_line *line);

// The Levenshtein distance between two strings, or `limit` if it is that or more.
size_t hw_edit_distance(const char *a, const char *b, size_t limit);

// The length of the valid UTF-8 sequence of two to four bytes that `text` starts with, or 0.
size_t hw_utf8_sequence(const char *text);

// Appends text from an input so that it stays on its line and cannot steer a terminal.
void hw_put_printable(struct hw_buf *buf, const char *text);
