#include "rewrite/analyze/values.h"

// A holder with more values than these is one of callbacks.
enum { MAX_VALUES = 16 };
enum { NEARBY = 64, MAX_LOCAL_SIZE = 256, MAX_REACH = 1 << 16 };

void hw_state_init(struct hw_machine *machine, struct hw_state *state)
{
    memset(state, 0, offsetof(struct hw_state, cells));
    for (unsigned reg = 0; reg < HW_GENERAL_COUNT; reg++)
        state->registers[reg].object = HW_INITIAL + reg;
    machine->next_object = HW_INITIAL + HW_GENERAL_COUNT;
}

static struct hw_value new_object(struct hw_machine *machine)
{
    return (struct hw_value){machine->next_object++};
}

void hw_note_use(struct hw_machine *machine, struct hw_value value, enum hw_use use)
{
    HW_EACH_SOURCE (source, machine, value)
        source->uses |= use;
}

void hw_note_reach(struct hw_machine *machine, struct hw_value value, int64_t distance)
{
    if (distance < -MAX_REACH || distance > MAX_REACH)
        return;
    HW_EACH_SOURCE (source, machine, value) {
        source->lowest = HW_MIN(source->lowest, (int32_t)distance);
        source->highest = HW_MAX(source->highest, (int32_t)distance);
    }
}

static struct hw_source *first_source(struct hw_machine *machine, struct hw_value code)
{
    return &machine->sources[__builtin_ctz(code.offset)];
}

struct hw_value hw_add_source(struct hw_machine *machine, struct hw_source source)
{
    unsigned at = 0;
    while (at < machine->source_count && (machine->sources[at].address != source.address ||
                                          machine->sources[at].is_operand != source.is_operand))
        at++;
    if (at == HW_COUNT(machine->sources) || !machine->has_started)
        return (struct hw_value){HW_UNKNOWN};
    if (at == machine->source_count)
        machine->sources[machine->source_count++] = source;
    return (struct hw_value){HW_CODE, 1u << at};
}

uint64_t hw_leading_objects(const struct hw_state *state)
{
    uint64_t objects = 0, before;
    do {
        before = objects;
        HW_EACH_OF (cell, state->cells, state->cell_count)
            if (cell->place.object >= HW_INITIAL && hw_may_lead(objects, cell->value))
                objects |= (uint64_t)1 << cell->place.object % 64;
    } while (objects != before);
    return objects;
}

// The stack is one object, but holds many.
bool hw_is_field(const struct hw_machine *machine, const struct hw_state *state,
                 struct hw_value pointer, const struct hw_cell *cell)
{
    const struct hw_convention *convention = machine->analyzer->backend->convention;
    int32_t offset = (int32_t)(cell->place.offset - pointer.offset);
    return cell->place.object == pointer.object &&
           (pointer.object == state->registers[convention->stack].object
                ? offset >= 0 && offset < MAX_LOCAL_SIZE
                : offset == (int16_t)offset);
}

static struct hw_value either(struct hw_value a, struct hw_value b)
{
    if (a.object == HW_CODE && b.object == HW_CODE)
        return (struct hw_value){HW_CODE, a.offset | b.offset};
    return a.object <= HW_NUMBER || b.object == HW_CODE ? b : a;
}

static void drop_cell(struct hw_state *state, struct hw_cell *cell)
{
    state->cell_count--;
    memmove(cell, cell + 1, (size_t)(state->cells + state->cell_count - cell) * sizeof *cell);
}

// The oldest cell that does not matter yet makes room.
static struct hw_cell *add_cell(struct hw_state *state, struct hw_cell added)
{
    if (state->cell_count == HW_COUNT(state->cells)) {
        uint64_t leading = hw_leading_objects(state);
        unsigned at = 0;
        while (at + 1 < state->cell_count && hw_may_lead(leading, state->cells[at].value))
            at++;
        drop_cell(state, &state->cells[at]);
    }
    state->cells[state->cell_count] = added;
    return &state->cells[state->cell_count++];
}

// A word that is not known yet may well point to something.
static struct hw_cell *cell_at(struct hw_machine *machine, struct hw_state *state,
                               struct hw_value place, uint32_t base)
{
    HW_EACH_OF (cell, state->cells, state->cell_count)
        if (cell->place.object == place.object && cell->place.offset == place.offset)
            return cell;
    return add_cell(state, (struct hw_cell){place, new_object(machine), base});
}

