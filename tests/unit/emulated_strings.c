// The emulator runs each variant of glibc's string functions to its end, and must get what the
// variant for this CPU gets. So the rules for AVX-512 are checked on machines that lack it too.
#include "arch/x86/emulator/emulator.h"
#include "base/vec.h"
#include "emulating.h"
#include "unit.h"

#include <dlfcn.h>

typedef uint64_t function(uint64_t, uint64_t, uint64_t);

// What glibc tells its own tests.
struct variant {
    const char *name;
    function *code;
    bool is_usable;
};
typedef size_t variant_lister(const char *name, struct variant *variants, size_t most);

// The second argument, and whether only the sign of the result counts.
enum kind { COMPARES_TEXT, TAKES_TEXT, TAKES_NUMBER };

static const struct subject {
    const char *name;
    enum kind kind;
} subjects[] = {
    {"strlen", TAKES_NUMBER},  {"strnlen", TAKES_NUMBER},  {"strchr", TAKES_NUMBER},
    {"strrchr", TAKES_NUMBER}, {"memchr", TAKES_NUMBER},   {"memrchr", TAKES_NUMBER},
    {"memset", TAKES_NUMBER},  {"memmove", TAKES_TEXT},    {"strcpy", TAKES_TEXT},
    {"strcmp", COMPARES_TEXT}, {"strncmp", COMPARES_TEXT}, {"memcmp", COMPARES_TEXT},
};

static uint64_t seed = 7;
static char text[1024], other[1024];

// The function returns to address 0, where the emulator halts.
static uint64_t emulate(struct hw_emulator *emu, const struct variant *variant,
                        const uint64_t *args)
{
    static struct hw_taken_branch branches[10000];
    static const uint64_t stack[512];
    struct hw_cpu cpu = {0};
    hw_cpu_load_vectors(&cpu, (const uint8_t *)stack, 512, (struct hw_xsave_layout){0});
    cpu.registers[HW_RIP] = (uint64_t)variant->code;
    cpu.registers[HW_RSP] = (uint64_t)&stack[HW_COUNT(stack) - 1];
    cpu.registers[HW_RDI] = args[0];
    cpu.registers[HW_RSI] = args[1];
    cpu.registers[HW_RDX] = args[2];
    start_emulator(emu, &cpu, getpid());
    hw_emulator_run(emu, HW_COUNT(branches), branches);
    if (emu->cpu.registers[HW_RIP] || emu->cpu.unknown[HW_RAX])
        fail_msg("%s halts at +%#" PRIx64, variant->name,
                 emu->cpu.registers[HW_RIP] - (uint64_t)variant->code);
    return emu->cpu.registers[HW_RAX];
}

static void try_variant(struct hw_emulator *emu, const struct subject *subject,
                        const struct variant *variant)
{
    size_t size = next_random(&seed) % (next_random(&seed) % 2 ? 400 : 40);
    char *a = text + next_random(&seed) % 64, *b = other + next_random(&seed) % 64;
    for (size_t i = 0; i < 900; i++)
        a[i] = b[i] = (char)(i == size || i == 800 ? 0 : 1 + next_random(&seed) % 255);
    b[next_random(&seed) % (2 * size + 1) % 800] ^= 0x80;
    uint64_t second = subject->kind == TAKES_NUMBER ? next_random(&seed) % 256 : (uint64_t)b;
    const uint64_t args[] = {(uint64_t)a, second, next_random(&seed) % (2 * size + 1)};
    uint64_t ours = emulate(emu, variant, args), unknown = 0;
    char after[sizeof text];
    for (size_t at = 0; at < sizeof text && !unknown; at += 64)
        hw_view_read(&emu->view, (uint64_t)text + at, after + at, 64, &unknown);
    uint64_t theirs = ((function *)dlsym(RTLD_DEFAULT, subject->name))(args[0], args[1], args[2]);
    bool is_equal = subject->kind == COMPARES_TEXT
                        ? HW_COMPARE((int)ours, 0) == HW_COMPARE((int)theirs, 0)
                        : ours == theirs;
    if (!is_equal || unknown || memcmp(after, text, sizeof text) != 0)
        fail_msg("%s gets a different result", variant->name);
}

TEST(every_variant_gets_the_same_result)
{
    variant_lister *list = (variant_lister *)dlsym(RTLD_DEFAULT, "__libc_ifunc_impl_list");
#ifndef __x86_64__
    list = NULL;
#endif
    if (!list)
        skip();
    HW_AUTO(hw_emulator_free) struct hw_emulator *emu = NULL;
    assert_ok(hw_emulator_new(&emu));
    HW_EACH_OF (subject, subjects, HW_COUNT(subjects)) {
        struct variant variants[32];
        size_t count = list(subject->name, variants, HW_COUNT(variants));
        assert_in_range(count, 3, HW_COUNT(variants));
        HW_EACH_OF (variant, variants, count)
            for (int i = 0; i < 100 && !strstr(variant->name, "_rtm"); i++)
                try_variant(emu, subject, variant);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_variant_gets_the_same_result)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
