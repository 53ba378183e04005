// Programs that treat their own code as data, one for each KIND. Each prints what it has found.
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#define OPAQUE __attribute__((noinline, used))
#define STEP(name, factor)                                                                         \
    OPAQUE uint64_t name(uint64_t x)                                                               \
    {                                                                                              \
        return (x ^ x >> 29) * (factor) + 100000;                                                  \
    }

typedef uint64_t step(uint64_t);
extern const unsigned char etext[];

STEP(bystander, 100003)
STEP(first, 100019)
STEP(middle, 100043)
STEP(last, 100049)

OPAQUE uint64_t hash(const unsigned char *start, const unsigned char *end)
{
    uint64_t sum = 0;
    while (start != end)
        sum = sum * 31 + *start++;
    return sum;
}

step *hooked = middle;

#if KIND == 6
struct range {
    const char *name;
    const void *start, *end;
} ranges[] = {{"one", first, middle}, {"two", middle, last}};
int range_count = 2;
#elif KIND == 7
static const void *volatile range_start, *volatile range_end;

__attribute__((constructor)) static void remember(void)
{
    range_start = first;
    range_end = last;
}
#elif KIND == 8
__attribute__((noipa)) static const void *code_of_middle(void)
{
    return middle;
}
#endif

OPAQUE uint64_t inspect(void)
{
#if KIND == 1 // a hash of several functions
    return hash((const unsigned char *)first, (const unsigned char *)last);
#elif KIND == 2  // a copy that runs elsewhere
    void *page = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, middle, (char *)last - (char *)middle);
    mprotect(page, 4096, PROT_READ | PROT_EXEC);
    return ((step *)page)(7);
#elif KIND == 3  // a hook, through a variable
    unsigned char *code = (unsigned char *)hooked;
    mprotect((void *)((uintptr_t)code & -4096), 8192, PROT_READ | PROT_WRITE | PROT_EXEC);
    memcpy(code, "\x31\xc0\xc3", 3); // xor %eax, %eax; ret
    return 0;
#elif KIND == 4  // a look for breakpoints
    uint64_t traps = 0;
    for (int i = 0; i < 24; i++)
        traps = traps * 3 + ((volatile unsigned char *)middle)[i];
    return traps;
#elif KIND == 6  // hashes of the ranges in a table
    uint64_t sum = 0;
    for (int i = 0; i < range_count; i++)
        sum += hash(ranges[i].start, ranges[i].end);
    return sum;
#elif KIND == 7  // a hash of a range that was noted at the start
    return hash(range_start, range_end);
#elif KIND == 8  // a hash of what a function returns
    const unsigned char *code = code_of_middle();
    return hash(code, code + 24);
#elif KIND == 9  // a copy of a size that the compiler does not know
    static unsigned char copy[64];
    static volatile size_t size = 24;
    memcpy(copy, middle, size);
    return hash(copy, copy + size);
#elif KIND == 10 // a hash of a range whose size is an int
    int size = (char *)last - (char *)first;
    uint64_t sum = 0;
    for (int i = 0; i < size; i++)
        sum = sum * 31 + ((unsigned char *)first)[i];
    return sum;
#else            // a hash of all code
    return hash((const unsigned char *)bystander, etext);
#endif
}

int main(int argc, char **argv)
{
    uint64_t found = inspect();
    printf("%lx %lx\n", found, first(argc) + middle(argc) + last(argc) + bystander(argc));
    return !argv;
}
