// A binary file is told by its magic number, and a text file by its first word.
#include "base/text.h"
#include "bolt/formats.h"

enum { FIRST_LOOK = 4096, LONGEST_PREAMBLE = 16 * HW_MAX_LINE };

static const struct {
    const char *magic, *explanation;
} FOREIGN[] = {
    {"\177ELF", "is an ELF file, not a profile; are the binary and the profile swapped?"},
    {"SIMPLEPERF", "is in simpleperf's own format, which is not supported; record with perf"},
    {"\x1f\x8b", "is compressed with gzip; decompress it, or compress it with zstd"},
    {"\3757zXZ", "is compressed with xz; decompress it, or compress it with zstd"},
    {"\x81rforpl\xff", "is a profile for the compiler, from llvm-profdata, not one for BOLT"},
    {"\xfflprofi\x81", "is a profile for the compiler, from llvm-profdata, not one for BOLT"},
    {"\xff\xfe", "is UTF-16 text; save it as UTF-8"},
    {"\xfe\xff", "is UTF-16 text; save it as UTF-8"},
};

// The reader of recordings explains why it refuses the last two.
static const char *const PERF_MAGICS[] = {"PERFILE2", "2ELIFREP", "PERFFILE"};

const char *hw_format_name(enum hw_format format)
{
    static const char *const names[] = {
        [HW_FORMAT_FDATA] = "fdata",
        [HW_FORMAT_YAML] = "YAML",
        [HW_FORMAT_PREAGG] = "pre-aggregated text",
        [HW_FORMAT_PERF] = "a perf recording",
        [HW_FORMAT_EMPTY] = "empty",
    };
    return names[format];
}

// The first word in the window that is outside a comment; empty if there is none.
static struct hw_string first_word(const struct hw_input *input, uint64_t *line)
{
    const char *at = input->next;
    for (*line = 1; at < input->end; at++) {
        if (hw_starts_with(at, "\xef\xbb\xbf"))
            at += 2;
        else if (*at == '#')
            at = (const char *)(memchr(at, '\n', (size_t)(input->end - at)) ?: input->end) - 1;
        else if (*at == '\n')
            ++*line;
        else if (!hw_is_blank(*at))
            break;
    }
    const char *end = at;
    while (end < input->end && *end != '\n' && !hw_is_blank(*end))
        end++;
    return (struct hw_string){at, (size_t)(end - at)};
}

static bool is_one_of(char c, const char *characters)
{
    return c && strchr(characters, c);
}

static bool format_of_word(struct hw_string word, enum hw_format *format)
{
    if (word.size == 0)
        *format = HW_FORMAT_EMPTY;
    else if (hw_word_is(word, "no_lbr") || hw_word_is(word, "boltedcollection") ||
             (word.size == 1 && is_one_of(*word.text, "012345")))
        *format = HW_FORMAT_FDATA;
    else if (word.size == 1 && is_one_of(*word.text, "TRBFfrSE"))
        *format = HW_FORMAT_PREAGG;
    else if (hw_starts_with(word.text, "---") || is_one_of(*word.text, "%{?") ||
             word.text[word.size - 1] == ':')
        *format = HW_FORMAT_YAML;
    else
        return false;
    return true;
}

static hw_error *detect_text(struct hw_input *input, enum hw_format *format)
{
    uint64_t line;
    struct hw_string word = first_word(input, &line);
    while (word.text + word.size == input->end && !input->at_end && word.size < FIRST_LOOK) {
        if (hw_input_available(input) > LONGEST_PREAMBLE)
            return hw_fail(HW_ERR_FORMAT,
                           "%s: nothing but comments and white space in the first %d bytes, the "
                           "limit",
                           input->name, LONGEST_PREAMBLE);
        HW_TRY(hw_input_fill(input, 2 * hw_input_available(input)));
        word = first_word(input, &line);
    }
    if (format_of_word(word, format))
        return NULL;
    return hw_fail(HW_ERR_FORMAT,
                   "%s:%" PRIu64 ": not a profile: this is neither perf.data, pre-aggregated text, "
                   "fdata nor YAML",
                   input->name, line);
}

// Such a file would be one line, and a comment or a header at its start would swallow the rest.
static bool has_only_carriage_returns(const struct hw_input *input)
{
    const char *end = input->next + strcspn(input->next, "\r\n");
    return *end == '\r' && end[1] && !memchr(end, '\n', (size_t)(input->end - end));
}

hw_error *hw_format_detect(struct hw_input *input, enum hw_format *format)
{
    HW_TRY(hw_input_fill(input, FIRST_LOOK));
    *format = HW_FORMAT_PERF;
    HW_EACH_OF (magic, PERF_MAGICS, HW_COUNT(PERF_MAGICS))
        if (hw_starts_with(input->next, *magic))
            return NULL;
    HW_EACH_OF (foreign, FOREIGN, HW_COUNT(FOREIGN))
        if (hw_starts_with(input->next, foreign->magic))
            return hw_fail(HW_ERR_UNSUPPORTED, "%s %s", input->name, foreign->explanation);
    if (has_only_carriage_returns(input))
        return hw_fail(HW_ERR_FORMAT, "%s:1: the lines end in CR alone; save it with LF or CRLF",
                       input->name);
    return detect_text(input, format);
}
