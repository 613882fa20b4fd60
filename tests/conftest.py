import os
from pathlib import Path

import array_api_strict
import numpy as np
import pytest
from hypothesis import settings

import nncd_core as nncd
from nncd_core._backend import gpu_problem
from nncd_core.cli import main
from samples import WALK

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

DATA = Path(os.environ.get("NNCD_DATA", Path(__file__).parents[2] / "shared" / "data"))
STRICT_DEVICE = array_api_strict.Device("device1")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and (problem := gpu_problem()):
        pytest.skip(problem)


def _read_only(values):
    array = np.array(values)
    array.flags.writeable = False
    return array


def _mover(backend):
    if backend == "cupy":
        return pytest.importorskip("cupy").asarray
    if backend == "strict":
        return lambda values: array_api_strict.asarray(np.array(values), device=STRICT_DEVICE)
    return _read_only


ELSEWHERE = ["strict", pytest.param("cupy", marks=pytest.mark.gpu)]


@pytest.fixture(params=["numpy", *ELSEWHERE])
def put(request):
    """Moves a NumPy array to each backend. NumPy's is read-only; strict's is off the host."""
    return _mover(request.param)


@pytest.fixture(params=ELSEWHERE)
def put_elsewhere(request):
    """The same without NumPy, for comparisons with it."""
    return _mover(request.param)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs the command line in a folder that holds walk.npy. Gives its code, stdout and stderr."""
    monkeypatch.chdir(tmp_path)
    np.save("walk.npy", WALK.tracks)

    def run(*arguments):
        try:
            code = main([*map(str, arguments)])
        except SystemExit as stop:
            code = stop.code
        return code, *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        pytest.skip("the public data is absent; NNCD_DATA names its folder")
    return DATA


@pytest.fixture(scope="session")
def figure():
    return nncd.datasets.figure(160)


@pytest.fixture(scope="session")
def solved():
    """A small named sequence with gaps, a lost frame and a lost point; and its result."""
    truth = nncd.datasets.figure(40).with_missing(0.05).with_outliers(0.01)
    values = truth.tracks.copy()
    values[7], values[:, 18] = np.nan, np.nan
    names = ("<script>window.hacked=1</script>", "=1+1", 'épaule, "gauche"', *truth.names[3:])
    tracks = nncd.Tracks(values, None, names, np.arange(100, 140), 50.0, truth.edges)
    result = nncd.solve(tracks)
    assert result.diagnostics.focal_length is None  # so that it has a mirror image
    return tracks, result
