// Finds the code that a program treats as more than somewhere to go: it reads, copies, hashes or
// patches the bytes, or holds a program counter against their bounds. Such code keeps its bytes and
// is not copied.
//
// The signs are an address inside a function or at its end that no jump table explains, and any
// address of code that is read through or measured from.
#include "rewrite/analyze/analyzer.h"

enum { INSPECTS = HW_USE_ACCESS | HW_USE_BOUND, DELIMITS = HW_USE_BOUND | HW_USE_EQUALITY };

static bool is_in_data(const struct hw_binary *binary, uint64_t address)
{
    const struct hw_section *section = hw_section_at(binary, address);
    return section && !hw_section_is_code(section);
}

// In the large code model, a function finds the GOT from the address of one of its instructions.
static bool is_own_base(const struct hw_analyzer *analyzer, const struct hw_ref *ref)
{
    return ref->base && ref->uses == HW_USE_SUM &&
           ref->site - ref->target < analyzer->binary->arch->max_insn_size && ref->site < ref->base;
}

bool hw_ends_text(const struct hw_binary *binary, uint64_t site)
{
    enum { BEFORE = 2, LETTERS = BEFORE + 3 };
    struct hw_code text = hw_binary_bytes(binary, site - BEFORE);
    size_t size = 0;
    while (size < text.size && size <= LETTERS && text.bytes[size] >= ' ' &&
           text.bytes[size] <= '~')
        size++;
    return size == LETTERS;
}

static bool is_believable(const struct hw_analyzer *analyzer, const struct hw_ref *ref)
{
    if (ref->kind != HW_REF_GUESS)
        return true;
    if (hw_is_code_address(analyzer, ref->site))
        return ref->uses & (INSPECTS | DELIMITS);
    const struct hw_body *body = hw_body_at(analyzer->analysis, ref->target);
    return body && hw_op_at(body, ref->target) && !hw_ends_text(analyzer->binary, ref->site);
}

// Whether a reference can only mean the end of what comes before its target.
static bool is_end(const struct hw_analyzer *analyzer, const struct hw_ref *ref)
{
    return hw_func_holding(analyzer->binary, ref->target) == HW_NONE &&
           (ref->uses & DELIMITS || !(ref->uses & HW_USE_ACCESS));
}

// A number may hit some instruction by chance, but hardly where a function starts or ends.
static bool may_bound_range(const struct hw_analyzer *analyzer, const struct hw_ref *ref)
{
    const struct hw_binary *binary = analyzer->binary;
    if (ref->kind == HW_REF_GUESS && ref->target != analyzer->code_end &&
        hw_func_holding(binary, ref->target) == hw_func_holding(binary, ref->target - 1))
        return false;
    return ref->uses & (INSPECTS | DELIMITS) || is_end(analyzer, ref);
}

// Whether a function takes one of its labels only to go there later, as by a computed goto or
// __builtin_setjmp(). That works wherever the label is. A label that code runs on into may instead
// be a place that a signal handler or a callee looks for.
static bool is_goto_label(const struct hw_analyzer *analyzer, const struct hw_ref *ref)
{
    const struct hw_body *body = hw_body_at(analyzer->analysis, ref->target);
    bool is_only_a_use = ref->size == 0;
    return body && ref->target != body->code.address && hw_op_at(body, ref->target) &&
           !(ref->uses & ~HW_USE_EQUALITY) &&
           (is_only_a_use || hw_body_at(analyzer->analysis, ref->site) == body) &&
           (body->is_threaded || hw_follows_jump(body, ref->target));
}

// A function may end with a call that does not return, or with a trap. Then only the padding shows
// its end: nops after the call, or traps that lead to an aligned address.
static bool follows_padding(const struct hw_analyzer *analyzer, const struct hw_body *body,
                            uint64_t address)
{
    enum { FUNCTION_ALIGNMENT = 16 };
    const struct hw_op *first = hw_op_at(body, address), *op = first;
    while (op && op != body->ops.at && op[-1].kind == HW_OP_NOP)
        op--;
    if (!op || op == body->ops.at)
        return false;
    bool is_trap =
        op[-1].size == 1 && body->code.bytes[op[-1].offset] == analyzer->binary->arch->trap_byte;
    return is_trap ? address % FUNCTION_ALIGNMENT == 0 : op != first && op[-1].kind == HW_OP_CALL;
}

