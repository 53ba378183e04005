// YAML in BOLT's own layout, to the byte: a value starts 17 columns after its key, lists in
// brackets never wrap, and what is zero or empty is left out.
#include "base/parts.h"
#include "bolt/yaml/flow.h"
#include "bolt/yaml/quote.h"
#include "bolt/yaml/write_probes.h"

enum { FUNCTIONS_IN_A_PART = 256 };

struct writer {
    const struct hw_profile *profile;
    hw_u32_vec numbers; // the `fid` of each of the profile's `funcs`; 0 if it has no YAML function
    struct hw_probe_writer probes;
};

static void writer_free(struct writer *writer)
{
    hw_vec_free(&writer->numbers);
    hw_probe_writer_free(&writer->probes);
}

static inline void put_number(struct hw_buf *text, const char *key, uint64_t value)
{
    hw_buf_puts(text, key);
    hw_buf_decimal(text, value);
    hw_buf_putc(text, '\n');
}

static inline void put_hash(struct hw_buf *text, const char *key, uint64_t value)
{
    hw_buf_puts(text, key);
    hw_buf_puts(text, "0x");
    hw_buf_upper_hex(text, value);
    hw_buf_putc(text, '\n');
}

static void put_string(struct hw_buf *text, const char *key, const char *value)
{
    hw_buf_puts(text, key);
    hw_yaml_quote(text, value);
    hw_buf_putc(text, '\n');
}

// llvm-bolt refuses a comma here. So spaces separate the events, and a comma inside one, as in
// cpu/event=0x3c,umask=0/, becomes a semicolon.
static hw_error *put_events(struct hw_buf *text, const struct hw_strings *events)
{
    HW_SCOPED(hw_buf_free) struct hw_buf joined = {0};
    HW_EACH (event, &events->items) {
        if (joined.size)
            hw_buf_putc(&joined, ' ');
        HW_EACH_OF (c, event->text, event->size)
            hw_buf_putc(&joined, *c == ',' ? ';' : *c);
    }
    put_string(text, "  profile-events:  ", hw_buf_text(&joined));
    return hw_buf_check(&joined);
}

static hw_error *put_header(struct hw_buf *text, const struct hw_profile *profile)
{
    static const char *const flags[] = {
        [HW_PROFILE_EMPTY] = "", [HW_PROFILE_BRANCHES] = "lbr", [HW_PROFILE_SAMPLES] = "sample"};
    hw_buf_puts(text, "---\nheader:\n  profile-version: 1\n");
    put_string(text, "  binary-name:     ", profile->binary_name ?: "");
    put_string(text, "  binary-build-id: ", profile->build_id ?: "<unknown>");
    hw_buf_printf(text, "  profile-flags:   [ %s ]\n", flags[profile->kind]);
    put_string(text, "  profile-origin:  ", profile->origin ?: "");
    HW_TRY(put_events(text, &profile->events));
    hw_buf_printf(text, "  dfs-order:       %s\n", profile->dfs_order ? "true" : "false");
    hw_buf_printf(text, "  hash-func:       %s\n", profile->has_std_hashes ? "std-hash" : "xxh3");
    return NULL;
}

static void put_call(const struct writer *writer, struct hw_buf *text,
                     const struct hw_yaml_call *call)
{
    hw_flow_hex(text, "{ off: ", call->offset);
    hw_flow_number(text, "fid: ", call->callee == HW_NONE ? 0 : writer->numbers.at[call->callee]);
    hw_flow_unless_zero(text, "disc: ", call->entry);
    hw_flow_number(text, "cnt: ", call->count);
    hw_flow_unless_zero(text, "mis: ", call->mispredicts);
    if (call->probe && writer->probes.encoding == HW_PROBES_LLVM22) {
        hw_flow_number(text, "pp: ", call->probe);
        hw_flow_unless_zero(text, "ppn: ", call->probe_node);
        if (call->probe_is_indirect)
            hw_flow_open(text, "ind: true");
    }
    hw_buf_puts(text, " }");
}

static void put_calls(const struct writer *writer, struct hw_buf *text,
                      const struct hw_yaml_block *block)
{
    bool is_open = false;
    HW_EACH_OF (call, block->calls, block->call_count) {
        if (writer->probes.encoding == HW_PROBES_BITMASK && hw_call_is_only_probe(call))
            continue;
        if (!is_open)
            hw_buf_puts(text, "        calls:           [ ");
        is_open = true;
        put_call(writer, text, call);
    }
    if (is_open)
        hw_buf_puts(text, " ]\n");
}

