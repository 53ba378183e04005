// Runs single AArch64 instructions from given states. A return from a signal handler sets every
// register, and the signal of the next undefined instruction, or of a fault, gives them back.
//
// The argument is the descriptor of a batch. A byte on standard input, a socket, starts a batch,
// and one in reply says that the program is ready for the next.
#include "../unit/a64_batch.h"

#include <signal.h>

static struct batch *batch;
static unsigned started;

static void *find_record(mcontext_t *context, uint32_t magic)
{
    struct _aarch64_ctx *record = (void *)context->__reserved;
    for (; record->magic != magic; record = (void *)((char *)record + record->size))
        assert(record->size);
    return record;
}

static void copy(void *in_context, void *in_cpu, size_t size, bool is_saved)
{
    memcpy(is_saved ? in_cpu : in_context, is_saved ? in_context : in_cpu, size);
}

static void copy_state(mcontext_t *context, struct hw_a64_cpu *cpu, bool is_saved)
{
    struct fpsimd_context *simd = find_record(context, FPSIMD_MAGIC);
    struct sve_context *sve = find_record(context, SVE_MAGIC);
    unsigned quads = sve->vl / 16;
    copy(context->regs, cpu->x, sizeof context->regs, is_saved);
    copy(&context->sp, &cpu->x[HW_A64_SP], 8, is_saved);
    copy(&context->pc, &cpu->pc, 8, is_saved);
    copy(&simd->fpcr, &cpu->fpcr, 4, is_saved);
    for (unsigned i = 0; i < 32; i++) {
        copy(&simd->vregs[i], cpu->vectors[i].bytes, 16, is_saved);
        copy((char *)sve + SVE_SIG_ZREG_OFFSET(quads, i), cpu->vectors[i].bytes, sve->vl, is_saved);
    }
    for (unsigned i = 0; i < 16; i++)
        copy((char *)sve + SVE_SIG_PREG_OFFSET(quads, i), &cpu->predicates[i], 2 * quads, is_saved);
    if (is_saved)
        cpu->flags = context->pstate >> 28 & 15;
    else
        context->pstate = (uint64_t)cpu->flags << 28;
}

static void await_batch(void)
{
    char byte = 0;
    if (write(STDIN_FILENO, &byte, 1) != 1 || read(STDIN_FILENO, &byte, 1) != 1)
        _exit(0);
    memcpy((void *)CODE, batch->code, sizeof batch->code);
    __builtin___clear_cache((char *)CODE, (char *)CODE + sizeof batch->code);
    started = 0;
    alarm(100); // should a trial never end
}

static void step(int signal_number, HW_UNUSED siginfo_t *info, void *argument)
{
    mcontext_t *context = &((ucontext_t *)argument)->uc_mcontext;
    if (started) {
        struct trial *trial = &batch->trials[started - 1];
        copy_state(context, &trial->after, true);
        trial->signal = signal_number;
        memcpy(trial->data_after, (void *)DATA, DATA_SIZE);
    }
    while (started == batch->count)
        await_batch();
    memcpy((void *)DATA, batch->data, DATA_SIZE);
    copy_state(context, &batch->trials[started++].before, false);
}

int main(HW_UNUSED int argc, char **argv)
{
    static char stack[1 << 18];
    batch = mmap(NULL, sizeof *batch, PROT_READ | PROT_WRITE, MAP_SHARED, atoi(argv[1]), 0);
    map_at(CODE, sizeof batch->code, PROT_READ | PROT_WRITE | PROT_EXEC);
    map_at(DATA, DATA_SIZE, PROT_READ | PROT_WRITE);
    batch->thread_pointer = (uintptr_t)__builtin_thread_pointer();
    __asm__("mrs %0, dczid_el0" : "=r"(batch->zero_block));
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    static const int signals[] = {SIGILL, SIGSEGV, SIGBUS};
    HW_EACH_OF (number, signals, HW_COUNT(signals))
        sigaction(*number,
                  &(struct sigaction){.sa_sigaction = step, .sa_flags = SA_SIGINFO | SA_ONSTACK},
                  NULL);
    __asm__ volatile("udf 0");
}
