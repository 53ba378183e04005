"""The optimized file as loaders, strip and perf see it. tests/slow boots a kernel with it too."""
import os
import shutil
import struct
from pathlib import Path

import pytest

from elffile import PT_NOTE, SHF_ALLOC, SHT_NOBITS, Elf
from harness import HOTWELD, PROGRAMS, assemble, compile_program, hotweld, run, symbols

PAGE = 4096
RENAMED = {".text": ".hotweld.org.text",
           ".eh_frame": ".hotweld.old_frame", ".eh_frame_hdr": ".hotweld.old_frame_hdr"}
STRIPS = ["strip", "llvm-strip-22", "eu-strip"]
BUILDS = {
    "pie": [],
    "fixed": ["-no-pie"],
    "gold": ["-fuse-ld=gold", "-Wl,--rosegment"],
    "lld": ["-fuse-ld=lld", "-B/usr/lib/llvm-22/bin"],
    "cet": ["-Wl,-z,ibt,-z,shstk"],
    "musl": [],
    "musl-static": ["-static"],
    "patchelf": ["-no-pie"],
    "patchelf-pie": [],
}


def shuffle(binary, out="fast"):
    hotweld("optimize", binary, "--shuffle", 1, "-o", out)
    return Elf(out)


def bias(part):
    return part.address - part.offset


def holder(elf, offset):
    return next(load for load in elf.loads if 0 <= offset - load.offset < load.file_size)


def assert_loadable(elf):
    assert bias(holder(elf, elf.phoff)) == bias(elf.loads[0]), "AT_PHDR before Linux 5.18"
    assert elf.loads == sorted(elf.loads, key=lambda load: load.address)
    assert all(bias(load) % load.alignment == 0 for load in elf.loads)
    assert (elf.loads[-1].address + elf.loads[-1].size) % PAGE == 0


@pytest.mark.parametrize("build", BUILDS)
def test_nothing_moves_and_the_headers_are_found(build):
    program = compile_program("program", PROGRAMS / "headers.c", *BUILDS[build], relocations=False,
                              compiler="musl-gcc" if "musl" in build else "gcc")
    if "patchelf" in build:
        run("patchelf", "--set-rpath", "/nowhere" * 40, program)
    old, new = Elf(program), shuffle(program)
    for name, section in old.sections.items():
        if section.flags & SHF_ALLOC:
            assert new.sections[RENAMED.get(name, name)][3:6] == section[3:6]
    assert {each for each in old.segments if each.type == PT_NOTE} <= set(new.segments)
    assert (new.phoff == old.phoff) == (build in ("pie", "fixed"))

    code, zeros = new.sections[".text"], old.sections[".bss"]
    assert bias(code) == bias(old.sections[".text"]), "perf annotate"
    assert code.offset >= zeros.offset + zeros.size, "perf would name samples after variables"

    files = ["fast"]
    for strip in STRIPS["patchelf" in build:]:  # GNU's breaks that input
        assert run(strip, "fast", "-o", strip).stderr == ""
        files.append(strip)
    for file in files:
        assert_loadable(Elf(file))
        said = run(f"./{file}").stdout
        # patchelf itself moves the note, and in a fixed program the ELF header too.
        assert " 7 " in said if "patchelf" in build else said == "in a note 7 1 1\n"


def test_a_protection_keeps_its_header():
    program = compile_program("program", PROGRAMS / "headers.c", *BUILDS["cet"])
    shuffle(program)
    assert "GNU_PROPERTY" in run("readelf", "-lW", "fast").stdout


@pytest.mark.parametrize("linker, compiler", [("/lib64/ld-linux-x86-64.so.2", "gcc"),
                                              ("/lib/ld-musl-x86_64.so.1", "musl-gcc")])
def test_a_dynamic_linker_needs_no_zeros_from_the_kernel(linker, compiler):
    shuffle(linker)
    compile_program("program", PROGRAMS / "headers.c", f"-Wl,-I{Path('fast').absolute()}",
                    compiler=compiler)
    for _ in ("as written", "stripped"):
        new = Elf("fast")
        assert_loadable(new)
        assert all(load.size == load.file_size for load in new.loads)
        assert new.sections[".bss"].type != SHT_NOBITS
        assert run("./program").stdout == "in a note 7 1 1\n"
        run("strip", "fast")


