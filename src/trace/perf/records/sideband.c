#include "trace/perf/records/sideband.h"

#include "trace/perf/file/features.h"

#include <sys/mman.h>

static struct hw_trailer trailer_of(const struct hw_scanner *scanner,
                                    const struct hw_record *record)
{
    return hw_trailer_parse(&scanner->recording->events, record->body.data, record->body.size);
}

static struct hw_moment moment_of(const struct hw_scanner *scanner, const struct hw_record *record)
{
    return (struct hw_moment){trailer_of(scanner, record).time, scanner->order};
}

static struct hw_string rest_as_text(struct hw_cursor *body)
{
    return hw_padded_text(body, hw_cursor_left(body));
}

static hw_error *change(struct hw_scanner *scanner, uint32_t pid, struct hw_change change)
{
    uint32_t process;
    HW_TRY(hw_spaces_process(&scanner->recording->spaces, pid, &process));
    return hw_spaces_change(&scanner->recording->spaces, process, change);
}

static hw_error *note_thread(struct hw_scanner *scanner, uint32_t tid, uint32_t pid)
{
    if (scanner->recording->aux_kind != HW_AUX_ARM_SPE)
        return NULL;
    return hw_schedule_thread(&scanner->schedule, tid, pid);
}

static bool is_anonymous(struct hw_string path)
{
    static const char *const prefixes[] = {"//anon",         "[anon",     "[heap",   "[stack",
                                           "/anon_hugepage", "/dev/zero", "/memfd:", "/SYSV"};
    HW_EACH_OF (prefix, prefixes, HW_COUNT(prefixes))
        if (path.size >= strlen(*prefix) && memcmp(path.text, *prefix, strlen(*prefix)) == 0)
            return true;
    return path.size == 0 || memmem(path.text, path.size, "/libhugetlbfs.tmp.", 18);
}

static hw_error *find_object(struct hw_scanner *scanner, const struct hw_mmap_record *record,
                             struct hw_string path, struct hw_mapped *mapping)
{
    struct hw_objects *objects = &scanner->recording->objects;
    bool has_id = record->header.misc & PERF_RECORD_MISC_MMAP_BUILD_ID;
    struct hw_build_id id = hw_recorded_build_id(record->id, has_id ? record->id_size : 0);
    HW_TRY(hw_objects_add(objects, path, &id, &mapping->object));
    struct hw_object *object = &objects->all.at[mapping->object];
    if (object->file_count == 0) {
        object->pid = mapping->pid;
        object->is_wanted =
            !scanner->only || hw_object_resemblance(objects, mapping->object, scanner->only,
                                                    scanner->recording->options.ignore_build_id);
    }
    mapping->file = hw_object_file(object, record);
    return NULL;
}

// Of code that was moved to huge pages before the recording began, only the ends are still mapped
// from the file. The list of mappings has the anonymous middle right beside them.
static struct hw_mapped rejoin(struct hw_mapped last, struct hw_mapped next)
{
    uint64_t size = last.end - last.start;
    if (last.pid != next.pid || last.end != next.start || next.end - last.start > HW_MAX_MAPPING)
        return next;
    if (last.object != HW_NONE && next.object == HW_NONE) {
        last.end = next.end;
        return last;
    }
    if (last.object == HW_NONE && next.object != HW_NONE && next.offset >= size) {
        next.start -= size;
        next.offset -= size;
    }
    return next;
}

static hw_error *add_mapping(struct hw_scanner *scanner, struct hw_moment moment,
                             struct hw_mapped mapping)
{
    struct hw_objects *objects = &scanner->recording->objects;
    if (moment.time == 0)
        mapping = scanner->last_mapping = rejoin(scanner->last_mapping, mapping);
    struct hw_change made = {moment, HW_CHANGE_MAP_ANONYMOUS,
                             .region = {mapping.start, mapping.end, .object = mapping.object}};
    if (mapping.object != HW_NONE)
        made.kind =
            objects->all.at[mapping.object].is_wanted ? HW_CHANGE_MAP : HW_CHANGE_MAP_UNWANTED;
    struct hw_slice slice = {0, mapping.offset, mapping.end - mapping.start, mapping.object,
                             mapping.file};
    if (made.kind == HW_CHANGE_MAP)
        HW_TRY(hw_objects_flatten(objects, &slice));
    made.region.flat = slice.flat;
    return change(scanner, mapping.pid, made);
}

static bool is_of_user_space(const struct hw_record *record)
{
    unsigned mode = record->misc & PERF_RECORD_MISC_CPUMODE_MASK;
    return mode == PERF_RECORD_MISC_USER || mode == PERF_RECORD_MISC_CPUMODE_UNKNOWN;
}

// A mapping that cannot be executed explains no sample, and hides none either.
static hw_error *read_mapping(struct hw_scanner *scanner, struct hw_record *record)
{
    struct hw_mmap_record mmap = {0};
    record->body.offset = 0;
    hw_cursor_copy(&record->body, &mmap,
                   record->type == PERF_RECORD_MMAP2 ? sizeof mmap
                                                     : offsetof(struct hw_mmap_record, major));
    struct hw_string path = rest_as_text(&record->body);
    struct hw_mapped mapping = {mmap.pid, HW_NONE, mmap.address, mmap.address + mmap.size,
                                mmap.offset};
    bool is_code =
        !(record->misc & PERF_RECORD_MISC_MMAP_DATA) &&
        (mmap.protection & PROT_EXEC || mmap.protection == 0); // not recorded before 3.16
    if (record->body.failed || !is_code || !is_of_user_space(record) || mmap.pid == HW_NONE ||
        mmap.size == 0 || (mapping.start | mmap.size | mapping.end) >> 63)
        return NULL;

    if (!is_anonymous(path) && mmap.size <= HW_MAX_MAPPING)
        HW_TRY(find_object(scanner, &mmap, path, &mapping));
    return add_mapping(scanner, moment_of(scanner, record), mapping);
}