static void note_object(struct hw_machine *machine, struct hw_value value, uint32_t object)
{
    HW_EACH_SOURCE (source, machine, value)
        source->object = object;
}

// Makes the route of a holder lead from `word` to its value.
static void plant(struct hw_machine *machine, struct hw_state *state, struct hw_value *word,
                  const struct hw_holder *holder)
{
    uint32_t object = HW_UNKNOWN;
    HW_EACH_OF (offset, holder->route.offsets, holder->route.length) {
        if (word->object <= HW_NUMBER)
            *word = new_object(machine);
        if (word->object < HW_INITIAL && word->object != HW_IMAGE)
            return;
        object = word->object;
        struct hw_value place = {object, word->offset + (uint32_t)*offset};
        word = &cell_at(machine, state, place, word->offset)->value;
    }
    struct hw_value code =
        hw_add_source(machine, (struct hw_source){holder->value, .is_guess = holder->is_guess});
    note_object(machine, code, object < HW_INITIAL ? HW_UNKNOWN : object);
    *word = either(*word, code);
}

static hw_holder_vec holders_at(const struct hw_machine *machine, uint64_t address)
{
    const hw_holder_vec *all = &machine->analyzer->holders;
    if (!all->count || !hw_address_set_has(&machine->analyzer->is_holder, address))
        return (hw_holder_vec){0};
    size_t first = hw_lower_bound(all->at, all->count, address, address);
    size_t end = hw_rank(all->at, all->count, address, address);
    return (hw_holder_vec){all->at + first, HW_MIN(end - first, MAX_VALUES)};
}

// A callee may overwrite what it is lent, and a compiler uses a slot of the stack for many things.
static void doubt_lent_cells(struct hw_machine *machine, const struct hw_state *state)
{
    for (uint32_t bits = machine->analyzer->backend->convention->arguments; bits; bits &= bits - 1)
        HW_EACH_OF (cell, state->cells, state->cell_count)
            if (cell->value.object == HW_CODE &&
                hw_is_field(machine, state, state->registers[__builtin_ctz(bits)], cell))
                HW_EACH_SOURCE (source, machine, cell->value)
                    source->is_stale = true;
}

void hw_state_skip_call(struct hw_machine *machine, struct hw_state *state, uint64_t callee)
{
    const struct hw_convention *convention = machine->analyzer->backend->convention;
    hw_holder_vec holders = holders_at(machine, callee);
    doubt_lent_cells(machine, state);
    HW_EACH (holder, &holders) {
        if (holder->route.root == HW_ROOT_ARGUMENT) {
            plant(machine, state, &state->registers[holder->route.reg], holder);
            state->has_stored = true;
        }
    }
    for (unsigned reg = 0; reg < HW_SCRATCH; reg++)
        if (!((uint64_t)convention->callee_saved >> reg & 1))
            state->registers[reg] = (struct hw_value){HW_UNKNOWN};
    for (uint32_t bits = convention->results; bits; bits &= bits - 1)
        state->registers[__builtin_ctz(bits)] = new_object(machine);
    HW_EACH (holder, &holders)
        if (holder->route.root == HW_ROOT_RESULT)
            plant(machine, state, &state->registers[holder->route.reg], holder);
    state->compared = 0;
}

// What the file itself has in a word, if that matters.
static struct hw_value initial_value(struct hw_machine *machine, uint64_t address, uint64_t site,
                                     bool has_rows)
{
    const struct hw_analyzer *analyzer = machine->analyzer;
    const struct hw_ref *ref = hw_address_set_has(&analyzer->is_holder, address)
                                   ? hw_ref_at(analyzer->analysis, address)
                                   : NULL;
    if (ref)
        return hw_add_source(machine, (struct hw_source){ref->target, has_rows ? ref : NULL,
                                                         .site = has_rows ? 0 : (uint32_t)site,
                                                         .is_guess = ref->kind == HW_REF_GUESS});
    uint64_t value = hw_slot_value(analyzer, address);
    if (value)
        return (struct hw_value){site == machine->start.site ? HW_TABLE : HW_IMAGE,
                                 (uint32_t)value};
    return (struct hw_value){hw_sorted_has(&analyzer->accessor_slots, address) ? HW_ACCESSOR
                                                                               : HW_UNKNOWN};
}

