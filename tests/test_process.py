"""Being a good guest in someone else's process."""

import multiprocessing
import os
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import nncd_core as nncd
from nncd_core._backend import NUMPY
from nncd_kernels.threads import limited

TRACKS = nncd.datasets.figure(300, extra=12).tracks


def python(code, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, env=os.environ | environment
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_imports_stay_light_and_never_include_torch():
    code = """
import sys, nncd_core as nncd, nncd_core.cli
heavy = {'numpy', 'numba', 'pandas', 'plotly', 'dask', 'torch'}
print(*sorted(heavy & set(sys.modules)), '.')
nncd.solve(nncd.datasets.figure(20).tracks)
print(*sorted(heavy & set(sys.modules)), '.')
"""
    assert python(code) == [".", "numba", "numpy", "."]


def test_works_where_no_cache_can_be_written():
    code = "from nncd_kernels.cpu import *; import numpy as np\n"
    code += "print(project_rows(2 * np.eye(2, 3)[None]).sum().round(6))"
    assert python(code, NUMBA_CACHE_LOCATOR_CLASSES="ZipCacheLocator") == ["2.0"]


@pytest.mark.parametrize("warm", [False, True])
@pytest.mark.parametrize(
    "late",
    [
        "atexit.register(solve)",
        "threading.Thread(target=lambda: (threading.main_thread().join(), solve())).start()",
    ],
    ids=["atexit", "thread"],
)
def test_works_after_the_main_thread_has_ended(late, warm):
    code = f"""
import atexit, threading, nncd_core as nncd
def solve():
    print(nncd.solve(nncd.datasets.figure(400).with_missing(0.1).tracks).reliable)
{"solve()" * warm}
{late}
"""
    assert python(code) == ["True"] * (1 + warm)


def test_a_solve_on_one_thread_leaves_no_other_running():
    code = "import threading, nncd_core as nncd; nncd.solve(nncd.datasets.figure(20).tracks)\n"
    assert python(code + "print(threading.active_count())", OMP_NUM_THREADS="1") == ["1"]


def solve_points(_):
    return nncd.solve(TRACKS).points


def test_threads_agree_and_leave_global_state_alone():
    expected = solve_points(0)
    pools, state = threadpool_info(), np.random.get_state()[1].copy()  # noqa: NPY002
    with ThreadPoolExecutor(3) as pool:
        for points in pool.map(solve_points, range(3)):
            np.testing.assert_array_equal(points, expected)
    with limited(1):
        np.testing.assert_array_equal(solve_points(0), expected)
    assert threadpool_info() == pools
    np.testing.assert_array_equal(np.random.get_state()[1], state)  # noqa: NPY002


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_works_after_fork():
    expected = solve_points(0)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.map_async(solve_points, [0]).get(120)[0], expected)


def test_blas_is_restored_when_another_thread_leaves_last(request):
    request.addfinalizer(threadpool_limits(2).restore_original_limits)  # 1 would show nothing
    before, first, second = threadpool_info(), NUMPY.running(), NUMPY.running()
    with ThreadPoolExecutor(1) as pool:
        first.__enter__()
        pool.submit(second.__enter__).result()
        first.__exit__(None, None, None)
        assert min(library["num_threads"] for library in threadpool_info()) == 1
        pool.submit(second.__exit__, None, None, None).result()
    assert threadpool_info() == before


def test_a_failed_factorisation_surfaces():
    with pytest.raises(nncd.SolverError, match="factorisation"), NUMPY.running():
        np.linalg.inv(np.zeros((2, 2)))


@pytest.mark.parametrize("method", ["auto", "paper"])
def test_dense_memory_stays_near_the_result(method):
    tracks = nncd.datasets.sheet(99, 28887).with_noise(1e-3).tracks
    nncd.solve(tracks[:, :500], method=method)
    tracemalloc.start()
    with limited(2):
        nncd.solve(tracks, method=method)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3.5 * tracks.nbytes
