"""The tests must pass on the module as it is, and fail on each of these slips."""

import sys
import types
import unittest
from pathlib import Path

SLIPS = [
    ("grams <= 0", "grams < 0"),
    ("grams > 30_000", "grams >= 30_000"),
    ("grams > 30_000", "False"),
    (">= 5000", "> 5000"),
    (" and not is_express", ""),
    ("-(-grams // 1000)", "grams // 1000 + 1"),
    ("60 *", "50 *"),
    ("cents * 2", "cents"),
]


def passes(source: str) -> bool:
    sys.modules["shipping"] = module = types.ModuleType("shipping")
    exec(source, module.__dict__)  # noqa: S102
    sys.modules.pop("test_shipping", None)
    tests = unittest.defaultTestLoader.loadTestsFromName("test_shipping")
    return tests.run(unittest.TestResult()).wasSuccessful()


source = Path("shipping.py").read_text()
assert passes(source), "the tests fail on the module as it is"
for right, wrong in SLIPS:
    assert right in source, "shipping.py was changed"
    assert not passes(source.replace(right, wrong)), f"missed: {right!r} to {wrong!r}"