static struct hw_value load(struct hw_machine *machine, struct hw_state *state,
                            struct hw_value place, uint32_t base, uint64_t site, bool is_named)
{
    if (place.object >= HW_INITIAL)
        return cell_at(machine, state, place, 0)->value;
    if (place.object != HW_IMAGE && place.object != HW_TABLE)
        return new_object(machine);
    // Any other holder has walks of its own.
    bool is_followed = site - machine->start.site < NEARBY || place.object == HW_TABLE;
    place.object = HW_IMAGE;
    if (!is_followed && !hw_is_in_got(machine->analyzer, place.offset))
        return cell_at(machine, state, place, base)->value;
    struct hw_value initial = initial_value(machine, place.offset, site, !is_named);
    hw_holder_vec holders = holders_at(machine, place.offset);
    if (initial.object != HW_UNKNOWN && !holders.count)
        return initial;
    HW_EACH (holder, &holders)
        if (holder->route.root == HW_ROOT_VARIABLE)
            plant(machine, state, &cell_at(machine, state, place, base)->value, holder);
    return either(cell_at(machine, state, place, base)->value, initial);
}

static bool is_local(const struct hw_machine *machine, const struct hw_step *step)
{
    const struct hw_convention *convention = machine->analyzer->backend->convention;
    return step->base == convention->stack || step->base == convention->frame;
}

static void store(struct hw_machine *machine, struct hw_state *state, const struct hw_step *step,
                  struct hw_value place, uint32_t base)
{
    const struct hw_convention *convention = machine->analyzer->backend->convention;
    struct hw_value value = step->size == 8 ? state->registers[step->reg] : (struct hw_value){0};
    place.object = place.object == HW_TABLE ? HW_IMAGE : place.object;
    if (place.object < HW_INITIAL && place.object != HW_IMAGE)
        return;
    for (unsigned at = state->cell_count; at-- > 0;) {
        struct hw_cell *cell = &state->cells[at];
        if (cell->place.object != place.object ||
            cell->place.offset + 7 - place.offset >= step->size + 7u)
            continue;
        // It may be another row of an array.
        if (value.object == HW_CODE && place.object != state->registers[convention->stack].object)
            value = either(value, cell->value);
        drop_cell(state, cell);
    }
    if (value.object <= HW_NUMBER)
        return;
    add_cell(state, (struct hw_cell){place, value, base});
    note_object(machine, value, place.object == HW_IMAGE ? HW_UNKNOWN : place.object);
    state->has_stored |= value.object == HW_CODE ||
                         (machine->source_count && hw_may_lead(hw_leading_objects(state), value));
    state->has_spilled |= value.object == HW_TABLE && is_local(machine, step);
}

// Away from the start, only the bounds of functions are believed to be meant.
static struct hw_value take_address(struct hw_machine *machine, uint32_t target, uint64_t address,
                                    bool is_guess)
{
    const struct hw_binary *binary = machine->analyzer->binary;
    bool is_start = address == machine->start.site && target == machine->start.target;
    if (!hw_is_code_or_end(machine->analyzer, target))
        return (struct hw_value){is_start ? HW_TABLE : HW_IMAGE, target};
    if (!machine->has_started ||
        (!is_start && hw_func_holding(binary, target) == hw_func_holding(binary, target - 1)))
        return (struct hw_value){HW_IMAGE, target};
    return hw_add_source(machine,
                         (struct hw_source){target, .site = (uint32_t)address, .is_guess = is_guess,
                                            .is_operand = true, .is_base = target == address});
}

// Of two terms of a sum, the one that is more surely a pointer.
static unsigned rank(const struct hw_state *state, struct hw_value value)
{
    if (value.object < HW_INITIAL)
        return value.object == HW_CODE ? 4 : value.object <= HW_NUMBER ? 0 : 3;
    HW_EACH_OF (cell, state->cells, state->cell_count)
        if (cell->place.object == value.object)
            return 2;
    return 1;
}

