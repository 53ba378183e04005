"""Reading and writing fdata and YAML. Merging a single file reads it and writes it again."""
import json
import re
import resource

import pytest
import yaml

import profiles
from harness import EMULATED, HOTWELD, SANITIZED, compile_program, hotweld, perf2bolt, refusal, run
from profiles import block, document, dump, function, save
from synthetic import traces_of_all_code

SOURCE = """
static int leaf(int x) { return x % 3 ? x * 5 : x / 7; }
static int mid(int x) { for (int i = 0; i < 2; i++) x += leaf(x + i); return x; }
__attribute__((noinline)) int other(int x) { return x ^ leaf(x); }
int (*volatile hook)(int) = other;
__attribute__((noinline)) int work(int x) { return x > 9 ? other(mid(x)) + 1 : hook(mid(-x)) + 2; }
int main(int argc, char **argv) { return work(argc) == 12345; }
"""

FDATA = "0 [unknown] 0 1 f 0 0 3\n1 f 1a 1 g/1 0 2 10\n1 g/1 b 1 g/1 ff 0 7\n4 f 4 4 table 8 1\n"


@pytest.fixture(scope="module")
def bolt(tmp_path_factory):
    """A program with probes, and BOLT's YAML for it."""
    folder = tmp_path_factory.mktemp("bolt")
    program = compile_program(folder / "app", save(folder / "app.c", SOURCE), "-g", "-no-pie",
                              "-fpseudo-probe-for-profiling", compiler="clang-22")
    traces = save(folder / "traces", traces_of_all_code(program))
    perf2bolt(program, traces, folder / "out", "--profile-format=yaml",
              "--profile-write-pseudo-probes")
    return program, (folder / "out").read_text()


@pytest.fixture
def reread(tmp_path):
    return lambda text, *flags: hotweld("merge", save(tmp_path / "in", text), *flags).stdout


@pytest.fixture
def refuse(tmp_path):
    return lambda text: refusal("merge", save(tmp_path / "in", text))


SAVED_BY_PEOPLE = {
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "byte order mark": lambda text: "\ufeff" + text,
    "blank lines": lambda text: "\n" + text.replace("\n", "\n \t\n"),
    "comments": lambda text: "# host 7\n" + text.replace("\n", " # note\n# more\n"),
    "trailing spaces": lambda text: text.replace("\n", " \t \n"),
    "no final newline": str.rstrip,
}


@pytest.mark.parametrize("change", SAVED_BY_PEOPLE)
def test_text_as_people_save_it(reread, bolt, change):
    assert reread(SAVED_BY_PEOPLE[change](FDATA)) == FDATA
    assert reread(SAVED_BY_PEOPLE[change](bolt[1])) == reread(bolt[1])


def test_tabs_prefixes_and_case(reread, bolt):
    assert reread(FDATA.replace(" ", "\t").replace("1a", "0x1A").replace("ff", "0XFF")) == FDATA
    lower = re.sub("0x[0-9A-F]+", lambda found: found[0].lower(), bolt[1])
    assert reread(re.sub(": +", ":\t", lower)) == reread(bolt[1])


def test_fdata_is_sorted_and_repeats_add_up(reread):
    assert reread("1 g 02 1 f 0 1 5\n1 f 10 2 g 0 0 1\n1 f 9 1 g 0 0 1\n1 g 2 1 f 0 2 6\n") == (
        "1 f 9 1 g 0 0 1\n1 f 10 1 g 0 0 1\n1 g 2 1 f 0 3 11\n")


@pytest.mark.parametrize("headers", ["no_lbr cycles:u:\nboltedcollection\n",
                                     "boltedcollection\nno_lbr cycles:u:\n"])
def test_headers_in_either_order_come_out_in_the_one_that_llvm_bolt_reads(bolt, tmp_path, headers):
    out = tmp_path / "out"
    hotweld("merge", save(tmp_path / "in", 2 * (headers + "1 work 0 5\n")), "-o", out)
    assert out.read_text() == "no_lbr cycles:u:\nboltedcollection\n1 work 0 10\n"
    log = run("llvm-bolt-22", bolt[0], "-data", out, "-o", "/dev/null").stdout
    assert re.search(r"\b1 out of \d+ functions", log)


