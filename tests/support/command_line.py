"""The commands of the program, and the flags that their help lists."""
import re

from harness import ROOT, hotweld

COMMANDS = re.findall(r"^X\((\w+)\)", (ROOT / "cli/commands.def").read_text(), re.M)
COMMANDS = [name.replace("_", "-") for name in COMMANDS]


def flags_of(command):
    rows = re.findall(r"^  (-.*?)(?:  |$)", hotweld(command, "--help").stdout, re.M)
    return [name for row in rows for name in re.findall(r"(?:^| )(--?[\w-]+)", row)]
