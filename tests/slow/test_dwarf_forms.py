"""A crash looks the same in each form of DWARF that compilers and packagers write."""
import re
import shutil
from pathlib import Path

import pytest

from debuggers import core_in_gdb, crash_in_gdb, debuggee, weld
from harness import run


def complaints(program):
    """readelf expects no header in .debug_loclists but the first, unless each has offsets."""
    said = run("readelf", "--debug-dump=info,loc,Ranges,decodedline,aranges,no-follow-links",
               program)
    return sum("a hole" not in line for line in said.stderr.splitlines())


def check(program):
    expected = crash_in_gdb(program)
    assert re.search(r"#1 .*(round|count)=.* at .*debuggee", expected)
    assert crash_in_gdb(weld(program)) == expected
    assert complaints("welded") <= complaints(program)


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", "-gdwarf-4 -gz -no-pie"),
    ("gcc", "-gdwarf-2"),
    ("gcc", "-gdwarf64 -g3"),
    ("gcc", "-flto"),
    ("gcc", "-gsplit-dwarf"),
    ("g++", "-gdwarf-4 -fdebug-types-section"),
    ("clang-22", "-gdwarf-4 -gsplit-dwarf"),
    ("clang-22", "-ffunction-sections -fuse-ld=lld -Wl,--gc-sections -gz=zlib"),
    ("clang++-22", "-gdwarf-5"),
])
def test_a_crash_looks_the_same(compiler, flags):
    check(debuggee(*flags.split(), compiler=compiler))


@pytest.mark.parametrize("compiler", ["gcc", "g++"])
def test_what_dwz_has_moved_to_a_common_file(compiler):
    program = debuggee(compiler=compiler)
    shutil.copy(program, "sibling")
    run("dwz", "-m", "common", "-M", Path("common").absolute(), program, "sibling")
    check(program)


def test_rust():
    Path("crash.rs").write_text("""
        mod shop {
            #[inline(always)] fn read(price: *const u64) -> u64 { unsafe { *price } }
            #[inline(never)] pub fn add(total: u64, at: *const u64) -> u64 { total + read(at) }
        }
        fn main() {
            let (price, crashes) = (7, std::env::args().count() > 1);
            let mut total = 0;
            for round in 0..20 {
                total = shop::add(total, if crashes && round == 13 { 8 as _ } else { &price });
            }
            println!("{}", total);
        }""")
    run("/usr/bin/rustc", "-O", "-g", "crash.rs", "-o", "before", "-Cprefer-dynamic")
    before, after = (core_in_gdb(name).split("crash::main")[0]
                     for name in ("before", weld("before")))
    assert "crash::shop::add (total=91" in before and after == before
