#include "record/x86/access.h"
#include "record/x86/shapes.h"

// The layout of an XSAVE area.
enum { MXCSR_AT = 24, XMM_AT = 160, PRESENT_AT = 512, YMM_UPPER_AT = 576, AVX_END = 832 };
enum { PRESENT_SSE = 2, PRESENT_AVX = 4 };

void hw_cpu_load_vectors(struct hw_cpu *cpu, const uint8_t *area, size_t size)
{
    // A component that is not present is all zeros.
    uint64_t present = size >= AVX_END ? hw_load64(area + PRESENT_AT) : PRESENT_SSE;
    cpu->x87_control = hw_load16(area);
    cpu->sse_control = hw_load16(area + MXCSR_AT);
    for (unsigned i = 0; i < HW_VECTOR_COUNT; i++)
        cpu->vectors[i] = (struct hw_vector){.unknown = i < 16 ? ~hw_ones(32) : UINT64_MAX};
    for (unsigned i = 0; i < 16; i++) {
        if (present & PRESENT_SSE)
            memcpy(cpu->vectors[i].bytes, area + XMM_AT + 16 * i, 16);
        if (present & PRESENT_AVX)
            memcpy(cpu->vectors[i].bytes + 16, area + YMM_UPPER_AT + 16 * i, 16);
    }
}

hw_error *hw_emulator_new(struct hw_emulator **emulator)
{
    HW_AUTO(hw_emulator_free) struct hw_emulator *emu = HW_NEED(calloc(1, sizeof *emu));
    HW_TRY(hw_shapes_new(&emu->shapes));
    *emulator = HW_TAKE(emu);
    return NULL;
}

void hw_emulator_free(struct hw_emulator *emulator)
{
    if (!emulator)
        return;
    hw_shapes_free(emulator->shapes);
    hw_code_free(&emulator->code);
    free(emulator);
}

void hw_emulator_start(struct hw_emulator *emulator, const struct hw_cpu *cpu, pid_t pid)
{
    emulator->cpu = *cpu;
    emulator->halt = HW_RUNNING;
    hw_view_reset(&emulator->view, pid);
}

// For code near the end of a page, where the next may be unreadable, or beside unknown bytes.
static const struct hw_op *fetch_with_care(struct hw_emulator *emu, uint64_t address)
{
    uint8_t code[HW_FETCH_SIZE] = {0};
    for (unsigned size = 0, part; size < HW_LONGEST_INSTRUCTION; size += part) {
        uint64_t at = address + size, offset = at % HW_PAGE_SIZE, unknown;
        part = HW_MIN(HW_LONGEST_INSTRUCTION - size, HW_PAGE_SIZE - offset);
        const uint8_t *page = hw_code_page(&emu->code, at - offset);
        if (page)
            memcpy(code + size, page + offset, part);
        else if (!hw_view_read(&emu->view, at, code + size, part, &unknown) || unknown)
            break;
        const struct hw_op *op = hw_op_at(emu->shapes, code);
        if (op && op->length <= size + part)
            return op;
    }
    return NULL;
}

// The pages that a burst has lately run in. Calls and returns go back and forth among a few.
struct code_page {
    uint64_t number;
    const uint8_t *bytes; // NULL if it is not in the code cache
};

enum { RECENT_PAGES = 64 };

static const struct hw_op *fetch(struct hw_emulator *emu, struct code_page *recent, uint64_t address)
{
    uint64_t number = address / HW_PAGE_SIZE, offset = address % HW_PAGE_SIZE;
    struct code_page *page = &recent[number % RECENT_PAGES];
    if (page->number != number)
        *page = (struct code_page){number, hw_code_page(&emu->code, address - offset)};
    const uint8_t *code = NULL;
    if (offset + HW_FETCH_SIZE <= HW_PAGE_SIZE)
        code = page->bytes ? page->bytes + offset : hw_view_plain(&emu->view, address, HW_FETCH_SIZE);
    return code ? hw_op_at(emu->shapes, code) : fetch_with_care(emu, address);
}

size_t hw_emulator_run(struct hw_emulator *emulator, size_t steps, struct hw_taken_branch *branches)
{
    uint64_t *rip = &emulator->cpu.registers[HW_RIP];
    struct code_page recent[RECENT_PAGES] = {0};
    size_t count = 0;
    for (; steps && !emulator->halt; steps--) {
        uint64_t address = *rip;
        const struct hw_op *op = fetch(emulator, recent, address);
        if (!op) {
            hw_halt(emulator, HW_HALT_FAULT);
            break;
        }
        *rip += op->length;
        emulator->tainted = emulator->jumped = false;
        op->action(emulator, op);
        emulator->cpu.unknown_flags |= op->spoiled_flags;
        if (emulator->halt)
            *rip = address;
        else if (emulator->jumped)
            branches[count++] = (struct hw_taken_branch){address, *rip};
    }
    return count;
}
