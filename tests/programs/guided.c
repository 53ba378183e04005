// A loop whose profile a compiler can use: a biased branch, an inlined callee, and an indirect call
// with one main target. The tests find lines by the words in their comments.
#include <stdio.h>
#include <stdlib.h>

typedef unsigned long step_fn(unsigned long);

static inline unsigned long scramble(unsigned long state)
{
    return state * 6364136223846793005U + 1442695040888963407U; // inlined
}

__attribute__((noinline)) unsigned long common(unsigned long state)
{
    return state ^ state >> 29;
}

__attribute__((noinline)) unsigned long seldom(unsigned long state)
{
    return state + 7;
}

step_fn *steps[] = {seldom, common, common, common, common, common, common, common};
volatile unsigned long sink;

__attribute__((noinline)) unsigned long work(unsigned long state, long rounds)
{
    for (long i = 0; i < rounds; i++) {
        state = scramble(state);
        if (state >> 62 == 0)
            sink = state; // quarter
        if (rounds == 1)
            puts("never");                     // cold
        state = steps[state >> 40 & 7](state); // indirect
    }
    return state;
}

int main(int count, char **words)
{
    printf("%lx\n", work(1, count > 1 ? strtol(words[1], NULL, 10) : 20000000));
    return 0;
}
