"""Runs each script in sql/ in the real shell, against tests/expected/<name>.txt.

LOCKGRAPH_UPDATE=1 rewrites those files instead. Read the difference before committing it.
Older shells wrap long cells, so scripts that want boxes say `.mode box --wrap 0`.
"""

import os
import re

import pytest

from harness import ROOT

SCRIPTS = sorted((ROOT / "sql").glob("*.sql"))
EXPECTED = ROOT / "tests" / "expected"


def with_plain_errors(output):
    """Shells differ in what they print around an error's message."""
    return re.sub(r"^(?:Runtime error|Parse error|Error) near line \d+: (.*?)(?: \(\d+\))?$",
                  r"Error: \1", output, flags=re.MULTILINE)


def content(output):
    """Shells also differ in how they rule and pad a table."""
    lines = (" ".join(line.replace("│", "|").split()) for line in output.splitlines())
    return [line for line in lines if not re.fullmatch(r"[-+|= \u2500-\u257f]*", line)]


@pytest.mark.parametrize("script", SCRIPTS, ids=[script.stem for script in SCRIPTS])
def test_script_prints_what_is_expected(space, script):
    output = with_plain_errors(space.shell(script.read_text()))
    expected = EXPECTED / f"{script.stem}.txt"
    if os.environ.get("LOCKGRAPH_UPDATE"):
        expected.write_text(output)
    assert content(output) == content(expected.read_text())


def test_each_expected_output_has_its_script():
    assert {path.stem for path in EXPECTED.glob("*.txt")} == {path.stem for path in SCRIPTS}
