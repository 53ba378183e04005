#include "trace/perf/maps/spaces.h"

#include "base/sort.h"

hw_error *hw_spaces_process(struct hw_spaces *spaces, uint32_t pid, uint32_t *process)
{
    *process = (uint32_t)spaces->processes.count;
    HW_TRY(hw_vec_reserve(&spaces->processes, 1));
    HW_TRY(hw_map_add(&spaces->by_pid, pid, process));
    return *process < spaces->processes.count ? NULL : hw_vec_push(&spaces->processes, {pid});
}

hw_error *hw_spaces_rename(struct hw_spaces *spaces, uint32_t process, uint64_t time,
                           struct hw_string name)
{
    struct hw_process *named = &spaces->processes.at[process];
    if (time < named->named_at)
        return NULL;
    uint32_t id;
    HW_TRY(hw_strings_add(&spaces->names, name.text, name.size, &id));
    named->name = spaces->names.items.at[id].text;
    named->named_at = time;
    return NULL;
}

static size_t changes_before(const struct hw_process *process, struct hw_moment moment)
{
    size_t low = 0, high = process->history.count;
    if (high && hw_moment_before(process->history.at[high - 1].moment, moment))
        return high;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (hw_moment_before(process->history.at[middle].moment, moment))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

// Replaces the part of the next space that `mapped` covers: with it, or with nothing.
static hw_error *overlay(struct hw_spaces *spaces, struct hw_region mapped, bool keep)
{
    HW_TRY(hw_vec_reserve(&spaces->next.regions, 2));
    struct hw_region *regions = spaces->next.regions.at;
    size_t count = spaces->next.regions.count;
    size_t first = hw_rank(regions, count, end, mapped.start);
    size_t past = hw_lower_bound(regions, count, start, mapped.end);

    struct hw_region parts[3];
    size_t part_count = 0;
    if (first < past && regions[first].start < mapped.start) {
        struct hw_region *below = &parts[part_count++];
        *below = regions[first];
        below->end = mapped.start;
    }
    if (keep)
        parts[part_count++] = mapped;
    if (first < past && regions[past - 1].end > mapped.end) {
        struct hw_region *above = &parts[part_count++];
        *above = regions[past - 1];
        above->flat += mapped.end - above->start;
        above->start = mapped.end;
    }
    memmove(regions + first + part_count, regions + past, (count - past) * sizeof *regions);
    memcpy(regions + first, parts, part_count * sizeof *regions);
    spaces->next.regions.count = count - (past - first) + part_count;
    return NULL;
}

// Programs move their code to huge pages by mapping anonymous memory over it. But such memory can
// also take the place of a library that has been unloaded, of which there is no record. A copy is
// told by its bounds: it fills huge pages or most of the code, and no more than huge pages need.
static bool is_copy_of(const struct hw_region *code, struct hw_region copy)
{
    const uint64_t huge_page = 2 << 20;
    uint64_t start = HW_MAX(copy.start, code->start), end = HW_MIN(copy.end, code->end);
    if ((copy.start | copy.end) % huge_page == 0)
        return start - copy.start < huge_page && copy.end - end < huge_page;
    return start == copy.start && end == copy.end && 2 * (end - start) >= code->end - code->start;
}

static bool moves_code(const struct hw_spaces *spaces, struct hw_region mapped)
{
    const struct hw_region *regions = spaces->next.regions.at;
    size_t count = spaces->next.regions.count;
    for (size_t i = hw_rank(regions, count, end, mapped.start);
         i < count && regions[i].start < mapped.end; i++)
        if (regions[i].object == spaces->next.program || is_copy_of(&regions[i], mapped))
            return true;
    return false;
}

static hw_error *apply(struct hw_spaces *spaces, const struct hw_change *change)
{
    switch (change->kind) {
    case HW_CHANGE_FORK: // the next space starts as the parent's
        break;
    case HW_CHANGE_EXEC:
        spaces->next.regions.count = 0;
        spaces->next.program = HW_NONE;
        spaces->next.is_whole = true;
        break;
    case HW_CHANGE_MAP:
    case HW_CHANGE_MAP_UNWANTED:
        if (spaces->next.program == HW_NONE)
            spaces->next.program = (uint32_t)change->region.object;
        spaces->next.is_whole |= change->moment.time == 0;
        return overlay(spaces, change->region, change->kind == HW_CHANGE_MAP);
    case HW_CHANGE_MAP_ANONYMOUS:
        if (!moves_code(spaces, change->region))
            return overlay(spaces, change->region, false);
    }
    return NULL;
}

static bool same_regions(const struct hw_space *space, const struct hw_region *regions,
                         size_t count)
{
    return space->region_count == count &&
           (count == 0 || memcmp(space->regions, regions, count * sizeof *regions) == 0);
}

// Makes `*space` the next space, unless it is that already.
static hw_error *publish(struct hw_spaces *spaces, struct hw_space **space)
{
    size_t count = spaces->next.regions.count, size = count * sizeof *spaces->next.regions.at;
    if (*space && (*space)->program == spaces->next.program &&
        (*space)->is_whole == spaces->next.is_whole &&
        same_regions(*space, spaces->next.regions.at, count))
        return NULL;
    *space = HW_NEED(hw_arena_alloc(&spaces->arena, 1, sizeof **space + size));
    (*space)->program = spaces->next.program;
    (*space)->is_whole = spaces->next.is_whole;
    (*space)->region_count = (uint32_t)count;
    (*space)->is_narrow = true;
    for (size_t i = 0; i < count; i++) {
        struct hw_region region = (*space)->regions[i] = spaces->next.regions.at[i];
        (*space)->is_narrow &= region.flat + (region.end - region.start) <= UINT32_MAX;
    }
    return hw_vec_push(&spaces->all, *space);
}

static size_t look_back(struct hw_process *process, const struct hw_moment *moment)
{
    if (hw_moment_before(process->needed_until, *moment))
        process->needed_until = *moment;
    return changes_before(process, *moment);
}

// Walks back from the first `count` changes of a process, through its ancestors, to a space that is
// known, or else to an empty one, which is NULL. `pending` gets the changes since, latest first.
static hw_error *find_pending(struct hw_spaces *spaces, struct hw_process *process, size_t count,
                              struct hw_space **known)
{
    spaces->pending.count = 0;
    *known = NULL;
    while (count && !(*known = process->history.at[count - 1].after)) {
        struct hw_change *change = &process->history.at[--count];
        HW_TRY(hw_vec_push(&spaces->pending, change));
        if (change->kind == HW_CHANGE_EXEC)
            break;
        if (change->kind == HW_CHANGE_FORK) {
            process = &spaces->processes.at[change->parent];
            count = look_back(process, &change->moment);
        }
    }
    return NULL;
}

static hw_error *replay(struct hw_spaces *spaces, struct hw_process *process, size_t count,
                        struct hw_space **space)
{
    HW_TRY(find_pending(spaces, process, count, space));
    spaces->next.program = *space ? (*space)->program : HW_NONE;
    spaces->next.is_whole = *space && (*space)->is_whole;
    spaces->next.regions.count = 0;
    if (*space)
        HW_TRY(hw_vec_append(&spaces->next.regions, (*space)->regions, (*space)->region_count));

    struct hw_change **pending = spaces->pending.at;
    for (size_t i = spaces->pending.count; i-- > 0;) {
        HW_TRY(apply(spaces, pending[i]));
        // A parent's space is kept too, for its other children.
        if (i == 0 || pending[i - 1]->kind == HW_CHANGE_FORK) {
            HW_TRY(publish(spaces, space));
            pending[i]->after = *space;
        }
    }
    return NULL;
}

hw_error *hw_space_at(struct hw_spaces *spaces, uint32_t process, const struct hw_moment *moment,
                      struct hw_space **space)
{
    struct hw_process *owner = &spaces->processes.at[process];
    size_t count = look_back(owner, moment);
    *space = count ? owner->history.at[count - 1].after : NULL;
    return *space || count == 0 ? NULL : replay(spaces, owner, count, space);
}

static hw_error *insert(struct hw_process *process, size_t index, struct hw_change change)
{
    HW_TRY(hw_vec_reserve(&process->history, 1));
    struct hw_change *at = &process->history.at[index];
    memmove(at + 1, at, (process->history.count++ - index) * sizeof *at);
    *at = change;
    return NULL;
}

static bool differ(const struct hw_space *before, const struct hw_space *after)
{
    return before ? !same_regions(before, after->regions, after->region_count)
                  : after->region_count > 0;
}

hw_error *hw_spaces_change(struct hw_spaces *spaces, uint32_t process, struct hw_change change)
{
    struct hw_process *owner = &spaces->processes.at[process];
    size_t index = changes_before(owner, change.moment);
    if (!hw_moment_before(change.moment, owner->needed_until))
        return insert(owner, index, change);

    // Later moments have been asked about. That does no harm if the change makes no difference.
    struct hw_space *before, *after;
    HW_TRY(replay(spaces, owner, index, &before));
    HW_TRY(insert(owner, index, change));
    HW_TRY(replay(spaces, owner, index + 1, &after));
    if (differ(before, after) || (before ? before->program : HW_NONE) != after->program) {
        spaces->late_changes += differ(before, after);
        for (size_t i = index + 1; i < owner->history.count; i++)
            owner->history.at[i].after = NULL;
    }
    return NULL;
}

void hw_spaces_rewind(struct hw_spaces *spaces)
{
    HW_EACH (process, &spaces->processes) {
        process->samples = 0;
        process->needed_until = (struct hw_moment){0};
        HW_EACH (change, &process->history)
            change->after = NULL;
    }
    spaces->all.count = 0;
    spaces->late_changes = 0;
    hw_arena_reset(&spaces->arena);
}

void hw_spaces_free(struct hw_spaces *spaces)
{
    HW_EACH (process, &spaces->processes)
        hw_vec_free(&process->history);
    hw_vec_free(&spaces->processes);
    hw_vec_free(&spaces->all);
    hw_map_free(&spaces->by_pid);
    hw_strings_free(&spaces->names);
    hw_arena_free(&spaces->arena);
    hw_vec_free(&spaces->pending);
    hw_vec_free(&spaces->next.regions);
}
