"""hotweld merge."""
import collections
import random
import re

import pytest

import profiles
from harness import BAD_USAGE, SANITIZED, SYSTEM, HOTWELD, hotweld, refusal, run, seeds
from profiles import block, document, dump, function, save

NAMES = ["main", "f/1", "g", "a_long_name", "zz"]
NO_LBR = ["no_lbr\n", "no_lbr a b:\n", "no_lbr b a\n"]
MAX = 2**63 - 1


@pytest.fixture
def files(tmp_path):
    """Saves texts as a, b, c and so on, and returns their names."""
    return lambda *texts: [save(tmp_path / name, text).name for name, text in zip("abcdef", texts)]


def merged(*arguments):
    return hotweld("merge", *arguments).stdout


def edge(count, name="f"):
    return f"1 {name} 1 1 {name} 2 0 {count}\n"


def random_fdata(rng, header, kinds):
    def place(digit):
        if rng.random() < 0.1:
            return f"{digit} [unknown] 0"
        return f"{digit + 1} {rng.choice(NAMES)} {rng.choice([0, 2, 10, 1 << 40]):x}"
    lines = {"branch": lambda: f"{place(0)} {place(0)} {rng.randrange(3)}",
             "sample": lambda: place(0), "memory": lambda: f"{place(3)} {place(3)}"}
    return header + "".join(f"{lines[kind]()} {rng.randrange(100)}\n" for kind in kinds
                            for _ in range(rng.randrange(1, 60)))


def random_preagg(rng, kinds, owner):
    def address():
        return rng.choice([f"{owner}{value}" for value in (10, 20, 30)] + ["X:0"])
    fields = {"T": 3, "R": 3, "B": 2, "F": 2, "f": 2, "r": 2, "S": 1}
    text = "E cycles\n" * (kinds == "S" and rng.random() < 0.5)
    for kind in rng.choices(kinds, k=rng.randrange(1, 15)):
        has_mispredictions = kind == "B" or (kind in "TR" and rng.random() < 0.5)
        counts = [str(rng.randrange(9)) for _ in range(1 + has_mispredictions)]
        text += " ".join([kind, *(address() for _ in range(fields[kind])), *counts]) + "\n"
    return text


def random_yaml(rng):
    """Each file has its own order and numbers, and only some have probes or a build-id."""
    names = rng.sample(NAMES, rng.randrange(1, len(NAMES)))
    numbers, has_probes = rng.sample(range(1, 9), len(names)), rng.random() < 0.6

    def random_block(bid):
        calls = [{"off": rng.randrange(2), "fid": rng.choice([0, *numbers]),
                  "disc": rng.randrange(2), "cnt": rng.randrange(3), "mis": rng.randrange(2)}
                 for _ in range(rng.randrange(4))]
        edges = [{"bid": rng.randrange(4), "cnt": rng.randrange(50), "mis": rng.randrange(2)}
                 for _ in range(rng.randrange(4))]
        keys = {"exec": rng.randrange(2), "hash": rng.choice([0, bid + 77]), "succ": edges}
        if has_probes:
            calls = [call | {"pp": call["off"] + 5, "ppn": 1} for call in calls]
            keys["probes"] = [{"blk": [bid + 1, bid + 1], "ids": [0, 1]}]
        return block(bid, calls=calls, **keys)

    tree = {"inline_tree": [{}, {"g": 1, "cs": 2}]} if has_probes else {}
    functions = [function(name, fid, map(random_block, rng.sample(range(4), rng.randrange(4))),
                          extern=rng.randrange(2), **tree) for name, fid in zip(names, numbers)]
    return dump(document(functions, binary_name=rng.choice(["app", "/bin/app"]),
                         binary_build_id=rng.choice(["<unknown>", "ab12"]))
                | {"pseudo_probe_desc": {"gs": [7, 8], "gh": [0, 0], "hs": [9]}})


def fdata_counts(text):
    found = collections.Counter()
    for words in map(str.split, text.splitlines()):
        if len(words) == 8:
            found[*words[:6], "mis"] += int(words.pop(6))
        if words[0].isdigit():
            found[tuple(words[:-1])] += int(words[-1])
    return +found


