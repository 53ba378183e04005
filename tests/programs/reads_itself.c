// Programs that treat their own code as data, one for each KIND. Each prints what it has found.
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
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
#elif KIND == 7 || KIND == 21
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
#elif KIND >= 11
#define APART OPAQUE __attribute__((noipa))
struct range {
    struct range *next;
    const unsigned char *start, *end;
};
struct {
    char padding[200];
    struct range own, *list;
} state;

APART void fill(struct range *range)
{
    range->start = (void *)first;
    range->end = (void *)last;
}

APART struct range *make(const void *start, const void *end)
{
    struct range *range = malloc(sizeof *range);
    *range = (struct range){NULL, start, end};
    return range;
}

APART struct range *make_usual(void)
{
    return make(first, last);
}

APART void enlist(struct range *range)
{
    range->next = state.list;
    state.list = range;
}

APART uint64_t hash_list(const struct range *range)
{
    uint64_t sum = 0;
    for (; range; range = range->next)
        sum += hash(range->start, range->end);
    return sum;
}

APART uint64_t hash_copy(struct range range)
{
    return hash(range.start, range.end);
}

APART void prepare(void)
{
#if KIND == 11
    state.own.start = (void *)first;
    state.own.end = (void *)last;
#elif KIND == 12
    state.list = calloc(1, sizeof *state.list);
    fill(state.list);
#elif KIND == 13
    enlist(make_usual());
#endif
}
#endif

OPAQUE uint64_t inspect(void)
{
#if KIND == 1 // a hash of several functions
    return hash((const unsigned char *)first, (const unsigned char *)last);
#elif KIND == 2                // a copy that runs elsewhere
    void *page = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, middle, (char *)last - (char *)middle);
    mprotect(page, 4096, PROT_READ | PROT_EXEC);
    return ((step *)page)(7);
#elif KIND == 3                // a hook, through a variable
    unsigned char *code = (unsigned char *)hooked;
    mprotect((void *)((uintptr_t)code & -4096), 8192, PROT_READ | PROT_WRITE | PROT_EXEC);
    memcpy(code, "\x31\xc0\xc3", 3); // xor %eax, %eax; ret
    return 0;
#elif KIND == 4                // a look for breakpoints
    uint64_t traps = 0;
    for (int i = 0; i < 24; i++)
        traps = traps * 3 + ((volatile unsigned char *)middle)[i];
    return traps;
#elif KIND == 6                // hashes of the ranges in a table
    uint64_t sum = 0;
    for (int i = 0; i < range_count; i++)
        sum += hash(ranges[i].start, ranges[i].end);
    return sum;
#elif KIND == 7                // a hash of a range that was noted at the start
    return hash(range_start, range_end);
#elif KIND == 8                // a hash of what a function returns
    const unsigned char *code = code_of_middle();
    return hash(code, code + 24);
#elif KIND == 9                // a copy of a size that the compiler does not know
    static unsigned char copy[64];
    static volatile size_t size = 24;
    memcpy(copy, middle, size);
    return hash(copy, copy + size);
#elif KIND == 10               // a hash of a range whose size is an int
    int size = (char *)last - (char *)first;
    uint64_t sum = 0;
    for (int i = 0; i < size; i++)
        sum = sum * 31 + ((unsigned char *)first)[i];
    return sum;
#elif KIND == 11               // a hash of a range in a field of a variable
    prepare();
    return hash(state.own.start, state.own.end);
#elif KIND == 12 || KIND == 13 // of one on the heap
    prepare();
    return hash_list(state.list);
#elif KIND == 14               // of one on the stack, which another function fills
    struct range range = {0};
    fill(&range);
    return hash_list(&range);
#elif KIND == 15               // of one that is passed by value
    return hash_copy((struct range){NULL, (void *)first, (void *)last});
#elif KIND == 16               // of the rows of an array on the stack
    struct range rows[] = {{rows + 1, (void *)first, (void *)middle},
                           {NULL, (void *)middle, (void *)last}};
    return hash_list(rows);
#elif KIND == 17               // a hash of a fixed size, which runs on into the next function
    return hash((void *)first, (unsigned char *)first + 100);
#elif KIND == 18               // the same number of bytes, written out
    return fwrite(first, 1, 100, stdout);
#elif KIND == 19               // the same in a loop of its own
    uint64_t sum = 0;
    for (int i = 0; i < 100; i++)
        sum = sum * 31 + ((unsigned char *)first)[i];
    return sum;
#elif KIND == 20               // a hash of a function that is looked up by name
    const unsigned char *code = dlsym(dlopen(NULL, RTLD_NOW), "middle");
    return hash(code, code + 24);
#elif KIND == 21               // a hash of a range whose variables are named in many places
#define FIVE(statement) statement statement statement statement statement
    FIVE(FIVE(if (!range_start || !range_end) abort();))
    return hash(range_start, range_end);
#elif KIND == 22 // a look whether its caller lies between two functions
    const char *caller = __builtin_return_address(0);
    return caller >= (const char *)first && caller < (const char *)last;
#elif KIND == 23 // the same for the start of one
    return (uintptr_t)__builtin_return_address(0) - (uintptr_t)middle < 40;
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
