// Follows an address of code from one instruction: through registers and memory, both ways at a
// branch, and into the functions that it is passed to. A compiler sets a value up shortly before
// its use, and so do people, so a small budget of instructions sees nearly all. Where the address
// outlives the walk, that leaves a holder, from whose mentions others set out.
#include "base/map.h"
#include "rewrite/analyze/values.h"

enum { BUDGET = 96, BUDGET_THROUGH_MEMORY = 256, TURN = 48 }; // instructions
enum { MAX_PATHS = 48, MAX_BRANCHES = 32, MAX_DEPTH = 3, MAX_HOLDERS = 64 };
enum { MAX_LEAD_IN = 512, MAX_ROW_SIZE = 64, MAX_ROWS = 64 };
enum { INSPECTS = HW_USE_ACCESS | HW_USE_BOUND };

struct path {
    uint64_t address;          // of the next instruction
    const struct path *caller; // as it would be had the call been skipped; NULL at the top
    unsigned depth, code_cells;
    struct hw_state state;
};

struct walk {
    struct hw_machine machine;
    const struct hw_analyzer *analyzer;
    const struct hw_convention *convention;
    struct hw_recent_steps *recent;
    struct hw_code function; // of the start
    bool has_lead_in, knows_arguments;
    bool needs_lead_in;
    int budget;
    unsigned path_count, holder_count;
    struct path paths[MAX_PATHS];
    struct hw_holder holders[MAX_HOLDERS];
};

static struct hw_code function_at(const struct hw_binary *binary, uint64_t address)
{
    uint32_t func = hw_func_holding(binary, address);
    return func == HW_NONE ? (struct hw_code){0} : hw_func_code(binary, func);
}

static bool depends_on_address(const struct hw_steps *steps)
{
    bool depends = steps->kind >= HW_OP_CALL;
    HW_EACH_OF (step, steps->at, steps->count)
        depends |= step->is_relative;
    return depends;
}

// The CFG's decoder only picks the place here, and has no say in what is found there. Direct
// transfers seldom repeat, and share one place.
static struct hw_known_steps *place_for(const struct walk *walk, struct hw_code code)
{
    struct hw_insn insn;
    uint64_t key = 0;
    if (code.size >= sizeof key &&
        walk->analyzer->binary->arch->decode(code.bytes, code.size, 0, &insn) &&
        !hw_flow_is_direct(insn.flow))
        key = hw_load64(code.bytes) << 8 * (sizeof key - HW_MIN(insn.size, sizeof key));
    return &walk->recent->at[hw_scatter(key, HW_RECENT_STEPS_BITS)];
}

// The result is good until the next call.
static const struct hw_steps *describe(const struct walk *walk, const struct hw_code *function,
                                       uint64_t address)
{
    size_t at = HW_MIN(address - function->address, function->size);
    struct hw_code code = {at ? function->bytes + at : function->bytes, address,
                           function->size - at};
    struct hw_known_steps *known = place_for(walk, code);
    size_t size = known->steps.size;
    if (size && size <= code.size && (!known->address || known->address == address) &&
        memcmp(known->bytes, code.bytes, size) == 0)
        return &known->steps;
    walk->analyzer->backend->describe(walk->analyzer->binary, code, &known->steps);
    known->address = depends_on_address(&known->steps) ? address : 0;
    if (known->steps.size)
        memcpy(known->bytes, code.bytes, known->steps.size);
    return &known->steps;
}

