"""The page for an application of several files, which `try` and `optimize --all` write."""
import json
import shutil
from pathlib import Path

import pytest
from harness import BAD_USAGE, PROGRAMS, assemble, compile_program, hotweld, refusal, run, symbols
from overlays import needs_namespaces
from pages import HOSTILE, boxes, chromium, click, texts
from perfdata import Recording

COUNT = 40


@pytest.fixture(scope="module")
def page():
    with chromium() as tab:
        yield tab
        assert tab.problems == []


def record_scattered_code():
    """Each of the program's small hot loops has a page to itself. A library has since gone."""
    binary = assemble("app", "".join(
        f".p2align 12; func f{i}; mov $30, %edi; mov %rdi, %rax\n"
        f"1: dec %edi; jnz 1b; ret; end f{i}\n"
        for i in range(COUNT)))
    at = symbols(binary)
    run("objcopy", f"--redefine-sym=f0={HOSTILE}", binary)
    recording = Recording()
    bias = recording.load(binary)
    recording.mmap("/gone/<b>lib.so", 0x7f0000000000, 0x1000)
    for i in range(COUNT):
        start = bias + at[f"f{i}"]
        loop = [(start + 10, start + 8)] * 29 + [(0x10, start)]
        for _ in range(3):
            recording.sample(start, [(start + 12, 0x10), *loop])
        recording.sample(branches=[(0x7f0000000010, 0x7f0000000000)] * 30)
    return recording.save()


def test_what_was_moved_and_left(page):
    hotweld("optimize", "--all", "-p", record_scattered_code(), "-o", "fast", "--html=page.html",
            "--skip-funcs=f1")
    page.open(Path("page.html"))
    assert texts(page, "#finding") == ["Not timed yet"]
    assert texts(page, "#files td") == ["app", "75.0%", "98% moved",
                                        "<b>lib.so", "25.0%", "left as it is"]
    moved, left = texts(page, "#fates section:first-child tbody tr")
    assert moved == f"Movedsuch as {HOSTILE}3997.5%"
    assert left == "Left, because they were excluded by namef112.5%"

    before, after = map(int, texts(page, "#headlines dt")[1].split(" \u2192 "))
    assert before == COUNT and after == 2
    assert [len(boxes(page, f"#{name} rect")) for name in ("before", "left")] == [COUNT, 1]
    assert 0 < len(boxes(page, "#moved rect")) <= COUNT / 2
    click(page, "#before rect")
    cell = boxes(page, "#before rect")[0]
    page.mouse("mouseMoved", cell["x"] + 2, cell["y"] + 2)
    assert texts(page, "#tooltip b") == [HOSTILE] and page.evaluate("window.hacked") is None

    click(page, "#files tr:last-child a")
    assert "neither there" in texts(page, "#refusal")[0] and not boxes(page, "#maps")[0]["width"]
    page.travel(-1)
    assert texts(page, "#file-name") == [str(Path("app").resolve())]


def test_the_page_replaces_no_input():
    recording = record_scattered_code()
    shutil.copy(recording, "kept")
    refusal("optimize", "--all", "-p", recording, "-o", "fast", "--html", recording,
            status=BAD_USAGE)
    assert recording.read_bytes() == Path("kept").read_bytes()


@needs_namespaces
def test_try_writes_the_verdict(page):
    """The figure is the size of the program, so that no clock is needed."""
    compile_program("calc", PROGRAMS / "calculator.c")
    done = hotweld("try", "-o", "fast", "--max-time=0.001", "--allow-short", "--json",
                   "--latency=size", "--", "sh", "-c", "./calc 300; stat -c 'size %s' calc")
    result = json.loads(done.stdout)
    assert "fast/.hotweld/report.html" in done.stderr
    page.open(Path("fast/.hotweld/report.html"))
    assert texts(page, "#finding") == [f"Slower: {result['speedup']:.3f} times as fast"]
    assert len(boxes(page, "#runs circle")) == sum(len(one["values"]) for one in result["commands"])
    assert "calc" in texts(page, "#files a")
