// The start-up code that asks for huge pages.
//
// A seccomp filter may kill a process for a system call that it has never made before. So this asks
// only if the kernel says that there is no filter, and learns that by the calls with which the
// dynamic linker has just read the libraries.
#include "rewrite/x86/x86.h"

// clang-format off
static const uint8_t advice[] = {
    0xf3, 0x0f, 0x1e, 0xfa,                   //    endbr64
    0x57, 0x56, 0x52,                         //    push %rdi; push %rsi; push %rdx
    0x48, 0x81, 0xec, 0x00, 0x10, 0x00, 0x00, //    sub $4096, %rsp
    0xbf, 0x9c, 0xff, 0xff, 0xff,             //    mov $AT_FDCWD, %edi
    0x48, 0x8d, 0x35, 0x70, 0x00, 0x00, 0x00, //    lea path(%rip), %rsi
    0xba, 0x00, 0x00, 0x08, 0x00,             //    mov $O_CLOEXEC, %edx
    0xb8, 0x01, 0x01, 0x00, 0x00, 0x0f, 0x05, //    mov $SYS_openat, %eax; syscall
    0x89, 0xc7, 0x48, 0x89, 0xe6,             //    mov %eax, %edi; mov %rsp, %rsi
    0xba, 0x00, 0x10, 0x00, 0x00,             //    mov $4096, %edx
    0x31, 0xc0, 0x0f, 0x05,                   //    mov $SYS_read, %eax; syscall
    0x48, 0x89, 0xc2,                         //    mov %rax, %rdx
    0xb8, 0x03, 0x00, 0x00, 0x00, 0x0f, 0x05, //    mov $SYS_close, %eax; syscall
    0x48, 0xb8, 'c', 'c', 'o', 'm', 'p', ':', '\t', '0', // movabs $..., %rax
    0x48, 0xff, 0xca, 0x7e, 0x2e,             // 1: dec %rdx; jle 3f
    0x48, 0x39, 0x44, 0x14, 0xf8, 0x75, 0xf4, //    cmp %rax, -8(%rsp,%rdx); jne 1b
    0x4c, 0x8d, 0x05, 0x41, 0x00, 0x00, 0x00, //    lea ranges(%rip), %r8
    0x49, 0x63, 0x38, 0x4c, 0x01, 0xc7,       // 2: movslq (%r8), %rdi; add %r8, %rdi
    0x41, 0x8b, 0x70, 0x04,                   //    mov 4(%r8), %esi
    0xba, 0x0e, 0x00, 0x00, 0x00,             //    mov $MADV_HUGEPAGE, %edx
    0xb8, 0x1c, 0x00, 0x00, 0x00, 0x0f, 0x05, //    mov $SYS_madvise, %eax; syscall
    0x49, 0x83, 0xc0, 0x08,                   //    add $8, %r8
    0x41, 0x83, 0x38, 0x00, 0x75, 0xe0,       //    cmpl $0, (%r8); jne 2b
    0x48, 0x81, 0xc4, 0x00, 0x10, 0x00, 0x00, // 3: add $4096, %rsp
    0x5a, 0x5e, 0x5f,                         //    pop %rdx; pop %rsi; pop %rdi
};
// clang-format on

// After the code come a jump or a return, the path, and for each range its distance and its size.
void hw_x86_put_advice(struct hw_buf *out, uint64_t address, const struct hw_range *ranges,
                       size_t count, uint64_t next)
{
    static const char path[] = "/proc/self/status";
    uint64_t base = address - out->size;
    hw_buf_put(out, advice, sizeof advice);
    hw_buf_integer(out, next ? 0xe9 : 0xc3, 1);
    hw_buf_integer(out, next ? next - (base + out->size + 4) : 0, 4);
    hw_buf_put(out, path, sizeof path);
    HW_EACH_OF (range, ranges, count) {
        hw_buf_integer(out, range->start - (base + out->size), 4);
        hw_buf_integer(out, range->end - range->start, 4);
    }
    hw_buf_integer(out, 0, 4);
}
