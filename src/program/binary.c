#include "base/remedy.h"
#include "program/bat.h"
#include "program/internal.h"

#include <sys/mman.h>

static hw_error *adopt_headers(struct hw_binary *binary, const struct hw_binary_options *options)
{
    const struct hw_elf *elf = binary->elf = &binary->private->elf;
    if (!hw_elf_has_code(elf))
        return hw_suggest(
            HW_REMEDY_DEBUG_FILE,
            hw_fail(HW_ERR_UNSUPPORTED,
                    "%s holds no code; if it is a separate debug file, name the program itself "
                    "and give this as its debug file",
                    elf->path));
    binary->image = elf->image;
    binary->image_size = elf->size;
    binary->mode = elf->mode;
    binary->arch = elf->arch;
    binary->header = elf->header;
    binary->build_id = elf->build_id;
    binary->segments.at = elf->segments;
    binary->segments.count = elf->segment_count;
    binary->sections.at = elf->sections;
    binary->sections.count = elf->section_count;
    binary->is_pic = elf->header->e_type == ET_DYN;
    uint64_t flags = 0;
    hw_elf_dynamic(elf, DT_FLAGS, &flags);
    binary->has_text_relocs = flags & DF_TEXTREL || hw_elf_dynamic(elf, DT_TEXTREL, NULL);
    binary->is_rewritten =
        hw_section_named(binary, HW_BAT_SECTION) || hw_section_of_copies(binary->elf) ||
        hw_section_named(binary, ".note.bolt_info") || hw_section_named(binary, ".bolt.org.text");
    binary->has_relocs = hw_section_named(binary, ".rela.text") && !options->ignore_relocs &&
                         hw_elf_section_of_type(elf, SHT_SYMTAB) && !options->debug_file;
    return NULL;
}

static hw_error *open_debug_file(struct hw_binary *binary, const char *path)
{
    struct hw_elf *debug = &binary->private->debug_elf;
    binary->debug_file = HW_NEED(hw_arena_string(&binary->arena, path, strlen(path)));
    HW_TRY(hw_elf_open(path, debug));
    if (memcmp(&debug->build_id, &binary->build_id, sizeof binary->build_id) != 0)
        return hw_fail(HW_ERR_MISMATCH, "the debug file %s has build-id '%s', but %s has '%s'",
                       path, hw_build_id_text(&debug->build_id).text, binary->path,
                       hw_build_id_text(&binary->build_id).text);
    if (!hw_elf_section_of_type(debug, SHT_SYMTAB))
        return hw_fail(HW_ERR_FORMAT, "the debug file %s has no symbol table", path);
    binary->private->symbols_from = debug;
    return NULL;
}

static hw_error *read_symbols(void *binary)
{
    return hw_read_symbols(binary);
}

static hw_error *read_fdes(void *context)
{
    struct hw_binary *binary = context;
    return hw_fdes_read(binary->elf, &binary->fdes);
}

static hw_error *read_headers(struct hw_binary *binary, const struct hw_binary_options *options)
{
    struct hw_binary_private *private = binary->private;
    HW_TRY(adopt_headers(binary, options));
    private->symbols_from = &private->elf;
    if (options->debug_file)
        HW_TRY(open_debug_file(binary, options->debug_file));
    HW_TRY(hw_elf_symtab(private->symbols_from, SHT_SYMTAB, &private->symtab));
    HW_TRY(hw_elf_symtab(&private->elf, SHT_DYNSYM, &private->dynsym));
    binary->is_stripped = private->symtab.count == 0;
    return NULL;
}

hw_error *hw_binary_analyse(struct hw_binary *binary, const struct hw_env *env)
{
    HW_TRY(hw_side_by_side(env, read_symbols, read_fdes, binary));
    HW_TRY(hw_find_funcs(binary));
    return hw_read_relocs(binary);
}

static hw_error *create(const char *path, struct hw_binary **binary)
{
    *binary = HW_NEED(calloc(1, sizeof **binary));
    struct hw_arena *arena = &(*binary)->arena;
    (*binary)->path = HW_NEED(hw_arena_string(arena, path, strlen(path)));
    (*binary)->private = HW_NEED(hw_arena_new(arena, struct hw_binary_private, 1));
    (*binary)->private->reloc_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    return NULL;
}