// Without symbols and unwind records, functions are known by the calls that lead to them. One that
// only pointers lead to is then taken for a part of the one before.
static bool is_unknown_function(const struct hw_analyzer *analyzer, const struct hw_ref *ref)
{
    const struct hw_body *body = hw_body_at(analyzer->analysis, ref->target);
    const struct hw_func *func = body ? &analyzer->binary->funcs.at[body->func] : NULL;
    return func && func->kind == HW_FUNC_UNNAMED && func->fde == HW_NONE &&
           !(ref->uses & ~HW_USE_EQUALITY) &&
           (hw_follows_jump(body, ref->target) || follows_padding(analyzer, body, ref->target));
}

static void check_ref(struct hw_analyzer *analyzer, const struct hw_ref *ref)
{
    uint32_t func = hw_func_holding(analyzer->binary, ref->target);
    if (func == HW_NONE) {
        if (is_end(analyzer, ref))
            hw_freeze_at(analyzer, ref->target - 1, HW_SKIP_INSPECTED);
    } else if (ref->target != analyzer->binary->funcs.at[func].address) {
        hw_freeze_at(analyzer, ref->target, HW_SKIP_LABEL);
    } else if (ref->uses & INSPECTS) {
        hw_freeze_at(analyzer, ref->target, HW_SKIP_INSPECTED);
    }
}

static void freeze_range(struct hw_analyzer *analyzer, uint64_t start, uint64_t end)
{
    const struct hw_binary *binary = analyzer->binary;
    for (size_t id = hw_lower_bound(binary->funcs.at, binary->funcs.count, address, start);
         id < binary->funcs.count && binary->funcs.at[id].address < end; id++) {
        if (analyzer->analysis->frozen.at[id / 64] == UINT64_MAX) // many may ask about one range
            id |= 63;
        else
            hw_freeze_at(analyzer, binary->funcs.at[id].address, HW_SKIP_INSPECTED);
    }
    hw_pin_address(analyzer, end);
}

// Two functions can bound a range only by the order of one source file, or of the sections.
static bool are_far_apart(const struct hw_binary *binary, uint64_t low, uint64_t high)
{
    enum { LARGE_SOURCE_FILE = 256 << 10 };
    return high - low > LARGE_SOURCE_FILE &&
           hw_section_at(binary, low) == hw_section_at(binary, high);
}

// Whether `low` and `high`, which one function takes, are the bounds of a range. Far apart, they
// are two callbacks unless there is no doubt.
static bool are_bounds(const struct hw_analyzer *analyzer, const struct hw_ref *low,
                       const struct hw_ref *high)
{
    bool is_wide = are_far_apart(analyzer->binary, low->target, high->target);
    if (is_wide && (low->uses | high->uses) & HW_USE_DOUBTFUL)
        return false;
    if (is_end(analyzer, high)) // or else they are functions without unwind records
        return low->uses != HW_USE_EQUALITY || high->uses != HW_USE_EQUALITY;
    if (is_wide)
        return low->uses & HW_USE_BOUND && high->uses & DELIMITS && high->uses != HW_USE_EQUALITY;
    bool is_scanned =
        low->size && high->size && low->uses & HW_USE_ACCESS && low->uses & HW_USE_SUM;
    return (low->uses & HW_USE_BOUND || is_scanned) && high->uses & DELIMITS;
}

static bool is_etext(const struct hw_analyzer *analyzer, const struct hw_ref *ref)
{
    const struct hw_section *text = hw_section_named(analyzer->binary, ".text");
    return is_end(analyzer, ref) && (ref->target == analyzer->code_end ||
                                     (text && ref->target == text->address + text->size));
}

// `bounds` are the addresses that one function takes and that may be bounds, in ascending order.
static void freeze_ranges(struct hw_analyzer *analyzer, const hw_ref_vec *bounds)
{
    HW_EACH (bound, bounds) {
        bool starts = bound != hw_vec_last(bounds) && are_bounds(analyzer, bound, bound + 1);
        bool ends = bound != bounds->at && are_bounds(analyzer, bound - 1, bound);
        if (starts)
            freeze_range(analyzer, bound->target, bound[1].target);
        else if (!ends && bound->uses & DELIMITS && is_etext(analyzer, bound))
            freeze_range(analyzer, 0, bound->target); // the other bound is the ELF header
        else if (!ends && bound->uses & HW_USE_BOUND) // it may be either kind of bound
            hw_freeze_at(analyzer, bound->target - 1, HW_SKIP_INSPECTED);
    }
}

static bool join_uses(void *kept, const void *item)
{
    struct hw_ref *a = kept;
    const struct hw_ref *b = item;
    if (a->target == b->target) {
        a->uses |= b->uses;
        a->size = HW_MAX(a->size, b->size);
    }
    return a->target == b->target;
}

