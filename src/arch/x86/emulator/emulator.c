#include "arch/x86/emulator/access.h"
#include "arch/x86/emulator/common.h"
#include "arch/x86/emulator/op_cache.h"

#include <sys/mman.h>

// The layout of an XSAVE area.
enum {
    X87_STATUS_AT = 2,
    MXCSR_AT = 24,
    XMM_AT = 160,
    PRESENT_AT = 512,
    YMM_UPPER_AT = 576,
    AVX_END = 832
};
enum { SSE = 2, AVX = 4, MASKS = 32, UPPER_HALVES = 64, UPPER_REGISTERS = 128 }; // its components

// A component that is not present is all zeros.
static void load_component(struct hw_vector *vectors, unsigned first_byte, unsigned size,
                           const uint8_t *saved, bool is_present)
{
    for (unsigned i = 0; i < 16; i++) {
        if (is_present)
            memcpy(vectors[i].bytes + first_byte, saved + size * i, size);
        vectors[i].unknown &= ~(hw_ones(size) << first_byte);
    }
}

void hw_cpu_load_vectors(struct hw_cpu *cpu, const uint8_t *area, size_t size,
                         struct hw_xsave_layout layout)
{
    uint64_t present = size >= AVX_END ? hw_load64(area + PRESENT_AT) : SSE;
    bool has_avx512 = layout.masks && size >= layout.upper_registers + 16 * HW_VECTOR_SIZE;
    cpu->x87_control = hw_load16(area);
    cpu->registers[HW_X87_STATUS] = hw_load16(area + X87_STATUS_AT);
    cpu->sse_control = hw_load16(area + MXCSR_AT);
    HW_EACH_OF (vector, cpu->vectors, HW_VECTOR_COUNT)
        *vector = (struct hw_vector){.unknown = UINT64_MAX};
    load_component(cpu->vectors, 0, 16, area + XMM_AT, present & SSE);
    load_component(cpu->vectors, 16, 16, area + YMM_UPPER_AT, present & AVX);
    memset(&cpu->unknown[HW_K0], has_avx512 ? 0 : UINT8_MAX, HW_REGISTER_COUNT - HW_K0);
    if (!has_avx512)
        return;
    load_component(cpu->vectors, 32, 32, area + layout.upper_halves, present & UPPER_HALVES);
    load_component(cpu->vectors + 16, 0, 64, area + layout.upper_registers,
                   present & UPPER_REGISTERS);
    for (unsigned i = 0; i < 8; i++)
        cpu->registers[HW_K0 + i] = present & MASKS ? hw_load64(area + layout.masks + 8 * i) : 0;
}

// Most of an emulator is caches that may never be touched, so it is mapped, not cleared.
hw_error *hw_emulator_new(struct hw_emulator **emulator)
{
    void *memory =
        mmap(NULL, sizeof **emulator, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    HW_AUTO(hw_emulator_free)
    struct hw_emulator *emu = HW_NEED(memory == MAP_FAILED ? NULL : memory);
    madvise(emu, sizeof *emu, MADV_HUGEPAGE); // a burst starts with a cold TLB
    HW_TRY(hw_op_cache_new(&emu->ops));
    *emulator = HW_TAKE(emu);
    return NULL;
}

void hw_emulator_free(struct hw_emulator *emulator)
{
    if (!emulator)
        return;
    hw_op_cache_free(emulator->ops);
    munmap(emulator, sizeof *emulator);
}

// NULL if there is no instruction at `address`. The next page may be unreadable, and bytes may be
// unknown.
static const struct hw_emu_op *fetch_op(struct hw_emulator *emu, uint64_t address)
{
    uint64_t offset = address % HW_PAGE_SIZE, unknown = 0;
    const uint8_t *page = hw_view_word(&emu->view, address - offset);
    if (page && offset <= HW_PAGE_SIZE - HW_FETCH_SIZE)
        return hw_op_cache_get(emu->ops, page + offset);
    uint8_t code[HW_FETCH_SIZE] = {0};
    unsigned size = 0;
    while (size < HW_LONGEST_INSTRUCTION &&
           hw_view_read(&emu->view, address + size, code + size, 1, &unknown) && !unknown)
        size++;
    const struct hw_emu_op *op = hw_op_cache_get(emu->ops, code);
    return op && op->length <= size ? op : NULL;
}

// The general way to run an instruction.
static void run_any(struct hw_emulator *emu)
{
    uint64_t *rip = &emu->cpu.registers[HW_RIP], address = *rip;
    const struct hw_emu_op *op = fetch_op(emu, address);
    if (!op) {
        hw_halt(emu, HW_HALT_FAULT);
        return;
    }
    *rip += op->length;
    emu->steps_left--;
    emu->tainted = emu->jumped = false;
    op->action(emu, op);
    emu->cpu.unknown_flags |= op->clobbered_flags;
    if (emu->halt && emu->halt != HW_HALT_SYSCALL)
        *rip = address;
    else if (emu->jumped)
        *emu->next_branch++ = (struct hw_taken_branch){address, *rip};
}

struct hw_run hw_emulator_run(struct hw_emulator *emulator, size_t steps,
                              struct hw_taken_branch *branches)
{
    emulator->halt = HW_RUNNING;
    emulator->steps_left = steps;
    emulator->next_branch = branches;
    while (emulator->steps_left && !emulator->halt) {
        hw_run_common(emulator);
        if (emulator->steps_left)
            run_any(emulator);
    }
    return (struct hw_run){steps - emulator->steps_left, emulator->next_branch - branches,
                           emulator->halt, emulator->cpu.registers[HW_RIP]};
}
