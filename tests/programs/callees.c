// What callers.c calls: small enough for the optimizer to inline, in part or whole.
#include <stdio.h>

#define CALLED __attribute__((noinline))

static inline long twice(const long *cell)
{
    return 2 * *(const volatile long *)cell;
}

CALLED long fetch(const long *cell, long factor)
{
    long doubled = twice(cell);
    return doubled * factor + cell[1];
}

CALLED long guarded(long n)
{
    if (__builtin_expect(n == 7, 0))
        return printf("rare\n") + n;
    return n * 5;
}

CALLED long on_stack(long a, long b, long c, long d, long e, long f, long unused)
{
    (void)unused;
    return a + b + c + d + e + f;
}

CALLED long usual(long n)
{
    return n ^ 0x55555;
}

CALLED long unusual(long n)
{
    return n + 0x33333;
}

long counter;

CALLED void tick(void)
{
    counter++;
}
