"""Optimized programs and dynamic linkers under Debian's Linux 6.1, in an emulated machine."""
import re
import shutil
from pathlib import Path

from harness import PROGRAMS, compile_program, hotweld, run
from kernel import boot

GLIBC, MUSL = "/lib64/ld-linux-x86-64.so.2", "/lib/ld-musl-x86_64.so.1"
BUILDS = {
    "pie": ("gcc", []),
    "fixed": ("gcc", ["-no-pie"]),
    "lld": ("gcc", ["-fuse-ld=lld", "-B/usr/lib/llvm-22/bin"]),
    "large-bss": ("gcc", ["-Wl,-z,ibt", "zeros.c"]),
    "static": ("gcc", ["-static"]),
    "static-pie": ("gcc", ["-static-pie"]),
    "musl": ("musl-gcc", []),
    "musl-static": ("musl-gcc", ["-static"]),
}
INIT = r"""
    #include <glob.h>
    #include <stdio.h>
    #include <sys/reboot.h>
    #include <sys/wait.h>
    #include <unistd.h>
    int main(void) {
        glob_t programs;
        glob("/bin/*", 0, NULL, &programs);
        for (char **path = programs.gl_pathv; *path; path++) {
            dprintf(1, "%s: ", *path);
            if (fork() == 0) _exit(execl(*path, *path, NULL));
            wait(NULL);
        }
        reboot(RB_AUTOBOOT);
    }
"""


def optimize_into_root(source, path):
    out = Path(f"root{path}")
    out.parent.mkdir(parents=True, exist_ok=True)
    hotweld("optimize", source, "--shuffle", 1, "-o", out)
    return out


def test_all_start_and_find_their_headers():
    for library in (GLIBC, MUSL, "/lib/x86_64-linux-gnu/libc.so.6"):
        optimize_into_root(library, library)
    Path("zeros.c").write_text("char more_zeros[5 << 20];")
    for name, (compiler, flags) in BUILDS.items():
        program = compile_program(name, PROGRAMS / "headers.c", *flags, compiler=compiler)
        out = optimize_into_root(program, f"/bin/{name}")
        run("strip", out, "-o", f"{out}-stripped")
        shutil.copy(program, f"{out}-original")
    Path("init.c").write_text(INIT)
    compile_program("root/init", "init.c", "-static")
    run("sh", "-c", "cd root && find . | cpio -o -H newc >../initrd")
    said = boot("", "-m", 256, "-initrd", "initrd")
    assert len(re.findall(r"/bin/\S+: in a note 7 1 1", said)) == 3 * len(BUILDS), said