def test_fdata_names_stay_text(reread):
    names = [r"a\ b\\c", "#hash", "tab\\\there", "caf\u00e9\udcff", "two\\\nlines\\\n", "a"]
    text = "".join(f"1 {name} 1 1 {name} 2 0 1\n1 {name} 3 1 a 0 0 1\n" for name in sorted(names))
    assert reread(text) == text


@pytest.mark.parametrize("line, cause", [
    ("1 f 0 1 g 0 0 -5", "negative"),
    ("1 f 0 1 g 0 0 9223372036854775808", "too large"),
    ("1 f 0 1 g 0 0", "cut short"),
    ("1 f 0 1", "cut short"),
    ("1 f 0", "cut short"),
    ("1 f\\", "cut short"),
    ("1 f zz 1 g 0 0 1", "hexadecimal"),
    ("1 f 0 4 g 0 0 1", "a location begins"),
    ("1 f 0 1 g 0 0 1 2", "unexpected '2'"),
    ("1 f\0g 0 1 g 0 0 1", "NUL"),
    ("no_lbr", "before all records"),
    ("T 1 2 3 4", "neither a header nor a record"),
    ("1 " + "f" * (1 << 20), "limit"),
], ids=lambda value: repr(value[:30]))
def test_a_bad_fdata_line_is_named(refuse, line, cause):
    assert re.search(f"in:5: .*{cause}", refuse(FDATA + line))


