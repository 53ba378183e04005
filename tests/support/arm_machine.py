"""An emulated AArch64 machine with a kernel of Debian's, busybox and the build of `make arm64`.

Its clock counts instructions, so that the load of the host changes nothing. It has one CPU, since
with such a clock qemu starves a second.
"""
import base64
import collections
import re
import shutil

from harness import ROOT, run

ARM64 = ROOT / "build" / "arm64"
NEW_CPU = "max,pauth-impdef=on,sve256=on,lpa2=off"
OLD_CPU = "cortex-a72"  # without PAC, LSE or SVE
INIT = """#!/bin/busybox sh
    /bin/busybox --install -s /bin
    mount -t proc proc /proc; mount -t sysfs sys /sys; mount -t devtmpfs dev /dev
    echo 2 >/proc/sys/kernel/perf_event_paranoid
    chmod 777 /tmp; cd /tmp
    for job in /jobs/*; do
        echo "<job ${job#/jobs/}>"; rm -f perf.data
        sh -e $job 2>&1; echo "<status $?>"
        [ -f perf.data ] && base64 perf.data; echo "<end>"
    done
    reboot -f
"""

Job = collections.namedtuple("Job", "output status recording")


def libraries_of(program, sysroot):
    listed = run("qemu-aarch64", "-L", sysroot, "-E", "LD_TRACE_LOADED_OBJECTS=1", program).stdout
    return [sysroot / path for path in re.findall(r"/(\S+)", listed)]


def make_root(root):
    root.chmod(0o755)
    for folder in "bin", "lib", "proc", "sys", "dev", "tmp":
        (root / folder).mkdir()
    for program in ARM64 / "machine/bin/busybox", ARM64 / "hotweld":
        shutil.copy(program, root / "bin")
    for library in libraries_of(ARM64 / "hotweld", ARM64 / "sysroot"):
        shutil.copy(library, root / "lib")
    (root / "init").write_text(INIT)
    (root / "init").chmod(0o755)
    return root


def boot(root, jobs, cpu=NEW_CPU, system=ARM64 / "machine"):
    """Runs scripts, in the order of their names, and gives a Job for each."""
    shutil.rmtree(root / "jobs", ignore_errors=True)
    (root / "jobs").mkdir()
    for name, script in jobs.items():
        (root / "jobs" / name).write_text(script)
    initrd = root.with_suffix(".cpio")
    run("sh", "-c", f"find . | cpio -o -H newc -R 0:0 >{initrd}", cwd=root)
    said = run("qemu-system-aarch64", "-M", "virt", "-cpu", cpu, "-m", 1024,
               "-icount", "shift=1,sleep=off", "-nographic", "-no-reboot", "-nic", "none",
               "-kernel", next(system.glob("boot/vmlinuz-*")), "-initrd", initrd,
               "-append", "console=ttyAMA0 quiet panic=-1 cryptomgr.notests",
               input="", timeout=1800).stdout
    done = {name: Job(output, int(status), base64.b64decode(data)) for name, output, status, data in
            re.findall(r"(?s)<job ([\w-]+)>\n(.*?)<status (\d+)>\n(.*?)<end>", said)}
    assert done.keys() == jobs.keys(), said
    return done
