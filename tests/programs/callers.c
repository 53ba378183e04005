// Calls into callees.c, directly and through a pointer. With an argument, it crashes there.
long fetch(const long *cell, long factor), guarded(long n), usual(long n), unusual(long n);
long on_stack(long a, long b, long c, long d, long e, long f, long unused);
void tick(void);

static long cells[2] = {3, 4};
long *volatile cell = cells;
long (*callback)(long) = usual;

__attribute__((noinline)) long work(long round)
{
    long sum = fetch(cell, round);
    sum += guarded(round);
    tick();
    sum += on_stack(1, 2, 3, 4, 5, round, sum);
    sum += callback(round);
    return sum + round;
}

int main(int argc, char **argv)
{
    __asm__ volatile(".fill 5000, 8, 0x841f0f"); // nops: a small program keeps its calls
    for (long round = 0; round < 40; round++) {
        callback = (long (*[])(long)){usual, unusual}[round % 16 == 9];
        cell = (long *[]){cells, 0}[(argc > 1) & (round == 13)];
        cells[1] = work(round) % 9;
    }
    return !argv;
}
