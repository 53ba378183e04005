// pprof's profile.proto, compressed with gzip. The fields of a message may come in any order, so
// each function, location and sample is written as it is met.
//
// Traces have neither stacks nor times. The values are executed instructions, at one location, and
// calls, with a stack of two.
#include "export/writers.h"
#include "program/demangle.h"

#include <libdeflate.h>

// The numbers of the fields, message by message.
enum { SAMPLE_TYPES = 1, SAMPLES, MAPPINGS, LOCATIONS, FUNCTIONS, STRINGS, DEFAULT_TYPE = 14 };
enum { TYPE_NAME = 1, TYPE_UNIT };
enum { SAMPLE_LOCATIONS = 1, SAMPLE_VALUES };
enum { ID = 1 }; // of a mapping, a location or a function
enum {
    MAP_START = 2,
    MAP_LIMIT,
    MAP_OFFSET,
    MAP_FILE,
    MAP_BUILD_ID,
    MAP_HAS_FIRST,
    MAP_HAS_LAST = 10
};
enum { LOCATION_MAPPING = 2, LOCATION_ADDRESS, LOCATION_LINES };
enum { LINE_FUNCTION = 1, LINE_NUMBER };
enum { FUNCTION_NAME = 2, FUNCTION_SYMBOL, FUNCTION_FILE, FUNCTION_LINE };

struct writer {
    const struct hw_coverage *coverage;
    const struct hw_source_map *map;
    struct hw_strings strings, functions; // the second holds each struct function
    struct hw_map locations;              // by address
    struct hw_buf profile, message, location, name;
};

struct function {
    uint32_t symbol, file, line;
};

static void writer_free(struct writer *writer)
{
    hw_strings_free(&writer->strings);
    hw_strings_free(&writer->functions);
    hw_map_free(&writer->locations);
    hw_buf_free(&writer->profile);
    hw_buf_free(&writer->message);
    hw_buf_free(&writer->location);
    hw_buf_free(&writer->name);
}

static void put_number(struct hw_buf *out, unsigned field, uint64_t value)
{
    hw_buf_uleb(out, field << 3);
    hw_buf_uleb(out, value);
}

static void put_bytes(struct hw_buf *out, unsigned field, const void *data, size_t size)
{
    hw_buf_uleb(out, field << 3 | 2);
    hw_buf_uleb(out, size);
    hw_buf_put(out, data, size);
}

// Leaves `message` empty.
static void put_message(struct hw_buf *out, unsigned field, struct hw_buf *message)
{
    put_bytes(out, field, message->data, message->size);
    out->failed |= message->failed;
    message->size = 0;
}

static hw_error *find_string(struct writer *writer, const char *text, uint32_t *index)
{
    return hw_strings_add(&writer->strings, text ?: "", strlen(text ?: ""), index);
}

static hw_error *put_string(struct writer *writer, struct hw_buf *out, unsigned field,
                            const char *text)
{
    uint32_t index;
    HW_TRY(find_string(writer, text, &index));
    put_number(out, field, index);
    return NULL;
}

// A function is listed once for each file that has lines of it.
static hw_error *put_line(struct writer *writer, const char *symbol, uint32_t first_line,
                          struct hw_source_line source)
{
    struct function function = {.line = first_line};
    struct hw_buf *message = &writer->message;
    uint32_t known = (uint32_t)writer->functions.items.count, index;
    HW_TRY(find_string(writer, symbol, &function.symbol));
    HW_TRY(find_string(writer, source.file, &function.file));
    HW_TRY(hw_strings_add(&writer->functions, (const char *)&function, sizeof function, &index));
    if (index == known) {
        writer->name.size = 0;
        hw_demangle(&writer->name, symbol ?: "", HW_DEMANGLE_NAME);
        HW_TRY(hw_buf_check(&writer->name));
        put_number(message, ID, index + 1);
        HW_TRY(put_string(writer, message, FUNCTION_NAME, hw_buf_text(&writer->name)));
        put_number(message, FUNCTION_SYMBOL, function.symbol);
        put_number(message, FUNCTION_FILE, function.file);
        put_number(message, FUNCTION_LINE, function.line);
        put_message(&writer->profile, FUNCTIONS, message);
    }
    put_number(message, LINE_FUNCTION, index + 1);
    put_number(message, LINE_NUMBER, source.line);
    put_message(&writer->location, LOCATION_LINES, message);
    return NULL;
}

// The innermost comes first. Code without lines still has its symbol.
static hw_error *put_frames(struct writer *writer, uint64_t address)
{
    const struct hw_binary *binary = writer->coverage->binary;
    const struct hw_source_range *range = hw_source_range_at(writer->map, address);
    uint32_t func = range ? HW_NONE : hw_func_holding(binary, address);
    if (func != HW_NONE && *binary->funcs.at[func].name)
        return put_line(writer, binary->funcs.at[func].name, 0, (struct hw_source_line){0});
    const struct hw_source_line *source = range ? &range->source : NULL;
    for (uint32_t id = range ? range->scope : HW_NONE; id != HW_NONE;) {
        const struct hw_scope *scope = &writer->map->scopes.at[id];
        HW_TRY(put_line(writer, scope->linkage_name ?: scope->name, scope->line, *source));
        source = &scope->call;
        id = scope->parent;
    }
    return NULL;
}

