// Units are read side by side. In each, the ranges of the wanted functions and of what is inlined
// in them are laid over each other, and then cut at the rows of the line table.
#include "dwarf/source_map.h"

#include "base/map.h"
#include "base/sort.h"
#include "dwarf/units.h"

#include <dwarf.h>

enum { MAX_DEPTH = 1000, GNU_DISCRIMINATOR = 0x2136 }; // an attribute that dwarf.h lacks

struct wanted {
    uint64_t address;
    uint32_t unit;
};

// The work on one unit, and its result.
struct part {
    const struct wanted *wanted;
    size_t wanted_count;
    struct hw_source_map map;
};

struct reading {
    struct hw_lines *lines;
    HW_VEC(struct wanted) wanted; // by unit, and then by address
    HW_VEC(struct part) parts;
};

static void reading_free(struct reading *reading)
{
    HW_EACH (part, &reading->parts)
        hw_source_map_free(&part->map);
    hw_vec_free(&reading->parts);
    hw_vec_free(&reading->wanted);
}

struct extent {
    uint64_t start, end;
    uint32_t scope;
};

struct walk {
    struct part *part;
    struct hw_line_table table;
    HW_VEC(struct extent) extents; // the outer scopes first
    struct hw_map scope_by_origin;
    size_t found;      // wanted addresses
    bool searches_all; // also among types, and inside other functions
};

static void walk_free(struct walk *walk)
{
    hw_vec_free(&walk->table.rows);
    hw_vec_free(&walk->extents);
    hw_map_free(&walk->scope_by_origin);
}

// 0 if the attribute is NULL.
static uint32_t number_of(Dwarf_Attribute *attribute)
{
    Dwarf_Word number;
    return attribute && dwarf_formudata(attribute, &number) == 0 ? (uint32_t)number : 0;
}

// All copies of a function have one origin, and following it is slow.
static hw_error *name_scope(struct walk *walk, Dwarf_Die *die, struct hw_scope *scope)
{
    Dwarf_Attribute attribute;
    Dwarf_Die origin;
    uint32_t known = (uint32_t)walk->part->map.scopes.count;
    if (scope->parent != HW_NONE &&
        dwarf_formref_die(dwarf_attr(die, DW_AT_abstract_origin, &attribute), &origin))
        HW_TRY(hw_map_add(&walk->scope_by_origin, (uintptr_t)origin.addr, &known));
    if (known < walk->part->map.scopes.count) {
        const struct hw_scope *same = &walk->part->map.scopes.at[known];
        *scope = (struct hw_scope){same->name, same->linkage_name, same->line, scope->parent};
        return NULL;
    }
    scope->name = dwarf_diename(die);
    scope->linkage_name =
        dwarf_formstring(dwarf_attr_integrate(die, DW_AT_linkage_name, &attribute)
                             ?: dwarf_attr_integrate(die, DW_AT_MIPS_linkage_name, &attribute));
    scope->line = number_of(dwarf_attr_integrate(die, DW_AT_decl_line, &attribute));
    return NULL;
}

// Sets `*scope` to the new one, or to HW_NONE for a function that is not wanted.
static hw_error *add_scope(struct walk *walk, Dwarf_Die *die, uint32_t parent, uint32_t *scope)
{
    const struct part *part = walk->part;
    size_t first_extent = walk->extents.count, held = 0;
    Dwarf_Addr base, start, end;
    *scope = (uint32_t)part->map.scopes.count;
    for (ptrdiff_t next = 0; (next = dwarf_ranges(die, next, &base, &start, &end)) > 0;) {
        if (start == 0 || start >= end)
            continue;
        HW_TRY(hw_vec_push(&walk->extents, {start, end, *scope}));
        if (parent == HW_NONE)
            held += hw_lower_bound(part->wanted, part->wanted_count, address, end) -
                    hw_lower_bound(part->wanted, part->wanted_count, address, start);
    }
    walk->found += held;
    if (parent == HW_NONE && !held) {
        walk->extents.count = first_extent;
        *scope = HW_NONE;
        return NULL;
    }
    struct hw_scope added = {.parent = parent};
    HW_TRY(name_scope(walk, die, &added));
    Dwarf_Attribute attribute;
    added.call = (struct hw_source_line){
        hw_file_name(&walk->table, number_of(dwarf_attr(die, DW_AT_call_file, &attribute))),
        number_of(dwarf_attr(die, DW_AT_call_line, &attribute)),
        number_of(dwarf_attr(die, GNU_DISCRIMINATOR, &attribute))};
    return hw_vec_push(&walk->part->map.scopes, added);
}

