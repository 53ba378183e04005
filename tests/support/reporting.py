"""What the tests of `report` and `cfg` share: a small program whose figures are known."""
import json
from pathlib import Path

from harness import assemble, hotweld, run, symbols

# `outer` calls `inner` in a loop.
SOURCE = """
    .p2align 12
func outer
    push %rbx
1:  call inner
    dec %ebx
    jne 1b
    pop %rbx
    ret
end outer
    .p2align 12
func inner
    test %edi, %edi
    je 2f
    add %edi, (%rsi)
2:  ret
end inner
func never
    ret
end never
"""


def loop_program(folder, inner_name="inner"):
    """Builds the program. Returns it, and traces of 10 calls of `outer` with 100 rounds each."""
    binary = assemble(Path(folder) / "loop", SOURCE)
    at = symbols(binary)
    outer, inner = at["outer"], at["inner"]
    run("objcopy", "--redefine-sym", f"inner={inner_name}", binary)
    call, after_call, jne, ret = outer + 1, outer + 6, outer + 8, outer + 11
    je, inner_ret = inner + 2, inner + 6
    traces = [(0, outer, call, 10), (jne, call, call, 990),
              (call, inner, je, 750), (je, inner_ret, inner_ret, 750),
              (call, inner, inner_ret, 250),
              (inner_ret, after_call, jne, 990), (inner_ret, after_call, ret, 10)]
    profile = Path(folder) / "loop.preagg"
    profile.write_text("".join("T %x %x %x %d\n" % trace for trace in traces)
                       + f"B {je:x} {inner_ret:x} 0 200\nB {jne:x} {call:x} 0 10\n")
    return binary, profile


def report(binary, profile, *flags):
    return json.loads(hotweld("report", binary, "-p", profile, "--json", *flags).stdout)


def verdict(figures):
    return {finding["topic"]: finding for finding in figures["verdict"]}
