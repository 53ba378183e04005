// Loads and stores of one register or a pair. A value that is unknown passes through them; an
// address that is unknown halts.
#include "arch/aarch64/emulator/access.h"

// A variant has one of each of these two.
enum transfer { STORE, LOAD, LOAD_SIGNED_X, LOAD_SIGNED_W, STORE_V, LOAD_V, TRANSFER = 7 };
enum mode { OFFSET = 0, POST_INDEX = 8, PRE_INDEX = 16 };

static void load_vector(struct hw_a64_emulator *emu, unsigned t, uint64_t address, unsigned size)
{
    struct quad value = {0};
    set_lane(value.bytes, 0, 8, load(emu, address, HW_MIN(size, 8)));
    if (size == 16)
        set_lane(value.bytes, 1, 8, load(emu, address + 8, 8));
    put_quad(emu, t, &value, size);
    if (emu->tainted) { // copying a structure must not spread what is unknown in it
        read_memory(emu, address, &value, size, &emu->cpu.vectors[t].unknown);
        emu->cpu.vectors[t].unknown |= BEYOND_QUAD;
    }
}

static void store_vector(struct hw_a64_emulator *emu, unsigned t, uint64_t address, unsigned size)
{
    const struct hw_a64_vector *vector = &emu->cpu.vectors[t];
    if (vector->unknown & ones(size)) {
        write_memory(emu, address, vector->bytes, size, vector->unknown);
        return;
    }
    store(emu, address, HW_MIN(size, 8), lane(vector->bytes, 0, 8));
    if (size == 16)
        store(emu, address + 8, 8, lane(vector->bytes, 1, 8));
}

static inline __attribute__((always_inline)) void
transfer(struct hw_a64_emulator *emu, unsigned variant, unsigned t, uint64_t address, unsigned size)
{
    enum transfer kind = variant & TRANSFER;
    if (kind == LOAD)
        put(emu, t, load(emu, address, size));
    else if (kind == STORE)
        store(emu, address, size, get(emu, t));
    else if (kind == LOAD_V)
        load_vector(emu, t, address, size);
    else if (kind == STORE_V)
        store_vector(emu, t, address, size);
    else
        put(emu, t,
            sign_extend(load(emu, address, size), 8 * size) &
                ones(kind == LOAD_SIGNED_W ? 32 : 64));
    emu->tainted = false;
}

static inline unsigned single_size(uint32_t word)
{
    return bit(word, 26) && bit(word, 23) ? 16 : 1U << field(word, 30, 2);
}

static ACTION(at_scaled_offset)
{
    unsigned size = single_size(word);
    uint64_t address = get_sp(emu, RN) + field(word, 10, 12) * size;
    if (is_known(emu))
        transfer(emu, variant, RD, address, size);
}

static ACTION(at_offset)
{
    uint64_t base = get_sp(emu, RN), sum = base + signed_field(word, 12, 9);
    if (!is_known(emu))
        return;
    transfer(emu, variant, RD, variant & POST_INDEX ? base : sum, single_size(word));
    if (variant & (POST_INDEX | PRE_INDEX))
        put_sp(emu, RN, sum);
}

static ACTION(at_index)
{
    unsigned size = single_size(word);
    uint64_t index = extend(get(emu, RM), 32U << bit(word, 13), bit(word, 15));
    uint64_t address = get_sp(emu, RN) + index * (bit(word, 12) ? size : 1);
    if (is_known(emu))
        transfer(emu, variant, RD, address, size);
}

// For pairs and literals.
static inline unsigned wide_size(uint32_t word, unsigned variant)
{
    return (variant & TRANSFER) == LOAD_SIGNED_X ? 4
           : bit(word, 26)                       ? 4U << field(word, 30, 2)
           : field(word, 30, 2)                  ? 8
                                                 : 4;
}

static ACTION(at_literal)
{
    transfer(emu, variant, RD, emu->cpu.pc + 4 * signed_field(word, 5, 19),
             wide_size(word, variant));
}

static ACTION(pair)
{
    unsigned size = wide_size(word, variant);
    uint64_t base = get_sp(emu, RN), sum = base + signed_field(word, 15, 7) * size;
    uint64_t address = variant & POST_INDEX ? base : sum;
    if (!is_known(emu))
        return;
    transfer(emu, variant, RD, address, size);
    transfer(emu, variant, RA, address + size, size);
    if (variant & (POST_INDEX | PRE_INDEX))
        put_sp(emu, RN, sum);
}