def preagg_counts(text):
    """The counts of branches, of their mispredictions, of ranges and of samples."""
    found = collections.Counter()
    for kind, *words in map(str.split, text.splitlines()):
        size = {"T": 3, "R": 3, "S": 1, "E": 9}.get(kind, 2)
        places = [word.split(":")[-1] for word in words[:size]]
        counts = [*map(int, words[size:]), 0]
        if kind in "TRB" and (kind, places[0]) != ("R", "0") and places[0][0] != "f":
            found["branch", *places[:2]] += counts[0]
            found["mis", *places[:2]] += counts[1]
        if kind in "TRFfrS" and places[-1] != "f" * 16:
            found["range", *places[-2:]] += counts[0]
    return +found


KINDS = {
    "branches": (lambda rng: random_fdata(rng, "", ["branch", "memory"]), fdata_counts),
    "translated": (lambda rng: random_fdata(rng, "boltedcollection\n", ["branch"]), fdata_counts),
    "samples": (lambda rng: random_fdata(rng, rng.choice(NO_LBR), ["sample"]), fdata_counts),
    "YAML": (random_yaml, profiles.counts),
    "traces": (lambda rng: random_preagg(rng, "TRBFfr", rng.choice(["", "abcd:"])), preagg_counts),
    "sampled addresses": (lambda rng: random_preagg(rng, "S", ""), preagg_counts),
}


@pytest.mark.parametrize("kind", KINDS)
def test_any_order_or_grouping_gives_the_same_bytes_and_the_exact_sums(kind, files):
    make, count = KINDS[kind]
    for seed in seeds(12):
        rng = random.Random(seed)
        texts = [make(rng) for _ in range(5)]
        names = files(*texts, "")
        expected = merged(*names)
        assert count(expected) == sum(map(count, texts), collections.Counter())
        for step in range(3):
            rng.shuffle(names)
            size = rng.randrange(1, 4)
            hotweld("merge", *names[:size], "-o", f"group{step}", "-j", step + 1)
            names[:size] = [f"group{step}"]
        assert merged(*names) == expected, seed


@pytest.mark.parametrize("kind", ["branches", "translated"])
def test_fdata_equals_that_of_merge_fdata(kind, files):
    names = files(*(KINDS[kind][0](random.Random(seed)) for seed in range(4)))
    peer = run("merge-fdata-22", *names).stdout
    assert sorted(merged(*names).splitlines()) == sorted(peer.splitlines())


def test_every_target_of_an_indirect_call_adds_up(files):
    """merge-fdata adds only to the first target of a site."""
    calls = [{"off": 4, "fid": 1, "cnt": 10}, {"off": 4, "fid": 2, "cnt": 3, "mis": 1}]
    text = dump(document([function("f", 1, [block(0, calls=calls)]), function("g", 2)]))
    assert ("[ { off: 0x4, fid: 1, cnt: 20 }, { off: 0x4, fid: 2, cnt: 6, mis: 2 } ]"
            in merged(*files(text, text)))


def test_probes_and_trees_are_kept_and_not_doubled(files):
    text = next(text for seed in range(99) if "blk" in (text := random_yaml(random.Random(seed))))
    assert profiles.probes(merged(*files(text, text))) == profiles.probes(text)


def test_events_are_kept(files):
    assert merged(*files("no_lbr cycles:u:\n1 f 0 1\n", "no_lbr cycles:u\n1 f 0 2\n",
                         "no_lbr\n1 f 0 4\n")) == "no_lbr cycles:u:\n1 f 0 7\n"


def test_lists_and_directories(files, tmp_path):
    files(edge(1), edge(2), edge(4))
    (tmp_path / "hosts" / "deep").mkdir(parents=True)
    save(tmp_path / "hosts" / "one", edge(8))
    save(tmp_path / "hosts" / "deep" / "two", edge(16))
    (tmp_path / "hosts" / "deep" / "loop").symlink_to("..")
    save(tmp_path / "x, y", edge(32))
    save(tmp_path / "list", "\ufeff# today\r\na b\r\n\r\n10, c\r\nx, y\r\n0.5,hosts")
    assert merged("a,b", "c") == edge(7)
    assert merged("hosts", "x, y") == edge(56)
    assert merged("@list") == merged("--input-files", "list") == edge(3 + 40 + 32 + 12)
    assert hotweld("merge", "-", "a", input=edge(5)).stdout == edge(6)


