#include "trace/perf/file/events.h"

#include "base/buf.h"

// clang-format off
static const char *const hardware_names[] = {
    "cycles", "instructions", "cache-references", "cache-misses", "branches", "branch-misses",
    "bus-cycles", "stalled-cycles-frontend", "stalled-cycles-backend", "ref-cycles",
};
static const char *const software_names[] = {
    "cpu-clock", "task-clock", "page-faults", "context-switches", "cpu-migrations", "minor-faults",
    "major-faults", "alignment-faults", "emulation-faults", "dummy",
};
// clang-format on

// What perf calls an event that the recording has no name for.
static void describe(const struct perf_event_attr *attr, struct hw_buf *name)
{
    uint32_t generic = (uint32_t)attr->config; // a hybrid CPU has the kind of core above that
    if (attr->type == PERF_TYPE_HARDWARE && generic < HW_COUNT(hardware_names))
        hw_buf_puts(name, hardware_names[generic]);
    else if (attr->type == PERF_TYPE_SOFTWARE && generic < HW_COUNT(software_names))
        hw_buf_puts(name, software_names[generic]);
    else
        hw_buf_printf(name, "r%llx", attr->config);

    bool levels = attr->exclude_kernel || attr->exclude_user || attr->exclude_hv;
    bool machines = attr->exclude_host || attr->exclude_guest == (levels || attr->precise_ip);
    hw_buf_fill(name, ':', levels || machines || attr->precise_ip);
    hw_buf_fill(name, 'k', levels && !attr->exclude_kernel);
    hw_buf_fill(name, 'u', levels && !attr->exclude_user);
    hw_buf_fill(name, 'h', levels && !attr->exclude_hv);
    hw_buf_fill(name, 'p', attr->precise_ip);
    hw_buf_fill(name, 'H', machines && !attr->exclude_host);
    hw_buf_fill(name, 'G', machines && !attr->exclude_guest);
}

// Takes the next 8 bytes for a field, if the event has it.
static hw_field next_field(const struct hw_event *event, uint64_t field, uint8_t *offset)
{
    if (!(event->sample_type & field))
        return 0;
    *offset += 8;
    return *offset - 8;
}

static void lay_out_sample(struct hw_event *event)
{
    uint8_t at = sizeof(struct perf_event_header);
    hw_field identifier = next_field(event, PERF_SAMPLE_IDENTIFIER, &at);
    event->ip = next_field(event, PERF_SAMPLE_IP, &at);
    event->pid = next_field(event, PERF_SAMPLE_TID, &at);
    event->time = next_field(event, PERF_SAMPLE_TIME, &at);
    event->address = next_field(event, PERF_SAMPLE_ADDR, &at);
    hw_field id = next_field(event, PERF_SAMPLE_ID, &at);
    next_field(event, PERF_SAMPLE_STREAM_ID, &at);
    next_field(event, PERF_SAMPLE_CPU, &at);
    event->period = next_field(event, PERF_SAMPLE_PERIOD, &at);
    event->id = identifier ? identifier : id;
    event->fixed_size = at;
}

static void lay_out_trailer(struct hw_event *event)
{
    uint8_t back = 8;
    hw_field identifier = next_field(event, PERF_SAMPLE_IDENTIFIER, &back);
    event->trailer_cpu = next_field(event, PERF_SAMPLE_CPU, &back);
    next_field(event, PERF_SAMPLE_STREAM_ID, &back);
    hw_field id = next_field(event, PERF_SAMPLE_ID, &back);
    event->trailer_time = next_field(event, PERF_SAMPLE_TIME, &back);
    event->trailer_pid = next_field(event, PERF_SAMPLE_TID, &back);
    event->trailer_id = identifier ? identifier : id;
}

// Each kind of core has a unit of its own for raw events, and marks the generic ones with it.
static uint64_t kind_of(const struct perf_event_attr *attr)
{
    bool is_generic = attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE;
    const uint64_t kind[] = {attr->type < PERF_TYPE_MAX ? attr->type : PERF_TYPE_RAW,
                             is_generic ? (uint32_t)attr->config : attr->config};
    return hw_hash(kind, sizeof kind);
}

static bool is_time(const struct perf_event_attr *attr)
{
    uint32_t what = (uint32_t)attr->config;
    if (attr->type == PERF_TYPE_SOFTWARE)
        return what == PERF_COUNT_SW_CPU_CLOCK || what == PERF_COUNT_SW_TASK_CLOCK;
    return attr->type == PERF_TYPE_HARDWARE &&
           (what == PERF_COUNT_HW_CPU_CYCLES || what == PERF_COUNT_HW_INSTRUCTIONS ||
            what == PERF_COUNT_HW_BUS_CYCLES || what == PERF_COUNT_HW_REF_CPU_CYCLES);
}

