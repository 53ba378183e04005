#include "cfg/symbolize.h"

static const struct hw_expression code_symbol = {.is_code = true};

static bool extends_over(const struct hw_symbol *symbol, uint64_t address)
{
    return address - symbol->address < HW_MAX(symbol->size, 1);
}

// The innermost of `symbol` and those around it that extends over `address`, or HW_NONE.
static uint32_t innermost(const struct hw_symbolizer *symbolizer, uint32_t symbol, uint64_t address)
{
    while (symbol != HW_NONE && !extends_over(&symbolizer->binary->symbols.at[symbol], address))
        symbol = symbolizer->outer.at[symbol];
    return symbol;
}

hw_error *hw_symbolizer_init(struct hw_symbolizer *symbolizer, const struct hw_binary *binary)
{
    symbolizer->binary = binary;
    HW_TRY(hw_vec_resize(&symbolizer->outer, binary->symbols.count));
    const struct hw_symbol *symbols = binary->symbols.at;
    for (uint32_t i = 0, previous = HW_NONE; i < binary->symbols.count; i++) {
        if (previous != HW_NONE && symbols[previous].address == symbols[i].address)
            continue; // of several at one address, only the first counts
        symbolizer->outer.at[i] = innermost(symbolizer, previous, symbols[i].address);
        previous = i;
    }
    return NULL;
}

void hw_symbolizer_free(struct hw_symbolizer *symbolizer)
{
    hw_vec_free(&symbolizer->outer);
}

static bool in_jump_table(const struct hw_cfg *cfg, uint64_t address)
{
    HW_EACH_OF (table, cfg->tables, cfg->table_count)
        if (address - table->address < (uint64_t)table->entry_count * (table->is_relative ? 4 : 8))
            return true;
    return false;
}

// The function that holds `address`, padding aside, or NULL.
static const struct hw_func *func_over(const struct hw_binary *binary, uint64_t address)
{
    uint32_t id = hw_func_at(binary, address);
    const struct hw_func *func = id == HW_NONE ? NULL : &binary->funcs.at[id];
    return func && address - func->address < HW_MAX(func->size, 1) ? func : NULL;
}

static bool in_island(const struct hw_binary *binary, uint64_t address)
{
    return hw_in_island(binary, address, &(uint64_t){0});
}

static bool is_marked_entry(const struct hw_binary *binary, uint64_t address)
{
    size_t rank = hw_rank(binary->marks.at, binary->marks.count, address, address);
    return rank > 0 && binary->marks.at[rank - 1].address == address &&
           binary->marks.at[rank - 1].kind >= HW_MARK_ENTRY;
}

// The symbol at `symbol`, whatever lies there.
static struct hw_expression at_symbol(const struct hw_binary *binary, const struct hw_cfg *cfg,
                                      uint64_t symbol, uint64_t addend)
{
    bool is_code =
        in_jump_table(cfg, symbol) || (func_over(binary, symbol) && !in_island(binary, symbol));
    return (struct hw_expression){.is_code = is_code, .symbol = symbol, .addend = addend};
}

// The data object that holds `address`. If there is none, BOLT makes one up right there.
static struct hw_expression in_data(const struct hw_symbolizer *symbolizer,
                                    const struct hw_cfg *cfg, uint64_t address)
{
    const struct hw_binary *binary = symbolizer->binary;
    if (in_jump_table(cfg, address))
        return code_symbol;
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
    if (in_island(binary, address))
        return (struct hw_expression){.symbol = address};
    const struct hw_func *func = func_over(binary, address);
    if (!func)
        return in_data(symbolizer, cfg, address);
    if (func == &binary->funcs.at[cfg->func] || is_marked_entry(binary, address))
        return code_symbol;
    return (struct hw_expression){.is_code = true, .addend = address - func->address};
}

// What an absolute relocation refers to. It makes a label or an entry point where it hits code.
static struct hw_expression from_relocated(const struct hw_symbolizer *symbolizer,
                                           const struct hw_cfg *cfg, uint64_t address)
{
    if (func_over(symbolizer->binary, address) && !in_island(symbolizer->binary, address))
        return code_symbol;
    return in_data(symbolizer, cfg, address);
}

