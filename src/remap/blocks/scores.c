// Evidence adds up: hashes, size, the way a block ends, callees, probes, and how near it lies to
// where the layout would put it. What few blocks of the function share counts for more.
#include "remap/blocks/scores.h"

#include <math.h>

// Each is added to a score, or taken off it.
static const float SAME_MNEMONICS = 0.8f;
static const float SAME_INSTRUCTIONS = 2.0f;
static const float SAME_CALLEE = 2.0f;
static const float SAME_FAMILY = 2.0f;
static const float SAME_PROBES = 8.0f;
static const float RARITY = 0.5f;
static const float ANY_PAIR = 0.3f;
static const float OTHER_LENGTH = 2.0f; // for each factor of e
static const float OTHER_ENDING = 1.5f;
static const float DISTANCE = 0.3f; // for each factor of e

enum key_kind { KEY_CALLEE = 1, KEY_FAMILY, KEY_MNEMONICS, KEY_INSTRUCTIONS, KEY_CONTEXT };

struct hw_posting {
    uint32_t key, block;
};

static const uint64_t MNEMONICS = 0xffffull << 16, INSTRUCTIONS = 0xffffffffull << 16;

// Three digits of the radix sort would cost more than the odd collision does.
static uint32_t key_of(enum key_kind kind, uint32_t value)
{
    return (uint32_t)(((uint64_t)value << 3 | kind) * 0x9e3779b97f4a7c15 >> 42);
}

static uint32_t hash_key(enum key_kind kind, uint64_t hash)
{
    uint32_t mnemonics = (uint16_t)(hash >> 16);
    if (kind == KEY_INSTRUCTIONS)
        return key_of(kind, (uint32_t)(hash >> 16));
    return key_of(kind, kind == KEY_CONTEXT ? (uint32_t)(hash >> 48 << 16) | mnemonics : mnemonics);
}

// The fields of a block's hash for its own code: the mnemonics, and above them all of it.
static int32_t instructions_of(const struct hw_graph_block *block)
{
    return (int32_t)(block->hash >> 16);
}

static int32_t ending_of(const struct hw_graph_block *block)
{
    return (int32_t)HW_MIN(block->edge_count, 3);
}

static float log_length(const struct hw_graph_block *block, bool lacks_hashes)
{
    return logf(lacks_hashes ? (float)block->size + 8 : (float)block->insn_count + 2);
}

static hw_error *list_features(struct hw_scorer *scorer, struct hw_arena *arena)
{
    struct hw_block_features *features = &scorer->features;
    size_t room = scorer->new->block_count + HW_LANES;
    features->instructions = HW_NEED(hw_arena_new(arena, int32_t, room));
    features->endings = HW_NEED(hw_arena_new(arena, int32_t, room));
    features->log_lengths = HW_NEED(hw_arena_new(arena, float, room));
    for (uint32_t i = 0; i < scorer->new->block_count; i++) {
        const struct hw_graph_block *block = &scorer->new->blocks[i];
        features->instructions[i] = instructions_of(block);
        features->endings[i] = ending_of(block);
        features->log_lengths[i] = log_length(block, scorer->old->lacks_hashes);
    }
    return NULL;
}

struct postings {
    const struct hw_posting *at;
    size_t count;
};

static struct postings look_up(const struct hw_scorer *scorer, uint32_t key)
{
    size_t first = hw_lower_bound(scorer->postings, scorer->posting_count, key, key);
    const struct hw_posting *postings = scorer->postings + first;
    size_t rest = scorer->posting_count - first, reach = 2; // most keys are rare
    while (reach < rest && postings[reach].key == key)
        reach *= 4;
    return (struct postings){postings, hw_rank(postings, HW_MIN(reach, rest), key, key)};
}

static bool same_posting(const struct hw_posting *a, const struct hw_posting *b)
{
    return a->key == b->key && a->block == b->block;
}