static hw_error *read_name(struct hw_scanner *scanner, struct hw_record *record)
{
    struct hw_spaces *spaces = &scanner->recording->spaces;
    uint32_t pid = hw_cursor_u32(&record->body), tid = hw_cursor_u32(&record->body), process;
    struct hw_moment moment = moment_of(scanner, record);
    HW_TRY(note_thread(scanner, tid, pid));
    HW_TRY(hw_spaces_process(spaces, pid, &process));
    if (pid == tid)
        HW_TRY(hw_spaces_rename(spaces, process, moment.time, rest_as_text(&record->body)));
    if (!(record->misc & PERF_RECORD_MISC_COMM_EXEC))
        return NULL;
    return change(scanner, pid, (struct hw_change){moment, HW_CHANGE_EXEC});
}

static hw_error *read_fork(struct hw_scanner *scanner, struct hw_record *record)
{
    struct hw_cursor *body = &record->body;
    uint32_t pid = hw_cursor_u32(body), parent_pid = hw_cursor_u32(body);
    HW_TRY(note_thread(scanner, (uint32_t)hw_cursor_u64(body), pid));
    // perf makes up a fork for each process that is older than the recording, and its mappings too.
    bool is_made_up = hw_cursor_u64(body) == 0 || record->misc & PERF_RECORD_MISC_FORK_EXEC;
    if (pid == parent_pid || is_made_up)
        return NULL;
    struct hw_change fork = {moment_of(scanner, record), HW_CHANGE_FORK};
    HW_TRY(hw_spaces_process(&scanner->recording->spaces, parent_pid, &fork.parent));
    return change(scanner, pid, fork);
}

static hw_error *read_switch(struct hw_scanner *scanner, struct hw_record *record)
{
    if (scanner->recording->aux_kind != HW_AUX_ARM_SPE)
        return NULL;
    struct hw_trailer trailer = trailer_of(scanner, record);
    bool is_start = record->type == PERF_RECORD_ITRACE_START;
    uint32_t pid = trailer.pid;
    if (is_start || record->misc & PERF_RECORD_MISC_SWITCH_OUT)
        pid = record->type == PERF_RECORD_SWITCH ? HW_NONE : hw_cursor_u32(&record->body);
    return hw_schedule_switch(&scanner->schedule, trailer.cpu, trailer.time, pid);
}

static hw_error *read_attr(struct hw_events *events, struct hw_cursor *body)
{
    struct hw_cursor peek = *body;
    size_t size = hw_cursor_u64(&peek) >> 32;
    size = size ? size : PERF_ATTR_SIZE_VER0;
    const uint8_t *attr = hw_cursor_bytes(body, size);
    return attr ? hw_events_add(events, attr, size, *body) : NULL;
}

static hw_error *read_event_update(struct hw_events *events, struct hw_cursor *body)
{
    enum { UPDATE_NAME = 2 };
    uint64_t kind = hw_cursor_u64(body), id = hw_cursor_u64(body);
    if (kind != UPDATE_NAME)
        return NULL;
    return hw_event_rename(events, hw_event_with_id(events, id), rest_as_text(body));
}

static void read_aux_info(struct hw_scanner *scanner, struct hw_cursor *body)
{
    struct hw_recording *recording = scanner->recording;
    recording->aux_kind = (uint32_t)hw_cursor_u64(body);
    if (hw_cursor_left(body) >= 32) // the first version has two words; later ones start with their
        hw_cursor_bytes(body, 16);  // version and their size
    uint64_t unit = hw_cursor_left(body) >= 8 ? hw_cursor_u64(body) : 0;
    for (size_t i = 0; i < recording->events.all.count; i++)
        if (recording->events.all.at[i].unit == unit)
            scanner->spe_template.event = (uint16_t)i;
}

hw_error *hw_sideband_read(struct hw_scanner *scanner, struct hw_record *record)
{
    struct hw_recording *recording = scanner->recording;
    struct hw_cursor *body = &record->body;
    switch (record->type) {
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2:
        return read_mapping(scanner, record);
    case PERF_RECORD_COMM:
        return read_name(scanner, record);
    case PERF_RECORD_FORK:
        return read_fork(scanner, record);
    case PERF_RECORD_ITRACE_START:
    case PERF_RECORD_SWITCH:
    case PERF_RECORD_SWITCH_CPU_WIDE:
        return read_switch(scanner, record);
    case PERF_RECORD_LOST:
        hw_cursor_u64(body); // the event's id
        recording->lost += hw_cursor_u64(body);
        return NULL;
    case HW_RECORD_ATTR:
        return read_attr(&recording->events, body);
    case HW_RECORD_EVENT_UPDATE:
        return read_event_update(&recording->events, body);
    case HW_RECORD_BUILD_ID:
        return hw_feature_read(recording, HW_FEATURE_BUILD_IDS,
                               hw_cursor_over(body->data, body->size));
    case HW_RECORD_FEATURE: {
        uint64_t feature = hw_cursor_u64(body);
        return hw_feature_read(recording, feature, *body);
    }
    case HW_RECORD_AUXTRACE_INFO:
        read_aux_info(scanner, body);
        return NULL;
    case HW_RECORD_TIME_CONV:
        scanner->clock = hw_clock_parse(*body);
        return NULL;
    default:
        return NULL;
    }
}