static struct hw_event event_from(const struct perf_event_attr *attr)
{
    const uint64_t filters = PERF_SAMPLE_BRANCH_ANY_CALL | PERF_SAMPLE_BRANCH_ANY_RETURN |
                             PERF_SAMPLE_BRANCH_IND_CALL | PERF_SAMPLE_BRANCH_COND |
                             PERF_SAMPLE_BRANCH_IND_JUMP | PERF_SAMPLE_BRANCH_CALL;
    uint64_t kinds = attr->branch_sample_type;
    struct hw_event event = {
        .unit = attr->type,
        .kind = kind_of(attr),
        .is_time = is_time(attr),
        .usual_period = attr->freq ? 0 : HW_MIN(attr->sample_period, HW_COUNT_MAX),
        .sample_type = attr->sample_type,
        .read_format = attr->read_format,
        .has_branches = attr->sample_type & PERF_SAMPLE_BRANCH_STACK &&
                        !(kinds & PERF_SAMPLE_BRANCH_CALL_STACK),
        .skips_branches = kinds & filters && !(kinds & PERF_SAMPLE_BRANCH_ANY),
        .has_hardware_index = kinds & PERF_SAMPLE_BRANCH_HW_INDEX,
    };
    lay_out_sample(&event);
    if (attr->sample_id_all)
        lay_out_trailer(&event);
    else
        event.time = 0; // mappings have no times, so the order of the file is all there is
    return event;
}

static hw_error *add_ids(struct hw_events *events, struct hw_cursor ids)
{
    if (events->owners.count + hw_cursor_left(&ids) / 8 > HW_MAX_EVENT_IDS)
        return hw_fail(HW_ERR_FORMAT, "more than %d event ids, the limit", HW_MAX_EVENT_IDS);
    if (events->owners.count == 0 && hw_cursor_left(&ids) >= 8)
        events->first_id = hw_load64(ids.data + ids.offset);
    while (hw_cursor_left(&ids) >= 8) {
        HW_TRY(hw_map_set(&events->ids, hw_cursor_u64(&ids), (uint32_t)events->owners.count));
        HW_TRY(hw_vec_push(&events->owners, (uint32_t)events->all.count - 1));
    }
    return hw_vec_resize(&events->counters, events->owners.count);
}

hw_error *hw_events_add(struct hw_events *events, const uint8_t *attr, size_t size,
                        struct hw_cursor ids)
{
    if (events->all.count == HW_MAX_EVENTS)
        return hw_fail(HW_ERR_FORMAT, "more than %d events, the limit", HW_MAX_EVENTS);
    struct perf_event_attr known = {0};
    memcpy(&known, attr, HW_MIN(size, sizeof known));
    struct hw_event event = event_from(&known);

    HW_SCOPED(hw_buf_free) struct hw_buf name = {0};
    describe(&known, &name);
    HW_TRY(hw_buf_check(&name));
    event.name = HW_NEED(hw_arena_string(&events->arena, name.data, name.size));
    HW_TRY(hw_vec_push(&events->all, event));
    events->is_chosen = false;
    return add_ids(events, ids);
}

hw_error *hw_event_rename(struct hw_events *events, uint32_t event, struct hw_string name)
{
    if (event < events->all.count && name.size)
        events->all.at[event].name = HW_NEED(hw_arena_string(&events->arena, name.text, name.size));
    return NULL;
}

void hw_events_free(struct hw_events *events)
{
    hw_vec_free(&events->all);
    hw_vec_free(&events->owners);
    hw_vec_free(&events->counters);
    hw_map_free(&events->ids);
    hw_arena_free(&events->arena);
}

uint32_t hw_event_with_id(const struct hw_events *events, uint64_t id)
{
    uint32_t index = hw_map_get(&events->ids, id);
    return index == HW_NONE ? HW_NONE : events->owners.at[index];
}

const struct hw_event *hw_main_event(const struct hw_events *events, unsigned needs)
{
    const struct hw_event *best = NULL;
    HW_EACH (event, &events->all)
        if ((event->samples || !(needs & HW_NEEDS_SAMPLES)) &&
            (event->has_branches || !(needs & HW_NEEDS_BRANCHES)) &&
            (!best || event->is_time > best->is_time))
            best = event;
    return best;
}

// The two kinds of core of a hybrid CPU may have different codes for "cpu_core/E/" and
// "cpu_atom/E/".
bool hw_events_are_alike(const struct hw_event *a, const struct hw_event *b)
{
    return a->kind == b->kind ||
           (hw_starts_with(a->name, "cpu_") && hw_starts_with(b->name, "cpu_") &&
            strchr(a->name, '/') && strcmp(strchr(a->name, '/'), strchrnul(b->name, '/')) == 0);
}

bool hw_events_choose_stacks(struct hw_events *events, unsigned needs)
{
    const struct hw_event *chosen = hw_main_event(events, needs | HW_NEEDS_BRANCHES);
    bool changes = false;
    events->is_chosen = true;
    HW_EACH (event, &events->all) {
        bool is_passed_over = chosen && !hw_events_are_alike(event, chosen);
        changes |= event->samples && event->is_passed_over != is_passed_over;
        event->is_passed_over = is_passed_over;
    }
    return changes;
}

