import numpy as np
import pytest

from nncd_core._backend import choose_backend, gpu_problem


@pytest.fixture(params=["numpy", pytest.param("cupy", marks=pytest.mark.gpu)])
def be(request):
    if request.param == "cupy" and (problem := gpu_problem()):
        pytest.skip(problem)
    backend = choose_backend(request.param, None)
    with backend.running():
        yield backend


@pytest.fixture(params=[np.float32, np.float64], ids=["float32", "float64"])
def dtype(request):
    return request.param


@pytest.fixture
def measure(benchmark, be):
    """Benchmarks a call once it is compiled, waiting for the device each time."""

    def measure(function, *arguments, **options):
        def call():
            result = function(*arguments, **options)
            be.wait()
            return result

        call()
        return benchmark(call)

    return measure
