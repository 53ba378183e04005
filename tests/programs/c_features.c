// What a rewriter can break in a C program. It prints the same whatever its layout and address.
#define _GNU_SOURCE
#include <execinfo.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <unwind.h>

#define APART __attribute__((noinline))

static volatile unsigned sink;

APART __attribute__((cold)) static void rarely(unsigned value)
{
    sink += value;
}

// The calls of a cold function make GCC put some cases in a .cold fragment.
APART unsigned dense_switch(unsigned kind, unsigned x)
{
    switch (kind % 11) {
    case 0:
        return x * 3;
    case 1:
        x ^= 0x5a5a;
        __attribute__((fallthrough));
    case 2:
        return x / 7;
    case 3:
        rarely(x);
        x += sink;
        break;
    case 4:
        x = x << 3 | 1;
        break;
    case 6:
        rarely(1);
        return dense_switch(x, x >> 1 | 1) % 1000 + 1;
    case 7:
        x -= 1000;
        break;
    case 9:
        x %= 13;
        break;
    default:
        return ~x;
    }
    return x + kind;
}

APART unsigned goto_table(const unsigned char *code, unsigned x)
{
    static const void *const labels[] = {&&stop, &&add, &&triple, &&mix};
    goto *labels[*code++];
add:
    x += 12345;
    goto *labels[*code++];
triple:
    x *= 3;
    goto *labels[*code++];
mix:
    x ^= x >> 3;
    goto *labels[*code++];
stop:
    return x;
}

APART unsigned goto_distances(const unsigned char *code, unsigned x)
{
    static const int distances[] = {0, &&add - &&stop, &&triple - &&stop, &&mix - &&stop};
    goto *(&&stop + distances[*code++]);
add:
    x += 54321;
    goto *(&&stop + distances[*code++]);
triple:
    x *= 3;
    goto *(&&stop + distances[*code++]);
mix:
    x ^= x >> 5;
    goto *(&&stop + distances[*code++]);
stop:
    return x;
}

// A label from a table has to stay equal to the same label from an instruction.
APART unsigned goto_compared(unsigned which)
{
    static void *volatile labels[] = {&&one, &&two};
    unsigned same = labels[which & 1] == &&two;
    goto *labels[which & 1];
one:
    return same + 10;
two:
    return same * sink + 20;
}

APART static unsigned twice(unsigned x)
{
    return x > 100000 ? x * 2 + sink : x + sink;
}

APART unsigned thrice(unsigned x)
{
    return x & 1 ? x * 3 + sink : x - sink;
}

typedef unsigned operation(unsigned);
static operation *volatile operations[] = {twice, thrice};
static volatile struct __attribute__((packed)) {
    char tag;
    operation *run;
} misaligned = {1, twice};

APART static unsigned identify(operation *run)
{
    return (run == twice) + 2 * (run == thrice) + 4 * (run == misaligned.run);
}

#ifdef __code_model_large__ // in which the linker cannot do it
#define picked thrice
#else
static operation *pick(void)
{
    return thrice;
}
unsigned picked(unsigned) __attribute__((ifunc("pick")));
#endif

static _Thread_local unsigned per_thread = 7;
static jmp_buf escape;

APART static void descend(unsigned depth)
{
    if (depth == 0)
        longjmp(escape, 1);
    per_thread += depth;
    if (depth < 1000)
        descend(depth - 1);
    sink++;
}

APART static unsigned jumps_back(unsigned depth)
{
    if (setjmp(escape) == 0)
        descend(depth);
    return per_thread;
}

APART static int frames_below(int depth)
{
    void *frames[64];
    int count = depth ? frames_below(depth - 1) : backtrace(frames, 64);
    sink += 0;
    return count;
}

// Variable arguments, and a frame that is realigned and has a variable size.
APART static unsigned odd_frame(unsigned count, ...)
{
    _Alignas(64) volatile unsigned aligned = count;
    volatile unsigned *copy = __builtin_alloca(count * sizeof *copy);
    va_list arguments;
    va_start(arguments, count);
    for (unsigned i = 0; i < count; i++)
        copy[i] = dense_switch(i, va_arg(arguments, unsigned));
    va_end(arguments);
    return copy[count / 2] + aligned + (unsigned)frames_below(1);
}

static void clean_up(void *name)
{
    printf("cleaned up %s after %u\n", (const char *)name, per_thread);
}

static void *waits(void *unused)
{
    pthread_cleanup_push(clean_up, "a cancelled thread");
    for (per_thread++;;)
        pause();
    pthread_cleanup_pop(0);
    return unused;
}

static int compare(const void *a, const void *b)
{
    return (*(const unsigned *)a > *(const unsigned *)b) -
           (*(const unsigned *)a < *(const unsigned *)b);
}

APART unsigned work(unsigned rounds)
{
    static const unsigned char code[] = {1, 2, 3, 3, 2, 1, 1, 3, 0};
    unsigned x = 1;
    for (unsigned i = 0; i < rounds; i++) {
        x += dense_switch(i, x) + goto_table(code + i % 8, x) + goto_distances(code + i % 7, x);
        x += goto_compared(i) + operations[i & 1](x) + identify(operations[i & 1]);
    }
    return x;
}

#ifdef __x86_64__
// With the trap flag set, a signal follows every instruction, and each must unwind to the same
// frame.
// Standard error gets the offset of each, which makes an exact profile.
extern const char __ehdr_start[] __attribute__((visibility("hidden")));
static volatile unsigned long outer_frame, is_stepping, steps, lost_steps;

static _Unwind_Reason_Code find_outer(struct _Unwind_Context *context, void *found)
{
    *(int *)found |= _Unwind_GetCFA(context) == outer_frame;
    return _URC_NO_REASON;
}

static void on_step(int number, __attribute__((unused)) siginfo_t *info, void *context)
{
    int found = 0;
    _Unwind_Backtrace(find_outer, &found);
    steps += number == SIGTRAP;
    lost_steps += !found;
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    registers[REG_EFL] = is_stepping ? registers[REG_EFL] | 0x100 : registers[REG_EFL] & ~0x100;
    dprintf(STDERR_FILENO, "%llx\n", registers[REG_RIP] - (greg_t)__ehdr_start);
}

APART static void step_through(void)
{
    outer_frame = (unsigned long)__builtin_dwarf_cfa();
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_step, .sa_flags = SA_SIGINFO}, NULL);
    is_stepping = 1;
    __asm__ volatile("int3");
    sink += work(22);
    is_stepping = 0;
    printf("stepped: %d; lost: %lu\n", steps > 300, lost_steps);
}
#else
static void step_through(void)
{
}
#endif

int main(int argc, char **argv)
{
    printf("work: %u\n", work(argc > 1 ? (unsigned)strtoul(argv[1], NULL, 10) : 500));
    printf("ifunc: %u; setjmp: %u\n", picked(5), jumps_back(9));
    printf("frames: %d\n", frames_below(6) - frames_below(0));
    printf("odd frame: %u\n", odd_frame(7, 1, 2, 3, 4, 5, 6, 7));
    unsigned numbers[] = {5, 3, 9, 1};
    qsort(numbers, 4, sizeof *numbers, compare);
    printf("sorted: %u %u %.3f\n", numbers[0], numbers[3], strtod("2.5e1", NULL));

    pthread_t thread;
    void *result;
    pthread_create(&thread, NULL, waits, NULL);
    pthread_cancel(thread);
    pthread_join(thread, &result);
    printf("cancelled: %d\n", result == PTHREAD_CANCELED);
    if (argc == 1)
        step_through();
    return 0;
}
