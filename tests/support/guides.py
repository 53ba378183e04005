"""The code blocks of the manual, for tests that follow it."""
import re

from harness import ROOT


def blocks(guide, language):
    page = (ROOT / "docs" / f"{guide}.md").read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", page, re.M | re.S)
