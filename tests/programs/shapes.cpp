// Every shape of control flow that compilers make: switches, computed goto, virtual and tail calls,
// exceptions, cold paths, and inlining several levels deep.
#include <cstdio>
#include <cstdlib>
#include <map>
#include <stdexcept>
#include <string>

#define OUTLINED __attribute__((noinline))

namespace
{
struct Step {
    virtual ~Step() = default;
    virtual long apply(long value) const = 0;
};

struct Halve : Step {
    long apply(long value) const override
    {
        return value % 2 ? 3 * value + 1 : value / 2;
    }
};

struct Check : Step {
    long apply(long value) const override
    {
        if (value % 101 == 0)
            throw std::domain_error("multiple of " + std::to_string(value));
        return value + 7;
    }
};

inline long clamp(long value)
{
    return value > 100000 ? value % 977 : value;
}

inline long mix(long a, long b)
{
    return clamp(a * 31) + clamp(b + a);
}
} // namespace

extern "C" OUTLINED long choose(int kind, long value)
{
    switch (kind) {
    case 0:
        return value + 11;
    case 1:
        return mix(value, 5);
    case 2:
        return value / 3;
    case 3:
        return value ^ 0x77;
    case 4:
        return std::labs(value - 900);
    case 5:
        return value * value % 1009;
    case 9:
        std::abort();
    default:
        return value;
    }
}

extern "C" OUTLINED long interpret(const char *program, long value)
{
    static const void *const operations[] = {&&stop, &&add, &&twice};
    goto *operations[*program++ - '0'];
add:
    value += 3;
    goto *operations[*program++ - '0'];
twice:
    value = clamp(2 * value);
    goto *operations[*program++ - '0'];
stop:
    return value % 2 ? choose(1, value) : value;
}

extern "C" OUTLINED long guarded(const Step &step, long value)
{
    try {
        return step.apply(value);
    } catch (const std::domain_error &error) {
        return static_cast<long>(std::string(error.what()).size());
    }
}

int main(int argc, char **argv)
{
    const Halve halve;
    const Check check;
    const Step *steps[] = {&halve, &check};
    std::map<long, int> seen;
    long value = 27;
    for (long left = argc > 1 ? std::strtol(argv[1], nullptr, 10) : 2000; left > 0; left--) {
        value = guarded(*steps[left % 2], mix(value, left));
        value = interpret(left % 3 ? "1210" : "20", choose(static_cast<int>(left % 7), value));
        seen[value % 64]++;
    }
    std::printf("%ld %zu\n", value, seen.size());
}
