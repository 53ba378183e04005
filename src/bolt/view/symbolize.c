#include "bolt/view/symbolize.h"

#include "bolt/view/projection.h"

static const struct hw_expression anonymous = {.is_anonymous = true};

// The innermost of `object` and those around it that extends over `address`, or HW_NONE.
static uint32_t innermost(const struct hw_symbolizer *symbolizer, uint32_t object, uint64_t address)
{
    const struct hw_symbol *symbols = symbolizer->binary->symbols.at;
    const struct hw_data_object *objects = symbolizer->objects.at;
    while (object != HW_NONE && address - symbols[object].address >= objects[object].size)
        object = objects[object].outer;
    return object;
}

hw_error *hw_symbolizer_init(struct hw_symbolizer *symbolizer, const struct hw_binary *binary)
{
    symbolizer->binary = binary;
    HW_TRY(hw_vec_resize(&symbolizer->objects, binary->symbols.count));
    const struct hw_symbol *symbols = binary->symbols.at;
    struct hw_data_object *objects = symbolizer->objects.at;
    for (uint32_t i = 0, first = HW_NONE; i < binary->symbols.count; i++) {
        if (first == HW_NONE || symbols[first].address != symbols[i].address) {
            objects[i].outer = innermost(symbolizer, first, symbols[i].address);
            objects[i].size = 1;
            first = i;
        }
        objects[first].size = HW_MAX(objects[first].size, symbols[i].size);
    }
    return NULL;
}

void hw_symbolizer_free(struct hw_symbolizer *symbolizer)
{
    hw_vec_free(&symbolizer->objects);
}

static bool in_jump_table(const struct hw_cfg *cfg, uint64_t address)
{
    HW_EACH_OF (table, cfg->tables, cfg->table_count)
        if (address - table->address < (uint64_t)table->entry_count * (table->is_relative ? 4 : 8))
            return true;
    return false;
}

// With relocations, data that reads as a relative table is one even if no jump is seen to use it.
static bool is_jump_table(const struct hw_binary *binary, const struct hw_cfg *cfg,
                          uint64_t address)
{
    return in_jump_table(cfg, address) ||
           (binary->has_relocs && hw_bolt_cpu_of(binary->arch)->find_dispatch &&
            hw_passes_for_table(binary, cfg->func, address, true));
}

static bool is_plt(const struct hw_func *func)
{
    return func->kind == HW_FUNC_PLT || func->kind == HW_FUNC_PLT_START;
}

// The function that has code at `address`, or NULL.
static const struct hw_func *code_at(const struct hw_binary *binary, uint64_t address)
{
    uint32_t id = hw_func_at(binary, address);
    if (id == HW_NONE || hw_in_island(binary, address))
        return NULL;
    const struct hw_func *func = &binary->funcs.at[id];
    bool is_padding = address - func->address >= HW_MAX(func->size, 1);
    return !is_padding || is_plt(func) ? func : NULL; // a PLT entry takes in nameless ones after it
}

static bool is_marked_entry(const struct hw_binary *binary, const struct hw_func *func,
                            uint64_t address)
{
    size_t rank = hw_rank(binary->marks.at, binary->marks.count, address, address);
    return rank > 0 && binary->marks.at[rank - 1].address == address &&
           hw_mark_is_entry(binary, func, &binary->marks.at[rank - 1]);
}

// A symbol that starts at `address`, whatever lies there.
static struct hw_expression symbol_at(const struct hw_binary *binary, const struct hw_cfg *cfg,
                                      uint64_t address, uint64_t addend)
{
    bool is_anonymous = code_at(binary, address) || is_jump_table(binary, cfg, address);
    return (struct hw_expression){
        .is_anonymous = is_anonymous, .symbol = address, .addend = addend};
}

