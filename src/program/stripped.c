// The functions of a stripped file that has no unwind records for them, as musl has none. .dynsym
// names some. The others are found from the calls that lead to them.
#include "elf/exports.h"
#include "program/internal.h"

// Where the code that no function covers ends, if `address` is in such code; else 0. `count` are
// the functions that are in order so far.
static uint64_t gap_end(const struct hw_binary *binary, size_t count, uint64_t address)
{
    const struct hw_func *funcs = binary->funcs.at;
    const struct hw_section *section = hw_section_at(binary, address);
    size_t rank = hw_rank(funcs, count, address, address);
    if (!section || !hw_section_is_code(section) || hw_is_plt_section(section) ||
        (rank && address - funcs[rank - 1].address < HW_MAX(funcs[rank - 1].size, 1)))
        return 0;
    return HW_MIN(section->address + section->size,
                  rank < count ? funcs[rank].address : UINT64_MAX);
}

static hw_error *add_func(struct hw_binary *binary, enum hw_func_kind kind, const char *name,
                          uint64_t address, uint64_t size)
{
    struct hw_func func = hw_func_new(
        kind, address, name, (uint16_t)(hw_section_at(binary, address) - binary->sections.at));
    func.size = (uint32_t)HW_MIN(size, INT32_MAX);
    return hw_vec_push(&binary->funcs, func);
}

hw_error *hw_add_exported_funcs(struct hw_binary *binary)
{
    HW_SCOPED(hw_vec_free) hw_export_vec exports = {0};
    HW_TRY(hw_exports_read(binary->elf, SHT_DYNSYM, &exports));
    size_t known = binary->funcs.count;
    uint64_t covered = 0;
    HW_EACH (export, &exports) {
        uint64_t end = export->address < covered ? 0 : gap_end(binary, known, export->address);
        if (!export->size || !end)
            continue;
        covered = export->address + HW_MIN(export->size, end - export->address);
        HW_TRY(add_func(binary, HW_FUNC_EXPORTED, export->name, export->address,
                        covered - export->address));
    }
    return NULL;
}

// A few bytes of start-up code lack unwind records in any program, and hand-written code has data
// between its functions. Neither is worth a guess.
static bool lacks_unwind_tables(const struct hw_binary *binary)
{
    enum { MOST_START_UP_BYTES = 512 };
    uint64_t code = 0, covered = 0;
    HW_EACH (section, &binary->sections)
        code += hw_section_is_code(section) && !hw_is_plt_section(section) ? section->size : 0;
    HW_EACH (fde, &binary->fdes)
        covered += fde->size;
    return covered < code / 2 && code - covered > MOST_START_UP_BYTES;
}

// Linkers and assemblers pad with nops and with the trap byte, and some with zeros.
static bool is_padding(const struct hw_binary *binary, const uint8_t *bytes,
                       const struct hw_insn *insn)
{
    return insn->flow == HW_FLOW_NOP || (insn->size == 1 && *bytes == binary->arch->trap_byte);
}

// On x86, an odd number of zeros would swallow the start of the function that they align.
static size_t aligning_zeros(struct hw_code code, size_t at)
{
    enum { ALIGNMENT = 16 };
    size_t size = -(code.address + at) % ALIGNMENT;
    for (size_t i = 0; i < size; i++)
        if (at + i >= code.size || code.bytes[at + i])
            return 0;
    return size;
}

// Decodes the instruction at `at`. What is none counts as a byte of data.
static struct hw_insn insn_at(const struct hw_binary *binary, struct hw_code code, size_t at)
{
    struct hw_insn insn = {.size = (uint8_t)aligning_zeros(code, at), .flow = HW_FLOW_NOP};
    if (insn.size)
        return insn;
    return binary->arch->decode(code.bytes + at, code.size - at, code.address + at, &insn)
               ? insn
               : (struct hw_insn){.size = 1};
}

// Adds the functions in `gap`: one at its first instruction, and one at each of `called`.
static hw_error *divide_gap(struct hw_binary *binary, struct hw_code gap, const hw_u64_vec *called)
{
    size_t start = SIZE_MAX, end = 0;
    size_t next = hw_rank_sized(called->at, called->count, 8, 0, 8, gap.address - 1);
    for (size_t at = 0, size; at < gap.size; at += size) {
        struct hw_insn insn = insn_at(binary, gap, at);
        while (next < called->count && called->at[next] < gap.address + at)
            next++;
        bool is_called = next < called->count && called->at[next] == gap.address + at;
        size = insn.size;
        if (!is_called && is_padding(binary, gap.bytes + at, &insn))
            continue;
        if (is_called && start != SIZE_MAX)
            HW_TRY(add_func(binary, HW_FUNC_UNNAMED, "", gap.address + start, end - start));
        start = is_called || start == SIZE_MAX ? at : start;
        end = at + size;
    }
    return start == SIZE_MAX
               ? NULL
               : add_func(binary, HW_FUNC_UNNAMED, "", gap.address + start, end - start);
}

static hw_error *find_called(const struct hw_binary *binary, hw_u64_vec *called)
{
    HW_TRY(hw_vec_push(called, binary->header->e_entry));
    HW_EACH (section, &binary->sections) {
        struct hw_code code = {section->data, section->address,
                               hw_section_is_code(section) ? section->size : 0};
        struct hw_insn insn;
        for (size_t at = 0; at < code.size; at += insn.size)
            if ((insn = insn_at(binary, code, at)).flow == HW_FLOW_CALL)
                HW_TRY(hw_vec_push(called, insn.target));
    }
    return hw_sort_distinct(called);
}

hw_error *hw_add_called_funcs(struct hw_binary *binary)
{
    if (!lacks_unwind_tables(binary))
        return NULL;
    HW_SCOPED(hw_vec_free) hw_u64_vec called = {0}, gaps = {0};
    HW_TRY(find_called(binary, &called));
    size_t known = binary->funcs.count;
    HW_EACH (section, &binary->sections)
        if (hw_section_is_code(section))
            HW_TRY(hw_vec_push(&gaps, section->address));
    HW_EACH (func, &binary->funcs)
        HW_TRY(hw_vec_push(&gaps, func->address + func->size));
    HW_TRY(hw_sort_distinct(&gaps));
    uint64_t covered = 0;
    HW_EACH (start, &gaps) {
        uint64_t end = *start < covered ? 0 : gap_end(binary, known, *start);
        if (end)
            HW_TRY(divide_gap(binary,
                              (struct hw_code){hw_binary_bytes(binary, *start).bytes, *start,
                                               (covered = end) - *start},
                              &called));
    }
    return NULL;
}
