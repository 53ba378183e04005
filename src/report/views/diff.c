#include "report/views/diff.h"

#include "base/text.h"
#include "report/names/readable.h"
#include "report/views/json_writer.h"

enum direction { LOST = -1, GAINED = 1 };

static const char *direction_name(enum direction direction)
{
    return direction == GAINED ? "gained" : "lost";
}

// The function that has gained or lost the `rank`th most, or NULL.
static const struct hw_func_overlap *ranked(const struct hw_overlap *overlap,
                                            enum direction direction, size_t rank)
{
    if (rank >= overlap->funcs.count)
        return NULL;
    const struct hw_func_overlap *func =
        &overlap->funcs.at[direction == GAINED ? rank : overlap->funcs.count - 1 - rank];
    return HW_COMPARE(func->shares[1], func->shares[0]) == direction ? func : NULL;
}

static const char *name_of(const struct hw_func_overlap *func)
{
    return func->name ?: "[unknown]";
}

static size_t count_changed(const struct hw_overlap *overlap)
{
    size_t count = 0;
    HW_EACH (func, &overlap->funcs)
        count += func->is_changed;
    return count;
}

static hw_error *put_table(const struct hw_overlap *overlap, enum direction direction, size_t top,
                           struct hw_buf *text)
{
    HW_SCOPED(hw_buf_free) struct hw_buf name = {0};
    const struct hw_func_overlap *func;
    for (size_t rank = 0; rank < top && (func = ranked(overlap, direction, rank)); rank++) {
        if (rank == 0)
            hw_buf_printf(text, "\n%s most:\n   change    before     after  function\n",
                          direction_name(direction));
        hw_buf_printf(text, "%+8.2f%% %8.2f%% %8.2f%%  ", 100 * (func->shares[1] - func->shares[0]),
                      100 * func->shares[0], 100 * func->shares[1]);
        name.size = 0;
        hw_put_readable_name(&name, name_of(func), HW_DEMANGLE_NAME);
        hw_put_printable(text, hw_buf_text(&name));
        hw_buf_putc(text, '\n');
    }
    return hw_buf_check(&name);
}

hw_error *hw_overlap_write_text(const struct hw_overlap *overlap, size_t top, struct hw_buf *text)
{
    hw_buf_printf(text, "overlap           %.4f\n", overlap->overlap);
    hw_buf_printf(text, "function overlap  %.4f\n", overlap->function_overlap);
    hw_buf_printf(text, "counts            %.0f before, %.0f after\n", overlap->totals[0],
                  overlap->totals[1]);
    if (count_changed(overlap))
        hw_buf_printf(text, "changed code      %zu of %zu functions, which cannot overlap\n",
                      count_changed(overlap), overlap->funcs.count);
    HW_TRY(put_table(overlap, GAINED, top, text));
    HW_TRY(put_table(overlap, LOST, top, text));
    return hw_buf_check(text);
}

static hw_error *put_json_list(const struct hw_overlap *overlap, enum direction direction,
                               size_t top, struct hw_json *json)
{
    HW_SCOPED(hw_buf_free) struct hw_buf name = {0};
    hw_json_open_list(json, direction_name(direction));
    const struct hw_func_overlap *func;
    for (size_t rank = 0; rank < top && (func = ranked(overlap, direction, rank)); rank++) {
        name.size = 0;
        hw_demangle(&name, name_of(func), HW_DEMANGLE_FULL);
        hw_json_open_object(json, NULL);
        hw_json_text(json, "name", name_of(func));
        hw_json_text(json, "demangled", hw_buf_text(&name));
        hw_json_number(json, "count_before", func->weights[0]);
        hw_json_number(json, "count_after", func->weights[1]);
        hw_json_real(json, "share_before", "%.9g", func->shares[0]);
        hw_json_real(json, "share_after", "%.9g", func->shares[1]);
        hw_json_bool(json, "changed", func->is_changed);
        hw_json_close_object(json);
    }
    hw_json_close_list(json);
    return hw_buf_check(&name);
}

hw_error *hw_overlap_write_json(const struct hw_overlap *overlap, size_t top, struct hw_buf *text)
{
    struct hw_json json = {text};
    hw_json_open_object(&json, NULL);
    hw_json_real(&json, "overlap", "%.9g", overlap->overlap);
    hw_json_real(&json, "function_overlap", "%.9g", overlap->function_overlap);
    hw_json_real(&json, "total_before", "%.0f", overlap->totals[0]);
    hw_json_real(&json, "total_after", "%.0f", overlap->totals[1]);
    hw_json_number(&json, "changed_functions", count_changed(overlap));
    HW_TRY(put_json_list(overlap, GAINED, top, &json));
    HW_TRY(put_json_list(overlap, LOST, top, &json));
    hw_json_close_object(&json);
    return hw_buf_check(text);
}
