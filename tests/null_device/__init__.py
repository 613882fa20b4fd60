"""A pytest plugin that runs the real CuPy with no GPU: `pytest -p null_device -m gpu`.

CuPy's own code runs unchanged and NVRTC compiles every kernel, but device memory is host memory
and a launch does nothing. NumPy then supplies each call's values. So it shows that CuPy accepts
every call, and how many launches and waits there are. It tests no arithmetic on a GPU.
"""

import pytest

from . import driver

driver.install()  # before CuPy binds the functions that it replaces

from . import libraries, shadow  # noqa: E402

libraries.install()
shadow.install()


def counts():
    """Running totals: device calls of every kind, waits for a result, and compiled kernels."""
    calls = driver.count("launches") + driver.count("copies") + libraries.tally["calls"]
    return {"calls": calls, "waits": driver.count("reads"), "compiled": libraries.tally["compiled"]}


@pytest.fixture(autouse=True)
def _cupy_is_like_numpy():
    yield
    found, shadow.differences[:] = sorted(set(shadow.differences)), []
    assert not found
    assert not driver.count("impossible_launches")
