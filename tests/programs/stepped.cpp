// Control flow of many kinds, in the functions whose names start with `subject_`. With an argument,
// the CPU stops after each instruction, and the program prints how often each followed which.
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <ucontext.h>

#define SUBJECT extern "C" __attribute__((noinline))

volatile long sink;
static std::jmp_buf escape;

SUBJECT void subject_empty()
{
    asm("");
}
SUBJECT long subject_twice(long n)
{
    return 2 * n;
}
SUBJECT long subject_fib(long n)
{
    return n < 2 ? n : subject_fib(n - 1) + subject_fib(n - 2);
}
SUBJECT long subject_short_start(long n)
{
    return n ? subject_twice(n) : 0;
}
SUBJECT long subject_tail(long (*function)(long), long n)
{
    return function(n);
}
SUBJECT int subject_compare(const void *a, const void *b)
{
    return *(int *)a - *(int *)b;
}

SUBJECT void subject_three_ways(long a, long b)
{
    if (a == b)
        sink = 1;
    else if (a < b)
        subject_empty();
}

SUBJECT void subject_switch(int n)
{
    switch (n) {
    case 0:
        sink = sink + 3;
        break;
    case 1:
        sink = sink * 5;
        [[fallthrough]];
    case 2:
        subject_empty();
        break;
    case 3:
        return;
    case 4:
        sink = subject_twice(n);
        break;
    case 6:
        sink = sink ^ 9;
        break;
    default:
        sink = 0;
    }
    sink = sink + 1;
}

SUBJECT long subject_interpret(const char *code)
{
    static const void *const labels[] = {&&stop, &&add, &&twice, &&negate, &&halve};
    long value = 0;
    goto *labels[+*code++];
add:
    value++;
    goto *labels[+*code++];
twice:
    value = subject_twice(value);
    goto *labels[+*code++];
negate:
    value = -value;
    goto *labels[+*code++];
halve:
    value /= 2;
    goto *labels[+*code++];
stop:
    return value;
}

SUBJECT void subject_leave(int n)
{
    if (n == 7)
        throw n;
    if (n % 5 == 4)
        std::longjmp(escape, 1);
}

SUBJECT void subject_catch(int n)
{
    try {
        subject_leave(n);
        sink = sink + 1;
    } catch (int caught) {
        sink = caught;
    }
}

SUBJECT void subject_round(int n)
{
    static long (*volatile const functions[])(long) = {subject_twice, subject_fib,
                                                       subject_short_start, labs};
    int numbers[] = {n, 3, 9, 1};
    sink = functions[n % 4](n % 7) + subject_tail(functions[n % 3], n % 2);
    subject_three_ways(n % 4, 2);
    subject_switch(n % 9);
    sink = subject_interpret("\1\1\2\3\1\4\2\2" + n % 8);
    std::qsort(numbers, 4, sizeof *numbers, subject_compare);
    if (!setjmp(escape))
        subject_catch(n);
}

static struct Step {
    long from, to, count;
} steps[1 << 16];

static void on_step(int, siginfo_t *, void *context)
{
    static long from;
    long to = ((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
    unsigned short slot = from * 31 + to;
    while (steps[slot].count && (steps[slot].from != from || steps[slot].to != to))
        slot++;
    steps[slot] = {from, to, steps[slot].count + 1};
    from = to;
}

int main(int argc, char **)
{
    struct sigaction action = {};
    action.sa_sigaction = on_step;
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGTRAP, &action, nullptr);
    try { // the first one is slow
        throw argc;
    } catch (int) {
    }
    if (argc > 1)
        asm volatile("pushf; orl $0x100, (%%rsp); popf" ::: "memory");
    for (int n = 0; n < 12; n++)
        subject_round(n);
    asm volatile("pushf; andl $~0x100, (%%rsp); popf" ::: "memory");
    for (Step step : steps)
        if (step.count)
            std::printf("%ld %ld %ld\n", step.from - (long)&sink, step.to - (long)&sink,
                        step.count);
}