static hw_error *walk_children(struct walk *walk, Dwarf_Die *parent, uint32_t scope, unsigned depth)
{
    Dwarf_Die die;
    for (int status = depth < MAX_DEPTH ? dwarf_child(parent, &die) : 1; status == 0;
         status = dwarf_siblingof(&die, &die)) {
        int tag = dwarf_tag(&die);
        uint32_t inner = tag == DW_TAG_lexical_block ? scope : HW_NONE;
        if (tag == DW_TAG_subprogram)
            HW_TRY(add_scope(walk, &die, HW_NONE, &inner));
        else if (tag == DW_TAG_inlined_subroutine && scope != HW_NONE)
            HW_TRY(add_scope(walk, &die, scope, &inner));
        if (inner != HW_NONE || tag == DW_TAG_namespace || walk->searches_all)
            HW_TRY(walk_children(walk, &die, inner, depth + 1));
        if (scope == HW_NONE && walk->found >= walk->part->wanted_count)
            break;
    }
    return NULL;
}

static bool follows_statement(const struct hw_line_table *table, const struct hw_table_row *row)
{
    enum { NEAR = 16 };
    size_t count = HW_MIN((size_t)(row - table->rows.at) + 1, NEAR);
    for (const struct hw_table_row *before = row + 1; count--;)
        if ((--before)->line == row->line && before->file == row->file && before->is_statement)
            return true;
    return false;
}

static hw_error *cut_at_rows(struct walk *walk, struct extent extent)
{
    const struct hw_line_table *table = &walk->table;
    size_t next = hw_rank(table->rows.at, table->rows.count, address, extent.start);
    for (uint64_t start = extent.start, end; start < extent.end; start = end, next++) {
        end = next < table->rows.count ? HW_MIN(table->rows.at[next].address, extent.end)
                                       : extent.end;
        const struct hw_table_row *row = next ? &table->rows.at[next - 1] : NULL;
        if (start < end && row && row->file != HW_NONE)
            HW_TRY(hw_vec_push(&walk->part->map.ranges,
                               {start,
                                end,
                                extent.scope,
                                follows_statement(table, row),
                                {hw_file_name(table, row->file), row->line, row->discriminator}}));
    }
    return NULL;
}

static bool same_start(const struct extent *a, const struct extent *b)
{
    return a->start == b->start;
}

// Cuts the code at the bounds of all extents, and gives each piece the last extent that covers it.
static hw_error *find_ranges(struct walk *walk)
{
    HW_SCOPED(hw_vec_free) HW_VEC(struct extent) pieces = {0};
    HW_EACH (extent, &walk->extents) {
        HW_TRY(hw_vec_push(&pieces, {extent->start, .scope = HW_NONE}));
        HW_TRY(hw_vec_push(&pieces, {extent->end, .scope = HW_NONE}));
    }
    HW_TRY(hw_sort_by(&pieces, start));
    hw_fold(&pieces, same_start);
    HW_EACH (extent, &walk->extents)
        for (size_t i = hw_lower_bound(pieces.at, pieces.count, start, extent->start);
             pieces.at[i].start < extent->end; i++)
            pieces.at[i] =
                (struct extent){pieces.at[i].start, pieces.at[i + 1].start, extent->scope};
    HW_EACH (piece, &pieces)
        HW_TRY(cut_at_rows(walk, *piece));
    return NULL;
}