// The data object that holds `address`. If there is none, BOLT makes one up right there.
static struct hw_expression in_data(const struct hw_symbolizer *symbolizer,
                                    const struct hw_cfg *cfg, uint64_t address)
{
    const struct hw_binary *binary = symbolizer->binary;
    if (is_jump_table(binary, cfg, address))
        return anonymous;
    const struct hw_symbol *before = hw_symbol_before(binary, address);
    uint32_t holder =
        before ? innermost(symbolizer, (uint32_t)(before - binary->symbols.at), address) : HW_NONE;
    uint64_t start = holder == HW_NONE ? address : binary->symbols.at[holder].address;
    return (struct hw_expression){.symbol = start, .addend = address - start};
}

// What a PC-relative operand refers to, if no relocation says so.
static struct hw_expression from_address(const struct hw_symbolizer *symbolizer,
                                         const struct hw_cfg *cfg, uint64_t address)
{
    const struct hw_binary *binary = symbolizer->binary;
    if (hw_in_island(binary, address))
        return (struct hw_expression){.symbol = address};
    const struct hw_func *func = code_at(binary, address);
    if (!func)
        return in_data(symbolizer, cfg, address);
    bool has_label = func == &binary->funcs.at[cfg->func] || is_plt(func) ||
                     address == func->address || is_marked_entry(binary, func, address);
    // A function whose symbol has no size, such as a table in .text, is no object to be inside of.
    has_label |= func->symbol != HW_NONE && binary->symbols.at[func->symbol].size == 0;
    return (struct hw_expression){.is_anonymous = true,
                                  .addend = has_label ? 0 : address - func->address};
}

// What an absolute relocation refers to. Where it hits code, it makes a label or an entry point.
static struct hw_expression from_relocated(const struct hw_symbolizer *symbolizer,
                                           const struct hw_cfg *cfg, uint64_t address)
{
    return code_at(symbolizer->binary, address) ? anonymous : in_data(symbolizer, cfg, address);
}

// A relocation together with what the CPU and the symbol table say about it.
struct relocation {
    struct hw_llvm_reloc meaning;
    const Elf64_Sym *symbol;
    uint64_t addend;
};

static bool is_named(const struct relocation *reloc)
{
    return ELF64_ST_TYPE(reloc->symbol->st_info) != STT_SECTION;
}

// BOLT drops the symbols that lie outside their sections, such as __ehdr_start.
static bool is_known_symbol(const struct hw_binary *binary, const Elf64_Sym *symbol)
{
    if (symbol->st_size && symbol->st_value)
        return true;
    const struct hw_symbol *known = hw_symbol_before(binary, symbol->st_value);
    return known && known->address == symbol->st_value;
}

static bool from_named(const struct hw_symbolizer *symbolizer, const struct hw_cfg *cfg,
                       const struct relocation *reloc, struct hw_expression *expression)
{
    const struct hw_binary *binary = symbolizer->binary;
    const Elf64_Sym *symbol = reloc->symbol;
    uint64_t address = reloc->meaning.value;
    uint64_t start = symbol->st_value ? symbol->st_value : address - reloc->addend;
    bool has_no_section = symbol->st_shndx == SHN_UNDEF || symbol->st_shndx == SHN_ABS;
    if (has_no_section && !hw_section_at(binary, start))
        return false;
    if (!is_named(reloc))
        *expression = from_relocated(symbolizer, cfg, address);
    else if (code_at(binary, start + reloc->addend))
        *expression = anonymous;
    else
        *expression = symbol_at(binary, cfg, start, reloc->addend);
    return true;
}

static bool from_resolved(const struct hw_symbolizer *symbolizer, const struct hw_cfg *cfg,
                          const struct relocation *reloc, struct hw_expression *expression)
{
    const Elf64_Sym *symbol = reloc->symbol;
    uint64_t address = symbol->st_value + reloc->addend;
    bool is_undefined = symbol->st_shndx == SHN_UNDEF; // and so missing, or else in the PLT
    *expression = is_undefined ? anonymous : from_relocated(symbolizer, cfg, address);
    expression->specifier = reloc->meaning.specifier;
    if (is_undefined)
        return ELF64_ST_BIND(symbol->st_info) != STB_WEAK;
    return symbol->st_shndx != SHN_ABS || hw_section_at(symbolizer->binary, address);
}