static hw_error *end_function(struct hw_analyzer *analyzer, hw_ref_vec *bounds)
{
    HW_TRY(hw_sort_by(bounds, target));
    hw_fold(bounds, join_uses);
    freeze_ranges(analyzer, bounds);
    bounds->count = 0;
    return NULL;
}

// A symbol that is no function may mark the end of what comes before.
static void check_symbol(struct hw_analyzer *analyzer, const struct hw_symbol *label)
{
    hw_pin_address(analyzer, label->address);
    if (label->type == STT_NOTYPE && hw_address_set_has(&analyzer->referenced, label->address))
        hw_freeze_at(analyzer, label->address - 1, HW_SKIP_LABEL);
}

// The linker gives a section __start_ and __stop_ symbols if its name is a C identifier. That is
// how programs gather tables of places in their code: faults to recover from, or nops to patch.
// They hold distances from each entry, or short addresses, and neither needs a relocation.
static void check_gathered_table(struct hw_analyzer *analyzer, const struct hw_section *section)
{
    for (size_t at = 0; at + 4 <= section->size; at += 4) {
        int32_t word = (int32_t)hw_load32(section->data + at);
        uint64_t relative = section->address + at + (uint64_t)word, absolute = (uint64_t)word;
        const struct hw_body *body = hw_body_at(analyzer->analysis, relative);
        if (body && hw_op_at(body, relative))
            hw_freeze_at(analyzer, relative, HW_SKIP_LABEL);
        body = analyzer->binary->is_pic ? NULL : hw_body_at(analyzer->analysis, absolute);
        if (body && absolute != body->code.address && hw_op_at(body, absolute))
            hw_freeze_at(analyzer, absolute, HW_SKIP_LABEL);
    }
}

static hw_error *check_refs(struct hw_analyzer *analyzer)
{
    const struct hw_binary *binary = analyzer->binary;
    HW_SCOPED(hw_vec_free) hw_ref_vec bounds = {0};
    uint32_t previous = HW_NONE;
    HW_EACH (ref, &analyzer->analysis->refs) {
        if (ref->kind == HW_REF_LABEL || is_in_data(binary, ref->target))
            continue;
        if (is_own_base(analyzer, ref)) {
            analyzer->has_distant_refs = true;
            continue;
        }
        uint32_t source = hw_func_holding(binary, ref->site);
        if (source != previous && bounds.count)
            HW_TRY(end_function(analyzer, &bounds));
        previous = source;
        if (!is_believable(analyzer, ref) || is_goto_label(analyzer, ref))
            continue;
        if (!is_unknown_function(analyzer, ref))
            check_ref(analyzer, ref);
        if (source != HW_NONE && may_bound_range(analyzer, ref))
            HW_TRY(hw_vec_push(&bounds, *ref));
    }
    return end_function(analyzer, &bounds);
}

// Debuggers learn of new code by breakpoints at the one address that they know of these functions.
static hw_error *freeze_debugger_hooks(struct hw_analyzer *analyzer)
{
    struct hw_symtab symbols;
    HW_TRY(hw_elf_symtab(analyzer->binary->elf, SHT_DYNSYM, &symbols));
    HW_EACH_OF (entry, symbols.entries, symbols.count) {
        const char *name = hw_symtab_name(&symbols, entry);
        if (strcmp(name, "__jit_debug_register_code") == 0 || strcmp(name, "_dl_debug_state") == 0)
            hw_freeze_at(analyzer, entry->st_value, HW_SKIP_INSPECTED);
    }
    return NULL;
}

hw_error *hw_freeze_inspected_code(struct hw_analyzer *analyzer)
{
    HW_TRY(freeze_debugger_hooks(analyzer));
    HW_TRY(check_refs(analyzer));
    HW_EACH (symbol, &analyzer->binary->symbols)
        if (symbol->type != STT_FUNC && symbol->type != STT_SECTION)
            check_symbol(analyzer, symbol);
    HW_EACH (section, &analyzer->binary->sections)
        if (hw_is_program_data(section) && !hw_section_is_code(section) &&
            !strchr(section->name, '.'))
            check_gathered_table(analyzer, section);
    HW_EACH (body, &analyzer->analysis->bodies)
        if (body->skip == HW_SKIP_BY_NAME || body->skip == HW_SKIP_GENERATED)
            hw_freeze_at(analyzer, body->code.address, body->skip);
    return NULL;
}