@pytest.mark.parametrize("content, cause", [
    (b"\x7fELF\2\1", "swapped"), (b"SIMPLEPERF\1\0", "simpleperf"), (b"\x1f\x8b\x08", "gzip"),
    (FDATA.encode("utf-16"), "UTF-16"), (b"\n# note\nhello there\n", "in:3: not a profile"),
    (b"PERFILE2" + bytes(200), "hotweld convert"), (b"no_lbr\r1 f 0 1\r", "CR alone"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_what_is_no_text_profile_is_called_by_its_name(refuse, content, cause):
    assert cause in refuse(content)


def test_bolts_yaml_loses_nothing(reread, bolt):
    again = reread(bolt[1])
    assert profiles.counts(again) == profiles.counts(bolt[1])
    assert profiles.probes(again) == profiles.probes(bolt[1])
    tree, listed = profiles.probes(again)["work"]
    assert len(tree) > 3 and {probe[2] for probe in listed} == {"blk", "call", "icall"}
    assert reread(again) == again


def test_the_layout_is_bolts_own(reread, bolt):
    def fixed_lines(text):  # all but what has the numbers of functions, or an order of no meaning
        return sorted(re.sub(r"(fid: +|\bg: )\d+|(probes|gs|gh|hs): .*", r"\1", text).splitlines())
    assert fixed_lines(reread(bolt[1])) == fixed_lines(bolt[1])


def test_llvm_bolt_takes_what_was_written_as_fresh(reread, bolt, tmp_path):
    out = save(tmp_path / "out.yaml", reread(bolt[1]))
    done = run("llvm-bolt-22", bolt[0], "-data", out, "-o", "/dev/null", "-v=1")
    assert re.search(r"[1-9]\d* out of \d+ functions", done.stdout)
    assert not re.search("mismatch|did not match|unknown key|stale", done.stdout + done.stderr)


REFORMATTED = {
    "block style, sorted keys": lambda data: dump(data, default_flow_style=False),
    "wrapped flow style": lambda data: dump(data, default_flow_style=True, width=50),
    "canonical, with tags": lambda data: dump(data, canonical=True),
    "quoted": lambda data: dump(data, default_style='"', explicit_start=True, indent=7),
    "JSON": json.dumps,
}


@pytest.mark.parametrize("style", REFORMATTED)
def test_yaml_that_another_tool_has_reformatted(reread, bolt, style):
    text = REFORMATTED[style](yaml.load(bolt[1], profiles.LOADER))  # this turns `off` into false
    assert reread(text) == reread(bolt[1]) == hotweld("merge", "-", input=text).stdout


def test_compressed_text(reread, bolt, tmp_path):
    for text in (FDATA, bolt[1], dump(profiles.load(bolt[1]))):
        hotweld("merge", save(tmp_path / "plain", text), "-o", tmp_path / "out.zst")
        assert run("zstd", "-dc", tmp_path / "out.zst").stdout == reread(text)
        assert reread(run("zstd", "-c", tmp_path / "plain", text=False).stdout) == reread(text)


def test_the_bitmask_encoding_keeps_every_distinct_probe(reread, bolt):
    masked = reread(bolt[1], "--probe-encoding=bitmask")
    assert "blx:" in masked and "icall:" in masked and "pp:" not in masked
    assert profiles.counts(masked) == profiles.counts(bolt[1])
    assert profiles.probes(masked) == {name: (tree, sorted(set(listed))) for name, (tree, listed)
                                       in profiles.probes(bolt[1]).items()}
    assert reread(masked) == masked


TABLE = {"pseudo_probe_desc": {"gs": [0xA, 0xB], "gh": [1, 0], "hs": [0xBB, 0xAA]}}
TREE = [{}, {"g": 1, "cs": 2}, {"cs": 3}, {"g": 0, "p": 1, "cs": 4}]


def with_tree(*blocks, tree=TREE):
    return dump(document([function("f", 1, blocks, inline_tree=tree)]) | TABLE)


def test_the_bitmask_encoding_item_by_item(reread):
    items = [{"blk": [1, 3, 64, 65], "ids": [1, 2]}, {}, {"ids": [3]}]
    calls = [{"off": 4, "fid": 0, "cnt": 0, "pp": 7, "ppn": 3, "ind": True}]
    masked = reread(with_tree(block(0, probes=items, calls=calls)), "--probe-encoding=bitmask")
    assert "calls" not in masked and masked.endswith(
        "        probes:          [ {  }, { blx: 9223372036854775813, blk: [ 65 ], "
        "ids: [ 1, 2 ] }, { blx: 1, icall: [ 7 ], id: 3 } ]\n"
        "    inline_tree:     [ { g: 1 }, { g: 0, cs: 2 }, { cs: 3 }, { g: 1, p: 1, cs: 4 } ]\n"
        "pseudo_probe_desc:\n  gs:              [ 0xB, 0xA ]\n  gh:              [ 0, 1 ]\n"
        "  hs:              [ 0xBB, 0xAA ]\n...\n")


def test_the_explicit_tree_encoding(reread):
    tree = [{"guid": 0xA, "hash": 0xAA, "id": 0},
            {"guid": 0xB, "hash": 0xBB, "id": 1, "callsite": 2},
            {"guid": 0xA, "hash": 0xAA, "id": 2, "parent": 1, "callsite": 4}]
    listed = [{"id": 1, "type": 0}, {"id": 5, "type": 2, "inline_tree_id": 2, "offset": 8},
              {"id": 6, "type": 1, "offset": 12}]
    old = block(0, pseudo_probes=listed, calls=[{"off": 8, "fid": 1, "cnt": 9}])
    text = reread(dump(document([function("f", 1, [old], inline_tree=tree)])))
    assert profiles.probes(text)["f"] == (
        [(0xA, 0xAA, 0, 0), (0xB, 0xBB, 0, 2), (0xA, 0xAA, 1, 4)],
        [(0, 0, "blk", 1), (0, 0, "icall", 6), (0, 2, "call", 5)])
    assert ("[ { off: 0x8, fid: 1, cnt: 9, pp: 5, ppn: 2 }, "
            "{ off: 0xC, fid: 0, cnt: 0, pp: 6, ind: true } ]") in text


def test_the_flat_encoding(reread):
    listed = [{"guid": 0xC, "id": 1, "type": 0}, {"guid": 0xA, "id": 2, "type": 0},
              {"guid": 0xB, "id": 3, "type": 2}]
    old = function("f", 1, [block(0, pseudo_probes=listed)], guid=0xA, pseudo_probe_desc_hash=0xAA)
    assert profiles.probes(reread(dump(document([old]))))["f"] == (
        [(0xA, 0xAA, 0, 0), (0xB, 0, 0, 0), (0xC, 0, 0, 0)],
        [(0, 0, "blk", 2), (0, 1, "call", 3), (0, 2, "blk", 1)])


QUOTED = {"f": "f", "a.b-c^d, e": "a.b-c^d, e", "f/1": "'f/1'", "it's": "'it''s'", "-x": "'-x'",
          "123": "'123'", "0x1f": "'0x1f'", "1e5": "'1e5'", "1e": "1e", ".inf": "'.inf'",
          "true": "'true'", "null": "'null'", "~": "'~'", "No": "No", "a: b #c": "'a: b #c'",
          "caf\u00e9": '"caf\u00e9"', "a\n\"\\\u2028": r'"a\x0A\"\\\u2028"', "x ": "'x '"}


def test_names_are_quoted_as_llvm_quotes_them(reread):
    text = reread(dump(document([function(name, fid) for fid, name in enumerate(QUOTED, 1)])))
    assert set(re.findall("- name: +(.*)", text)) == set(QUOTED.values())
    assert reread(text) == text == reread(text.replace("---\n", ""))  # the last needs libyaml
    odd = text.replace("\u00e9", "\udcff")  # not UTF-8
    assert reread(odd) == odd


def test_events_are_written_without_the_commas_that_llvm_bolt_refuses(reread):
    text = reread(dump(document([], profile_events="cpu/a=1,b=2/,cycles")))
    assert "profile-events:  'cpu/a=1;b=2/ cycles'\n" in text and reread(text) == text


def test_an_old_header_means_depth_first_order_and_the_old_hash(reread):
    text = reread("header: {profile-version: 1, binary-name: a, profile-flags: []}\nfunctions:\n")
    assert "dfs-order:       true\n  hash-func:       std-hash\nfunctions:       []\n" in text


def test_aliases_are_spelled_out(reread):
    shared = [block(0, succ=[{"bid": 1, "cnt": 5}])]
    text = dump(document([function(name, ord(name)) | {"blocks": shared} for name in "fg"]))
    assert "*id001" in text and profiles.counts(reread(text))["g", 0, 1, "cnt"] == 5


def test_an_unknown_key_is_skipped_with_a_warning(bolt, tmp_path, reread):
    text = bolt[1].replace("    nblocks:", "    future:  [ { a: [ 1 ] } ]\n    nblocks:", 1)
    done = hotweld("merge", save(tmp_path / "new", text))
    assert done.stdout == reread(bolt[1]) and "new:16: the unknown key 'future'" in done.stderr


@pytest.mark.parametrize("pattern, replacement, cause", [
    (r"cnt: \d+", "cnt: -4", "'cnt' must be a number that is not negative"),
    (r"cnt: \d+", "cnt: 9223372036854775808", "up to the limit"),
    (r"cnt: \d+", "cnt: 1.5", "whole number"),
    (r"cnt: \d+", "cnt: 010", "whole number"),
    (r"cnt: \d+", "cnt: 1, cnt: 2", "'cnt' is repeated"),
    (r", cnt: \d+", "", "'cnt' is missing"),
    (r"\{ bid: \d+", "{ bid: 900", "no block 900"),
    (r"nblocks: +\d+", "nblocks: 4000000000", "limit of 4194304"),
    (r"ids: \[ \d+", "ids: [ 900", "inline node 900"),
    (r"pp: \d+(, ppn: \d+)?", "pp: 1, ppn: 900", "inline node 900"),
    (r"blk: \[ \d+", "blk: [ 0", "from 1"),
    (r"\bg: \d+", "g: 900", "item 900 of 'gs'"),
    (r"\bcs: \d+", "p: 900", "cannot have the parent 900"),
    (r"profile-version: 1", "profile-version: 2", "only version"),
    (r"\[ lbr \]", "[ lbr, sample ]", "both"),
    (r"xxh3", "md5", "xxh3 or std-hash"),
    (r"succ: +\[.*", "succ: 7", "must be a list"),
    (r"succ: +\[", "succ: ]", "malformed YAML"),
    (r"  - name", "\t- name", "tabs"),
    (r"exec", "ex\x01ec", "control characters"),
    (r"\.\.\.", "---", "second YAML document"),
], ids=lambda value: repr(value))
def test_malformed_yaml_is_refused_with_its_line(refuse, bolt, pattern, replacement, cause):
    line = bolt[1].count("\n", 0, re.search(pattern, bolt[1]).start()) + 1
    message = refuse(re.sub(pattern, replacement, bolt[1], count=1))
    assert f"in:{line}: " in message and cause in message


@pytest.mark.parametrize("data, cause", [
    (document([function("f", 1), function("f", 2)]), "'f' is listed twice"),
    (document([function("f", 1), function("g", 1)]), "already that of 'f'"),
    (document([function("f", 1, [block(1), block(1)])]), "block 1 twice"),
    (document([function("f", 1, [block(0, probes=[{}])])]), "has 0 nodes"),
    (document([function("f", 1, inline_tree=[{}])]), "which has 0"),
    (document([]) | {"pseudo_probe_desc": {"gs": [1], "gh": [1], "hs": [1]}}, "item 1 of 'hs'"),
    (document([]) | {"pseudo_probe_desc": {"gs": [1]}}, "'gh' has 0"),
    ({"header": document([])["header"]}, "'functions' is missing"),
])
def test_references_within_yaml_are_checked(refuse, data, cause):
    assert re.search(rf"in:\d+: .*{cause}", refuse(dump(data)))


def test_a_call_to_a_function_that_is_not_listed_keeps_its_count(reread):
    text = dump(document([function("f", 1, [block(0, calls=[{"off": 1, "fid": 9, "cnt": 4}])])]))
    assert "{ off: 0x1, fid: 0, cnt: 4 }" in reread(text)


def test_a_file_cut_between_two_functions_is_refused(refuse, bolt):
    assert "cut short" in refuse(bolt[1][:bolt[1].rindex("  - name")])


def past_limits():
    head = dump(document([]))
    laughs = "".join(f"k{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(12))
    many = list(range(1, 2001))
    return {
        "nesting is deeper": head + "x: " + "[" * 100_000,
        "aliases make": head + "k0: &a0 [1]\n" + laughs,
        "inline tree is deeper": with_tree(tree=[{}, {}] + [{"p": 1} for _ in range(5000)]),
        "probes for each value": with_tree(block(0, probes=[{"blk": many, "ids": list(many)}])),
    }


def limit_memory():
    if not SANITIZED and not EMULATED:
        resource.setrlimit(resource.RLIMIT_AS, (400 << 20, 400 << 20))


def test_yaml_past_a_limit_is_refused_at_once(tmp_path):
    for cause, text in past_limits().items():
        message = refusal("merge", save(tmp_path / "in", text), timeout=20, preexec_fn=limit_memory)
        assert cause in message and "limit" in message


def test_an_endless_yaml_line_is_refused():
    endless = r"""(printf -- '---\nheader: '; tr '\0' x < /dev/zero) | "$0" merge -"""
    message = run("sh", "-c", endless, HOTWELD, status=1, preexec_fn=limit_memory).stderr
    assert "standard input:2: the line is longer than the limit" in message


@pytest.mark.parametrize("format", ["fdata", "yaml"])
def test_convert_adds_up_several_profiles_as_merge_does(bolt, tmp_path, format):
    def converted(*inputs):
        return hotweld("convert", bolt[0], *(f"-p={path}" for path in inputs), "-o", "-",
                       f"--profile-format={format}").stdout
    once = save(tmp_path / "once", converted(save(tmp_path / "bolt", bolt[1])))
    hotweld("merge", once, once, "-o", tmp_path / "twice")
    assert converted(once, once) == converted(tmp_path / "twice") != converted(once)