static void put_edges(struct hw_buf *text, const struct hw_yaml_block *block)
{
    if (block->edge_count == 0)
        return;
    hw_buf_puts(text, "        succ:            [ ");
    HW_EACH_OF (edge, block->edges, block->edge_count) {
        hw_flow_number(text, "{ bid: ", edge->target);
        hw_flow_number(text, "cnt: ", edge->count);
        hw_flow_unless_zero(text, "mis: ", edge->mispredicts);
        hw_buf_puts(text, " }");
    }
    hw_buf_puts(text, " ]\n");
}

static void put_block(const struct writer *writer, struct hw_buf *text,
                      const struct hw_yaml_block *block)
{
    put_number(text, "      - bid:             ", block->id);
    put_number(text, "        insns:           ", block->insn_count);
    put_hash(text, "        hash:            ", block->hash);
    if (block->entered)
        put_number(text, "        exec:            ", block->entered);
    if (block->samples)
        put_number(text, "        events:          ", block->samples);
    put_calls(writer, text, block);
    put_edges(text, block);
}

static hw_error *put_function(const struct writer *writer, struct hw_probe_scratch *scratch,
                              struct hw_buf *text, const struct hw_yaml_func *yaml_func)
{
    put_string(text, "  - name:            ", hw_profile_name(writer->profile, yaml_func->func));
    put_number(text, "    fid:             ", yaml_func->number);
    put_hash(text, "    hash:            ", yaml_func->hash);
    put_number(text, "    exec:            ", yaml_func->entered);
    if (yaml_func->entered_from_outside)
        put_number(text, "    extern:          ", yaml_func->entered_from_outside);
    put_number(text, "    nblocks:         ", yaml_func->cfg_block_count);
    if (yaml_func->block_count)
        hw_buf_puts(text, "    blocks:\n");
    HW_EACH_OF (block, yaml_func->blocks, yaml_func->block_count) {
        put_block(writer, text, block);
        HW_TRY(hw_write_block_probes(&writer->probes, scratch, block, text));
    }
    hw_write_inline_tree(&writer->probes, yaml_func, text);
    return NULL;
}

static hw_error *put_functions(void *context, size_t first, size_t end, struct hw_buf *text)
{
    const struct writer *writer = context;
    HW_SCOPED(hw_probe_scratch_free) struct hw_probe_scratch scratch = {0};
    for (size_t i = first; i < end; i++)
        HW_TRY(put_function(writer, &scratch, text, &writer->profile->yaml_funcs.at[i]));
    return NULL;
}

static hw_error *put_records(const struct hw_profile *profile, const struct hw_env *env,
                             struct hw_buf *text)
{
    if (hw_profile_record_count(profile) == 0)
        return NULL;
    HW_SCOPED(hw_buf_free) struct hw_buf lines = {0};
    struct hw_profile bare = *profile;
    bare.kind = HW_PROFILE_BRANCHES; // which has no header line
    bare.is_translated = false;
    HW_TRY(hw_fdata_write(&bare, env, &lines));
    HW_TRY(hw_buf_check(&lines));
    hw_buf_puts(text, "# Counts that BOLT's blocks cannot hold. hotweld reads these comments.\n");
    for (const char *line = hw_buf_text(&lines), *end; (end = strchr(line, '\n')); line = end + 1) {
        hw_buf_puts(text, HW_YAML_RECORD_PREFIX);
        for (const char *at = line; at <= end; at++) // YAML forbids some bytes even in a comment
            if (*at == '\n' || (*at >= ' ' && *at < 0x7f && *at != '%'))
                hw_buf_putc(text, *at);
            else
                hw_buf_printf(text, "%%%02x", (uint8_t)*at);
    }
    return NULL;
}

hw_error *hw_yaml_write(const struct hw_profile *profile, enum hw_probe_encoding encoding,
                        const struct hw_env *env, struct hw_buf *text)
{
    HW_SCOPED(writer_free) struct writer writer = {.profile = profile, .probes.encoding = encoding};
    HW_TRY(hw_probe_writer_init(&writer.probes, profile));
    HW_TRY(hw_vec_resize(&writer.numbers, profile->funcs.items.count));
    HW_EACH (yaml_func, &profile->yaml_funcs)
        writer.numbers.at[yaml_func->func] = yaml_func->number;

    HW_TRY(put_header(text, profile));
    HW_TRY(put_records(profile, env, text));
    hw_buf_puts(text, profile->yaml_funcs.count ? "functions:\n" : "functions:       []\n");
    HW_TRY(hw_put_parts(text, env, profile->yaml_funcs.count, FUNCTIONS_IN_A_PART, put_functions,
                        &writer));
    hw_write_probe_table(&writer.probes, text);
    hw_buf_puts(text, "...\n");
    return hw_buf_check(text);
}
