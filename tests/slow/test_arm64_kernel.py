"""Optimized AArch64 files under real kernels, and the whole way to them on such a machine."""
import re
import shutil
from pathlib import Path

import pytest
from application import LIBRARY, PROGRAM
from arm import GCC, GXX, PROTECTED
from arm_machine import ARM64, boot, libraries_of, make_root
from harness import PROGRAMS, compile_program, hotweld, run

DEBIAN13 = ARM64 / "debian13"
CLANG = ["--target=aarch64-linux-gnu", f"--sysroot={DEBIAN13}", "-fuse-ld=lld",
         f"--gcc-install-dir={DEBIAN13}/usr/lib/gcc/aarch64-linux-gnu/14"]
SOURCES = {"headers.c": "in a note 7 1 1\n", "c_features.c": "cancelled: 1\n",
           "exceptions.cpp": "terminated\n"}
LINKS = ["-pie", "-no-pie", "-static", "-static-pie"]
BUILDS = {Path(source).stem + link: (source, link) for source in SOURCES for link in LINKS}

PERL = """perl -e 'my %seen; $seen{($_ * 7919 % 1009) =~ s/1/x/r}++ for 1..8000;
                   print "keys: ", scalar(keys %seen), "\\n"'"""
RECORD = "hotweld record -q --rate=1000 --burst=2000"
FORMS = ["", "-stripped", "-counting"]
JOBS = {
    **{name: name + "".join(f"; echo ==; chroot /shuffled {name}{form}" for form in FORMS)
       for name in BUILDS},
    "rounds": f"""
        app 400000
        {RECORD} -o first.data app 400000; hotweld optimize --all -p first.data -o fast
        echo ==; {RECORD} -o second.data hotweld run fast -- app 400000
        hotweld optimize --all -p second.data -o fast
        echo ==; hotweld run fast -- app 400000
        mkdir -p /etc; echo user:x:4242:4242::/tmp:/bin/sh >/etc/passwd
        su user -c 'hotweld run fast -- cmp /bin/app fast/bin/app'""",
    "try": "hotweld try -o tried --max-time 0.001 --allow-short -- app 400000",
    "llvm-bolt": """
        ln -s /bin/hotweld llvm-bolt; app 999
        ./llvm-bolt /bin/app -instrument -instrumentation-file=app.fdata -o counting >log 2>&1
        ./counting 999
        ./llvm-bolt /bin/app -data app.fdata -reorder-blocks=ext-tsp -o bolted >log 2>&1
        ./bolted 999; grep -c mix.org.0 bolted""",
}
PERL_JOBS = {
    "perl": f"""
        {RECORD} -o perl.data {PERL}; hotweld optimize --all -p perl.data -o fast-perl
        hotweld run fast-perl -- {PERL}; chroot /shuffled {PERL}""",
    "maps": """mount -t proc proc /shuffled/proc
               chroot /shuffled perl -pe '' /proc/self/smaps | grep -e ' /' -e VmFlags -e Kernel""",
}


def add_program(root, name, sysroot):
    """Puts a program's libraries in place, and all of it into /shuffled under a random layout."""
    program, shuffled = root / "bin" / name, root / "shuffled"
    is_static = "interpreter" not in run("readelf", "-l", program).stdout
    for library in [] if is_static else libraries_of(program, sysroot):
        if not (shuffled / "lib" / library.name).exists():
            shutil.copy(library, root / "lib")
            hotweld("optimize", library, "--shuffle=1", "-o", shuffled / "lib" / library.name)
    out = shuffled / "bin" / name
    hotweld("optimize", program, "--shuffle=1", "-o", out)
    run("aarch64-linux-gnu-strip", out, "-o", f"{out}-stripped")
    hotweld("instrument", program, "--counts", "/counts", "-o", f"{out}-counting")


def build_all(root, sysroot, c, cxx, *flags):
    make_root(root)
    for folder in "bin", "lib", "proc", "dev":
        (root / "shuffled" / folder).mkdir(parents=True)
    (root / "shuffled/dev/null").touch()
    flags = [*flags, PROTECTED, "-w", "-fexceptions"]
    for name, (source, link) in BUILDS.items():
        compile_program(root / "bin" / name, PROGRAMS / source, link, *flags,
                        *["-std=c++14"] * source.endswith(".cpp"), relocations=link == "-pie",
                        compiler=cxx if source.endswith(".cpp") else c)
        add_program(root, name, sysroot)
    (root / "steps.c").write_text(LIBRARY)
    (root / "app.c").write_text(PROGRAM)
    compile_program(root / "lib/libsteps.so", root / "steps.c", "-shared", "-fPIC", *flags,
                    compiler=c)
    compile_program(root / "bin/app", root / "app.c", "-DVERSION=1", f"-L{root}/lib", "-lsteps",
                    *flags, compiler=c)


@pytest.fixture(scope="module")
def debian12(tmp_path_factory):
    """Pages of 4 KiB."""
    root = tmp_path_factory.mktemp("root")
    build_all(root, Path("/usr/aarch64-linux-gnu"), GCC, GXX)
    return boot(root, JOBS)


@pytest.fixture(scope="module")
def debian13(tmp_path_factory):
    """Pages of 16 KiB, and BTI in every file."""
    root = tmp_path_factory.mktemp("root")
    build_all(root, DEBIAN13, "clang-22", "clang++-22", *CLANG)
    shutil.copy(DEBIAN13 / "usr/bin/perl", root / "bin")
    add_program(root, "perl", DEBIAN13)
    return boot(root, JOBS | PERL_JOBS, system=DEBIAN13)


@pytest.fixture(params=["debian12", "debian13"])
def done(request):
    return request.getfixturevalue(request.param)


def output(job):
    assert job.status == 0, job.output
    return job.output


@pytest.mark.parametrize("name", BUILDS)
def test_programs_run_on_shuffled_libraries_and_dynamic_linker(done, name):
    original, *others = output(done[name]).split("==\n")
    assert original.endswith(SOURCES[BUILDS[name][0]]) and others == [original] * len(FORMS)


def test_two_rounds_of_recording_and_optimizing(done):
    first, second, last = output(done["rounds"]).split("==\n")
    result = first.splitlines()[0]
    assert second.splitlines()[0] == result and last.splitlines()[0] == result
    for path in "/bin/app", "/lib/libsteps.so":
        assert re.search(rf"{path}.*again, from its original", second), second


def test_try(done):
    said = output(done["try"])
    assert re.search(r"-\d+%  /bin/app", said) and "were the same in every run" in said


def test_the_name_llvm_bolt_instruments_and_optimizes(done):
    *results, moved = output(done["llvm-bolt"]).split()
    assert len(results) == 3 and len(set(results)) == 1 and int(moved)


def test_perl_as_shipped(debian13):
    said = output(debian13["perl"])
    assert "left" not in re.search(r".*/bin/perl.*", said)[0]
    assert re.findall(r"keys: (\d+)", said) == [re.search(r"keys: (\d+)", said)[1]] * 3


def test_the_kernel_guards_the_new_code(debian13):
    maps = output(debian13["maps"])
    code = re.findall(r"r-xp.*/(.*)\nKernelPageSize: +16 kB\nVmFlags:(.*)", maps)
    for name in "perl", "libc.so.6", "ld-linux-aarch64.so.1":
        guarded = [" bt" in flags for file, flags in code if file == name]
        assert len(guarded) >= 2 and all(guarded), code
