// Settling against a plain sort, and the YAML scanner against libyaml.
#include "bolt/merge.h"
#include "bolt/yaml/reader.h"
#include "unit.h"

static const char SAMPLE[] =
    "---\n"
    "header:\n"
    "  profile-version: 1\n"
    "  binary-name:     '/it''s/app'\n"
    "  binary-build-id: 12ab\n"
    "  profile-flags:   [ lbr ]\n"
    "  profile-origin:  perf data aggregator\n"
    "  profile-events:  ''\n"
    "  dfs-order:       false\n"
    "  hash-func:       xxh3\n"
    "functions:\n"
    "  - name:            \"a\\x0A\\u2028\\\"b\"\n"
    "    fid:             7\n"
    "    hash:            0x2D8BD923A456D11B\n"
    "    exec:            33\n"
    "    extern:          2\n"
    "    nblocks:         30\n"
    "    blocks:\n"
    "      - bid:             0\n"
    "        insns:           2\n"
    "        hash:            0x51000826EA2D0000\n"
    "        exec:            33\n"
    "        calls:           [ { off: 0x5, fid: 3, disc: 1, cnt: 4, pp: 2, ppn: 1, ind: true } ]\n"
    "        succ:            [ { bid: 2, cnt: 4, mis: 1 }, { bid: 1, cnt: 9223372036854775807 } "
    "]\n"
    "        probes:          [ {  }, { blk: [ 2, 2 ], ids: [ 1 ] } ]\n"
    "      - bid:             2\n"
    "        insns:           1\n"
    "        hash:            0x0\n"
    "        events:          10\n"
    "    inline_tree:     [ {  }, { cs: 2 } ]\n"
    "  - name:            f.cold.1\n"
    "    fid:             3\n"
    "    hash:            0x0\n"
    "    exec:            4\n"
    "    nblocks:         0\n"
    "pseudo_probe_desc:\n"
    "  gs:              [ 0xF84ABB086F139359 ]\n"
    "  gh:              [ 0 ]\n"
    "  hs:              [ 0xFFFFFFFF ]\n"
    "...\n";

enum outcome { READ, REFUSED, GAVE_UP };

// Reads `text` from one of the two sources, and writes it again.
static enum outcome rewrite(const struct hw_buf *text, bool scans, struct hw_buf *out)
{
    HW_AUTO(hw_input_close) struct hw_input *input = NULL;
    HW_SCOPED(hw_profile_free) struct hw_profile profile = {0};
    assert_ok(hw_input_from_memory("sample", text->data, text->size, &input));
    bool gave_up = false;
    HW_AUTO(hw_error_free)
    hw_error *error = scans ? hw_yaml_scan(input, hw_yaml_read_document, &profile, &gave_up)
                            : hw_yaml_parse(input, hw_yaml_read_document, &profile);
    out->size = 0;
    if (error)
        return gave_up ? GAVE_UP : REFUSED;
    assert_ok(hw_yaml_write(&profile, HW_PROBES_LLVM22, &(struct hw_env){.threads = 1}, out));
    return READ;
}

TEST(both_sources_give_back_the_very_bytes)
{
    HW_SCOPED(hw_buf_free) struct hw_buf text = {0};
    HW_SCOPED(hw_buf_free) struct hw_buf out = {0};
    hw_buf_puts(&text, SAMPLE);
    for (int scans = 0; scans < 2; scans++) {
        assert_int_equal(rewrite(&text, scans, &out), READ);
        assert_string_equal(hw_buf_text(&out), SAMPLE);
    }
}

static void mutate(struct hw_buf *text, uint64_t *seed)
{
    static const char *const pieces[] = {
        " ",    "  ", "\n",  "\r\n", "\r", "#", " #", ":",    ": ",         "- ", "-", ",",
        ", ",   "[",  "]",   "{",    "}",  "'", "\"", "\\",   "0",          "9",  "x", "~",
        "null", ".",  "...", "---",  "&",  "*", "|",  "\n  ", "\n    k: v", "",   "",  ""};
    size_t at = next_random(seed) % sizeof SAMPLE, dropped = next_random(seed) % 8;
    size_t resume =
        HW_MIN(at + (dropped < 4 ? 0 : (dropped - 4) * (dropped - 4) + 1), strlen(SAMPLE));
    text->size = 0;
    hw_buf_put(text, SAMPLE, at);
    for (uint64_t count = 1 + next_random(seed) % 2; count > 0; count--)
        hw_buf_puts(text, pieces[next_random(seed) % HW_COUNT(pieces)]);
    hw_buf_puts(text, SAMPLE + resume);
}