static bool is_got_page(const struct hw_binary *binary, uint64_t page)
{
    const struct hw_section *got = hw_section_named(binary, ".got");
    return got && got->size && page >= (got->address & ~0xfffULL) &&
           page < got->address + got->size;
}

static bool from_reloc(const struct hw_symbolizer *symbolizer,
                       const struct hw_insn_context *context, const struct hw_llvm_operand *operand,
                       const Elf64_Rela *rela, struct hw_expression *expression)
{
    const struct hw_binary *binary = symbolizer->binary;
    const struct hw_cfg *cfg = context->cfg;
    struct hw_llvm_reloc reloc =
        binary->arch->llvm->read_reloc(ELF64_R_TYPE(rela->r_info), context->code, operand);
    if (reloc.kind == HW_LLVM_RELOC_IGNORED)
        return false;
    const Elf64_Sym *symbol = hw_symtab_entry(binary, ELF64_R_SYM(rela->r_info), NULL);
    if (!symbol)
        return false;
    bool is_named = ELF64_ST_TYPE(symbol->st_info) != STT_SECTION;
    uint64_t start = symbol->st_value, addend = (uint64_t)rela->r_addend;

    switch (reloc.kind) {
    case HW_LLVM_RELOC_PC_RELATIVE:
        if (!is_named || !start || operand->role != HW_LLVM_ADDRESS)
            return false;
        *expression = at_symbol(binary, cfg, start, context->insn.target - start);
        return true;
    case HW_LLVM_RELOC_NAMED:
        if (!is_named) {
            *expression = from_relocated(symbolizer, cfg, reloc.value);
            return true;
        }
        start = start ? start : reloc.value - addend;
        if (!hw_section_at(binary, start) &&
            (symbol->st_shndx == SHN_UNDEF || symbol->st_shndx == SHN_ABS))
            return false;
        *expression =
            func_over(binary, reloc.value) ? code_symbol : at_symbol(binary, cfg, start, addend);
        return true;
    case HW_LLVM_RELOC_RESOLVED:
        if (symbol->st_shndx == SHN_UNDEF && ELF64_ST_BIND(symbol->st_info) != STB_WEAK)
            *expression = code_symbol; // its PLT entry
        else if (symbol->st_shndx == SHN_UNDEF)
            return false;
        else
            *expression = from_relocated(symbolizer, cfg, start + addend);
        break;
    case HW_LLVM_RELOC_GOT_PAGE:
        if (!addend && (start & ~0xfffULL) == reloc.value && !is_got_page(binary, reloc.value)) {
            *expression = from_relocated(symbolizer, cfg, start);
            break;
        }
        __attribute__((fallthrough));
    default:
        *expression = (struct hw_expression){.addend = reloc.value};
    }
    expression->specifier = reloc.specifier;
    return true;
}

static const Elf64_Rela *reloc_of(const struct hw_insn_context *context,
                                  const struct hw_llvm_operand *operand)
{
    uint64_t place = context->code.address + operand->offset;
    HW_EACH_OF (rela, context->relocs.at, context->relocs.count)
        if (rela->r_offset >= place)
            return rela->r_offset == place && !context->insn.ignores_relocs ? rela : NULL;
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
            target - func->address < func->size ? code_symbol : at_symbol(binary, cfg, target, 0);
        return true;
    }
    if (operand->role == HW_LLVM_DISPLACEMENT && in_jump_table(cfg, (uint64_t)operand->value)) {
        *expression = code_symbol;
        return true;
    }
    const Elf64_Rela *rela = reloc_of(context, operand);
    if (rela && from_reloc(symbolizer, context, operand, rela, expression))
        return true;
    if (operand->role != HW_LLVM_ADDRESS)
        return false;
    *expression = from_address(symbolizer, cfg, target);
    expression->specifier = binary->arch->llvm->read_reloc(0, context->code, operand).specifier;
    return true;
}
