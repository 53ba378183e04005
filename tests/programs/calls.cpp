// Calls that can be inlined or promoted, and some that must not be. With an argument, they take
// the ways that a run without one never does.
#include <cstdio>
#include <execinfo.h>

#define CALLED extern "C" __attribute__((noipa))

static int frames;
static unsigned table[64];

CALLED unsigned slow(unsigned n)
{
    void *stack[16];
    frames = backtrace(stack, 16);
    if (n % 2)
        throw n;
    return n / 3;
}

CALLED unsigned straight(unsigned n)
{
    return table[n % 64] += n;
}

CALLED unsigned looping(unsigned n)
{
    while (n % 4 == 0 && n)
        n = n / 4 + table[n % 64] % 2;
    return n;
}

CALLED unsigned fast_path(unsigned n, bool rare)
{
    return __builtin_expect(rare, 0) ? slow(n) + 1 : n * 5;
}

CALLED unsigned tail(unsigned n)
{
    return straight(n + 1);
}

CALLED unsigned framed(unsigned n)
{
    volatile unsigned local = n;
    return local + 1;
}

CALLED void hook()
{
}

CALLED unsigned usual(unsigned n)
{
    return n ^ 0x55555;
}

CALLED unsigned unusual(unsigned n)
{
    return n + 0x33333;
}

unsigned (*callback)(unsigned) = usual;

CALLED unsigned work(unsigned n, bool rare, unsigned (**slot)(unsigned))
{
    hook();
    n = framed(tail(looping(straight(n))));
    n = callback(n) + (*slot)(n);
    try {
        return fast_path(n, rare) + 1;
    } catch (unsigned thrown) {
        return thrown + 7;
    }
}

int main(int argc, char **)
{
    asm volatile(".fill 5000, 8, 0x841f0f"); // nops: a small program keeps its calls
    unsigned sum = 0, (*slot)(unsigned) = usual;
    for (unsigned i = 0; i < 30; i++) {
        if (argc > 1)
            (i % 3 ? slot : callback) = i % 2 ? unusual : usual;
        sum = callback(work(sum + i, argc > 1 && i % 5 == 0, &slot));
    }
    printf("%u, %d frames\n", sum, frames);
}
