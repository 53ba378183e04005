#include "record/x86/access.h"
#include "record/x86/shapes.h"

#include <sys/mman.h>

// The layout of an XSAVE area.
enum { MXCSR_AT = 24, XMM_AT = 160, PRESENT_AT = 512, YMM_UPPER_AT = 576, AVX_END = 832 };
enum { PRESENT_SSE = 2, PRESENT_AVX = 4 };

void hw_cpu_load_vectors(struct hw_cpu *cpu, const uint8_t *area, size_t size)
{
    // A component that is not present is all zeros.
    uint64_t present = size >= AVX_END ? hw_load64(area + PRESENT_AT) : PRESENT_SSE;
    cpu->x87_control = hw_load16(area);
    cpu->sse_control = hw_load16(area + MXCSR_AT);
    memset(&cpu->unknown[HW_K0], UINT8_MAX, HW_REGISTER_COUNT - HW_K0);
    for (unsigned i = 0; i < HW_VECTOR_COUNT; i++)
        cpu->vectors[i] = (struct hw_vector){.unknown = i < 16 ? ~hw_ones(32) : UINT64_MAX};
    for (unsigned i = 0; i < 16; i++) {
        if (present & PRESENT_SSE)
            memcpy(cpu->vectors[i].bytes, area + XMM_AT + 16 * i, 16);
        if (present & PRESENT_AVX)
            memcpy(cpu->vectors[i].bytes + 16, area + YMM_UPPER_AT + 16 * i, 16);
    }
}

// Most of an emulator is caches that may never be touched, so it is mapped, not cleared.
hw_error *hw_emulator_new(struct hw_emulator **emulator)
{
    void *memory =
        mmap(NULL, sizeof **emulator, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    HW_AUTO(hw_emulator_free)
    struct hw_emulator *emu = HW_NEED(memory == MAP_FAILED ? NULL : memory);
    madvise(emu, sizeof *emu, MADV_HUGEPAGE); // a burst starts with a cold TLB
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
    munmap(emulator, sizeof *emulator);
}

void hw_emulator_prepare(struct hw_emulator *emulator, pid_t pid, pid_t tid)
{
    hw_code_prepare(&emulator->code, pid, tid);
    hw_shapes_warm(emulator->shapes);
}

bool hw_emulator_confirm(struct hw_emulator *emulator)
{
    return hw_code_confirm(&emulator->code);
}

void hw_emulator_start(struct hw_emulator *emulator, const struct hw_cpu *cpu, pid_t pid)
{
    emulator->cpu = *cpu;
    emulator->halt = HW_RUNNING;
    hw_view_reset(&emulator->view, pid);
}

// The code from an address on, of which at least HW_FETCH_SIZE bytes may be read.
struct window {
    const uint8_t *code;
    size_t size;
};

// Calls and returns go back and forth among a few pages.
enum { RECENT_PAGES = 64 };

struct fetcher {
    struct recent_page {
        uint64_t number;
        const uint8_t *bytes; // NULL if it is not in the code cache
    } recent[RECENT_PAGES];
    uint8_t pieced[HW_FETCH_SIZE];
};

// For code near the end of a page, where the next may be unreadable, or beside unknown bytes.
static struct window piece_together(struct hw_emulator *emu, uint8_t *code, uint64_t address)
{
    unsigned size = 0;
    for (unsigned part; size < HW_LONGEST_INSTRUCTION; size += part) {
        uint64_t at = address + size, offset = at % HW_PAGE_SIZE, unknown;
        part = HW_MIN(HW_LONGEST_INSTRUCTION - size, HW_PAGE_SIZE - offset);
        const uint8_t *page = hw_code_page(&emu->code, at - offset);
        if (page)
            memcpy(code + size, page + offset, part);
        else if (!hw_view_read(&emu->view, at, code + size, part, &unknown) || unknown)
            break;
    }
    return (struct window){code, size};
}

static struct window fetch(struct hw_emulator *emu, struct fetcher *fetcher, uint64_t address)
{
    uint64_t number = address / HW_PAGE_SIZE, offset = address % HW_PAGE_SIZE;
    struct recent_page *page = &fetcher->recent[number % RECENT_PAGES];
    if (page->number != number)
        *page = (struct recent_page){number, hw_code_page(&emu->code, address - offset)};
    struct window window = {
        page->bytes ? page->bytes + offset : hw_view_plain(&emu->view, address, 1),
        HW_PAGE_SIZE - offset,
    };
    return window.code && window.size >= HW_FETCH_SIZE
               ? window
               : piece_together(emu, fetcher->pieced, address);
}

// Runs up to a taken branch or the end of the window. Returns the last instruction's address.
static uint64_t run_straight(struct hw_emulator *emu, struct window window, size_t *steps)
{
    uint64_t *rip = &emu->cpu.registers[HW_RIP];
    struct hw_emu_op *peeked = hw_peek_op(emu->shapes, window.code);
    emu->jumped = false;
    for (uint64_t address = *rip, next;; address = next) {
        const struct hw_emu_op *op = hw_shapes_op_at(emu->shapes, window.code, peeked);
        if (!op || op->length > window.size) {
            hw_halt(emu, HW_HALT_FAULT);
            return address;
        }
        window.code += op->length;
        window.size -= op->length;
        peeked = hw_peek_op(emu->shapes, window.code);
        *rip = next = address + op->length;
        emu->tainted = false;
        op->action(emu, op);
        emu->cpu.unknown_flags |= op->spoiled_flags;
        if (--*steps == 0 || emu->halt || emu->jumped || *rip != next ||
            window.size < HW_FETCH_SIZE)
            return address;
    }
}

size_t hw_emulator_run(struct hw_emulator *emulator, size_t steps, struct hw_taken_branch *branches)
{
    uint64_t *rip = &emulator->cpu.registers[HW_RIP];
    struct fetcher fetcher = {0};
    size_t count = 0;
    while (steps && !emulator->halt) {
        uint64_t last = run_straight(emulator, fetch(emulator, &fetcher, *rip), &steps);
        if (emulator->halt)
            *rip = last;
        else if (emulator->jumped)
            branches[count++] = (struct hw_taken_branch){last, *rip};
    }
    return count;
}
