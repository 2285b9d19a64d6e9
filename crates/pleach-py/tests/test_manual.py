"""The examples of docs/python.md and of the docstrings run."""

import doctest
import re
from pathlib import Path

import pleach
import pytest

MANUAL = (Path(__file__).parents[3] / "docs" / "python.md").read_text(encoding="utf-8")


def test_the_manual():
    names = {}
    for example in re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL):
        if "devito" in example:
            pytest.importorskip("devito")
        exec(example, names)
    assert "blend" in names


@pytest.mark.parametrize("module", [pleach, pleach.builder])
def test_the_docstrings(module):
    failed, attempted = doctest.testmod(module)
    assert attempted and not failed