def test_weights_scale_every_count_and_never_to_nothing(files):
    files("1 f 1 1 f 2 4 100\n1 f 3 1 f 4 0 1\n4 f 1 4 v 0 10\n", edge(1), "B 10 20 8 2\nS 30 1\n",
          dump(document([function("f", 1, [block(0, succ=[{"bid": 1, "cnt": 7}])], exec=3)])))
    assert merged("--weighted-input=0.25,a", "--weighted-input", "1000,b") == (
        "1 f 1 1 f 2 1 1025\n1 f 3 1 f 4 0 1\n4 f 1 4 v 0 3\n")
    assert merged("--weighted-input=3,c") == "B 10 20 24 6\nS 30 3\n"
    assert profiles.counts(merged("--weighted-input=2,d")) == {
        ("f", "exec"): 6, ("f", 0, 1, "cnt"): 14}


@pytest.mark.parametrize("argument", ["a", "0,a", "-1,a", "nan,a", "inf,a", "2,"])
def test_a_bad_weight_is_bad_usage(files, argument):
    files(edge(1))
    assert "WEIGHT,PATH" in refusal("merge", f"--weighted-input={argument}", status=BAD_USAGE)


def test_normalizing_gives_a_short_recording_the_say_of_a_long_one(files):
    files(edge(3) + edge(1, "g"), edge(10**15, "g"), "", "F 10 20 5\n",
          dump(document([function("f", 1, [block(0, events=4)])], profile_flags=["sample"])))
    assert merged("--normalize", "a", "b", "c") == edge(750_000_000) + edge(1_250_000_000, "g")
    assert merged("--normalize", "--weighted-input=2,d") == "F 10 20 2000000000\n"
    assert profiles.counts(merged("--normalize", "e"))["f", 0, "events"] == 10**9


@pytest.mark.parametrize("text", [edge(MAX - 1), f"F 10 20 {MAX - 1}\n",
                                  dump(document([function("f", 1, exec=MAX - 1)]))],
                         ids=["fdata", "preagg", "YAML"])
def test_sums_saturate_and_say_so(files, text):
    files(text)
    assert "saturated" not in hotweld("merge", "a").stderr
    for arguments in (["a", "a", "a"], ["--weighted-input=1e30,a"]):
        done = hotweld("merge", *arguments)
        assert str(MAX) in done.stdout and "saturated" in done.stderr


def test_empty_inputs_are_fine(files, tmp_path):
    files("", "\n# nothing today\n", edge(2))
    (tmp_path / "folder").mkdir()
    assert merged("a", "c", "b", "folder") == edge(2)
    done = hotweld("merge", "a", "b")
    assert done.stdout == "" and "empty" in done.stderr


def yaml_of(header=None, **keys):
    return dump(document([function("f", 1, **keys)], **header or {}))


def with_tree(checksum):
    return yaml_of(inline_tree=[{"guid": 1, "hash": checksum, "id": 0}])


@pytest.mark.parametrize("first, second, cause", [
    (edge(1), yaml_of(), "different formats"),
    (edge(1), "F 1 2 3\n", "different formats"),
    (edge(1), "no_lbr\n1 f 0 1\n", "different kinds"),
    (edge(1), "boltedcollection\n" + edge(1), "boltedcollection"),
    ("no_lbr cycles\n1 f 0 1\n", "no_lbr instructions\n1 f 0 1\n", "different events"),
    ("F 1 2 3\n", "S 1 2\n", "different kinds"),
    ("E cycles\nS 1 2\n", "E cpu-clock\nS 1 2\n", "different events"),
    ("S aa11:1 2\n", "S bb22:1 2\n", r"different builds \(aa11, and bb22\)"),
    (yaml_of({"binary_build_id": "aa"}), yaml_of({"binary_build_id": "bb"}), "different builds"),
    (yaml_of(), yaml_of(hash=5), "different builds: the hash of 'f'"),
    (yaml_of({"dfs_order": True}), yaml_of({"dfs_order": True}, nblocks=5),
     "different builds: the number of blocks"),
    (with_tree(1), with_tree(2), "different builds: the inline tree"),
    (yaml_of(), yaml_of({"profile_flags": ["sample"]}), "different kinds"),
    (yaml_of({"profile_events": "a"}), yaml_of({"profile_events": "b"}), "different events"),
    (yaml_of(), yaml_of({"dfs_order": True}), "number their blocks differently"),
    (yaml_of(), yaml_of({"hash_func": "std-hash"}), "different hash functions"),
], ids=lambda value: "" if "\n" in value else value)
def test_what_does_not_belong_together_is_refused_with_both_names(files, first, second, cause):
    files("", first, second, "as it was")
    assert re.search(f"b and c .*{cause}", refusal("merge", "a", "b", "c", "-o", "d", "--skip-bad"))
    assert open("d").read() == "as it was"