static hw_error *build_index(struct hw_scorer *scorer, struct hw_arena *arena)
{
    const struct hw_graph *new = scorer->new;
    size_t most = 0;
    HW_EACH_OF (block, new->blocks, new->block_count)
        most += 3 + 2 * block->call_count + block->probe_count;
    HW_VEC(struct hw_posting) postings = {0};
    struct hw_posting *next = postings.at = HW_NEED(hw_arena_new(arena, struct hw_posting, most));

    for (uint32_t i = 0; i < new->block_count; i++) {
        const struct hw_graph_block *block = &new->blocks[i];
        for (enum key_kind kind = KEY_MNEMONICS; kind <= KEY_CONTEXT; kind++)
            *next++ = (struct hw_posting){hash_key(kind, block->hash), i};
        HW_EACH_OF (probe, block->probes, block->probe_count)
            *next++ = (struct hw_posting){*probe, i};
        HW_EACH_OF (call, block->calls, block->call_count) {
            if (call->callee == HW_NONE)
                continue;
            uint32_t family = scorer->callee_map->new_families[call->callee];
            *next++ = (struct hw_posting){key_of(KEY_CALLEE, call->callee), i};
            *next++ = (struct hw_posting){key_of(KEY_FAMILY, family), i};
        }
    }
    postings.count = (size_t)(next - postings.at);
    HW_TRY(hw_sort_by(&postings, key));
    hw_fold(&postings, same_posting);
    scorer->postings = postings.at;
    scorer->posting_count = postings.count;
    return NULL;
}

static struct postings look_up_callee(const struct hw_scorer *scorer, enum key_kind kind,
                                      const struct hw_graph_call *call)
{
    if (call->callee == HW_NONE)
        return (struct postings){0};
    const struct hw_callee_map *callee_map = scorer->callee_map;
    const uint32_t *values = kind == KEY_CALLEE ? callee_map->new_of : callee_map->old_families;
    return look_up(scorer, key_of(kind, values[call->callee]));
}

// The one new block that shares something with `block`, or HW_NONE.
static uint32_t find_anchor(const struct hw_scorer *scorer, const struct hw_graph_block *block)
{
    struct postings postings;
    HW_EACH_OF (probe, block->probes, block->probe_count)
        if ((postings = look_up(scorer, *probe)).count == 1)
            return postings.at->block;
    HW_EACH_OF (call, block->calls, block->call_count)
        if ((postings = look_up_callee(scorer, KEY_FAMILY, call)).count == 1)
            return postings.at->block;
    for (enum key_kind kind = KEY_MNEMONICS; block->hash && kind <= KEY_CONTEXT; kind++)
        if ((postings = look_up(scorer, hash_key(kind, block->hash))).count <= 1)
            if (postings.count || kind == KEY_MNEMONICS)
                return postings.count ? postings.at->block : HW_NONE;
    return HW_NONE;
}

struct anchor {
    uint32_t old, new;
};

// Keeps the longest run of anchors that rises in both layouts, as a chain through `before`.
// Returns its last old block, or HW_NONE.
static uint32_t chain_anchors(struct hw_scorer *scorer, struct anchor *tails, uint32_t *before)
{
    size_t length = 0;
    for (uint32_t old = 0; old < scorer->old->block_count; old++) {
        uint32_t new = find_anchor(scorer, &scorer->old->blocks[old]);
        if (new == HW_NONE)
            continue;
        size_t rank = hw_lower_bound(tails, length, new, new);
        before[old] = rank ? tails[rank - 1].old : HW_NONE;
        scorer->expected[old] = new;
        tails[rank] = (struct anchor){old, new};
        length += rank == length;
    }
    return length ? tails[length - 1].old : HW_NONE;
}

// Between two anchors, blocks are expected in proportion.
static hw_error *expect_positions(struct hw_scorer *scorer, struct hw_arena *arena)
{
    const struct hw_graph *old = scorer->old;
    scorer->expected = HW_NEED(hw_arena_new(arena, uint32_t, old->block_count));
    struct anchor *tails = HW_NEED(hw_arena_new(arena, struct anchor, old->block_count));
    uint32_t *before = HW_NEED(hw_arena_new(arena, uint32_t, old->block_count));
    uint32_t anchor = chain_anchors(scorer, tails, before);

    struct anchor high = {old->position_count, scorer->new->block_count - 1};
    for (uint32_t i = old->block_count; i-- > 0;) {
        uint32_t position = old->blocks[i].position;
        if (i == anchor) {
            high = (struct anchor){position, scorer->expected[i]};
            anchor = before[i];
            continue;
        }
        struct anchor low = {0};
        if (anchor != HW_NONE)
            low = (struct anchor){old->blocks[anchor].position, scorer->expected[anchor]};
        double share = (position - low.old) / HW_MAX(high.old - low.old, 1.0);
        scorer->expected[i] = low.new + (uint32_t)(HW_MIN(share, 1) * (high.new - low.new) + 0.5);
    }
    return NULL;
}

