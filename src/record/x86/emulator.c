#include "record/x86/access.h"

// The layout of an XSAVE area.
enum { MXCSR_AT = 24, XMM_AT = 160, PRESENT_AT = 512, YMM_UPPER_AT = 576, AVX_END = 832 };
enum { PRESENT_SSE = 2, PRESENT_AVX = 4 };
enum { MXCSR_CONTROL = 0xffc0, MXCSR_DEFAULT = 0x1f80 };

void hw_cpu_load_vectors(struct hw_cpu *cpu, const uint8_t *area, size_t size)
{
    // A component that is not present is all zeros.
    uint64_t present = size >= AVX_END ? hw_load64(area + PRESENT_AT) : PRESENT_SSE;
    cpu->has_default_rounding = (hw_load32(area + MXCSR_AT) & MXCSR_CONTROL) == MXCSR_DEFAULT;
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
    emu->decoder = HW_NEED(hw_decoder_new());
    *emulator = HW_TAKE(emu);
    return NULL;
}

void hw_emulator_free(struct hw_emulator *emulator)
{
    if (emulator)
        free(emulator->decoder);
    free(emulator);
}

void hw_emulator_start(struct hw_emulator *emulator, const struct hw_cpu *cpu, pid_t pid)
{
    emulator->cpu = *cpu;
    emulator->halt = HW_RUNNING;
    emulator->code = NULL;
    hw_view_reset(&emulator->view, pid);
}

// For code near the end of a page, where the next may be unreadable, or beside unknown bytes.
static const struct hw_op *fetch_by_bytes(struct hw_emulator *emu, uint64_t address)
{
    uint8_t code[HW_LONGEST_INSTRUCTION + 1] = {0};
    unsigned size = 0;
    for (uint64_t unknown; size < sizeof code; size++)
        if (!hw_view_read(&emu->view, address + size, &code[size], 1, &unknown) || unknown)
            break;
    const struct hw_op *op = hw_decode_op(emu->decoder, code);
    return op && op->length <= size ? op : NULL;
}

static const struct hw_op *fetch(struct hw_emulator *emu, uint64_t address)
{
    if (!emu->code || address - emu->code->address >= HW_PAGE_SIZE)
        emu->code = hw_view_page(&emu->view, address);
    if (!emu->code)
        return NULL;
    unsigned offset = address % HW_PAGE_SIZE;
    if (offset + HW_LONGEST_INSTRUCTION >= HW_PAGE_SIZE || emu->code->has_unknown)
        return fetch_by_bytes(emu, address);
    return hw_decode_op(emu->decoder, emu->code->bytes + offset);
}

size_t hw_emulator_run(struct hw_emulator *emulator, size_t steps, struct hw_taken_branch *branches)
{
    uint64_t *rip = &emulator->cpu.registers[HW_RIP];
    size_t count = 0;
    for (; steps && !emulator->halt; steps--) {
        uint64_t address = *rip;
        const struct hw_op *op = fetch(emulator, address);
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
