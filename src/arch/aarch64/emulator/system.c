// Instructions that concern the kernel, the clock, the caches and other threads.
#include "arch/aarch64/emulator/access.h"

static ACTION(enter_kernel)
{
    halt(emu, HW_HALT_SYSCALL);
}

// The variant is the register.
static ACTION(authenticate)
{
    put(emu, variant, stripped(emu, get(emu, variant), emu->cpu.code_signature));
}

static ACTION(clear_exclusive)
{
    emu->cpu.exclusive = 0;
}

// `isb` comes before reading the clock. Elsewhere it is a pause in a loop that waits for another
// thread, whose stores the view would not show.
static ACTION(synchronize)
{
    enum { MRS = 0xd53 };
    if (load(emu, emu->next_pc, 4) >> 20 != MRS)
        halt(emu, HW_HALT_UNSUPPORTED);
}

static ACTION(zero_block)
{
    static const uint8_t zeros[64];
    unsigned size = 4U << emu->cpu.zero_block % 16;
    uint64_t address = get(emu, RD) & -(uint64_t)size;
    for (unsigned done = 0; done < size && is_known(emu); done += sizeof zeros)
        write_memory(emu, address + done, zeros, HW_MIN(size, sizeof zeros), 0);
}

enum system_register { TPIDR, NZCV, FPCR, DCZID, CNTFRQ, CNTVCT };

// The thread will read a slightly later time, but might as well have read this one. Programs that
// read the clock nearly always branch on it.
static ACTION(read_clock)
{
    uint64_t value = 0;
#ifdef __aarch64__
    if (variant == CNTFRQ)
        __asm__("mrs %0, cntfrq_el0" : "=r"(value));
    else
        __asm__ volatile("mrs %0, cntvct_el0" : "=r"(value));
#else
    emu->tainted = true;
#endif
    put(emu, RD, value);
}

static ACTION(read_register)
{
    put(emu, RD,
        variant == TPIDR  ? emu->cpu.thread_pointer
        : variant == NZCV ? get_flags(emu) << 28
        : variant == FPCR ? emu->cpu.fpcr
                          : emu->cpu.zero_block);
}

static ACTION(write_flags)
{
    put_flags(emu, get(emu, RD) >> 28 & 15);
}

// Whether the other bits keep what is written depends on the CPU.
static ACTION(write_fpcr)
{
    enum { ROUNDING_AND_MODES = 0x07c00000 };
    uint64_t value = get(emu, RD);
    if (is_known(emu) && (value ^ emu->cpu.fpcr) & ~(uint64_t)ROUNDING_AND_MODES)
        halt(emu, HW_HALT_UNSUPPORTED);
    emu->cpu.fpcr = (uint32_t)value;
}

// clang-format off
#define SYSTEM(rest) "1101010100 " rest
const struct hw_a64_rule hw_a64_system_rules[] = {
    {"11010100 000 iiiiiiiiiiiiiiii 000 01",     enter_kernel},
    {SYSTEM("0 00 011 0010 0000 001 11111"),     unsupported},             // yield: see `isb`
    {SYSTEM("0 00 011 0010 0000 01o 11111"),     unsupported},             // wfe, wfi
    {SYSTEM("0 00 011 0010 0000 111 11111"),     authenticate, HW_A64_LR}, // xpaclri
    {SYSTEM("0 00 011 0010 0011 1ko 11111"),     authenticate, HW_A64_LR}, // autiasp
    {SYSTEM("0 00 011 0010 0001 1k0 11111"),     authenticate, 17},        // autia1716
    {SYSTEM("0 00 011 0010 oooo ooo 11111"),     do_nothing},              // nop, bti, paciasp
    {SYSTEM("0 00 011 0011 oooo 010 11111"),     clear_exclusive},
    {SYSTEM("0 00 011 0011 oooo 110 11111"),     synchronize},
    {SYSTEM("0 00 011 0011 oooo 1oo 11111"),     do_nothing},              // dmb, dsb, sb
    {SYSTEM("0 00 011 0100 000i 010 11111"),     do_nothing},              // msr dit
    {SYSTEM("0 00 000 0100 0000 0oo 11111"),     forget, FLAGS},           // cfinv, axflag
    {SYSTEM("0 01 011 0111 0100 001 ttttt"),     zero_block},
    {SYSTEM("0 11 011 0100 0010 000 ttttt"),     write_flags},
    {SYSTEM("0 11 011 0100 0100 000 ttttt"),     write_fpcr},
    {SYSTEM("0 11 011 0100 0100 001 ttttt"),     do_nothing},              // FPSR is never known
    {SYSTEM("1 11 011 1101 0000 010 ttttt"),     read_register, TPIDR},
    {SYSTEM("1 11 011 0100 0010 000 ttttt"),     read_register, NZCV},
    {SYSTEM("1 11 011 0100 0100 000 ttttt"),     read_register, FPCR},
    {SYSTEM("1 11 011 0000 0000 111 ttttt"),     read_register, DCZID},
    {SYSTEM("1 11 011 1110 0000 000 ttttt"),     read_clock, CNTFRQ},
    {SYSTEM("1 11 011 1110 0000 o10 ttttt"),     read_clock, CNTVCT},
    {SYSTEM("1 11 011 0010 0100 00o ttttt"),     forget, XD | FLAGS},      // random numbers
    {SYSTEM("1 1o ooo nnnn mmmm ooo ttttt"),     forget, XD},
    {0},
};
// clang-format on
