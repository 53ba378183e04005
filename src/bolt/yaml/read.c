// The schema of a YAML profile, from edges up to the document, and the choice of a source for it.
#include "base/text.h"
#include "bolt/formats.h"
#include "bolt/yaml/reader.h"

#include <fcntl.h>

static void reader_free(struct hw_yaml_reader *reader)
{
    hw_vec_free(&reader->edges);
    hw_vec_free(&reader->calls);
    hw_vec_free(&reader->placed_probes);
    hw_vec_free(&reader->probes);
    hw_vec_free(&reader->item_nodes);
    hw_vec_free(&reader->blocks);
    hw_vec_free(&reader->nodes);
    hw_map_free(&reader->flat_nodes);
    hw_vec_free(&reader->flat_guids);
    hw_map_free(&reader->funcs_by_number);
    hw_vec_free(&reader->indexed_trees);
    hw_vec_free(&reader->guids);
    hw_vec_free(&reader->checksum_positions);
    hw_vec_free(&reader->checksums);
}

static inline hw_error *read_edge_entry(struct hw_yaml_reader *reader,
                                        const struct hw_yaml_event *event, void *target)
{
    struct hw_yaml_edge *edge = target;
    switch (event->key) {
    case HW_KEY_BID:
        return hw_yaml_id(reader, event, &reader->block_ids, &edge->target);
    case HW_KEY_CNT:
        return hw_yaml_count(reader, event, &edge->count);
    case HW_KEY_MIS:
        return hw_yaml_count(reader, event, &edge->mispredicts);
    default:
        return hw_yaml_skip(reader, event);
    }
}

static inline hw_error *read_edge(struct hw_yaml_reader *reader, const struct hw_yaml_event *event,
                                  HW_UNUSED void *target)
{
    HW_TRY(hw_vec_push(&reader->edges, {0}));
    return hw_yaml_mapping(reader, event, HW_KEY_BIT(BID) | HW_KEY_BIT(CNT), read_edge_entry,
                           hw_vec_last(&reader->edges));
}

// Until the file ends, a call's `callee` is the `fid`.
static inline hw_error *read_call_entry(struct hw_yaml_reader *reader,
                                        const struct hw_yaml_event *event, void *target)
{
    struct hw_yaml_call *call = target;
    switch (event->key) {
    case HW_KEY_OFF:
        return hw_yaml_u32(reader, event, &call->offset);
    case HW_KEY_FID:
        return hw_yaml_u32(reader, event, &call->callee);
    case HW_KEY_DISC:
        return hw_yaml_u32(reader, event, &call->entry);
    case HW_KEY_CNT:
        return hw_yaml_count(reader, event, &call->count);
    case HW_KEY_MIS:
        return hw_yaml_count(reader, event, &call->mispredicts);
    case HW_KEY_PP:
        hw_yaml_note_id(&reader->node_ids, 0, event->line);
        return hw_yaml_u32(reader, event, &call->probe);
    case HW_KEY_PPN:
        return hw_yaml_id(reader, event, &reader->node_ids, &call->probe_node);
    case HW_KEY_IND:
        return hw_yaml_bool(reader, event, &call->probe_is_indirect);
    default:
        return hw_yaml_skip(reader, event);
    }
}

static inline hw_error *read_call(struct hw_yaml_reader *reader, const struct hw_yaml_event *event,
                                  HW_UNUSED void *target)
{
    HW_TRY(hw_vec_push(&reader->calls, {0}));
    return hw_yaml_mapping(reader, event, HW_KEY_BIT(OFF) | HW_KEY_BIT(FID) | HW_KEY_BIT(CNT),
                           read_call_entry, hw_vec_last(&reader->calls));
}