// Returns the path as it waits for its turn; NULL if one like it has been there.
static const struct path *add_path(struct walk *walk, const struct path *path, uint64_t address,
                                   const struct path *caller, unsigned limit)
{
    unsigned code_cells = 0;
    HW_EACH_OF (cell, path->state.cells, path->state.cell_count)
        code_cells += cell->value.object == HW_CODE;
    for (unsigned reg = 0; reg < HW_GENERAL_COUNT; reg++)
        code_cells += path->state.registers[reg].object == HW_CODE;
    HW_EACH_OF (other, walk->paths, walk->path_count)
        if (other->address == address && other->caller == caller && other->code_cells >= code_cells)
            return NULL;
    if (walk->path_count >= limit)
        return NULL;
    struct path *added = &walk->paths[walk->path_count++];
    added->address = address;
    added->caller = caller;
    added->depth = caller ? caller->depth + 1 : 0;
    added->code_cells = code_cells;
    added->state = path->state;
    return added;
}

static void add_holder(struct walk *walk, struct hw_holder holder, const struct hw_source *source)
{
    holder.value = (uint32_t)source->address;
    holder.is_guess = source->is_guess;
    HW_EACH_OF (other, walk->holders, walk->holder_count)
        if (hw_is_same_holder(other, &holder))
            return;
    if (walk->holder_count < MAX_HOLDERS)
        walk->holders[walk->holder_count++] = holder;
}

// Lists the routes that lead from `value` to code. Those of `holder` have led to it.
static void publish(struct walk *walk, const struct hw_state *state, uint64_t leading,
                    struct hw_value value, struct hw_holder holder)
{
    HW_EACH_SOURCE (source, &walk->machine, value)
        add_holder(walk, holder, source);
    if (value.object < HW_INITIAL || holder.route.length == HW_COUNT(holder.route.offsets))
        return;
    int16_t *offset = &holder.route.offsets[holder.route.length++];
    HW_EACH_OF (cell, state->cells, state->cell_count) {
        *offset = (int16_t)(cell->place.offset - value.offset);
        if (hw_may_lead(leading, cell->value) && hw_is_field(&walk->machine, state, value, cell))
            publish(walk, state, leading, cell->value, holder);
    }
}

static void publish_registers(struct walk *walk, const struct hw_state *state, uint64_t leading,
                              enum hw_root root, uint32_t registers)
{
    for (; registers; registers &= registers - 1) {
        unsigned reg = (unsigned)__builtin_ctz(registers);
        struct hw_value value =
            root == HW_ROOT_RESULT ? state->registers[reg] : (struct hw_value){HW_INITIAL + reg};
        if (hw_may_lead(leading, value))
            publish(walk, state, leading, value,
                    (struct hw_holder){(uint32_t)walk->function.address,
                                       .route = {.root = root, .reg = reg}});
    }
}

static void end_path(struct walk *walk, const struct hw_state *state)
{
    if (!state->has_stored)
        return;
    uint64_t leading = hw_leading_objects(state);
    HW_EACH_OF (cell, state->cells, state->cell_count)
        if (cell->place.object == HW_IMAGE && hw_may_lead(leading, cell->value))
            publish(walk, state, leading, cell->value,
                    (struct hw_holder){cell->place.offset, cell->base});
    if (walk->knows_arguments)
        publish_registers(walk, state, leading, HW_ROOT_ARGUMENT, walk->convention->arguments);
}

// Whether one of the registers leads to code.
static bool leads(const struct walk *walk, const struct hw_state *state, uint64_t registers)
{
    uint64_t leading = hw_leading_objects(state);
    for (; registers; registers &= registers - 1) {
        struct hw_value value = state->registers[__builtin_ctzll(registers)];
        if (value.object == HW_CODE || value.object == HW_TABLE)
            return true;
        HW_EACH_OF (cell, state->cells, hw_may_lead(leading, value) ? state->cell_count : 0)
            if (hw_may_lead(leading, cell->value) &&
                hw_is_field(&walk->machine, state, value, cell))
                return true;
    }
    return false;
}

