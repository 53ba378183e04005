"""Remembers what a command has done, so that the runs with sanitizers spend their time in hotweld.

A command is known by its words, its input, and every byte of the test's folder and of the files
that it names. So once a build of hotweld writes something else, all that follows really runs.
"""
import hashlib
import os
import pickle
import re
import shutil
import stat
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
STORE = ROOT / "build" / "memo"
MOST_BYTES = 16 << 20

# Their results depend on nothing else.
TOOLS = re.compile(r"(aarch64-linux-gnu-|musl-|llvm-|/usr/bin/)?"
                   r"(gcc|g\+\+|clang(\+\+)?|rustc|strip|objdump|profgen|bolt|perf2bolt|qemu-\w+)"
                   r"(-\d+)?")

folder = None  # that of the test that is running


def files_here():
    """Maps each path to its mode and its bytes. None for a folder that is large or odd."""
    found = {path: path.lstat() for path in Path().rglob("*")}
    found = {path: status for path, status in found.items() if not stat.S_ISDIR(status.st_mode)}
    if sum(status.st_size for status in found.values()) > MOST_BYTES or \
            not all(stat.S_ISREG(status.st_mode) for status in found.values()):
        return None
    return {str(path): (found[path].st_mode, path.read_bytes()) for path in sorted(found)}


def is_open_ended(word):
    """Whether a word may make a command depend on more, or write elsewhere. Debug information names
    the folder, perhaps in compressed form."""
    return word.startswith(("-g", "..")) or os.path.dirname(folder) in word or \
        (str(ROOT) in word and not os.path.isfile(word))


def key_of(words, options, files):
    tool = Path(shutil.which(words[0]) or "")
    named = [Path(word) for word in words[1:] if word.startswith("/") and os.path.isfile(word)]
    listing = [(path, mode, len(data)) for path, (mode, data) in files.items()]
    version = tool.is_absolute() and tool.stat().st_mtime
    digest = hashlib.sha1(ascii((words, options, version, listing)).encode())
    for data in *(data for _, data in files.values()), *map(Path.read_bytes, named):
        digest.update(data)
    return digest.hexdigest()


def restore(changes):
    for path, (mode, data) in changes.items():
        Path(path).unlink(missing_ok=True)
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_bytes(data)
        os.chmod(path, mode)


def remembered(execute, words, options):
    """The result of `execute()`, which runs `words` with subprocess's `options`."""
    words = [word.replace(f"{folder}/", "./") for word in words]
    if folder != os.getcwd() or options.keys() - {"text", "errors", "input"} or \
            any(map(is_open_ended, words)) or (before := files_here()) is None:
        return execute()
    key = key_of(words, options, before)
    if (STORE / key).exists():
        done, changes = pickle.loads((STORE / key).read_bytes())
        restore(changes)
        return done
    done = execute()
    after = files_here()
    if done.returncode == 0 and after is not None and after.keys() >= before.keys():
        done.args = None
        entry = pickle.dumps((done, {path: file for path, file in after.items()
                                     if file != before.get(path)}))
        if os.fsencode(folder) not in entry:
            STORE.mkdir(parents=True, exist_ok=True)
            (STORE / f"{key}.{os.getpid()}").write_bytes(entry)
            (STORE / f"{key}.{os.getpid()}").rename(STORE / key)
    return done
