"""Leaves out the tests that tests/ports/left_out.txt lists for the port in LOCKGRAPH_PORT."""

import os
from fnmatch import fnmatchcase

from harness import ROOT

SUITE = ROOT / "tests" / "sql"


def read_patterns(port):
    """A section starts with `[PORT...] why`, and has a pattern of test names on each line."""
    patterns, applies = [], False
    for line in (ROOT / "tests" / "ports" / "left_out.txt").read_text().splitlines():
        if line.startswith("["):
            applies = port in line[1:line.index("]")].split()
        elif applies and line and not line.startswith("#"):
            patterns.append(line)
    return patterns


PATTERNS = read_patterns(os.environ.get("LOCKGRAPH_PORT"))


def is_left_out(path, test=""):
    name = path.relative_to(SUITE).as_posix() + (test and f"::{test}")
    return any(fnmatchcase(name, pattern) for pattern in PATTERNS)


def pytest_ignore_collect(collection_path):
    return collection_path.is_relative_to(SUITE) and is_left_out(collection_path) or None


def pytest_collection_modifyitems(config, items):
    left_out = [item for item in items
                if item.path.is_relative_to(SUITE) and is_left_out(item.path, item.name)]
    config.hook.pytest_deselected(items=left_out)
    items[:] = [item for item in items if item not in left_out]