static hw_error *find_location(struct writer *writer, uint64_t address, uint32_t *id)
{
    uint32_t next = *id = (uint32_t)writer->locations.count + 1;
    HW_TRY(hw_map_add(&writer->locations, address, id));
    if (*id != next)
        return NULL;
    put_number(&writer->location, ID, *id);
    put_number(&writer->location, LOCATION_MAPPING, 1);
    put_number(&writer->location, LOCATION_ADDRESS, address);
    HW_TRY(put_frames(writer, address));
    put_message(&writer->profile, LOCATIONS, &writer->location);
    return NULL;
}

// `caller` may be HW_OUTSIDE.
static hw_error *put_sample(struct writer *writer, uint64_t address, uint64_t caller, uint64_t runs,
                            uint64_t calls)
{
    uint32_t own, callers;
    HW_TRY(find_location(writer, address, &own));
    if (caller != HW_OUTSIDE)
        HW_TRY(find_location(writer, caller, &callers));
    put_number(&writer->message, SAMPLE_LOCATIONS, own);
    if (caller != HW_OUTSIDE)
        put_number(&writer->message, SAMPLE_LOCATIONS, callers);
    put_number(&writer->message, SAMPLE_VALUES, runs);
    if (!writer->coverage->has_samples)
        put_number(&writer->message, SAMPLE_VALUES, calls);
    put_message(&writer->profile, SAMPLES, &writer->message);
    return NULL;
}

// A sample for each run of instructions that share their source range.
static hw_error *put_stretch(struct writer *writer, const struct hw_coverage_step *step)
{
    const struct hw_binary *binary = writer->coverage->binary;
    struct hw_code code = hw_elf_bytes(binary->elf, step->address);
    uint64_t limit = HW_MIN(step[1].address, code.address + code.size);
    for (uint64_t at = step->address; at < limit;) {
        const struct hw_source_range *range = hw_source_range_at(writer->map, at);
        uint64_t start = at, end = range ? HW_MIN(range->end, limit) : at + 1, insns = 0;
        for (struct hw_insn insn; at < end; insns++) {
            size_t offset = at - code.address;
            bool decodes = !writer->coverage->has_samples &&
                           binary->arch->decode(code.bytes + offset, code.size - offset, at, &insn);
            at += decodes ? insn.size : 1;
        }
        HW_TRY(put_sample(writer, start, HW_OUTSIDE, hw_multiply(insns, step->count), 0));
    }
    return NULL;
}

static hw_error *put_type(struct writer *writer, const char *name)
{
    HW_TRY(put_string(writer, &writer->message, TYPE_NAME, name));
    HW_TRY(put_string(writer, &writer->message, TYPE_UNIT, "count"));
    put_message(&writer->profile, SAMPLE_TYPES, &writer->message);
    return NULL;
}

// One mapping spans all the code, at the binary's own addresses.
static hw_error *put_header(struct writer *writer)
{
    const struct hw_binary *binary = writer->coverage->binary;
    const char *type = writer->coverage->has_samples ? "samples" : "instructions";
    HW_TRY(find_string(writer, "", &(uint32_t){0}));
    HW_TRY(put_type(writer, type));
    if (!writer->coverage->has_samples)
        HW_TRY(put_type(writer, "calls"));
    HW_TRY(put_string(writer, &writer->profile, DEFAULT_TYPE, type));

    uint64_t start = UINT64_MAX, limit = 0, offset = 0;
    HW_EACH (segment, &binary->segments)
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X) {
            offset = segment->p_vaddr < start ? segment->p_offset : offset;
            start = HW_MIN(start, segment->p_vaddr);
            limit = HW_MAX(limit, segment->p_vaddr + segment->p_memsz);
        }
    struct hw_buf *message = &writer->message;
    put_number(message, ID, 1);
    put_number(message, MAP_START, start);
    put_number(message, MAP_LIMIT, limit);
    put_number(message, MAP_OFFSET, offset);
    HW_TRY(put_string(writer, message, MAP_FILE, binary->path));
    HW_TRY(put_string(writer, message, MAP_BUILD_ID, hw_build_id_text(&binary->build_id).text));
    for (unsigned field = MAP_HAS_FIRST; field <= MAP_HAS_LAST; field++)
        put_number(message, field, true); // functions, files, lines and inlined frames
    put_message(&writer->profile, MAPPINGS, message);
    return NULL;
}

static hw_error *put_gzip(const struct hw_buf *plain, struct hw_buf *out)
{
    struct libdeflate_compressor *gzip = HW_NEED(libdeflate_alloc_compressor(1));
    size_t most = libdeflate_gzip_compress_bound(gzip, plain->size);
    char *room = hw_buf_room(out, most);
    out->size += room ? libdeflate_gzip_compress(gzip, plain->data, plain->size, room, most) : 0;
    libdeflate_free_compressor(gzip);
    return NULL;
}

hw_error *hw_write_pprof(const struct hw_coverage *coverage, const struct hw_source_map *map,
                         struct hw_buf *out, uint64_t *func_count)
{
    HW_SCOPED(writer_free) struct writer writer = {coverage, map};
    HW_TRY(put_header(&writer));
    HW_EACH (step, &coverage->steps)
        if (step->count)
            HW_TRY(put_stretch(&writer, step));
    HW_EACH (call, &coverage->calls)
        HW_TRY(put_sample(&writer, call->callee, call->site, 0, call->count));
    HW_EACH (string, &writer.strings.items)
        put_bytes(&writer.profile, STRINGS, string->text, string->size);
    *func_count = writer.functions.items.count;
    HW_TRY(hw_buf_check(&writer.profile));
    return put_gzip(&writer.profile, out);
}
