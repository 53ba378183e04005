// The start-up code that asks for huge pages. ../x86/advice.c says why it first reads a file.
#include "rewrite/aarch64/aarch64.h"

static const uint32_t advice[] = {
    0xd503245f, //    bti c
    0xa9be07e0, //    stp x0, x1, [sp, #-32]!
    0xf9000be2, //    str x2, [sp, #16]
    0xd14007ff, //    sub sp, sp, #4096
    0x92800c60, //    mov x0, #AT_FDCWD
    0x10000461, //    adr x1, path
    0xd2a00102, //    mov x2, #O_CLOEXEC
    0xd2800708, //    mov x8, #SYS_openat
    0xd4000001, //    svc #0
    0xaa0003e9, //    mov x9, x0
    0x910003e1, //    mov x1, sp
    0xd2820002, //    mov x2, #4096
    0xd28007e8, //    mov x8, #SYS_read
    0xd4000001, //    svc #0
    0xaa0003ea, //    mov x10, x0
    0xaa0903e0, //    mov x0, x9
    0xd2800728, //    mov x8, #SYS_close
    0xd4000001, //    svc #0
    0x5800028b, //    ldr x11, wanted
    0xf100054a, // 1: subs x10, x10, #1
    0x5400018d, //    b.le 3f
    0xf86a6be9, //    ldr x9, [sp, x10]
    0xeb0b013f, //    cmp x9, x11
    0x54ffff81, //    b.ne 1b
    0x100002a9, //    adr x9, ranges
    0x69400520, // 2: ldpsw x0, x1, [x9]
    0x8b090000, //    add x0, x0, x9
    0xd28001c2, //    mov x2, #MADV_HUGEPAGE
    0xd2801d28, //    mov x8, #SYS_madvise
    0xd4000001, //    svc #0
    0xb8408d20, //    ldr w0, [x9, #8]!
    0x35ffff40, //    cbnz w0, 2b
    0x914007ff, // 3: add sp, sp, #4096
    0xf9400be2, //    ldr x2, [sp, #16]
    0xa8c207e0, //    ldp x0, x1, [sp], #32
};

// After the code come three instructions that leave, the text that is wanted, the path, and for
// each range its distance and its size.
void hw_a64_put_advice(struct hw_buf *out, uint64_t address, const struct hw_range *ranges,
                       size_t count, uint64_t next)
{
    static const char texts[28] = "ccomp:\t0/proc/self/status";
    uint64_t base = address - out->size;
    uint8_t way_out[3 * A64_SIZE] = {0};
    struct a64_writer writer = {way_out, address + sizeof advice};
    if (next == 0) {
        a64_put(&writer, A64_RET);
    } else if (llabs((int64_t)(next - writer.address)) < a64_reach(A64_B)) {
        a64_put_transfer(&writer, A64_B, next);
    } else {
        a64_put_address(&writer, A64_IP0, next);
        a64_put(&writer, A64_BR | A64_IP0 << 5);
    }
    hw_buf_put(out, advice, sizeof advice);
    hw_buf_put(out, way_out, sizeof way_out);
    hw_buf_put(out, texts, sizeof texts);
    HW_EACH_OF (range, ranges, count) {
        hw_buf_integer(out, range->start - (base + out->size), 4);
        hw_buf_integer(out, range->end - range->start, 4);
    }
    hw_buf_integer(out, 0, 4);
}
