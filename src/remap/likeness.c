// Evidence adds up: hashes, size, the way a block ends, callees, probes, and how near it lies to
// where the layout would put it. What few blocks of the function share counts for more.
#include "remap/likeness.h"

#include <math.h>

// Each is added to a score, or taken off it.
static const float SAME_MNEMONICS = 0.8f;
static const float SAME_INSTRUCTIONS = 2.0f;
static const float SAME_PREDECESSORS = 0.6f;
static const float SAME_SUCCESSORS = 0.6f;
static const float SAME_LENGTH = 0.6f;
static const float SAME_SIZE = 0.5f;
static const float SAME_CALLEE = 2.0f;
static const float SAME_FAMILY = 2.0f;
static const float SAME_PROBES = 8.0f;
static const float RARITY = 0.5f;
static const float ANY_PAIR = 0.3f;
static const float OTHER_LENGTH = 2.0f; // for each factor of e
static const float OTHER_ENDING = 1.5f;
static const float OTHER_CALL_COUNT = 1.2f;
static const float LEAST_ORDER = 0.3f; // of DISTANCE, where the layout is all new
static const float DISTANCE = 1.0f;    // for each factor of e
static const float SEAM_TRUST = 0.4f;

enum mark_kind { MARK_CALLEE = 1, MARK_FAMILY, MARK_MNEMONICS, MARK_INSTRUCTIONS, MARK_CONTEXT };

struct hw_mark_of_block {
    uint32_t key, block;
};

static const uint64_t MNEMONICS = 0xffffull << 16, INSTRUCTIONS = 0xffffffffull << 16;

// Three digits of the radix sort would cost more than the odd collision does.
static uint32_t key_of(enum mark_kind kind, uint32_t value)
{
    return (uint32_t)(((uint64_t)value << 3 | kind) * 0x9e3779b97f4a7c15 >> 42);
}

static uint32_t hash_key(enum mark_kind kind, uint64_t hash)
{
    uint32_t mnemonics = (uint16_t)(hash >> 16);
    if (kind == MARK_INSTRUCTIONS)
        return key_of(kind, (uint32_t)(hash >> 16));
    return key_of(kind,
                  kind == MARK_CONTEXT ? (uint32_t)(hash >> 48 << 16) | mnemonics : mnemonics);
}

static int32_t count_sites(const struct hw_shape_block *block)
{
    int32_t sites = 0;
    for (uint32_t i = 0; i < block->call_count; i++)
        sites += i == 0 || block->calls[i].offset != block->calls[i - 1].offset;
    return HW_MIN(sites, 3);
}

static int32_t ending_of(const struct hw_shape_block *block)
{
    return (int32_t)HW_MIN(block->edge_count, 3);
}

static float log_length(const struct hw_shape_block *block, bool is_bare)
{
    return logf(is_bare ? (float)block->size + 8 : (float)block->insn_count + 2);
}

static hw_error *list_traits(struct hw_likeness *likeness, struct hw_arena *arena)
{
    struct hw_traits *traits = &likeness->traits;
    size_t room = likeness->new->block_count + HW_LANES;
    int32_t **whole[] = {&traits->instructions, &traits->neighbours, &traits->insn_counts,
                         &traits->sizes, &traits->endings};
    for (size_t i = 0; i < HW_COUNT(whole); i++)
        *whole[i] = HW_NEED(hw_arena_new(arena, int32_t, room));
    traits->log_lengths = HW_NEED(hw_arena_new(arena, float, room));
    traits->site_counts = HW_NEED(hw_arena_new(arena, float, room));
    for (uint32_t i = 0; i < likeness->new->block_count; i++) {
        const struct hw_shape_block *block = &likeness->new->blocks[i];
        traits->instructions[i] = hw_instructions_of(block);
        traits->neighbours[i] = hw_neighbours_of(block);
        traits->insn_counts[i] = (int32_t)block->insn_count;
        traits->sizes[i] = (int32_t)block->size;
        traits->endings[i] = ending_of(block);
        traits->log_lengths[i] = log_length(block, likeness->old->is_bare);
        traits->site_counts[i] = (float)count_sites(block);
    }
    return NULL;
}

