// All that the run-time part knows of AArch64.

.macro function name
    .globl \name
    .hidden \name
    .type \name, %function
\name:
    .cfi_startproc
.endm

.macro end name
    .cfi_endproc
    .size \name, . - \name
.endm

// Stores or loads the registers that a C function may change, and that the probe has not saved.
.macro scratch pair
    \pair x4, x5, [sp, 16]
    \pair x6, x7, [sp, 32]
    \pair x8, x9, [sp, 48]
    \pair x10, x11, [sp, 64]
    \pair x12, x13, [sp, 80]
    \pair x14, x15, [sp, 96]
    \pair x16, x17, [sp, 112]
    \pair x18, x3, [sp, 128]
.endm

    .text

function system_call
    mov x8, x0
    mov x0, x1
    mov x1, x2
    mov x2, x3
    mov x3, x4
    mov x4, x5
    mov x5, x6
    svc 0
    ret
end system_call

// Nobody uses the owner's half: no plain addition is safe from a signal here.
function count_one
1:  ldxr x1, [x0]
    add x1, x1, 1
    stxr w2, x1, [x0]
    cbnz w2, 1b
    ret
end count_one

// The entry point of a program. x0 is what the C library is to call at exit, before and after.
function enter_program
    .cfi_undefined x30
    bti c
    mov x1, sp
    bl start_program
    mov x16, x0
    mov x0, x1
    br x16
end enter_program

// Calls note() with x0 and x1, and changes only x0 to x3. The probe may be in a function that has
// its return address in x30 alone. That comes in x2 and is back in place before the return, which
// goes through x3, so that the function can be unwound from each instruction.
function enter_probe
    .cfi_return_column x3
    .cfi_register x3, x30
    .cfi_register x30, x2
    stp x2, x30, [sp, -144]!
    .cfi_def_cfa_offset 144
    .cfi_offset x30, -144
    .cfi_offset x3, -136
    mrs x3, nzcv
    scratch stp
    bl note
    scratch ldp
    msr nzcv, x3
    ldp x30, x3, [sp], 144
    .cfi_def_cfa_offset 0
    .cfi_same_value x30
    .cfi_same_value x3
    ret x3
end enter_probe

    .section .note.GNU-stack, "", %progbits
