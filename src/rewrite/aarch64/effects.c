// Which general registers an instruction uses. Where a group of encodings is not told apart, all
// its fields count.
#include "rewrite/aarch64/aarch64.h"

struct fields {
    uint32_t d, n, m, a; // a bit for the register in each
};

static struct hw_a64_effects with_constant(uint32_t word, struct fields in)
{
    switch (a64_bits(word, 23, 3)) {
    case 0: // adr, adrp
    case 1:
        return (struct hw_a64_effects){0, in.d};
    case 5: // movn, movz, movk
        return (struct hw_a64_effects){a64_bits(word, 29, 2) == 3 ? in.d : 0, in.d};
    case 6: // sbfm, bfm, ubfm
        return (struct hw_a64_effects){in.n | (a64_bits(word, 29, 2) == 1 ? in.d : 0), in.d};
    case 7: // extr
        return (struct hw_a64_effects){in.n | in.m, in.d};
    default:
        return (struct hw_a64_effects){in.n, in.d};
    }
}

static struct hw_a64_effects with_registers(uint32_t word, struct fields in)
{
    uint32_t group = a64_bits(word, 21, 8);
    if (group == 0xd2 || (group == 0xd0 && a64_bits(word, 10, 6))) // ccmp, ccmn; rmif, setf
        return (struct hw_a64_effects){in.n | (a64_bits(word, 11, 1) ? 0 : in.m), 0};
    if (group == 0xd6 && a64_bits(word, 30, 1)) // one source; pac and aut change theirs
        return (struct hw_a64_effects){in.n | (a64_bits(word, 16, 1) ? in.d : 0), in.d};
    return (struct hw_a64_effects){in.n | in.m | (group >> 3 == 0x1b ? in.a : 0), in.d};
}

static struct hw_a64_effects moving(uint32_t word, bool is_load, uint32_t data, uint32_t address,
                                    uint32_t updated)
{
    data = a64_bits(word, 26, 1) ? 0 : data; // those are vector registers
    return (struct hw_a64_effects){address | (is_load ? 0 : data), updated | (is_load ? data : 0)};
}

static struct hw_a64_effects of_access(uint32_t word, struct fields in)
{
    bool is_load = a64_bits(word, 22, 2), is_prefetch = (word & 0xc4c00000) == 0xc0800000;
    uint32_t data = is_prefetch ? 0 : in.d;
    if (a64_is_literal_load(word))
        return moving(word, true, word >> 30 == 3 ? 0 : in.d, 0, 0);
    if (a64_is_access_low(word))
        return moving(word, is_load, data, in.n, 0);
    if ((word & 0x3b200000) == 0x38000000) // with a signed offset
        return moving(word, is_load, data, in.n, a64_bits(word, 10, 1) ? in.n : 0);
    if ((word & 0x3b200c00) == 0x38200800) // with an index
        return moving(word, is_load, data, in.n | in.m, 0);
    if ((word & 0x3a000000) == 0x28000000) // a pair
        return moving(word, a64_bits(word, 22, 1), in.d | in.a, in.n,
                      a64_bits(word, 23, 1) ? in.n : 0);
    if ((word & 0xbe000000) == 0x0c000000) // vector structures
        return (struct hw_a64_effects){in.n | in.m, a64_bits(word, 23, 1) ? in.n : 0};
    uint32_t all = in.d | in.d << 1 | in.n | in.m | in.m << 1 | in.a; // casp takes pairs
    return (struct hw_a64_effects){all, all};
}

static struct hw_a64_effects of_control(uint32_t word, struct fields in)
{
    enum { LINK = 1 << A64_LINK, SIGNED_BY_HINTS = LINK | 1 << A64_IP0 | 1 << A64_IP1 };
    if (a64_bits(word, 26, 5) == 0x05)
        return (struct hw_a64_effects){0, word >> 31 ? LINK : 0};
    if (word >> 24 == 0x54 || word == A64_NOP || (word & 0xffffff3f) == 0xd503241f)
        return (struct hw_a64_effects){0};
    if (a64_bits(word, 26, 5) == 0x0d) // cbz, tbz
        return (struct hw_a64_effects){in.d, 0};
    if (word >> 25 == 0x6b)
        return (struct hw_a64_effects){in.n | (a64_bits(word, 24, 1) ? in.d : 0),
                                       a64_bits(word, 21, 1) ? LINK : 0};
    if (word >> 12 == 0xd5032)
        return (struct hw_a64_effects){SIGNED_BY_HINTS, SIGNED_BY_HINTS};
    if (word >> 24 == 0xd4) // svc
        return (struct hw_a64_effects){0x1ff, 1};
    return (struct hw_a64_effects){in.d | in.m, in.d};
}

static struct hw_a64_effects of_vectors(uint32_t word, struct fields in)
{
    bool converts =
        (word & 0x5f000000) == 0x1e000000 && (!a64_bits(word, 21, 1) || !a64_bits(word, 10, 6));
    bool copies = (word & 0x9fe08400) == 0x0e000400;
    return converts || copies ? (struct hw_a64_effects){in.n | in.d, in.d}
                              : (struct hw_a64_effects){0};
}

struct hw_a64_effects hw_a64_effects_of(uint32_t word)
{
    struct fields in = {1u << a64_rd(word), 1u << a64_rn(word), 1u << a64_rm(word),
                        1u << a64_bits(word, 10, 5)};
    uint32_t group = a64_bits(word, 25, 4);
    struct hw_a64_effects effects = {in.d | in.n | in.m, in.d}; // SVE and SME
    if (group >> 1 == 4)
        effects = with_constant(word, in);
    else if (group >> 1 == 5)
        effects = of_control(word, in);
    else if (a64_is_access(word))
        effects = of_access(word, in);
    else if (group % 8 == 5)
        effects = with_registers(word, in);
    else if (group % 8 == 7)
        effects = of_vectors(word, in);
    return (struct hw_a64_effects){effects.reads & ~(1u << A64_SP),
                                   effects.writes & ~(1u << A64_SP)};
}
