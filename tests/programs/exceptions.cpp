// Exceptions of every kind that a table can describe. Build it as C++14, which has throw(). It
// needs few headers, so that it compiles quickly.
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <pthread.h>
#include <unistd.h>

#define APART __attribute__((noinline))

static unsigned trail;

struct Guard {
    unsigned id;
    APART ~Guard()
    {
        trail = trail * 31 + id;
    }
};

struct Base {
    virtual ~Base() = default;
    virtual unsigned code() const
    {
        return trail % 5;
    }
    APART unsigned plain() const
    {
        return trail % 7 + code();
    }
};

struct Derived : Base {
    unsigned code() const override
    {
        return trail & 1 ? 40 : 41;
    }
};

// The last arguments are pushed, and a landing pad needs them popped.
APART static unsigned fail(unsigned kind, long a, long b, long c, long d, long e, long f, long g)
{
    Guard guard{kind};
    switch (kind % 7) {
    case 0:
        throw static_cast<int>(a + g);
    case 1:
        throw Derived();
    case 2:
        throw "text";
    case 3:
        throw 2.5;
    case 4:
        return b * c + f;
    default:
        return d - e;
    }
}

APART static unsigned rethrows(unsigned kind)
{
    Guard outer{100};
    try {
        Guard inner{200};
        return fail(kind, 1, 2, 3, 4, 5, trail, kind) + fail(kind + 1, 7, 6, 5, 4, 3, kind, trail);
    } catch (const char *text) {
        return static_cast<unsigned char>(text[0]);
    } catch (double) {
        trail++;
        throw;
    }
}

APART static unsigned specified(unsigned kind) throw(int, Base)
{
    return rethrows(kind) + 1;
}

APART static unsigned catches(unsigned kind)
{
    try {
        return kind & 8 ? specified(kind) : rethrows(kind);
    } catch (int number) {
        return static_cast<unsigned>(number);
    } catch (const Base &error) { // a member pointer tells a virtual function by its lowest bit
        unsigned (Base::*volatile member)() const = kind & 1 ? &Base::code : &Base::plain;
        return (error.*member)() + (member == &Base::plain);
    } catch (...) {
        return 999;
    }
}

static void *waits(void *)
{
    Guard guard{12345};
    for (;;)
        pause();
}

APART static void promises(unsigned kind) noexcept
{
    trail += rethrows(kind);
}

int main()
{
#ifdef __GLIBCXX__ // glibc cancels through libgcc's unwinder, which libc++ does not use
    pthread_t thread;
    pthread_create(&thread, nullptr, waits, nullptr);
    pthread_cancel(thread);
    pthread_join(thread, nullptr);
#endif
    std::set_unexpected([] { throw 77; });
    for (unsigned kind = 0; kind < 60; kind++)
        std::printf("%u %u\n", catches(kind), trail);
    std::set_terminate([] {
        std::puts("terminated");
        std::exit(0);
    });
    promises(trail * 0);
    return 1;
}