// All events agree on where the id is. Records that perf makes up have the id 0.
uint32_t hw_sample_event(const struct hw_events *events, const uint8_t *record, size_t size)
{
    if (events->all.count <= 1)
        return events->all.count ? 0 : HW_NONE;
    hw_field field = events->all.at[0].id;
    uint64_t id = field && field + 8u <= size ? hw_load64(record + field) : 0;
    return id ? hw_event_with_id(events, id) : 0;
}

static uint64_t time_or_zero(uint64_t time)
{
    return time == UINT64_MAX ? 0 : time;
}

static size_t size_of_times(uint64_t read_format)
{
    const uint64_t times = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
    return 8 * (size_t)__builtin_popcountll(read_format & times);
}

static size_t size_of_counter(uint64_t read_format)
{
    return 8 + 8 * (size_t)__builtin_popcountll(read_format & (PERF_FORMAT_ID | PERF_FORMAT_LOST));
}

// A count in a record, kept small enough to multiply. One that is cut down still overruns.
static uint64_t read_count(struct hw_cursor *cursor)
{
    uint64_t count = hw_cursor_u64(cursor);
    return HW_MIN(count, UINT16_MAX);
}

static struct hw_cursor take_counters(uint64_t format, struct hw_cursor *rest)
{
    if (!(format & PERF_FORMAT_GROUP))
        return hw_cursor_take(rest, size_of_times(format) + size_of_counter(format));
    uint64_t count = read_count(rest);
    hw_cursor_bytes(rest, size_of_times(format));
    return hw_cursor_take(rest, count * size_of_counter(format));
}

bool hw_sample_parse(const struct hw_event *event, const uint8_t *record, size_t size,
                     struct hw_sample *sample, struct hw_cursor *counters)
{
    if (size < event->fixed_size)
        return false;
    *sample = (struct hw_sample){
        .moment.time = event->time ? time_or_zero(hw_load64(record + event->time)) : 0,
        .ip = event->ip ? hw_load64(record + event->ip) : 0,
        .address = event->address ? hw_load64(record + event->address) : 0,
        .period = event->period ? hw_load64(record + event->period) : 0,
        .owner = event->pid ? hw_load32(record + event->pid) : HW_NONE,
        .skips_branches = event->skips_branches,
    };
    struct hw_cursor rest = {record, event->fixed_size, size};
    if (event->sample_type & PERF_SAMPLE_READ)
        *counters = take_counters(event->read_format, &rest);
    if (!event->has_branches)
        return !rest.failed;

    if (event->sample_type & PERF_SAMPLE_CALLCHAIN)
        hw_cursor_bytes(&rest, 8 * read_count(&rest));
    if (event->sample_type & PERF_SAMPLE_RAW)
        hw_cursor_bytes(&rest, hw_cursor_u32(&rest));
    sample->entry_count = (uint16_t)read_count(&rest);
    if (event->has_hardware_index)
        hw_cursor_u64(&rest);
    sample->entries = hw_cursor_bytes(&rest, sample->entry_count * HW_ENTRY_SIZE);
    return !rest.failed;
}

uint32_t hw_next_moved_counter(struct hw_events *events, const struct hw_event *event,
                               struct hw_cursor *counters, uint64_t *distance)
{
    uint64_t format = event->read_format;
    size_t times = format & PERF_FORMAT_GROUP ? 0 : size_of_times(format); // between value and id
    for (const uint8_t *at; (at = hw_cursor_bytes(counters, size_of_counter(format) + times));) {
        uint32_t index = hw_map_get(&events->ids, hw_load64(at + 8 + times));
        if (index != HW_NONE && events->counters.at[index] != hw_load64(at)) {
            *distance = hw_load64(at) - events->counters.at[index];
            events->counters.at[index] = hw_load64(at);
            return events->owners.at[index];
        }
    }
    return HW_NONE;
}

static uint64_t trailer_field(const uint8_t *record, size_t size, hw_field back)
{
    return back && back <= size ? hw_load64(record + size - back) : 0;
}

struct hw_trailer hw_trailer_parse(const struct hw_events *events, const uint8_t *record,
                                   size_t size)
{
    if (events->all.count == 0)
        return (struct hw_trailer){0};
    uint64_t id = trailer_field(record, size, events->all.at[0].trailer_id);
    uint32_t index = hw_event_with_id(events, id);
    const struct hw_event *event = &events->all.at[index == HW_NONE ? 0 : index];
    return (struct hw_trailer){
        .time = time_or_zero(trailer_field(record, size, event->trailer_time)),
        .pid = (uint32_t)trailer_field(record, size, event->trailer_pid),
        .cpu = (uint32_t)trailer_field(record, size, event->trailer_cpu),
    };
}