struct marks {
    const struct hw_mark_of_block *at;
    size_t count;
};

static struct marks find_marks(const struct hw_likeness *likeness, uint32_t key)
{
    size_t first = hw_lower_bound(likeness->marks, likeness->mark_count, key, key);
    const struct hw_mark_of_block *marks = likeness->marks + first;
    return (struct marks){marks, hw_rank(marks, likeness->mark_count - first, key, key)};
}

static bool same_mark(const struct hw_mark_of_block *a, const struct hw_mark_of_block *b)
{
    return a->key == b->key && a->block == b->block;
}

static hw_error *index_marks(struct hw_likeness *likeness, struct hw_arena *arena)
{
    const struct hw_shape *new = likeness->new;
    size_t most = 0;
    HW_EACH_OF (block, new->blocks, new->block_count)
        most += 3 + 2 * block->call_count + block->probe_count;
    HW_VEC(struct hw_mark_of_block) marks = {0};
    struct hw_mark_of_block *next = marks.at =
        HW_NEED(hw_arena_new(arena, struct hw_mark_of_block, most));

    for (uint32_t i = 0; i < new->block_count; i++) {
        const struct hw_shape_block *block = &new->blocks[i];
        for (enum mark_kind kind = MARK_MNEMONICS; kind <= MARK_CONTEXT; kind++)
            *next++ = (struct hw_mark_of_block){hash_key(kind, block->hash), i};
        HW_EACH_OF (probe, block->probes, block->probe_count)
            *next++ = (struct hw_mark_of_block){*probe, i};
        HW_EACH_OF (call, block->calls, block->call_count) {
            if (call->callee == HW_NONE)
                continue;
            uint32_t family = likeness->kinship->new_families[call->callee];
            *next++ = (struct hw_mark_of_block){key_of(MARK_CALLEE, call->callee), i};
            *next++ = (struct hw_mark_of_block){key_of(MARK_FAMILY, family), i};
        }
    }
    marks.count = (size_t)(next - marks.at);
    HW_TRY(hw_sort_by(&marks, key));
    hw_fold(&marks, same_mark);
    likeness->marks = marks.at;
    likeness->mark_count = marks.count;
    return NULL;
}

static struct marks callee_marks(const struct hw_likeness *likeness, enum mark_kind kind,
                                 const struct hw_shape_call *call)
{
    if (call->callee == HW_NONE)
        return (struct marks){0};
    const struct hw_kinship *kinship = likeness->kinship;
    const uint32_t *values = kind == MARK_CALLEE ? kinship->heirs : kinship->old_families;
    return find_marks(likeness, key_of(kind, values[call->callee]));
}

// The one new block that shares something with `block`, or HW_NONE.
static uint32_t find_anchor(const struct hw_likeness *likeness, const struct hw_shape_block *block)
{
    struct marks marks;
    HW_EACH_OF (probe, block->probes, block->probe_count)
        if ((marks = find_marks(likeness, *probe)).count == 1)
            return marks.at->block;
    HW_EACH_OF (call, block->calls, block->call_count)
        if ((marks = callee_marks(likeness, MARK_FAMILY, call)).count == 1)
            return marks.at->block;
    for (enum mark_kind kind = MARK_MNEMONICS; block->hash && kind <= MARK_CONTEXT; kind++)
        if ((marks = find_marks(likeness, hash_key(kind, block->hash))).count <= 1)
            if (marks.count || kind == MARK_MNEMONICS)
                return marks.count ? marks.at->block : HW_NONE;
    return HW_NONE;
}

struct anchor {
    uint32_t old, new;
};

