// Makes a compiler use many kinds of operands: jump tables, exceptions, virtual calls, thread-local
// and weak data, atomics, floating point and vectors. It is compiled and hashed, never run.
#include <cstdio>

extern "C" int optional_hook() __attribute__((weak));
extern thread_local int foreign_depth __attribute__((weak));
thread_local long calls;
static double weights[64];
long histogram[256];

struct Shape {
    virtual ~Shape() = default;
    virtual double area(double scale) const = 0;
};

struct Circle : Shape {
    double area(double scale) const override
    {
        if (scale < 0)
            throw scale;
        return 3.14159 * scale * scale;
    }
};

__attribute__((noinline)) static long step(int operation, long a, long b)
{
    switch (operation) {
    case 0:
        return a + histogram[b & 255];
    case 1:
        return a / b;
    case 2:
        return __atomic_fetch_add(&histogram[3], a, __ATOMIC_SEQ_CST);
    case 3:
        return a << b | 0x0f0f0f0f0f0f0f0f;
    case 4:
        return std::printf("%ld\n", a);
    case 5:
        return (long)((long double)a * b / 3);
    case 6:
        return optional_hook ? optional_hook() : foreign_depth;
    default:
        return ++calls;
    }
}

__attribute__((noinline)) double measure(const Shape &shape, int (*report)(const char *),
                                         int count);

double measure(const Shape &shape, int (*report)(const char *), int count)
{
    for (double &weight : weights)
        weight = weight * 0.5 + count;
    try {
        return shape.area(weights[count & 63]);
    } catch (double) {
        return report("negative");
    }
}

int main(int argc, char **argv)
{
    long total = 0;
    for (int i = 0; i < argc; i++)
        total += step(argv[i][0], total, i) + (long)measure(Circle(), std::puts, i);
    return (int)total;
}