// The view has one thread, so ordering changes nothing.
static ACTION(in_order)
{
    uint64_t address = get_sp(emu, RN);
    if (is_known(emu))
        transfer(emu, variant, RD, address, 1U << field(word, 30, 2));
}

// clang-format off
#define SINGLE(size, vector, kind, transfer) \
    {size "111" vector "01" kind "iiiiiiiiiiii nnnnn ttttt",       at_scaled_offset, transfer}, \
    {size "111" vector "00" kind "0 iiiiiiiii o0 nnnnn ttttt",     at_offset, transfer}, \
    {size "111" vector "00" kind "0 iiiiiiiii 01 nnnnn ttttt",     at_offset, transfer | POST_INDEX}, \
    {size "111" vector "00" kind "0 iiiiiiiii 11 nnnnn ttttt",     at_offset, transfer | PRE_INDEX}, \
    {size "111" vector "00" kind "1 mmmmm o1o S 10 nnnnn ttttt",   at_index, transfer}
#define PAIR(size, vector, loads, transfer) \
    {size "101" vector "0o0" loads "iiiiiii uuuuu nnnnn ttttt",    pair, transfer}, \
    {size "101" vector "001" loads "iiiiiii uuuuu nnnnn ttttt",    pair, transfer | POST_INDEX}, \
    {size "101" vector "011" loads "iiiiiii uuuuu nnnnn ttttt",    pair, transfer | PRE_INDEX}
const struct hw_a64_rule hw_a64_memory_rules[] = {
    {"11 111 0 01 10 iiiiiiiiiiii nnnnn ttttt",        do_nothing}, // prefetches
    {"11 111 0 00 10 0 iiiiiiiii 00 nnnnn ttttt",      do_nothing},
    {"11 111 0 00 10 1 mmmmm o1o S 10 nnnnn ttttt",    do_nothing},
    {"11 011 0 00 iiiiiiiiiiiiiiiiiii ttttt",          do_nothing},
    SINGLE("ss", "0", "00", STORE),
    SINGLE("ss", "0", "01", LOAD),
    SINGLE("ss", "0", "10", LOAD_SIGNED_X),
    SINGLE("0s", "0", "11", LOAD_SIGNED_W),
    SINGLE("ss", "1", "s0", STORE_V),
    SINGLE("ss", "1", "s1", LOAD_V),
    {"11 101 V 0oo L iiiiiii uuuuu nnnnn ttttt",       unsupported},
    PAIR("s0", "0", "0", STORE),
    PAIR("s0", "0", "1", LOAD),
    PAIR("01", "0", "1", LOAD_SIGNED_X),
    PAIR("ss", "1", "0", STORE_V),
    PAIR("ss", "1", "1", LOAD_V),
    {"0s 011 0 00 iiiiiiiiiiiiiiiiiii ttttt",          at_literal, LOAD},
    {"10 011 0 00 iiiiiiiiiiiiiiiiiii ttttt",          at_literal, LOAD_SIGNED_X},
    {"0s 011 1 00 iiiiiiiiiiiiiiiiiii ttttt",          at_literal, LOAD_V},
    {"10 011 1 00 iiiiiiiiiiiiiiiiiii ttttt",          at_literal, LOAD_V},
    {"ss 001000 1 0 0 11111 o 11111 nnnnn ttttt",      in_order, STORE},          // stlr
    {"ss 001000 1 1 0 11111 o 11111 nnnnn ttttt",      in_order, LOAD},           // ldar
    {"ss 111000 1 0 1 11111 1 10000 nnnnn ttttt",      in_order, LOAD},           // ldapr
    {"ss 011001 00 0 iiiiiiiii 00 nnnnn ttttt",        at_offset, STORE},         // stlur
    {"ss 011001 01 0 iiiiiiiii 00 nnnnn ttttt",        at_offset, LOAD},          // ldapur
    {"ss 011001 10 0 iiiiiiiii 00 nnnnn ttttt",        at_offset, LOAD_SIGNED_X},
    {"0s 011001 11 0 iiiiiiiii 00 nnnnn ttttt",        at_offset, LOAD_SIGNED_W},
    {0},
};
// clang-format on
