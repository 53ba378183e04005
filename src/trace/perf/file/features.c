#include "trace/perf/file/features.h"

#include <stdio.h>

struct hw_string hw_padded_text(struct hw_cursor *cursor, size_t size)
{
    const char *text = (const char *)hw_cursor_bytes(cursor, size);
    return text ? (struct hw_string){text, strnlen(text, size)} : (struct hw_string){"", 0};
}

static struct hw_string read_string(struct hw_cursor *content)
{
    return hw_padded_text(content, hw_cursor_u32(content));
}

struct hw_build_id hw_recorded_build_id(const uint8_t *bytes, size_t size)
{
    static const uint8_t zeros[HW_RECORDED_ID_SIZE];
    struct hw_build_id id = {0};
    size = HW_MIN(size, HW_RECORDED_ID_SIZE);
    if (memcmp(bytes, zeros, size) != 0) {
        memcpy(id.bytes, bytes, size);
        id.size = (uint8_t)size;
    }
    return id;
}

static hw_error *read_build_ids(struct hw_objects *objects, struct hw_cursor *content)
{
    struct hw_build_id_record entry;
    while (hw_cursor_left(content) && hw_cursor_copy(content, &entry, sizeof entry)) {
        uint16_t misc = entry.header.misc;
        struct hw_string path = hw_padded_text(content, entry.header.size - sizeof entry);
        struct hw_build_id id = hw_recorded_build_id(
            entry.id, misc & HW_MISC_HAS_ID_SIZE ? entry.id_size : HW_RECORDED_ID_SIZE);
        if (id.size && (misc & PERF_RECORD_MISC_CPUMODE_MASK) != PERF_RECORD_MISC_GUEST_USER)
            HW_TRY(hw_objects_list(objects, path, &id));
    }
    return NULL;
}

static hw_error *read_event_names(struct hw_events *events, struct hw_cursor *content)
{
    uint32_t count = hw_cursor_u32(content), attr_size = hw_cursor_u32(content);
    for (uint32_t i = 0; i < count && !content->failed; i++) {
        hw_cursor_bytes(content, attr_size);
        uint64_t id_count = hw_cursor_u32(content);
        struct hw_string name = read_string(content);
        const uint8_t *ids = hw_cursor_bytes(content, 8 * id_count);
        uint32_t event = ids && id_count ? hw_event_with_id(events, hw_load64(ids)) : HW_NONE;
        HW_TRY(hw_event_rename(events, event == HW_NONE ? i : event, name));
    }
    return NULL;
}

static hw_error *keep_text(struct hw_recording *recording, struct hw_string text, const char **kept)
{
    if (text.size && !*kept)
        *kept = HW_NEED(hw_arena_string(&recording->arena, text.text, text.size));
    return NULL;
}

static hw_error *read_command(struct hw_recording *recording, struct hw_cursor *content)
{
    HW_SCOPED(hw_buf_free) struct hw_buf line = {0};
    for (uint32_t count = hw_cursor_u32(content); count && !content->failed; count--) {
        struct hw_string word = read_string(content);
        hw_buf_fill(&line, ' ', line.size > 0);
        hw_buf_put(&line, word.text, word.size);
    }
    HW_TRY(hw_buf_check(&line));
    return keep_text(recording, (struct hw_string){line.data, line.size},
                     &recording->origin.command);
}

static hw_error *read_content(struct hw_recording *recording, uint64_t feature,
                              struct hw_cursor *content)
{
    struct hw_origin *origin = &recording->origin;
    switch (feature) {
    case HW_FEATURE_BUILD_IDS:
        return read_build_ids(&recording->objects, content);
    case HW_FEATURE_HOST:
        return keep_text(recording, read_string(content), &origin->host);
    case HW_FEATURE_KERNEL:
        return keep_text(recording, read_string(content), &origin->kernel);
    case HW_FEATURE_PERF_VERSION:
        return keep_text(recording, read_string(content), &origin->perf_version);
    case HW_FEATURE_ARCH:
        return keep_text(recording, read_string(content), &origin->arch);
    case HW_FEATURE_CPU:
        return keep_text(recording, read_string(content), &origin->cpu);
    case HW_FEATURE_CPU_ID:
        return keep_text(recording, read_string(content), &origin->cpu_id);
    case HW_FEATURE_COMMAND:
        return read_command(recording, content);
    case HW_FEATURE_EVENT_NAMES:
        return read_event_names(&recording->events, content);
    default:
        return NULL;
    }
}

hw_error *hw_feature_read(struct hw_recording *recording, uint64_t feature,
                          struct hw_cursor content)
{
    if (hw_cursor_left(&content) == 0) // perf leaves a feature empty if it could not find it out
        return NULL;
    HW_TRY(read_content(recording, feature, &content));
    if (content.failed)
        return hw_fail(HW_ERR_FORMAT, "the content of feature %" PRIu64 " runs past its end",
                       feature);
    return NULL;
}

bool hw_recording_has_erratum(const struct hw_recording *recording)
{
    // Skylake, Cascade Lake, Kaby Lake, Coffee Lake and Comet Lake have one core design.
    static const unsigned models[] = {78, 85, 94, 142, 158, 165, 166};
    HW_EACH_OF (model, models, HW_COUNT(models)) {
        char prefix[32];
        snprintf(prefix, sizeof prefix, "GenuineIntel,6,%u,", *model);
        if (recording->origin.cpu_id && hw_starts_with(recording->origin.cpu_id, prefix))
            return true;
    }
    return false;
}
