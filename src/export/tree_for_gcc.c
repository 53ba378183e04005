// GCC gives a block the highest count of its statements, and from there on only ever raises counts.
// So one that is too low gets mended, and one that is too high makes a rare branch the likely one.
// A location therefore has the count of its coldest code: that of `rare()` in `if (x) rare();`.
// What precedes its first statement was moved there, out of a loop, and does not count.
// Copies of it that are known as such, in clones of the function or by their discriminator, add up.
//
// With a profile, GCC splits no function into an inlined head and an `f.part.0`. So both pieces go
// back to the function itself.
#include "export/tree.h"

// GCC 16's discriminator has, from its low end: a base, the factor by which a loop was unrolled,
// and the number of a copy. Only the base exists when the profile is read.
enum { BASE_BITS = 8, FACTOR_BITS = 7 };

// Where the code of a scope is counted.
struct place {
    uint32_t instance; // HW_NONE until it has code
    uint32_t body;     // the scope that is the whole function, in one of its copies
    uint64_t hottest;  // of its own lines
};

struct builder {
    struct hw_tree *tree;
    const struct hw_coverage *coverage;
    const struct hw_source_map *map;
    bool has_discriminators;
    HW_VEC(struct place) places; // by scope
    struct hw_map split_funcs;   // their instances, by identity_of()
    struct hw_map count_of;      // the index in the tree of each copy of a location
    HW_VEC(bool) has_statement;  // by that index
};

static void builder_free(struct builder *builder)
{
    hw_vec_free(&builder->places);
    hw_map_free(&builder->split_funcs);
    hw_map_free(&builder->count_of);
    hw_vec_free(&builder->has_statement);
}

static uint64_t identity_of(const struct hw_scope *scope)
{
    const char *name = scope->linkage_name ?: scope->name ?: "";
    return hw_hash(name, strlen(name)) + scope->line;
}

static const char *symbol_at(const struct builder *builder, uint64_t address)
{
    const struct hw_binary *binary = builder->coverage->binary;
    uint32_t func = hw_func_holding(binary, address);
    return func == HW_NONE ? "" : binary->funcs.at[func].name;
}

static bool is_in_part(const struct builder *builder, uint64_t address)
{
    return strstr(symbol_at(builder, address), ".part.");
}

// A static function has no linkage name, but is looked up by its symbol if it has one.
static struct hw_string name_of(const struct builder *builder, const struct hw_scope *scope,
                                uint64_t address)
{
    const char *name = scope->linkage_name ?: scope->name ?: "";
    if (scope->parent == HW_NONE && !scope->linkage_name &&
        hw_starts_with(symbol_at(builder, address), "_Z"))
        name = symbol_at(builder, address);
    return (struct hw_string){name, strcspn(name, ".")};
}

static uint64_t locate(const struct builder *builder, uint32_t scope, struct hw_source_line source)
{
    return hw_location_of((uint16_t)(source.line - builder->map->scopes.at[scope].line),
                          builder->has_discriminators ? source.discriminator % (1 << BASE_BITS)
                                                      : 0);
}

// A part that was inlined back is called from its function's first line, or from none.
static bool is_rejoined_part(const struct builder *builder, const struct hw_scope *scope)
{
    return (scope->call.line == 0 || scope->call.line == scope->line) &&
           identity_of(scope) == identity_of(&builder->map->scopes.at[scope->parent]);
}

// `address` is in the scope's code.
static hw_error *find_place(struct builder *builder, uint32_t id, uint64_t address)
{
    const struct hw_scope *scope = &builder->map->scopes.at[id];
    struct place *place = &builder->places.at[id];
    if (place->instance != HW_NONE)
        return NULL;
    place->body = id;
    if (scope->parent == HW_NONE)
        return hw_tree_enter(builder->tree, HW_NONE, 0, name_of(builder, scope, address),
                             &place->instance);
    HW_TRY(find_place(builder, scope->parent, address));
    const struct place *outer = &builder->places.at[scope->parent];
    if (is_rejoined_part(builder, scope)) {
        *place = (struct place){outer->instance, outer->body};
        return NULL;
    }
    if ((place->instance = hw_map_get(&builder->split_funcs, identity_of(scope))) != HW_NONE)
        return NULL;
    place->body = outer->body;
    return hw_tree_enter(builder->tree, outer->instance,
                         locate(builder, scope->parent, scope->call),
                         name_of(builder, scope, address), &place->instance);
}

static uint32_t outermost(const struct builder *builder, uint32_t scope)
{
    while (builder->map->scopes.at[scope].parent != HW_NONE)
        scope = builder->map->scopes.at[scope].parent;
    return scope;
}

static hw_error *find_split_funcs(struct builder *builder)
{
    uint32_t last = HW_NONE;
    HW_EACH (range, &builder->map->ranges) {
        uint32_t scope = outermost(builder, range->scope);
        if (scope != last && is_in_part(builder, range->start)) {
            HW_TRY(find_place(builder, scope, range->start));
            HW_TRY(hw_map_set(&builder->split_funcs, identity_of(&builder->map->scopes.at[scope]),
                              builder->places.at[scope].instance));
        }
        last = scope;
    }
    return NULL;
}