static bool is_alive(const struct path *path)
{
    if (path->state.has_spilled || path->state.accessed || path->state.compared)
        return true;
    HW_EACH_OF (value, path->state.registers, HW_GENERAL_COUNT) // mostly enough
        if (value->object == HW_TABLE || value->object == HW_CODE)
            return true;
    uint64_t leading = hw_leading_objects(&path->state);
    if (path->caller && leading)
        return true;
    HW_EACH_OF (value, path->state.registers, HW_SCRATCH)
        if (value->object == HW_TABLE || hw_may_lead(leading, *value))
            return true;
    return false;
}

// A number that is passed along with an address may be the size of what is there.
static void note_sizes(struct walk *walk, const struct hw_state *state)
{
    struct hw_value code = {HW_CODE};
    int32_t size = 0;
    for (uint32_t bits = walk->convention->arguments; bits; bits &= bits - 1) {
        struct hw_value argument = state->registers[__builtin_ctz(bits)];
        code.offset |= argument.object == HW_CODE ? argument.offset : 0;
        size = argument.object == HW_NUMBER ? HW_MAX(size, (int32_t)argument.offset) : size;
    }
    hw_note_reach(&walk->machine, code, size);
}

// The function of this file that a transfer leads to, or 0. Notes if it accesses its arguments.
static uint64_t resolve(struct walk *walk, const struct hw_state *state,
                        const struct hw_steps *steps)
{
    const struct hw_analyzer *analyzer = walk->analyzer;
    const struct hw_binary *binary = analyzer->binary;
    struct hw_value pointer =
        steps->target ? (struct hw_value){0} : state->registers[steps->through];
    uint64_t callee = pointer.object == HW_CODE
                          ? walk->machine.sources[__builtin_ctz(pointer.offset)].address
                          : steps->target;
    uint32_t func = callee ? hw_func_at(binary, callee) : HW_NONE;
    bool accesses = pointer.object == HW_ACCESSOR;
    if (func != HW_NONE && binary->funcs.at[func].is_plt) {
        uint64_t slot = hw_slot_behind(analyzer, callee);
        accesses = hw_sorted_has(&analyzer->accessor_slots, slot);
        callee = hw_slot_value(analyzer, slot);
    }
    note_sizes(walk, state);
    for (uint32_t bits = walk->convention->buffers; bits; bits &= bits - 1) {
        struct hw_value buffer = state->registers[__builtin_ctz(bits)];
        if (buffer.object == HW_CODE && !accesses && func != HW_NONE)
            accesses = hw_accesses_its_arguments(binary->funcs.at[func].name);
        if (accesses)
            hw_note_use(&walk->machine, buffer, HW_USE_ACCESS);
    }
    return accesses ? 0 : callee;
}

// Large arguments are passed on the stack.
static bool passes_code(const struct walk *walk, const struct hw_state *state)
{
    enum { MAX_SIZE = 32 };
    struct hw_value top = state->registers[walk->convention->stack];
    HW_EACH_OF (cell, state->cells, state->cell_count)
        if (cell->value.object == HW_CODE && cell->place.object == top.object &&
            cell->place.offset - top.offset < MAX_SIZE)
            return true;
    return leads(walk, state, walk->convention->arguments);
}

// Returns whether the path goes on at once.
static bool call(struct walk *walk, struct path *path, const struct hw_steps *steps)
{
    uint64_t callee = passes_code(walk, &path->state) ? resolve(walk, &path->state, steps) : 0;
    if (!callee || path->depth == MAX_DEPTH) {
        hw_state_skip_call(&walk->machine, &path->state, 0);
        return true;
    }
    struct path skipped = *path;
    hw_state_skip_call(&walk->machine, &skipped.state, 0);
    const struct path *after = add_path(walk, &skipped, path->address, path->caller, MAX_PATHS);
    if (!after)
        return false;
    for (unsigned reg = 0; reg < HW_GENERAL_COUNT; reg++)
        if (walk->convention->callee_saved >> reg & 1 && reg != walk->convention->stack)
            path->state.registers[reg] = (struct hw_value){HW_UNKNOWN};
    path->state.registers[walk->convention->stack].offset -= walk->convention->pushed_by_call;
    add_path(walk, path, callee, after, MAX_PATHS);
    return false;
}