// Keeps the longest run of anchors that rises in both layouts, as a chain through `before`.
// Returns its last old block, or HW_NONE.
static uint32_t chain_anchors(struct hw_likeness *likeness, struct anchor *tails, uint32_t *before)
{
    size_t length = 0, count = 0;
    for (uint32_t old = 0; old < likeness->old->block_count; old++) {
        uint32_t new = find_anchor(likeness, &likeness->old->blocks[old]);
        if (new == HW_NONE)
            continue;
        size_t place = hw_lower_bound(tails, length, new, new);
        before[old] = place ? tails[place - 1].old : HW_NONE;
        likeness->expected[old] = new;
        tails[place] = (struct anchor){old, new};
        length += place == length;
        count++;
    }
    likeness->order = (float)length / (float)(count + 1);
    return length ? tails[length - 1].old : HW_NONE;
}

// Between two anchors, blocks are expected in proportion.
static hw_error *expect_places(struct hw_likeness *likeness, struct hw_arena *arena)
{
    const struct hw_shape *old = likeness->old;
    likeness->expected = HW_NEED(hw_arena_new(arena, uint32_t, old->block_count));
    struct anchor *tails = HW_NEED(hw_arena_new(arena, struct anchor, old->block_count));
    uint32_t *before = HW_NEED(hw_arena_new(arena, uint32_t, old->block_count));
    uint32_t anchor = chain_anchors(likeness, tails, before);

    struct anchor high = {old->position_count, likeness->new->block_count - 1};
    for (uint32_t i = old->block_count; i-- > 0;) {
        uint32_t position = old->blocks[i].position;
        if (i == anchor) {
            high = (struct anchor){position, likeness->expected[i]};
            anchor = before[i];
            continue;
        }
        struct anchor low = {0};
        if (anchor != HW_NONE)
            low = (struct anchor){old->blocks[anchor].position, likeness->expected[anchor]};
        double share = (position - low.old) / HW_MAX(high.old - low.old, 1.0);
        likeness->expected[i] = low.new + (uint32_t)(HW_MIN(share, 1) * (high.new - low.new) + 0.5);
    }
    return NULL;
}

hw_error *hw_likeness_init(struct hw_likeness *likeness, const struct hw_shape *old,
                           const struct hw_shape *new, const struct hw_kinship *kinship,
                           struct hw_arena *arena)
{
    *likeness = (struct hw_likeness){.old = old, .new = new, .kinship = kinship};
    HW_TRY(list_traits(likeness, arena));
    HW_TRY(index_marks(likeness, arena));
    HW_TRY(expect_places(likeness, arena));
    float order = old->is_bare ? 0 : likeness->order * likeness->order;
    float distance = DISTANCE * (LEAST_ORDER + (1 - LEAST_ORDER) * order);
    float *costs = HW_NEED(hw_arena_new(arena, float, 2 * new->block_count + HW_LANES));
    likeness->distance_costs = costs += new->block_count;
    for (int64_t i = 0; i < new->block_count; i++)
        costs[i] = costs[-i] = distance * logf(1 + (float)i);
    return NULL;
}

static float rarity(const struct hw_likeness *likeness, struct marks marks)
{
    return RARITY * logf((float)likeness->new->block_count / (float)HW_MAX(marks.count, 1));
}

