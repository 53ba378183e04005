"""`hotweld report --html`, in headless Chromium and by way of real mouse and key events."""
from pathlib import Path

import pytest
from harness import SANITIZED, assemble, hotweld, symbols
from pages import HOSTILE, boxes, chromium, click, texts
from reporting import loop_program

pytestmark = pytest.mark.skipif(SANITIZED, reason="it tests the page's scripts, not the C code")


@pytest.fixture(scope="module")
def tab():
    with chromium() as page:
        yield page


@pytest.fixture
def show(tab):
    def open_report(binary, profile, width=1400):
        tab.resize(width, 900)
        hotweld("report", binary, "-p", profile, "--html", "report.html")
        tab.open(Path("report.html"))
        return tab

    tab.problems.clear()
    yield open_report
    assert tab.problems == []  # which includes any attempt to load another file


def names(page):
    return texts(page, "#functions td:first-child")


def point_on_map(page, address):
    return page.evaluate(f"""{{
        byId("map").scrollIntoView({{block: "nearest"}});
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
    assert texts(page, "#graph a title") == [HOSTILE]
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
    assert count < len(boxes(page, "#graph .edge")) < len(hops)
    assert edges_behind_blocks(page) == 0

    # What is not drawn is counted, and shown in front when its block is chosen.
    unseen = sum(int(text.split()[0]) for text in texts(page, "#graph .more") if "out" in text)
    assert len(boxes(page, "#graph .edge")) + unseen == len(hops)
    block = page.evaluate("graph.drawn.findIndex((b) => b.outs.some((e) => e.isRouted === false))")
    page.open(Path("report.html"), f"#{symbols(binary)['f'] + 7 * block:#x}")
    assert boxes(page, "#graph-front .edge")
    assert len(boxes(page, "#graph .edge.focus")) == sum(block in hop for hop in hops)
    assert {f"+{7 * b:#x}" for a, b in hops if a == block} <= set(texts(page, "#successors .name"))


def edges_behind_blocks(page):
    return page.evaluate("""{
        const isInside = ({x, y}) => graph.drawn.some((b) =>
            Math.abs(x - b.x) < b.boxWidth / 2 - 1 && y > b.y + 1 && y < b.y + b.height - 1);
        const points = (path) => Array.from({length: 40},
            (_, i) => path.getPointAtLength(path.getTotalLength() * i / 40));
        [...document.querySelectorAll("#graph .edge path")].filter((p) => points(p).some(isInside))
            .length;
    }""")


def shown(page):
    """The function, the marked block and the marked instruction."""
    marked = texts(page, "#graph .block.focus .heading")[:1]
    return [*texts(page, "#graph-name"), *marked,
            *(line.split()[1] for line in texts(page, "#graph .line.focus"))]


def test_callees_and_callers_are_links_and_back_returns(show):
    page = show(*loop_program("."))
    click(page, "#callers a")
    assert shown(page) == ["outer", "+0x1", "call"]
    click(page, "#graph .block")
    assert shown(page) == ["outer", "+0x0 entry", "push"]
    click(page, "#graph a")
    assert shown(page) == ["inner"]
    page.travel(-1)
    assert shown(page) == ["outer", "+0x1", "call"]
    page.travel(-1)
    assert shown(page) == ["inner"]
    page.travel(1)
    for link in ("#callees a", "#rankings td:nth-child(2) a"):
        click(page, link)
        assert shown(page) == ["inner"]
        page.travel(-1)


def test_an_address_brings_back_the_same_view(show):
    page = show(*loop_program("."))
    click(page, "#functions th:last-child")
    click(page, "#search")
    page.call("Input.insertText", text="er &#")
    page.call("Input.dispatchKeyEvent", type="keyDown", commands=["deleteBackward"] * 2)
    click(page, "#functions tbody tr")
    click(page, "#graph .block:nth-of-type(5) .line:nth-of-type(4)")

    def view():
        return [shown(page), names(page), page.evaluate("byId('search').value")]

    assert view() == [["outer", "+0x1", "dec"], ["outer", "inner"], "er "]
    before = view()
    page.open(Path("report.html"), page.evaluate("location.hash"))
    assert view() == before


def test_a_link_marks_only_the_block_that_holds_its_address(show):
    binary, profile = loop_program(".")
    page, at = show(binary, profile), symbols(binary)
    for offset, expected in ((0, ["+0x0 entry", "test"]), (5, ["+0x4", "add"])):
        page.open(Path("report.html"), f"#{at['inner'] + offset:#x}")
        assert shown(page) == ["inner", *expected]

    # A later graph has only the blocks that ran. This takes the middle one out of this graph.
    page.evaluate("{ const f = graph.func; f.packedGraph[1].splice(4, 4); f.packedGraph[2] = [];"
                  "  go({func: model.profiled[1]}); go({func: f, place: f.start + 5}); }")
    assert shown(page) == ["inner"] and "did not run" in texts(page, "#graph-notice")[0]


def test_everything_can_be_reached_and_used_by_keyboard(show):
    page = show(*loop_program("."))

    def tab_to(selector):
        for _ in range(12):
            page.press("Tab")
            if page.evaluate(f"document.activeElement.matches('{selector}')"):
                return
        pytest.fail(f"Tab does not lead to {selector}")

    tab_to("#functions tr")
    page.press("ArrowDown", "Enter")
    assert shown(page) == ["outer"]
    tab_to("#graph")
    page.press("ArrowDown", "ArrowDown")
    assert shown(page) == ["outer", "+0xa", "pop"]
    page.press("ArrowLeft", "Enter")
    assert shown(page) == ["inner"]
    tab_to("#map")
    assert texts(page, "#tooltip b") == ["inner"]
    page.evaluate("map.showCursor(map.cellOf(model.profiled[1].start + 6) + map.columns - 1)")
    page.press("ArrowUp", "ArrowRight", "Enter")
    assert shown(page)[0] == "outer"
    tab_to("#rankings a")


@pytest.mark.parametrize("width", [1024, 800])
def test_long_names_can_be_told_apart_in_a_narrow_window(show, width):
    name = "_ZN" + "26some_rather_long_namespace" * 4 + "22the_word_that_tells_itEPKcS4_"
    page = show(*loop_program(".", name), width=width)
    cell = boxes(page, "#functions td")[0]
    assert cell["width"] > 200
    for place in ("#functions", "#graph-name"):
        assert texts(page, f"{place} .base")[0] == "the_word_that_tells_it"
    assert boxes(page, "#functions .base")[0]["right"] <= cell["right"]
    assert page.evaluate("[...document.querySelectorAll('#functions .base, html')]"
                         ".every((e) => e.scrollWidth <= e.clientWidth)")
    click(page, "#callers a")
    assert texts(page, "#graph a")[0].endswith("::the_word_that_tells_it")
    assert max(box["width"] for box in boxes(page, "#graph .box")) < 350


def test_a_stale_function_says_so(show):
    binary, _ = loop_program(".")
    Path("p").write_text("1 inner 1 1 inner 5 0 900\n1 outer 8 1 outer 1 0 90\n")
    page = show(binary, "p")
    assert texts(page, "#graph-name") == ["inner"]
    assert texts(page, "#graph-notice")[0].startswith("Stale: 100% of")
    cells = texts(page, "#functions tbody tr:first-child td")
    assert cells[0] == "staleinner" and cells[-2] == "\u2013"
    click(page, "#functions tbody tr:last-child")
    assert texts(page, "#graph-notice") == [""]


def test_buttons_do_nothing_without_a_graph(show):
    binary, profile = loop_program(".")
    page = show(binary, profile)
    page.open(Path("report.html"), f"#{symbols(binary)['never']:#x}")
    for button in ("fit", "in", "out", "locate"):
        click(page, f"#graph-{button}")
    assert "no counts for this function" in texts(page, "#graph-note")[0]


def test_every_figure_says_what_it_means(show):
    page = show(*loop_program("."))
    assert len(texts(page, "#headlines dt")) == len(texts(page, "#headlines .dim")) == 4
    assert len(texts(page, "#figures section")) == len(texts(page, "#figures .meaning")) == 3
    rows = texts(page, "#figures .cards tbody tr")
    assert len(rows) == len(texts(page, "#figures .explained .dim")) >= 6
