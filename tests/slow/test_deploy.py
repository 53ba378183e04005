"""The guides' recipes for systemd, containers and packages, with the real tools and the .deb."""
import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest
from elffile import Elf
from guides import blocks
from harness import BUILD, HOTWELD, PROGRAMS, run, symbols
from kernel import boot

DEBIAN = BUILD / "debian12"
REDIS = "/usr/bin/redis-check-rdb"  # redis-server is a link to it

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="it makes a system's files")


@pytest.fixture
def debian():
    """A small system with Redis, which is kept for later runs."""
    run("flock", f"{DEBIAN}.lock", "sh", "-c", """test -d "$0" || {
        rm -rf "$0.part" &&
        debootstrap --variant=minbase --include=systemd-sysv,redis-server bookworm "$0.part" &&
        mv "$0.part" "$0"; }""", DEBIAN, timeout=1800)
    return DEBIAN


def package():
    return next(BUILD.glob("hotweld_*_amd64.deb"))


SERVICE = f"""
    set -e
    tell() {{
        systemctl is-active redis-server; redis-cli ping
        cat /proc/$(systemctl show -P MainPID redis-server)/exe >/running
        grep -q hotweld.org.text /running && echo "<$1: optimized>" || echo "<$1: installed>"
    }}
    follow_recipe() {{
        redis-benchmark -n 1000000000 -t incr -c 1 -P 1000 >/dev/null 2>&1 &  # ends with the server
        sh -ex /recipe
    }}
    mkdir -p /root/.local/bin; mv /usr/bin/hotweld /root/.local/bin  # where systemd does not look
    PATH=/root/.local/bin:$PATH
    systemctl start redis-server
    follow_recipe; tell first
    follow_recipe; tell second
    sed -i 's/Ready to accept/READY to accept/' {REDIS}
    systemctl restart redis-server; tell update
    follow_recipe; tell third
    rm /etc/systemd/system/redis-server.service.d/hotweld.conf
    tail -n 2 /recipe | sh -ex; tell back
"""


@needs_root
def test_systemd_mounts_the_files_until_an_update(debian):
    run("cp", "-a", debian, "root")
    shutil.copy(package(), "root/hotweld.deb")
    run("chroot", "root", "sh", "-c", "apt-get update && apt-get install -y /hotweld.deb",
        timeout=900)
    recipe, = blocks("service", "shell")
    Path("root/recipe").write_text(re.sub(r"--duration \d+", "--duration 20", recipe))
    Path("root/steps").write_text(SERVICE)
    run("mke2fs", "-q", "-t", "ext4", "-d", "root", "disk", "1G", timeout=900)
    said = boot('root=/dev/nvme0n1 rw rootwait systemd.run="/bin/sh /steps" '
                "systemd.run_success_action=reboot-force systemd.run_failure_action=reboot-force",
                "-m", 1024, "-drive", "file=disk,format=raw,if=none,id=disk,cache=unsafe",
                "-device", "nvme,drive=disk,serial=1")
    print(said)
    assert dict(re.findall(r"<(\w+): (\w+)>", said)) == {
        "first": "optimized", "second": "optimized", "update": "installed", "third": "optimized",
        "back": "installed"}, said


def buildah(*arguments, under=()):
    return run(*under, "buildah", "--root", Path("images").absolute(), "--runroot",
               Path("run").absolute(), "--storage-driver", "vfs", *arguments, timeout=900,
               env={**os.environ, "BUILDAH_ISOLATION": "chroot"}).stdout.strip()


SERVE = """
    redis-server --port 0 --unixsocket /tmp/redis --save '' --daemonize yes >/dev/null
    until redis-cli -s /tmp/redis ping >/dev/null 2>&1; do sleep 0.1; done
    redis-benchmark -s /tmp/redis -q -t set,get,lrange_100 -n 50000 -P 16 >/dev/null
    redis-cli -s /tmp/redis llen mylist
    redis-cli -s /tmp/redis shutdown
"""