static void compare_traits(const struct hw_likeness *likeness, uint32_t old, uint32_t first,
                           uint32_t count, float *scores)
{
    const struct hw_shape_block *block = &likeness->old->blocks[old];
    bool is_bare = likeness->old->is_bare, has_samples = likeness->old->has_samples;
    float trust = block->is_seam ? SEAM_TRUST : 1;
    float per_length = block->insn_count || block->size ? trust * OTHER_LENGTH : 0;
    float per_site = has_samples ? 0 : OTHER_CALL_COUNT;
    float mnemonics = SAME_MNEMONICS;
    if (block->hash)
        mnemonics += rarity(likeness, find_marks(likeness, hash_key(MARK_MNEMONICS, block->hash)));

    float length = log_length(block, is_bare), sites = (float)count_sites(block);
    int32_t least_ending = has_samples ? 0 : ending_of(block);
    int32_t most_ending = has_samples || (is_bare && least_ending) ? INT32_MAX : least_ending;
    struct hw_traits all = likeness->traits;
    const float *distance_costs = likeness->distance_costs - likeness->expected[old];
    for (size_t i = first; i < first + count; i += HW_LANES) {
        hw_ints ending = hw_ints_at(all.endings + i);
        hw_ints instructions = hw_ints_at(all.instructions + i) ^ hw_instructions_of(block);
        hw_ints neighbours = hw_ints_at(all.neighbours + i) ^ hw_neighbours_of(block);
        hw_floats_at(scores + (i - first)) =
            ANY_PAIR -
            hw_where((ending < least_ending) | (ending > most_ending), trust * OTHER_ENDING) -
            per_site * hw_magnitude(sites - hw_floats_at(all.site_counts + i)) -
            per_length * hw_magnitude(length - hw_floats_at(all.log_lengths + i)) +
            hw_where(hw_ints_at(all.insn_counts + i) == (int32_t)block->insn_count, SAME_LENGTH) +
            hw_where(hw_ints_at(all.sizes + i) == (int32_t)block->size, SAME_SIZE) +
            hw_where((instructions & 0xffff) == 0, mnemonics) +
            hw_where(instructions == 0, SAME_INSTRUCTIONS) +
            hw_where((neighbours & 0xff) == 0, SAME_PREDECESSORS) +
            hw_where(neighbours >> 8 == 0, SAME_SUCCESSORS) - hw_floats_at(distance_costs + i);
    }
}

static void reward(struct marks marks, float amount, uint32_t first, uint32_t count, float *scores)
{
    for (size_t i = hw_lower_bound(marks.at, marks.count, block, first);
         i < marks.count && marks.at[i].block - first < count; i++)
        scores[marks.at[i].block - first] += amount;
}

void hw_likeness_row(const struct hw_likeness *likeness, uint32_t old, uint32_t first,
                     uint32_t count, float *scores)
{
    const struct hw_shape_block *block = &likeness->old->blocks[old];
    compare_traits(likeness, old, first, count, scores);

    float share = 1 / sqrtf((float)HW_MAX(block->call_count, 1));
    HW_EACH_OF (call, block->calls, block->call_count) {
        struct marks family = callee_marks(likeness, MARK_FAMILY, call);
        struct marks callee = callee_marks(likeness, MARK_CALLEE, call);
        reward(family, share * SAME_FAMILY, first, count, scores);
        reward(callee, share * (SAME_CALLEE + rarity(likeness, callee)), first, count, scores);
    }
    HW_EACH_OF (probe, block->probes, block->probe_count)
        reward(find_marks(likeness, *probe), SAME_PROBES / (float)block->probe_count, first, count,
               scores);
}

static bool holds(struct marks marks, uint32_t block)
{
    size_t rank = hw_rank(marks.at, marks.count, block, block);
    return rank > 0 && marks.at[rank - 1].block == block;
}

enum hw_block_match hw_likeness_reason(const struct hw_likeness *likeness, uint32_t old,
                                       uint32_t new)
{
    const struct hw_shape_block *block = &likeness->old->blocks[old];
    uint64_t unlike = block->hash ^ likeness->new->blocks[new].hash;
    if (!(unlike & INSTRUCTIONS))
        return HW_BLOCK_BY_HASH;
    HW_EACH_OF (probe, block->probes, block->probe_count)
        if (holds(find_marks(likeness, *probe), new))
            return HW_BLOCK_BY_PROBES;
    HW_EACH_OF (call, block->calls, block->call_count)
        if (holds(callee_marks(likeness, MARK_CALLEE, call), new) ||
            holds(callee_marks(likeness, MARK_FAMILY, call), new))
            return HW_BLOCK_BY_CALLS;
    return unlike & MNEMONICS ? HW_BLOCK_BY_PLACE : HW_BLOCK_BY_MNEMONICS;
}
