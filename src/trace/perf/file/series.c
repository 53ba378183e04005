#include "trace/perf/file/series.h"

#include "base/text.h"

#include <glob.h>

enum { TIME_DIGITS = 16 };

bool hw_is_of_series(const struct hw_recording *recording)
{
    return recording->origin.command && strstr(recording->origin.command, " --switch-output");
}

// The kernel gives no two events the same id until it is restarted.
bool hw_same_series(const struct hw_recording *recording, const struct hw_recording *whole)
{
    const char *host = recording->origin.host;
    return hw_is_of_series(whole) && recording->events.first_id &&
           recording->events.first_id == whole->events.first_id &&
           (!host || !whole->origin.host || strcmp(host, whole->origin.host) == 0);
}

uint64_t hw_series_time(const char *path)
{
    const char *dot = strrchr(path, '.');
    uint64_t time;
    return dot && strlen(dot + 1) == TIME_DIGITS &&
                   hw_parse_decimal((struct hw_string){dot + 1, TIME_DIGITS}, &time)
               ? time
               : 0;
}

hw_error *hw_series_before(const char *path, uint64_t after, struct hw_strings *paths)
{
    uint64_t own = hw_series_time(path);
    if (own == 0)
        return NULL;
    HW_SCOPED(hw_buf_free) struct hw_buf pattern = {0};
    HW_EACH_OF (c, path, strlen(path) - TIME_DIGITS) {
        hw_buf_fill(&pattern, '\\', *c != '/');
        hw_buf_putc(&pattern, *c);
    }
    hw_buf_fill(&pattern, '?', TIME_DIGITS);
    HW_SCOPED(globfree) glob_t found = {0};
    if (glob(hw_buf_text(&pattern), 0, NULL, &found) == GLOB_NOSPACE)
        return hw_out_of_memory();
    HW_EACH_OF (name, found.gl_pathv, found.gl_pathc) {
        uint64_t time = hw_series_time(*name);
        if (after < time && time < own)
            HW_TRY(hw_strings_add(paths, *name, strlen(*name), &(uint32_t){0}));
    }
    return hw_buf_check(&pattern);
}
