// Programs that do more with addresses of code than call them, but none of which minds a move.
// There is one for each KIND, and `subject` is the function in question.
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#define APART __attribute__((noinline, used))

APART long before(long x)
{
    return x * 100003 + 1;
}

#if KIND <= 3 || KIND == 6
APART long subject(long x)
{
    return x * 100019 + 2;
}
#elif KIND == 4 // an interpreter that fills its table of handlers when it starts
struct {
    void *handler;
    const char *name;
} opcodes[5];

#define OPCODE(number, label) opcodes[number].handler = &&label, opcodes[number].name = #label

APART long interpret(void **code, long x) __asm__("subject");
APART long interpret(void **code, long x)
{
    if (!code) {
        OPCODE(0, stop), OPCODE(1, add), OPCODE(2, triple), OPCODE(3, negate), OPCODE(4, halve);
        return 0;
    }
    goto **code++;
add:
    x += 100000;
    goto **code++;
triple:
    x *= 3;
    goto **code++;
negate:
    x = -x;
    goto **code++;
halve:
    x /= 2;
    goto **code++;
stop:
    return x + (code[-1] == &&stop);
}
#else // a catch by __builtin_setjmp
static void *catcher[5];

APART void throw_if_odd(long x)
{
    if (x & 1)
        __builtin_longjmp(catcher, 1);
}

APART long subject(long x)
{
    if (__builtin_setjmp(catcher))
        return 100000;
    throw_if_odd(x);
    return 200000;
}
#endif

APART long after(long x)
{
    return x * 100043 + 3;
}

#if KIND == 1 // a JIT compiler writes calls
APART void put_call(unsigned char *at, uintptr_t callee)
{
    int32_t distance = (int32_t)(callee - (uintptr_t)(at + 5));
    at[0] = 0xe8;
    memcpy(at + 1, &distance, sizeof distance);
}

APART long use(long x)
{
    static unsigned char room[10], *volatile code = room;
    put_call(code, (uintptr_t)before);
    put_call(code + 5, (uintptr_t)after);
    return subject(x) + code[5];
}
#elif KIND == 2 // they are keys of a table that keeps small ones in an array
struct table {
    uint32_t size;
    long small[4], large;
} table = {4};

APART long *look_up(struct table *in, uintptr_t key)
{
    return key < in->size ? &in->small[key] : &in->large;
}

APART long use(long x)
{
    ++*look_up(&table, (uintptr_t)before);
    ++*look_up(&table, (uintptr_t)after);
    return subject(x) + table.large;
}
#elif KIND == 3 // it finds the mapping that holds its code
APART long use(long x)
{
    uintptr_t start, end;
    long found = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fscanf(maps, "%lx-%lx%*[^\n]", &start, &end) == 2)
        found += start <= (uintptr_t)subject && (uintptr_t)subject < end;
    fclose(maps);
    return subject(x) + found;
}
#elif KIND == 4
APART long use(long x)
{
    interpret(NULL, 0);
    void *volatile code[] = {opcodes[1].handler, opcodes[2].handler, opcodes[3].handler,
                             opcodes[4].handler, opcodes[0].handler};
    for (int i = 0; i < 5; i++)
        if (code[x] == opcodes[i].handler)
            puts(opcodes[i].name);
    return interpret((void **)code, x);
}
#elif KIND == 5
APART long use(long x)
{
    return subject(x) + subject(x + 1);
}
#else // it saves pointers as distances from a variable, as the dumps of Emacs do
static char basis;
static long (*volatile hooks[2])(long);
long saved[2];

APART void save(long *to, long (*hook)(long))
{
    *to = (long)((uintptr_t)hook - (uintptr_t)&basis);
}

APART long use(long x)
{
    hooks[0] = before;
    hooks[1] = after;
    for (int i = 0; i < 2; i++)
        save(&saved[i], hooks[i]);
    return subject(x) + ((long (*)(long))((uintptr_t)&basis + (uintptr_t)saved[x % 2]))(x);
}
#endif

int main(int argc, char **argv)
{
    printf("%ld\n", use(argc) + before(argc) + after(argc));
    return !argv;
}