static const struct hw_binary_options default_options;

hw_error *hw_binary_open_headers(const char *path, const struct hw_binary_options *options,
                                 struct hw_binary **binary)
{
    HW_AUTO(hw_binary_close) struct hw_binary *opened = NULL;
    HW_TRY(create(path, &opened));
    HW_TRY(hw_elf_open(opened->path, &opened->private->elf));
    HW_TRY(read_headers(opened, options ? options : &default_options));
    *binary = HW_TAKE(opened);
    return NULL;
}

hw_error *hw_binary_from_memory(const char *name, const void *image, size_t size,
                                const struct hw_env *env, struct hw_binary **binary)
{
    HW_AUTO(hw_binary_close) struct hw_binary *opened = NULL;
    HW_TRY(create(name, &opened));
    HW_TRY(hw_elf_parse(opened->path, image, size, &opened->private->elf));
    HW_TRY(read_headers(opened, &default_options));
    HW_TRY(hw_binary_analyse(opened, env));
    *binary = HW_TAKE(opened);
    return NULL;
}

void hw_binary_close(struct hw_binary *binary)
{
    if (!binary)
        return;
    struct hw_binary_private *private = binary->private;
    if (private) {
        HW_EACH_OF (table, private->reloc_tables,
                    private->reloc_tables ? binary->sections.count : 0)
            if (table->room)
                munmap(table->room, table->relocs.count * sizeof *table->room);
        hw_vec_free(&private->func_index.before_bucket);
        hw_vec_free(&private->func_index.spans);
        hw_elf_close(&private->debug_elf);
        hw_elf_close(&private->elf);
    }
    hw_vec_free(&binary->symbols);
    hw_vec_free(&binary->fdes);
    hw_vec_free(&binary->funcs);
    hw_vec_free(&binary->marks);
    hw_vec_free(&binary->islands);
    hw_arena_free(&binary->arena);
    free(binary);
}

struct hw_code hw_func_code(const struct hw_binary *binary, uint32_t func)
{
    const struct hw_func *found = &binary->funcs.at[func];
    const struct hw_section *section = &binary->sections.at[found->section];
    return (struct hw_code){section->data + (found->address - section->address), found->address,
                            found->size};
}

struct hw_marks hw_func_marks(const struct hw_binary *binary, const struct hw_func *func)
{
    size_t first = hw_rank(binary->marks.at, binary->marks.count, address, func->address),
           end = first;
    while (end < binary->marks.count && binary->marks.at[end].address - func->address < func->size)
        end++;
    return (struct hw_marks){end > first ? &binary->marks.at[first] : NULL, end - first};
}

bool hw_in_island(const struct hw_binary *binary, uint64_t address)
{
    size_t rank = hw_rank(binary->islands.at, binary->islands.count, address, address);
    return rank && address < binary->islands.at[rank - 1].end;
}

uint64_t hw_next_island_edge(const struct hw_binary *binary, uint64_t address)
{
    const struct hw_island *islands = binary->islands.at;
    size_t rank = hw_rank(islands, binary->islands.count, address, address);
    if (rank && address < islands[rank - 1].end)
        return islands[rank - 1].end;
    return rank < binary->islands.count ? islands[rank].address : UINT64_MAX;
}

const struct hw_symbol *hw_symbol_before(const struct hw_binary *binary, uint64_t address)
{
    const struct hw_symbol *symbols = binary->symbols.at;
    size_t rank = hw_rank(symbols, binary->symbols.count, address, address);
    if (rank == 0)
        return NULL;
    if (rank == 1 || symbols[rank - 2].address != symbols[rank - 1].address) // it has no alias
        return &symbols[rank - 1];
    return &symbols[hw_lower_bound(symbols, rank, address, symbols[rank - 1].address)];
}

const Elf64_Sym *hw_symtab_entry(const struct hw_binary *binary, uint32_t index, const char **name)
{
    const struct hw_symtab *symtab = &binary->private->symtab;
    if (index >= symtab->count)
        return NULL;
    if (name)
        *name = hw_symtab_name(symtab, &symtab->entries[index]);
    return &symtab->entries[index];
}
