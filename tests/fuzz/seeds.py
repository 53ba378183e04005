"""Fills the current folder with the programs that the fuzz targets open, and corpus/TARGET/."""
import shutil
import struct
from pathlib import Path

from harness import ROOT, compile_program, hotweld, run
from perfdata import (ADDR, BRANCH_ANY, BRANCH_HW_INDEX, BRANCH_STACK, CALLCHAIN, CPU, IDENTIFIER,
                      PLAIN, RAW, READ, Event, Recording, u64)

SOURCE = ROOT / "tests" / "fuzz" / "subject.cpp"
PROBES = ["-fpseudo-probe-for-profiling", "-fuse-ld=lld"]
TINY = ["-shared", "-fPIC", "-nostdlib", "-Wl,-z,noseparate-code,-z,norelro"]


def seed(target, name):
    folder = Path("corpus", target)
    folder.mkdir(parents=True, exist_ok=True)
    return folder / name


def section(binary, name):
    run("llvm-objcopy-22", f"--dump-section={name}=section", binary, "/dev/null")
    return Path("section").read_bytes()


def profile(program):
    hotweld("record", "--method=emulate", "--rate=2000", "--burst=200", "-o", f"{program}.data",
            "--", f"./{program}")
    hotweld("convert", program, "-p", f"{program}.data", "-o", f"{program}.preagg",
            "--profile-format=preagg")


def seed_binaries():
    for name, compiler, flags in [
            ("gcc", "g++", TINY), ("probes", "clang++-22", TINY + PROBES),
            ("arm", "aarch64-linux-gnu-g++", TINY),
            ("fixed", "g++", ["-no-pie", "-fno-pie", "-Wl,-z,noseparate-code,-z,norelro"])]:
        compile_program(seed("elf", name), SOURCE, *flags, compiler=compiler)
        plain = compile_program(seed("elf", f"{name}-plain"), SOURCE, *flags, compiler=compiler,
                                relocations=False)
        run("llvm-strip-22", plain, "-o", seed("elf", f"{name}-stripped"))
    descriptors = section("subject", ".pseudo_probe_desc")
    seed("probes", "subject").write_bytes(
        struct.pack("<H", len(descriptors)) + descriptors + section("subject", ".pseudo_probe"))
    seed("bat", "optimized").write_bytes(section("optimized", ".note.bolt_bat"))


def seed_debug_information():
    """The code is the same in all forms, so one output serves for all."""
    def build(out, *flags):
        return compile_program(out, SOURCE, *TINY, "-g", "-Wa,--gsframe", *flags, compiler="g++",
                               relocations=False)

    run("strip", build("described"), "-o", "bare")
    hotweld("optimize", "bare", "--shuffle", 1, "-o", "welded")
    for name, flags in {"5": [], "4": ["-gdwarf-4", "-fdebug-types-section"],
                        "split": ["-gsplit-dwarf"],
                        "frame": ["-fno-dwarf2-cfi-asm", "-gz"]}.items():
        run("objcopy", "--only-keep-debug", build(f"form-{name}", *flags), seed("dwarf", name))
    seed("dwarf", "moves").write_bytes(section("welded", ".hotweld.moves"))
    seed("dwarf", "sframe").write_bytes(section("described", ".sframe"))


def seed_spe(branches):
    recording = Recording(Event("arm_spe", PLAIN | CPU, kind=8))
    recording.add(70, u64(4, 8))
    bias = recording.load("subject")
    packets = b"".join(b"\xb0" + u64(bias + source) + b"\x4a\x01\x52\x02\x00\xb1" +
                       u64(bias + target) + b"\x71" + u64(5000) for source, target in branches[:4])
    recording.add(71, u64(len(packets), 0, 0) + struct.pack("<IIiI", 0, 1, -1, 0))
    recording.records.append(packets)
    recording.save(seed("perf", "spe"))


def seed_recordings(branches):
    everything = PLAIN | IDENTIFIER | ADDR | CPU | READ | CALLCHAIN | RAW
    for name, events in {
            "stacks": [Event()], "plain": [Event(fields=PLAIN)],
            "memory": [Event(fields=everything | BRANCH_STACK,
                             branch_type=BRANCH_ANY | BRANCH_HW_INDEX),
                       Event("mem-loads", everything)]}.items():
        recording = Recording(*events, cpuid="GenuineIntel-6-55-4")
        recording.exec("subject")
        bias = recording.load("subject")
        recording.fork(1, 2)
        recording.load("subject", pid=3, old=True)
        for at in range(6):
            stack = [(bias + source, bias + target) for source, target in branches[at:at + 3]]
            recording.sample(stack[0][1], stack, pid=1 + at % 3, event=at % len(events),
                             address=bias + 0x3000)
            recording.end_round()
        recording.save(seed("perf", name))
        recording.save(seed("perf", f"{name}-pipe"), pipe=True)
        recording.compress(piece=100, kind=81 if name == "plain" else 83)
        recording.save(seed("perf", f"{name}-zstd"))
    seed_spe(branches)
    for name, flags in {"real": [], "real-group": ["-e", "{cpu-clock,task-clock}:S", "-g"]}.items():
        run("perf", "record", "-N", "-F100", *flags, "-o", seed("perf", name), "./subject")


def seed_text(branches):
    shutil.copy("subject.preagg", seed("preagg", "traces"))
    seed("preagg", "samples").write_text(
        "E cycles\n" + "".join(f"S {source:x} 3\n" for source, _ in branches))
    seed("preagg", "branches").write_text("".join(
        f"B {source:x} X:{target:x} 2 1\r\n{'Ffr'[source % 3]} {target:x} {target + 4:x} 1 # \n"
        for source, target in branches))
    for name in ("traces", "samples"):
        given = ["convert", "subject", "-p", seed("preagg", name)]
        hotweld(*given, "-o", seed("fdata", name), "-w", seed("yaml", name))
        for encoding in ("llvm22", "bitmask"):
            hotweld(*given, "-w", seed("yaml", f"{name}-{encoding}"),
                    "--profile-write-pseudo-probes", f"--probe-encoding={encoding}")
    hotweld("convert", "optimized", "-p", "optimized.preagg", "-o", seed("fdata", "translated"))
    hotweld("convert", "subject", "-p", seed("perf", "memory"), "-o", seed("fdata", "memory"))


def main():
    compile_program("subject", SOURCE, *PROBES, compiler="clang++-22")
    profile("subject")
    hotweld("convert", "subject", "-p", "subject.preagg", "-o", "subject.fdata")
    run("llvm-bolt-22", "subject", "-data=subject.fdata", "-o", "optimized", "--enable-bat",
        "--reorder-blocks=ext-tsp", "--split-functions", "--split-all-cold", "--split-eh")
    profile("optimized")
    rows = [line.split() for line in Path("subject.preagg").read_text().splitlines()]
    branches = [(int(row[1].split(":")[-1], 16), int(row[2].split(":")[-1], 16))
                for row in rows if row[0] == "T"]
    seed_binaries()
    seed_debug_information()
    seed_recordings(branches)
    seed_text(branches)


if __name__ == "__main__":
    main()
