"""hotweld inside another CMake project, which builds all of it once more."""
import re
import shutil
from pathlib import Path

from harness import ROOT, run
from loop import is_loop_profile, make_loop


def commit_sources(repository):
    """The sources as they are now, committed or not."""
    shutil.copytree(ROOT, repository, ignore=shutil.ignore_patterns("build", ".git"))
    git = ["git", "-C", repository, "-c", "user.name=Test", "-c", "user.email=test@example.org"]
    for step in (["init", "-b", "main"], ["add", "-A"], ["commit", "--no-gpg-sign", "-m", "All"]):
        run(*git, *step)
    return repository.as_uri()


def test_project_that_fetches_hotweld():
    url = commit_sources(Path("repository").resolve())
    Path("CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.21)
        project(user LANGUAGES C)
        include(FetchContent)
        FetchContent_Declare(hotweld GIT_REPOSITORY {url} GIT_TAG main)
        FetchContent_MakeAvailable(hotweld)
        add_executable(collect ${{hotweld_SOURCE_DIR}}/examples/collect.c)
        target_link_libraries(collect PRIVATE hotweld::hotweld)
        add_custom_target(profile ALL hotweld::program convert loop -p loop.preagg -o by-program
                          WORKING_DIRECTORY ${{PROJECT_SOURCE_DIR}})
    """)
    make_loop()
    run("cmake", "-S", ".", "-B", "build", "-G", "Ninja", "-DCMAKE_BUILD_TYPE=None")
    run("cmake", "--build", "build", timeout=600)
    assert is_loop_profile(Path("by-program").read_text())

    source, target = (int(word, 16) for word in Path("loop.preagg").read_text().split()[1:3])
    stack = (source.to_bytes(8, "little") + target.to_bytes(16, "little")) * 2
    run("build/collect", "loop", "401000", "1000", "by-library", input=stack.ljust(768, b"\0"),
        text=False)
    assert "1 spin 6 1 spin 2 0 2\n" in Path("by-library").read_text()

    commands = run("ninja", "-C", "build", "-t", "commands", "collect").stdout.splitlines()
    theirs = next(line for line in commands if "-c " in line and "examples/collect.c" in line)
    assert not re.findall(r" -(?:[DUWfOg]|std=|I\S*/src\b)\S*", theirs)
    assert "unit-" not in run("ninja", "-C", "build", "-t", "targets", "all").stdout
    run("cmake", "--install", "build", "--prefix", "installed")
    assert not Path("installed").exists() and not Path("build/compile_commands.json").exists()