// Plain samples also measure how slow an instruction is, and most have none: there the hottest
// counts.
static hw_error *add_count(struct builder *builder, const struct hw_source_range *code,
                           uint64_t count)
{
    struct hw_tree *tree = builder->tree;
    const struct place *place = &builder->places.at[code->scope];
    uint32_t variant = builder->has_discriminators ? code->source.discriminator >> BASE_BITS : 0;
    uint64_t location = locate(builder, code->scope, code->source);
    count = hw_multiply(count, variant % (1 << FACTOR_BITS) ?: 1);
    const uint64_t key[] = {place->body, place->instance, location, variant};
    uint32_t index = (uint32_t)tree->counts.count;
    HW_TRY(hw_map_add(&builder->count_of, hw_hash(key, sizeof key), &index));
    if (index == tree->counts.count) {
        HW_TRY(hw_vec_push(&tree->counts, {location, count, place->instance, HW_NONE}));
        HW_TRY(hw_vec_push(&builder->has_statement, false));
    }
    uint64_t *kept = &tree->counts.at[index].count;
    if (builder->coverage->has_samples)
        *kept = HW_MAX(*kept, count);
    else if (count < *kept || (code->follows_statement && !builder->has_statement.at[index]))
        *kept = count;
    builder->has_statement.at[index] |= code->follows_statement;
    return NULL;
}

// The first instruction that is no padding, or the end. Only that one is sure to be of the range's
// line: padding, and code without a line, have that of the code before.
static uint64_t first_insn_of(const struct builder *builder, const struct hw_source_range *range)
{
    uint64_t address = range->start;
    while (address < range->end) {
        struct hw_insn insn = hw_insn_at(builder->coverage->binary, address);
        if (insn.flow != HW_FLOW_NOP)
            return address;
        address += insn.size;
    }
    return range->end;
}

static hw_error *add_range(struct builder *builder, const struct hw_source_range *range)
{
    const struct hw_coverage *coverage = builder->coverage;
    HW_TRY(find_place(builder, range->scope, range->start));
    struct place *place = &builder->places.at[range->scope];
    uint64_t most = 0;
    for (struct hw_stretches at = hw_stretches_in(coverage, range->start, range->end);
         hw_next_stretch(&at);)
        most = HW_MAX(most, at.count);
    place->hottest = HW_MAX(place->hottest, most);
    hw_add(&builder->tree->instances.at[place->instance].total, most);
    if (coverage->has_samples)
        return most ? add_count(builder, range, most) : NULL;
    uint64_t first = first_insn_of(builder, range);
    return first < range->end ? add_count(builder, range, hw_count_at(coverage, first)) : NULL;
}

// Each inlined head of a split function becomes a call again.
static hw_error *add_heads(struct builder *builder)
{
    HW_EACH (place, &builder->places) {
        uint32_t id = (uint32_t)(place - builder->places.at);
        const struct hw_scope *scope = &builder->map->scopes.at[id];
        if (place->instance == HW_NONE || place->body != id || scope->parent == HW_NONE)
            continue;
        hw_add(&builder->tree->instances.at[place->instance].head, place->hottest);
        HW_TRY(add_count(builder,
                         &(struct hw_source_range){.scope = scope->parent, .source = scope->call},
                         place->hottest));
    }
    return NULL;
}

// GCC wants the targets of indirect calls only.
static hw_error *add_call(struct builder *builder, const struct hw_covered_call *call)
{
    struct hw_tree *tree = builder->tree;
    const struct hw_source_range *site = hw_source_range_at(builder->map, call->site),
                                 *start = hw_source_range_at(builder->map, call->callee);
    if (!start || is_in_part(builder, call->callee))
        return NULL;
    struct hw_instance *callee =
        &tree->instances.at[builder->places.at[outermost(builder, start->scope)].instance];
    hw_add(&callee->head, call->count);
    if (!site || !call->is_indirect)
        return NULL;
    uint64_t location = locate(builder, site->scope, site->source);
    uint32_t caller = builder->places.at[site->scope].instance;
    HW_TRY(hw_vec_push(&tree->counts, {location, 0, caller, HW_NONE})); // a target needs a line
    return hw_vec_push(&tree->counts, {location, call->count, caller, callee->name});
}

hw_error *hw_tree_for_gcc(struct hw_tree *tree, const struct hw_coverage *coverage,
                          const struct hw_source_map *map, bool has_discriminators)
{
    HW_SCOPED(builder_free) struct builder builder = {tree, coverage, map, has_discriminators};
    for (size_t i = 0; i < map->scopes.count; i++)
        HW_TRY(hw_vec_push(&builder.places, {HW_NONE}));
    HW_TRY(find_split_funcs(&builder));
    HW_EACH (range, &map->ranges)
        HW_TRY(add_range(&builder, range));
    HW_TRY(add_heads(&builder));
    HW_EACH (call, &coverage->calls)
        HW_TRY(add_call(&builder, call));
    HW_TRY(hw_tree_sort(tree, HW_JOIN_SUM));
    HW_EACH_OF (id, tree->order.at + tree->roots.first, tree->roots.count) // each has been called
        tree->instances.at[*id].head = HW_MAX(tree->instances.at[*id].head, 1);
    return NULL;
}
