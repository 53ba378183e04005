"""The manual: the commands of its guides run, and its links lead somewhere."""
import os
import re
from pathlib import Path

import pytest
from guides import blocks
from harness import BUILD, PROGRAMS, ROOT, SANITIZED, compile_program, run
from overlays import needs_namespaces, script

GUIDES = ["speed-up", "service", "release", "from-bolt", "compilers", "debugging",
          "troubleshooting"]

# The programs here are small, and gain nothing.
HASTE = {
    r"hotweld (try|compare)": r"\g<0> --max-time 0.001 --allow-short",
    r"hotweld record": r"\g<0> --rate 1000",
    r"--duration \d+": "--duration 0.3",
    r"--threshold 1\.\d+": "--threshold 0.001",
}


def commands_of(guide):
    commands = "".join(blocks(guide, "sh"))
    assert "hotweld" in commands
    for slow, quick in HASTE.items():
        commands = re.sub(slow, quick, commands)
    return commands


def build_calculator(name, rounds, *flags):
    source = (PROGRAMS / "calculator.c").read_text()
    Path(f"{name}.c").write_text(source.replace("argc > 1 ? atol(argv[1]) : 0", str(rounds)))
    compile_program(name, f"{name}.c", *flags, relocations=False)


def stand_in_for_postgres():
    build_calculator("server", 10**6)
    script("bin/pgbench", "echo tps = 100")
    script("bin/pg_ctl", """case $* in
        *start) ./server >log 2>&1 & echo $! >data/postmaster.pid; sleep 0.02 ;;
        *stop) kill $(cat data/postmaster.pid) ;;
    esac""")
    os.mkdir("data")
    run("bin/pg_ctl", "start")


@needs_namespaces
@pytest.mark.skipif(SANITIZED, reason="it tests the manual; each command has tests of its own")
@pytest.mark.parametrize("guide", GUIDES)
def test_commands_run(guide):
    commands = commands_of(guide)
    build_calculator("app", 3000, "-g")
    build_calculator("app-next", 3000, "-O1")
    script("bin/clang", 'exec clang-22 "$@"')
    if "pg_ctl" in commands:
        stand_in_for_postgres()
    path = f"{BUILD}:{Path('bin').absolute()}:{os.environ['PATH']}"
    run("bash", "-exo", "pipefail", "-c", commands, env={**os.environ, "PATH": path})


def test_links_lead_to_pages_and_headings():
    pages = [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]
    linked = {ROOT / "README.md"}
    for page in pages:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = (page.parent / (name or page.name)).resolve()
            assert target.exists(), (page, name)
            assert not anchor or f"# {anchor}\n".replace("-", " ") in \
                target.read_text().lower().replace("-", " "), (page, anchor)
            linked.add(target)
    assert linked >= set(pages)
