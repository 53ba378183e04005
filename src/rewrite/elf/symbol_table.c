#include "rewrite/elf/symbol_table.h"

static void put_first(struct hw_symbol_table *table)
{
    if (table->names.size == 0) {
        hw_buf_putc(&table->names, '\0');
        hw_buf_fill(&table->locals, 0, sizeof(Elf64_Sym));
    }
}

void hw_symbol_table_put(struct hw_symbol_table *table, Elf64_Sym symbol, const char *name,
                         const char *suffix)
{
    put_first(table);
    symbol.st_name = *name ? (uint32_t)table->names.size : 0;
    if (*name) {
        hw_buf_puts(&table->names, name);
        hw_buf_put(&table->names, suffix, strlen(suffix) + 1);
    }
    hw_buf_put(ELF64_ST_BIND(symbol.st_info) == STB_LOCAL ? &table->locals : &table->globals,
               &symbol, sizeof symbol);
}

hw_error *hw_symbol_table_finish(struct hw_symbol_table *table, struct hw_image *image)
{
    put_first(table);
    Elf64_Shdr header = {
        .sh_type = SHT_SYMTAB,
        .sh_link = (uint32_t)image->sections.count + 1,
        .sh_info = (uint32_t)(table->locals.size / sizeof(Elf64_Sym)),
        .sh_addralign = 8,
        .sh_entsize = sizeof(Elf64_Sym),
    };
    HW_TRY(hw_buf_check(&table->globals));
    hw_buf_put(&table->locals, table->globals.data, table->globals.size);
    HW_TRY(hw_image_add_unloaded(image, ".symtab", header, &table->locals));
    return hw_image_add_unloaded(
        image, ".strtab", (Elf64_Shdr){.sh_type = SHT_STRTAB, .sh_addralign = 1}, &table->names);
}

void hw_symbol_table_free(struct hw_symbol_table *table)
{
    hw_buf_free(&table->locals);
    hw_buf_free(&table->globals);
    hw_buf_free(&table->names);
}
