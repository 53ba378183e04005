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
    if (emulator)
        hw_shapes_free(emulator->shapes);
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
    for (unsigned size = 0; size < HW_LONGEST_INSTRUCTION;) {
        unsigned part = HW_MIN(HW_LONGEST_INSTRUCTION - size, HW_PAGE_SIZE - (address + size) % HW_PAGE_SIZE);
        uint64_t unknown;
        if (!hw_view_read(&emu->view, address + size, code + size, part, &unknown) || unknown)
            break;
        size += part;
        const struct hw_op *op = hw_op_at(emu->shapes, code);
        if (op && op->length <= size)
            return op;
    }
    return NULL;
}

size_t hw_emulator_run(struct hw_emulator *emulator, size_t steps, struct hw_taken_branch *branches)
{
    uint64_t *rip = &emulator->cpu.registers[HW_RIP];
    const struct hw_page *page = NULL;
    size_t count = 0;
    for (; steps && !emulator->halt; steps--) {
        uint64_t address = *rip, offset = address % HW_PAGE_SIZE;
        if (!page || page->address != address - offset)
            page = hw_view_page(&emulator->view, address);
        const struct hw_op *op = page && !page->has_unknown && offset + HW_FETCH_SIZE <= HW_PAGE_SIZE
                                     ? hw_op_at(emulator->shapes, page->bytes + offset)
                                     : fetch_with_care(emulator, address);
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
