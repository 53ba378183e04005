// A name that exists is always taken as it is. Only otherwise do commas, spaces and @ mean
// anything.
#include "merge_inputs.h"

#include "base/text.h"
#include "cli.h"

#include <errno.h>
#include <fts.h>
#include <math.h>
#include <sys/stat.h>

static bool exists(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0;
}

static hw_error *add_file(struct cli_inputs *inputs, const char *path, double weight)
{
    const char *kept = HW_NEED(hw_arena_string(&inputs->arena, path, strlen(path)));
    return hw_vec_push(&inputs->files, {kept, weight});
}

static int by_name(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

static void close_walk(FTS *walk)
{
    if (walk)
        fts_close(walk);
}
HW_DEFINE_AUTO(close_walk)

// What cannot be read is listed too, so that opening it gives the error, which --skip-bad can skip.
static hw_error *add_directory(struct cli_inputs *inputs, const char *path, double weight)
{
    HW_AUTO(close_walk) FTS *walk = fts_open((char *[]){(char *)path, NULL}, FTS_LOGICAL, by_name);
    if (!walk)
        return hw_fail_errno("%s", path);
    for (const FTSENT *entry; (entry = fts_read(walk));) {
        int type = entry->fts_info;
        if (type != FTS_D && type != FTS_DP && type != FTS_DC && type != FTS_DEFAULT)
            HW_TRY(add_file(inputs, entry->fts_path, weight));
    }
    return errno ? hw_fail_errno("%s", path) : NULL;
}

static hw_error *add_path(struct cli_inputs *inputs, const char *path, double weight)
{
    struct stat status;
    bool is_directory = stat(path, &status) == 0 && S_ISDIR(status.st_mode);
    return (is_directory ? add_directory : add_file)(inputs, path, weight);
}

static hw_error *add_paths(struct cli_inputs *inputs, const char *text, double weight)
{
    HW_SCOPED(hw_vec_free) cli_words paths = {0};
    HW_TRY(cli_split_files(text, &inputs->arena, &paths));
    HW_EACH (path, &paths)
        HW_TRY(add_path(inputs, *path, weight));
    return NULL;
}

// If not even the first of a line's words exists, it is the whole that is missing.
static hw_error *add_line(struct cli_inputs *inputs, const char *line)
{
    HW_AUTO(free) char *copy = HW_NEED(strdup(line));
    char *rest, *word = strtok_r(copy, " \t", &rest);
    if (exists(line) || (!exists(word) && !strchr(line, ',')))
        return add_path(inputs, line, 1);
    for (; word; word = strtok_r(NULL, " \t", &rest))
        if (word[strspn(word, ",")])
            HW_TRY(add_paths(inputs, word, 1));
    return NULL;
}

// Returns what follows `WEIGHT,`, or NULL if `text` does not begin so.
static const char *take_weight(const char *text, double *weight)
{
    char *end;
    *weight = strtod(text, &end);
    end += strspn(end, " \t");
    return end > text && *end == ',' ? end + 1 + strspn(end + 1, " \t") : NULL;
}

hw_error *cli_inputs_add_weighted(struct cli_inputs *inputs, const char *argument)
{
    double weight;
    const char *path = take_weight(argument, &weight);
    if (!path || !*path || !(weight > 0) || !isfinite(weight))
        return hw_fail(HW_ERR_USAGE, "'%s' is not WEIGHT,PATH with a weight above 0", argument);
    return add_paths(inputs, path, weight);
}

hw_error *cli_inputs_add_list(struct cli_inputs *inputs, const char *path)
{
    HW_AUTO(hw_input_close) struct hw_input *list = NULL;
    HW_TRY(hw_input_open(path, &list));
    for (struct hw_line line;;) {
        HW_TRY(hw_line_read(list, &line));
        if (!line.next)
            return NULL;
        HW_AUTO(free) char *entry = HW_NEED(strndup(line.next, (size_t)(line.end - line.next)));
        double weight;
        if (!exists(entry) && take_weight(entry, &weight))
            HW_TRY(hw_error_within(cli_inputs_add_weighted(inputs, entry), "%s:%" PRIu64,
                                   list->name, list->line));
        else
            HW_TRY(add_line(inputs, entry));
    }
}

hw_error *cli_inputs_add(struct cli_inputs *inputs, const char *argument)
{
    if (argument[0] == '@' && !exists(argument))
        return cli_inputs_add_list(inputs, argument + 1);
    return add_paths(inputs, argument, 1);
}

void cli_inputs_free(struct cli_inputs *inputs)
{
    hw_vec_free(&inputs->files);
    hw_arena_free(&inputs->arena);
}
