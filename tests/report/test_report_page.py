"""`hotweld report --html`, in headless Chromium and by way of real mouse events."""
import sys
from pathlib import Path

import pytest
from harness import ROOT, assemble, hotweld, symbols
from reporting import loop_program

sys.path.append(str(ROOT / "tools"))
from browser import chromium  # noqa: E402

HOSTILE = "</script><script>window.hacked=1</script><!--<img src=x onerror=window.hacked=1>"


@pytest.fixture(scope="module")
def tab():
    with chromium() as page:
        yield page


@pytest.fixture
def show(tab):
    def open_report(binary, profile):
        hotweld("report", binary, "-p", profile, "--html", "report.html")
        tab.open(Path("report.html"))
        return tab

    tab.problems.clear()
    yield open_report
    assert tab.problems == []  # which includes any attempt to load another file


def texts(page, selector):
    return page.evaluate(f"[...document.querySelectorAll('{selector}')].map((e) => e.textContent)")


def boxes(page, selector):
    return page.evaluate(f"[...document.querySelectorAll('{selector}')]"
                         ".map((e) => e.getBoundingClientRect().toJSON())")


def click(page, selector):
    box = boxes(page, selector)[0]
    page.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)


def names(page):
    return texts(page, "#functions td:first-child")


def point_on_map(page, address):
    return page.evaluate(f"""{{
        const [x, y] = map.cornerOf(map.cellOf(model.place({address})));
        const box = byId("map").getBoundingClientRect();
        [box.x + x + 3, box.y + y + 5];
    }}""")


def test_a_symbol_named_like_a_script_tag_stays_text(show):
    binary, profile = loop_program(".", HOSTILE)
    page = show(binary, profile)
    page.mouse("mouseMoved", *point_on_map(page, symbols(binary)[HOSTILE]))
    assert names(page) == [HOSTILE, "outer"]
    assert texts(page, "#graph-name") == texts(page, "#tooltip b") == [HOSTILE]
    assert HOSTILE in texts(page, "#rankings td")
    click(page, "#functions tbody tr:last-child")
    assert any("<</script><script>" in line for line in texts(page, "#graph text"))
    assert page.evaluate("[window.hacked, document.scripts.length, document.images.length]") == [
        None, 2, 0]


def test_the_table_sorts_and_searches(show):
    binary, profile = loop_program(".")
    page = show(binary, profile)
    assert texts(page, "#functions tbody tr:first-child td")[:3] == ["inner", "51.75%", "1K"]
    click(page, "#functions th:last-child")
    assert names(page) == ["outer", "inner"]
    click(page, "#functions th:last-child")
    assert names(page) == ["inner", "outer"]
    for query, found in [("OUT", ["outer"]), (hex(symbols(binary)["inner"] + 2), ["inner"]),
                         ("(", [])]:
        page.evaluate("byId('search').select()")
        page.call("Input.insertText", text=query)
        assert names(page) == found


def test_the_map_zooms_and_names_what_is_under_the_pointer(show):
    binary = assemble("wide", "".join(f"func f{i}; .fill 999, 1, 0x90; ret; end f{i}\n"
                                      for i in range(300)))
    Path("p").write_text("0 [unknown] 0 1 f7 0 0 900\n0 [unknown] 0 1 f200 0 0 5\n")
    page, at = show(binary, "p"), symbols(binary)

    def brightness(name):
        x, y = point_on_map(page, at[name] + 500)
        box = boxes(page, "#map")[0]
        return page.evaluate(f"""{{
            const pen = new OffscreenCanvas(1, 1).getContext("2d");
            pen.drawImage(byId("map"), {box['x'] - x}, {box['y'] - y});
            sum(pen.getImageData(0, 0, 1, 1).data, (channel) => channel);
        }}""")

    assert brightness("f7") > brightness("f200") > brightness("f100")
    for name in ("f7", "f100", "f200"):
        point = point_on_map(page, at[name] + 500)
        page.mouse("mouseMoved", *point)
        assert texts(page, "#tooltip b") == [name]
    page.mouse("mouseWheel", *point, deltaX=0, deltaY=-1000)
    assert "· 1 B a cell" in texts(page, "#map-range")[0]
    assert texts(page, "#tooltip b") == ["f200"]
    page.click(*point)
    assert texts(page, "#graph-name") == ["f200"]


def test_the_graph_has_code_and_weighted_edges(show):
    page = show(*loop_program("."))
    assert texts(page, "#graph .heading") == ["+0x0 entry", "1,000", "+0x4", "250", "+0x6", "1,000"]
    assert any(line.endswith("test %edi, %edi") for line in texts(page, "#graph text"))
    assert texts(page, "#graph .edge text") == ["750", "250", "250"]
    widths = page.evaluate("[...document.querySelectorAll('#graph .edge path')]"
                           ".map((e) => Number(e.getAttribute('stroke-width')))")
    assert widths[0] > widths[1] == widths[2]


def test_blocks_of_a_tangled_graph_do_not_overlap(show):
    count = 60
    binary = assemble("tangle", "func f\n" + "".join(
        f".L{i}: .fill {i % 4}, 1, 0x90; jz .L{i * i * 7 % count}\n" for i in range(count))
        + "ret; end f")
    Path("p").write_text(f"S {symbols(binary)['f']:x} 5\n")
    page = show(binary, "p")
    click(page, "#graph-fit")
    blocks, frame = boxes(page, "#graph .box"), boxes(page, "#graph")[0]
    assert len(blocks) == count + 1 and len(boxes(page, "#graph .edge")) == 2 * count
    for i, a in enumerate(blocks):
        assert frame["top"] <= a["top"] and a["bottom"] <= frame["bottom"]
        assert not any(a["left"] < b["right"] and b["left"] < a["right"] and
                       a["top"] < b["bottom"] and b["top"] < a["bottom"] for b in blocks[:i])


def test_a_mispredicted_branch_links_to_its_block(show):
    page = show(*loop_program("."))
    page.evaluate("document.querySelector('#rankings').scrollIntoView()")
    click(page, "#rankings section:last-child tbody tr:last-child a")
    assert texts(page, "#graph-name") == ["outer"]
    assert texts(page, "#graph .focus .heading")[0] == "+0x1"


def test_threaded_code_is_drawn_without_its_every_possible_edge(show):
    count = 120
    binary = assemble("threaded", "func f\n" + "".join(
        f".L{i}: jmp *.Ltable(,%rax,8)\n" for i in range(count)) + "end f; .section .rodata\n"
        + ".Ltable: .quad " + ", ".join(f".L{i}" for i in range(1, count)))
    hops = {(i, 1 + (i * step) % (count - 1)) for i in range(count) for step in (1, 7, 31)}
    Path("p").write_text("".join(f"1 f {7 * a:x} 1 f {7 * b:x} 0 50\n" for a, b in hops))
    page = show(binary, "p")
    assert len(boxes(page, "#graph .box")) == count
    assert len(boxes(page, "#graph .edge")) == len(hops)
    assert 0 < len(boxes(page, "#graph .edge.behind")) < len(hops)
