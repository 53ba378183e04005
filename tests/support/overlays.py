"""Overlays that are made by hand, in which one script stands in for another."""
import ctypes
import subprocess
import time
from pathlib import Path
from urllib.parse import quote

import pytest
from harness import run

needs_namespaces = pytest.mark.skipif(
    all(run("unshare", flags, "true", status=None).returncode for flags in ("-m", "-Um")),
    reason="this user may not make a mount namespace")


def script(path, body):
    path = Path(path).absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def xxh3(data):
    function = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    function.restype = ctypes.c_uint64
    return function(data, ctypes.c_size_t(len(data)))


def make_overlay(**bodies):
    """For each NAME=(old, new), installs the script ./NAME, and puts its stand-in into ./fast."""
    lines = ["hotweld-overlay 1"]
    for name, (old, new) in bodies.items():
        path = script(name, old)
        script(f"fast{path}", new)
        data = path.read_bytes()
        lines.append(f"file {quote(str(path))} {len(data)} {xxh3(data):x} 0")
    Path("fast/.hotweld").mkdir(exist_ok=True)
    Path("fast/.hotweld/manifest").write_text("\n".join(lines))


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def start(*command, **options):
    return subprocess.Popen([str(word) for word in command], text=True, **options)