static inline hw_error *read_block_entry(struct hw_yaml_reader *reader,
                                         const struct hw_yaml_event *event, void *target)
{
    struct hw_yaml_block *block = target;
    switch (event->key) {
    case HW_KEY_BID:
        return hw_yaml_id(reader, event, &reader->block_ids, &block->id);
    case HW_KEY_INSNS:
        return hw_yaml_u32(reader, event, &block->insn_count);
    case HW_KEY_HASH:
        return hw_yaml_u64(reader, event, UINT64_MAX, &block->hash);
    case HW_KEY_EXEC:
        return hw_yaml_count(reader, event, &block->entered);
    case HW_KEY_EVENTS:
        return hw_yaml_count(reader, event, &block->samples);
    case HW_KEY_CALLS:
        return hw_yaml_list(reader, event, read_call, NULL);
    case HW_KEY_SUCC:
        return hw_yaml_list(reader, event, read_edge, NULL);
    case HW_KEY_PROBES:
        return hw_yaml_read_probes(reader, event);
    case HW_KEY_PSEUDO_PROBES:
        return hw_yaml_read_old_probes(reader, event);
    default:
        return hw_yaml_skip(reader, event);
    }
}

static hw_error *read_block(struct hw_yaml_reader *reader, const struct hw_yaml_event *event,
                            HW_UNUSED void *target)
{
    HW_TRY(hw_vec_push(&reader->blocks, {0}));
    struct hw_yaml_block *block = hw_vec_last(&reader->blocks);
    HW_TRY(hw_yaml_mapping(reader, event, HW_KEY_BIT(BID) | HW_KEY_BIT(INSNS), read_block_entry,
                           block));
    if (reader->placed_probes.count)
        HW_TRY(hw_yaml_attach_call_probes(reader));
    hw_yaml_probes_sort(reader->probes.at, reader->probes.count);
    HW_TRY(HW_YAML_KEEP(reader, &reader->edges, block->edges, block->edge_count));
    HW_TRY(HW_YAML_KEEP(reader, &reader->calls, block->calls, block->call_count));
    return HW_YAML_KEEP(reader, &reader->probes, block->probes, block->probe_count);
}

// Every name in `funcs` is that of a YAML function, so a name that is not new is a repeat.
static hw_error *read_name(struct hw_yaml_reader *reader, const struct hw_yaml_event *event,
                           uint32_t *func)
{
    struct hw_string name;
    HW_TRY(hw_yaml_text(reader, event, &name));
    if (name.size == 0)
        return hw_yaml_unexpected(reader, event, "the name of a function");
    HW_TRY(hw_strings_add(&reader->profile->funcs, name.text, name.size, func));
    if (*func != reader->profile->yaml_funcs.count)
        return HW_YAML_FAIL(reader, event->line, "the function '%.200s' is listed twice",
                            hw_profile_name(reader->profile, *func));
    return NULL;
}

static hw_error *read_function_entry(struct hw_yaml_reader *reader,
                                     const struct hw_yaml_event *event, void *target)
{
    struct hw_yaml_func *yaml_func = target;
    uint64_t count;
    switch (event->key) {
    case HW_KEY_NAME:
        return read_name(reader, event, &yaml_func->func);
    case HW_KEY_FID:
        return hw_yaml_u32(reader, event, &yaml_func->number);
    case HW_KEY_HASH:
        return hw_yaml_u64(reader, event, UINT64_MAX, &yaml_func->hash);
    case HW_KEY_EXEC:
        return hw_yaml_count(reader, event, &yaml_func->entered);
    case HW_KEY_EXTERN:
        return hw_yaml_count(reader, event, &yaml_func->entered_from_outside);
    case HW_KEY_NBLOCKS:
        HW_TRY(hw_yaml_u64(reader, event, HW_MAX_YAML_BLOCKS, &count));
        yaml_func->cfg_block_count = (uint32_t)count;
        return NULL;
    case HW_KEY_BLOCKS:
        return hw_yaml_list(reader, event, read_block, NULL);
    case HW_KEY_INLINE_TREE:
        return hw_yaml_read_inline_tree(reader, event);
    case HW_KEY_GUID:
        return hw_yaml_u64(reader, event, UINT64_MAX, &reader->flat_root.guid);
    case HW_KEY_DESC_HASH:
        return hw_yaml_u64(reader, event, UINT64_MAX, &reader->flat_root.checksum);
    default:
        return hw_yaml_skip(reader, event);
    }
}