static void leave(struct walk *walk, struct path *path)
{
    const struct path *caller = path->caller;
    struct hw_state *state = &path->state;
    if (!caller) {
        publish_registers(walk, state, hw_leading_objects(state), HW_ROOT_RESULT,
                          walk->convention->results);
        return;
    }
    for (unsigned reg = 0; reg < HW_GENERAL_COUNT; reg++)
        if (walk->convention->callee_saved >> reg & 1)
            state->registers[reg] = caller->state.registers[reg];
    struct hw_value top = state->registers[walk->convention->stack];
    unsigned kept = 0;
    HW_EACH_OF (cell, state->cells, state->cell_count)
        if (cell->place.object != top.object || (int32_t)(cell->place.offset - top.offset) >= 0)
            state->cells[kept++] = *cell;
    state->cell_count = kept;
    add_path(walk, path, caller->address, caller->caller, MAX_PATHS);
}

// The function of the file that a call of dlsym() asks for, or HW_NONE.
static uint32_t looked_up(const struct walk *walk, const struct hw_state *state)
{
    struct hw_value name = state->registers[walk->convention->second_argument];
    struct hw_code text = hw_binary_bytes(walk->analyzer->binary, name.offset);
    if (name.object != HW_IMAGE || !text.size)
        return HW_NONE;
    return hw_map_get(&walk->analyzer->exports,
                      hw_hash(text.bytes, strnlen((const char *)text.bytes, text.size)));
}

// For a walk that starts at a call.
static void take_result(struct walk *walk, struct hw_state *state, const struct hw_steps *steps)
{
    const struct hw_analyzer *analyzer = walk->analyzer;
    bool looks_up =
        analyzer->dlsym_slot && hw_slot_behind(analyzer, steps->target) == analyzer->dlsym_slot;
    uint32_t found = looks_up ? looked_up(walk, state) : HW_NONE;
    walk->needs_lead_in |= looks_up && !walk->has_lead_in;
    hw_state_skip_call(&walk->machine, state, resolve(walk, state, steps));
    if (found != HW_NONE)
        state->registers[0] = hw_add_source(&walk->machine, (struct hw_source){found});
}

// Returns whether the path goes on. `code` is its function.
static bool transfer(struct walk *walk, struct path *path, struct hw_code code,
                     const struct hw_steps *steps)
{
    if (path->address - steps->size == walk->machine.start.site && steps->target) {
        take_result(walk, &path->state, steps);
        if (steps->kind == HW_OP_JUMP)
            leave(walk, path);
        return steps->kind == HW_OP_CALL;
    }
    if (steps->kind == HW_OP_CALL || steps->kind == HW_OP_INDIRECT_CALL)
        return call(walk, path, steps);
    uint64_t target = steps->target;
    if (steps->kind == HW_OP_RETURN)
        leave(walk, path);
    else if (target - code.address >= code.size)
        target = resolve(walk, &path->state, steps);
    else if (target < path->address) // a loop, which may read a word each time
        hw_note_reach(&walk->machine, (struct hw_value){HW_CODE, path->state.accessed},
                      8 * (int64_t)path->state.limit);
    if (target && is_alive(path))
        add_path(walk, path, target, path->caller,
                 steps->kind == HW_OP_BRANCH ? MAX_BRANCHES : MAX_PATHS);
    return steps->kind == HW_OP_BRANCH;
}

