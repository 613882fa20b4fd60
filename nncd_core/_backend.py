"""The one place that knows which array library is in use."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cache, lru_cache
from importlib import import_module
from typing import Any, ClassVar

import array_api_compat as compat
import numpy as np

from nncd_kernels import Array
from nncd_kernels.threads import thread_map

from ._errors import BackendFallbackWarning, InputError, SolverError
from ._memory import Allowance, allowance
from ._nested import map_arrays
from ._process import SOLVING
from ._transfers import LEAST_STAGED, download, upload
from .options import Route

_ON_HOST = np.ndarray, np.generic


@cache
def _kernels(form: str) -> Any:
    return import_module(f"nncd_kernels.{form}")


def loops() -> Any:
    """`nncd_kernels.host`. Like the kernels, it waits for its first use, as Numba loads slowly."""
    return _kernels("host")


@dataclass(frozen=True)
class Backend:
    """An array namespace on a device, with its kernels. As it stands, any array-API library."""

    name: str
    xp: Any
    device: Any = field(hash=False)  # CuPy's devices cannot be hashed

    kernel_module = "definitions"
    shrinkage_route: ClassVar[Route] = "subspace"  # for the published method; see `Shrinker`
    block_bytes = 2**28  # the size of a temporary array that is worked on in one go
    pass_bytes = block_bytes  # and that of a block of the caller's points
    is_wide = True  # whether it is best given all frames at once, and not a cache's worth a core

    @property
    def kernels(self) -> Any:
        return _kernels(self.kernel_module)

    def asarray(self, values: Any, dtype: Any = None) -> Array:
        """`values` on this device, from the host or from any backend."""
        if not isinstance(values, np.ndarray) and backend_of(values) != self:
            values = to_host(values)
        array = self.xp.asarray(values, device=self.device)
        return array if dtype is None else self.xp.astype(array, dtype, copy=False)

    def host(self, array: Array) -> np.ndarray:
        return np.from_dlpack(array)

    def take(self, array: Array, indices: np.ndarray, axis: int) -> Array:
        return self.xp.take(array, self.asarray(indices), axis=axis)

    def squares(self, matrix: Array) -> Array:
        """Each column's sum of squares."""
        return self.xp.sum(matrix * matrix, axis=0)

    def send[T](self, nest: T) -> T:
        """A nest of arrays, such as a dataclass, with all of them on this device."""
        return map_arrays(self.asarray, nest)

    def fetch[T](self, nest: T) -> T:
        """A nest with all its arrays on the host. It waits for the device once."""
        xp, found = self.xp, []
        map_arrays(lambda a: None if isinstance(a, np.ndarray) else found.append(a), nest)
        if not found:
            return nest
        rows = [xp.reshape(xp.astype(array, xp.float64, copy=False), (-1,)) for array in found]
        parts = np.split(self.host(xp.concat(rows)), np.cumsum([row.shape[0] for row in rows]))
        twins = {
            id(array): part.reshape(array.shape).astype(str(array.dtype).rpartition(".")[2])
            for array, part in zip(found, parts, strict=False)
        }
        return map_arrays(lambda array: twins.get(id(array), array), nest)

    def on_host[T](self, function: Callable[..., T], *arguments: Any) -> T:
        """For small work that branches, which a device would spend on launches and waits."""
        return self.send(function(*self.fetch(arguments)))

    def zeros(self, shape: int | tuple[int, ...], dtype: Any = None) -> Array:
        return self.xp.zeros(shape, dtype=dtype or self.xp.float64, device=self.device)

    def eye(self, size: int, dtype: Any = None) -> Array:
        """The identity. It is shared, so it must not be written to."""
        return _identity(self, size, dtype or self.xp.float64)

    def arange(self, *bounds: int) -> Array:
        return self.xp.arange(*bounds, device=self.device)

    def map(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        """`function` of independent items, at once where that is faster."""
        return [function(item) for item in items]

    def sum(self, function: Callable[[Any], Sequence[Any]], items: Sequence[Any]) -> list[Any]:
        """Each of `function`'s results, summed over the items in order, a few items at a time."""
        totals: list[Any] = []
        for start in range(0, len(items), 16):
            for part in self.map(function, items[start : start + 16]):
                totals = [a + b for a, b in zip(totals, part, strict=True)] if totals else [*part]
        return totals

    def slices(self, count: int, item_bytes: int, least: int = 1, most: int = 0) -> list[slice]:
        """Cut `count` items into even blocks of at `most` so many bytes; by default, a block's."""
        parts = max(1, min(-(-count * item_bytes // (most or self.block_bytes)), count // least))
        return [slice(count * i // parts, count * (i + 1) // parts) for i in range(parts)]

    def allowance(self) -> Allowance | None:
        """Memory that a job could have, where that is known."""
        return None

    def wait(self) -> None:
        """Return when queued work is done."""

    def _settings(self) -> AbstractContextManager[Any]:
        return nullcontext()

    @contextmanager
    def running(self) -> Iterator[None]:
        """The context in which every solver runs."""
        try:
            with self._settings():
                yield
        except np.linalg.LinAlgError as error:
            raise SolverError(f"a matrix factorisation failed: {error}") from error


@lru_cache(maxsize=32)
def _identity(be: Backend, size: int, dtype: Any) -> Array:
    return be.asarray(np.eye(size), dtype)


class _Numpy(Backend):
    kernel_module = "cpu"
    block_bytes = 2**21
    pass_bytes = 2**22  # each block costs some Python, during which the other threads wait
    is_wide = False

    def host(self, array: Array) -> np.ndarray:
        return np.asarray(array)

    def take(self, array: Array, indices: np.ndarray, axis: int) -> Array:
        if array.flags.c_contiguous:
            return np.take(array, indices, axis)
        return array[(slice(None),) * axis + (indices,)]  # `take` would first copy it whole

    def squares(self, matrix: Array) -> Array:
        return np.einsum("ij,ij->j", matrix, matrix)

    def send[T](self, nest: T) -> T:
        return nest

    def fetch[T](self, nest: T) -> T:
        return nest

    def map(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        return thread_map(function, items)

    def allowance(self) -> Allowance | None:
        return allowance()

    def _settings(self) -> AbstractContextManager[Any]:
        return SOLVING


class _Cupy(Backend):
    kernel_module = "cuda"
    shrinkage_route = "svd"

    def asarray(self, values: Any, dtype: Any = None) -> Array:
        if isinstance(values, np.ndarray) and values.nbytes >= LEAST_STAGED:
            with import_module("cupy").cuda.Device(self.device.id):
                values = upload(values)
        return super().asarray(values, dtype)

    def host(self, array: Array) -> np.ndarray:
        is_large = array.nbytes >= LEAST_STAGED and array.flags.c_contiguous
        return download(array) if is_large else array.get()

    def allowance(self) -> Allowance | None:
        (free, total), allocate = self.device.mem_info, import_module("cupy").cuda.get_allocator()
        # A pool that is shared with another library, and does not say what it holds, may hold all.
        held = getattr(getattr(allocate, "__self__", None), "free_bytes", lambda: total)()
        return Allowance(min(free + held, total), "the GPU")

    def wait(self) -> None:
        import_module("cupy").cuda.get_current_stream().synchronize()

    @contextmanager
    def _settings(self) -> Iterator[None]:
        # Outside this state, CuPy ignores cuSOLVER's status codes.
        with (
            import_module("cupy").cuda.Device(self.device.id),
            import_module("cupyx").errstate(linalg="raise"),
            SOLVING,
        ):
            yield


NUMPY = _Numpy("numpy", np, "cpu")


@cache
def _cupy(number: int) -> Backend:
    device = import_module("cupy").cuda.Device(number)
    return _Cupy("cupy", import_module("array_api_compat.cupy"), device)


def backend_of(array: Any) -> Backend:
    """The backend that holds `array`. Lists, and arrays of no array-API library, are NumPy's."""
    if isinstance(array, _ON_HOST):
        return NUMPY
    if compat.is_cupy_array(array):
        return _cupy(array.device.id)
    if hasattr(array, "__array_namespace__"):
        xp = array.__array_namespace__()
        return Backend(xp.__name__, xp, array.device)
    return NUMPY


def to_host(array: Any) -> np.ndarray:
    return backend_of(array).host(array)


def gpu_problem() -> str | None:
    """Why CuPy cannot run here, or None if it can."""
    try:
        cupy = import_module("cupy")
    except ImportError as error:
        return f"CuPy cannot be imported ({error}); install nncd's cuda12 or cuda13 extra"
    try:
        return None if cupy.cuda.runtime.getDeviceCount() else "there is no CUDA device"
    except RuntimeError as error:
        return f"CUDA does not start ({error})"


def choose_backend(name: str | None, array: Any) -> Backend:
    """The backend to compute on, given the caller's wish and data."""
    if name not in (None, "numpy", "cupy"):
        raise InputError(f"unknown backend {name!r}: use 'numpy', 'cupy' or None")
    own = backend_of(getattr(array, "_meta", array))  # that of a Dask array's chunks
    if name in (None, own.name):
        return own
    if name == "cupy":
        problem = gpu_problem()
        if problem is None:
            return _cupy(import_module("cupy").cuda.Device().id)
        warnings.warn(f"running on the CPU: {problem}", BackendFallbackWarning, stacklevel=3)
    return NUMPY