def test_the_file_that_is_named_is_the_one_that_has_the_function(files):
    files(dump(document([function("g", 1)])), yaml_of(hash=0, nblocks=0), yaml_of(),
          yaml_of(hash=5))
    assert "hash:            0x1234\n    exec:            2" in merged("a", "b", "c")
    assert "c and d are of different builds" in refusal("merge", "a", "b", "c", "d")


def test_build_ids_can_be_ignored(files):
    files(yaml_of({"binary_build_id": "aa"}), yaml_of({"binary_build_id": "bb"}))
    assert merged("a", "b", "--ignore-build-id") == merged("b", "a", "--ignore-build-id")


def test_traces_of_several_objects_need_the_binarys_build_id(files):
    files("B bb22:1 aa11:2 3 0\n", "B bb22:1 2 4 0\n", "B cc33:1 cc33:2 1 0\n")
    for name in "ab":
        assert "--build-id" in refusal("merge", name)
    assert merged("a", "b", "--build-id=aa11") == "B X:0 aa11:2 7 0\n"
    assert "c is of the build cc33, not of aa11" in refusal("merge", "a", "c", "--build-id=aa11")


def test_a_damaged_file_is_named_with_its_line_or_skipped_whole(files):
    names = files(edge(1), edge(10) + "1 f 1 1 f\n", edge(100), b"\x7fELF") + ["missing"]
    assert "b:2: the line is cut short" in refusal("merge", *names)
    assert "missing: No such file" in refusal("merge", "missing", status=SYSTEM)
    runs = [hotweld("merge", *names, "--skip-bad", "-j", threads) for threads in (1, 5)]
    assert runs[0].stdout == runs[1].stdout == edge(101) and runs[0].stderr == runs[1].stderr
    assert re.findall(r"warning: (\w+)", runs[0].stderr) == ["b", "d", "missing"]
    assert "merged 2 of 5 files" in runs[0].stderr
    assert "every input is damaged" in refusal("merge", "b", "d", "--skip-bad")


def test_an_output_that_names_an_input_is_refused(files):
    files(edge(1), edge(2))
    for inputs in ("a,b", "."):
        refusal("merge", inputs, "-o", "b", status=BAD_USAGE)
    assert open("b").read() == edge(2)


def test_merge_fdatas_print_flag(files):
    files("1 f 1 1 g 0 0 5\n1 g 1 1 g 2 0 9\n1 g 3 1 f 0 0 7\n")
    for order, listed in (("exec", ["f : 7", "g : 5"]), ("branches", ["g : 16", "f : 5"])):
        assert hotweld("merge", "-q", f"-print={order}", "a").stderr.splitlines()[1:] == listed


@pytest.mark.skipif(SANITIZED, reason="the sanitizer holds on to freed memory")
@pytest.mark.parametrize("kind", ["branches", "YAML"])
def test_memory_follows_the_result(files, kind):
    text = KINDS[kind][0](random.Random(1))
    files(merged(*files(text)), "a\n" * 50, "a\n" * 5000)
    few, many = (int(run("/usr/bin/time", "-f", "%M", HOTWELD, "merge", "-q", "-j", 2, name).stderr)
                 for name in ("@b", "@c"))
    assert many - few < 2000  # kilobytes