TEST(the_scanner_agrees_with_libyaml_or_gives_up)
{
    HW_SCOPED(hw_buf_free) struct hw_buf text = {0};
    HW_SCOPED(hw_buf_free) struct hw_buf scanned = {0};
    HW_SCOPED(hw_buf_free) struct hw_buf parsed = {0};
    size_t outcomes[3] = {0};
    for (uint64_t seed = 1, round = 0; round < 10000; round++) {
        mutate(&text, &seed);
        enum outcome outcome = rewrite(&text, true, &scanned);
        outcomes[outcome]++;
        if (outcome != GAVE_UP && (rewrite(&text, false, &parsed) != outcome ||
                                   strcmp(hw_buf_text(&scanned), hw_buf_text(&parsed)) != 0))
            fail_msg("they disagree on:\n%s", hw_buf_text(&text));
    }
    HW_EACH_OF (count, outcomes, HW_COUNT(outcomes))
        assert_true(*count > 100);
}

TEST(no_cut_of_a_file_is_taken_for_whole)
{
    for (size_t size = 0; size < strlen(SAMPLE) - 1; size++) {
        HW_AUTO(hw_input_close) struct hw_input *input = NULL;
        HW_SCOPED(hw_profile_free) struct hw_profile profile = {0};
        assert_ok(hw_input_from_memory("cut", SAMPLE, size, &input));
        assert_fails_with(hw_yaml_read(input, &profile), "cut:");
    }
}

static struct hw_location random_place(uint64_t *seed)
{
    static const uint64_t offsets[] = {0, 1, 0x800, UINT32_MAX, (uint64_t)1 << 32, UINT64_MAX};
    return (struct hw_location){(uint32_t)(next_random(seed) % 4) - 1,
                                offsets[next_random(seed) % HW_COUNT(offsets)]};
}

static int compare_places(const struct hw_profile *profile, struct hw_location a,
                          struct hw_location b)
{
    return strcmp(a.func == HW_NONE ? "" : hw_profile_name(profile, a.func),
                  b.func == HW_NONE ? "" : hw_profile_name(profile, b.func))
               ?: HW_COMPARE(a.offset, b.offset);
}

TEST(settling_orders_the_records_and_keeps_their_sum)
{
    HW_SCOPED(hw_profile_free) struct hw_profile profile = {0};
    uint32_t id;
    for (const char *name = "cab"; *name; name++)
        assert_ok(hw_strings_add(&profile.funcs, name, 1, &id));
    for (uint64_t seed = 1, i = 0; i < 1000; i++)
        assert_ok(hw_vec_push(&profile.branches, {random_place(&seed), random_place(&seed), 3, 1}));
    assert_ok(hw_profile_sort(&profile));
    uint64_t sum = 0;
    HW_EACH (branch, &profile.branches) {
        sum += branch->count;
        assert_int_equal(branch->count, 3 * branch->mispredicts);
        if (branch != profile.branches.at)
            assert_true((compare_places(&profile, branch[-1].from, branch->from)
                             ?: compare_places(&profile, branch[-1].to, branch->to)) < 0);
    }
    assert_int_equal(sum, 3000);
}

// The number of the first function, after merging `copies` of the sample.
static uint32_t first_number(size_t copies)
{
    HW_SCOPED(hw_merge_free) struct hw_merge merge = {.options.keeps_lone_input = true};
    for (size_t i = 0; i < copies; i++) {
        HW_AUTO(hw_input_close) struct hw_input *input = NULL;
        assert_ok(hw_input_from_memory("sample", SAMPLE, strlen(SAMPLE), &input));
        assert_ok(hw_merge_add_input(&merge, input, 1));
    }
    assert_ok(hw_merge_finish(&merge, &(struct hw_env){0}));
    assert_int_equal(merge.profile.yaml_funcs.at[0].entered, 33 * copies);
    return merge.profile.yaml_funcs.at[0].number;
}

TEST(a_lone_input_can_keep_its_numbering)
{
    assert_int_equal(first_number(1), 7);
    assert_int_equal(first_number(3), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(both_sources_give_back_the_very_bytes),
        cmocka_unit_test(the_scanner_agrees_with_libyaml_or_gives_up),
        cmocka_unit_test(no_cut_of_a_file_is_taken_for_whole),
        cmocka_unit_test(settling_orders_the_records_and_keeps_their_sum),
        cmocka_unit_test(a_lone_input_can_keep_its_numbering),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
