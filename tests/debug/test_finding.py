"""Debug information is found wherever gdb would find it, and read however it is compressed."""
import json
import shutil
from pathlib import Path

import pytest

from harness import build_id, compile_program, hotweld, run, symbols

SOURCE = "\nstatic __attribute__((noipa)) int f(void) { return 0; }\nint main() { return f(); }\n"


def build(name, *flags):
    Path("app.c").write_text(SOURCE)
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    program = compile_program(name, "app.c", "-g", *flags, relocations=False)
    Path("p").write_text(f"T X:0 {symbols(program)['f']:x} {symbols(program)['f'] + 2:x} 9")
    return program


def hottest(program):
    found = json.loads(hotweld("report", program, "-p", "p", "--json").stdout)["functions"][0]
    return found["name"], found.get("line")


@pytest.mark.parametrize("kind", ["zlib", "zlib-gnu", "zstd"])
def test_compressed_sections(kind):
    run("objcopy", f"--compress-debug-sections={kind}", build("app"))
    assert hottest("app") == ("f", 2)


@pytest.mark.parametrize("place",
                         ["root/bin/app.debug", "root/bin/.debug/app.debug", "by build-id"])
def test_a_separate_file_gives_names_and_lines_but_changes_no_profile(place):
    program = build("root/bin/app")
    digits = build_id(program).hex()
    run("objcopy", "--only-keep-debug", program, "app.debug")
    run("objcopy", "--strip-all", "--add-gnu-debuglink=app.debug", program)
    before = hotweld("convert", program, "-p", "p", "-o", "-").stdout
    assert hottest(program)[1] is None
    if place == "by build-id":
        place = f"root/usr/lib/debug/.build-id/{digits[:2]}/{digits[2:]}.debug"
    Path(place).parent.mkdir(parents=True, exist_ok=True)
    shutil.move("app.debug", place)
    assert hottest(program) == ("f", 2)
    assert hotweld("convert", program, "-p", "p", "-o", "-").stdout == before


@pytest.mark.parametrize("style", ["sha1", "none"])
def test_the_file_of_another_build_is_passed_over(style):
    other = build("other", "-O1", f"-Wl,--build-id={style}")
    program = build("app", f"-Wl,--build-id={style}")
    run("objcopy", "--only-keep-debug", program, "app.debug")
    run("objcopy", "--strip-all", "--add-gnu-debuglink=app.debug", program)
    assert hottest(program) == ("f", 2)
    run("objcopy", "--only-keep-debug", other, "app.debug")
    assert hottest(program)[1] is None
