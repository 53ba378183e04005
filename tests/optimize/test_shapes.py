"""Functions of 20,000 blocks, in shapes whose square would take minutes."""
import pytest

from harness import assemble, hotweld, symbols

COUNT = 20000


def repeated(text):
    return "\n".join(text.format(i=i, next=i + 1) for i in range(COUNT)) + "\n"


SHAPES = {
    "a chain of jumps": repeated("je .L{i}") + repeated(".L{i}: jmp .L{next}; int3")
    + f".L{COUNT}: ret",
    "a run of nops": repeated("je .L{i}") + repeated(".L{i}: nop") + "ret",
    "one table for all jumps": repeated(".L{i}: movzwl (%rdi), %ecx; jmp *table(,%rcx,8)")
    + ".pushsection .rodata; .balign 8; table:" + repeated(".quad .L{i}") + ".popsection",
}


@pytest.mark.parametrize("shape", SHAPES)
def test_time_does_not_grow_with_the_square(shape):
    program = assemble("program", f"func f; mov $100000, %eax\n{SHAPES[shape]}\nend f",
                       relocations=False)
    hotweld("optimize", program, "--shuffle", 1, "-o", "fast")
    assert symbols("fast")["f"] != symbols(program)["f"]
