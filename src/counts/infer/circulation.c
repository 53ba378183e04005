// Successive shortest paths on convex costs. Every arc starts at its own optimum, which leaves some
// nodes with a surplus and others short. Each surplus then moves to the nearest shortage. Node
// potentials keep all lengths non-negative, so the search is Dijkstra's and stops at the first
// shortage: in a CFG that is usually a few blocks away, however large the function is.
//
// Where thousands of observations contradict each other, the searches grow wide. So there is a
// budget, linear in the size of the network, and what is left when it is spent goes the shortest
// way. That has a budget too, and the rest goes to and from the root along two trees.
#include "counts/infer/circulation.h"

#include "base/arena.h"

#include <math.h>

// The cost curve is cut into straight pieces at these multiples of the observed count. A slope is
// 1 - log(b / a) / (b - a) between the ends a and b, and is finite in the outer two pieces.
static const struct {
    double end, slope;
} pieces[] = {
    {1. / 64, -150}, {1. / 16, -28.6}, {1. / 4, -6.39}, {0.5, -1.77}, {0.8, -0.567},
    {1, -0.116},     {1.25, 0.107},    {2, 0.373},      {4, 0.653},   {INFINITY, 0.9},
};

static const double ROUNDING = 1e-13; // the relative error of a potential

enum {
    AT_OBSERVED = 5, // the piece that ends there
    BUDGET_PER_ARC = 100,
    LEAST_QUICK_BUDGET = 1 << 23,
};

// One way along an arc. The move with the id 2i raises the flow of arc i, and 2i + 1 lowers it.
struct move {
    double cost;
    int64_t room; // how far the flow can go at this cost
    uint32_t to, id;
};

struct node {
    double potential, distance;
    int64_t surplus;
    uint32_t first_move, move_count;
    uint32_t reached_by; // the id of a move
    uint32_t search;     // the last one that reached it
    bool is_settled, is_connected, is_isolated;
};

struct queued {
    double distance;
    uint32_t node;
};

struct solver {
    struct hw_arc *arcs;
    struct move *moves;   // those from one node lie together
    uint32_t *move_index; // in `moves`, by id
    struct node *nodes;
    struct queued *heap;
    uint32_t *settled;
    size_t heap_size, settled_count;
    size_t expanded_count; // the settled nodes wait in line to be expanded
    uint32_t search;
    int64_t budget;       // of moves to look at; a computed goto has hundreds from one node
    int64_t quick_budget; // of those and of the moves that are made, in searches of any kind
    int64_t least_flow;   // of an arc that a quick search may go back along
};

static int64_t piece_end(const struct hw_arc *arc, size_t piece)
{
    return piece + 1 < HW_COUNT(pieces) ? (int64_t)(arc->observed.count * pieces[piece].end + 0.5)
                                        : INT64_MAX;
}

static struct move *move_of(const struct solver *solver, size_t id)
{
    return &solver->moves[solver->move_index[id]];
}

static void set_flow(struct solver *solver, size_t index, int64_t flow)
{
    struct hw_arc *arc = &solver->arcs[index];
    struct move *up = move_of(solver, 2 * index), *down = move_of(solver, 2 * index + 1);
    arc->flow = flow;

    if (arc->observed.count == 0) {
        up->cost = arc->observed.weight * pieces[HW_COUNT(pieces) - 1].slope;
        up->room = INT64_MAX;
        down->cost = -up->cost;
        down->room = flow;
        return;
    }
    size_t piece = AT_OBSERVED;
    while (piece > 0 && piece_end(arc, piece - 1) >= flow)
        piece--;
    while (piece_end(arc, piece) < flow)
        piece++;
    int64_t start = piece ? piece_end(arc, piece - 1) : 0, end = piece_end(arc, piece);
    down->room = flow - start;
    down->cost = -arc->observed.weight * pieces[piece].slope;
    while (end == flow)
        end = piece_end(arc, ++piece);
    up->room = end - flow;
    up->cost = arc->observed.weight * pieces[piece].slope;
}

static void heap_push(struct solver *solver, struct queued item)
{
    size_t at = solver->heap_size++;
    for (; at > 0 && solver->heap[(at - 1) / 2].distance > item.distance; at = (at - 1) / 2)
        solver->heap[at] = solver->heap[(at - 1) / 2];
    solver->heap[at] = item;
}