static hw_error *finish_blocks(struct hw_yaml_reader *reader, struct hw_yaml_func *yaml_func,
                               uint32_t line)
{
    if (reader->block_ids.count > yaml_func->cfg_block_count)
        return HW_YAML_FAIL(reader, reader->block_ids.line,
                            "there is no block %" PRIu64 ": the function's 'nblocks' is %" PRIu32,
                            reader->block_ids.count - 1, yaml_func->cfg_block_count);
    reader->block_ids = (struct hw_yaml_id_bound){0};
    HW_TRY(hw_sort_by(&reader->blocks, id));
    for (size_t i = 1; i < reader->blocks.count; i++)
        if (reader->blocks.at[i].id == reader->blocks.at[i - 1].id)
            return HW_YAML_FAIL(reader, line, "the function lists block %" PRIu32 " twice",
                                reader->blocks.at[i].id);
    return HW_YAML_KEEP(reader, &reader->blocks, yaml_func->blocks, yaml_func->block_count);
}

static hw_error *read_function(struct hw_yaml_reader *reader, const struct hw_yaml_event *event,
                               HW_UNUSED void *target)
{
    const uint64_t required = HW_KEY_BIT(NAME) | HW_KEY_BIT(FID) | HW_KEY_BIT(HASH) |
                              HW_KEY_BIT(EXEC) | HW_KEY_BIT(NBLOCKS);
    struct hw_yaml_func yaml_func = {0};
    uint32_t line = event->line;
    HW_TRY(hw_yaml_mapping(reader, event, required, read_function_entry, &yaml_func));
    HW_TRY(hw_yaml_finish_tree(reader, &yaml_func, line));
    HW_TRY(finish_blocks(reader, &yaml_func, line));
    uint32_t holder = yaml_func.func;
    if (yaml_func.number) // a call to 0 goes to no function
        HW_TRY(hw_map_add(&reader->funcs_by_number, yaml_func.number, &holder));
    if (holder != yaml_func.func)
        return HW_YAML_FAIL(reader, line, "the 'fid' %" PRIu32 " is already that of '%.200s'",
                            yaml_func.number, hw_profile_name(reader->profile, holder));
    return hw_vec_push(&reader->profile->yaml_funcs, yaml_func);
}

static hw_error *read_document_entry(struct hw_yaml_reader *reader,
                                     const struct hw_yaml_event *event, HW_UNUSED void *target)
{
    switch (event->key) {
    case HW_KEY_HEADER:
        return hw_yaml_read_header(reader, event);
    case HW_KEY_FUNCTIONS:
        return hw_yaml_list(reader, event, read_function, NULL);
    case HW_KEY_PROBE_DESC:
        return hw_yaml_read_probe_table(reader, event);
    default:
        return hw_yaml_skip(reader, event);
    }
}

// A call to a function that is not listed has an unknown target, as it has for llvm-bolt.
static void resolve_callees(const struct hw_yaml_reader *reader)
{
    HW_EACH (yaml_func, &reader->profile->yaml_funcs)
        HW_EACH_OF (block, yaml_func->blocks, yaml_func->block_count)
            HW_EACH_OF (call, block->calls, block->call_count)
                call->callee = hw_map_get(&reader->funcs_by_number, call->callee);
}

// A file that is cut at the end of a line is still YAML. BOLT's own, which alone have this padding,
// end with a marker; other tools drop it.
static bool must_have_end_marker(const struct hw_input *input)
{
    static const char padded[] = "\n  binary-name:     ";
    return memmem(input->next, HW_MIN(hw_input_available(input), 4096), padded, strlen(padded));
}

hw_error *hw_yaml_read_document(struct hw_yaml_source *source, void *profile)
{
    HW_SCOPED(reader_free) struct hw_yaml_reader reader = {.source = source, .profile = profile};
    bool needs_marker = must_have_end_marker(source->input);
    const struct hw_yaml_event *event;
    HW_TRY(hw_yaml_next(&reader, &event));
    if (event->type != HW_YAML_MAPPING)
        return HW_YAML_FAIL(&reader, event->line, "not a profile: it has no 'header'");
    HW_TRY(hw_yaml_mapping(&reader, event, HW_KEY_BIT(HEADER) | HW_KEY_BIT(FUNCTIONS),
                           read_document_entry, NULL));
    HW_TRY(hw_yaml_next(&reader, &event));
    if (needs_marker && !source->has_end_marker)
        return HW_YAML_FAIL(&reader, event->line,
                            "the file is cut short: BOLT's YAML ends with a line '...'");
    if (reader.profile->kind == HW_PROFILE_EMPTY && reader.profile->yaml_funcs.count)
        reader.profile->kind = HW_PROFILE_BRANCHES; // as llvm-bolt takes it
    resolve_callees(&reader);
    return hw_yaml_resolve_trees(&reader);
}