hw_error *hw_scorer_init(struct hw_scorer *scorer, const struct hw_graph *old,
                         const struct hw_graph *new, const struct hw_callee_map *callee_map,
                         struct hw_arena *arena)
{
    *scorer = (struct hw_scorer){.old = old, .new = new, .callee_map = callee_map};
    HW_TRY(list_features(scorer, arena));
    HW_TRY(build_index(scorer, arena));
    HW_TRY(expect_positions(scorer, arena));
    float *costs = HW_NEED(hw_arena_new(arena, float, 2 * new->block_count + HW_LANES));
    scorer->distance_costs = costs += new->block_count;
    for (int64_t i = 0; i < new->block_count; i++)
        costs[i] = costs[-i] = DISTANCE * logf(1 + (float)i);
    return NULL;
}

static float rarity(const struct hw_scorer *scorer, struct postings postings)
{
    return RARITY * logf((float)scorer->new->block_count / (float)HW_MAX(postings.count, 1));
}

static void compare_features(const struct hw_scorer *scorer, uint32_t old, uint32_t first,
                             uint32_t count, float *scores)
{
    const struct hw_graph_block *block = &scorer->old->blocks[old];
    bool lacks_hashes = scorer->old->lacks_hashes, has_samples = scorer->old->has_samples;
    float per_length = block->insn_count || block->size ? OTHER_LENGTH : 0;
    float mnemonics = SAME_MNEMONICS;
    if (block->hash)
        mnemonics += rarity(scorer, look_up(scorer, hash_key(KEY_MNEMONICS, block->hash)));

    float length = log_length(block, lacks_hashes);
    int32_t least_ending = has_samples ? 0 : ending_of(block);
    int32_t most_ending = has_samples || (lacks_hashes && least_ending) ? INT32_MAX : least_ending;
    struct hw_block_features all = scorer->features;
    const float *distance_costs = scorer->distance_costs - scorer->expected[old];
    for (size_t i = first; i < first + count; i += HW_LANES) {
        hw_ints ending = hw_ints_at(all.endings + i);
        hw_ints instructions = hw_ints_at(all.instructions + i) ^ instructions_of(block);
        hw_floats_at(scores + (i - first)) =
            ANY_PAIR - hw_where((ending < least_ending) | (ending > most_ending), OTHER_ENDING) -
            per_length * hw_abs_lanes(length - hw_floats_at(all.log_lengths + i)) +
            hw_where((instructions & 0xffff) == 0, mnemonics) +
            hw_where(instructions == 0, SAME_INSTRUCTIONS) - hw_floats_at(distance_costs + i);
    }
}

static void reward(struct postings postings, float amount, uint32_t first, uint32_t count,
                   float *scores)
{
    for (size_t i = hw_lower_bound(postings.at, postings.count, block, first);
         i < postings.count && postings.at[i].block - first < count; i++)
        scores[postings.at[i].block - first] += amount;
}

void hw_score_row(const struct hw_scorer *scorer, uint32_t old, uint32_t first, uint32_t count,
                  float *scores)
{
    const struct hw_graph_block *block = &scorer->old->blocks[old];
    compare_features(scorer, old, first, count, scores);

    HW_EACH_OF (call, block->calls, block->call_count) {
        struct postings family = look_up_callee(scorer, KEY_FAMILY, call);
        struct postings callee = look_up_callee(scorer, KEY_CALLEE, call);
        reward(family, SAME_FAMILY, first, count, scores);
        reward(callee, SAME_CALLEE + rarity(scorer, callee), first, count, scores);
    }
    HW_EACH_OF (probe, block->probes, block->probe_count)
        reward(look_up(scorer, *probe), SAME_PROBES / (float)block->probe_count, first, count,
               scores);
}

static bool holds(struct postings postings, uint32_t block)
{
    size_t rank = hw_rank(postings.at, postings.count, block, block);
    return rank > 0 && postings.at[rank - 1].block == block;
}

enum hw_block_match hw_match_reason(const struct hw_scorer *scorer, uint32_t old, uint32_t new)
{
    const struct hw_graph_block *block = &scorer->old->blocks[old];
    uint64_t differences = block->hash ^ scorer->new->blocks[new].hash;
    if (!(differences & INSTRUCTIONS))
        return HW_BLOCK_BY_HASH;
    HW_EACH_OF (probe, block->probes, block->probe_count)
        if (holds(look_up(scorer, *probe), new))
            return HW_BLOCK_BY_PROBES;
    HW_EACH_OF (call, block->calls, block->call_count)
        if (holds(look_up_callee(scorer, KEY_CALLEE, call), new) ||
            holds(look_up_callee(scorer, KEY_FAMILY, call), new))
            return HW_BLOCK_BY_CALLS;
    return differences & MNEMONICS ? HW_BLOCK_BY_POSITION : HW_BLOCK_BY_MNEMONICS;
}