static uint32_t heap_pop(struct solver *solver)
{
    struct queued *heap = solver->heap, last = heap[--solver->heap_size];
    uint32_t nearest = heap[0].node;
    size_t at = 0;
    for (size_t child = 1; child < solver->heap_size; at = child, child = 2 * at + 1) {
        child += child + 1 < solver->heap_size && heap[child + 1].distance < heap[child].distance;
        if (heap[child].distance >= last.distance)
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return nearest;
}

static void settle(struct solver *solver, uint32_t id)
{
    solver->nodes[id].is_settled = true;
    solver->settled[solver->settled_count++] = id;
}

// Most moves are free, thanks to the potentials. Nothing can be nearer than where those lead, so
// they bypass the heap.
static inline void reach(struct solver *solver, uint32_t id, double from, double step,
                         uint32_t move)
{
    struct node *node = &solver->nodes[id];
    double distance = from + step;
    if (node->search == solver->search && (node->is_settled || node->distance <= distance))
        return;
    node->search = solver->search;
    node->is_settled = false;
    node->distance = distance;
    node->reached_by = move;
    if (step == 0)
        settle(solver, id);
    else
        heap_push(solver, (struct queued){distance, id});
}

// The length of a move, or a negative number if it is barred.
typedef double move_length(const struct solver *solver, const struct node *from,
                           const struct move *move);

static double reduced_cost(const struct solver *solver, const struct node *from,
                           const struct move *move)
{
    double cost = move->cost + from->potential - solver->nodes[move->to].potential;
    bool is_free = cost <= ROUNDING * (fabs(from->potential) + fabs(move->cost));
    return !move->room ? -1 : is_free ? 0 : cost;
}

static double plain_cost(const struct solver *solver, HW_UNUSED const struct node *from,
                         const struct move *move)
{
    const struct hw_arc *arc = &solver->arcs[move->id / 2];
    if (move->id % 2 && arc->flow < solver->least_flow)
        return -1;
    return HW_MAX(move->cost, 0) + arc->observed.weight / 8;
}

static double cost_of_opening(const struct solver *solver, HW_UNUSED const struct node *from,
                              const struct move *move)
{
    const struct hw_arc *arc = &solver->arcs[move->id / 2];
    if (move->id % 2)
        return -1;
    return arc->flow ? 0 : arc->observed.weight;
}

static void start_search(struct solver *solver, uint32_t start)
{
    solver->search++;
    solver->heap_size = solver->settled_count = solver->expanded_count = 0;
    reach(solver, start, 0, 0, HW_NONE);
}

static inline uint32_t next_nearest(struct solver *solver)
{
    while (solver->expanded_count == solver->settled_count) {
        if (!solver->heap_size)
            return HW_NONE;
        uint32_t id = heap_pop(solver);
        if (!solver->nodes[id].is_settled)
            settle(solver, id);
    }
    return solver->settled[solver->expanded_count++];
}

// The next nearest node that is short of flow, or HW_NONE.
static inline uint32_t find_shortage(struct solver *solver, move_length *length)
{
    for (uint32_t id; (id = next_nearest(solver)) != HW_NONE;) {
        const struct node *node = &solver->nodes[id];
        solver->quick_budget -= node->move_count;
        HW_EACH_OF (move, solver->moves + node->first_move, node->move_count) {
            double step = length(solver, node, move);
            if (step >= 0)
                reach(solver, move->to, node->distance, step, move->id);
        }
        if (node->surplus < 0)
            return id;
    }
    return HW_NONE;
}

#define EACH_MOVE_TO(move, solver, end)                                                            \
    for (uint32_t move = (solver)->nodes[end].reached_by; move != HW_NONE;                         \
         move = (solver)->nodes[move_of(solver, move ^ 1)->to].reached_by)

static void send(struct solver *solver, uint32_t end, int64_t amount)
{
    EACH_MOVE_TO (move, solver, end) {
        set_flow(solver, move / 2, solver->arcs[move / 2].flow + (move % 2 ? -amount : amount));
        solver->quick_budget--;
    }
}

// Moves surplus along the path found, as far as the limits of its moves allow.
static void supply(struct solver *solver, uint32_t start, uint32_t end, bool within_pieces)
{
    struct node *source = &solver->nodes[start], *sink = &solver->nodes[end];
    int64_t amount = HW_MIN(source->surplus, -sink->surplus);
    EACH_MOVE_TO (move, solver, end)
        if (within_pieces)
            amount = HW_MIN(amount, move_of(solver, move)->room);
        else if (move % 2)
            amount = HW_MIN(amount, solver->arcs[move / 2].flow);
    send(solver, end, amount);
    source->surplus -= amount;
    sink->surplus += amount;
}

static void drain_exactly(struct solver *solver, uint32_t start)
{
    start_search(solver, start);
    uint32_t end = find_shortage(solver, reduced_cost);
    assert(end != HW_NONE); // the surplus can always go back the way it came
    double distance = solver->nodes[end].distance;
    HW_EACH_OF (id, solver->settled, solver->settled_count) {
        struct node *node = &solver->nodes[*id];
        node->potential += node->distance - distance;
        solver->budget -= node->move_count;
    }
    supply(solver, start, end, true);
}

// One search serves all the shortages that it comes to.
static void drain_quickly(struct solver *solver, uint32_t start)
{
    start_search(solver, start);
    solver->least_flow = solver->nodes[start].surplus;
    for (uint32_t end; solver->nodes[start].surplus > 0 && solver->quick_budget > 0;
         supply(solver, start, end, false))
        while ((end = find_shortage(solver, plain_cost)) == HW_NONE) {
            start_search(solver, start);
            solver->least_flow = (solver->least_flow + 15) / 16;
        }
}

static double cost_of_opening_back(const struct solver *solver, const struct node *from,
                                   const struct move *move)
{
    return cost_of_opening(solver, from, &(struct move){.id = move->id ^ 1});
}

// Finds the cheapest ways from the root to all nodes, or from all to the root.
static void grow_tree(struct solver *solver, move_length *length)
{
    start_search(solver, 0);
    while (find_shortage(solver, length) != HW_NONE)
        ;
}

static void add_flow(struct solver *solver, struct hw_arc *arc, int64_t amount)
{
    arc->flow += amount;
    solver->nodes[arc->from].surplus -= amount;
    solver->nodes[arc->to].surplus += amount;
}

// Hands what each node has or lacks to its parent in that tree, as far as no flow gets negative.
static void sweep_tree(struct solver *solver)
{
    for (size_t i = solver->settled_count; i-- > 1;) {
        const struct node *node = &solver->nodes[solver->settled[i]];
        struct hw_arc *arc = &solver->arcs[node->reached_by / 2];
        add_flow(solver, arc,
                 HW_MAX(node->reached_by % 2 ? node->surplus : -node->surplus, -arc->flow));
    }
}

static void drain_along_trees(struct solver *solver, size_t arc_count)
{
    move_length *const ways[] = {cost_of_opening_back, cost_of_opening};
    HW_EACH_OF (way, ways, HW_COUNT(ways)) { // what is off either tree can have no flow
        grow_tree(solver, *way);
        HW_EACH_OF (arc, solver->arcs, arc_count)
            if (solver->nodes[arc->from].search != solver->search ||
                solver->nodes[arc->to].search != solver->search)
                add_flow(solver, arc, -arc->flow);
    }
    HW_EACH_OF (way, ways, HW_COUNT(ways)) {
        grow_tree(solver, *way);
        sweep_tree(solver);
    }
}

// Marks all that flow reaches from `start`.
static void connect_from(struct solver *solver, uint32_t start)
{
    uint32_t *stack = solver->settled;
    size_t depth = 0;
    solver->nodes[stack[depth++] = start].is_connected = true;
    while (depth) {
        const struct node *node = &solver->nodes[stack[--depth]];
        HW_EACH_OF (move, solver->moves + node->first_move, node->move_count)
            if (move->id % 2 == 0 && solver->arcs[move->id / 2].flow &&
                !solver->nodes[move->to].is_connected)
                solver->nodes[stack[depth++] = move->to].is_connected = true;
    }
}

static bool find_route(struct solver *solver, uint32_t from, uint32_t to)
{
    solver->nodes[to].surplus = -1;
    start_search(solver, from);
    bool found = find_shortage(solver, cost_of_opening) == to;
    solver->nodes[to].surplus = 0;
    return found;
}

// A loop balances by itself, though nothing enters it. One unit from the root and back mends that.
static void connect_cycles(struct solver *solver, size_t arc_count)
{
    connect_from(solver, 0);
    HW_EACH_OF (arc, solver->arcs, arc_count) {
        if (!arc->flow || solver->nodes[arc->from].is_connected || solver->quick_budget <= 0)
            continue;
        if (find_route(solver, arc->from, 0) && find_route(solver, 0, arc->from)) {
            send(solver, arc->from, 1);
            find_route(solver, arc->from, 0);
            send(solver, 0, 1);
        }
        connect_from(solver, arc->from);
    }
}

// The same for all such loops at once.
static void connect_along_trees(struct solver *solver, size_t arc_count, uint32_t node_count)
{
    HW_EACH_OF (node, solver->nodes, node_count)
        node->is_connected = false;
    connect_from(solver, 0);
    HW_EACH_OF (arc, solver->arcs, arc_count) {
        if (arc->flow && !solver->nodes[arc->from].is_connected) {
            solver->nodes[arc->from].is_isolated = true;
            connect_from(solver, arc->from);
        }
    }
    for (int sign = -1; sign <= 1; sign += 2) {
        grow_tree(solver, sign < 0 ? cost_of_opening : cost_of_opening_back);
        HW_EACH_OF (node, solver->nodes, node_count)
            node->surplus = sign * node->is_isolated;
        sweep_tree(solver);
    }
}

static void add_move(struct solver *solver, uint32_t id, uint32_t from, uint32_t to)
{
    solver->move_index[id] = --solver->nodes[from].first_move;
    *move_of(solver, id) = (struct move){.to = to, .id = id};
}

// Starts each arc at its observed count. A node's moves are filled in from their end.
static void add_arcs(struct solver *solver, size_t arc_count, uint32_t node_count)
{
    HW_EACH_OF (arc, solver->arcs, arc_count) {
        solver->nodes[arc->from].move_count++;
        solver->nodes[arc->to].move_count++;
    }
    uint32_t end = 0;
    HW_EACH_OF (node, solver->nodes, node_count)
        node->first_move = end += node->move_count;
    for (uint32_t i = 0; i < arc_count; i++) {
        struct hw_arc *arc = &solver->arcs[i];
        arc->observed.count = HW_MIN(arc->observed.count, HW_MAX_OBSERVED);
        add_move(solver, 2 * i, arc->from, arc->to);
        add_move(solver, 2 * i + 1, arc->to, arc->from);
        set_flow(solver, i, (int64_t)(arc->observed.count + 0.5));
        solver->nodes[arc->from].surplus -= arc->flow;
        solver->nodes[arc->to].surplus += arc->flow;
    }
}

hw_error *hw_circulate(struct hw_arc *arcs, size_t arc_count, uint32_t node_count)
{
    HW_SCOPED(hw_arena_free) struct hw_arena arena = {0};
    size_t size = HW_MIN(arc_count, 4 * (size_t)node_count); // many jumps may share a large table
    struct solver solver = {.arcs = arcs, .budget = BUDGET_PER_ARC * (int64_t)(size + 1000)};
    solver.moves = HW_NEED(hw_arena_new(&arena, struct move, 2 * arc_count));
    solver.move_index = HW_NEED(hw_arena_new(&arena, uint32_t, 2 * arc_count));
    solver.nodes = HW_NEED(hw_arena_new(&arena, struct node, node_count));
    solver.heap = HW_NEED(hw_arena_new(&arena, struct queued, 2 * arc_count + 1));
    solver.settled = HW_NEED(hw_arena_new(&arena, uint32_t, node_count));
    solver.quick_budget = 2 * solver.budget + LEAST_QUICK_BUDGET;
    add_arcs(&solver, arc_count, node_count);

    // A stride through the nodes, so that no surplus is swept along a whole chain of blocks.
    for (uint32_t stride = 1; stride <= node_count; stride *= 2)
        for (uint32_t node = stride - 1; node < node_count; node += 2 * stride)
            while (solver.nodes[node].surplus > 0 && solver.quick_budget > 0)
                (solver.budget > 0 ? drain_exactly : drain_quickly)(&solver, node);
    connect_cycles(&solver, arc_count);
    if (solver.quick_budget <= 0) {
        drain_along_trees(&solver, arc_count);
        connect_along_trees(&solver, arc_count, node_count);
    }
    return NULL;
}
