"""Commands that cover each threaded path, with inputs that are large enough to be shared out."""
from harness import hotweld
from perfdata import Recording
from synthetic import disassemble, shapes

COMMANDS = [
    "convert program -p perf.data",
    "convert program -p pipe.data --profile-format=yaml",
    "convert program -p zstd.data --profile-format=preagg",
    "convert program -p perf.data --ba --infer",
    "convert program -p a.fdata --profile-format=yaml --profile-write-pseudo-probes",
    "convert program -p a.yaml",
    "merge" + " a.fdata" * 16,
    "merge" + " a.yaml" * 16,
    "merge" + " a.preagg" * 16,
    "remap rebuilt -p a.yaml",
    "remap rebuilt -p a.fdata --old-binary program",
    "report program -p a.fdata --json",
    "report program -p a.fdata --html",
    "optimize program -p perf.data",
    "optimize rebuilt -p a.yaml",
]


def make_inputs(folder):
    flags = ["-g", "-fpseudo-probe-for-profiling", "-fuse-ld=lld", "-static-libstdc++"]
    program = shapes(folder / "program", *flags, compiler="clang++-22")
    shapes(folder / "rebuilt", *flags, "-O1", compiler="clang++-22")

    recording = Recording()
    bias = recording.load(program)
    for insns in disassemble(program)[::2]:
        stack = [(bias + insn.address, bias + insn.target) for insn in insns if insn.target]
        recording.sample(bias + insns[0].address, stack[::-1][:32])
    samples = [record for record in recording.records if record[0] == 9]
    recording.records += samples * ((10 << 20) // sum(map(len, samples)))
    recording.save(folder / "perf.data")
    recording.save(folder / "pipe.data", pipe=True)
    recording.compress()
    recording.save(folder / "zstd.data")
    for kind in ("fdata", "yaml", "preagg"):
        hotweld("convert", "program", "-p", "perf.data", "-o", f"a.{kind}",
                f"--profile-format={kind}", "--profile-write-pseudo-probes", cwd=folder)
    return folder
