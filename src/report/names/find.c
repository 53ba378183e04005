// From a name that a user typed to a function. The cheap ways come first, because demangling every
// name of a large program takes longer than all the rest of the command.
#include "base/sort.h"
#include "base/text.h"
#include "program/names.h"
#include "report/names/labels.h"

enum { MAX_LISTED = 8, MAX_SHOWN_NAME = 120, FUNCS_PER_TASK = 1024 };

// How unlike the wanted name a function's names are. Those before EDITED are matches.
enum {
    SAME,
    LAST_PART, // but for its scope or template arguments
    SUFFIXED,  // and but for a suffix such as `.isra.0`
    EDITED,    // plus the number of edits
    CONTAINED = EDITED + 2,
    UNLIKE = 64,
};

struct candidate {
    uint32_t func, distance;
    uint32_t size; // of its name: of equally near ones the shortest is the likeliest
};
typedef HW_VEC(struct candidate) candidate_vec;

struct search {
    const struct hw_labels *labels;
    const char *wanted;
    candidate_vec candidates;
};

static const char *last_part(const char *name)
{
    for (const char *scope; (scope = strstr(name, "::"));)
        name = scope + 2;
    return name;
}

static uint32_t distance_to(const char *wanted, const char *name)
{
    if (strcmp(name, wanted) == 0)
        return SAME;
    size_t size = strlen(name), wanted_size = strlen(wanted);
    if (size > wanted_size && name[size - wanted_size - 1] == ':' && hw_ends_with(name, wanted))
        return LAST_PART;
    size_t limit = HW_MIN(wanted_size / 3 + 2, UNLIKE - EDITED);
    size_t edits = hw_edit_distance(wanted, name, limit);
    edits = hw_edit_distance(wanted, last_part(name), edits);
    uint32_t distance = edits < limit ? EDITED + (uint32_t)edits : UNLIKE;
    return distance > CONTAINED && strcasestr(name, wanted) ? CONTAINED : distance;
}

static struct candidate compare_names(const struct search *search, uint32_t func,
                                      struct hw_buf *name)
{
    const char *wanted = search->wanted, *raw = hw_linker_name(search->labels, func);
    name->size = 0;
    hw_put_label(name, search->labels, func,
                 strchr(wanted, '(') ? HW_DEMANGLE_FULL : HW_DEMANGLE_NAME);
    struct candidate candidate = {func, distance_to(wanted, hw_buf_text(name)), name->size};
    if (raw && hw_starts_with(wanted, "_"))
        candidate.distance = HW_MIN(candidate.distance, distance_to(wanted, raw));
    if (strpbrk(hw_buf_text(name), "<([.")) { // people leave out what a short label does
        name->size = 0;
        hw_put_short_label(name, search->labels, func, SIZE_MAX);
        uint32_t distance = HW_MAX(distance_to(wanted, hw_buf_text(name)), LAST_PART);
        name->size = strcspn(hw_buf_text(name), ".");
        if (distance_to(wanted, hw_buf_text(name)) <= LAST_PART)
            distance = HW_MIN(distance, SUFFIXED);
        candidate.distance = HW_MIN(candidate.distance, distance);
    }
    return candidate;
}

static hw_error *compare_some(void *context, size_t index, HW_UNUSED unsigned worker)
{
    struct search *search = context;
    HW_SCOPED(hw_buf_free) struct hw_buf name = {0};
    size_t end = HW_MIN((index + 1) * FUNCS_PER_TASK, search->candidates.count);
    for (uint32_t func = index * FUNCS_PER_TASK; func < end; func++)
        search->candidates.at[func] = compare_names(search, func, &name);
    return hw_buf_check(&name);
}

// Leaves the nearest first.
static hw_error *compare_all(struct search *search, const struct hw_env *env)
{
    size_t count = search->labels->binary->funcs.count;
    HW_TRY(hw_vec_resize(&search->candidates, count));
    HW_TRY(hw_parallel_for(env, count / FUNCS_PER_TASK + 1, compare_some, search));
    HW_TRY(hw_sort_by(&search->candidates, size));
    return hw_sort_by(&search->candidates, distance);
}

static size_t count_within(const candidate_vec *candidates, uint32_t distance)
{
    return hw_rank(candidates->at, candidates->count, distance, distance);
}

static hw_error *fail_with_list(struct hw_labels *labels, const struct search *search,
                                const char *problem, size_t count, const char *heading)
{
    HW_SCOPED(hw_buf_free) struct hw_buf list = {0};
    HW_EACH_OF (candidate, search->candidates.at, HW_MIN(count, MAX_LISTED)) {
        uint64_t address = labels->binary->funcs.at[candidate->func].address;
        hw_buf_printf(&list, "\n  0x%" PRIx64 "  ", address);
        hw_put_printable(&list, hw_fitting_label(labels, candidate->func, MAX_SHOWN_NAME));
    }
    return hw_fail(HW_ERR_USAGE, "%s has %s named '%s'%s%s", labels->binary->path, problem,
                   search->wanted, heading, hw_buf_text(&list));
}

static hw_error *find_by_label(struct hw_labels *labels, struct search *search,
                               const struct hw_env *env, uint32_t *func)
{
    HW_TRY(compare_all(search, env));
    const candidate_vec *candidates = &search->candidates;
    size_t matches = 0;
    for (uint32_t distance = SAME; distance < EDITED && matches == 0; distance++)
        matches = count_within(candidates, distance);
    if (matches == 1) {
        *func = candidates->at[0].func;
        return NULL;
    }
    if (matches > 1)
        return fail_with_list(labels, search, "several functions", matches,
                              "; choose one by its address:");
    size_t near = count_within(candidates, UNLIKE - 1);
    return fail_with_list(labels, search, "no function", near,
                          near ? "; the nearest are:" : ", or anything like it");
}

hw_error *hw_find_func(struct hw_labels *labels, const char *name, const struct hw_env *env,
                       uint32_t *func)
{
    const struct hw_binary *binary = labels->binary;
    uint64_t address;
    if (hw_starts_with(name, "0x") &&
        hw_parse_hex((struct hw_string){name, strlen(name)}, &address)) {
        *func = hw_func_at(binary, address);
        return *func != HW_NONE
                   ? NULL
                   : hw_fail(HW_ERR_USAGE, "%s has no function at %s", binary->path, name);
    }

    HW_SCOPED(hw_name_index_free) struct hw_name_index index = {0};
    HW_TRY(hw_name_index_build(binary, &index));
    *func = hw_name_index_find(&index, name);
    if (*func != HW_NONE)
        return NULL;

    struct search search = {labels, name};
    hw_error *error = find_by_label(labels, &search, env, func);
    hw_vec_free(&search.candidates);
    return error;
}
