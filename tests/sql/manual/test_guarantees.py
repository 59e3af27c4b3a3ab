"""docs/guarantees.md names only tests that exist."""

import re

from harness import ROOT


def test_each_test_that_a_guarantee_names_exists():
    page = (ROOT / "docs" / "guarantees.md").read_text()
    named = set(re.findall(r"`((?:test_|fuzz_|[A-Z][a-z]+[A-Z])\w+)`", page))
    tests = ROOT / "tests"
    sources = "".join(path.read_text() for path in [*tests.rglob("*.py"), *tests.rglob("*.cpp")])
    existing = {*re.findall(r"^(?:def |TEST\w*\(\w+, )(\w+)", sources, flags=re.MULTILINE),
                *(f"fuzz_{path.stem}" for path in tests.glob("fuzz/*/*.cpp"))}
    assert len(named) > 30
    assert named - existing == set()
