"""Writing a result to Zarr, chunk by chunk."""

from typing import Any

import dask.array as da
import zarr

from ._backend import to_host
from ._errors import InputError


def write(store: Any, arrays: dict[str, Any], attributes: dict[str, Any]) -> None:
    try:
        group = zarr.open_group(store, mode="w-")
    except FileExistsError as error:
        raise InputError(f"{store} exists; remove it, or choose another name") from error
    sources: list[Any] = []
    targets: list[Any] = []
    for name, array in arrays.items():
        if array is not None:
            array = array if isinstance(array, da.Array) else da.from_array(to_host(array))
            array = array.rechunk(array.chunksize)  # tasks must not share a stored chunk
            sources.append(array)
            # Coordinates hardly compress, and trying takes longer than the solve.
            packing: Any = "auto" if array.dtype == bool else None
            targets.append(
                group.create_array(
                    name,
                    shape=array.shape,
                    chunks=array.chunksize,
                    dtype=array.dtype,
                    compressors=packing,
                )
            )
    da.store(sources, targets, lock=False)
    # Written last, so that a group without them is known to be unfinished.
    group.attrs.update(attributes)
