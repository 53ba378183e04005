"""Debian's x86-64 kernel, in an emulated machine."""
import re
from pathlib import Path

from harness import run


def fetch_kernel():
    """Unpacks the package without installing it."""
    needs = run("apt-cache", "depends", "linux-image-cloud-amd64").stdout
    run("apt-get", "download", re.search(r"Depends: (\S+)", needs)[1], timeout=600)
    run("dpkg-deb", "-x", next(Path().glob("linux-*.deb")), "kernel")
    return next(Path("kernel/boot").glob("vmlinuz-*"))


def boot(parameters, *options):
    """Returns what the console shows until the machine reboots."""
    return run("qemu-system-x86_64", "-nographic", "-no-reboot", "-nic", "none", *options,
               "-kernel", fetch_kernel(), "-append", f"console=ttyS0 quiet panic=-1 {parameters}",
               input="", timeout=1800).stdout
