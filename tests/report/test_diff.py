"""hotweld diff."""
import json

import pytest

from harness import BAD_USAGE, THRESHOLD, assemble, hotweld, refusal, symbols
from profiles import block, document, dump, function, save

BEFORE = "1 _ZN3app4slowEi 1 1 g 0 0 50\n1 g 1 1 g 2 0 30\n1 g 3 1 g 4 0 20\n"
AFTER = "1 _ZN3app4slowEi 1 1 g 0 0 200\n1 g 1 1 g 2 0 500\n1 new\x1b 1 1 g 0 0 300\n"


@pytest.fixture
def pair(tmp_path):
    return lambda old, new: [save(tmp_path / "before", old), save(tmp_path / "after", new)]


def figures(*arguments):
    return json.loads(hotweld("diff", *arguments, "--json").stdout)


def test_the_overlap_and_the_functions_that_gained_and_lost(pair):
    assert hotweld("diff", *pair(BEFORE, AFTER)).stdout == """\
overlap           0.5000
function overlap  0.7000
counts            100 before, 1000 after

gained most:
   change    before     after  function
  +30.00%     0.00%    30.00%  new\\x1b

lost most:
   change    before     after  function
  -30.00%    50.00%    20.00%  app::slow
"""


def test_the_number_of_a_unique_name_is_only_in_json(pair):
    name = "_ZL4stepv.__uniq.190412553497562413402398231298071201917/1"
    files = pair("1 g 1 1 g 2 0 5\n", f"1 {name} 1 1 g 0 0 5\n")
    assert "%  step/1\n" in hotweld("diff", *files).stdout
    assert figures(*files)["gained"][0]["name"] == name


def test_json(pair):
    found = figures(*pair(BEFORE, AFTER))
    assert (found["overlap"], found["function_overlap"]) == (0.5, 0.7)
    assert [item["name"] for item in found["gained"]] == ["new\x1b"]
    assert found["lost"] == [{"name": "_ZN3app4slowEi", "demangled": "app::slow(int)",
                              "count_before": 50, "count_after": 200, "share_before": 0.5,
                              "share_after": 0.2, "changed": False}]


def test_top_lists_the_greatest_changes_first(pair):
    before, after = ("no_lbr\n" + "".join(f"1 f{i} 0 {count}\n" for i, count in enumerate(counts))
                     for counts in ([1, 2, 3, 4, 5, 6], [6, 5, 4, 3, 2, 1]))
    found = figures(*pair(before, after), "--top", 2)
    assert [item["name"] for item in found["gained"] + found["lost"]] == ["f0", "f1", "f5", "f4"]


def test_the_threshold_sets_the_exit_status(pair):
    files = pair(BEFORE, AFTER)
    hotweld("diff", *files, "--threshold", 0.5)
    done = hotweld("diff", *files, "--threshold", 0.51, "--json", status=THRESHOLD)
    assert json.loads(done.stdout)["overlap"] == 0.5 and "below the threshold" in done.stderr
    assert "from 0 to 1" in refusal("diff", *files, "--threshold", 90, status=BAD_USAGE)


def test_the_length_of_a_recording_does_not_matter(pair):
    short, long = ("".join(f"1 f {i:x} 1 f 0 0 {i * factor}\n" for i in range(999))
                   for factor in (1, 7))
    found = figures(*pair(short, long), "--threshold", 1)
    assert (found["overlap"], found["gained"], found["lost"]) == (1, [], [])


def yaml_profile(f_number, g_number, g_hash=1):
    call = block(0, calls=[{"off": 1, "fid": g_number, "cnt": 3}])
    loop = block(1, succ=[{"bid": 1, "cnt": 1}])
    return dump(document([function("f", f_number, [call]),
                          function("g", g_number, [loop], hash=g_hash)]))


def test_yaml_is_compared_by_name_and_block_unless_the_code_has_changed(pair):
    assert figures(*pair(yaml_profile(1, 2), yaml_profile(2, 1)))["overlap"] == 1
    found = figures(*pair(yaml_profile(1, 2), yaml_profile(1, 2, g_hash=2)))
    assert (found["overlap"], found["function_overlap"], found["changed_functions"]) == (0.75, 1, 1)


def test_with_the_binary_any_kinds_can_be_compared(tmp_path):
    program = assemble(tmp_path / "app", """
        func f; test %edi, %edi; jump: je out; inc %eax; out: ret; end f""")
    jump, out = (symbols(program)[name] for name in ("jump", "out"))
    traces = {name: save(tmp_path / name, f"B {jump:x} {out:x} {taken} 0\n"
                                          f"F {jump:x} {jump + 2:x} {10 - taken}\n")
              for name, taken in (("mostly", 9), ("half", 5))}
    fdata, yaml = tmp_path / "half.fdata", tmp_path / "half.yaml"
    hotweld("convert", program, "-p", traces["half"], "-o", fdata, "-w", yaml)
    for after in (traces["half"], fdata, yaml):
        assert figures(traces["mostly"], after, "--binary", program)["overlap"] == 0.6
    for files in ((traces["half"], fdata), (fdata, yaml)):
        assert "--binary" in refusal("diff", *files, status=BAD_USAGE)


@pytest.mark.parametrize("after, cause", [("", "after has no counts"), ("1 f 0", "after:1: "),
                                          ("no_lbr\n1 f 0 1\n", "after has plain samples")])
def test_what_cannot_be_compared_is_refused(pair, after, cause):
    assert cause in refusal("diff", *pair(BEFORE, after))
