"""What the CuPy path asks of a device. On small problems, launches and waits set the time."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import nncd_core as nncd
from bench import sheet_cases
from nncd_core import _transfers, datasets
from nncd_core._backend import choose_backend
from nncd_core._prepare import input as arguments
from nncd_core._prepare.reduction import needed_bytes

pytestmark = pytest.mark.gpu

KEYPOINTS = datasets.figure(357, extra=22).with_noise(0.002)
DENSE = datasets.sheet(99, 28887)


@pytest.fixture
def spent():
    """A function that gives what a job has asked of the device."""
    if "null_device" not in sys.modules:
        pytest.skip("only the null device counts calls")
    counts = sys.modules["null_device"].counts

    def measure(job):
        before = counts()
        job()
        return {name: count - before[name] for name, count in counts().items()}

    return measure


@pytest.mark.parametrize(
    ("tracks", "method", "calls", "waits"),
    [
        (datasets.sheet(357, 41, "orbit").tracks, "auto", 2800, 40),
        (KEYPOINTS.with_missing(0.2).tracks, "auto", 3800, 60),
        (KEYPOINTS.in_perspective().with_noise(0.01).tracks, "auto", 7800, 90),
        (DENSE.tracks, "auto", 200, 30),
        (KEYPOINTS.tracks, "paper", 2500, 180),
    ],
    ids=["keypoints", "gaps", "lens", "dense", "paper"],
)
def test_a_solve_keeps_to_its_budget(spent, tracks, method, calls, waits):
    used = spent(lambda: nncd.solve(tracks, backend="cupy", method=method))
    assert 0 < used["calls"] <= calls
    assert used["waits"] <= waits


def test_learning_models_and_sheets_keep_to_their_budgets(spent):
    *clips, new = (clip.with_noise(0.01).tracks for clip in datasets.herd(7, 20))
    paper, models = sheet_cases.sheet(16, 150), []
    jobs = {
        "learn": lambda: models.append(nncd.learn(clips, backend="cupy")),
        "model": lambda: nncd.solve(new, model=models[0], backend="cupy"),
        "live": lambda: models[0].live(backend="cupy").push(new),
        "sheet": lambda: nncd.solve(paper.tracks, intrinsics=paper.intrinsics, backend="cupy"),
    }
    budgets = {
        "learn": (10000, 300),
        "model": (4400, 90),
        "live": (450, 25),
        "sheet": (14000, 200),
    }
    for name, job in jobs.items():
        used, (calls, waits) = spent(job), budgets[name]
        assert 0 < used["calls"] <= calls, name
        assert used["waits"] <= waits, name


def test_a_first_solve_compiles_few_kernels(spent, tmp_path):
    code = (
        "import null_device, nncd_core as nncd\n"
        "nncd.solve(nncd.datasets.figure(357, extra=22).tracks, backend='cupy')\n"
        "print(null_device.counts()['compiled'])"
    )
    fresh = os.environ | {"CUPY_CACHE_DIR": str(tmp_path)}
    run = subprocess.run(
        [sys.executable, "-c", code], env=fresh, cwd=Path(__file__).parent, capture_output=True
    )
    assert run.returncode == 0, run.stderr.decode()
    assert 0 < int(run.stdout) <= 100


@pytest.mark.parametrize(
    "tracks",
    [KEYPOINTS.with_missing(0.2).tracks, datasets.sheet(40, 9000).with_missing(0.2).tracks],
    ids=["keypoints", "dense"],
)
def test_the_memory_check_is_about_what_a_solve_takes(tracks):
    cupy, peak = pytest.importorskip("cupy"), [0]
    pool = cupy.cuda.MemoryPool()

    def allocate(size):
        memory = pool.malloc(size)
        peak[0] = max(peak[0], pool.used_bytes())
        return memory

    with cupy.cuda.using_allocator(allocate):
        nncd.solve(tracks, backend="cupy")
    source = arguments.open_source(tracks, None, None, choose_backend("cupy", tracks))
    assert 0.8 < needed_bytes(source, "auto", np.float64) / peak[0] < 3


def test_a_dask_array_of_cupy_chunks_is_solved_on_the_gpu():
    cupy, da = pytest.importorskip("cupy"), pytest.importorskip("dask.array")
    tracks = datasets.sheet(12, 1500).tracks
    lazy = da.from_array(tracks, (-1, 500, -1)).map_blocks(cupy.asarray, meta=cupy.empty((0, 0, 0)))
    with pytest.importorskip("dask").config.set(scheduler="synchronous"):
        result = nncd.solve(lazy).on_host()
    assert result.backend == "cupy"
    np.testing.assert_allclose(result.points, nncd.solve(tracks).points, atol=1e-4)


def test_windows_make_no_difference_between_backends():
    on_gpu, on_cpu = (nncd.solve(KEYPOINTS.tracks, backend=b).points for b in ("cupy", "numpy"))
    np.testing.assert_allclose(on_gpu, on_cpu, atol=1e-5 * KEYPOINTS.radius)


@pytest.mark.parametrize("dtype", ["<f4", ">f8", "?"])
@pytest.mark.parametrize("shape", [(3, 700, 2), (1, 1, 9000), (500, 3), (5000,)])
def test_large_arrays_cross_whole_through_a_small_stage(monkeypatch, rng, shape, dtype):
    monkeypatch.setattr(_transfers, "_STAGE_BYTES", 4096)
    monkeypatch.setattr(_transfers, "_SHARE_BYTES", 512)
    values = np.asfortranarray(rng.integers(0, 9, shape).astype(dtype))[::-1]
    np.testing.assert_array_equal((sent := _transfers.upload(values)).get(), values)
    np.testing.assert_array_equal(_transfers.download(sent), values)