// What becomes of an address of code, `base`, when a step adds the others to it.
static struct hw_value displace(struct hw_machine *machine, const struct hw_step *step,
                                uint64_t address, struct hw_value base, int64_t constant,
                                struct hw_value index, bool is_sum)
{
    const struct hw_binary *binary = machine->analyzer->binary;
    // A loop may advance its pointer before it reads, and so seem to look back.
    int64_t ahead = step->kind == HW_STEP_SUM ? constant : HW_MAX(constant, 0);
    hw_note_reach(machine, base, ahead + (index.object == HW_NUMBER ? (int32_t)index.offset : 0));
    if (!is_sum && !(constant && step->kind == HW_STEP_SUM))
        return base;
    hw_note_use(machine, base, HW_USE_SUM);
    // In the large code model, a function finds the GOT from its own start.
    struct hw_source *source = first_source(machine, base);
    source->is_doubtful |=
        is_sum && step->kind == HW_STEP_SUM &&
        hw_func_holding(binary, source->address) == hw_func_holding(binary, address);
    return source->is_base ? (struct hw_value){0} : base;
}

// The address of a step, and in `from` the same without its displacement.
static struct hw_value address_of(struct hw_machine *machine, const struct hw_state *state,
                                  const struct hw_step *step, uint64_t address, uint32_t *from)
{
    const struct hw_binary *binary = machine->analyzer->binary;
    struct hw_value base = state->registers[step->base], index = state->registers[step->index];
    uint64_t constant = (uint64_t)step->constant;
    bool is_sum = step->index != HW_NO_REGISTER;
    bool is_absolute =
        !binary->is_pic && constant > UINT16_MAX && constant < machine->analyzer->image_end;
    if (base.object == HW_PAGE) {
        base = constant || step->kind != HW_STEP_SUM || address == machine->start.site ||
                       step->reg == step->base
                   ? take_address(machine, base.offset + (uint32_t)constant, address, false)
                   : base;
        constant = 0;
    } else if (step->is_relative || (is_absolute && base.object != HW_CODE)) {
        base = take_address(machine, (uint32_t)constant, address,
                            !step->is_relative && !binary->has_relocs);
        is_sum |= step->base != HW_NO_REGISTER;
        index = either(index, state->registers[step->base]);
        constant = 0;
    }
    if (index.object > HW_NUMBER && rank(state, index) > rank(state, base))
        base = index;
    *from = base.offset;
    machine->has_rows |=
        base.object == HW_TABLE && (is_sum || (constant && step->kind == HW_STEP_SUM));
    if (step->base == HW_NO_REGISTER && base.object == HW_UNKNOWN &&
        constant + MAX_REACH <= 2 * MAX_REACH)
        base.object = HW_NUMBER;
    if (base.object <= HW_NUMBER && is_sum)
        return (struct hw_value){HW_UNKNOWN};
    if (base.object != HW_CODE)
        return (struct hw_value){base.object, base.offset + (uint32_t)constant};
    return displace(machine, step, address, base, (int64_t)constant, index, is_sum);
}

static void note_distance(struct hw_machine *machine, struct hw_value from, struct hw_value to)
{
    if (from.object != HW_CODE || (to.object != HW_CODE && to.object != HW_IMAGE))
        return;
    uint64_t end = to.object == HW_CODE ? first_source(machine, to)->address : to.offset;
    if (end > first_source(machine, from)->address)
        hw_note_reach(machine, from, (int64_t)(end - first_source(machine, from)->address));
}

static void note_rival(struct hw_machine *machine, struct hw_value code, uint32_t rival)
{
    HW_EACH_SOURCE (source, machine, code) {
        if (source->rival == HW_UNKNOWN)
            source->rival = rival;
        source->has_rivals |= source->rival != rival;
    }
}

