"""Every public kernel says what it does, in each form and in the manual."""

import inspect
import re
from pathlib import Path

import pytest

from nncd_kernels import cpu, cuda, definitions

MANUAL = (Path(__file__).parents[1] / "docs" / "kernels.md").read_text("utf-8")


@pytest.mark.parametrize("name", cpu.__all__)
def test_each_kernel_is_documented(name):
    forms = [getattr(module, name) for module in (definitions, cpu, cuda)]
    assert all(inspect.getdoc(form) for form in forms)
    assert len({tuple(inspect.signature(form).parameters) for form in forms}) == 1
    assert re.search(rf"^\| `{name}` \|", MANUAL, re.MULTILINE)