@needs_root
def test_a_container_image_gets_one_layer(debian):
    base = buildah("from", "scratch")
    buildah("add", base, debian, "/")
    buildah("commit", base, "base")
    os.mkdir("context")
    buildah("run", base, "sh", "-ec", SERVE,
            under=[HOTWELD, "record", "-o", "context/redis.data", "--"])
    shutil.copy(package(), "context/hotweld.deb")
    Path("context/Containerfile").write_text(*blocks("release", "dockerfile"))
    buildah("build", "--pull-never", "-t", "fast", "context")
    fast = buildah("from", "--pull-never", "fast")
    assert buildah("run", fast, "sh", "-ec", SERVE) == "50000"
    root = buildah("mount", fast)
    assert any(name.endswith(".org.0") for name in symbols(f"{root}{REDIS}"))
    assert not Path(f"{root}/usr/bin/hotweld").exists()


CONTROL = """Source: calc
Maintainer: calc <calc@example.org>
Build-Depends: debhelper-compat (= 13)

Package: calc
Architecture: any
Depends: ${shlibs:Depends}
Description: calculator
"""
CHANGELOG = """calc (1) unstable; urgency=low

  * First.

 -- calc <calc@example.org>  Thu, 01 Jan 2026 00:00:00 +0000
"""
MAKEFILE = """calc: calc.c; $(CC) $(CFLAGS) $(LDFLAGS) $< -o $@
install:; install -D calc $(DESTDIR)/usr/bin/calc
clean:; rm -f calc
"""


def build_package(folder, path):
    debian = folder / "calc/debian"
    debian.mkdir(parents=True)
    shutil.copy(PROGRAMS / "calculator.c", folder / "calc/calc.c")
    (folder / "calc/Makefile").write_text(MAKEFILE)
    (debian / "control").write_text(CONTROL)
    (debian / "changelog").write_text(CHANGELOG)
    (debian / "clean").write_text("debian/train*\n")
    rule, = blocks("release", "make")
    (debian / "rules").write_text(f"#!/usr/bin/make -f\n%:\n\tdh $@\n{rule}")
    (debian / "rules").chmod(0o755)
    run("chown", "-R", "nobody", folder)
    run("dpkg-buildpackage", "-b", "--no-sign", cwd=debian.parent, timeout=600, user="nobody",
        env={"PATH": f"{path}:/usr/bin:/bin"})
    return [deb.read_bytes() for deb in sorted(folder.glob("*.deb"))]


@needs_root
def test_a_user_builds_the_same_debian_package_twice():
    with tempfile.TemporaryDirectory() as name:  # pytest's folders are root's alone
        top = Path(name)
        top.chmod(0o755)
        run("dpkg-deb", "-x", package(), top)
        assert build_package(top / "one", top / "usr/bin") == \
            build_package(top / "another", top / "usr/bin")
        for deb in top.glob("one/*.deb"):
            run("dpkg-deb", "-x", deb, ".")
        assert run("usr/bin/calc", 99).stdout == run(top / "one/calc/calc", 99).stdout
    assert ".hotweld.org.text" in Elf("usr/bin/calc").sections and not symbols("usr/bin/calc")
    said = run("gdb", "-batch", "-nx", "-iex", "set debug-file-directory usr/lib/debug",
               "-ex", "info line main", "-ex", "info address main.org.0", "usr/bin/calc").stdout
    assert '"./calc.c"' in said and "main.org.0" in said


def test_the_calls_of_cargo_pgo():
    """Those of `cargo pgo bolt build` and `optimize`. Debian has no cargo-pgo itself."""
    run("dpkg-deb", "-x", package(), ".")
    tools = Path("usr/libexec/hotweld")
    run("/usr/bin/rustc", "-O", "-g", PROGRAMS / "panics.rs", "-o", "app", "-Clink-args=-Wl,-q")
    run(tools / "llvm-bolt", "-instrument", "app", "--instrumentation-file-append-pid",
        "--instrumentation-file", Path("profile").absolute(), "-o", "counting",
        "-update-debug-sections")
    expected = run("./app").stdout
    assert run("./counting").stdout == run("./counting").stdout == expected
    Path("merged.profdata").write_text(run(tools / "merge-fdata", *Path().glob("*.fdata")).stdout)
    run(tools / "llvm-bolt", "app", "-data", "merged.profdata", "-o", "fast",
        *"""-reorder-blocks=ext-tsp -reorder-functions=hfsort -split-functions=2 -split-all-cold
            -jump-tables=move -use-gnu-stack -split-eh -lite=1 -icf=1 -relocs
            -update-debug-sections -dyno-stats""".split())
    assert run("./fast").stdout == expected and "main.org.0" in symbols("fast")