// A short difference is one of numbers unless both are code, and a word with several values is only
// asked which callback it has. What is compared with a number is the key of a hash table. The
// distance from a pointer to code is mostly for a call that a JIT compiler writes, and so can at
// most end a range. So can that from a variable, which is a pointer in a form to be saved.
static void relate(struct hw_machine *machine, struct hw_state *state, const struct hw_step *step,
                   struct hw_value a, struct hw_value b)
{
    struct hw_value both = either(a, b), other = a.object == HW_CODE ? b : a;
    bool are_code = a.object == HW_CODE && b.object == HW_CODE && a.offset != b.offset;
    if (both.object != HW_CODE || (step->size < 8 && !are_code))
        return;
    bool is_from_below =
        b.object == HW_CODE || (b.object == HW_IMAGE && b.offset <= machine->analyzer->code_end);
    if (step->kind == HW_STEP_SUBTRACT && !is_from_below)
        hw_note_use(machine, both, HW_USE_SUM | HW_USE_EQUALITY);
    else if (step->kind == HW_STEP_SUBTRACT || (are_code && both.offset & state->accessed))
        hw_note_use(machine, both, HW_USE_BOUND | (are_code ? 0 : HW_USE_SUM));
    else if (are_code || __builtin_popcount(both.offset) == 1)
        hw_note_use(machine, both, HW_USE_EQUALITY);
    HW_EACH_SOURCE (source, machine, both) // the choices for one word are no pair of bounds
        source->is_doubtful |= __builtin_popcount(both.offset) > 1 + are_code;
    note_distance(machine, a, b);
    note_distance(machine, b, a);
    if (other.object >= HW_INITIAL)
        note_rival(machine, both, other.object);
    state->compared = other.object > HW_NUMBER ? both.offset : 0;
}

// Returns the value for the step's register, if it sets one.
static struct hw_value run_step(struct hw_machine *machine, struct hw_state *state,
                                const struct hw_step *step, uint64_t address)
{
    struct hw_value *a = &state->registers[step->base], *b = &state->registers[step->index];
    struct hw_value both = either(*a, *b);
    switch (step->kind) {
    case HW_STEP_PAGE:
        return (struct hw_value){HW_PAGE, (uint32_t)step->constant};
    case HW_STEP_SELECT:
        return both;
    case HW_STEP_SUBTRACT:
    case HW_STEP_COMPARE:
        relate(machine, state, step, *a, *b);
        return (struct hw_value){HW_UNKNOWN};
    }
    if (step->kind != HW_STEP_SUM && a->object == HW_UNKNOWN && b->object <= HW_NUMBER &&
        step->base < HW_GENERAL_COUNT)
        *a = new_object(machine);
    bool is_named = step->is_relative || a->object == HW_PAGE;
    uint32_t from;
    struct hw_value place = address_of(machine, state, step, address, &from);
    if (step->kind == HW_STEP_SUM)
        return place;
    hw_note_use(machine, place, HW_USE_ACCESS);
    state->accessed |= place.object == HW_CODE ? place.offset : 0;
    if (step->kind == HW_STEP_STORE)
        store(machine, state, step, place, from);
    if (step->kind == HW_STEP_STORE || step->reg == HW_NO_REGISTER)
        return (struct hw_value){HW_UNKNOWN};
    struct hw_value word = load(machine, state, place, from, address, is_named);
    bool is_sure = __builtin_popcount(word.offset) == 1 &&
                   (place.object < HW_INITIAL || is_local(machine, step));
    HW_EACH_SOURCE (source, machine, word)
        source->is_doubtful |= !is_sure;
    return word;
}

bool hw_state_step(struct hw_machine *machine, struct hw_state *state, uint64_t address,
                   const struct hw_steps *steps)
{
    if (address == machine->start.site && steps->may_complete_page && steps->count &&
        state->registers[steps->at->base].object != HW_PAGE)
        state->registers[steps->at->base] =
            (struct hw_value){HW_PAGE, machine->start.target - (uint32_t)steps->at->constant};
    if (steps->asks_order)
        hw_note_use(machine, (struct hw_value){HW_CODE, state->compared}, HW_USE_BOUND);
    state->compared = steps->sets_flags ? 0 : state->compared;
    state->limit = steps->limit ?: state->limit;
    uint64_t unknown = steps->writes;
    HW_EACH_OF (step, steps->at, steps->count) {
        if (step->kind == HW_STEP_TEST) { // a C++ pointer to a member, if it is odd, is no address
            if (state->registers[step->base].object == HW_CODE)
                return false;
            continue;
        }
        struct hw_value result = run_step(machine, state, step, address);
        if (step->kind != HW_STEP_STORE && step->reg < HW_SOME_NUMBER) {
            state->registers[step->reg] = result;
            unknown &= step->reg < HW_SCRATCH ? ~((uint64_t)1 << step->reg) : UINT64_MAX;
        }
    }
    for (; unknown; unknown &= unknown - 1)
        state->registers[__builtin_ctzll(unknown)] = (struct hw_value){HW_UNKNOWN};
    return true;
}
