"""A stand-in for CuPy whose RawKernel runs the real .cu source on the CPU."""

import ctypes
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from nncd_kernels import cuda

asarray, ascontiguousarray = np.asarray, np.ascontiguousarray
full, ones, zeros = np.full, np.ones, np.zeros


def empty(shape, dtype):
    return np.full(shape, np.nan if np.dtype(dtype).kind == "f" else -1, dtype)


def empty_like(array, order):
    return np.full_like(array, np.nan, order=order)


class RawKernel:
    def __init__(self, code, name, options):
        real = np.float32 if "-Dreal=float" in options else np.float64
        kinds = {"real": real, "double": np.float64, "whole": np.int64}
        signature = re.search(rf"void {name}\((.*?)\)", code, re.DOTALL)[1]
        self.parameters = [
            (kinds[kind], bool(star))
            for kind, star in re.findall(r"(real|double|whole)(\*?) \w+", signature)
        ]
        shim = Path(__file__).with_name("cuda_shim.h")
        with tempfile.TemporaryDirectory() as folder:
            flags = ["-O1", "-shared", "-fPIC", "-fno-gnu-unique", "-include", shim, *options]
            command = ["g++", *flags, "-x", "c++", "-", "-o", f"{folder}/kernel.so"]
            subprocess.run(command, input=f"{code}\nLAUNCHER({name})\n".encode(), check=True)
            self.library = ctypes.CDLL(f"{folder}/kernel.so")

    def __call__(self, grid, block, arguments):
        """CuPy passes raw bytes without checking them, so check them here."""
        assert block == (cuda.THREADS,)
        assert [(a.dtype, isinstance(a, np.ndarray)) for a in arguments] == self.parameters
        assert all(a.flags.c_contiguous for a in arguments)
        cells = [np.array(a.ctypes.data if isinstance(a, np.ndarray) else a) for a in arguments]
        pointers = np.array([cell.ctypes.data for cell in cells])
        self.library.launch(grid[0], ctypes.c_void_p(pointers.ctypes.data))