// A long path lets the others have their turn.
static void run_path(struct walk *walk, struct path path)
{
    struct hw_code code = function_at(walk->analyzer->binary, path.address);
    for (unsigned count = 1; walk->budget-- > 0; count++) {
        const struct hw_steps *steps = describe(walk, &code, path.address);
        if (!steps->size || !hw_state_step(&walk->machine, &path.state, path.address, steps))
            break;
        path.address += steps->size;
        bool goes_on = steps->kind == HW_OP_PLAIN || transfer(walk, &path, code, steps);
        walk->needs_lead_in |= path.state.has_stored && !walk->has_lead_in;
        if (!goes_on || walk->needs_lead_in || (count % 4 == 1 && !is_alive(&path)) ||
            (count % TURN == 0 && add_path(walk, &path, path.address, path.caller, MAX_PATHS)))
            break;
    }
    end_path(walk, &path.state);
}

// Runs up to the start by the shortest way, to learn which registers point to the same. If that
// begins within an instruction, decoding soon falls into step.
static void lead_in(struct walk *walk, struct hw_state *state)
{
    uint64_t start = walk->machine.start.site;
    uint64_t address = start - HW_MIN(start - walk->function.address, MAX_LEAD_IN);
    walk->knows_arguments = address == walk->function.address;
    struct hw_state settled = *state; // as it was before an epilogue
    while (address < start) {
        const struct hw_steps *steps = describe(walk, &walk->function, address);
        hw_state_step(&walk->machine, state, address, steps);
        address += steps->size ?: walk->analyzer->backend->alignment;
        if (steps->kind == HW_OP_CALL || steps->kind == HW_OP_INDIRECT_CALL)
            hw_state_skip_call(&walk->machine, state, 0);
        else if (steps->target >= address && steps->target <= start)
            address = steps->target;
        else if (steps->kind == HW_OP_BRANCH)
            settled = *state;
        else if (steps->kind != HW_OP_PLAIN)
            *state = settled;
    }
}

static void run_walk(struct walk *walk, struct hw_mention start)
{
    struct path first = {start.site};
    walk->machine.analyzer = walk->analyzer;
    walk->machine.start = start;
    walk->machine.has_started = walk->machine.has_rows = false;
    walk->needs_lead_in = walk->knows_arguments = false;
    walk->machine.source_count = walk->path_count = walk->holder_count = 0;
    walk->budget = walk->has_lead_in ? BUDGET_THROUGH_MEMORY : BUDGET;
    hw_state_init(&walk->machine, &first.state);
    if (walk->has_lead_in)
        lead_in(walk, &first.state);
    walk->machine.has_started = true;
    run_path(walk, first);
    for (unsigned i = 0; i < walk->path_count && !walk->needs_lead_in; i++)
        run_path(walk, walk->paths[i]);
}

// A bound is held against one place. An address that is held against several, by itself and as it
// is, is the one that is sought: programs find their own segment among the mappings that way.
static bool is_sought(const struct hw_machine *machine, const struct hw_source *source)
{
    HW_EACH_OF (other, machine->sources, machine->source_count)
        if (other != source && other->uses & HW_USE_BOUND)
            return false;
    return source->has_rivals && !source->row && !(source->uses & (HW_USE_SUM | HW_USE_ACCESS));
}

// What is done to one row of a table is done to the others.
static uint8_t uses_of(const struct hw_machine *machine, const struct hw_source *source)
{
    uint8_t uses = 0;
    HW_EACH_OF (other, machine->sources, source->object ? machine->source_count : 0)
        uses |= other->object == source->object ? other->uses : 0;
    uses = uses & HW_USE_ACCESS ? uses : source->uses;
    if (uses & HW_USE_BOUND && is_sought(machine, source))
        uses = HW_USE_SUM;
    return uses |
           (uses & INSPECTS && (source->is_doubtful || source->is_stale) ? HW_USE_DOUBTFUL : 0);
}

static bool has_met(const struct hw_machine *machine, uint64_t address)
{
    HW_EACH_OF (source, machine->sources, machine->source_count)
        if (source->address == address)
            return true;
    return false;
}

