// ld1 to ld4 and st1 to st4, which deal memory out to the lanes of up to four vectors.
#include "arch/aarch64/emulator/access.h"

#define LOADS bit(word, 22)

static void move_lane(struct hw_a64_emulator *emu, uint32_t word, unsigned member, unsigned index,
                      unsigned size, uint64_t address)
{
    unsigned t = (RD + member) % 32;
    if (LOADS)
        insert_lane(emu, t, index, size, load(emu, address, size));
    else
        store(emu, address, size, get_lane(emu, t, index, size));
    emu->tainted = false;
}

static void write_back(struct hw_a64_emulator *emu, uint32_t word, uint64_t base, uint64_t moved)
{
    if (bit(word, 23))
        put_sp(emu, RN, base + (RM == HW_A64_SP ? moved : get(emu, RM)));
}

// A variant is a number of vectors, whose lanes may alternate in memory.
enum { COUNT = 7, INTERLEAVED = 8 };

static ACTION(move_vectors)
{
    unsigned count = variant & COUNT, size = variant & INTERLEAVED ? 1U << field(word, 10, 2) : 8;
    unsigned lanes = VECTOR_SIZE / size;
    uint64_t base = get_sp(emu, RN);
    if (!is_known(emu))
        return;
    for (unsigned member = 0; member < count; member++) {
        if (LOADS)
            put_scalar(emu, (RD + member) % 32, 8, 0);
        for (unsigned i = 0; i < lanes; i++) {
            unsigned place = variant & INTERLEAVED ? i * count + member : member * lanes + i;
            move_lane(emu, word, member, i, size, base + place * size);
        }
    }
    write_back(emu, word, base, count * VECTOR_SIZE);
}

static unsigned member_count(uint32_t word)
{
    return (bit(word, 13) << 1 | bit(word, 21)) + 1;
}

// The variant is the size of the lane.
static ACTION(move_one_structure)
{
    unsigned count = member_count(word), first_byte = bit(word, 30) << 3 | field(word, 10, 3);
    uint64_t base = get_sp(emu, RN);
    if (!is_known(emu))
        return;
    for (unsigned member = 0; member < count; member++)
        move_lane(emu, word, member, first_byte / variant, variant, base + member * variant);
    write_back(emu, word, base, count * variant);
}

static ACTION(load_to_all_lanes)
{
    unsigned count = member_count(word), size = 1U << field(word, 10, 2);
    uint64_t base = get_sp(emu, RN);
    if (!is_known(emu))
        return;
    for (unsigned member = 0; member < count; member++) {
        put_repeated(emu, (RD + member) % 32, VECTOR_SIZE, size,
                     load(emu, base + member * size, size));
        emu->tainted = false;
    }
    write_back(emu, word, base, count * size);
}

// clang-format off
const struct hw_a64_rule hw_a64_structure_rules[] = {
    {"0Q 001100 P L 0 mmmmm 0111 ss nnnnn ttttt",     move_vectors, 1},
    {"0Q 001100 P L 0 mmmmm 1010 ss nnnnn ttttt",     move_vectors, 2},
    {"0Q 001100 P L 0 mmmmm 0110 ss nnnnn ttttt",     move_vectors, 3},
    {"0Q 001100 P L 0 mmmmm 0010 ss nnnnn ttttt",     move_vectors, 4},
    {"0Q 001100 P L 0 mmmmm 1000 ss nnnnn ttttt",     move_vectors, 2 | INTERLEAVED},
    {"0Q 001100 P L 0 mmmmm 0100 ss nnnnn ttttt",     move_vectors, 3 | INTERLEAVED},
    {"0Q 001100 P L 0 mmmmm 0000 ss nnnnn ttttt",     move_vectors, 4 | INTERLEAVED},
    {"0Q 001101 P L R mmmmm 00o i ii nnnnn ttttt",    move_one_structure, 1},
    {"0Q 001101 P L R mmmmm 01o i i0 nnnnn ttttt",    move_one_structure, 2},
    {"0Q 001101 P L R mmmmm 10o i 00 nnnnn ttttt",    move_one_structure, 4},
    {"0Q 001101 P L R mmmmm 10o 0 01 nnnnn ttttt",    move_one_structure, 8},
    {"0Q 001101 P 1 R mmmmm 11o 0 ss nnnnn ttttt",    load_to_all_lanes},
    {0},
};
// clang-format on