// Whether the linker has made an adrp for a GOT slot yield the page of the symbol itself.
static bool bypasses_got(const struct hw_binary *binary, const struct relocation *reloc)
{
    const uint64_t page = reloc->meaning.value, page_mask = ~(uint64_t)0xfff;
    if (reloc->addend || (reloc->symbol->st_value & page_mask) != page)
        return false;
    const struct hw_section *got = hw_section_named(binary, ".got");
    return !got || page < (got->address & page_mask) || page >= got->address + got->size;
}

static bool from_reloc(const struct hw_symbolizer *symbolizer,
                       const struct hw_insn_context *context, const struct hw_llvm_operand *operand,
                       const Elf64_Rela *rela, struct hw_expression *expression)
{
    const struct hw_binary *binary = symbolizer->binary;
    struct relocation reloc = {
        binary->arch->llvm->read_reloc(ELF64_R_TYPE(rela->r_info), &context->insn, operand),
        hw_symtab_entry(binary, ELF64_R_SYM(rela->r_info), NULL),
        (uint64_t)rela->r_addend,
    };
    if (!reloc.symbol)
        return false;
    if (reloc.meaning.kind == HW_LLVM_RELOC_GOT_PAGE && bypasses_got(binary, &reloc))
        reloc.meaning.kind = HW_LLVM_RELOC_RESOLVED;

    uint64_t start = reloc.symbol->st_value;
    switch (reloc.meaning.kind) {
    case HW_LLVM_RELOC_NAMED:
        return from_named(symbolizer, context->cfg, &reloc, expression);
    case HW_LLVM_RELOC_PC_RELATIVE:
        if (!is_named(&reloc) || !is_known_symbol(binary, reloc.symbol))
            return false;
        *expression = symbol_at(binary, context->cfg, start,
                                reloc.addend + context->insn.size - operand->offset);
        return true;
    case HW_LLVM_RELOC_RESOLVED:
        return from_resolved(symbolizer, context->cfg, &reloc, expression);
    case HW_LLVM_RELOC_GOT:
    case HW_LLVM_RELOC_GOT_PAGE:
        *expression =
            (struct hw_expression){reloc.meaning.specifier, .addend = reloc.meaning.value};
        return true;
    case HW_LLVM_RELOC_GOT_START:
        *expression =
            (struct hw_expression){.is_anonymous = true, .addend = reloc.meaning.value - start};
        return true;
    default:
        return false;
    }
}

static const Elf64_Rela *reloc_of(const struct hw_insn_context *context,
                                  const struct hw_llvm_operand *operand)
{
    uint64_t site = context->insn.address + operand->offset;
    HW_EACH_OF (rela, context->relocs.at, context->relocs.count)
        if (rela->r_offset >= site)
            return rela->r_offset == site && !context->insn.ignores_relocs ? rela : NULL;
    return NULL;
}

bool hw_symbolize(const struct hw_symbolizer *symbolizer, const struct hw_insn_context *context,
                  const struct hw_llvm_operand *operand, struct hw_expression *expression)
{
    const struct hw_binary *binary = symbolizer->binary;
    const struct hw_cfg *cfg = context->cfg;
    uint64_t target = context->insn.target;
    if (operand->role == HW_LLVM_TARGET) {
        const struct hw_func *func = &binary->funcs.at[cfg->func];
        *expression =
            target - func->address < func->size ? anonymous : symbol_at(binary, cfg, target, 0);
        return true;
    }
    if (operand->role == HW_LLVM_DISPLACEMENT && !binary->is_pic &&
        in_jump_table(cfg, (uint64_t)operand->value)) {
        *expression = anonymous;
        return true;
    }
    const Elf64_Rela *rela = reloc_of(context, operand);
    if (rela && from_reloc(symbolizer, context, operand, rela, expression))
        return true;
    if (operand->role != HW_LLVM_ADDRESS)
        return false;
    *expression = from_address(symbolizer, cfg, target);
    expression->specifier = binary->arch->llvm->read_reloc(0, &context->insn, operand).specifier;
    return true;
}
