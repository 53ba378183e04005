// A little of everything that a report counts: loops, a jump table, virtual calls, tail calls,
// calls through the PLT, exceptions, atomics and inlining.
#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>

#define APART __attribute__((noinline))

namespace zoo
{

struct Animal {
    virtual int legs(int lost) const = 0;
};

template <int Count> struct Legged : Animal {
    int legs(int lost) const override
    {
        if (lost > Count)
            throw std::range_error("too few legs");
        return Count - lost;
    }
};

int feed(int portion);
int feed(const char *food);
int sound(int kind, int volume);
int paint(int seed);
int count_legs(const Animal *animal, int lost);
int census(const Animal *const *animals, int count);
long descendants(int age);

std::atomic<long> fed;

APART int feed(int portion)
{
    fed += portion;
    return portion;
}

APART int feed(const char *food)
{
    return food ? feed((int)strtol(food, nullptr, 10)) : 0;
}

APART int sound(int kind, int volume)
{
    switch (kind) {
    case 0:
        return feed(volume) + 1;
    case 1:
        return volume * 7;
    case 2:
        return puts("moo") - volume;
    case 3:
        return volume / 3;
    case 4:
        return feed("12") ^ volume;
    case 5:
        return volume << 4;
    default:
        return -1;
    }
}

static inline int stripe(int seed)
{
    return seed % 3 ? seed : feed(seed) + 2;
}

static inline int pattern(int seed)
{
    return stripe(seed) + 1;
}

APART int paint(int seed)
{
    return pattern(seed) * 5;
}

APART int count_legs(const Animal *animal, int lost)
{
    return animal->legs(lost);
}

APART int census(const Animal *const *animals, int count)
{
    int total = 0;
    for (int i = 0; i < count; i++)
        try {
            total +=
                animals[i]->legs(i) + count_legs(animals[0], i) + sound(i, total) + paint(total);
        } catch (const std::range_error &) {
            total--;
        }
    return total;
}

APART long descendants(int age)
{
    return age < 2 ? 1 : descendants(age - 1) ^ descendants(age - 2) * 3;
}

} // namespace zoo

int main(int argc, char **)
{
    zoo::Legged<2> hen;
    zoo::Legged<4> cow;
    const zoo::Animal *animals[] = {&hen, &cow, &cow, &hen};
    double weights[64];
    std::generate(weights, weights + 64, drand48);
    std::stable_sort(weights, weights + 64);
    std::sort(weights + argc, weights + 64);
    return zoo::census(animals, 3 + argc) + zoo::descendants(argc) > weights[argc];
}
