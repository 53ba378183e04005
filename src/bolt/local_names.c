#include "bolt/local_names.h"

static hw_error *find_with_file(const struct hw_profile *numbered, const struct hw_profile *filed,
                                const char **found)
{
    HW_SCOPED(hw_strings_free) struct hw_strings stems = {0};
    HW_EACH (name, &numbered->funcs.items) {
        const char *slash = strchr(name->text, '/');
        uint32_t id;
        if (slash && !strchr(slash + 1, '/'))
            HW_TRY(hw_strings_add(&stems, name->text, (size_t)(slash - name->text), &id));
    }
    HW_EACH (name, &filed->funcs.items) {
        const char *slash = strchr(name->text, '/');
        if (slash && strchr(slash + 1, '/') &&
            hw_strings_find(&stems, name->text, (size_t)(slash - name->text)) != HW_NONE) {
            *found = name->text;
            break;
        }
    }
    return NULL;
}

hw_error *hw_find_local_named_twice(const struct hw_profile *a, const struct hw_profile *b,
                                    const char **name)
{
    *name = NULL;
    HW_TRY(find_with_file(a, b, name));
    return *name || a == b ? NULL : find_with_file(b, a, name);
}
