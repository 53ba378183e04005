#include "report/names/labels.h"

#include "dwarf/separate.h"
#include "program/names.h"

hw_error *hw_labels_open_names(struct hw_labels *labels, const struct hw_binary *binary)
{
    labels->binary = binary;
    HW_TRY(hw_exports_read(binary->elf, SHT_DYNSYM, &labels->exports));
    if (binary->is_stripped && hw_find_debug_file(binary->elf, &labels->debug_file))
        HW_TRY(hw_exports_read(&labels->debug_file, SHT_SYMTAB, &labels->debug_names));
    return NULL;
}

hw_error *hw_labels_open(struct hw_labels *labels, const struct hw_binary *binary,
                         const char *debug_file)
{
    HW_TRY(hw_labels_open_names(labels, binary));
    return hw_lines_open(debug_file ? debug_file : binary->path, &labels->lines);
}

void hw_labels_close(struct hw_labels *labels)
{
    hw_vec_free(&labels->exports);
    hw_vec_free(&labels->debug_names);
    hw_elf_close(&labels->debug_file);
    hw_lines_close(labels->lines);
    hw_buf_free(&labels->scratch);
}

const char *hw_linker_name(const struct hw_labels *labels, uint32_t id)
{
    const struct hw_func *func = &labels->binary->funcs.at[id];
    if (*func->name && !hw_starts_with(func->name, HW_UNNAMED_PREFIX))
        return func->name;
    HW_EACH_NAME (symbol, labels->binary, func) // the output for a stripped input has both
        if (!hw_starts_with(symbol->name, HW_UNNAMED_PREFIX))
            return symbol->name;
    return hw_export_at(&labels->exports, func->address)
               ?: hw_export_at(&labels->debug_names, func->address);
}

void hw_put_label(struct hw_buf *buf, const struct hw_labels *labels, uint32_t func,
                  enum hw_demangle_style style)
{
    const char *name = hw_linker_name(labels, func);
    if (name)
        hw_demangle(buf, name, style);
    else if (*labels->binary->funcs.at[func].name)
        hw_put_readable_name(buf, labels->binary->funcs.at[func].name, style);
    else
        hw_buf_printf(buf, "sub_%" PRIx64, labels->binary->funcs.at[func].address);
}

void hw_put_short_label(struct hw_buf *buf, const struct hw_labels *labels, uint32_t func,
                        size_t limit)
{
    const char *name = hw_linker_name(labels, func);
    if (name)
        hw_put_short_name(buf, name, limit);
    else
        hw_put_label(buf, labels, func, HW_DEMANGLE_NAME);
}

void hw_put_fitting_label(struct hw_buf *buf, const struct hw_labels *labels, uint32_t func,
                          size_t limit)
{
    const char *name = hw_linker_name(labels, func);
    size_t start = buf->size;
    if (name)
        hw_put_readable_name(buf, name, HW_DEMANGLE_FULL);
    if (!name || buf->size - start > limit) {
        buf->size = start;
        hw_put_short_label(buf, labels, func, limit);
    }
}

static struct hw_buf *fresh_scratch(struct hw_labels *labels)
{
    labels->scratch.size = 0;
    return &labels->scratch;
}

const char *hw_label(struct hw_labels *labels, uint32_t func)
{
    hw_put_label(fresh_scratch(labels), labels, func, HW_DEMANGLE_FULL);
    return hw_buf_text(&labels->scratch);
}

const char *hw_short_label(struct hw_labels *labels, uint32_t func, size_t limit)
{
    hw_put_short_label(fresh_scratch(labels), labels, func, limit);
    return hw_buf_text(&labels->scratch);
}

const char *hw_fitting_label(struct hw_labels *labels, uint32_t func, size_t limit)
{
    hw_put_fitting_label(fresh_scratch(labels), labels, func, limit);
    return hw_buf_text(&labels->scratch);
}

const char *hw_symbol_label(struct hw_labels *labels, uint32_t func)
{
    hw_put_func_name(fresh_scratch(labels), labels->binary, func);
    return hw_buf_text(&labels->scratch);
}