def test_a_large_bss_costs_no_disk_and_goes_through_a_pipe():
    program = assemble("program", "func f; ret; end f; .bss; .zero 20000000")
    hotweld("optimize", program, "--shuffle", 1, "-o", "fast")
    assert os.stat("fast").st_blocks * 512 < 1 << 20
    piped = hotweld("optimize", program, "--shuffle", 1, "-o", "-", text=False).stdout
    assert piped == Path("fast").read_bytes()


@pytest.mark.parametrize("zeros", [1 << 20, 5 << 20])
def test_a_large_bss_costs_no_randomization_and_may_be_stripped(zeros):
    Path("zeros.c").write_text(f"char more_zeros[{zeros}];")
    program = compile_program("program", PROGRAMS / "headers.c", "zeros.c", *BUILDS["cet"])
    assert {load.alignment for load in shuffle(program).loads} == {PAGE}
    for strip in STRIPS:
        assert run(strip, "fast", "-o", strip).stderr == ""
        assert_loadable(Elf(strip))
        assert run(f"./{strip}").stdout == "in a note 7 1 1\n"


def test_a_fixed_program_needs_no_addresses_for_the_hole():
    program = assemble("program", "func f; ret; end f; .bss; .zero 20000000")
    new = shuffle(program)
    assert new.phoff > PAGE and sum(load.size for load in new.loads) < 20100000


@pytest.mark.parametrize("kind", ["-pie", "-no-pie"])
def test_text_that_is_shifted_for_huge_pages_may_be_stripped(kind):
    program = assemble("program", "func f; .fill 60000, 5, 0xb8; ret; end f; .data; .quad 1",
                       kind, *BUILDS["lld"])
    new = shuffle(program)
    assert new.sections[RENAMED[".text"]].offset > Elf(program).sections[".text"].offset
    for strip in STRIPS:
        assert run(strip, "fast", "-o", strip).stderr == ""
        assert_loadable(Elf(strip))


def test_a_marked_plt_is_used_and_its_addends_are_no_labels():
    library = assemble("library", """
        func callee; mov $100000, %eax; ret; end callee
        func caller; call callee@PLT; ret; end caller""", "-shared", relocations=False)
    elf = Elf(library)  # as -z mark-plt leaves it, which not every linker has
    struct.pack_into("<q", elf.bytes, elf.sections[".rela.plt"].offset + 16,
                     elf.sections[".plt"].address + 16)
    end = elf.sections[".dynamic"].offset
    while any(elf.bytes[end:end + 8]):
        end += 16
    struct.pack_into("<qQ", elf.bytes, end, 0x70000000, elf.sections[".plt"].address)
    elf.save()
    shuffle(library)
    assert "callee.org.0" in symbols("fast")
    entry = elf.sections[".plt"].address + 16
    assert f"call   {entry:x} <" in run("objdump", "--disassemble=caller", "fast").stdout


def attributes(path):
    status = os.stat(path)
    return (status.st_mode, status.st_uid, status.st_gid,
            {name: os.getxattr(path, name) for name in os.listxattr(path)})


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_attributes_are_kept_or_missed_aloud():
    program = assemble("program", "")
    os.chown(program, 60001, 60002)
    program.chmod(0o6754)
    run(shutil.which("setcap", path="/usr/sbin:/sbin"), "cap_net_bind_service=ep", program)
    os.setxattr(program, "user.origin", b"here")
    assert "lacks" not in hotweld("optimize", program, "--shuffle", 1, "-o", "fast").stderr
    assert attributes("fast") == attributes(program)

    said = run("setpriv", "--bounding-set=-chown,-setfcap", HOTWELD, "optimize", program,
               "--shuffle", 1, "-o", "poor").stderr
    for lost in ("owner and the set-user-ID", "group and the set-group-ID", "file capabilities"):
        assert f"poor lacks the {lost}" in said
    assert attributes("poor") == (0o100744, 0, 0, {"user.origin": b"here"})
