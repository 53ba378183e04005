"""The memory of the tests' commands must never hide a change."""
from pathlib import Path

import memo
from harness import run


def test_a_pure_command_runs_again_only_if_a_file_has_changed(tmp_path_factory, monkeypatch):
    monkeypatch.setattr(memo, "STORE", tmp_path_factory.mktemp("memo"))

    def process_of(text):
        Path("unnamed").write_text(text)
        said = run("sh", "-c", "cat un* >copy; echo $$", pure=True).stdout
        assert Path("copy").read_text() == text
        Path("copy").unlink()
        return said
    assert process_of("one") == process_of("one") != process_of("two")
