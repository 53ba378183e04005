// An ELF program or shared object, cut into functions and named as BOLT does it.
//
// Addresses are the file's own virtual addresses. Everything here is plain data that points into
// the mapped file, never changes once the binary is open, and may be read by many threads.
#pragma once

#include "base/env.h"
#include "dwarf/eh_frame.h"

struct hw_symbol {
    uint64_t address, size;
    const char *name;
    uint32_t index;    // in .symtab
    uint32_t ordinal;  // of a local symbol: the N of name/N; else 0
    uint32_t namesake; // of a local symbol: the last earlier one of its name, or HW_NONE
    uint32_t file;     // of a local function: the .symtab index of its FILE symbol, or 0
    uint16_t section;
    uint8_t type; // STT_
    bool is_local;
};

enum hw_func_kind {
    HW_FUNC_SYMBOL,
    HW_FUNC_PLT,       // `target@PLT`
    HW_FUNC_PLT_START, // the part of a PLT section that belongs to no entry
    HW_FUNC_UNNAMED,   // known only from its FDE, or from a call to it
    HW_FUNC_EXPORTED,  // known only from .dynsym
};

struct hw_func {
    uint64_t address;
    uint32_t size;
    uint32_t max_size;      // with the padding that follows it
    const char *name;       // its first symbol's, without BOLT's /N; `puts@PLT`; or ""
    uint32_t symbol;        // the index in `symbols` of that name, or HW_NONE
    uint32_t fde;           // the index in `fdes`, or HW_NONE
    uint32_t parent;        // of a .cold or .warm fragment; else HW_NONE
    uint32_t next_fragment; // links a parent and then its fragments; HW_NONE at the end
    uint32_t number;        // BOLT's `fid`, from 1
    uint16_t section;
    uint8_t kind;      // enum hw_func_kind
    bool is_plt : 1;   // also if a symbol names it
    bool overlaps : 1; // another symbol or unwind record, so its bounds are in doubt
};

// An address past the start of a function that a symbol or a relocation points at.
struct hw_mark {
    uint64_t address;
    enum hw_mark_kind {
        HW_MARK_SYMBOL,
        HW_MARK_OTHER_CODE, // link-time relocations, by where they apply
        HW_MARK_OWN_CODE,
        HW_MARK_DATA,
        HW_MARK_DYNAMIC, // a relocation that the loader applies
    } kind;
};

// Data among AArch64 code.
struct hw_island {
    uint64_t address, end;
};

struct hw_binary {
    const struct hw_elf *elf; // the fields down to `build_id`, and both tables, repeat what it says
    const char *path;         // as given
    const char *debug_file;   // likewise, or NULL
    const uint8_t *image;
    size_t image_size;
    mode_t mode;
    const struct hw_arch *arch;
    const Elf64_Ehdr *header;
    struct hw_build_id build_id;

    bool is_pic;          // a PIE or shared object, which may run at any address
    bool is_stripped;     // it has no .symtab
    bool has_relocs;      // it was linked with -q: BOLT's "relocation mode"
    bool has_text_relocs; // the dynamic linker patches read-only segments
    bool is_rewritten;    // BOLT or hotweld made it

    struct {
        const Elf64_Phdr *at;
        size_t count;
    } segments;
    struct {
        const struct hw_section *at; // by section index
        size_t count;
    } sections;

    // All of these are in address order.
    HW_VEC(struct hw_symbol) symbols; // the defined symbols of .symtab
    hw_fde_vec fdes;
    HW_VEC(struct hw_func) funcs; // a function's id is its index here
    HW_VEC(struct hw_mark) marks;
    HW_VEC(struct hw_island) islands;

    struct hw_binary_private *private;
    struct hw_arena arena;
};

struct hw_binary_options {
    const char *debug_file; // take the symbols from this file, which has the same build-id
    bool ignore_relocs;     // as if the binary had been linked without -q
};

// Opening takes two steps. The first fills everything up to `sections`, which is all that reading a
// profile needs, so that can go on beside the second. `options` may be NULL.
hw_error *hw_binary_open_headers(const char *path, const struct hw_binary_options *options,
                                 struct hw_binary **binary);
