// The program that the seeds are made from: small, with a little of all that the parsers know. It
// includes no header, so that it compiles for any CPU.
extern "C" int puts(const char *text);

volatile unsigned sink;

static inline unsigned mix(unsigned value)
{
    return value & 1 ? value * 3 + sink : value / 2;
}

__attribute__((noinline)) static void check(unsigned value)
{
    if (value % 100003 == 0)
        throw 1;
}

__attribute__((noinline)) static unsigned step(unsigned value)
{
    switch (value % 7) {
    case 0:
        return mix(value + 1);
    case 1:
        return sink = value;
    case 2:
        check(value);
        return value + sink;
    case 3:
        return value ^ sink;
    case 4:
        return mix(mix(value));
    default:
        return value - 1;
    }
}

unsigned (*volatile hook)(unsigned) = step;

int main()
{
    for (unsigned i = 0; i < 10000000; i++) {
        try {
            sink = hook(i);
        } catch (int) {
            puts("caught");
        }
    }
}
