"""DWARF that is compressed, packaged, indexed or damaged."""
import re
from pathlib import Path

import pytest

from debuggers import count, crash_in_gdb, debuggee, gdb, hits, weld
from elffile import Elf
from harness import hotweld, run


def test_zstd_stays_zstd():
    run("objcopy", "--compress-debug-sections=zstd", debuggee())
    weld("before")
    assert Elf("welded").contents(".debug_info")[0] == 2
    for name in ("before", "welded"):
        run("objcopy", "--decompress-debug-sections", name)
    assert crash_in_gdb("welded") == crash_in_gdb("before")


def test_a_package_of_split_units():
    program = debuggee("-gdwarf-4", "-gsplit-dwarf")
    run("llvm-dwp-22", "-e", program, "-o", "before.dwp")
    next(Path().glob("*.dwo")).unlink()
    assert crash_in_gdb(weld(program)) == crash_in_gdb(program)


@pytest.mark.parametrize("compiler, flags, index", [
    ("gcc", ["-ggnu-pubnames", "-fuse-ld=lld", "-Wl,--gdb-index"], ".gdb_index"),
    ("clang-22", ["-gpubnames"], ".debug_names"),
])
def test_no_index_hides_the_copies(compiler, flags, index):
    assert index in Elf(debuggee(*flags, compiler=compiler)).sections
    assert index not in Elf(weld("before")).sections
    assert hits("welded", ["step"]) == {"step": 20}


def test_static_variables_are_those_of_the_copys_own_file():
    Path("other.c").write_text("static volatile long total = -1; long other() { return total; }")
    weld(debuggee("other.c"))
    assert "= 42" in gdb("welded", "break step", "run", "print total")


def test_any_number_of_threads_and_any_name_give_the_same_bytes():
    for number in range(6):
        Path(f"unit{number}.c").write_text(
            f"int f{number}(int n) {{ int s = 0; while (n--) s += s * n + {number}; return s; }}")
    program = debuggee(*sorted(Path().glob("unit*.c")), "-flto", "-flto-partition=max", "-rdynamic")
    assert (weld(program, "-j1", seed=1, out="one").read_bytes() ==
            weld(program, "-j5", seed=1, out="five").read_bytes())


def damaged(section, offset, replacement):
    """Optimizes a program whose second unit is sound. Returns the warnings."""
    Path("sound.c").write_text("int sound(int n) { return n * 123456789 + 1; }")
    file = Elf(debuggee("sound.c"))
    at = file.sections[section].offset + offset
    file.bytes[at:at + len(replacement)] = replacement
    file.save()
    Path("p").write_text("no_lbr\n1 step/1 0 9\n1 sound 0 9\n")
    said = hotweld("optimize", "before", "-p", "p", "-o", "welded").stderr
    assert run("./welded").stdout == run("./before").stdout
    return said


def line_of(name):
    address = re.search(rf"(\w+) . {name}\n", run("nm", "welded").stdout)[1]
    return Path(run("llvm-addr2line-22", "-e", "welded", address).stdout.split()[0]).name


def test_a_damaged_list_costs_its_unit_the_variables():
    said = damaged(".debug_loclists", 12, b"\x7f" * 500)
    assert re.search(r"before: the DWARF unit \S*debuggee.c at 0xc: .* lines, but no variables",
                     said)
    assert line_of("step").startswith("debuggee.c:") and line_of("sound") == "sound.c:1"


def test_a_damaged_line_program_costs_its_unit_all():
    assert re.search(r"unit \S*debuggee.c .*line program.* no description",
                     damaged(".debug_line", 16, b"\0"))
    assert line_of("step") == "??:0" and line_of("sound") == "sound.c:1"


def test_a_damaged_unit_header_is_named():
    assert "the DWARF unit at 0x0 is damaged" in damaged(".debug_info", 0, b"\xf0\xff\xff\x7f")
    assert Elf("welded").contents(".debug_info") == Elf("before").contents(".debug_info")


def test_a_missing_split_unit_leaves_the_lines():
    program = debuggee("-gsplit-dwarf")
    next(Path().glob("*.dwo")).unlink()
    said = hotweld("optimize", program, "-p", count(program), "-o", "welded").stderr
    assert re.search(r"debuggee.dwo, which is missing.* lines, but no variables", said)
    assert line_of("step").startswith("debuggee.c:")