// Makes the window hold all of an input that cannot be read twice.
static hw_error *load(struct hw_input *input)
{
    for (size_t known = 0, line_start = 0, lines = 1; !input->at_end;
         known = hw_input_available(input)) {
        HW_TRY(hw_input_fill(input, known + 1));
        for (const char *at = input->next + known;
             (at = memchr(at, '\n', (size_t)(input->end - at))); lines++)
            line_start = (size_t)(++at - input->next);
        if (hw_input_available(input) - line_start > HW_YAML_MAX_LINE)
            return hw_yaml_fail_long_line(input, lines);
    }
    return NULL;
}

static hw_error *parse_file_again(const struct hw_input *input, struct hw_profile *profile)
{
    int fd = lseek(input->fd, 0, SEEK_SET) == 0 ? fcntl(input->fd, F_DUPFD_CLOEXEC, 0) : -1;
    if (fd < 0)
        return hw_fail_errno("%s", input->name);
    HW_AUTO(hw_input_close) struct hw_input *again = NULL;
    HW_TRY(hw_input_from_fd(input->name, fd, &again));
    return hw_yaml_parse(again, hw_yaml_read_document, profile);
}

static hw_error *read_document(struct hw_input *input, struct hw_profile *profile)
{
    if (!input->seekable)
        HW_TRY(load(input));
    const char *start = input->next;
    bool gave_up;
    hw_error *error = hw_yaml_scan(input, hw_yaml_read_document, profile, &gave_up);
    if (!gave_up)
        return error;
    hw_error_free(error);
    hw_profile_free(profile);
    if (input->seekable)
        return parse_file_again(input, profile);
    input->next = start;
    return hw_yaml_parse(input, hw_yaml_read_document, profile);
}

static void put_record(struct hw_buf *records, const char *at, const char *end)
{
    for (uint64_t byte; at < end; at++) {
        bool is_escape =
            *at == '%' && end - at > 2 && hw_parse_hex((struct hw_string){at + 1, 2}, &byte);
        hw_buf_putc(records, is_escape ? (char)byte : *at);
        at += 2 * is_escape;
    }
}

// Copies the records from the comments after the header, and consumes nothing. Other lines become
// blank ones, so that messages have the right line numbers.
static hw_error *copy_records(struct hw_input *input, struct hw_buf *records)
{
    enum { MOST_OTHER_LINES = 64 };
    for (size_t at = 0, others = 0; others < MOST_OTHER_LINES;) {
        const char *line = input->next + at, *end = memchr(line, '\n', (size_t)(input->end - line));
        if (!end && (input->at_end || input->end - line > HW_YAML_MAX_LINE))
            break;
        if (!end) {
            HW_TRY(hw_input_fill(input, 2 * hw_input_available(input) + 1));
            continue;
        }
        if (hw_starts_with(line, HW_YAML_RECORD_PREFIX))
            put_record(records, line + strlen(HW_YAML_RECORD_PREFIX), end);
        else
            others += *line != '\n' && *line != '\r';
        hw_buf_putc(records, '\n');
        at = (size_t)(end + 1 - input->next);
    }
    return hw_buf_check(records);
}

hw_error *hw_yaml_read(struct hw_input *input, struct hw_profile *profile)
{
    HW_SCOPED(hw_buf_free) struct hw_buf records = {0};
    HW_AUTO(hw_input_close) struct hw_input *fdata = NULL;
    HW_TRY(copy_records(input, &records));
    HW_TRY(read_document(input, profile));
    HW_TRY(hw_input_from_memory(input->name, hw_buf_text(&records), records.size, &fdata));
    return hw_fdata_read(fdata, profile);
}
