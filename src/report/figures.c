#include "report/figures.h"

#include <stdio.h>

struct hw_figure hw_grouped(uint64_t number)
{
    struct hw_figure digits, grouped = {0};
    int count = snprintf(digits.text, sizeof digits.text, "%" PRIu64, number);
    char *next = grouped.text;
    for (int i = 0; i < count; i++) {
        if (i > 0 && (count - i) % 3 == 0)
            *next++ = ',';
        *next++ = digits.text[i];
    }
    return grouped;
}

struct hw_figure hw_byte_size(uint64_t bytes)
{
    struct hw_figure size;
    if (bytes < 1 << 10)
        snprintf(size.text, sizeof size.text, "%" PRIu64 " B", bytes);
    else if (bytes < 1 << 20)
        snprintf(size.text, sizeof size.text, "%.1f KiB", (double)bytes / (1 << 10));
    else
        snprintf(size.text, sizeof size.text, "%.1f MiB", (double)bytes / (1 << 20));
    return size;
}