hw_error *hw_binary_analyse(struct hw_binary *binary, const struct hw_env *env);

// Both steps. The binary borrows `image`, which must be aligned to 8 bytes.
hw_error *hw_binary_from_memory(const char *name, const void *image, size_t size,
                                const struct hw_env *env, struct hw_binary **binary);
void hw_binary_close(struct hw_binary *binary);
HW_DEFINE_AUTO(hw_binary_close)

static inline const struct hw_section *hw_section_named(const struct hw_binary *binary,
                                                        const char *name)
{
    return hw_elf_section_named(binary->elf, name);
}

static inline const struct hw_section *hw_section_at(const struct hw_binary *binary,
                                                     uint64_t address)
{
    return hw_elf_section_at(binary->elf, address);
}

static inline struct hw_code hw_binary_bytes(const struct hw_binary *binary, uint64_t address)
{
    return hw_elf_bytes(binary->elf, address);
}

// The function that holds `address` within its max size, or HW_NONE.
uint32_t hw_func_at(const struct hw_binary *binary, uint64_t address);
// The same within its size alone.
uint32_t hw_func_holding(const struct hw_binary *binary, uint64_t address);
struct hw_code hw_func_code(const struct hw_binary *binary, uint32_t func);

// The GOT slot that the PLT entry at `address` jumps through, having done nothing else; or 0.
uint64_t hw_plt_slot(const struct hw_binary *binary, uint64_t address);

// The first of the functions that a compiler has split one into; `next_fragment` links the rest.
static inline uint32_t hw_first_fragment(const struct hw_binary *binary, uint32_t func)
{
    return binary->funcs.at[func].parent == HW_NONE ? func : binary->funcs.at[func].parent;
}

#define HW_EACH_FRAGMENT(id, binary, func)                                                         \
    for (uint32_t id = hw_first_fragment(binary, func); id != HW_NONE;                             \
         id = (binary)->funcs.at[id].next_fragment)

// Which of those holds `address`, or HW_NONE.
static inline uint32_t hw_fragment_holding(const struct hw_binary *binary, uint32_t func,
                                           uint64_t address)
{
    HW_EACH_FRAGMENT (id, binary, func)
        if (address - binary->funcs.at[id].address < binary->funcs.at[id].size)
            return id;
    return HW_NONE;
}

// The marks inside a function.
struct hw_marks {
    const struct hw_mark *at;
    size_t count;
};
struct hw_marks hw_func_marks(const struct hw_binary *binary, const struct hw_func *func);

// Whether `address` is data among code, and the address at which that changes, or UINT64_MAX.
bool hw_in_island(const struct hw_binary *binary, uint64_t address);
uint64_t hw_next_island_edge(const struct hw_binary *binary, uint64_t address);

// The last symbol that starts at or before `address` and is the first at its own address, or NULL.
const struct hw_symbol *hw_symbol_before(const struct hw_binary *binary, uint64_t address);

// Points `item` at each of the symbols that name `func`.
#define HW_EACH_NAME(item, binary, func)                                                           \
    for (const struct hw_symbol *item = hw_name_at(binary, func, (func)->symbol); item;            \
         item = hw_name_at(binary, func, (size_t)(item - (binary)->symbols.at) + 1))

static inline const struct hw_symbol *hw_name_at(const struct hw_binary *binary,
                                                 const struct hw_func *func, size_t symbol)
{
    bool names_it =
        symbol < binary->symbols.count && binary->symbols.at[symbol].address == func->address;
    return names_it ? &binary->symbols.at[symbol] : NULL;
}

// The raw entry of .symtab and its name. NULL if `index` is out of range.
const Elf64_Sym *hw_symtab_entry(const struct hw_binary *binary, uint32_t index, const char **name);

// The link-time relocations that apply to [start, end) within one section, in address order. There
// are none unless `has_relocs`.
struct hw_relocs hw_static_relocs(const struct hw_binary *binary, uint64_t start, uint64_t end);
