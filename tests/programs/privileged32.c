// What `recorded privileged word` checks, for i386 and Arm, without a C library.
enum { EXIT = 1, GETUID = 199, GETEUID = 201 };

static long call(long number, long argument)
{
#ifdef __arm__
    register long result __asm__("r0") = argument, r7 __asm__("r7") = number;
    __asm__ volatile("svc 0" : "+r"(result) : "r"(r7));
#else
    long result = number;
    __asm__ volatile("int $0x80" : "+a"(result) : "b"(argument));
#endif
    return result;
}

__attribute__((used)) static void check(char **stack)
{
    int is_whole = (long)stack[0] == 3 && *stack[3] == 'w' && stack[5];
    call(EXIT, call(GETUID, 0) == call(GETEUID, 0) || !is_whole);
}

#ifdef __arm__
__asm__(".globl _start; .type _start, %function; _start: mov r0, sp; b check");
#else
__asm__(".globl _start; _start: push %esp; call check");
#endif
