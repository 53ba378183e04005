"""A program and a library that share the work, to be recorded and optimized together."""
import re
import shutil
from pathlib import Path

from harness import compile_program, hotweld

LIBRARY = r"""
    __attribute__((noinline)) static unsigned odd(unsigned n) { return 3 * n + 1; }
    unsigned steps(unsigned n) {
        unsigned count = 0;
        for (; n > 1; count++)
            n = n % 2 ? odd(n) : n / 2;
        return count;
    }"""

PROGRAM = r"""
    #include <stdio.h>
    #include <stdlib.h>
    unsigned steps(unsigned n);
    __attribute__((noinline)) unsigned mix(unsigned sum, unsigned i) {
        switch (i % 7) {
        case 0: return sum + steps(i % 50);
        case 1: return sum * 3;
        case 2: return sum ^ i;
        case 3: return sum % 5 ? sum - 7 : mix(sum + 1, i + 1) + 1;
        case 4: return sum >> 1;
        default: return i % 1000 ? sum + VERSION : steps(sum % 999);
        }
    }
    unsigned (*volatile chosen)(unsigned, unsigned) = mix;
    int main(int argc, char **argv) {
        unsigned sum = 0;
        for (int i = argc > 1 ? atoi(argv[1]) : 6000000; i > 0; i--)
            sum = i % 3 ? mix(sum, i) : chosen(sum, i);
        printf("%u\n", sum);
    }"""


def build(*flags, version=1):
    """Leaves ./app and ./libsteps.so."""
    Path("steps.c").write_text(LIBRARY)
    Path("app.c").write_text(PROGRAM)
    compile_program("libsteps.so", "steps.c", "-shared", "-fPIC", *flags, relocations=False)
    return compile_program("app", "app.c", f"-DVERSION={version}", "-L.", "-lsteps",
                           "-Wl,-rpath,$ORIGIN", *flags, relocations=False).absolute()


def record(out, *command):
    """On a busy machine, a short run may be over before the recorder has had its turn."""
    for _ in range(50):
        said = hotweld("record", "--method=emulate", "--rate=2000", "--burst=2000", "-o", out, "--",
                       *command).stderr
        if int(re.search(r"in (\d+) bursts?", said)[1]) >= 30:
            return
    raise AssertionError(said)


def mirrored(overlay, name):
    return Path(f"{overlay}{Path(name).absolute()}")


def install(source, target):
    """Replaces a file as a package manager does."""
    shutil.copy(source, f"{target}.new")
    Path(f"{target}.new").rename(target)