static hw_error *read_part(void *context, size_t index, unsigned worker)
{
    const struct reading *reading = context;
    struct part *part = &reading->parts.at[index];
    HW_SCOPED(walk_free) struct walk walk = {part};
    Dwarf_Die unit, split;
    Dwarf_Attribute attribute;
    uint8_t type;
    if (!dwarf_offdie(reading->lines->readers[worker],
                      reading->lines->units.at[part->wanted->unit].offset, &unit))
        return NULL;
    HW_TRY(hw_line_table_read(reading->lines, &unit, &walk.table));
    if (dwarf_cu_info(unit.cu, NULL, &type, NULL, &split, NULL, NULL, NULL) == 0 &&
        type == DW_UT_skeleton && split.addr)
        unit = split;
    part->map.producer = dwarf_formstring(dwarf_attr(&unit, DW_AT_producer, &attribute));
    HW_TRY(walk_children(&walk, &unit, HW_NONE, 0));
    if (walk.found < part->wanted_count) {
        walk.searches_all = true;
        walk.found = walk.extents.count = part->map.scopes.count = 0;
        hw_map_free(&walk.scope_by_origin);
        HW_TRY(walk_children(&walk, &unit, HW_NONE, 0));
    }
    return find_ranges(&walk);
}

static hw_error *share_out(struct reading *reading, const hw_u64_vec *addresses)
{
    HW_EACH (address, addresses) {
        uint32_t unit = hw_unit_at(reading->lines, *address);
        if (unit != HW_NONE)
            HW_TRY(hw_vec_push(&reading->wanted, {*address, unit}));
    }
    HW_TRY(hw_sort_by(&reading->wanted, unit));
    HW_EACH (wanted, &reading->wanted) {
        if (wanted == reading->wanted.at || wanted[-1].unit != wanted->unit)
            HW_TRY(hw_vec_push(&reading->parts, {wanted}));
        hw_vec_last(&reading->parts)->wanted_count++;
    }
    return NULL;
}

// Functions that the linker has folded into one share their code.
static bool overlaps(const struct hw_source_range *kept, const struct hw_source_range *next)
{
    return next->start < kept->end;
}

static hw_error *join_parts(struct reading *reading, struct hw_source_map *map)
{
    size_t most_ranges = 0;
    HW_EACH (part, &reading->parts) {
        HW_EACH (scope, &part->map.scopes)
            scope->parent += scope->parent == HW_NONE ? 0 : (uint32_t)map->scopes.count;
        HW_EACH (range, &part->map.ranges)
            range->scope += (uint32_t)map->scopes.count;
        if (part->map.ranges.count > most_ranges) {
            most_ranges = part->map.ranges.count;
            map->producer = part->map.producer;
        }
        HW_TRY(hw_vec_append(&map->scopes, part->map.scopes.at, part->map.scopes.count));
        HW_TRY(hw_vec_append(&map->ranges, part->map.ranges.at, part->map.ranges.count));
        hw_source_map_free(&part->map);
    }
    HW_TRY(hw_sort_by(&map->ranges, start));
    hw_fold(&map->ranges, overlaps);
    return NULL;
}

hw_error *hw_source_map_read(struct hw_source_map *map, struct hw_lines *lines,
                             const hw_u64_vec *addresses, const struct hw_env *env)
{
    HW_SCOPED(reading_free) struct reading reading = {lines};
    HW_TRY(share_out(&reading, addresses));
    HW_EACH_OF (reader, lines->readers, hw_thread_count(env))
        *reader = HW_NEED(*reader ?: hw_dwarf_begin(&lines->dwarf));
    HW_TRY(hw_parallel_for(env, reading.parts.count, read_part, &reading));
    return join_parts(&reading, map);
}

void hw_source_map_free(struct hw_source_map *map)
{
    hw_vec_free(&map->scopes);
    hw_vec_free(&map->ranges);
}

const struct hw_source_range *hw_source_range_at(const struct hw_source_map *map, uint64_t address)
{
    size_t rank = hw_rank(map->ranges.at, map->ranges.count, start, address);
    return rank && address < map->ranges.at[rank - 1].end ? &map->ranges.at[rank - 1] : NULL;
}
