// Every piece starts as a chain of its own. The two chains that gain most by it are joined, again
// and again, and those that remain are sorted by density.
//
// A join cuts chain X into X1 and X2, either of which may be empty, and arranges them with chain Y.
// Joins wait in a heap. One whose chains have changed since is dropped when it surfaces, or when a
// large heap has doubled.
#include "layout/chains.h"

#include "base/arena.h"
#include "base/sort.h"

// A chain offers to join only along its heaviest links, and others move up as those are used. Else
// a function with thousands of callees would weigh them all again after each join.
enum { MAX_OFFERS = 128 };
enum { LARGE_HEAP = 4096 };

enum part { X1, X2, Y, PARTS };
static const uint8_t arrangements[][PARTS] = {{X1, Y, X2}, {X2, X1, Y}, {Y, X2, X1}};

struct node {
    uint32_t chain, next;
    uint64_t offset; // in its chain
};

// A chain has the index of one of its pieces.
struct chain {
    struct hw_piece sum;
    uint32_t head, length;
    uint32_t changed;        // the time of its last join
    uint32_t shared;         // scratch: the first of its links with the chain being looked at
    hw_u32_vec inner, outer; // its links within itself, and in ascending order those with others
};

struct join {
    double merit;
    uint64_t cut; // the size of X1
    uint32_t x, y;
    uint32_t time;
    uint32_t arrangement;
};

struct joiner {
    const struct hw_piece_graph *graph;
    const struct hw_chain_model *model;
    struct hw_link *links; // the graph's, the heaviest first
    struct hw_piece all;
    struct node *nodes;
    struct chain *chains;
    uint32_t *next_shared; // by link: continues `shared`
    uint32_t time;
    HW_VEC(struct join) heap;
    uint32_t *some_links; // scratch, with room for all
    struct hw_arena arena;
};

static void joiner_free(struct joiner *joiner)
{
    hw_vec_free(&joiner->heap);
    hw_arena_free(&joiner->arena);
}

// The lists of chains are many and mostly short, so they grow in the arena.
static hw_error *append(struct joiner *joiner, hw_u32_vec *list, const uint32_t *links,
                        size_t count)
{
    if (list->count + count > list->capacity) {
        list->capacity = 2 * (list->count + count + 1);
        uint32_t *room = HW_NEED(hw_arena_new(&joiner->arena, uint32_t, list->capacity));
        list->at = list->count ? memcpy(room, list->at, list->count * sizeof *room) : room;
    }
    HW_EACH_OF (link, links, count)
        list->at[list->count++] = *link;
    return NULL;
}

