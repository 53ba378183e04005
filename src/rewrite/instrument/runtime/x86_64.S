// All that the run-time part knows of x86-64.

.macro function name
    .globl \name
    .hidden \name
    .type \name, @function
\name:
    .cfi_startproc
.endm

.macro end name
    .cfi_endproc
    .size \name, . - \name
.endm

.macro save registers:vararg
    .irp register, \registers
    push %\register
    .cfi_adjust_cfa_offset 8
    .endr
.endm

.macro restore registers:vararg
    .irp register, \registers
    pop %\register
    .cfi_adjust_cfa_offset -8
    .endr
.endm

    .text

function system_call
    mov %rdi, %rax
    mov %rsi, %rdi
    mov %rdx, %rsi
    mov %rcx, %rdx
    mov %r8, %r10
    mov %r9, %r8
    mov 8(%rsp), %r9
    syscall
    ret
end system_call

function count_one
    cmp %rsp, (%rsi)
    jno 1f
    incq 8(%rdi)
    ret
1:  lock incq (%rdi)
    ret
end count_one

// The entry point of a program. %rdx is what the C library is to call at exit, before and after.
function enter_program
    .cfi_undefined %rip
    endbr64
    mov %rdx, %rdi
    mov %rsp, %rsi
    call start_program
    jmp *%rax
end enter_program

// Calls note() with the site and the value that a probe has pushed, and changes no register or
// flag. The C code uses no vector registers, and so needs no alignment.
function enter_probe
    save rax
    lahf
    seto %al
    save rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11
    mov 88(%rsp), %edi
    mov 96(%rsp), %rsi
    call note
    restore r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax
    add $127, %al
    sahf
    restore rax
    ret
end enter_probe

    .section .note.GNU-stack, "", @progbits