// The uses hold for the following rows too, but nothing says where their table ends.
static hw_error *add_uses(const struct walk *walk, const struct hw_source *source, uint8_t uses,
                          hw_ref_vec *refs)
{
    struct hw_ref use = {walk->machine.start.site, source->address, .uses = uses,
                         source->is_guess ? HW_REF_GUESS : HW_REF_SYMBOL};
    HW_TRY(hw_vec_push(refs, use));
    const struct hw_ref *row = source->row;
    if (!row || !walk->machine.has_rows || !(uses & INSPECTS))
        return NULL;
    const struct hw_ref *last = hw_vec_last(&walk->analyzer->analysis->refs);
    for (; row < last && row - source->row < MAX_ROWS && row[1].site - row->site <= MAX_ROW_SIZE;
         row++) {
        use.target = row[1].target;
        use.uses = uses | (has_met(&walk->machine, use.target) ? 0 : HW_USE_DOUBTFUL);
        use.kind = row[1].kind == HW_REF_GUESS ? HW_REF_GUESS : HW_REF_SYMBOL;
        HW_TRY(hw_vec_push(refs, use));
    }
    return NULL;
}

// A read may run on past the end of a function.
static hw_error *add_reach(const struct walk *walk, const struct hw_source *source,
                           hw_ref_vec *refs)
{
    const struct hw_binary *binary = walk->analyzer->binary;
    uint64_t start = source->address - HW_MIN(source->address, (uint64_t)-source->lowest);
    uint64_t end = source->address + (uint64_t)source->highest;
    size_t first = HW_MAX(hw_rank(binary->funcs.at, binary->funcs.count, address, start), 1) - 1;
    HW_EACH_OF (func, binary->funcs.at + first, binary->funcs.count - first) {
        if (func->address >= end)
            break;
        if (func->address + func->size > start && source->address - func->address >= func->size)
            HW_TRY(add_uses(walk, &(struct hw_source){func->address}, HW_USE_ACCESS, refs));
    }
    return NULL;
}

hw_error *hw_follow(const struct hw_analyzer *analyzer, unsigned worker, struct hw_mention start,
                    uint8_t *own_uses, struct hw_findings *found)
{
    enum { NEARBY = 24 };
    if (own_uses && memcmp(&found->last_met.mention, &start, sizeof start) == 0) {
        *own_uses = found->last_met.uses;
        return NULL;
    }
    struct walk walk;
    walk.analyzer = analyzer;
    walk.convention = analyzer->backend->convention;
    walk.recent = &analyzer->recent[worker];
    walk.function = function_at(analyzer->binary, start.site);
    walk.has_lead_in = false;
    run_walk(&walk, start);
    HW_EACH_OF (source, walk.machine.sources, walk.machine.source_count)
        walk.needs_lead_in |= source->uses & HW_USE_ACCESS; // for the size
    if ((walk.has_lead_in = walk.needs_lead_in))
        run_walk(&walk, start);
    HW_EACH_OF (source, walk.machine.sources, walk.machine.source_count) {
        if (source->site && source->site - walk.function.address >= walk.function.size)
            continue; // a callee's own, which has had its walk
        uint8_t uses = uses_of(&walk.machine, source);
        if (own_uses && source->is_operand && source->address == start.target)
            *own_uses = uses;
        else if (source->is_operand ? uses & INSPECTS : uses)
            HW_TRY(add_uses(&walk, source, uses, &found->refs));
        if (source->uses & HW_USE_ACCESS && !source->is_doubtful)
            HW_TRY(add_reach(&walk, source, &found->refs));
        if (walk.has_lead_in && source->is_operand && source->site - start.site - 1 < NEARBY)
            found->last_met = (struct hw_met){{source->site, (uint32_t)source->address}, uses};
    }
    HW_EACH_OF (holder, walk.holders, walk.holder_count)
        if (!holder->is_guess || hw_is_landmark(analyzer, holder->value))
            HW_TRY(hw_vec_push(&found->holders, *holder));
    return NULL;
}
