"""A program and a profile that take no time to make, for tests of what surrounds the main job."""
from pathlib import Path

from harness import assemble, symbols

FDATA = "1 spin 6 1 spin 2 0 7\n1 spin 2 1 spin 4 0 7\n"


def make_loop(folder="."):
    """Writes `loop`, and `loop.preagg`, whose fdata has the lines of FDATA."""
    binary = assemble(Path(folder, "loop"), """
        func spin
            xor %eax, %eax
        1:  js 2f
            inc %eax
            jnz 1b
        2:  ret
        end spin
        func caller
            call spin
            ret
        end caller
    """)
    spin = symbols(binary)["spin"]
    Path(folder, "loop.preagg").write_text(f"T {spin + 6:x} {spin + 2:x} {spin + 6:x} 7\n")


def is_loop_profile(text):
    return sorted(text.splitlines()) == sorted(FDATA.splitlines())
