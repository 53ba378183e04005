// Hot code to stop in, and to crash in: with inlining, a tail call and an array of variable length.
#include <stdio.h>
#include <stdlib.h>

#ifdef __clang__
#define OPAQUE __attribute__((noinline))
#else
#define OPAQUE __attribute__((noipa))
#endif

struct point {
    long x, y;
};

static long total = 42;
static long *volatile target = &total;

static inline long weigh(const struct point *point, long factor)
{
    long product = point->x * factor; // in_inlined
    *target += product;
    return product + point->y;
}

OPAQUE static long step(struct point *point, int round, double scale)
{
    long sum = 0;
    for (int i = 0; i < round % 5 + 3; i++) { // loop_head
        long weight = weigh(point, i + round);
        sum += weight * (long)scale; // loop_body
    }
    if (round == 7) {
        int rare = round * 2;
        sum += printf("rare %d\n", rare); // cold_line
    }
    return sum;
}

OPAQUE long by_tail_call(struct point *point, int round)
{
    return step(point, round, 2.5);
}

OPAQUE static long with_array(int size, int round)
{
    struct point points[size];
    for (int i = 0; i < size; i++)
        points[i] = (struct point){i + 1, round};
    long result = by_tail_call(&points[size - 1], round);
    return result + points[0].y; // after_call
}

// Its first instruction is long enough to become the jump to its copy.
OPAQUE long scaled(long factor)
{
    return total * factor;
}

static long (*volatile by_pointer)(int, int) = with_array;
static long (*volatile scaled_by_pointer)(long) = scaled;

int main(int argc, char **argv)
{
    long sum = 0;
    for (int round = 0; round < 20; round++) {
        if (argc > 1 && round == atoi(argv[1]))
            target = NULL;
        sum += round % 2 ? with_array(3, round) : by_pointer(3, round);
        sum += round % 4 ? scaled_by_pointer(round) : scaled(round);
    }
    printf("%ld\n", sum);
}
