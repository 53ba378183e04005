// Compilers move the cold blocks of `f` to a symbol `f.cold`. Such a fragment stays a function of
// its own, but is linked to its parent, whose jump tables may lead into it.
#include "base/map.h"
#include "program/internal.h"

struct fragment {
    uint32_t func;
    uint32_t file;
    uint32_t next; // the next fragment that wants the same name
    unsigned fit;  // how well its present parent fits
};

struct linker {
    struct hw_binary *binary;
    HW_VEC(struct fragment) fragments;
    struct hw_strings names;
    hw_u32_vec first_by_name;
};

static void linker_free(struct linker *linker)
{
    hw_vec_free(&linker->fragments);
    hw_strings_free(&linker->names);
    hw_vec_free(&linker->first_by_name);
}

// The size of the parent's name, or 0 if `name` is not that of a fragment.
static size_t parent_name_size(const char *name)
{
    for (const char *dot = strchr(name, '.'); dot; dot = strchr(dot + 1, '.'))
        if (hw_starts_with(dot, ".cold") || hw_starts_with(dot, ".warm"))
            return (size_t)(dot - name);
    return 0;
}

typedef hw_error *name_visitor(struct linker *linker, uint32_t func,
                               const struct hw_symbol *symbol);

static hw_error *visit_names(struct linker *linker, name_visitor *visit)
{
    const struct hw_binary *binary = linker->binary;
    for (uint32_t id = 0; id < binary->funcs.count; id++)
        HW_EACH_NAME (symbol, binary, &binary->funcs.at[id])
            HW_TRY(visit(linker, id, symbol));
    return NULL;
}

static hw_error *note_fragment(struct linker *linker, uint32_t func, const struct hw_symbol *symbol)
{
    size_t size = parent_name_size(symbol->name);
    if (size == 0 || (linker->fragments.count && hw_vec_last(&linker->fragments)->func == func))
        return NULL;
    uint32_t name;
    HW_TRY(hw_strings_add(&linker->names, symbol->name, size, &name));
    if (name == linker->first_by_name.count)
        HW_TRY(hw_vec_push(&linker->first_by_name, HW_NONE));
    HW_TRY(
        hw_vec_push(&linker->fragments, {func, symbol->file, linker->first_by_name.at[name], 0}));
    linker->first_by_name.at[name] = (uint32_t)linker->fragments.count - 1;
    return NULL;
}

// A local function of the fragment's own file fits best, then a global one, then any.
static hw_error *offer_parent(struct linker *linker, uint32_t func, const struct hw_symbol *symbol)
{
    uint32_t name = hw_strings_find(&linker->names, symbol->name, strlen(symbol->name));
    if (name == HW_NONE)
        return NULL;
    for (uint32_t i = linker->first_by_name.at[name]; i != HW_NONE;
         i = linker->fragments.at[i].next) {
        struct fragment *fragment = &linker->fragments.at[i];
        unsigned fit = !symbol->is_local ? 2 : symbol->file == fragment->file ? 3 : 1;
        if (fit > fragment->fit && func != fragment->func) {
            fragment->fit = fit;
            linker->binary->funcs.at[fragment->func].parent = func;
        }
    }
    return NULL;
}

static void link_to_parent(struct hw_binary *binary, uint32_t id)
{
    struct hw_func *fragment = &binary->funcs.at[id];
    if (fragment->parent == HW_NONE)
        return;
    struct hw_func *parent = &binary->funcs.at[fragment->parent];
    if (parent->parent != HW_NONE) { // only aliases can make a fragment a parent
        fragment->parent = HW_NONE;
        return;
    }
    fragment->next_fragment = parent->next_fragment;
    parent->next_fragment = id;
}

hw_error *hw_link_fragments(struct hw_binary *binary)
{
    HW_SCOPED(linker_free) struct linker linker = {.binary = binary};
    HW_TRY(visit_names(&linker, note_fragment));
    if (linker.fragments.count)
        HW_TRY(visit_names(&linker, offer_parent));
    for (size_t i = linker.fragments.count; i-- > 0;)
        link_to_parent(binary, linker.fragments.at[i].func);
    return NULL;
}