// There is room for it.
static void heap_push(struct joiner *joiner, struct join join)
{
    struct join *heap = joiner->heap.at;
    size_t at = joiner->heap.count++;
    for (; at > 0 && heap[(at - 1) / 2].merit < join.merit; at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = join;
}

static bool is_current(const struct joiner *joiner, const struct join *join)
{
    return HW_MAX(joiner->chains[join->x].changed, joiner->chains[join->y].changed) <= join->time;
}

static void heap_weed(struct joiner *joiner)
{
    size_t count = joiner->heap.count;
    joiner->heap.count = 0;
    HW_EACH_OF (join, joiner->heap.at, count)
        if (is_current(joiner, join))
            heap_push(joiner, *join);
}

static struct join heap_pop(struct joiner *joiner)
{
    struct join *heap = joiner->heap.at, best = heap[0], last = heap[--joiner->heap.count];
    size_t at = 0, count = joiner->heap.count;
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += (child + 1 < count) & (heap[child + 1].merit > heap[child].merit);
        if (heap[child].merit <= last.merit)
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return best;
}

// What a join adds to the offsets in each part.
struct shifts {
    uint64_t of[PARTS];
};

static inline struct shifts shifts_of(const struct joiner *joiner, const struct join *join)
{
    uint64_t x1 = join->cut, x2 = joiner->chains[join->x].sum.size - x1,
             y = joiner->chains[join->y].sum.size;
    switch (arrangements[join->arrangement][0]) {
    case X1:
        return (struct shifts){{[X1] = 0, [Y] = x1, [X2] = y}};
    case X2:
        return (struct shifts){{[X2] = -x1, [X1] = x2, [Y] = x1 + x2}};
    default:
        return (struct shifts){{[Y] = 0, [X2] = y - x1, [X1] = y + x2}};
    }
}

static enum part part_of(const struct node *node, const struct join *join)
{
    unsigned is_y = node->chain != join->x; // no branch: it could not be predicted
    return is_y * Y + (!is_y & (node->offset >= join->cut)) * X2;
}

static inline double link_score(const struct joiner *joiner, const struct hw_link *link,
                                uint64_t shift)
{
    uint64_t source = joiner->nodes[link->from].offset + link->offset;
    return link->count *
           joiner->model->score((int64_t)(joiner->nodes[link->to].offset - source + shift));
}

// How much further ahead a join puts the target of a link, seen from its source.
static inline uint64_t link_shift(const struct joiner *joiner, const struct hw_link *link,
                                  const struct join *join, const struct shifts *shifts)
{
    return shifts->of[part_of(&joiner->nodes[link->to], join)] -
           shifts->of[part_of(&joiner->nodes[link->from], join)];
}

// Puts the inner links of a chain that lead across `cut` into `some_links`. Returns their number.
static size_t find_severed(const struct joiner *joiner, const struct chain *chain, uint64_t cut)
{
    size_t count = 0;
    HW_EACH (i, &chain->inner) {
        joiner->some_links[count] = *i;
        count += (joiner->nodes[joiner->links[*i].from].offset < cut) !=
                 (joiner->nodes[joiner->links[*i].to].offset < cut);
    }
    return count;
}

// Replaces `best` if `join` scores more. `shared` starts the list of links between the two chains,
// and `severed` is from find_severed().
static void consider(const struct joiner *joiner, struct join join, uint32_t shared, size_t severed,
                     struct join *best)
{
    const struct hw_link *links = joiner->links;
    const struct node *first = &joiner->nodes[0];
    struct shifts shifts = shifts_of(joiner, &join);
    if (joiner->model->keeps_first && (first->chain == join.x || first->chain == join.y) &&
        shifts.of[part_of(first, &join)] != 0)
        return;
    for (uint32_t i = shared; i != HW_NONE; i = joiner->next_shared[i])
        join.merit += link_score(joiner, &links[i], link_shift(joiner, &links[i], &join, &shifts));
    HW_EACH_OF (i, joiner->some_links, severed) {
        uint64_t shift = link_shift(joiner, &links[*i], &join, &shifts);
        if (shift)
            join.merit += link_score(joiner, &links[*i], shift) - link_score(joiner, &links[*i], 0);
    }
    if (join.merit > best->merit)
        *best = join;
}

// Tries Y after X, and the cuts of X at the places where links lead to Y or come from it.
static void consider_all(const struct joiner *joiner, uint32_t x, uint32_t y, uint32_t shared,
                         struct join *best)
{
    const struct chain *chain = &joiner->chains[x];
    struct join join = {.x = x, .y = y, .cut = chain->sum.size, .time = joiner->time};
    consider(joiner, join, shared, 0, best);
    if (chain->length > joiner->model->max_split_length)
        return;
    for (uint32_t i = shared; i != HW_NONE; i = joiner->next_shared[i]) {
        const struct hw_link *link = &joiner->links[i];
        const struct node *from = &joiner->nodes[link->from];
        join.cut = from->chain == x ? from->offset + joiner->graph->pieces.at[link->from].size
                                    : joiner->nodes[link->to].offset;
        if (join.cut == 0 || join.cut >= chain->sum.size)
            continue;
        size_t severed = find_severed(joiner, chain, join.cut);
        for (join.arrangement = 0; join.arrangement < HW_COUNT(arrangements); join.arrangement++)
            consider(joiner, join, shared, severed, best);
    }
}

static uint32_t other_end(const struct joiner *joiner, uint32_t link, uint32_t chain)
{
    uint32_t from = joiner->nodes[joiner->links[link].from].chain;
    return from != chain ? from : joiner->nodes[joiner->links[link].to].chain;
}

// Queues the best join of chain `id` with each of its neighbours from `least` on.
static hw_error *offer_joins(struct joiner *joiner, uint32_t id, uint32_t least)
{
    const struct hw_chain_model *model = joiner->model;
    const struct chain *chain = &joiner->chains[id];
    size_t offers = HW_MIN(chain->outer.count, MAX_OFFERS);
    HW_TRY(hw_vec_reserve(&joiner->heap, offers));
    HW_EACH_OF (link, chain->outer.at, offers) {
        struct chain *other = &joiner->chains[other_end(joiner, *link, id)];
        joiner->next_shared[*link] = other->shared;
        other->shared = *link;
    }
    HW_EACH_OF (link, chain->outer.at, offers) {
        uint32_t other_id = other_end(joiner, *link, id);
        struct chain *other = &joiner->chains[other_id];
        uint32_t shared = other->shared;
        other->shared = HW_NONE;
        bool is_offered_there = other_id < least && other->outer.count <= MAX_OFFERS;
        if (shared == HW_NONE || is_offered_there ||
            chain->length + other->length > model->max_length)
            continue;
        struct join best = {0};
        consider_all(joiner, id, other_id, shared, &best);
        consider_all(joiner, other_id, id, shared, &best);
        if (best.merit > 0 && model->merit)
            best.merit = model->merit(best.merit, chain->sum, other->sum, joiner->all);
        if (best.merit > 0)
            heap_push(joiner, best);
    }
    return NULL;
}

static void arrange_nodes(struct joiner *joiner, const struct join *join)
{
    struct shifts shifts = shifts_of(joiner, join);
    struct chain *x = &joiner->chains[join->x];
    uint32_t heads[PARTS] = {x->head, x->head, joiner->chains[join->y].head};
    while (heads[X2] != HW_NONE && joiner->nodes[heads[X2]].offset < join->cut)
        heads[X2] = joiner->nodes[heads[X2]].next;

    uint32_t *tail = &x->head;
    HW_EACH_OF (part, arrangements[join->arrangement], PARTS) {
        uint32_t end = *part == X1 ? heads[X2] : HW_NONE;
        for (uint32_t id = heads[*part]; id != end; id = *tail) {
            joiner->nodes[id].chain = join->x;
            joiner->nodes[id].offset += shifts.of[*part];
            *tail = id;
            tail = &joiner->nodes[id].next;
        }
    }
    *tail = HW_NONE;
}

// Merges the outer links of Y into those of X. The ones that they share become inner links.
static hw_error *merge_outer(struct joiner *joiner, struct chain *x, const struct chain *y)
{
    const hw_u32_vec *a = &x->outer, *b = &y->outer;
    size_t count = 0;
    for (size_t i = 0, j = 0; i < a->count || j < b->count;) {
        uint32_t left = i < a->count ? a->at[i] : HW_NONE,
                 right = j < b->count ? b->at[j] : HW_NONE;
        if (left == right)
            HW_TRY(append(joiner, &x->inner, &left, 1));
        else
            joiner->some_links[count++] = HW_MIN(left, right);
        i += left <= right;
        j += right <= left;
    }
    x->outer.count = 0;
    return append(joiner, &x->outer, joiner->some_links, count);
}

// Chain X takes in chain Y.
static hw_error *apply_join(struct joiner *joiner, const struct join *join)
{
    struct chain *x = &joiner->chains[join->x], *y = &joiner->chains[join->y];
    HW_TRY(merge_outer(joiner, x, y));
    HW_TRY(append(joiner, &x->inner, y->inner.at, y->inner.count));

    arrange_nodes(joiner, join);
    x->sum = (struct hw_piece){x->sum.size + y->sum.size, x->sum.heat + y->sum.heat};
    x->length += y->length;
    y->length = 0;
    x->changed = y->changed = ++joiner->time;
    return offer_joins(joiner, join->x, 0);
}

static int compare_links(const void *left, const void *right)
{
    const struct hw_link *a = left, *b = right;
    return HW_COMPARE(b->count, a->count) ?: HW_COMPARE(a->from, b->from) ?: HW_COMPARE(a->offset, b->offset) ?: HW_COMPARE(a->to, b->to);
}

static hw_error *start_chains(struct joiner *joiner)
{
    const struct hw_piece_graph *graph = joiner->graph;
    joiner->links = HW_NEED(hw_arena_copy_vec(&joiner->arena, &graph->links));
    hw_sort_short(joiner->links, graph->links.count, compare_links);
    joiner->nodes = HW_NEED(hw_arena_new(&joiner->arena, struct node, graph->pieces.count));
    joiner->chains = HW_NEED(hw_arena_new(&joiner->arena, struct chain, graph->pieces.count));
    joiner->next_shared = HW_NEED(hw_arena_new(&joiner->arena, uint32_t, graph->links.count));
    joiner->some_links = HW_NEED(hw_arena_new(&joiner->arena, uint32_t, graph->links.count));
    for (uint32_t i = 0; i < graph->pieces.count; i++) {
        joiner->nodes[i] = (struct node){.chain = i, .next = HW_NONE};
        joiner->chains[i] = (struct chain){graph->pieces.at[i], i, 1, .shared = HW_NONE};
        joiner->all.size += graph->pieces.at[i].size;
        joiner->all.heat += graph->pieces.at[i].heat;
    }
    for (uint32_t i = 0; i < graph->links.count; i++) {
        const struct hw_link *link = &joiner->links[i];
        if (link->from == link->to)
            continue;
        HW_TRY(append(joiner, &joiner->chains[link->from].outer, &i, 1));
        HW_TRY(append(joiner, &joiner->chains[link->to].outer, &i, 1));
    }
    for (uint32_t i = 0; i < graph->pieces.count; i++)
        HW_TRY(offer_joins(joiner, i, i));
    return NULL;
}

struct ranked {
    double density;
    uint32_t head;
};

static int compare_ranked(const void *left, const void *right)
{
    const struct ranked *a = left, *b = right;
    return a->density != b->density ? HW_COMPARE(b->density, a->density)
                                    : HW_COMPARE(a->head, b->head);
}

static hw_error *concatenate(const struct joiner *joiner, uint32_t *order)
{
    HW_SCOPED(hw_vec_free) HW_VEC(struct ranked) ranking = {0};
    HW_EACH_OF (chain, joiner->chains, joiner->graph->pieces.count) {
        bool leads = joiner->model->keeps_first && chain->head == 0;
        double density = leads ? __builtin_inf() : chain->sum.heat / (double)chain->sum.size;
        if (chain->length)
            HW_TRY(hw_vec_push(&ranking, {density, chain->head}));
    }
    hw_sort_with(&ranking, compare_ranked);
    HW_EACH (chain, &ranking)
        for (uint32_t id = chain->head; id != HW_NONE; id = joiner->nodes[id].next)
            *order++ = id;
    return NULL;
}

hw_error *hw_graph_order(const struct hw_piece_graph *graph, const struct hw_chain_model *model,
                         uint32_t *order)
{
    uint64_t room[1024]; // enough for most graphs, which so keep off the heap and its lock
    HW_SCOPED(joiner_free)
    struct joiner joiner = {graph, model, .arena = {.next = (char *)room, .room = sizeof room}};
    HW_TRY(start_chains(&joiner));
    for (size_t weeded = LARGE_HEAP; joiner.heap.count;) {
        struct join join = heap_pop(&joiner);
        if (is_current(&joiner, &join))
            HW_TRY(apply_join(&joiner, &join));
        if (joiner.heap.count > 2 * weeded) {
            heap_weed(&joiner);
            weeded = HW_MAX(joiner.heap.count, LARGE_HEAP);
        }
    }
    return concatenate(&joiner, order);
}

void hw_graph_free(struct hw_piece_graph *graph)
{
    hw_vec_free(&graph->pieces);
    hw_vec_free(&graph->links);
}
