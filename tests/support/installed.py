"""An installation of the build under test, and programs that are compiled against it."""
import os
import re
import shlex

from harness import BUILD, run

# A program that loads a sanitized library needs the sanitizer's runtime too.
SANITIZE = re.findall(r"-fsanitize=\S+", (BUILD / "build.ninja").read_text())[:1]


def install(folder):
    """Installs and then moves the tree, so that nothing can depend on the prefix."""
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "prefix")


def pkg_config(prefix, *question):
    folder = next(prefix.rglob("hotweld.pc")).parent
    answer = run("pkg-config", *question, "hotweld", env={**os.environ, "PKG_CONFIG_PATH": folder})
    return shlex.split(answer.stdout)


def compile_client(prefix, source, out):
    run("gcc", "-Wall", "-Werror", *SANITIZE, source, *pkg_config(prefix, "--cflags", "--libs"),
        f"-Wl,-rpath,{pkg_config(prefix, '--variable=libdir')[0]}", "-o", out)
    return out
