"""A Dask array as a source: each task runs the in-process source on one chunk of points."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import dask
import dask.array as da
import numpy as np

from nncd_kernels import Array
from nncd_kernels.threads import limited

from .._backend import choose_backend, to_host
from .source import Block, Filling, Output, Source

_FAN_IN = 8


def _on_chunk(backend: str, start: int, method: str, arguments: Any, *arrays: Array) -> Any:
    be = choose_backend(backend, arrays[0])
    with be.running(), limited(1):  # Dask's own threads fill the cores
        mender, *given = arguments.value
        return getattr(Source(Block(*arrays), be, start, mender), method)(*given)


def _add(*parts: Sequence[Any]) -> list[Any]:
    return [sum(column[1:], column[0]) for column in zip(*parts, strict=True)]


def _host_item(arrays: Sequence[Array], index: int) -> np.ndarray:
    return to_host(arrays[index])


def _unmasked(chunk: Array, unseen: float, dtype: Any) -> Array:
    if isinstance(chunk, np.ma.MaskedArray):
        chunk = np.where(chunk.mask, unseen, chunk.data)
    return chunk.astype(dtype, copy=False)


def _plain(array: da.Array, unseen: float) -> da.Array:
    """Without empty chunks, and with `unseen` under any mask. Only a chunk knows if it has one."""
    dtype = np.result_type(array.dtype, unseen)
    array = array.map_blocks(_unmasked, unseen, dtype, meta=_unmasked(array._meta, unseen, dtype))
    return array.blocks[
        tuple(
            np.flatnonzero(sizes).tolist() if axis == 1 else slice(None)
            for axis, sizes in enumerate(array.chunks)
        )
    ]


@dataclass(frozen=True)
class _Sealed:
    """Keeps Dask from looking inside the arguments."""

    value: Any


@dataclass(frozen=True)
class DaskSource(Source):
    is_lazy = True

    @classmethod
    def open(cls, arrays: Block, be: Any) -> DaskSource:
        """Every array with whole frames, and in the tracks' chunks of points."""
        tracks, mask, confidence = (
            None if array is None else _plain(da.asanyarray(array), unseen)
            for array, unseen in zip(arrays, (np.nan, False, False), strict=False)
        )
        assert tracks is not None
        points = tracks.chunks[1] if len(tracks.chunks[0]) == 1 else "auto"
        points = tracks.rechunk({0: -1, 1: points, 2: -1}).chunks[1]
        plain = Block(tracks, mask, confidence)
        return cls(plain.each(lambda array: array.rechunk((-1, points, -1))), be)

    @property
    def held(self) -> int:
        return self.shape[0] * max(self.arrays.tracks.chunks[1])

    @property
    def _bounds(self) -> list[int]:
        return np.cumsum([0, *self.arrays.tracks.chunks[1]]).tolist()

    def _tasks(self, method: str, arguments: Sequence[Any]) -> list[Any]:
        """One task a chunk, each with its own delayed arguments."""
        chunks = self.arrays.each(lambda array: array.to_delayed().ravel())
        return [
            dask.delayed(_on_chunk)(
                self.be.name, start, method, own, *(None if c is None else c[i] for c in chunks)
            )
            for i, (start, own) in enumerate(zip(self._bounds, arguments, strict=False))
        ]

    def _on_every_chunk(self, method: str, *arguments: Any) -> list[Any]:
        shared = dask.delayed(_Sealed((self.mender, *arguments)), traverse=False, pure=False)
        return self._tasks(method, [shared] * (len(self._bounds) - 1))

    def _fetch(self, indices: np.ndarray) -> Block:
        parts = np.split(indices, np.searchsorted(indices, self._bounds[1:-1]))
        own = [
            dask.delayed(_Sealed((None, part - start)), traverse=False, pure=False)
            for part, start in zip(parts, self._bounds, strict=False)
        ]
        tasks = [
            task for task, part in zip(self._tasks("take", own), parts, strict=True) if len(part)
        ]
        columns = zip(*dask.compute(*tasks), strict=True)
        return Block(*(None if c[0] is None else self.be.xp.concat(c, axis=1) for c in columns))

    def total(self, function: Callable[[Block, int], Sequence[Any]]) -> list[Any]:
        tasks = self._on_every_chunk("total", function)
        while len(tasks) > 1:
            tasks = [
                dask.delayed(_add)(*tasks[i : i + _FAN_IN]) for i in range(0, len(tasks), _FAN_IN)
            ]
        return tasks[0].compute()

    def assemble(self, function: Filling, outputs: Sequence[Output]) -> list[Array]:
        tasks = self._on_every_chunk("assemble", function, outputs)

        def lazy(index: int, output: Output) -> Array:
            chunks = [
                da.from_delayed(
                    dask.delayed(_host_item)(task, index),
                    (self.shape[0], count) + (3,) * output.vector,
                    output.dtype,
                )
                for task, count in zip(tasks, self.arrays.tracks.chunks[1], strict=True)
            ]
            return da.concatenate(chunks, axis=1)

        return [lazy(index, output) for index, output in enumerate(outputs)]

    def deliver(self, array: Array) -> Array:
        return array if isinstance(array, da.Array) else to_host(array)
